"""Posterior predictive checks: observed data compared with replicated data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # `scipy.stats` is slow to import, and loads on first use.

from gibbskit.analysis.traces import select_observed_rows
from gibbskit.data.arrays import read_numbers
from gibbskit.data.validation import check_support
from gibbskit.numerics.subsampling import select_spaced_indices
from gibbskit.plot import common
from gibbskit.posterior import Posterior
from gibbskit.support import OPEN_UNIT
from gibbskit.variables.censoring import find_censored_rows, get_intervals
from gibbskit.variables.variable import Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELLS, MIN_DRAWS, MAX_DRAWS = 2**22, 100, 1000
CURVE_POINTS = 400


def is_predictive_check(fit: Posterior, key: Any) -> bool:
    """Whether `key` selects a non-mixture variable, or is None and the model has no mixture."""
    if key is None:
        return not fit.partitions
    return not isinstance(key, list | tuple) and fit.graph.find(key).name not in fit.partitions


def draw_predictive_check(
    fit: Posterior, key: Any, level: float, ax: "Axes | None", **mixture_options: Any
) -> "Axes":
    """The data's histogram, and per bin the central `level` interval of replicated densities."""
    check_support(read_numbers(level, "level"), OPEN_UNIT, "level")
    observed = select_observed_rows(fit, key)
    if len(observed) > 1:
        raise ValueError(f"Specify `variable`, one of {[v.name for v in observed]}.")
    [variable] = observed
    for name in (name for name, value in mixture_options.items() if value is not None):
        raise TypeError(f"{name} applies only to a Mixture, which {variable.title} is not.")
    if find_censored_rows(variable).any():
        return _draw_survival_check(fit, variable, level, common.get_axes(ax))
    is_integer = variable.support.integer
    data = np.delete(variable.evaluate({}), variable.free)
    replicates = np.delete(_sample_replicates(fit, variable), variable.free, axis=1)
    low, high = common.compute_central_range(
        replicates[select_spaced_indices(len(replicates), MIN_DRAWS)], 0.002
    )
    edges = common.compute_bin_edges(data, min(low, data.min()), max(high, data.max()), is_integer)
    densities = np.array(
        [common.compute_bin_densities(replicate, edges) for replicate in replicates]
    )
    lower, upper = np.quantile(densities, [0.5 - level / 2, 0.5 + level / 2], axis=0)

    ax = common.get_axes(ax)
    band = ax.stairs(upper, edges, baseline=lower, fill=True, color="C0", alpha=0.25, linewidth=0)
    mean = ax.stairs(densities.mean(axis=0), edges, baseline=None, color="C0", linewidth=1.5)
    observed_line = common.draw_histogram(ax, data, edges, fill=False, color="black", linewidth=1.5)
    ax.set_xlabel(common.escape_label(variable.name))
    ax.set_ylabel("probability" if is_integer else "density")
    ax.locator_params(axis="x", integer=is_integer)
    ax.set_ylim(0, 1.25 * ax.dataLim.y1)  # Space for the legend.
    names = ["observed", f"replicated, {100 * level:g}% band"]
    ax.legend([observed_line, (band, mean)], names, frameon=False, loc="upper right")
    return ax


def _draw_survival_check(fit: Posterior, variable: Variable, level: float, ax: "Axes") -> "Axes":
    """The fraction of rows above each value: censored data has no histogram."""
    low, high = (np.delete(bounds, variable.free) for bounds in get_intervals(variable))
    replicates = np.delete(_sample_replicates(fit, variable), variable.free, axis=1)
    bounds = np.concatenate([low, high])
    bounds = bounds[np.isfinite(bounds)]
    x = np.linspace(min(bounds.min(), np.quantile(replicates, 0.01)), bounds.max(), CURVE_POINTS)

    def compute_survival(values: np.ndarray) -> np.ndarray:
        return 1 - np.searchsorted(np.sort(values), x, "right") / len(values)

    curves = np.array([compute_survival(replicate) for replicate in replicates])
    lower, upper = np.quantile(curves, [0.5 - level / 2, 0.5 + level / 2], axis=0)
    band = ax.fill_between(x, lower, upper, color="C0", alpha=0.25, linewidth=0)
    [mean] = ax.plot(x, curves.mean(axis=0), color="C0", linewidth=1.5)
    if ((low == high) | (high == np.inf)).all():
        # A count of at least `low` is above `low` - 1.
        times = low - (variable.support.integer & (low < high))
        estimate = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(times, low < high))
        name, observed = "observed, Kaplan-Meier", [estimate.sf.evaluate(x)]
    else:
        name, observed = (
            "observed, least and greatest",
            [compute_survival(low), compute_survival(high)],
        )
    lines = [ax.step(x, y, where="post", color="black", linewidth=1.5)[0] for y in observed]
    ax.set(xlabel=common.escape_label(variable.name), ylabel="fraction above", ylim=(0, 1.05))
    names = [name, f"replicated, {100 * level:g}% band"]
    ax.legend([lines[0], (band, mean)], names, frameon=False, loc="upper right")
    return ax


def _sample_replicates(fit: Posterior, variable: Variable) -> np.ndarray:
    """By evenly spaced draw and flat entry. The same fit always gives the same plot."""
    count = int(np.clip(MAX_CELLS // variable.size, MIN_DRAWS, MAX_DRAWS))
    thinned = fit.isel(draw=select_spaced_indices(fit.shape[1], -(-count // fit.shape[0])))
    draws = thinned.sample_predictive(variable, rng=fit.create_rng("check", variable.name))
    return draws.reshape(-1, variable.size)
