"""A normal linear model, with a Normal-Gamma prior on its coefficients and precision."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import Named, named, replace_fields
from gibbskit.data.arrays import read_array
from gibbskit.families.cluster_scale import (
    MEAN_VARIANCE_FACTOR,
    ClusterScale,
    estimate_cluster_scale,
)
from gibbskit.families.gamma_prior import GammaPrior
from gibbskit.families.moments import add_point, add_scatter, merge_moments
from gibbskit.families.reading import read_with_known
from gibbskit.families.rounding import (
    RoundedFamily,
    attach_unrounded_prior,
    declare_unrounded_prior,
    resolve_steps,
)
from gibbskit.families.shapes import get_vector_length, read_positive_definite
from gibbskit.hyperparameters import hyperparameter
from gibbskit.numerics import linalg
from gibbskit.numerics.linalg import (
    add_scaled,
    compute_cholesky,
    compute_log_determinant,
    dot,
    invert_triangular,
    scale_vector,
)
from gibbskit.support import NON_NEGATIVE, REAL, Support
from gibbskit.typing import Array, Number


@attrs.frozen(kw_only=True, init=False, repr=False)
class LinearRegression(RoundedFamily, GammaPrior):
    """y ~ N(covariates · β, 1/τ), with τ ~ Gamma(shape, rate), β ~ N(mean, (τ · strength)⁻¹).

    `strength` is a matrix, or its diagonal, or one number for that. `covariates` are known per
    row; for an intercept, include a column of ones. With a `step`, a row's log likelihood is its
    mean log density over y ± step/2.
    """

    mean: Array = hyperparameter(REAL)
    strength: Array = hyperparameter(REAL)
    step: Number = hyperparameter(NON_NEGATIVE, default=0.0)
    unrounded_prior: dict[str, Any] | None = declare_unrounded_prior()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        size = get_vector_length(self.mean, "mean of LinearRegression")
        strength = read_positive_definite(self.strength, size, "strength of LinearRegression")
        object.__setattr__(self, "strength", strength)

    @property
    def known(self) -> dict[str, Support]:
        return {"covariates": REAL.vector(len(self.strength))}

    def statistics(self, y: float, covariates: np.ndarray) -> Named:
        """The centred moments of y, those of the covariates x, and their `cross` products."""
        return named(
            count=1,
            mean=y,
            scatter=self.step**2 / 12,
            x_mean=scale_vector(covariates, 1.0),
            x_scatter=np.zeros(self.strength.shape),
            cross=np.zeros(len(covariates)),
        )

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        add_scaled(total.cross, stats.cross, weight)
        for i in range(len(total.cross)):
            add_scaled(total.x_scatter[i], stats.x_scatter[i], weight)
        return _pool_statistics(total, stats, weight, stats.x_mean)

    def updated(self, stats: Named) -> Self:
        size = len(self.mean)
        strength = add_scatter(self.strength, stats.x_scatter, stats.count, stats.x_mean)
        scatter = add_scatter(np.zeros((size, size)), stats.x_scatter, 0.0, stats.x_mean)
        # Xᵀ(y - X · mean), which times the inverse of the new strength is the change in the mean.
        information_vector = scale_vector(
            stats.x_mean, stats.count * (stats.mean - dot(stats.x_mean, self.mean))
        )
        for i in range(size):
            information_vector[i] += stats.cross[i] - dot(scatter[i], self.mean)
        whitener = invert_triangular(_factor_strength(strength))
        mean_change, mean = np.zeros(size), scale_vector(self.mean, 1.0)
        for i in range(size):
            add_scaled(mean_change, whitener[i], dot(whitener[i], information_vector))
        add_scaled(mean, mean_change, 1.0)

        residual_scatter = (
            stats.scatter
            - 2 * dot(mean, stats.cross)
            + linalg.compute_quadratic_form(scatter, mean)
        )
        squares = stats.count * (stats.mean - dot(stats.x_mean, mean)) ** 2
        squares += linalg.compute_quadratic_form(self.strength, mean_change) + (
            residual_scatter if residual_scatter > 0 else 0.0
        )
        shape, rate = float(self.shape + stats.count / 2), float(self.rate + squares / 2)
        # Skip validation: for collinear rows, rounding can make `strength` nearly singular.
        return replace_fields(self, mean=mean, strength=strength, shape=shape, rate=rate)

    def log_normalizer(self) -> float:
        precision_term = densities.gamma_normalizer(self.shape, self.rate)
        return precision_term - compute_log_determinant(compute_cholesky(self.strength))

    def log_prior(self, theta: Named) -> float:
        deviation = scale_vector(theta.coefficients, 1.0)
        add_scaled(deviation, self.mean, -1.0)
        log_constant = len(deviation) * (np.log(theta.precision) - densities.LOG_2PI) / 2
        log_constant += compute_log_determinant(compute_cholesky(self.strength))
        coefficient_term = (
            log_constant
            - theta.precision * linalg.compute_quadratic_form(self.strength, deviation) / 2
        )
        return densities.gamma(theta.precision, self.shape, self.rate) + coefficient_term

    def log_likelihood(self, theta: Named, y: float, covariates: np.ndarray) -> float:
        sd, rounding = 1 / np.sqrt(theta.precision), theta.precision * self.step**2 / 24
        return densities.normal(y, dot(covariates, theta.coefficients), sd) - rounding

    def sample_parameters(self, rng: Generator) -> Named:
        precision = densities.sample_gamma(rng, self.shape, self.rate)
        whitener, coefficients = (
            invert_triangular(compute_cholesky(self.strength)),
            scale_vector(self.mean, 1.0),
        )
        for i in range(len(coefficients)):
            add_scaled(coefficients, whitener[i], rng.standard_normal() / np.sqrt(precision))
        return named(coefficients=coefficients, precision=precision)

    def sample_data(self, theta: Named, rng: Generator, covariates: np.ndarray) -> float:
        return rng.normal(dot(covariates, theta.coefficients), 1 / np.sqrt(theta.precision))

    @classmethod
    def from_data(
        cls, y: Any, *, known: Mapping[str, Any] | None = None, step: float | None = None
    ) -> Self:
        """A weak prior centred on the least-squares line, in the units of `y` and the covariates.

        `step` is the grid step to which `y` was rounded: by default estimated, and 0 for none.
        """
        x: Any = known.get("covariates", ()) if isinstance(known, Mapping) else ()
        shape = getattr(x, "shape", None) or read_array(x, "covariates").values.shape
        template = cls(mean=np.zeros(shape[1] if shape[1:] else 1), strength=1, shape=1, rate=1)
        y, known_values = read_with_known(template, y, known)
        x = np.broadcast_to(known_values["covariates"], (len(y), len(template.mean)))
        coefficients, residuals = _solve_least_squares(x, y)
        steps = resolve_steps(y[:, None], step, cls)
        scale = estimate_cluster_scale(residuals[:, None], independent=True, steps=steps)

        def build_prior(scale: ClusterScale, step: float) -> Any:
            # Zellner's g-prior, under which fitted values have about twice the residuals' sd.
            g = MEAN_VARIANCE_FACTOR * (scale.ratio + scale.centre**2 / scale.within).item()
            strength = x.T @ x / (len(y) * g)
            return cls(
                mean=coefficients, strength=strength, shape=2, rate=scale.within.item(), step=step
            )

        unrounded = build_prior(scale.unrounded or scale, 0.0)
        return attach_unrounded_prior(build_prior(scale, steps[0]), unrounded)

    # Optional overrides, for speed.

    def added(self, total: Named, weight: float, y: float, covariates: np.ndarray) -> Named:
        row = named(count=1, mean=y, scatter=self.step**2 / 12)
        return _pool_statistics(total, row, weight, covariates)

    def predictive_constants(self) -> Named:
        """The predictive is Student's t with 2 · shape degrees of freedom."""
        rate = self.rate + self.step**2 / 24
        log_constant = (
            gammaln(self.shape + 0.5) - gammaln(self.shape) - np.log(2 * np.pi * rate) / 2
        )
        if self.step:
            log_constant += self.shape * np.log(self.rate / rate)
        whitener = invert_triangular(compute_cholesky(self.strength))
        return named(
            log_constant=log_constant, rate=rate, whitener=whitener, origin=np.zeros(len(self.mean))
        )

    def log_predictive(self, constants: Named, y: float, covariates: np.ndarray) -> float:
        inflation = 1 + linalg.compute_squared_distance(
            constants.whitener, covariates, constants.origin
        )
        distance = (y - dot(covariates, self.mean)) ** 2 / (2 * constants.rate * inflation)
        return (
            constants.log_constant
            - np.log(inflation) / 2
            - (self.shape + 0.5) * np.log(1 + distance)
        )

    def add_log_kernels(
        self, theta: Named, out: np.ndarray, y: np.ndarray, covariates: np.ndarray
    ) -> None:
        fitted, sd = np.zeros(len(out)), 1 / np.sqrt(theta.precision)
        rounding = theta.precision * self.step**2 / 24
        for j in range(len(covariates)):
            add_scaled(fitted, covariates[j], theta.coefficients[j])
        for row in range(len(out)):
            out[row] += densities.normal(y[row], fitted[row], sd) - rounding


