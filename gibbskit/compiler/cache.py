"""Looks up machine code by digest: in memory, then on disk, and compiles it on a miss.

Each entry is one file, written atomically, so concurrent processes cannot corrupt it.
"""

import contextlib
import functools
import hashlib
import marshal
import os
import sys
import threading
import uuid
from pathlib import Path
from typing import Any

import platformdirs

from gibbskit.compiler import symbols
from gibbskit.compiler.configuration import read_numba_settings
from gibbskit.compiler.digest import get_call_digest
from gibbskit.compiler.layout import TypeDescriptor
from gibbskit.compiler.machine_code import CannotCompileError, MachineCode

_addresses: dict[str, int | CannotCompileError] = {}
_engines: list[Any] = []  # Each owns the memory of its code.
_lock = threading.RLock()
compiling = threading.Event()
"""Set during compilation, for progress displays."""


def get_function_address(descriptor: TypeDescriptor) -> int:
    """The address of the machine code for a call whose arguments have the type `descriptor`."""
    name = f"gibbskit_{get_call_digest(descriptor, _hash_toolchain(), read_numba_settings())}"
    with _lock:
        if name not in _addresses:
            try:
                _addresses[name] = _link_entry(
                    name, _read_entry(name) or _compile_and_store(name, descriptor)
                )
            except CannotCompileError as error:
                _addresses[name] = error
        result = _addresses[name]
    if isinstance(result, CannotCompileError):
        raise result.with_traceback(None)
    return result


@functools.cache
def _hash_toolchain() -> str:
    from importlib.metadata import version

    from llvmlite import binding

    versions = [sys.version, *map(version, ("numba", "llvmlite", "numpy", "scipy"))]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return hashlib.sha256(repr((versions, processor)).encode()).hexdigest()


def _get_entry_path(name: str) -> Path:
    cache_directory = os.environ.get("GIBBSKIT_CACHE_DIR") or platformdirs.user_cache_dir(
        "gibbskit"
    )
    return Path(cache_directory, name)


def _compute_checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).digest()


def _read_entry(name: str) -> MachineCode | None:
    with contextlib.suppress(OSError):
        content = _get_entry_path(name).read_bytes()
        if content[:32] == _compute_checksum(name, content[32:]):
            return MachineCode(*marshal.loads(content[32:]))
    return None


def _compile_and_store(name: str, descriptor: TypeDescriptor) -> MachineCode:
    compiling.set()
    try:
        from gibbskit.compiler.translation import compile_entry

        result = compile_entry(name, descriptor)
    finally:
        compiling.clear()
    if result.portable:
        with contextlib.suppress(OSError):  # If the directory is read-only, skip caching.
            _write_entry(name, result)
    return result


def _write_entry(name: str, code: MachineCode) -> None:
    body, path = marshal.dumps(tuple(code)), _get_entry_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{name}.{uuid.uuid4().hex}.partial")
    try:
        temporary_path.touch(mode=0o600)
        temporary_path.write_bytes(_compute_checksum(name, body) + body)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _link_entry(name: str, compiled: MachineCode) -> int:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    # A separate engine per entry, since symbol names from different processes can collide.
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    for symbol in compiled.externals:
        symbols.register_symbol(symbol)
        if binding.address_of_symbol(symbol) is None:  # LLVM would abort the process.
            raise CannotCompileError(f"Cannot link code that calls {symbol}.")
    for code in compiled.objects:
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(name)
