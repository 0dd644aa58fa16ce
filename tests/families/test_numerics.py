"""Families keep their precision, and reject invalid priors."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.compiler import Call, compute_packed_size, pack, run_function, unpack


def build_wishart(**changes):
    fields = {"mean": [0, 0], "strength": 1, "df": 3, "scale": 1}
    return gk.NormalInverseWishart(**fields | changes)


@pytest.mark.parametrize("count", [171, 10**6, 10**12])
def test_large_counts_agree_with_high_precision_arithmetic(count):
    with mpmath.workdps(50):
        rate, log_gamma = mpmath.mpf(2) / count, mpmath.loggamma(count + 2)
        exact = log_gamma - mpmath.loggamma(count + 1) + 2 * mpmath.log(rate)
        exact -= (count + 2) * mpmath.log(rate + 1)
    actual = gk.PoissonGamma(shape=2, rate=2 / count).log_marginal([count])
    assert abs(actual - exact) < 1e-15 * count * np.log(count)


@pytest.mark.parametrize("count", [3, 10**5, 10**12])
def test_the_predictive_of_a_large_cluster_is_as_precise_as_one_row(count):
    shape, family = 1000 * count, gk.PoissonGamma(shape=1000 * count, rate=1000)
    with mpmath.workdps(50):
        exact = mpmath.loggamma(shape + count) - mpmath.loggamma(shape)
        exact += shape * mpmath.log(1000) - (shape + count) * mpmath.log(1002)
    actual = family.log_predictive(family.predictive_constants(), count, 2.0)
    assert abs(actual - exact) < 1e-10 + 1e-15 * count * np.log(shape)


def add_and_remove_rows(family, template, vector, rows, rng):
    """Keep the first ten rows, and add and remove others in between."""
    for i in range(10):
        pack(family.added(unpack(template, vector, 0), 1.0, rows[i]), vector, 0)
    for _ in range(250_000):
        first, second = rows[rng.integers(len(rows))], rows[rng.integers(len(rows))]
        for weight in 1.0, -1.0:
            pack(family.added(unpack(template, vector, 0), weight, first), vector, 0)
            pack(family.added(unpack(template, vector, 0), weight, second), vector, 0)


def test_a_million_additions_and_removals_far_from_zero_do_not_drift():
    rng, family = np.random.default_rng(0), build_wishart(mean=[1e6, 0], scale=[1, 1e-18])
    rows = rng.normal(size=(1000, 2)) * [1, 1e-9] + family.mean
    template = family.statistics(rows[0])
    vector = np.zeros(compute_packed_size(template))
    run_function(add_and_remove_rows, family, template, vector, rows, rng)
    scale = family.updated(unpack(template, vector, 0)).scale
    np.testing.assert_allclose(scale, family.posterior(rows[:10]).scale, rtol=1e-3)


def test_removing_a_far_outlier_leaves_a_usable_posterior():
    family, rng = build_wishart(scale=1e-6), np.random.default_rng(0)
    for _ in range(20):
        inlier, outlier = rng.normal(size=2), 1e9 * rng.normal(size=2)
        total = family.added(family.added(family.statistics(inlier), 1.0, outlier), -1.0, outlier)
        posterior = family.updated(total)
        assert np.isfinite(posterior.log_prior(posterior.sample_parameters(rng)))


def test_a_regression_far_from_zero_has_the_marginal_of_students_t():
    rng, strength = np.random.default_rng(0), np.array([[2, 0.5], [0.5, 1]])
    x, y = np.c_[np.ones(6), rng.normal(size=6)], np.round(rng.normal(size=6) * 64) / 64
    shape = (np.eye(6) + x @ np.linalg.inv(strength) @ x.T) * 2 / 3
    expected = stats.multivariate_t(0.5 * x[:, 1], shape, df=6).logpdf(y)
    family = gk.LinearRegression(mean=[1e9, 0.5], strength=strength, shape=3, rate=2)
    assert family.log_marginal(y + 1e9, known={"covariates": x}) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    ("build_family", "message"),
    [
        (lambda: build_wishart(scale=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: build_wishart(scale=[[1, 1], [1, 1]]), "positive definite"),
        (lambda: build_wishart(scale=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: build_wishart(scale=[1, 0]), "positive definite"),
        (lambda: build_wishart(scale=np.eye(3)), "2 by 2"),
        (lambda: build_wishart(scale=gk.Gamma("s", shape=1, rate=1)), "cannot hold variables"),
        (lambda: build_wishart(df=1), "above 1"),
        (lambda: build_wishart(mean=0), "vector"),
        (lambda: gk.CategoricalDirichlet(concentration=1), "vector"),
        (lambda: gk.CategoricalDirichlet(concentration=[1, 0]), "above 0"),
        (lambda: gk.CategoricalDirichlet(concentration=[1], categories=["a", "b"]), "2 categories"),
        (lambda: gk.CategoricalDirichlet(concentration=1, categories=["a", "a"]), "must differ"),
        (lambda: gk.BinomialBeta(a=1, b=1).posterior([1, 2]), "trials"),
        (lambda: gk.ExponentialGamma(shape=1, rate=1, scale=1), "exactly one"),
    ],
)
def test_invalid_hyperparameters_raise(build_family, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_family()


@pytest.mark.parametrize("size", range(1, 10))
def test_block_log_densities_match_scipy_for_every_tile_remainder(size):
    rng = np.random.default_rng(size)
    family = gk.NormalInverseWishart(mean=np.ones(size), strength=1, df=size + 2, scale=1)
    theta, y = family.sample_parameters(rng), rng.normal(size=(size, 37))
    out = np.ones(37)
    Call(gk.NormalInverseWishart.add_log_kernels, family, theta, out, y)()
    expected = stats.multivariate_normal(theta.mean, theta.covariance).logpdf(y.T)
    np.testing.assert_allclose(out - 1, expected, rtol=1e-10)


def test_regression_raises_where_rounding_would_change_the_slope():
    rng = np.random.default_rng(0)
    time = rng.normal(size=50)
    y, family = (
        2 * time + rng.normal(size=50),
        gk.LinearRegression(mean=[0, 0], strength=1e-20, shape=2, rate=1),
    )
    slope = family.posterior(y, known={"covariates": np.c_[np.ones(50), time + 1e5]}).mean[1]
    assert slope == pytest.approx(np.polyfit(time, y, 1)[0], rel=1e-4)
    with pytest.raises(ValueError, match="Centre or drop a column"):
        family.posterior(y, known={"covariates": np.c_[np.ones(50), time + 1e8]})
