"""Large graphs, computed indexes and copies of graphs."""

import pickle

import numpy as np
import pytest

import gibbskit as gk


def test_sum_of_many_terms_plans_and_evaluates():
    b, x = gk.Normal("b", mean=0, sd=1, size=1200), np.random.default_rng(0).normal(size=(3, 1200))
    mean = sum(b[j] * x[:, j] for j in range(1200))
    np.testing.assert_allclose(mean.evaluate({"b": np.ones(1200)}), x.sum(axis=1))
    assert gk.Model(gk.Normal("y", mean=mean, sd=1, observed=x[:, 0])).explain().startswith("b: ")


def test_shared_subexpressions_are_evaluated_once():
    node = gk.Normal("x", mean=0, sd=1)
    for _ in range(100):
        node = (node + node) / 2
    assert node.evaluate({"x": np.array([3.0])}) == 3


@pytest.mark.parametrize("shift", [-1, 1, 0.5])
def test_computed_index_out_of_range_raises(shift):
    k, v = gk.DiscreteUniform("k", low=0, high=2), gk.Normal("v", mean=[0, 10, 20], sd=0.01)
    with pytest.raises(IndexError, match="integer from 0 to 2"):
        gk.Model(gk.Deterministic("d", v[k + shift])).sample_prior(200, rng=1)


def test_unpickled_fit_accepts_the_original_variables():
    mu, x = gk.Normal("mu", mean=0, sd=1), gk.Data("x", [1.0, 2.0])
    y = gk.Normal("y", mean=mu * x, sd=1, observed=[1, 2])
    fit = gk.Model(y).sample(rng=1)
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(copy[mu * x], fit[mu * x])
    np.testing.assert_array_equal(copy.sample_predictive(y, rng=1), fit.sample_predictive(y, rng=1))
    with pytest.raises(ValueError, match="another of that name"):
        copy[gk.Normal("mu", mean=0, sd=1)]
