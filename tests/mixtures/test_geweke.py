"""Hyperparameters that are variables, and mixtures that are not observed."""

import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.kernels import Blocked, Collapsed

pytestmark = pytest.mark.slow


def create_count_model(family, process):
    return gk.Model(gk.Mixture("m", family, process, observed=[0, 1, 4, 2, 7]))


def test_a_base_measure_and_a_concentration_with_priors():
    shape, rate = gk.Gamma("shape", shape=4, rate=2), gk.Gamma("rate", shape=4, rate=4)
    process = gk.DirichletProcess(concentration=gk.Gamma("alpha", shape=2, rate=2))
    model = create_count_model(gk.PoissonGamma(shape=shape, rate=rate), process)
    gk.testing.check_sampler(model, [Blocked("m"), Collapsed("m")])


def test_a_concentration_and_a_discount_with_priors():
    process = gk.PitmanYor(
        concentration=gk.Gamma("alpha", shape=2, rate=2), discount=gk.Beta("d", a=1, b=2)
    )
    gk.testing.check_sampler(create_count_model(gk.PoissonGamma(shape=2, rate=0.5), process))


def test_a_component_concentration_with_a_prior():
    process = gk.MixtureOfFiniteMixtures(
        components=stats.randint(1, 5), component_concentration=gk.Gamma("g", shape=2, rate=2)
    )
    gk.testing.check_sampler(create_count_model(gk.PoissonGamma(shape=2, rate=0.5), process))


def test_random_effects_of_unknown_shape():
    base = gk.NormalGamma(mean=gk.Normal("centre", mean=0, sd=1), strength=0.5, shape=3, rate=2)
    effect = gk.Mixture("effect", base, size=4)
    y = gk.Normal("y", mean=effect[np.array([0, 0, 1, 2, 3])], sd=1, observed=np.zeros(5))
    gk.testing.check_sampler(gk.Model(y))
