"""Normal time series. Each is one joint distribution over its last axis."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from gibbskit import densities
from gibbskit.data.conversion import materialize_iterator
from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log
from gibbskit.numerics import autoregression
from gibbskit.support import COUNT, POSITIVE, REAL
from gibbskit.variables.shapes import read_declared_layout
from gibbskit.variables.variable import Variable

Arrays = Mapping[str, np.ndarray]


def _is_stationary(coefficients: np.ndarray, **_: Any) -> np.ndarray:
    return np.apply_along_axis(autoregression.is_stationary, -1, coefficients)


STATIONARY = REAL.vector().where(
    _is_stationary,
    "in a vector that makes the series stationary: the roots of 1 - c₁z - c₂z² - ... must lie "
    "outside the unit circle",
    compiled_rule=autoregression.is_stationary,
)


class Series(Variable):
    """The last axis of `size`, `index`, `coords` or `observed` is time."""

    support = REAL.vector()
    event_parameters: ClassVar[tuple[str, ...]] = ()

    def _read_shape(self, keywords: dict[str, Any], min_length: int) -> tuple[int, ...]:
        for key in {"index", "observed"} & keywords.keys():
            keywords[key] = materialize_iterator(keywords[key])
        layout = read_declared_layout(self.title, *map(keywords.get, ("size", "index", "coords")))
        if layout is None and keywords.get("observed") is not None:
            layout = self._read_observed(keywords["observed"])[1]
        if layout is None or not layout.shape:
            raise TypeError(f"{self.title} needs size=, index= or observed= to give its length.")
        if layout.shape[-1] < min_length:
            raise ValueError(
                f"{self.title} needs at least {min_length} time points on its last axis, but has "
                f"shape {layout.shape}."
            )
        return layout.shape


def _sum_normal_terms(errors: Expression, sd: Expression) -> Expression:
    """The log density of the errors of each series."""
    squares = ((errors / _append_axis(sd)) ** 2).reshape(-1, errors.shape[-1]).sum(axis=-1)
    log_normalizer = errors.shape[-1] * (build_log(sd) + densities.LOG_2PI / 2)
    return -0.5 * squares.reshape(errors.shape[:-1]) - log_normalizer


def _append_axis(node: Expression) -> Expression:
    return node.reshape(*node.shape, 1) if node.size > 1 else node.reshape(())


def _by_series(array: np.ndarray) -> np.ndarray:
    """An evaluated parameter with the axes (draw, series)."""
    return np.atleast_2d(array)


class GaussianRandomWalk(Series):
    """A series whose differences of `order` 1 or 2 are independent N(0, `sd`).

    The first value is N(`initial_mean`, `initial_sd`). For order 2, the first difference is
    N(0, `initial_sd`).
    """

    parameters: ClassVar = {
        "sd": POSITIVE,
        "initial_mean": REAL,
        "initial_sd": POSITIVE,
        "order": COUNT,
        "length": COUNT,
    }
    has_bounded_density = True

    def __init__(self, name: str, *, order: int = 1, initial_mean: Any = 0, **rest: Any) -> None:
        self._set(name=name)
        if not isinstance(order, int | np.integer) or order not in (1, 2):
            raise ValueError(f"order of {self.title} must be 1 or 2, not {order!r}.")
        length = self._read_shape(rest, order + 1)[-1]
        super().__init__(name, order=order, initial_mean=initial_mean, length=length, **rest)
        self._set(given_arguments={k: x for k, x in self.given_arguments.items() if k != "length"})

    @staticmethod
    def log_density(
        y: np.ndarray,
        sd: float,
        initial_mean: float,
        initial_sd: float,
        order: float,
        length: float,
    ) -> float:
        total = densities.normal(y[0], initial_mean, initial_sd)
        for t in range(1, len(y)):
            slope = y[t - 1] - y[t - 2] if order == 2 and t > 1 else 0.0
            total += densities.normal(y[t], y[t - 1] + slope, initial_sd if t < order else sd)
        return total

    @staticmethod
    def build_kernel(
        y: Expression, sd: Any, initial_mean: Any, initial_sd: Any, order: Any, length: Any
    ) -> Expression:
        y = y.reshape(y.shape)
        total = _sum_normal_terms(y[..., :1] - _append_axis(initial_mean), initial_sd)
        differences = y[..., 1:] - y[..., :-1]
        if order.evaluate({})[0] == 2:
            total = total + _sum_normal_terms(differences[..., :1], initial_sd)
            differences = differences[..., 1:] - differences[..., :-1]
        return total + _sum_normal_terms(differences, sd)

    @staticmethod
    def sample(
        rng: Generator,
        sd: float,
        initial_mean: float,
        initial_sd: float,
        order: float,
        length: float,
    ) -> np.ndarray:
        out = np.empty(int(length))
        out[0], slope = rng.normal(initial_mean, initial_sd), 0.0
        for t in range(1, len(out)):
            slope = (order - 1) * slope + rng.normal(0.0, initial_sd if t < order else sd)
            out[t] = out[t - 1] + slope
        return out

    @staticmethod
    def start(
        rng: Generator,
        spread: float,
        sd: float,
        initial_mean: float,
        initial_sd: float,
        order: float,
        length: float,
    ) -> np.ndarray:
        """Stays within a few units of `initial_mean`, where a likelihood cannot overflow."""
        cap = spread * length ** (0.5 - order)
        step_sd, first_sd = np.minimum(sd, cap), np.minimum(initial_sd, cap)
        return GaussianRandomWalk.sample(rng, step_sd, initial_mean, first_sd, order, length)

    def continue_series(
        self, history: np.ndarray, arguments: Arrays, rng: Generator, steps: int
    ) -> np.ndarray:
        sd, last = _by_series(arguments["sd"])[..., None], history[..., -1:]
        differences = sd * rng.standard_normal((*history.shape[:-1], steps))
        if np.ravel(arguments["order"])[0] == 2:
            differences = last - history[..., -2:-1] + differences.cumsum(axis=-1)
        return last + differences.cumsum(axis=-1)


class Autoregressive(Series):
    """A stationary series: y[t] - mean = Σ `coefficients`[j] · (y[t - 1 - j] - mean) + N(0, `sd`).

    `mean` broadcasts against the whole array, so it may vary over time. `sd` and `coefficients`
    are shared, or given for each series.
    """

    parameters: ClassVar = {"mean": REAL.vector(), "coefficients": STATIONARY, "sd": POSITIVE}
    has_bounded_density = True
    event_parameters: ClassVar = ("mean",)

    def __init__(self, name: str, *, coefficients: Any, mean: Any = 0, **rest: Any) -> None:
        self._set(name=name)
        coefficients = as_expression(coefficients, f"coefficients of {self.title}")
        coefficients = coefficients if coefficients.shape else coefficients.reshape(1)
        shape = self._read_shape(rest, 2 * coefficients.shape[-1])
        mean = given_mean = as_expression(mean, f"mean of {self.title}")
        if mean.shape[-1:] not in ((), (1,), shape[-1:]):
            raise ValueError(
                f"mean of {self.title} has shape {mean.shape}, but its last axis must be time, of "
                f"length {shape[-1]} or 1. For a mean of each series, pass mean[:, None]."
            )
        self._set(has_constant_mean=mean.shape[-1:] != shape[-1:])
        if self.has_constant_mean:
            mean = mean + Constant.from_array(np.zeros((*[1] * (mean.ndim - 1), shape[-1])))
        super().__init__(name, mean=mean, coefficients=coefficients, **rest)
        self._set(given_arguments={**self.given_arguments, "mean": given_mean})

    has_constant_mean: bool

    @staticmethod
    def log_density(y: np.ndarray, mean: np.ndarray, coefficients: np.ndarray, sd: float) -> float:
        return autoregression.compute_log_density(y - mean, coefficients, sd)

    @staticmethod
    def build_kernel(y: Expression, mean: Any, coefficients: Any, sd: Any) -> Expression:
        deviations, order = y.reshape(y.shape) - mean.reshape(mean.shape), coefficients.shape[-1]
        errors = deviations[..., order:]
        for j in range(order):
            lagged = deviations[..., order - 1 - j : y.shape[-1] - 1 - j]
            errors = (
                errors - _append_axis(coefficients.reshape(coefficients.shape)[..., j]) * lagged
            )
        arguments = {"deviations": deviations[..., :order], "coefficients": coefficients, "sd": sd}
        ranks = {"deviations": 1, "coefficients": 1, "sd": 0}
        initial = RowCall(autoregression.compute_log_density, arguments, ranks)
        return initial + _sum_normal_terms(errors, sd)

    @staticmethod
    def sample(rng: Generator, mean: np.ndarray, coefficients: np.ndarray, sd: float) -> np.ndarray:
        out = autoregression.sample_deviations(rng, coefficients, sd, len(mean))
        for t in range(len(out)):
            out[t] += mean[t]
        return out

    @staticmethod
    def start(
        rng: Generator, spread: float, mean: np.ndarray, coefficients: np.ndarray, sd: float
    ) -> np.ndarray:
        inflation = autoregression.build_predictors(coefficients)[0, len(coefficients)]
        return Autoregressive.sample(
            rng, mean, coefficients, np.minimum(sd, spread / inflation**0.5)
        )

    def continue_series(
        self, history: np.ndarray, arguments: Arrays, rng: Generator, steps: int
    ) -> np.ndarray:
        """A mean that varies over time must cover the `steps` too."""
        order, length = self.arguments["coefficients"].shape[-1], history.shape[-1]
        series_count = self.arguments["mean"].size // length
        mean = _by_series(arguments["mean"])
        mean = mean.reshape(len(mean), series_count, -1)
        if self.has_constant_mean:
            mean = np.broadcast_to(mean[..., :1], (*mean.shape[:-1], length + steps))
        elif mean.shape[-1] != length + steps:
            raise ValueError(
                f"The mean of {self.title} varies over time, so it needs future values."
            )
        coefficients = _by_series(arguments["coefficients"])
        coefficients = coefficients.reshape(len(coefficients), -1, order)[..., ::-1]
        noise = rng.standard_normal((*history.shape[:-1], steps))
        recent = history[..., -order:] - mean[..., length - order : length]
        out = np.concatenate([recent, _by_series(arguments["sd"])[..., None] * noise], axis=-1)
        for t in range(steps):
            out[..., order + t] += (coefficients * out[..., t : order + t]).sum(axis=-1)
        return mean[..., length:] + out[..., order:]
