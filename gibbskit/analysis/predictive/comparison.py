"""P(X < Y) for independent X and Y with piecewise polynomial distributions."""

import numpy as np
from numpy.polynomial import legendre

from gibbskit.analysis.predictive.piecewise import (
    MAX_DISTANCE_RATIO,
    MAX_SUMMED_LENGTH,
    UNIFORM_PANEL,
    Piecewise,
    evaluate_mass_below,
    evaluate_series,
)
from gibbskit.compiler import run_function

_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(9)
_MASS_TOLERANCE = 1e-10


def compute_probability_less(first: Piecewise, second: Piecewise) -> np.ndarray:
    """Return P(X < Y) per distribution: the CDF of `first` integrated against `second`."""
    total = np.zeros(len(first.means))
    run_function(
        _integrate_cdf, first, second, total, operation_count=len(first.mass) + len(second.mass)
    )
    # If X and Y are both in the same truncated tail, either order has probability 1/2.
    low, high = (first.tail_mass * second.tail_mass / 2).T
    return np.clip(total + low + second.tail_mass[:, 1] - high, 0, 1)


def _integrate_cdf(first: Piecewise, second: Piecewise, out: np.ndarray) -> None:
    """Integrate over subintervals that each lie within one panel of both distributions."""
    for density_index in range(len(out)):
        first_panel, last_panel = (
            first.panel_offsets[density_index],
            first.panel_offsets[density_index + 1] - 1,
        )
        for second_panel in range(
            second.panel_offsets[density_index], second.panel_offsets[density_index + 1]
        ):
            start = second.left[second_panel]
            while start < second.right[second_panel]:
                while first_panel < last_panel and first.right[first_panel] <= start:
                    first_panel += 1
                stop, error_bound = second.right[second_panel], 0.0
                if start < first.left[first_panel]:
                    stop = _get_minimum(stop, first.left[first_panel])
                elif start < first.right[first_panel]:
                    stop = _get_minimum(stop, first.right[first_panel])
                    error_bound = first.mass[first_panel] * second.mass[second_panel]
                if error_bound > _MASS_TOLERANCE:
                    limit = _get_minimum(
                        _compute_step_limit(first, first_panel, start),
                        _compute_step_limit(second, second_panel, start),
                    )
                    stop = _get_minimum(stop, limit) if limit > start else stop
                if second.is_discrete:
                    stop = np.ceil(stop)
                elif (
                    first.is_discrete
                    and stop - start <= MAX_SUMMED_LENGTH
                    and error_bound > _MASS_TOLERANCE
                ):
                    stop = _get_minimum(stop, np.floor(start) + 1)
                out[density_index] += _integrate_interval(
                    first, second, density_index, second_panel, start, stop, error_bound
                )
                start = stop


def _integrate_interval(
    first: Piecewise,
    second: Piecewise,
    density_index: int,
    second_panel: int,
    start: float,
    stop: float,
    error_bound: float,
) -> float:
    """Return P(X < Y and start ≤ Y < stop), with an error of at most `error_bound`."""
    low, high = (
        second.compute_position(second_panel, start),
        second.compute_position(second_panel, stop),
    )
    is_step = stop - start <= 1 and (first.is_discrete or second.is_discrete)
    if is_step or error_bound <= _MASS_TOLERANCE:
        y = np.floor(start) + 1 if first.is_discrete and not second.is_discrete else start
        mass = second.integrate_panel(second_panel, high) - second.integrate_panel(
            second_panel, low
        )
        return mass * evaluate_mass_below(first, density_index, y)
    # An integer is the left end of its unit interval, on average 0.5 below a point inside it.
    shift = -0.5 if second.is_discrete else 0.5 if first.is_discrete else 0.0
    total, series_index = 0.0, second.series_index[second_panel]
    for j in range(len(_GAUSS_NODES)):
        position = low + (high - low) * (1 + _GAUSS_NODES[j]) / 2
        density = (
            1.0
            if series_index == UNIFORM_PANEL
            else evaluate_series(second.density_series[series_index], position)
        )
        y = second.compute_point(second_panel, position) + shift
        total += _GAUSS_WEIGHTS[j] / 2 * density * evaluate_mass_below(first, density_index, y)
    return total * (high - low) * second.mass[second_panel]


def _compute_step_limit(distribution: Piecewise, panel: int, x: float) -> float:
    """Return the end of the interval from `x` on which a polynomial approximates the panel."""
    log_ratio = distribution.get_log_ratio(panel)
    if log_ratio == 0:
        return distribution.right[panel]
    origin = distribution.origin[distribution.series_index[panel]]
    return origin + (x - origin) * (MAX_DISTANCE_RATIO if log_ratio > 0 else 1 / MAX_DISTANCE_RATIO)


def _get_minimum(a: float, b: float) -> float:
    return a if a < b else b
