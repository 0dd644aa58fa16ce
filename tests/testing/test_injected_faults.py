"""`gibbskit.testing` detects each injected fault by the expected check, and passes valid code."""

import attrs
import numpy as np
import pytest
from scipy import special

import gibbskit as gk
from tests.testing.extensions import Geometric, GeometricBeta, LogWalk, OptimizedGeometricBeta

POISSON = gk.PoissonGamma(shape=2.5, rate=0.3)
NORMAL = gk.NormalKnownVariance(mean=2, sd=3)
WISHART = gk.NormalInverseWishart(mean=[1, 2], strength=0.4, df=4.5, scale=[[2, 0.5], [0.5, 3]])
UNIFORM_GEOMETRIC = GeometricBeta(a=1, b=1)


def inject_fault(family, **members):
    return type("Faulty", (type(family),), members)(**attrs.asdict(family, recurse=False))


def log_predictive_with_wrong_power(self, constants, y):
    distance = constants.distance_scale * ((constants.whitener @ (y - self.mean)) ** 2).sum()
    return constants.log_constant - (self.df + len(y)) / 2 * np.log1p(distance)


def log_likelihood_without_constant(self, theta, y, noise_sd):
    return -(((y - theta.mean) / noise_sd) ** 2) / 2 - np.log(noise_sd)


def log_vector_likelihood_without_constant(self, theta, y):
    return WISHART.log_likelihood(theta, y) + np.log(2 * np.pi) / 2


def sample_overdispersed(self, rng):
    return gk.NormalInverseWishart.sample_parameters(attrs.evolve(self, strength=0.1), rng)


def log_likelihood_with_overflow(self, theta, y):
    return np.log(theta.p) + y * np.log1p(-theta.p) + (int(y) + 2**62) * 4 / 2.0**64


FAULTS = {
    "rate for scale in draws": (
        inject_fault(
            POISSON, sample_parameters=lambda s, rng: gk.named(rate=rng.gamma(s.shape, s.rate))
        ),
        "parameters_follow_the_prior",
    ),
    "rate for scale in the density": (
        inject_fault(
            POISSON, log_prior=lambda s, t: gk.densities.gamma(t.rate, s.shape, 1 / s.rate)
        ),
        "bayes_rule",
    ),
    "dropped constant": (
        inject_fault(NORMAL, log_likelihood=log_likelihood_without_constant),
        "data_follows_the_likelihood",
    ),
    "dropped constant, vector": (
        inject_fault(WISHART, log_likelihood=log_vector_likelihood_without_constant),
        "predictive_totals_one",
    ),
    "swapped shapes in draws": (
        inject_fault(
            UNIFORM_GEOMETRIC, sample_parameters=lambda s, rng: gk.named(p=rng.beta(s.b, s.a))
        ),
        "parameters_follow_the_prior",
    ),
    "swapped shapes in the density": (
        inject_fault(UNIFORM_GEOMETRIC, log_prior=lambda s, t: gk.densities.beta(t.p, s.b, s.a)),
        "bayes_rule",
    ),
    "prior for posterior": (inject_fault(POISSON, updated=lambda s, stats: s), "bayes_rule"),
    "wrong power": (
        inject_fault(WISHART, log_predictive=log_predictive_with_wrong_power),
        "predictive_is_a_ratio_of_marginals",
    ),
    "too wide, vector": (
        inject_fault(WISHART, sample_parameters=sample_overdispersed),
        "parameters_follow_the_prior",
    ),
    "ignored exposure": (
        inject_fault(POISSON, sample_data=lambda s, t, rng, exposure: rng.poisson(t.rate)),
        "data_follows_the_likelihood",
    ),
    "wrong normalizer": (
        inject_fault(POISSON, log_normalizer=lambda s: special.gammaln(s.shape)),
        "normalizer_gives_marginals",
    ),
    "wrong kernel": (
        inject_fault(UNIFORM_GEOMETRIC, log_kernel=lambda s, t, y: y * np.log1p(-t.p)),
        "kernel_follows_the_likelihood",
    ),
    "cannot remove": (
        inject_fault(
            UNIFORM_GEOMETRIC, added=lambda s, total, w, y: s.merged(total, s.statistics(y), abs(w))
        ),
        "removing_undoes_adding",
    ),
    "compiled differs": (
        inject_fault(UNIFORM_GEOMETRIC, log_likelihood=log_likelihood_with_overflow),
        "compiled_agrees",
    ),
    "false conjugacy": (
        inject_fault(
            UNIFORM_GEOMETRIC,
            conjugate_to=gk.Conjugacy(
                prior=gk.Beta, likelihood=Geometric, parameter="p", row=lambda y: {"y": y + 1}
            ),
        ),
        "conjugate_to_is_right",
    ),
}


