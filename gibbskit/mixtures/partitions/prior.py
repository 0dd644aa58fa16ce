"""The interface of a prior on partitions."""

import abc
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit.expressions.expression import Expression
from gibbskit.hyperparameters import HasHyperparameters


class PartitionPrior(HasHyperparameters, abc.ABC):
    """A prior of Gibbs type (Gnedin and Pitman 2006).

    n rows in k clusters have probability V(k, n) · ∏ Γ(size - discount) / Γ(1 - discount), so a
    row joins a cluster with weight size - discount. Finite mixtures have a negative discount.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def discount(self) -> float: ...

    @abc.abstractmethod
    def log_weight(self, cluster_count: int, row_count: int) -> float:
        """log V(cluster_count, row_count)."""

    @abc.abstractmethod
    def sample_unoccupied_mass(self, cluster_count: int, row_count: int, rng: Generator) -> float:
        """The Dirichlet parameter m of all unoccupied weight; a cluster's is size - discount.

        Stick j = 1, 2, ... then takes a Beta(1 - discount, m + j · discount) fraction of the rest.
        """

    def compute_new_cluster_weight(self, cluster_count: int, row_count: int) -> float:
        """The weight of a new cluster for the last row, if the others occupy `cluster_count` ≥
        1."""
        return np.exp(
            self.log_weight(cluster_count + 1, row_count)
            - self.log_weight(cluster_count, row_count)
        )

    def log_cluster_weight(self, size: int) -> float:
        return gammaln(size - self.discount) - gammaln(1 - self.discount)

    def log_probability(self, sizes: np.ndarray) -> float:
        """The log prior of one partition whose clusters have these sizes."""
        total, row_count = 0.0, 0
        for k in range(len(sizes)):
            total += self.log_cluster_weight(sizes[k])
            row_count += sizes[k]
        return total + self.log_weight(len(sizes), row_count)

    @property
    def max_discount(self) -> float:
        """The discount, or its upper bound if it is a variable."""
        if "discount" in self.variable_fields():
            return 1.0
        return 0.0 if isinstance(self.discount, Expression) else self.discount

    @property
    def max_cluster_count(self) -> float:
        return np.inf
