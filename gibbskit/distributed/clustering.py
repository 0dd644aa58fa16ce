"""`ShardedClustering`: the clusters of a mixture whose labels are not stored."""

import functools
from typing import Any, NoReturn

import dask
import dask.array as da
import numpy as np
import pandas as pd

from gibbskit.analysis.clustering.clustering import Clustering, create_clustering
from gibbskit.analysis.clustering.parameters import draw_parameters
from gibbskit.distributed import labelling
from gibbskit.distributed.labelling import Reference
from gibbskit.distributed.mixture import ShardedMixture
from gibbskit.mixtures.rows import Rows
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.posterior import Posterior
from gibbskit.trace.replay import Replay

CANDIDATE_DRAWS, PARAMETER_DRAWS = 100, 1000
STABILITY_DRAWS, STABILITY_ROWS = 32, 10_000


class ShardedClustering(Clustering):
    """The clusters are those of the reference draw: the most probable of 100 evenly spaced ones."""

    mixture: ShardedMixture

    def labels(self, *, loss: str = "vi") -> da.Array:
        """Each row's most probable cluster, with 0 the largest, as a lazy Dask array."""
        return self._build_lazy_array(labelling.compute_labels, loss, np.int32)

    def uncertainty(self, *, loss: str = "vi") -> da.Array:
        """For each row, from 0 to 1, how uncertain its label is, as a lazy Dask array.

        It is 1 minus the label's probability in the reference draw times the cluster's stability,
        which is below 1 if other draws split the cluster or merge it with another.
        """
        reference = self._get_partition(loss)
        stability = self._get_cached("stability", lambda: self._compute_stability(reference))
        reduce = functools.partial(labelling.compute_uncertainty, stability)
        return self._build_lazy_array(reduce, loss, np.float64)

    def summary(self, *, loss: str = "vi") -> pd.DataFrame:
        """For each cluster of the reference draw: its size, share and parameters' medians."""
        reference = self._get_partition(loss)
        sizes = reference.table[:, 0].astype(np.int64)
        columns = {"size": sizes, "share": sizes / sizes.sum()}
        repeated = np.unravel_index(np.full(PARAMETER_DRAWS, reference.position), self.fit.shape)
        replay = Replay.from_draws(self.fit, self.mixture, *repeated)
        for parameter in draw_parameters(self.fit, self.mixture, replay):
            medians = np.median(parameter.values.reshape(PARAMETER_DRAWS, len(sizes), -1), axis=0)
            columns.update(
                zip(parameter.list_entry_names(), medians[reference.order].T, strict=True)
            )
        return pd.DataFrame(columns).rename_axis("cluster")

    def similarity(self, rows: Any = None) -> NoReturn:
        self.mixture.raise_not_in_memory()

    def parameters(self, rows: Any = None) -> NoReturn:
        self.mixture.raise_not_in_memory()

    def _get_partition(self, loss: str) -> Reference:  # type: ignore[override]
        if loss != "vi":
            raise ValueError(
                f"loss needs every draw's labels, but the rows of {self.mixture.title} are a Dask "
                "array, so none were kept. Omit loss."
            )
        return self._get_cached("reference", self._select_reference)

    def _read_draws(self, count: int) -> list[Reference]:
        """Up to `count` evenly spaced draws, each in the form of a reference."""
        positions = select_spaced_indices(self._partition_draws.counts.size, count)
        replay = Replay.from_draws(
            self.fit, self.mixture, *np.unravel_index(positions, self.fit.shape)
        )
        component, draws = replay.bind(self.fit, self.mixture).methods, []
        for draw, position in enumerate(positions):
            prior, table = (
                replay.load_draw(draw),
                replay.table[replay.starts[draw] :][: replay.counts[draw]],
            )
            order = np.argsort(-table[:, 0], kind="stable")
            sizes = table[order, 0]
            new_weight = prior.compute_new_cluster_weight(
                len(table), sum(self.mixture.row_counts) + 1
            )
            with np.errstate(divide="ignore"):
                log_weights = np.log([*(sizes - prior.discount), new_weight])
            evidence = sum(component.log_evidence(row[1:]) for row in table)
            log_posterior = prior.log_probability(sizes.astype(np.int64)) + evidence
            values = self.mixture.select_hyperparameters(
                self.fit.graph.unflatten(replay.values.copy())
            )
            draws.append(
                Reference(int(position), order, table[order], log_weights, values, log_posterior)
            )
        return draws

    def _select_reference(self) -> Reference:
        return max(self._read_draws(CANDIDATE_DRAWS), key=lambda draw: draw.log_posterior)

    def _compute_stability(self, reference: Reference) -> np.ndarray:
        """For each cluster of `reference`, from 0 to 1, how well the other draws reproduce it.

        This is its rows' mean Jaccard index with their clusters in those draws, on the subsample,
        relative to the index in `reference` itself, which overlapping clusters keep below 1.
        """
        reader, subsample = self.mixture.reader, self.mixture.representative_rows
        rows = subsample.take(select_spaced_indices(subsample.size, STABILITY_ROWS))
        labels = labelling.compute_labels(labelling.compute_probabilities(reader, rows, reference))
        membership = np.eye(len(reference.table))[:, labels]
        sizes = membership.sum(axis=1, keepdims=True)

        def sum_overlaps(draw: Reference) -> np.ndarray:
            intersections = membership @ labelling.compute_probabilities(reader, rows, draw)
            return (
                intersections**2 / np.maximum(sizes + intersections.sum(axis=0) - intersections, 1)
            ).sum(axis=1)

        overlaps = np.mean([sum_overlaps(x) for x in self._read_draws(STABILITY_DRAWS)], axis=0)
        baseline = sum_overlaps(reference)
        return np.divide(overlaps, baseline, out=np.ones(len(sizes)), where=overlaps < baseline)

    def _assign_rows(self, rows: Rows, loss: str, allow_new: bool = True) -> np.ndarray:
        reference = self._get_partition(loss)
        if not allow_new:
            reference = reference._replace(log_weights=np.r_[reference.log_weights[:-1], -np.inf])
        return labelling.compute_probabilities(self.mixture.reader, rows, reference)

    def _build_lazy_array(self, reduce: Any, loss: str, dtype: Any) -> da.Array:
        if self.mixture.source.is_shuffled:
            raise ValueError(
                f"The rows of {self.mixture.title} have no fixed order after a Dask merge, shuffle "
                "or sort, so a per-row result cannot be paired with them. Call persist() on the "
                "DataFrame before creating the Mixture, or use assign(rows)."
            )
        mixture, reference = self.mixture, self._get_partition(loss)
        evaluate_rows = functools.partial(
            labelling.evaluate_rows, mixture.reader, reference, reduce
        )
        task = dask.delayed(evaluate_rows)
        source = mixture.source
        return da.concatenate(
            [
                da.from_delayed(task(block, start), (size,), dtype)
                for block, start, size in zip(
                    source.blocks, source.starts, source.sizes, strict=True
                )
            ]
        )


@create_clustering.register(ShardedMixture)
def _create_clustering(mixture: ShardedMixture, fit: Posterior) -> Clustering:
    return ShardedClustering(fit, mixture)
