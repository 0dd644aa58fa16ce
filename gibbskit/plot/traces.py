"""Trace plots: draws in sampling order."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbskit.analysis.traces import (
    Trace,
    build_partition_traces,
    build_value_trace,
    list_reported_nodes,
)
from gibbskit.plot import common
from gibbskit.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS, MAX_POINTS, MAX_LEGEND_ENTRIES = 8, 2000, 8


def trace(fit: Posterior, *variables: Any, ax: Any = None) -> Any:
    """Each chain's draws, with a panel for each quantity. A mixture shows its cluster count.

    Arrays show their first entries, up to eight panels. Name any other row of the
    summary, as in "theta[7]" or "m_log_density".
    Returns the Axes, or an array of them for several panels. `ax` is one Axes for each quantity,
    or a single one for all.
    """
    import matplotlib.pyplot as plt

    panels, length = _select_panels(fit, variables), fit.shape[1]
    if ax is None:
        size = 6.4, 1.2 + 1.3 * len(panels)
        ax = plt.subplots(len(panels), sharex=True, figsize=size, layout="constrained")[1]
    axes = np.ravel(ax)
    if len(axes) == 1 < len(panels):
        lines = [_draw_chains(axes[0], x, length, f"C{j}")[0] for j, (_, x) in enumerate(panels)]
        axes[0].legend(lines, [title for title, _ in panels], loc="upper right")
    elif len(axes) != len(panels):
        raise ValueError(f"`ax` has {len(axes)} Axes for {len(panels)} quantities.")
    else:
        for panel, (title, draws) in zip(axes, panels, strict=True):
            lines = _draw_chains(panel, draws, length, None)
            panel.set_ylabel(title)
            panel.locator_params(axis="y", nbins=4, integer=bool((draws == draws.round()).all()))
        if 1 < len(lines) <= MAX_LEGEND_ENTRIES:
            names = [f"chain {j}" for j in range(len(lines))]
            legend_options = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
            axes[0].legend(lines, names, ncols=4, frameon=False, fontsize="small", **legend_options)
    axes[-1].set_xlabel("draw")
    return ax


def _select_panels(fit: Posterior, variables: tuple[Any, ...]) -> list[tuple[str, np.ndarray]]:
    traces = [
        trace for key in variables or list_reported_nodes(fit) for trace in _find_traces(fit, key)
    ]
    if not traces:
        raise ValueError("This model has no unknowns to trace.")
    # Every quantity gets a panel before any gets a second.
    selected = sorted(
        (entry, index)
        for index, item in enumerate(traces)
        for entry in range(min(item.values.shape[2], MAX_PANELS))
    )[: max(MAX_PANELS, len(traces) if variables else 0)]
    return [
        (common.escape_label(traces[index].format_name(entry)), traces[index].values[..., entry])
        for entry, index in sorted(selected, key=lambda pair: pair[::-1])
    ]


def _find_traces(fit: Posterior, key: Any) -> list[Trace]:
    if isinstance(key, str) and key not in fit.graph.named:
        for name in (x for x in fit.partitions if key.startswith(f"{x}_")):
            if matches := [
                x for x in build_partition_traces(fit, fit.get_mixture(name)) if x.name == key
            ]:
                return matches
    node = fit.graph.find(key)
    if node.name not in fit.partitions:
        return [build_value_trace(fit, node)]
    counts = Trace(f"{node.name}\nclusters", fit.partitions[node.name].counts[..., None])
    return [counts, build_value_trace(fit, node)] if node.unknowns else [counts]


def _draw_chains(ax: "Axes", draws: np.ndarray, length: int, colour: str | None) -> list[Any]:
    """`draws` are evenly spaced among the `length` of a chain."""
    lines, count = [], draws.shape[1]
    for index, chain in enumerate(draws):
        x = np.arange(count)
        if count > 2 * MAX_POINTS:  # Each segment's extremes render identically.
            starts = np.linspace(0, count, MAX_POINTS // 2, endpoint=False).astype(int)
            extremes = [item.reduceat(chain, starts) for item in (np.minimum, np.maximum)]
            x, chain = np.repeat(starts, 2), np.column_stack(extremes).ravel()
        width = 1.2 if count <= 200 else 0.6
        lines += ax.plot(
            x * length / count, chain, color=colour or f"C{index}", linewidth=width, alpha=0.75
        )
    ax.margins(x=0)
    return lines
