"""Row selection, and the selected rows' labels and co-clustering in each labelled draw."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import run_function
from gibbskit.data.arrays import is_numeric, read_array
from gibbskit.data.labels import find_rows
from gibbskit.data.validation import get_shared_index
from gibbskit.expressions.entry_names import get_row_labels
from gibbskit.memory import require_memory
from gibbskit.mixtures.mixture import Mixture
from gibbskit.trace.draws import compute_row_positions
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay


def resolve_row_positions(mixture: Mixture, rows: Any) -> np.ndarray:
    """Convert a slice, a boolean mask, index labels or integers to row positions.

    Integers are positions, unless `rows` is a pandas `Index` or `index=` declared numeric labels.
    """
    all_positions, index = np.arange(mixture.size), get_row_labels(mixture)
    if rows is None or isinstance(rows, slice):
        return all_positions[rows or slice(None)]
    selection, selection_index = read_array(rows, "rows")
    selection = np.atleast_1d(selection)
    if selection.ndim > 1:
        raise ValueError(f"rows must be one-dimensional, but has shape {selection.shape}.")
    if not selection.size:
        return all_positions[:0]
    if selection.dtype.kind == "b":
        if len(selection) != mixture.size:
            raise ValueError(f"rows is a mask of {len(selection)} values; expected {mixture.size}.")
        get_shared_index([index, selection_index], "rows")
        return all_positions[selection]
    has_numeric_labels = mixture.labels is not None and is_numeric(mixture.labels.to_numpy())
    is_labels = index is not None and (isinstance(rows, pd.Index) or has_numeric_labels)
    if selection.dtype.kind in "iu" and not is_labels:
        out_of_range = selection[(selection < -mixture.size) | (selection >= mixture.size)]
        if len(out_of_range):
            raise ValueError(
                f"rows has the position {out_of_range[0]}, but {mixture.title} has "
                f"{mixture.size} rows. Integers are positions; pass labels as a pandas Index."
            )
        return all_positions[selection]
    if index is None:
        raise TypeError(f"{mixture.title} has no index, so rows must be integers; got {rows!r}.")
    return find_rows(selection, index, f"rows of {mixture.title}")


def compute_similarity(fit: PosteriorDraws, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
    partition_draws = fit.partitions[mixture.name]
    draw_count = partition_draws.labels.shape[0] * partition_draws.labels.shape[1]
    error_context = f"The similarity of {len(rows):,} rows"
    require_memory(
        len(rows) * (8 * len(rows) + 8 * draw_count), error_context, "Select fewer rows."
    )
    labels = RowClusters.from_posterior(fit, mixture, rows).labels.T.copy()
    out = np.empty((len(rows), len(rows)))
    run_function(_compute_coclustering, labels, out, operation_count=out.size * draw_count / 2)
    return out


def _compute_coclustering(labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(labels)):
        for j in range(i + 1):
            first_labels, second_labels, match_count = labels[i], labels[j], 0
            for draw in range(len(first_labels)):
                match_count += first_labels[draw] == second_labels[draw]
            out[i, j] = out[j, i] = match_count / len(first_labels)


class RowClusters(NamedTuple):
    labels: np.ndarray
    """Cluster labels by draw and selected row."""
    new_cluster_counts: np.ndarray
    """Per draw, the count of clusters with only missing rows, labelled after the stored ones."""

    @classmethod
    def from_posterior(
        cls, fit: PosteriorDraws, mixture: Mixture, rows: np.ndarray
    ) -> "RowClusters":
        partition_draws, replay = fit.partitions[mixture.name], Replay.from_labelled(fit, mixture)
        stored_positions = compute_row_positions(mixture)
        missing_rows, missing_columns = (
            np.flatnonzero(stored_positions < 0),
            np.flatnonzero(stored_positions[rows] < 0),
        )
        dtype = np.min_scalar_type(replay.counts.max() + len(missing_rows))
        labels = np.take(partition_draws.labels, stored_positions[rows], axis=2).astype(
            dtype, copy=False
        )
        labels = labels.reshape(len(replay.counts), len(rows))
        new_cluster_counts = np.zeros(len(labels), np.int64)
        if len(missing_columns):
            arguments = (
                replay,
                len(missing_rows),
                missing_columns,
                np.searchsorted(missing_rows, rows[missing_columns]),
            )
            rng = fit.create_rng("empty rows", mixture.name)
            run_function(
                _sample_missing_row_labels,
                *arguments,
                labels,
                new_cluster_counts,
                rng,
                operation_count=len(labels) * len(missing_rows),
            )
        return cls(labels, new_cluster_counts)


def _sample_missing_row_labels(
    replay: Replay,
    missing_count: int,
    columns: np.ndarray,
    ranks: np.ndarray,
    labels: np.ndarray,
    new_cluster_counts: np.ndarray,
    rng: Generator,
) -> None:
    """Sample the labels of missing rows from the Pólya urn.

    All missing rows are sampled, so that a row's draws do not depend on which rows are selected.
    """
    sampled_labels = np.empty(missing_count, np.int64)
    for draw in range(len(labels)):
        prior, cluster_count = replay.load_draw(draw), replay.counts[draw]
        weights = np.empty(cluster_count + missing_count)
        for k in range(cluster_count):
            weights[k] = replay.get_size(draw, k) - prior.discount
        for row in range(missing_count):
            weights[cluster_count] = prior.compute_new_cluster_weight(
                cluster_count, replay.row_count + row + 1
            )
            sampled_labels[row] = k = densities.sample_categorical(
                rng, weights[: cluster_count + 1]
            )
            weights[k] = 1 - prior.discount if k == cluster_count else weights[k] + 1
            cluster_count += k == cluster_count
        new_cluster_counts[draw] = cluster_count - replay.counts[draw]
        for j in range(len(columns)):
            labels[draw, columns[j]] = sampled_labels[ranks[j]]
