"""Search for the partition of minimum posterior expected loss (Dahl, Johnson and Müller 2022)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from gibbskit.analysis.clustering.candidate_partition import UNASSIGNED, CandidatePartition
from gibbskit.analysis.clustering.label_histories import LabelHistories
from gibbskit.compiler import Call
from gibbskit.numerics.subsampling import select_spaced_indices

LOSSES = {"vi": lambda x: xlogy(x, x), "binder": lambda x: x * x / len(x)}
MAX_SEARCH_HISTORIES = 1000
EVALUATED_DRAW_COUNT, REFINED_DRAW_COUNT = 32, 5
REASSIGNMENT_MARGIN = 0.5


class Partition(NamedTuple):
    labels: np.ndarray
    """The cluster index of each history. Clusters are numbered by decreasing size."""
    table: np.ndarray
    """Row counts by summary cluster and draw cluster."""

    def compute_overlaps(self, histories: LabelHistories, excluded_rows: int) -> np.ndarray:
        """Return each `table` entry's Jaccard index, omitting `excluded_rows` common rows."""
        sizes = self.table.sum(axis=1, keepdims=True) // len(histories.draws)
        union = sizes + self.table.sum(axis=0) - self.table - excluded_rows
        return np.where(union, (self.table - excluded_rows) / np.maximum(union, 1), 1.0)

    def compute_uncertainty(self, histories: LabelHistories) -> np.ndarray:
        """Return each history's mean Jaccard distance between its summary and draw clusters."""
        distances = 1 - self.compute_overlaps(histories, excluded_rows=1)
        uncertainty = np.empty(len(self.labels))
        for start in range(0, len(uncertainty), 4096):
            block = slice(start, start + 4096)
            columns = histories.labels[block] + histories.offsets[:-1]
            uncertainty[block] = distances[self.labels[block, None], columns].mean(axis=1)
        return uncertainty


def find_best_partition(histories: LabelHistories, loss: str) -> Partition:
    search = _PartitionSearch(histories, histories.labels, histories.weights, loss)
    if len(histories.weights) <= MAX_SEARCH_HISTORIES:
        search.evaluate_loss(search.search_with_restarts())
    else:
        # Search a subsample first, then assign the remaining rows to its clusters or to new ones.
        sampled_rows = np.random.default_rng(0).choice(
            len(histories.history_indices), MAX_SEARCH_HISTORIES, False
        )
        rows, weights = np.unique(histories.history_indices[sampled_rows], return_counts=True)
        initial_labels = np.full(len(histories.weights), UNASSIGNED)
        initial_labels[rows] = _PartitionSearch(
            histories, histories.labels[rows], weights, loss
        ).search_with_restarts()
        search.find_local_minimum(initial_labels, REASSIGNMENT_MARGIN)
    candidate = search.candidate
    labels, clusters = pd.factorize(candidate.labels)
    order = np.argsort(-candidate.sizes[clusters], kind="stable")
    return Partition(np.argsort(order)[labels], candidate.table[clusters[order]])


class _PartitionSearch:
    def __init__(
        self, histories: LabelHistories, labels: np.ndarray, weights: np.ndarray, loss: str
    ):
        row_count, cluster_count = len(weights), min(histories.max_clusters, len(weights))
        f = LOSSES[loss](np.arange(weights.sum() + 1.0))
        self.candidate = CandidatePartition(
            histories=labels,
            weights=weights,
            offsets=histories.offsets,
            f=f,
            tolerance=1e-12 * (1 + f[-1]),
            labels=np.full(row_count, UNASSIGNED),
            margins=np.zeros(row_count),
            sizes=np.zeros(cluster_count, np.int64),
            table=np.zeros((cluster_count, histories.offsets[-1]), np.int32),
        )
        self._start, self._margin, self._loss = (
            np.empty(row_count, np.int64),
            np.zeros(1),
            np.zeros(1),
        )
        arguments = self.candidate, self._start, self._margin, self._loss
        self._run_local_search = Call(_run_local_search, *arguments, compile=labels.size > 50)

    def find_local_minimum(
        self, start: np.ndarray, margin: float = np.inf
    ) -> tuple[float, np.ndarray]:
        """Return the loss and labels of a local minimum from `start`, which may be incomplete."""
        self._start[:], self._margin[0] = start, margin
        self._run_local_search()
        return self._loss[0], self.candidate.labels.copy()

    def evaluate_loss(self, labels: np.ndarray) -> float:
        return self.find_local_minimum(labels, margin=0)[0]

    def search_with_restarts(self) -> np.ndarray:
        """Minimise from the best draws and two trivial starts, then reassign whole clusters."""
        histories, rng = self.candidate.histories, np.random.default_rng(0)
        row_count, draw_count = histories.shape
        draw_partitions = [
            pd.factorize(histories[:, draw])[0]
            for draw in select_spaced_indices(draw_count, EVALUATED_DRAW_COUNT)
        ]
        starts = sorted(draw_partitions, key=self.evaluate_loss)[:REFINED_DRAW_COUNT]
        starts += [np.zeros(row_count, int), np.full(row_count, UNASSIGNED)]
        min_loss, best_labels = min(
            map(self.find_local_minimum, starts), key=lambda result: result[0]
        )
        for row in rng.permutation(np.unique(best_labels, return_index=True)[1])[
            :REFINED_DRAW_COUNT
        ]:
            loss, labels = self.find_local_minimum(
                np.where(best_labels == best_labels[row], UNASSIGNED, best_labels)
            )
            if loss < min_loss - self.candidate.tolerance:
                min_loss, best_labels = loss, labels
        return best_labels


def _run_local_search(
    candidate: CandidatePartition, start: np.ndarray, margin: np.ndarray, loss: np.ndarray
) -> None:
    candidate.set_labels(start)
    if margin[0]:
        candidate.minimize_loss(margin[0])
    loss[0] = candidate.compute_loss()
