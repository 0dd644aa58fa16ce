"""Helpers for axes, labels and histograms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbskit.mixtures.mixture import Mixture
from gibbskit.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: "Axes | None") -> "Axes":
    """The given Axes, or those of a new figure."""
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def escape_label(label: Any) -> str:
    """Escape `label` so that Matplotlib does not parse it as mathtext."""
    return str(label).replace("$", r"\$")


def select_mixtures(fit: Posterior, key: Any) -> list[Mixture]:
    """One mixture, a list of them, or by default all."""
    if key is None and not fit.partitions:
        raise ValueError("This model has no Mixture. To predict, use fit.sample_predictive.")
    keys = fit.partitions if key is None else key if isinstance(key, list | tuple) else [key]
    return [fit.get_mixture(item) for item in keys]


def compute_central_range(values: np.ndarray, tail: float) -> tuple[float, float]:
    """A range that excludes the fraction `tail` on each side, or more if tails are heavy."""
    low, q1, q3, high = np.quantile(values, [tail, 0.1, 0.9, 1 - tail], method="nearest")
    if q3 > q1:
        low, high = max(low, q1 - 2 * (q3 - q1)), min(high, q3 + 2 * (q3 - q1))
    margin = 0 if high > low else max(abs(low) * 1e-3, 1)
    return low - margin, high + margin


def compute_bin_edges(
    values: np.ndarray, low: float, high: float, is_integer: bool, group_count: int = 1
) -> np.ndarray:
    """Edges from `low` to `high`, for `group_count` histograms that together hold `values`."""
    count = int(np.clip(2.5 * (len(values) / group_count**2) ** 0.5, 10, 60))
    step = 1.0 if is_integer else _estimate_resolution(values)
    if not is_integer and not 0 < 4 * step < high - low:
        return np.linspace(low, high, count + 1)
    # Bins of any other width would hold unequal numbers of the values that can occur.
    width = step * max(round((high - low + step) / step / count), 1)
    first_value = low - (low - (0 if is_integer else values[0])) % step
    return np.arange(first_value, high + width + step, width) - step / 2


def _estimate_resolution(values: np.ndarray) -> float:
    """The unit to which the values were recorded, or 0 if they show none."""
    gaps = np.diff(np.unique(values))
    if not len(gaps) or len(gaps) > 0.9 * len(values):
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.allclose(multiples, multiples.round(), 0, 1e-3) else 0.0


def compute_bin_densities(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The density of all the values in each bin, even if some lie outside the edges."""
    return np.histogram(values, edges)[0] / len(values) / np.diff(edges)


def draw_histogram(ax: "Axes", values: np.ndarray, edges: np.ndarray, **style: Any) -> Any:
    return ax.stairs(
        compute_bin_densities(values, edges), edges, **{"fill": True, "linewidth": 0, **style}
    )


def build_grid(low: float, high: float, is_integer: bool, count: int = 200) -> np.ndarray:
    points = np.linspace(low, high, count)
    return np.unique(np.round(points)) if is_integer else points
