"""Conjugate updates of variances, matrices and batches of probability vectors."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

SLOW = pytest.mark.slow
GROUP = np.array([0, 0, 1, 1, 1])
Y = np.array([[0.5, -1.0], [2.0, 1.5], [-0.3, 0.4], [1.1, 2.2], [0.1, -2.0]])
SCALE = np.array([[2.0, 0.6], [0.6, 1.5]])
TRIANGLE = np.array([[1.0, 0, 0], [2, 0.5, 0], [1, 3, 2]])
COUNTS = np.array([[3, 0, 0], [1, 2, 0], [0, 1, 2], [2, 0, 0]])


def is_conjugate(child, name):
    return f"matches its prior and {child.name}" in "".join(
        x for x in gk.Model(child).explain().splitlines() if x.startswith(name)
    )


def test_only_whole_rows_match():
    p = gk.Dirichlet("p", concentration=np.ones((3, 3, 3)))
    z = gk.Categorical("z", probabilities=[0.2, 0.3, 0.5], size=2)
    whole_rows = p[0, 1], p[[0, 1], z], p[z, z], p[z][:, 0], p.reshape(9, 3)[z], p[:2, 0]
    whole_rows += (gk.Deterministic("d", p[0])[z], gk.where((z == 1)[:, None], p[0, 0], 1 / 3))
    others = (
        p[0, :, 0],
        p[0].T[z],
        p[0][:, z].T,
        p[0, 0, ::-1],
        p[0, z, ::-1],
        (p[0, 0] + p[1, 1]) / 2,
    )
    others += (gk.where(np.arange(3) == z[0], p[0, 0], 1 / 3), p[0, 0] * z[0])
    for nodes, expected in (whole_rows, True), (others, False):
        for node in nodes:
            assert (
                is_conjugate(gk.Categorical("y", probabilities=node, observed=[0, 1]), "p")
                == expected
            ), node


def test_a_matrix_matches_only_in_its_own_role():
    for prior, key in itertools.product(
        (gk.Wishart, gk.InverseWishart), ("precision", "covariance")
    ):
        matrix = prior("matrix", df=4, scale=SCALE)
        expected = (prior is gk.Wishart) == (key == "precision")
        cases = (
            (matrix, expected),
            (np.linalg.inv(2 * matrix), not expected),
            (matrix * SCALE, False),
        )
        for node, is_match in cases:
            child = gk.MultivariateNormal("y", mean=0, **{key: node}, observed=Y)
            assert is_conjugate(child, "matrix") == is_match


def test_only_the_unit_uniform_is_a_beta():
    assert not is_conjugate(
        gk.Bernoulli("y", probability=gk.Uniform("p", low=0, high=0.9), observed=[1]), "p"
    )
    y = gk.Binomial("y", trials=7, probability=gk.Uniform("p", low=0, high=1), observed=[2])
    assert is_conjugate(y, "p")
    assert_mean(gk.Model(y).sample(rng=1)["p"], 1 / 3, sd=stats.beta(3, 6).std())


@pytest.mark.parametrize("key", ["precision", pytest.param("covariance", marks=SLOW)])
def test_matrices_by_group_have_the_exact_posterior(key):
    df, scales, weights = np.array([9, 12]), np.stack([SCALE, np.eye(2)]), np.arange(1.0, 6)
    matrix = (gk.Wishart if key == "precision" else gk.InverseWishart)("m", df=df, scale=scales)
    node = matrix[GROUP] * weights[:, None, None]
    y = gk.MultivariateNormal("y", mean=[1, -1], **{key: node}, observed=Y)
    assert is_conjugate(y, "m")
    draws = gk.Model(y).sample(rng=1)["m"]
    residuals = (Y - [1, -1]) * weights[:, None] ** (0.5 if key == "precision" else -0.5)
    for group in range(2):
        rows = residuals[group == GROUP]
        if key == "precision":
            scale = np.linalg.inv(np.linalg.inv(scales[group]) + rows.T @ rows)
            exact = stats.wishart(df[group] + len(rows), scale)
        else:
            exact = stats.invwishart(df[group] + len(rows), scales[group] + rows.T @ rows)
        for i, j in (0, 0), (1, 0), (1, 1):
            assert_mean(draws[..., group, i, j], exact.mean()[i, j], sd=exact.var()[i, j] ** 0.5)


def test_inverse_gamma_is_exact_at_tiny_shapes():
    variance = gk.InverseGamma("variance", shape=0.001, scale=0.001, size=3)
    y = gk.Normal("y", mean=1, variance=2 * variance[GROUP], observed=Y[:, 0])
    assert is_conjugate(y, "variance")
    fit = gk.Model(y, gk.Deterministic("log", gk.log(variance))).sample(rng=1)
    shapes = 0.001 + np.bincount(GROUP, minlength=3) / 2
    scales = 0.001 + np.bincount(GROUP, (Y[:, 0] - 1) ** 2, minlength=3) / 4
    for j, (shape, scale) in enumerate(zip(shapes, scales, strict=True)):
        mean, sd = np.log(scale) - special.digamma(shape), special.polygamma(1, shape) ** 0.5
        assert_mean(fit["log"][..., j], mean, sd=sd)


@SLOW
def test_ordered_means_against_their_data_have_the_exact_posterior():
    mean = gk.Normal("mean", mean=0, sd=1, size=2, ordered=True)
    y = gk.Normal("y", mean=mean, sd=1, observed=[2.0, -2.0])
    assert is_conjugate(y, "mean")
    draws = gk.Model(y).sample(4000, rng=1)["mean"]
    difference = stats.truncnorm(2, np.inf, loc=-2)
    assert_mean(np.diff(draws)[..., 0], difference.mean(), sd=difference.std())
    assert_mean(draws.sum(axis=-1), 0, sd=1)


def build_ordered_rates():
    rate = gk.Gamma("rate", shape=[4, 3, 2], rate=1, size=(2, 3), ordered=True)
    return gk.Poisson("y", rate=rate[GROUP, [0, 1, 2, 2, 0]], observed=GROUP)


def build_misclassification(counts=COUNTS, concentration=TRIANGLE):
    error = gk.Dirichlet("error", concentration=concentration)
    state = gk.Categorical("state", probabilities=[0.2, 0.3, 0.5], size=len(counts))
    return gk.Multinomial("y", probabilities=error[state], observed=counts)


@pytest.mark.parametrize("kernels", [[], pytest.param([gk.kernels.Slice("error")], marks=SLOW)])
def test_rows_with_structural_zeros_have_the_exact_posterior(kernels):
    y = build_misclassification()
    assert is_conjugate(y, "error")
    draws = gk.Model(y).sample(rng=1, kernels=kernels)["error"]
    assert (draws[..., TRIANGLE == 0] == 0).all()
    assert (draws[..., 0, 0] == 1).all()
    weights, means = [], []
    for states in itertools.product(range(3), repeat=len(COUNTS)):
        posterior = TRIANGLE + np.eye(3)[list(states)].T @ COUNTS
        if not posterior[TRIANGLE == 0].any():
            log_weight = special.gammaln(posterior[TRIANGLE > 0]).sum()
            log_weight -= special.gammaln(posterior.sum(axis=1)).sum()
            weights.append(np.exp(log_weight) * np.take([0.2, 0.3, 0.5], states).prod())
            means.append(posterior / posterior.sum(axis=1, keepdims=True))
    expected = np.average(means, axis=0, weights=weights)
    for i, j in (1, 0), (2, 0), (2, 2):
        assert_mean(draws[..., i, j], expected[i, j])


def test_structural_zeros_in_densities_and_prior_draws():
    strength = gk.Gamma("strength", shape=2, rate=1)
    model = gk.Model(gk.Dirichlet("p", concentration=strength * np.array([2, 0, 0.5])))
    expected = stats.gamma(2).logpdf(1.5) + stats.beta(3, 0.75).logpdf(0.3)
    assert model.log_density({"strength": 1.5, "p": [0.3, 0, 0.7]}) == pytest.approx(expected)
    assert model.log_density({"strength": 1.5, "p": [0.3, 0.1, 0.6]}) == -np.inf
    draws = model.sample_prior(50, rng=1)["p"]
    assert ((draws > 0) == [True, False, True]).all()
    row_density = gk.Dirichlet.log_density(np.array([0.3, 0, 0.7]), np.array([3, 0, 0.75]))
    assert row_density == pytest.approx(stats.beta(3, 0.75).logpdf(0.3))


def test_invalid_zeros_are_named():
    with pytest.raises(ValueError, match=r"Dirichlet 'p': row 1 .* one above 0"):
        gk.Dirichlet("p", concentration=[[1, 0], [0, 0]])
    z = gk.Categorical("z", probabilities=[0.2, 0.3, 0.5])
    with pytest.raises(ValueError, match=r"Dirichlet 'p' has zeros, whose positions"):
        gk.Dirichlet("p", concentration=gk.Data("table", TRIANGLE)[z])
    p = gk.Dirichlet("p", concentration=TRIANGLE)
    model = gk.Model(gk.Multinomial("y", probabilities=p[[0, 1, 1, 2]], observed=COUNTS))
    with pytest.raises(ValueError, match="'y' has zero density in row 2"):
        model.sample(rng=1)


def build_latent_vectors():
    covariance = gk.InverseWishart("covariance", df=8, scale=4 * SCALE)
    mean = gk.MultivariateNormal("mean", mean=[1, 0], covariance=covariance / 2)
    effect = gk.MultivariateNormal("effect", mean=mean, covariance=covariance, size=2)
    precision = gk.Wishart("precision", df=[4, 6], scale=SCALE / 8)
    z = gk.Bernoulli("z", probability=gk.Uniform("p", low=0, high=1), size=5)
    return gk.MultivariateNormal("y", mean=effect[GROUP], precision=precision[z], observed=Y)


def build_variances():
    variance = gk.InverseGamma("variance", shape=3, scale=[2, 5])
    effect = gk.Normal("effect", mean=1, variance=variance / 2)
    return gk.Normal("y", mean=effect[GROUP], variance=variance[1 - GROUP], observed=Y[:, 0])


def build_conditional_table():
    strength = gk.Gamma("strength", shape=6, rate=4)
    table = gk.Dirichlet(
        "table", concentration=strength * np.stack([TRIANGLE[1:], 1 + TRIANGLE[1:]])
    )
    z = gk.Bernoulli("z", probability=0.4, size=5)
    return gk.Categorical("y", probabilities=table[GROUP, z], observed=GROUP)


@SLOW
@pytest.mark.parametrize(
    "build",
    [
        build_latent_vectors,
        build_variances,
        build_conditional_table,
        build_misclassification,
        build_ordered_rates,
    ],
)
def test_updates_preserve_the_joint_distribution(build):
    gk.testing.check_sampler(gk.Model(build()))


@SLOW
@pytest.mark.parametrize(
    ("family", "y"),
    [
        (gk.NormalKnownMeanInverseGamma(shape=2, scale=1, known_mean=0.5), Y[:, 0]),
        (gk.NormalKnownMeanInverseWishart(df=3, scale=SCALE, known_mean=[0.5, 0]), Y),
        (gk.NormalKnownMeanWishart(df=3, scale=SCALE, known_mean=[0.5, 0]), Y),
    ],
)
def test_families_give_exact_partitions(family, y):
    gk.testing.check_sampler(gk.Model(gk.Mixture("y", family, observed=y)))
