"""Pólya-Gamma and truncated normal draws against their exact distributions."""

import numpy as np
import pytest
from scipy import stats

from gibbskit.compiler import run_function
from gibbskit.numerics import polya_gamma
from gibbskit.numerics.polya_gamma import sample_polya_gamma
from gibbskit.numerics.truncated_normal import sample_truncated_normal


def fill_polya_gamma(rng, shape, tilt, out):
    for i in range(len(out)):
        out[i] = sample_polya_gamma(rng, shape, tilt)


def fill_truncated_normal(rng, low, high, out):
    for i in range(len(out)):
        out[i] = sample_truncated_normal(rng, low, high)


def draw(fill, first, second, count):
    out = np.empty(count)
    arguments = np.random.default_rng(1), float(first), float(second), out
    run_function(fill, *arguments, operation_count=1e9)
    return out


def compute_log_cosh(x):
    return np.logaddexp(x, -x) - np.log(2)


def assert_polya_gamma(draws, shape, tilt):
    rates = 2 * np.pi**2 * (np.arange(10**5) + 0.5) ** 2 + tilt**2 / 2
    mean = shape * np.tanh(tilt / 2) / (2 * tilt) if tilt else shape / 4
    pairs = [(draws, mean), ((draws - mean) ** 2, shape * np.sum(rates**-2.0))]
    for t in np.array([0.3, 1, 3]) / mean:
        log_ratio = compute_log_cosh(tilt / 2) - compute_log_cosh(np.sqrt(tilt**2 / 4 + t / 2))
        pairs.append((np.exp(-t * draws), np.exp(shape * log_ratio)))
    for values, expected in pairs:
        assert abs(values.mean() - expected) < 4 * stats.sem(values), (values.mean(), expected)


@pytest.mark.parametrize("shape", [0.02, 0.5, 0.97, 1, 3.4])
@pytest.mark.parametrize("tilt", [0, -1, 3.1, 3.2, 12, 3000])
def test_polya_gamma_has_its_moments_and_laplace_transform(shape, tilt):
    assert_polya_gamma(draw(fill_polya_gamma, shape, tilt, 100_000), shape, tilt)


@pytest.mark.slow
@pytest.mark.parametrize("tilt", [0, 2.5, 4])
def test_polya_gamma_is_exact_beyond_its_envelope(tilt):
    """The envelope differs from the density by under 0.1%, so this needs many draws."""
    assert_polya_gamma(draw(fill_polya_gamma, 1, tilt, 10**7), 1, tilt)


def test_polya_gamma_without_its_series_is_detected(monkeypatch):
    monkeypatch.setattr(polya_gamma, "_is_below_series", lambda *arguments: True)
    rng = np.random.default_rng(1)
    with pytest.raises(AssertionError):
        assert_polya_gamma(np.array([sample_polya_gamma(rng, 0.5, 1) for _ in range(5000)]), 0.5, 1)


def test_polya_gamma_handles_extreme_arguments():
    rng = np.random.default_rng(1)
    assert sample_polya_gamma(rng, 0.0, 1.0) == sample_polya_gamma(rng, 2.0, -np.inf) == 0
    assert sample_polya_gamma(rng, 1e-300, 0.0) == 0
    assert sample_polya_gamma(rng, 2.5, 1e100) == pytest.approx(1.25e-100, abs=0, rel=1e-9)
    with pytest.raises(ValueError, match="shape"):
        sample_polya_gamma(rng, 1e9, 1.0)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        *((x, np.inf) for x in (-40, -1, 0, 0.4, 0.6, 5, 1000)),
        *((-np.inf, -38), (-1, 1.5), (-1.5, 2), (0.2, 1.9), (1, 2.1), (-50.02, -50), (50, 50.04)),
    ],
)
def test_truncated_normal_has_its_distribution(low, high):
    draws = draw(fill_truncated_normal, low, high, 20_000)
    sign = 1 if high > -low else -1
    near, far = sorted([sign * low, sign * high])
    log_tails = (stats.norm.logsf(x) - stats.norm.logsf(near) for x in (sign * draws, far))
    uniforms = np.divide(*map(np.expm1, log_tails))
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-4
