"""Searches for the solutions of constraints from several starts, and tells one from none and from many."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.limit.search import STABLE
from jgscm.engine.status import Status
from jgscm.numerics.calculus import UNDERFLOW
from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.elimination import least_squares
from jgscm.structure.constraints import Constraints
from jgscm.structure.system import Bounds

Array = jax.Array

_MOST_ITERATIONS = 100
_NEARBY_STARTS = 2  # beside the first solution, to find a continuum through it
_LADDER = (0, 0, 0.5, 0.5, -0.5, -0.5, 1.3, 1.3, -1.3, -1.3, 3, 3, -3, -3, 8, 8, -8, -8, 20, -20)  # powers of ten
_SAME = 1e-6
_TINY = 1e-100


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


class _Descent(NamedTuple):
    x: Array
    count: Array
    stopped: Array
    is_root: Array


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
        chosen = lax.iota(float, len(self._starts)) == state.tried
        start = jnp.sum(jnp.where(chosen[:, None], self._starts, 0.0), axis=0)
        is_nearby = state.found & (state.tried_nearby < _NEARBY_STARTS)
        offset = np.random.default_rng(0).uniform(-1, 1, len(start)) * jnp.where(state.tried_nearby == 0, 1e-2, -1e-2)
        nearby = bounds.nearest(state.solution + offset * jnp.where(state.solution == 0, 1.0, state.solution))
        end = self._descend(jnp.where(is_nearby, nearby, start), state, given)

        def compare(varies: Array) -> Array:
            gap = abs(end.x - state.solution)
            residuals, terms, _ = self._constraints.linearised((end.x + state.solution) / 2, given)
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
        is_over = (state.tried >= len(self._starts)) & ~(state.found & (state.tried_nearby < _NEARBY_STARTS))
        none = jnp.where(2 * state.unfinished > len(self._starts), Status.UNDECIDED.value, Status.NO_SOLUTION.value)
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

    def _descend(self, start: Array, state: _State, given: Any) -> _Descent:
        """Gauss–Newton steps. Each equation is scaled by its terms and each unknown by its effect, so units drop out."""
        constraints, bounds = self._constraints, self._constraints.bounds

        def iterate(old: _Descent) -> _Descent:
            x = old.x
            residuals, terms, slopes = constraints.linearised(x, given)
            spread = jnp.sum(abs(slopes), axis=1)
            weights = 1 / jnp.where(terms > UNDERFLOW, terms, jnp.where(spread > 0, 1e-16 * spread, 1.0))
            scaled = slopes * weights[:, None]
            effects = jnp.max(abs(scaled), axis=0)
            effects = jnp.where(effects > 0, effects, 1.0)
            # An unknown that is pressed against its domain leaves the step to the others.
            downhill = -jnp.sum(scaled * (residuals * weights)[:, None], axis=0)
            pressed = ((x <= bounds.lower) & (downhill < 0)) | ((x >= bounds.upper) & (downhill > 0))
            damping = jnp.where(pressed, 1e20, 1e-12)
            step, least_pivot = least_squares(scaled / effects[None, :], -residuals * weights, damping)
            step = step / effects
            misfit = jnp.sum((residuals * weights) * (residuals * weights))

            is_root = jnp.all(abs(residuals) <= state.tolerance * terms) & jnp.isfinite(jnp.sum(terms))
            underflowed = jnp.any((terms > 0) & (terms < 1e20 * UNDERFLOW) & (jnp.max(abs(x)) > _TINY))
            # Far enough out, any equation's constant is lost in the rounding of its other terms.
            swamped = jnp.any(terms * state.tolerance > 0.1 * state.plain_terms) & (least_pivot < 1e-7)
            is_root &= ~underflowed & ~swamped
            is_short = jnp.all(abs(step) <= 1e-12 * abs(x))

            def line_search(_: Any) -> tuple[Array, Array]:
                return _line_search(lambda x: constraints.residuals(x, given) * weights, bounds, x, step, misfit)

            new, improvement = when(~is_short & (misfit > 1e-31), line_search, (x, jnp.zeros(())))
            stopped = ~(improvement > 1e-3) | (jnp.max(abs(x)) > 1 / _TINY)
            return _Descent(jnp.where(stopped, x, new), old.count + 1, stopped, is_root & stopped)

        no = jnp.asarray(False)
        first = _Descent(start, jnp.zeros(()), no, no)
        return repeat_while(lambda it: ~it.stopped & (it.count < _MOST_ITERATIONS), iterate, first)


def _line_search(residuals: Any, bounds: Bounds, x: Array, step: Array, misfit: Array) -> tuple[Array, Array]:
    """A better point in the domain along `step`, and the share of the misfit that it removes."""

    def tried(point: Array) -> tuple[Array, Array]:
        point = jnp.where(abs(point) < _TINY, 0.0, point)
        nearest = bounds.nearest(point)
        point = jnp.where((nearest == point) | bounds.closed, nearest, nearest + 0.01 * (x - nearest))
        left = residuals(point)
        total = jnp.sum(left * left)
        return point, jnp.where(total < jnp.inf, total, jnp.inf)

    def shorten(carry: Any) -> Any:
        share = carry[2] * jnp.maximum(jnp.minimum(carry[2], 0.25), 1e-4)
        return *tried(x + share * step), share

    is_worse = lambda carry: (carry[1] >= misfit) & jnp.any(abs(carry[2] * step) > 1e-6 * abs(x)) & (carry[2] > 1e-60)  # noqa: E731
    best, least, share = repeat_while(is_worse, shorten, (*tried(x + step), jnp.ones(())))

    # Far from the root of a power, each step gains one fixed factor. Squaring that factor crosses the decades quickly.
    def lengthen(carry: Any) -> Any:
        best, least, factor, _ = carry
        point, value = tried(jnp.where(factor > 0, best * factor, best))
        is_better = value < 0.5 * least
        return *choose(is_better, (point, value), (best, least)), factor * abs(factor), is_better

    factor = jnp.where(x == 0, -1.0, best / x)
    is_slow = (share == 1) & (least > 1e-3 * misfit) & (least < misfit)
    best, least, *_ = repeat_while(lambda carry: carry[3], lengthen, (best, least, factor, is_slow))
    return best, 1 - least / misfit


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
