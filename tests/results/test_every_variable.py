"""Each distribution and modifier in each kind of result, against scipy's densities and means."""

from collections.abc import Callable
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gibbskit as gk
from tests.results.synthetic_fits import build_fit

MATRIX, CUTPOINTS = np.array([[1.0, 0.4], [0.4, 0.8]]), np.array([-0.5, 1.0])
X, GROUPS = np.array([0.1, -0.3, 0.5, 0.2]), np.array(list("aabb"))
POSITIVE_ROWS, COUNTS = np.array([1.5, 2.0, 3.1, 1.2]), np.array([0, 1, 2, 1])
VECTORS = np.array([[0.1, 0.5], [-1.0, 0.2], [0.3, 0.9], [1.0, 2.0]])
MATRICES = MATRIX * POSITIVE_ROWS[:, None, None]
CORRELATIONS = np.array([[[1, r], [r, 1]] for r in X])
LOW, HIGH = np.array([1.0, 0.5, -np.inf, 0.2]), np.array([1.0, np.inf, 0.3, 0.7])


class Reference(NamedTuple):
    """The part of scipy's interface that the tests use."""

    logpdf: Callable
    mean: Callable


class Case(NamedTuple):
    cls: type
    get_keywords: Callable
    """Of the linear predictor, as an expression with an entry for each row."""
    get_reference: Callable
    """Of one row's linear predictor."""
    observed: object = POSITIVE_ROWS


def build_table(probabilities):
    probabilities = np.asarray(probabilities)
    mean = probabilities @ np.arange(len(probabilities))
    return Reference(lambda y: np.log(probabilities[int(y)]), lambda: mean)


def build_ordinal(cdf, eta):
    return build_table(np.diff([0, *cdf(CUTPOINTS - eta), 1]))


def build_modified_poisson(eta, zero_probability, first):
    pmf = stats.poisson.pmf(np.arange(40), np.exp(eta)) * (np.arange(40) >= first)
    pmf *= (1 - zero_probability) / pmf.sum()
    return build_table(pmf + zero_probability * (np.arange(40) == 0))


def build_censored_normal(eta):
    def compute_log_likelihood(bounds):
        probability = np.diff(stats.norm.cdf(bounds, eta))[0]
        return np.log(probability or stats.norm.pdf(bounds[0], eta))

    return Reference(compute_log_likelihood, lambda: eta)


def build_vector(distribution, mean):
    return Reference(getattr(distribution, "logpmf", None) or distribution.logpdf, lambda: mean)


