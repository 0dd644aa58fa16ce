"""Computes a cache key from every input that could change the compiled code.

A stale cache entry gives a wrong posterior, so the key is conservative. It covers every global that
the code loads, and every attribute of a reachable function, class or module whose name the code
references. `translation.visibility` prevents compiled code from reading anything else.
gibbskit's core is covered by a hash of its source, which is faster than a traversal.
"""

import builtins
import collections
import dis
import enum
import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler.layout import (
    TypeDescriptor,
    computes_fields,
    is_float_field,
    is_gibbskit_function,
)

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "numba", "attr", "attrs"}
_SCALARS = bool, int, float, complex, str, bytes
_REPR_TYPES = frozenset({*_SCALARS, range, slice, types.NotImplementedType, types.NoneType})


# Compiled code in these modules refers to no other part of gibbskit.
_CORE = [
    "compiler",
    "densities",
    "distributions",
    "expressions",
    "family",
    "family_formulas",
    "gaussian",
    "gradients",
    "hyperparameters",
    "kernel",
    "kernels",
    "mixtures",
    "numerics",
    "state",
    "variables",
]
# The core's compiled code never calls these, and a traversal of them would reach all of pandas.
_PYTHON_ONLY_NAMES = {"from_data", "from_columns"}


@functools.cache
def _hash_core() -> tuple[str, frozenset[str], frozenset[str]]:
    """A hash of the core's source, its files, and the attribute names that it references."""
    root = Path(__file__).parent.parent
    patterns = [pattern for name in _CORE for pattern in (f"{name}.py", f"{name}/**/*.py")]
    paths = sorted(path for pattern in patterns for path in root.glob(pattern))
    source = b"".join(path.read_bytes() for path in paths)
    names = {name.decode() for name in re.findall(rb"\.(?!__)(\w+)", source)}
    names -= _PYTHON_ONLY_NAMES
    return hashlib.sha256(source).hexdigest(), frozenset(map(str, paths)), frozenset(names)


def _is_core(value: Any) -> bool:
    """Whether the core's source determines `value`. It does not determine a closure's cells."""
    if not isinstance(value, types.FunctionType) or "<locals>" in value.__code__.co_qualname:
        return False
    return value.__code__.co_filename in _hash_core()[1]


def is_library(value: Any) -> bool:
    """Whether `value` comes from a library whose version identifies its code."""
    if inspect.isfunction(value):  # `functools.wraps` may have overwritten `__module__`.
        module = value.__globals__.get("__name__")
    else:
        module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return str(module).partition(".")[0] in _LIBRARIES


@functools.cache
def _analyze_code(code: types.CodeType) -> tuple[str, tuple[str, ...], frozenset[str]]:
    """A hash of the code, the globals that it loads, and all names that it references."""
    nested_results = [_analyze_code(item) for item in code.co_consts if inspect.iscode(item)]
    constants = [
        sorted(map(repr, item)) if isinstance(item, frozenset) else item
        for item in code.co_consts
        if not inspect.iscode(item)
    ]
    signature = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_flags
    body = code.co_code, code.co_names, code.co_exceptiontable, constants
    text = repr([signature, body, [code_hash for code_hash, _, _ in nested_results]])
    global_names = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
    return (
        hashlib.sha256(text.encode()).hexdigest(),
        tuple(
            dict.fromkeys(global_names + [name for _, names, _ in nested_results for name in names])
        ),
        frozenset(code.co_names).union(*(names for _, _, names in nested_results)),
    )


