"""Tests whether two sums, or two families, are equal up to rounding error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbskit.compiler import compute_packed_size, pack
from gibbskit.testing.checks import PropertyError

TOLERANCE = 1e-7


def require_equal_sums(left: Sequence[float], right: Sequence[float], message: str) -> None:
    scale = 1 + np.abs([*left, *right]).sum()
    if not abs(sum(left) - sum(right)) <= TOLERANCE * scale < np.inf:
        raise PropertyError(f"{message}, but {sum(left):.8g} is not {sum(right):.8g}.")


def flatten_fields(item: Any) -> np.ndarray:
    numbers = np.empty(compute_packed_size(item))
    pack(item, numbers, 0)
    return numbers


def require_equal_families(
    left: Any, right: Any, message: str, scale_reference: Any = None
) -> None:
    """Require equal families, with an absolute tolerance relative to `scale_reference`."""
    a, b = flatten_fields(left), flatten_fields(right)
    absolute_tolerance = 1e-9 * np.abs(flatten_fields(scale_reference or left)).max(initial=0)
    if type(left) is not type(right) or not np.allclose(
        a, b, rtol=TOLERANCE, atol=absolute_tolerance
    ):
        raise PropertyError(f"{message}, but {left!r} is not {right!r}.")
