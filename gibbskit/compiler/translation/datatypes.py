"""numba types for serialized Python objects, and the code that loads them from memory."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.imputils import lower_constant
from numba.core.typing import signature
from numba.extending import models, register_model
from numba.np.numpy_support import as_dtype

from gibbskit.compiler.layout import TypeDescriptor
from gibbskit.compiler.primitives import PassedByReference

WORD, DOUBLE, POINTER = ir.IntType(64), ir.DoubleType(), cgutils.voidptr_t
OWNER, _, SIZE, _, DATA, SHAPE, STRIDES = range(7)  # The members of numba's arrays.
NUMBER = types.Integer | types.Float | types.Boolean
OPERATORS = {operator.getitem: "__getitem__", operator.setitem: "__setitem__", len: "__len__"}
Emit = Callable[[Any, Any, list[Any]], Any]
Resolver = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, Emit]]


class _KeyedType(types.Type):
    """Compared by key. The name stays short, since every function's symbol repeats it."""

    def __init__(self, label: str, *key: Any) -> None:
        self._key, self._hash = key, hash(key)
        super().__init__(f"{label}#{self._hash % 16**8:x}")

    @property
    def key(self) -> Any:
        return self._key

    def __hash__(self) -> int:
        return self._hash


class Reference(_KeyedType):
    """The address of a `PassedByReference` object, a list or a random generator."""

    def __init__(self, descriptor: TypeDescriptor) -> None:
        self.descriptor, self.cls = descriptor, descriptor.detail
        super().__init__(getattr(self.cls, "__name__", descriptor.tag), descriptor)


class Struct(_KeyedType):
    """An object held by value, which compiled code can also construct."""

    def __init__(self, cls: type, fields: dict[str, Any]) -> None:
        self.cls, self.fields = cls, fields
        super().__init__(cls.__name__, cls, tuple(fields.items()))


