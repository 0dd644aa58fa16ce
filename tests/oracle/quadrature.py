"""Posterior moments and leave-one-out scores, by enumeration and adaptive Gauss-Legendre grids."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.oracle.operators import POSITIVE, UNIT, constrain

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(3)
CELL_COUNTS = {0: 1, 1: 100, 2: 16, 3: 8}
"""Cells per axis at level 0, by the number of continuous axes."""
MAX_GRID_SIZE = 600_000
TOLERANCE = 0.003
"""The largest change between levels: in sd for a mean, absolute for a log probability."""
MIN_LOG_EVIDENCE = -1e4


class UnresolvedError(Exception):
    """The quadrature did not reach `TOLERANCE`."""


class Moment(NamedTuple):
    source: str
    transform: Callable
    """Maps draws of `source` to the statistic."""
    mean: float
    sd: float
    error: float = 0.0


class Reference(NamedTuple):
    log_evidence: float
    moments: dict[str, Moment]
    elpd: np.ndarray
    ratio_sd: np.ndarray
    """For each row, the posterior sd of its importance ratio divided by the mean."""
    elpd_error: np.ndarray | float = 0.0


def format_unconstrained(term):
    templates = {POSITIVE: "gk.log({0})", UNIT: "gk.log({0}) - gk.log(1 - {0})"}
    return templates.get(term.value_type, "{0}").format(term.source)


def compress_tails(u):
    """A statistic whose moments exist however heavy the tails of `u` are."""
    return np.arcsinh(np.clip(u, -1e12, 1e12))


def _map_to_grid(axis, u):
    return np.arcsinh((np.asarray(u) - axis.centre) / axis.scale)


def _get_limit(axis):
    return np.arcsinh(axis.radius / axis.scale)


class Grid:
    """The posterior on a tensor grid. `meshes` maps each continuous axis to cell edges."""

    def __init__(self, specification, meshes, level):
        self.specification, self.values, self.coordinates = specification, {}, {}
        self.widths, log_prior, axes = {}, 0.0, specification.axes
        for index, axis in enumerate(axes):
            shape = [-1 if j == index else 1 for j in range(len(axes) + 2)]
            nodes = axis.nodes
            if nodes is None:
                limit = _get_limit(axis)
                breakpoints = np.clip(_map_to_grid(axis, axis.breakpoints), -limit, limit)
                edges = np.unique(np.r_[-limit, meshes[axis.name], breakpoints, limit])
                half_widths = np.diff(edges)[:, None] / 2
                t = (edges[:-1, None] + half_widths * (1 + GAUSS_NODES)).ravel()
                widths = (half_widths * GAUSS_WEIGHTS).ravel()
                self.coordinates[axis.name], self.widths[axis.name] = t, widths
                nodes = axis.centre + axis.scale * np.sinh(t)
                log_prior = log_prior + np.log(widths * axis.scale * np.cosh(t)).reshape(shape)
            self.values[axis.name] = nodes.reshape(shape)
        if latent := specification.row_latent:
            self.values[latent.name] = latent.get_nodes(level)[:, None]
        log_prior = log_prior + sum(axis.log_prior(self.values) for axis in axes)
        self.likelihood = specification.compute_likelihood(self.values)
        self.weights, log_evidence = self._normalize(log_prior + self.likelihood.total)
        self.loo_weights, loo_evidence = self._normalize(log_prior + self.likelihood.without_row)
        self.log_evidence, self.elpd = log_evidence.item(), (log_evidence - loo_evidence).ravel()

    @staticmethod
    def _normalize(log_weights):
        # NaN is inf - inf in the far tails, where parameters overflow.
        log_weights = np.fmax(log_weights, -np.inf)
        dimensions = tuple(range(log_weights.ndim - 1))
        maximum = log_weights.max(dimensions)
        if not np.isfinite(maximum).all():
            raise UnresolvedError("The integrand is zero or infinite.")
        weights = np.exp(log_weights - maximum)
        total = weights.sum(dimensions)
        return weights / total, maximum + np.log(total)

    def compute_marginals(self):
        """For each continuous axis, the sum of the full and the mean leave-one-out posterior."""
        weights = self.weights + self.loo_weights.mean(-1, keepdims=True)
        return {
            axis.name: weights.sum(tuple(j for j in range(weights.ndim) if j != index))
            for index, axis in enumerate(self.specification.axes)
            if axis.nodes is None
        }

    def adapt_meshes(self, cell_count):
        """Edges that equidistribute a low power of each marginal density."""
        meshes = {}
        for name, marginal in self.compute_marginals().items():
            t, density = self.coordinates[name], marginal / self.widths[name]
            density = np.maximum(density[1:], density[:-1])
            significant = np.flatnonzero(density * np.diff(t) > 1e-9)
            first, last = significant[0], significant[-1] + 1
            t, density = t[first : last + 1], density[first:last] / density.max()
            cumulative = np.r_[0, np.cumsum(np.diff(t) * (density ** (1 / 6) + 0.02))]
            meshes[name] = np.interp(np.linspace(0, cumulative[-1], cell_count + 1), cumulative, t)
        return meshes

    def check_truncation(self):
        marginals = self.compute_marginals()
        for axis in self.specification.axes:
            if axis.nodes is None:
                is_outer = np.abs(self.coordinates[axis.name]) > _get_limit(axis) - 0.5
                if marginals[axis.name][is_outer].sum() > 1e-5:
                    raise UnresolvedError(f"{axis.name} has mass near radius={axis.radius}.")

    def summarize(self):
        weights, moments = self.weights * self.likelihood.latent_weights, {}
        weights = np.fmax(weights, 0)

        def compute_mean_and_sd(mean, variance=0.0):
            shape = np.broadcast_shapes(np.shape(mean), np.shape(variance), (1,) * weights.ndim)
            marginal = weights.sum(tuple(j for j, n in enumerate(shape) if n == 1), keepdims=True)
            total = np.sum(marginal * mean, where=marginal > 1e-30)
            total_variance = np.sum(
                marginal * ((mean - total) ** 2 + variance), where=marginal > 1e-30
            )
            return total, np.sqrt(total_variance)

        for term in self.specification.monitored:
            u, source = term.evaluate(self.values)[..., :1], format_unconstrained(term)
            centre = compute_mean_and_sd(compress_tails(u))[0]
            transforms = {
                "{}": np.asarray,
                "asinh({})": compress_tails,
                "variance of asinh({})": lambda u, centre=centre: (compress_tails(u) - centre) ** 2,
            }
            for label, transform in transforms.items():
                summary = compute_mean_and_sd(transform(u))
                moments[label.format(source)] = Moment(source, transform, *summary)
            if source != term.source:
                summary = compute_mean_and_sd(constrain(u, term.value_type))
                moments[term.source] = Moment(term.source, np.asarray, *summary)
        for source, conditional in self.likelihood.moments.items():
            moments[source] = Moment(source, np.asarray, *compute_mean_and_sd(*conditional))
        squares = np.where(self.loo_weights > 1e-30, self.loo_weights**2 / self.weights, 0)
        ratio_variance = squares.reshape(-1, len(self.elpd)).sum(0) - 1
        return Reference(self.log_evidence, moments, self.elpd, np.sqrt(np.abs(ratio_variance)))


def _estimate_errors(coarse, fine):
    """`fine` with the change from `coarse` as its error, or None if that is too large."""
    moments = {}
    for label, moment in fine.moments.items():
        error = abs(moment.mean - coarse.moments[label].mean)
        is_accurate = error <= TOLERANCE * moment.sd + 1e-12
        if label.startswith("asinh") and not is_accurate:
            return None
        # Other statistics may have no variance, and then no standard error.
        if is_accurate and abs(moment.sd - coarse.moments[label].sd) < 0.05 * moment.sd:
            moments[label] = moment._replace(error=error)
    elpd_error = np.abs(fine.elpd - coarse.elpd)
    if max(abs(fine.log_evidence - coarse.log_evidence), elpd_error.max()) > TOLERANCE:
        return None
    return fine._replace(moments=moments, elpd_error=elpd_error)


@np.errstate(all="ignore")
def compute_reference(specification, first_level=0):
    """Refines the grid by half until two successive levels agree."""
    axes = [axis for axis in specification.axes if axis.nodes is None]
    cell_count = int(CELL_COUNTS[len(axes)] * 1.5**first_level)
    meshes = {x.name: np.linspace(-1, 1, cell_count + 1) * _get_limit(x) for x in axes}
    grid = Grid(specification, meshes, first_level)
    for _ in range(2):
        grid = Grid(specification, grid.adapt_meshes(cell_count), first_level)
    coarse = grid.summarize()
    for level in range(first_level + 1, first_level + 6):
        cell_count = int(1.5 * cell_count)
        grid = Grid(specification, grid.adapt_meshes(cell_count), level)
        fine = grid.summarize()
        if fine.log_evidence > MIN_LOG_EVIDENCE and (result := _estimate_errors(coarse, fine)):
            grid.check_truncation()
            return result
        coarse = fine
        size = grid.weights.size * np.shape(np.atleast_2d(grid.likelihood.latent_weights))[-2]
        if size * 1.5 ** len(axes) > MAX_GRID_SIZE * 3**first_level:
            break
    raise UnresolvedError(f"No convergence at {cell_count} cells per axis.")
