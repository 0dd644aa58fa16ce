"""Typed operators: the source that a user writes, and the same function on unconstrained scales.

The oracle stores a POSITIVE value as its logarithm and a UNIT value as its logit, so it never
rounds either to 0 or 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

REAL, POSITIVE, UNIT, BOOLEAN, INTEGER = "real", "positive", "unit", "boolean", "integer"


class Operator(NamedTuple):
    result_type: str
    template: str
    operand_types: tuple[str, ...]
    evaluate: Callable


def log_expit(x):
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


def unconstrain(value, value_type):
    if value_type == POSITIVE:
        return np.log(value)
    return np.log(value) - np.log1p(-value) if value_type == UNIT else value


def constrain(value, value_type):
    if value_type == POSITIVE:
        return np.exp(value)
    return np.exp(log_expit(value)) if value_type == UNIT else value


def invert_cloglog(x):
    """The logit of 1 - exp(-exp(x))."""
    return np.exp(x) + np.where(x < -40, x, np.log(-np.expm1(-np.exp(x))))


def log_softplus(x):
    return np.where(x < -40, x, np.log(-log_expit(-x)))


def multiply_logits(a, b):
    log_complement = np.logaddexp(log_expit(-a), log_expit(a) + log_expit(-b))
    return log_expit(a) + log_expit(b) - log_complement


def mix_logits(weight, a, b):
    def mix(a, b):
        return np.logaddexp(log_expit(weight) + log_expit(a), log_expit(-weight) + log_expit(b))

    return mix(a, b) - mix(-a, -b)


def raise_logit(base, log_exponent):
    return -invert_cloglog(log_softplus(-base) + log_exponent)


_R, _P, _U, _B = REAL, POSITIVE, UNIT, BOOLEAN
OPERATORS = [
    Operator(_R, "({0} + {1})", (_R, _R), np.add),
    Operator(_R, "({1} - {0})", (_R, _R), lambda a, b: b - a),
    Operator(_R, "({0} * {1})", (_R, _R), np.multiply),
    Operator(_R, "({0} * {1} + {2})", (_R, _R, _R), lambda a, b, c: a * b + c),
    Operator(_R, "({0} * {1})", (_R, _P), lambda a, b: a * np.exp(b)),
    Operator(_R, "({0} * {1})", (_R, _B), np.multiply),
    Operator(_R, "({0} / {1})", (_R, _P), lambda a, b: a * np.exp(-b)),
    Operator(_R, "({0} + {0} * {1})", (_R, _R), lambda a, b: a + a * b),
    Operator(_R, "(-{0})", (_R,), np.negative),
    Operator(_R, "({0} ** 2)", (_R,), np.square),
    Operator(_R, "({0} ** 3 - {0})", (_R,), lambda a: a * a * a - a),
    Operator(_R, "abs({0})", (_R,), np.abs),
    Operator(_R, "np.tanh({0})", (_R,), np.tanh),
    Operator(_R, "gk.log({0})", (_P,), lambda a: a),
    Operator(_R, "np.log1p({0})", (_P,), lambda a: -log_expit(-a)),
    Operator(_R, "({0} - {1})", (_P, _R), lambda a, b: np.exp(a) - b),
    Operator(_R, "gk.log({0} / (1 - {0}))", (_U,), lambda a: a),
    Operator(_R, "({0} * {1})", (_U, _R), lambda a, b: np.exp(log_expit(a)) * b),
    Operator(_P, "gk.exp({0})", (_R,), lambda a: a),
    Operator(_P, "({1} * gk.exp({0}))", (_R, _P), np.add),
    Operator(_P, "({1} ** {0})", (_R, _P), np.multiply),
    Operator(_P, "np.log1p(gk.exp({0}))", (_R,), log_softplus),
    Operator(_P, "({0} ** 2 + {1})", (_R, _P), lambda a, b: np.logaddexp(np.log(a * a), b)),
    Operator(_P, "({0} * {1})", (_P, _P), np.add),
    Operator(_P, "({0} + {1})", (_P, _P), np.logaddexp),
    Operator(_P, "({1} / {0})", (_P, _P), lambda a, b: b - a),
    Operator(_P, "np.sqrt({0})", (_P,), lambda a: a / 2),
    Operator(_P, "({0} ** 2)", (_P,), lambda a: 2 * a),
    Operator(_P, "({0} * {1})", (_U, _P), lambda a, b: log_expit(a) + b),
    Operator(_P, "((1 - {0}) * {1})", (_U, _P), lambda a, b: log_expit(-a) + b),
    Operator(_P, "(-gk.log({0}))", (_U,), lambda a: log_softplus(-a)),
    Operator(_U, "gk.expit({0})", (_R,), lambda a: a),
    Operator(_U, "(1 - gk.expit({0}))", (_R,), np.negative),
    Operator(_U, "(1 / (1 + gk.exp(-{0})))", (_R,), lambda a: a),
    Operator(_U, "(gk.exp({0}) / (1 + gk.exp({0})))", (_R,), lambda a: a),
    Operator(_U, "(1 - gk.exp(-gk.exp({0})))", (_R,), invert_cloglog),
    Operator(_U, "((1 + np.tanh({0})) / 2)", (_R,), lambda a: 2 * a),
    Operator(_U, "(0.5 - 0.5 * np.tanh({0}))", (_R,), lambda a: -2 * a),
    Operator(_U, "({0} / ({0} + {1}))", (_P, _P), np.subtract),
    Operator(_U, "gk.exp(-{0})", (_P,), lambda a: -invert_cloglog(a)),
    Operator(_U, "(-np.expm1(-{0}))", (_P,), invert_cloglog),
    Operator(_U, "(1 - {0})", (_U,), np.negative),
    Operator(_U, "({0} * {1})", (_U, _U), multiply_logits),
    Operator(_U, "({0} ** {1})", (_U, _P), raise_logit),
    Operator(_U, "({1} * {0} + (1 - {1}) * {2})", (_U,) * 3, lambda a, w, b: mix_logits(w, a, b)),
]
for _type in (REAL, POSITIVE, UNIT):
    OPERATORS += [
        Operator(_type, "np.minimum({0}, {1})", (_type, _type), np.minimum),
        Operator(_type, "np.maximum({0}, {1})", (_type, _type), np.maximum),
        Operator(
            _type, "gk.where({1}, {0}, {2})", (_type, _B, _type), lambda a, c, b: np.where(c, a, b)
        ),
    ]
