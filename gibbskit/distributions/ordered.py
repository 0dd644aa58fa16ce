"""`Ordered`: independent entries, conditional on their being in increasing order."""

import functools
import math
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.compiler import generate_function
from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.distributions.row_functions import Function
from gibbskit.distributions.wrapper import Wrapper
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where

GRID_DRAW_COUNT = 400


class Ordered(Wrapper):
    """Each parameter is a vector. Unless `is_exchangeable`, all of them are constant."""

    def __init__(self, base: Distribution, is_exchangeable: bool) -> None:
        super().__init__(base, {key: support.vector() for key, support in base.parameters.items()})
        self.is_exchangeable, self.support = is_exchangeable, base.support.increasing()

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        arguments = {
            key: x if x.size == y.size else x + Constant.from_array(np.zeros(y.shape))
            for key, x in arguments.items()
        }
        terms = self.base.build_log_density(y, arguments)
        if (is_valid := self.build_base_validity(y, arguments)) is not None:
            terms = where(is_valid, terms, -np.inf)
        log_normalizer = Constant.from_array(self.compute_log_order_probability(y.shape, arguments))
        return terms.reshape(y.shape).sum(axis=-1) - log_normalizer

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        return self.support.low, self.support.high

    def compute_log_order_probability(self, shape: tuple[int, ...], arguments: Arguments) -> Any:
        """For each row, the log probability that independent entries increase."""
        if self.is_exchangeable:
            return -math.lgamma(shape[-1] + 1)
        arrays = [
            np.broadcast_to(x.evaluate({}).reshape(x.shape), shape) for x in arguments.values()
        ]
        table = np.stack(arrays, axis=-2).reshape(-1, len(arrays), shape[-1])
        distinct, inverse = np.unique(table, axis=0, return_inverse=True)
        return np.log([self._integrate_order(x) for x in distinct])[inverse].reshape(shape[:-1])

    def _integrate_order(self, parameters: np.ndarray) -> float:
        """The trapezoidal rule on cells between draws. `parameters` has a column for each entry."""
        entries = [dict(zip(self.parameters, map(Constant, x), strict=True)) for x in parameters.T]
        rng, shape = np.random.default_rng(0), (GRID_DRAW_COUNT,)
        grid = np.unique([self.base.sample_rows(x, {}, rng, shape, ()) for x in entries])  # type: ignore[misc]
        lows, highs = (Constant.from_array(x) for x in (np.r_[-np.inf, grid], np.r_[grid, np.inf]))
        cumulative = np.ones(len(grid) + 2)
        for entry in entries:
            masses = np.exp(self.base.build_log_probability(lows, highs, entry).evaluate({}))
            cumulative = np.r_[0, np.cumsum(masses * (cumulative[:-1] + cumulative[1:]) / 2)]
        return cumulative[-1]

    def _build_sampler(self, sampler: Function, leading: str, sorts: bool) -> Function:
        source = f"def call(p):\n    return len(p.{next(iter(self.parameters))})"
        draw = self.bundle(sampler, leading, index="k")
        return self.unbundle(_build_sampler(draw, generate_function(source, {}), sorts), leading)

    @property
    def sample(self) -> Function:  # type: ignore[override]
        return self._build_sampler(self.base.sample, "rng", self.is_exchangeable)

    @property
    def sample_initial(self) -> Function | None:  # type: ignore[override]
        sampler = self.base.sample_initial if self.is_exchangeable else None
        return sampler and self._build_sampler(sampler, "rng, spread", True)


@functools.cache
def _build_sampler(draw: Function, count_entries: Function, sorts: bool) -> Function:
    def sample(rng: Generator, *arguments: Any) -> np.ndarray:
        out, k = np.empty(count_entries(arguments[-1])), 0
        while k < len(out):
            y, j = 1.0 * draw(rng, *arguments, k), k
            while j and y < out[j - 1]:
                out[j], j = out[j - 1], j - 1
            out[j] = y
            k = k + 1 if sorts or j == k else 0
        return out

    return sample
