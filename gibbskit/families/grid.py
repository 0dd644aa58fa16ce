"""Estimates the step of the grid to which a column of measurements was rounded."""

import numpy as np

MAX_SAMPLE_SIZE = 20_000
# Values closer than this fraction of the column's spread differ by floating-point error only.
TIE_TOLERANCE = 1e-9
# Gaps within this ratio belong to one grid: whole inches in whole centimetres are 2 or 3 apart.
GAP_RATIO = 1.501
# A peak is a value that is this many times as frequent as those around it.
PEAK_RATIO = 1.5
MIN_PEAK_FRACTION, MIN_TIED_FRACTION, MIN_COMMON_GAPS = 0.06, 0.15, 8


def estimate_step(column: np.ndarray) -> float:
    """The spacing of the tied values in `column`, or 0 if its ties indicate no grid.

    The result is equivariant under shifts and scaling, and ignores NaN and the order of rows.
    """
    values, counts = _count_distinct_values(column)
    if counts[counts > 1].sum() < MIN_TIED_FRACTION * counts.sum():
        return 0.0
    step = max(_estimate_peak_spacing(values, counts), _estimate_tie_spacing(values, counts))
    # Report 0.1 for 0.09999999999999964. Ten digits also keep the step equal across machines.
    rounded = float(f"{step:.3g}")
    return rounded if abs(rounded - step) <= 1e-4 * step else float(f"{step:.10g}")


def _count_distinct_values(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sorted_values = np.sort(column[~np.isnan(column)])
    sorted_values = sorted_values[:: 1 + len(sorted_values) // MAX_SAMPLE_SIZE]
    offsets = sorted_values - sorted_values[len(sorted_values) // 2]
    # The median offset could itself be floating-point error, if one value holds most rows.
    tolerance = TIE_TOLERANCE * np.quantile(np.abs(offsets), 0.95, method="lower")
    bins = np.round(offsets / tolerance) if tolerance else offsets
    _, starts, counts = np.unique(bins, return_index=True, return_counts=True)
    return sorted_values[starts + counts // 2], counts


def _estimate_tie_spacing(values: np.ndarray, counts: np.ndarray) -> float:
    """The most common gap between adjacent tied values, or the gap that divides all others."""
    gaps = np.diff(values)
    if not len(gaps):
        return 0.0
    tied_gaps = np.sort(gaps[(counts[:-1] > 1) & (counts[1:] > 1)])
    ends = np.searchsorted(tied_gaps, GAP_RATIO * tied_gaps)
    windows = (tied_gaps[start:end] for start, end in enumerate(ends))
    common_gaps, multiples = max(windows, key=len, default=tied_gaps), gaps / gaps.min()
    if len(common_gaps) < MIN_COMMON_GAPS and np.abs(multiples - np.round(multiples)).max() < 0.01:
        return _average_gaps(gaps[multiples < 1.5])
    if not len(common_gaps):
        return 0.0
    # In a small sample the only gap between tied values may be the one between two clusters.
    return min(_average_gaps(common_gaps), np.quantile(gaps, 0.8, method="lower"))


def _estimate_peak_spacing(values: np.ndarray, counts: np.ndarray) -> float:
    """The coarsest regular spacing of values far more frequent than those between them, or 0."""
    left, right, excess = _find_peak_pairs(counts)
    gaps = values[right] - values[left]
    is_isolated = _are_isolated(values, counts, left, gaps) & _are_isolated(
        values, counts, right, gaps
    )
    left, right, excess, gaps = (
        left[is_isolated],
        right[is_isolated],
        excess[is_isolated],
        gaps[is_isolated],
    )
    for max_gap in np.unique(gaps)[::-1]:
        is_selected = (gaps <= max_gap) & (GAP_RATIO * gaps >= max_gap)
        if excess[is_selected].sum() < MIN_PEAK_FRACTION * counts.sum():
            continue
        step = _average_gaps(np.repeat(gaps[is_selected], excess[is_selected]))
        peaks = np.union1d(left[is_selected], right[is_selected])
        # Censoring bounds, or a few special values among continuous ones, are not a grid.
        min_gap_count = 2 if counts[peaks].sum() > counts.sum() / 2 else 4
        if is_selected.sum() >= min_gap_count and not _are_cluster_modes(
            values, counts, peaks, step
        ):
            return step
    return 0.0


def _find_peak_pairs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Index pairs of counts that are peaks over all between them, and the smaller one's excess."""
    pairs, stack = [], list[int]()
    for right, count in enumerate(counts.tolist()):
        max_count_between = 1
        while stack:  # The counts on the stack decrease strictly.
            left = stack[-1]
            if (excess := min(counts[left], count) - int(PEAK_RATIO * max_count_between) - 1) > 0:
                pairs.append((left, right, excess))
            if counts[left] <= count:
                max_count_between = counts[stack.pop()]
            if counts[left] >= count:
                break
        stack.append(right)
    table = np.array(pairs, int).reshape(-1, 3)
    return table[:, 0], table[:, 1], table[:, 2]


def _are_isolated(
    values: np.ndarray, counts: np.ndarray, peaks: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    """For each index in `peaks`, whether no value within half its gap is nearly as frequent."""
    starts, stops = np.searchsorted(values, values[peaks] + [[-0.49], [0.49]] * gaps)
    spans = zip(peaks, starts, stops, strict=True)
    return np.array([(PEAK_RATIO * counts[a:b] > counts[j]).sum() == 1 for j, a, b in spans], bool)


def _are_cluster_modes(
    values: np.ndarray, counts: np.ndarray, peaks: np.ndarray, step: float
) -> bool:
    """Whether other values concentrate around the peaks, where off-grid values would be uniform."""
    centres = np.r_[-np.inf, values[peaks], np.inf]
    upper_indices = np.searchsorted(centres, values)
    distances = (
        np.minimum(centres[upper_indices] - values, values - centres[upper_indices - 1]) / step
    )
    is_near, is_far = (distances > 0) & (distances < 0.26), abs(distances - 0.39) <= 0.13
    return is_near.sum() > 1 and counts[is_near].sum() > 4 * counts[is_far].sum()


def _average_gaps(gaps: np.ndarray) -> float:
    """The median of `gaps` if most equal it; else their mean, which undoes a second rounding."""
    median = np.quantile(gaps, 0.5, method="lower")
    is_regular = np.isclose(gaps, median, rtol=1e-3, atol=0).mean() > 0.7
    return float(median if is_regular else gaps.mean())
