"""`Augmented` against exact posteriors, its selection, and the models that it rejects."""

import re

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.gaussian.augmented_likelihood import AugmentedLikelihood
from gibbskit.kernels import Augmented
from tests.monte_carlo import assert_mean

slow = pytest.mark.slow
X = np.repeat([0.0, 1.0, 2.0], 12)
OFFSET, EXPOSURE = np.tile([-0.3, 0.4], 18), np.where(X == 1, 2.5, 1)
CUTPOINTS = np.array([-0.5, 0.2, 1.5])
COUNTS = np.array([0, 1, 0, 1] * 3 + [1, 3, 1, 3] * 3 + [2, 3, 2, 3] * 2 + [0, 3, np.nan, np.nan])
BINARY = {
    "balanced": np.minimum(COUNTS, 1),
    "rare": 1.0 * (np.arange(36) == 20),
    "separated": 1.0 * (X > 0),
}


def compute_ordinal_log_density(y, predictor):
    edges = np.r_[-np.inf, CUTPOINTS, np.inf][int(y) : int(y) + 2]
    with np.errstate(divide="ignore"):
        return np.log(special.ndtr(edges[1] - predictor) - special.ndtr(edges[0] - predictor))


def assert_matches_quadrature(build_child, compute_log_density, y):
    """The rows are pooled, and have offsets."""
    a, b = gk.Normal("a", mean=0.5, sd=2), gk.Normal("b", mean=0, sd=2)
    model = gk.Model(build_child(a + b * X + OFFSET))
    fit = model.sample(8000, kernels=[Augmented(a, b)], rng=1)
    grid = np.stack(np.meshgrid(*[np.arange(-12, 12, 0.08)] * 2))
    log_weights = stats.norm.logpdf(grid[0], 0.5, 2) + stats.norm.logpdf(grid[1], 0, 2)
    for i in np.flatnonzero(~np.isnan(y)):
        log_weights += compute_log_density(i, grid[0] + grid[1] * X[i] + OFFSET[i])
    for variable, values in zip((a, b), grid, strict=True):
        mean = np.average(values, weights=special.softmax(log_weights))
        variance = np.average((values - mean) ** 2, weights=special.softmax(log_weights))
        assert_mean(fit[variable], mean, sd=np.sqrt(variance))


@pytest.mark.parametrize("outcome", BINARY)
@pytest.mark.parametrize("link", ["expit", pytest.param("ndtr", marks=slow)])
def test_binary_regression_matches_quadrature(link, outcome):
    y, log_link = BINARY[outcome], getattr(special, f"log_{link}")
    assert_matches_quadrature(
        lambda eta: gk.Bernoulli("y", probability=getattr(gk, link)(eta), observed=y),
        lambda i, eta: log_link((2 * y[i] - 1) * eta),
        y,
    )


@slow
@pytest.mark.parametrize(
    ("build_child", "compute_log_density"),
    [
        (
            lambda eta: gk.Binomial("y", trials=3 + X, probability=gk.expit(eta), observed=COUNTS),
            lambda i, eta: stats.binom.logpmf(COUNTS[i], 3 + X[i], special.expit(eta)),
        ),
        (
            lambda eta: gk.Binomial("y", trials=3 + X, probability=gk.ndtr(eta), observed=COUNTS),
            lambda i, eta: stats.binom.logpmf(COUNTS[i], 3 + X[i], special.ndtr(eta)),
        ),
        (
            lambda eta: gk.NegativeBinomial(
                "y", mean=EXPOSURE * gk.exp(eta), dispersion=0.7, observed=COUNTS
            ),
            lambda i, eta: stats.nbinom.logpmf(
                COUNTS[i], 0.7, 0.7 / (0.7 + EXPOSURE[i] * np.exp(eta))
            ),
        ),
        (
            lambda eta: gk.OrderedProbit("y", predictor=eta, cutpoints=CUTPOINTS, observed=COUNTS),
            lambda i, eta: compute_ordinal_log_density(COUNTS[i], eta),
        ),
        (
            lambda eta: gk.StudentT("y", df=2, mean=eta, scale=EXPOSURE / 2, observed=COUNTS),
            lambda i, eta: stats.t.logpdf(COUNTS[i], 2, eta, EXPOSURE[i] / 2),
        ),
    ],
    ids=["logistic", "probit", "negative binomial", "ordered probit", "student t"],
)
def test_regression_matches_quadrature(build_child, compute_log_density):
    assert_matches_quadrature(build_child, compute_log_density, COUNTS)


GROUP, ONES = np.arange(12) % 9, np.ones(12)


def build_positive(name):
    return gk.Gamma(name, shape=4, rate=4)


def build_logistic():
    effect = gk.Normal("effect", mean=0, sd=build_positive("sd"), size=9)
    probability = gk.expit(gk.Normal("a", mean=0, sd=1) + effect)[GROUP]
    return gk.Binomial("y", trials=3, probability=probability, observed=ONES)


def build_negative_binomial():
    effect = gk.Normal("effect", mean=0, sd=0.3, size=9)
    log_mean = gk.Normal("a", mean=0, sd=0.3) + build_positive("sd") * effect[GROUP]
    mean = (1 + GROUP / 9) * gk.exp(log_mean)
    return gk.NegativeBinomial("y", mean=mean, dispersion=build_positive("r"), observed=ONES)


