"""Functions of expressions."""

from typing import Any

import numpy as np
from scipy import special

from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression, implements
from gibbskit.expressions.operations import select
from gibbskit.expressions.reductions import Softmax


@implements(np.where)
def where(condition: Any, if_true: Any, if_false: Any) -> Expression:
    """Entry by entry, `if_true` where the condition holds and `if_false` elsewhere."""
    branches = (
        Constant.from_array(x) if isinstance(x, float) and np.isinf(x) else x
        for x in (if_true, if_false)
    )
    return Operation(select, condition, *branches)


def exp(x: Any) -> Expression:
    """The exponential. NumPy's `exp`, `log`, `sqrt`, `abs` and `maximum` also take expressions."""
    return Operation(np.exp, x)


def log(x: Any) -> Expression:
    """The natural logarithm."""
    return Operation(np.log, x)


def expit(x: Any) -> Expression:
    """The logistic function, 1 / (1 + exp(-x))."""
    return Operation(special.expit, x)


@implements(special.logit)
def logit(p: Any) -> Expression:
    """The log odds, log(p / (1 - p)): the inverse of `expit`."""
    return log(p := as_expression(p)) - Operation(np.log1p, -p)


def ndtr(x: Any) -> Expression:
    """The standard normal distribution function: the probit link's inverse."""
    return Operation(special.ndtr, x)


def softmax(x: Any, axis: int = -1) -> Expression:
    """Probabilities that are proportional to exp(x) along `axis`."""
    return Softmax(x, axis)


@implements(np.square)
def _square(x: Expression) -> Expression:
    return x**2


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for function, bounds in (np.maximum, (a_min, min)), (np.minimum, (a_max, max)):
        for bound in bounds:
            if bound is not None and not (isinstance(bound, float) and np.isinf(bound)):
                a = Operation(function, a, bound)
    return a
