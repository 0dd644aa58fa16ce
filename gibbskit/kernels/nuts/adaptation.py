"""Warm-up for NUTS: the step size, the metric, and how far each entry is centred."""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.gradients.density import DensityTape
from gibbskit.kernels.nuts.metric import Metric
from gibbskit.numerics.linalg import copy_vector
from gibbskit.state import State

MIN_WARMUP = 20
"""A shorter warm-up adapts nothing."""
MAX_WINDOW, MAX_WINDOW_ENTRIES = 400, 2**17
TARGET_ACCEPTANCE, MAX_TARGET_ACCEPTANCE = 0.8, 0.97
MAX_FAILURE_RATE, MAX_USEFUL_STEP_COUNT = 0.02, 255
# Fractions of warm-up.
CENTRING_TIMES, LAST_FIT_TIME = (0.1, 0.25), 0.75
MEAN_LOG_ABS_NORMAL = -0.635
LOG_STEP, TARGET, AGE, LOG_STEP_SUM, SUM_COUNT, WINDOW_COUNT, FAILURE_COUNT = range(7)
LOG_SCORE, LOG_SCALE, SQUARED_LOG_SCALE = range(3)


def plan_windows(warmup: int, has_centring: bool, capacity: int) -> np.ndarray:
    """Rows: first sweep, last sweep, stride, and whether centring is updated after the window.

    Windows start short and grow, and do so again after centring has changed the coordinates.
    """
    times = (*(CENTRING_TIMES if has_centring else ()), LAST_FIT_TIME)
    windows, start = [(-1, -1, 1, 0)], 0
    for time in times if warmup >= MIN_WARMUP else ():
        stop, length = int(time * warmup), 4.0
        while start < stop:
            end = start + int(length) if start + 2.2 * length < stop else stop
            stride = -(start - end) // capacity + 1
            windows.append((start, end - 1, stride, end == stop and time != LAST_FIT_TIME))
            start, length = end, length * 1.5
    return np.array(windows, np.int64)


