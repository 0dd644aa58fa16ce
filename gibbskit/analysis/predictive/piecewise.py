"""A batch of univariate distributions, each a sequence of panels with polynomial densities.

An integer k is represented as uniform on [k, k + 1), so the same form covers counts. A position
maps a panel to [0, 1]: linearly, or logarithmically if the panel spans many orders of magnitude.
"""

from typing import Any

import attrs
import numpy as np
from numpy.polynomial import chebyshev

from gibbskit.compiler import PassedByReference, run_function

DEGREE = 12
ANTIDERIVATIVE = chebyshev.chebint(np.eye(DEGREE + 1), lbnd=-1).T / 2
"""Maps a Chebyshev series to the series of its integral from position 0."""
MAX_DISTANCE_RATIO = 5.0
"""The largest ratio of distances over which a polynomial approximates a power law."""
MAX_SUMMED_LENGTH = 64
"""Integer ranges up to this length are summed term by term."""
UNIFORM_PANEL = -1


@attrs.frozen(eq=False, kw_only=True)
class Piecewise(PassedByReference):
    """Distributions indexed by `density_index`, each with sorted, contiguous panels."""

    is_discrete: bool
    panel_offsets: np.ndarray
    """Each distribution's first panel index, followed by the total panel count."""
    means: np.ndarray
    tail_mass: np.ndarray
    """Per distribution, the mass below the first panel and above the last."""
    left: np.ndarray
    right: np.ndarray
    mass: np.ndarray
    mass_before: np.ndarray
    """The distribution's mass below each panel."""
    series_index: np.ndarray
    """Each panel's row index in the following arrays, or `UNIFORM_PANEL`."""
    density_series: np.ndarray
    cdf_series: np.ndarray
    """With `density_series`, the Chebyshev series of the position's CDF and density."""
    origin: np.ndarray
    log_ratio: np.ndarray
    """The log ratio of the endpoints' distances from `origin`, or 0 for a linear scale."""

    def compute_mass_below(self, x: np.ndarray) -> np.ndarray:
        """Return P(X < x) by distribution and entry of `x`."""
        out = np.empty((len(self.means), len(x)))
        run_function(
            _tabulate_function, self, evaluate_mass_below, x, out, operation_count=out.size
        )
        return np.clip(out, 0, 1)

    def compute_quantiles(self, q: np.ndarray) -> np.ndarray:
        """Return the smallest x with mass `q` below it, by distribution and entry of `q`."""
        out = np.empty((len(self.means), len(q)))
        run_function(
            _tabulate_function, self, _compute_quantile, q, out, operation_count=40 * out.size
        )
        return out

    # The remaining methods and functions are compiled.

    def find_panel(self, keys: np.ndarray, density_index: int, value: float) -> int:
        """Return the distribution's last panel with a key below `value`, or its first panel."""
        low, high = self.panel_offsets[density_index], self.panel_offsets[density_index + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if keys[middle] < value else (low, middle)
        return low

    def get_log_ratio(self, panel: int) -> float:
        return (
            0.0
            if self.series_index[panel] == UNIFORM_PANEL
            else self.log_ratio[self.series_index[panel]]
        )

    def compute_position(self, panel: int, x: float) -> float:
        left, right, log_ratio = self.left[panel], self.right[panel], self.get_log_ratio(panel)
        if x <= left or x >= right:
            return 0.0 if x <= left else 1.0
        if log_ratio == 0:
            return (x - left) / (right - left)
        origin = self.origin[self.series_index[panel]]
        return np.log((x - origin) / (left - origin)) / log_ratio

    def compute_point(self, panel: int, position: float) -> float:
        left, log_ratio = self.left[panel], self.get_log_ratio(panel)
        if log_ratio == 0:
            return left + position * (self.right[panel] - left)
        origin = self.origin[self.series_index[panel]]
        return origin + (left - origin) * np.exp(log_ratio * position)

    def integrate_panel(self, panel: int, position: float) -> float:
        """Return the mass within `panel` below `position`."""
        if self.series_index[panel] == UNIFORM_PANEL or not 0 < position < 1:
            return self.mass[panel] * position
        return self.mass[panel] * evaluate_series(
            self.cdf_series[self.series_index[panel]], position
        )


def evaluate_series(series: np.ndarray, position: float) -> float:
    """Evaluate a Chebyshev series by Clenshaw's recurrence."""
    x, last, before_last = 2 * position - 1, 0.0, 0.0
    for j in range(len(series) - 1, 0, -1):
        last, before_last = series[j] - before_last + 2 * x * last, last
    return series[0] - before_last + x * last


def _tabulate_function(
    distribution: Piecewise, function: Any, values: np.ndarray, out: np.ndarray
) -> None:
    for density_index in range(len(out)):
        for j in range(len(values)):
            out[density_index, j] = function(distribution, density_index, values[j])


def evaluate_mass_below(distribution: Piecewise, density_index: int, x: float) -> float:
    panel = distribution.find_panel(distribution.left, density_index, x)
    return distribution.mass_before[panel] + distribution.integrate_panel(
        panel, distribution.compute_position(panel, x)
    )


def _compute_quantile(distribution: Piecewise, density_index: int, q: float) -> float:
    if (
        q < distribution.tail_mass[density_index, 0]
        or q > 1 - distribution.tail_mass[density_index, 1]
    ):
        return -np.inf if q < distribution.tail_mass[density_index, 0] else np.inf
    panel, position, step = (
        distribution.find_panel(distribution.mass_before, density_index, q),
        0.0,
        1.0,
    )
    for _ in range(40):
        step /= 2
        if (
            distribution.integrate_panel(panel, position + step)
            < q - distribution.mass_before[panel]
        ):
            position += step
    if distribution.is_discrete:  # Adding before the floor could round up to the next integer.
        return distribution.left[panel] + np.floor(
            position * (distribution.right[panel] - distribution.left[panel])
        )
    return distribution.compute_point(panel, position)
