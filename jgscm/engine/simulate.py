"""`simulate`: trajectories through diffrax."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

import diffrax
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.eager import Columns, host_rows, shared_inputs
from jgscm.engine.inputs import Inputs, Layout, chosen_outputs
from jgscm.engine.limit.state import SMALL, typical_sizes
from jgscm.engine.results import Trajectories
from jgscm.engine.rodas import Rodas
from jgscm.engine.status import Status
from jgscm.model.ode import ODE
from jgscm.model.values import Assignments, is_traced
from jgscm.numerics.wide import Narrowed, call_wide
from jgscm.structure.system import System

_CHUNK = 32
_HUGE = 1e150  # as a multiple of a variable's typical size


def simulate(
    ode: ODE,
    times: Any,
    exogenous: Assignments | None = None,
    *,
    outputs: Iterable[str] | None = None,
    solver: diffrax.AbstractSolver | None = None,
    rtol: float = 1e-8,
    max_steps: int = 100_000,
) -> Trajectories:
    """The trajectories from t = 0. It works under `jax.jit`, `jax.vmap` and JAX's derivatives.

    A draw is `SOLVED` if it reaches the last time, `DIVERGES` if it blows up first, and `UNDECIDED` if it needs more
    than `max_steps`.

    Args:
        ode: An ODE whose exogenous values, as far as it reads them, are numbers.
        times: The times to report, in increasing order.
        exogenous: Values in place of the model's own. Extra leading axes broadcast to a batch, with those of doses.
        outputs: The variables to keep. The default is all.
        solver: Any diffrax solver for ODEs. The default is `jgscm.Rodas()`. One without an error estimate takes
            `max_steps` equal steps.
        rtol: The relative error allowed in a step. Below a millionth of a variable's initial size it is absolute.
        max_steps: The most steps for one draw.
    """
    if not isinstance(ode, ODE):
        raise TypeError(f"`simulate` takes an ODE, but got {ode!r}. Constraints have no trajectory: use jgscm.solve.")
    if not isinstance(solver, diffrax.AbstractSolver | None):
        raise TypeError(f"`solver` must be a diffrax solver, such as diffrax.Tsit5(), but is {solver!r}.")
    if not 0 < rtol < 1 or max_steps < 1:
        raise ValueError(
            f"`rtol` must lie between 0 and 1 and `max_steps` be positive, but are {rtol} and {max_steps}."
        )
    times, inputs = _checked_times(times), Inputs(ode, exogenous, "simulate")
    names = chosen_outputs(ode.signature, outputs)
    dtype = jax.dtypes.canonicalize_dtype(float)
    integrator = _Integrator(inputs.system, solver or Rodas(), rtol, max_steps, inputs.columns(names), dtype)
    if inputs.is_traced or is_traced(times) or not math.prod(inputs.batch):
        narrowed, arrays = inputs.narrowed(times)
        arrays = call_wide(_Traced(integrator, inputs.layout, narrowed), *arrays)
    else:
        arrays = _eagerly(integrator, inputs, times)
    status, *values = (jnp.asarray(array.reshape(inputs.batch + array.shape[1:])) for array in arrays)
    return Trajectories(
        status, dict(zip(names, values, strict=True)), inputs.exogenous({}), ode.signature, jnp.asarray(times, dtype)
    )


def _checked_times(times: Any) -> Any:
    traced = any(map(is_traced, jax.tree.leaves(times)))
    array = jnp.atleast_1d(jnp.asarray(times, float)) if traced else np.atleast_1d(np.asarray(times, float))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"`times` must be a list of one or more times, but has shape {array.shape}.")
    if not traced and not _are_ordered(array, np):
        raise ValueError("`times` must be finite, at least 0 and in increasing order.")
    return array


def _are_ordered(times: Any, xp: Any) -> Any:
    return xp.isfinite(times).all() & (times[0] >= 0) & (times[1:] >= times[:-1]).all()


@dataclasses.dataclass(frozen=True)
class _Integrator:
    system: System
    solver: diffrax.AbstractSolver
    rtol: float
    max_steps: int
    columns: Columns
    dtype: Any

    def __call__(self, rows: jax.Array, shared: Any, times: jax.Array) -> list[jax.Array]:
        """The status and the chosen variables, each with a first axis over the rows."""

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
        parts = [
            values[:, at : at + math.prod(shape)].reshape(len(rows), *shape, len(times)) for at, shape in self.columns
        ]
        return [status.astype(jnp.int32), *(part.astype(self.dtype) for part in parts)]

    def _one(self, adjoint: Any, row: jax.Array, shared: Any, times: jax.Array) -> tuple[jax.Array, jax.Array]:
        system = self.system
        start = system.initial(row, shared)
        rates = system.equations(start, row, shared)
        valid = system.row_bounds.hold(row) & system.bounds.hold(start) & jnp.isfinite(rates).all()
        valid &= _are_ordered(times, jnp)
        row, start, times = (jnp.where(valid, array, lax.stop_gradient(array)) for array in (row, start, times))
        times = jnp.where(valid, times, 0.0)
        states, status = jnp.zeros((len(times), 0)), jnp.zeros(())
        if len(start):
            _, bend = jax.jvp(lambda x: system.equations(x, row, shared), (start,), (rates,))
            turnover = jnp.max(abs(bend)) / jnp.max(abs(rates))
            sizes = lax.stop_gradient(typical_sizes(start, rates, jnp.fmax(turnover, 1 / times[-1])))
            states, status = self._follow(
                adjoint,
                lambda _, y, args: system.equations(y * sizes, *args) / sizes,
                start / sizes,
                (row, shared),
                times,
            )
            states = states * sizes
        reached = jnp.isfinite(states).all(axis=1, keepdims=True) & valid
        values = jax.vmap(system.values, (0, None, None))(jnp.where(reached, states, start), row, shared)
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
            return (size > _HUGE) | ((size > 1e3) & (t * _largest(rates(t, y, args)) > 1e12 * size))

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


@dataclasses.dataclass(frozen=True)
class _Traced:
    integrator: _Integrator
    layout: Layout
    narrowed: Narrowed

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        *arguments, times = self.narrowed.widened(arrays)
        return self.integrator(*self.layout.rows(*arguments)[:2], times)


def _eagerly(integrator: _Integrator, inputs: Inputs, times: np.ndarray) -> list[np.ndarray]:
    count, shared = math.prod(inputs.batch), shared_inputs(inputs)
    length = _CHUNK if inputs.batch else 1
    chunks = []
    with jax.enable_x64(True), jax.core.eval_context():
        for start in range(0, count, length):
            rows = host_rows(inputs.system, inputs.fixed, inputs.batch, start, min(start + length, count))
            padded = rows[np.minimum(np.arange(length), len(rows) - 1)]
            chunks.append([np.asarray(a)[: len(rows)] for a in _jitted(integrator, padded, tuple(shared), times)])
    return [np.concatenate(same) for same in zip(*chunks, strict=True)]


_jitted = jax.jit(_Integrator.__call__, static_argnums=0)
