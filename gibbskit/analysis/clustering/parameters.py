"""Named draws of cluster parameters, per cluster or per row."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit.analysis.clustering.row_clusters import RowClusters
from gibbskit.compiler import run_function
from gibbskit.data.tables import list_column_names
from gibbskit.expressions.entry_names import get_row_labels
from gibbskit.memory import require_memory
from gibbskit.mixtures.component_methods import ComponentMethods
from gibbskit.mixtures.mixture import Mixture
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import Replay

if TYPE_CHECKING:
    import xarray as xr


class ParameterDraws(NamedTuple):
    name: str
    values: np.ndarray
    """Axis 0 concatenates the clusters of all draws; the remaining axes are the parameter's."""
    axes: list[list[Any]]
    """The coordinate labels of each parameter axis."""

    def list_entry_names(self) -> list[str]:
        entries = (", ".join(map(str, entry)) for entry in itertools.product(*self.axes))
        return [f"{self.name}[{entry}]" if self.axes else self.name for entry in entries]


def draw_parameters(
    fit: PosteriorDraws, mixture: Mixture, replay: Replay, unoccupied: np.ndarray | None = None
) -> list[ParameterDraws]:
    """Draw from each stored cluster's posterior, or from the prior if `unoccupied` is given.

    `unoccupied` is the number of prior samples for each draw.
    """
    component = replay.bind(fit, mixture)
    from_prior = unoccupied is not None
    counts = replay.counts if unoccupied is None else unoccupied
    cluster_count = int(counts.sum())
    error_context = f"The parameters of {cluster_count:,} clusters"
    require_memory(
        16 * cluster_count * component.theta_size,
        error_context,
        "Select fewer draws with fit.isel.",
    )
    thetas, zero_statistics = (
        np.empty((cluster_count, component.theta_size)),
        np.zeros(component.stats_size),
    )
    rng = fit.create_rng("parameters", mixture.name, from_prior)
    run_function(
        _draw_thetas,
        replay,
        component.methods,
        counts,
        from_prior,
        zero_statistics,
        thetas,
        rng,
        operation_count=3 * cluster_count,
    )

    parameters, theta_indices = [], np.arange(float(component.theta_size))
    for (key, family), part in zip(mixture.family.parts().items(), component.parts, strict=True):
        columns = list_column_names(key)
        prefix = "" if key is None else ",".join(map(str, columns)) + "."
        labels = list(family.support.categories or (columns if isinstance(key, tuple) else ()))
        for name, indices in vars(part.theta.read(theta_indices)).items():
            if not name.startswith("_"):
                axes = [labels if n == len(labels) else list(range(n)) for n in np.shape(indices)]
                parameters.append(ParameterDraws(prefix + name, thetas[:, np.intp(indices)], axes))
    return parameters


def _draw_thetas(
    replay: Replay,
    component: ComponentMethods,
    counts: np.ndarray,
    from_prior: bool,
    zero_statistics: np.ndarray,
    thetas: np.ndarray,
    rng: Generator,
) -> None:
    cluster_index = 0
    for draw in range(len(counts)):
        replay.load_draw(draw)
        for k in range(counts[draw]):
            component.draw_parameters(
                zero_statistics if from_prior else replay.get_statistics(draw, k),
                thetas[cluster_index],
                rng,
            )
            cluster_index += 1


def draw_row_parameters(fit: PosteriorDraws, mixture: Mixture, rows: np.ndarray) -> "xr.Dataset":
    import xarray as xr

    partition_draws = fit.partitions[mixture.name]
    chain_count, draw_count = partition_draws.labels.shape[:2]
    replay = Replay.from_labelled(fit, mixture)
    parameters = draw_parameters(fit, mixture, replay)
    entry_count = sum(parameter.values[0].size for parameter in parameters)
    require_memory(
        chain_count * draw_count * len(rows) * (8 * entry_count + 8),
        f"The parameters of {len(rows):,} rows in {chain_count * draw_count:,} draws",
        "Select a subset with rows=, or fewer draws with fit.isel, or see summary().",
    )
    row_clusters = RowClusters.from_posterior(fit, mixture, rows)
    sources = [(parameters, replay.counts)]
    if row_clusters.new_cluster_counts.any():
        sources.append(
            (
                draw_parameters(fit, mixture, replay, row_clusters.new_cluster_counts),
                row_clusters.new_cluster_counts,
            )
        )
    index = get_row_labels(mixture)
    index = pd.RangeIndex(mixture.size) if index is None else index
    coords = {"chain": np.arange(chain_count), "draw": partition_draws.labelled_draws}
    dataset = xr.Dataset(coords={**coords, "row": index[rows].to_flat_index().rename("row")})
    for parameter_index, parameter in enumerate(parameters):
        out = np.empty((chain_count * draw_count, len(rows), *parameter.values.shape[1:]))
        draw_iterators = [
            _split_by_draw(samples[parameter_index].values, counts) for samples, counts in sources
        ]
        for draw, cluster_values in enumerate(zip(*draw_iterators, strict=True)):
            out[draw] = np.concatenate(cluster_values)[row_clusters.labels[draw]]
        axes = {f"{parameter.name}_dim_{j}": axis for j, axis in enumerate(parameter.axes)}
        values = out.reshape(chain_count, draw_count, *out.shape[1:])
        dataset[parameter.name] = (*coords, "row", *axes), values
        dataset = dataset.assign_coords(axes)
    return dataset


def _split_by_draw(cluster_values: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    ends = np.cumsum(counts)
    return (cluster_values[start:end] for start, end in zip(ends - counts, ends, strict=True))
