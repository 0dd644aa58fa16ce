"""Compiles a plain function for given argument types, leaving optimisation to the linker."""

import dis
import inspect
import itertools
import re
import types as python_types
from typing import Any, NamedTuple

from numba import types
from numba.core import compiler, errors
from numba.core.registry import cpu_target

from gibbskit.compiler.configuration import read_numba_settings
from gibbskit.compiler.digest import compute_digest
from gibbskit.compiler.layout import is_gibbskit_function
from gibbskit.compiler.machine_code import CannotCompileError
from gibbskit.compiler.translation.datatypes import Callee, Emit, Reference, Struct
from gibbskit.compiler.translation.fast_paths import ReferenceCountingContext
from gibbskit.compiler.translation.linking import DeferredLibrary
from gibbskit.compiler.translation.lowering import Pipeline


class CompiledFunction(NamedTuple):
    description: Any
    signature: Any
    library: DeferredLibrary


_compiled: dict[Any, CompiledFunction] = {}
_in_progress: list[Any] = []
_constants: list[Any] = []
_digests: dict[Any, str] = {}
_numba_settings: list[object] = []


def _collect_sources(numba_type: Any) -> Any:
    """The classes and functions that `numba_type` refers to."""
    if isinstance(numba_type, Reference):
        return numba_type.descriptor
    if isinstance(numba_type, Struct):
        return numba_type.cls, [_collect_sources(field) for field in numba_type.fields.values()]
    if isinstance(numba_type, Callee):
        return numba_type.source, _collect_sources(numba_type.receiver)
    if isinstance(numba_type, types.Module):
        return numba_type.pymod
    return [_collect_sources(item) for item in getattr(numba_type, "types", ())]


def compile_function(function: Any, arguments: tuple[Any, ...], typing: Any) -> CompiledFunction:
    if not _in_progress:  # A notebook may have redefined anything since the last entry.
        _digests.clear()
        _numba_settings[:] = read_numba_settings()
    if (function, arguments) not in _digests:
        sources = [_collect_sources(numba_type) for numba_type in arguments]
        _digests[function, arguments] = compute_digest(function, sources, _numba_settings)
    key = function, arguments, _digests[function, arguments]
    if key in _in_progress:
        raise errors.TypingError("Recursion is not supported.")
    if key not in _compiled:
        _in_progress.append(key)
        try:
            _compiled[key] = _translate_function(function, arguments, typing)
        except CannotCompileError:
            raise
        except Exception as error:  # numba raises many exception types for unsupported code.
            owner = function.__qualname__.rpartition(".")[0].removesuffix("<locals>")
            origin = owner if owner and owner[-1] != "." else function.__qualname__
            location = f"{function.__code__.co_filename} {origin}"
            raise CannotCompileError(_describe_error(function, error), location) from None
        finally:
            _in_progress.pop()
    return _compiled[key]


def _translate_function(function: Any, arguments: tuple[Any, ...], typing: Any) -> CompiledFunction:
    code = function.__code__
    flags: Any = compiler.Flags()
    flags.nrt = flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.boundscheck = not is_gibbskit_function(function)
    flags.forceinline = not _has_loop(code)
    # Callers supply the defaults, so every parameter can be positional.
    code = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~inspect.CO_VARKEYWORDS,
    )
    positional = python_types.FunctionType(code, function.__globals__, closure=function.__closure__)
    context = cpu_target.target_context.subtarget(make_constant_array=_make_constant_array)
    context.nrt = ReferenceCountingContext(context, True)
    library = DeferredLibrary(context.codegen(), function.__name__)
    result = compiler.compile_extra(
        typing, context, positional, arguments, None, flags, {}, library, Pipeline
    )
    library.symbol = result.fndesc.llvm_func_name
    return CompiledFunction(result.fndesc, result.signature, library)


def _make_constant_array(builder: Any, numba_type: Any, array: Any) -> Any:
    """numba embeds a large or strided array by address, so pass it a copy that never changes."""
    _constants.append(array.copy("A"))
    return cpu_target.target_context.make_constant_array(builder, numba_type, _constants[-1])


def _has_loop(code: python_types.CodeType) -> bool:
    return any("BACKWARD" in instruction.opname for instruction in dis.get_instructions(code))


def _describe_error(function: Any, error: Exception) -> str:
    code, message = function.__code__, re.sub(r"\x1b\[\d*m", "", str(error))
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    reason = next((line for line in lines if not line.startswith("Failed in")), repr(error))
    if name := re.match(r"(?:Unknown attribute|Untyped global name) ('\w+')", reason):
        reason = f"{name[1]} is not available in compiled code"
    position = getattr(error, "loc", None)
    line = position.line if position and position.filename == code.co_filename else None
    location = f"{code.co_filename}, line {line or code.co_firstlineno}"
    return f"Cannot compile {function.__qualname__} ({location}): {reason[:160].rstrip('.:')}."


def bind_arguments(
    signature: inspect.Signature, argument_count: int, keywords: Any
) -> dict[str, Any]:
    """For each parameter that a call binds, the position of its value (positions, for *args)."""
    try:
        positions = dict(zip(keywords, itertools.count(argument_count)))
        return signature.bind(*range(argument_count), **positions).arguments
    except TypeError as error:
        raise errors.TypingError(str(error)) from None


def resolve_function(function: Any, typing: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    signature = inspect.signature(function, follow_wrapped=False)
    argument_types = [*arguments, *keywords.values()]
    positions = bind_arguments(signature, len(arguments), keywords)
    sources = []
    # As in the code object, `*args` comes after the keyword-only parameters.
    ordered_parameters = sorted(
        signature.parameters.values(), key=lambda p: p.kind is p.VAR_POSITIONAL
    )
    for parameter in ordered_parameters:
        name = parameter.name
        if parameter.kind is parameter.VAR_POSITIONAL:
            position = positions.get(name, ())
            sources.append(
                (
                    types.StarArgTuple.from_types([argument_types[j] for j in position]),
                    position,
                    None,
                )
            )
        elif parameter.kind is parameter.VAR_KEYWORD:
            if name != "_" or name in positions:  # An empty `**_` is there for type checkers.
                raise errors.TypingError(f"**{name} is not supported.")
        elif name in positions:
            sources.append((argument_types[positions[name]], positions[name], None))
        else:
            sources.append((typing.resolve_value_type(parameter.default), None, parameter.default))
    compiled = compile_function(function, tuple(numba_type for numba_type, _, _ in sources), typing)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        call_arguments = []
        for numba_type, position, default in sources:
            if isinstance(position, tuple):
                call_arguments.append(
                    context.make_tuple(builder, numba_type, [values[j] for j in position])
                )
            elif position is not None:
                call_arguments.append(values[position])
            elif isinstance(numba_type, Callee):
                call_arguments.append(context.get_dummy_value())
            else:
                call_arguments.append(context.get_constant_generic(builder, numba_type, default))
        context.add_linking_libs([compiled.library])
        return context.call_internal(
            builder, compiled.description, compiled.signature, call_arguments
        )

    return compiled.signature.return_type, emit
