"""The entry point by which XLA calls a kernel, following xla/ffi/api/c_api.h, and the threads that share its rows."""

import time

from jgscm.numerics.native.writer import LANES, Module, Writer

API_VERSION = (0, 3)
METADATA_EXTENSION = 1
EXECUTE_STAGE = 3
OFFSETS = {
    "CallFrame.extension_start": 8,
    "CallFrame.stage": 32,
    "CallFrame.args.args": 72,
    "CallFrame.rets.rets": 112,
    "Buffer.data": 24,
    "Buffer.dims": 40,
    "Metadata_Extension.extension_base.type": 8,
    "Metadata_Extension.metadata": 24,
    "Metadata.api_version.major_version": 24,
    "Metadata.api_version.minor_version": 28,
    "Metadata.traits": 32,
}
"""Byte offsets of the fields of the `XLA_FFI_` structures."""

_NANOSECONDS_PER_THREAD = 200_000  # of work, to repay starting one
_LEAST_BLOCK = 2 * LANES
_JOB = ("rows", "results", "count", "row_length", "result_length", "arenas", "arena_bytes", "threads", "next", "hired")
"""The 64-bit fields that the threads share. They count the rows taken in `next`, and the arenas in `hired`."""


def write_handler(module: Module) -> None:
    """Writes `handler(frame)`, which passes rows to `run` and returns no error.

    Its argument is the rows. Its results are theirs, and an arena for each thread that it may use.
    """
    _write_worker(module)
    _write_manager(module)
    writer = Writer(module)

    def field(pointer: str, name: str) -> str:
        return writer.offset(pointer, OFFSETS[name], "i8")

    def read(pointer: str, name: str, kind: str = "ptr") -> str:
        return writer.load(field(pointer, name), kind=kind)

    asked = writer.variable("false", "i1")
    extension = read("%frame", "CallFrame.extension_start")
    with writer.only_if(writer.let(f"icmp ne ptr {extension}, null")):
        kind = read(extension, "Metadata_Extension.extension_base.type", "i32")
        with writer.only_if(writer.let(f"icmp eq i32 {kind}, {METADATA_EXTENSION}")):
            metadata = read(extension, "Metadata_Extension.metadata")
            writer.store(str(API_VERSION[0]), field(metadata, "Metadata.api_version.major_version"), kind="i32")
            writer.store(str(API_VERSION[1]), field(metadata, "Metadata.api_version.minor_version"), kind="i32")
            writer.store("0", field(metadata, "Metadata.traits"), kind="i32")
            writer.store("true", asked, kind="i1")
    executing = writer.let(f"icmp eq i32 {read('%frame', 'CallFrame.stage', 'i32')}, {EXECUTE_STAGE}")
    with writer.only_if(writer.let(f"icmp ugt i1 {executing}, {writer.load(asked, kind='i1')}")):
        rows = writer.load(read("%frame", "CallFrame.args.args"), kind="ptr")
        results, arena = (writer.load(read("%frame", "CallFrame.rets.rets"), at, "ptr") for at in range(2))
        job = writer.let(f"alloca [{len(_JOB)} x i64], align 8", at_entry=True)
        for buffer, data, lengths in (
            (rows, "rows", ("count", "row_length")),
            (results, "results", ("count", "result_length")),
            (arena, "arenas", ("threads", "arena_bytes")),
        ):
            writer.store(read(buffer, "Buffer.data"), job, _JOB.index(data), "ptr")
            for axis, name in enumerate(lengths):
                writer.store(writer.load(read(buffer, "Buffer.dims"), axis, "i64"), job, _JOB.index(name), "i64")
        writer.do(f"call void @manage(ptr {job})")
    writer.define("respond", "ptr %frame")
    module.parts["handler"] = "define ptr @handler(ptr %frame) {\ncall void @respond(ptr %frame)\nret ptr null\n}"


def _number(writer: Writer, name: str) -> str:
    return writer.load("%job", _JOB.index(name), "i64")


def _add_atomically(writer: Writer, name: str, amount: str) -> str:
    return writer.let(f"atomicrmw add ptr {writer.offset('%job', _JOB.index(name), 'i64')}, i64 {amount} monotonic")


def _extreme(writer: Writer, kind: str, a: str, b: str | int) -> str:
    writer.module.parts[kind] = f"declare i64 @llvm.{kind}.i64(i64, i64)"
    return writer.let(f"call i64 @llvm.{kind}.i64(i64 {a}, i64 {b})")


def _run_block(writer: Writer, first: str, length: str, arena: str) -> None:
    def at(data: str, index: str, stride: str, kind: str) -> str:
        offset = writer.let(f"mul i64 {index}, {_number(writer, stride)}")
        return writer.offset(writer.load("%job", _JOB.index(data), "ptr"), offset, kind)

    rows, results = at("rows", first, "row_length", "double"), at("results", first, "result_length", "double")
    writer.do(
        f"call void @run(ptr {rows}, ptr {results}, i64 {length}, ptr {at('arenas', arena, 'arena_bytes', 'i8')})"
    )


