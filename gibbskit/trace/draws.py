"""The data of a run besides values: each mixture's clusters, and the chains' last states."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from gibbskit.mixtures.mixture import Mixture


@attrs.frozen(eq=False)
class PartitionDraws:
    """Sizes and statistics for every draw, and labels for evenly spaced ones.

    Given these, weights and parameters have known distributions, so analyses draw them on demand.
    """

    counts: np.ndarray
    """The number of clusters, by chain and draw."""
    starts: np.ndarray
    """By chain and draw, the row of `table` that holds cluster 0."""
    table: np.ndarray
    """A row for each cluster: its size, then its statistics."""
    labelled_draws: np.ndarray
    """The positions of the draws that have labels."""
    labels: np.ndarray
    """By chain, labelled draw and row position; see `get_row_order`."""

    @classmethod
    def from_table(
        cls, counts: np.ndarray, table: np.ndarray, labelled_draws: np.ndarray, labels: np.ndarray
    ) -> "PartitionDraws":
        """`table` holds only these draws' clusters, in order of chain and draw."""
        starts = np.cumsum(counts, dtype=np.int64).reshape(counts.shape)
        starts -= counts
        return cls(counts, starts, table, labelled_draws, labels)

    def compact_table(self) -> "PartitionDraws":
        """The same draws, with a table in the layout of `from_table`."""
        packed = self.from_table(self.counts, self.table, self.labelled_draws, self.labels)
        total = self.counts.sum()
        if total == len(self.table) and np.array_equal(packed.starts, self.starts):
            return self
        shifts = np.repeat((self.starts - packed.starts).ravel(), self.counts.ravel())
        return attrs.evolve(packed, table=self.table[np.arange(total) + shifts])

    def select_draws(self, chains: np.ndarray, draws: np.ndarray) -> "PartitionDraws":
        grid, labelled_draws = (
            np.ix_(chains, draws),
            np.flatnonzero(np.isin(draws, self.labelled_draws)),
        )
        labels = self.labels[
            np.ix_(chains, np.searchsorted(self.labelled_draws, draws[labelled_draws]))
        ]
        return PartitionDraws(
            self.counts[grid], self.starts[grid], self.table, labelled_draws, labels
        )


@attrs.frozen(eq=False)
class Continuation:
    """The state that `Model.resume` needs besides the draws."""

    settings: Mapping[str, Any]
    planned_draw_count: int
    """The requested number of draws per chain."""
    strides: Mapping[str, int]
    """For each mixture, the interval between labelled draws."""
    snapshots: Sequence[dict[str, np.ndarray]]
    plan: Any = None
    """The kernels, which are not saved to files."""

    @property
    def sweep(self) -> int:
        return int(self.snapshots[0]["sweep"][0])


def get_row_order(mixture: Mixture) -> np.ndarray:
    """The user's row for each stored label. Empty for a sharded mixture."""
    return np.arange(0) if mixture.is_sharded else mixture.row_ordering.order


def compute_row_positions(mixture: Mixture) -> np.ndarray:
    """The inverse of `get_row_order`, with -1 for a missing row."""
    order = get_row_order(mixture)
    positions = np.full(mixture.size if len(order) else 0, -1)
    positions[order] = np.arange(len(order))
    return positions
