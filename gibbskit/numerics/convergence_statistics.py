"""R-hat and effective sample size (Vehtari et al. 2021), by quantity, from split chains.

The tests compare these with ArviZ's. Importing ArviZ takes longer than a small run, and its loop
over quantities takes longer than a large one.
"""

import numpy as np
from scipy import fft

from gibbskit.numerics import ranks

MAX_DIRECT_LAGS = 16


@np.errstate(all="ignore")
def compute_r_hat_and_ess(split_chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised R-hat and bulk ESS; NaN for a constant."""
    scores, folded_scores = (
        ranks.compute_normal_scores(split_chains),
        ranks.compute_normal_scores(ranks.fold_draws(split_chains)),
    )
    r_hat = np.fmax(_compute_r_hat(scores), _compute_r_hat(folded_scores))
    return np.where(ranks.is_constant(split_chains), np.nan, r_hat), compute_ess(scores)


@np.errstate(all="ignore")
def compute_ess(split_chains: np.ndarray) -> np.ndarray:
    """The effective size for the mean; NaN for a constant, which is not perfectly mixed."""
    length, count = split_chains.shape[2], split_chains[0].size
    lag_count = (length - 1) // 2 * 2
    means = split_chains.mean(axis=2, keepdims=True)
    centred, between_variance = split_chains - means, means.var(axis=1, ddof=1)
    # Most autocorrelations vanish within a few lags, which cost far less than a Fourier transform.
    direct_products = [
        np.vecdot(centred[..., : length - lag], centred[..., lag:]).mean(axis=1)
        for lag in range(min(MAX_DIRECT_LAGS, lag_count))
    ]
    autocorrelation_time, needs_fft = _estimate_autocorrelation_time(
        np.transpose(direct_products), between_variance, length
    )
    if needs_fft.any():
        size = fft.next_fast_len(2 * length, real=True)
        power = (np.abs(fft.rfft(centred[needs_fft], size)) ** 2).mean(axis=1)
        products = fft.irfft(power, size)[:, :lag_count]
        autocorrelation_time[needs_fft], _ = _estimate_autocorrelation_time(
            products, between_variance[needs_fft], length
        )
    return np.where(
        ranks.is_constant(split_chains),
        np.nan,
        count / np.maximum(autocorrelation_time, 1 / np.log10(count)),
    )


def _estimate_autocorrelation_time(
    products: np.ndarray, between_variance: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Geyer (1992): sums of neighbouring lags, made monotone, for as long as they are positive.

    `products` are a chain's sums of products, by lag. Also returns whether more lags are needed.
    """
    squares = products[:, :1]
    correlations = 1 - (squares / (length - 1) - products / length) / (
        squares / length + between_variance
    )
    correlations[:, 0] = 1
    even_correlations = correlations[:, ::2]
    pairs = even_correlations + correlations[:, 1::2]
    monotone = np.minimum.accumulate(pairs[:, :-1], axis=1)
    # The even lag of the first omitted pair stabilizes the estimate for antithetic chains.
    last_pair_index = np.arange(len(pairs)), (monotone > 0).sum(axis=1)
    remainder = np.where(
        pairs[last_pair_index] >= 0,
        even_correlations[last_pair_index],
        np.maximum(even_correlations[last_pair_index], 0),
    )
    return 2 * np.maximum(monotone, 0).sum(axis=1) - 1 + remainder, pairs[last_pair_index] > 0


def _compute_r_hat(split_chains: np.ndarray) -> np.ndarray:
    within_variance, between_variance = (
        split_chains.var(axis=2, ddof=1).mean(axis=1),
        split_chains.mean(axis=2).var(axis=1, ddof=1),
    )
    return np.sqrt(1 - 1 / split_chains.shape[2] + between_variance / within_variance)
