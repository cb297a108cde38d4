"""Searches for the solutions of constraints from several starts, and tells one from none and from many."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.limit.search import STABLE
from jgscm.engine.status import Status
from jgscm.numerics.control import when
from jgscm.numerics.descent import Equations, balanced, descend
from jgscm.structure.constraints import Constraints
from jgscm.structure.system import Bounds

Array = jax.Array

_NEARBY = np.array([0.01, -0.01, 0.6, -0.4, 3.0, -0.9])  # relative offsets of starts beside the first solution
_LADDER = (0, 0, 0.5, 0.5, -0.5, -0.5, 1.3, 1.3, -1.3, -1.3, 3, 3, -3, -3, 8, 8, -8, -8, 20, -20)  # powers of ten
_SAME = 1e-6


class _State(NamedTuple):
    constants: Array
    tolerance: Array
    plain_terms: Array
    tried: Array
    tried_nearby: Array
    solution: Array
    found: Array
    varies: Array
    unfinished: Array
    status: Array


class RootSearch:
    """A `numerics.lanes.Search` in which a round is one start. Its result is laid out as `LimitSearch`'s."""

    def __init__(self, constraints: Constraints, starts: int) -> None:
        self._constraints = constraints
        self._starts = _starting_points(constraints.bounds, starts)

    def start(self, row: Array, shared: Any) -> _State:
        constraints, bounds = self._constraints, self._constraints.system.row_bounds
        constants, sound, possible, tolerance = constraints.prepare(row)
        status = jnp.where(possible, -1.0 if constraints.size else Status.SOLVED.value, Status.NO_SOLUTION.value)
        status = jnp.where(sound, status, Status.UNDECIDED.value)
        valid = bounds.hold(row[: len(bounds.lower)])
        for array in shared:
            valid &= jnp.isfinite(array).all()
        status = jnp.where(valid, status, Status.INVALID.value)
        origin, zero, no = jnp.zeros(constraints.size), jnp.zeros(()), jnp.asarray(False)
        at_zero, at_one = (constraints.linearised(x, (row, shared, constants))[1] for x in (origin, origin + 1))
        plain = jnp.where((at_zero > 0) & (at_zero < jnp.inf), at_zero, jnp.where(at_one > 0, at_one, jnp.inf))
        return _State(constants, jnp.maximum(tolerance, 1e-13), plain, zero, zero, origin, no, origin > 0, zero, status)

    def advance(self, state: _State, row: Array, shared: Any) -> _State:
        if not self._constraints.size:
            return state
        given, bounds = (row, shared, state.constants), self._constraints.bounds
        is_nearby = state.found & (state.tried_nearby < len(_NEARBY))
        offset = _picked(
            _NEARBY[:, None] * np.random.default_rng(0).uniform(0.7, 1, (len(_NEARBY), self._constraints.size)),
            state.tried_nearby,
        )
        nearby = bounds.nearest(state.solution + offset * jnp.where(state.solution == 0, 1.0, state.solution))
        start = jnp.where(is_nearby, nearby, _picked(self._starts, state.tried))
        residuals = functools.partial(self._constraints.residuals, given=given)
        linearised = functools.partial(self._constraints.linearised, given=given)
        equations = Equations(residuals, linearised, bounds, state.tolerance, state.plain_terms)
        if self._constraints.symbolic:
            term_slopes = functools.partial(self._constraints.term_slopes, given=given)
            known = jnp.where(state.found, state.solution, jnp.nan)
            # Two starts in three are balanced first.
            is_balanced = (state.tried - 3 * jnp.floor(state.tried / 3) < 2) & ~(is_nearby & (state.tried_nearby < 2))
            start = when(is_balanced, functools.partial(balanced, equations, term_slopes, known=known), start)
        end = descend(equations, start)

        def compare(varies: Array) -> Array:
            gap = abs(end.x - state.solution)
            residuals, terms, _ = equations.linearised((end.x + state.solution) / 2)
            is_joined = jnp.all(abs(residuals) <= state.tolerance * terms)
            is_rounding = is_joined & (gap < 1e-10 * jnp.maximum(jnp.max(abs(end.x)), 1.0))
            return varies | ((gap > _SAME * abs(state.solution)) & ~is_rounding)

        state = state._replace(
            tried=state.tried + jnp.where(is_nearby, 0.0, 1.0),
            tried_nearby=state.tried_nearby + jnp.where(is_nearby, 1.0, 0.0),
            solution=jnp.where(state.found, state.solution, end.x),
            found=state.found | end.is_root,
            varies=when(state.found & end.is_root, compare, state.varies),
            unfinished=state.unfinished + jnp.where(end.stopped, 0.0, 1.0),
        )
        is_over = (state.tried >= len(self._starts)) & ~(state.found & (state.tried_nearby < len(_NEARBY)))
        none = jnp.where(state.unfinished > 0.9 * len(self._starts), Status.UNDECIDED.value, Status.NO_SOLUTION.value)
        some = jnp.where(jnp.any(state.varies), Status.NOT_UNIQUE.value, Status.SOLVED.value)
        return state._replace(
            status=jnp.where(is_over | jnp.all(state.varies), jnp.where(state.found, some, none), -1.0)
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


def _picked(table: np.ndarray, index: Array) -> Array:
    return jnp.sum(jnp.where((lax.iota(float, len(table)) == index)[:, None], table, 0.0), axis=0)


def _starting_points(bounds: Bounds, count: int) -> np.ndarray:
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
