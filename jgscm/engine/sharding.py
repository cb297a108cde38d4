"""Splits a traced batch between devices. Its derivatives are then split too."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jgscm.engine.devices import AXIS, WHOLE, mesh_of
from jgscm.engine.draws import skipped
from jgscm.engine.inputs import Inputs, Layout
from jgscm.engine.rows import Columns, RowSolver, roundings_of
from jgscm.numerics.wide import Narrowed


@dataclasses.dataclass(frozen=True)
class Share:
    """One device's part of a traced batch: how its arrays enter the 64-bit region, and how results leave it."""

    layout: Layout
    narrowed: Narrowed
    roundings: tuple[float, ...]
    dtype: Any

    def opened(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """What `Layout.pieces` returns, and then the further arguments of the call."""
        fixed, key, laws, *more = self.narrowed.widened(arrays)
        return *self.layout.pieces((fixed, key, laws), self.roundings), *more

    def closed(self, status: jax.Array, numbers: jax.Array, columns: Columns, drawn: Any) -> list[jax.Array]:
        """The status, the chosen columns and the drawn values, in the caller's types."""
        batch = self.layout.batch
        chosen = [numbers[:, at : at + math.prod(shape)].reshape(batch + shape) for at, shape in columns]
        return [status.reshape(batch).astype(jnp.int32), *(a.astype(self.dtype) for a in (*chosen, *drawn.values()))]


Run = Callable[[Share, list[Any]], list[jax.Array]]
"""From the arrays that a share opens, to arrays that have the batch axes first."""


def call_sharded(
    run: Run, inputs: Inputs, solver: RowSolver, devices: Sequence[Any] | None, *more: Any
) -> list[jax.Array]:
    """`run` on the whole batch, or on each device's share of the draws or else of the longest axis."""
    layout, batch = inputs.layout, inputs.batch
    fixed = [inputs.fixed[name] for name in layout.fixed]
    roundings, dtype = tuple(roundings_of(inputs, solver).tolist()), jax.dtypes.canonicalize_dtype(float)
    if devices is None or math.prod(batch) <= 1:
        narrowed, arrays = Narrowed.of((fixed, inputs.key, inputs.laws, *more))
        return run(Share(layout, narrowed, roundings, dtype), arrays)
    axis = len(batch) - 1 if layout.sampler else int(np.argmax(batch))
    share, split = -(-batch[axis] // len(devices)), PartitionSpec(*[None] * axis, AXIS)
    layout = dataclasses.replace(layout, batch=(*batch[:axis], share, *batch[axis + 1 :]))
    is_split = [array.shape[axis] > 1 for array in fixed]
    fixed = [_padded(a, axis, share * len(devices)) if has else a for a, has in zip(fixed, is_split, strict=True)]
    key = skipped(inputs.key, 0) if layout.sampler else None
    narrowed, arrays = Narrowed.of((fixed, key, inputs.laws, *more))

    def run_share(*arrays: Any) -> list[jax.Array]:
        own, key, *rest = jax.tree.unflatten(narrowed.tree, arrays)
        key = key and skipped(key, share * lax.axis_index(AXIS).astype(np.uint32))
        return run(Share(layout, narrowed, roundings, dtype), jax.tree.leaves((own, key, *rest)))

    specs = [split if has else WHOLE for has in is_split] + [WHOLE] * (len(arrays) - len(fixed))
    sharded = jax.shard_map(run_share, mesh=mesh_of(devices), in_specs=tuple(specs), out_specs=split, check_vma=False)
    return [lax.slice_in_dim(array, 0, batch[axis], axis=axis) for array in jax.jit(sharded)(*arrays)]


def _padded(array: Any, axis: int, length: int) -> Any:
    widths = [(0, (length - array.shape[axis]) * (at == axis)) for at in range(array.ndim)]
    return (jnp if isinstance(array, jax.Array) else np).pad(array, widths, mode="edge")
