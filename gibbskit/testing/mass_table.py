"""The probabilities of intervals of a scalar, by quadrature or summation on the log scale."""

import attrs
import numpy as np

from gibbskit.testing.variable_case import VariableCase

MIN_LOG_DENSITY = -2000.0
TAIL_RATIOS = 4.0 ** np.arange(1, 160)
MAX_INTEGER_RANGE, INTEGER_MARGIN = 10**6, 20_000


@attrs.frozen(eq=False)
class MassTable:
    """Entry j describes the interval above `points[j - 1]`, up to and including `points[j]`.

    The other arrays have one more entry, for the rest of the upper tail.
    """

    points: np.ndarray
    log_masses: np.ndarray
    log_errors: np.ndarray

    def sum_below(self, logs: np.ndarray) -> np.ndarray:
        return np.logaddexp.accumulate(logs)[:-1]

    def sum_above(self, logs: np.ndarray) -> np.ndarray:
        return np.logaddexp.accumulate(logs[::-1])[-2::-1]


def build_mass_table(case: VariableCase) -> MassTable:
    return _sum_masses(case) if case.variable.support.integer else _integrate_density(case)


def _sum_masses(case: VariableCase) -> MassTable:
    (low, high), draws = case.limits, case.pilot_draws
    if np.ptp(draws) > MAX_INTEGER_RANGE:
        raise ValueError(
            f"Draws of {case.variable.title} span more than {MAX_INTEGER_RANGE:,} values, too many "
            "to sum. Check it with less extreme parameters."
        )
    margin = INTEGER_MARGIN + np.ptp(draws)
    points = np.arange(max(low, draws.min() - margin), min(high, draws.max() + margin) + 1)
    log_masses = np.append(case.compute_log_density(points), -np.inf)
    log_errors = np.full(len(log_masses), -np.inf)
    log_tail_factor = np.log(10 * len(points))  # Bounds the rest of a power law.
    log_errors[0] = log_masses[0] + log_tail_factor if points[0] > low else -np.inf
    log_errors[-1] = log_masses[-2] + log_tail_factor if points[-1] < high else -np.inf
    return MassTable(points, log_masses, log_errors)


def _integrate_density(case: VariableCase) -> MassTable:
    """A value that repeats among the draws is a point mass, whose density is its probability."""
    from scipy.integrate import tanhsinh

    def compute_log_integrand(x: np.ndarray) -> np.ndarray:
        # `tanhsinh` would replace -inf with a neighbouring value.
        return np.maximum(case.compute_log_density(x.ravel()), MIN_LOG_DENSITY).reshape(x.shape)

    values, counts = np.unique(case.draws, return_counts=True)
    atoms, (low, high) = values[counts > 1], case.limits
    draws = case.pilot_draws[~np.isin(case.pilot_draws, atoms)]
    bulk = np.quantile(draws if len(draws) else atoms, np.linspace(0, 1, 65))
    below, above = (bulk[0] - bulk[32]) or -1.0, (bulk[-1] - bulk[32]) or 1.0
    tails = _list_tail_points(bulk[0], low, below / 4), _list_tail_points(bulk[-1], high, above / 4)
    points = np.unique(np.concatenate([bulk, atoms, *tails]))
    options = {"log": True, "maxlevel": 7, "rtol": np.log(1e-9), "atol": MIN_LOG_DENSITY / 2}
    result = tanhsinh(compute_log_integrand, points[:-1], points[1:], **options)
    log_masses = np.concatenate([[-np.inf], result.integral.real, [-np.inf]])
    # The outermost intervals bound the mass that lies beyond them.
    outer = result.integral.real[np.isin(points[1:], atoms) == np.isin(points[:-1], atoms)]
    log_errors = np.concatenate([outer[:1], result.error.real, outer[-1:]]) + np.log(100)
    if len(atoms):
        indexes = points.searchsorted(atoms)
        log_masses[indexes] = np.logaddexp(log_masses[indexes], case.compute_log_density(atoms))
    return MassTable(points, log_masses, np.nan_to_num(log_errors, nan=-np.inf, neginf=-np.inf))


def _list_tail_points(edge: float, limit: float, step: float) -> np.ndarray:
    """A geometric sequence from `edge` towards `limit`, as far as float64 resolves it."""
    if abs(limit) < 1e300:
        distances = (edge - limit) / TAIL_RATIOS
        return limit + distances[np.abs(distances) > max(1e-13 * abs(limit), 1e-300)]
    points = edge + step * TAIL_RATIOS / 4
    return points[np.abs(points) < 1e300]