@attrs.frozen(eq=False)
class Adaptation(PassedByReference):
    metric: Metric
    windows: np.ndarray
    tuning: np.ndarray
    draws: np.ndarray
    gradients: np.ndarray
    centring_weights: np.ndarray
    centring_sums: np.ndarray
    min_ratios: np.ndarray
    """By coordinate: the precision of the data, relative to the prior, at which centring starts."""

    @classmethod
    def allocate(
        cls, state: State, name: str, tape: DensityTape, has_local_scale: np.ndarray
    ) -> "Adaptation":
        """A scale of one entry can collapse at any time, and a centred entry then has a funnel."""
        size, warmup = len(tape.point), int(state.clock[1])
        capacity = min(max(MAX_WINDOW_ENTRIES // max(size, 1), 16), MAX_WINDOW, warmup // 2 + 1)
        return cls(
            Metric.allocate(state, name, size),
            plan_windows(warmup, len(tape.uncentred) > 0, capacity),
            state.memory(f"{name} tuning", [np.log(0.25), TARGET_ACCEPTANCE, 0, 0, 0, 0, 0]),
            state.memory(f"{name} draws", np.zeros((capacity, size))),
            state.memory(f"{name} gradients", np.zeros((capacity, size))),
            state.memory(f"{name} centring weights", np.zeros(size)),
            state.memory(f"{name} centring sums", np.zeros((len(tape.uncentred), 3))),
            np.where(has_local_scale, 100.0, 0.5),
        )

    def initialize_scales(self, gradient: np.ndarray) -> None:
        for j in range(len(gradient)):
            self.metric.scales[j] = 1 / np.sqrt(1 + abs(gradient[j]))

    def needs_slice_steps(self) -> bool:
        """Whether trajectories often diverged, or were very long, at the end of warm-up."""
        return self.tuning[FAILURE_COUNT] > max(MAX_FAILURE_RATE * self.tuning[SUM_COUNT], 2.0)

    def update_step_size(
        self, acceptance: float, step_count: int, has_diverged: bool, state: State
    ) -> None:
        """Stochastic approximation. The last sweep of warm-up fixes an average of its iterates."""
        tuning, progress = self.tuning, (state.sweep + 1) / state.clock[1]
        if has_diverged and progress > 0.4:
            tuning[TARGET] += 0.15 * (MAX_TARGET_ACCEPTANCE - tuning[TARGET])
        tuning[AGE] += 1
        change = (acceptance - tuning[TARGET]) * 2 / np.sqrt(tuning[AGE] + 4 + 50 * progress)
        if progress < LAST_FIT_TIME and tuning[AGE] < 10 and not 0.01 < acceptance < 0.99:
            change = 0.5 if acceptance > 0.5 else -1.5  # It may be wrong by orders of magnitude.
        tuning[LOG_STEP] = min(tuning[LOG_STEP] + change, 3.0)
        if progress > LAST_FIT_TIME + 0.05:
            tuning[LOG_STEP_SUM] += tuning[LOG_STEP]
            tuning[SUM_COUNT] += 1
            tuning[FAILURE_COUNT] += has_diverged or step_count > MAX_USEFUL_STEP_COUNT
        if progress == 1:
            tuning[LOG_STEP] = tuning[LOG_STEP_SUM] / tuning[SUM_COUNT]

    def record_draw(
        self, x: np.ndarray, gradient: np.ndarray, tape: DensityTape, sweep: int, rng: Generator
    ) -> None:
        """`tape` must have written `x` last."""
        window = self.windows[0]
        for k in range(len(self.windows)):
            window = self.windows[k] if self.windows[k, 0] <= sweep else window
        if sweep - window[0] < window[2]:  # The previous window's last sweep may have been skipped.
            self.tuning[WINDOW_COUNT] = 0
        if sweep > window[1] or (window[1] - sweep) % window[2]:
            return
        count = min(int(self.tuning[WINDOW_COUNT]) + 1, len(self.draws))
        copy_vector(x, self.draws[count - 1])
        copy_vector(gradient, self.gradients[count - 1])
        self.tuning[WINDOW_COUNT] = count if sweep < window[1] else 0
        for k in range(len(tape.uncentred) if window[3] else 0):
            j, sums = tape.uncentred[k], self.centring_sums[k]
            log_scale = tape.log_scales[j]
            sums[LOG_SCORE] += np.log(abs(gradient[j]) + 1e-300)
            sums[LOG_SCALE] += log_scale
            sums[SQUARED_LOG_SCALE] += log_scale * log_scale
        if sweep == window[1]:
            self.metric.fit(self.draws[:count], self.gradients[:count], rng)
            self.tuning[AGE] = 0
            if window[3]:
                self._update_centring(tape.uncentred, count)

    def _update_centring(self, uncentred: np.ndarray, count: int) -> None:
        """The weight is the data's share of an entry's precision, at a small prior scale.

        The squared gradient estimates that precision.
        """
        self.metric.rank[0] = 0
        for k in range(len(uncentred)):
            j, sums = uncentred[k], self.centring_sums[k]
            log_scale, previous = sums[LOG_SCALE] / count, self.centring_weights[j]
            spread = np.sqrt(abs(sums[SQUARED_LOG_SCALE] / count - log_scale * log_scale))
            log_score = sums[LOG_SCORE] / count + previous * log_scale - MEAN_LOG_ABS_NORMAL
            ratio = (np.exp(min(2 * log_score, 50.0)) - 1) * np.exp(-3 * spread)
            self.centring_weights[j] = weight = (
                ratio / (1 + ratio) if ratio > self.min_ratios[j] else 0.0
            )
            self.metric.scales[j] *= np.exp((weight - previous) * log_scale)
            sums[LOG_SCORE] = sums[LOG_SCALE] = sums[SQUARED_LOG_SCALE] = 0.0
