"""Each observed row's log likelihood in each draw, with all normalising constants."""

import warnings
from functools import partial, singledispatch
from typing import Any

import attrs
import numpy as np
from scipy.special import logsumexp

from gibbskit.analysis.latents.likelihood import RowLikelihood
from gibbskit.analysis.row_terms import RowTerms
from gibbskit.compiler import PassedByReference, run_function
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.component import bind_component, rows_depend_on_hyperparameters
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.linalg import copy_vector, fill_zeros
from gibbskit.threads import map_in_threads
from gibbskit.trace.draws import compute_row_positions
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay
from gibbskit.variables.variable import Variable

MAX_BLOCK_TERMS = 2**19
MAX_BLOCK_COST = 8
"""Density evaluations per term, above which a block has proportionally fewer terms."""


@singledispatch
def get_scored_draws(variable: Variable, fit: PosteriorDraws) -> np.ndarray:
    """The draws in which the rows can be scored: for a mixture, those that have labels."""
    return np.arange(fit.shape[1])


@get_scored_draws.register
def _get_labelled_draws(mixture: Mixture, fit: PosteriorDraws) -> np.ndarray:
    return fit.partitions[mixture.name].labelled_draws


@singledispatch
def compute_log_likelihoods(
    variable: Variable, fit: PosteriorDraws, rows: np.ndarray
) -> np.ndarray:
    """By row, and then by the scored draws of one chain after another."""
    likelihood, draws = get_row_likelihood(fit, variable), np.arange(fit.shape[0] * fit.shape[1])
    if not likelihood.ownership.latents:
        return likelihood.evaluate(fit.flat, draws, rows).log_likelihoods
    groups = likelihood.group_equal_rows(rows)
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    blocks = split_rows(rows[first], likelihood.get_costs(rows[first]), len(draws))
    terms = map_in_threads(partial(likelihood.evaluate, fit.flat, draws), blocks)
    if inaccurate_count := (~np.concatenate([x.is_accurate for x in terms])[inverse]).sum():
        warnings.warn(
            f"The latent variables of {inaccurate_count} rows of {variable.name!r} cannot be "
            "integrated out accurately. Do not use their log likelihoods for model comparison.",
            stacklevel=6,
        )
    return np.concatenate([x.log_likelihoods for x in terms])[inverse]


def get_row_likelihood(fit: PosteriorDraws, variable: Variable) -> RowLikelihood:
    return fit.get_cached(("row likelihood", variable.name), partial(RowLikelihood, fit, variable))


