import numpy as np
import pytest
from gibbskit_circular import VonMises, VonMisesKnownConcentration, wrap
from scipy import stats

import gibbskit as gk

FAMILY = VonMisesKnownConcentration(mean=0.7, concentration=0.4, noise_concentration=3.5)
ANGLES = [3.0, -3.1, 2.8, 0.3, 0.5]


@pytest.mark.parametrize("check", gk.testing.family_checks(FAMILY))
def test_family_passes_check(check):
    check()


def test_is_registered():
    assert gk.registry.families()["von-mises-known-concentration"] is VonMisesKnownConcentration
    assert gk.registry.variables()["von-mises"] is VonMises


@pytest.mark.parametrize("concentration", [0.3, 5000.0])
def test_densities_agree_with_scipy(concentration):
    theta = gk.named(mean=2.9)
    expected = stats.vonmises(concentration, loc=2.9).logpdf(-3.0)
    assert FAMILY.log_likelihood(theta, -3.0, concentration) == pytest.approx(expected)
    assert FAMILY.log_prior(theta) == pytest.approx(stats.vonmises(0.4, loc=0.7).logpdf(2.9))


def test_posterior_mean_across_the_branch_cut():
    uniform = VonMisesKnownConcentration(mean=0, concentration=0, noise_concentration=2)
    posterior = uniform.posterior(wrap([np.pi - 0.1, np.pi + 0.1]))
    assert abs(posterior.mean) == pytest.approx(np.pi)
    assert posterior.concentration == pytest.approx(4 * np.cos(0.1))


def test_unknown_direction_and_concentration():
    direction = VonMises("direction", mean=4, concentration=0.5)
    concentration = gk.Gamma("concentration", shape=3, rate=2)
    model = gk.Model(VonMises("y", mean=direction, concentration=concentration, observed=ANGLES))
    assert "VonMisesKnownConcentration" in model.explain()
    gk.testing.check_sampler(model)


def build_nonconjugate_model():
    """The posterior of `direction` has its mode at ±π."""
    direction = VonMises("direction", mean=3, concentration=0.5)
    return gk.Model(gk.Normal("north", mean=np.cos(direction), sd=0.4, observed=[-0.9, -1.2, -0.8]))


def test_rule_selects_wrapped_walk_for_nonconjugate_angle():
    model = build_nonconjugate_model()
    assert model.explain() == (
        "direction: WrappedWalk (it is an angle; selected by WrappedWalkRule of gibbskit-circular)"
    )
    gk.testing.check_sampler(model)


def test_tuned_wrapped_walk_matches_quadrature():
    grid = np.linspace(-np.pi, np.pi, 2000, endpoint=False)
    weights = stats.vonmises(0.5, loc=3).pdf(grid)
    weights *= stats.norm(np.cos(grid)[:, None], 0.4).pdf([-0.9, -1.2, -0.8]).prod(axis=1)
    draws = build_nonconjugate_model().sample(200, chains=30, rng=1)["direction"]
    for function in np.cos, np.sin:
        chain_means = function(draws).mean(axis=1)
        expected = np.average(function(grid), weights=weights)
        assert abs(chain_means.mean() - expected) < 4 * stats.sem(chain_means)


@pytest.mark.slow
def test_mixture_passes_check_sampler():
    gk.testing.check_sampler(gk.Model(gk.Mixture("flocks", FAMILY, observed=ANGLES)))


def test_degrees_raise():
    with pytest.raises(ValueError, match="radians"):
        FAMILY.posterior([90, 180])
