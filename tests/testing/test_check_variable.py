"""`check_variable` passes on every registered variable, and fails on injected faults."""

from typing import ClassVar

import numpy as np
import pytest
from gibbskit_circular import VonMises
from gibbskit_survival import Weibull
from scipy import special

import gibbskit as gk
from gibbskit.support import COUNT, NON_NEGATIVE, POSITIVE, REAL

MATRIX = np.array([[2.0, 0.6], [0.6, 1.0]])
PATH = np.eye(4, k=1) + np.eye(4, k=-1)
EXAMPLES = [
    gk.Normal("y", mean=[1, -300], sd=[2, 1e-3]),
    gk.StudentT("y", df=[0.7, 30], mean=1, scale=2),
    gk.Laplace("y", location=1, scale=2),
    gk.Logistic("y", location=1, scale=2),
    gk.Cauchy("y", location=1, scale=2),
    gk.LogNormal("y", mean_log=1, sd_log=2),
    gk.Gamma("y", shape=40, rate=3),
    gk.Gamma("y", shape=0.08, rate=3),
    gk.InverseGamma("y", shape=2.5, scale=3),
    gk.InverseGamma("y", shape=0.08, scale=3),
    gk.Pareto("y", shape=2.5, scale=3),
    gk.Pareto("y", shape=0.08, scale=3),
    gk.Exponential("y", rate=3),
    gk.HalfNormal("y", sd=3),
    gk.HalfCauchy("y", scale=3),
    gk.HalfStudentT("y", df=4, scale=3),
    gk.Uniform("y", low=-2, high=5),
    gk.Beta("y", a=[0.3, 20], b=[0.7, 5]),
    gk.Dirichlet("y", concentration=[0.8, 2, 3]),
    gk.Poisson("y", rate=[0.3, 500]),
    gk.NegativeBinomial("y", mean=6, dispersion=[0.3, 1e8]),
    gk.Geometric("y", probability=[0.01, 1]),
    gk.Bernoulli("y", probability=0.3),
    gk.Binomial("y", trials=[7, 2000], probability=0.3),
    gk.BetaBinomial("y", trials=40, a=[0.4, 3000], b=[0.6, 5000]),
    gk.Hypergeometric("y", ngood=[9, 10**6], nbad=[5, 10**7], nsample=[7, 900]),
    gk.DiscreteUniform("y", low=-2, high=5),
    gk.Categorical("y", probabilities=[0.2, 0, 0.8]),
    gk.Multinomial("y", trials=[3, 6], probabilities=[[0.2, 0, 0.8], [0.1, 0.4, 0.5]]),
    gk.OrderedLogistic("y", predictor=[0.5, 40], cutpoints=[[-1, 0, 2], [-3, 1, 2]]),
    gk.OrderedProbit("y", predictor=[0.5, -20], cutpoints=[-1, 0, 2]),
    gk.MultivariateNormal("y", mean=[1, 2], covariance=MATRIX),
    gk.MultivariateStudentT("y", df=3, mean=[1, 2], scale=MATRIX),
    gk.Wishart("y", df=5, scale=MATRIX),
    gk.InverseWishart("y", df=5, scale=MATRIX),
    gk.LKJ("y", dimension=3, concentration=2),
    gk.MarkovChain("y", transition=[[0.3, 0.7], [0, 1]], initial=[0.8, 0.2], size=3),
    gk.Dirichlet("y", concentration=[2, 0, 1.5, 3]),
    gk.GaussianRandomWalk("y", sd=0.5, initial_mean=1, initial_sd=2, order=2, size=4),
    gk.Autoregressive("y", mean=1, coefficients=[0.5, -0.3], sd=2, size=4),
    gk.ConditionalAutoregressive("y", adjacency=PATH, sd=2, correlation=0.7),
    gk.ConditionalAutoregressive("y", adjacency=PATH, sd=2),
    gk.Normal("y", mean=1, sd=2, truncate=([0, 30], [4, np.inf])),
    gk.Poisson("y", rate=3, truncate=(1, 6)),
    gk.NegativeBinomial("y", mean=3, dispersion=2, zero_inflation=0.3),
    gk.Poisson("y", rate=0.5, hurdle=0.3),
    gk.Gamma("y", shape=2, rate=1, hurdle=0.3),
    gk.Normal("y", mean=0, sd=2, size=3, ordered=True),
    VonMises("y", mean=3, concentration=2),
    Weibull("y", shape=1.7, rate=0.6, censored_at=[0, 1.5]),
    Weibull("y", shape=[0.6, 200], scale=300, censored_at=[400, 0]),
    Weibull("y", shape=1.7, scale=3, truncate=(2, None)),
]
# These have no density of one row given constants, so other checks cover them.
EXEMPT = {gk.Mixture, gk.Potential}


