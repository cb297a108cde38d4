"""Solves a batch of concrete inputs, on the cores or the devices that suit it."""

import math
from collections.abc import Sequence
from typing import Any

import jax

from jgscm.engine.devices import solve_on_devices
from jgscm.engine.inputs import Inputs
from jgscm.engine.rows import Columns, Outcome, RowSolver
from jgscm.engine.threads import solve_in_threads


def solve_eagerly(inputs: Inputs, solver: RowSolver, columns: Columns, devices: Sequence[Any] | None) -> Outcome:
    """The outcome as arrays of NumPy or JAX. Without `devices`, all of this process's accelerators or cores work."""
    if devices is None and jax.default_backend() != "cpu":
        devices = jax.local_devices()
    if devices is None or not math.prod(inputs.batch):
        return solve_in_threads(inputs, solver, columns)
    return solve_on_devices(inputs, solver, columns, devices)


def as_jax(arrays: Any, batch: tuple[int, ...]) -> Any:
    """A compiled call makes small arrays far sooner than `device_put`, but needs compiling for each shape."""
    return jax.device_put(arrays) if batch else _identity(arrays)


@jax.jit
def _identity(arrays: Any) -> Any:
    return arrays
