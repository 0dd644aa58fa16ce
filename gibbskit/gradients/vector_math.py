"""Scalar functions without branches or library calls, so that loops over them vectorize."""

from gibbskit.compiler import exp_vectorized, log_vectorized, multiply_add, select_float
from gibbskit.densities import LOG_2PI

MAX_EXPONENT = 700.0
# 2 atanh(s) / s = 2 + C1 s² + C2 s⁴ + ... for |s| ≤ 1/3, within 1e-16.
C1 = 0.6666666666666666
C2 = 0.40000000000014585
C3 = 0.2857142856710876
C4 = 0.22222222717427864
C5 = 0.18181789436132859
C6 = 0.15385570064958623
C7 = 0.13314144209654935
C8 = 0.12001072809590713
C9 = 0.08800738486144674
C10 = 0.1616404561194353


def compute_exp(x: float) -> float:
    """Unlike `exp_vectorized`, it covers the whole range of float64 and propagates NaN."""
    is_ordinary = abs(x) <= MAX_EXPONENT
    result = exp_vectorized(select_float(is_ordinary, x, x / 2))
    return result * select_float(is_ordinary, 1.0, select_float(x == x, result, x))


def compute_expm1(x: float) -> float:
    tail = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880 + x * (1 / 3628800))))
    series = x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * tail))))
    return select_float(abs(x) < 0.125, series, compute_exp(x) - 1)


def compute_log1p(x: float) -> float:
    rounded = 1 + x
    error = (x - (rounded - 1)) / rounded
    return log_vectorized(rounded) + select_float(abs(x) < 1, error, 0.0)


def compute_maximum(a: float, b: float) -> float:
    return select_float((a > b) | (a != a), a, b)


def compute_minimum(a: float, b: float) -> float:
    return select_float((a < b) | (a != a), a, b)


def compute_decay(x: float) -> float:
    """exp(-|x|), and 0 for NaN."""
    return exp_vectorized(-abs(x))


def compute_unit_log1p(x: float) -> float:
    """log(1 + x) for x from 0 to 1: 2 atanh(s), by a Chebyshev interpolant in s²."""
    s = x / (2 + x)
    z = s * s
    z2 = z * z
    low = multiply_add(multiply_add(C3, z, C2), z2, multiply_add(C1, z, 2.0))
    middle = multiply_add(multiply_add(C7, z, C6), z2, multiply_add(C5, z, C4))
    high = multiply_add(C10, z2, multiply_add(C9, z, C8))
    return s * multiply_add(multiply_add(high, z2 * z2, middle), z2 * z2, low)


def compute_log_gamma(x: float) -> float:
    """For x > 0: Stirling's series, at x + 8 if x is small."""
    is_small = x < 8
    z, pair = select_float(is_small, x + 8, x), x * (x + 7)
    product = select_float(is_small, pair * (pair + 6) * ((pair + 10) * (pair + 12)), 1.0)
    r = 1 / z
    w = r * r
    tail = 1 / 1680 - w * (1 / 1188 - w * (691 / 360360 - w / 156))
    series = r * (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * tail)))
    return (
        (z - 0.5) * (log_vectorized(z) - 1) + (LOG_2PI - 1) / 2 + series - log_vectorized(product)
    )


def compute_digamma(x: float) -> float:
    """The derivative of `compute_log_gamma`, to 11 digits."""
    is_small = x < 8
    z, pair = select_float(is_small, x + 8, x), x * (x + 7)
    first, second = pair * (pair + 6), (pair + 10) * (pair + 12)
    slope = (2 * x + 7) * ((2 * pair + 6) * second + (2 * pair + 22) * first) / (first * second)
    r = 1 / z
    w = r * r
    series = r / 2 + w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w / 240)))
    return log_vectorized(z) - series - select_float(is_small, slope, 0.0)
