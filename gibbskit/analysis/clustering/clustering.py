"""`Clustering`: posterior summaries of a mixture's clusters."""

import functools
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from gibbskit.analysis.clustering.assignment import compute_assignment_probabilities
from gibbskit.analysis.clustering.label_histories import LabelHistories
from gibbskit.analysis.clustering.parameters import draw_parameters, draw_row_parameters
from gibbskit.analysis.clustering.partition_search import LOSSES, Partition, find_best_partition
from gibbskit.analysis.clustering.row_clusters import compute_similarity, resolve_row_positions
from gibbskit.analysis.predictive.new_rows import RowConverter
from gibbskit.arguments import raise_unknown_name
from gibbskit.data.conversion import materialize_iterator
from gibbskit.expressions.entry_names import get_row_labels
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import Rows
from gibbskit.trace.draws import PartitionDraws
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen(eq=False, repr=False)
class Clustering:
    """Posterior summaries of a mixture's clusters, returned by `fit.clusters(mixture)`.

    Per-row results are pandas objects if the data had an index, and arrays otherwise. Integers in
    `rows` are positions unless `index=` declared numeric labels. `rows` also accepts a slice, a
    boolean mask, a pandas `Index` or other index labels. Results for a missing row depend only on
    the cluster sizes.
    """

    fit: PosteriorDraws
    mixture: Mixture

    def n_clusters(self) -> np.ndarray:
        """The number of occupied clusters, by chain and draw."""
        return self._partition_draws.counts.astype(np.int64)

    def labels(self, *, loss: str = "vi") -> Any:
        """One representative partition: an integer for each row, with 0 the largest cluster.

        A search minimises the expected variation of information from 64 to 1,000 evenly spaced
        draws, or with `loss="binder"` the expected number of misclassified pairs of rows. Binder's
        loss tends to assign uncertain rows to small clusters.
        """
        return self._attach_index(
            self._expand_to_rows(self._get_partition(loss).labels, 0), "cluster"
        )

    def uncertainty(self, *, loss: str = "vi") -> Any:
        """For each row, from 0 to 1, how far the draws disagree with its cluster in `labels()`.

        Of the other rows that share the row's cluster in `labels()` or in a draw, this is the
        fraction that do not in both, averaged over draws. So it rises if draws split the cluster,
        merge it with another, or reassign the row. A row that is a singleton in both scores 0.
        """
        partition, histories = self._get_partition(loss), self._histories
        missing, missing_row_value = self.mixture.rows.missing, 0.0
        if missing.any():
            # A missing row has label 0; its cluster in a draw depends only on cluster sizes.
            overlaps = partition.compute_overlaps(histories, excluded_rows=0)[0]
            table, row = (
                np.array([overlaps, 1 - overlaps]),
                self.mixture.rows.take([missing.argmax()]),
            )
            missing_row_value = (
                1
                - compute_assignment_probabilities(
                    self.fit, self.mixture, histories, table, row, True
                )[0, 0]
            )
        values = self._get_cached(
            ("uncertainty", loss), lambda: partition.compute_uncertainty(histories)
        )
        return self._attach_index(self._expand_to_rows(values, missing_row_value), "uncertainty")

    def summary(self, *, loss: str = "vi") -> pd.DataFrame:
        """For each cluster of `labels()`: its `size`, `share`, mean `uncertainty` and parameters.

        A parameter's column is its posterior median for a random member, which is robust to
        misassigned rows. `parameters` returns the draws.
        """
        labels, table = np.asarray(self.labels(loss=loss)), self._get_partition(loss).table
        sizes = np.bincount(labels)
        mean_uncertainty = np.bincount(labels, self.uncertainty(loss=loss)) / sizes
        names, columns = (
            ["size", "share", "uncertainty"],
            [sizes, sizes / len(labels), mean_uncertainty],
        )
        replay = Replay.from_draws(
            self.fit, self.mixture, self._histories.chains, self._histories.draws
        )
        for parameter in draw_parameters(self.fit, self.mixture, replay):
            entries = parameter.values.reshape(table.shape[1], -1)
            names += parameter.list_entry_names()
            columns += list(
                np.array([_compute_weighted_medians(entries, counts) for counts in table]).T
            )
        frame = pd.DataFrame(dict(enumerate(columns)))
        return frame.set_axis(names, axis=1).rename_axis("cluster")

    def similarity(self, rows: Any = None) -> Any:
        """The co-clustering probability of each pair of `rows` (default: all rows)."""
        positions, index = resolve_row_positions(self.mixture, rows), get_row_labels(self.mixture)
        matrix = compute_similarity(self.fit, self.mixture, positions)
        if index is None:
            return matrix
        return pd.DataFrame(matrix, index[positions], index[positions], copy=False)

    def assign(
        self,
        new_rows: Any,
        *,
        known: Mapping[str, Any] | None = None,
        allow_new: bool = True,
        loss: str = "vi",
    ) -> pd.DataFrame:
        """For each new row, the probabilities of the clusters of `labels()` and of a "new" one.

        `known` is required if the mixture had known values. A row outside the family's support gets
        NaN, with a warning. With `allow_new=False`, probabilities are conditional on assignment to
        an existing cluster, and the "new" column is omitted.
        """
        converter = RowConverter.from_known(
            self.mixture.family, self.mixture, known, f"assign for {self.mixture.title}"
        )
        new_rows = materialize_iterator(new_rows)
        rows, _ = converter.read_data(new_rows)
        in_support = converter.is_in_support(rows)
        if not in_support.all():
            try:
                converter.read_data(new_rows, strict=True)
            except ValueError as error:
                warnings.warn(f"{error} Such rows get NaN.", stacklevel=2)
        columns = [*range(len(self._get_partition(loss).table)), "new"]
        probabilities = np.full((rows.size, len(columns)), np.nan)
        if in_support.any():
            probabilities[in_support] = self._assign_rows(rows.take(in_support), loss, allow_new)
        frame = pd.DataFrame(probabilities, rows.row_index, columns, copy=False)
        return frame if allow_new else frame.drop(columns="new")

    def parameters(self, rows: Any = None) -> "xr.Dataset":
        """The parameters of each row's cluster, by chain, draw and row.

        A large run stores labels only for evenly spaced draws, listed in the `draw` coordinate. A
        `Product` names its parameters by column, as in "sex.probabilities". Raises `MemoryError` if
        the result exceeds available memory.
        """
        return draw_row_parameters(
            self.fit, self.mixture, resolve_row_positions(self.mixture, rows)
        )

    def __repr__(self) -> str:
        counts = self._partition_draws.counts
        return (
            f"<Clustering of {self.mixture.name!r}: {self.mixture.size:,} rows, "
            f"{counts.min()} to {counts.max()} clusters in {counts.size:,} draws>"
        )

    @property
    def _partition_draws(self) -> PartitionDraws:
        return self.fit.partitions[self.mixture.name]

    @functools.cached_property
    def _histories(self) -> LabelHistories:
        return LabelHistories.from_draws(self._partition_draws)

    def _get_cached(self, key: Any, compute_value: Any) -> Any:
        return self.fit.get_cached(("clusters", self.mixture.name, key), compute_value)

    def _get_partition(self, loss: str) -> Partition:
        if loss not in list(LOSSES):
            raise_unknown_name(loss, LOSSES, "Unknown loss")
        return self._get_cached(loss, lambda: find_best_partition(self._histories, loss))

    def _assign_rows(self, rows: Rows, loss: str, allow_new: bool = True) -> np.ndarray:
        table = self._get_partition(loss).table
        return compute_assignment_probabilities(
            self.fit, self.mixture, self._histories, table, rows, allow_new
        )

    def _expand_to_rows(self, history_values: np.ndarray, missing_row_value: float) -> np.ndarray:
        values = np.full(self.mixture.size, missing_row_value, history_values.dtype)
        values[self.mixture.row_ordering.order] = history_values[self._histories.history_indices]
        return values

    def _attach_index(self, values: np.ndarray, name: str) -> Any:
        index = get_row_labels(self.mixture)
        return values if index is None else pd.Series(values, index, name=name)


@functools.singledispatch
def create_clustering(mixture: Mixture, fit: PosteriorDraws) -> Clustering:
    """Create the `Clustering` of `mixture`. A `Mixture` subclass may register an override."""
    return Clustering(fit, mixture)


def _compute_weighted_medians(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    is_nonzero = counts > 0
    return np.quantile(
        values[is_nonzero], 0.5, axis=0, weights=counts[is_nonzero], method="inverted_cdf"
    )
