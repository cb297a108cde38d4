"""A search compiled to machine code, callable on NumPy arrays and from inside XLA programs."""

import contextlib
import ctypes
import functools
import hashlib
import os
from collections.abc import Iterator
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np
from jax.extend.core import ClosedJaxpr
from jax.interpreters import partial_eval

from jgscm.numerics.lanes import Search, one_round
from jgscm.numerics.native.handler import write_handler
from jgscm.numerics.native.machine import compiled
from jgscm.numerics.native.translate import Translator
from jgscm.numerics.native.writer import BYTES, LANES, ZERO, Module, Writer

SUPPORTED = os.name == "posix"
"""The code calls the C library's mathematics by name, which needs POSIX's symbol lookup."""

_FLUSH_BITS = 0x8040  # flush-to-zero and denormals-are-zero
_registered: dict[str, Any] = {}  # XLA keeps a handler's address for good, so its code must stay


class NativeKernel:
    """Maps rows of `row_length` doubles to their results. Make it with 64-bit types enabled."""

    def __init__(self, search: Search, row_length: int) -> None:
        module = Module()
        self.result_length, arena_length = _write_driver(module, search, row_length)
        self._arena_bytes = (arena_length + 1) * BYTES
        write_handler(module)
        text = module.text()
        self._name = f"jgscm_{hashlib.sha256(text.encode()).hexdigest()}"
        self._engine = compiled(text)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
        self._run = signature(self._engine.get_function_address("run"))

    def on_host(self, rows: np.ndarray) -> np.ndarray:
        """Runs at once, and lets other threads run meanwhile."""
        rows = np.ascontiguousarray(rows, np.float64)
        results, arena = np.empty((len(rows), self.result_length)), np.empty(self._arena_bytes, np.uint8)
        self._run(rows.ctypes.data, results.ctypes.data, len(rows), arena.ctypes.data)
        return results

    def in_xla(self, rows: jax.Array, threads: int = 1) -> jax.Array:
        if self._name not in _registered:
            _registered[self._name] = self._engine
            handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(self._engine.get_function_address("handler"))
            jax.ffi.register_ffi_target(self._name, jax.ffi.pycapsule(handler), platform="cpu")
        results = jax.ShapeDtypeStruct((len(rows), self.result_length), np.float64)
        arenas = jax.ShapeDtypeStruct((max(1, min(threads, len(rows) // LANES)), self._arena_bytes), np.uint8)
        return jax.ffi.ffi_call(self._name, (results, arenas))(rows)[0]


def _write_driver(module: Module, search: Search, row_length: int) -> tuple[int, int]:
    """Writes `run(rows, results, count, memory)`. Returns the lengths of a result and of the arena."""
    flag, row_type = jax.ShapeDtypeStruct((), bool), jax.ShapeDtypeStruct((row_length,), np.float64)
    blank = jax.eval_shape(lambda row: search.start(row, ()), row_type)
    traced = jax.make_jaxpr(functools.partial(one_round, search))(flag, flag, row_type, blank)
    jaxpr, _ = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals), instantiate=True)

    writer = Writer(module)
    translator = Translator(writer)
    done, result, *arguments = (
        translator.arrays.allocate(tuple(aval.shape), aval.dtype == bool)
        for aval in (*traced.out_avals[:2], *traced.in_avals)
    )
    busy, fresh, row = (str(array.memory) for array in arguments[:3])
    for array in arguments:
        for index in writer.each(int(np.prod(array.shape))):
            writer.store(ZERO, str(array.memory), index)
    draws = writer.let(f"alloca [{LANES} x i64]", at_entry=True)
    taken, finished = writer.variable("0", "i64"), writer.variable("0", "i64")

    def count_up(counter: str) -> None:
        writer.store(writer.let(f"add i64 {writer.load(counter, kind='i64')}, 1"), counter, kind="i64")

    def is_below_count(counter: str) -> str:
        return writer.let(f"icmp slt i64 {writer.load(counter, kind='i64')}, %count")

    def is_set(flags: str, lane: Any) -> str:
        return writer.let(f"fcmp une double {writer.load(flags, lane, 'double')}, 0.0")

    with writer.while_true(lambda: is_below_count(finished)):
        writer.store(ZERO, fresh)
        for lane in writer.each(LANES, unroll=False):
            with writer.only_if(writer.let(f"icmp ugt i1 {is_below_count(taken)}, {is_set(busy, lane)}")):
                writer.store(draw := writer.load(taken, kind="i64"), draws, lane, "i64")
                for column in writer.each(row_length):
                    value = writer.load("%rows", writer.strided(draw, row_length, column), "double")
                    writer.store(value, row, writer.strided(column, LANES, lane), "double")
                writer.store("1.0", busy, lane, "double")
                writer.store("1.0", fresh, lane, "double")
                count_up(taken)
        translator.run(ClosedJaxpr(jaxpr, traced.consts), arguments, [done, result, *arguments[3:]])
        for lane in writer.each(LANES, unroll=False):
            with writer.only_if(is_set(str(done.memory), lane)):
                draw = writer.load(draws, lane, "i64")
                for column in writer.each(result.shape[0]):
                    value = writer.load(str(result.memory), writer.strided(column, LANES, lane), "double")
                    writer.store(value, "%results", writer.strided(draw, result.shape[0], column), "double")
                writer.store("0.0", busy, lane, "double")
                count_up(finished)
    arena_length = translator.arrays.arena.place()
    writer.define("drive", f"ptr %rows, ptr %results, i64 %count, ptr noalias align {BYTES} %arena", "noinline")

    entry = Writer(module)
    past = entry.let(f"add i64 {entry.let('ptrtoint ptr %memory to i64')}, {BYTES - 1}")
    arena = entry.let(f"inttoptr i64 {entry.let(f'and i64 {past}, {-BYTES}')} to ptr")
    with _flushing_subnormals(entry):
        entry.do(f"call void @drive(ptr %rows, ptr %results, i64 %count, ptr {arena})")
    entry.define("run", "ptr %rows, ptr %results, i64 %count, ptr %memory", linkage="")
    return result.shape[0], arena_length


@contextlib.contextmanager
def _flushing_subnormals(writer: Writer) -> Iterator[None]:
    """Decays end in subnormal numbers, which are slow on x86. XLA flushes them to zero too."""
    if not llvm.get_process_triple().startswith("x86_64"):
        yield
        return
    writer.module.parts["mxcsr"] = "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)"
    saved = writer.variable("0", "i32")
    writer.do(f"call void @llvm.x86.sse.stmxcsr(ptr {saved})")
    flushing = writer.variable(writer.let(f"or i32 {writer.load(saved, kind='i32')}, {_FLUSH_BITS}"), "i32")
    writer.do(f"call void @llvm.x86.sse.ldmxcsr(ptr {flushing})")
    yield
    writer.do(f"call void @llvm.x86.sse.ldmxcsr(ptr {saved})")
