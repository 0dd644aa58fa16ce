"""Leave-one-out scores by importance sampling (Vehtari, Gelman and Gabry 2017).

Each function takes log likelihoods by row and draw. Their reciprocals are the importance ratios.
The results equal ArviZ's, which takes one row at a time and so would take longer than the run.
"""

import numpy as np

from gibbskit.numerics import convergence_statistics, ranks

MAX_PRECISE_ERROR = 0.01
MAX_HEAVY_TAIL_ERROR = 0.05
"""Above k = 0.5 the ratios have no variance, and a few large ones can be all that the draws show of
another mode. Such a row is reliable only with about 400 effective draws."""
SCORE_DTYPE = np.dtype(
    [("elpd", float), ("lppd", float), ("pareto_k", float), ("reliable", bool), ("error", float)]
)
"""`lppd` is a row's log density given all rows. `error` is the standard error of the unsmoothed
`elpd`, were the draws independent."""


@np.errstate(all="ignore")
def compute_raw_scores(log_likelihoods: np.ndarray) -> np.ndarray:
    """Scores from the raw ratios, which are reliable if the largest ratio is moderate.

    Moderate means below a quarter of the level, √draws times their mean, at which Ionides (2008)
    truncates them. The shape of the tail then hardly matters, and a Pareto k can mislead: it is
    scale invariant, so it can be 7 for groups of ratios that differ by a few per cent.
    """
    draw_count, minimum = log_likelihoods.shape[1], log_likelihoods.min(axis=1)
    ratios = np.exp(minimum[:, None] - log_likelihoods)
    mean = ratios.mean(axis=1)
    scores = np.empty(len(log_likelihoods), SCORE_DTYPE)
    scores["elpd"], scores["pareto_k"] = minimum - np.log(mean), np.nan
    scores["lppd"] = minimum + np.log((1 / ratios).mean(axis=1))
    if (overflows := ~np.isfinite(scores["lppd"])).any():
        scores["lppd"][overflows] = _log_sum_exp(log_likelihoods[overflows]) - np.log(draw_count)
    scores["reliable"] = 1 / mean <= np.sqrt(draw_count) / 4
    scores["error"] = np.sqrt(
        np.abs(np.vecdot(ratios, ratios) / draw_count / mean**2 - 1) / draw_count
    )
    return scores


def is_precise(scores: np.ndarray) -> np.ndarray:
    """Whether raw scores are so precise that neither smoothing nor more draws would matter."""
    return scores["reliable"] & (scores["error"] < MAX_PRECISE_ERROR)


def compute_relative_efficiency(draws: np.ndarray) -> float:
    """The mean ESS per draw of the non-constant quantities, by quantity, chain and draw."""
    if not len(draws) or draws.shape[2] < ranks.MIN_DRAWS:
        return 1.0
    sizes = convergence_statistics.compute_ess(ranks.split_chains(draws))
    sizes = sizes[np.isfinite(sizes)]
    return float(sizes.mean() / draws[0].size) if len(sizes) else 1.0


@np.errstate(all="ignore")
def compute_smoothed_scores(
    log_likelihoods: np.ndarray, skip_precise: bool, relative_efficiency: float = 1.0
) -> np.ndarray:
    """Scores from Pareto-smoothed ratios, in the rows whose ratios have a tail to smooth."""
    scores, draw_count = compute_raw_scores(log_likelihoods), log_likelihoods.shape[1]
    rows = np.flatnonzero(~is_precise(scores)) if skip_precise else np.arange(len(scores))
    # Autocorrelated draws need a longer tail for the same information.
    tail_length = int(min(3 * np.sqrt(draw_count / relative_efficiency), draw_count / 5))
    sorted_log_likelihoods = np.sort(log_likelihoods[rows])
    # A few rows have few partitions, and no Pareto tail can be fitted to so few distinct ratios.
    has_tail = (np.diff(sorted_log_likelihoods[:, : tail_length + 1]) > 1e-10).mean(axis=1) > 0.5
    tied_rows, rows = rows[~has_tail], rows[has_tail]
    effective_draws = 1 / (scores["error"][tied_rows] ** 2 + 1 / draw_count)
    scores["reliable"][tied_rows] |= effective_draws > min(100, draw_count / 4)

    elpd, k = _smooth_tails(sorted_log_likelihoods[has_tail], tail_length)
    is_fitted = np.isfinite(elpd)  # Not where most of the tail underflows.
    scores["elpd"][rows[is_fitted]], scores["pareto_k"][rows] = elpd[is_fitted], k
    max_k = np.where(scores["error"][rows] < MAX_HEAVY_TAIL_ERROR, 0.7, 0.5)
    scores["reliable"][rows] |= k <= np.minimum(1 - 1 / np.log10(draw_count), max_k)
    return scores


def _smooth_tails(
    sorted_log_likelihoods: np.ndarray, tail_length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's elpd and k, with Pareto quantiles replacing its `tail_length` largest ratios."""
    ratios = np.exp(sorted_log_likelihoods[:, :1] - sorted_log_likelihoods)
    cutoff = ratios[:, [tail_length]]
    k, scale = _fit_pareto(ratios[:, tail_length - 1 :: -1] - cutoff)
    tail_probabilities = np.arange(0.5, tail_length) / tail_length
    tail = np.minimum(cutoff + scale * np.expm1(-k * np.log(tail_probabilities)) / k, 1)
    # Outside the tail, each ratio times its likelihood is the minimum likelihood.
    log_body = sorted_log_likelihoods[:, :1] + np.log(sorted_log_likelihoods.shape[1] - tail_length)
    log_numerator = _log_sum_exp(
        np.hstack([np.log(tail) + sorted_log_likelihoods[:, :tail_length], log_body])
    )
    return log_numerator - np.log(tail.sum(axis=1) + ratios[:, tail_length:].sum(axis=1)), k[:, 0]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The generalised Pareto shape and scale of each ascending row (Zhang and Stephens 2009).

    θ = shape / scale is averaged over a grid, by its profile likelihood. The shape is then shrunk
    towards ½ as if by ten more values (Vehtari et al. 2024).
    """
    count = excess.shape[1]
    point_count, quartile = 30 + int(count**0.5), excess[:, [int(count / 4 + 0.5) - 1]]
    grid = (np.sqrt(point_count / np.arange(0.5, point_count)) - 1) / (3 * quartile) - 1 / excess[
        :, -1:
    ]
    shapes = np.log1p(grid[..., None] * excess[:, None]).mean(axis=2)
    profile = count * (np.log(grid / shapes) - shapes)
    theta = np.vecdot(np.exp(profile - _log_sum_exp(profile)[:, None]), grid)[:, None]
    shape = np.log1p(theta * excess).mean(axis=1, keepdims=True)
    return (count * shape + 5) / (count + 10), shape / theta


def _log_sum_exp(values: np.ndarray) -> np.ndarray:
    """SciPy's `logsumexp` would take as long as the smoothing does."""
    maximum = values.max(axis=1)
    return maximum + np.log(np.exp(values - maximum[:, None]).sum(axis=1))
