"""Initial quadrature panels that cover the mass of each density in a batch."""

from collections.abc import Callable
from typing import NamedTuple, Self

import attrs
import numpy as np

MAX_COUNT = 2.0**50
_TAIL_MULTIPLIERS = 4.0 ** np.cumsum([1, 1, 1, 1, 2, 2, 4, 8, 16, 32, 64, 128, 128])
"""Distance multipliers into a tail. Integer supports have no log scale and use a fixed ratio."""
_COUNT_TAIL_MULTIPLIERS = 4.0 ** np.arange(1, 27)
_IRRATIONAL_GRID_UNIT = (5**0.5 - 1) / 2


@attrs.frozen(kw_only=True)
class Accuracy:
    absolute: float
    relative: float
    """Tolerances for a panel's last coefficients. Its integration error is far smaller."""
    max_tail_distance: float
    """The tail truncation distance from the centre, in units of the scale."""
    max_panels: int
    """The subdivision limit, without which rounding noise could split panels indefinitely."""
    min_integer_count: int
    """The minimum integer count of a polynomial panel of mass 1, bounding discretisation error."""


@attrs.frozen(eq=False, kw_only=True)
class Densities:
    """A batch of densities on one support, indexed by `density_index`."""

    evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Takes sorted density indices and one point per index."""
    low: float
    high: float
    is_discrete: bool
    accuracy: Accuracy


class ModePoints(NamedTuple):
    """One point near each mode, sorted by density index, and the mode's mass or 0 if unknown."""

    density_index: np.ndarray
    x: np.ndarray
    weight: np.ndarray


def select_grid_points(draws: np.ndarray) -> np.ndarray:
    """Return a grid point within each column's range, shared by overlapping columns.

    The point is near the mode that generated the column, and shared points reduce the panel count.
    """
    x = low = draws.min(axis=0)
    high = draws.max(axis=0)
    with np.errstate(all="ignore"):
        step = _IRRATIONAL_GRID_UNIT * np.exp2(
            np.floor(np.log2((high - low) / _IRRATIONAL_GRID_UNIT))
        )
        for spacing in step, 2 * step, 4 * step, 8 * step:
            point = np.ceil(low / spacing) * spacing
            # Avoid 0 and round numbers: a wide mode is undetectable if its point is the centre.
            x = np.where((point <= high) & (point != 0), point, x)
    return x


class Panels(NamedTuple):
    density_index: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def take(self, indices: np.ndarray) -> "Panels":
        return Panels(self.density_index[indices], self.left[indices], self.right[indices])

    @classmethod
    def concatenate(cls, batches: list["Panels"]) -> "Panels":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @classmethod
    def from_edges(cls, density_index: np.ndarray, edges: np.ndarray) -> "Panels":
        """Create the sorted intervals between consecutive `edges` of each density."""
        order = np.lexsort([edges, density_index])
        density_index, edges = density_index[order], edges[order]
        is_interval = (density_index[1:] == density_index[:-1]) & (edges[1:] > edges[:-1])
        return cls(density_index[1:], edges[:-1], edges[1:]).take(is_interval)


