"""`SpikeAndSlab`, against enumeration of all models and the joint distribution."""

import itertools
import math
from fractions import Fraction

import attrs
import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.kernels.spike_and_slab.basis import MEAN, SD, Basis
from gibbskit.kernels.spike_and_slab.kernel import SpikeAndSlab
from gibbskit.sampling.plan import build_plan
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(1)
X, Y, WEIGHTS = RNG.normal(size=(12, 3)), RNG.normal(size=12), RNG.uniform(0.5, 2, 12)
included, slab = (
    gk.Bernoulli("included", probability=0.5, size=3),
    gk.Normal("slab", mean=0, sd=1, size=3),
)
flags = [gk.Bernoulli(f"flag{j}", probability=0.5) for j in range(3)]
intercept, sigma = gk.Normal("intercept", mean=0, sd=3), gk.HalfNormal("sigma", sd=1)


def find_kernel(model):
    kernels = (step.kernel for step in build_plan(model.graph, ()).steps)
    return next((kernel for kernel in kernels if isinstance(kernel, SpikeAndSlab)), None)


@pytest.mark.parametrize(
    ("mean", "sd", "expected"),
    [
        (intercept + X @ (included * slab), sigma, [-1, 0, 1, 2]),
        (X @ (slab * included) - 2, sigma / np.sqrt(WEIGHTS), [0, 1, 2]),
        (X @ gk.where(included, slab, 0), WEIGHTS, [0, 1, 2]),
        (X @ gk.where(included == 0, 0, slab), (sigma * WEIGHTS) ** -0.5, [0, 1, 2]),
        (X @ gk.Deterministic("beta", included[[2, 2, 0]] * slab), 1, [2, 2, 0]),
        ((X * included) @ slab, 1, [0, 1, 2]),
        (flags[0] * (X @ slab), 1, [0, 0, 0]),
        (slab[0] + sum(X[:, j] * flags[j] * slab[j] for j in (1, 2)), 1, [-1, 0, 1]),
    ],
)
def test_regression_is_recognised(mean, sd, expected):
    model = gk.Model(gk.Normal("y", mean=mean, sd=sd, observed=Y))
    regression, rng = find_kernel(model).regression, np.random.default_rng(1)
    assert "are integrated out to move" in model.explain()
    assert regression.column_indicators.tolist() == expected
    for _ in range(8):
        values = {x.name: rng.normal(size=x.size) for x in regression.coefficients}
        values |= {x.name: 1.0 * rng.integers(2, size=x.size) for x in regression.indicators}
        coefficients = np.concatenate([values[x.name] for x in regression.coefficients])
        is_included = np.concatenate([*(values[x.name] for x in regression.indicators), [1]])
        product = regression.design @ (coefficients * is_included[expected])
        assert np.allclose(product + regression.offset.evaluate({}), mean.evaluate(values))
    sds = model.graph.named["y"].arguments["sd"].evaluate({"sigma": np.array([0.3])})
    assert np.allclose(regression.relative_sds, sds / sds[0])


@pytest.mark.parametrize(
    ("mean", "sd"),
    [
        (X @ (included * slab + included), 1),
        (X @ (included * slab + slab), 1),
        (X @ (included * (slab + 1)), 1),
        (X @ (included * slab**2), 1),
        (X @ (included * slab * sigma), 1),
        (X @ ((1 - included) * slab), 1),
        (X @ gk.where(included, slab, 0.1), 1),
        (X @ (included * intercept), 1),
        (X @ (included * included[[1, 2, 0]] * slab), 1),
        (X @ (included * slab) + gk.exp(slab[0]), 1),
        (gk.exp(X @ (included * slab)), 1),
        (X @ (included * slab), 1 + included[0]),
        (X @ (included * slab), gk.exp(slab[0])),
        (X @ (included * slab), sigma + WEIGHTS),
        (X @ (included * gk.Normal("slab", mean=0, sd=1 + included)), 1),
        (X @ (included * gk.Normal("slab", mean=0, sd=1, size=3, truncate=(0, None))), 1),
    ],
)
def test_other_structures_get_other_kernels(mean, sd):
    assert find_kernel(gk.Model(gk.Normal("y", mean=mean, sd=sd, observed=Y))) is None


