"""Trajectories through diffrax's loop, which takes any of its solvers and has a reverse derivative."""

import functools
from collections.abc import Sequence
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.course.leg import HUGE, Accuracy
from jgscm.engine.course.steps import SMALL, typical_sizes
from jgscm.engine.rodas import Rodas
from jgscm.engine.status import Status
from jgscm.structure.system import System

_CHUNK = 32


class DiffraxLoop:
    """It is called as an `Integrator` is."""

    def __init__(self, system: System, solver: Any, accuracy: Accuracy, kept: tuple[int, ...]) -> None:
        if not isinstance(solver, diffrax.AbstractSolver | None):
            raise TypeError(f"`solver` must be a diffrax solver, such as diffrax.Tsit5(), but is {solver!r}.")
        self.system, self.solver, self._kept = system, solver or Rodas(), np.array(kept, int)
        self.rtol, self.max_steps = accuracy.rtol, accuracy.max_steps

    def __call__(self, pieces: Sequence[jax.Array], shared: Any, times: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = jnp.concatenate(pieces, axis=1)[:, : len(self.system.row_bounds.lower)]

        # The only diffrax loop that has both forward and reverse derivatives is slower, so it serves derivatives alone.
        @jax.custom_jvp
        def integrate(row: jax.Array, shared: Any, times: jax.Array) -> tuple[jax.Array, jax.Array]:
            return self._one(diffrax.ForwardMode(), row, shared, times)

        integrate.defjvp(functools.partial(jax.jvp, functools.partial(self._one, diffrax.DirectAdjoint())))
        one = functools.partial(integrate, shared=shared, times=times)
        if len(rows) == 1:
            status, values = (array[None] for array in one(rows[0]))
        else:
            status, values = jax.vmap(one)(rows) if len(rows) <= _CHUNK else lax.map(one, rows, batch_size=_CHUNK)
        return lax.collapse(values[:, self._kept], 1), status

    def _one(self, adjoint: Any, row: jax.Array, shared: Any, times: jax.Array) -> tuple[jax.Array, jax.Array]:
        system = self.system
        start = system.initial(row, shared)
        rates = system.equations(start, row, shared)
        valid = system.row_bounds.hold(row) & system.bounds.hold(start) & jnp.isfinite(rates).all()
        valid &= jnp.all(jnp.diff(times, prepend=0) >= 0) & (times[-1] < np.inf)
        row, start, times = (jnp.where(valid, array, lax.stop_gradient(array)) for array in (row, start, times))
        times = jnp.where(valid, times, 0.0)
        states, status = jnp.zeros((len(times), 0)), jnp.zeros(())
        if len(start):
            _, bend = jax.jvp(lambda x: system.equations(x, row, shared), (start,), (rates,))
            turnover = jnp.max(abs(bend)) / jnp.max(abs(rates))
            sizes = lax.stop_gradient(typical_sizes(start, rates, jnp.fmax(turnover, 1 / times[-1])))
            states, status = self._follow(
                adjoint,
                lambda time, y, args: system.equations(y * sizes, args[0], args[1], time) / sizes,
                start / sizes,
                (row, shared),
                times,
            )
            states = states * sizes
        reached = jnp.isfinite(states).all(axis=1, keepdims=True) & valid
        values = jax.vmap(system.values, (0, None, None, 0))(jnp.where(reached, states, start), row, shared, times)
        return jnp.where(valid, status, Status.INVALID.value), jnp.where(reached, values, jnp.nan).T

    def _follow(
        self, adjoint: Any, rates: Any, start: jax.Array, args: Any, times: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        end, controller, first = times[-1], diffrax.PIDController(self.rtol, self.rtol * SMALL, norm=_largest), None
        if not isinstance(self.solver, diffrax.AbstractAdaptiveSolver):
            controller, first = diffrax.ConstantStepSize(), lax.stop_gradient(end) / self.max_steps

        def blows_up(t: Any, y: jax.Array, args: Any, **_: Any) -> jax.Array:
            # In a blow-up, the time that is left shrinks below the rounding of the time that has passed.
            size = _largest(y)
            return (size > HUGE) | ((size > 1e3) & (t * _largest(rates(t, y, args)) > 1e12 * size))

        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(rates), self.solver, 0.0, end, first, start, args,
            saveat=diffrax.SaveAt(ts=times), stepsize_controller=controller, adjoint=adjoint,
            event=diffrax.Event(blows_up), max_steps=self.max_steps + (first is not None), throw=False,
        )  # fmt: skip
        states = jnp.asarray(solution.ys)
        failure = jnp.where(solution.event_mask, Status.DIVERGES.value, Status.UNDECIDED.value)  # pyright: ignore
        return states, jnp.where(jnp.isfinite(states).all(), 0.0, failure)


def _largest(y: Any) -> jax.Array:
    return jnp.max(abs(y))
