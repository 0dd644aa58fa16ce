"""Checks of hyperparameters that are vectors or matrices."""

from typing import Any

import numpy as np

from gibbskit.numerics.linalg import MIN_RELATIVE_PIVOT


def get_vector_length(vector: Any, context: str) -> int:
    """The length of a vector of numbers or variables."""
    shape: tuple[int, ...] = getattr(vector, "shape", ())
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"{context} must be a vector, but has shape {shape}.")
    return shape[0]


def read_positive_definite(value: Any, size: int, context: str) -> np.ndarray:
    """A validated matrix, from a matrix, its diagonal, or one number for all of the diagonal."""
    if not isinstance(value, float | np.ndarray):
        raise TypeError(f"{context} must be numbers: a matrix cannot hold variables.")
    if np.shape(value) not in ((), (size,), (size, size)):
        raise ValueError(f"{context} must be {size} by {size}, but has shape {np.shape(value)}.")
    matrix = np.asarray(value) if np.ndim(value) == 2 else np.eye(size) * value
    if (matrix.diagonal() <= 0).any():
        raise ValueError(f"{context} must be positive definite, but its diagonal is not positive.")
    sd = np.sqrt(matrix.diagonal())
    correlation = matrix / sd / sd[:, None]
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
        raise ValueError(f"{context} must be positive definite, but is not symmetric.")
    if np.linalg.eigvalsh(correlation)[0] <= MIN_RELATIVE_PIVOT:
        raise ValueError(
            f"{context} must be positive definite, but has an eigenvalue of 0 or less."
        )
    return (matrix + matrix.T) / 2