CASES = {
    "Laplace": Case(gk.Laplace, lambda e: dict(location=e, scale=2), lambda e: stats.laplace(e, 2)),
    "Logistic": Case(
        gk.Logistic, lambda e: dict(location=e, scale=2), lambda e: stats.logistic(e, 2)
    ),
    "Cauchy": Case(gk.Cauchy, lambda e: dict(location=e, scale=2), lambda e: stats.cauchy(e, 2)),
    "LogNormal": Case(
        gk.LogNormal,
        lambda e: dict(mean_log=e, sd_log=0.5),
        lambda e: stats.lognorm(0.5, scale=np.exp(e)),
    ),
    "InverseGamma": Case(
        gk.InverseGamma,
        lambda e: dict(shape=6, scale=np.exp(e)),
        lambda e: stats.invgamma(6, scale=np.exp(e)),
    ),
    "Pareto": Case(
        gk.Pareto,
        lambda e: dict(shape=5 + np.exp(e), scale=1),
        lambda e: stats.pareto(5 + np.exp(e)),
    ),
    "HalfStudentT": Case(
        gk.HalfStudentT,
        lambda e: dict(df=4, scale=np.exp(e)),
        lambda e: Reference(
            lambda y: np.log(2) + stats.t.logpdf(y, 4, scale=np.exp(e)), lambda: np.exp(e)
        ),
    ),
    "NegativeBinomial": Case(
        gk.NegativeBinomial,
        lambda e: dict(mean=np.exp(e), dispersion=3),
        lambda e: stats.nbinom(3, 3 / (3 + np.exp(e))),
        COUNTS,
    ),
    "Geometric": Case(
        gk.Geometric,
        lambda e: dict(probability=gk.expit(e)),
        lambda e: stats.geom(special.expit(e)),
        COUNTS + 1,
    ),
    "BetaBinomial": Case(
        gk.BetaBinomial,
        lambda e: dict(trials=5, a=np.exp(e), b=2),
        lambda e: stats.betabinom(5, np.exp(e), 2),
        COUNTS,
    ),
    "Hypergeometric": Case(
        gk.Hypergeometric,
        lambda e: dict(ngood=gk.where(e > 0.5, 7, 3), nbad=5, nsample=4),
        lambda e: stats.hypergeom(12 if e > 0.5 else 8, 7 if e > 0.5 else 3, 4),
        COUNTS,
    ),
    "OrderedLogistic": Case(
        gk.OrderedLogistic,
        lambda e: dict(predictor=e, cutpoints=CUTPOINTS),
        lambda e: build_ordinal(special.expit, e),
        COUNTS,
    ),
    "OrderedProbit": Case(
        gk.OrderedProbit,
        lambda e: dict(predictor=e, cutpoints=CUTPOINTS),
        lambda e: build_ordinal(special.ndtr, e),
        COUNTS,
    ),
    "Multinomial": Case(
        gk.Multinomial,
        lambda e: dict(trials=2, probabilities=gk.softmax(e[:, None] * np.array([0, 1]))),
        lambda e: build_vector(
            stats.multinomial(2, special.softmax([0, e])), 2 * special.softmax([0, e])
        ),
        np.column_stack([COUNTS, 2 - COUNTS]),
    ),
    "MultivariateNormal": Case(
        gk.MultivariateNormal,
        lambda e: dict(mean=e[:, None] * CUTPOINTS, precision=np.linalg.inv(MATRIX)),
        lambda e: build_vector(stats.multivariate_normal(e * CUTPOINTS, MATRIX), e * CUTPOINTS),
        VECTORS,
    ),
    "MultivariateStudentT": Case(
        gk.MultivariateStudentT,
        lambda e: dict(df=6, mean=e[:, None] * CUTPOINTS, scale=MATRIX),
        lambda e: build_vector(stats.multivariate_t(e * CUTPOINTS, MATRIX, 6), e * CUTPOINTS),
        VECTORS,
    ),
    "Wishart": Case(
        gk.Wishart,
        lambda e: dict(df=3 + np.exp(e), scale=MATRIX),
        lambda e: stats.wishart(3 + np.exp(e), MATRIX),
        MATRICES,
    ),
    "InverseWishart": Case(
        gk.InverseWishart,
        lambda e: dict(df=9, scale=np.exp(e)[:, None, None] * MATRIX),
        lambda e: stats.invwishart(9, np.exp(e) * MATRIX),
        MATRICES,
    ),
    "LKJ": Case(
        gk.LKJ,
        lambda e: dict(dimension=2, concentration=np.exp(e)),
        lambda e: Reference(
            lambda y: stats.beta.logpdf(y[0, 1], np.exp(e), np.exp(e), -1, 2), lambda: np.eye(2)
        ),
        CORRELATIONS,
    ),
    "truncate": Case(
        gk.Normal,
        lambda e: dict(mean=e, sd=1, truncate=(1, None)),
        lambda e: stats.truncnorm(1 - e, np.inf, e),
    ),
    "zero_inflation": Case(
        gk.Poisson,
        lambda e: dict(rate=np.exp(e), zero_inflation=0.3),
        lambda e: build_modified_poisson(e, 0.3, 0),
        COUNTS,
    ),
    "hurdle": Case(
        gk.Poisson,
        lambda e: dict(rate=np.exp(e), hurdle=gk.expit(e)),
        lambda e: build_modified_poisson(e, special.expit(e), 1),
        COUNTS,
    ),
    "ordered": Case(
        gk.Normal,
        lambda e: dict(mean=e[:, None], sd=1, ordered=True),
        lambda e: Reference(
            lambda y: np.log(2) + stats.norm.logpdf(y, e).sum(),
            lambda: e + np.array([-1, 1]) / np.sqrt(np.pi),
        ),
        VECTORS,
    ),
    "Censored": Case(
        gk.Normal,
        lambda e: dict(mean=e, sd=1),
        build_censored_normal,
        gk.Censored(low=LOW, high=HIGH),
    ),
}
SHAPE, MU, EFFECT_SD = (2, 26), 0.7, 1e-3


def build_model(case):
    """The priors are so narrow that each row's predictive mean is known."""
    mu = gk.Normal("mu", mean=MU, sd=EFFECT_SD)
    effect = gk.Normal("effect", mean=mu, sd=EFFECT_SD, index=["a", "b"])
    eta = effect[gk.Data("group", GROUPS)] + gk.Data("x", X)
    return gk.Model(case.cls("y", **case.get_keywords(eta), observed=case.observed))


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def fit(case):
    """Draws alternate between two values of `effect`, so that references are evaluated twice."""
    effects = np.resize([[0.1, -0.2], [0.15, -0.3]], (*SHAPE, 2))
    return build_fit(build_model(case), {"mu": np.full(SHAPE, MU), "effect": effects})


