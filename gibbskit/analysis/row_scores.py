"""Leave-one-out scores of a variable's rows, from as few draws as they need."""

from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np

from gibbskit.analysis.hidden_mass import HiddenMassProbe
from gibbskit.analysis.pointwise import (
    compute_log_likelihoods,
    get_row_likelihood,
    get_scored_draws,
    split_rows,
)
from gibbskit.analysis.predictive.mixing_measure import MixingMeasure
from gibbskit.analysis.predictive.scoring import Scorer
from gibbskit.analysis.refits import check_scores_by_refitting
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics import psis
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.threads import map_in_threads
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.variable import Variable

SUBSAMPLING_THRESHOLD_TERMS, INITIAL_DRAW_COUNT = 2**21, 256
MAX_EVALUATIONS = 2**26
"""Density evaluations above which rows with latents are scored from a subsample of draws."""
MAX_EFFICIENCY_TRACES = 16

Score = Callable[[np.ndarray], np.ndarray]


@singledispatch
def score_rows(
    variable: Variable, fit: PosteriorDraws, rows: np.ndarray, row_counts: np.ndarray
) -> np.ndarray:
    """`psis.SCORES` of `rows`, which represent `row_counts` equal rows each."""
    likelihood = get_row_likelihood(fit, variable)
    score_draws, costs = partial(_score_variable, fit, variable), likelihood.get_costs(rows)
    scores, draws = _score_adaptively(
        fit, get_scored_draws(variable, fit), rows, costs, score_draws
    )
    probe = HiddenMassProbe(fit, likelihood, rows, row_counts)
    probe.check_scores(scores, len(draws) * fit.shape[0])
    check_scores_by_refitting(likelihood, rows, scores, len(draws) * fit.shape[0])
    return scores


@score_rows.register
def _score_mixture_rows(
    mixture: Mixture, fit: PosteriorDraws, rows: np.ndarray, row_counts: np.ndarray
) -> np.ndarray:
    draws, costs = get_scored_draws(mixture, fit), np.ones(len(rows))
    score_draws = partial(_score_mixture, fit, mixture)
    return _score_adaptively(fit, draws, rows, costs, score_draws, has_bounded_ratios=True)[0]


def _score_adaptively(
    fit: PosteriorDraws,
    draws: np.ndarray,
    rows: np.ndarray,
    costs: np.ndarray,
    score_draws: Callable[[np.ndarray, np.ndarray, Score], np.ndarray],
    has_bounded_ratios: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of `rows`, and the subset of `draws` that they come from."""
    # In large data most rows have little influence on the posterior, so a subsample suffices.
    initial_count = -(-INITIAL_DRAW_COUNT // fit.shape[0])
    is_large = costs.sum() * len(draws) * fit.shape[0] > SUBSAMPLING_THRESHOLD_TERMS
    scores, pending = np.empty(len(rows), psis.SCORE_DTYPE), np.ones(len(rows), bool)
    if is_large and 2 * initial_count <= _count_draws_within_budget(fit, draws, costs):
        scores = score_draws(
            draws[select_spaced_indices(len(draws), initial_count)], rows, psis.compute_raw_scores
        )
        pending = ~psis.is_precise(scores)
    if pending.any():
        count = max(_count_draws_within_budget(fit, draws, costs[pending]), initial_count)
        selected = draws[select_spaced_indices(len(draws), count)]
        smooth = partial(
            psis.compute_smoothed_scores,
            skip_precise=is_large or has_bounded_ratios,
            relative_efficiency=_estimate_efficiency(fit, selected),
        )
        scores[pending] = score_draws(selected, rows[pending], smooth)
        draws = selected
    return scores, draws


def _count_draws_within_budget(fit: PosteriorDraws, draws: np.ndarray, costs: np.ndarray) -> int:
    """Per chain. Only the cost of integrating latents counts."""
    extra_cost = max((costs - 1).sum(), 1) * fit.shape[0]
    return min(int(MAX_EVALUATIONS / extra_cost), len(draws))


def _estimate_efficiency(fit: PosteriorDraws, draws: np.ndarray) -> float:
    """The relative efficiency of `draws`, from evenly spaced unknowns and the cluster counts."""
    entry_count = sum(len(variable.free) for variable in fit.graph.unknowns)
    traces = [
        fit.flat[:, draws, j] for j in select_spaced_indices(entry_count, MAX_EFFICIENCY_TRACES)
    ]
    traces += [partition.counts[:, draws] for partition in fit.partitions.values()]
    return psis.compute_relative_efficiency(np.array(traces, float))


def _select_draws(fit: PosteriorDraws, variable: Variable, draws: np.ndarray) -> PosteriorDraws:
    return fit if len(draws) == len(get_scored_draws(variable, fit)) else fit.isel(draw=draws)


def _score_variable(
    fit: PosteriorDraws, variable: Variable, draws: np.ndarray, rows: np.ndarray, score: Score
) -> np.ndarray:
    likelihood, flat = get_row_likelihood(fit, variable), _select_draws(fit, variable, draws).flat
    indexes = np.add.outer(np.arange(fit.shape[0]) * fit.shape[1], draws).ravel()

    def score_block(block: np.ndarray) -> np.ndarray:
        terms = likelihood.evaluate(flat, indexes, block)
        scores = score(terms.log_likelihoods)
        scores["reliable"] &= terms.is_accurate
        return scores

    blocks = split_rows(rows, likelihood.get_costs(rows), len(indexes))
    return np.concatenate(map_in_threads(score_block, blocks))


def _score_mixture(
    fit: PosteriorDraws, mixture: Mixture, draws: np.ndarray, rows: np.ndarray, score: Score
) -> np.ndarray:
    fit = _select_draws(fit, mixture, draws)
    blocks = split_rows(rows, np.ones(len(rows)), len(draws) * fit.shape[0])
    scores = np.concatenate(
        map_in_threads(lambda x: score(compute_log_likelihoods(mixture, fit, x)), blocks)
    )
    # Its terms already leave each row out of its cluster.
    measure = MixingMeasure.from_mixture(fit.isel(draw=get_scored_draws(mixture, fit)), mixture)
    scores["lppd"] = Scorer(measure, mixture.rows).compute_log_density(mixture.rows.take(rows))
    return scores
