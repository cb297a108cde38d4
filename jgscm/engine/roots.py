"""Searches for the solutions of constraints from several starts, and tells one from none and from many."""

import functools
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.status import STABLE, Status
from jgscm.numerics.control import when
from jgscm.numerics.descent import Descent, Equations, balanced, descend
from jgscm.structure.constraints import Constraints
from jgscm.structure.system import Bounds

Array = jax.Array

_NEARBY = np.array([0.01, -0.01, 0.6, -0.4, 3.0, -0.9])  # relative offsets of starts beside the first solution
_LADDER = (0, 0, 0.5, 0.5, -0.5, -0.5, 1.3, 1.3, -1.3, -1.3, 3, 3, -3, -3, 8, 8, -8, -8, 20, -20)  # powers of ten
_SAME = 1e-6
_LEAST_TOLERANCE = 1e-13


class _Hunt(NamedTuple):
    """The search for the solutions of one cluster, or of all equations at once."""

    plain_terms: Array
    tried: Array
    tried_nearby: Array
    solution: Array
    found: Array
    varies: Array
    unfinished: Array


class _State(NamedTuple):
    constants: Array
    tolerance: Array
    hunt: _Hunt
    cluster: Array
    solution: Array
    varies: Array
    status: Array


class RootSearch:
    """A `numerics.lanes.Search` in which a round is one start. Its result is laid out as `LimitSearch`'s.

    Clusters are searched in causal order. If one has several solutions and feeds another, the draw is `UNDECIDED`,
    which hands it to the search over all unknowns.
    """

    def __init__(self, constraints: Constraints, starts: int) -> None:
        self._constraints, self._starts, clusters = constraints, starts, constraints.clusters
        self._bounds = [constraints.bounds]
        if clusters:
            bounds = constraints.bounds
            padded = Bounds(np.append(bounds.lower, 0.5), np.append(bounds.upper, 1.5), np.append(bounds.closed, True))
            self._bounds = [padded[members] for members in clusters.members]
        self._size = len(self._bounds[0].lower)
        self._points = np.concatenate([starting_points(bounds, starts) for bounds in self._bounds])

    def start(self, row: Array, shared: Any) -> _State:
        constraints, bounds = self._constraints, self._constraints.system.row_bounds
        constants, sound, possible, tolerance = constraints.prepare(row)
        if not constraints.size and not constraints.symbolic:
            possible &= jnp.all(constraints.residuals(jnp.zeros(0), (row, shared, constants)) == 0)
        status = jnp.where(possible, -1.0 if constraints.size else Status.SOLVED.value, Status.NO_SOLUTION.value)
        status = jnp.where(sound, status, Status.UNDECIDED.value)
        valid = bounds.hold(row[: len(bounds.lower)])
        for array in shared:
            valid &= jnp.isfinite(array).all()
        status = jnp.where(valid, status, Status.INVALID.value)
        origin, blank = jnp.zeros(constraints.size), cast(_Hunt, None)
        state = _State(
            constants, jnp.maximum(tolerance, _LEAST_TOLERANCE), blank, jnp.zeros(()), origin, origin > 0, status
        )
        return self._with_new_hunt(state, row, shared)

    def advance(self, state: _State, row: Array, shared: Any) -> _State:
        if not self._constraints.size:
            return state
        clusters, hunt = self._constraints.clusters, self._one_start(state, row, shared)
        is_over = (hunt.tried >= self._starts) & ~(hunt.found & (hunt.tried_nearby < len(_NEARBY)))
        is_over |= jnp.all(hunt.varies)
        none = jnp.where(hunt.unfinished > 0.9 * self._starts, Status.UNDECIDED.value, Status.NO_SOLUTION.value)
        if not clusters:
            some = jnp.where(jnp.any(hunt.varies), Status.NOT_UNIQUE.value, Status.SOLVED.value)
            status = jnp.where(is_over, jnp.where(hunt.found, some, none), -1.0)
            return state._replace(hunt=hunt, solution=hunt.solution, varies=hunt.varies, status=status)
        is_linear, feeds = _picked(np.array([clusters.linear, clusters.feeds], float).T, state.cluster) > 0

        def move_on(state: _State) -> _State:
            chosen, is_last = self._chosen(state), state.cluster == len(self._bounds) - 1
            varies = clusters.merged(jnp.where(state.varies, 1.0, 0.0), jnp.where(hunt.varies, 1.0, 0.0), chosen) > 0
            status = jnp.where(is_last, jnp.where(jnp.any(varies), Status.NOT_UNIQUE.value, Status.SOLVED.value), -1.0)
            status = jnp.where(feeds & jnp.any(hunt.varies), Status.UNDECIDED.value, status)
            solution = clusters.merged(state.solution, hunt.solution, chosen)
            state = state._replace(cluster=state.cluster + 1, solution=solution, varies=varies)
            return self._with_new_hunt(state._replace(status=jnp.where(hunt.found, status, none)), row, shared)

        # The solutions of linear equations are connected, so starts beside the first would find any others.
        return when(is_over | (is_linear & (hunt.tried_nearby >= 2)), move_on, state._replace(hunt=hunt))

    def _chosen(self, state: _State) -> Array:
        return jnp.where(lax.iota(float, len(self._bounds)) == state.cluster, 1.0, 0.0)

    def _given(self, state: _State, row: Array, shared: Any) -> tuple[Any, ...]:
        return (
            row,
            shared,
            state.constants,
            *([state.solution, self._chosen(state)] if self._constraints.clusters else []),
        )

    def _with_new_hunt(self, state: _State, row: Array, shared: Any) -> _State:
        origin, zero = jnp.zeros(self._size), jnp.zeros(())
        plain = _plain_terms(self._constraints, self._given(state, row, shared), self._size) if self._size else origin
        return state._replace(hunt=_Hunt(plain, zero, zero, origin, jnp.asarray(False), origin > 0, zero))

    def _one_start(self, state: _State, row: Array, shared: Any) -> _Hunt:
        given, hunt, bounds = self._given(state, row, shared), state.hunt, self._bounds[0]
        if self._constraints.clusters:
            tables = (
                np.array([getattr(b, part) for b in self._bounds], float) for part in ("lower", "upper", "closed")
            )
            lower, upper, closed = (_picked(table, state.cluster) for table in tables)
            bounds = Bounds(lower, upper, closed > 0)  # pyright: ignore[reportArgumentType]
        is_nearby = hunt.found & (hunt.tried_nearby < len(_NEARBY))
        spread = np.random.default_rng(0).uniform(0.7, 1, (len(_NEARBY), self._size))
        offset = _picked(_NEARBY[:, None] * spread, hunt.tried_nearby)
        nearby = bounds.nearest(hunt.solution + offset * jnp.where(hunt.solution == 0, 1.0, hunt.solution))
        start = jnp.where(is_nearby, nearby, _picked(self._points, state.cluster * self._starts + hunt.tried))
        equations = _equations_of(self._constraints, given, bounds, state.tolerance, hunt.plain_terms)
        # Two starts in three are balanced first.
        is_balanced = (hunt.tried - 3 * jnp.floor(hunt.tried / 3) < 2) & ~(is_nearby & (hunt.tried_nearby < 2))
        known = jnp.where(hunt.found, hunt.solution, jnp.nan)
        end = _descent_from(self._constraints, given, equations, start, is_balanced, known)

        def compare(varies: Array) -> Array:
            gap = abs(end.x - hunt.solution)
            residuals, terms, _ = equations.linearised((end.x + hunt.solution) / 2)
            is_joined = jnp.all(abs(residuals) <= state.tolerance * terms)
            is_rounding = is_joined & (gap < 1e-10 * jnp.maximum(jnp.max(abs(end.x)), 1.0))
            return varies | ((gap > _SAME * abs(hunt.solution)) & ~is_rounding)

        return hunt._replace(
            tried=hunt.tried + jnp.where(is_nearby, 0.0, 1.0),
            tried_nearby=hunt.tried_nearby + jnp.where(is_nearby, 1.0, 0.0),
            solution=jnp.where(hunt.found, hunt.solution, end.x),
            found=hunt.found | end.is_root,
            varies=when(hunt.found & end.is_root, compare, hunt.varies),
            unfinished=hunt.unfinished + jnp.where(end.stopped, 0.0, 1.0),
        )

    def finished(self, state: _State) -> Array:
        return state.status >= 0

    def result(self, state: _State, row: Array, shared: Any) -> Array:
        values = self._constraints.values(
            jnp.where(state.varies, jnp.nan, state.solution), (row, shared, state.constants)
        )
        exists = (state.status == Status.SOLVED.value) | (state.status == Status.NOT_UNIQUE.value)
        return jnp.concatenate(
            [jnp.where(exists, values, jnp.nan), state.status[None], jnp.where(exists, STABLE, 0.0)[None]]
        )


