"""The oracle is accurate, and the comparison with it detects injected faults."""

import itertools
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from tests.oracle.comparison import compare_program, generate_case
from tests.oracle.distributions import DISTRIBUTIONS, compute_log_jacobian
from tests.oracle.models import observe_rows
from tests.oracle.operators import BOOLEAN, INTEGER, OPERATORS, POSITIVE, REAL, UNIT, unconstrain
from tests.oracle.quadrature import UnresolvedError, compute_reference
from tests.oracle.terms import TermGenerator, apply_operator

EXACT = SimpleNamespace(
    **{name: getattr(mpmath, name) for name in ("exp", "log", "sqrt", "tanh", "log1p", "expm1")},
    expit=mpmath.sigmoid,
    minimum=min,
    maximum=max,
    where=lambda condition, if_true, if_false: if_true if condition else if_false,
)


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda x: x.template)
@mpmath.workdps(400)
@np.errstate(all="ignore")
def test_operator_matches_its_source_in_high_precision(operator):
    constrain = {POSITIVE: mpmath.exp, UNIT: mpmath.sigmoid}
    inverse = {POSITIVE: mpmath.log, UNIT: lambda p: mpmath.log(p / (1 - p))}
    types = operator.operand_types
    source = operator.template.format(*(f"x[{j}]" for j in range(len(types))))
    choices = [(False, True) if x == BOOLEAN else (-60.0, -0.7, 2.5) for x in types]
    for operands in itertools.product(*choices):
        x = [constrain.get(t, mpmath.mpf)(u) for t, u in zip(types, operands, strict=True)]
        value = eval(source, {"x": x, "gk": EXACT, "np": EXACT})
        expected = float(inverse.get(operator.result_type, float)(value))
        assert operator.evaluate(*operands) == pytest.approx(expected, rel=1e-9, abs=1e-12)


