"""The oracle's log densities. Values and parameters are on the scales of `operators`, and a
continuous density is with respect to the unconstrained value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammainc, gammaln, log_ndtr, ndtr, polygamma, stdtr

from tests.oracle.operators import INTEGER, POSITIVE, REAL, UNIT, log_expit


class Distribution(NamedTuple):
    template: str
    """The constructor call, with `{name}`, the parameters by position, and `{options}`."""
    value_type: str
    parameter_types: tuple[str, ...]
    log_density: Callable
    cdf: Callable | None = None
    compute_latent_moments: Callable | None = None
    """For a compound distribution: {source: (mean, variance)} of its latent, given the value."""


def weight_log(count, log_value):
    return np.where(count == 0, 0, count * log_value)


def log_normal(u, mean, log_sd):
    return -0.5 * ((u - mean) * np.exp(-log_sd)) ** 2 - log_sd - 0.5 * np.log(2 * np.pi)


def log_student(u, mean, log_scale, df=4):
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df * np.pi)
    log_ratio = 2 * (np.log(np.abs(u - mean)) - log_scale) - np.log(df)
    return constant - log_scale + (df + 1) / 2 * log_expit(-log_ratio)


def log_gamma(u, log_shape, log_rate=0.0):
    shape, v = np.exp(log_shape), u + log_rate
    direct = shape * v - np.exp(v) - gammaln(shape + 1) + log_shape
    if np.all(log_shape < 15):
        return direct
    stirling = (
        shape * (v - log_shape - np.expm1(v - log_shape)) + (log_shape - np.log(2 * np.pi)) / 2
    )
    return np.where(log_shape < 15, direct, stirling)


def log_beta(u, log_a, log_b):
    log_sum = np.logaddexp(log_a, log_b)
    numerator = log_gamma(log_expit(u), log_a, log_sum) + log_gamma(log_expit(-u), log_b, log_sum)
    return numerator - log_gamma(log_sum, log_sum)


def log_uniform(u, low, high):
    return np.where((low <= u) & (u <= high), -np.log(high - low), -np.inf)


def log_poisson(y, log_rate):
    return weight_log(y, log_rate) - np.exp(log_rate) - gammaln(y + 1)


def log_choose(trials, y):
    return np.where(
        y <= trials, gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1), -np.inf
    )


def log_binomial(y, logit, trials=1):
    failures = weight_log(np.maximum(trials - y, 0), log_expit(-logit))
    return log_choose(trials, y) + weight_log(y, log_expit(logit)) + failures


def log_rising_factorial(log_base, count):
    base = np.exp(log_base)
    direct = np.where(count == 0, 0, gammaln(base + count) - gammaln(base + 1) + log_base)
    return np.where(log_base < 18, direct, count * log_base + count * (count - 1) / (2 * base))


def log_beta_binomial(y, log_a, log_b, trials):
    numerator = log_rising_factorial(log_a, y) + log_rising_factorial(log_b, trials - y)
    return (
        log_choose(trials, y) + numerator - log_rising_factorial(np.logaddexp(log_a, log_b), trials)
    )


def log_gamma_poisson(y, log_shape, log_rate):
    kernel = np.exp(log_shape) * log_expit(log_rate) + weight_log(y, log_expit(-log_rate))
    return log_rising_factorial(log_shape, y) - gammaln(y + 1) + kernel


def compute_beta_moments(a, b, source="latent"):
    total = a + b
    return {
        source: (a / total, a / total * b / total / (total + 1)),
        f"gk.log({source})": (digamma(a) - digamma(total), polygamma(1, a) - polygamma(1, total)),
    }


def compute_gamma_moments(y, log_shape, log_rate):
    shape, log_rate = np.exp(log_shape) + y, -log_expit(-log_rate)
    return {
        "latent": (shape * np.exp(-log_rate), shape * np.exp(-2 * log_rate)),
        "gk.log(latent)": (digamma(shape) - log_rate, polygamma(1, shape)),
    }


def compute_normal_moments(y, mean, log_sd):
    shrinkage = np.exp(log_expit(2 * log_sd))
    return {"latent": (mean + shrinkage * (y - mean), shrinkage)}


def compute_probit_moments(y, mean):
    sign = 2 * y - 1
    shift = sign * np.exp(log_normal(mean, 0, 0) - log_ndtr(sign * mean))
    return {"latent": (mean + shift, 1 - shift * (shift + mean))}


def compute_count_moments(y, log_rate, logit):
    undetected = np.exp(log_rate + log_expit(-logit))
    return {"latent": (y + undetected, undetected)}


def _format_call(constructor, arguments):
    return f"{constructor}({{name!r}}, {arguments}{{options}})"


def _format_compound(constructor, arguments, latent_constructor, latent_arguments):
    latent = f"(latent := {latent_constructor}('latent', {latent_arguments}, size=row_count))"
    return _format_call(constructor, arguments.replace("LATENT", latent))


def _define_normal(keyword, exponent):
    return Distribution(
        _format_call("gk.Normal", f"mean={{0}}, {keyword}={{1}}"),
        REAL,
        (REAL, POSITIVE),
        lambda u, mean, log_dispersion: log_normal(u, mean, exponent * log_dispersion),
        lambda u, mean, log_dispersion: ndtr((u - mean) * np.exp(-exponent * log_dispersion)),
    )


DISTRIBUTIONS = {
    "normal": _define_normal("sd", 1),
    "normal_variance": _define_normal("variance", 0.5),
    "normal_precision": _define_normal("precision", -0.5),
    "student": Distribution(
        _format_call("gk.StudentT", "df=4, mean={0}, scale={1}"),
        REAL,
        (REAL, POSITIVE),
        log_student,
        lambda u, mean, scale: stdtr(4, (u - mean) * np.exp(-scale)),
    ),
    "uniform": Distribution(
        _format_call("gk.Uniform", "low={0}, high={1}"), REAL, (REAL, REAL), log_uniform
    ),
    "gamma": Distribution(
        _format_call("gk.Gamma", "shape={0}, rate={1}"),
        POSITIVE,
        (POSITIVE, POSITIVE),
        log_gamma,
        lambda u, shape, rate: gammainc(np.exp(shape), np.exp(u + rate)),
    ),
    "exponential": Distribution(
        _format_call("gk.Exponential", "rate={0}"),
        POSITIVE,
        (POSITIVE,),
        lambda u, rate: u + rate - np.exp(u + rate),
        lambda u, rate: -np.expm1(-np.exp(u + rate)),
    ),
    "half_normal": Distribution(
        _format_call("gk.HalfNormal", "sd={0}"),
        POSITIVE,
        (POSITIVE,),
        lambda u, sd: np.log(2) + log_normal(np.exp(u - sd), 0, 0) + u - sd,
    ),
    "half_cauchy": Distribution(
        _format_call("gk.HalfCauchy", "scale={0}"),
        POSITIVE,
        (POSITIVE,),
        lambda u, scale: np.log(2 / np.pi) - np.logaddexp(u - scale, scale - u),
    ),
    "beta": Distribution(
        _format_call("gk.Beta", "a={0}, b={1}"), UNIT, (POSITIVE, POSITIVE), log_beta
    ),
    "poisson": Distribution(
        _format_call("gk.Poisson", "rate={0}"), INTEGER, (POSITIVE,), log_poisson
    ),
    "bernoulli": Distribution(
        _format_call("gk.Bernoulli", "probability={0}"), INTEGER, (UNIT,), log_binomial
    ),
    "binomial": Distribution(
        _format_call("gk.Binomial", "probability={0}, trials={1}"),
        INTEGER,
        (UNIT, INTEGER),
        log_binomial,
    ),
    "discrete_uniform": Distribution(
        _format_call("gk.DiscreteUniform", "low={0}, high={1}"),
        INTEGER,
        (INTEGER, INTEGER),
        lambda y, low, high: log_uniform(y, low - 0.5, high + 0.5),
    ),
    # Subclasses of Variable, in `user_variables`.
    "laplace": Distribution(
        _format_call("Laplace", "mean={0}, scale={1}"),
        REAL,
        (REAL, POSITIVE),
        lambda u, mean, scale: -np.abs(u - mean) * np.exp(-scale) - scale - np.log(2),
    ),
    "weibull": Distribution(
        _format_call("Weibull", "shape={0}, scale={1}"),
        POSITIVE,
        (POSITIVE, POSITIVE),
        lambda u, shape, scale: shape + log_gamma(np.exp(shape) * (u - scale), 0.0),
    ),
    "power": Distribution(
        _format_call("Power", "exponent={0}"), UNIT, (POSITIVE,), lambda u, a: log_beta(u, a, 0.0)
    ),
    "geometric": Distribution(
        _format_call("Geometric", "probability={0}"),
        INTEGER,
        (UNIT,),
        lambda y, logit: log_expit(logit) + weight_log(y, log_expit(-logit)),
    ),
    # The model has a latent for each row, which the oracle integrates out in closed form.
    "beta_binomial": Distribution(
        _format_compound(
            "gk.Binomial", "probability=LATENT, trials={2}", "gk.Beta", "a={0}, b={1}"
        ),
        INTEGER,
        (POSITIVE, POSITIVE, INTEGER),
        log_beta_binomial,
        None,
        lambda y, a, b, trials: compute_beta_moments(np.exp(a) + y, np.exp(b) + (trials - y)),
    ),
    "gamma_poisson": Distribution(
        _format_compound("gk.Poisson", "rate=LATENT", "gk.Gamma", "shape={0}, rate={1}"),
        INTEGER,
        (POSITIVE, POSITIVE),
        log_gamma_poisson,
        None,
        compute_gamma_moments,
    ),
    "normal_normal": Distribution(
        _format_compound("gk.Normal", "mean=LATENT, sd=1", "gk.Normal", "mean={0}, sd={1}"),
        REAL,
        (REAL, POSITIVE),
        lambda y, mean, sd: log_normal(y, mean, -log_expit(-2 * sd) / 2),
        None,
        compute_normal_moments,
    ),
    "latent_probit": Distribution(
        _format_compound("gk.Bernoulli", "probability=LATENT > 0", "gk.Normal", "mean={0}, sd=1"),
        INTEGER,
        (REAL,),
        lambda y, mean: log_ndtr((2 * y - 1) * mean),
        None,
        compute_probit_moments,
    ),
    "latent_count": Distribution(
        _format_compound("gk.Binomial", "trials=LATENT, probability={1}", "gk.Poisson", "rate={0}"),
        INTEGER,
        (POSITIVE, UNIT),
        lambda y, rate, logit: log_poisson(y, rate + log_expit(logit)),
        None,
        compute_count_moments,
    ),
}


def compute_log_jacobian(u, value_type):
    """log |d value / d u|."""
    if value_type == UNIT:
        return log_expit(u) + log_expit(-u)
    return u if value_type == POSITIVE else 0
