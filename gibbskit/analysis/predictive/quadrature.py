"""Batched adaptive Clenshaw-Curtis quadrature, with direct summation for short integer ranges."""

import attrs
import numpy as np
from numpy.polynomial import chebyshev

from gibbskit.analysis.predictive.initial_panels import Densities, InitialPanels, ModePoints, Panels
from gibbskit.analysis.predictive.piecewise import (
    ANTIDERIVATIVE,
    DEGREE,
    MAX_DISTANCE_RATIO,
    MAX_SUMMED_LENGTH,
    UNIFORM_PANEL,
    Piecewise,
)

# The nodes include both endpoints, so a narrow mode at a panel boundary is detected.
_NODES = (1 + chebyshev.chebpts2(DEGREE + 1)) / 2
_INTERPOLATION_MATRIX = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, DEGREE)).T
_SECOND_DERIVATIVE = np.pad(chebyshev.chebder(np.eye(DEGREE + 1), 2).T, ((0, 0), (0, 2)))
_INTEGRAL_WEIGHTS = ANTIDERIVATIVE.sum(axis=1)
_ERROR_WEIGHTS = np.array([0.3, 1, 1])  # The last two coefficients can be small by chance.
_IS_MIDDLE = np.arange(1, DEGREE) == DEGREE // 2


def integrate_densities(
    densities: Densities, mode_points: ModePoints
) -> tuple[Piecewise, np.ndarray]:
    """Return the normalised distributions, and the integrated mass of each."""
    with np.errstate(all="ignore"):
        return _Quadrature(
            densities, InitialPanels.from_mode_points(densities, mode_points)
        ).integrate_panels()


