"""Plots of a mixture's clusters."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbskit.analysis.clustering.row_clusters import compute_similarity, resolve_row_positions
from gibbskit.arguments import raise_unknown_name
from gibbskit.data.tables import list_column_names
from gibbskit.expressions.entry_names import get_row_labels
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.plot import common
from gibbskit.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS, MAX_SIMILARITY_ROWS, MAX_TICKS = 10_000, 500, 30
COLOURS = [f"C{j}" for j in range(10) if j != 7]  # Grey is for the small clusters.
STYLES = [(colour, marker) for marker in "os^" for colour in COLOURS]
MIN_LEGEND_ENTRIES, SMALL_CLUSTER_FRACTION = 6, 0.05  # Of the largest cluster.


def n_clusters(fit: Posterior, mixture: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """The posterior of the number of occupied clusters: of one mixture, or of all side by side."""
    mixtures = common.select_mixtures(fit, mixture)
    ax, width, bars = common.get_axes(ax), 0.8 / len(mixtures), []
    for index, item in enumerate(mixtures):
        values, counts = np.unique(fit.clusters(item).n_clusters(), return_counts=True)
        shift = (index - (len(mixtures) - 1) / 2) * width
        bars.append(ax.bar(values + shift, counts / counts.sum(), width))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="number of clusters", ylabel="posterior probability")
    if len(mixtures) > 1:
        ax.legend(bars, [common.escape_label(item.name) for item in mixtures])
    return ax


def clusters(
    fit: Posterior, mixture: Any = None, *, x: Any = None, y: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Rows in two dimensions, coloured by `labels()`, and fainter the more uncertain they are.

    `x` and `y` are columns: names in a `Product`, positions in a vector row, or known values such
    as "exposure". The default is the first two numeric ones; a single column is drawn against
    `uncertainty()`. Of large data, about 10,000 rows are drawn, and some of every cluster. Rows
    with missing `x` or `y` are omitted. Where there are many clusters, the small ones are grey
    crosses, with one entry in the legend.
    """
    selected = _select_one_mixture(fit, mixture)
    columns = _collect_columns(fit, selected)
    for name in x, y:
        if name is not None and name not in columns:
            raise_unknown_name(name, columns, f"{selected.title} has no column")
    clustering = fit.clusters(selected)
    labels, uncertainty = np.asarray(clustering.labels()), np.asarray(clustering.uncertainty())
    unused_columns = sorted(
        (c for c in columns if c not in (x, y)), key=lambda c: bool(columns[c][1])
    )
    names = [
        (unused_columns.pop(0) if unused_columns else None) if name is None else name
        for name in (x, y)
    ]

    ax, coordinates, rng = common.get_axes(ax), [], np.random.default_rng(0)
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        values, categories = (uncertainty, None) if name is None else columns[name]
        title = "uncertainty" if name is None else name
        axis.set_label_text(
            common.escape_label(f"{selected.name}[{title}]" if isinstance(title, int) else title)
        )
        if categories:
            axis.set_ticks(
                range(len(categories)), [common.escape_label(label) for label in categories]
            )
            values = values + rng.uniform(-0.25, 0.25, len(values))
        coordinates.append(values)

    _draw_scatter(ax, np.array(coordinates), labels, uncertainty, rng)
    return ax


def _draw_scatter(
    ax: "Axes",
    points: np.ndarray,
    labels: np.ndarray,
    uncertainty: np.ndarray,
    rng: np.random.Generator,
) -> None:
    sizes = np.bincount(labels)
    is_plotted = rng.random(len(labels)) < np.maximum(MAX_POINTS / len(labels), 30 / sizes)[labels]
    is_plotted &= ~np.isnan(points).any(axis=0)
    legend_count = int(
        np.clip(
            (sizes > SMALL_CLUSTER_FRACTION * sizes[0] + 1).sum(), MIN_LEGEND_ENTRIES, len(STYLES)
        )
    )
    legend_count = len(sizes) if len(sizes) <= min(legend_count + 1, len(STYLES)) else legend_count
    groups = [(labels == k, f"{k}", *STYLES[k]) for k in range(legend_count)]
    if legend_count < len(sizes):
        groups.append(
            (labels >= legend_count, f"{legend_count} to {len(sizes) - 1}", "dimgrey", "X")
        )
    area, handles = np.clip(12_000 / (1 + is_plotted.sum()), 4, 24), []
    for members, name, colour, marker in groups:
        if (rows := members & is_plotted).any():
            x, y = points[:, rows]
            ax.scatter(x, y, area, colour, marker=marker, alpha=1 - 0.8 * uncertainty[rows], lw=0)
        handles += ax.plot([], [], marker, color=colour, label=f"{name} ({members.sum():,})")
    # Only a layout engine reserves space for a legend beside the Axes.
    outside_options: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "frameon": False,
    }
    ax.legend(
        handles=handles,
        title="cluster (rows)",
        ncols=1 + len(handles) // 15,
        fontsize="small",
        title_fontsize="small",
        **(outside_options if ax.get_figure(root=True).get_layout_engine() else {}),  # type: ignore[union-attr]
    )


