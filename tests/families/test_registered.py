"""Every family that the registry reports passes `check_family`, and agrees with scipy.stats."""

import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from gibbskit.testing.cases import Case

SCALE = [[2.0, 0.6], [0.6, 3.5]]
WEIGHTS = [0.7, 2.5, 1.4]


def compute_gamma_logpdf(x):
    return stats.gamma(2.5, scale=1 / 0.3).logpdf(x)


def compute_normal_logpdf(x, mean, precision):
    return stats.norm(mean, precision**-0.5).logpdf(x)


def compute_multivariate_logpdf(x, mean, covariance):
    return stats.multivariate_normal(mean, covariance).logpdf(x)


# Arguments, then the log prior and the log likelihood by scipy.stats.
EXAMPLES = {
    "poisson-gamma": (
        {"shape": 2.5, "rate": 0.3},
        lambda t: compute_gamma_logpdf(t.rate),
        lambda t, y, exposure: stats.poisson(t.rate * exposure).logpmf(y),
    ),
    "exponential-gamma": (
        {"shape": 2.5, "rate": 0.3},
        lambda t: compute_gamma_logpdf(t.rate),
        lambda t, y: stats.expon(scale=1 / t.rate).logpdf(y),
    ),
    "normal-gamma": (
        {"mean": -1.5, "strength": 0.4, "shape": 2.5, "rate": 0.3},
        lambda t: (
            compute_gamma_logpdf(t.precision)
            + compute_normal_logpdf(t.mean, -1.5, 0.4 * t.precision)
        ),
        lambda t, y: compute_normal_logpdf(y, t.mean, t.precision),
    ),
    "normal-known-variance": (
        {"mean": -1.5, "sd": 3.0},
        lambda t: stats.norm(-1.5, 3).logpdf(t.mean),
        lambda t, y, sd: stats.norm(t.mean, sd).logpdf(y),
    ),
    "normal-known-mean": (
        {"shape": 2.5, "rate": 0.3, "known_mean": 4.0},
        lambda t: compute_gamma_logpdf(t.precision),
        lambda t, y: compute_normal_logpdf(y, 4, t.precision),
    ),
    "normal-inverse-wishart": (
        {"mean": [-1.5, 4], "strength": 0.4, "df": 4.5, "scale": SCALE},
        lambda t: (
            stats.invwishart(4.5, SCALE).logpdf(t.covariance)
            + compute_multivariate_logpdf(t.mean, [-1.5, 4], t.covariance / 0.4)
        ),
        lambda t, y: compute_multivariate_logpdf(y, t.mean, t.covariance),
    ),
    "normal-known-mean-inverse-gamma": (
        {"shape": 2.5, "scale": 0.3, "known_mean": 4.0},
        lambda t: stats.invgamma(2.5, scale=0.3).logpdf(t.variance),
        lambda t, y: compute_normal_logpdf(y, 4, 1 / t.variance),
    ),
    "normal-known-mean-wishart": (
        {"df": 4.5, "scale": SCALE, "known_mean": [-1.5, 4]},
        lambda t: stats.wishart(4.5, SCALE).logpdf(t.precision),
        lambda t, y: compute_multivariate_logpdf(y, [-1.5, 4], np.linalg.inv(t.precision)),
    ),
    "normal-known-mean-inverse-wishart": (
        {"df": 4.5, "scale": SCALE, "known_mean": [-1.5, 4]},
        lambda t: stats.invwishart(4.5, SCALE).logpdf(t.covariance),
        lambda t, y: compute_multivariate_logpdf(y, [-1.5, 4], t.covariance),
    ),
    "linear-regression": (
        {"mean": [-1.5, 4], "strength": SCALE, "shape": 2.5, "rate": 0.3},
        lambda t: (
            compute_gamma_logpdf(t.precision)
            + compute_multivariate_logpdf(
                t.coefficients, [-1.5, 4], np.linalg.inv(SCALE) / t.precision
            )
        ),
        lambda t, y, x: compute_normal_logpdf(y, x @ t.coefficients, t.precision),
    ),
    "binomial-beta": (
        {"a": 2.5, "b": 0.8},
        lambda t: stats.beta(2.5, 0.8).logpdf(t.probability),
        lambda t, y, trials: stats.binom(trials, t.probability).logpmf(y),
    ),
    "categorical-dirichlet": (
        {"concentration": WEIGHTS, "categories": ["c", "a", "b"]},
        lambda t: stats.dirichlet(WEIGHTS).logpdf(t.probabilities),
        lambda t, y: stats.multinomial(1, t.probabilities).logpmf(np.arange(3) == y),
    ),
    "multinomial-dirichlet": (
        {"concentration": WEIGHTS},
        lambda t: stats.dirichlet(WEIGHTS).logpdf(t.probabilities),
        lambda t, y, trials: stats.multinomial(trials, t.probabilities).logpmf(y),
    ),
}
# The plugins' own tests check their families.
BUILT_IN = [
    e.name for e in gk.registry.entries() if (e.kind, e.package) == ("families", "gibbskit")
]


def build_example(name):
    if name != "product":
        return gk.registry.families()[name](**EXAMPLES[name][0])
    parts = "poisson-gamma", "categorical-dirichlet", "normal-inverse-wishart"
    return gk.Product(dict(zip(["n", "kind", ("x", "y")], map(build_example, parts), strict=True)))


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=pytest.mark.slow) if "known-mean-" in x else x for x in BUILT_IN],
)
def test_passes_check_family(name):
    gk.testing.check_family(build_example(name))


@pytest.mark.parametrize("name", EXAMPLES)
def test_densities_agree_with_scipy(name):
    family, (_, log_prior, log_likelihood) = build_example(name), EXAMPLES[name]
    for seed in range(5):
        case = Case.generate(family, row_count=3, perturb=False, prior_row_count=0, seed=seed)
        assert family.log_prior(case.theta) == pytest.approx(log_prior(case.theta))
        for row in case.rows:
            expected = log_likelihood(case.theta, *row)
            assert family.log_likelihood(case.theta, *row) == pytest.approx(expected, abs=1e-9)