def _factor_strength(strength: np.ndarray) -> np.ndarray:
    """The Cholesky factor. Raises if a pivot has under three digits, since the mean would too."""
    root = compute_cholesky(strength)
    for j in range(len(root)):
        if root[j, j] ** 2 < 1e-13 * strength[j, j]:
            raise ValueError(
                "The covariates for LinearRegression are collinear to within rounding error. "
                "Centre or drop a column, or increase strength."
            )
    return root


def _solve_least_squares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the residuals, which are set to 0 if they are rounding error."""
    column_norms = np.linalg.norm(x, axis=0)
    coefficients, _, rank, _ = np.linalg.lstsq(
        x / np.where(column_norms, column_norms, 1), y, rcond=1e-6
    )
    if rank < x.shape[1]:
        raise ValueError(
            f"The covariates for LinearRegression are collinear: {x.shape[1]} columns have rank "
            f"{rank}. Drop or centre a column, or construct the prior explicitly."
        )
    residuals = y - x @ (coefficients / column_norms)
    if np.abs(residuals).max() <= 1e-13 * np.abs(y).max():
        residuals = np.zeros_like(residuals)
    return coefficients / column_norms, residuals


def _pool_statistics(total: Named, other: Named, weight: float, x: np.ndarray) -> Named:
    """Add to `total`, in place, `weight` copies of rows at `x` whose y has the moments `other`."""
    y_moments, added_count = merge_moments(total, other, weight), weight * other.count
    cross_factor = (
        total.count * added_count / y_moments.count * (other.mean - total.mean)
        if y_moments.count
        else 0.0
    )
    for j in range(len(x)):
        total.cross[j] = (
            total.cross[j] + cross_factor * (x[j] - total.x_mean[j]) if y_moments.count else 0.0
        )
    add_point(total.count, total.x_mean, total.x_scatter, added_count, x)
    return named(
        count=y_moments.count,
        mean=y_moments.mean,
        scatter=y_moments.scatter,
        x_mean=total.x_mean,
        x_scatter=total.x_scatter,
        cross=total.cross,
    )
