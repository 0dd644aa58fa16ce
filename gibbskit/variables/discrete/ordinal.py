"""Ordered outcomes: P(y ≤ k) = F(cutpoints[k] - predictor), for a symmetric link F."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from gibbskit.data.arrays import is_numeric, read_array
from gibbskit.data.conversion import get_categorical_dtype
from gibbskit.densities import log_expit
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.expressions.subscript import take_along_last_axis
from gibbskit.support import COUNT, INCREASING, REAL
from gibbskit.variables.variable import Variable

LogLink = Callable[[Any], Any]
"""log F."""

NEGLIGIBLE_LOG = -1e3
"""Its exponential is 0, and it is finite, so that derivatives are too."""


def _get_cutpoint(k: float, cutpoints: np.ndarray) -> float:
    """The upper limit of level `k` on the latent scale."""
    return -np.inf if k < 0 else cutpoints[int(k)] if k < len(cutpoints) else np.inf


def _compute_log_density(log_link: LogLink, y: float, predictor: float, cutpoints: Any) -> float:
    lower, upper = _get_cutpoint(y - 1, cutpoints), _get_cutpoint(y, cutpoints)
    far, near = lower - predictor, upper - predictor
    if far + near > 0:  # Both values of F round to 1, but their complements do not.
        far, near = -near, -far
    return log_link(near) + np.log(-np.expm1(log_link(far) - log_link(near)))


def _build_kernel(
    log_link: LogLink, y: Expression, predictor: Expression, cutpoints: Expression
) -> Expression:
    """`_compute_log_density`, with gathers that are static where `y` is data."""
    last = cutpoints.shape[-1] - 1
    lower = take_along_last_axis(cutpoints, Operation(np.maximum, y - 1, 0)) - predictor
    upper = take_along_last_axis(cutpoints, Operation(np.minimum, y, last)) - predictor
    is_interior = (y > 0) & (y <= last)
    is_reflected = where(is_interior, lower + upper > 0, y > 0)
    log_near = Operation(log_link, where(is_reflected, -lower, upper))
    log_far = Operation(log_link, where(is_reflected, -upper, lower))
    log_ratio = where(is_interior, log_far - log_near, NEGLIGIBLE_LOG)
    return log_near + Operation(_compute_log_complement, log_ratio)


def _compute_log_complement(log_ratio: Any) -> Any:
    return np.log(-np.expm1(log_ratio))


def _count_below(cutpoints: np.ndarray, latent: float) -> int:
    count = 0
    for j in range(len(cutpoints)):
        count += cutpoints[j] < latent
    return count


class Ordinal(Variable):
    """The base class, which reads the levels."""

    parameters: ClassVar = {"predictor": REAL, "cutpoints": INCREASING}
    support = COUNT

    def limits(self) -> tuple[Any, Any]:
        return 0, self.arguments["cutpoints"].shape[-1]

    def _infer_levels(self, observed: Any, context: str) -> tuple[Any, ...] | None:
        dtype, level_count = get_categorical_dtype(observed), self.limits()[1] + 1
        if dtype is None or not dtype.ordered:
            if is_numeric(read_array(observed, context).values):
                return None
            raise ValueError(
                f"{context} has labels without an order. List the levels from lowest to highest: "
                "pd.Categorical(values, categories=[...], ordered=True)."
            )
        levels = tuple(dtype.categories.tolist())
        if len(levels) != level_count:
            raise ValueError(
                f"{context} has {len(levels)} levels, {levels!r:.200}, so cutpoints must have "
                f"{len(levels) - 1} entries, not {level_count - 1}."
            )
        return None if levels == tuple(range(level_count)) else levels


class OrderedLogistic(Ordinal):
    """A level from 0 to len(`cutpoints`), with P(y ≤ k) = expit(`cutpoints`[k] - `predictor`).

    `observed` holds those numbers, or is an ordered categorical, whose levels label them.
    """

    @staticmethod
    def log_density(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return _compute_log_density(log_expit, y, predictor, cutpoints)

    @staticmethod
    def build_kernel(y: Expression, predictor: Expression, cutpoints: Expression) -> Expression:
        return _build_kernel(log_expit, y, predictor, cutpoints)

    @staticmethod
    def sample(rng: Generator, predictor: float, cutpoints: np.ndarray) -> int:
        return _count_below(cutpoints, rng.logistic(predictor, 1.0))

    @staticmethod
    def log_cdf(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return log_expit(_get_cutpoint(y, cutpoints) - predictor)

    @staticmethod
    def log_survival(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return log_expit(predictor - _get_cutpoint(y, cutpoints))


class OrderedProbit(Ordinal):
    """Like `OrderedLogistic`, with P(y ≤ k) = ndtr(`cutpoints`[k] - `predictor`)."""

    @staticmethod
    def log_density(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return _compute_log_density(log_ndtr, y, predictor, cutpoints)

    @staticmethod
    def build_kernel(y: Expression, predictor: Expression, cutpoints: Expression) -> Expression:
        return _build_kernel(log_ndtr, y, predictor, cutpoints)

    @staticmethod
    def sample(rng: Generator, predictor: float, cutpoints: np.ndarray) -> int:
        return _count_below(cutpoints, rng.normal(predictor, 1.0))

    @staticmethod
    def log_cdf(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return log_ndtr(_get_cutpoint(y, cutpoints) - predictor)

    @staticmethod
    def log_survival(y: float, predictor: float, cutpoints: np.ndarray) -> float:
        return log_ndtr(predictor - _get_cutpoint(y, cutpoints))
