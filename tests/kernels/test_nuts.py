"""`NUTS` against exact answers, its selection, and its record of divergences."""

import attrs
import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.kernels import NUTS
from gibbskit.kernels.nuts.trajectory import Trajectory
from tests.monte_carlo import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")


def build_regression():
    """Its columns are nearly collinear, and their scales differ by 10⁶."""
    rng = np.random.default_rng(0)
    design = (100 + rng.normal(size=(30, 4))) * [1e-3, 1, 1, 1e3]
    y, beta = rng.normal(size=30), gk.Normal("beta", mean=0, sd=1000, size=4)
    covariance = np.linalg.inv(design.T @ design + 1e-6 * np.eye(4))
    model = gk.Model(gk.Normal("y", mean=design @ beta, sd=1, observed=y))
    return model, covariance @ design.T @ y, np.sqrt(covariance.diagonal())


def check_regression():
    model, means, sds = build_regression()
    fit = model.sample(3000, kernels=[NUTS("beta")], rng=1)
    for j in range(4):
        assert_mean(fit["beta"][..., j], means[j], sd=sds[j])
    return fit


def test_ill_conditioned_regression():
    fit = check_regression()
    assert fit.summary()["ess_bulk"].min() > 10_000
    assert not fit.diverging.any()


class MisweightedTrajectory(Trajectory):
    """The initial point has too little weight."""

    def _start(self, x, gradient, rng):
        return super()._start(x, gradient, rng) + 1.0


@pytest.mark.slow
def test_the_check_detects_a_wrong_weight(monkeypatch):
    monkeypatch.setattr("gibbskit.kernels.nuts.kernel.Trajectory", MisweightedTrajectory)
    with pytest.raises(AssertionError):
        check_regression()


def test_the_geometry_of_a_centred_funnel():
    """The eight schools of Rubin (1981), with the effects integrated out for the exact answer."""
    y, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    mu, tau = gk.Normal("mu", mean=0, sd=5), gk.HalfCauchy("tau", scale=5)
    theta = gk.Normal("theta", mean=mu, sd=tau, size=8)
    model = gk.Model(gk.Normal("y", mean=theta, sd=errors, observed=y))
    log_tau = np.linspace(-12, 6, 400)
    weights = special.softmax(
        stats.cauchy.logpdf(np.exp(log_tau), 0, 5)
        + log_tau
        + [
            stats.multivariate_normal.logpdf(y, cov=25 + np.diag(errors**2 + np.exp(2 * x)))
            for x in log_tau
        ]
    )
    mean = weights @ log_tau
    fit = model.sample(3000, kernels=[NUTS(mu, tau, theta)], rng=1)
    assert_mean(np.log(fit[tau]), mean, sd=np.sqrt(weights @ (log_tau - mean) ** 2))


@pytest.mark.parametrize("warmup", [0, 1000])
@pytest.mark.parametrize(
    ("successes", "trials"), [([0, 0, 5, 5], 5), ([0, 0, 1, 0], 10**5)], ids=["separated", "rare"]
)
def test_logistic_regression(successes, trials, warmup):
    x, beta = np.array([-2, -1, 1, 2.0]), gk.Normal("beta", mean=0, sd=10, size=2)
    probability = gk.expit(beta[0] + beta[1] * x)
    model = gk.Model(gk.Binomial("y", trials=trials, probability=probability, observed=successes))
    grid = np.stack(np.meshgrid(*[np.linspace(-60, 60, 601)] * 2)).reshape(2, -1)
    eta = grid[0, :, None] + grid[1, :, None] * x
    weights = special.softmax(
        eta @ successes - trials * np.logaddexp(0, eta).sum(1) - (grid**2).sum(0) / 200
    )
    fit = model.sample(5000, warmup=warmup, kernels=[NUTS(beta)], rng=1).isel(draw=slice(100, None))
    for j, mean in enumerate(grid @ weights):
        assert_mean(fit[beta][..., j], mean, sd=np.sqrt(weights @ (grid[j] - mean) ** 2))


@pytest.mark.slow
def test_separate_modes_have_correct_weights():
    roots, x = np.array([3.0, 40.0]), gk.Normal("x", mean=20, sd=100, size=2)
    model = gk.Model(gk.Normal("y", mean=x * x, sd=0.1, observed=roots**2))
    fit = model.sample(3000, kernels=[NUTS(x)], init={x: -roots}, rng=1)
    for j in range(2):
        assert_mean(fit[x][..., j] > 0, special.expit(0.004 * roots[j]))


@attrs.frozen(init=False)
class FixedNUTS(NUTS):
    """A transition as after warm-up, with an arbitrary metric and centring, and no slice step."""

    def step(self, state, rng):
        tape, x, gradient = self.workspace.tape, self.workspace.line.x, self.workspace.gradient
        metric = self.workspace.adaptation.metric
        metric.rank[0], metric.stretches[0] = 1, 0.7
        for j in range(len(x)):
            tape.centring_weights[j], metric.scales[j] = 0.3, 0.5 + j % 2
            metric.axes[0, j] = len(x) ** -0.5
        tape.prepare(state.values)
        for j in range(len(x)):
            x[j] = tape.start[j]
        self.workspace.trajectory.move(x, gradient, tape.evaluate(x, gradient), 0.3, 6, rng)
        tape.write_point(x, state.values)


