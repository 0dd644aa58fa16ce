"""Distributions of real vectors and of matrices."""

from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.arguments import select_exactly_one, validate_integer
from gibbskit.data.arrays import Column
from gibbskit.data.validation import check_support
from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Layout, broadcast_layouts
from gibbskit.expressions.products import CholeskyFactor, Inverse, invert
from gibbskit.numerics import marginals, multivariate
from gibbskit.numerics.linalg import compute_log_determinant
from gibbskit.numerics.multivariate import factor_matrix
from gibbskit.support import CORRELATION, COUNT, POSITIVE, POSITIVE_DEFINITE, REAL, Support
from gibbskit.variables.variable import Variable


def _build_distance(y: Expression, mean: Expression, covariance: Expression) -> tuple[Any, ...]:
    """The squared Mahalanobis distance, half the log determinant of `covariance`, and the size."""
    is_inverse = isinstance(covariance, Inverse)
    root = CholeskyFactor(invert(covariance) if is_inverse else covariance)
    function = (
        multivariate.compute_precision_distance
        if is_inverse
        else multivariate.compute_covariance_distance
    )
    distance = RowCall(
        function, {"y": y, "mean": mean, "root": root}, {"y": 1, "mean": 1, "root": 2}
    )
    call = RowCall(compute_log_determinant, {"root": root}, {"root": 2}, is_total=True)
    log_determinant = call.reshape(distance.shape if call.size > 1 else ())
    return distance, -log_determinant if is_inverse else log_determinant, y.shape[-1]


