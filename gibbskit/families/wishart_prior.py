"""Formulas for Σ ~ InverseWishart(df, scale). A `whitener` is the inverse Cholesky factor of Σ."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.families.shapes import read_positive_definite
from gibbskit.numerics import linalg
from gibbskit.numerics.linalg import compute_cholesky, invert_triangular, multiply_triangular


def validate_wishart_fields(family: Any, size: int) -> None:
    """Check the fields `df` and `scale` for `size` columns, and make `scale` a matrix."""
    name = type(family).__name__
    scale = read_positive_definite(family.scale, size, f"scale of {name}")
    object.__setattr__(family, "scale", scale)
    if isinstance(family.df, float) and family.df <= size - 1:
        raise ValueError(
            f"df of {name} must be above {size - 1} for {size} columns, not {family.df}."
        )


def sample_whitener(rng: Generator, df: float, scale: np.ndarray) -> np.ndarray:
    """Bartlett's decomposition."""
    size = len(scale)
    bartlett = np.zeros((size, size))
    for i in range(size):
        chi_squared = 2 * rng.standard_gamma((df - size + 1 + i) / 2)
        bartlett[i, i] = np.sqrt(chi_squared if chi_squared > 1e-100 else 1e-100)
        for j in range(i):
            bartlett[i, j] = rng.standard_normal()
    return multiply_triangular(bartlett, invert_triangular(compute_cholesky(scale)))


def compute_whitened_trace(whitener: np.ndarray, scale: np.ndarray) -> float:
    """tr(Σ⁻¹ · `scale`)."""
    whitened, total = multiply_triangular(whitener, compute_cholesky(scale)), 0.0
    for i in range(len(scale)):
        total += linalg.dot(whitened[i], whitened[i])
    return total


def compute_precision(whitener: np.ndarray) -> np.ndarray:
    """Σ⁻¹, which is whitenerᵀ · whitener."""
    out = np.zeros(whitener.shape)
    for k in range(len(out)):
        for i in range(k + 1):
            for j in range(k + 1):
                out[i, j] += whitener[k, i] * whitener[k, j]
    return out


def invert_positive_definite(matrix: np.ndarray) -> np.ndarray:
    return compute_precision(invert_triangular(compute_cholesky(matrix)))
