"""Newton's method from near the end of a trajectory, on the system closed by its conservation laws."""

from typing import NamedTuple

import jax.numpy as jnp

from jgscm.engine.limit.state import SMALL, Array, State, number, scattered
from jgscm.engine.limit.stepping import rows_by_law, shifted
from jgscm.numerics.control import repeat_while, when
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.rounding import EPS

LONG = 1e8
"""A Newton step is an implicit step this many times the trajectory's age, so that its matrix is never singular."""

_MOST_ITERATIONS = 12
_REACH = 2e-2  # how far from the trajectory a root may lie


class Polished(NamedTuple):
    """
    Attributes:
        found: Whether `x` is a point of rest, so near the trajectory that the equations are almost linear between.
        on_continuum: Whether some direction there is neutral, so that only the trajectory says where it ends.
    """

    x: Array
    found: Array
    on_continuum: Array


class _Iterate(NamedTuple):
    x: Array
    iterations: Array
    length: Array
    converged: Array
    failed: Array
    neutral: Array


def polish(dynamics: Dynamics, state: State, age: Array) -> Polished:
    no = jnp.asarray(False)

    def attempt(carry: tuple[Array, Polished]) -> tuple[Array, Polished]:
        return carry[0] + 1, _newton(dynamics, state, age, carry[1].on_continuum)

    def is_due(carry: tuple[Array, Polished]) -> Array:
        return (carry[0] < 1) | ((carry[0] < 2) & carry[1].on_continuum)

    return repeat_while(is_due, attempt, (number(0), Polished(state.path.x, no, no)))[1]


def _newton(dynamics: Dynamics, state: State, age: Array, on_continuum: Array) -> Polished:
    course, given, sizes, yardstick = state.course, state.given, state.sizes, state.yardstick
    # Along a neutral direction a long step would magnify rounding errors, and no residual above them is safe.
    shift = 1 / (jnp.where(on_continuum, 1e2, LONG) * age)
    allowed = jnp.where(on_continuum, 32 * EPS, 1e-6)
    probe = jnp.where(state.moved, scattered(dynamics.size) * sizes, 0.0)

    def iterate(old: _Iterate) -> _Iterate:
        x = old.x
        rates, terms = dynamics.rates(x, given), dynamics.terms(x, given)
        slopes, diagonal = dynamics.jacobian(x, given)
        matrix = shifted(dynamics, state, slopes, rows_by_law(dynamics, state, diagonal, 1 / shift), shift)
        step = jnp.where(course.frozen, 0.0, matrix.solve_checked(rates, sizes))
        residual = jnp.where(abs(x) < course.noise, 0.0, abs(matrix.closed(rates)))
        terms = jnp.where(course.frozen, 0.0, terms)
        is_rounding = jnp.all(residual <= 8 * EPS * terms)
        is_short = jnp.all(abs(step) <= jnp.where(is_rounding, 1e-6, 1e-8) * abs(x) + 10 * course.noise)
        converged = is_short & jnp.all(residual <= allowed * terms)
        # Newton's method only ever approaches a zero. If the truth is a tiny number, the next step restores it.
        vanishing = (abs(x + step) < 0.9 * abs(x)) & (abs(x + step) < 1e-2 * SMALL * sizes)
        new = jnp.where(vanishing, 0.0, x + step)
        length = jnp.max(abs(step) / yardstick)
        is_near = jnp.all(abs(new - state.path.x) <= _REACH * yardstick)
        failed = ~is_near | (~converged & (length > 0.25 * old.length) & (length > 1e-7))
        is_last = converged | failed | (old.iterations + 1 >= _MOST_ITERATIONS)

        def has_neutral_direction(_: Array) -> Array:
            return ~jnp.all(abs(matrix.solve_checked(shift * probe, sizes)) <= 1e-3 * sizes)

        neutral = when(is_last & ~on_continuum, has_neutral_direction, on_continuum)
        length = jnp.where(jnp.any(vanishing), jnp.inf, length)
        return _Iterate(new, old.iterations + 1, length, converged, failed, neutral)

    no = jnp.asarray(False)
    last = repeat_while(
        lambda it: ~it.converged & ~it.failed & (it.iterations < _MOST_ITERATIONS),
        iterate,
        _Iterate(state.path.x, number(0), number(jnp.inf), no, no, no),
    )
    # On a continuum the rest of the way is not known to Newton's method either, so there must be none left.
    arrived = jnp.all(abs(last.x - state.path.x) <= 1e-7 * (abs(last.x) + 1e-3 * sizes))
    drifts = jnp.any((given.drift != 0) & ~course.frozen & _is_whole(dynamics, state))
    found = last.converged & ~last.failed & (arrived | ~last.neutral) & ~drifts
    return Polished(last.x, found, last.neutral)


def _is_whole(dynamics: Dynamics, state: State) -> Array:
    """Which laws have no frozen member."""
    marks = jnp.where(state.course.frozen, 1.0, 0.0)
    return dynamics.law_sizes(marks, marks, state.given)[0] == 0
