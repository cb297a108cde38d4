"""Arrays in the code that is being written: stored ones, constants and views. Every element is held as a double."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgscm.numerics.native.arena import Arena
from jgscm.numerics.native.writer import BYTES, REAL, Index, Writer, literal

_LARGEST_ON_STACK = 12  # LLVM keeps stack arrays in registers where it can

Shape = tuple[int, ...]
Position = tuple[Index, ...]


class Array(NamedTuple):
    """
    Attributes:
        at: Writes the code that fetches one element.
        memory: The pointer from which it loads, if any.
        is_stored: Whether the elements lie there in order.
    """

    shape: Shape
    is_truth: bool
    at: Callable[[Position], str]
    memory: str | None = None
    is_stored: bool = False

    @classmethod
    def in_register(cls, register: str, is_truth: bool) -> "Array":
        return cls((), is_truth, lambda _: register)

    def view(self, shape: Shape, locate: Callable[[Any], Any] = tuple) -> "Array":
        """`locate` maps its positions to this array's, whose axes of length one are broadcast."""

        def at(position: Position) -> str:
            return self.at(tuple(i if size > 1 else 0 for size, i in zip(self.shape, locate(position), strict=False)))

        return Array(shape, self.is_truth, at, self.memory)


class Arrays:
    """The arrays of one function, which has `%arena` for the large ones."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.arena = Arena(writer)

    def allocate(self, shape: Shape, is_truth: bool = False) -> Array:
        size = max(math.prod(shape), 1)
        if size <= _LARGEST_ON_STACK:
            pointer = self._writer.let(f"alloca [{size} x {REAL}], align {BYTES}", at_entry=True)
        else:
            pointer = self.arena.allocate(size)
        return self.in_memory(pointer, shape, is_truth)

    def in_memory(self, pointer: str, shape: Shape, is_truth: bool) -> Array:
        def at(position: Position) -> str:
            loaded = self._writer.load(pointer, self._flat(shape, position))
            return self._writer.as_truth(loaded) if is_truth else loaded

        return Array(shape, is_truth, at, pointer, is_stored=True)

    def constant(self, value: Any) -> Array:
        array, writer = np.asarray(value), self._writer
        is_truth = array.dtype == bool
        if (array == array.flat[:1]).all() or not array.ndim:
            first = array.flat[0] if array.size else 0
            register = f"splat (i1 {int(first)})" if is_truth else literal(first)
            return Array.in_register(register, is_truth).view(array.shape)
        name = f"table{len(writer.module.parts)}"
        entries = ", ".join(literal(entry)[7:-1] for entry in array.astype(float).flat)
        writer.module.parts[name] = f"@{name} = private constant [{array.size} x double] [{entries}]"

        def at(position: Position) -> str:
            vector = writer.spread(writer.load(f"@{name}", self._flat(array.shape, position), "double"))
            return writer.as_truth(vector) if is_truth else vector

        return Array(array.shape, is_truth, at)

    def pointer(self, array: Array) -> str:
        """Where its elements lie in order, after copying them if they do not."""
        return str((array if array.is_stored else self._copied(array)).memory)

    def assign(self, targets: Sequence[Array], sources: Sequence[Array]) -> None:
        """Copies all sources at once: each is read before the target that holds it is overwritten."""
        pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if not (s.is_stored and s.memory == t.memory)]
        written = set()
        for number, (target, source) in enumerate(pairs):
            written.add(target.memory)
            if source.memory in written:
                pairs[number] = target, self._copied(source)
        for target, source in pairs:
            self.fill(target, source)

    def fill(self, target: Array, source: Array) -> None:
        for position in self.positions(target.shape):
            self.store(target, position, source.at(position))

    def store(self, target: Array, position: Position, register: str) -> None:
        register = self._writer.as_real(register) if target.is_truth else register
        self._writer.store(register, str(target.memory), self._flat(target.shape, position))

    def positions(self, shape: Shape, axis: int = 0) -> Iterator[Position]:
        """Writes loops over the axes of `shape` from `axis` on."""
        if axis == len(shape):
            yield ()
            return
        for first in self._writer.each(shape[axis], unroll=math.prod(shape) <= _LARGEST_ON_STACK):
            for rest in self.positions(shape, axis + 1):
                yield first, *rest

    def _copied(self, array: Array) -> Array:
        self.fill(copy := self.allocate(array.shape, array.is_truth), array)
        return copy

    def _flat(self, shape: Shape, position: Position) -> Index:
        axes = zip(shape, position, strict=True)
        return functools.reduce(lambda flat, axis: self._writer.strided(flat, *axis), axes, 0)
