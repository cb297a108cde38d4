"""Solves a batch of concrete inputs chunk by chunk, on all cores."""

import collections
import concurrent.futures
import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jgscm.engine.draws import Sampler, stacked
from jgscm.engine.inputs import Inputs
from jgscm.engine.solver import STATUS, TRAITS
from jgscm.model.values import Shape
from jgscm.structure.system import System

_CHUNK_ELEMENTS = 2**16  # of rows: they stay in cache, and Ctrl-C is heard soon
_LEAST_CHUNK = 64

Columns = tuple[tuple[int, Shape], ...]


def solve_eagerly(inputs: Inputs, solver: Any, columns: Columns) -> tuple[list[Any], Any, Any, dict[str, Any]]:
    """The chosen variables, the status, the traits and the drawn values, as NumPy arrays."""
    batch, dtype = inputs.batch, jax.dtypes.canonicalize_dtype(float)
    count = math.prod(batch)
    values = [np.empty((count, math.prod(shape)), dtype) for _, shape in columns]
    status, traits = np.empty(count, np.int32), np.empty(count, np.int8)
    roundings = solver.rounding.values(inputs.row_eps()) if solver.rounding.inputs else np.zeros(0)
    with jax.enable_x64(True):
        shared = tuple(map(jax.device_put, shared_inputs(inputs)))
    workers = 1 if solver.chunk else _cores()
    width = len(inputs.system.row_bounds.lower) + 1
    chunk = solver.chunk or max(_LEAST_CHUNK, min(_CHUNK_ELEMENTS // width, -(-count // (4 * workers))))
    drawn: dict[str, Any] = {}

    def solve_chunk(known: Mapping[Any, Any], shape: Shape, first_draw: int, start: int, stop: int) -> None:
        results = solver.on_host(host_rows(inputs.system, known, shape, start, stop, roundings), shared)
        place: Any = slice(start, stop)
        if shape != batch:
            outer, draw = np.divmod(np.arange(start, stop), shape[-1])
            place = outer * batch[-1] + first_draw + draw
        with np.errstate(over="ignore"):
            for array, (column, _) in zip(values, columns, strict=True):
                array[place] = results[:, column : column + array.shape[1]]
        status[place], traits[place] = results[:, STATUS], results[:, TRAITS]

    def tasks() -> Iterator[Callable[[], None]]:
        for first_draw, shape, block in _blocks(inputs, chunk, drawn, dtype):
            size = math.prod(shape)
            for start in range(0, size, chunk):
                yield functools.partial(
                    solve_chunk, inputs.fixed | block, shape, first_draw, start, min(start + chunk, size)
                )

    _run_all(tasks(), workers if count > chunk else 1)
    shaped = [array.reshape(batch + shape) for array, (_, shape) in zip(values, columns, strict=True)]
    return shaped, status.reshape(batch), traits.reshape(batch), drawn


def shared_inputs(inputs: Inputs) -> list[np.ndarray]:
    entries = [entry for entry in inputs.system.inputs if entry.shared]
    return [np.asarray(inputs.fixed[entry.name], float).reshape(entry.domain.shape) for entry in entries]


def host_rows(
    system: System, known: Mapping[Any, Any], batch: Shape, start: int, stop: int, extra: Any = ()
) -> np.ndarray:
    """Rows `start` to `stop` of the flattened batch, each followed by `extra`."""
    own = [(known[entry.name], entry.size) for entry in system.inputs if not entry.shared]
    rows = np.empty((stop - start, sum(size for _, size in own) + len(extra)))
    rows[:] = np.concatenate([*(array.flat[:size] for array, size in own), extra])
    index, column = None, 0
    for array, size in own:
        sizes = array.shape[: len(batch)]
        if sizes == batch and array.flags.c_contiguous:
            rows[:, column : column + size] = array.reshape(math.prod(batch), size)[start:stop]
        elif array.size > size:
            index = index or np.unravel_index(np.arange(start, stop), batch)
            chosen = array[tuple(at if length > 1 else 0 for at, length in zip(index, sizes, strict=True))]
            rows[:, column : column + size] = chosen.reshape(stop - start, size)
        column += size
    return rows


@functools.lru_cache(maxsize=64)
def _compiled(sampler: Sampler, length: int) -> Any:
    return jax.jit(lambda key, laws, first: sampler.draw_stacked(key, laws, first + np.arange(length, dtype=np.uint32)))


def _blocks(
    inputs: Inputs, chunk: int, drawn: dict[str, Any], dtype: Any
) -> Iterator[tuple[int, Shape, dict[str, Any]]]:
    """The first index, batch shape and values of each block of draws. All are also written to `drawn`."""
    sampler, batch = inputs.layout.sampler, inputs.batch
    if sampler is None:
        yield 0, batch, {}
        return
    # One length serves every count, so that a new count compiles nothing.
    length = max(1, min(2048 if jax.default_backend() == "cpu" else 2**16, 2**22 // sampler.elements))
    laws, per_block = stacked(inputs.laws, np), length * -(-chunk // length)
    for first in range(0, max(batch[-1], 1), per_block):
        count = min(per_block, batch[-1] - first)
        with jax.enable_x64(True):
            parts = [
                _compiled(sampler, length)(inputs.key, laws, np.uint32(first + at))
                for at in range(0, count or 1, length)
            ]
        window = (slice(None),) * len(batch) + (slice(count),)
        block = sampler.named([np.concatenate(same, len(batch))[window] for same in zip(*parts, strict=True)])
        for name, array in block.items():
            if name not in drawn:
                drawn[name] = np.empty((*array.shape[: len(batch) - 1], batch[-1], *array.shape[len(batch) :]), dtype)
            with np.errstate(over="ignore"):
                drawn[name][(*window[2:], slice(first, first + count))] = array
        yield first, (*batch[:-1], count), block


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_all(tasks: Iterator[Callable[[], None]], workers: int) -> None:
    """Takes tasks only as fast as they finish, so that memory stays bounded."""
    if workers == 1:
        for task in tasks:
            task()
        return
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    pending: collections.deque[concurrent.futures.Future[None]] = collections.deque()
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > 4 * workers:
                pending.popleft().result()
        for future in pending:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
