"""Forward filtering and backward sampling of a hidden Markov chain (Chib 1996).

`log_emissions` has the axes (state, time), and NaN in it counts as -inf. Each function works on
the time points from `start` to `stop`, so that one array can hold many series.
"""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference, exp_vectorized, multiply_add
from gibbskit.densities import sample_categorical, sample_log_weights
from gibbskit.numerics.transforms import sum_logs_except

MIN_SCALED_PROBABILITY = 1e-90
"""While every predicted probability is above this, the mass lost to underflow is negligible."""
MIN_UNSCALED_TOTAL = 1e-30
CHUNK_LENGTH = 256
MAX_UNROLLED_STATE_COUNT = 8


@attrs.frozen(eq=False)
class ForwardFilter(PassedByReference):
    """Scratch arrays for one sampler chain. Nothing in them persists between calls."""

    states: Any
    """Only its length is used. A tuple's is a compile-time constant, which unrolls the loops."""
    filtered: np.ndarray
    """By time and state: the filtered weights, or their logarithms."""
    incoming: np.ndarray
    """The transposed transition matrix."""
    emissions: np.ndarray
    """By state and time within a chunk, relative to `maxima`."""
    maxima: np.ndarray

    @classmethod
    def allocate(cls, state_count: int, max_length: int) -> "ForwardFilter":
        is_unrolled = state_count <= MAX_UNROLLED_STATE_COUNT
        return cls(
            (0,) * state_count if is_unrolled else np.zeros(state_count),
            np.zeros((max_length, state_count)),
            np.zeros((state_count, state_count)),
            np.zeros((state_count, CHUNK_LENGTH)),
            np.zeros(CHUNK_LENGTH),
        )

    def sample_path(
        self,
        rng: Generator,
        log_initial: np.ndarray,
        log_transition: np.ndarray,
        log_emissions: np.ndarray,
        start: int,
        path: np.ndarray,
    ) -> bool:
        """Set `path` to a draw of the states from time `start`. False if no path is possible."""
        stop = start + len(path)
        if self._filter_scaled(log_initial, log_transition, log_emissions, start, stop):
            self._sample_scaled(rng, path)
            return True
        filtered = self.filtered[: len(path)]
        if not np.isfinite(
            filter_logs(log_initial, log_transition, log_emissions, start, filtered)
        ):
            return False
        sample_from_logs(rng, filtered, log_transition, -1, path)
        return True

    def _filter_scaled(
        self,
        log_initial: np.ndarray,
        log_transition: np.ndarray,
        log_emissions: np.ndarray,
        start: int,
        stop: int,
    ) -> bool:
        """False if underflow could matter. A row is normalized only when its total is small."""
        count, filtered, incoming = len(self.states), self.filtered, self.incoming
        emissions, largest, total = self.emissions, -np.inf, 0.0
        for j in range(count):
            filtered[0, j] = log_initial[j] + log_emissions[j, start]
            largest = filtered[0, j] if filtered[0, j] > largest else largest
            for k in range(count):
                incoming[j, k] = np.exp(log_transition[k, j])
        for j in range(count):
            filtered[0, j] = exp_vectorized(filtered[0, j] - largest)
            total += filtered[0, j]
        for offset in range(1, stop - start, CHUNK_LENGTH):
            length, is_accurate = min(CHUNK_LENGTH, stop - start - offset), True
            self._exponentiate_chunk(log_emissions, start + offset, length)
            for i in range(length):
                t, column = np.uint64(offset + i), np.uint64(i)
                previous, bound, total = (
                    np.uint64(offset + i - 1),
                    MIN_SCALED_PROBABILITY * total,
                    0.0,
                )
                for j in range(count):
                    predicted = 0.0
                    for k in range(count):
                        predicted = multiply_add(incoming[j, k], filtered[previous, k], predicted)
                    is_accurate &= predicted > bound
                    filtered[t, j] = weight = predicted * emissions[j, column]
                    total += weight
                if total < MIN_UNSCALED_TOTAL:
                    for j in range(count):
                        filtered[t, j] /= total
                    total /= total  # NaN if it is 0.
            if not is_accurate:
                return False
        return 0 < total < np.inf

    def _exponentiate_chunk(self, log_emissions: np.ndarray, start: int, length: int) -> None:
        maxima = self.maxima[:length]
        for i in range(len(maxima)):
            maxima[i] = -np.inf
        for j in range(len(log_emissions)):
            logs = log_emissions[j, start : start + length]
            for i in range(len(logs)):
                maxima[i] = np.fmax(maxima[i], logs[i])
        for j in range(len(log_emissions)):
            logs, out = log_emissions[j, start : start + length], self.emissions[j]
            for i in range(len(logs)):
                out[i] = exp_vectorized(logs[i] - maxima[i])

    def _sample_scaled(self, rng: Generator, path: np.ndarray) -> None:
        count, last = len(self.states), len(path) - 1
        path[last] = choice = sample_categorical(rng, self.filtered[last])
        state = np.uint64(choice)
        for i in range(last):
            t, total = np.uint64(last - 1 - i), 0.0
            for k in range(count):
                total += self.filtered[t, k] * self.incoming[state, k]
            # Most chains keep their state, and a predicted branch lets successive steps overlap.
            excess = rng.random() * total - self.filtered[t, state] * self.incoming[state, state]
            if excess >= 0:
                following = state
                for k in range(count):
                    weight = self.filtered[t, k] * self.incoming[following, k] * (k != following)
                    state = np.uint64(k) if (excess >= 0) & (weight > 0) else state
                    excess -= weight
            path[t] = state


def filter_logs(
    log_initial: np.ndarray,
    log_transition: np.ndarray,
    log_emissions: np.ndarray,
    start: int,
    filtered: np.ndarray,
) -> float:
    """Fill `filtered` with log weights by time and state, and return the log likelihood."""
    count, log_likelihood = len(log_initial), 0.0
    terms = np.empty(count)
    for t in range(len(filtered)):
        largest = -np.inf
        for j in range(count):
            weight = log_emissions[j, start + t]
            if t == 0:
                weight += log_initial[j]
            elif weight > -np.inf:
                for k in range(count):
                    terms[k] = filtered[t - 1, k] + log_transition[k, j]
                weight += _sum_logs(terms)
            filtered[t, j] = weight if weight > -np.inf else -np.inf
            largest = weight if weight > largest else largest
        if not -np.inf < largest < np.inf:
            return largest
        for j in range(count):
            filtered[t, j] -= largest
        log_likelihood += largest
    return log_likelihood + sum_logs_except(filtered[len(filtered) - 1], -1)


def _sum_logs(logs: np.ndarray) -> float:
    """It skips negligible terms, which are most of them under a sparse transition matrix."""
    index, excess = 0, 0.0
    for j in range(len(logs)):
        index = j if logs[j] > logs[index] else index
    for j in range(len(logs)):
        if j != index and logs[j] > logs[index] - 40:
            excess += np.exp(logs[j] - logs[index])
    return logs[index] + np.log(1 + excess) if excess else logs[index]


def sample_from_logs(
    rng: Generator, filtered: np.ndarray, log_transition: np.ndarray, state: int, path: np.ndarray
) -> None:
    """Draw `path`, given the `state` that follows it, or -1. This overwrites `filtered`."""
    for t in range(len(path) - 1, -1, -1):
        for k in range(len(log_transition) if state >= 0 else 0):
            filtered[t, k] += log_transition[k, state]
        path[t] = state = sample_log_weights(rng, filtered[t])
