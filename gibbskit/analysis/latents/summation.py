"""Sums an integer latent out of a row's likelihood."""

import attrs
import numpy as np

from gibbskit.analysis.latents.steps import HIGH, LOW, Integrand
from gibbskit.compiler import PassedByReference

MAX_EXHAUSTIVE_COUNT = 2_000
MAX_TERMS_PER_SIDE = 50_000
NEGLIGIBLE_LOG_RATIO, RISING_LOG_RATIO, UNDERFLOW_LOG_RATIO = -14.0, -60.0, -700.0


@attrs.frozen(eq=False)
class Summation(PassedByReference):
    """Sums outward from the posterior draw, to the limits or until the tails are negligible."""

    integrand: Integrand

    def run(self) -> None:
        start = self.integrand.start()
        low, high = self.integrand.registers[LOW], self.integrand.registers[HIGH]
        is_exhaustive = high - low < MAX_EXHAUSTIVE_COUNT
        start_prior, start_likelihood, region = self.integrand.evaluate(start, False)
        log_peak, total = start_prior + start_likelihood, 1.0
        max_likelihood, converged = start_likelihood, True
        for direction in (-1.0, 1.0):
            previous_prior, previous_likelihood, distance = start_prior, start_likelihood, 1
            while low <= start + direction * distance <= high:
                value = start + direction * distance
                log_prior, log_likelihood, _ = self.integrand.evaluate(value, True)
                log_term = log_prior + log_likelihood
                if log_term > log_peak:
                    total, log_peak = total * np.exp(log_peak - log_term) + 1, log_term
                elif log_term > -np.inf:
                    total += np.exp(log_term - log_peak)
                max_likelihood = max(max_likelihood, log_likelihood)
                if not is_exhaustive and -np.inf < log_prior < previous_prior:
                    is_rising = log_likelihood > previous_likelihood
                    log_tail = log_prior + np.log(distance)
                    if is_tail_negligible(log_tail, max_likelihood, log_peak, is_rising):
                        break
                if distance == MAX_TERMS_PER_SIDE:
                    converged &= log_term + np.log(distance) <= log_peak + NEGLIGIBLE_LOG_RATIO
                    break
                if log_prior == -np.inf and not is_exhaustive and distance > MAX_EXHAUSTIVE_COUNT:
                    break
                previous_prior, previous_likelihood = log_prior, log_likelihood
                distance += 1
        self.integrand.finish(log_peak + np.log(total), log_peak, region, converged)


def is_tail_negligible(
    log_prior_mass: float, max_likelihood: float, log_peak: float, is_rising: bool
) -> bool:
    """Whether a prior tail can be dropped. A rising likelihood may pass `max_likelihood` in it."""
    if log_peak == -np.inf:
        return log_prior_mass < UNDERFLOW_LOG_RATIO
    margin = RISING_LOG_RATIO if is_rising else NEGLIGIBLE_LOG_RATIO
    return log_prior_mass + max_likelihood < log_peak + margin
