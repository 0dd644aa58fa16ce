import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.kernels.summed_states import _get_marginal
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(3)
STATES = RNG.random(300) < 0.3
COUNTS = RNG.binomial(3, np.where(STATES, 0.7, 0.2))
KNOWN_STATES = np.where(np.arange(300) < 15, STATES, np.nan)


def build_model(key=None):
    states = gk.Bernoulli("state", probability=gk.Beta("share", a=2, b=2), observed=KNOWN_STATES)
    rate = gk.expit(gk.Normal("logit", mean=0, sd=2))
    selected = states if key is None else states[key]
    probability = gk.where(selected, rate, 0.2)
    return gk.Model(gk.Binomial("y", trials=3, probability=probability, observed=COUNTS))


def test_posterior_matches_quadrature():
    model = build_model()
    assert "state summed out" in model.explain()
    share, logit = np.meshgrid(np.arange(0.0025, 1, 0.005), np.arange(-2, 5, 0.02))
    log_weights = stats.beta(2, 2).logpdf(share) + stats.norm(0, 2).logpdf(logit)
    on = [share * stats.binom.pmf(k, 3, special.expit(logit)) for k in range(4)]
    off = [(1 - share) * stats.binom.pmf(k, 3, 0.2) for k in range(4)]
    for count, state in zip(COUNTS, KNOWN_STATES, strict=True):
        log_weights += np.log(on[count] * (state != 0) + off[count] * (state != 1))
    weights, fit, count = special.softmax(log_weights), model.sample(rng=1), COUNTS[-1]
    assert_mean(fit["share"], (weights * share).sum())
    assert_mean(fit["logit"], (weights * logit).sum())
    posterior = on[count] / (on[count] + off[count])
    assert_mean(fit["state"][..., -1] * fit["share"], (weights * posterior * share).sum())


def test_a_state_of_zero_density_does_not_invalidate_the_others():
    states = gk.Bernoulli("state", probability=gk.Beta("share", a=1, b=1), size=200)
    rate = states * gk.Gamma("rate", shape=2, rate=1)
    model = gk.Model(gk.Poisson("y", rate=rate, hurdle=0.3, observed=np.arange(200) % 4))
    terms = _get_marginal(model.graph, states).evaluate_log_density(
        {"share": np.array([0.4]), "rate": np.ones(1)}
    )
    assert terms[:2] == pytest.approx(np.log([0.3, 0.4 * 0.7 / np.expm1(1)]))


@pytest.mark.parametrize("key", [np.arange(300) // 2, np.arange(300)[::-1]])
def test_states_that_rows_share_or_reorder_are_not_summed(key):
    assert "summed out" not in build_model(key).explain()
