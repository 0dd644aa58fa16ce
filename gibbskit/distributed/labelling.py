"""The tasks that run after sampling: assigning rows to the clusters of one draw."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from gibbskit.compiler import run_function
from gibbskit.distributed.tasks import Reader, bind_clusters
from gibbskit.mixtures.clusters import Clusters
from gibbskit.mixtures.rows import Rows
from gibbskit.numerics.linalg import copy_vector

MAX_CELLS = 2**21


class Reference(NamedTuple):
    position: int
    """The index among the draws of all chains."""
    order: np.ndarray
    """The draw's clusters, largest first: the order of the fields below."""
    table: np.ndarray
    """A row for each cluster: its size, then its statistics."""
    log_weights: np.ndarray
    """The log prior weight of each cluster, and then of a new one."""
    hyperparameters: dict[str, np.ndarray]
    log_posterior: float
    """The log posterior of the partition given the hyperparameters, up to a constant."""


def compute_probabilities(reader: Reader, rows: Rows, reference: Reference) -> np.ndarray:
    """By row, the probability of each cluster of `reference` and then of a new one."""
    count = len(reference.log_weights)
    clusters = bind_clusters(reader, rows, reference.hyperparameters, count)
    clusters.stats[:-1] = reference.table[:, 1:]
    predictors, out = np.zeros((count, clusters.predictor_size)), np.empty((rows.size, count))
    log_weights = reference.log_weights.copy()
    run_function(
        _score_rows, clusters, log_weights, ~rows.missing, predictors, out, operation_count=out.size
    )
    return softmax(out, axis=1)


def _score_rows(
    clusters: Clusters,
    log_weights: np.ndarray,
    is_present: np.ndarray,
    predictors: np.ndarray,
    out: np.ndarray,
) -> None:
    for k in range(len(predictors)):
        clusters.component.prepare_predictor(clusters.stats[k], predictors[k])
    for row in range(len(out)):
        copy_vector(log_weights, out[row])
        if is_present[row]:
            clusters.component.add_log_predictives(predictors, row, out[row])


def compute_labels(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, :-1].argmax(axis=1).astype(np.int32)


def compute_uncertainty(stability: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return 1 - probabilities[:, :-1].max(axis=1) * stability[compute_labels(probabilities)]


def evaluate_rows(
    reader: Reader,
    reference: Reference,
    reduce: Callable[[np.ndarray], np.ndarray],
    block: Mapping[str, Any],
    first_row: int,
) -> np.ndarray:
    """One number for each row of a block, missing ones included."""
    rows, step = reader.read_rows(block, first_row), MAX_CELLS // len(reference.log_weights)
    batches = (rows.take(slice(start, start + step)) for start in range(0, rows.size, step))
    return np.concatenate(
        [reduce(compute_probabilities(reader, batch, reference)) for batch in batches]
    )
