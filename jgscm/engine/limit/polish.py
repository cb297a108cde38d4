"""Newton's method from near the end of a trajectory, on the system closed by its conservation laws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp

from jgscm.engine.course.steps import SMALL, Shifted
from jgscm.engine.limit.state import Array, State, number, scattered
from jgscm.numerics.control import repeat_while, when
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.rounding import EPS

SLOWEST = 1e-8
"""A mode is neutral if it changes by less than this share during the trajectory's age."""

_STEP = 100  # in ages. With an infinite step the matrix could be singular, and would magnify rounding errors.
_MOST_ITERATIONS = 12
_REACH = 2e-2  # how far from the trajectory a root may lie


class Polished(NamedTuple):
    """
    Attributes:
        found: Whether `x` is a point of rest, so near the trajectory that the equations are almost linear between.
        on_continuum: Whether some direction there is neutral, so that only the trajectory says where it ends.
        error: On a continuum, the part of the trajectory's error that never dies out.
    """

    x: Array
    found: Array
    on_continuum: Array
    error: Array


class _Iterate(NamedTuple):
    x: Array
    iterations: Array
    length: Array
    converged: Array
    failed: Array
    sluggish: Array


def polish(dynamics: Dynamics, state: State) -> Polished:
    age, stepper = state.age, state.stepper(dynamics)
    course, given, sizes, yardstick = state.course, state.given, state.sizes, state.yardstick
    shift = 1 / (_STEP * age)
    probe = jnp.where(state.moved, scattered(dynamics.size) * sizes, 0.0)

    def matrix_at(x: Array, shift: Array) -> Shifted:
        slopes, diagonal = dynamics.jacobian(x, given)
        return stepper.shifted(slopes, stepper.rows_by_law(diagonal, 1 / shift), shift)

    def outlasts(damped: Callable[[Array], Array]) -> Array:
        """Whether part of a deviation survives. The probe may lack that part by chance, so the error is tried too."""
        error = jnp.where(state.moved, state.path.error, 0.0)
        least = 1e-3 * jnp.max(abs(error) / sizes) + 1e-12
        return ~jnp.all((abs(damped(probe)) <= 1e-3 * sizes) & (abs(damped(error)) <= least * sizes))

    def iterate(old: _Iterate) -> _Iterate:
        x = old.x
        rates, terms, matrix = dynamics.rates(x, given), dynamics.terms(x, given), matrix_at(x, shift)
        step = matrix.solve_checked(rates, sizes)
        step = jnp.where(course.frozen, 0.0, step + matrix.solve(shift * step))
        # A mode that has had no time to act is beyond this step. Only a residual of mere rounding shows it at rest.
        sluggish = outlasts(lambda v: matrix.solve(shift * matrix.solve(shift * v)))
        residual = jnp.where(abs(x) < course.noise, 0.0, abs(matrix.closed(rates)))
        if dynamics.timing:  # a forcing that fades faster than 1 / t has only so much left to add
            residual = jnp.where(residual * given.time < 1e-12 * yardstick, 0.0, residual)
        terms = jnp.where(course.frozen, 0.0, terms)
        is_rounding = jnp.all(residual <= 32 * EPS * terms)
        is_short = jnp.all(abs(step) <= jnp.where(is_rounding, 1e-6, 1e-8) * abs(x) + 10 * course.noise)
        converged = is_short & (is_rounding | (~sluggish & jnp.all(residual <= 1e-6 * terms)))
        # Newton's method only ever approaches a zero. If the truth is a tiny number, the next step restores it.
        vanishing = (abs(x + step) < 0.9 * abs(x)) & (abs(x + step) < 1e-2 * SMALL * sizes)
        new = jnp.where(vanishing | (abs(x + step) < course.noise), 0.0, x + step)
        length, travel = jnp.max(abs(step) / yardstick), abs(new - state.path.x)
        is_near = jnp.all(
            travel <= jnp.where(sluggish, 1e-7 * (abs(new) + 1e-3 * sizes), _REACH * yardstick) + 10 * course.noise
        )
        failed = ~is_near | (~converged & (length > 0.25 * old.length) & (length > 1e-7))
        length = jnp.where(jnp.any(vanishing), jnp.inf, length)
        return _Iterate(new, old.iterations + 1, length, converged, failed, sluggish)

    no = jnp.asarray(False)
    last = repeat_while(
        lambda it: ~it.converged & ~it.failed & (it.iterations < _MOST_ITERATIONS),
        iterate,
        _Iterate(state.path.x, number(0), number(jnp.inf), no, no, no),
    )
    found = last.converged & ~last.failed & ~_drifts(dynamics, state)

    def examine_neutral(_: Any) -> tuple[Array, Array]:
        slowest = SLOWEST / age
        slow, matrix = matrix_at(last.x, slowest), matrix_at(last.x, shift)
        is_neutral = outlasts(lambda v: slow.solve(slowest * v))
        return is_neutral, matrix.solve(shift * matrix.solve(shift * state.path.error))

    return Polished(last.x, found, *when(found & last.sluggish, examine_neutral, (no, state.path.error)))


def _drifts(dynamics: Dynamics, state: State) -> Array:
    """Whether a sum of variables that are still followed changes at a constant rate."""
    marks = jnp.where(state.course.frozen, 1.0, 0.0)
    return jnp.any((state.given.drift != 0) & (dynamics.law_sizes(marks, marks, state.given)[0] == 0))
