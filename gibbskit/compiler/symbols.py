"""Addresses of the C functions that compiled code calls, resolved in each process."""

import ctypes
import re

import numpy as np

RANDOM_PREFIX, SPECIAL_PREFIX = "gibbskit.random.", "gibbskit.special."


def read_capsule(capsule: object) -> tuple[bytes, int]:
    """The C signature and the address of a function that a Cython module exports."""
    name_prototype = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_prototype(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    get_pointer = pointer_prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return signature, get_pointer(capsule, signature)


def find_special_address(name: str, arity: int) -> int | None:
    """The all-double C version of a `scipy.special` function, if it has one."""
    from scipy.special import cython_special

    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if (
            key.endswith(name)
            and re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key)
            and read_capsule(capsule)[0] == signature
        ):
            return read_capsule(capsule)[1]
    return None


def register_symbol(symbol: str) -> None:
    """Register the address of `symbol` with the linker."""
    from llvmlite import binding

    if symbol.startswith(RANDOM_PREFIX):
        # NumPy's own samplers, so that compiled and uncompiled code draw the same numbers.
        library = ctypes.CDLL(np.random._generator.__file__)  # type: ignore[attr-defined]
        function = getattr(library, symbol.removeprefix(RANDOM_PREFIX))
        binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    elif symbol.startswith(SPECIAL_PREFIX):
        name, arity = symbol.removeprefix(SPECIAL_PREFIX).split(".")
        binding.add_symbol(symbol, find_special_address(name, int(arity)))
    elif binding.address_of_symbol(symbol) is None:
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
