"""Finds families, variables, kernels and kernel rules in installed packages, through pluggy.

A package names a module under the entry-point group `gibbskit`. That module marks any of the
functions `gibbskit_families`, `gibbskit_variables` and `gibbskit_kernels` with `hookimpl`, and
each returns a list of classes; `gibbskit_kernel_rules` returns a list of instances. gibbskit
registers its own in the same way.
"""

import functools
import importlib.metadata
import inspect
import math
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pluggy

from gibbskit.family_formulas import FamilyFormulas
from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelRule
from gibbskit.variables.variable import Variable

__all__ = ["Entry", "PluginWarning", "Registered", "entries", "families", "kernels", "variables"]

hookimpl = pluggy.HookimplMarker("gibbskit")
_hookspec = pluggy.HookspecMarker("gibbskit")
# By kind, the public name of the base class and the class to test against.
_BASE_CLASS_NAMES = {
    "families": ("ConjugateFamily", FamilyFormulas),
    "variables": ("Variable", Variable),
    "kernels": ("Kernel", Kernel),
}


class PluginWarning(UserWarning):
    """An installed plugin failed to load, and was skipped."""


class _Hooks:
    @_hookspec
    def gibbskit_families(self) -> Any:
        """A list of `ConjugateFamily` subclasses."""

    @_hookspec
    def gibbskit_variables(self) -> Any:
        """A list of `Variable` subclasses."""

    @_hookspec
    def gibbskit_kernels(self) -> Any:
        """A list of `Kernel` subclasses."""

    @_hookspec
    def gibbskit_kernel_rules(self) -> Any:
        """A list of `KernelRule` instances."""


class Entry(NamedTuple):
    """A registered class, and the package that it came from."""

    kind: str
    """One of "families", "variables", "kernels" and "kernel_rules"."""
    name: str
    cls: Any
    package: str
    version: str
    instance: Any = None
    """The registered object, for a kernel rule."""


class Registered(Mapping[str, Any]):
    """Classes by name. Looking up a name that two classes share raises `ValueError`.

    Iteration skips such a name, so that the others stay usable; `entries` lists both.
    """

    def __init__(self, plugin_entries: Iterable[Entry]) -> None:
        self._entries_by_name: dict[str, dict[type, Entry]] = {}
        for entry in plugin_entries:
            self._entries_by_name.setdefault(entry.name, {}).setdefault(entry.cls, entry)

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries_by_name:
            raise KeyError(f"{name!r} is not registered. Registered names: {', '.join(self)}.")
        entries_by_class = self._entries_by_name[name]
        if len(entries_by_class) > 1:
            providers = " and ".join(
                f"{entry.package} {entry.version} ({cls.__module__}.{cls.__qualname__})"
                for cls, entry in entries_by_class.items()
            )
            raise ValueError(f"{name!r} is registered by {providers}. Import the class directly.")
        return next(iter(entries_by_class))

    def __contains__(self, name: object) -> bool:
        return name in self._entries_by_name

    def __iter__(self) -> Iterator[str]:
        return (
            name
            for name, entries_by_class in self._entries_by_name.items()
            if len(entries_by_class) == 1
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {cls.__name__}" for name, cls in self.items()) + "}"


def _read_origin(entry_point: Any) -> tuple[str, str]:
    """The name and version of an entry point's distribution, each empty if it is unreadable."""
    try:
        metadata = entry_point.dist.metadata
    except (OSError, ValueError, TypeError):
        return "", ""
    return metadata.get("Name", ""), metadata.get("Version", "")


def _format_name(cls: type) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()


def _validate_rule(rule: Any) -> None:
    if not isinstance(rule, KernelRule):
        raise TypeError(f"gibbskit_kernel_rules must list instances of KernelRule, not {rule!r}")
    if not isinstance(rule.priority, numbers.Real) or math.isnan(rule.priority):
        raise TypeError(f"{type(rule).__name__}.priority must be a number, not {rule.priority!r}")


def _load_plugin(entry_point: Any, origin: tuple[str, str]) -> list[Entry]:
    """One plugin's entries. Each has its own manager, so that its errors affect no other plugin."""
    manager = pluggy.PluginManager("gibbskit")
    manager.add_hookspecs(_Hooks)
    manager.register(entry_point.load(), entry_point.name)
    manager.check_pending()
    plugin_entries = []
    for kind, (base_name, base) in _BASE_CLASS_NAMES.items():
        for classes in getattr(manager.hook, f"gibbskit_{kind}")():
            for cls in classes:
                if not inspect.isclass(cls) or not issubclass(cls, base):
                    raise TypeError(
                        f"gibbskit_{kind} must list subclasses of {base_name}, not {cls!r}"
                    )
                plugin_entries.append(Entry(kind, _format_name(cls), cls, *origin))
    for rules in manager.hook.gibbskit_kernel_rules():
        for rule in rules:
            _validate_rule(rule)
            plugin_entries.append(
                Entry("kernel_rules", _format_name(type(rule)), type(rule), *origin, rule)
            )
    if not plugin_entries:
        raise ValueError("it registers nothing: mark its hooks with @gibbskit.hookimpl")
    return plugin_entries


@functools.cache
def entries() -> tuple[Entry, ...]:
    """Everything registered, with package and version: gibbskit's own, then by package name."""
    plugin_entries = []
    entry_points_in_group = importlib.metadata.entry_points(group="gibbskit")
    origins = [(*_read_origin(entry_point), entry_point) for entry_point in entry_points_in_group]
    origins.sort(key=lambda origin: (origin[0] != "gibbskit", origin[0], origin[2].name))
    for package, version, entry_point in origins:
        try:
            if not package:
                raise ValueError("its distribution has no METADATA with a Name: reinstall it")
            plugin_entries += _load_plugin(entry_point, (package, version))
        except (Exception, SystemExit) as error:
            if package == "gibbskit":
                raise
            plugin = f"{package} {version} ({entry_point.value})" if package else entry_point.value
            message = f"The plugin {plugin} was skipped: {type(error).__name__}: {error}"
            warnings.warn(message, PluginWarning, stacklevel=2)
    return tuple(plugin_entries)


def families() -> Registered:
    """Every registered family by name, such as "poisson-gamma"."""
    return Registered(entry for entry in entries() if entry.kind == "families")


def variables() -> Registered:
    """Every registered kind of variable by name, such as "half-cauchy"."""
    return Registered(entry for entry in entries() if entry.kind == "variables")


def kernels() -> Registered:
    """Every registered kernel by name, such as "split-merge"."""
    return Registered(entry for entry in entries() if entry.kind == "kernels")


def list_conjugate_families() -> list[Any]:
    """The families that `Model` tries. Built-in ones come first, so no plugin overrides them."""
    return list(dict.fromkeys(entry.cls for entry in entries() if entry.kind == "families"))


def list_kernel_rules() -> list[Entry]:
    """Rules in descending order of priority. Ties keep the order of `entries`."""
    rules = [entry for entry in entries() if entry.kind == "kernel_rules"]
    return sorted(rules, key=lambda entry: -entry.instance.priority)