def _compute_distance(
    y: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> tuple[float, float, int]:
    root = factor_matrix(covariance)
    distance = multivariate.compute_covariance_distance(y, mean, root)
    return distance, compute_log_determinant(root), len(y)


class _Elliptical(Variable):
    """Vectors with a `mean` and a positive definite matrix. `index=` labels the rows."""

    support = REAL.vector()
    index_labels_event = False

    def _read_mean(self, mean: Any, matrix: Expression) -> Expression:
        """`mean`, with the length and the labels of the axes of `matrix`."""
        node = as_expression(mean, f"mean of {self.title}")
        axes = [matrix.layout.select_axes([k]) for k in (-2, -1)]
        length = node.shape[-1] if node.shape else 1
        if length not in (1, matrix.shape[-1]):
            raise ValueError(
                f"{self.title}: mean has {length} entries on its last axis, but the matrix has "
                f"shape {matrix.shape[-2:]}."
            )
        event = broadcast_layouts(axes, ["its rows", "its columns"], f"The matrix of {self.title}")
        if length == matrix.shape[-1] and node.shape and event.dimensions[0].names is None:
            return node
        return node + Constant.from_array(np.zeros(event.shape), Layout(*event[:2]))


class MultivariateNormal(_Elliptical):
    """Normal vectors, with a `mean` and one of `covariance`, `precision`, or `sd` with
    `correlation`."""

    parameters: ClassVar = {"mean": REAL.vector(), "covariance": POSITIVE_DEFINITE}
    has_bounded_density = True
    log_marginal_density = staticmethod(marginals.normal)

    def __init__(
        self,
        name: str,
        *,
        mean: Any,
        covariance: Any = None,
        precision: Any = None,
        sd: Any = None,
        correlation: Any = None,
        **rest: Any,
    ) -> None:
        self._set(name=name)
        self._check_keywords(rest, "precision", "sd", "correlation")
        key, value = select_exactly_one(
            self.title, covariance=covariance, precision=precision, correlation=correlation
        )
        if (sd is None) == (key == "correlation"):
            raise TypeError(f"{self.title} takes sd and correlation only together.")
        matrix = self.read_parameter(key, value, POSITIVE_DEFINITE if sd is None else CORRELATION)
        given = {"mean": as_expression(mean, f"mean of {self.title}"), key: matrix}
        if sd is not None:
            sd = given["sd"] = self.read_parameter("sd", sd, POSITIVE)
            matrix = matrix * (sd[..., :, None] * sd[..., None, :] if sd.shape else sd * sd)
        matrix = invert(matrix) if key == "precision" else matrix
        super().__init__(name, mean=self._read_mean(mean, matrix), covariance=matrix, **rest)
        self._set(given_arguments=given)

    @staticmethod
    def log_density(y: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> float:
        return multivariate.normal_from_distance(*_compute_distance(y, mean, covariance))

    @staticmethod
    def build_kernel(y: Expression, mean: Expression, covariance: Expression) -> Expression:
        return Operation(multivariate.normal_from_distance, *_build_distance(y, mean, covariance))

    @staticmethod
    def sample(rng: Generator, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        return multivariate.sample_from_root(rng, mean, factor_matrix(covariance), 1.0)

    @staticmethod
    def start(rng: Generator, spread: float, mean: np.ndarray, covariance: np.ndarray) -> Any:
        return _sample_near_mean(rng, spread, mean, covariance)


class MultivariateStudentT(_Elliptical):
    """Student's t vectors with `df` degrees of freedom, a `mean` and a `scale` matrix."""

    parameters: ClassVar = {"df": POSITIVE, "mean": REAL.vector(), "scale": POSITIVE_DEFINITE}
    has_bounded_density = True
    log_marginal_density = staticmethod(marginals.student_t)

    def __init__(self, name: str, *, mean: Any, scale: Any, **rest: Any) -> None:
        self._set(name=name)
        matrix = self.read_parameter("scale", scale, POSITIVE_DEFINITE)
        mean = as_expression(mean, f"mean of {self.title}")
        super().__init__(name, mean=self._read_mean(mean, matrix), scale=matrix, **rest)
        self._set(given_arguments={**self.given_arguments, "mean": mean})

    @staticmethod
    def log_density(y: np.ndarray, df: float, mean: np.ndarray, scale: np.ndarray) -> float:
        return multivariate.student_t_from_distance(*_compute_distance(y, mean, scale), df)

    @staticmethod
    def build_kernel(y: Expression, df: Expression, mean: Expression, scale: Expression) -> Any:
        return Operation(multivariate.student_t_from_distance, *_build_distance(y, mean, scale), df)

    @staticmethod
    def sample(rng: Generator, df: float, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
        multiplier = np.sqrt(df / 2 / rng.standard_gamma(df / 2))
        return multivariate.sample_from_root(rng, mean, factor_matrix(scale), multiplier)

    @staticmethod
    def start(rng: Generator, spread: float, df: float, mean: np.ndarray, scale: np.ndarray) -> Any:
        return _sample_near_mean(rng, spread, mean, scale)


def _sample_near_mean(rng: Generator, spread: float, mean: np.ndarray, matrix: np.ndarray) -> Any:
    """Caps the sds, since initial values drawn from a vague prior can overflow the likelihood."""
    max_variance = 4.0
    for j in range(len(mean)):
        max_variance = np.maximum(max_variance, matrix[j, j])
    scale = spread * 2 / np.sqrt(max_variance)
    return multivariate.sample_from_root(rng, mean, factor_matrix(matrix), scale)


class _RandomCovariance(Variable):
    parameters: ClassVar = {"df": POSITIVE, "scale": POSITIVE_DEFINITE}
    support = POSITIVE_DEFINITE
    index_labels_event = False

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        df, size = self.arguments["df"], self.shape[-1]
        if not df.unknowns:
            valid = Support(f"above {size - 1} for a {size} × {size} matrix", size - 1, open=True)
            column = Column(df.evaluate({}).reshape(df.shape), df.row_index)
            check_support(column, valid, f"df of {self.title}")


class Wishart(_RandomCovariance):
    """Positive definite matrices with mean `df` · `scale`, as in `scipy.stats.wishart`."""

    has_bounded_density = True
    log_density = staticmethod(multivariate.wishart)
    sample = staticmethod(multivariate.sample_wishart)


class InverseWishart(_RandomCovariance):
    """The inverse of a Wishart(`df`, inverse of `scale`), as in `scipy.stats.invwishart`."""

    has_bounded_density = True
    log_density = staticmethod(multivariate.inverse_wishart)
    sample = staticmethod(multivariate.sample_inverse_wishart)


class LKJ(Variable):
    """Correlation matrices with density proportional to det ** (`concentration` - 1)."""

    parameters: ClassVar = {"dimension": COUNT, "concentration": POSITIVE}
    has_bounded_density, index_labels_event = True, False
    log_density = staticmethod(multivariate.lkj)
    sample = staticmethod(multivariate.sample_lkj)
    support = CORRELATION

    def __init__(self, name: str, *, dimension: int, **rest: Any) -> None:
        self._set(name=name)
        dimension = validate_integer(dimension, f"dimension of {self.title}", 2)
        self._set(support=attrs.evolve(CORRELATION, length=dimension))
        super().__init__(name, dimension=dimension, **rest)

    @staticmethod
    def start(rng: Generator, spread: float, dimension: float, concentration: float) -> Any:
        return multivariate.sample_lkj(rng, dimension, np.maximum(concentration, 1 / spread))
