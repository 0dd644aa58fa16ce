"""Restricts compiled code to the values that `compiler.digest` covers.

Anything else raises `TypingError`, so the code runs as Python and is never cached.
"""

import inspect
from typing import Any, cast

from numba import types
from numba.core import dispatcher, errors

from gibbskit.compiler.digest import get_cell_contents, is_library

# Function pointers, typed containers and other extension types hold state that no digest can read.
_DIGESTED_TYPES = (
    types.Array,
    types.Boolean,
    types.Bytes,
    types.CharSeq,
    types.DType,
    types.EllipsisType,
    types.EnumClass,
    types.EnumMember,
    types.ExceptionClass,
    types.Function,
    types.Module,
    types.NamedTupleClass,
    types.NoneType,
    types.NPDatetime,
    types.NPTimedelta,
    types.Number,
    types.NumberClass,
    types.RangeType,
    types.Record,
    types.SliceType,
    types.TypeRef,
    types.UnicodeCharSeq,
    types.UnicodeType,
)
_TEMPLATE_FUNCTIONS = "_overload_func", "_definition_func", "generic"


def is_digested_type(numba_type: Any) -> bool:
    """Whether the digest determines a constant of this type."""
    if isinstance(numba_type, types.BaseTuple):
        return all(map(is_digested_type, cast(Any, numba_type)))
    if isinstance(numba_type, types.Function):
        return all(map(is_builtin_template, numba_type.templates))
    return isinstance(numba_type, _DIGESTED_TYPES)


def is_builtin_template(template: Any) -> bool:
    """Whether numba itself defines this typing template.

    An extension such as `numba.extending.overload` runs arbitrary Python to generate code.
    """
    functions = [getattr(template, name, None) for name in _TEMPLATE_FUNCTIONS]
    # `register_jitable` and `type_callable` wrap the extension in a closure of numba's own.
    cells = [
        cell for function in functions for cell in getattr(function, "__closure__", None) or ()
    ]
    functions += map(get_cell_contents, cells)
    return is_library(template) and all(map(is_library, filter(inspect.isfunction, functions)))


def get_callable_attribute(owner: Any, name: str) -> Any:
    """A stored attribute of a class or function, or `NotImplemented`. Runs no descriptor."""
    if name == "__name__":
        return getattr(owner, name, NotImplemented)
    if inspect.isclass(owner):
        members = (vars(base)[name] for base in owner.__mro__ if name in vars(base))
        member = next(members, NotImplemented)
        return member.__func__ if isinstance(member, staticmethod) else member
    if inspect.isfunction(owner) or isinstance(owner, dispatcher.Dispatcher):
        return vars(owner).get(name, NotImplemented)
    return NotImplemented


def check_module_attribute(module: Any, name: str) -> None:
    """Reject an attribute that a module computes without listing it in `__all__`."""
    is_listed = name in vars(module) or name in getattr(module, "__all__", ())
    if not is_listed and not is_library(module):
        raise errors.TypingError(f"'{name}' is not a variable of module {module.__name__}.")
