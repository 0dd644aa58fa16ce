"""Buffers that compiled code fills with kept draws, and the batches that are read from them."""

from typing import NamedTuple

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference
from gibbskit.mixtures.clusters import Clusters
from gibbskit.numerics.linalg import copy_vector

# Indices into a chain's `clock` array. `State` reads the first two.
SWEEP, WARMUP, STOP, NEXT_KEPT, THIN, SLOT, DRAW = range(7)


def count_kept_draws(kept_sweeps: range, sweep: int) -> int:
    """The number of sweeps in `kept_sweeps` that are at most `sweep`."""
    return len(range(kept_sweeps.start, min(sweep + 1, kept_sweeps.stop), kept_sweeps.step))


class ClusterBatch(NamedTuple):
    counts: np.ndarray
    """The number of clusters in each draw."""
    table: np.ndarray
    """A row for each cluster of each draw: its size, then its statistics."""
    labels: np.ndarray
    """Labels by row position, for the draws whose indices are multiples of the stride."""


class DrawBatch(NamedTuple):
    """Consecutive draws of one chain."""

    values: np.ndarray
    clusters: dict[str, ClusterBatch]
    diverging: np.ndarray | None = None
    """None if no kernel can diverge."""


def record_divergence(flags: np.ndarray, last_divergence: np.ndarray, clock: np.ndarray) -> None:
    """Flag a draw if any sweep diverged since the previous one, which is `THIN` sweeps earlier."""
    flags[clock[SLOT]] = last_divergence[0] > max(clock[SWEEP] + 1 - clock[THIN], 0)


@attrs.frozen(eq=False)
class ClusterRecorder(PassedByReference):
    counts: np.ndarray
    table: np.ndarray
    labels: np.ndarray
    cursors: np.ndarray
    """Rows used in `table` and in `labels`, and the stride."""

    def record(self, clusters: Clusters, clock: np.ndarray) -> None:
        cursors = self.cursors
        keeps_labels = clock[DRAW] % cursors[2] == 0
        if keeps_labels or clusters.has_variable_statistics:
            clusters.write_labels()
        if clusters.has_variable_statistics:
            clusters.recompute_statistics()
        self.counts[clock[SLOT]] = clusters.count
        for k in range(clusters.count):
            row = self.table[cursors[0] + k]
            row[0] = clusters.sizes[k]
            copy_vector(clusters.stats[k], row[1:])
        cursors[0] += clusters.count
        if keeps_labels:
            labels = self.labels[cursors[1]]
            for position in range(len(labels)):
                labels[position] = clusters.labels[position]
            cursors[1] += 1

    def drain(self, draw_count: int) -> ClusterBatch:
        counts, (row_count, labelled_count, _) = self.counts[:draw_count].copy(), self.cursors
        labels = self.labels[:labelled_count].astype(np.min_scalar_type(counts.max(initial=0)))
        self.cursors[:2] = 0
        return ClusterBatch(counts, self.table[:row_count].copy(), labels)
