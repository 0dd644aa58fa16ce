"""Likelihoods of a block of rows under many clusters, in loops that compile to vector code."""

import numpy as np

from gibbskit.compiler import exp_vectorized
from gibbskit.mixtures.component_methods import ComponentMethods

BLOCK_SIZE = 256


def score_block(
    component: ComponentMethods,
    thetas: np.ndarray,
    base: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Set `out[k, j]` to `base[k]` plus the log likelihood of row `start + j` in cluster k."""
    for k in range(len(thetas)):
        scores, value = out[k], base[k]
        for j in range(stop - start):
            scores[j] = value
    component.add_log_kernels(thetas, start, stop, out)


def update_maxima(scores: np.ndarray, maxima: np.ndarray) -> None:
    for k in range(len(scores)):
        row = scores[k]
        for j in range(len(maxima)):
            maxima[j] = np.fmax(maxima[j], row[j])  # A branch would make slow, masked stores.


def exponentiate_scores(scores: np.ndarray, reference: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(reference)):
        out[j] = exp_vectorized(scores[j] - reference[j])
