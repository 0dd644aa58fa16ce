"""For each function: its code, its simplifications and its derivatives.

A Python function that is absent here is traced. If that fails, it gets central differences.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from gibbskit import compiler, densities
from gibbskit.expressions.operations import select
from gibbskit.gradients import nodes, vector_math
from gibbskit.gradients.nodes import Elementwise, Known, Node, RowFunction, apply, get_scalar, where

LOOP_SCOPE = {
    "np": np,
    "special": special,
    "select": compiler.select_float,
    "accumulate": compiler.add_reassociated,
    "log": compiler.log_vectorized,
    "exp": vector_math.compute_exp,
    "expm1": vector_math.compute_expm1,
    "decay": vector_math.compute_decay,
    "unit_log1p": vector_math.compute_unit_log1p,
    "log_gamma": vector_math.compute_log_gamma,
    "digamma": vector_math.compute_digamma,
    "log1p": vector_math.compute_log1p,
    "maximum": vector_math.compute_maximum,
    "minimum": vector_math.compute_minimum,
}


def multiply_masked(adjoint: Any, partial: Any) -> Any:
    """A product that is 0 where `adjoint` is, even if an unused `partial` is not finite."""
    return np.where(adjoint != 0, adjoint * partial, 0.0)


_COMPARISONS = {
    np.less: "{} < {}",
    np.less_equal: "{} <= {}",
    np.greater: "{} > {}",
    np.greater_equal: "{} >= {}",
    np.equal: "{} == {}",
    np.not_equal: "{} != {}",
    np.logical_and: "({} != 0.0) & ({} != 0.0)",
    np.logical_or: "({} != 0.0) | ({} != 0.0)",
}
nodes.TEMPLATES.update(
    {function: f"select({test}, 1.0, 0.0)" for function, test in _COMPARISONS.items()}
    | {x: f"{x.__name__}({{}})" for x in (np.exp, np.log, np.expm1, np.log1p)}
    | {x: f"np.{x.__name__}({{}})" for x in (np.sqrt, np.sin, np.cos, np.tanh, np.floor)}
    | {
        x: f"special.{x.__name__}({{}})"
        for x in (special.ndtr, special.log_ndtr, special.gammaln, special.psi)
    }
    | {
        np.add: "{} + {}",
        np.subtract: "{} - {}",
        np.multiply: "{} * {}",
        np.divide: "{} / {}",
        np.power: "{} ** {}",
        np.negative: "-{}",
        np.abs: "abs({})",
        np.maximum: "maximum({}, {})",
        np.minimum: "minimum({}, {})",
        special.betaln: "special.betaln({}, {})",
        select: "select({} != 0.0, {}, {})",
        multiply_masked: "select({0} != 0.0, {0} * {1}, 0.0)",
    }
)


def get_identity(x: Any) -> Any:
    return x


def compute_decay(x: Any) -> Any:
    return np.exp(-np.abs(x))


def _compute_unit_log1p(x: Any) -> Any:
    """log(1 + x), for x from 0 to 1."""
    return np.log1p(x)


def _compute_log_gamma(x: Any) -> Any:
    return special.gammaln(x)


def _compute_positive_log_gamma(x: Any) -> Any:
    return special.gammaln(x)


def _compute_positive_digamma(x: Any) -> Any:
    return special.psi(x)


def _build_expit(x: Any, sign: int = 1) -> Any:
    """expit(`sign` · x). Both signs and `log_expit` share one exponential."""
    decay = apply(compute_decay, x)
    return where(x > 0, *(1, decay)[::sign]) * (1 / (1 + decay))


def _build_log_expit(x: Any) -> Any:
    return where(x > 0, 0, x) - apply(_compute_unit_log1p, apply(compute_decay, x))


def _build_log_gamma(x: Any) -> Any:
    """A call to the library would stop the loop from vectorizing."""
    other = RowFunction(special.gammaln, [x], mask=x <= 0)
    return where(x <= 0, other, apply(_compute_positive_log_gamma, x))


nodes.TEMPLATES.update(
    {
        compute_decay: "decay({})",
        _compute_unit_log1p: "unit_log1p({})",
        _compute_positive_log_gamma: "log_gamma({})",
        _compute_positive_digamma: "digamma({})",
    }
)
nodes.DEFINITIONS.update(
    {
        special.expit: _build_expit,
        _compute_log_gamma: _build_log_gamma,
        densities.log_expit: _build_log_expit,
        densities.weight_log: densities.weight_log,
        np.logaddexp: lambda a, b: np.where(
            a == b, a + np.log(2), np.maximum(a, b) - _build_log_expit(abs(a - b))
        ),
    }
)


def _build_normal_density(x: Any, log_divisor: Any = 0) -> Any:
    return np.exp(-0.5 * (x * x + densities.LOG_2PI) - log_divisor)


PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda y, a, b: (1, 1),
    np.subtract: lambda y, a, b: (1, -1),
    np.multiply: lambda y, a, b: (b, a),
    np.divide: lambda y, a, b: (1 / b, -y * (1 / b)),
    np.power: lambda y, a, b: (b * a ** (b - 1), apply(multiply_masked, y, np.log(a))),
    np.negative: lambda y, x: (-1,),
    np.abs: lambda y, x: (np.where(x < 0, -1, 1),),
    np.maximum: lambda y, a, b: (a > b, a <= b),
    np.minimum: lambda y, a, b: (a < b, a >= b),
    np.exp: lambda y, x: (y,),
    np.expm1: lambda y, x: (np.exp(x),),
    np.log: lambda y, x: (1 / x,),
    np.log1p: lambda y, x: (1 / (1 + x),),
    np.sqrt: lambda y, x: (0.5 / y,),
    np.sin: lambda y, x: (np.cos(x),),
    np.cos: lambda y, x: (-np.sin(x),),
    np.tanh: lambda y, x: (1 - y * y,),
    np.floor: lambda y, x: (0,),
    np.logaddexp: lambda y, a, b: (_build_expit(a - b), _build_expit(a - b, -1)),
    special.expit: lambda y, x: (y * _build_expit(x, -1),),
    special.ndtr: lambda y, x: (_build_normal_density(x),),
    special.log_ndtr: lambda y, x: (np.where(x < -1e4, -x, _build_normal_density(x, y)),),
    special.gammaln: lambda y, x: (special.psi(x),),
    _compute_log_gamma: lambda y, x: (apply(_compute_positive_digamma, x),),
    get_identity: lambda y, x: (1,),
    special.psi: lambda y, x: ((special.psi(x * 1.00001) - special.psi(x * 0.99999)) / (2e-5 * x),),
    special.betaln: lambda y, a, b: tuple(special.psi(x) - special.psi(a + b) for x in (a, b)),
    densities.log_expit: lambda y, x: (_build_expit(x, -1),),
    densities.weight_log: lambda y, count, log_value: (log_value, count),
    select: lambda y, condition, a, b: (0, condition != 0, condition == 0),
    **dict.fromkeys(_COMPARISONS, lambda y, a, b: (0, 0)),
}
"""`(result, *operands)`: the partial derivative with respect to each operand."""

ROW_GRADIENTS: dict[Any, dict[int, Callable[..., None] | None]] = {}


def register_row_gradient(
    function: Callable[..., Any], index: int, add_gradient: Callable[..., None] | None
) -> None:
    """Replace central differences for the argument at `index` of a `RowCall`'s `function`.

    `add_gradient(out, weight, *arguments)` is compiled, and receives the arguments as `function`
    does. It adds `weight` times the gradient to `out`, which has the shape of that argument, or one
    entry for a scalar. None declares the gradient to be 0.
    """
    ROW_GRADIENTS.setdefault(function, {})[index] = add_gradient


def _get_operand(node: Node, function: Any) -> Node | None:
    """The first operand of `node`, if it applies `function`."""
    return node.operands[0] if isinstance(node, Elementwise) and node.function is function else None


def _simplify_product(a: Any, b: Any) -> Any:
    for factor, other in (a, b), (b, a):
        if get_scalar(factor) in (1, -1):
            return other if get_scalar(factor) == 1 else -other
    return None


def _simplify_quotient(a: Any, b: Any) -> Any:
    if get_scalar(a) == 1:
        return None
    if isinstance(b, Known) and (np.abs(b.values) > 1e-300).all():
        return a * (1 / b)
    return a * (1 / b) if b.size == 1 < a.size else None


def _simplify_power(base: Any, exponent: Any) -> Any:
    power = get_scalar(exponent)
    if power is not None and power in (-0.5, -1, -2, -3, -4):
        return 1 / base**-power
    if power is not None and power in (0, 0.5, 1, 2, 3, 4):
        return 1 if not power else np.sqrt(base) if power == 0.5 else base * base ** (power - 1)
    is_positive = isinstance(base, Known) and (base.values > 0).all()
    if is_positive or _get_operand(base, np.exp) is not None:
        return np.exp(exponent * np.log(base))
    return None


def _simplify_selection(condition: Any, if_true: Any, if_false: Any) -> Any:
    if get_scalar(condition) is None:
        return None
    return if_true if get_scalar(condition) else if_false


def _simplify_conjunction(a: Any, b: Any) -> Any:
    return 0 if 0 in (get_scalar(a), get_scalar(b)) else None


def _simplify_masked_product(adjoint: Any, partial: Any) -> Any:
    is_nonzero = isinstance(adjoint, Known) and adjoint.values.all()
    is_finite = isinstance(partial, Known) and np.isfinite(partial.values).all()
    return adjoint * partial if is_nonzero or is_finite else None


nodes.REWRITES.update(
    {
        np.logical_and: _simplify_conjunction,
        np.invert: lambda x: x == 0,
        np.bitwise_xor: lambda a, b: (a != 0) != (b != 0),
        np.add: lambda a, b: a if get_scalar(b) == 0 else b if get_scalar(a) == 0 else None,
        np.subtract: lambda a, b: a if get_scalar(b) == 0 else None,
        np.multiply: _simplify_product,
        np.divide: _simplify_quotient,
        np.power: _simplify_power,
        np.negative: lambda x: _get_operand(x, np.negative),
        np.log: lambda x: _get_operand(x, np.exp),
        special.gammaln: lambda x: apply(_compute_log_gamma, x) if x.size >= 8 else None,
        np.square: lambda x: x * x,
        np.fmax: lambda a, b: np.where((a > b) | (b != b), a, b),
        np.bitwise_and: np.logical_and,
        np.bitwise_or: np.logical_or,
        select: _simplify_selection,
        multiply_masked: _simplify_masked_product,
    }
)
