"""Multivariate normal log densities of many rows, by tiles of 4 × 4 that stay in registers."""

import numpy as np

from gibbskit.compiler import multiply_add


def add_normal_kernels(
    out: np.ndarray, log_constant: float, whitener: np.ndarray, y: np.ndarray, centre: np.ndarray
) -> None:
    """Add `log_constant` - |`whitener` · (y[:, t] - centre)|² / 2 to each `out[t]`."""
    last_index = len(whitener) - 1
    for i in range(0, len(whitener), 4):
        start, sums = 0.0 if i else -2 * log_constant, np.zeros((4, len(out) if i else 0))
        for j in range(0, i + 1, 4):
            a, b = _load_tile_row(whitener, i, j), _load_tile_row(whitener, i + 1, j)
            c, d = _load_tile_row(whitener, i + 2, j), _load_tile_row(whitener, i + 3, j)
            k, m, n = min(j + 1, last_index), min(j + 2, last_index), min(j + 3, last_index)
            p, q, r, s = centre[j], centre[k], centre[m], centre[n]
            for t in range(len(out) if j < i else 0):
                x = y[j, t] - p, y[k, t] - q, y[m, t] - r, y[n, t] - s
                sums[0, t], sums[1, t] = _add_dot(sums[0, t], a, x), _add_dot(sums[1, t], b, x)
                sums[2, t], sums[3, t] = _add_dot(sums[2, t], c, x), _add_dot(sums[3, t], d, x)
            for t in range(len(out) if j == i else 0):  # This tile is triangular, and the last.
                x = y[j, t] - p, y[k, t] - q, y[m, t] - r, y[n, t] - s
                z = (sums[0, t], sums[1, t], sums[2, t], sums[3, t]) if i else (0.0, 0.0, 0.0, 0.0)
                upper = _add_dot(z[0], a[:1], x), _add_dot(z[1], b[:2], x)
                lower = _add_dot(z[2], c[:3], x), _add_dot(z[3], d, x)
                out[t] = multiply_add(
                    -0.5, _add_dot(_add_dot(start, upper, upper), lower, lower), out[t]
                )


def _load_tile_row(whitener: np.ndarray, i: int, j: int) -> tuple[float, float, float, float]:
    """Four entries of row i from column j on, with zeros out of bounds."""
    return (
        _get_entry(whitener, i, j),
        _get_entry(whitener, i, j + 1),
        _get_entry(whitener, i, j + 2),
        _get_entry(whitener, i, j + 3),
    )


def _get_entry(whitener: np.ndarray, i: int, j: int) -> float:
    return whitener[i, j] if j <= i < len(whitener) else 0.0


def _add_dot(total: float, a: tuple[float, ...], b: tuple[float, ...]) -> float:
    """total + a · b, over the length of a."""
    for j in range(len(a)):
        total = multiply_add(a[j], b[j], total)
    return total