@pytest.mark.parametrize(("family", "name"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_family_is_rejected(family, name):
    (check,) = (check for check in gk.testing.family_checks(family) if check.name == name)
    with pytest.raises(AssertionError, match=rf"(?s)Faulty fails {name}: .*Example: "):
        check()


def test_check_family_reports_the_column_and_shrinks_the_example():
    table = gk.Product({"n": FAULTS["swapped shapes in the density"][0]})
    with pytest.raises(AssertionError, match=r"\['n'\] fails bayes_rule.*\n.* y=\[[\d.]+\]\n"):
        gk.testing.check_family(table)


@pytest.mark.parametrize("check", gk.testing.family_checks(OptimizedGeometricBeta(a=2, b=3)))
def test_family_checks_run_as_pytest_parameters(check):
    check()


def test_a_prior_whose_draws_underflow_raises():
    with pytest.raises(ValueError, match="less extreme prior"):
        gk.testing.check_family(gk.PoissonGamma(shape=0.001, rate=0.001))


def build_normal_model():
    mu, tau = gk.Normal("mu", mean=0, precision=2), gk.Gamma("tau", shape=9, scale=0.5)
    return gk.Model(gk.Normal("x", mean=mu, precision=tau, observed=np.ones(5)))


@attrs.frozen
class NoHastings(LogWalk):
    def log_hastings(self, old, new):
        return 0.0


@attrs.frozen
class PriorSampler(LogWalk):
    def step(self, state, rng):
        state[self.variable] = rng.gamma(9, 0.5)


@attrs.frozen
class NoOperation(LogWalk):
    def step(self, state, rng):
        pass


@pytest.mark.parametrize("kernel", [NoHastings, PriorSampler, NoOperation])
def test_a_faulty_kernel_is_rejected_deterministically(kernel):
    messages = set()
    for _ in range(2):
        with pytest.raises(
            AssertionError, match="fails keeps_the_joint_distribution"
        ) as exception_info:
            gk.testing.check_sampler(build_normal_model(), [kernel("tau")], rng=3)
        messages.add(str(exception_info.value))
    assert len(messages) == 1


@pytest.mark.parametrize("check", gk.testing.sampler_checks(build_normal_model(), [LogWalk("tau")]))
def test_a_correct_kernel_passes(check):
    check()


@pytest.mark.slow
def test_a_wrong_partition_posterior_is_rejected():
    @attrs.frozen(kw_only=True)
    class InflatedConcentration(gk.DirichletProcess):
        def compute_new_cluster_weight(self, clusters, rows):
            return 1.2 * self.concentration

    model = gk.Model(gk.Mixture("m", POISSON, InflatedConcentration(), observed=[1, 2, 9, 4, 4]))
    with pytest.raises(AssertionError, match=r"matches_exact_partitions.*number of clusters"):
        gk.testing.sampler_checks(model, [gk.kernels.Collapsed("m")])[-1]()


def test_exact_partitions_of_neals_nine_points():
    y = [-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]
    family = gk.NormalKnownVariance(mean=0, sd=1, noise_sd=0.1)
    labels, probabilities = gk.testing.exact_partitions(gk.Mixture("m", family, observed=y))
    assert probabilities @ (labels.max(1) + 1) == pytest.approx(4.47145, abs=1e-5)


@pytest.mark.slow
def test_a_correct_family_passes_on_100_seeds():
    for seed in range(100):
        gk.testing.check_family(GeometricBeta(a=2, b=3), rng=seed)


@pytest.mark.slow
def test_a_correct_sampler_with_heavy_tails_passes_on_100_seeds():
    scale = gk.HalfCauchy("scale", scale=5)
    model = gk.Model(gk.StudentT("y", df=1, mean=0, scale=scale, observed=np.ones(4)))
    for seed in range(100):
        gk.testing.check_sampler(model, [LogWalk(scale)], rng=seed)