def test_an_indicator_for_each_of_many_rows_gets_single_site_kernels():
    is_outlier = gk.Bernoulli("is_outlier", probability=0.1, size=200)
    mean = intercept + is_outlier * gk.Normal("shift", mean=0, sd=5, size=200)
    assert find_kernel(gk.Model(gk.Normal("y", mean=mean, sd=1, observed=np.zeros(200)))) is None


def compute_exact_log_marginal(design, y, means, sds, noise_sd):
    """Up to a constant, by Gaussian elimination on the covariance in rational arithmetic."""
    design, y, means, sds = (np.vectorize(Fraction, "O")(x) for x in (design, y, means, sds))
    covariance = (design * sds**2) @ design.T + np.diag([Fraction(noise_sd) ** 2] * len(y))
    table, total = np.column_stack([covariance, y - design @ means]), 0.0
    for i in range(len(y)):
        total -= (math.log(table[i, i]) + float(table[i, -1] ** 2 / table[i, i])) / 2
        table[i + 1 :] -= np.outer(table[i + 1 :, i] / table[i, i], table[i])
    return total


@pytest.mark.parametrize(
    ("shift", "sds"),
    [(0, [3, 1, 2, 1, 1]), (1e8, [1e9, 1, 2, 1, 1]), (100, [1e9] * 5), (0, [1, 1e-30, 1e30, 1, 1])],
)
def test_bayes_factors_are_exact_for_uncentred_and_collinear_columns(shift, sds):
    design = np.column_stack([np.ones(6), X[:6] + shift, X[:6, 2] + shift])
    y, means, sds = Y[:6] + design[:, 3], np.array([0.0, 0.5, -1, 0, 0]), np.array(sds, float)
    triangle = np.linalg.qr(np.column_stack([design, y]), mode="r")
    basis = Basis.allocate(triangle[:5, :5].T.copy(), design.T @ design)
    basis.priors[MEAN], basis.priors[SD] = means, sds
    basis.reset(triangle[:5, 5], 0.7)
    basis.add_column(0)
    mask, finite_bound_count = np.array([1.0, 0, 0, 0, 0]), 0
    for j in [3, 1, 4, 2, 3, 1, 3, 4, 2, 1]:
        before = compute_exact_log_marginal(design * mask, y, means, sds, 0.7)
        mask[j] = 1 - mask[j]
        expected = compute_exact_log_marginal(design * mask, y, means, sds, 0.7) - before
        basis.refresh_projections()
        with np.errstate(all="ignore"):
            bound = basis.bound_change(j)
        assert bound == np.inf or expected < bound < expected + 0.1
        finite_bound_count += bound < np.inf
        if mask[j]:
            assert basis.add_column(j) == pytest.approx(expected, abs=1e-5)
        else:
            basis.remove_column(j)
    assert shift or finite_bound_count


def enumerate_models(design, y, probabilities, mean, sd, noise_sds):
    """The weight of each model, and its posterior mean of all coefficients, the intercept first."""
    masks, log_weights, means = (
        np.array([*itertools.product([0, 1], repeat=len(probabilities))]),
        [],
        [],
    )
    for mask in masks:
        columns = np.column_stack([np.ones(len(y)), design * mask])
        prior_means, variances = (
            np.array([0, *[mean] * len(mask)]),
            np.array([100, *[sd**2] * len(mask)]),
        )
        covariance = columns * variances @ columns.T + np.diag(noise_sds**2)
        residuals = y - columns @ prior_means
        log_prior = stats.bernoulli.logpmf(mask, probabilities).sum()
        log_weights.append(log_prior + stats.multivariate_normal.logpdf(residuals, cov=covariance))
        means.append(prior_means + variances * (columns.T @ np.linalg.solve(covariance, residuals)))
    return masks, np.array(log_weights), np.array(means)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [5, 30])