class Callee(_KeyedType, types.Callable):
    """A callable that gibbskit compiles itself. A method's value is that of its `receiver`.

    `resolve(argument types, keyword types)` gives the result's type and a function that emits
    the call from the values in that order, the receiver first.
    """

    def __init__(self, source: Any, resolve: Resolver, receiver: Any = None) -> None:
        self.source, self._resolve, self.receiver = source, resolve, receiver
        super().__init__(getattr(source, "__name__", "callee"), source, receiver)

    def resolve(self, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
        receivers = () if self.receiver is None else (self.receiver,)
        keywords = {
            name: types.unliteral(numba_type) for name, numba_type in dict(keywords).items()
        }
        return self._resolve((*receivers, *map(types.unliteral, arguments)), keywords)

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return signature(self.resolve(args, kws)[0], *args, *dict(kws).values())

    def get_call_signatures(self) -> Any:
        return (), False

    def get_impl_key(self, sig: Any) -> Any:
        return self


OPAQUE_TYPE = types.Opaque("a Python object")
register_model(Reference)(models.OpaqueModel)


@register_model(Struct)
class _StructModel(models.StructModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        members = [
            (f"field{j}", member_type) for j, member_type in enumerate(struct.fields.values())
        ]
        super().__init__(manager, struct, members)


@register_model(Callee)
def _get_callee_model(manager: Any, callee: Callee) -> Any:
    return manager[OPAQUE_TYPE if callee.receiver is None else callee.receiver]


@lower_constant(Callee)
def _lower_callee_constant(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    return context.get_dummy_value()


def is_gibbskit_type(numba_type: Any) -> bool:
    return isinstance(numba_type, Reference | Struct | Callee)


def get_numba_type(descriptor: TypeDescriptor, typing: Any) -> Any:
    if descriptor.tag == "array":
        return types.Array(from_dtype(np.dtype(descriptor.detail[0])), descriptor.detail[1], "C")
    if descriptor.tag == "constant":
        return typing.resolve_value_type(descriptor.detail)
    if descriptor.tag == "tuple":
        return types.Tuple([get_numba_type(member, typing) for _, member in descriptor.members])
    if descriptor.tag == "object" and not issubclass(descriptor.detail, PassedByReference):
        return Struct(
            descriptor.detail,
            {name: get_numba_type(member, typing) for name, member in descriptor.members},
        )
    if descriptor.tag in ("object", "list", "rng"):
        return Reference(descriptor)
    scalar_types = {"float": types.float64, "int": types.int64, "bool": types.boolean}
    return scalar_types.get(descriptor.tag, OPAQUE_TYPE)


def emit_check(context: Any, builder: Any, condition: Any, error: type, *message: str) -> None:
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        context.call_conv.return_user_exc(builder, error, message)


def load_word(builder: Any, pointer: Any, word_index: int, target_type: Any) -> Any:
    value = builder.load(
        builder.bitcast(offset_pointer(builder, pointer, word_index), target_type.as_pointer())
    )
    # The words never change during a call, so LLVM may move their loads out of loops.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def offset_pointer(builder: Any, pointer: Any, words: Any) -> Any:
    if isinstance(words, int):
        return builder.gep(pointer, [WORD(8 * words)], inbounds=True) if words else pointer
    return builder.gep(pointer, [builder.mul(words, WORD(8))], inbounds=True)


def build_aggregate(context: Any, builder: Any, numba_type: Any, values: list[Any]) -> Any:
    result = context.get_value_type(numba_type)(ir.Undefined)
    for j, value in enumerate(values):
        result = builder.insert_value(result, value, j)
    return result


def extract_shape(builder: Any, array: Any) -> list[Any]:
    axes = range(array.type.elements[SHAPE].count)
    return [builder.extract_value(array, [SHAPE, axis]) for axis in axes]


def build_array_view(builder: Any, numba_type: Any, data: Any, shape: list[Any], owner: Any) -> Any:
    """A C-contiguous array. The reference count of `owner`, if any, is not incremented."""
    layout = default_manager[numba_type].get_value_type()
    itemsize = WORD(as_dtype(numba_type.dtype).itemsize)
    array = layout([None, None, WORD(1), itemsize, None, None, None])
    array = builder.insert_value(array, builder.bitcast(data, layout.elements[DATA]), DATA)
    if owner is not None:
        array = builder.insert_value(array, owner, OWNER)
    size = None
    for axis, extent in reversed(list(enumerate(shape))):
        stride = builder.mul(size, itemsize) if size else itemsize
        array = builder.insert_value(array, extent, [SHAPE, axis])
        array = builder.insert_value(array, stride, [STRIDES, axis])
        size = builder.mul(size, extent) if size else extent
    return builder.insert_value(array, size, SIZE) if size else array


def load_value(
    context: Any, builder: Any, descriptor: TypeDescriptor, target_type: Any, pointer: Any
) -> Any:
    """Load the value at `pointer`. Python retains its arrays, so they have no reference count."""
    if descriptor.tag == "array":
        shape = [load_word(builder, pointer, 1 + axis, WORD) for axis in range(target_type.ndim)]
        data = load_word(builder, pointer, 0, POINTER)
        return build_array_view(builder, target_type, data, shape, None)
    if isinstance(target_type, Reference):
        return load_word(builder, pointer, 0, POINTER) if descriptor.tag == "rng" else pointer
    if descriptor.tag in ("object", "tuple"):
        values = []
        member_types = target_type.fields.values() if descriptor.tag == "object" else target_type
        for (_, member), member_type in zip(descriptor.members, member_types, strict=True):
            values.append(load_value(context, builder, member, member_type, pointer))
            pointer = offset_pointer(builder, pointer, member.word_count)
        return build_aggregate(context, builder, target_type, values)
    if not descriptor.word_count:
        return context.get_dummy_value()
    word = load_word(builder, pointer, 0, DOUBLE if descriptor.tag == "float" else WORD)
    return builder.trunc(word, ir.IntType(1)) if descriptor.tag == "bool" else word
