"""`MarginalSlice`, against quadrature and the joint distribution."""

import attrs
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import gibbskit as gk
from gibbskit.kernels.marginal_slice import INTERVAL, MarginalSlice
from gibbskit.kernels.slice import take_slice_step
from tests.benchmarks.workloads import build_pumps_model, load_pumps_data
from tests.monte_carlo import assert_mean

COUNTS = np.arange(12) % 4
shape, rate = gk.Gamma("shape", shape=4, rate=2), gk.Gamma("rate", shape=4, rate=2)
rates = gk.Gamma("rates", shape=shape, rate=rate, size=12)


def build_beta_binomial(successes, trials, prior_shape=1):
    a, b = gk.Gamma("a", shape=prior_shape, rate=0.1), gk.Gamma("b", shape=1, rate=0.1)
    probability = gk.Beta("p", a=a, b=b, size=len(successes))
    return gk.Model(gk.Binomial("y", trials=trials, probability=probability, observed=successes))


def get_interval(fit):
    return fit.continuation.snapshots[0]["p marginal counters"][INTERVAL]


@pytest.mark.parametrize(
    ("children", "expected"),
    [
        ([gk.Poisson("y", rate=rates, observed=COUNTS)], "by PoissonGamma to move shape, rate,"),
        ([gk.Poisson("y", rate=rates * rate, observed=COUNTS)], "to move shape,"),
        (
            [
                gk.Poisson("y", rate=rates, observed=COUNTS),
                gk.Normal("z", mean=rates, sd=1, observed=COUNTS),
            ],
            None,
        ),
        ([gk.Poisson("y", rate=rates * rate * shape, observed=COUNTS)], None),
        (
            [gk.Normal("y", mean=gk.Normal("m", mean=0, sd=rate, size=12), sd=1, observed=COUNTS)],
            None,
        ),
        ([build_pumps_model(**load_pumps_data()).graph.named["y"]], None),
    ],
)
def test_selection_by_structure(children, expected):
    text = gk.Model(*children).explain()
    assert expected in text if expected else "MarginalSlice" not in text


@pytest.mark.slow
def test_pumps_match_the_exact_posterior():
    model = build_pumps_model(**load_pumps_data())
    kernel = MarginalSlice(tuple(model.graph.named[x] for x in ("alpha", "beta", "theta")))
    # Without warm-up the kernel runs in every sweep, and it is the only one.
    fit = model.sample(10_000, warmup=0, kernels=[kernel], init={"alpha": 0.7, "beta": 1}, rng=1)
    assert_mean(fit["alpha"], 0.69717, sd=0.27078, error=5e-6)
    assert_mean(fit["beta"], 0.92681, sd=0.54282, error=5e-6)
    assert_mean(fit["theta"][..., 0], 0.05982, error=5e-6)
    assert_mean(fit["theta"][..., 9], 1.98983, error=5e-6)


@pytest.mark.slow
def test_weak_beta_binomial_matches_quadrature_and_mixes():
    rng = np.random.default_rng(1)
    successes = rng.binomial(5, rng.beta(4, 8, 100))
    fit = build_beta_binomial(successes, 5).sample(rng=1)
    a, b = np.meshgrid(*[np.geomspace(0.1, 300, 300)] * 2)
    log_likelihood = sum(
        n * stats.betabinom.logpmf(k, 5, a, b) for k, n in enumerate(np.bincount(successes))
    )
    weights = special.softmax(log_likelihood - 0.1 * (a + b) + np.log(a * b))
    for name, values in ("a", a), ("b", b):
        mean = np.sum(weights * values)
        assert_mean(fit[name], mean, sd=np.sqrt(np.sum(weights * (values - mean) ** 2)))
    assert_mean(fit["p"][..., 0], np.sum(weights * (a + successes[0]) / (a + b + 5)))
    assert get_interval(fit) == 1
    assert array_stats.ess(np.asarray(fit["a"])) > 2000


@pytest.mark.slow
def test_move_is_rare_if_the_data_determines_each_group():
    rng = np.random.default_rng(1)
    successes = rng.binomial(5000, rng.beta(0.7, 0.7, 100))
    assert get_interval(build_beta_binomial(successes, 5000).sample(rng=1)) > 100


def build_dirichlet_model():
    rows = gk.Dirichlet("rows", concentration=gk.Gamma("alpha", shape=2, rate=1, size=3), size=4)
    return gk.Model(gk.Multinomial("y", trials=4, probabilities=rows, observed=[[1, 1, 2]] * 4))


@pytest.mark.slow
@pytest.mark.parametrize(
    "build_model",
    [
        lambda: gk.Model(gk.Poisson("y", rate=rates * rate, observed=COUNTS)),
        lambda: build_beta_binomial(COUNTS, 3, prior_shape=0.003),
        build_dirichlet_model,
    ],
    ids=["rate in the likelihood", "underflowing shape", "Dirichlet rows"],
)
def test_joint_distribution_is_kept(build_model):
    model = build_model()
    assert "MarginalSlice" in model.explain()
    gk.testing.check_sampler(model)


@attrs.frozen
class WithStaleStatistics(MarginalSlice):
    def step(self, state, rng):
        line = self.workspace.line
        line.joint.segments.read_point(state.values, line.origin, rng)
        line.joint.conditional.prior.prepare(state.values)
        take_slice_step(line, 0, 0.0, self.workspace.widths, state, rng)
        self.workspace.conjugate.step(state, rng)


@pytest.mark.slow
def test_stale_statistics_fail_the_check():
    model = gk.Model(gk.Poisson("y", rate=rates, observed=COUNTS))
    with pytest.raises(AssertionError, match="keeps_the_joint_distribution"):
        gk.testing.check_sampler(model, [WithStaleStatistics((shape, rates))])