def list_checks():
    for variable in EXAMPLES:
        # A density that is not vectorised is compiled, as are the samplers of `compiled_agrees`.
        is_quick = variable.distribution.vectorised and variable.correction is None
        for check in gk.testing.variable_checks(variable):
            marks = [] if is_quick and check.name != "compiled_agrees" else [pytest.mark.slow]
            yield pytest.param(check, marks=marks)


def test_every_registered_variable_has_an_example():
    assert set(gk.registry.variables().values()) - EXEMPT - set(map(type, EXAMPLES)) == set()


@pytest.mark.parametrize("check", list(list_checks()))
def test_example_passes(check):
    check()


class Waiting(gk.Variable):
    """A correct exponential distribution with a `log_cdf` alone."""

    parameters: ClassVar = {"rate": POSITIVE}
    support = NON_NEGATIVE
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y, rate):
        return np.log(rate) - rate * y

    @staticmethod
    def sample(rng, rate):
        return rng.exponential(1 / rate)

    @staticmethod
    def log_cdf(y, rate):
        return np.log(-np.expm1(-rate * y)) if rate * y < 1 else np.log1p(-np.exp(-rate * y))


def inject(base, **functions):
    """A subclass that replaces `functions`, and keeps the optional members of `base`."""
    names = "log_density", "sample", "log_cdf", "log_survival"
    members = {name: getattr(base, name) for name in names} | functions
    members = {name: x and staticmethod(x) for name, x in members.items()}
    return type(
        "Faulty", (base,), {**members, "vectorised": base.vectorised, "has_bounded_density": True}
    )


def list_failures(variable):
    failures = set()
    for check in gk.testing.variable_checks(variable)[:-1]:  # All but `compiled_agrees`.
        try:
            check()
        except AssertionError:
            failures.add(check.name)
    return failures


