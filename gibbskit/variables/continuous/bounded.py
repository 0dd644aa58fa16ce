"""Distributions on an interval or a simplex."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.data.conversion import materialize_iterator
from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.indexing import as_numbers
from gibbskit.expressions.logarithms import build_log, build_log_complement, compute_bounds
from gibbskit.expressions.operations import select
from gibbskit.expressions.zeros import find_structural_zeros
from gibbskit.numerics import incomplete, marginals, simplex, tails, transforms
from gibbskit.support import (
    NON_NEGATIVE,
    OPEN_UNIT,
    POSITIVE,
    REAL,
    SIMPLEX,
)
from gibbskit.variables.continuous.positive import can_be_below
from gibbskit.variables.shapes import read_declared_layout
from gibbskit.variables.variable import Variable


class Uniform(Variable):
    """Uniform from `low` to `high`."""

    parameters: ClassVar = {"low": REAL, "high": REAL}
    vectorised = has_bounded_density = True

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        width = self.arguments["high"] - self.arguments["low"] + self.support.integer
        if not width.unknowns and (width.evaluate({}) <= 0).any():
            raise ValueError(f"{self.title}: low must be below high.")

    def limits(self) -> tuple[Any, Any]:
        return self.arguments["low"], self.arguments["high"]

    @staticmethod
    def log_density(y: Any, low: Any, high: Any) -> Any:
        return -np.log(high - low)

    @staticmethod
    def sample(rng: Generator, low: Any, high: Any) -> Any:
        return rng.uniform(low, high)

    @staticmethod
    def start(rng: Generator, spread: Any, low: Any, high: Any) -> Any:
        """Near 0 if `low < 0 < high`, as with a wide prior on a coefficient."""
        radius = np.where((low < 0) & (high > 0), 2 * spread, np.inf)
        return rng.uniform(np.maximum(low, -radius), np.minimum(high, radius))

    @staticmethod
    def log_cdf(y: float, low: float, high: float) -> float:
        return tails.log_share(y - low, high - y)

    @staticmethod
    def log_survival(y: float, low: float, high: float) -> float:
        return tails.log_share(high - y, y - low)


class Beta(Variable):
    """Beta, with mean `a` / (`a` + `b`)."""

    parameters: ClassVar = {"a": POSITIVE, "b": POSITIVE}
    support = OPEN_UNIT
    vectorised = True
    log_density = staticmethod(densities.beta)
    sample = staticmethod(densities.sample_beta)

    @staticmethod
    def build_kernel(y: Expression, a: Expression, b: Expression) -> Expression:
        logs = build_log(y), build_log_complement(y)
        return Operation(densities.beta_kernel_from_logs, *logs, a, b)

    @staticmethod
    def build_base_measure(y: Expression, **_: Expression) -> Expression:
        return -(build_log(y) + build_log_complement(y))

    @staticmethod
    def can_underflow(a: Expression, b: Expression) -> bool:
        is_unbounded = np.inf in (compute_bounds(a)[1], compute_bounds(b)[1])
        return is_unbounded or can_be_below(a, 0.1) or can_be_below(b, 1)

    @staticmethod
    def sample_corrected(rng: Generator, a: float, b: float) -> tuple[float, float]:
        if 0.1 < a < 1e4 * b and 1 <= b < 1e100:
            return densities.sample_beta(rng, a, b), 0.0
        a, b = np.minimum(a, densities.MAX_SHAPE), np.minimum(b, densities.MAX_SHAPE)
        logit = densities.sample_log_gamma(rng, a) - densities.sample_log_gamma(rng, b)
        return transforms.encode_logit(logit)

    @staticmethod
    def start(rng: Generator, spread: Any, a: Any, b: Any) -> Any:
        return densities.sample_beta(rng, np.maximum(a, 1), np.maximum(b, 1))

    @staticmethod
    def log_cdf(y: float, a: float, b: float) -> float:
        return incomplete.log_beta_tails(a, b, np.log(y) - np.log1p(-y))[0]

    @staticmethod
    def log_survival(y: float, a: float, b: float) -> float:
        return incomplete.log_beta_tails(a, b, np.log(y) - np.log1p(-y))[1]


def _has_positive_entry(y: np.ndarray, **_: Any) -> Any:
    return y.sum(axis=-1) > 0


_WITH_ZEROS = NON_NEGATIVE.vector().where(_has_positive_entry, "in a vector with one above 0")


class Dirichlet(Variable):
    """Probabilities that sum to 1, one for each entry on the last axis of `concentration`.

    `index` labels that axis. With a scalar `concentration`, so does the last of `size` or `coords`.
    Where `concentration` is 0, the probability is exactly 0.
    """

    parameters: ClassVar = {"concentration": POSITIVE.vector()}
    support = SIMPLEX
    log_marginal_density = staticmethod(marginals.dirichlet)
    log_density = staticmethod(simplex.compute_log_density)
    sample = staticmethod(simplex.sample_probabilities)
    sample_corrected = staticmethod(simplex.sample_corrected)

    def __init__(self, name: str, *, concentration: Any, **rest: Any) -> None:
        self._set(name=name)
        node = as_expression(concentration, f"concentration of {self.title}")
        if find_structural_zeros(as_numbers(node), f"concentration of {self.title}").any():
            self._set(parameters={"concentration": _WITH_ZEROS})
        keywords = {key: rest.pop(key, None) for key in ("size", "index", "coords")}
        keywords["index"] = materialize_iterator(keywords["index"])
        declared = read_declared_layout(self.title, **keywords)
        if declared is not None and not node.shape:  # The last declared axis is the event's.
            concentration = node * Constant.from_array(np.ones(declared.shape), declared)
        else:
            rest |= keywords
        super().__init__(name, concentration=concentration, **rest)

    @property
    def structural_zeros(self) -> np.ndarray:
        """A mask of the entries that are always 0."""
        rows = find_structural_zeros(self.arguments["concentration"]).reshape(-1, self.event_size)
        return np.broadcast_to(rows, (self.row_count, self.event_size)).reshape(self.shape)

    @staticmethod
    def build_kernel(y: Expression, concentration: Expression) -> Expression:
        arguments = {"log_y": build_log(y), "concentration": concentration}
        function: Any = densities.dirichlet_kernel_from_logs
        if (is_zero := find_structural_zeros(concentration)).any():
            function, arguments["is_zero"] = (
                simplex.compute_log_kernel,
                Constant.from_array(is_zero),
            )
        return RowCall(function, arguments, dict.fromkeys(arguments, 1))

    @staticmethod
    def build_base_measure(y: Expression, concentration: Expression) -> Expression:
        log_y = build_log(y)
        if (is_zero := find_structural_zeros(concentration)).any():
            mask = Constant.from_array(is_zero.reshape(y.shape if is_zero.size == y.size else -1))
            log_y = Operation(select, mask, 0, log_y)
        return -log_y.sum(axis=-1)

    @staticmethod
    def can_underflow(concentration: Expression) -> bool:
        return can_be_below(concentration, 1)

    @staticmethod
    def start(rng: Generator, spread: Any, concentration: Any) -> Any:
        return simplex.sample_probabilities(rng, np.maximum(concentration, np.sign(concentration)))
