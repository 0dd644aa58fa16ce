"""Computes type descriptors of Python objects, and serializes the objects as 8-byte words."""

import inspect
import struct
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from gibbskit.compiler.primitives import Named, get_fields, replace_fields


class TypeDescriptor(NamedTuple):
    """The static type of a value in compiled code. It excludes array shapes and numeric values."""

    tag: str
    detail: Any = None
    members: tuple[tuple[str, "TypeDescriptor"], ...] = ()

    @property
    def word_count(self) -> int:
        if self.tag == "array":
            return 1 + self.detail[1]
        if self.tag == "list":
            return 2
        if self.tag in ("object", "tuple"):
            return sum(member.word_count for _, member in self.members)
        return int(self.tag in ("float", "int", "bool", "rng"))


OPAQUE = TypeDescriptor("opaque")


def is_float_field(field: "attrs.Attribute[Any]") -> bool:
    """Whether `field` is annotated as `float`, optionally in a union with `None` or `Any`."""
    if isinstance(field.type, str):
        return {*field.type.replace(" ", "").split("|")} - {"None", "Any"} == {"float"}
    return field.type in (float, float | None, float | Any, float | Any | None)


def computes_fields(cls: type) -> bool:
    """Whether constructing `cls` may do more than validate and store its arguments.

    Compiled code can only store them, so it must not construct such objects.
    """
    hooks = [cls.__init__, getattr(cls, "__attrs_post_init__", None)]  # type: ignore[misc]
    fields = attrs.fields(cls)
    return any(not field.init and field.default is not None for field in fields) or not all(
        map(_is_validation_only, hooks + [field.converter for field in fields])
    )


def _is_validation_only(hook: Any) -> bool:
    if inspect.isfunction(hook):
        return is_gibbskit_function(hook) or hook.__code__.co_filename.startswith(
            "<attrs generated"
        )
    return hook in (None, float, np.float64, np.array, np.asarray)


def is_gibbskit_function(function: types.FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] == "gibbskit"


def get_replace_function(cls: type) -> Callable[..., Any]:
    """The fastest function that correctly replaces fields of an instance of `cls`."""
    return attrs.evolve if computes_fields(cls) else replace_fields


class SerializedValue:
    """A value serialized as words. Retains every object whose address they contain."""

    def __init__(self, value: Any) -> None:
        self._references: list[Any] = [value]
        words: list[int] = []
        self.descriptor = self._write_value(value, words)
        self.address = self._retain_array(np.array([*words, 0], np.int64))

    def _retain_array(self, array: np.ndarray) -> int:
        self._references.append(array)
        return array.__array_interface__["data"][0]

    def _write_value(self, value: Any, words: list[int]) -> TypeDescriptor:
        if isinstance(value, float | np.floating):
            words += struct.unpack("q", struct.pack("d", value))
            return TypeDescriptor("float")
        if isinstance(value, int | np.integer | np.bool_):
            words.append(int(value))
            return TypeDescriptor("bool" if isinstance(value, bool | np.bool_) else "int")
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.dtype.isnative:
            array = value if value.flags.c_contiguous else np.ascontiguousarray(value)
            words += self._retain_array(array), *array.shape
            return TypeDescriptor("array", (array.dtype.name, array.ndim))
        if isinstance(value, np.random.Generator):
            words.append(value.bit_generator.ctypes.bit_generator.value)
            return TypeDescriptor("rng")
        if value is None or inspect.isfunction(value):
            return TypeDescriptor("constant", value)
        if type(value) is tuple:
            return TypeDescriptor(
                "tuple", None, tuple(("", self._write_value(item, words)) for item in value)
            )
        if isinstance(value, list):
            return self._write_list(value, words)
        if isinstance(value, Named) or attrs.has(type(value)):
            return self._write_object(value, words)
        return OPAQUE

    def _write_list(self, items: list[Any], words: list[int]) -> TypeDescriptor:
        block: list[int] = []
        descriptors = {self._write_value(item, block) for item in items}
        if len(descriptors) != 1:
            return OPAQUE
        words += self._retain_array(np.array(block, np.int64)), len(items)
        return TypeDescriptor("list", None, (("", descriptors.pop()),))

    def _write_object(self, value: Any, words: list[int]) -> TypeDescriptor:
        fields = dict(get_fields(value))
        declared_fields = () if isinstance(value, Named) else attrs.fields(type(value))
        for field in declared_fields:
            if not field.metadata.get("compiled", True):
                fields[field.name] = NotImplemented
            elif is_float_field(field) and isinstance(fields[field.name], int | np.integer):
                fields[field.name] = float(fields[field.name])
        for name in getattr(value, "__dict__", ()):
            # Compiled code would otherwise read the class's value in place of this one.
            if name not in fields and hasattr(type(value), name):
                fields[name] = NotImplemented
        members = tuple((name, self._write_value(item, words)) for name, item in fields.items())
        return TypeDescriptor("object", type(value), members)