TOTAL, DRAWS, TAILS = "density_totals_one", "draws_follow_the_density", "tails_follow_the_density"
FAULTS = {
    "none": ({}, set()),
    "constant": ({"log_density": lambda y, rate: np.log(0.999 * rate) - rate * y}, {TOTAL, TAILS}),
    "rate for scale": ({"sample": lambda rng, rate: rng.exponential(rate)}, {DRAWS}),
    "scale 10% high": ({"sample": lambda rng, rate: rng.exponential(1.1 / rate)}, {DRAWS}),
    "wrong CDF": ({"log_cdf": lambda y, rate: Waiting.log_cdf(y, 1.001 * rate)}, {TAILS}),
    "lower tail": ({"log_cdf": lambda y, rate: np.log1p(-np.exp(-rate * y))}, {TAILS}),
    "upper tail": ({"log_cdf": lambda y, rate: np.log(-np.expm1(-rate * y))}, {TAILS}),
    "wrong survival": ({"log_survival": lambda y, rate: -y / rate}, {TAILS}),
    "log_kernel": ({"log_kernel": lambda y, rate: -rate * y}, {"kernels_agree"}),
    "build_kernel": (
        {
            "build_kernel": lambda y, rate: -rate * y,
            "build_base_measure": lambda y, rate: gk.log(rate),
        },
        {"kernels_agree"},
    ),
    "log_density beside build_kernel": (
        {
            "build_kernel": lambda y, rate: gk.log(rate) - rate * y,
            "log_density": lambda y, rate: -rate * y,
        },
        {"kernels_agree"},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_scalar_fault_fails_the_expected_checks(name):
    functions, expected = FAULTS[name]
    assert list_failures(inject(Waiting, **functions)("y", rate=2)) == expected


def test_draws_outside_the_support_fail():
    faulty = inject(Waiting, sample=lambda rng, rate: rng.exponential(1 / rate) - 1e-3)
    assert "draws_are_in_the_support" in list_failures(faulty("y", rate=2))


def test_discrete_cdf_that_excludes_its_argument_fails():
    faulty = inject(gk.Poisson, log_cdf=lambda y, rate: np.log(special.gammaincc(y, rate)))
    assert list_failures(faulty("y", rate=3)) == {TAILS}


class NormalPair(gk.Variable):
    parameters: ClassVar = {"correlation": REAL}
    support = REAL.vector(2)
    vectorised = has_bounded_density = True

    @staticmethod
    def log_density(y, correlation):
        first, second, sd = y[..., 0], y[..., 1], np.sqrt(1 - correlation**2)
        return gk.densities.normal(first, 0, 1) + gk.densities.normal(
            second, correlation * first, sd
        )

    @staticmethod
    def sample(rng, correlation):
        first = rng.normal(0 * correlation)
        return np.stack([first, rng.normal(correlation * first, np.sqrt(1 - correlation**2))], -1)


@pytest.mark.parametrize(
    ("functions", "expected"),
    [
        ({}, set()),
        (
            {"log_density": lambda y, correlation: NormalPair.log_density(y, correlation) - 0.05},
            {DRAWS},
        ),
        ({"sample": lambda rng, correlation: NormalPair.sample(rng, correlation + 0.15)}, {DRAWS}),
    ],
)
def test_vector_fault_fails_the_expected_checks(functions, expected):
    assert list_failures(inject(NormalPair, **functions)("y", correlation=0.3)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "variable",
    [
        inject(gk.Wishart, sample=lambda rng, df, scale: gk.Wishart.sample(rng, df + 0.5, scale))(
            "y", df=5, scale=MATRIX
        ),
        inject(
            gk.Multinomial,
            log_density=lambda y, trials, probabilities: gk.densities.multinomial(y, probabilities),
        )("y", trials=4, probabilities=[0.2, 0.3, 0.5]),
    ],
    ids=["wrong df", "any total"],
)
def test_constrained_fault_fails(variable):
    assert list_failures(variable) == {DRAWS}


@pytest.mark.slow
def test_integer_overflow_in_compiled_code_fails():
    class Overflowing(gk.Variable):
        parameters: ClassVar = {"base": COUNT}
        support = COUNT
        log_density = staticmethod(lambda y, base: gk.densities.poisson(y, 1.0))
        sample = staticmethod(lambda rng, base: rng.poisson(1.0) * (int(base) << 63 > 0))

    with pytest.raises(AssertionError, match="compiled_agrees: sample should be the same"):
        gk.testing.check_variable(Overflowing("y", base=2))


def test_unsuitable_variables_are_rejected():
    with pytest.raises(TypeError, match="instance of a Variable"):
        gk.testing.check_variable(gk.Normal)
    with pytest.raises(ValueError, match=r"constant parameters.*Normal 'y'"):
        gk.testing.check_variable(gk.Normal("y", mean=gk.Normal("mu", mean=0, sd=1), sd=1))


@pytest.mark.slow
def test_draws_that_underflow_are_rejected():
    with pytest.raises(ValueError, match="less extreme parameters"):
        gk.testing.check_variable(gk.Gamma("y", shape=0.001, rate=0.001))
