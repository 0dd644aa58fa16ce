"""Extends numba's type inference to plain functions, attrs classes and their attributes."""

import enum
import functools
import inspect
import math
import operator
from typing import Any

import attrs
import numpy as np
from numba import types
from numba.core import dispatcher, errors, typing
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import signature

from gibbskit.compiler import primitives
from gibbskit.compiler.digest import is_library
from gibbskit.compiler.fortran import call_fortran
from gibbskit.compiler.translation import inheritance, intrinsics, numerics, samplers, visibility
from gibbskit.compiler.translation.datatypes import (
    NUMBER,
    OPAQUE_TYPE,
    OPERATORS,
    POINTER,
    WORD,
    Callee,
    Emit,
    Reference,
    Struct,
    emit_check,
    get_numba_type,
    is_gibbskit_type,
    load_value,
    load_word,
    offset_pointer,
)
from gibbskit.compiler.translation.fast_paths import find_fast_path
from gibbskit.compiler.translation.fortran import resolve_fortran_call
from gibbskit.compiler.translation.functions import resolve_function


class _TypingContext(typing.Context):
    """A private typing context, so that other users of numba are unaffected."""

    def init(self) -> None:
        self._signatures: dict[Any, Any] = {}
        self._visible_registries: dict[Any, Any] = {}
        self._loaders: dict[Any, Any] = {}

    def install_registry(self, registry: Any) -> None:
        """Install numba's own declarations, and no third-party extension."""
        visible = self._visible_registries.setdefault(registry, typing.templates.Registry())
        loader = self._loaders.setdefault(registry, typing.templates.RegistryLoader(registry))
        for name in "functions", "attributes":
            templates = loader.new_registrations(name)
            getattr(visible, name).extend(filter(visibility.is_builtin_template, templates))
        for value, numba_type in loader.new_registrations("globals"):
            if all(map(visibility.is_builtin_template, getattr(numba_type, "templates", ()))):
                visible.globals.append((value, numba_type))
        super().install_registry(visible)

    def resolve_value_type(self, val: Any) -> Any:
        source = val
        if isinstance(val, dispatcher.Dispatcher):  # Its own machine code may hold stale globals.
            val = val.py_func
        if inspect.isfunction(val) and is_library(val) and val.__module__ == "scipy.special":
            val = inspect.unwrap(val)  # SCIPY_ARRAY_API=1 wraps each ufunc in a function.
        if isinstance(val, inheritance.SuperProxy):
            return Callee(val, val.resolve_call)
        if callable(val) and val.__hash__ is not None:
            if val in intrinsics.RESOLVERS:
                return Callee(val, intrinsics.RESOLVERS[val])
            if val is call_fortran:
                return Callee(val, resolve_fortran_call)
            if val is primitives.add_fields:
                return Callee(val, functools.partial(intrinsics.resolve_add_fields, self))
            if val is math.lgamma:  # The C library's writes to a global, which slows threads down.
                return Callee(val, functools.partial(numerics.resolve_special, "gammaln", self))
            if isinstance(val, np.ufunc) and getattr(np, val.__name__, None) is not val:
                return Callee(val, functools.partial(numerics.resolve_special, val.__name__, self))
        if inspect.isfunction(val) and not is_library(val):
            return Callee(source, functools.partial(resolve_function, val, self))
        if inspect.isclass(val) and (attrs.has(val) or _is_namespace(val)):
            return Callee(val, functools.partial(intrinsics.resolve_constructor, val))
        numba_type = super().resolve_value_type(val)
        if numba_type is not None and not visibility.is_digested_type(numba_type):
            raise ValueError(f"A constant of type {type(val).__name__} is not supported.")
        return numba_type

    def resolve_getattr(self, typ: Any, attr: str) -> Any:
        if isinstance(typ, types.Module):
            visibility.check_module_attribute(typ.pymod, attr)
        return (
            self.resolve_attribute(typ, attr)[0]
            if is_gibbskit_type(typ)
            else super().resolve_getattr(typ, attr)
        )

    def resolve_function_type(self, func: Any, args: Any, kws: Any) -> Any:
        if isinstance(func, Callee):
            return func.get_call_type(self, args, kws)
        key = func.typing_key if isinstance(func, types.Function) else func
        if key in (getattr, hasattr) and (
            is_gibbskit_type(args[0]) or isinstance(args[0], types.Module)
        ):
            raise errors.TypingError(f"{key.__name__} is not supported: write `owner.name`.")
        if key in OPERATORS and args and is_gibbskit_type(args[0]):
            method = self.resolve_attribute(args[0], OPERATORS[key])[0]
            return signature(method.resolve(args[1:], {})[0], *args)
        if key in (operator.pow, operator.ipow) and _may_have_negative_exponent(*args):
            return signature(types.float64, types.float64, types.float64)
        if key is type and args and isinstance(args[0], Struct):
            return signature(self.resolve_value_type(args[0].cls), *args)
        if not kws and (fast_path := find_fast_path(key, args)):
            return signature(fast_path[0], *args)
        if kws or not all(isinstance(value_type, NUMBER) for value_type in args):
            return super().resolve_function_type(func, args, kws)
        # Type inference repeats these queries, and numba would rank every overload each time.
        if (func, *args) not in self._signatures:
            self._signatures[func, *args] = super().resolve_function_type(func, args, kws)
        return self._signatures[func, *args]

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        if is_gibbskit_type(target) or find_fast_path(operator.setitem, (target, index, value)):
            return self.resolve_function_type(operator.setitem, (target, index, value), {})
        return super().resolve_setitem(target, index, value)

    def resolve_attribute(self, owner: Any, name: str) -> tuple[Any, Emit]:
        """The type of an attribute, and code that gets it from its owner."""
        if isinstance(owner, Callee) and isinstance(owner.source, inheritance.SuperProxy):
            return self._resolve_member(
                owner.receiver, owner.source.get_remaining_mro(owner.receiver.cls), name
            )
        if isinstance(owner, Callee):
            return self._resolve_constant(
                visibility.get_callable_attribute(owner.source, name), name
            )
        if isinstance(owner, Reference) and owner.descriptor.tag != "object":
            resolve = (
                samplers.resolve_sampler if owner.descriptor.tag == "rng" else _resolve_list_method
            )
            return Callee(name, functools.partial(resolve, name, self), owner), _emit_identity(
                owner
            )
        if name in (owner.fields if isinstance(owner, Struct) else dict(owner.descriptor.members)):
            return self._resolve_field(owner, name)
        if name == "__class__":
            return self._resolve_constant(owner.cls, name)
        return self._resolve_member(owner, owner.cls.__mro__, name)

    def _resolve_member(self, owner: Any, bases: tuple[type, ...], name: str) -> tuple[Any, Emit]:
        member = next((vars(base)[name] for base in bases if name in vars(base)), NotImplemented)
        if isinstance(member, property):
            return resolve_function(member.fget, self, (owner,), {})
        if inspect.isfunction(member):
            method = functools.partial(resolve_function, member, self)
            return Callee(member, method, owner), _emit_identity(owner)
        return self._resolve_constant(
            member.__func__ if isinstance(member, staticmethod) else member, name
        )

    def _resolve_field(self, owner: Any, name: str) -> tuple[Any, Emit]:
        if isinstance(owner, Struct):
            value_type, position = owner.fields[name], list(owner.fields).index(name)

            def emit(context: Any, builder: Any, values: list[Any]) -> Any:
                value = builder.extract_value(values[0], position)
                return impl_ret_borrowed(context, builder, value_type, value)
        else:
            members = dict(owner.descriptor.members)
            preceding = list(members.values())[: list(members).index(name)]
            value_type, position = (
                get_numba_type(members[name], self),
                sum(member.word_count for member in preceding),
            )

            def emit(context: Any, builder: Any, values: list[Any]) -> Any:
                pointer = offset_pointer(builder, values[0], position)
                return load_value(context, builder, members[name], value_type, pointer)

        return value_type, emit

    def _resolve_constant(self, value: Any, name: str) -> tuple[Any, Emit]:
        try:
            value_type = self.resolve_value_type(value)
        except (ValueError, errors.NumbaError):
            value_type = OPAQUE_TYPE
        if value_type is OPAQUE_TYPE:
            raise errors.TypingError(f"'{name}' is not a number, an array or a method.")
        return value_type, lambda context, builder, _: context.get_constant_generic(
            builder, value_type, value
        )


