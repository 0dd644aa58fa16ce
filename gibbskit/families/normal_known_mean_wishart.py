"""Multivariate normal rows of known mean, with a prior on their covariance or precision matrix."""

from typing import Self

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import Named, named, replace_fields
from gibbskit.families.moments import add_scatter
from gibbskit.families.shapes import get_vector_length
from gibbskit.families.wishart_prior import (
    compute_precision,
    compute_whitened_trace,
    invert_positive_definite,
    sample_whitener,
    validate_wishart_fields,
)
from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import hyperparameter
from gibbskit.numerics import linalg
from gibbskit.numerics.linalg import compute_cholesky, compute_log_determinant, invert_triangular
from gibbskit.numerics.multivariate import compute_wishart_normalizer, normal_from_distance
from gibbskit.support import POSITIVE, REAL, Support
from gibbskit.typing import Array, Number
from gibbskit.variables.multivariate import InverseWishart, MultivariateNormal, Wishart


@attrs.frozen(kw_only=True)
class _KnownMeanVector(ConjugateFamily):
    """The likelihood. A subclass's theta holds `_whitener` and its log determinant."""

    df: Number = hyperparameter(POSITIVE)
    scale: Array = hyperparameter(REAL)
    known_mean: Array = hyperparameter(REAL)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        size = get_vector_length(self.known_mean, f"known_mean of {type(self).__name__}")
        validate_wishart_fields(self, size)

    @property
    def support(self) -> Support:
        return REAL.vector(len(self.scale))

    def statistics(self, y: np.ndarray) -> Named:
        scatter = np.zeros((len(y), len(y)))
        _add_squares(scatter, 1.0, y, self.known_mean)
        return named(count=1, scatter=scatter)

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        for i in range(len(total.scatter)):
            linalg.add_scaled(total.scatter[i], stats.scatter[i], weight)
        return named(count=total.count + weight * stats.count, scatter=total.scatter)

    def log_likelihood(self, theta: Named, y: np.ndarray) -> float:
        distance = linalg.compute_squared_distance(theta._whitener, y, self.known_mean)
        return normal_from_distance(distance, -theta._log_height, len(y))

    def sample_data(self, theta: Named, rng: Generator) -> np.ndarray:
        return linalg.sample_normal(rng, self.known_mean, theta._whitener, 1.0)

    # An optional override, for speed.

    def added(self, total: Named, weight: float, y: np.ndarray) -> Named:
        _add_squares(total.scatter, weight, y, self.known_mean)
        return named(count=total.count + weight, scatter=total.scatter)


def _add_squares(scatter: np.ndarray, weight: float, y: np.ndarray, mean: np.ndarray) -> None:
    """Add `weight` · (y - mean)(y - mean)ᵀ to the lower triangle of `scatter`."""
    for i in range(len(y)):
        for j in range(i + 1):
            scatter[i, j] += weight * (y[i] - mean[i]) * (y[j] - mean[j])


@attrs.frozen(kw_only=True)
class NormalKnownMeanInverseWishart(_KnownMeanVector):
    """y ~ N(known_mean, Σ), with Σ ~ InverseWishart(df, scale) as in `scipy.stats`."""

    conjugate_to = Conjugacy(
        prior=InverseWishart,
        likelihood=MultivariateNormal,
        parameter="covariance",
        row=lambda y, mean, scale: {"y": y / scale**0.5, "known_mean": mean / scale**0.5},
    )

    def updated(self, stats: Named) -> Self:
        scale = add_scatter(self.scale, stats.scatter, 0.0, self.known_mean)
        return replace_fields(self, df=float(self.df + stats.count), scale=scale)

    def log_normalizer(self) -> float:
        log_determinant = compute_log_determinant(compute_cholesky(self.scale))
        return compute_wishart_normalizer(self.df, len(self.scale)) - self.df * log_determinant

    def log_prior(self, theta: Named) -> float:
        if self.df <= len(self.scale) - 1:
            return -np.inf
        trace = compute_whitened_trace(theta._whitener, self.scale)
        power = self.df + len(self.scale) + 1
        return power * theta._log_height - trace / 2 - self.log_normalizer()

    def sample_parameters(self, rng: Generator) -> Named:
        whitener = sample_whitener(rng, self.df, self.scale)
        return named(
            covariance=linalg.compute_gram_matrix(invert_triangular(whitener)),
            _whitener=whitener,
            _log_height=compute_log_determinant(whitener),
        )


@attrs.frozen(kw_only=True)
class NormalKnownMeanWishart(_KnownMeanVector):
    """y ~ N(known_mean, Ω⁻¹), with Ω ~ Wishart(df, scale) as in `scipy.stats`."""

    conjugate_to = Conjugacy(
        prior=Wishart,
        likelihood=MultivariateNormal,
        parameter="covariance",
        power=-1,
        row=lambda y, mean, scale: {"y": y * scale**0.5, "known_mean": mean * scale**0.5},
    )

    def updated(self, stats: Named) -> Self:
        rate = add_scatter(
            invert_positive_definite(self.scale), stats.scatter, 0.0, self.known_mean
        )
        scale = invert_positive_definite(rate)
        return replace_fields(self, df=float(self.df + stats.count), scale=scale)

    def log_normalizer(self) -> float:
        log_determinant = compute_log_determinant(compute_cholesky(self.scale))
        return compute_wishart_normalizer(self.df, len(self.scale)) + self.df * log_determinant

    def log_prior(self, theta: Named) -> float:
        if self.df <= len(self.scale) - 1:
            return -np.inf
        trace = compute_whitened_trace(theta._whitener, invert_positive_definite(self.scale))
        power = self.df - len(self.scale) - 1
        return power * theta._log_height - trace / 2 - self.log_normalizer()

    def sample_parameters(self, rng: Generator) -> Named:
        whitener = sample_whitener(rng, self.df, invert_positive_definite(self.scale))
        return named(
            precision=compute_precision(whitener),
            _whitener=whitener,
            _log_height=compute_log_determinant(whitener),
        )
