"""A function bound to its arguments, run as machine code if it compiles."""

import ctypes
import pickle
import threading
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler.cache import CannotCompileError, get_function_address
from gibbskit.compiler.configuration import is_jit_disabled
from gibbskit.compiler.layout import SerializedValue
from gibbskit.compiler.primitives import NativeFunction, PassedByReference

# Below this number of elementary operations, interpreting is faster than compiling.
MIN_OPERATIONS_TO_COMPILE = 2_000


class CompilationWarning(UserWarning):
    """Some code cannot be compiled, so it runs as ordinary Python: correct, but slower."""


_reported: set[str] = set()
_report_lock = threading.Lock()


def _warn_once(error: CannotCompileError) -> None:
    with _report_lock:
        if error.origin not in _reported:
            warnings.warn(
                f"{error} It runs uncompiled and much slower.", CompilationWarning, stacklevel=1
            )
            _reported.add(error.origin)


@attrs.frozen
class _BoundCall(PassedByReference):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class _ExceptionRecord(ctypes.Structure):
    """The leading fields of numba's exception record."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int))


class Call:
    """`function(*arguments)`, to be run any number of times, without the GIL if compiled.

    Nothing is returned: the function writes its results to C-contiguous arrays among its arguments.
    Setting `NUMBA_DISABLE_JIT=1` makes every call run uncompiled.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any, compile: bool = True) -> None:
        self.function, self.arguments = function, arguments
        self.addresses: tuple[int, int] | None = None
        if compile and not is_jit_disabled():
            self._serialized = SerializedValue(_BoundCall(function, arguments))
            try:
                self.addresses = (
                    get_function_address(self._serialized.descriptor),
                    self._serialized.address,
                )
            except CannotCompileError as error:
                _warn_once(error)

    def __call__(self) -> None:
        if self.addresses is None:
            return self.run_uncompiled()
        function, argument = self.addresses
        result, exception = ctypes.c_void_p(), ctypes.POINTER(_ExceptionRecord)()
        status = NativeFunction(function)(ctypes.byref(result), ctypes.byref(exception), argument)
        if status > 0:
            error_type, error_arguments, _ = pickle.loads(
                ctypes.string_at(exception[0].pickled, exception[0].size)
            )
            raise error_type(
                *[item for item in error_arguments or () if isinstance(item, str | int | float)]
            )
        if status not in (0, -2):
            raise RuntimeError(f"{self.function.__qualname__} failed in compiled code.")
        return None

    def run_uncompiled(self) -> None:
        with np.errstate(all="ignore"):
            self.function(*self.arguments)

    def run_with_traceback(
        self, reset: Callable[[], None] | None = None, expected: tuple[type[Exception], ...] = ()
    ) -> None:
        """Run once. Compiled code leaves no traceback, so a failure is repeated uncompiled.

        `reset` first reverts the failed run's writes. `expected` errors are not repeated.
        """
        try:
            self()
        except Exception as error:
            if self.addresses is not None and not isinstance(error, expected):
                if reset:
                    reset()
                try:
                    self.run_uncompiled()
                except Exception as traced_error:
                    raise traced_error from None
            raise


def run_function(
    function: Callable[..., Any], *arguments: Any, operation_count: float = np.inf
) -> None:
    """Run `function` once, compiled if the estimated `operation_count` is large."""
    Call(
        function, *arguments, compile=operation_count >= MIN_OPERATIONS_TO_COMPILE
    ).run_with_traceback()
