"""A run in the layout that ArviZ reads, under names that netCDF accepts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator

from gibbskit.analysis.export_names import RESERVED_DIMENSIONS, NameTable, convert_labels
from gibbskit.analysis.log_densities import compute_joint_log_density, compute_partition_log_density
from gibbskit.analysis.pointwise import compute_log_likelihoods, get_scored_draws
from gibbskit.analysis.simulation import sample_predictive
from gibbskit.analysis.traces import (
    is_observed,
    list_reported_nodes,
)
from gibbskit.expressions.entry_names import get_axis_labels, select_labels
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.censoring import get_intervals
from gibbskit.variables.variable import Variable

Key = tuple[Any, ...]
"""The parts of a name."""


class _Dimension(NamedTuple):
    name: str
    length: int
    coords: dict[str, Any]


def to_datatree(
    fit: PosteriorDraws,
    *,
    log_likelihood: bool = False,
    predictive: bool = False,
    rng: Any = None,
    sample_stats: bool = True,
) -> xr.DataTree:
    """Groups about observations omit missing rows; `<name>_imputed` has their draws.

    A censored row is NaN in `observed_data`; `constant_data` has `<name>_low` and `<name>_high`.
    """
    builder, rng = _TreeBuilder(fit), np.random.default_rng(rng)
    builder.add_draws()
    if sample_stats and fit.shape[1]:
        builder.add_sample_stats()
    sharded = {mixture for mixture in list_mixtures(fit.graph) if mixture.is_sharded}
    for variable in fit.graph.variables:
        if variable in sharded and not log_likelihood:
            continue
        if len(rows := variable.present_rows):
            builder.add_observed_variable(
                variable, rows, log_likelihood, rng if predictive else None
            )
    attributes = {"inference_library": "gibbskit", "interrupted": int(fit.interrupted)}
    groups = {key: xr.Dataset(arrays, attrs=attributes) for key, arrays in builder.groups.items()}
    return xr.DataTree.from_dict(groups)


class _TreeBuilder:
    def __init__(self, fit: PosteriorDraws) -> None:
        self.fit, self.names = fit, NameTable(fit.graph)
        self.groups: dict[str, dict[str, xr.DataArray]] = {"posterior": {}}
        self.shared_axes: dict[str, pd.Index] = {}

    def build_dimensions(
        self, owner: Key, axes: list[pd.Index], start: int = 0
    ) -> list[_Dimension]:
        """For `axes[start:]`."""
        dimensions: list[_Dimension] = []
        for axis, labels in enumerate(axes[start:], start):
            # Both axes of a square matrix can have one name, which xarray does not support.
            is_repeated = any(labels.name == other.name for other in axes[:axis])
            name = None if is_repeated else self.find_shared_name(labels)
            name = name or self.names.get_name(*owner, f"dim_{axis}", is_axis=True)
            dimensions.append(self.build_dimension(name, convert_labels(labels)))
        return dimensions

    def find_shared_name(self, labels: pd.Index) -> str | None:
        """Axes with the same named index share a dimension, unless an array has that name."""
        name, named = labels.name, self.fit.graph.named
        if not isinstance(name, str) or not name or (name in named and not named[name].is_data):
            return None
        if not self.shared_axes.setdefault(name, labels).equals(labels):
            return None
        if name in RESERVED_DIMENSIONS:
            return self.names.get_name(name, "", is_axis=True)
        return self.names.get_name(name)

    def build_dimension(self, name: str, labels: np.ndarray) -> _Dimension:
        coords: dict[str, Any] = {name: labels}
        if not pd.Index(labels).is_unique:  # ArviZ selects by coordinate.
            label_name = self.names.get_name(name, "label")
            coords = {name: np.arange(len(labels)), label_name: (name, labels)}
        return _Dimension(name, len(labels), coords)

    def build_row_dimensions(
        self, owner: Key, variable: Variable, rows: np.ndarray, *, is_imputed: bool = False
    ) -> tuple[list[_Dimension], list[_Dimension]]:
        """The batch dimensions of these `rows` of `variable`, and its event dimensions."""
        axes, rank = get_axis_labels(variable), len(variable.batch_shape)
        if rank > 1 and len(rows) < variable.row_count:
            batch = [self.build_cell_dimension(owner, axes[:rank], rows)]
            return batch, self.build_dimensions(owner, axes, rank)
        if rank == 1:  # The observed rows keep the name of the index.
            axes[0] = axes[0][rows].to_flat_index().rename(None) if is_imputed else axes[0][rows]
        dimensions = self.build_dimensions(owner, axes)
        return dimensions[:rank], dimensions[rank:]

    def build_cell_dimension(
        self, owner: Key, axes: list[pd.Index], rows: np.ndarray
    ) -> _Dimension:
        """One dimension for a subset of an array's cells, with a coordinate for each axis.

        The other cells cannot hold a fill value: ArviZ's `loo` fails on NaN and on constants.
        """
        name = self.names.get_name(*owner, "cell", is_axis=True)
        labels: Any = select_labels(axes, rows)
        texts = pd.Index([", ".join(map(str, label)) for label in labels], object)
        dimension = self.build_dimension(name, convert_labels(texts))
        for axis, axis_name in enumerate(labels.names):
            if axis_name in (None, "cell", *labels.names[:axis]):
                axis_name = f"dim_{axis}"
            key = self.names.get_name(*owner, axis_name, is_axis=True)
            dimension.coords[key] = name, convert_labels(labels.get_level_values(axis))
        return dimension

    def add_array(
        self,
        group: str,
        key: Key,
        values: np.ndarray,
        dimensions: Sequence[_Dimension] = (),
        draws: np.ndarray | None = None,
    ) -> None:
        """`values` is by chain and draw, except in data, and then in C order."""
        if group not in ("observed_data", "constant_data"):
            draws = np.arange(values.shape[1]) if draws is None else draws
            chain = _Dimension("chain", len(values), {"chain": np.arange(len(values))})
            dimensions = [chain, _Dimension("draw", len(draws), {"draw": draws}), *dimensions]
        values = values.reshape(tuple(x.length for x in dimensions)).view()
        values.flags.writeable = False  # `values` may share memory with `fit`.
        coords = {name: x for dimension in dimensions for name, x in dimension.coords.items()}
        array = xr.DataArray(values, coords, [x.name for x in dimensions])
        self.groups.setdefault(group, {})[self.names.get_name(*key)] = array

    def add_draws(self) -> None:
        for node in list_reported_nodes(self.fit):
            if node.name in self.fit.partitions:
                counts = self.fit.partitions[node.name].counts.astype(np.int64)
                self.add_array("posterior", (node.name, "n_clusters"), counts)
                if not node.unknowns:
                    continue
            if isinstance(node, Variable):
                values = self.fit.flat[..., self.fit.graph.spans[node]]
            else:
                values = self.fit[node]
            values = values.astype(node.number_type, copy=False)
            if isinstance(node, Variable) and is_observed(node):
                self.add_imputed_values(node, values)
            else:
                dimensions = self.build_dimensions((node.name,), get_axis_labels(node))
                self.add_array("posterior", (node.name,), values, dimensions)

    def add_imputed_values(self, variable: Variable, values: np.ndarray) -> None:
        key = variable.name, "imputed"
        if variable.has_partial_rows and variable.ndim > 1:
            dimensions = [self.build_cell_dimension(key, get_axis_labels(variable), variable.free)]
        elif variable.has_partial_rows:
            labels = get_axis_labels(variable)[0][variable.free].to_flat_index().rename(None)
            dimensions = self.build_dimensions(key, [labels])
        else:
            batch, event = self.build_row_dimensions(
                key, variable, variable.free_rows, is_imputed=True
            )
            dimensions = batch + event
        self.add_array("posterior", key, values, dimensions)

    def add_sample_stats(self) -> None:
        if self.fit.diverging is not None:
            self.add_array("sample_stats", ("diverging",), self.fit.diverging)
        for name in self.fit.partitions:
            density = compute_partition_log_density(self.fit, self.fit.get_mixture(name))
            self.add_array("sample_stats", (name, "log_density"), density)
        if not self.fit.partitions:
            self.add_array("sample_stats", ("lp",), compute_joint_log_density(self.fit))

    def add_observed_variable(
        self, variable: Variable, rows: np.ndarray, log_likelihood: bool, rng: Generator | None
    ) -> None:
        """Adds posterior predictive draws unless `rng` is None."""
        batch, event = self.build_row_dimensions((variable.name,), variable, rows)
        if log_likelihood:
            terms = compute_log_likelihoods(variable, self.fit, rows)
            terms = np.moveaxis(terms.reshape(len(rows), self.fit.shape[0], -1), 0, -1)
            draws = get_scored_draws(variable, self.fit)
            self.add_array("log_likelihood", (variable.name,), terms, batch, draws)
        if rng is not None:
            cells = sample_predictive(self.fit, variable, None, rng)
            cells = cells.reshape(*self.fit.shape, variable.row_count, -1)[:, :, rows]
        columns = variable.observed_columns
        if variable.is_censored:
            low, high = get_intervals(variable)
            columns = {None: np.where(low == high, low, np.nan)}
            for side, bounds in ("low", low), ("high", high):
                self.add_array("constant_data", (variable.name, side), bounds[rows], batch)
        for part, observed in columns.items():
            key, dimensions = _build_key(variable, part), batch + event
            if observed.ndim > 1 + len(variable.event_shape):
                name = self.names.get_name(*key, "dim_1")
                dimensions.append(self.build_dimension(name, np.arange(observed.shape[1])))
            values = _restore_integer_dtype(observed[rows], variable, part)
            self.add_array("observed_data", key, values, dimensions)
            if rng is not None:  # The parts of a table are concatenated on the last axis.
                values, cells = np.split(cells, [observed[0].size], axis=-1)
                values = _restore_integer_dtype(values, variable, part)
                self.add_array("posterior_predictive", key, values, dimensions)


def _restore_integer_dtype(values: np.ndarray, variable: Variable, part: Any) -> np.ndarray:
    """Cast to int64 if the support is discrete, unless `values` holds NaN or would overflow."""
    if variable.column_supports[part].integer and (np.abs(values) < 2.0**63).all():
        return values.astype(np.int64, copy=False)
    return values


def _build_key(variable: Variable, part: Any) -> Key:
    """A table has an array for each of its parts."""
    columns = () if part is None else part if isinstance(part, tuple) else (part,)
    return variable.name, *columns