def _is_namespace(cls: type) -> bool:
    """Whether a class that numba cannot construct may provide static methods and constants."""
    return not is_library(cls) and not issubclass(cls, tuple | BaseException | enum.Enum)


def _may_have_negative_exponent(base: Any, power: Any) -> bool:
    """numba would round a negative power of an integer to 0."""
    is_non_negative_literal = isinstance(power, types.IntegerLiteral) and power.literal_value >= 0
    return (
        isinstance(base, types.Integer)
        and isinstance(power, types.Integer)
        and not is_non_negative_literal
    )


def _emit_identity(value_type: Any) -> Emit:
    return lambda context, builder, values: impl_ret_borrowed(
        context, builder, value_type, values[0]
    )


def _resolve_list_method(
    name: str, context: Any, arguments: Any, keywords: Any
) -> tuple[Any, Emit]:
    if name == "__len__":
        return types.int64, lambda _, builder, values: load_word(builder, values[0], 1, WORD)
    if name != "__getitem__" or arguments[1] != types.int64:
        raise errors.TypingError("A list supports only len() and an integer index.")
    item = arguments[0].descriptor.members[0][1]
    item_type = get_numba_type(item, context)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        items, index = values
        length = load_word(builder, items, 1, WORD)
        negative = builder.icmp_signed("<", index, WORD(0))
        index = builder.select(negative, builder.add(index, length), index)
        emit_check(context, builder, builder.icmp_unsigned("<", index, length), IndexError)
        data = load_word(builder, items, 0, POINTER)
        pointer = offset_pointer(builder, data, builder.mul(index, WORD(item.word_count)))
        return load_value(context, builder, item, item_type, pointer)

    return item_type, emit


TYPING_CONTEXT = _TypingContext()
