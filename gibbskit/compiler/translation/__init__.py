"""Translates Python to machine code. Only this package uses numba and its internals."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from gibbskit.compiler.layout import TypeDescriptor
from gibbskit.compiler.machine_code import MachineCode
from gibbskit.compiler.translation.datatypes import Reference
from gibbskit.compiler.translation.frontend import TYPING_CONTEXT
from gibbskit.compiler.translation.functions import compile_function
from gibbskit.compiler.translation.linking import link_library


def _invoke_call(call: Any) -> None:
    call.function(*call.arguments)


@contextlib.contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """The garbage collector would repeatedly scan numba's many small objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _ignore_config_assignments() -> Iterator[None]:
    """Configure numba from its environment variables and file alone, as the digest assumes."""
    config.reload_config()
    original = dict(vars(config))
    try:
        config._env_reloader.update(force=True)
        yield
    finally:
        vars(config).update(original)


def compile_entry(name: str, descriptor: TypeDescriptor) -> MachineCode:
    """Compile a function `name` that runs a call whose arguments have the type `descriptor`."""
    with global_compiler_lock, _disable_garbage_collection(), _ignore_config_assignments():
        return link_library(
            compile_function(_invoke_call, (Reference(descriptor),), TYPING_CONTEXT).library, name
        )
