"""`numpy.random.Generator` in compiled code: NumPy's C samplers with its parameter checks."""

import functools
import inspect
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.np.random.distributions import random_standard_normal

from gibbskit.compiler import symbols
from gibbskit.compiler.translation.datatypes import DOUBLE, POINTER, WORD, Callee, Emit, emit_check
from gibbskit.compiler.translation.functions import bind_arguments, resolve_function
from gibbskit.compiler.translation.numerics import call_c_function, resolve_elementwise

MAX_POISSON_RATE = 2.0**63 - 10 * 2.0**31.5
# The C samplers check nothing. These are NumPy's bounds, and whether it accepts NaN.
_CONSTRAINTS = {
    "non-negative": (0, np.inf, True),
    "positive": (5e-324, np.inf, True),
    "positive, not NaN": (5e-324, np.inf, False),
    "rate": (0, MAX_POISSON_RATE, False),
    "count": (0, 2.0**63, False),
    "integer": (-(2.0**63), 2.0**63, False),
    "probability": (0, 1, False),
    "positive probability": (5e-324, 1, False),
}
_LOCATION_SCALE = {"loc": ("real", 0.0), "scale": ("non-negative", 1.0)}
_SAMPLERS: dict[str, dict[str, tuple[Any, ...]]] = {
    "beta": {"a": ("positive",), "b": ("positive",)},
    "binomial": {"n": ("count",), "p": ("probability",)},
    "chisquare": {"df": ("positive",)},
    "exponential": {"scale": ("non-negative", 1.0)},
    "f": {"dfnum": ("positive",), "dfden": ("positive",)},
    "gamma": {"shape": ("non-negative",), "scale": ("non-negative", 1.0)},
    "geometric": {"p": ("positive probability",)},
    "gumbel": _LOCATION_SCALE,
    "integers": {"low": ("integer",), "high": ("integer", None)},
    "laplace": _LOCATION_SCALE,
    "logistic": _LOCATION_SCALE,
    "lognormal": {"mean": ("real", 0.0), "sigma": ("non-negative", 1.0)},
    "negative_binomial": {"n": ("positive, not NaN",), "p": ("positive probability",)},
    "normal": _LOCATION_SCALE,
    "pareto": {"a": ("positive",)},
    "poisson": {"lam": ("rate", 1.0)},
    "power": {"a": ("positive",)},
    "random": {},
    "rayleigh": {"scale": ("non-negative", 1.0)},
    "standard_cauchy": {},
    "standard_exponential": {},
    "standard_gamma": {"shape": ("non-negative",)},
    "standard_normal": {},
    "standard_t": {"df": ("positive",)},
    "uniform": {"low": ("real", 0.0), "high": ("real", 1.0)},
    "vonmises": {"mu": ("real",), "kappa": ("non-negative",)},
    "wald": {"mean": ("positive",), "scale": ("positive",)},
    "weibull": {"a": ("non-negative",)},
}
_INTEGER_VALUED = {"binomial", "geometric", "integers", "negative_binomial", "poisson"}
# NumPy's Dirichlet sampler passes zeros to the C function, which `beta` would reject.
_PRIVATE_SAMPLERS: dict[str, Any] = {"_unchecked_beta": {"a": ("real",), "b": ("real",)}}


def resolve_sampler(name: str, typing: Any, arguments: Any, keywords: Any) -> tuple[Any, Emit]:
    """A method of a random generator, which is the first argument."""
    if name in _COMPOSITE:
        return resolve_function(_COMPOSITE[name], typing, arguments, keywords)
    parameters = _SAMPLERS.get(name, _PRIVATE_SAMPLERS.get(name))
    if parameters is None:
        raise errors.TypingError(f"rng.{name} is not supported.")
    parameter_kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    defaults = {"rng": (), **{key: spec[1:] for key, spec in parameters.items()}, "size": (None,)}
    signature = inspect.Signature(
        [
            inspect.Parameter(key, parameter_kind, default=(*default, inspect.Parameter.empty)[0])
            for key, default in defaults.items()
        ]
    )
    numba_types = [*arguments, *keywords.values()]
    positions = {
        key: j
        for key, j in bind_arguments(signature, len(arguments), keywords).items()
        if numba_types[j] != types.none or defaults[key] != (None,)
    }
    if "size" in positions or any(
        isinstance(numba_type, types.Array) for numba_type in numba_types
    ):
        return _resolve_array_sampler(name, typing, numba_types, positions)
    is_normal = name in ("normal", "standard_normal")
    # NumPy's C branches on a random sign. numba's port gives the same draws in a third of the time.
    ziggurat = (
        is_normal and resolve_function(random_standard_normal, typing, numba_types[:1], {})[1]
    )

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        numbers = []
        for key, (constraint, *default) in parameters.items():
            if key in positions:
                j = positions[key]
                number = context.cast(builder, values[j], numba_types[j], types.float64)
                if constraint in _CONSTRAINTS:
                    is_valid = _emit_constraint_test(builder, number, constraint)
                    message = f"rng.{name}: {key} is out of range."
                    emit_check(context, builder, is_valid, ValueError, message)
                if constraint in ("count", "integer"):
                    number = context.cast(builder, values[j], numba_types[j], types.int64)
                numbers.append(number)
            elif default != [None]:
                numbers.append(DOUBLE(default[0]))
        if not ziggurat:
            return _emit_sample(context, builder, name, values[0], numbers)
        z = ziggurat(context, builder, values[:1])
        return builder.fadd(numbers[0], builder.fmul(numbers[1], z)) if numbers else z

    return types.int64 if name in _INTEGER_VALUED else types.float64, emit


