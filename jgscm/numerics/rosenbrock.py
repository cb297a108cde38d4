"""The stiff step: Rodas5P, an L-stable Rosenbrock method of order 5 with an error estimate of order 4.

The coefficients are those of G. Steinebach (2023).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

ORDER = 5
GAMMA = 0.21193756319429014
"""A step of length h solves with the matrix I / (GAMMA h) − J."""

# fmt: off
_POINTS = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946),
    None,  # the point before, plus its stage
    None,
)
_COUPLINGS = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627),
)
_TIMES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1.0, 1.0, 1.0)
_CLOCK = (-0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0.0, 0.0, 0.0)
_BENDS = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on
# The weights of the first three powers of the resolvent that match the exponential to second order.
_POWERS = np.linalg.solve([[1, 1, 1], [1, 2, 3], [2, 6, 12]], [1, 1 / GAMMA, 1 / GAMMA**2]).tolist()


class Step(NamedTuple):
    change: jax.Array
    error: jax.Array
    stages: list[jax.Array]

    def bends(self) -> list[jax.Array]:
        return [_combined(weights, self.stages) for weights in _BENDS]

    def change_after(self, fraction: Any) -> jax.Array:
        return interpolated(fraction, self.change, *self.bends())


def interpolated(s: Any, change: Any, a: Any, b: Any, c: Any) -> Any:
    """The change after a fraction s of a step, to order 4, from its bends."""
    return s * (change + (1 - s) * (a + s * (b + s * c)))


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
        offset = _combined(point, stages) if point else offset + stages[-1]
        stages.append(solve(rates(x + offset, time * h) + _combined(couplings, stages) * per_time, clock * h))
    return Step(offset + stages[-1], stages[-1], stages)


def carried(resolvent: Callable[[jax.Array], jax.Array], deviation: jax.Array) -> jax.Array:
    """exp(h J) deviation, to second order and L-stably. `resolvent` applies (I − GAMMA h J)⁻¹."""
    first, second, third = _POWERS
    return resolvent(first * deviation + resolvent(second * deviation + resolvent(third * deviation)))


def _combined(weights: Sequence[float], stages: list[jax.Array]) -> jax.Array:
    terms = [weight * stage for weight, stage in zip(weights, stages, strict=False)]
    return sum(terms[1:], terms[0])
