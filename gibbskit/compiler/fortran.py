"""Calls to SciPy's BLAS and LAPACK by address, which work both compiled and interpreted."""

import ctypes
from typing import Any

import numpy as np

from gibbskit.compiler.symbols import read_capsule


def get_routine_address(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack

    return read_capsule({**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__}[name])[1]


def call_fortran(address: int, *arguments: Any) -> None:
    """Pass each argument by reference: an array, a float, or an integer such as `ord("L")`."""
    arrays = [
        x if isinstance(x, np.ndarray) else np.array(x, float if isinstance(x, float) else np.int32)
        for x in arguments
    ]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(int(address))
    routine(*(array.ctypes.data for array in arrays))