class Descents:
    """A `numerics.lanes.Search` whose row ends with a start, a root to steer away from, and whether to balance first.

    Its result is the variables at the root that it reaches, and then its unknowns. All are NaN if there is none.
    """

    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints

    def start(self, row: Array, shared: Any) -> Array:
        constraints, size = self._constraints, self._constraints.size
        own, start, known = row[: -2 * size - 1], row[-2 * size - 1 : -size - 1], row[-size - 1 : -1]
        constants, _, possible, tolerance = constraints.prepare(own)
        given = own, shared, constants
        plain = _plain_terms(constraints, given, size)
        equations = _equations_of(
            constraints, given, constraints.bounds, jnp.maximum(tolerance, _LEAST_TOLERANCE), plain
        )
        end = _descent_from(constraints, given, equations, start, row[len(row) - 1] > 0, known)
        return jnp.where(possible & end.is_root, jnp.concatenate([constraints.values(end.x, given), end.x]), jnp.nan)

    def advance(self, state: Array, row: Array, shared: Any) -> Array:
        return state

    def finished(self, state: Array) -> Array:
        return jnp.asarray(True)

    def result(self, state: Array, row: Array, shared: Any) -> Array:
        return state


def _plain_terms(constraints: Constraints, given: Any, size: int) -> Array:
    at_zero, at_one = (constraints.linearised(jnp.full(size, x), given)[1] for x in (0.0, 1.0))
    return jnp.where((at_zero > 0) & (at_zero < jnp.inf), at_zero, jnp.where(at_one > 0, at_one, jnp.inf))


