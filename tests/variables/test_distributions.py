import numpy as np
import pytest
from scipy import stats

import gibbskit as gk

LATENT_EDGES = [-np.inf, -1, 2, np.inf]
CASES = [
    (gk.Normal("v", mean=1.5, sd=0.7), stats.norm(1.5, 0.7)),
    (gk.Normal("v", mean=1.5, variance=9), stats.norm(1.5, 3)),
    (gk.Normal("v", mean=1.5, precision=16), stats.norm(1.5, 0.25)),
    (gk.LogNormal("v", mean_log=0.4, sd_log=0.7), stats.lognorm(0.7, scale=np.exp(0.4))),
    (gk.StudentT("v", df=3.5, mean=-2, scale=0.6), stats.t(3.5, -2, 0.6)),
    (gk.Gamma("v", shape=2.5, rate=4), stats.gamma(2.5, scale=0.25)),
    (gk.Gamma("v", shape=0.6, scale=4), stats.gamma(0.6, scale=4)),
    (gk.Exponential("v", rate=2.5), stats.expon(scale=0.4)),
    (gk.HalfNormal("v", sd=2.5), stats.halfnorm(scale=2.5)),
    (gk.HalfCauchy("v", scale=2.5), stats.halfcauchy(scale=2.5)),
    (gk.Uniform("v", low=-2, high=5), stats.uniform(-2, 7)),
    (gk.Beta("v", a=2.5, b=0.7), stats.beta(2.5, 0.7)),
    (gk.Laplace("v", location=1, scale=2), stats.laplace(1, 2)),
    (gk.Logistic("v", location=1, scale=2), stats.logistic(1, 2)),
    (gk.Cauchy("v", location=1, scale=2), stats.cauchy(1, 2)),
    (gk.HalfStudentT("v", df=1, scale=2.5), stats.halfcauchy(scale=2.5)),
    (gk.InverseGamma("v", shape=2.5, scale=4), stats.invgamma(2.5, scale=4)),
    (gk.Pareto("v", shape=2.5, scale=4), stats.pareto(2.5, scale=4)),
    (gk.NegativeBinomial("v", mean=6, dispersion=2), stats.nbinom(2, 0.25)),
    (gk.Geometric("v", probability=0.3), stats.geom(0.3)),
    (gk.BetaBinomial("v", trials=9, a=2.5, b=0.7), stats.betabinom(9, 2.5, 0.7)),
    (gk.Hypergeometric("v", ngood=9, nbad=5, nsample=7), stats.hypergeom(14, 9, 7)),
    (
        gk.OrderedLogistic("v", predictor=0.5, cutpoints=[-1, 2]),
        stats.rv_discrete(values=([0, 1, 2], np.diff(stats.logistic.cdf(LATENT_EDGES, 0.5)))),
    ),
    (
        gk.OrderedProbit("v", predictor=0.5, cutpoints=[-1, 2]),
        stats.rv_discrete(values=([0, 1, 2], np.diff(stats.norm.cdf(LATENT_EDGES, 0.5)))),
    ),
    (gk.Poisson("v", rate=3.5), stats.poisson(3.5)),
    (gk.Binomial("v", trials=7, probability=0.3), stats.binom(7, 0.3)),
    (gk.Bernoulli("v", probability=0.3), stats.bernoulli(0.3)),
    (gk.DiscreteUniform("v", low=-2, high=5), stats.randint(-2, 6)),
    (
        gk.Categorical("v", probabilities=[0.2, 0.5, 0.3]),
        stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3])),
    ),
]


@pytest.mark.parametrize(("variable", "reference"), CASES, ids=[str(case[0]) for case in CASES])
def test_density_and_draws_agree_with_scipy(variable, reference):
    model = gk.Model(variable)
    log_density = reference.logpmf if variable.support.integer else reference.logpdf
    points = reference.ppf([0.1, 0.4, 0.9])
    for point in [*points, -7, 9.5]:
        assert model.log_density({"v": point}) == pytest.approx(log_density(point), rel=1e-12)
    parameters = {key: x.evaluate({}).reshape(x.shape)[()] for key, x in variable.arguments.items()}
    for point in points:
        tails = [f(point, **parameters) for f in (variable.log_cdf, variable.log_survival)]
        assert np.exp(tails) == pytest.approx([reference.cdf(point), reference.sf(point)])
    draws = model.sample_prior(20_000, rng=1)["v"]
    for point, probability in zip(points, reference.cdf(points), strict=True):
        assert abs((draws <= point).mean() - probability) <= 4 * np.sqrt(
            probability * (1 - probability) / 20_000
        )


def test_dirichlet_agrees_with_scipy():
    reference = stats.dirichlet([0.5, 2, 3.5])
    model = gk.Model(gk.Dirichlet("v", concentration=reference.alpha))
    assert model.log_density({"v": [0.2, 0.5, 0.3]}) == pytest.approx(
        reference.logpdf([0.2, 0.5, 0.3])
    )
    assert model.log_density({"v": [0.2, 0.5, 0.4]}) == -np.inf
    errors = model.sample_prior(20_000, rng=1)["v"].mean(axis=0) - reference.mean()
    assert (np.abs(errors) < 4 * np.sqrt(reference.var() / 20_000)).all()
