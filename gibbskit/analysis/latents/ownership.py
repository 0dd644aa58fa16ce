"""Which latent entries belong to one row of an observed variable.

An entry belongs to a row if its paths through unobserved entries end at that row, and at no more
than one row of any observed variable or Potential. The free entries of a vector row go together,
except the states of a hidden Markov chain.
"""

import functools
from typing import NamedTuple

import numpy as np

from gibbskit.analysis.latents.entry_priors import is_hidden_chain
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.mixtures.mixture import Mixture, list_mixtures
from gibbskit.variables.graph import Graph
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

NO_ROW, MANY_ROWS = -1, -2
Reads = list[np.ndarray | None]
"""For each use of a parent, the entry that each row reads; None if a row can read any entry."""


class Slot(NamedTuple):
    """At most one entry of `variable` for each row of the target."""

    variable: Variable
    entries: np.ndarray
    """By row of the target; `NO_ROW` where it has none. A sibling's are indexes of its rows."""


class Ownership(NamedTuple):
    owners: dict[Variable, np.ndarray]
    """For each variable with such entries, the row that owns each entry, or `NO_ROW`."""
    latents: list[Slot]
    """The owned entries, parents first."""
    siblings: list[Slot]
    """Rows of other variables that read an owned entry, and so inform it."""


def find_ownership(graph: Graph, target: Variable) -> Ownership:
    return graph.get_or_build(("ownership", target), lambda: _build_ownership(graph, target))


def find_reads(graph: Graph, child: Variable) -> dict[Variable, Reads]:
    """The reads of each parent of `child`."""
    return graph.get_or_build(("reads", child), lambda: _build_reads(child, graph))


@functools.singledispatch
def _build_reads(child: Variable, graph: Graph) -> dict[Variable, Reads]:
    parents = [x for x in graph.unknowns if x in child.parents]
    if child.event_shape and not child.batch_shape:
        return {parent: [None] for parent in parents}
    generator = CodeGenerator(graph, np.arange(child.row_count))
    for key, node in child.arguments.items():
        generator.emit_argument(node, child.parameters[key])
    zeros = np.zeros(child.row_count, int)
    return {x: generator.reads[x] if x.size > 1 else [zeros] for x in parents}


@_build_reads.register
def _build_mixture_reads(child: Mixture, graph: Graph) -> dict[Variable, Reads]:
    return {parent: [None] for parent in graph.unknowns if parent in child.parents}


def find_informative_rows(graph: Graph, variable: Variable) -> np.ndarray:
    """Whether each row has an informative entry."""
    return np.any(find_informative_entries(graph, variable).reshape(variable.row_count, -1), axis=1)


def find_informative_entries(graph: Graph, variable: Variable) -> np.ndarray:
    """Whether each entry is observed or has an observed descendant."""
    is_informative = np.zeros(variable.size, bool)
    for rows in _find_reachable_rows(graph)[variable].values():
        is_informative |= rows != NO_ROW
    return is_informative


def find_unowned_rows(variable: Variable, owners: np.ndarray) -> np.ndarray:
    """Whether each row of `variable` has no owned entry. `owners` is by entry."""
    return (owners == NO_ROW).reshape(variable.row_count, -1).all(axis=1)


def _find_reachable_rows(graph: Graph) -> dict[Variable, dict[Variable, np.ndarray]]:
    """By variable, observed variable and entry: the observed row that the entry leads to."""

    def build_reachable_rows() -> dict[Variable, dict[Variable, np.ndarray]]:
        reachable: dict[Variable, dict[Variable, np.ndarray]] = {x: {} for x in graph.variables}
        for mixture in list_mixtures(graph):
            if mixture.is_observed:  # Its rows may be sharded.
                reachable[mixture][mixture] = np.broadcast_to(MANY_ROWS, mixture.size)
        for child in reversed(graph.variables):
            is_joint = child.event_shape and not isinstance(child, Mixture)
            if is_joint and child.unknowns and not is_hidden_chain(child):
                for child_rows in reachable[child].values():
                    _merge_within_events(child, child_rows)
            if child not in reachable[child] and len(rows := _list_factor_rows(child)):
                own_rows = np.full(child.row_count, NO_ROW)
                own_rows[rows] = rows
                reachable[child][child] = np.repeat(own_rows, child.event_size)
            for parent, reads in find_reads(graph, child).items():
                for observed, child_rows in reachable[child].items():
                    initial = np.full(parent.size, NO_ROW)
                    parent_rows = reachable[parent].setdefault(observed, initial)
                    for read in reads:
                        if read is not None:  # Each entry of an event depends on its row's read.
                            read = np.repeat(read, child.event_size)
                        _merge_rows(parent_rows, read, child_rows)
                    parent_rows[np.delete(np.arange(parent.size), parent.free)] = NO_ROW
        return reachable

    return graph.get_or_build("reachable rows", build_reachable_rows)