@attrs.frozen(eq=False)
class _Quadrature:
    densities: Densities
    initial_panels: InitialPanels

    def integrate_panels(self) -> tuple[Piecewise, np.ndarray]:
        panels, centre, _, mean_scale, tail_heights, tail_mean = self.initial_panels
        fitted, (series, moment_series), summed = self._refine_panels(panels)
        weights = np.maximum(series @ _INTEGRAL_WEIGHTS, 0)
        (density_index, left, right), series_index = _merge_panels(fitted, summed)
        mass, unit_panels = (
            np.append(weights, 0)[series_index],
            np.flatnonzero(series_index == UNIFORM_PANEL),
        )
        unit_indices, counts = density_index[unit_panels], left[unit_panels]
        mass[unit_panels] = probabilities = self.densities.evaluate(unit_indices, counts)
        total_mass = np.bincount(density_index, mass)
        if not (total_mass > 0).all() or not np.isfinite(total_mass).all():
            raise FloatingPointError("The predictive density's integral is zero or not finite.")
        moment = (
            np.bincount(fitted.density_index, moment_series @ _INTEGRAL_WEIGHTS, len(total_mass))
            * mean_scale
        )
        moment += np.bincount(
            unit_indices, probabilities * (counts - centre[unit_indices]), len(total_mass)
        )
        # Missing mass belongs to the truncated tails, if any; otherwise it is rounding error.
        tail_fractions = np.nan_to_num(tail_heights / tail_heights.sum(axis=1, keepdims=True))
        tail_mass = tail_fractions * np.maximum(1 - total_mass, 0)[:, None]
        mass *= ((1 - tail_mass.sum(axis=1)) / total_mass)[density_index]
        panel_offsets, mass_before = (
            np.searchsorted(density_index, np.arange(len(total_mass) + 1)),
            np.cumsum(mass) - mass,
        )
        density_series = np.where(weights[:, None] > 1e-290, series / weights[:, None], 0)
        origin, log_ratio = self._compute_scales(fitted)
        return Piecewise(
            is_discrete=self.densities.is_discrete,
            panel_offsets=panel_offsets,
            means=np.where(tail_mean == 0, centre + moment / total_mass, tail_mean),
            tail_mass=tail_mass,
            left=left,
            right=right,
            mass=mass,
            mass_before=mass_before
            + (tail_mass[:, 0] - mass_before[panel_offsets[:-1]])[density_index],
            series_index=series_index,
            density_series=density_series,
            cdf_series=density_series @ ANTIDERIVATIVE,
            origin=origin,
            log_ratio=log_ratio,
        ), total_mass

    def _refine_panels(self, panels: Panels) -> tuple[Panels, np.ndarray, Panels]:
        """Return the converged panels, their series from `_fit_panels`, and the ranges to sum."""
        summed, converged, fits = [], [], []
        while len(panels.density_index):
            is_short = (
                panels.right - panels.left <= MAX_SUMMED_LENGTH
            ) & self.densities.is_discrete
            summed.append(panels.take(is_short))
            panels = panels.take(~is_short)
            x, series, is_significant, is_converged = self._fit_panels(panels)
            converged.append(panels.take(is_converged))
            fits.append(series[:, is_converged])
            panels = _split_panels(
                panels.take(~is_converged), x[~is_converged], is_significant[~is_converged]
            )
        return (
            Panels.concatenate(converged),
            np.concatenate(fits, axis=1),
            Panels.concatenate(summed),
        )

    def _compute_scales(self, panels: Panels) -> tuple[np.ndarray, np.ndarray]:
        """Return `origin` and `log_ratio` for `Piecewise`. No panel spans the centre."""
        density_index, left, right = panels
        centre, scale = (
            self.initial_panels.centre[density_index],
            self.initial_panels.scale[density_index],
        )
        origin = np.where(left < centre, centre + scale, centre - scale)
        log_ratio = np.log((right - origin) / (left - origin))
        is_log_scale = (np.abs(log_ratio) > np.log(MAX_DISTANCE_RATIO)) & np.isfinite(log_ratio)
        return origin, np.where(is_log_scale & (not self.densities.is_discrete), log_ratio, 0)

    def _compute_nodes(self, panels: Panels) -> tuple[np.ndarray, np.ndarray]:
        """Return x and its derivative with respect to the position, by panel and node."""
        left, right = panels.left[:, None], panels.right[:, None]
        slopes = np.repeat(right - left, DEGREE + 1, axis=1)
        if self.densities.is_discrete:
            return left + _compute_integer_nodes(right - left), slopes
        x, (origin, log_ratio) = left + _NODES * slopes, self._compute_scales(panels)
        origin, log_ratio = (
            origin[log_panels := np.flatnonzero(log_ratio), None],
            log_ratio[log_panels, None],
        )
        distances = (left[log_panels] - origin) * np.exp(log_ratio * _NODES)
        x[log_panels], slopes[log_panels] = origin + distances, log_ratio * distances
        # The density may be infinite, or undefined, at an end of the support.
        x[:, :1] = left + (left == self.densities.low) * slopes[:, :1] * 1e-9
        x[:, -1:] = right - (right == self.densities.high) * slopes[:, -1:] * 1e-9
        return x, slopes

    def _fit_panels(self, panels: Panels) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return nodes, series, a mask of significant nodes, and a mask of converged panels.

        The two series are the position's density and the integrand of the scaled first moment.
        """
        (density_index, left, right), (x, slopes) = panels, self._compute_nodes(panels)
        accuracy, initial_panels = self.densities.accuracy, self.initial_panels
        width, magnitude = right - left, np.maximum(np.abs(left), np.abs(right))
        values = np.empty((2, *x.shape))
        values[0] = self.densities.evaluate(
            np.repeat(density_index, DEGREE + 1), x.ravel()
        ).reshape(x.shape)
        values[0] *= slopes
        values[1] = values[0] * (
            (x - initial_panels.centre[density_index, None])
            / initial_panels.mean_scale[density_index, None]
        )
        series, is_significant = (
            values @ _INTERPOLATION_MATRIX,
            values[0] + np.abs(values[1]) > accuracy.absolute / 4,
        )
        is_converged = np.ones(len(x), bool)
        if self.densities.is_discrete:
            is_converged = ~is_significant.any(axis=1)
            is_fittable = ~is_converged & (
                width >= accuracy.min_integer_count * (series[0] @ _INTEGRAL_WEIGHTS) ** 0.5
            )
            series[:, is_fittable] = _fit_integer_panels(values[:, is_fittable], width[is_fittable])
            is_converged |= is_fittable
        noise = 1e-14 * magnitude if self.densities.is_discrete else 1e-15 * magnitude / width
        tolerance = accuracy.absolute + (accuracy.relative + noise) * np.abs(
            series @ _INTEGRAL_WEIGHTS
        )
        is_converged &= (np.abs(series[..., -3:]) @ _ERROR_WEIGHTS <= tolerance).all(axis=0)
        exceeds_subdivision_limit = (
            np.bincount(density_index)[density_index] > accuracy.max_panels
        ) | (width < 1e-290)
        return (
            x,
            series,
            is_significant,
            is_converged | exceeds_subdivision_limit | (width < 1e-14 * magnitude),
        )


def _split_panels(panels: Panels, x: np.ndarray, is_significant: np.ndarray) -> Panels:
    """Split around the significant nodes, or bisect if the midpoint is significant."""
    is_boundary = np.ones(x.shape, bool)
    is_boundary[:, 1:-1] = ~is_significant[:, 1:-1] & (
        is_significant[:, :-2] | is_significant[:, 2:]
    )
    is_boundary[is_significant[:, DEGREE // 2] | ~is_boundary[:, 1:-1].any(axis=1), 1:-1] = (
        _IS_MIDDLE
    )
    x[:, 0], x[:, -1] = panels.left, panels.right
    density_index = np.repeat(panels.density_index, is_boundary.sum(axis=1) - 1)
    subpanels = Panels(density_index, x[:, :-1][is_boundary[:, :-1]], x[:, 1:][is_boundary[:, 1:]])
    return subpanels.take(subpanels.left < subpanels.right)


def _merge_panels(fitted: Panels, summed: Panels) -> tuple[Panels, np.ndarray]:
    """Sort `fitted` with one panel per integer in `summed`; also return indices into `fitted`."""
    all_panels = Panels.concatenate([fitted, summed])
    order = np.lexsort([all_panels.left, all_panels.density_index])
    (density_index, left, right), is_fitted = (
        all_panels.take(order),
        order < len(fitted.density_index),
    )
    counts = np.where(is_fitted, 1, right - left).astype(np.int64)
    ends = np.cumsum(counts)
    left = np.repeat(left, counts) + (np.arange(ends[-1]) - np.repeat(ends - counts, counts))
    right_edges = left + 1
    right_edges[ends - 1] = right
    series_index = np.repeat(np.where(is_fitted, order, UNIFORM_PANEL), counts)
    return Panels(np.repeat(density_index, counts), left, right_edges), series_index


def _compute_integer_nodes(width: np.ndarray) -> np.ndarray:
    return np.round(_NODES * (width - 1))


def _fit_integer_panels(values: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Fit polynomials whose means over the unit intervals at the nodes equal `values`."""
    widths, width_indices = np.unique(width, return_inverse=True)
    midpoints = (2 * _compute_integer_nodes(widths[:, None]) + 1) / widths[:, None] - 1
    interpolation = np.linalg.inv(chebyshev.chebvander(midpoints, DEGREE)).transpose(0, 2, 1)
    fits = interpolation - (interpolation @ _SECOND_DERIVATIVE) / (
        6 * widths[:, None, None] ** 2
    )  # Euler-Maclaurin.
    return (values.transpose(1, 0, 2) @ fits[width_indices]).transpose(1, 0, 2)
