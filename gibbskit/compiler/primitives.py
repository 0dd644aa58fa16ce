"""Python implementations of the compiler's intrinsics."""

import copy
import ctypes
import types
from collections.abc import Iterator
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

T = TypeVar("T")

# numba's calling convention: status = function(&result, &exception, argument).
NativeFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
SPLITMIX_CONSTANTS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


class PassedByReference:
    """Base of objects constructed only in Python, which compiled code can pass by address."""

    __slots__ = ()


class Named(types.SimpleNamespace):
    """Numbers and arrays, read as attributes. Created by `named`."""


def named(**quantities: Any) -> Named:
    """Bundle named quantities, as in `named(count=1, total=y)`. Numbers become floats."""
    return Named(**{name: _convert_to_float(quantities[name]) for name in sorted(quantities)})


def _convert_to_float(value: Any) -> Any:
    """A symbolic array, with which a function is being traced, stays as it is."""
    return value if isinstance(value, NDArrayOperatorsMixin) else np.asarray(value, float)[()]


def add_fields(total: Named, other: Named, weight: float) -> Named:
    """`total + weight * other`, field by field."""
    if vars(total).keys() != vars(other).keys():
        raise TypeError(f"Cannot add {other} to {total}: their field names differ.")
    return named(**{name: x + weight * getattr(other, name) for name, x in vars(total).items()})


def replace_fields(item: T, /, **changes: Any) -> T:
    """A copy of a frozen object with some fields changed, without running its validators."""
    result = copy.copy(item)
    for name, value in changes.items():
        object.__setattr__(result, name, value)
    return result


def get_fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Named):
        return vars(item)
    return {field.name: getattr(item, field.name) for field in attrs.fields(type(item))}


def _has_fields(item: Any) -> bool:
    return isinstance(item, Named) or attrs.has(type(item))


def _is_packable(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.dtype == np.float64
    return isinstance(item, float | int | np.number | np.bool_)


def _iterate_leaves(item: Any) -> Iterator[Any]:
    if _has_fields(item):
        for value in get_fields(item).values():
            yield from _iterate_leaves(value)
    elif _is_packable(item):
        yield item


def compute_packed_size(item: Any) -> int:
    """The number of floats that `pack` writes."""
    return sum(np.size(leaf) for leaf in _iterate_leaves(item))


def pack(item: Any, vector: np.ndarray, offset: int) -> None:
    """Write the numbers and float arrays in `item` to `vector`, starting at `offset`."""
    for leaf in _iterate_leaves(item):
        if isinstance(leaf, np.ndarray):
            vector[offset : offset + leaf.size] = leaf.ravel()
            offset += leaf.size
        else:
            vector[offset] = leaf
            offset += 1


def unpack(template: T, vector: np.ndarray, offset: int) -> T:
    """Invert `pack`: an object shaped like `template`, whose arrays are views of `vector`."""

    def read_item(item: Any) -> Any:
        nonlocal offset
        if _has_fields(item):
            values = {name: read_item(value) for name, value in get_fields(item).items()}
            return Named(**values) if isinstance(item, Named) else replace_fields(item, **values)
        if not _is_packable(item):
            return item
        if isinstance(item, np.ndarray):
            offset += item.size
            return vector[offset - item.size : offset].reshape(item.shape)
        offset += 1
        return vector[offset - 1] if isinstance(item, float) else type(item)(vector[offset - 1])

    return read_item(template)


def multiply_add(a: float, b: float, c: float) -> float:
    """a · b + c, which compiled code may fuse into one instruction with one rounding."""
    return a * b + c


def exp_vectorized(x: float) -> float:
    """exp(x) in a form that vectorizes: 0 for NaN or below -700, and capped at 700."""
    return np.exp(min(x, 700)) if x >= -700 else np.float64(0)


def log_vectorized(x: float) -> float:
    """log(x) in a form that vectorizes."""
    return np.log(x)


def add_reassociated(total: float, term: float) -> float:
    """total + term. Compiled code may reorder a chain of these, so that a sum vectorizes."""
    return total + term


def select_float(condition: bool, if_true: float, if_false: float) -> float:
    """One of two numbers, without a branch."""
    return np.float64(if_true if condition else if_false)


def hash_to_uniform(key: int, position: int) -> float:
    """Entry `position` of the SplitMix64 stream `key`, in (0, 1): a counter-based generator."""
    increment, first_multiplier, second_multiplier = SPLITMIX_CONSTANTS
    z = (int(key) + (int(position) + 1) * increment) % 2**64
    z = (z ^ z >> 30) * first_multiplier % 2**64
    z = (z ^ z >> 27) * second_multiplier % 2**64
    return (((z ^ z >> 31) >> 12) + 0.5) * 2.0**-52


def advance_key(key: int, positions: int) -> int:
    """The key of the `hash_to_uniform` stream `positions` entries after that of `key`."""
    return (int(key) + positions * SPLITMIX_CONSTANTS[0] + 2**63) % 2**64 - 2**63


def call_address(function: int, argument: int) -> bool:
    """Run the compiled `Call` with these `addresses`; True if it raised."""
    result, exception = ctypes.c_void_p(), ctypes.c_void_p()
    native = NativeFunction(int(function))
    return native(ctypes.byref(result), ctypes.byref(exception), int(argument)) not in (0, -2)


def run_address(function: int, argument: int, owner: Any) -> None:
    """Like `call_address`, but exceptions propagate. Interpreted, it interprets `owner.call`."""
    owner.call.function(*owner.call.arguments)
