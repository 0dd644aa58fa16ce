"""Logarithms of the regularised incomplete gamma and beta functions, for scalars.

Both tails keep their relative accuracy, also where they underflow float64. SciPy gives the centre,
and the continued fraction of DiDonato and Morris (1992) the tails.
"""

import numpy as np
from scipy import special

from gibbskit.densities import TINY, beta_kernel_from_logs, gamma_kernel_from_logs, log_expit
from gibbskit.numerics.tails import log_complement

MIN_DIRECT_TAIL = 1e-5
"""Below this the fraction converges quickly, and SciPy's series for a large shape does not."""
MAX_TERM_COUNT = 1000
LIMIT_SHAPE = 1e300
"""A beta shape at which the fraction equals that of an incomplete gamma function."""


def _evaluate_log_fraction(a: float, b: float, x: float, deficit: float) -> float:
    """The log of x^a (1 - x)^b / (B(a, b) I_x(a, b)), by Lentz's method.

    `deficit` is a - (a + b) x, which the caller computes without cancellation.
    """
    first_term = (deficit + 1) * (a / (a + 1))
    forward, backward, product = first_term, 0.0, 1.0
    for m in range(1, MAX_TERM_COUNT):
        divisor = a + (2 * m - 1)
        shared = m * ((b - m) * x / divisor)
        numerator = shared * ((a + (m - 1)) / divisor) * ((a + b + (m - 1)) * x)
        denominator = m + shared + (a + m) / (divisor + 2) * (deficit + 1 + m * (2 - x))
        forward = denominator + numerator / forward
        backward = 1 / (denominator + numerator * backward)
        product *= forward * backward
        if not abs(forward * backward - 1) > 1e-15:
            break
    return np.log(first_term) + np.log(product)


def log_gamma_tails(shape: float, log_x: float) -> tuple[float, float]:
    """log P(X ≤ x) and log P(X > x), where X is Gamma with rate 1."""
    x = np.exp(log_x)
    if not (log_x > -np.inf and x < np.inf):
        return np.minimum(log_x, 0.0), -x
    if x >= shape + 1:
        upper = special.gammaincc(shape, x)
        if upper >= MIN_DIRECT_TAIL:
            return np.log1p(-upper), np.log(upper)
        log_fraction = _evaluate_log_fraction(LIMIT_SHAPE, shape, 1.0, x - shape)
        log_upper = gamma_kernel_from_logs(log_x, shape, 0.0) - log_fraction
        return log_complement(log_upper), log_upper
    if x < TINY:  # The first term of the series is exact.
        log_lower = shape * log_x - special.gammaln(shape + 1)
        return log_lower, log_complement(log_lower)
    lower = special.gammainc(shape, x)
    if lower < MIN_DIRECT_TAIL:
        log_fraction = _evaluate_log_fraction(shape, LIMIT_SHAPE, x / LIMIT_SHAPE, shape - x)
        log_lower = gamma_kernel_from_logs(log_x, shape, 0.0) - log_fraction
        return log_lower, log_complement(log_lower)
    if lower < 0.99:
        return np.log(lower), np.log1p(-lower)
    upper = special.gammaincc(shape, x)
    return np.log1p(-upper), np.log(upper)


def log_beta_tails(a: float, b: float, logit: float) -> tuple[float, float]:
    """log P(X ≤ x) and log P(X > x), where X is Beta and `logit` is log(x / (1 - x))."""
    if not abs(logit) < np.inf:
        return log_expit(logit), log_expit(-logit)
    if logit < np.log1p(a) - np.log1p(b):
        return _compute_left_beta_tails(a, b, logit)
    log_upper, log_lower = _compute_left_beta_tails(b, a, -logit)
    return log_lower, log_upper


def _compute_left_beta_tails(a: float, b: float, logit: float) -> tuple[float, float]:
    """For x < (a + 1) / (a + b + 2), where the fraction of the lower tail converges."""
    log_x, log1m_x = log_expit(logit), log_expit(-logit)
    x, complement = np.exp(log_x), np.exp(log1m_x)
    lower = special.betainc(a, b, x) if logit < 0 else special.betaincc(b, a, complement)
    if not lower >= MIN_DIRECT_TAIL or x < TINY:
        log_fraction = _evaluate_log_fraction(a, b, x, a * complement - b * x)
        log_lower = beta_kernel_from_logs(log_x, log1m_x, a, b) - log_fraction
        return log_lower, log_complement(log_lower)
    if lower < 0.99:
        return np.log(lower), np.log1p(-lower)
    upper = special.betaincc(a, b, x) if logit < 0 else special.betainc(b, a, complement)
    return np.log1p(-upper), np.log(upper)


def log_half_student_t_tails(z: float, df: float) -> tuple[float, float]:
    """log P(|T| ≤ |z|) and log P(|T| > |z|), where T is Student's t."""
    return log_beta_tails(0.5, df / 2, 2 * np.log(abs(z)) - np.log(df))


def log_student_t_cdf(z: float, df: float) -> float:
    log_tail = log_half_student_t_tails(z, df)[1] - np.log(2.0)
    return log_complement(log_tail) if z > 0 else log_tail
