"""Densities, draws and input checks of the series and spatial variables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import gibbskit as gk
from tests.gaussian import exact
from tests.monte_carlo import assert_mean

# Two components and an island, with one unequal weight.
ADJACENCY = linalg.block_diag(exact.build_lattice(2, 2).toarray(), [[0, 2.5], [2.5, 0]], 0)
CASES = {
    "walk": (
        gk.GaussianRandomWalk,
        {"sd": 0.7, "initial_mean": 3, "initial_sd": 2},
        exact.build_walk_covariance(7, 1, 0.7, 2),
    ),
    "second-order walk": (
        gk.GaussianRandomWalk,
        {"sd": 0.7, "initial_mean": 3, "initial_sd": 2, "order": 2},
        exact.build_walk_covariance(7, 2, 0.7, 2),
    ),
    "autoregression": (
        gk.Autoregressive,
        {"mean": 3, "coefficients": [0.9, -0.4, 0.2], "sd": 0.7},
        exact.build_autoregression_covariance(7, [0.9, -0.4, 0.2], 0.7),
    ),
    "intrinsic field": (
        gk.ConditionalAutoregressive,
        {"adjacency": ADJACENCY, "sd": 0.7},
        exact.build_field_covariance(ADJACENCY, 0.7),
    ),
    "proper field": (
        gk.ConditionalAutoregressive,
        {"adjacency": ADJACENCY, "sd": 0.7, "correlation": -0.6},
        exact.build_field_covariance(ADJACENCY, 0.7, -0.6),
    ),
}


def get_mean(keywords):
    return np.full(7, keywords.get("mean", keywords.get("initial_mean", 0.0)))


@pytest.mark.parametrize("shape", [(7,), (2, 7)], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_density_is_the_dense_normals(case, shape):
    cls, keywords, covariance = CASES[case]
    model = pickle.loads(pickle.dumps(gk.Model(cls("x", size=shape, **keywords))))
    value = model.sample_prior(1, rng=1)["x"][0]
    assert value.shape == shape
    reference = stats.multivariate_normal(get_mean(keywords), covariance, allow_singular=True)
    assert model.log_density({"x": value}) == pytest.approx(np.sum(reference.logpdf(value)))


def test_unknown_correlation_has_the_same_density():
    correlation, value = gk.Uniform("rho", low=-1, high=1), np.arange(7.0)
    x = gk.ConditionalAutoregressive("x", adjacency=ADJACENCY, sd=0.7, correlation=correlation)
    expected = stats.multivariate_normal(cov=CASES["proper field"][2]).logpdf(value) - np.log(2)
    assert gk.Model(x).log_density({x: value, "rho": -0.6}) == pytest.approx(expected)


@pytest.mark.parametrize("case", CASES)
def test_draws_have_the_dense_covariance(case):
    cls, keywords, covariance = CASES[case]
    draws = gk.Model(cls("x", size=(2, 7), **keywords)).sample_prior(800, rng=1)["x"]
    deviations = draws.reshape(4, -1, 7) - get_mean(keywords)
    for i, j in (0, 0), (0, 1), (1, 3), (4, 5), (2, 5), (5, 5):
        assert_mean(deviations[..., i] * deviations[..., j], covariance[i, j])


@pytest.mark.parametrize("case", CASES)
def test_block_draws_match_the_dense_posterior(case):
    cls, keywords, covariance = CASES[case]
    y, design = np.array([1.0, 4.0, 2.5, 3.0]), np.eye(7)[[0, 1, 1, 3]]
    x, intercept = cls("x", size=7, **keywords), gk.Normal("intercept", mean=0, sd=3)
    fit = gk.Model(gk.Normal("y", mean=intercept + design @ x, sd=0.5, observed=y)).sample(rng=1)
    prior = np.r_[get_mean(keywords), 0], linalg.block_diag(covariance, 9)
    means, sds, _ = exact.condition_on_data(*prior, np.c_[design, np.ones(4)], np.eye(4) / 4, y)
    draws = np.concatenate([fit[x], fit[intercept][..., None]], axis=-1)
    for j in np.flatnonzero(sds > 1e-6):
        assert_mean(draws[..., j], means[j], sd=sds[j])
    if case == "intrinsic field":
        assert np.abs(np.add.reduceat(fit[x], [0, 4, 6], axis=-1)).max() < 1e-10


def test_intrinsic_density_is_zero_unless_each_component_is_centred():
    model = gk.Model(gk.ConditionalAutoregressive("x", adjacency=ADJACENCY, sd=1))
    assert model.log_density({"x": [1, 0, 0, 0, -1, 0, 0]}) == -np.inf


def test_labelled_adjacency_is_aligned_to_the_index():
    frame = pd.DataFrame([[0, 1, 0], [1, 0, 2], [0, 2, 0]], list("abc"), list("abc"))
    values = pd.Series([1.0, -3.0, 2.0], list("abc"))
    variables = [
        gk.ConditionalAutoregressive("x", adjacency=adjacency, sd=1, **keywords)
        for adjacency, keywords in [(frame, {}), (frame[list("cab")], {"index": list("bca")})]
    ]
    first, second = (gk.Model(x).log_density({x: values}) for x in variables)
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    ("cls", "keywords", "message"),
    [
        (
            gk.ConditionalAutoregressive,
            {"adjacency": [[0, 1], [0, 0]]},
            "row 0, column 1.*symmetric",
        ),
        (gk.ConditionalAutoregressive, {"adjacency": [[1, 1], [1, 0]]}, "its own neighbour"),
        (gk.ConditionalAutoregressive, {"adjacency": [[0, -1], [-1, 0]]}, "not negative"),
        (gk.ConditionalAutoregressive, {"adjacency": np.ones((2, 3))}, "square"),
        (gk.Autoregressive, {"coefficients": [0.6, 0.5], "size": 9}, "'x'.*stationary"),
        (gk.Autoregressive, {"coefficients": 1, "size": 9}, "'x'.*stationary"),
        (gk.Autoregressive, {"coefficients": [0.1, 0.1], "size": 3}, "at least 4 time points"),
        (gk.GaussianRandomWalk, {"initial_sd": 1, "size": 9, "order": 3}, "1 or 2"),
    ],
)
def test_invalid_input_names_its_cause(cls, keywords, message):
    with pytest.raises(ValueError, match=message):
        cls("x", sd=1, **keywords)