def compute_log_likelihoods(case, effects):
    is_censored = isinstance(case.observed, gk.Censored)
    rows = np.column_stack([LOW, HIGH]) if is_censored else case.observed
    references = map(case.get_reference, np.repeat(effects, 2) + X)
    pairs = zip(references, rows, strict=True)
    return np.array([(getattr(x, "logpmf", None) or x.logpdf)(y) for x, y in pairs])


def assert_centre(case, draws, eta):
    """`draws` are independent, along the first axis."""
    expected = case.get_reference(eta).mean()
    if case.cls is gk.Cauchy:
        draws, expected = draws < eta + 2, 0.75
    error = np.abs(draws.mean(axis=0) - expected)
    assert np.all(error <= 4 * draws.std(axis=0) / np.sqrt(len(draws)))


def test_log_density(case):
    effects = np.array([0.699, 0.702])
    expected = compute_log_likelihoods(case, effects).sum()
    expected += stats.norm.logpdf([MU, *effects], MU, EFFECT_SD).sum()
    assert build_model(case).log_density({"mu": MU, "effect": effects}) == pytest.approx(expected)


def test_export(case, fit):
    expected = np.array([compute_log_likelihoods(case, x) for x in fit["effect"][0, :2]])
    tree = fit.to_datatree(log_likelihood=True, predictive=True, rng=1)
    assert tree.log_likelihood["y"].values[0, :2] == pytest.approx(expected)
    assert tree.posterior_predictive["y"].dims[2:] == tree.observed_data["y"].dims
    lp = tree.sample_stats["lp"].values[0, :2]
    densities = [
        build_model(case).log_density({"mu": MU, "effect": x}) for x in fit["effect"][0, :2]
    ]
    assert np.diff(lp) == pytest.approx(np.diff(densities), abs=1e-4)


@pytest.mark.filterwarnings("ignore:The leave-one-out scores")
@pytest.mark.slow
def test_loo(case, fit):
    terms = np.array([compute_log_likelihoods(case, x) for x in fit["effect"][0, :2]])
    scores = fit.loo().pointwise
    in_sample = special.logsumexp(terms, axis=0) - np.log(2)
    assert (scores.elpd + scores.p_loo).to_numpy() == pytest.approx(in_sample)
    if case.cls is not gk.Hypergeometric:  # Its threshold hides mass from these draws.
        expected = np.log(2) - special.logsumexp(-terms, axis=0)
        assert scores.elpd.to_numpy() == pytest.approx(expected)


def test_prediction_at_new_rows_and_groups(case, fit):
    table = pd.DataFrame({"group": ["b"] * 8 + ["new"] * 8, "x": [-0.7] * 8 + [0.6] * 8})
    draws = fit.isel(draw=slice(0, None, 2)).sample_predictive("y", data=table, rng=1)
    event_shape = fit.graph.named["y"].event_shape
    assert draws.shape == (2, 13, 16, *event_shape)
    assert_centre(case, draws[:, :, :8].reshape(-1, *event_shape), -0.9)
    assert_centre(case, draws[:, :, 8:].reshape(-1, *event_shape), MU + 0.6)


@pytest.mark.slow
def test_prior_simulation(case):
    assert_centre(case, build_model(case).sample_prior(150, rng=1)["y"][:, 2], MU + X[2])


@pytest.mark.slow
def test_save_load_summary_and_plot(case, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = build_model(case).load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert loaded.summary().index.tolist() == ["mu", "effect[a]", "effect[b]"]
    plt.switch_backend("agg")
    assert gk.plot.predictive(loaded, "y").get_xlabel() == "y"
    plt.close("all")


def test_every_later_variable_has_a_case():
    released = "Normal StudentT Gamma Exponential HalfNormal HalfCauchy Uniform Beta Dirichlet "
    released += "Poisson Binomial Bernoulli DiscreteUniform Categorical"
    classes = [getattr(gk, name) for name in gk.__all__ if name not in released.split()]
    modules = "continuous", "discrete", "multivariate"
    names = {
        cls.__name__
        for cls in classes
        if isinstance(cls, type) and any(f"variables.{x}" in cls.__module__ for x in modules)
    }
    assert len(names) > 18
    assert names <= CASES.keys()
