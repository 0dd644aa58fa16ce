"""Centred statistics, which keep their precision however far from zero the data lies."""

import numpy as np

from gibbskit.compiler import Named, named


def merge_moments(total: Named, other: Named, weight: float) -> Named:
    """Pool the `count`, `mean` and `scatter` of two sets of rows (Chan, Golub and LeVeque 1979)."""
    added_count = weight * other.count
    count, deviation = total.count + added_count, other.mean - total.mean
    if count <= 0:
        return named(count=0, mean=0, scatter=0)
    if not total.count:  # Avoid the latency of a division, which matters in small models.
        return named(count=count, mean=other.mean, scatter=weight * other.scatter)
    fraction = added_count / count
    scatter = (
        total.scatter + weight * other.scatter + total.count * fraction * deviation * deviation
    )
    return named(
        count=count, mean=total.mean + fraction * deviation, scatter=scatter if scatter > 0 else 0.0
    )


def add_point(
    count: float, mean: np.ndarray, scatter: np.ndarray, weight: float, x: np.ndarray
) -> None:
    """Pool, in place, the moments of `count` vectors with `weight` copies of `x`.

    Only the lower triangle of `scatter` is updated.
    """
    pooled_count = count + weight
    fraction = weight / pooled_count if pooled_count > 0 else 0.0
    for i in range(len(x)):
        factor, row = count * fraction * (x[i] - mean[i]), scatter[i]
        for j in range(i + 1):
            row[j] = row[j] + factor * (x[j] - mean[j]) if pooled_count > 0 else 0.0
    for i in range(len(x)):
        mean[i] = mean[i] + fraction * (x[i] - mean[i]) if pooled_count > 0 else 0.0


def add_scatter(
    matrix: np.ndarray, scatter: np.ndarray, weight: float, deviation: np.ndarray
) -> np.ndarray:
    """matrix + scatter + weight · d · dᵀ for d = `deviation`, ignoring negative variances."""
    out = np.empty(matrix.shape)
    for i in range(len(deviation)):
        for j in range(i + 1):
            entry = scatter[i, j] if scatter[i, i] > 0 and scatter[j, j] > 0 else 0.0
            out[i, j] = out[j, i] = matrix[i, j] + entry + weight * deviation[i] * deviation[j]
    return out
