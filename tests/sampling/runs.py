"""Small models, and comparison of whole runs."""

import attrs
import numpy as np
import pytest

import gibbskit as gk

IGNORE_CONVERGENCE_WARNINGS = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
X = [0.318, 0.516, 0.715, 0.913, 1.062, 1.112, 1.261, 1.459, 1.558, np.nan]
COUNTS = [9, 3, 3, 41, np.nan, 3, 9, 38, 3, 9, 3, 41]


def build_normal(x=X, mean=0):
    mu, tau = gk.Normal("mu", mean=mean, precision=2), gk.Gamma("tau", shape=9, scale=0.5)
    return gk.Normal("x", mean=mu, precision=tau, observed=x)


def build_counts(y=COUNTS, name="y", shape=2):
    return gk.Mixture(name, gk.PoissonGamma(shape=shape, rate=0.1), observed=y)


def build_combined_model():
    return gk.Model(build_normal(), build_counts())


@attrs.frozen
class FailingKernel(gk.Kernel):
    """Draws a standard normal, but fails in one sweep."""

    variable: gk.Variable
    sweep: int

    def step(self, state, rng):
        if state.sweep + 1 == self.sweep:
            raise ZeroDivisionError("injected failure")
        state[self.variable] = rng.normal()


def assert_same_draws(fit, other):
    np.testing.assert_array_equal(fit.flat, other.flat, strict=True)
    assert fit.partitions.keys() == other.partitions.keys()
    for name, partition_draws in fit.partitions.items():
        pairs = zip(
            *(attrs.astuple(x.compact_table()) for x in (partition_draws, other.partitions[name])),
            strict=True,
        )
        for actual, expected in pairs:
            np.testing.assert_array_equal(actual, expected)
