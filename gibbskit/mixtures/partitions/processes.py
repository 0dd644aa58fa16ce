"""Priors with infinitely many components."""

from typing import Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import betaln, gammaln

from gibbskit.arguments import validate_integer
from gibbskit.densities import ALMOST_ONE
from gibbskit.hyperparameters import hyperparameter
from gibbskit.mixtures.partitions.prior import PartitionPrior
from gibbskit.support import POSITIVE, Support
from gibbskit.typing import Number


@attrs.frozen(kw_only=True)
class DirichletProcess(PartitionPrior):
    """A row joins a cluster in proportion to its size, or a new one by `concentration`."""

    concentration: Number = hyperparameter(POSITIVE, default=1.0)

    @classmethod
    def from_expected_clusters(cls, clusters: float, *, rows: int) -> Self:
        """The process under which `rows` rows occupy `clusters` clusters on average."""
        from scipy.optimize import brentq

        rows = validate_integer(rows, "rows", 2)
        if not 1 < clusters < rows:
            raise ValueError(f"clusters must be above 1 and below rows ({rows}), not {clusters}.")
        previous_row_counts = np.arange(rows)

        def compute_excess(log_alpha: float) -> float:
            return (1 / (1 + previous_row_counts * np.exp(-log_alpha))).sum() - clusters

        return cls(concentration=np.exp(brentq(compute_excess, -100, 100)))

    @property
    def discount(self) -> float:
        return 0.0

    def log_weight(self, cluster_count: int, row_count: int) -> float:
        alpha = self.concentration
        return cluster_count * np.log(alpha) + betaln(alpha, row_count) - gammaln(row_count)

    def compute_new_cluster_weight(self, cluster_count: int, row_count: int) -> float:
        return self.concentration

    def sample_unoccupied_mass(self, cluster_count: int, row_count: int, rng: Generator) -> float:
        return self.concentration


@attrs.frozen(kw_only=True)
class PitmanYor(PartitionPrior):
    """Rows join a cluster by size - discount, or a new one by concentration + discount · clusters.

    The number of clusters grows as rows ** discount (Pitman and Yor 1997).
    """

    concentration: Number = hyperparameter(Support("above -discount", -1, open=True), default=1.0)
    discount: Number = hyperparameter(Support("0 or more, and below 1", 0, ALMOST_ONE))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not self.variable_fields() and self.concentration <= -self.discount:
            raise ValueError(
                f"concentration of PitmanYor must be above -discount, not {self.concentration}."
            )

    def log_weight(self, cluster_count: int, row_count: int) -> float:
        alpha = self.concentration
        if alpha <= -self.discount:
            return -np.inf
        total = betaln(alpha + 1, row_count) - gammaln(row_count) + np.log(alpha + row_count)
        for k in range(1, cluster_count):
            total += np.log(alpha + k * self.discount)
        return total

    def compute_new_cluster_weight(self, cluster_count: int, row_count: int) -> float:
        return self.concentration + cluster_count * self.discount

    def sample_unoccupied_mass(self, cluster_count: int, row_count: int, rng: Generator) -> float:
        return self.compute_new_cluster_weight(cluster_count, row_count)
