"""Multivariate normal rows with unknown mean and covariance."""

from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import Named, named, replace_fields
from gibbskit.families.cluster_scale import (
    MEAN_VARIANCE_FACTOR,
    ClusterScale,
    estimate_cluster_scale,
)
from gibbskit.families.moments import add_point, add_scatter
from gibbskit.families.normal_tiles import add_normal_kernels
from gibbskit.families.reading import read_data
from gibbskit.families.rounding import (
    RoundedFamily,
    attach_unrounded_prior,
    declare_unrounded_prior,
    resolve_steps,
)
from gibbskit.families.shapes import get_vector_length
from gibbskit.families.wishart_prior import (
    compute_whitened_trace,
    sample_whitener,
    validate_wishart_fields,
)
from gibbskit.hyperparameters import hyperparameter
from gibbskit.numerics import linalg
from gibbskit.numerics.linalg import (
    add_scaled,
    compute_cholesky,
    compute_log_determinant,
    invert_triangular,
    scale_vector,
)
from gibbskit.support import NON_NEGATIVE, POSITIVE, REAL, Support
from gibbskit.typing import Array, Number


@attrs.frozen(kw_only=True, repr=False)
class NormalInverseWishart(RoundedFamily):
    """y ~ N(μ, Σ), with Σ ~ InverseWishart(df, scale) and, given Σ, μ ~ N(mean, Σ / strength).

    `scale` is a matrix as in `scipy.stats.invwishart`, or its diagonal, or one number for that.
    With a `step`, one number or one for each column, a row's log likelihood is its mean log
    density over the box y ± step/2.
    """

    mean: Array = hyperparameter(REAL)
    strength: Number = hyperparameter(POSITIVE)
    df: Number = hyperparameter(POSITIVE)
    scale: Array = hyperparameter(REAL)
    step: Array = hyperparameter(NON_NEGATIVE, default=0.0)
    unrounded_prior: dict[str, Any] | None = declare_unrounded_prior()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        size = get_vector_length(self.mean, "mean of NormalInverseWishart")
        validate_wishart_fields(self, size)
        if np.shape(self.step) not in ((), (size,)):
            raise ValueError(
                f"step of NormalInverseWishart must be one number or {size}, "
                f"but has shape {np.shape(self.step)}."
            )
        object.__setattr__(self, "step", self.step * np.ones(size))

    @property
    def support(self) -> Support:
        return REAL.vector(len(self.scale))

    def statistics(self, y: np.ndarray) -> Named:
        scatter = np.zeros((len(y), len(y)))
        _add_rounding(scatter, self.step, 1.0)
        return named(count=1, mean=scale_vector(y, 1.0), scatter=scatter)

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        for i in range(len(total.scatter)):
            add_scaled(total.scatter[i], stats.scatter[i], weight)
        return _add_weighted_row(total, weight * stats.count, stats.mean)

    def updated(self, stats: Named) -> Self:
        strength = self.strength + stats.count
        mean, deviation = scale_vector(self.mean, 1.0), scale_vector(stats.mean, 1.0)
        fraction = stats.count / strength
        add_scaled(deviation, self.mean, -1.0)
        add_scaled(mean, deviation, fraction)
        scale = add_scatter(self.scale, stats.scatter, self.strength * fraction, deviation)
        # Skip validation: with distant outliers, rounding can make `scale` nearly singular.
        df = float(self.df + stats.count)
        return replace_fields(self, mean=mean, strength=float(strength), df=df, scale=scale)

    def log_normalizer(self) -> float:
        size = len(self.scale)
        total = size * (self.df * np.log(2.0) + np.log(2 * np.pi / self.strength)) / 2
        for j in range(size):
            total += gammaln((self.df - j) / 2) + j * np.log(np.pi) / 2
        return total - self.df * compute_log_determinant(compute_cholesky(self.scale))

    def log_prior(self, theta: Named) -> float:
        size = len(self.scale)
        if self.df <= size - 1:
            return -np.inf
        squares = self.strength * linalg.compute_squared_distance(
            theta._whitener, theta.mean, self.mean
        )
        squares += compute_whitened_trace(theta._whitener, self.scale)
        return (self.df + size + 2) * theta._log_height - squares / 2 - self.log_normalizer()

    def log_likelihood(self, theta: Named, y: np.ndarray) -> float:
        squares = linalg.compute_squared_distance(theta._whitener, y, theta.mean)
        squares += _compute_rounding_distance(theta._whitener, self.step)
        return theta._log_height - (squares + len(y) * densities.LOG_2PI) / 2

    def sample_parameters(self, rng: Generator) -> Named:
        whitener = sample_whitener(rng, self.df, self.scale)
        return named(
            mean=linalg.sample_normal(rng, self.mean, whitener, 1 / np.sqrt(self.strength)),
            covariance=linalg.compute_gram_matrix(invert_triangular(whitener)),
            _whitener=whitener,
            _log_height=compute_log_determinant(whitener),
        )

    def sample_data(self, theta: Named, rng: Generator) -> np.ndarray:
        return linalg.sample_normal(rng, theta.mean, theta._whitener, 1.0)

    @classmethod
    def from_data(cls, y: Any, *, step: Any = None) -> Self:
        """A prior for the clusters of `y` in its own units, estimated by a pilot clustering.

        `step` is the grid step of all columns, or of each: by default estimated, and 0 for none.
        """
        table = read_data(y, REAL.vector(1 if len(getattr(y, "shape", ())) == 1 else None), cls)
        steps = resolve_steps(table, step, cls)
        cluster_scale = estimate_cluster_scale(table, independent=False, steps=steps)

        def build_prior(cluster_scale: ClusterScale, step: np.ndarray) -> Any:
            centre, within, ratio, homogeneity, _ = cluster_scale
            weight, strength = (
                homogeneity * (len(centre) + 1),
                1 / (MEAN_VARIANCE_FACTOR * ratio.mean()),
            )
            df = weight + len(centre) + 1
            return cls(mean=centre, strength=strength, df=df, scale=weight * within, step=step)

        unrounded = build_prior(cluster_scale.unrounded or cluster_scale, 0 * steps)
        return attach_unrounded_prior(build_prior(cluster_scale, steps), unrounded)

    # Optional overrides, for speed.

    def added(self, total: Named, weight: float, y: np.ndarray) -> Named:
        _add_rounding(total.scatter, self.step, weight)
        return _add_weighted_row(total, weight, y)

    def predictive_constants(self) -> Named:
        """The predictive is Student's t with df - columns + 1 degrees of freedom."""
        size, factor = len(self.scale), compute_cholesky(self.scale)
        distance_scale = self.strength / (self.strength + 1)
        log_constant = gammaln((self.df + 1) / 2) - gammaln((self.df + 1 - size) / 2)
        if linalg.dot(self.step, self.step):
            scale, unrounded = self.scale.copy(), compute_log_determinant(factor)
            _add_rounding(scale, self.step, 1.0)
            factor = compute_cholesky(scale)
            log_constant += self.df * (unrounded - compute_log_determinant(factor))
        whitener = invert_triangular(factor)
        log_constant += size * np.log(distance_scale / np.pi) / 2 + compute_log_determinant(
            whitener
        )
        return named(whitener=whitener, distance_scale=distance_scale, log_constant=log_constant)

    def log_predictive(self, constants: Named, y: np.ndarray) -> float:
        distance = constants.distance_scale * linalg.compute_squared_distance(
            constants.whitener, y, self.mean
        )
        return constants.log_constant - (self.df + 1) / 2 * np.log(1 + distance)

    def add_log_kernels(self, theta: Named, out: np.ndarray, y: np.ndarray) -> None:
        log_constant = theta._log_height - len(y) * densities.LOG_2PI / 2
        log_constant -= _compute_rounding_distance(theta._whitener, self.step) / 2
        add_normal_kernels(out, log_constant, theta._whitener, y, theta.mean)


def _add_rounding(scatter: np.ndarray, step: np.ndarray, weight: float) -> None:
    """Add `weight` times the covariance of a uniform rounding error to `scatter`."""
    for j in range(len(step)):
        if step[j]:
            scatter[j, j] += weight * step[j] ** 2 / 12


def _compute_rounding_distance(whitener: np.ndarray, step: np.ndarray) -> float:
    """The mean squared Mahalanobis length of a uniform rounding error."""
    total = 0.0
    for j in range(len(step)):
        if step[j]:
            for i in range(j, len(step)):
                total += (whitener[i, j] * step[j]) ** 2
    return total / 12


def _add_weighted_row(total: Named, weight: float, y: np.ndarray) -> Named:
    add_point(total.count, total.mean, total.scatter, weight, y)
    return named(count=total.count + weight, mean=total.mean, scatter=total.scatter)
