"""Split and rank-normalised chains (Vehtari et al. 2021), for many quantities at once.

Arrays are by quantity, chain and draw.
"""

import functools

import numpy as np
from scipy.special import ndtri

MIN_DRAWS = 8


def split_chains(draws: np.ndarray) -> np.ndarray:
    """Each half of a chain as a chain, so that a drift shows as disagreement."""
    half_length = draws.shape[2] // 2
    return np.concatenate([draws[..., :half_length], draws[..., -half_length:]], axis=1)


def fold_draws(draws: np.ndarray) -> np.ndarray:
    """Distances from the median, which differ between chains of unequal variance."""
    sorted_values = np.sort(draws.reshape(len(draws), -1))
    median = sorted_values[
        :, (sorted_values.shape[1] - 1) // 2 : sorted_values.shape[1] // 2 + 1
    ].mean(axis=1)
    return np.abs(draws - median[:, None, None])


def compute_normal_scores(draws: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank among all chains. Ties share their mean rank."""
    pooled = draws.reshape(len(draws), -1)
    table, scores = _build_score_table(pooled.shape[1]), np.empty(pooled.shape)
    for values, out in zip(pooled, scores, strict=True):
        order = np.argsort(values)
        sorted_values = values[order]
        is_increasing = sorted_values[1:] != sorted_values[:-1]
        if is_increasing.all():
            out[order] = table[::2]
        else:
            edges = np.flatnonzero(np.concatenate([[True], is_increasing, [True]]))
            out[order] = np.repeat(table[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(draws.shape)


@functools.lru_cache(maxsize=2)
def _build_score_table(count: int) -> np.ndarray:
    """Blom's scores for the ranks 1, 1.5, 2, ..."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def is_constant(draws: np.ndarray) -> np.ndarray:
    return draws.min(axis=(1, 2)) == draws.max(axis=(1, 2))
