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
from jgscm.numerics.wide import Narrowed

Run = Callable[[Layout, Narrowed, list[Any]], list[jax.Array]]
"""From the narrowed arguments of `Layout.pieces`, and any others, to arrays that have the batch axes first."""


def call_sharded(run: Run, inputs: Inputs, devices: Sequence[Any] | None, *more: Any) -> list[jax.Array]:
    """`run` on the whole batch, or on each device's share of the draws or else of the longest axis."""
    layout, batch = inputs.layout, inputs.batch
    fixed = [inputs.fixed[name] for name in layout.fixed]
    if devices is None or math.prod(batch) <= 1:
        return run(layout, *Narrowed.of((fixed, inputs.key, inputs.laws, *more)))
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
        return run(layout, narrowed, jax.tree.leaves((own, key, *rest)))

    specs = [split if has else WHOLE for has in is_split] + [WHOLE] * (len(arrays) - len(fixed))
    sharded = jax.shard_map(run_share, mesh=mesh_of(devices), in_specs=tuple(specs), out_specs=split, check_vma=False)
    return [lax.slice_in_dim(array, 0, batch[axis], axis=axis) for array in jax.jit(sharded)(*arrays)]


def _padded(array: Any, axis: int, length: int) -> Any:
    widths = [(0, (length - array.shape[axis]) * (at == axis)) for at in range(array.ndim)]
    return (jnp if isinstance(array, jax.Array) else np).pad(array, widths, mode="edge")
