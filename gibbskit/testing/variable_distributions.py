"""Tests whether a variable's density, draws and tail probabilities describe one distribution."""

import itertools

import numpy as np
from scipy.special import logsumexp

from gibbskit.compiler import named
from gibbskit.densities import normal
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.distributions import require_density_ratio
from gibbskit.testing.frequencies import require_fit, require_frequency
from gibbskit.testing.mass_table import build_mass_table
from gibbskit.testing.variable_case import VariableCase

TOLERANCE, SUBTRACTION_ERROR = 1e-5, 1e-13
MIN_LOG_TAIL = -600.0
"""A survival function that is derived from `log_cdf` underflows soon after this."""
MAX_PROBE_COUNT = 200
MIN_OVERLAP = 0.02


def draws_are_in_the_support(case: VariableCase) -> None:
    for draw in case.draws[~np.isfinite(case.compute_log_density(case.draws))]:
        raise PropertyError(
            f"the draw {draw} is outside the support, or its density is not finite."
        )


def density_totals_one(case: VariableCase) -> None:
    table = build_mass_table(case)
    total, error = np.exp(logsumexp(table.log_masses)), np.exp(logsumexp(table.log_errors))
    if not abs(total - 1) < TOLERANCE + error:
        raise PropertyError(f"the density integrates to {total:.7g}, not 1.")


def draws_follow_the_density(case: VariableCase) -> None:
    support = case.variable.support
    if not support.event_rank:
        _require_scalar_fit(case)
    elif support.integer:
        _require_integer_vector_fit(case)
    else:
        _require_continuous_vector_fit(case)


def tails_follow_the_density(case: VariableCase) -> None:
    table, parameters = build_mass_table(case), named(**case.parameters)
    for (name, is_upper), function in case.get_tail_functions().items():
        accumulate = table.sum_above if is_upper else table.sum_below
        expected, log_errors = accumulate(table.log_masses), accumulate(table.log_errors)
        # Next to a truncation bound, a tail is the difference of two nearly equal probabilities.
        bound = case.parameters.get("truncate_high" if is_upper else "truncate_low", np.inf)
        if case.variable.support.low < bound < case.variable.support.high:
            log_errors = np.logaddexp(log_errors, np.log(SUBTRACTION_ERROR))
        for j in _select_probes(expected):
            actual = function(table.points[j], parameters)
            tolerance = TOLERANCE + np.exp(log_errors[j] - expected[j])
            if not abs(np.expm1(actual - expected[j])) < tolerance:
                raise PropertyError(
                    f"{name} is {actual:.7g} at {table.points[j]:.7g}, but the density gives "
                    f"{expected[j]:.7g}."
                )


def _select_probes(log_tails: np.ndarray) -> np.ndarray:
    """Indexes from the median outwards, so that the first failure is the least extreme."""
    indexes = np.flatnonzero(log_tails > MIN_LOG_TAIL)
    if len(indexes) > 2 * MAX_PROBE_COUNT:
        levels = np.log(np.maximum(-log_tails[indexes], 1e-6))
        bins = np.digitize(levels, np.linspace(levels.min(), levels.max(), MAX_PROBE_COUNT))
        indexes = indexes[np.unique(bins, return_index=True)[1]]
    return indexes[np.argsort(np.abs(log_tails[indexes] - np.log(0.5)))]


def _require_scalar_fit(case: VariableCase) -> None:
    table = build_mass_table(case)
    levels = [0.002, 0.01, *np.linspace(0.04, 0.96, 24), 0.99, 0.998]
    cdf = np.exp(table.sum_below(table.log_masses))
    indexes = np.unique(np.minimum(cdf.searchsorted(levels), len(cdf) - 1))
    edges = [(-np.inf, 0.0), *zip(table.points[indexes], cdf[indexes], strict=True)]
    for (low, below), (high, above) in itertools.combinations(edges, 2):
        in_interval = (case.draws > low) & (case.draws <= high)
        require_frequency(in_interval, above - below, f"are above {low:.4g} and at most {high:.4g}")


def _require_integer_vector_fit(case: VariableCase) -> None:
    """The total over draws and their neighbours detects mass that the sampler never reaches."""
    shape, draws = case.variable.event_shape, case.draws.reshape(len(case.draws), -1)

    def compute_density(points: np.ndarray) -> np.ndarray:
        return np.exp(case.compute_log_density(points.reshape(-1, *shape)))

    require_fit(draws, lambda y: compute_density(y)[0], case.variable.support, case.create_rng(2))
    steps = np.multiply.outer([-1, 0, 1], np.eye(draws.shape[1])).reshape(-1, 1, draws.shape[1])
    points = np.unique((draws[:1000] + steps).reshape(-1, draws.shape[1]), axis=0)
    if not (total := compute_density(points).sum()) < 1 + TOLERANCE:
        raise PropertyError(f"the density sums to at least {total:.7g}, not 1.")


def _require_continuous_vector_fit(case: VariableCase) -> None:
    """Compares the draws with those of a normal on the free entries, whose constant is known."""
    pilot, draws = (x.reshape(len(x), -1) for x in (case.pilot_draws, case.draws))
    deviations = np.abs(pilot - np.median(pilot, axis=0))
    distances = (deviations / (np.median(deviations, axis=0) + 1e-300))[:, np.ptp(pilot, 0) > 1e-12]
    bulk = pilot[np.argsort(distances.max(axis=1))[: len(pilot) * 9 // 10]]
    free = _find_free_entries(bulk)
    centre, root = bulk[:, free].mean(0), np.linalg.cholesky(np.atleast_2d(np.cov(bulk[:, free].T)))
    noise = case.create_rng(2).normal(size=(len(draws), len(free)))
    # Rounded, so that the reference draws meet a constraint such as symmetry exactly.
    embedding = np.linalg.lstsq(_prepend_ones(bulk[:, free]), bulk)[0].round(9)
    points = np.stack([draws, _prepend_ones(centre + noise @ root.T) @ embedding])
    scores = np.stack([np.linalg.solve(root, (draws[:, free] - centre).T).T, noise])
    log_density = case.compute_log_density(points.reshape(-1, *case.variable.event_shape))
    log_reference = np.sum(normal(scores, 0.0, 1.0), axis=-1) - np.log(np.diag(root)).sum()
    first, second = np.triu_indices(len(free))
    statistics = np.concatenate([scores, scores[..., first] * scores[..., second]], axis=-1)
    log_ratios = log_density.reshape(2, -1) - log_reference
    description = "the variable and a normal"
    try:
        overlap = require_density_ratio(statistics, log_ratios, description)
    except PropertyError:
        if case.variable.support.rule is not None or len(free) == draws.shape[1]:
            raise
        # A constraint that the support does not declare may use the subspace's own volume.
        log_volume = np.linalg.slogdet(embedding[1:] @ embedding[1:].T)[1] / 2
        overlap = require_density_ratio(statistics, log_ratios + log_volume, description)
    if overlap < MIN_OVERLAP:
        raise ValueError(
            f"{case.variable.title} is too far from normal in {len(free)} dimensions for its "
            "density to be tested. Check it with fewer dimensions or less extreme parameters."
        )


def _prepend_ones(columns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(columns)), columns])


def _find_free_entries(draws: np.ndarray) -> list[int]:
    """The entries that are not affine functions of earlier ones. The density is that of these."""
    scaled, free = draws / (np.abs(draws).max(axis=0) + 1e-300), list[int]()
    for j in range(draws.shape[1]):
        if np.linalg.matrix_rank(_prepend_ones(scaled[:, [*free, j]]), 1e-8) == len(free) + 2:
            free.append(j)
    return free
