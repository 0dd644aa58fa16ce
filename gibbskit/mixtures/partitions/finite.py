"""Priors with finitely many components, whose weights are symmetric Dirichlet."""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import betaln, gammaln

from gibbskit.hyperparameters import hyperparameter
from gibbskit.mixtures.partitions.prior import PartitionPrior
from gibbskit.support import POSITIVE, Support
from gibbskit.typing import Number

MAX_COMPONENTS = 100_000
# Terms that together fall below e ** -37 of a sum cannot change it in double precision.
LOG_TOLERANCE = -37.0


@attrs.frozen(kw_only=True)
class FiniteDirichlet(PartitionPrior):
    """A fixed number of `components`, not necessarily all occupied, with Dirichlet weights."""

    components: float = hyperparameter(Support("a whole number, 1 or more", 1, integer=True))
    component_concentration: Number = hyperparameter(POSITIVE, default=1.0)

    @property
    def discount(self) -> float:
        return -self.component_concentration

    @property
    def max_cluster_count(self) -> float:
        return self.components if isinstance(self.components, float) else np.inf

    def log_weight(self, cluster_count: int, row_count: int) -> float:
        if cluster_count > self.components:
            return -np.inf
        gamma = self.component_concentration
        total = betaln(gamma * self.components, row_count) - gammaln(row_count)
        for k in range(cluster_count):
            total += np.log(gamma * (self.components - k))
        return total

    def compute_new_cluster_weight(self, cluster_count: int, row_count: int) -> float:
        empty_count = self.components - cluster_count
        return self.component_concentration * empty_count if empty_count > 0 else 0.0

    def sample_unoccupied_mass(self, cluster_count: int, row_count: int, rng: Generator) -> float:
        return self.compute_new_cluster_weight(cluster_count, row_count)


def _describe_distribution(distribution: Any) -> str:
    if not hasattr(distribution, "dist"):
        return repr(distribution)
    arguments = [*map(str, distribution.args), *(f"{k}={x}" for k, x in distribution.kwds.items())]
    return f"{distribution.dist.name}({', '.join(arguments)})"


@functools.lru_cache(maxsize=8)
def _tabulate_components(components: Any) -> np.ndarray:
    """log P(M = m) and log P(M ≥ m), in two rows, for m from 0 to the last that is possible."""
    error_context = "components of MixtureOfFiniteMixtures"
    description = _describe_distribution(components)
    if not hasattr(components, "logpmf") or not hasattr(components, "dist"):
        raise TypeError(
            f"{error_context} must be a frozen discrete scipy.stats distribution, such as "
            f"poisson(3, loc=1), not {description}. For one number, use FiniteDirichlet."
        )
    if components.cdf(0) > 0:
        raise ValueError(f"{error_context} must be 1 or more, unlike {description}: add loc=1.")
    with np.errstate(divide="ignore"):
        log_pmf = components.logpmf(np.arange(MAX_COMPONENTS + 1))
    if not np.exp(log_pmf).sum() > 0.999:
        raise ValueError(
            f"{error_context} must be a distribution on the whole numbers up to {MAX_COMPONENTS}, "
            f"unlike {description}."
        )
    log_pmf = log_pmf[: np.flatnonzero(log_pmf > -np.inf)[-1] + 1]
    return np.array([log_pmf, np.logaddexp.accumulate(log_pmf[::-1])[::-1]])


@attrs.frozen(kw_only=True)
class MixtureOfFiniteMixtures(PartitionPrior):
    """A `FiniteDirichlet` with a prior on its number of components (Miller and Harrison 2018).

    `components` is a frozen `scipy.stats` distribution on the positive integers, such as
    `poisson(3, loc=1)`. It is truncated at 100,000.
    """

    components: Any = attrs.field(
        repr=_describe_distribution, eq=_describe_distribution, metadata={"compiled": False}
    )
    component_concentration: Number = hyperparameter(POSITIVE, default=1.0)
    table: Any = attrs.field(init=False, repr=False, eq=False, default=None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        object.__setattr__(self, "table", _tabulate_components(self.components))

    @property
    def discount(self) -> float:
        return -self.component_concentration

    @property
    def max_cluster_count(self) -> float:
        return self.table.shape[1] - 1

    def log_weight(self, cluster_count: int, row_count: int) -> float:
        return self._sum_components(np.inf, cluster_count, row_count)[0]

    def sample_unoccupied_mass(self, cluster_count: int, row_count: int, rng: Generator) -> float:
        target = self.log_weight(cluster_count, row_count) - rng.standard_exponential()
        component_count = self._sum_components(target, cluster_count, row_count)[1]
        return self.component_concentration * (component_count - cluster_count)

    def _sum_components(
        self, target: float, cluster_count: int, row_count: int
    ) -> tuple[float, int]:
        """The log of Σ P(M = m) · V(cluster_count, row_count | m) up to `target`, and the last
        m."""
        gamma, total, last_component_count = self.component_concentration, -np.inf, cluster_count
        log_arrangements = cluster_count * np.log(gamma) + gammaln(cluster_count + 1.0)
        for m in range(cluster_count, self.table.shape[1]):
            log_rising = gammaln(gamma * m + row_count)
            # With k clusters of n rows, V(k, n | m) ≤ Γ(γm + k) / Γ(γm + n), which decreases in m.
            log_tail_bound = self.table[1, m] + gammaln(gamma * m + cluster_count) - log_rising
            if log_tail_bound < total + LOG_TOLERANCE or total >= target:
                break
            if self.table[0, m] > -np.inf:
                term = self.table[0, m] + log_arrangements + gammaln(gamma * m) - log_rising
                total, last_component_count = np.logaddexp(total, term), m
            log_arrangements += np.log((m + 1) / (m + 1 - cluster_count))
        return total, last_component_count
