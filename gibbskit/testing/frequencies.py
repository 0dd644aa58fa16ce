"""Tests that the frequencies of draws match a density, and that the density integrates to 1."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import bdtr, bdtrc, gammaln

from gibbskit.support import Support
from gibbskit.testing.checks import PropertyError

Density = Callable[[Any], float]
MIN_TAIL_PROBABILITY, MAX_STANDARD_ERRORS = 1e-9, 6.0
PILOT_DRAWS, MAX_TERMS = 400, 600


def require_fit(draws: np.ndarray, density: Density, support: Support, rng: Generator) -> None:
    """The first draws choose the regions, and the rest are counted."""
    if support.integer and support.is_vector:
        values, counts = np.unique(draws[:PILOT_DRAWS], axis=0, return_counts=True)
        frequent_values = values[np.argsort(-counts)[:30]]
        in_region = (draws[PILOT_DRAWS:, None] == frequent_values).all(-1)
        probabilities = [density(value) for value in frequent_values]
        for value, matches, probability in zip(
            frequent_values, in_region.T, probabilities, strict=True
        ):
            require_frequency(matches, probability, f"equal {value}")
        require_frequency(
            in_region.any(1), sum(probabilities), f"are among {len(frequent_values)} common values"
        )
    elif support.is_vector:
        _require_ellipsoid_mass(draws, density, rng)
    elif support.integer:
        _require_discrete_fit(draws, density, support)
    else:
        require_integrals(draws, density, support)


def require_frequency(in_region: np.ndarray, probability: float, region: str) -> None:
    # The tolerance of two draws allows for a point mass too rare to be detected.
    count, total, p = int(in_region.sum()), len(in_region), np.clip(probability, 1e-6, 1 - 1e-6)
    tails = bdtr(min(count + 2, total), total, p), bdtrc(max(count - 3, -1), total, p)
    if not (np.min(tails) > MIN_TAIL_PROBABILITY and probability < 1.001):
        raise PropertyError(
            f"{count / total:.1%} of draws {region}, but the density gives {probability:.1%}."
        )


def _require_normalized(total: float, omitted_mass: float) -> None:
    if not 0.99 - omitted_mass < total < 1.001:
        raise PropertyError(f"the density integrates to {total:.4g}, not 1.")


def _require_discrete_fit(draws: np.ndarray, density: Density, support: Support) -> None:
    low = max(support.low, draws.min() - 20, np.floor(np.median(draws)) - MAX_TERMS // 2)
    values = np.arange(low, min(support.high, draws.max() + 20, low + MAX_TERMS) + 1)
    probabilities = np.array([density(value) for value in values])
    _require_normalized(probabilities.sum(), omitted_mass=float(not np.isin(draws, values).all()))
    for value, probability, cumulative in zip(
        values, probabilities, probabilities.cumsum(), strict=True
    ):
        require_frequency(draws == value, probability, f"equal {value:g}")
        require_frequency(
            (draws >= low) & (draws <= value), cumulative, f"are {low:g} to {value:g}"
        )


def require_integrals(draws: np.ndarray, density: Density, support: Support | None) -> None:
    """A value that repeats is a point mass, as at a censoring time. The total needs `support`."""
    values, counts = np.unique(draws, return_counts=True)
    atoms = {value: density(value) for value in values[counts > 1]}
    edges = np.unique(np.quantile(draws[:PILOT_DRAWS], np.linspace(0, 1, 13), method="nearest"))
    edges = np.union1d(edges, list(atoms))
    integrals = [_integrate_interval(density, a, b) for a, b in itertools.pairwise(edges)]
    if support is not None:
        width = np.ptp(edges) or 1.0
        tails = _integrate_tail(density, edges[0], support.low, -width)
        tails += _integrate_tail(density, edges[-1], support.high, width)
        _require_normalized(sum(integrals) + tails + sum(atoms.values()), omitted_mass=0)
    test_draws = draws[PILOT_DRAWS:]
    for value, probability in atoms.items():
        require_frequency(test_draws == value, probability, f"equal {value:.4g}")
    for i, j in itertools.combinations(range(len(edges)), 2):
        in_interval = (
            (test_draws > edges[i]) & (test_draws < edges[j]) & ~np.isin(test_draws, list(atoms))
        )
        require_frequency(
            in_interval, sum(integrals[i:j]), f"lie between {edges[i]:.4g} and {edges[j]:.4g}"
        )


def _integrate_interval(density: Density, a: float, b: float) -> float:
    from scipy.integrate import quad

    if a > 0 and b > 100 * a:  # A pole at 0, or a heavy tail, is smooth on the log scale.
        return _integrate_interval(
            lambda t: density(a * np.exp(t)) * a * np.exp(t), 0, np.log(b / a)
        )
    return quad(density, a, b, epsabs=1e-6, epsrel=1e-6, full_output=True)[0]


def _integrate_tail(density: Density, edge: float, limit: float, width: float) -> float:
    if np.isfinite(limit):
        return _integrate_interval(density, *sorted([edge, limit])) if edge != limit else 0.0
    return _integrate_interval(lambda t: density(edge + width * t) * abs(width), 0, np.inf)


def _require_ellipsoid_mass(draws: np.ndarray, density: Density, rng: Generator) -> None:
    """Integrate over an ellipsoid in the bulk. Rows with a fixed sum omit their last entry."""
    pilot, centre = draws[:PILOT_DRAWS], np.median(draws[:PILOT_DRAWS], axis=0)
    deviations = np.abs(pilot - centre) / np.median(np.abs(pilot - centre), axis=0)
    bulk = pilot[np.argsort(deviations.max(1))[: PILOT_DRAWS * 3 // 4]]
    dimension = draws.shape[1] - (np.ptp(draws.sum(1)) < 1e-9 * np.abs(draws).max())
    root = np.linalg.cholesky(np.atleast_2d(np.cov(bulk[:, :dimension].T)))
    distance = np.linalg.norm(np.linalg.solve(root, (draws - centre)[:, :dimension].T), axis=0)
    radius, directions = np.quantile(distance[:PILOT_DRAWS], 0.4), rng.normal(size=(600, dimension))
    lengths = radius * rng.random(600) ** (1 / dimension) / np.linalg.norm(directions, axis=1)
    points = centre[:dimension] + directions * lengths[:, None] @ root.T
    if dimension < draws.shape[1]:
        points = np.column_stack([points, draws[0].sum() - points.sum(1)])
    log_volume = dimension * np.log(radius * np.sqrt(np.pi)) - gammaln(dimension / 2 + 1)
    probabilities = (
        np.exp(log_volume) * np.diag(root).prod() * np.array([density(x) for x in points])
    )
    in_region = distance[PILOT_DRAWS:] < radius
    error = np.sqrt(probabilities.var() / len(probabilities) + in_region.var() / len(in_region))
    if not abs(in_region.mean() - probabilities.mean()) < MAX_STANDARD_ERRORS * error:
        raise PropertyError(
            f"{in_region.mean():.1%} of draws lie in an ellipsoid about {centre.round(3)}, "
            f"but the density gives {probabilities.mean():.1%}."
        )
