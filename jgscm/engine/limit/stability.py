"""Tests whether small deviations from a point of rest grow, with sparse solves in place of eigenvalues.

The Cayley map (s − J)⁻¹ (s + J) shrinks every decaying mode and stretches every growing one, most strongly those whose
rate is near s. A sweep applies it for shifts s from the fastest rate down to the slowest that could matter.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jgscm.engine.limit.polish import SLOWEST
from jgscm.engine.limit.state import Array, State, number, scattered
from jgscm.numerics.control import repeat, repeat_while, when
from jgscm.structure.dynamics import Dynamics

_DECISIVE = 1e4
_DAMPING = 1e-13  # of each variable's turnover, so that rounding cannot make a neutral mode grow
_MOST_SWEEPS = 800  # enough for a damping ratio of about 1e-3


class Stability(NamedTuple):
    """
    Attributes:
        stable: Whether every deviation dies out, or stays on a continuum of points of rest.
        attracting: The same for deviations in the variables that have moved. The others cannot deviate.
        mode, rate: If not attracting, a deviation that persists and how fast it changes.
        sweeps: How many the last attempt took.
    """

    stable: Array
    attracting: Array
    mode: Array
    rate: Array
    sweeps: Array


def stability(dynamics: Dynamics, state: State, x: Array) -> Stability:
    age, stepper = state.age, state.stepper(dynamics)
    sizes, moved, live = state.sizes, state.moved, ~state.course.frozen
    slopes, diagonal = dynamics.jacobian(x, state.given)
    slowest_useful = SLOWEST / age
    top = jnp.maximum(stepper.fastest_rate(slopes, sizes), slowest_useful)
    bottom = jnp.minimum(jnp.maximum(slowest_useful, 1e-12 * top), 1e-2 / age)
    per_size, probe = 1 / sizes, jnp.where(live, scattered(dynamics.size) * sizes, 0.0)

    def size_of(deviation: Array, ignored: Any = False) -> Array:
        return jnp.max(abs(deviation) * jnp.where(ignored, 0.0, per_size))

    # Most systems have no mode much slower than their age, and need no shifts down there.
    low = 1e-2 / age
    matrix = stepper.shifted(slopes, stepper.rows_by_law(diagonal, 1 / low), low)
    bottom = jnp.where(size_of(matrix.solve(low * matrix.solve(low * probe))) <= 1e-3, 3 * low, bottom)
    # A variable that a law determines adds nothing to a deviation's size but the rounding of the other members.
    by_law = stepper.rows_by_law(diagonal, 1 / bottom)

    def swept(allowed: Array) -> tuple[Array, Array]:
        def apply_shift(carry: Any) -> Any:
            deviation, shift, sweeps = carry
            matrix = stepper.shifted(slopes, by_law, shift + _DAMPING * abs(diagonal))
            is_last = shift <= bottom
            # The first shift also brings the deviation onto the laws, and the last removes its neutral part.
            is_first = (sweeps == 0) & (shift >= top)

            def apply(index: Array, v: Array) -> Array:
                resolved = jnp.where(allowed, matrix.solve(shift * v), 0.0)
                mapped = jnp.where(is_last, v - resolved, 2 * resolved - v)
                return jnp.where(is_first & (index == 0), resolved, mapped)

            following = jnp.where(is_last, top, jnp.maximum(shift / 8, bottom))
            return repeat(8, apply, deviation), following, sweeps + jnp.where(is_last, 1.0, 0.0)

        def is_open(carry: Any) -> Array:
            size, (_, shift, sweeps) = size_of(carry[0], by_law), carry
            has_grown = (size > _DECISIVE) & (sweeps >= 2) & (shift >= top)
            return (size > 1 / _DECISIVE) & (size < 1e200) & ~has_grown & (sweeps < _MOST_SWEEPS)

        start = jnp.where(allowed, probe, 0.0)
        deviation, _, sweeps = repeat_while(is_open, apply_shift, (start, top, number(0)))
        return deviation, sweeps

    def attempt(carry: Any) -> Any:
        count, stable, *_ = carry
        deviation, sweeps = swept(jnp.where(count < 1, live, moved))
        dies = size_of(deviation, by_law) <= 1 / _DECISIVE
        return count + 1, stable | (dies & (count < 1)), dies, deviation, sweeps

    def is_due(carry: Any) -> Array:
        count, stable, *_ = carry
        return (count < 1) | ((count < 2) & ~stable & jnp.any(live & ~moved))

    no = jnp.asarray(False)
    blank = number(0), no, no, jnp.zeros_like(x), number(0)
    _, stable, attracting, deviation, sweeps = repeat_while(is_due, attempt, blank)
    mode = deviation / size_of(deviation)

    def rate_of_mode(_: Array) -> Array:
        nothing = jnp.zeros_like(x)
        change = dynamics.matrices.times(dynamics.assemble(slopes, nothing, nothing > 0, state.given), mode)
        rate = size_of(jnp.where(live, change, 0.0))
        return jnp.where(rate > 0, rate, top)

    return Stability(stable, attracting, mode, when(~attracting, rate_of_mode, top), sweeps)
