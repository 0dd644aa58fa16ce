"""Tests whether short chains, each initialized at an exact draw, preserve its distribution.

With a correct sampler every state of such a chain is an exact draw, and the chains are independent,
so standard errors hold however slowly it mixes. Ranks make the tests robust to heavy tails.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from gibbskit.testing.checks import PropertyError

FALSE_POSITIVE_RATE = 1e-5


def compare_distributions(
    exact: Mapping[str, np.ndarray], chains: Mapping[str, np.ndarray]
) -> None:
    """Test the mean of each quantity's rank, and of each product of two ranks.

    Quantities are by draw in `exact`, and by (chain, draw) in `chains`.
    """
    names = list(exact)
    sorted_draws = {name: np.sort(exact[name]) for name in names}
    reference, sampled = (_compute_ranks(sorted_draws, draws) for draws in (exact, chains))
    chain_count, length, _ = sampled.shape
    expected = reference.T @ reference / len(reference)
    variance = (reference.T**2 @ reference**2 / len(reference) - expected**2).clip(0)
    chain_moments = sampled.transpose(0, 2, 1) @ sampled / length
    # The last term allows for a rare state that no chain happened to start in.
    error = np.sqrt(
        variance / len(reference) + chain_moments.var(0) / chain_count + (4 / chain_count) ** 2
    )
    scores = np.triu(chain_moments.mean(0) - expected) / error
    max_score = -ndtri(FALSE_POSITIVE_RATE / (len(names) * (len(names) + 3)))
    exceeds_limit = np.abs(scores) > max_score
    if not exceeds_limit.any():
        return
    # A shift in one quantity is the simplest example, if there is one.
    reported_scores = scores[:1] if exceeds_limit[0].any() else scores
    i, j = np.unravel_index(np.abs(reported_scores).argmax(), reported_scores.shape)
    first, second = names[i - 1], names[j - 1]
    if i == 0:
        medians = np.median(chains[second]), np.median(exact[second])
        description = f"{second} (median {medians[0]:.4g}; it should be {medians[1]:.4g})"
    else:
        description = (
            f"the dispersion of {first}" if i == j else f"the correlation of {first} with {second}"
        )
    raise PropertyError(
        f"{description} is too {'high' if scores[i, j] > 0 else 'low'}, by {abs(scores[i, j]):.1f} "
        f"Monte Carlo standard errors (the limit is {max_score:.1f})."
    )


def _compute_ranks(
    sorted_draws: Mapping[str, np.ndarray], draws: Mapping[str, np.ndarray]
) -> np.ndarray:
    """A column of ones, then each quantity's mid-rank on a scale from -1 to 1."""
    columns = [
        (x.searchsorted(draws[name], "left") + x.searchsorted(draws[name], "right")) / len(x) - 1
        for name, x in sorted_draws.items()
    ]
    return np.stack([np.ones_like(columns[0]), *columns], axis=-1)