def test_posterior_matches_enumeration(row_count):
    rng = np.random.default_rng(2)
    design, weights = rng.normal(3, 1, (row_count, 6)), rng.uniform(0.5, 2, row_count)
    design[:, 1], design[:, 3] = design[:, 0], design[:, 2] + 0.2 * design[:, 3]
    y = design @ [1, 0, -0.7, 0, 0.3, 0] + rng.normal(size=row_count) * weights
    y[0], probabilities = np.nan, np.linspace(0.2, 0.7, 6)
    grid = np.linspace(0.025, 3.975, 80)
    results = [
        enumerate_models(design[1:], y[1:], probabilities, 0.3, 1.5, x * weights[1:]) for x in grid
    ]
    masks, log_weights, means = map(np.array, zip(*results, strict=True))
    posterior = special.softmax(log_weights + stats.gamma.logpdf(grid, 8, scale=1 / 8)[:, None])

    indicators = gk.Bernoulli("included", probability=probabilities)
    slabs, constant = (
        gk.Normal("slab", mean=0.3, sd=1.5, size=6),
        gk.Normal("constant", mean=0, sd=10),
    )
    scale = gk.Gamma("scale", shape=8, rate=8)
    model = gk.Model(
        gk.Normal(
            "y", mean=constant + design @ (indicators * slabs), sd=scale * weights, observed=y
        )
    )
    fit = model.sample(4000, kernels=[find_kernel(model)], rng=1)  # Naming it excludes `Tempering`.
    expected_means = np.tensordot(posterior, means)
    assert_mean(fit[scale], posterior.sum(axis=1) @ grid)
    assert_mean(fit[constant], expected_means[0])
    for j, expected in enumerate(np.tensordot(posterior, masks)):
        assert_mean(fit[indicators[j]], expected)
        assert_mean(fit[slabs[j]], expected_means[j + 1])


def build_hierarchical_model():
    """It has a group of two columns, correlated columns, unknown priors and an unknown offset."""
    design = np.column_stack([X[:4], X[:4, 2] + 0.3 * X[:4, 0]])
    indicators = gk.Bernoulli("included", probability=gk.Beta("rate", a=2, b=3), size=3)
    location, scale = gk.Normal("location", mean=0.5, sd=1), gk.Gamma("scale", shape=4, rate=4)
    slabs = gk.Normal("slab", mean=location, sd=scale, size=4)
    mean = intercept + design @ (indicators[[0, 0, 1, 2]] * slabs)
    mean = mean + gk.Exponential("offset", rate=1) * X[:4, 1]
    return gk.Model(
        gk.Normal(
            "y", mean=mean, sd=gk.Gamma("noise", shape=4, rate=4) * WEIGHTS[:4], observed=Y[:4]
        )
    )


@attrs.frozen
class WithoutPriorOdds(SpikeAndSlab):
    def _is_included(self, values, j):
        self.workspace.log_priors[0, j] = self.workspace.log_priors[1, j]
        return int(values[self.workspace.indicator_positions[j]])


@pytest.mark.slow
@pytest.mark.parametrize("kernel_class", [SpikeAndSlab, WithoutPriorOdds])
def test_only_the_correct_kernel_keeps_the_joint_distribution(kernel_class):
    model = build_hierarchical_model()
    kernel = find_kernel(model)
    kernels = [kernel_class(kernel.variables, kernel.regression)]
    if kernel_class is SpikeAndSlab:
        gk.testing.check_sampler(model, kernels)
    else:
        with pytest.raises(AssertionError, match="keeps_the_joint_distribution"):
            gk.testing.check_sampler(model, kernels)
