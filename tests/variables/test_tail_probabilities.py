"""`log_cdf` and `log_survival` of the built-in variables, against 120-digit references."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import gibbskit as gk
from gibbskit.expressions.calls import map_rows
from gibbskit.variables import continuous, discrete

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compute_gamma_tails(shape, x):
    if x < shape:
        log_scale = shape * mp.log(x) - x - mp.loggamma(shape + 1)
        lower = mp.exp(log_scale) * mp.hyp1f1(1, shape + 1, x, maxterms=10**6)
        return lower, 1 - lower
    upper = mp.gammainc(shape, x, regularized=True)
    return 1 - upper, upper


def compute_beta_tails(a, b, odds):
    if odds > (a + 1) / (b + 1):
        return compute_beta_tails(b, a, 1 / odds)[::-1]
    x = odds / (1 + odds)
    lower = x**a / (1 + odds) ** b / (a * mp.beta(a, b))
    lower *= mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return lower, 1 - lower


def compute_half_t_tails(z, df):
    return compute_beta_tails(mp.mpf(0.5), df / 2, z * z / df)


def compute_t_tails(z, df):
    tail = compute_half_t_tails(z, df)[1] / 2
    return (tail, 1 - tail) if z < 0 else (1 - tail, tail)


def compute_symmetric_tails(cdf, z):
    return cdf(z), cdf(-z)


def sum_tails(y, masses):
    masses = list(masses)
    return mp.fsum(masses[: int(y) + 1]), mp.fsum(masses[int(y) + 1 :])


def complete_tails(survival):
    return 1 - survival, survival


def compute_laplace_cdf(z):
    return mp.exp(z) / 2 if z < 0 else 1 - mp.exp(-z) / 2


def compute_beta_binomial_tails(y, n, a, b):
    terms = (mp.binomial(n, k) * mp.beta(k + a, n - k + b) for k in range(int(n) + 1))
    return [x / mp.beta(a, b) for x in sum_tails(y, terms)]


def compute_hypergeometric_tails(y, good, bad, n):
    terms = (mp.binomial(good, k) * mp.binomial(bad, n - k) for k in range(int(n) + 1))
    return [x / mp.binomial(good + bad, n) for x in sum_tails(y, terms)]


def compute_negative_binomial_tails(y, mean, dispersion):
    mass, lower = (dispersion / (dispersion + mean)) ** dispersion, 0
    for k in range(int(y) + 1):
        lower, mass = lower + mass, mass * (dispersion + k) / (k + 1) * mean / (dispersion + mean)
    if 1 - lower > mp.mpf(10) ** -80:
        return lower, 1 - lower
    return compute_beta_tails(dispersion, y + 1, dispersion / mean)


REALS = [-1e100, -1e4, -90, -9, -0.3, 1 + 1e-9, 2.5, 12, 90, 1e4, 1e100]
POSITIVES = [1e-305, 1e-40, 1e-5, 0.3, 1, 2.5, 12, 90, 1e4, 1e100]
COUNTS = [0, 1, 4, 30, 59, 60, 700]
# For each class: values of y, parameter rows, and the exact CDF and survival function.
CASES = {
    "Normal": (REALS, [(1, 2)], lambda y, m, s: compute_symmetric_tails(mp.ncdf, (y - m) / s)),
    "StudentT": (
        REALS,
        [(0.01, 1, 2), (4, 1, 2), (3000, 1, 2)],
        lambda y, df, m, s: compute_t_tails((y - m) / s, df),
    ),
    "Laplace": (
        REALS,
        [(1, 2)],
        lambda y, m, s: compute_symmetric_tails(compute_laplace_cdf, (y - m) / s),
    ),
    "Logistic": (REALS, [(1, 2)], lambda y, m, s: compute_symmetric_tails(mp.sigmoid, (y - m) / s)),
    "Cauchy": (REALS, [(1, 2)], lambda y, m, s: compute_t_tails((y - m) / s, mp.mpf(1))),
    "LogNormal": (
        POSITIVES,
        [(1, 0.5)],
        lambda y, m, s: compute_symmetric_tails(mp.ncdf, (mp.log(y) - m) / s),
    ),
    "Gamma": (
        POSITIVES,
        [(1e-3, 1e-30), (1e-9, 1), (2.5, 3), (500, 40), (1e6, 100.5), (1e8, 9994)],
        lambda y, a, rate: compute_gamma_tails(a, rate * y),
    ),
    "InverseGamma": (
        POSITIVES,
        [(1e-3, 1e-3), (40, 3)],
        lambda y, a, scale: compute_gamma_tails(a, scale / y)[::-1],
    ),
    "Pareto": (
        [*POSITIVES, 2 + 1e-12],
        [(3, 2), (1e-3, 1e-300)],
        lambda y, a, scale: complete_tails(min(1, scale / y) ** a),
    ),
    "Exponential": (POSITIVES, [(2,), (1e-30,)], lambda y, r: (-mp.expm1(-r * y), mp.exp(-r * y))),
    "HalfNormal": (POSITIVES, [(2,)], lambda y, s: compute_gamma_tails(0.5, (y / s) ** 2 / 2)),
    "HalfCauchy": (POSITIVES, [(2,)], lambda y, s: compute_half_t_tails(y / s, mp.mpf(1))),
    "HalfStudentT": (
        POSITIVES,
        [(3, 2), (400, 2)],
        lambda y, df, s: compute_half_t_tails(y / s, df),
    ),
    "Uniform": (
        [-1, 0, 1e-200, 1, 3 - 1e-14, 3, 4],
        [(0, 3)],
        lambda y, low, high: (min(max(y, 0), 3) / high, (3 - min(max(y, 0), 3)) / high),
    ),
    "Beta": (
        [1e-305, 1e-20, 1e-3, 0.3, 0.48, 0.9, 1 - 1e-15],
        [(1e-3, 1e-3), (1e-9, 2), (2, 5), (3000, 3000), (0.5, 4000)],
        lambda y, a, b: compute_beta_tails(a, b, y / (1 - y)),
    ),
    "Poisson": (
        COUNTS,
        [(1e-20,), (3.5,), (2000,)],
        lambda y, r: compute_gamma_tails(y + 1, r)[::-1],
    ),
    "NegativeBinomial": (
        COUNTS,
        [(3, 2), (1e-9, 0.5), (50, 1e-6), (2000, 900), (300, 1e12), (300, 1e18), (300, 1e40)],
        compute_negative_binomial_tails,
    ),
    "Geometric": (COUNTS[1:], [(1e-20,), (0.9,), (1,)], lambda y, p: complete_tails((1 - p) ** y)),
    "Binomial": (
        COUNTS,
        [(60, 0.3), (60, 1e-20), (60, 1 - 1e-15), (60, 0), (60, 1), (0, 0.5)],
        lambda y, n, p: sum_tails(
            y, (mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(int(n) + 1))
        ),
    ),
    "Bernoulli": ([0, 1], [(0,), (1e-20,), (0.3,), (1,)], lambda y, p: sum_tails(y, [1 - p, p])),
    "BetaBinomial": (
        COUNTS,
        [(60, 2, 3), (60, 1e-30, 1e-30), (60, 1e9, 0.5), (60, 0.1, 1e12)],
        compute_beta_binomial_tails,
    ),
    "Hypergeometric": (
        COUNTS,
        [(50, 57, 60), (10**12, 70, 60), (70, 10**12, 60), (0, 5, 3), (5, 0, 3)],
        compute_hypergeometric_tails,
    ),
    "DiscreteUniform": (
        COUNTS,
        [(2, 59)],
        lambda y, low, high: [x / 58 for x in sum_tails(y, [0, 0] + [1] * 58)],
    ),
    "Categorical": (
        [0, 1, 2, 3, 9],
        [([1e-30, 0, 1, 1e-40],), ([0, 0.25, 0.75, 0],)],
        lambda y, p: [x / mp.fsum(p) for x in sum_tails(y, p)],
    ),
    "OrderedLogistic": (
        [0, 1, 2],
        [(eta, [-1, 2]) for eta in (-900, -40, 0.3, 40, 900)],
        lambda y, eta, c: compute_symmetric_tails(mp.sigmoid, [*c, mp.inf][int(y)] - eta),
    ),
    "OrderedProbit": (
        [0, 1, 2],
        [(eta, [-1, 2]) for eta in (-900, -9, 0.3, 9, 900)],
        lambda y, eta, c: compute_symmetric_tails(mp.ncdf, [*c, mp.inf][int(y)] - eta),
    ),
}


def test_every_scalar_variable_has_a_case():
    names = *continuous.__all__, *discrete.__all__
    assert {x for x in names if not getattr(gk, x).support.is_vector} == CASES.keys()


def compute_exact_logs(reference, y, row):
    with mp.workdps(120):
        lower, upper = reference(mp.mpf(y), *(x if np.ndim(x) else mp.mpf(x) for x in row))
        if lower < upper:
            return float(mp.log(lower)), float(mp.log1p(-lower))
        return float(mp.log1p(-upper)), float(mp.log(upper))


def convert_row(row):
    return [np.array(x, float)[()] for x in row]


@pytest.mark.parametrize("name", CASES)
def test_tails_match_mpmath(name):
    cls, (values, rows, reference) = getattr(gk, name), CASES[name]
    for y, row in itertools.product(values, rows):
        actual = [f(np.float64(y), *convert_row(row)) for f in (cls.log_cdf, cls.log_survival)]
        expected = compute_exact_logs(reference, y, row)
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-300, err_msg=f"{y}, {row}")


@pytest.mark.parametrize("name", CASES)
def test_tails_terminate_for_nan_and_infinite_parameters(name):
    cls, (values, rows, _) = getattr(gk, name), CASES[name]
    for (j, support), y in itertools.product(enumerate(cls.parameters.values()), values):
        for invalid in np.nan, support.high:
            row = convert_row(rows[0])
            row[j] = row[j] * 0 + invalid
            assert not cls.log_cdf(np.float64(y), *row) > 0
            assert not cls.log_survival(np.float64(y), *row) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_compiled_tails_equal_interpreted_tails(name, monkeypatch):
    monkeypatch.setattr("gibbskit.compiler.call.MIN_OPERATIONS_TO_COMPILE", 0)
    cls, (values, rows, _) = getattr(gk, name), CASES[name]
    table = [convert_row([y, *row]) for y, row in itertools.product(values, rows)]
    columns = dict(
        zip(["y", *cls.parameters], map(np.array, zip(*table, strict=True)), strict=True)
    )
    shapes = {key: x.shape[1:] for key, x in columns.items()}
    for function in cls.log_cdf, cls.log_survival:
        flat = {key: x.ravel() for key, x in columns.items()}
        actual = map_rows(function, flat, shapes, vectorised=False)
        np.testing.assert_allclose(actual, [function(*row) for row in table], rtol=1e-10)
