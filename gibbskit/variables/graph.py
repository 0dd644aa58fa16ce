"""A model's variables in order, and the index of each unknown entry in a chain's flat state."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from gibbskit.arguments import raise_unknown_name
from gibbskit.expressions.design import AffineAnalysis
from gibbskit.expressions.entry_names import find_named_entry
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.quantities import Data
from gibbskit.numerics.transforms import attach_correction
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

T = TypeVar("T")


class Graph:
    """A state holds the free entries and then their log corrections, `width` values in total.

    Observed entries of the same vectors follow.
    """

    def __init__(self, roots: Iterable[Expression]) -> None:
        self.named: dict[str, Expression] = {}
        for node in list_nodes(roots):
            if node.name and self.named.setdefault(node.name, node) is not node:
                raise ValueError(f"Two variables are named {node.name!r}. Rename one.")
            _check_operands(node)
        self.variables = [node for node in self.named.values() if isinstance(node, Variable)]
        self.unknowns = [variable for variable in self.variables if variable.unknowns]
        self.children: dict[Any, list[Variable]] = {variable: [] for variable in self.variables}
        for variable in self.variables:
            for parent in variable.parents:
                self.children[parent].append(variable)

        self.corrections = {v: v.correction for v in self.unknowns if v.correction is not None}
        owners: dict[Expression, Variable] = {v: v for v in self.unknowns}
        owners |= {correction: v for v, correction in self.corrections.items()}
        self.width = sum(len(variable.free) for variable in owners.values())
        self.positions: dict[Any, np.ndarray] = {}
        self.spans: dict[Any, slice] = {}
        free_offset, observed_offset = 0, self.width
        for node, variable in owners.items():
            is_observed = np.ones(variable.size, bool)
            is_observed[variable.free] = False
            self.positions[node] = positions = observed_offset + np.cumsum(is_observed) - 1
            positions[variable.free] = free_offset + np.arange(len(variable.free))
            self.spans[node] = slice(free_offset, free_offset + len(variable.free))
            free_offset += len(variable.free)
            observed_offset += int(is_observed.sum())
        self.length = observed_offset
        self._shared: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Operands are pickled before their consumers, so that a long sum does not recurse.
        return Graph, (list_nodes(self.named.values()),)

    def find(self, key: Any) -> Expression:
        """The node for `key`: a node name, an entry name, or an expression of this model."""
        if not isinstance(key, Expression):
            if key in self.named:
                return self.named[key]
            for name, node in self.named.items():
                if node.shape and str(key).startswith(f"{name}["):
                    return find_named_entry(key, node)
            raise_unknown_name(key, self.named, "The model has no variable")
        if key.name and self.named.get(key.name) is key:
            return key
        copies = {}
        for node in list_nodes([key]):
            _check_operands(node)
            model_node = self.named.get(node.name)
            if (
                model_node is not node
                and model_node is not None
                and model_node.identifier == node.identifier
            ):
                copies[node] = model_node
            elif model_node is not node and isinstance(node, Variable | Data):
                hint = "" if model_node is None else " It has another of that name."
                raise ValueError(f"{node.name!r} is not in the model.{hint}")
        return key.substitute(copies) if copies else key

    def get_variable(self, key: Any) -> Variable:
        node = self.find(key)
        if not isinstance(node, Variable):
            raise TypeError(f"{node!r} is not a random variable.")
        return node

    def get_or_build(self, key: Any, build: Callable[[], T]) -> T:
        """The result of `build()`, cached under `key`. All chains share it, so it is read-only."""
        if key not in self._shared:
            self._shared.setdefault(key, build())  # Another thread may have set `key` first.
        return self._shared[key]

    def get_affine_analysis(self, node: Expression) -> AffineAnalysis:
        return self.get_or_build(("affine analysis", node), lambda: AffineAnalysis(node))

    def flatten(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        flat = np.empty(self.length)
        for variable in self.unknowns:
            flat[self.positions[variable]] = values[variable.name]
        for correction in self.corrections.values():
            flat[self.positions[correction]] = correction.evaluate(values)
        return flat

    def unflatten(self, flat: np.ndarray) -> Mapping[str, np.ndarray]:
        """Each unknown's entries, from draws whose last axis starts with the free entries."""
        return _Unflattened(self, flat)


def _check_operands(node: Expression) -> None:
    """Raise for an operand whose `observed` values are only placeholders."""
    for operand in node.operands:
        if isinstance(operand, Potential):
            raise ValueError(f"{operand.title} has no values, so it cannot enter an expression.")
        if isinstance(operand, Variable) and operand.is_censored:
            raise ValueError(
                f"{operand.title} is censored, so its values cannot enter an expression. "
                "Give its censored rows as NaN, and bound them with a Potential."
            )


class _Unflattened(Mapping[str, np.ndarray]):
    def __init__(self, graph: Graph, flat: np.ndarray) -> None:
        self._graph, self._flat = graph, flat

    @functools.cached_property
    def _variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self._graph.unknowns}

    def __getitem__(self, name: str) -> np.ndarray:
        variable = self._variables[name]
        values = self._read_entries(variable, variable.free, variable.observed)
        if variable.correction is None:
            return values
        zeros = None if variable.observed is None else np.zeros(variable.size)
        return attach_correction(
            values, self._read_entries(variable.correction, variable.free, zeros)
        )

    def _read_entries(
        self, node: Expression, free: np.ndarray, observed: np.ndarray | None
    ) -> np.ndarray:
        entries = self._flat[..., self._graph.spans[node]]
        if observed is None:
            return entries
        filled = np.tile(observed, (*entries.shape[:-1], 1))
        filled[..., free] = entries
        return filled

    def __iter__(self) -> Any:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)


def group_by_links(links: Mapping[T, Iterable[Any]]) -> list[list[T]]:
    """The connected components of the keys of `links`, where a common link connects two keys."""
    parents, first_indices = list(range(len(links))), dict[Any, int]()

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    # Union-find, in which the root of a group is its last key.
    for index, linked in enumerate(links.values()):
        for link in linked:
            parents[find_root(first_indices.setdefault(link, index))] = index
    groups: dict[int, list[T]] = {}
    for index, key in enumerate(links):
        groups.setdefault(find_root(index), []).append(key)
    return [groups[root] for root in sorted(groups)]
