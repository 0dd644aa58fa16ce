"""`scipy.special` in compiled code, by calls to its C functions, and loops over arrays."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors

from gibbskit.compiler import symbols
from gibbskit.compiler.generated import generate_object
from gibbskit.compiler.translation.datatypes import DOUBLE, Callee, Emit
from gibbskit.compiler.translation.functions import resolve_function


def call_c_function(
    builder: Any, symbol: str, result: Any, values: list[Any], *attributes: str
) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
    set.update(function.attributes, ("nounwind", *attributes))  # llvmlite's `add` rejects these.
    return builder.call(function, values)


def resolve_special(name: str, typing: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    if keywords or symbols.find_special_address(name, len(arguments)) is None:
        raise errors.TypingError(f"{name} has no C version for these arguments.")
    if any(isinstance(numba_type, types.Array) for numba_type in arguments):
        scalar = Callee(name, functools.partial(resolve_special, name, typing))
        return resolve_elementwise(scalar, "float64", typing, arguments, {}, has_size=False)
    if not all(
        isinstance(numba_type, types.Float | types.Integer | types.Boolean)
        for numba_type in arguments
    ):
        raise errors.TypingError(f"{name} takes real numbers.")

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        casts = zip(values, arguments, strict=True)
        floats = [
            context.cast(builder, value, numba_type, types.float64) for value, numba_type in casts
        ]
        symbol = f"{symbols.SPECIAL_PREFIX}{name}.{len(floats)}"
        attributes = "readnone", "willreturn", "speculatable"  # So LLVM hoists it out of loops.
        return call_c_function(builder, symbol, DOUBLE, [*floats, ir.IntType(32)(0)], *attributes)

    return types.float64, emit


def resolve_elementwise(
    scalar: Callee, dtype: str, typing: Any, arguments: Any, keywords: Any, *, has_size: bool
) -> tuple[Any, Emit]:
    """Call `scalar` for each entry of the array arguments, broadcast together or to `size`."""
    numba_types = {**{f"x{j}": numba_type for j, numba_type in enumerate(arguments)}, **keywords}
    arrays = [
        name for name, numba_type in numba_types.items() if isinstance(numba_type, types.Array)
    ]
    shapes = [f"{name}.shape" for name in arrays]
    if has_size:
        shape, flatten_template = "size", "np.broadcast_to({}, out.shape).ravel()"
    elif len(arrays) > 1:
        shape = f"np.broadcast_shapes({', '.join(shapes)})"
        flatten_template = "np.broadcast_to({}, out.shape).ravel()"
    else:  # Broadcasting is slow to compile.
        shape, flatten_template = shapes[0], "{}.ravel()"
    values = {
        name: f"{name}_[j]" if name in arrays else name for name in numba_types if name != "size"
    }
    call_arguments = [f"{name}={x}" if name in keywords else x for name, x in values.items()]
    lines = [
        f"def apply_elementwise(scalar, {', '.join(numba_types)}):",
        f"    out = np.empty({shape}, np.{dtype})",
        *[f"    {name}_ = {flatten_template.format(name)}" for name in arrays],
        "    flat = out.ravel()",
        f"    for j in range(len(flat)): flat[j] = scalar({', '.join(call_arguments)})",
        "    return out",
    ]
    function = type(generate_object("\n".join(lines), {}, {"np": np})).apply_elementwise
    result, emit = resolve_function(function, typing, (scalar, *numba_types.values()), {})
    if scalar.receiver is not None:
        return result, emit
    return result, lambda c, b, values: emit(c, b, [c.get_dummy_value(), *values])