def similarity(
    fit: Posterior, mixture: Any = None, *, rows: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The probability that two rows share a cluster, sorted by cluster and then by similarity.

    `rows` are chosen as in `Clustering.similarity`. By default, at most 500 evenly spaced rows.
    """
    selected = _select_one_mixture(fit, mixture)
    clustering, indices = fit.clusters(selected), resolve_row_positions(selected, rows)
    if not len(indices):
        raise ValueError("`rows` selects no rows to plot.")
    labels, uncertainty = np.asarray(clustering.labels()), np.asarray(clustering.uncertainty())
    indices = indices[np.lexsort((uncertainty[indices], labels[indices]))]
    indices = (
        indices[select_spaced_indices(len(indices), MAX_SIMILARITY_ROWS)]
        if rows is None
        else indices
    )
    matrix = compute_similarity(fit, selected, indices)
    order = _compute_leaf_order(matrix)
    order = order[np.argsort(labels[indices[order]], kind="stable")]
    indices = indices[order]

    ax = common.get_axes(ax)
    image = ax.imshow(matrix[np.ix_(order, order)], "Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    ticks: np.ndarray
    if len(indices) <= MAX_TICKS:
        index = get_row_labels(selected)
        ticks, names, title = (
            np.arange(len(indices)),
            indices if index is None else index[indices],
            "row",
        )
    else:
        names, starts, sizes = np.unique(labels[indices], return_index=True, return_counts=True)
        is_labelled = sizes >= len(indices) / MAX_TICKS
        ticks, names, title = (
            (starts + (sizes - 1) / 2)[is_labelled],
            names[is_labelled],
            "rows, by cluster",
        )
    tick_labels = [common.escape_label(name) for name in names]
    ax.set_xticks(ticks, tick_labels, rotation=90 if title == "row" else 0)
    ax.set_yticks(ticks, tick_labels)
    ax.set(xlabel=title, ylabel=title)
    return ax


def _compute_leaf_order(matrix: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(matrix) == 1:
        return np.arange(1)
    distances = 1 - matrix[np.triu_indices(len(matrix), 1)]
    return leaves_list(
        linkage(distances, "average", optimal_ordering=len(matrix) <= MAX_SIMILARITY_ROWS)
    )


def _select_one_mixture(fit: Posterior, key: Any) -> Mixture:
    first, *others = common.select_mixtures(fit, key)
    if others:
        raise ValueError(f"Specify `mixture`, one of: {', '.join(fit.partitions)}.")
    return first


def _collect_columns(fit: Posterior, mixture: Mixture) -> dict[Any, tuple[np.ndarray, Any]]:
    """Each column's values, and its categories if it has any."""
    if not mixture.is_observed:
        return {mixture.name: (fit[mixture].mean(axis=(0, 1)), None)}
    columns = {}
    for (key, family), part in zip(mixture.family.parts().items(), mixture.rows.parts, strict=True):
        values = part.y.reshape(mixture.size, -1).T
        default_names = range(len(values)) if part.y.ndim == 2 else [mixture.name]
        names = default_names if key is None else list_column_names(key)
        for name, column in zip(names, values, strict=True):
            columns[name] = column, family.support.categories
    for part in mixture.rows.parts:
        for name, values in part.known.items():
            if values.ndim == 1 and np.ptp(values):
                columns.setdefault(name, (values, None))
    return columns