def _equations_of(constraints: Constraints, given: Any, bounds: Bounds, tolerance: Array, plain: Array) -> Equations:
    residuals = functools.partial(constraints.residuals, given=given)
    return Equations(residuals, functools.partial(constraints.linearised, given=given), bounds, tolerance, plain)


def _descent_from(
    constraints: Constraints, given: Any, equations: Equations, start: Array, is_balanced: Array, known: Array
) -> Descent:
    if constraints.symbolic:
        term_slopes = functools.partial(constraints.term_slopes, given=given)
        start = when(is_balanced, functools.partial(balanced, equations, term_slopes, known=known), start)
    return descend(equations, start)


def _picked(table: np.ndarray, index: Array) -> Array:
    return jnp.sum(jnp.where((lax.iota(float, len(table)) == index)[:, None], table, 0.0), axis=0)


def starting_points(bounds: Bounds, count: int) -> np.ndarray:
    """Points of the domain at many scales, with both signs: first alike in all unknowns, then mixed."""
    generator, size = np.random.default_rng(0), len(bounds.lower)
    rungs = np.array(_LADDER[: 5 * count // 8], float)
    signs = np.where(np.arange(len(rungs)) % 2, -1.0, 1.0)[:, None] * np.ones(size)
    powers = rungs[:, None] + generator.uniform(-0.1, 0.1, (len(rungs), size))
    mixed = (count - len(rungs) - 1, size)
    powers = np.concatenate([powers, generator.normal(size=mixed) * generator.choice([0.5, 1, 2.5], (mixed[0], 1))])
    signs = np.concatenate([signs, generator.choice([-1.0, 1.0], mixed)])
    has_lower, has_upper = bounds.lower > -np.finfo(float).max, bounds.upper < np.finfo(float).max
    lower, upper = np.where(has_lower, bounds.lower, 0.0), np.where(has_upper, bounds.upper, 0.0)
    # Where a sign is not free, it shifts the scale instead.
    reach = 10 ** (powers + np.where((has_lower | has_upper) & (signs < 0), 0.25, 0.0))
    one_sided = np.where(has_lower, lower + reach, np.where(has_upper, upper - reach, signs * reach))
    points = np.where(has_lower & has_upper, lower + (upper - lower) * reach / (1 + reach), one_sided)
    origin = np.where((bounds.lower <= 0) & (bounds.upper >= 0), 0.0, points[0] * 0.5 + points[4] * 0.5)
    return np.concatenate([origin[None], points]).clip(bounds.lower, bounds.upper)