def _write_worker(module: Module) -> None:
    """Writes `worker(job)`, which takes blocks of rows until none is left. They shrink, so that all end together."""
    writer = Writer(module)
    arena, count = _add_atomically(writer, "hired", "1"), _number(writer, "count")
    shares = writer.let(f"mul i64 {_number(writer, 'threads')}, 2")
    first, length = writer.variable("0", "i64"), writer.variable("0", "i64")

    def take() -> str:
        left = writer.let(f"sub i64 {count}, {_add_atomically(writer, 'next', '0')}")
        wanted = _extreme(writer, "smax", writer.let(f"sdiv i64 {left}, {shares}"), _LEAST_BLOCK)
        writer.store(start := _add_atomically(writer, "next", wanted), first, kind="i64")
        writer.store(_extreme(writer, "smin", wanted, writer.let(f"sub i64 {count}, {start}")), length, kind="i64")
        return writer.let(f"icmp slt i64 {start}, {count}")

    with writer.while_true(take):
        _run_block(writer, writer.load(first, kind="i64"), writer.load(length, kind="i64"), arena)
    writer.define("work", "ptr %job", "noinline")
    module.parts["worker"] = "define internal ptr @worker(ptr %job) {\ncall void @work(ptr %job)\nret ptr null\n}"


def _write_manager(module: Module) -> None:
    """Writes `manage(job)`, which times the first rows, and starts as many threads as the others will repay."""
    module.parts["threads"] = (
        "declare i32 @pthread_create(ptr, ptr, ptr, ptr)\n"
        "declare i32 @pthread_join(i64, ptr)\n"
        "declare i32 @clock_gettime(i32, ptr)"
    )
    writer = Writer(module)

    def now() -> str:
        moment = writer.let("alloca [2 x i64], align 8", at_entry=True)
        writer.let(f"call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr {moment})")
        whole = writer.let(f"mul i64 {writer.load(moment, 0, 'i64')}, {10**9}")
        return writer.let(f"add i64 {whole}, {writer.load(moment, 1, 'i64')}")

    count, most = _number(writer, "count"), _number(writer, "threads")
    is_shared = writer.let(f"icmp sgt i64 {most}, 1")
    timed = writer.let(f"select i1 {is_shared}, i64 {_extreme(writer, 'smin', count, LANES)}, i64 {count}")
    began = now()
    _run_block(writer, "0", timed, "0")
    left = writer.let(f"sub i64 {count}, {timed}")
    blocks = writer.let(f"sdiv i64 {left}, {_LEAST_BLOCK}")
    work = writer.let(f"mul i64 {writer.let(f'sub i64 {now()}, {began}')}, {writer.let(f'sdiv i64 {left}, {LANES}')}")
    repaid = writer.let(f"sdiv i64 {work}, {_NANOSECONDS_PER_THREAD}")
    threads = _extreme(writer, "smin", _extreme(writer, "smin", repaid, blocks), most)
    with writer.only_if(writer.let(f"icmp sle i64 {threads}, 1")):
        _run_block(writer, timed, left, "0")
    with writer.only_if(writer.let(f"icmp sgt i64 {threads}, 1")):
        for name, value in (("threads", threads), ("next", timed), ("hired", "0")):
            writer.store(value, "%job", _JOB.index(name), "i64")
        handles, started = writer.let(f"alloca i64, i64 {threads}"), writer.variable("1", "i64")

        def start_one() -> str:
            """If the system refuses a thread, the others do its share."""
            failed, at = writer.variable("1", "i32"), writer.load(started, kind="i64")
            with writer.only_if(writer.let(f"icmp slt i64 {at}, {threads}")):
                arguments = f"ptr {writer.offset(handles, at, 'i64')}, ptr null, ptr @worker, ptr %job"
                writer.store(writer.let(f"call i32 @pthread_create({arguments})"), failed, kind="i32")
            return writer.let(f"icmp eq i32 {writer.load(failed, kind='i32')}, 0")

        with writer.while_true(start_one):
            writer.store(writer.let(f"add i64 {writer.load(started, kind='i64')}, 1"), started, kind="i64")
        writer.do("call void @work(ptr %job)")
        with writer.while_true(lambda: writer.let(f"icmp sgt i64 {writer.load(started, kind='i64')}, 1")):
            writer.store(last := writer.let(f"sub i64 {writer.load(started, kind='i64')}, 1"), started, kind="i64")
            writer.let(f"call i32 @pthread_join(i64 {writer.load(handles, last, 'i64')}, ptr null)")
    writer.define("manage", "ptr %job", "noinline")
