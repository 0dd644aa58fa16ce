"""The joint density of two quantities, prior or posterior, with draws from it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbskit.arguments import validate_integer
from gibbskit.expressions.entry_names import format_entry_names
from gibbskit.expressions.expression import Expression
from gibbskit.model import Model
from gibbskit.numerics.subsampling import select_spaced_slice
from gibbskit.plot import common
from gibbskit.plot.priors import has_scalar_density, simulate_prior
from gibbskit.posterior import Posterior
from gibbskit.support import REAL
from gibbskit.variables.potential import list_potentials
from gibbskit.variables.variable import Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONTOUR_PROBABILITIES = 0.99, 0.95, 0.8, 0.5
GRID_SIZE, MAX_POINTS, MAX_EXACT_ROWS = 81, 2000, 2000


def joint(
    source: Posterior | Model,
    x: Any,
    y: Any,
    *,
    steps: int = 5,
    rng: Any = 0,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws of two quantities, and contours that hold 50, 80, 95 and 99% of their distribution.

    A fit gives the posterior, with the path of each chain's first `steps` draws. A `Model` gives
    the prior, simulated with `rng`. The contours are of the exact density where these two are its
    only unknowns and the data is small, and otherwise of the smoothed draws.
    """
    if not isinstance(source, Posterior | Model):
        raise TypeError(f"plot.joint takes a fit or a Model first, not {source!r}.")
    nodes, steps = (
        [source.graph.find(key) for key in (x, y)],
        validate_integer(steps, "steps", 0),
    )
    for node in nodes:
        if node.size != 1:
            shape_description = "a vector" if node.ndim == 1 else f"an array of shape {node.shape}"
            example = format_entry_names(node, repr(node), [0])[0]
            raise ValueError(f"{node!r} is {shape_description}. Choose an entry, as in {example}.")
    if isinstance(source, Posterior):
        terms = source.graph.variables
        draws = np.array([source[node].reshape(source.shape) for node in nodes], float)
    else:
        roots = [*nodes, *list_potentials(source.graph.variables)]
        terms, values = Model(*roots).graph.variables, simulate_prior(roots, 10 * MAX_POINTS, rng)
        draws, steps = np.array([node.evaluate(values).T for node in nodes]), 0
    points = draws.reshape(2, -1)
    points = points[:, np.isfinite(points).all(axis=0)]
    grids = [_build_grid(node, item) for node, item in zip(nodes, points, strict=True)]
    is_exact = _is_exact(nodes, terms, isinstance(source, Posterior))
    density = (
        _compute_exact_density(nodes, terms, grids)
        if is_exact
        else _estimate_density(points, grids)
    )

    ax = common.get_axes(ax)
    is_in_grid = np.all(
        [(p >= g[0]) & (p <= g[-1]) for p, g in zip(points, grids, strict=True)], axis=0
    )
    plotted_points = points[:, is_in_grid][:, select_spaced_slice(is_in_grid.sum(), MAX_POINTS)]
    ax.scatter(plotted_points[0], plotted_points[1], 5, "grey", alpha=0.35, linewidths=0)
    _draw_contours(ax, grids, density / density.sum() * is_in_grid.mean())
    path_count = 4 if steps else 0
    for chain, path in enumerate(draws[:, :path_count, :steps].transpose(1, 0, 2)):
        ax.plot(*path, ".-", color=f"C{chain}", linewidth=1, zorder=3)
        ax.plot(*path[:, :1], "o", color=f"C{chain}", markerfacecolor="white", zorder=4)
    ax.set(xlabel=common.escape_label(repr(nodes[0])), ylabel=common.escape_label(repr(nodes[1])))
    return ax


def _build_grid(node: Expression, draws: np.ndarray) -> np.ndarray:
    low, high = common.compute_central_range(draws, 0.001)
    margin, support = (high - low) / 4, getattr(node, "support", REAL)
    inset = -0.5 if support.integer else margin / 100
    low, high = max(low - margin, support.low + inset), min(high + margin, support.high - inset)
    return np.linspace(low, high, GRID_SIZE)


def _is_exact(nodes: list[Expression], terms: list[Variable], has_data: bool) -> bool:
    unknowns = {item for item in terms if item.unknowns or not has_data}
    return (
        len(unknowns) == 2
        and unknowns == set(nodes)
        and not any(item.support.integer for item in unknowns)
        and all(map(has_scalar_density, terms))
        and sum(item.size for item in terms) <= MAX_EXACT_ROWS
    )


def _compute_exact_density(
    nodes: list[Expression], terms: list[Variable], grids: list[np.ndarray]
) -> np.ndarray:
    mesh = np.meshgrid(*grids, indexing="ij")
    values = {node.name: item[..., None] for node, item in zip(nodes, mesh, strict=True)}
    log_densities = np.sum(
        [term.evaluate_log_density(values).sum(axis=-1) + 0 * mesh[0] for term in terms], axis=0
    )
    return np.exp(log_densities - log_densities.max())


def _estimate_density(points: np.ndarray, grids: list[np.ndarray]) -> np.ndarray:
    """A Gaussian kernel estimate, shaped like the draws' covariance, by Scott's rule."""
    from scipy.signal import fftconvolve

    cells = np.array([(p - g[0]) / (g[1] - g[0]) for p, g in zip(points, grids, strict=True)])
    cells = cells[:, ((cells >= 0) & (cells <= GRID_SIZE - 1)).all(axis=0)]
    counts = np.histogram2d(cells[0], cells[1], bins=np.arange(GRID_SIZE + 1) - 0.5)[0]
    bandwidth = np.cov(cells, bias=True) * cells.shape[1] ** (-1 / 3) + np.eye(2) / 2
    offsets = np.mgrid[-20:21, -20:21]
    kernel = np.exp(-np.einsum("iab,ij,jab->ab", offsets, np.linalg.inv(bandwidth), offsets) / 2)
    return np.maximum(fftconvolve(counts, kernel, "same"), 0)


def _draw_contours(ax: "Axes", grids: list[np.ndarray], masses: np.ndarray) -> None:
    sorted_masses = np.sort(masses.ravel())[::-1]
    indices = zip(
        np.searchsorted(np.cumsum(sorted_masses), CONTOUR_PROBABILITIES),
        CONTOUR_PROBABILITIES,
        strict=True,
    )
    names = {
        sorted_masses[index]: f"{probability:.0%}"
        for index, probability in indices
        if index < len(sorted_masses)
    }
    lines = ax.contour(*grids, masses.T, sorted(names), colors="black", linewidths=0.8)
    ax.clabel(lines, fmt=names, fontsize="x-small")
