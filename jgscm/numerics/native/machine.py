"""From LLVM assembly to machine code, which is kept on disk wherever JAX keeps its own."""

import contextlib
import hashlib
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import jax
import llvmlite
import llvmlite.binding as llvm

_compiling = threading.Lock()  # LLVM's global context serves one thread at a time
_DIGEST_BYTES = 32


def compiled(text: str) -> Any:
    """An engine that holds the functions of the module `text`."""
    with _compiling:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(cpu=cpu, features=features, opt=2, jit=True)
        path = _place(hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {cpu} {features} {text}".encode()))
        code = path and _stored(path)
        if not code:
            code = _object_code(text, machine)
            if path:
                _store(path, code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine


def _object_code(text: str, machine: Any) -> bytes:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


def _place(key: Any) -> Path | None:
    folder = jax.config.values["jax_enable_compilation_cache"] and jax.config.values["jax_compilation_cache_dir"]
    return Path(folder, f"jgscm-{key.hexdigest()}") if folder and "://" not in str(folder) else None


def _stored(path: Path) -> bytes | None:
    """A damaged file would crash the process, so each starts with the digest of the rest."""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
    return None


def _store(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.replace(file.name, path)
