"""The quantities that results report and diagnose, under the user's names and labels."""

from typing import Any, NamedTuple

import numpy as np

from gibbskit.analysis.log_densities import compute_partition_log_density
from gibbskit.expressions.entry_names import format_entry_names
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.quantities import Deterministic
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.subsampling import select_spaced_slice
from gibbskit.support import CORRELATION, POSITIVE_DEFINITE
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.variable import Variable

ROW_PAIR_COUNT = 400


class Trace(NamedTuple):
    name: str
    values: np.ndarray
    """By chain, draw and entry."""
    node: Expression | None = None
    """The array that the entries belong to; None for a statistic of a partition."""
    entries: np.ndarray = np.zeros(1, int)
    """The flat index in `node` of each entry."""

    def format_names(self, selection: Any = slice(None)) -> list[str]:
        """The summary's row names for the entries at `selection`."""
        if self.node is None:
            return [self.name]
        return format_entry_names(self.node, self.name, self.entries[selection])

    def format_name(self, entry: int) -> str:
        return self.format_names([entry])[0]


def list_reported_nodes(fit: PosteriorDraws) -> list[Expression]:
    """Variables with unknown entries, mixtures, and Deterministics."""
    return [
        node
        for node in fit.graph.named.values()
        if isinstance(node, Deterministic) or node in fit.graph.spans or node.name in fit.partitions
    ]


def is_observed(node: Expression) -> bool:
    return isinstance(node, Variable) and node.is_observed


def select_observed_rows(fit: PosteriorDraws, key: Any) -> dict[Variable, np.ndarray]:
    """The `present_rows` of one variable, or by default of all that have some."""
    variables = fit.graph.variables if key is None else [fit.graph.get_variable(key)]
    observed = {variable: rows for variable in variables if len(rows := variable.present_rows)}
    if not observed:
        subject = "The model" if key is None else variables[0].title
        raise ValueError(f"{subject} has no observed rows to compare with predictions.")
    return observed


def build_value_trace(fit: PosteriorDraws, node: Expression) -> Trace:
    """The draws of an expression, or of just the distinct unknown entries of a variable."""
    name = node.name or repr(node)
    if isinstance(node, Variable) and node.unknowns:
        selection = _select_distinct_entries(node)
        values = fit.flat[..., fit.graph.spans[node]][..., selection]
        return Trace(name, values, node, node.free[selection])
    return Trace(name, fit[node].reshape(*fit.shape, node.size), node, np.arange(node.size))


def _select_distinct_entries(variable: Variable) -> Any:
    """Among the free entries: of a symmetric matrix the upper triangle, less a unit diagonal."""
    offset = {POSITIVE_DEFINITE.rule: 0, CORRELATION.rule: 1}.get(variable.support.rule)
    if offset is None:
        return slice(None)
    rows, columns = np.divmod(variable.free % variable.event_size, variable.shape[-1])
    return columns >= rows + offset


def build_partition_traces(
    fit: PosteriorDraws, mixture: Mixture, draws: Any = slice(None)
) -> list[Trace]:
    """Traces of the statistics that are invariant to relabelling the clusters of `mixture`."""
    quantities = {
        "n_clusters": fit.partitions[mixture.name].counts[:, draws],
        "log_density": compute_partition_log_density(fit, mixture, draws),
        "partition_distance": _compute_partition_distance(fit, mixture),
    }
    return [
        Trace(f"{mixture.name}_{key}", values[..., None].astype(float))
        for key, values in quantities.items()
        if values.size
    ]


def find_partition_trace(fit: PosteriorDraws, name: str) -> np.ndarray | None:
    """By chain and draw, the one of a mixture's `build_partition_traces` called `name`, if any."""
    for mixture_name, stored in fit.partitions.items():
        if name == f"{mixture_name}_n_clusters":
            return stored.counts.astype(np.int64)
        if name.startswith(f"{mixture_name}_"):
            for trace in build_partition_traces(fit, fit.get_mixture(mixture_name)):
                if trace.name == name:
                    return trace.values[..., 0]
    return None


def _compute_partition_distance(fit: PosteriorDraws, mixture: Mixture) -> np.ndarray:
    """The fraction of sampled row pairs whose co-clustering differs from that in the first draw.

    Chains in different modes differ in this even if their densities and counts agree.
    """
    labels = fit.partitions[mixture.name].labels
    if not labels.size:
        return np.empty(0)
    labels = labels[:, select_spaced_slice(labels.shape[1])]
    pairs = fit.create_rng("pairs", mixture.name).integers(
        labels.shape[2], size=(2, ROW_PAIR_COUNT)
    )
    is_same_cluster = labels[..., pairs[0]] == labels[..., pairs[1]]
    return np.count_nonzero(is_same_cluster != is_same_cluster[:1, :1], axis=-1) / ROW_PAIR_COUNT