def build_probit():
    effect, a = gk.Normal("effect", mean=0, sd=1, size=9), gk.Normal("a", mean=0, sd=1)
    predictor = a + build_positive("sd") * effect[GROUP]
    cutpoints = gk.Normal("cutpoints", mean=0, sd=1, size=2, ordered=True)
    return [
        gk.Bernoulli("y", probability=gk.ndtr(predictor), observed=ONES),
        gk.OrderedProbit("z", predictor=predictor, cutpoints=cutpoints, observed=ONES),
    ]


def build_student_t():
    effect = gk.Normal("effect", mean=0, sd=1, size=9)
    mean = gk.Normal("a", mean=0, sd=1) + build_positive("sd") * effect[GROUP]
    df, scale = 4 + build_positive("df"), build_positive("scale")
    return gk.StudentT("y", df=df, mean=mean, scale=scale, observed=ONES)


@slow
@pytest.mark.parametrize(
    "build", [build_logistic, build_negative_binomial, build_probit, build_student_t]
)
def test_joint_distribution_is_kept(build):
    children = build()
    model = gk.Model(*children) if isinstance(children, list) else gk.Model(children)
    assert "integrated out to move sd (" in model.explain([Augmented("a", "effect")])
    gk.testing.check_sampler(model, [Augmented("a", "effect")])


@slow
def test_transport_without_the_augmented_likelihood_is_detected(monkeypatch):
    class Faulty(AugmentedLikelihood):
        def evaluate(self, whitening):
            return 0.0

    monkeypatch.setattr("gibbskit.kernels.augmented_block.AugmentedLikelihood", Faulty)
    with pytest.raises(AssertionError, match="keeps_the_joint_distribution"):
        gk.testing.check_sampler(gk.Model(build_logistic()), [Augmented("a", "effect")])


@pytest.mark.parametrize(
    "build_arguments",
    [
        lambda sd, effect: {"mean": sd * (effect + 1), "scale": 1},
        lambda sd, effect: {"mean": sd * effect + sd, "scale": 1},
        lambda sd, effect: {"mean": sd * effect, "scale": sd},
    ],
)
def test_hyperparameter_in_an_offset_or_a_scale_is_not_moved(build_arguments):
    effect = gk.Normal("effect", mean=0, sd=1, size=12)
    y = gk.StudentT("y", df=3, **build_arguments(build_positive("sd"), effect), observed=ONES)
    assert "integrated out" not in gk.Model(y).explain([Augmented(effect)])


@pytest.mark.parametrize(
    ("build_child", "message"),
    [
        (lambda a: gk.Poisson("y", rate=gk.exp(a), observed=ONES), "child .*'y' must be"),
        (lambda a: gk.Bernoulli("y", probability=gk.expit(a * a), observed=ONES), "must be"),
        (lambda a: gk.Bernoulli("y", probability=gk.expit(a) / 2, observed=ONES), "must be"),
        (lambda a: gk.StudentT("y", df=3, mean=a, scale=gk.exp(a), observed=ONES), "must be"),
        (
            lambda a: gk.StudentT("y", df=3, mean=a, scale=1, truncate=(0, 9), observed=ONES),
            "must be",
        ),
        (
            lambda a: gk.NegativeBinomial(
                "y", mean=gk.exp(a), dispersion=1, zero_inflation=0.1, observed=ONES
            ),
            "must be",
        ),
        (lambda a: gk.Normal("y", mean=a, sd=1, observed=ONES), "no child needs augmentation"),
        (
            lambda a: gk.Binomial("y", trials=[1, 10**6], probability=gk.expit(a), observed=[1, 1]),
            r"y\[1\] has a count of 1,000,000",
        ),
        (
            lambda a: gk.StudentT(
                "y", df=3, mean=build_positive("m") * (a * GROUP) + a, scale=1, observed=ONES
            ),
            "different multipliers",
        ),
    ],
)
def test_unsupported_child_raises(build_child, message):
    model = gk.Model(build_child(gk.Normal("a", mean=0, sd=1)))
    with pytest.raises(ValueError, match=f"Augmented cannot update 'a': .*{message}"):
        model.explain([Augmented("a")])


@pytest.mark.parametrize(("name", "message"), [("sd", "not normal"), ("y", "observed")])
def test_unsupported_variable_raises(name, message):
    with pytest.raises(ValueError, match=f"Augmented cannot update '{name}': .*{message}"):
        gk.Model(build_logistic()).explain([Augmented(name)])


@pytest.mark.parametrize("outcome", ["balanced", "rare", "separated", "pooled"])
def test_rule_selects_it_only_for_balanced_ordered_probit_outcomes(outcome):
    rng, group = np.random.default_rng(1), np.arange(600) % 20
    x = 1.0 * (group == 0) if outcome in ("separated", "pooled") else rng.normal(size=600)
    y = rng.choice(
        4, 600, p=[0.97, 0.01, 0.01, 0.01] if outcome == "rare" else [0.1, 0.4, 0.4, 0.1]
    )
    if outcome == "separated":
        x, y = x * rng.uniform(1, 2, 600), np.where(x > 0, 3, y)
    effect = gk.Normal("effect", mean=0, sd=build_positive("sd"), size=20)
    offset = 0 if outcome == "pooled" else rng.normal(size=600)
    predictor = gk.Normal("slope", mean=0, sd=100) * x + effect[group] + offset
    model = gk.Model(gk.OrderedProbit("y", predictor=predictor, cutpoints=CUTPOINTS, observed=y))
    expected = "Augmented: .*interior levels" if outcome == "balanced" else "LatentNormal"
    assert re.search(expected, model.explain())
