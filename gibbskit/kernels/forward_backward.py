"""Updates of the states of a `MarkovChain`."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.densities import sample_log_weights
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.expressions.logarithms import build_log
from gibbskit.kernel_rule import KernelRule
from gibbskit.kernels.base import BuiltinKernel
from gibbskit.kernels.emissions import get_emission
from gibbskit.kernels.forward import select_imputed
from gibbskit.numerics.forward_backward import ForwardFilter, filter_logs, sample_from_logs
from gibbskit.numerics.linalg import fill_zeros
from gibbskit.state import Conditional, State
from gibbskit.variables.graph import Graph
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.variable import Variable

MAX_HELD_SWEEPS = 20
"""Warm-up keeps the initial states this long, so that the parameters adapt to them. States drawn
under parameters far from the data would all be equal, and an empty state can stay empty."""
BLOCK_MOVE_COUNT = 4


@attrs.frozen(eq=False)
class _Paths(PassedByReference):
    """Draws each series whole."""

    parameters: Formula
    """For each series, its log initial and log transition probabilities."""
    positions: np.ndarray
    """By series and time."""
    filter: ForwardFilter
    path: np.ndarray

    def update(self, values: np.ndarray, log_emissions: np.ndarray, rng: Generator) -> None:
        path = self.path
        for series in range(len(self.positions)):
            log_initial, log_transition = self.parameters.evaluate_at(values, series)
            start, positions = series * len(path), self.positions[series]
            if not self.filter.sample_path(
                rng, log_initial, log_transition, log_emissions, start, path
            ):
                raise FloatingPointError("No path of a MarkovChain has a finite, positive density.")
            for t in range(len(path)):
                values[positions[t]] = path[t]


@attrs.frozen(eq=False)
class _CoupledPaths(_Paths):
    """For children with rows that depend on several states, which `log_emissions` omits."""

    by_entry: Conditional
    whole: Conditional

    def update(self, values: np.ndarray, log_emissions: np.ndarray, rng: Generator) -> None:
        self.by_entry.prepare(values)
        self.whole.prepare(values)
        for series in range(len(self.positions)):
            self._update_sites(values, log_emissions, series, rng)
        for _ in range(BLOCK_MOVE_COUNT):
            self._update_block(
                values, log_emissions, int(rng.integers(0, len(self.positions))), rng
            )

    def _update_sites(
        self, values: np.ndarray, log_emissions: np.ndarray, series: int, rng: Generator
    ) -> None:
        log_initial, log_transition = self.parameters.evaluate_at(values, series)
        positions, weights = self.positions[series], self.filter.filtered[0]
        for t in range(len(positions)):
            entry = series * len(positions) + t
            for k in range(len(weights)):
                weight = log_emissions[k, entry]
                weight += log_transition[int(values[positions[t - 1]]), k] if t else log_initial[k]
                if t + 1 < len(positions):
                    weight += log_transition[k, int(values[positions[t + 1]])]
                if weight > -np.inf:
                    values[positions[t]] = k
                    weight += self.by_entry.log_density(values, entry)
                weights[k] = weight if weight > -np.inf else -np.inf
            values[positions[t]] = sample_log_weights(rng, weights)

    def _update_block(
        self, values: np.ndarray, log_emissions: np.ndarray, series: int, rng: Generator
    ) -> None:
        """A Metropolis-Hastings move, proposed without the coupled rows. Under zero transition
        probabilities, changes of single states alone may not reach every path."""
        log_initial, log_transition = self.parameters.evaluate_at(values, series)
        positions = self.positions[series]
        length = min(int((2.0 * len(positions)) ** rng.random()) + 1, len(positions))
        first = int(rng.integers(0, len(positions) - length + 1))
        filtered, path, stop = self.filter.filtered[:length], self.path[:length], first + length
        log_first = log_transition[int(values[positions[first - 1]])] if first else log_initial
        filter_logs(
            log_first, log_transition, log_emissions, series * len(positions) + first, filtered
        )
        following = int(values[positions[stop]]) if stop < len(positions) else -1
        sample_from_logs(rng, filtered, log_transition, following, path)
        level = self.whole.log_density(values, 0) - rng.standard_exponential()
        _swap_states(values, positions[first:stop], path)
        if not self.whole.log_density(values, 0) > level:
            _swap_states(values, positions[first:stop], path)


def _swap_states(values: np.ndarray, positions: np.ndarray, path: np.ndarray) -> None:
    for t in range(len(path)):
        values[positions[t]], path[t] = path[t], values[positions[t]]


@attrs.frozen
class ForwardBackward(BuiltinKernel):
    """Draws each series of a `MarkovChain` whole, by forward filtering and backward sampling.

    If a row of a child depends on several states, it draws one state at a time instead, and
    proposes blocks of them.
    """

    def check(self, graph: Graph) -> None:
        super().check(graph)
        if not graph.get_variable(self.variable).has_distribution(MarkovChain):
            self.raise_unsupported("it is not a MarkovChain")

    def describe(self, graph: Graph) -> str:
        chain = graph.get_variable(self.variable)
        imputed = select_imputed(graph, graph.children[chain])
        for child in graph.children[chain]:
            rows = get_pooled_observations(graph, child, child in imputed)
            if get_emission(graph, chain, child, rows) is None:
                cause = f"a row of {child.name!r} can depend on several"
                return f"ForwardBackward, by single states and blocks: {cause}"
        return "ForwardBackward: each series is drawn whole"

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        graph, count, length = state.graph, variable.state_count, variable.event_size
        emissions = {
            child: emission.formula
            for child in graph.children[variable]
            if (emission := get_emission(graph, variable, child, state.get_observations(child)))
        }
        generator = CodeGenerator(graph, np.arange(variable.row_count))
        logs = (
            generator.emit_argument(build_log(variable.arguments[key]), variable.parameters[key])
            for key in ("initial", "transition")
        )
        fields = (
            generator.build_formula(", ".join(logs)),
            graph.positions[variable].astype(np.uint32).reshape(-1, length),
            ForwardFilter.allocate(count, length),
            np.zeros(length),
        )
        paths = _Paths(*fields)
        if len(emissions) < len(graph.children[variable]):
            excluded = [variable, *emissions]
            by_entry, whole = (
                state.build_conditional([variable], x, excluded) for x in (variable.size, 1)
            )
            paths = _CoupledPaths(*fields, by_entry, whole)
        observed = np.zeros(0) if variable.observed is None else variable.observed
        return {
            "emissions": combine_objects(emissions.values(), "add"),
            "log_emissions": np.zeros((count, variable.size)),
            "observed": observed,
            "paths": paths,
        }

    def step(self, state: State, rng: Generator) -> None:
        if state.sweep < min(MAX_HELD_SWEEPS, state.clock[1] // 4):
            return
        workspace, observed = self.workspace, self.workspace.observed
        for k in range(len(workspace.log_emissions)):
            row = workspace.log_emissions[k]
            fill_zeros(row)
            for t in range(len(observed)):
                row[t] = 0.0 if np.isnan(observed[t]) or observed[t] == k else -np.inf
            workspace.emissions.add(state.values, 1.0 * k, row)
        workspace.paths.update(state.values, workspace.log_emissions, rng)


class ForwardBackwardRule(KernelRule):
    priority = 55

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[ForwardBackward]:
        return [ForwardBackward(x) for x in variables if x.has_distribution(MarkovChain)]
