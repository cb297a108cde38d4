"""Writes LLVM assembly in which every value is a vector with one lane per draw."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator

import llvmlite.binding as llvm

from jgscm.numerics.native.elementary import Elementary

LANES = 8 if llvm.get_host_cpu_features().get("avx512f") else 4
REAL = f"<{LANES} x double>"
TRUTH = f"<{LANES} x i1>"
BITS = f"<{LANES} x i64>"
BYTES = 8 * LANES

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "fma": "fma"}
_LONGEST_UNROLLED = 6

Index = int | str
"""A position that is known now, or the name of a 64-bit register."""


def literal(value: float) -> str:
    return f"splat (double 0x{struct.unpack('Q', struct.pack('d', value))[0]:016X})"


ZERO, ONE = literal(0.0), literal(1.0)


class Module:
    """The functions of one compilation, by name."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}

    def text(self) -> str:
        return "\n".join(self.parts.values())


class Writer:
    """The body of one function.

    Attributes:
        entry, lines: The statements that run once at the start, and the rest.
        loops, sweeps: The spans of lines of each open-ended loop, and of each outermost pass over elements.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.entry: list[str] = []
        self.loops: list[tuple[int, int]] = []
        self.sweeps: list[tuple[int, int]] = []
        self._numbers = itertools.count()

    def define(
        self, name: str, parameters: str, attributes: str = "", linkage: str = "internal", returning: str = ""
    ) -> None:
        kind = REAL if returning else "void"
        body = "\n".join([*self.entry, *self.lines])
        self.module.parts[name] = (
            f"define {linkage} {kind} @{name}({parameters}) {attributes} {{\n{body}\nret {kind} {returning}\n}}"
        )

    def do(self, statement: str) -> None:
        self.lines.append(statement)

    def let(self, expression: str, at_entry: bool = False) -> str:
        name = f"%v{next(self._numbers)}"
        (self.entry if at_entry else self.lines).append(f"{name} = {expression}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def offset(self, pointer: str, index: Index, kind: str = REAL) -> str:
        return pointer if index == 0 else self.let(f"getelementptr inbounds {kind}, ptr {pointer}, i64 {index}")

    def load(self, pointer: str, index: Index = 0, kind: str = REAL) -> str:
        return self.let(f"load {kind}, ptr {self.offset(pointer, index, kind)}")

    def store(self, value: str, pointer: str, index: Index = 0, kind: str = REAL) -> None:
        self.do(f"store {kind} {value}, ptr {self.offset(pointer, index, kind)}")

    def variable(self, value: str, kind: str = REAL) -> str:
        pointer = self.let(f"alloca {kind}", at_entry=True)
        self.store(value, pointer, kind=kind)
        return pointer

    def strided(self, outer: Index, size: int, inner: Index) -> Index:
        """outer * size + inner."""
        if isinstance(outer, str):
            outer = self.let(f"mul i64 {outer}, {size}")
        elif isinstance(inner, int) or not outer:
            return inner if not outer else outer * size + int(inner)
        else:
            outer *= size
        return self.let(f"add i64 {outer}, {inner}")

    @contextlib.contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.do(f"br i1 {condition}, label %{then}, label %{after}\n{then}:")
        yield
        self.do(f"br label %{after}\n{after}:")

    def either(self, condition: str) -> Iterator[None]:
        """Yields twice: for what is done if the condition holds, and for what is done otherwise."""
        then, otherwise, after = self.label(), self.label(), self.label()
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}\n{then}:")
        for following in (otherwise, after):
            yield
            self.do(f"br label %{after}\n{following}:")

    @contextlib.contextmanager
    def while_true(self, condition: Callable[[], str]) -> Iterator[None]:
        test, body, after, start = self.label(), self.label(), self.label(), len(self.lines)
        self.do(f"br label %{test}\n{test}:")
        self.do(f"br i1 {condition()}, label %{body}, label %{after}\n{body}:")
        yield
        self.do(f"br label %{test}\n{after}:")
        self.loops.append((start, len(self.lines)))

    def each(self, count: int, unroll: bool = True) -> Iterator[Index]:
        """Writes a loop over range(count), or yields each index in turn if the loop is short."""
        start = len(self.lines)
        yield from self._indices(count, unroll)
        while self.sweeps and self.sweeps[-1][0] >= start:
            self.sweeps.pop()
        self.sweeps.append((start, len(self.lines)))

    def _indices(self, count: int, unroll: bool) -> Iterator[Index]:
        if count <= (_LONGEST_UNROLLED if unroll else 1):
            yield from range(count)
            return
        counter = self.variable("0", "i64")
        body, after = self.label(), self.label()
        self.do(f"br label %{body}\n{body}:")
        yield (index := self.load(counter, kind="i64"))
        self.store(following := self.let(f"add nuw nsw i64 {index}, 1"), counter, kind="i64")
        self.do(f"br i1 {self.let(f'icmp ult i64 {following}, {count}')}, label %{body}, label %{after}\n{after}:")

    def number(self, value: str | float) -> str:
        return value if isinstance(value, str) else literal(value)

    def as_bits(self, real: str) -> str:
        return self.let(f"bitcast {REAL} {real} to {BITS}")

    def from_bits(self, bits: str) -> str:
        return self.let(f"bitcast {BITS} {bits} to {REAL}")

    def on_bits(self, op: str, a: str, b: str | int) -> str:
        return self.let(f"{op} {BITS} {a}, {b if isinstance(b, str) else f'splat (i64 {b})'}")

    def as_real(self, truth: str) -> str:
        return self.select(truth, ONE, ZERO)

    def as_truth(self, real: str) -> str:
        return self.compare("ne", real, ZERO)

    def compare(self, op: str, a: str, b: str) -> str:
        return self.let(f"fcmp {_COMPARISONS[op]} {REAL} {a}, {b}")

    def select(self, truth: str, yes: str, no: str, kind: str = REAL) -> str:
        return self.let(f"select {TRUTH} {truth}, {kind} {yes}, {kind} {no}")

    def any_lane(self, truth: str) -> str:
        return self.let(f"icmp ne i{LANES} {self.let(f'bitcast {TRUTH} {truth} to i{LANES}')}, 0")

    def spread(self, scalar: str) -> str:
        one = self.let(f"insertelement {REAL} poison, double {scalar}, i32 0")
        return self.let(f"shufflevector {REAL} {one}, {REAL} poison, <{LANES} x i32> zeroinitializer")

    def lane_sum(self, real: str) -> str:
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        self.module.parts[name] = f"declare double @{name}(double, {REAL})"
        return self.spread(self.let(f"call reassoc double @{name}(double -0.0, {REAL} {real})"))

    def operate(self, op: str, *args: str, exactly: bool = False) -> str:
        """An operation of the expression graphs, on real vectors. Unless done `exactly`, it may fuse with another."""
        if op in _ARITHMETIC:
            return self.let(f"{_ARITHMETIC[op]} {'' if exactly else 'contract'} {REAL} {args[0]}, {args[1]}")
        if op in _COMPARISONS:
            return self.as_real(self.compare(op, *args))
        match op:
            case "neg":
                return self.let(f"fneg {REAL} {args[0]}")
            case "select":
                return self.select(self.as_truth(args[0]), args[1], args[2])
            case "max" | "min":
                larger = self.select(self.compare("gt" if op == "max" else "lt", *args), *args)
                return self.select(self.compare("ne", args[0], args[0]), args[0], larger)
            case "sign":
                positive = self.select(self.compare("gt", args[0], ZERO), ONE, args[0])
                return self.select(self.compare("lt", args[0], ZERO), literal(-1.0), positive)
        if op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.v{LANES}f64"
            self.module.parts[name] = f"declare {REAL} @{name}({', '.join([REAL] * len(args))})"
            return self._called(name, args)
        if hasattr(Elementary, op):
            if (name := f"vector_{op}") not in self.module.parts:
                inner, names = Writer(self.module), [f"%a{position}" for position in range(len(args))]
                result = getattr(Elementary(inner), op)(*names)
                inner.define(name, ", ".join(f"{REAL} {a}" for a in names), "noinline", returning=result)
            return self._called(name, args)
        return self._from_c_library("fmod" if op == "rem" else op, args)

    def _called(self, name: str, args: tuple[str, ...]) -> str:
        return self.let(f"call {REAL} @{name}({', '.join(f'{REAL} {arg}' for arg in args)})")

    def _from_c_library(self, function: str, args: tuple[str, ...]) -> str:
        name = f"lanes_{function}"
        pointers = [f"%a{position}" for position in range(len(args))]
        if name not in self.module.parts:
            self.module.parts[function] = f"declare double @{function}({', '.join(['double'] * len(args))})"
            inner = Writer(self.module)
            for lane in inner.each(LANES, unroll=False):
                scalars = ", ".join(f"double {inner.load(pointer, lane, 'double')}" for pointer in pointers)
                inner.store(inner.let(f"call double @{function}({scalars})"), pointers[0], lane, "double")
            inner.define(name, ", ".join(f"ptr {pointer}" for pointer in pointers), "noinline")
        held = [self.variable(arg) for arg in args]
        self.do(f"call void @{name}({', '.join(f'ptr {pointer}' for pointer in held)})")
        return self.load(held[0])