def build_hierarchical_block():
    mu, sd = gk.Normal("mu", mean=1, sd=1), gk.Gamma("sd", shape=4, rate=4)
    effect = gk.StudentT("effect", df=5, mean=mu, scale=sd, size=2)
    slope = gk.LogNormal("slope", mean_log=mu / 4, sd_log=sd / 2)
    group = gk.Bernoulli("group", probability=0.4, size=3)
    y = gk.Normal("y", mean=slope * effect[group], sd=2, observed=[0, 1, 2])
    return gk.Model(y), [mu, sd, effect, slope]


def build_constrained_block():
    weights = gk.Dirichlet("weights", concentration=[0.7, 2, 1])
    cutpoints = gk.Normal("cutpoints", mean=0, sd=2, size=2, ordered=True)
    high = gk.Gamma("high", shape=3, rate=2)
    bounded = gk.Uniform("bounded", low=0, high=high)
    y = gk.OrderedLogistic(
        "y", predictor=bounded * weights, cutpoints=cutpoints, observed=[0, 1, 2]
    )
    return gk.Model(y), [weights, cutpoints, high, bounded]


def build_matrix_block():
    correlation, sd = gk.LKJ("r", dimension=2, concentration=2), gk.Gamma("sd", shape=5, rate=5)
    y = gk.MultivariateNormal("y", mean=0, sd=sd, correlation=correlation, observed=np.eye(2))
    return gk.Model(y), [correlation, sd]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "build"),
    [
        (NUTS, build_hierarchical_block),
        (FixedNUTS, build_hierarchical_block),
        (FixedNUTS, build_constrained_block),
        (FixedNUTS, build_matrix_block),
    ],
)
def test_joint_distribution(kernel, build):
    model, variables = build()
    gk.testing.check_sampler(model, [kernel(*variables)])


def test_divergences_are_reported_saved_and_resumed(tmp_path):
    x = gk.Normal("x", mean=0, sd=1, size=2)
    model = gk.Model(gk.Potential("wall", -1e9 * np.maximum(x - 1, 0) ** 2))
    with pytest.warns(gk.ConvergenceWarning, match=r"NUTS diverged in \d+ of 400 draws"):
        fit = model.sample(100, warmup=100, kernels=[NUTS(x)], rng=1)
    assert 0 < fit.diverging.mean() < 1
    np.testing.assert_array_equal(fit.to_datatree()["sample_stats"]["diverging"], fit.diverging)
    np.testing.assert_array_equal(fit.isel(chain=[1]).diverging, fit.diverging[1:2])
    thinned = model.sample(50, warmup=100, thin=2, kernels=[NUTS(x)], rng=1)
    np.testing.assert_array_equal(
        thinned.diverging[:, 1:], fit.diverging[:, 1:-1].reshape(4, -1, 2).any(2)
    )
    path = tmp_path / "run.nc"
    model.sample(40, warmup=100, kernels=[NUTS(x)], rng=1, checkpoint=path)
    resumed = model.resume(model.load(path), 60, kernels=[NUTS(x)])
    np.testing.assert_array_equal(resumed.flat, fit.flat)
    np.testing.assert_array_equal(resumed.diverging, fit.diverging)


def test_a_curve_with_a_conjugate_precision_is_selected():
    precision = gk.Gamma("precision", shape=1e-3, rate=1e-3)
    y = gk.Normal("y", mean=a * gk.exp(-b * TIMES) + c, precision=precision, observed=TIMES)
    assert "a, b, c: NUTS" in gk.Model(y).explain()


def test_unsupported_variables_raise():
    count, rate = gk.Poisson("count", rate=3), gk.Gamma("rate", shape=2, rate=1)
    rows = gk.Mixture("rows", gk.PoissonGamma(shape=1, rate=rate), observed=[1, 2])
    model = gk.Model(gk.Normal("y", mean=count, sd=1, observed=[1]), rows)
    for name, reason in (
        ("count", "is discrete"),
        ("rate", "'rows' has no gradient"),
        ("y", "no free"),
    ):
        with pytest.raises(ValueError, match=f"NUTS cannot update '{name}': .*{reason}"):
            model.explain([NUTS(name)])


a, b, c = (gk.LogNormal(name, mean_log=0, sd_log=1) for name in "abc")
noise, TIMES = gk.HalfNormal("noise", sd=1), np.arange(6.0)


@pytest.mark.parametrize(
    ("mean", "is_selected"),
    [
        (a * gk.exp(-b * TIMES) + c, True),
        (a * gk.exp(-b * TIMES), False),
        (gk.where(c < TIMES, a, b), False),
        (a + b * TIMES + c * gk.Bernoulli("switch", probability=0.5), False),
        (gk.Gamma("independent", shape=2, rate=a, size=6), False),
        (gk.Gamma("tiny", shape=0.01, rate=1, size=6).sum(), False),
    ],
    ids=["curve", "small", "discontinuous", "switched", "independent", "tiny shape"],
)
def test_selection(mean, is_selected):
    model = gk.Model(gk.Normal("y", mean=mean, sd=noise, observed=TIMES))
    assert ("NUTS" in model.explain()) == is_selected