SCIPY_CASES = {
    "normal": (0.3, (1, 2), stats.norm(1, 2)),
    "normal_variance": (0.3, (1, 4), stats.norm(1, 2)),
    "normal_precision": (0.3, (1, 4), stats.norm(1, 0.5)),
    "student": (0.3, (1, 2), stats.t(4, 1, 2)),
    "uniform": (0.3, (-1, 2), stats.uniform(-1, 3)),
    "gamma": (0.3, (1e-3, 2), stats.gamma(1e-3, scale=0.5)),
    "exponential": (0.3, (2,), stats.expon(scale=0.5)),
    "half_normal": (0.3, (2,), stats.halfnorm(scale=2)),
    "half_cauchy": (0.3, (2,), stats.halfcauchy(scale=2)),
    "beta": (0.25001, (1e8, 3e8), stats.beta(1e8, 3e8)),
    "poisson": (3, (2,), stats.poisson(2)),
    "bernoulli": (0, (0.2,), stats.bernoulli(0.2)),
    "binomial": (3, (0.2, 7), stats.binom(7, 0.2)),
    "discrete_uniform": (3, (1, 3), stats.randint(1, 4)),
    "laplace": (0.3, (1, 2), stats.laplace(1, 2)),
    "weibull": (0.3, (3, 2), stats.weibull_min(3, scale=2)),
    "power": (0.3, (3,), stats.powerlaw(3)),
    "geometric": (3, (0.2,), stats.geom(0.2, loc=-1)),
    "beta_binomial": (3, (0.01, 2, 7), stats.betabinom(7, 0.01, 2)),
    "gamma_poisson": (3, (1e8, 4e7), stats.nbinom(1e8, 4e7 / (4e7 + 1))),
    "normal_normal": (0.3, (1, 2), stats.norm(1, 5**0.5)),
    "latent_probit": (0, (0.4,), stats.bernoulli(special.ndtr(0.4))),
    "latent_count": (3, (5, 0.2), stats.poisson(1)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_density_matches_scipy(name):
    distribution, (y, parameters, expected) = DISTRIBUTIONS[name], SCIPY_CASES[name]
    u = unconstrain(y, distribution.value_type)
    arguments = list(map(unconstrain, parameters, distribution.parameter_types))
    actual = distribution.log_density(u, *arguments) - compute_log_jacobian(
        u, distribution.value_type
    )
    log_density = expected.logpmf if distribution.value_type == INTEGER else expected.logpdf
    assert actual == pytest.approx(log_density(y), abs=1e-5)
    if distribution.cdf:
        assert distribution.cdf(u, *arguments) == pytest.approx(expected.cdf(y))


def make_generator(row_count):
    generator = TermGenerator(np.random.default_rng(0), np.random.default_rng(0), 3, False)
    generator.row_count = row_count
    return generator


@pytest.mark.parametrize("shape", [1e-3, 2.0, 1e9])
@pytest.mark.parametrize("counts", [[0, 0, 0, 0], [0, 7, 1, 0]])
def test_quadrature_matches_gamma_poisson_closed_form(shape, counts):
    generator, counts = make_generator(4), np.array(counts)
    parameters = [generator.make_constant(shape, POSITIVE)] * 2
    location = {"scale": 1e-4, "radius": 0.02} if shape > 1e6 else {"radius": 1e5}
    rate = generator.add_axis(
        "x", POSITIVE, DISTRIBUTIONS["gamma"].log_density, parameters, **location
    )
    observe_rows(generator, "poisson", [rate], counts)
    reference = compute_reference(generator.specification)
    a, b = shape + counts.sum(), shape + len(counts)
    for label, mean, variance in [
        ("x", a / b, a / b**2),
        ("gk.log(x)", special.digamma(a) - np.log(b), special.polygamma(1, a)),
    ]:
        assert reference.moments[label].mean == pytest.approx(mean, abs=1e-4 * variance**0.5)
        assert reference.moments[label].sd == pytest.approx(variance**0.5, rel=1e-3)
    assert reference.elpd == pytest.approx(
        stats.nbinom.logpmf(counts, a - counts, 1 - 1 / b), abs=1e-4
    )


def test_quadrature_matches_regression_closed_form_in_three_dimensions():
    generator, rng = make_generator(6), np.random.default_rng(1)
    design, y = rng.normal(size=(6, 3)), rng.normal(size=6)
    unit = generator.make_constant(1.0, POSITIVE)
    terms = [generator.add_axis(x, REAL, stats.norm.logpdf) for x in "abc"]
    mean = apply_operator("", REAL, lambda *b: sum(map(np.multiply, design.T, b)), *terms)
    observe_rows(generator, "normal", [mean, unit], y)
    reference = compute_reference(generator.specification)
    covariance = np.linalg.inv(np.eye(3) + design.T @ design)
    means = [reference.moments[x].mean for x in "abc"]
    assert means == pytest.approx(covariance @ design.T @ y, abs=1e-3)
    precision = np.linalg.inv(np.eye(6) + design @ design.T)
    variances = 1 / np.diag(precision)
    expected = stats.norm.logpdf(precision @ y * variances, scale=variances**0.5)
    assert reference.elpd == pytest.approx(expected, abs=1e-3)


def test_quadrature_rejects_a_truncated_posterior():
    generator = make_generator(2)
    mean = generator.add_axis("x", REAL, lambda u: stats.norm.logpdf(u, scale=50), radius=10)
    observe_rows(
        generator, "normal", [mean, generator.make_constant(1.0, POSITIVE)], np.array([9, 12])
    )
    with pytest.raises(UnresolvedError, match="radius=10"):
        compute_reference(generator.specification)


@pytest.mark.slow
@pytest.mark.parametrize("form", range(0, 100, 3))
def test_reference_is_stable_on_a_finer_grid(form):
    specification, reference, _ = generate_case(form, 0)
    finer = compute_reference(specification, first_level=1)
    for label in reference.moments.keys() & finer.moments.keys():
        moment = finer.moments[label]
        tolerance = 0.005 * moment.sd + 1e-12  # A constant statistic differs only by rounding.
        assert reference.moments[label].mean == pytest.approx(moment.mean, abs=tolerance)
    assert reference.elpd == pytest.approx(finer.elpd, abs=0.005)


@pytest.fixture(scope="module")
def logistic_reference():
    generator = make_generator(4)
    slope = generator.add_axis("slope", REAL, lambda u: stats.norm.logpdf(u, scale=10))
    logit = apply_operator("", UNIT, lambda u: u * np.array([-1, 0, 1, 40]), slope)
    trials = generator.make_constant([1000, 1000, 1000, 1], INTEGER)
    observe_rows(generator, "binomial", [logit, trials], np.array([120, 500, 880, 0]))
    return compute_reference(generator.specification)


LOGISTIC_PROGRAM = """
slope = gk.Normal("slope", mean=0, sd=10)
p = gk.expit(slope * np.array([-1, 0, 1, 40]))
y = gk.Binomial("y", trials=[1000, 1000, 1000, 1], probability=p, observed=[120, 500, 880, 0])
"""


def test_correct_program_passes(logistic_reference):
    outcome = compare_program(LOGISTIC_PROGRAM, logistic_reference, 0, 3000)
    assert outcome.moment_errors and outcome.loo_errors and not outcome.failures


@pytest.mark.parametrize(
    ("correct", "faulty", "expected_failure"),
    [
        pytest.param("=p,", "=np.minimum(p, 1 - 1e-16),", "slope: mean", marks=pytest.mark.slow),
        ("880, 0]", "884, 0]", "slope: mean"),  # Shifts the mean by 0.3 sd.
        ("mean=0, sd=10", "mean=1.82, sd=0.08", "variance of asinh(slope)"),
        ("120, 500", "120, 520", "loo row 1"),  # This row does not affect the posterior.
        ("sd=10", "sd=-10", "Traceback"),
    ],
)
def test_injected_fault_is_detected(logistic_reference, correct, faulty, expected_failure):
    outcome = compare_program(
        LOGISTIC_PROGRAM.replace(correct, faulty), logistic_reference, 0, 3000
    )
    assert any(failure.startswith(expected_failure) for failure in outcome.failures)
