"""`Truncated`: a distribution restricted to an interval, and normalised."""

import functools
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.distributions.row_functions import Function
from gibbskit.distributions.wrapper import Wrapper, as_limit_node, combine_limits
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.support import EXTENDED_REAL

MAX_REJECTIONS = 20
MAX_FLOAT, MIN_FLOAT = 1e308, 1e-308


class Truncated(Wrapper):
    """Both bounds are included. For an integer support they are whole numbers."""

    def __init__(self, base: Distribution) -> None:
        super().__init__(base, dict.fromkeys(("truncate_low", "truncate_high"), EXTENDED_REAL))
        self.takes_logs = base.takes_logs

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        inner, (low, high) = self.select_base_arguments(arguments), self.build_limits(arguments)
        log_mass = self.base.build_log_probability(as_limit_node(low), as_limit_node(high), inner)
        if self.support.integer and self.base.takes_logs and np.isfinite(self.support.low):
            # If a rate underflows, the least value holds all mass, and its density is still exact.
            least = self.base.build_log_density(as_limit_node(low), inner)
            log_mass = Operation(np.fmax, log_mass, least)
        density = self.base.build_log_density(y, inner, omit_data_terms=omit_data_terms)
        return density + Operation(_invert_log_mass, log_mass)

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        low, high = super().build_limits(arguments)
        return (
            combine_limits(np.maximum, low, arguments["truncate_low"]),
            combine_limits(np.minimum, high, arguments["truncate_high"]),
        )

    def can_underflow(self, arguments: Arguments) -> bool:
        return self.base.can_underflow(self.select_base_arguments(arguments))

    @property
    def log_probability(self) -> Function:  # type: ignore[override]
        return _build_probability(self.base.log_probability, self.support.integer)

    @property
    def log_row_density(self) -> Function:  # type: ignore[override]
        return _build_density(
            self.base.log_row_density, self.base.log_probability, self.support.integer
        )

    def _build_sampler(self, sampler: Function | None, leading: str, is_pair: bool = False) -> Any:
        if sampler is None:
            return None
        invert = _build_inversion(self.base.log_probability, self.support.integer)
        return self.unbundle(
            _build_rejection(self.bundle(sampler, leading), invert, is_pair), leading
        )

    @property
    def sample(self) -> Function:  # type: ignore[override]
        return self._build_sampler(self.base.sample, "rng")

    @property
    def sample_initial(self) -> Function | None:  # type: ignore[override]
        return self._build_sampler(self.base.sample_initial, "rng, spread")

    @property
    def sample_corrected(self) -> Function | None:  # type: ignore[override]
        return self._build_sampler(self.base.sample_corrected, "rng", is_pair=True)


def _invert_log_mass(log_mass: Any) -> Any:
    """-`log_mass`, but NaN, which counts as zero density, for an interval without mass."""
    return 0 * log_mass - log_mass


@functools.cache
def _build_probability(log_probability: Function, is_integer: bool) -> Function:
    def compute_log_probability(low: float, high: float, p: Any) -> float:
        bottom, top = p.truncate_low - is_integer, p.truncate_high
        part = log_probability(np.maximum(low, bottom), np.minimum(high, top), p)
        return part - log_probability(bottom, top, p)

    return compute_log_probability


@functools.cache
def _build_density(log_density: Function, log_probability: Function, is_integer: bool) -> Function:
    def compute_log_density(y: float, p: Any) -> float:
        if not p.truncate_low <= y <= p.truncate_high:
            return -np.inf
        return log_density(y, p) - log_probability(p.truncate_low - is_integer, p.truncate_high, p)

    return compute_log_density


@functools.cache
def _build_rejection(propose: Function, invert: Function, is_pair: bool) -> Function:
    def sample(rng: Generator, *arguments: Any) -> float:
        p = arguments[-1]
        for _ in range(MAX_REJECTIONS):
            y = 1.0 * propose(rng, *arguments)
            if p.truncate_low <= y <= p.truncate_high:
                return y
        return invert(rng, p)

    def sample_pair(rng: Generator, p: Any) -> tuple[float, float]:
        for _ in range(MAX_REJECTIONS):
            y, correction = propose(rng, p)
            if p.truncate_low <= y <= p.truncate_high:
                return y, correction
        return invert(rng, p), 0.0

    return sample_pair if is_pair else sample


@functools.cache
def _build_inversion(log_probability: Function, is_integer: bool) -> Function:
    def sample_by_bisection(rng: Generator, p: Any) -> float:
        bottom = p.truncate_low - is_integer
        level = log_probability(bottom, p.truncate_high, p) - rng.standard_exponential()
        if not level > -np.inf:
            raise FloatingPointError("The interval in truncate has zero probability.")
        low, high = np.maximum(bottom, -MAX_FLOAT), np.minimum(p.truncate_high, MAX_FLOAT)
        while True:
            middle = _find_midpoint(low, high)
            middle = np.maximum(np.floor(middle), low + 1) if is_integer else middle
            if not low < middle < high:
                return high
            low, high = (
                (low, middle) if log_probability(bottom, middle, p) >= level else (middle, high)
            )

    return sample_by_bisection


def _find_midpoint(low: float, high: float) -> float:
    """Bisects the sign, then the exponent, then the mantissa: about 65 steps for any range."""
    if low < 0 < high:
        return 0.0
    near, far = (low, high) if high > 0 else (high, low)
    if abs(far) > 4 * (abs(near) + MIN_FLOAT):
        return np.copysign(np.sqrt(abs(near) + MIN_FLOAT) * np.sqrt(abs(far)), far)
    return low + (high - low) / 2
