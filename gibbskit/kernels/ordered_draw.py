"""Updates an entry of an ordered vector, given its conjugate posterior without the ordering."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, pack, unpack

MAX_ATTEMPT_COUNT = 8


@attrs.frozen(eq=False)
class OrderedDraw(PassedByReference):
    """Rejection sampling. If that fails, which does not depend on the entry's own value, it takes
    a slice step by shrinkage (Neal 2003)."""

    start: int
    """The state index of the first free entry."""
    length: int
    low: float
    high: float

    def evaluate_at(self, values: np.ndarray, i: int, posterior: Any, rng: Generator) -> None:
        position = self.start + i
        low = values[position - 1] if i % self.length else self.low
        high = values[position + 1] if (i + 1) % self.length else self.high
        x = values[position]
        for _ in range(MAX_ATTEMPT_COUNT):
            theta = posterior.sample_parameters(rng)
            pack(theta, values, position)
            if low <= values[position] <= high:
                return
        width = 4 * np.maximum(low - values[position], values[position] - high)
        left = x - width * rng.random()
        low, high, values[position] = np.maximum(low, left), np.minimum(high, left + width), x
        level = posterior.log_prior(unpack(theta, values, position)) - rng.standard_exponential()
        while True:
            values[position] = proposal = low + (high - low) * rng.random()
            if proposal == x or posterior.log_prior(unpack(theta, values, position)) >= level:
                return
            low, high = (proposal, high) if proposal < x else (low, proposal)
