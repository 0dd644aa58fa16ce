"""Compiled implementations of `primitives`, attrs constructors, `attrs.evolve` and random bits."""

import functools
import inspect
import math
from typing import Any

import attrs
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.imputils import impl_ret_borrowed
from numba.np.random.generator_core import next_double, next_uint64

from gibbskit.compiler import primitives
from gibbskit.compiler.generated import generate_object
from gibbskit.compiler.layout import computes_fields, is_float_field
from gibbskit.compiler.translation.datatypes import (
    DATA,
    DOUBLE,
    NUMBER,
    OWNER,
    POINTER,
    SIZE,
    WORD,
    Emit,
    Resolver,
    Struct,
    build_aggregate,
    build_array_view,
    emit_check,
    extract_shape,
    load_word,
)
from gibbskit.compiler.translation.functions import bind_arguments, resolve_function

_VECTOR = types.Array(types.float64, 1, "C")


def _build_struct(cls: type, fields: dict[str, tuple[Any, Any]]) -> tuple[Any, Emit]:
    """An object from `fields`: for each name, its type and an `Emit` for its value."""
    float_fields = (
        fields
        if cls is primitives.Named
        else [field.name for field in attrs.fields(cls) if is_float_field(field)]
    )
    numba_types = {
        name: types.float64
        if name in float_fields and isinstance(numba_type, NUMBER)
        else numba_type
        for name, (numba_type, _) in fields.items()
    }
    struct = Struct(cls, numba_types)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        members = [
            context.cast(
                builder, emit_field(context, builder, values), numba_type, numba_types[name]
            )
            for name, (numba_type, emit_field) in fields.items()
        ]
        return impl_ret_borrowed(
            context, builder, struct, build_aggregate(context, builder, struct, members)
        )

    return struct, emit


def _index_arguments(arguments: Any, keywords: Any) -> dict[Any, tuple[Any, Emit]]:
    """Each argument's type and value, by position or keyword."""
    numba_types = {**dict(enumerate(arguments)), **keywords}
    return {
        key: (numba_type, lambda _, __, values, j=j: values[j])  # type: ignore[misc]
        for j, (key, numba_type) in enumerate(numba_types.items())
    }