def _emit_constraint_test(builder: Any, number: Any, constraint: str) -> Any:
    low, high, allows_nan = _CONSTRAINTS[constraint]
    if constraint == "non-negative":  # NumPy tests the sign bit, so -0.0 fails.
        is_unsigned = builder.icmp_signed(">=", builder.bitcast(number, WORD), WORD(0))
        return builder.or_(is_unsigned, builder.fcmp_unordered("uno", number, number))
    compare = builder.fcmp_unordered if allows_nan else builder.fcmp_ordered
    return builder.and_(compare(">=", number, DOUBLE(low)), compare("<=", number, DOUBLE(high)))


def _emit_sample(context: Any, builder: Any, name: str, rng: Any, numbers: list[Any]) -> Any:
    result = WORD if name in _INTEGER_VALUED else DOUBLE
    if name == "random":
        name = "standard_uniform"
    elif name == "uniform":
        width = builder.fsub(numbers[1], numbers[0])
        is_finite = builder.fcmp_ordered("==", builder.fsub(width, width), DOUBLE(0))
        emit_check(
            context, builder, is_finite, OverflowError, "rng.uniform: high - low is not finite."
        )
        is_ordered = _emit_constraint_test(builder, width, "non-negative")
        emit_check(context, builder, is_ordered, ValueError, "rng.uniform: high < low.")
        numbers = [numbers[0], width]
    elif name == "negative_binomial":
        n, p = numbers
        root = builder.call(builder.module.declare_intrinsic("llvm.sqrt", [DOUBLE]), [n])
        odds = builder.fdiv(builder.fsub(DOUBLE(1), p), p)
        max_rate = builder.fmul(odds, builder.fadd(n, builder.fmul(DOUBLE(10), root)))
        is_in_range = builder.fcmp_unordered("<=", max_rate, DOUBLE(MAX_POISSON_RATE))
        emit_check(
            context, builder, is_in_range, ValueError, f"rng.{name}: n is too large or p too small."
        )
    elif name == "binomial":
        binomial_state = cgutils.alloca_once(builder, ir.ArrayType(WORD, 24))
        builder.store(WORD(0), builder.bitcast(binomial_state, WORD.as_pointer()))
        numbers = [numbers[1], numbers[0], builder.bitcast(binomial_state, POINTER)]
    elif name == "integers":
        low, high = [WORD(0), *numbers][-2:]
        emit_check(context, builder, builder.icmp_signed("<", low, high), ValueError, "low >= high")
        span = builder.sub(builder.sub(high, low), WORD(1))
        name, numbers = "bounded_uint64", [low, span, WORD(0), ir.IntType(32)(0)]
    symbol = f"{symbols.RANDOM_PREFIX}random_{name.removeprefix('_unchecked_')}"
    return call_c_function(builder, symbol, result, [rng, *numbers])


def _resolve_array_sampler(
    name: str, typing: Any, numba_types: list[Any], positions: Any
) -> tuple[Any, Emit]:
    scalar = Callee(name, functools.partial(resolve_sampler, name, typing), numba_types[0])
    argument_types = {key: numba_types[j] for key, j in positions.items() if key != "rng"}
    dtype = "int64" if name in _INTEGER_VALUED else "float64"
    result, emit = resolve_elementwise(
        scalar, dtype, typing, (), argument_types, has_size="size" in argument_types
    )
    return result, lambda c, b, values: emit(c, b, [values[j] for j in positions.values()])


def _sample_multinomial(rng: Any, n: int, pvals: np.ndarray) -> np.ndarray:
    if not n >= 0 or len(pvals) == 0:
        raise ValueError("rng.multinomial: n is negative or pvals is empty.")
    total, compensation = 0.0, 0.0
    for j in range(len(pvals)):
        if not 0 <= pvals[j] <= 1 or total > 1 + 1e-12:
            raise ValueError("rng.multinomial: pvals is outside [0, 1] or sum(pvals[:-1]) > 1.")
        term = pvals[j] - compensation  # Kahan summation, as in NumPy.
        compensation, total = (total + term) - total - term, total + term
    counts, remaining_trials, remaining = np.zeros(len(pvals), np.int64), int(n), 1.0
    for j in range(len(pvals) - 1):
        if remaining_trials > 0:
            counts[j] = rng.binomial(remaining_trials, min(pvals[j] / remaining, 1.0))
            remaining_trials, remaining = remaining_trials - counts[j], remaining - pvals[j]
    counts[-1] = remaining_trials
    return counts


def _sample_dirichlet(rng: Any, alpha: np.ndarray) -> np.ndarray:
    """NumPy's two methods: Gamma draws, or stick breaking where those could all underflow."""
    out, tail_sums, is_small = np.zeros(len(alpha)), np.zeros(len(alpha) + 1), True
    for j in range(len(alpha) - 1, -1, -1):
        if alpha[j] < 0:
            raise ValueError("rng.dirichlet: alpha < 0.")
        tail_sums[j], is_small = tail_sums[j + 1] + alpha[j], is_small and alpha[j] < 0.1
    if not is_small:
        total = 0.0
        for j in range(len(alpha)):
            out[j] = rng.standard_gamma(abs(alpha[j]))  # -0.0 is valid here.
            total += out[j]
        for j in range(len(alpha)):
            out[j] *= 1 / total
    elif tail_sums[0] > 0:
        remaining = 1.0
        for j in range(len(alpha) - 1):
            fraction = rng._unchecked_beta(alpha[j], tail_sums[j + 1])
            out[j], remaining = remaining * fraction, remaining * (1 - fraction)
            if tail_sums[j + 1] == 0:
                break
        out[-1] = remaining
    return out


_COMPOSITE = {"multinomial": _sample_multinomial, "dirichlet": _sample_dirichlet}
