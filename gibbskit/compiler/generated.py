"""Classes generated at run time, such as loops over objects of heterogeneous types."""

import functools
import linecache
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from gibbskit.compiler.layout import SerializedValue, TypeDescriptor
from gibbskit.compiler.primitives import PassedByReference

_lock = threading.Lock()


def generate_object(source: str, fields: Mapping[str, Any], scope: Mapping[str, Any]) -> Any:
    """An object with these fields, whose methods are the functions that `source` defines."""
    with _lock:  # Two classes for one `source` would be two types, each with its own loop.
        generated_class = _build_class(source, tuple(fields), tuple(scope.items()))
    return generated_class(**fields)


def generate_function(source: str, scope: Mapping[str, Any]) -> Callable[..., Any]:
    """The function named `call` that `source` defines."""
    return type(generate_object(source, {}, scope)).call


@functools.lru_cache(maxsize=4096)
def _build_class(source: str, fields: tuple[str, ...], scope: tuple[tuple[str, Any], ...]) -> type:
    filename, methods = f"<gibbskit {abs(hash(source)):x}>", dict[str, Any]()
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), {"__name__": __name__, **dict(scope)}, methods)
    return attrs.make_class(
        "Generated",
        list(fields),
        (PassedByReference,),
        class_body=methods,
        frozen=True,
        eq=False,
        repr=False,
    )


def combine_objects(items: Iterable[Any], *methods: str) -> Any:
    """An object whose `methods` call those of all `items` and sum the results.

    Items of one type share a loop, so compile time depends on the number of types, not of items.
    """
    groups: dict[TypeDescriptor, list[Any]] = {}
    for item in items:
        groups.setdefault(SerializedValue(item).descriptor, []).append(item)
    if [len(group) for group in groups.values()] == [1]:
        return item
    fields = {f"group{index}": group for index, group in enumerate(groups.values())}
    lines: list[str] = []
    for method in methods:
        lines += f"def {method}(self, *arguments):", "    total = 0.0"
        for group in fields:
            lines.append(f"    for j in range(len(self.{group})):")
            lines.append(f"        total += self.{group}[j].{method}(*arguments)")
        lines.append("    return total")
    return generate_object("\n".join(lines), fields, {})
