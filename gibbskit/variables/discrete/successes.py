"""Numbers of successes in a given number of trials."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from gibbskit import densities
from gibbskit.data.screening import infer_levels
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.expressions.logarithms import build_log, build_log_complement
from gibbskit.numerics import counts, incomplete, tails
from gibbskit.support import (
    BINARY,
    COUNT,
    POSITIVE,
    PROBABILITY,
)
from gibbskit.variables.variable import Variable


def _compute_binomial_tails(y: float, trials: float, probability: float) -> tuple[float, float]:
    if y >= trials:
        return 0.0, -np.inf
    failure_logit = np.log1p(-probability) - np.log(probability)
    return incomplete.log_beta_tails(trials - y, y + 1, failure_logit)


def _compute_beta_binomial_log_odds(y: float, trials: float, a: float, b: float) -> float:
    return np.inf if y >= trials else tails.compute_urn_log_odds(y, trials, a, b)


def _compute_hypergeometric_log_odds(y: float, ngood: float, nbad: float, nsample: float) -> float:
    if y >= nsample or y >= ngood:
        return np.inf
    return -np.inf if y < nsample - nbad else tails.compute_urn_log_odds(y, nsample, -ngood, -nbad)


def _compute_hypergeometric_log_density(y: Any, ngood: Any, nbad: Any, nsample: Any) -> Any:
    good, bad = (
        counts.log_falling_factorial(ngood, y),
        counts.log_falling_factorial(nbad, nsample - y),
    )
    total = counts.log_falling_factorial(ngood + nbad, nsample)
    return densities.log_binomial_coefficient(y, nsample) + good + bad - total


class Binomial(Variable):
    """Successes in `trials`, each with this `probability`."""

    parameters: ClassVar = {"trials": COUNT, "probability": PROBABILITY}
    support = COUNT
    vectorised = True
    log_density = staticmethod(densities.binomial)

    @staticmethod
    def build_kernel(y: Expression, trials: Expression, probability: Expression) -> Expression:
        successes = Operation(densities.weight_log, y, build_log(probability))
        failures = Operation(densities.weight_log, trials - y, build_log_complement(probability))
        return successes + failures

    @staticmethod
    def build_base_measure(y: Expression, trials: Expression, **_: Expression) -> Expression:
        return Operation(densities.log_binomial_coefficient, y, trials)

    def limits(self) -> tuple[Any, Any]:
        return 0, self.arguments["trials"]

    @staticmethod
    def sample(rng: Generator, trials: Any, probability: Any) -> Any:
        return rng.binomial(np.int64(trials), probability)

    @staticmethod
    def log_cdf(y: float, trials: float, probability: float) -> float:
        return _compute_binomial_tails(y, trials, probability)[0]

    @staticmethod
    def log_survival(y: float, trials: float, probability: float) -> float:
        return _compute_binomial_tails(y, trials, probability)[1]


class Bernoulli(Variable):
    """1 with this `probability`, else 0.

    `observed` may hold two labels. The second in `categories` is 1: "yes" if the other is "no",
    and otherwise the later in a categorical dtype, or in alphabetical order.
    """

    parameters: ClassVar = {"probability": PROBABILITY}
    support = BINARY
    vectorised = True

    def _infer_levels(self, observed: Any, context: str) -> tuple[Any, ...] | None:
        return infer_levels(observed, 2, context)

    @staticmethod
    def log_density(y: Any, probability: Any) -> Any:
        return np.log(y * probability + (1 - y) * (1 - probability))

    @staticmethod
    def build_kernel(y: Expression, probability: Expression) -> Expression:
        if probability.function is expit:  # One evaluation, and no branch on `y`.
            return Operation(densities.log_expit, (2 * y - 1) * probability.operands[0])
        return where(y, build_log(probability), build_log_complement(probability))

    @staticmethod
    def sample(rng: Generator, probability: Any) -> Any:
        return rng.binomial(1, probability)

    @staticmethod
    def log_cdf(y: float, probability: float) -> float:
        return np.log1p(-probability) if y < 1 else 0.0

    @staticmethod
    def log_survival(y: float, probability: float) -> float:
        return np.log(probability) if y < 1 else -np.inf


class BetaBinomial(Variable):
    """Successes in `trials`, whose shared probability is Beta(`a`, `b`) and is integrated out."""

    parameters: ClassVar = {"trials": COUNT, "a": POSITIVE, "b": POSITIVE}
    support = COUNT
    vectorised = True

    def limits(self) -> tuple[Any, Any]:
        return 0, self.arguments["trials"]

    @staticmethod
    def log_density(y: Any, trials: Any, a: Any, b: Any) -> Any:
        kernel = counts.beta_binomial_kernel_from_logs(y, trials, np.log(a), np.log(b))
        return kernel + densities.log_binomial_coefficient(y, trials)

    @staticmethod
    def build_kernel(y: Expression, trials: Expression, a: Expression, b: Expression) -> Expression:
        logs = build_log(a), build_log(b)
        return Operation(counts.beta_binomial_kernel_from_logs, y, trials, *logs)

    @staticmethod
    def build_base_measure(y: Expression, trials: Expression, **_: Expression) -> Expression:
        return Operation(densities.log_binomial_coefficient, y, trials)

    @staticmethod
    def sample(rng: Generator, trials: Any, a: Any, b: Any) -> Any:
        return rng.binomial(np.int64(trials), rng.beta(a, b))

    @staticmethod
    def log_cdf(y: float, trials: float, a: float, b: float) -> float:
        return densities.log_expit(_compute_beta_binomial_log_odds(y, trials, a, b))

    @staticmethod
    def log_survival(y: float, trials: float, a: float, b: float) -> float:
        return densities.log_expit(-_compute_beta_binomial_log_odds(y, trials, a, b))


class Hypergeometric(Variable):
    """The good items among `nsample`, drawn without replacement from `ngood` and `nbad` items."""

    parameters: ClassVar = {"ngood": COUNT, "nbad": COUNT, "nsample": COUNT}
    support = COUNT

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        remainder = self.arguments["ngood"] + self.arguments["nbad"] - self.arguments["nsample"]
        self.read_parameter("ngood + nbad - nsample", remainder, COUNT)

    def limits(self) -> tuple[Any, Any]:
        ngood, nbad, nsample = (self.arguments[key] for key in ("ngood", "nbad", "nsample"))
        return Operation(np.maximum, nsample - nbad, 0), Operation(np.minimum, nsample, ngood)

    @staticmethod
    def log_density(y: Any, ngood: Any, nbad: Any, nsample: Any) -> Any:
        return _compute_hypergeometric_log_density(y, ngood, nbad, nsample)

    @staticmethod
    def build_kernel(y: Expression, **arguments: Expression) -> Expression:
        ngood, nbad, nsample = (arguments[key] for key in ("ngood", "nbad", "nsample"))
        return Operation(_compute_hypergeometric_log_density, y, ngood, nbad, nsample)

    @staticmethod
    def sample(rng: Generator, ngood: float, nbad: float, nsample: float) -> float:
        """Bisects a random permutation of the items, so that the cost is logarithmic."""
        if nsample > ngood + nbad:
            raise ValueError("nsample of a Hypergeometric exceeds ngood + nbad.")
        good, bad, remaining, count = int(ngood), int(nbad), int(nsample), 0
        while 0 < remaining < good + bad:
            first_good, first_bad = rng.binomial(good, 0.5), rng.binomial(bad, 0.5)
            if first_good + first_bad > remaining:
                good, bad = first_good, first_bad
            else:
                count, remaining = count + first_good, remaining - first_good - first_bad
                good, bad = good - first_good, bad - first_bad
        return count + min(good, remaining)

    @staticmethod
    def log_cdf(y: float, ngood: float, nbad: float, nsample: float) -> float:
        return densities.log_expit(_compute_hypergeometric_log_odds(y, ngood, nbad, nsample))

    @staticmethod
    def log_survival(y: float, ngood: float, nbad: float, nsample: float) -> float:
        return densities.log_expit(-_compute_hypergeometric_log_odds(y, ngood, nbad, nsample))
