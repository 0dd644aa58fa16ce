"""The exact posterior over the partitions of a few rows."""

import functools

import numpy as np
from scipy.special import softmax

from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import get_known_values
from gibbskit.testing import reference

MAX_ROWS = 10


def enumerate_partitions(row_count: int) -> np.ndarray:
    """Each partition once, as labels numbered in order of first appearance."""
    partitions: list[tuple[int, ...]] = [(0,)]
    for _ in range(row_count - 1):
        partitions = [(*labels, k) for labels in partitions for k in range(max(labels) + 2)]
    return np.array(partitions)


def exact_partitions(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Every partition of an observed mixture's rows, and its posterior probability.

    The first array is (partition, row), with labels numbered from 0 in order of first appearance.
    The mixture needs fixed hyperparameters and at most 10 rows.
    """
    if not mixture.is_observed or mixture.parents or mixture.size > MAX_ROWS:
        raise ValueError(
            f"To be enumerated, {mixture.title} must be observed, with fixed hyperparameters "
            f"and at most {MAX_ROWS} rows."
        )
    process = mixture.process

    @functools.cache
    def compute_log_prior(sizes: tuple[int, ...]) -> float:
        is_possible = len(sizes) <= process.max_cluster_count
        return process.log_probability(np.array(sizes)) if is_possible else -np.inf

    labels, powers = enumerate_partitions(mixture.size), 1 << np.arange(mixture.size)
    subsets = np.arange(2**mixture.size)[:, None] & powers > 0
    marginals = np.array([_compute_subset_log_marginal(mixture, members) for members in subsets])
    clusters = labels[:, None, :] == np.arange(mixture.size)[:, None]
    priors = [
        compute_log_prior(tuple(filter(None, row))) for row in np.sort(clusters.sum(-1)).tolist()
    ]
    return labels, softmax(marginals[clusters @ powers].sum(-1) + priors)


def _compute_subset_log_marginal(mixture: Mixture, members: np.ndarray) -> float:
    total = 0.0
    for part, columns in zip(mixture.family.parts().values(), mixture.rows.parts, strict=True):
        known = get_known_values(part, columns)
        rows = [
            (columns.y[i], *(x[i] if name in columns.known else x for name, x in known.items()))
            for i in np.flatnonzero(members & ~columns.missing)
        ]
        total += reference.compute_log_marginal(part, rows) if rows else 0.0
    return total
