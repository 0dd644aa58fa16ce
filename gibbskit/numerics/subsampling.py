"""Evenly spaced subsamples of draws or rows."""

import numpy as np


def select_spaced_indices(count: int, max_count: int) -> np.ndarray:
    """Exactly `max_count` indices below `count`, or all of them if there are fewer."""
    size = min(count, max_count)
    return ((np.arange(size) + 0.5) * count / size).astype(np.intp)


def select_spaced_slice(count: int, max_count: int = 1000) -> slice:
    """At most `max_count` indices, as a slice, so that indexing returns a view."""
    return slice(None, None, max(-(-count // max_count), 1))
