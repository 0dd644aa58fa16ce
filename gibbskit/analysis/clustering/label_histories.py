"""Each row's labels over a bounded subset of draws, with duplicate label vectors merged."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.trace.draws import PartitionDraws
from gibbskit.trace.replay import get_labelled_draws

MIN_DRAWS, MAX_DRAWS = 64, 1000
TARGET_LABEL_COUNT = 250_000
MAX_TABLE_ENTRIES = 2**26


class LabelHistories(NamedTuple):
    """A label history is one row's vector of cluster labels across the selected draws.

    Contingency tables have one column per draw cluster, that is, per cluster of each draw.
    """

    chains: np.ndarray
    draws: np.ndarray
    """With `chains`, the indices of the selected draws."""
    offsets: np.ndarray
    """Each draw's first contingency table column, followed by the total column count."""
    labels: np.ndarray
    """Cluster labels by distinct history and draw."""
    weights: np.ndarray
    """The number of stored rows with each history."""
    history_indices: np.ndarray
    """The history index of each stored row."""
    max_clusters: int
    """Upper bound on the summary partition's cluster count, which sizes its contingency table."""

    @classmethod
    def from_draws(cls, partition_draws: PartitionDraws) -> Self:
        row_count, max_draw_clusters = (
            partition_draws.labels.shape[2],
            int(partition_draws.counts.max()),
        )
        max_clusters = min(row_count, 2 * max_draw_clusters + 16)
        draw_limit = MAX_TABLE_ENTRIES // (max_draw_clusters * max_clusters)
        if not draw_limit:
            raise MemoryError(
                f"Draws with {max_draw_clusters:,} clusters exceed the contingency table "
                f"limit of {MAX_TABLE_ENTRIES:,} entries. Lower the concentration, "
                "or use similarity(rows)."
            )
        target_draw_count = int(np.clip(TARGET_LABEL_COUNT // row_count, MIN_DRAWS, MAX_DRAWS))
        labelled_count = len(get_labelled_draws(partition_draws))
        draw_indices = select_spaced_indices(
            len(partition_draws.counts) * labelled_count, min(target_draw_count, draw_limit)
        )
        chains, positions = np.divmod(draw_indices, labelled_count)
        draw_labels = [partition_draws.labels[pair] for pair in zip(chains, positions, strict=True)]

        # The probability of a 64-bit hash collision is negligible.
        hashes = np.zeros(row_count, np.uint64)
        factors = np.random.default_rng(0).integers(2**64, size=len(draw_labels), dtype=np.uint64)
        for row_labels, factor in zip(draw_labels, factors, strict=True):
            hashes += np.multiply(row_labels, factor, dtype=np.uint64, casting="unsafe")
        history_indices, unique_hashes = pd.factorize(hashes)
        representative_rows = np.empty(len(unique_hashes), np.intp)
        representative_rows[history_indices] = np.arange(row_count)

        labels = np.empty((len(representative_rows), len(draw_labels)), np.uint16)
        for start in range(0, len(representative_rows), 8192):
            block = representative_rows[start : start + 8192]
            labels[start : start + 8192] = np.array(
                [row_labels[block] for row_labels in draw_labels]
            ).T
        draws = partition_draws.labelled_draws[positions]
        offsets = np.concatenate(
            [[0], np.cumsum(partition_draws.counts[chains, draws], dtype=np.int64)]
        )
        return cls(
            chains,
            draws,
            offsets,
            labels,
            np.bincount(history_indices),
            history_indices,
            max_clusters,
        )
