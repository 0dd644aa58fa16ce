"""The compiled implementation of `call_fortran`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gibbskit.compiler.translation.datatypes import DATA, Emit


def resolve_fortran_call(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        pointers = []
        for value, numba_type in zip(values[1:], arguments[1:], strict=True):
            if isinstance(numba_type, types.Array):
                pointers.append(builder.extract_value(value, DATA))
                continue
            target = types.float64 if isinstance(numba_type, types.Float) else types.int32
            number = context.cast(builder, value, numba_type, target)
            pointers.append(cgutils.alloca_once_value(builder, number))
        signature = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], signature.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none, emit
