"""The entry point by which XLA calls a kernel, following xla/ffi/api/c_api.h."""

from jgscm.numerics.native.writer import Module, Writer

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
    "Extension_Base.type": 8,
    "Metadata_Extension.metadata": 24,
    "Metadata.api_version.major_version": 24,
    "Metadata.api_version.minor_version": 28,
    "Metadata.traits": 32,
}
"""Byte offsets of the fields of the `XLA_FFI_` structures."""


def write_handler(module: Module) -> None:
    """Writes `handler(frame)`, which passes one argument and two results to `run` and returns no error."""
    writer = Writer(module)

    def field(pointer: str, name: str) -> str:
        return writer.offset(pointer, OFFSETS[name], "i8")

    def read(pointer: str, name: str, kind: str = "ptr") -> str:
        return writer.load(field(pointer, name), kind=kind)

    asked = writer.variable("false", "i1")
    extension = read("%frame", "CallFrame.extension_start")
    with writer.only_if(writer.let(f"icmp ne ptr {extension}, null")):
        kind = read(extension, "Extension_Base.type", "i32")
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
        count = writer.load(read(rows, "Buffer.dims"), kind="i64")
        rows, results, arena = (read(buffer, "Buffer.data") for buffer in (rows, results, arena))
        writer.do(f"call void @run(ptr {rows}, ptr {results}, i64 {count}, ptr {arena})")
    writer.define("respond", "ptr %frame")
    module.parts["handler"] = "define ptr @handler(ptr %frame) {\ncall void @respond(ptr %frame)\nret ptr null\n}"
