"""Solves a batch of concrete inputs chunk by chunk on devices. The host queues the work, and waits for none of it."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgscm.engine.draws import skipped
from jgscm.engine.inputs import Inputs, Layout
from jgscm.engine.resources import sharing_cores
from jgscm.engine.rows import Columns, Outcome, RowSolver, host_rows, roundings_of, shared_inputs
from jgscm.engine.solver import STATUS, TRAITS

AXIS = "draws"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

_KERNEL_ROWS = 2**14  # on each device, for a solver that takes any number
_CHUNK_ELEMENTS = 2**26  # of rows on each device


def mesh_of(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def solve_on_devices(inputs: Inputs, solver: RowSolver, columns: Columns, devices: Sequence[Any]) -> Outcome:
    """The outcome, for a batch that is not empty. Each process gets all of it, on the first of its own devices.

    The solver is compiled for one number of rows. The small programs that feed it are compiled for powers of two.
    """
    batch, mesh, dtype = inputs.batch, mesh_of(devices), jax.dtypes.canonicalize_dtype(float)
    roundings = roundings_of(inputs, solver)
    width = len(inputs.system.row_bounds.lower) + len(roundings) + 1
    chunk = len(devices) * max(1, min(solver.chunk or _KERNEL_ROWS, _CHUNK_ELEMENTS // width))
    function = (
        solver.in_xla if isinstance(solver.in_xla, jax.tree_util.Partial) else jax.tree_util.Partial(solver.in_xla)
    )
    blocks = _given_blocks if inputs.layout.sampler is None else _drawn_blocks
    parts = []
    with jax.enable_x64(True):
        shared = _everywhere(mesh, tuple(shared_inputs(inputs)))
        for shape, chunks, drawn in blocks(inputs, roundings, chunk, mesh):
            results = [_solved(mesh, function, rows, shared) for rows in chunks]
            parts.append(jax.tree.map(_own_copy, _kept(mesh, shape, columns, dtype, results, drawn)))
        axis, length = (0, math.prod(batch)) if inputs.layout.sampler is None else (len(batch) - 1, batch[-1])
        *solved, drawn = jax.tree.map(lambda *same: _joined(same, axis, length), *parts)
        values, status, traits = jax.tree.map(lambda array: array.reshape(batch + array.shape[axis + 1 :]), solved)
    return values, status, traits, drawn


Blocks = Iterator[tuple[tuple[int, ...], list[jax.Array], dict[str, jax.Array]]]
"""Each block's batch shape, its chunks of rows, and its drawn values. The last block may run past the batch."""


def _given_blocks(inputs: Inputs, roundings: np.ndarray, chunk: int, mesh: Mesh) -> Blocks:
    count = math.prod(inputs.batch)
    for start in range(0, count, chunk):
        rows = host_rows(inputs.system, inputs.fixed, inputs.batch, start, min(start + chunk, count), roundings)
        length = min(chunk, _power_of_two(len(rows)))
        rows = np.pad(rows, [(0, length - len(rows)), (0, 0)], constant_values=np.nan)
        yield (length,), _chunks(mesh, chunk, rows), {}


def _drawn_blocks(inputs: Inputs, roundings: np.ndarray, chunk: int, mesh: Mesh) -> Blocks:
    *outer, count = inputs.batch
    length = min(max(1, chunk // math.prod(outer)), _power_of_two(count))
    layout = dataclasses.replace(inputs.layout, batch=(*outer, length))
    fixed = [np.asarray(inputs.fixed[name], float) for name in layout.fixed]
    fixed, laws = _everywhere(mesh, (fixed, inputs.laws))
    # Numbers on the host suit any devices, whereas the key's own may belong to this process alone.
    key, skip = skipped(inputs.key, 0)
    bits, kind = np.asarray(jax.random.key_data(key)), jax.random.key_impl(key)
    for first in range(0, count, length):
        source = bits, np.uint32(int(skip) + first), np.uint32(min(length, count - first))
        yield layout.batch, *_drawn(mesh, chunk, layout, tuple(roundings.tolist()), kind, source, fixed, laws)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def _drawn(
    mesh: Mesh, chunk: int, layout: Layout, roundings: tuple[float, ...], kind: Any, source: Any, fixed: Any, laws: Any
) -> tuple[list[jax.Array], dict[str, jax.Array]]:
    bits, first, wanted = source
    key = skipped(jax.random.wrap_key_data(bits, impl=kind), first)
    pieces, _, drawn = layout.pieces((fixed, key, laws), roundings)
    is_wanted = jnp.broadcast_to(jnp.arange(layout.batch[-1]) < wanted, layout.batch).reshape(-1, 1)
    return _chunks(mesh, chunk, jnp.where(is_wanted, jnp.concatenate(pieces, axis=1), jnp.nan)), drawn


@functools.partial(jax.jit, static_argnums=(0, 1))
def _chunks(mesh: Mesh, chunk: int, rows: jax.Array) -> list[jax.Array]:
    """A row of NaN is invalid, and so is done at once."""
    padded = jnp.pad(rows, [(0, -len(rows) % chunk), (0, 0)], constant_values=jnp.nan)
    # Rows are dealt out like cards, so that each device gets its share of every dose and of the padding.
    dealt = padded.reshape(len(padded) // chunk, chunk // mesh.size, mesh.size, rows.shape[1]).swapaxes(1, 2)
    return [jax.lax.with_sharding_constraint(jax.lax.collapse(x, 0, 2), NamedSharding(mesh, SPLIT)) for x in dealt]


@functools.partial(jax.jit, static_argnums=0)
def _solved(mesh: Mesh, function: Any, rows: jax.Array, shared: Any) -> jax.Array:
    run = jax.shard_map(
        lambda f, *arrays: f(*arrays), mesh=mesh, in_specs=(WHOLE, SPLIT, WHOLE), out_specs=SPLIT, check_vma=False
    )
    with sharing_cores(mesh.local_mesh.size):
        return run(function, rows, shared)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _kept(mesh: Mesh, shape: tuple[int, ...], columns: Columns, dtype: Any, results: Any, drawn: Any) -> Outcome:
    gathered = [jax.lax.collapse(x.reshape(mesh.size, -1, x.shape[1]).swapaxes(0, 1), 0, 2) for x in results]
    rows = jnp.concatenate(gathered)[: math.prod(shape)]
    outcome = (
        [rows[:, at : at + math.prod(own)].reshape(shape + own).astype(dtype) for at, own in columns],
        rows[:, STATUS].reshape(shape).astype(np.int32),
        rows[:, TRAITS].reshape(shape).astype(np.int8),
        {name: array.astype(dtype) for name, array in drawn.items()},
    )
    return jax.lax.with_sharding_constraint(outcome, NamedSharding(mesh, WHOLE))


def _everywhere(mesh: Mesh, arrays: Any) -> Any:
    whole = NamedSharding(mesh, WHOLE)
    return jax.tree.map(lambda array: jax.make_array_from_process_local_data(whole, np.asarray(array)), arrays)


def _own_copy(array: jax.Array) -> jax.Array:
    return array.addressable_data(0)


def _joined(arrays: Sequence[jax.Array], axis: int, length: int) -> jax.Array:
    last = jax.lax.slice_in_dim(arrays[-1], 0, length - sum(array.shape[axis] for array in arrays[:-1]), axis=axis)
    return jnp.concatenate([*arrays[:-1], last], axis)


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
