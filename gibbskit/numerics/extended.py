"""Scalar arithmetic that stays accurate where float64 underflows, overflows or rounds to 1.

A `Term` (mantissa, exponent) is mantissa · exp(exponent). An `Extended` number is a leading term
plus a far smaller remainder, so 1 - exp(-800) keeps its distance from 1.
"""

import numpy as np
from scipy.special import log_ndtr

Term = tuple[float, float]
Extended = tuple[Term, Term]

REMAINDER_RATIO = 1e-8  # Below this ratio to the leading term, a summand joins the remainder.


def _to_float(term: Term) -> float:
    return term[0] * np.exp(term[1]) if term[0] else 0.0


def _normalize(mantissa: float, exponent: float) -> Term:
    if mantissa == 0:
        return 0.0, 0.0
    if 1e-100 < abs(mantissa) < 1e100 or not abs(mantissa) < np.inf:
        return mantissa, exponent
    return mantissa / abs(mantissa), exponent + np.log(abs(mantissa))


def _add_terms(a: Term, b: Term) -> Term:
    if a[0] == 0 or b[0] == 0:
        return b if a[0] == 0 else a
    exponent = a[1] if a[1] > b[1] else b[1]
    return _normalize(a[0] * np.exp(a[1] - exponent) + b[0] * np.exp(b[1] - exponent), exponent)


def _multiply_terms(a: Term, b: Term) -> Term:
    return _normalize(a[0] * b[0], a[1] + b[1])


def _divide_terms(a: Term, b: Term) -> Term:
    return _normalize(np.float64(a[0]) / b[0], a[1] - b[1])


def from_float(value: float) -> Extended:
    return _normalize(value, 0.0), (0.0, 0.0)


def from_corrected(value: float, correction: float) -> Extended:
    """A variable's value and its log correction: see `transforms`."""
    if correction and 0.5 < value < 1:
        return add(from_float(1.0), ((value - 1, correction), (0.0, 0.0)))
    return _normalize(value, correction), (0.0, 0.0)


def to_float(x: Extended) -> float:
    return _to_float(_add_terms(x[0], x[1]))


def add(x: Extended, y: Extended) -> Extended:
    remainder, ratio = _add_terms(x[1], y[1]), abs(_to_float(_divide_terms(x[0], y[0])))
    if ratio < REMAINDER_RATIO:
        return y[0], _add_terms(remainder, x[0])
    if ratio > 1 / REMAINDER_RATIO:
        return x[0], _add_terms(remainder, y[0])
    leading = _add_terms(x[0], y[0])
    return (remainder, leading) if leading[0] == 0 else (leading, remainder)


def negative(x: Extended) -> Extended:
    return (-x[0][0], x[0][1]), (-x[1][0], x[1][1])


def subtract(x: Extended, y: Extended) -> Extended:
    return add(x, negative(y))


def multiply(x: Extended, y: Extended) -> Extended:
    remainder = _add_terms(
        _multiply_terms(x[0], y[1]), _multiply_terms(x[1], _add_terms(y[0], y[1]))
    )
    return _multiply_terms(x[0], y[0]), remainder


def divide(x: Extended, y: Extended) -> Extended:
    leading = _divide_terms(x[0], y[0])
    residual = _add_terms(x[1], _multiply_terms(leading, negative(y)[1]))
    return leading, _divide_terms(residual, _add_terms(y[0], y[1])) if y[0][0] else y[0]


def exp(x: Extended) -> Extended:
    value = to_float(x)
    if abs(value) < REMAINDER_RATIO:
        return (1.0, 0.0), _add_terms(x[0], x[1])
    if 40 < abs(value) < np.inf:
        return (1.0, value), (0.0, 0.0)
    return from_float(np.exp(value))


def log(x: Extended) -> Extended:
    leading = np.log(x[0][0]) + x[0][1]
    if not abs(leading) < np.inf:
        return from_float(leading)
    ratio = _divide_terms(x[1], x[0])
    if abs(_to_float(ratio)) > REMAINDER_RATIO:  # Only after leading terms nearly cancelled.
        total = _add_terms(x[0], x[1])
        return from_float(np.log(total[0]) + total[1])
    return add(from_float(leading), (ratio, (0.0, 0.0)))


def power(x: Extended, y: Extended) -> Extended:
    if x[0][0] > 0:
        return exp(multiply(y, log(x)))
    return from_float(np.power(to_float(x), to_float(y)))


def sqrt(x: Extended) -> Extended:
    return power(x, from_float(0.5))


def log1p(x: Extended) -> Extended:
    return log(add(from_float(1.0), x))


def expm1(x: Extended) -> Extended:
    return add(exp(x), from_float(-1.0))


def expit(x: Extended) -> Extended:
    return divide(from_float(1.0), add(from_float(1.0), exp(negative(x))))


def ndtr(x: Extended) -> Extended:
    value = to_float(x)
    tail = exp(from_float(log_ndtr(-abs(value))))
    return subtract(from_float(1.0), tail) if value > 0 else tail


def tanh(x: Extended) -> Extended:
    return add(multiply(from_float(2.0), expit(add(x, x))), from_float(-1.0))


def less(x: Extended, y: Extended) -> Extended:
    difference = subtract(x, y)
    return from_float(1.0 * (_add_terms(difference[0], difference[1])[0] < 0))


def greater(x: Extended, y: Extended) -> Extended:
    return less(y, x)


def less_equal(x: Extended, y: Extended) -> Extended:
    return from_float(1 - less(y, x)[0][0])


def greater_equal(x: Extended, y: Extended) -> Extended:
    return less_equal(y, x)


def select(condition: Extended, if_true: Extended, if_false: Extended) -> Extended:
    return if_true if condition[0][0] else if_false


def absolute(x: Extended) -> Extended:
    return negative(x) if x[0][0] < 0 else x


def maximum(x: Extended, y: Extended) -> Extended:
    return select(less(x, y), y, x)


def minimum(x: Extended, y: Extended) -> Extended:
    return select(less(x, y), x, y)
