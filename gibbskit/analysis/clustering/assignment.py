"""Posterior cluster assignment probabilities of new rows."""

import attrs
import numpy as np

from gibbskit.analysis.clustering.label_histories import LabelHistories
from gibbskit.analysis.row_terms import RowTerms
from gibbskit.compiler import PassedByReference, run_function
from gibbskit.mixtures.component import rows_depend_on_hyperparameters
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import Rows
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay

MAX_DRAWS = 250
MIN_LOG_WEIGHT_RATIO = -40.0


def compute_assignment_probabilities(
    fit: PosteriorDraws,
    mixture: Mixture,
    histories: LabelHistories,
    table: np.ndarray,
    rows: Rows,
    allow_new: bool,
) -> np.ndarray:
    """Return each row's probabilities of the clusters in `table`, followed by a new cluster.

    Within a draw, the row is assigned by the Pólya urn scheme and takes the label of a random
    member of that cluster. Each draw is weighted by its predictive density at the row.
    """
    draw_indices = select_spaced_indices(len(histories.draws), MAX_DRAWS)
    replay = Replay.from_draws(
        fit, mixture, histories.chains[draw_indices], histories.draws[draw_indices]
    )
    component = replay.bind(fit, mixture, rows)
    # The extra row and column represent a new cluster.
    label_probabilities = np.pad(table / table.sum(axis=0), (0, 1)).T.copy()
    label_probabilities[-1, -1] = 1
    depends_on_hyperparameters = rows_depend_on_hyperparameters(mixture.family)
    accumulator = _AssignmentAccumulator(
        component=component.methods,
        label_probabilities=label_probabilities,
        column_offsets=histories.offsets[draw_indices],
        allow_new=bool(allow_new),
        is_observed=~rows.missing,
        zero_statistics=np.zeros(component.stats_size),
        predictors=np.zeros((replay.counts.max() + 1, component.predictor_size)),
        row_terms=RowTerms.from_component(
            component, rows.size, depends_on_hyperparameters, needed=depends_on_hyperparameters
        ),
        scores=np.zeros(replay.counts.max() + 1),
        log_priors=np.zeros(replay.counts.max() + 1),
        max_log_weights=np.full(rows.size, -np.inf),
        totals=np.zeros((rows.size, len(table) + 1)),
    )
    operation_count = rows.size * replay.counts.sum()
    run_function(_accumulate_draws, replay, accumulator, operation_count=operation_count)
    with np.errstate(invalid="ignore"):
        return accumulator.totals / accumulator.totals.sum(axis=1, keepdims=True)


@attrs.frozen(eq=False)
class _AssignmentAccumulator(PassedByReference):
    component: ComponentMethods
    label_probabilities: np.ndarray
    column_offsets: np.ndarray
    allow_new: bool
    is_observed: np.ndarray
    zero_statistics: np.ndarray
    predictors: np.ndarray
    row_terms: RowTerms
    """Data-only log density terms, which cancel unless they depend on hyperparameters."""
    scores: np.ndarray
    log_priors: np.ndarray
    max_log_weights: np.ndarray
    """Each row's running maximum log weight; `totals` is scaled relative to it."""
    totals: np.ndarray

    def add_weight(self, row: int, column: int, log_weight: float) -> None:
        totals, probabilities, log_ratio = (
            self.totals[row],
            self.label_probabilities[column],
            log_weight - self.max_log_weights[row],
        )
        if log_ratio > MIN_LOG_WEIGHT_RATIO:
            rescale_factor, weight = (
                (np.exp(-log_ratio), 1.0) if log_ratio > 0 else (1.0, np.exp(log_ratio))
            )
            self.max_log_weights[row] = log_weight if log_ratio > 0 else self.max_log_weights[row]
            for k in range(len(totals)):
                totals[k] = rescale_factor * totals[k] + weight * probabilities[k]


def _accumulate_draws(replay: Replay, accumulator: _AssignmentAccumulator) -> None:
    for draw in range(len(replay.counts)):
        prior, cluster_count = replay.load_draw(draw), replay.counts[draw]
        log_priors, scores = accumulator.log_priors, accumulator.scores[: cluster_count + 1]
        new_cluster_weight = prior.compute_new_cluster_weight(cluster_count, replay.row_count + 1)
        total_weight = replay.row_count - cluster_count * prior.discount + new_cluster_weight
        for k in range(cluster_count):
            log_priors[k] = np.log((replay.get_size(draw, k) - prior.discount) / total_weight)
            accumulator.component.prepare_predictor(
                replay.get_statistics(draw, k), accumulator.predictors[k]
            )
        log_priors[cluster_count] = np.log(new_cluster_weight / total_weight)
        accumulator.component.prepare_predictor(
            accumulator.zero_statistics, accumulator.predictors[cluster_count]
        )
        for row in range(len(accumulator.is_observed)):
            row_term = (
                accumulator.row_terms.evaluate_at(row) if accumulator.is_observed[row] else 0.0
            )
            for k in range(cluster_count + 1):
                scores[k] = log_priors[k] + row_term
            if accumulator.is_observed[row]:
                accumulator.component.add_log_predictives(accumulator.predictors, row, scores)
            for k in range(cluster_count + accumulator.allow_new):
                column = (
                    accumulator.column_offsets[draw] + k
                    if k < cluster_count
                    else len(accumulator.label_probabilities) - 1
                )
                accumulator.add_weight(row, column, scores[k])