def _resolve_named(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    for name, numba_type in keywords.items():
        if isinstance(numba_type, types.Array) and numba_type.dtype != types.float64:
            raise errors.TypingError(f"'{name}' must be an array of floats.")
    return _build_struct(primitives.Named, dict(sorted(_index_arguments((), keywords).items())))


def resolve_add_fields(typing: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    names = list(getattr(arguments[0], "fields", ()))
    if names != list(getattr(arguments[1], "fields", [None])):
        raise errors.TypingError("`total` and `stats` have different field names.")
    sums = ", ".join(f"{name}=total.{name} + weight * other.{name}" for name in names)
    source = f"def add(total, other, weight):\n    return named({sums})"
    function = type(generate_object(source, {}, {"named": primitives.named})).add
    return resolve_function(function, typing, arguments, keywords)


def _check_no_computed_fields(cls: type) -> None:
    if computes_fields(cls):
        raise errors.TypingError(
            f"{cls.__name__} has a converter, an __init__ or an __attrs_post_init__ of its own. "
            "Use validators, properties or class methods."
        )


def resolve_constructor(cls: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    if not attrs.has(cls):
        raise errors.TypingError(f"{cls.__name__} is not an attrs class.")
    _check_no_computed_fields(cls)
    if hasattr(cls, "__attrs_init__") or issubclass(cls, primitives.PassedByReference):
        raise errors.TypingError(f"Construct a {cls.__name__} with attrs.evolve.")
    positions = bind_arguments(inspect.signature(cls), len(arguments), keywords)
    indexed_arguments = list(_index_arguments(arguments, keywords).values())
    fields = {}
    for field in attrs.fields(cls):
        if field.alias in positions:
            fields[field.name] = indexed_arguments[positions[field.alias]]
        elif isinstance(field.default, float | int | None):
            fields[field.name] = _resolve_default(field.default)
        else:
            raise errors.TypingError(f"The default of '{field.name}' is not a number.")
    return _build_struct(cls, fields)


def _resolve_default(value: Any) -> tuple[Any, Emit]:
    from numba import typeof

    numba_type = typeof(value)
    return numba_type, lambda context, builder, _: context.get_constant_generic(
        builder, numba_type, value
    )


def _resolve_replace_fields(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    (original,) = arguments
    if not isinstance(original, Struct) or keywords.keys() - original.fields.keys():
        raise errors.TypingError(f"Cannot replace {', '.join(keywords)} in {original}.")
    indexed_arguments = _index_arguments(arguments, keywords)

    def copy_member(position: int) -> Emit:
        return lambda _, builder, values: builder.extract_value(values[0], position)

    fields = {
        name: indexed_arguments.get(name) or (numba_type, copy_member(j))
        for j, (name, numba_type) in enumerate(original.fields.items())
    }
    return _build_struct(original.cls, fields)


def _resolve_evolve(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    result = _resolve_replace_fields(arguments, keywords)
    _check_no_computed_fields(arguments[0].cls)
    return result


def _is_float_array(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Array) and numba_type.dtype == types.float64


def _check_packable(numba_type: Any, vector: Any) -> None:
    if vector != _VECTOR:
        raise errors.TypingError("`vector` must be a contiguous 1-D float64 array.")
    for name, field in numba_type.fields.items():
        if isinstance(field, Struct):
            _check_packable(field, vector)
        elif isinstance(field, types.Optional):
            raise errors.TypingError(f"'{name}' has an Optional type, which cannot be packed.")


def _resolve_pack(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    _check_packable(*arguments[:2])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        vector = context.make_array(_VECTOR)(context, builder, values[1])

        def emit_store(numba_type: Any, value: Any, offset: Any) -> Any:
            if isinstance(numba_type, Struct):
                for j, field in enumerate(numba_type.fields.values()):
                    offset = emit_store(field, builder.extract_value(value, j), offset)
            elif isinstance(numba_type, NUMBER):
                number = context.cast(builder, value, numba_type, types.float64)
                builder.store(number, builder.gep(vector.data, [offset]))
                return builder.add(offset, WORD(1))
            elif _is_float_array(numba_type):
                return _emit_array_copy(context, builder, numba_type, value, vector, offset)
            return offset

        emit_store(arguments[0], values[0], values[2])
        return context.get_dummy_value()

    return types.none, emit


def _emit_array_copy(
    context: Any, builder: Any, numba_type: Any, value: Any, vector: Any, offset: Any
) -> Any:
    array = context.make_array(numba_type)(context, builder, value)
    end = builder.add(offset, array.nitems)
    is_in_bounds = builder.icmp_signed("<=", end, vector.nitems)
    emit_check(
        context, builder, is_in_bounds, ValueError, "An array changed its shape between calls."
    )
    target = builder.gep(vector.data, [offset])
    shape = cgutils.unpack_tuple(builder, array.shape)
    is_in_place = builder.icmp_unsigned("==", target, array.data)
    with (
        builder.if_then(builder.not_(is_in_place)),
        cgutils.loop_nest(builder, shape, WORD) as index,
    ):
        position = WORD(0)
        for extent, j in zip(shape, index, strict=True):
            position = builder.add(builder.mul(position, extent), j)
        source = cgutils.get_item_pointer(context, builder, numba_type, array, index)
        builder.store(builder.load(source), builder.gep(target, [position]))
    return end


def _resolve_unpack(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    _check_packable(*arguments[:2])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        owner = builder.extract_value(values[1], OWNER)
        pointer = builder.gep(builder.extract_value(values[1], DATA), [values[2]])

        def emit_load(numba_type: Any, value: Any) -> Any:
            nonlocal pointer
            if isinstance(numba_type, Struct):
                fields = enumerate(numba_type.fields.values())
                members = [emit_load(field, builder.extract_value(value, j)) for j, field in fields]
                return build_aggregate(context, builder, numba_type, members)
            if isinstance(numba_type, NUMBER):
                value = context.cast(builder, builder.load(pointer), types.float64, numba_type)
                pointer = builder.gep(pointer, [WORD(1)])
            elif _is_float_array(numba_type):
                value = build_array_view(
                    builder, numba_type, pointer, extract_shape(builder, value), owner
                )
                pointer = builder.gep(pointer, [builder.extract_value(value, SIZE)])
            return value

        return impl_ret_borrowed(context, builder, arguments[0], emit_load(arguments[0], values[0]))

    return arguments[0], emit


def _emit_multiply_add(context: Any, builder: Any, values: list[Any]) -> Any:
    function_type = ir.FunctionType(DOUBLE, [DOUBLE] * 3)
    return builder.call(
        builder.module.declare_intrinsic("llvm.fmuladd", [DOUBLE], function_type), values
    )


def _emit_polynomial(builder: Any, coefficients: list[float], x: Any) -> Any:
    """By Estrin's scheme, which shortens the dependency chain. The constant term comes first."""
    terms = [DOUBLE(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        unpaired = terms[len(terms) // 2 * 2 :]
        terms = [_emit_multiply_add(None, builder, [high, x, low]) for low, high in pairs]
        terms, x = terms + unpaired, builder.fmul(x, x)
    return terms[0]


def _emit_exp_vectorized(context: Any, builder: Any, values: list[Any]) -> Any:
    """exp(x) = 2ᵏ exp(r) with |r| ≤ log(2)/2, where 13 Taylor terms reach double precision."""
    fma = functools.partial(_emit_multiply_add, context, builder)
    (x,) = values
    underflows = builder.fcmp_unordered("<", x, DOUBLE(-700))
    x = builder.select(underflows, DOUBLE(0), x)
    x = builder.select(builder.fcmp_ordered(">", x, DOUBLE(700)), DOUBLE(700), x)
    rounding_constant = DOUBLE(1.5 * 2**52)  # Adding it leaves the nearest integer in the low bits.
    shifted = fma([x, DOUBLE(1 / math.log(2)), rounding_constant])
    k = builder.fsub(shifted, rounding_constant)
    r = fma([k, DOUBLE(-6.93147180369123816490e-01), x])
    r = fma([k, DOUBLE(-1.90821492927058770002e-10), r])
    series = _emit_polynomial(builder, [1 / math.factorial(order) for order in range(13)], r)
    exponent = builder.shl(builder.add(builder.bitcast(shifted, WORD), WORD(1023)), WORD(52))
    result = builder.fmul(series, builder.bitcast(exponent, DOUBLE))
    return builder.select(underflows, DOUBLE(0), result)


def _emit_log_vectorized(context: Any, builder: Any, values: list[Any]) -> Any:
    """log(x) = k log(2) + 2 atanh(s), where x = 2ᵏ m, √½ ≤ m < √2 and s = (m - 1) / (m + 1)."""
    fma = functools.partial(_emit_multiply_add, context, builder)
    (x,) = values
    is_subnormal = builder.fcmp_ordered("<", x, DOUBLE(2.0**-1022))
    scaled = builder.select(is_subnormal, builder.fmul(x, DOUBLE(2.0**54)), x)
    root_half_bits, one_bits = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
    bits = builder.add(builder.bitcast(scaled, WORD), WORD(one_bits - root_half_bits))
    mantissa = builder.add(builder.and_(bits, WORD(2**52 - 1)), WORD(root_half_bits))
    # The exponent becomes the low bits of 2⁵², since AVX2 cannot convert 64-bit integers.
    biased = builder.or_(builder.lshr(bits, WORD(52)), WORD(0x4330000000000000))
    bias = builder.select(is_subnormal, DOUBLE(2.0**52 + 1077), DOUBLE(2.0**52 + 1023))
    k, m = builder.fsub(builder.bitcast(biased, DOUBLE), bias), builder.bitcast(mantissa, DOUBLE)
    s = builder.fdiv(builder.fsub(m, DOUBLE(1)), builder.fadd(m, DOUBLE(1)))
    series = _emit_polynomial(builder, [2 / (2 * j + 1) for j in range(10)], builder.fmul(s, s))
    result = fma([k, DOUBLE(math.log(2)), builder.fmul(s, series)])
    result = builder.select(builder.fcmp_ordered("<", x, DOUBLE(math.inf)), result, x)
    is_zero = builder.fcmp_ordered("==", x, DOUBLE(0))
    undefined = builder.select(is_zero, DOUBLE(-math.inf), DOUBLE(math.nan))
    return builder.select(builder.fcmp_ordered(">", x, DOUBLE(0)), result, undefined)


def _emit_hash_to_uniform(context: Any, builder: Any, values: list[Any]) -> Any:
    increment, first_multiplier, second_multiplier = map(WORD, primitives.SPLITMIX_CONSTANTS)
    z = builder.add(values[0], builder.mul(builder.add(values[1], WORD(1)), increment))
    z = builder.mul(builder.xor(z, builder.lshr(z, WORD(30))), first_multiplier)
    z = builder.mul(builder.xor(z, builder.lshr(z, WORD(27))), second_multiplier)
    z = builder.lshr(builder.xor(z, builder.lshr(z, WORD(31))), WORD(12))
    return builder.fmul(builder.fadd(builder.sitofp(z, DOUBLE), DOUBLE(0.5)), DOUBLE(2.0**-52))


def _emit_native_call(context: Any, builder: Any, values: list[Any]) -> Any:
    """Return the status."""
    convention = context.call_conv
    pointer = convention.get_function_type(types.none, [types.voidptr]).as_pointer()
    function, argument = builder.inttoptr(values[0], pointer), builder.inttoptr(values[1], POINTER)
    status, _ = convention.call_function(builder, function, types.none, [types.voidptr], [argument])
    return status


def _emit_call_address(context: Any, builder: Any, values: list[Any]) -> Any:
    return _emit_native_call(context, builder, values).is_error


def _emit_run_address(context: Any, builder: Any, values: list[Any]) -> Any:
    status = _emit_native_call(context, builder, values)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return context.get_dummy_value()


def _resolve_next_random(slot: int, result: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    """Call the function at index `slot` of NumPy's `bitgen_t` with the state at index 0."""

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        function_type = ir.FunctionType(context.get_value_type(result), [POINTER])
        function = load_word(builder, values[0], slot, function_type.as_pointer())
        return builder.call(function, [load_word(builder, values[0], 0, POINTER)])

    return result, emit


def _make_fixed_resolver(result: Any, parameters: list[Any], body: Emit) -> Resolver:
    def resolve(arguments: Any, keywords: Any) -> tuple[Any, Emit]:
        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            casts = zip(values, arguments, parameters, strict=True)
            return body(context, builder, [context.cast(builder, *cast) for cast in casts])

        return result, emit

    return resolve


RESOLVERS: dict[Any, Resolver] = {
    attrs.evolve: _resolve_evolve,
    primitives.named: _resolve_named,
    primitives.replace_fields: _resolve_replace_fields,
    primitives.pack: _resolve_pack,
    primitives.unpack: _resolve_unpack,
    primitives.multiply_add: _make_fixed_resolver(
        types.float64, [types.float64] * 3, _emit_multiply_add
    ),
    primitives.exp_vectorized: _make_fixed_resolver(
        types.float64, [types.float64], _emit_exp_vectorized
    ),
    primitives.log_vectorized: _make_fixed_resolver(
        types.float64, [types.float64], _emit_log_vectorized
    ),
    primitives.add_reassociated: _make_fixed_resolver(
        types.float64,
        [types.float64] * 2,
        lambda _, builder, values: builder.fadd(*values, flags=["reassoc", "contract"]),
    ),
    primitives.select_float: _make_fixed_resolver(
        types.float64,
        [types.boolean, types.float64, types.float64],
        lambda _, builder, values: builder.select(*values),
    ),
    primitives.hash_to_uniform: _make_fixed_resolver(
        types.float64, [types.int64] * 2, _emit_hash_to_uniform
    ),
    primitives.call_address: _make_fixed_resolver(
        types.boolean, [types.int64] * 2, _emit_call_address
    ),
    primitives.run_address: lambda arguments, keywords: (types.none, _emit_run_address),
    # The random bit functions of numba's normal sampler.
    next_uint64: functools.partial(_resolve_next_random, 1, types.uint64),
    next_double: functools.partial(_resolve_next_random, 3, types.float64),
}
