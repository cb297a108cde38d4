"""The stiff step: RODAS, an L-stable Rosenbrock method of order 4 with an error estimate of order 3.

The coefficients are those of Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

GAMMA = 0.25
"""A step of length h solves with the matrix I / (GAMMA h) − J."""

_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_POINTS = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1.0),
)
_COUPLINGS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
)
_TIMES = (0.386, 0.21, 0.63, 1.0, 1.0)
_CLOCK = (-0.1043, 0.1035, -0.03620000000000023, 0.0, 0.0)
_BENDS = (
    (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662),
    (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872),
)


class Step(NamedTuple):
    change: jax.Array
    error: jax.Array
    stages: list[jax.Array]

    def bends(self) -> tuple[jax.Array, jax.Array]:
        """(a, b) such that the change after a fraction s of the step is s (change + (1 − s) (a + s b))."""
        return _combined(_BENDS[0], self.stages), _combined(_BENDS[1], self.stages)

    def change_after(self, fraction: Any) -> jax.Array:
        bend, twist = self.bends()
        return fraction * (self.change + (1 - fraction) * (bend + fraction * twist))


def rodas_step(
    rates: Callable[[jax.Array, Any], jax.Array], solve: Callable[[jax.Array, Any], jax.Array], x: jax.Array, h: Any
) -> Step:
    """One step from `x`.

    Args:
        rates: The rates at a point and a time since the start of the step.
        solve: Solves the step's matrix for a right-hand side. Its second argument is that stage's increment of a
            clock, which is what explicit time and steadily drifting sums need.
    """
    stages = [solve(rates(x, 0.0), GAMMA * h)]
    offset, per_time = stages[0], 1 / h
    for point, couplings, time, clock in zip(_POINTS, _COUPLINGS, _TIMES, _CLOCK, strict=True):
        offset = offset + stages[-1] if point[:-1] == _LAST else _combined(point, stages)
        stages.append(solve(rates(x + offset, time * h) + _combined(couplings, stages) * per_time, clock * h))
    return Step(offset + stages[-1], stages[-1], stages)


def carried(resolvent: Callable[[jax.Array], jax.Array], deviation: jax.Array) -> jax.Array:
    """exp(h J) deviation, to second order and L-stably. `resolvent` applies (I − GAMMA h J)⁻¹."""
    once = resolvent(deviation)
    return resolvent(once + resolvent(once)) - once


def _combined(weights: Sequence[float], stages: list[jax.Array]) -> jax.Array:
    terms = [weight * stage for weight, stage in zip(weights, stages, strict=False)]
    return sum(terms[1:], terms[0])
