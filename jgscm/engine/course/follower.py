"""Follows a batch of draws from one reported time to the next."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.course.leg import Accuracy, Leg
from jgscm.engine.solver import dynamics_of
from jgscm.engine.stage import Stage, built_once, rowwise
from jgscm.structure.system import System


class Followed(NamedTuple):
    """
    Attributes:
        outputs, derivatives: By draw, time and output. The latter is the last part of the outputs' jet.
        status: By draw, at the last time.
    """

    outputs: jax.Array
    derivatives: jax.Array
    status: jax.Array


@dataclasses.dataclass(frozen=True)
class Follower:
    """
    Attributes:
        kept: The positions of the outputs to report, among those of `Leg`.
    """

    system: System
    accuracy: Accuracy
    native: bool
    kept: tuple[int, ...]

    def __call__(self, order: int, rows: jax.Array, stops: jax.Array, shared: Any) -> Followed:
        """`rows` holds the parts of the jet of each draw's inputs, and `stops` its times."""
        dynamics, types = dynamics_of(self.system), [jax.ShapeDtypeStruct(array.shape, float) for array in shared]

        def build() -> tuple[Leg, Stage]:
            leg = Leg(dynamics, self.accuracy, order, tuple(types))
            return leg, Stage(leg, leg.row_length, dynamics.size, self.native and dynamics.explicit)

        leg, stage = built_once(self.system, (self.accuracy, self.native, order), build)
        kept, end = np.array(self.kept, int), leg.outputs * 2**order

        def follow(draws: tuple[jax.Array, jax.Array], shared: Any) -> Followed:
            rows, stops = draws

            def run_leg(carry: jax.Array, stop: jax.Array) -> tuple[jax.Array, Any]:
                results = stage.in_xla(jnp.concatenate([rows, stop[:, None], stops[:, -1:], carry], axis=1), shared)
                carry = jnp.concatenate([jnp.zeros((len(rows), 1)), results[:, end + 1 :]], axis=1)
                return carry, (results[:, kept], results[:, end - leg.outputs + kept], results[:, end])

            _, (outputs, derivatives, status) = lax.scan(run_leg, jnp.ones((len(rows), 1 + leg.memory)), stops.T)
            return Followed(outputs.swapaxes(0, 1), derivatives.swapaxes(0, 1), status[-1])

        return rowwise(follow)((rows, stops), shared)
