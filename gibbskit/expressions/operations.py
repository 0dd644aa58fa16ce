"""The entry-by-entry operations that expressions may use."""

from typing import Any

import numpy as np
from scipy import special


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(condition, if_true, if_false)


# Each operation's NumPy function, and its code for single numbers.
OPERATIONS: dict[Any, str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.power: "({} ** {})",
    np.negative: "(-{})",
    np.less: "(({} < {}) * 1.0)",
    np.less_equal: "(({} <= {}) * 1.0)",
    np.greater: "(({} > {}) * 1.0)",
    np.greater_equal: "(({} >= {}) * 1.0)",
    np.equal: "(({} == {}) * 1.0)",
    np.not_equal: "(({} != {}) * 1.0)",
    np.logical_and: "(({} != 0) * ({} != 0) * 1.0)",
    np.logical_or: "((({} != 0) | ({} != 0)) * 1.0)",
    np.maximum: "np.maximum({}, {})",
    np.minimum: "np.minimum({}, {})",
    special.expit: "(1 / (1 + np.exp(-{})))",
    special.ndtr: "special.ndtr({})",
    np.logaddexp: "np.logaddexp({}, {})",
    select: "({1} if {0} != 0 else {2})",
    **{
        function: f"np.{function.__name__}({{}})"
        for function in (
            np.exp,
            np.log,
            np.sqrt,
            np.abs,
            np.log1p,
            np.expm1,
            np.sin,
            np.cos,
            np.tanh,
        )
    },
}

# Code for x ** power, where it is faster than a call to pow.
POWERS: dict[Any, str] = {
    2: "({} ** 2)",
    0.5: "np.sqrt({})",
    -0.5: "(1 / np.sqrt({}))",
    -1: "(1 / {})",
    -2: "(1 / {} ** 2)",
}

PREDICATES = {
    *(np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.equal, np.not_equal, np.logical_and, np.logical_or),
}
