"""A fast, deterministic clustering with one covariance for all clusters.

A diagonal covariance is stored as a vector, so that the cost is linear in the number of columns.
"""

from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import multigammaln

CLUSTER_COUNTS = 2, 3, 4, 5, 7, 10, 14, 19, 25, 32, 40, 50
MAX_REFINEMENTS = 8
HOMOGENEITY_CANDIDATES = 1, 2, 4, 10
COLUMN_BLOCK_SIZE = 32


class PilotFit(NamedTuple):
    score: float
    within: np.ndarray
    means: np.ndarray
    labels: np.ndarray


@attrs.frozen(eq=False)
class PilotClustering:
    x: np.ndarray
    """Rows, with 0 for missing values."""
    missing: np.ndarray
    rounding: np.ndarray
    """Each column's variance from rounding, without which each value would form a cluster."""
    steps: np.ndarray
    """Each column's grid step, or 0 where its smallest gap already covers that."""
    independent: bool
    """Whether the covariance is diagonal."""

    @classmethod
    def from_rows(cls, x: np.ndarray, independent: bool, steps: np.ndarray) -> "PilotClustering":
        """A column's resolution is its smallest gap, or its entry of `steps` if that is larger."""
        gaps = np.diff(np.sort(x, axis=0), axis=0)
        min_gaps = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
        min_gaps = np.where(min_gaps < np.inf, min_gaps, 1.0)
        steps = np.where(steps > 1.01 * min_gaps, steps, 0.0)
        rounding = np.maximum(min_gaps, steps) ** 2 / 12
        return cls(np.nan_to_num(x), np.isnan(x), rounding, steps, independent)

    def find_best_fit(self) -> PilotFit:
        """Search under three metrics: total variances, per-column fits, and the best fit so far."""
        single_cluster = self._fit_labels(np.zeros(len(self.x), int))
        within = single_cluster.within
        best = self._search_cuts(single_cluster, within if self.independent else within.diagonal())
        if self.x.shape[1] == 1:
            return best
        # A column that separates the clusters has a large variance, which would hide it.
        columns = (
            np.sort(x[~is_missing])[1::3]
            for x, is_missing in zip(self.x.T, self.missing.T, strict=True)
        )
        column_variances = [
            PilotClustering.from_rows(x[:, None], True, step).find_best_fit().within.item()
            if len(x)
            else 1.0
            for x, step in zip(columns, self.steps, strict=True)
        ]
        best = self._search_cuts(best, np.array(column_variances))
        return self._search_cuts(best, best.within)

    def estimate_homogeneity(self, fit: PilotFit) -> float:
        """The similarity of the clusters' covariances, from `HOMOGENEITY_CANDIDATES`.

        It maximizes their evidence under an inverse Wishart prior with mean `fit.within` and the
        weight of that multiple of (columns + 1) rows.
        """
        if len(fit.means) == 1:
            return 1.0
        residuals = np.where(self.missing, 0, self._impute_missing(fit) - fit.means[fit.labels])
        # The covariance is block diagonal, with blocks of one column or one block of all.
        size = 1 if self.independent else self.x.shape[1]
        residuals = residuals.reshape(len(residuals), -1, size).transpose(1, 0, 2)
        rounding = self.rounding.reshape(-1, size, 1) * np.eye(size)
        weight = (size + 1) * np.array(HOMOGENEITY_CANDIDATES)[:, None]
        scale, df = weight[..., None, None] * fit.within.reshape(-1, size, size), weight + size + 1
        evidence = -len(fit.means) * _compute_log_normalizer(df, scale)
        for cluster in range(len(fit.means)):
            is_member = fit.labels == cluster
            counts = np.maximum((~self.missing[is_member, ::size]).sum(axis=0) - 1, 0)
            rows = residuals[:, is_member]
            scatter = rows.mT @ rows + counts[:, None, None] * rounding
            evidence += _compute_log_normalizer(df + counts, scale + scatter)
        return HOMOGENEITY_CANDIDATES[np.argmax(evidence.sum(axis=1))]

    def _search_cuts(self, best: PilotFit, metric: np.ndarray) -> PilotFit:
        """The best of `best` and of several cuts of Ward's tree, each refined by reassignment."""
        from scipy.cluster.hierarchy import fcluster, ward

        cluster_counts = [count for count in CLUSTER_COUNTS if 5 * count <= len(self.x)]
        if not cluster_counts:
            return best
        tree = ward(whiten_rows(self._impute_missing(best), metric))
        for cluster_count in cluster_counts:
            fit = self._fit_labels(fcluster(tree, cluster_count, "maxclust"))
            for _ in range(MAX_REFINEMENTS):
                labels = self._assign_rows(fit)
                if (labels == fit.labels).all():
                    break
                previous, fit = fit, self._fit_labels(labels)
                if fit.score < previous.score + 1:
                    break
            best = fit if fit.score > best.score else best
        return best

    def _fit_labels(self, labels: np.ndarray) -> PilotFit:
        """Scored by the integrated completed likelihood (Biernacki, Celeux and Govaert 2000)."""
        sizes = np.bincount(labels)
        labels, sizes = (sizes > 0).cumsum()[labels] - 1, sizes[sizes > 0]
        (row_count, column_count), membership = self.x.shape, np.eye(len(sizes))[:, labels]
        counts = membership @ ~self.missing
        means = membership @ self.x / np.maximum(counts, 1)
        residuals = np.where(self.missing, 0, self.x - means[labels])
        df = np.maximum(np.maximum(counts - 1, 0).sum(axis=0), 1)
        if self.independent:
            within = _sum_column_squares(residuals) / df + self.rounding
            log_determinant = np.log(within).sum()
        else:
            covariance = residuals.T @ residuals / np.sqrt(df * df[:, None])
            # Shrunk correlations keep it definite with more columns than rows.
            weight = row_count / (row_count + column_count)
            diagonal = (1 - weight) * covariance.diagonal() + self.rounding
            within = weight * covariance + np.diag(diagonal)
            log_determinant = np.linalg.slogdet(within)[1]
        score = sizes @ np.log(sizes / row_count) - row_count * log_determinant / 2
        penalty = len(sizes) * (column_count + 1) * np.log(row_count) / 2
        return PilotFit(score - penalty, within, means, labels)

    def _assign_rows(self, fit: PilotFit) -> np.ndarray:
        means = whiten_rows(fit.means, fit.within)
        intercepts = np.log(np.bincount(fit.labels)) - (means**2).sum(axis=1) / 2
        rows = whiten_rows(self._impute_missing(fit), fit.within)
        return (np.dot(rows, means.T) + intercepts).argmax(axis=1)

    def _impute_missing(self, fit: PilotFit) -> np.ndarray:
        return np.where(self.missing, fit.means[fit.labels], self.x)


def whiten_rows(rows: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Transform `rows` so that `covariance`, a matrix or its diagonal, becomes the identity."""
    if covariance.ndim == 1:
        return np.multiply(rows, 1 / np.sqrt(covariance), order="C")
    return rows @ np.linalg.inv(np.linalg.cholesky(covariance)).T


def _sum_column_squares(x: np.ndarray) -> np.ndarray:
    """By matrix products, because priors in saved runs depend on their order of summation."""
    blocks = (x[:, j : j + COLUMN_BLOCK_SIZE] for j in range(0, x.shape[1], COLUMN_BLOCK_SIZE))
    return np.concatenate([(block.T @ block).diagonal() for block in blocks])


def _compute_log_normalizer(df: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return multigammaln(df / 2, scale.shape[-1]) - df / 2 * np.linalg.slogdet(scale)[1]
