"""Auxiliary variables, given which a row's likelihood is normal in its linear predictor.

Each function draws those of `count` equal rows. It returns the weight (the negative second
derivative) and the slope of their conditional log likelihood at `predictor`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr

from gibbskit.numerics.polya_gamma import sample_polya_gamma
from gibbskit.numerics.truncated_normal import sample_truncated_normal
from gibbskit.variables.continuous import StudentT
from gibbskit.variables.discrete import Bernoulli, Binomial, NegativeBinomial, OrderedProbit

Pair = tuple[float, float]


def sample_logistic(
    rng: Generator, count: float, y: float, predictor: float, trials: float
) -> Pair:
    """Polson, Scott and Windle (2013)."""
    weight = sample_polya_gamma(rng, count * trials, predictor)
    return weight, count * (y - trials / 2) - weight * predictor


def sample_negative_binomial(
    rng: Generator, count: float, y: float, predictor: float, dispersion: float
) -> Pair:
    if predictor == -np.inf:  # An exposure of 0.
        return 0.0, 0.0
    return sample_logistic(rng, count, y, predictor - np.log(dispersion), y + dispersion)


def sample_probit(rng: Generator, count: float, y: float, predictor: float, trials: float) -> Pair:
    """Albert and Chib (1993). The slope is the sum of the latent residuals."""
    slope = 0.0
    for k in range(int(count * trials)):
        sign = 1.0 if k < count * y else -1.0
        slope += sign * sample_truncated_normal(rng, -sign * predictor, np.inf)
    return count * trials, slope


def sample_ordered_probit(
    rng: Generator, count: float, y: float, predictor: float, cutpoints: np.ndarray
) -> Pair:
    low = cutpoints[int(y) - 1] if y > 0 else -np.inf
    high = cutpoints[int(y)] if y < len(cutpoints) else np.inf
    slope = 0.0
    for _ in range(int(count)):
        slope += sample_truncated_normal(rng, low - predictor, high - predictor)
    return count, slope


def sample_student_t(
    rng: Generator, count: float, y: float, predictor: float, df: float, scale: float
) -> Pair:
    """Each row's precision has a Gamma conditional (Geweke 1993)."""
    residual = y - predictor
    weight = 2 * rng.standard_gamma(count * (df + 1) / 2) / (df * scale**2 + residual**2)
    return weight, weight * residual


class Augmentation(NamedTuple):
    """For a child whose `parameter` is `inverse_link` of a linear predictor."""

    description: str
    distributions: tuple[type, ...]
    parameter: str
    inverse_link: Any
    sample: Callable[..., Pair]
    """It takes the child's other parameters by name; a `Bernoulli` has one trial."""


POLYA_GAMMA, LATENT_NORMALS, SCALE_MIXTURE = "Pólya-Gamma draws", "latent normals", "row precisions"
AUGMENTATIONS = (
    Augmentation(POLYA_GAMMA, (Bernoulli, Binomial), "probability", expit, sample_logistic),
    Augmentation(POLYA_GAMMA, (NegativeBinomial,), "mean", np.exp, sample_negative_binomial),
    Augmentation(LATENT_NORMALS, (Bernoulli, Binomial), "probability", ndtr, sample_probit),
    Augmentation(LATENT_NORMALS, (OrderedProbit,), "predictor", None, sample_ordered_probit),
    Augmentation(SCALE_MIXTURE, (StudentT,), "mean", None, sample_student_t),
)