class InitialPanels(NamedTuple):
    panels: Panels
    """Intervals between the mode points, widening outside them up to the truncation points."""
    centre: np.ndarray
    scale: np.ndarray
    """With `centre`, per density, the location and width of the highest mode."""
    mean_scale: np.ndarray
    """Per density, the scale of the error tolerance for the mean."""
    tail_heights: np.ndarray
    """Per density and side, the log-scale density at which a heavy tail is truncated."""
    tail_mean: np.ndarray
    """Per density, the truncated tails' contribution to the mean: 0, ±inf or NaN."""

    @classmethod
    def from_mode_points(cls, densities: Densities, mode_points: ModePoints) -> Self:
        max_magnitude, accuracy = MAX_COUNT if densities.is_discrete else 1e300, densities.accuracy
        low, high = max(densities.low, -max_magnitude), min(densities.high, max_magnitude)
        density_index, points = (
            mode_points.density_index,
            np.clip(np.nan_to_num(mode_points.x), low, high),
        )
        points = np.round(points) if densities.is_discrete else points
        heights = densities.evaluate(density_index, points)
        highest_indices = np.lexsort([heights, density_index])[
            np.cumsum(np.bincount(density_index)) - 1
        ]
        centre, scale = (
            points[highest_indices],
            np.clip(1 / heights[highest_indices], 1e-290, 1e290),
        )
        limits = np.clip(centre + np.outer([-1, 1], scale * accuracy.max_tail_distance), low, high)
        points = np.clip(points, *limits[:, density_index])
        mean_scale = scale + np.bincount(
            density_index, mode_points.weight * np.abs(points - centre[density_index])
        )
        if not densities.is_discrete:
            density_index, points = _add_reflected_points(
                densities, density_index, points, centre, scale, mean_scale
            )

        offsets = np.searchsorted(density_index, np.arange(len(centre)))
        extremes = np.array(
            [np.minimum.reduceat(points, offsets), np.maximum.reduceat(points, offsets)]
        )
        steps, tail_heights, tail_mean = _find_tail_edges(
            densities, centre, scale, extremes.T, limits.T
        )
        panels = Panels.from_edges(np.append(density_index, steps[0]), np.append(points, steps[1]))
        return cls(
            panels,
            centre,
            scale,
            np.where(tail_mean == 0, mean_scale, np.inf),
            tail_heights,
            tail_mean,
        )


def _add_reflected_points(
    densities: Densities,
    density_index: np.ndarray,
    x: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    mean_scale: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add reflected points: a wide mode that spans the centre is bimodal on the log scale."""
    offsets = (centre[density_index] - x) / 4
    is_far = np.abs(offsets) > scale[density_index]
    far_indices, offsets = density_index[is_far], offsets[is_far]
    reflections = centre[far_indices] + offsets
    contribution = (
        densities.evaluate(far_indices, reflections)
        * np.abs(offsets)
        * (1 + np.abs(offsets) / mean_scale[far_indices])
    )
    is_significant = contribution > densities.accuracy.absolute / 1000
    density_index, x = (
        np.append(density_index, far_indices[is_significant]),
        np.append(x, reflections[is_significant]),
    )
    order = np.argsort(density_index, kind="stable")
    return density_index[order], x[order]


def _find_tail_edges(
    densities: Densities,
    centre: np.ndarray,
    scale: np.ndarray,
    extremes: np.ndarray,
    limits: np.ndarray,
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]:
    """Return (density indices, edges), `tail_heights` and `tail_mean`.

    Intermediate arrays are indexed by density, side and step.
    """
    is_discrete, tolerance = densities.is_discrete, densities.accuracy.absolute
    centre, scale, limits = centre[:, None, None], scale[:, None, None], limits[..., None]
    signs, multipliers = (
        np.array([[-1], [1]]),
        _COUNT_TAIL_MULTIPLIERS if is_discrete else _TAIL_MULTIPLIERS,
    )
    distances = np.abs(extremes[..., None] - centre)
    x = centre + signs * (distances * multipliers + scale * (multipliers - 1) / 3)
    is_end = signs * x >= signs * limits
    x = np.where(is_end, limits, np.floor(x) if is_discrete else x)
    density_index, height, is_new = (
        np.indices(x.shape)[0],
        np.zeros(x.shape),
        is_end.cumsum(axis=2) <= 1,
    )
    height[is_new] = (
        densities.evaluate(density_index[is_new], x[is_new]) * np.abs(x - centre)[is_new]
    )
    contribution = height * (1 + np.abs(x - centre) / scale)
    significant_steps = (~is_end & (contribution > tolerance)) * np.arange(1, len(multipliers) + 1)
    final_step = significant_steps.max(axis=2, keepdims=True)
    is_selected, is_final = (
        np.arange(len(multipliers)) <= final_step,
        np.arange(len(multipliers)) == final_step,
    )
    is_truncated = is_final & is_end & (x != [[densities.low], [densities.high]])
    tail_heights = np.where(is_truncated & (height > 1e-12), height, 0).sum(axis=2)
    tail_mean = np.where(is_truncated & (contribution > tolerance**0.5), signs * np.inf, 0).sum(
        axis=(1, 2)
    )
    return (
        (density_index[is_selected], (x + is_discrete * (signs > 0))[is_selected]),
        tail_heights,
        tail_mean,
    )