def split_rows(rows: np.ndarray, costs: np.ndarray, draw_count: int) -> list[np.ndarray]:
    """Consecutive blocks of `rows`, small enough for the cache and for threads to share."""
    cumulative_cost = np.cumsum(np.maximum(costs / MAX_BLOCK_COST, 1)) * draw_count
    return np.split(rows, np.flatnonzero(np.diff(cumulative_cost // MAX_BLOCK_TERMS)) + 1)


@singledispatch
def group_equivalent_rows(variable: Variable, fit: PosteriorDraws, rows: np.ndarray) -> np.ndarray:
    """A group id for each row, shared by rows with the same likelihood function."""
    return get_row_likelihood(fit, variable).group_equal_rows(rows)


@group_equivalent_rows.register
def _group_mixture_rows(mixture: Mixture, fit: PosteriorDraws, rows: np.ndarray) -> np.ndarray:
    return mixture.row_ordering.distinct_indexes[compute_row_positions(mixture)[rows]]


@compute_log_likelihoods.register
def _score_mixture(mixture: Mixture, fit: PosteriorDraws, rows: np.ndarray) -> np.ndarray:
    scores = _score_with_family(fit, mixture, rows, mixture.family)
    if (unrounded := mixture.family.remove_rounding()) is mixture.family:
        return scores
    # A rounded row's likelihood g gives the importance ratios, but the density f is what it is
    # scored by. Scaling g by the mean of f / g keeps the ratios and makes its harmonic mean E[f].
    log_ratios = _score_with_family(fit, mixture, rows, unrounded) - scores
    return scores + logsumexp(log_ratios, axis=1, keepdims=True) - np.log(scores.shape[1])


def _score_with_family(
    fit: PosteriorDraws, mixture: Mixture, rows: np.ndarray, family: FamilyFormulas
) -> np.ndarray:
    replay, selected = Replay.from_labelled(fit, mixture), mixture.rows.take(rows)
    component = bind_component(family, selected, fit.graph, replay.values)
    fitted = component if family is mixture.family else replay.bind(fit, mixture, selected)
    draws, slot_count = len(replay.counts), int(replay.counts.max()) + 1
    urn = _UrnScorer(
        replay=replay,
        component=component.methods,
        fitted_component=fitted.methods,
        row_terms=RowTerms.from_component(
            component, len(rows), rows_depend_on_hyperparameters(mixture.family)
        ),
        stats=np.zeros(component.stats_size),
        predictors=np.zeros((slot_count, component.predictor_size)),
        saved_predictor=np.zeros(component.predictor_size),
        scores=np.zeros(slot_count),
    )
    labels = np.take(
        fit.partitions[mixture.name].labels, compute_row_positions(mixture)[rows], axis=2
    )
    labels, out = labels.reshape(draws, len(rows)).astype(np.int32), np.empty((len(rows), draws))
    run_function(_UrnScorer.score, urn, labels, out, operation_count=out.size * slot_count)
    return out


@attrs.frozen(eq=False)
class _UrnScorer(PassedByReference):
    """Scores a row by its predictive density given the other rows and their partition.

    Its own label and all clusters' parameters are integrated out, so the reciprocal is the exact
    importance ratio for leaving the row out, and is bounded wherever a new cluster is possible.
    """

    replay: Replay
    component: ComponentMethods
    fitted_component: ComponentMethods
    """The component that added the rows to the stored statistics."""
    row_terms: RowTerms
    stats: np.ndarray
    predictors: np.ndarray
    saved_predictor: np.ndarray
    scores: np.ndarray

    def score(self, labels: np.ndarray, out: np.ndarray) -> None:
        for draw in range(len(labels)):
            prior, count = self.replay.load_draw(draw), self.replay.counts[draw]
            for k in range(count):
                self.component.prepare_predictor(
                    self.replay.get_statistics(draw, k), self.predictors[k]
                )
            fill_zeros(self.stats)
            self.component.prepare_predictor(self.stats, self.predictors[count])
            for row in range(len(out)):
                self.score_clusters(draw, row, labels[draw, row])
                log_mean = self.compute_log_mean(prior, draw, labels[draw, row])
                out[row, draw] = log_mean + self.row_terms.evaluate_at(row)

    def score_clusters(self, draw: int, row: int, own_cluster: int) -> None:
        """The row's log predictive in each cluster without it, and last in a new one."""
        copy_vector(self.predictors[own_cluster], self.saved_predictor)
        if self.replay.get_size(draw, own_cluster) > 1:
            copy_vector(self.replay.get_statistics(draw, own_cluster), self.stats)
            self.fitted_component.add_row(self.stats, row, -1.0)
            self.component.prepare_predictor(self.stats, self.predictors[own_cluster])
        scores = self.scores[: self.replay.counts[draw] + 1]
        fill_zeros(scores)
        self.component.add_log_predictives(self.predictors, row, scores)
        copy_vector(self.saved_predictor, self.predictors[own_cluster])

    def compute_log_mean(self, prior: Any, draw: int, own_cluster: int) -> float:
        """The log of the mean of exp(scores), weighted by the prior probability of each cluster."""
        replay, count = self.replay, self.replay.counts[draw]
        new_cluster_weight, total_weight = replay.compute_urn_weights(prior, draw, own_cluster)
        max_score, total = -np.inf, 0.0
        for k in range(count + 1):
            weight = new_cluster_weight
            if k < count:
                size = replay.get_size(draw, k) - (k == own_cluster)
                weight = size - prior.discount if size else 0.0
            if weight > 0 and self.scores[k] > max_score:
                total = total * np.exp(max_score - self.scores[k]) + weight
                max_score = self.scores[k]
            elif weight > 0 and self.scores[k] > -np.inf:
                total += weight * np.exp(self.scores[k] - max_score)
        return max_score + np.log(total / total_weight)
