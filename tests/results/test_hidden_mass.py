"""If removing a row allows unvisited states, its score is accurate or marked unreliable."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import gibbskit as gk

pytestmark = [
    pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The leave-one-out scores"),
]
GRID = np.arange(0.0005, 40, 0.001)[:, None]


class Pareto(gk.Variable):
    parameters = {"minimum": gk.support.POSITIVE}  # noqa: RUF012
    support = gk.support.POSITIVE

    def limits(self):
        return self.arguments["minimum"], np.inf

    @staticmethod
    def log_density(y, minimum):
        return np.log(minimum) - 2 * np.log(y)

    @staticmethod
    def sample(rng, minimum):
        return minimum / rng.random()


def compute_exact_elpd(log_prior, terms):
    """From log likelihoods by grid point and row."""
    leave_one_out = [np.delete(terms, row, axis=1).sum(axis=1) for row in range(terms.shape[1])]
    log_prior = np.ravel(log_prior)
    return logsumexp(log_prior + terms.sum(axis=1)) - logsumexp(log_prior + leave_one_out, axis=1)


def assert_scores(fit, expected, unreliable_rows):
    scores = fit.loo().pointwise
    assert np.flatnonzero(~scores.reliable).tolist() == unreliable_rows
    np.testing.assert_allclose(scores.elpd[scores.reliable], expected[scores.reliable], atol=0.1)


@pytest.mark.parametrize(
    ("y", "unreliable_rows"), [([0.2, 0.5, 0.7, 0.9, 3], [4]), ([0.2, 0.5, 3, 0.9, 3], [])]
)
def test_row_that_bounds_a_uniform(y, unreliable_rows):
    high = gk.Gamma("high", shape=2, rate=0.5)
    fit = gk.Model(gk.Uniform("y", low=0, high=high, observed=y)).sample(rng=1)
    terms = stats.uniform.logpdf(y, 0, GRID)
    assert_scores(
        fit, compute_exact_elpd(stats.gamma.logpdf(GRID, 2, 0, 2), terms), unreliable_rows
    )


@pytest.mark.parametrize(("last", "unreliable_rows"), [(8, [4]), (5.5, [4]), (1, [])])
def test_row_that_fixes_a_discrete_unknown(last, unreliable_rows):
    y, wide = [0.1, -0.3, 0.2, 0.5, last], gk.Bernoulli("wide", probability=0.5)
    fit = gk.Model(gk.Normal("y", mean=0, sd=gk.where(wide, 5, 1), observed=y)).sample(rng=1)
    expected = compute_exact_elpd([0, 0], stats.norm.logpdf(y, 0, [[1], [5]]))
    assert_scores(fit, expected, unreliable_rows)
    assert fit.loo().pointwise.elpd[4] == pytest.approx(expected[4], abs=0.05)


@pytest.mark.slow
def test_rows_that_bound_the_trials_of_their_groups():
    y, trials = np.array([[3, 4, 3, 9], [5, 6, 6, 4]]), gk.Poisson("n", rate=8, size=2)
    counts = gk.Binomial(
        "y", trials=trials[np.repeat([0, 1], 4)], probability=0.6, observed=y.ravel()
    )
    fit, n = gk.Model(counts).sample(rng=1, init={"n": 10}), np.arange(80)[:, None]
    log_prior = stats.poisson.logpmf(n, 8)
    expected = [compute_exact_elpd(log_prior, stats.binom.logpmf(group, n, 0.6)) for group in y]
    assert_scores(fit, np.concatenate(expected), [3])


@pytest.mark.slow
def test_rows_that_bound_a_threshold():
    x, threshold = np.array([1.0, 2, 3, 6, 7, 8]), gk.Uniform("cut", low=0, high=40)
    y = gk.Bernoulli("y", probability=x > threshold, observed=x > 4)
    terms = np.where((x > GRID) == (x > 4), 0, -np.inf)
    assert_scores(gk.Model(y).sample(rng=1, init={"cut": 4}), compute_exact_elpd(0, terms), [2, 3])


@pytest.mark.slow
def test_row_that_bounds_the_limits_of_a_plugin():
    y, minimum = np.array([2.0, 5, 6, 9]), gk.Uniform("minimum", low=0, high=40)
    fit = gk.Model(Pareto("y", minimum=minimum, observed=y)).sample(rng=1, init={"minimum": 1})
    scores = fit.loo().pointwise
    assert not scores.reliable[0]
    expected = compute_exact_elpd(0, stats.pareto.logpdf(y, 1, 0, GRID))
    assert_scores(fit, expected, [0])


@pytest.mark.slow
def test_row_whose_latent_bounds_an_unknown():
    y, high = np.array([0.2, 0.5, 0.7, 0.9, 3]), gk.Gamma("high", shape=2, rate=0.5)
    z = gk.Uniform("z", low=0, high=high, size=5)
    model = gk.Model(gk.Normal("y", mean=z, sd=0.001, observed=y))
    with np.errstate(divide="ignore"):
        terms = np.log(stats.norm.cdf(GRID, y, 0.001) / GRID)
    expected = compute_exact_elpd(stats.gamma.logpdf(GRID, 2, 0, 2), terms)
    assert_scores(model.sample(rng=1, init={"z": y, "high": 4}), expected, [4])


@pytest.mark.slow
def test_row_that_keeps_a_parameter_in_range():
    x, slope = np.array([0.1, 0.2, 0.3, 0.3, 1]), gk.Uniform("slope", low=0, high=40)
    fit = gk.Model(gk.Bernoulli("y", probability=slope * x, observed=[1] * 5)).sample(
        rng=1, init={"slope": 0.5}
    )
    assert not fit.loo().pointwise.reliable[4]


@pytest.mark.slow
def test_change_point_model_has_no_hidden_mass():
    y, switch = (
        gk.datasets.coal().disasters.to_numpy(),
        gk.DiscreteUniform("switch", low=1, high=111),
    )
    early, late = (gk.Gamma(name, shape=1, rate=1) for name in ("early", "late"))
    rate = gk.where(np.arange(112) < switch, early, late)
    fit = gk.Model(gk.Poisson("y", rate=rate, observed=y)).sample(rng=1)
    scores = fit.loo().pointwise
    assert (scores.reliable | (scores.pareto_k > 0.7)).all()