def _list_factor_rows(variable: Variable) -> np.ndarray:
    """The rows whose density does not integrate to 1 over their unknowns."""
    return np.arange(variable.size) if isinstance(variable, Potential) else variable.present_rows


def _merge_within_events(variable: Variable, rows: np.ndarray) -> None:
    """The entries of an event are dependent, so each leads to every row that another does."""
    events, merged = variable.free // variable.event_size, np.full(variable.row_count, NO_ROW)
    _merge_rows(merged, events, rows[variable.free])
    rows[variable.free] = merged[events]


def _merge_rows(parent_rows: np.ndarray, read: np.ndarray | None, child_rows: np.ndarray) -> None:
    if read is None:
        if child_rows[0] != NO_ROW or (child_rows != NO_ROW).any():
            parent_rows[:] = MANY_ROWS
        return
    entries, rows = read[child_rows != NO_ROW], child_rows[child_rows != NO_ROW]
    is_unset = parent_rows[entries] == NO_ROW
    parent_rows[entries[is_unset]] = rows[is_unset]
    parent_rows[entries[parent_rows[entries] != rows]] = MANY_ROWS


def _build_ownership(graph: Graph, target: Variable) -> Ownership:
    reachable, owners = _find_reachable_rows(graph), {}
    for variable in graph.unknowns:
        if variable is not target and target in reachable[variable]:
            rows = reachable[variable][target]
            is_shared = np.any([x == MANY_ROWS for x in reachable[variable].values()], axis=0)
            if (is_owned := (rows >= 0) & ~is_shared).any():
                owners[variable] = np.where(is_owned, rows, NO_ROW)
    latents, siblings = [], []
    for variable, rows in owners.items():
        entries = np.flatnonzero(rows >= 0)
        latents += _build_slots(variable, rows[entries], entries, target.row_count)
    for child in graph.variables:
        if child is not target and not child.parents.isdisjoint(owners):
            rows, entries = _find_sibling_rows(graph, child, owners)
            siblings += _build_slots(child, rows, entries, target.row_count)
    return Ownership(owners, latents, siblings)


def _find_sibling_rows(
    graph: Graph, child: Variable, owners: dict[Variable, np.ndarray]
) -> np.ndarray:
    """Pairs of a target row and an informative, unowned row of `child` that reads its latents."""
    is_candidate = find_informative_rows(graph, child)
    if child in owners:
        is_candidate &= find_unowned_rows(child, owners[child])
    pairs = [np.empty((2, 0), int)]
    for parent, reads in find_reads(graph, child).items():
        for read in reads:
            if parent in owners and read is not None:
                entries = np.flatnonzero(is_candidate & (owners[parent][read] >= 0))
                pairs.append(np.array([owners[parent][read[entries]], entries]))
    return np.unique(np.hstack(pairs), axis=1)


def _build_slots(
    variable: Variable, rows: np.ndarray, entries: np.ndarray, row_count: int
) -> list[Slot]:
    """Slot k has the k-th of the `entries` of each row."""
    slots = []
    while len(rows):
        distinct_rows, first = np.unique(rows, return_index=True)
        slots.append(Slot(variable, np.full(row_count, NO_ROW)))
        slots[-1].entries[distinct_rows] = entries[first]
        rows, entries = np.delete(rows, first), np.delete(entries, first)
    return slots
