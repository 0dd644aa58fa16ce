"""A discrete unknown that selects between parameters, against exact marginal likelihoods."""

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.kernels import selector_jump, tempering_rule
from tests.monte_carlo import assert_mean


@pytest.fixture(autouse=True)
def disable_tempering(monkeypatch):
    """It would mix these small models even if the jump failed to."""
    monkeypatch.setattr(tempering_rule, "MAX_ENTRY_COUNT", 0)


def build_rate_model():
    """Returns the model, the selector and its exact mean. No chain of single updates moves it."""
    shapes, rates, y = np.array([1.0, 0.3]), np.array([10.0, 9.97]), [50] * 4
    index = gk.Bernoulli("index", probability=0.95)
    selected = gk.Gamma("rates", shape=shapes, rate=rates)[index]
    log_marginals = (
        shapes * np.log(rates)
        - special.gammaln(shapes)
        + special.gammaln(shapes + sum(y))
        - (shapes + sum(y)) * np.log(rates + len(y))
    )
    expected = special.softmax(log_marginals + np.log([0.05, 0.95]))[1]
    return gk.Model(gk.Poisson("y", rate=selected, observed=y)), index, expected


def test_index_of_rates_has_its_exact_probability():
    model, index, expected = build_rate_model()
    assert_mean(model.sample(rng=1)[index], expected)


@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_index_is_constant_in_each_chain_without_the_jump(monkeypatch):
    monkeypatch.setattr(selector_jump, "MAX_PARAMETER_COUNT", 0)
    model, index, _ = build_rate_model()
    assert not np.ptp(model.sample(rng=1)[index], axis=1).any()


def test_inclusion_indicator_of_a_vague_mean_has_its_exact_probability():
    y, prior_sd = np.array([2.9, 2.2, 3.4, 2.5]), 1e6
    included = gk.Bernoulli("included", probability=0.5)
    mean = 1 + gk.Normal("mean", mean=-1, sd=prior_sd)  # The shift excludes `SpikeAndSlab`.
    fit = gk.Model(gk.Normal("y", mean=included * mean, sd=1, observed=y)).sample(rng=1)
    log_marginals = stats.norm.logpdf(y.mean(), 0, np.hypot(0.5, [0, prior_sd]))
    assert_mean(fit[included], special.softmax(log_marginals)[1])
