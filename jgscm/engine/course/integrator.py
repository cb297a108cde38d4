"""Chooses the loop that follows a batch of trajectories, and the one that differentiates them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.course.follower import Follower
from jgscm.engine.course.leg import Accuracy
from jgscm.engine.course.readouts import Readouts
from jgscm.engine.derivatives.columns import change_by_columns, filled, nonzero
from jgscm.engine.solver import dynamics_of
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import System

Array = jax.Array

_MOST_COLUMNS = 256  # beyond this many inputs, one reverse pass through diffrax beats a forward pass for each


@dataclasses.dataclass(frozen=True)
class Integrator:
    """
    Attributes:
        kept: The positions of the values to report.
        solver: A diffrax solver, or None for the library's own loop.
    """

    system: System
    accuracy: Accuracy
    native: bool
    kept: tuple[int, ...]
    solver: Any

    def __post_init__(self) -> None:
        if self.solver is not None:
            self._in_diffrax("`solver`")

    @property
    def rounding(self) -> Rounding:
        return dynamics_of(self.system).rounding

    @property
    def most_rows(self) -> int:
        """How many draws to follow at a time."""
        if jax.default_backend() != "cpu":
            return 2**14
        return 512 if self.solver is None and self.native and dynamics_of(self.system).explicit else 32

    def __call__(self, pieces: Sequence[Array], shared: Any, times: Array) -> tuple[Array, Array]:
        """For each draw: each kept value at each time and then each kind of readout, in one row; and the status."""
        count = len(pieces[0])
        if not count:
            return jnp.zeros((0, len(self.kept) * (len(times) + 3))), jnp.zeros(0)
        if self.solver is not None:
            return self._in_diffrax("`solver`")(pieces, shared, times)

        @jax.custom_jvp
        def follow(pieces: Any, shared: Any, times: Array) -> tuple[Array, Array]:
            return self._followed(0, jnp.concatenate(pieces, axis=1), (times, shared))

        def differentiate(primals: Any, tangents: Any) -> Any:
            (pieces, shared, times), (numbers, status) = primals, follow(*primals)
            changes = nonzero(tangents[0])
            are_few = sum(change.shape[1] for change in changes.values()) <= _MOST_COLUMNS
            if not nonzero([*tangents[1], tangents[2]]) and (are_few or self._obstacle):
                fixed = lax.stop_gradient((times, shared))
                change = change_by_columns(self._derivative, pieces, changes, fixed, numbers.shape[1])
            else:
                loop = self._in_diffrax("A derivative with respect to `times` or to a large array")
                change = jax.jvp(loop, primals, filled(tangents))[1][0]
            return (numbers, status), (jnp.where(jnp.isnan(numbers), 0.0, change), jnp.zeros(count))

        follow.defjvp(differentiate, symbolic_zeros=True)
        return follow(list(pieces), tuple(shared), times)

    def _followed(self, order: int, rows: Array, fixed: Any) -> tuple[Array, Array]:
        (times, shared), count = fixed, len(self.system.expressions.values)
        kinds = 1 + len(Readouts._fields) * self.accuracy.readouts
        kept = tuple(kind * count + position for kind in range(kinds) for position in self.kept)
        times = jnp.where(jnp.all(jnp.diff(times, prepend=0) >= 0) & (times[-1] < np.inf), times, jnp.nan)
        stops = jnp.broadcast_to(times, (len(rows), len(times)))
        _, found, status = Follower(self.system, self.accuracy, self.native, kept)(order, rows, stops, shared)
        values = lax.collapse(found[:, :, : len(self.kept)].swapaxes(1, 2), 1)
        return jnp.concatenate([values, found[:, -1, len(self.kept) :]], axis=1), status

    def _derivative(self, order: int, rows: Array, fixed: Any) -> Array:
        return self._followed(order, rows, fixed)[0]

    @functools.cached_property
    def _obstacle(self) -> str | None:
        timing = dynamics_of(self.system).timing
        return "readouts" if self.accuracy.readouts else "events or jumps in time" if timing and timing.jumps else None

    def _in_diffrax(self, need: str) -> Any:
        from jgscm.engine.course.foreign import DiffraxLoop

        if self._obstacle:
            raise ValueError(f"{need} needs diffrax's loop, which does not handle {self._obstacle}.")
        return DiffraxLoop(self.system, self.solver, self.accuracy, self.kept)
