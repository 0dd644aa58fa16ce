"""Valid models start without `init`, from dispersed points."""

import numpy as np
import pytest
from scipy.special import softmax

import gibbskit as gk
from gibbskit.sampling.start_values import sample_initial_values
from tests.monte_carlo import assert_mean


def build_occupancy():
    present = gk.Bernoulli("present", probability=1e-6, size=40)
    site, detected = np.repeat(np.arange(40), 3), np.arange(120) % 7 == 0
    return gk.Bernoulli("y", probability=0.5 * present[site], observed=detected)


def build_n_mixture():
    abundance = gk.Poisson("abundance", rate=gk.Gamma("rate", shape=1, rate=1), size=50)
    site, counts = np.repeat(np.arange(50), 2), np.arange(100) * 37 % 900
    detection = gk.Beta("detection", a=1, b=1)
    return gk.Binomial("y", trials=abundance[site], probability=detection, observed=counts)


def build_nested_counts():
    eggs = gk.Poisson("eggs", rate=2, size=20)
    hatched = gk.Binomial("hatched", trials=eggs, probability=0.5)
    return gk.Binomial("y", trials=hatched, probability=0.5, observed=np.arange(20) * 5)


def build_latent_probit():
    z = gk.Normal("z", mean=gk.Normal("a", mean=0, sd=2), sd=1, size=2000)
    return gk.Bernoulli("y", probability=z > 0, observed=np.arange(2000) % 2)


def build_interval_censoring():
    z, low = (
        gk.Normal("z", mean=gk.Normal("a", mean=0, sd=1e3), sd=50, size=30),
        700.0 + np.arange(30),
    )
    return gk.Bernoulli("y", probability=(z > low) & (z < low + 0.5), observed=np.ones(30))


def build_narrow_window():
    centre = gk.Normal("centre", mean=0, sd=1e4)
    return gk.Uniform("y", low=centre - 0.5, high=centre + 0.5, observed=[-1234.1, -1234.9])


def build_two_bounds():
    low, high = gk.Uniform("low", low=-1e6, high=1e6), gk.Gamma("high", shape=1, rate=1)
    return gk.Uniform("y", low=low, high=high, observed=[-3e4, 5, 8e4])


def build_identity_link():
    a, b = gk.Normal("a", mean=0, sd=100), gk.Normal("b", mean=0, sd=100, size=30)
    return gk.Poisson("y", rate=a - 20 + b * np.arange(1, 31), observed=np.arange(30))


def build_invalid_prior_parameter():
    x = gk.Normal("x", mean=0, sd=gk.Normal("sd", mean=-8, sd=3))
    return gk.Normal("y", mean=x, sd=1, observed=[1.0])


def build_missing_trials():
    trials = gk.Poisson("trials", rate=3, observed=[5, None, None])
    return gk.Binomial("y", trials=trials, probability=0.5, observed=[2, 40, 0])


def build_structural_zeros():
    state = gk.Categorical("state", probabilities=[0.98, 0.01, 0.01], size=60)
    high = gk.Data("high", [1, 10, 100])[state]
    return gk.Uniform("y", low=high / 10, high=high, observed=[0.5, 5, 50] * 20)


def draw_starts(model, count):
    rng = np.random.default_rng(0)
    return model.graph.unflatten(
        np.array([sample_initial_values(model.graph, {}, rng) for _ in range(count)])
    )


@pytest.mark.parametrize(
    "build", [x for name, x in dict(globals()).items() if name[:6] == "build_"]
)
def test_default_start_has_positive_density(build):
    model = gk.Model(build())
    starts = draw_starts(model, 4)
    for chain in range(4):
        assert np.isfinite(model.log_density({name: x[chain] for name, x in starts.items()}))


def test_posterior_with_latent_indicators():
    present = gk.Bernoulli("present", probability=gk.Beta("p", a=1, b=1), size=300)
    rate = gk.Gamma("rate", shape=1, rate=0.1)
    fit = gk.Model(gk.Poisson("y", rate=present * rate, observed=[0, 9, 11] * 100)).sample(rng=1)
    assert_mean(fit[rate], 2001 / 200.1, error=5e-4)  # A present zero has probability exp(-10).


def test_posterior_when_the_data_bounds_a_parameter():
    high, grid = gk.Normal("high", mean=10, sd=10), np.linspace(15, 80, 200_001)
    fit = gk.Model(gk.Uniform("y", low=0, high=high, observed=[3, 9, 15])).sample(rng=1)
    assert_mean(fit[high], softmax(-3 * np.log(grid) - (grid - 10) ** 2 / 200) @ grid)


@pytest.mark.parametrize(
    "prior", [gk.Normal("x", mean=0, sd=30), gk.Uniform("x", low=-50, high=50)]
)
def test_starts_cover_the_prior_if_the_data_is_weak(prior):
    starts = draw_starts(gk.Model(gk.Normal("y", mean=prior, sd=20, observed=[1.0])), 100)
    assert starts["x"].std() > 20


def test_starts_avoid_overflow_under_a_vague_prior():
    rate = gk.exp(gk.Normal("x", mean=0, sd=1000))
    assert draw_starts(gk.Model(gk.Poisson("y", rate=rate, observed=[3, 5])), 100)["x"].max() < 10


def test_missing_start_names_the_variable_that_needs_one():
    model = gk.Model(gk.Uniform("y", low=0, high=gk.Beta("high", a=1, b=1), observed=[0.5, 3]))
    with pytest.raises(ValueError, match=r"'y' has zero density in row 1.*'high'.*init="):
        model.sample(rng=1)


def test_partial_init_is_kept_while_the_rest_is_repaired():
    model = gk.Model(build_n_mixture())
    start = sample_initial_values(model.graph, {"rate": np.array([7.0])}, np.random.default_rng(0))
    assert model.graph.unflatten(start)["rate"] == 7


def test_a_vague_gamma_exponent_starts_where_its_power_is_moderate():
    power = gk.Gamma("power", shape=1, rate=1e-4)
    model = gk.Model(gk.Exponential("y", rate=30.0**power, observed=np.ones(5)))
    for seed in range(10):
        assert sample_initial_values(model.graph, {}, np.random.default_rng(seed))[0] < 8
