"""`ZeroInflated`: a distribution with an additional point mass at 0."""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.distributions.intervals import subtract_logs
from gibbskit.distributions.row_functions import Function
from gibbskit.distributions.wrapper import Wrapper, combine_limits
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.expressions.logarithms import build_log, build_log_complement, compute_bounds
from gibbskit.support import PROBABILITY

MAX_REJECTIONS, MAX_SEARCH_STEPS = 1000, 10**7


class ZeroInflated(Wrapper):
    """`zero_probability` is that of a structural zero. With `is_hurdle`, all zeros are."""

    def __init__(self, base: Distribution, is_hurdle: bool) -> None:
        super().__init__(base, {"zero_probability": PROBABILITY})
        self.is_hurdle, support = is_hurdle, base.support
        self.has_point_mass = not support.integer
        if not support.contains(0.0):
            self.support = attrs.evolve(
                support,
                description=f"0 or {support.description}",
                low=min(support.low, 0),
                high=max(support.high, 0),
                open=False,
            )

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        log_zero = build_log(arguments["zero_probability"])
        log_other = build_log_complement(arguments["zero_probability"])
        density = log_other + self._build_base_density(y, arguments)
        if self.support.integer and not self.is_hurdle:
            return where(y == 0, np.logaddexp(log_zero, density), density)
        if self.support.integer:
            at_zero, at_one = (self._build_base_density(Constant(k), arguments) for k in (0, 1))
            density = density - Operation(_compute_log_nonzero_mass, at_zero, at_one)
        return where(y == 0, log_zero, density)

    def _build_base_density(self, y: Expression, arguments: Arguments) -> Expression:
        """-inf outside the base's limits, which are narrower than this distribution's."""
        inner, support = self.select_base_arguments(arguments), self.base.support
        is_valid = self.build_base_validity(y, arguments)
        if is_valid is None or compute_bounds(is_valid)[0] > 0:
            return self.base.build_log_density(y, inner)
        interior = np.clip(1.0 if support.integer else 0.5, support.low, support.high)
        density = self.base.build_log_density(where(is_valid, y, interior), inner)
        return where(is_valid, density, -np.inf)

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        low, high = super().build_limits(arguments)
        return combine_limits(np.minimum, low, 0.0), combine_limits(np.maximum, high, 0.0)

    @property
    def _removes_zeros(self) -> bool:
        return self.is_hurdle and self.support.integer

    @property
    def log_probability(self) -> Function | None:  # type: ignore[override]
        inner = self.base.log_probability
        return inner and _build_probability(inner, self._removes_zeros)

    @property
    def sample(self) -> Function:  # type: ignore[override]
        sample = self.bundle(self.base.sample, "rng")
        if self._removes_zeros:
            sample = _build_nonzero_sampler(sample, self.base.log_row_density, self.support.low < 0)
        return self.unbundle(_build_sampler(sample), "rng")


def _compute_log_nonzero_mass(at_zero: Any, at_one: Any) -> Any:
    """`at_one` is a lower bound, and the limit as a rate underflows."""
    log_mass = np.fmax(np.log(-np.expm1(at_zero)), at_one)
    return log_mass + 0 * log_mass  # NaN, which counts as zero density, if there is no mass.


@functools.cache
def _build_probability(log_probability: Function, removes_zeros: bool) -> Function:
    def sum_nonzero(low: float, high: float, p: Any) -> float:
        negative = log_probability(low, np.minimum(high, -1.0), p)
        return np.logaddexp(negative, log_probability(np.maximum(low, 0.0), high, p))

    def compute_log_probability(low: float, high: float, p: Any) -> float:
        if removes_zeros:
            other = sum_nonzero(low, high, p) - sum_nonzero(-np.inf, np.inf, p)
        else:
            other = log_probability(low, high, p)
        zero = np.log(p.zero_probability) if low < 0 <= high else -np.inf
        return np.logaddexp(zero, np.log1p(-p.zero_probability) + other)

    return compute_log_probability


@functools.cache
def _build_sampler(sample_base: Function) -> Function:
    def sample(rng: Generator, p: Any) -> float:
        return 0.0 if rng.random() < p.zero_probability else 1.0 * sample_base(rng, p)

    return sample


@functools.cache
def _build_nonzero_sampler(sample: Function, log_density: Function, is_signed: bool) -> Function:
    def sample_nonzero(rng: Generator, p: Any) -> float:
        for _ in range(MAX_REJECTIONS):
            draw = 1.0 * sample(rng, p)
            if draw != 0:
                return draw
        # Nearly all mass is at 0. Rounding can leave a remainder, so the search is bounded.
        log_mass, remainder = subtract_logs(0.0, log_density(0.0, p)), rng.random()
        for k in range(2, MAX_SEARCH_STEPS if log_mass > -np.inf else 0):
            y = (k // 2) * (1.0 - 2 * (k % 2)) if is_signed else k - 1.0
            remainder -= np.exp(log_density(y, p) - log_mass)
            if not remainder > 1e-9:
                return y
        return 1.0

    return sample_nonzero
