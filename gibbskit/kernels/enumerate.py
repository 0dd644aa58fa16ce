"""Exact draws for a variable with few possible values."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.densities import sample_log_weights
from gibbskit.kernel_rule import KernelProposal, KernelRule
from gibbskit.kernels.base import BuiltinKernel
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_DEFAULT_VALUE_COUNT = 2000


def compute_value_range(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's minimum value, and its number of values."""
    low, high = (np.full(variable.size, limit, float) for limit in variable.fixed_limits)
    # The entries of a joint vector may be constrained, so they cannot be drawn one at a time.
    is_enumerable = variable.support.integer and not variable.support.is_vector
    return low, high - low + (1 if is_enumerable else np.inf)


@attrs.frozen
class Enumerate(BuiltinKernel):
    """Draws each entry from its full conditional, evaluated at every possible value."""

    def check(self, graph: Graph) -> None:
        super().check(graph)
        if not compute_value_range(graph.get_variable(self.variable))[1].max() <= 1e7:
            self.raise_unsupported("it needs a fixed, finite set of at most 10 million values")

    def prepare(self, state: State, variable: Any) -> dict[str, Any]:
        lows, counts = compute_value_range(variable)
        return {
            "conditional": state.build_conditional([variable], variable.size),
            "positions": state.graph.positions[variable],
            "entries": variable.free,
            "lows": lows,
            "counts": counts.astype(np.int64),
            "weights": np.zeros(int(counts.max())),
        }

    def step(self, state: State, rng: Generator) -> None:
        workspace, values = self.workspace, state.values
        workspace.conditional.prepare(values)
        for m in range(len(workspace.entries)):
            j = workspace.entries[m]
            weights = workspace.weights[: workspace.counts[j]]
            for offset in range(len(weights)):
                values[workspace.positions[j]] = workspace.lows[j] + offset
                weights[offset] = workspace.conditional.log_density(values, j)
            values[workspace.positions[j]] = workspace.lows[j] + sample_log_weights(rng, weights)


class EnumerateRule(KernelRule):
    priority = 40

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        return [
            KernelProposal(Enumerate(variable), reason=describe_nonconjugacy(graph, variable))
            for variable in variables
            if compute_value_range(variable)[1].max() <= MAX_DEFAULT_VALUE_COUNT
        ]
