"""A choice of one value from a finite set."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.data.screening import infer_levels
from gibbskit.expressions.axis import Axis
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.label_types import get_index_labels
from gibbskit.expressions.logarithms import build_log
from gibbskit.expressions.subscript import take_along_last_axis
from gibbskit.numerics import tails
from gibbskit.support import (
    COUNT,
    INTEGER,
    SIMPLEX,
    Support,
)
from gibbskit.variables.continuous import Uniform
from gibbskit.variables.variable import Variable


def _compute_log_odds(y: float, probabilities: np.ndarray) -> float:
    """log(P(Y ≤ y) / P(Y > y))."""
    lower = upper = 0.0
    for j in range(len(probabilities)):
        if j <= y:
            lower += probabilities[j]
        else:
            upper += probabilities[j]
    return np.log(lower) - np.log(upper)


class DiscreteUniform(Uniform):
    """The integers from `low` to `high`, both included."""

    parameters: ClassVar = {"low": INTEGER, "high": INTEGER}
    support = INTEGER
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y: Any, low: Any, high: Any) -> Any:
        return -np.log(high - low + 1)

    @staticmethod
    def sample(rng: Generator, low: Any, high: Any) -> Any:
        return rng.integers(np.int64(low), np.int64(high) + 1)

    @staticmethod
    def log_cdf(y: float, low: float, high: float) -> float:
        return tails.log_share(y - low + 1, high - y)

    @staticmethod
    def log_survival(y: float, low: float, high: float) -> float:
        return tails.log_share(high - y, y - low + 1)


class Categorical(Variable):
    """A position, from 0, on the last axis of `probabilities`.

    Its labels, `categories`, are those of `probabilities`, or else the levels of `observed`.
    """

    parameters: ClassVar = {"probabilities": SIMPLEX}
    support = COUNT
    log_density = staticmethod(densities.categorical)

    def __init__(self, name: str, *, probabilities: Any, **rest: Any) -> None:
        self._set(name=name)
        probabilities = self.read_parameter("probabilities", probabilities, SIMPLEX)
        labels = probabilities.layout.dimensions[-1].labels
        if labels is None:
            labels = get_index_labels(probabilities)
        if labels is not None:
            self._set(support=Support.of(labels))
        super().__init__(name, probabilities=probabilities, **rest)

    @staticmethod
    def build_kernel(y: Expression, probabilities: Expression) -> Expression:
        return take_along_last_axis(build_log(probabilities), y)

    def _infer_levels(self, observed: Any, context: str) -> tuple[Any, ...] | None:
        axis = Axis.from_last_axis(self.arguments["probabilities"])._replace(context=context)
        labels = axis.select_matching(observed).labels
        if labels is not None:
            return tuple(labels)
        levels = infer_levels(observed, axis.size, context)
        if levels is None and self.support.categories is not None:
            return tuple(range(axis.size))  # The data holds positions, despite a pandas index.
        return levels

    def limits(self) -> tuple[Any, Any]:
        return 0, self.arguments["probabilities"].shape[-1] - 1

    @staticmethod
    def sample(rng: Generator, probabilities: Any) -> Any:
        return densities.sample_categorical(rng, probabilities)

    @staticmethod
    def log_cdf(y: float, probabilities: np.ndarray) -> float:
        return densities.log_expit(_compute_log_odds(y, probabilities))

    @staticmethod
    def log_survival(y: float, probabilities: np.ndarray) -> float:
        return densities.log_expit(-_compute_log_odds(y, probabilities))
