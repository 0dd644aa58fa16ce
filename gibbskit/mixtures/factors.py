"""A mixture's factor of the log density, as a function of its hyperparameters or latent rows."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.expressions.codegen import Formula
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.component import find_likelihood_hyperparameters
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.factors import Factor
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class _ClusterFactor(PassedByReference):
    clusters: Clusters
    violations: Formula

    def prepare(self, values: np.ndarray) -> float:
        return 0.0


class _PartitionFactor(_ClusterFactor):
    def log_density(self, values: np.ndarray, entry: int) -> float:
        if self.violations.evaluate_at(values, 0):
            return -np.inf
        return self.clusters.prior.log_probability(self.clusters.sizes[: self.clusters.count])


class _BaseFactor(_ClusterFactor):
    """Only occupied clusters count: the others' parameters are integrated out."""

    def log_density(self, values: np.ndarray, entry: int) -> float:
        if self.violations.evaluate_at(values, 0):
            return -np.inf
        total = 0.0
        for k in range(self.clusters.count):
            total += self.clusters.component.log_prior(self.clusters.thetas[k])
        return total


class _EvidenceFactor(_ClusterFactor):
    """Every cluster's parameters are integrated out."""

    def log_density(self, values: np.ndarray, entry: int) -> float:
        if self.violations.evaluate_at(values, 0):
            return -np.inf
        total = 0.0
        for k in range(self.clusters.count):
            total += self.clusters.component.log_evidence(self.clusters.stats[k])
        return total


@attrs.frozen(eq=False)
class _RowFactor(PassedByReference):
    clusters: Clusters
    is_per_row: bool

    def prepare(self, values: np.ndarray) -> float:
        self.clusters.write_labels()
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        clusters, total = self.clusters, 0.0
        start, stop = (entry, entry + 1) if self.is_per_row else (0, clusters.row_count)
        for position in range(start, stop):
            theta = clusters.thetas[clusters.labels[position]]
            total += clusters.component.log_likelihood(theta, clusters.distinct_indexes[position])
        return total


@attrs.frozen(eq=False)
class _SupportFactor(PassedByReference):
    """Restricts unobserved rows to the support of the family's likelihood."""

    rows: _RowFactor
    y: np.ndarray
    low: float
    high: float

    def prepare(self, values: np.ndarray) -> float:
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        start, stop = (entry, entry + 1) if self.rows.is_per_row else (0, len(self.y))
        for position in range(start, stop):
            if not self.low <= self.y[position] <= self.high:
                return -np.inf
        return self.rows.log_density(values, entry)


def build_mixture_factor(
    graph: Graph, mixture: Mixture, clusters: Clusters, targets: Collection[Variable], entries: int
) -> Factor:
    def build_range_check(owners: Any) -> Any:
        """The range check of the `owners` whose variable fields depend on `targets`, or None."""
        checks = [
            owner.build_support_check(graph)
            for owner in owners
            if any(not x.unknowns.isdisjoint(targets) for x in owner.variable_fields().values())
        ]
        return combine_objects(checks, "evaluate_at") if checks else None

    factors: list[Factor] = []
    if violations := build_range_check([mixture.process]):
        factors.append(_PartitionFactor(clusters, violations))
    if violations := build_range_check(mixture.family.parts().values()):
        factor_type = _EvidenceFactor if clusters.is_collapsed[0] else _BaseFactor
        factors.append(factor_type(clusters, violations))
    if mixture in targets:
        y, support = clusters.values[graph.spans[mixture]], mixture.support
        factors.append(
            _SupportFactor(_RowFactor(clusters, entries > 1), y, support.low, support.high)
        )
    elif not find_likelihood_hyperparameters(mixture.family).isdisjoint(targets):
        factors.append(_RowFactor(clusters, is_per_row=False))
    return combine_objects(factors, "prepare", "log_density")
