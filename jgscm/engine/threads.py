"""Solves a batch of concrete inputs chunk by chunk, on all cores of a CPU."""

import collections
import concurrent.futures
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.draws import Sampler, skipped, stacked
from jgscm.engine.inputs import Inputs
from jgscm.engine.resources import cores
from jgscm.engine.rows import Columns, Outcome, RowSolver, host_rows, roundings_of, shared_on_device
from jgscm.engine.solver import STATUS, TRAITS

_CHUNK_ELEMENTS = 2**17  # of rows: they stay in cache, and Ctrl-C is heard soon
_USUAL_CHUNK = 1024  # rows at least, since the slowest draw of a chunk ends with the lanes beside it empty
_LEAST_CHUNK = 64
_ALIGNMENT = 64  # bytes, at which JAX adopts an array without copying it


def solve_in_threads(inputs: Inputs, solver: RowSolver, columns: Columns) -> Outcome:
    """The outcome as NumPy arrays."""
    batch, dtype = inputs.batch, jax.dtypes.canonicalize_dtype(float)
    count = math.prod(batch)
    roundings, shared = roundings_of(inputs, solver), shared_on_device(inputs)
    workers = cores() if count > _LEAST_CHUNK else 1
    width = len(inputs.system.row_bounds.lower) + 1
    # A chunk that is padded to a compiled size is cut short only to give each core one.
    share = max(_LEAST_CHUNK, -(-count // (workers if solver.chunk or workers == 1 else 4 * workers)))
    chunk = min(share, solver.chunk or max(_USUAL_CHUNK, _CHUNK_ELEMENTS // width))
    drawn: dict[str, Any] = {}
    blocks = _blocks(inputs, drawn, dtype)
    if count == 1:  # nothing to schedule or gather
        (result,) = solver.on_host(host_rows(inputs.system, next(blocks).known(), batch, 0, 1, roundings), shared)
        with np.errstate(over="ignore"):
            numbers = result.astype(dtype)
        values = [numbers[at : at + math.prod(shape)].reshape(batch + shape) for at, shape in columns]
        return values, np.full(batch, result[STATUS], np.int32), np.full(batch, result[TRAITS], np.int8), drawn
    values = [_aligned((count, math.prod(shape)), dtype) for _, shape in columns]
    status, traits = _aligned((count,), np.int32), np.empty(count, np.int8)

    def solve_chunk(block: _Block, start: int, stop: int) -> None:
        results = solver.on_host(host_rows(inputs.system, block.known(), block.shape, start, stop, roundings), shared)
        place: Any = slice(block.first + start, block.first + stop)
        if block.shape != batch and count > batch[-1]:
            outer, draw = np.divmod(np.arange(start, stop), block.shape[-1])
            place = outer * batch[-1] + block.first + draw
        with np.errstate(over="ignore"):
            for array, (column, _) in zip(values, columns, strict=True):
                array[place] = results[:, column : column + array.shape[1]]
        status[place], traits[place] = results[:, STATUS], results[:, TRAITS]

    def tasks() -> Iterator[Callable[[], Any]]:
        for block in blocks:
            if not (size := math.prod(block.shape)):
                yield block.known
            for start in range(0, size, chunk):
                yield functools.partial(solve_chunk, block, start, min(start + chunk, size))

    _run_all(tasks(), workers if count > chunk else 1)
    shaped = [array.reshape(batch + shape) for array, (_, shape) in zip(values, columns, strict=True)]
    return shaped, status.reshape(batch), traits.reshape(batch), drawn


class _Block:
    """The part of the batch whose draws begin at `first`. The first thread to need them fetches them."""

    def __init__(self, first: int, shape: tuple[int, ...], make: Callable[[], dict[Any, Any]]) -> None:
        self.first, self.shape = first, shape
        self._make, self._lock = make, threading.Lock()
        self._known: dict[Any, Any] | None = None

    def known(self) -> dict[Any, Any]:
        with self._lock:
            if self._known is None:
                self._known = self._make()
            return self._known


@functools.lru_cache(maxsize=64)
def _compiled(sampler: Sampler, length: int, room: int) -> Any:
    """Draws `length` at a time into arrays with `room` for more, so that one compilation serves every count."""

    def draw(key: Any, laws: Any, count: Any) -> list[jax.Array]:
        def some(first: Any) -> list[jax.Array]:
            return sampler.draw_stacked(skipped(key, first), laws, np.arange(length, dtype=np.uint32))

        def add(turn: Any, stacks: list[jax.Array]) -> list[jax.Array]:
            pairs = zip(stacks, some(turn * length), strict=True)
            return [lax.dynamic_update_slice_in_dim(stack, new, turn * length, axis) for stack, new in pairs]

        axis, shapes = sampler.rank + 1, [stack.shape for stack in jax.eval_shape(some, 0 * count)]
        blank = [jnp.zeros((*shape[:axis], room, *shape[axis + 1 :])) for shape in shapes]
        return lax.fori_loop(0, -(-count // length), add, blank)

    return jax.jit(draw)


def _blocks(inputs: Inputs, drawn: dict[str, Any], dtype: Any) -> Iterator[_Block]:
    """What they draw is also written to `drawn`. XLA starts on a block's numbers as soon as it is yielded."""
    sampler, batch = inputs.layout.sampler, inputs.batch
    if sampler is None:
        yield _Block(0, batch, lambda: inputs.fixed)
        return
    elements = max(sampler.elements, 1)
    length = max(1, min(2048, 2**22 // elements))
    room = length * max(1, _CHUNK_ELEMENTS // (elements * length))
    laws, program = stacked(inputs.laws, np), _compiled(sampler, length, room)

    def gather(first: int, count: int, stacks: list[jax.Array]) -> dict[Any, Any]:
        window = (slice(None),) * len(batch) + (slice(count),)
        block = sampler.named([np.asarray(stack)[window] for stack in stacks])
        with np.errstate(over="ignore"):
            for name, array in block.items():
                if name not in drawn:
                    shape = (*array.shape[: len(batch) - 1], batch[-1], *array.shape[len(batch) :])
                    drawn.setdefault(name, np.empty(shape, dtype))
                drawn[name][(*window[2:], slice(first, first + count))] = array
        return inputs.fixed | block

    for first in range(0, max(batch[-1], 1), room):
        count = min(room, batch[-1] - first)
        with jax.enable_x64(True):
            stacks = program(skipped(inputs.key, first), laws, count)
        yield _Block(first, (*batch[:-1], count), functools.partial(gather, first, count, stacks))


def _aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 2**16:
        return np.empty(shape, dtype)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def _run_all(tasks: Iterator[Callable[[], Any]], workers: int) -> None:
    """Takes tasks only as fast as they finish, so that memory stays bounded."""
    if workers == 1:
        for task in tasks:
            task()
        return
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    pending: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > 8 * workers:
                pending.popleft().result()
        for future in pending:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