class _DigestBuilder:
    def __init__(self) -> None:
        self.tokens: list[Any] = [_hash_core()[0]]
        self.names = {*_hash_core()[2], "__getitem__", "__setitem__", "__len__"}
        self.namespaces: list[dict[str, Any]] = []
        self.modules: list[tuple[types.ModuleType, set[str]]] = []
        self.traversed_names: set[str] = set()  # Excludes the core's names, which no module needs.
        self.visited: dict[int, tuple[int, Any]] = {}
        self.is_constant = True
        """Whether only the core, generated code and libraries were reached."""

    def visit_value(self, value: Any) -> None:
        if type(value) in _REPR_TYPES or value is attrs.NOTHING:
            self.tokens.append(repr(value))
        elif id(value) in self.visited:
            self.tokens.append(self.visited[id(value)][0])
        elif _is_core(value) and not vars(value):
            self.tokens += value.__module__, value.__qualname__
        elif isinstance(value, TypeDescriptor):
            self.tokens += value.tag, len(value.members)
            if value.detail is not None:
                self.visit_value(value.detail)
            for name, member in value.members:
                self.tokens.append(name)
                self.visit_value(member)
        elif isinstance(value, (tuple, list)):
            self.tokens += len(value), getattr(value, "_fields", None)
            for item in value:
                self.visit_value(item)
        elif isinstance(value, (np.ndarray, np.generic)):
            self.is_constant &= isinstance(value, np.generic)
            self.tokens += str(value.dtype), value.shape, value.flags.f_contiguous
            self.tokens.append(hashlib.sha256(np.asarray(value).tobytes()).digest())
        elif isinstance(value, enum.Enum):
            self.visit_value([type(value).__name__, value.name, value.value])
        elif isinstance(value, _SCALARS):  # A subclass can override `__repr__`.
            base: Any = next(base for base in _SCALARS if isinstance(value, base))
            self.tokens.append(base.__repr__(value))
        elif isinstance(value, np.dtype):
            self.tokens.append(repr(value))
        else:
            self.visited[id(value)] = len(self.visited), value
            self._visit_code(value)

    def _visit_code(self, value: Any) -> None:
        self.tokens.append(type(value).__name__)
        is_numba_object = type(value).__module__.startswith("numba.")
        is_jitted = is_numba_object and hasattr(value, "__wrapped__")
        if (inspect.isfunction(value) or is_jitted) and vars(value):
            self.namespaces.append(dict(vars(value)))
        if _is_core(value):
            self.tokens += value.__module__, value.__qualname__
        elif isinstance(value, property):
            self.visit_value(value.fget)
        elif isinstance(value, staticmethod | classmethod | types.MethodType):
            self.visit_value(value.__func__)
        elif is_jitted:
            self.visit_value([value.__wrapped__, repr(getattr(value, "targetoptions", None))])
        elif is_numba_object:  # A type such as `numba.float32`.
            self.tokens.append(str(getattr(value, "name", "")))
        elif inspect.isfunction(value) and not is_library(value):
            self._visit_function(value)
        elif inspect.isclass(value) and (not is_library(value) or _has_constant_members(value)):
            self._visit_class(value)
        elif inspect.ismodule(value):
            self._visit_module(value)
        else:
            self.tokens += [str(getattr(value, name, "")) for name in ("__module__", "__name__")]

    def _visit_function(self, function: types.FunctionType) -> None:
        code_hash, global_names, names = _analyze_code(function.__code__)
        self.is_constant &= _is_constant_module(function.__globals__.get("__name__"))
        self.names |= names
        self.traversed_names |= names
        # The compiler checks array bounds in all code but gibbskit's own.
        self.tokens += code_hash, is_gibbskit_function(function), function.__name__
        self.visit_value([function.__defaults__, sorted((function.__kwdefaults__ or {}).items())])
        self.visit_value([get_cell_contents(cell) for cell in function.__closure__ or ()])
        scope = collections.ChainMap(function.__globals__, vars(builtins))
        self.visit_value([scope.get(name, NotImplemented) for name in global_names])

    def _visit_class(self, cls: type) -> None:
        self.tokens += [base.__name__ for base in cls.__mro__]
        self.is_constant &= _is_constant_module(cls.__module__)
        self.visit_value([getattr(cls, "_fields", None), hasattr(cls, "__attrs_init__")])
        if issubclass(cls, enum.Enum):
            self.visit_value(list(cls.__members__.items()))
        elif issubclass(cls, BaseException):  # Compiled code holds it as a pickled reference.
            self.tokens += cls.__module__, cls.__qualname__
        for base in cls.__mro__[:-1]:  # `super()` reaches overridden members too.
            self.namespaces.append(dict(vars(base)))
        self.tokens.append(attrs.has(cls) and computes_fields(cls))
        if not attrs.has(cls):
            return
        for field in attrs.fields(cls):
            self.tokens += field.name, field.alias, field.kw_only, field.init, is_float_field(field)
            self.visit_value(field.default)

    def _visit_module(self, module: types.ModuleType) -> None:
        self.tokens.append(module.__name__)
        self.is_constant &= is_library(module) or _is_constant_module(module.__name__)
        # A lazily loaded module lists names in `__all__` that it has yet to import.
        # A library's lazy names are its own submodules, which its version covers.
        lazy_names = () if is_library(module) else getattr(module, "__all__", ())
        self.modules.append((module, {*vars(module), *lazy_names}))

    def _visit_module_attribute(self, module: types.ModuleType, name: str) -> None:
        value: Any = getattr(module, name, NotImplemented)
        is_submodule = inspect.ismodule(value) and value.__name__ == f"{module.__name__}.{name}"
        if not is_submodule or not is_library(value):
            self.visit_value([module.__name__, name, value])
        elif all(value is not other for other, _ in self.modules):
            # No token, so that merely importing a library's submodule changes no digest.
            self.modules.append((value, set(vars(value))))

    def compute_hash(self) -> str:
        """Visit referenced members until the names and namespaces reach a fixed point."""
        has_changed = True
        while has_changed:
            has_changed = False
            for index, members in enumerate(self.namespaces):
                for name in sorted(self.names & members.keys()):
                    member, has_changed = members.pop(name), True
                    if not isinstance(member, types.MemberDescriptorType):  # A slot holds no value.
                        self.tokens += index, name
                        self.visit_value(member)
            for module, unvisited in self.modules:
                for name in sorted(self.traversed_names & unvisited):
                    unvisited.remove(name)
                    has_changed = True
                    self._visit_module_attribute(module, name)
        return hashlib.sha256(repr(self.tokens).encode()).hexdigest()[:32]


def _has_constant_members(cls: type) -> bool:
    """Whether compiled code can read this class's members even if it comes from a library."""
    return attrs.has(cls) or issubclass(cls, enum.Enum | tuple)


def get_cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The enclosing function has yet to assign it.
        return NotImplemented


def _is_constant_module(name: Any) -> bool:
    package, _, path = str(name).partition(".")
    return package == "gibbskit" and path.partition(".")[0] in _CORE


def compute_digest(*roots: Any) -> str:
    builder = _DigestBuilder()
    builder.visit_value(roots)
    return builder.compute_hash()


_constant_digests: dict[Any, str] = {}


def get_call_digest(descriptor: TypeDescriptor, *settings: Hashable) -> str:
    """`compute_digest`, but computed only once if no user's code can change it."""
    if (digest := _constant_digests.get((descriptor, settings))) is None:
        builder = _DigestBuilder()
        builder.visit_value((descriptor, *settings))
        digest = builder.compute_hash()
        if builder.is_constant:
            _constant_digests[descriptor, settings] = digest
    return digest
