"""Local search from an initial state of zero density to one that the data allows.

Each row of zero density has a cost that grows with its distance from the limit that it violates.
The entries on which such rows depend take random steps of growing scale, and keep those that do
not raise their cost. Rows that stay violated gain weight, which escapes local minima (Morris 1993).
"""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.expression import list_nodes
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.graph import Graph
from gibbskit.variables.partial_rows import complete_rows
from gibbskit.variables.variable import Variable

MAX_ROUNDS, MAX_STALLED_ROUNDS = 3000, 300
MAX_ROW_EVALUATIONS = 2e8
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal}

Values = dict[str, np.ndarray]


def repair_values(graph: Graph, values: Values, fixed: Collection[str], rng: Generator) -> bool:
    """Change the entries of `values`, except the variables named in `fixed`. True on success."""
    costs = {variable: compute_costs(variable, values) for variable in graph.variables}
    weights = {variable: np.ones(len(cost)) for variable, cost in costs.items()}
    row_count = sum(map(len, costs.values()))
    lowest_total, last_improved_round = np.inf, 0
    for round_index in range(min(MAX_ROUNDS, int(MAX_ROW_EVALUATIONS / row_count) + 100)):
        violated = [variable for variable, cost in costs.items() if cost.any()]
        free_variables = [x for x in find_dependencies(graph, violated) if x.name not in fixed]
        if (
            not violated
            or not free_variables
            or round_index > last_improved_round + MAX_STALLED_ROUNDS
        ):
            break
        for variable in reversed(free_variables):
            proposal = _propose_values(variable, values, round_index, rng)
            _accept_improvements(graph, variable, proposal, values, costs, weights, rng)
        for variable in violated:
            weights[variable] += 0.1 * (costs[variable] > 0)
        if (total := sum(cost.sum() for cost in costs.values())) < lowest_total - 0.01:
            lowest_total, last_improved_round = total, round_index
    return not any(cost.any() for cost in costs.values())


def find_dependencies(graph: Graph, variables: list[Variable]) -> list[Variable]:
    """The unknowns that enter the densities of `variables`, in the graph's order."""
    dependencies = frozenset().union(
        *(variable.unknowns | variable.parents for variable in variables)
    )
    return [variable for variable in graph.unknowns if variable in dependencies]


@np.errstate(all="ignore")
def compute_costs(variable: Variable, values: Values) -> np.ndarray:
    """0 for each row of positive density, and at least 1 for the others."""
    is_violated = ~np.isfinite(variable.evaluate_initial_log_density(values))
    if not is_violated.any():
        return np.zeros(len(is_violated))
    distances: list[Any] = []
    if variable.arguments and not variable.support.is_vector:
        y, (low, high) = variable.evaluate(values), variable.evaluate_limits(values)
        distances += [low - y, y - high]
    for key, node in variable.arguments.items():
        value, support = node.evaluate(values), variable.parameters[key]
        if not support.is_vector:
            distances += [support.low - value, value - support.high]
    for node in list_nodes(variable.arguments.values(), into_variables=False):
        if node.function in _COMPARISONS and node.unknowns:
            distances.append(abs(np.subtract(*(x.evaluate(values) for x in node.operands))))
    per_row = (x for x in distances if np.size(x) in (1, len(is_violated)))
    return is_violated * (1 + sum(np.log1p(np.nan_to_num(np.fmax(x, 0))) for x in per_row))


def _propose_values(
    variable: Variable, values: Values, round_index: int, rng: Generator
) -> np.ndarray:
    current, support = values[variable.name], variable.support
    if (support.is_vector or round_index % 4 == 0) and variable.has_valid_parameters(values):
        draws = np.asarray(variable.simulate(values, rng, current.shape))
        return complete_rows(variable, draws, values, rng)
    if support.is_vector:
        return current
    # Steps are relative to the value or absolute, and their range widens over the first rounds.
    decades = min(0.5 + round_index / 10, 12)
    unit = np.where(rng.random(current.size) < 0.5, np.abs(current), 1.0)
    exponents = rng.uniform(-decades, decades, current.size) * rng.random(current.size)
    step = rng.normal(size=current.size) * unit * 10**exponents
    if support.integer:
        step = np.sign(step) * np.ceil(np.abs(step))
    low, high = variable.fixed_limits
    bounded = np.clip(current + step, low, high)
    if support.integer:
        return bounded
    # A step past a limit covers a random part of the distance to it.
    interior_point = bounded + (current - bounded) * rng.random(current.size) ** (1 + decades)
    return np.where(bounded == current + step, bounded, interior_point)


def _accept_improvements(
    graph: Graph,
    variable: Variable,
    proposal: np.ndarray,
    values: Values,
    costs: dict[Variable, np.ndarray],
    weights: dict[Variable, np.ndarray],
    rng: Generator,
) -> None:
    affected = [variable, *graph.children[variable]]

    def sum_by_entry(row_costs: dict[Variable, np.ndarray]) -> np.ndarray:
        total = np.zeros(variable.size)
        for x in affected:
            weighted, incidence = weights[x] * row_costs[x], _get_incidence(graph, x, variable)
            total += weighted.sum() if incidence is None else incidence @ weighted
        return total

    def evaluate_proposal(is_changed: np.ndarray) -> tuple[np.ndarray, dict[Variable, np.ndarray]]:
        candidate = np.where(is_changed, proposal, values[variable.name])
        return candidate, {
            x: compute_costs(x, values | {variable.name: candidate}) for x in affected
        }

    old_costs = sum_by_entry(costs)
    is_changed = (old_costs > 0) & np.isin(np.arange(variable.size), variable.free)
    if not variable.support.is_vector and rng.random() < 0.5:  # Entries that share a row conflict.
        is_changed &= rng.random(variable.size) < variable.size ** -rng.random()
    if not is_changed.any():
        return
    candidate, new_costs = evaluate_proposal(is_changed)
    if (is_changed & (is_worse := sum_by_entry(new_costs) > old_costs)).any():
        candidate, new_costs = evaluate_proposal(is_changed & ~is_worse)
    if sum(weights[x] @ (new_costs[x] - costs[x]) for x in affected) <= 0:
        values[variable.name] = candidate
        costs.update(new_costs)


def _get_incidence(graph: Graph, child: Variable, variable: Variable) -> Any:
    """A matrix with 1 where an entry of `variable` enters a row of the density of `child`.

    None if any entry can enter any row.
    """

    key = "incidence", child, variable
    return graph.get_or_build(key, lambda: _build_incidence(child, variable, graph))


@functools.singledispatch
def _build_incidence(child: Variable, variable: Variable, graph: Graph) -> Any:
    generator, rows = (
        CodeGenerator(graph, np.arange(child.row_count)),
        np.arange(child.row_count),
    )
    if child is variable:
        generator.emit_argument(child, child.support)
    for key, node in child.arguments.items():
        generator.emit_argument(node, child.parameters[key])
    reads: Any = generator.reads[variable]
    if not reads or any(read is None for read in reads):
        return None
    if variable.support.is_vector:  # All entries of a row change together.
        size = variable.event_size
        reads = [read - read % size + k for read in reads for k in range(size)]
    pairs = np.concatenate(reads), np.tile(rows, len(reads))
    return sparse.csr_array((np.ones(len(pairs[0])), pairs), (variable.size, child.row_count))


@_build_incidence.register
def _build_mixture_incidence(child: Mixture, variable: Variable, graph: Graph) -> Any:
    return sparse.eye_array(child.size) if child is variable else None
