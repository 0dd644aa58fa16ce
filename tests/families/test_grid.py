"""The grid step that `from_data` estimates."""

import numpy as np
import pytest

from gibbskit.families.grid import estimate_step


def sample_rounded(rng, step, rounded_fraction=1.0, fine_step=1e-12, size=1000):
    y = rng.normal(50, 4 * step, size)
    steps = np.where(rng.random(size) < rounded_fraction, step, fine_step)
    return np.round(y / steps) * steps


def sample_modes(rng, sd, spacing):
    return rng.normal(0, sd, 1000) + spacing * rng.integers(5, size=1000)


CASES = {
    "tenths": (lambda rng: sample_rounded(rng, 0.1), 0.1),
    "quarters": (lambda rng: sample_rounded(rng, 0.25, size=30), 0.25),
    "fives": (lambda rng: sample_rounded(rng, 5, size=100_000), 5),
    "most on the grid": (lambda rng: sample_rounded(rng, 1, rounded_fraction=0.7, size=200), 1),
    "a third on the grid": (lambda rng: sample_rounded(rng, 1, rounded_fraction=0.33), 1),
    "heaped on fives": (lambda rng: sample_rounded(rng, 5, rounded_fraction=0.6, fine_step=1), 5),
    "converted": (lambda rng: sample_rounded(rng, 1) * 2.54, 2.54),
    "converted and rounded": (lambda rng: np.round(sample_rounded(rng, 1) * 2.54), 2.54),
    "differences": (lambda rng: sample_rounded(rng, 0.1) - sample_rounded(rng, 0.1), 0.1),
    "ratings and an imputed mean": (lambda rng: np.r_[rng.integers(5, size=200), [2.1] * 9], 1),
    "narrow modes": (lambda rng: np.round(sample_modes(rng, 0.4, 10)), 1),
    "continuous": (lambda rng: rng.normal(size=1000), 0),
    "continuous and far apart": (lambda rng: sample_modes(rng, 1, 1e6), 0),
    "floor and ceiling": (lambda rng: np.clip(rng.normal(size=1000), -0.3, 0.5), 0),
    "constant": (lambda rng: np.ones(10), 0),
}


@pytest.mark.parametrize(("sample", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("seed", range(3))
def test_step_is_estimated_in_any_units_and_order(sample, expected, seed):
    y = sample(np.random.default_rng(seed))
    step = estimate_step(y)
    assert step == pytest.approx(expected, rel=0.05)
    transformed = np.r_[np.nan, y[::-1] * 3e-5 + 0.7]
    assert estimate_step(transformed) == pytest.approx(3e-5 * step, rel=1e-3)
