"""Predictive curves over the data."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gibbskit.analysis.predictive import Predictive
from gibbskit.arguments import raise_unknown_name
from gibbskit.data.validation import check_support, read_values
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import read_known
from gibbskit.numerics.subsampling import select_spaced_slice
from gibbskit.plot import checks, common
from gibbskit.posterior import Posterior
from gibbskit.support import REAL, Support

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRAWS = 4000


class _Column(NamedTuple):
    mixture: Mixture
    key: Any
    support: Support
    predictive: Predictive
    range_values: np.ndarray
    """Values for the curve to span."""
    histogram_values: np.ndarray
    """The values of rows that have the prediction's known values."""


def predictive(
    fit: Posterior,
    variable: Any = None,
    *,
    x: Any = None,
    column: Any = None,
    known: Any = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Predictive densities with credible bands, over histograms of the data.

    `variable` is one mixture or a list; the default is all. `x` are the points of the curves.
    Of a `Product`, `column` is drawn, by default the first. With `known`, histograms hold only
    rows with those values. Long runs are thinned to about 4,000 draws.

    For an observed variable that is not a mixture, this is a posterior predictive check: the data's
    histogram over the band of the histograms of replicated data.
    """
    if checks.is_predictive_check(fit, variable):
        return checks.draw_predictive_check(
            fit, variable, level, ax, x=x, column=column, known=known
        )
    fit = fit.isel(draw=select_spaced_slice(fit.shape[1], max(MAX_DRAWS // fit.shape[0], 1)))
    columns = [
        _prepare_column(fit, item, column, known) for item in common.select_mixtures(fit, variable)
    ]
    pooled = np.concatenate([item.range_values for item in columns])
    curves = []
    for item in columns:
        points = _build_points(item.support, pooled) if x is None else _read_points(x, item.support)
        labels = item.support.categories
        rows = points if labels is None else [labels[int(point)] for point in points]
        curves.append((item, points, item.predictive.band(rows, level=level)))

    ax = common.get_axes(ax)
    is_integer = all(item.support.integer for item in columns)
    _draw_data(ax, columns, np.concatenate([points for _, points, _ in curves]), is_integer)
    handles = [_draw_curve(ax, *curve, index, len(curves)) for index, curve in enumerate(curves)]
    name = columns[0].mixture.name if len(columns) == 1 else "value"
    ax.set_xlabel(common.escape_label(name if columns[0].key is None else columns[0].key))
    ax.set_ylabel("probability" if is_integer else "density")
    ax.set_ylim(0, 1.2 * ax.dataLim.y1)  # Space for the legend.
    names = [common.escape_label(item.mixture.name) for item in columns]
    ax.legend(handles, names, title=f"predictive, {100 * level:g}% band", frameon=False)
    return ax


def _prepare_column(fit: Posterior, mixture: Mixture, column: Any, known: Any) -> _Column:
    parts = mixture.family.parts()
    scalar_keys = [key for key, part in parts.items() if not part.support.is_vector]
    if not scalar_keys:
        raise TypeError(f"{mixture.title} has vector rows. Use gibbskit.plot.clusters.")
    if column is not None and column not in scalar_keys:
        raise_unknown_name(
            column, filter(None, scalar_keys), f"{mixture.title} has no single column"
        )
    key = scalar_keys[0] if column is None else column
    rows = mixture.representative_rows.parts[list(parts).index(key)]
    y = (
        rows.y[None]
        if mixture.is_observed
        else fit[mixture][:, select_spaced_slice(fit.shape[1], 50)]
    )
    y, matches_known = y.reshape(-1, rows.y.size), ~rows.missing
    for name, requested in read_known(mixture.family, key, known, 1, mixture.title).items():
        fitted_values = rows.known.get(name, parts[key].known_defaults()[name])
        matches_known = matches_known & np.all(
            np.reshape(fitted_values == requested.values, (-1, requested.values.size)), axis=1
        )
    distribution, support = fit.predictive(mixture, known=known), parts[key].support
    distribution = distribution if key is None else distribution.column(key)
    range_values, histogram_values = y[:, ~rows.missing].ravel(), y[:, matches_known].ravel()
    if known is not None and support.categories is None:  # Other rows may be on another scale.
        predictive_draws = np.asarray(distribution.sample(2000, rng=0), float)
        low, high = common.compute_central_range(predictive_draws, 0.002)
        range_values = np.append(
            histogram_values,
            predictive_draws[(low <= predictive_draws) & (predictive_draws <= high)],
        )
    return _Column(mixture, key, support, distribution, range_values, histogram_values)


def _build_points(support: Support, values: np.ndarray) -> np.ndarray:
    if support.categories is not None:
        return np.arange(len(support.categories))
    low, high = values.min(), values.max()
    margin = (high - low) / 5 or abs(low) / 5 or 1
    inset = support.open * margin / 100
    low, high = max(low - margin, support.low + inset), min(high + margin, support.high - inset)
    # Points at data quantiles resolve peaks that are narrower than the grid.
    quantile_points = np.quantile(values, np.linspace(0, 1, 50), method="nearest")
    return np.union1d(common.build_grid(low, high, support.integer), quantile_points)


def _read_points(x: Any, support: Support) -> np.ndarray:
    points = read_values(x, support, "x")
    check_support(points, REAL, "x")
    if len(unique := np.unique(points.values)) < 2:
        raise ValueError("x must hold at least two different points.")
    return unique


def _draw_data(ax: "Axes", columns: list[_Column], points: np.ndarray, is_integer: bool) -> None:
    """Several groups share their bins, and are outlined, since fills would blend with the bands."""
    pooled = np.concatenate([item.histogram_values for item in columns])
    edges = common.compute_bin_edges(pooled, points.min(), points.max(), is_integer, len(columns))
    for index, item in enumerate(columns):
        outline = {"color": f"C{index}", "fill": False, "linewidth": 0.8, "alpha": 0.8}
        style = outline if len(columns) > 1 else {"color": "grey", "alpha": 0.25}
        if len(item.histogram_values) and item.support.categories is not None:
            codes, counts = np.unique(item.histogram_values, return_counts=True)
            positions = codes + _compute_offset(index, len(columns))
            ax.bar(positions, counts / counts.sum(), 0.5 / len(columns), color="grey", alpha=0.25)
        elif len(item.histogram_values):
            common.draw_histogram(ax, item.histogram_values, edges, **style)


def _compute_offset(index: int, count: int) -> float:
    """The horizontal offset of group `index` among `count` groups at one integer."""
    return 0.55 * (index - (count - 1) / 2) / count


def _draw_curve(
    ax: "Axes", column: _Column, points: np.ndarray, band: pd.DataFrame, index: int, count: int
) -> Any:
    support, colour = column.support, f"C{index}"
    mean, lower, upper = band.to_numpy().T
    if support.categories is not None:
        ax.set_xticks(
            points, [common.escape_label(support.categories[int(point)]) for point in points]
        )
    if support.categories is not None or (support.integer and len(points) < 16):
        points, mean, lower, upper = (item[mean > 0] for item in (points, mean, lower, upper))
        points = points + _compute_offset(index, count)
        ax.vlines(points, lower, upper, color=colour)
        return ax.plot(points, mean, "o", color=colour)[0]
    ribbon = ax.fill_between(points, lower, upper, color=colour, alpha=0.25, linewidth=0)
    ax.margins(x=0)
    return ribbon, ax.plot(points, mean, color=colour, linewidth=2)[0]
