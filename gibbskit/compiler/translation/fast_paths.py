"""Compact LLVM code for common operations on arrays and ranges, with numba's semantics.

numba's general implementations emit ten times as many instructions, which LLVM must then remove.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.runtime.context import NRTContext

from gibbskit.compiler.translation.datatypes import (
    DATA,
    NUMBER,
    OWNER,
    SHAPE,
    WORD,
    Emit,
    build_aggregate,
    build_array_view,
    emit_check,
    extract_shape,
)

Resolution = tuple[Any, Emit] | None


def find_fast_path(function: Any, numba_types: Any) -> Resolution:
    """The type of `function`'s result and code for it, or None to leave these to numba."""
    resolve = _FAST_PATHS.get(function)
    return resolve(*numba_types) if resolve and numba_types else None


def _get_integer_types(numba_type: Any) -> list[Any]:
    """The types in a tuple of integers, or of one integer; otherwise none."""
    numba_types = (
        list(numba_type) if isinstance(numba_type, types.Tuple | types.UniTuple) else [numba_type]
    )
    return numba_types if all(isinstance(item, types.Integer) for item in numba_types) else []


def _cast_to_words(context: Any, builder: Any, numba_type: Any, value: Any) -> list[Any]:
    items = (
        cgutils.unpack_tuple(builder, value) if isinstance(numba_type, types.BaseTuple) else [value]
    )
    pairs = zip(items, _get_integer_types(numba_type), strict=True)
    return [context.cast(builder, *pair, types.int64) for pair in pairs]


def _is_contiguous_numeric(numba_type: Any) -> bool:
    is_array = type(numba_type) is types.Array and isinstance(numba_type.dtype, NUMBER)
    return is_array and numba_type.layout == "C" and numba_type.aligned


def _locate_item(
    context: Any, builder: Any, index: Any, values: list[Any]
) -> tuple[Any, list[Any]]:
    """The address and shape of `array[index]`."""
    shape, offset = extract_shape(builder, values[0]), None
    positions = _cast_to_words(context, builder, index, values[1])
    for position, numba_type, extent in zip(
        positions, _get_integer_types(index), shape, strict=False
    ):
        if numba_type.signed:
            is_negative = builder.icmp_signed("<", position, WORD(0))
            position = builder.select(is_negative, builder.add(extent, position), position)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, position, extent)
        offset = builder.add(builder.mul(offset, extent), position) if offset else position
    for extent in shape[len(positions) :]:
        offset = builder.mul(offset, extent)
    return builder.gep(builder.extract_value(values[0], DATA), [offset]), shape[len(positions) :]


def _resolve_getitem(array: Any, index: Any) -> Resolution:
    depth = len(_get_integer_types(index))
    if not _is_contiguous_numeric(array) or not 0 < depth <= array.ndim:
        return None
    result = array.copy(ndim=array.ndim - depth) if depth < array.ndim else array.dtype

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        pointer, shape = _locate_item(context, builder, index, values)
        if not shape:
            return context.unpack_value(builder, result, pointer)
        view = build_array_view(
            builder, result, pointer, shape, builder.extract_value(values[0], OWNER)
        )
        return impl_ret_borrowed(context, builder, result, view)

    return result, emit


def _resolve_setitem(array: Any, index: Any, item: Any) -> Resolution:
    is_supported = (
        _is_contiguous_numeric(array)
        and array.mutable
        and 0 < len(_get_integer_types(index)) == array.ndim
    )
    if not is_supported or not isinstance(item, NUMBER):
        return None

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        number = context.cast(builder, values[2], item, array.dtype)
        pointer, _ = _locate_item(context, builder, index, values)
        context.pack_value(builder, array.dtype, number, pointer)
        return context.get_dummy_value()

    return types.none, emit


def _resolve_len(array: Any, *others: Any) -> Resolution:
    if others or not isinstance(array, types.Array) or not array.ndim:
        return None
    return types.int64, lambda _, builder, values: builder.extract_value(values[0], [SHAPE, 0])


def _make_allocation_resolver(zeroed: bool) -> Any:
    def resolve(shape: Any, *dtype: Any) -> Resolution:
        if dtype or not _get_integer_types(shape):
            return None
        result = types.Array(types.float64, len(_get_integer_types(shape)), "C")

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            sizes = _cast_to_words(context, builder, shape, values[0])
            length, is_invalid = WORD(8), cgutils.false_bit
            for size in sizes:
                length, overflows = cgutils.unpack_tuple(
                    builder, builder.smul_with_overflow(length, size), 2
                )
                is_negative = builder.icmp_signed("<", size, WORD(0))
                is_invalid = builder.or_(is_invalid, builder.or_(is_negative, overflows))
            emit_check(
                context,
                builder,
                builder.not_(is_invalid),
                ValueError,
                "`shape` is negative or too large.",
            )
            owner = context.nrt.meminfo_alloc_aligned(builder, length, 32)
            data = context.nrt.meminfo_data(builder, owner)
            if zeroed:
                cgutils.memset(builder, data, length, 0)
            return build_array_view(builder, result, data, sizes, owner)

        return result, emit

    return resolve


def _resolve_int(number: Any, *base: Any) -> Resolution:
    if base or number not in (types.float64, types.int64, types.boolean):
        return None
    return types.int64, lambda c, builder, values: c.cast(builder, values[0], number, types.int64)


def _resolve_range(*bounds: Any) -> Resolution:
    if len(bounds) > 2 or any(types.unliteral(numba_type) != types.int64 for numba_type in bounds):
        return None
    result = types.range_state64_type
    return result, lambda c, b, values: build_aggregate(
        c, b, result, [WORD(0), *values, WORD(1)][-3:]
    )


def emit_range_iterator(context: Any, builder: Any, range_state: Any) -> Any:
    """An iterator over a range whose step is 1."""
    start, stop = builder.extract_value(range_state, 0), builder.extract_value(range_state, 1)
    count = builder.sub(stop, start)
    count = builder.select(builder.icmp_signed(">", count, WORD(0)), count, WORD(0))
    position, remaining = (cgutils.alloca_once_value(builder, x) for x in (start, count))
    return build_aggregate(
        context, builder, types.range_iter64_type, [position, stop, WORD(1), remaining]
    )


def emit_range_next(context: Any, builder: Any, iterator: Any) -> Any:
    """The next value of a range iterator, and whether it is valid."""
    position, step, remaining = (builder.extract_value(iterator, j) for j in (0, 2, 3))
    number, count = builder.load(position), builder.load(remaining)
    builder.store(builder.add(number, step), position)
    builder.store(builder.sub(count, WORD(1), flags=["nsw"]), remaining)
    pair = [number, builder.icmp_signed(">", count, WORD(0))]
    return build_aggregate(context, builder, types.Pair(types.int64, types.boolean), pair)


class ReferenceCountingContext(NRTContext):
    """Reference counting that reads only the owners out of a value."""

    def get_meminfos(self, builder: Any, ty: Any, val: Any) -> list[Any]:
        if isinstance(ty, types.Array):
            return [(ty, builder.extract_value(val, OWNER))]
        if not self._context.data_model_manager[ty].contains_nrt_meminfo():
            return []
        return super().get_meminfos(builder, ty, val)


_FAST_PATHS: dict[Any, Any] = {
    operator.getitem: _resolve_getitem,
    operator.setitem: _resolve_setitem,
    len: _resolve_len,
    int: _resolve_int,
    range: _resolve_range,
    np.empty: _make_allocation_resolver(zeroed=False),
    np.zeros: _make_allocation_resolver(zeroed=True),
}
