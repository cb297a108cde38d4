"""Translates the jaxpr of one draw's computation into code for a vector of draws.

It covers elementwise operations, broadcasts, sums, programs, and the branches and loops of `numerics.control`.
Numbers of every type are held as doubles. Chains of elementwise operations become one loop.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from jgscm.numerics.expressions import COMPARISONS, OPERATIONS
from jgscm.numerics.native.arena import Arena
from jgscm.numerics.native.callback import write_pivoted_solve
from jgscm.numerics.native.programs import write_program
from jgscm.numerics.native.writer import BYTES, LANES, REAL, TRUTH, Index, Writer, literal

_LARGEST_ON_STACK = 12  # LLVM keeps stack arrays in registers where it can
_REDUCTIONS = {
    "reduce_sum": ("add", 0.0),
    "reduce_max": ("max", -math.inf),
    "reduce_min": ("min", math.inf),
    "reduce_or": ("or", False),
    "reduce_and": ("and", True),
}


@dataclasses.dataclass(eq=False)
class Array:
    """An array whose elements are computed on demand.

    Attributes:
        at: Writes the code for one element.
        pointer: Where the elements lie, if they are stored.
        reads: The stored arrays that `at` loads from.
        cheap: Whether `at` may be repeated at no cost.
    """

    shape: tuple[int, ...]
    is_truth: bool
    at: Callable[[tuple[Index, ...]], str]
    pointer: str | None = None
    reads: frozenset[str] = frozenset()
    cheap: bool = False

    @property
    def kind(self) -> str:
        return TRUTH if self.is_truth else REAL


class Translator:
    """Writes into one function, which has `%arena` for its large arrays."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.arena = Arena(writer)
        self._programs: dict[Any, tuple[list[str], int]] = {}

    def allocate(self, shape: tuple[int, ...], is_truth: bool = False) -> Array:
        size = max(math.prod(shape), 1)
        if size <= _LARGEST_ON_STACK:
            pointer = self.writer.let(f"alloca [{size} x {REAL}], align {BYTES}", at_entry=True)
        else:
            pointer = self.arena.allocate(size)
        return self._in_memory(pointer, shape, is_truth)

    def assign(self, targets: Sequence[Array], sources: Sequence[Array]) -> None:
        """Copies all sources at once: each is read before any target that it depends on is overwritten."""
        pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if t.pointer != s.pointer]
        for position, (target, source) in enumerate(pairs):
            if any(earlier.pointer in source.reads for earlier, _ in pairs[:position]):
                pairs[position] = target, self._copied(source)
        for target, source in pairs:
            self._fill(target, source)

    def run(self, jaxpr: Any, arguments: Sequence[Array], consts: Sequence[Any] = ()) -> list[Array]:
        known = [self._constant(value) for value in consts or getattr(jaxpr, "consts", ())]
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        used = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
        uses = collections.Counter(atom for atom in used if not isinstance(atom, Literal))
        values: dict[Any, Array] = {}

        def bind(variables: Sequence[Any], arrays: Sequence[Array]) -> None:
            for variable, array in zip(variables, arrays, strict=True):
                if uses[variable]:
                    values[variable] = self._settled(array) if uses[variable] > 1 or not array.shape else array

        def read(atom: Any) -> Array:
            return self._constant(atom.val) if isinstance(atom, Literal) else values[atom]

        bind([*jaxpr.constvars, *jaxpr.invars], [*known, *arguments])
        for equation in jaxpr.eqns:
            bind(equation.outvars, self._translated(equation, list(map(read, equation.invars))))
        return list(map(read, jaxpr.outvars))

    def _translated(self, equation: Any, operands: list[Array]) -> list[Array]:
        name, params, writer = equation.primitive.name, equation.params, self.writer
        match name:
            case "jit" | "pjit":
                return self.run(params["jaxpr"], operands)
            case "custom_jvp_call":
                return self.run(params["call_jaxpr"], operands)
            case "program":
                return self._call(params["program"], operands)
            case "pivoted":
                result = self.allocate(operands[1].shape)
                write_pivoted_solve(
                    writer, params["pattern"], result.shape[0], list(map(self._pointer, [*operands, result]))
                )
                return [result]
            case "cond":
                return self._branch(params["branches"], operands[0], operands[1:])
            case "while":
                return self._loop(params, operands)
        aval = equation.outvars[0].aval
        shape, is_truth = tuple(aval.shape), aval.dtype == bool
        match name:
            case "unvmap_any":
                found = writer.any_lane(operands[0].at(()))
                return [
                    self._scalar(writer.let(f"select i1 {found}, {TRUTH} splat (i1 1), {TRUTH} splat (i1 0)"), True)
                ]
            case "iota":
                return [self._constant(np.indices(shape)[params["dimension"]])]
            case "broadcast_in_dim":
                source, axes = self._settled(operands[0]), params["broadcast_dimensions"]
                return [self._view(source, shape, lambda index: tuple(index[axis] for axis in axes))]
            case "reshape" | "squeeze":
                return [self._in_memory(self._pointer(operands[0]), shape, is_truth)]
            case "slice" if len(shape) == 1 and params["strides"] in (None, (1,)):
                start = params["start_indices"][0]
                return [self._copied(self._view(operands[0], shape, lambda at: (writer.strided(start, 1, at[0]),)))]
            case "concatenate" if params["dimension"] == 0:
                whole, start = self.allocate(shape, is_truth), 0
                for part in operands:
                    for index in self._indices(part.shape, part.shape):
                        self._store(whole, (writer.strided(start, 1, index[0]), *index[1:]), part.at(index))
                    start += part.shape[0]
                return [whole]
        if name in _REDUCTIONS:
            return [self._reduced(operands[0], params["axes"], *_REDUCTIONS[name])]
        spread = [array if array.shape == shape else self._view(self._settled(array), shape) for array in operands]
        truths = [array.is_truth for array in operands]

        def at(index: tuple[Index, ...]) -> str:
            return self._element(name, params, is_truth, truths, [array.at(index) for array in spread])

        return [Array(shape, is_truth, at, reads=frozenset().union(*(array.reads for array in spread)))]

    def _element(self, name: str, params: Any, is_truth: bool, truths: list[bool], args: list[str]) -> str:
        writer = self.writer
        match name:
            case "and" | "or" | "xor":
                return writer.let(f"{name} {TRUTH} {args[0]}, {args[1]}")
            case "not":
                return writer.let(f"xor {TRUTH} {args[0]}, splat (i1 1)")
            case "select_n" if truths[0]:
                return writer.select(args[0], args[2], args[1], TRUTH if is_truth else REAL)
            case "add_any":
                return writer.operate("add", *args)
            case "integer_pow" if params["y"]:
                power = functools.reduce(functools.partial(writer.operate, "mul"), args * abs(params["y"]))
                return power if params["y"] > 0 else writer.operate("div", literal(1.0), power)
            case "convert_element_type" | "copy" | "stop_gradient":
                return args[0] if is_truth == truths[0] else (writer.as_truth if is_truth else writer.as_real)(args[0])
            case "is_finite":
                return writer.compare("lt", writer.operate("abs", args[0]), literal(math.inf))
        if name in COMPARISONS and not truths[0]:
            return writer.compare(name, *args)
        if name in OPERATIONS and not any(truths):
            return writer.operate(name, *args)
        raise NotImplementedError(f"The native compiler has no translation of {name!r} with {params}.")

    def _reduced(self, source: Array, axes: Sequence[int], op: str, neutral: float) -> Array:
        writer, kept = self.writer, [axis for axis in range(len(source.shape)) if axis not in axes]
        result = self.allocate(tuple(source.shape[axis] for axis in kept), source.is_truth)
        for outer in self._indices(result.shape, source.shape):
            total = writer.variable(self._constant(neutral).at(()), source.kind)
            # NaN is watched apart from an extreme, which keeps the chain of dependent operations short.
            spoilt = writer.variable("zeroinitializer", TRUTH)
            for inner in self._indices(tuple(source.shape[axis] for axis in axes), source.shape):
                index = dict(zip([*kept, *axes], outer + inner, strict=True))
                new, old = source.at(tuple(index[axis] for axis in sorted(index))), writer.load(total, 0, source.kind)
                if op in ("max", "min"):
                    combined = writer.select(writer.compare("gt" if op == "max" else "lt", new, old), new, old)
                    is_nan = writer.let(f"or {TRUTH} {writer.compare('ne', new, new)}, {writer.load(spoilt, 0, TRUTH)}")
                    writer.store(is_nan, spoilt, 0, TRUTH)
                else:
                    combined = self._element(op, {}, source.is_truth, [source.is_truth] * 2, [new, old])
                writer.store(combined, total, 0, source.kind)
            found = writer.load(total, 0, source.kind)
            if op in ("max", "min"):
                found = writer.select(writer.load(spoilt, 0, TRUTH), literal(math.nan), found)
            self._store(result, outer, found)
        return result

    def _call(self, program: Any, operands: list[Array]) -> list[Array]:
        if program not in self._programs:
            self._programs[program] = write_program(self.writer.module, f"program{len(self._programs)}", program)
        functions, work = self._programs[program]
        results = [self.allocate((len(group),)) for group in program.results]
        pointers = list(map(self._pointer, [*operands, *results, self.allocate((work,))]))
        for function in functions:
            self.writer.do(f"call void @{function}({', '.join(f'ptr {pointer}' for pointer in pointers)})")
        return results

    def _branch(self, branches: Sequence[Any], index: Array, operands: list[Array]) -> list[Array]:
        operands = list(map(self._settled, operands))
        results = [self.allocate(tuple(aval.shape), aval.dtype == bool) for aval in branches[0].out_avals]
        for number, branch in enumerate(branches):
            with self.writer.only_if(self.writer.any_lane(self.writer.compare("eq", index.at(()), literal(number)))):
                self.assign(results, self.run(branch, operands))
        return results

    def _loop(self, params: Any, operands: list[Array]) -> list[Array]:
        split = params["cond_nconsts"]
        fixed = list(map(self._settled, operands[: split + params["body_nconsts"]]))
        carry = list(map(self._copied, operands[len(fixed) :]))

        def condition() -> str:
            return self.writer.any_lane(self.run(params["cond_jaxpr"], fixed[:split] + carry)[0].at(()))

        with self.writer.while_true(condition):
            self.assign(carry, self.run(params["body_jaxpr"], fixed[split:] + carry))
        return carry

    def _constant(self, value: Any) -> Array:
        array, writer = np.asarray(value), self.writer
        is_truth = array.dtype == bool
        if (array == array.flat[:1]).all() or not array.ndim:
            first = array.flat[0] if array.size else 0
            return self._view(
                self._scalar(f"splat (i1 {int(first)})" if is_truth else literal(first), is_truth), array.shape
            )
        name = f"table{len(writer.module.parts)}"
        entries = ", ".join(literal(entry)[7:-1] for entry in array.astype(float).flat)
        writer.module.parts[name] = f"@{name} = private constant [{array.size} x double] [{entries}]"

        def at(index: tuple[Index, ...]) -> str:
            scalar = writer.load(f"@{name}", self._flat(array.shape, index), "double")
            one = writer.let(f"insertelement {REAL} poison, double {scalar}, i32 0")
            vector = writer.let(f"shufflevector {REAL} {one}, {REAL} poison, <{LANES} x i32> zeroinitializer")
            return writer.as_truth(vector) if is_truth else vector

        return Array(array.shape, is_truth, at, cheap=True)

    def _scalar(self, register: str, is_truth: bool) -> Array:
        return Array((), is_truth, lambda _: register, cheap=True)

    def _view(self, source: Array, shape: tuple[int, ...], locate: Callable[[Any], Any] = tuple) -> Array:
        def at(index: tuple[Index, ...]) -> str:
            return source.at(tuple(i if size > 1 else 0 for size, i in zip(source.shape, locate(index), strict=False)))

        return Array(shape, source.is_truth, at, reads=source.reads, cheap=source.cheap)

    def _in_memory(self, pointer: str, shape: tuple[int, ...], is_truth: bool) -> Array:
        def at(index: tuple[Index, ...]) -> str:
            loaded = self.writer.load(pointer, self._flat(shape, index))
            return self.writer.as_truth(loaded) if is_truth else loaded

        return Array(shape, is_truth, at, pointer, frozenset([pointer]), cheap=True)

    def _settled(self, array: Array) -> Array:
        """The same values, computed now."""
        if not array.shape:
            return self._scalar(array.at(()), array.is_truth)
        return array if array.cheap else self._copied(array)

    def _copied(self, array: Array) -> Array:
        self._fill(copy := self.allocate(array.shape, array.is_truth), array)
        return copy

    def _pointer(self, array: Array) -> str:
        return array.pointer or self._pointer(self._copied(array))

    def _fill(self, target: Array, source: Array) -> None:
        for index in self._indices(target.shape, target.shape):
            self._store(target, index, source.at(index))

    def _store(self, target: Array, index: tuple[Index, ...], value: str) -> None:
        value = self.writer.as_real(value) if target.is_truth else value
        self.writer.store(value, self._pointer(target), self._flat(target.shape, index))

    def _flat(self, shape: tuple[int, ...], index: tuple[Index, ...]) -> Index:
        return functools.reduce(lambda flat, axis: self.writer.strided(flat, *axis), zip(shape, index, strict=True), 0)

    def _indices(self, shape: tuple[int, ...], whole: tuple[int, ...]) -> Iterator[tuple[Index, ...]]:
        """Loops over `shape`, which is part of a loop nest over `whole`."""
        if not shape:
            yield ()
            return
        for first in self.writer.each(shape[0], unroll=math.prod(whole) <= _LARGEST_ON_STACK):
            for rest in self._indices(shape[1:], whole):
                yield first, *rest
