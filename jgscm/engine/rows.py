"""A batch of concrete inputs as the rows that a solver takes."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import jax
import numpy as np

from jgscm.engine.inputs import Inputs
from jgscm.model.values import Shape
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import System

Columns = tuple[tuple[int, Shape], ...]
"""Where each of the arrays to keep starts in a row of results, and its shape."""

Outcome = tuple[list[Any], Any, Any, dict[str, Any]]
"""The arrays to keep, the status, the traits and the drawn values."""


class RowSolver(Protocol):
    """From rows of inputs, which end in `rounding.values`, to rows of results, which end in the status and traits."""

    @property
    def rounding(self) -> Rounding: ...

    @property
    def chunk(self) -> int | None:
        """The number of rows that XLA is compiled for, or None if any number is as good."""
        ...

    @property
    def in_xla(self) -> Any:
        """`on_host` for JAX's arrays. Equal functions share their compilation."""
        ...

    def on_host(self, rows: np.ndarray, shared: Any) -> np.ndarray: ...


def roundings_of(inputs: Inputs, solver: RowSolver) -> np.ndarray:
    return solver.rounding.values(inputs.row_eps()) if solver.rounding.inputs else np.zeros(0)


def shared_inputs(inputs: Inputs) -> list[np.ndarray]:
    entries = [entry for entry in inputs.system.inputs if entry.shared]
    return [np.asarray(inputs.fixed[entry.name], float).reshape(entry.domain.shape) for entry in entries]


def shared_on_device(inputs: Inputs) -> tuple[jax.Array, ...]:
    if not (arrays := shared_inputs(inputs)):
        return ()
    with jax.enable_x64(True):
        return tuple(jax.device_put(arrays))


def host_rows(
    system: System, known: Mapping[Any, Any], batch: Shape, start: int, stop: int, extra: Any = ()
) -> np.ndarray:
    """Rows `start` to `stop` of the flattened batch, each followed by `extra`."""
    if "row" not in system.memo:
        system.memo["row"] = [(entry.name, entry.size) for entry in system.inputs if not entry.shared]
    common, varying = [], []
    for name, size in system.memo["row"]:
        array = known[name]
        if array.size > size:
            varying.append((array, len(common), size))
        if type(array) is np.float64:
            common.append(array)
        else:
            common.extend(array.flat[:size])
    rows = np.empty((stop - start, len(common) + len(extra)))
    rows[:] = [*common, *extra]
    index = None
    for array, column, size in varying:
        sizes = array.shape[: len(batch)]
        if sizes == batch and array.flags.c_contiguous:
            rows[:, column : column + size] = array.reshape(math.prod(batch), size)[start:stop]
        else:
            index = index or np.unravel_index(np.arange(start, stop), batch)
            chosen = array[tuple(at if length > 1 else 0 for at, length in zip(index, sizes, strict=True))]
            rows[:, column : column + size] = chosen.reshape(stop - start, size)
    return rows
