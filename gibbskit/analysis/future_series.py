"""The continuation of a series past its last entry, as a node of a prediction's graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.analysis.row_nodes import trace_axis
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.layout import Layout
from gibbskit.variables.multivariate import MultivariateNormal, MultivariateStudentT
from gibbskit.variables.variable import Variable


def is_series(node: Expression) -> bool:
    """Whether `node` is a vector variable whose last axis is time."""
    has_hook = getattr(type(node), "continue_series", None) is not None
    return has_hook and isinstance(node, Variable) and node.support.event_rank == 1


def is_process(node: Variable) -> bool:
    """Whether `node` is a single vector over time, areas or inputs."""
    is_elliptical = isinstance(node, MultivariateNormal | MultivariateStudentT)
    return not node.batch_shape and (
        is_elliptical or is_series(node) or node.event_parameters is not None
    )


def select_time_parameters(series: Variable) -> dict[str, Expression]:
    """The vector parameters that vary along the time axis of `series`."""
    declared_keys = series.event_parameters
    return {
        key: node
        for key, node in series.arguments.items()
        if (declared_keys is None or key in declared_keys)
        and series.parameters[key].event_rank == 1
        and node.shape[-1] == series.shape[-1]
        and not _is_broadcast_over_time(node)
    }


def _is_broadcast_over_time(node: Expression) -> bool:
    """Whether its last axis comes only from adding a constant array of zeros."""
    sources = [
        x
        for x, axis in trace_axis(node, node.ndim - 1)
        if x.is_variable or x.has_fixed_length(axis)
    ]
    return all(isinstance(x, Constant) and not x.value.any() for x in sources)


class FutureSeries(Variable):
    """It has no density. Its `arguments` are the future of the parameters that vary over time."""

    series: Any

    def __init__(self, series: Variable, arguments: Mapping[str, Expression], steps: int) -> None:
        layout = series.layout.select_axes(slice(-1)).append_axes(Layout.from_shape([steps]))
        self._set(name=f"{series.name}\0future", series=series, layout=layout)
        self._set(arguments=arguments, operands=tuple(arguments.values()))
        self._set(distribution=series.distribution, support=series.support)

    @property
    def categories(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        return self.series.categories

    @property
    def correction(self) -> None:  # type: ignore[override]
        return None

    def build_limits(self) -> tuple[Any, Any]:
        return self.series.build_limits()

    def sample_steps(
        self, fitted: Values, future: Values, rng: Generator, draw_count: int
    ) -> np.ndarray:
        """By draw and flat entry, given the variables at the `fitted` and the `future` times."""
        series, length, steps = self.series, self.series.shape[-1], self.shape[-1]
        history = _evaluate_by_series(series, fitted, draw_count, length)
        arguments = {key: node.evaluate(fitted) for key, node in series.arguments.items()}
        for key, node in self.arguments.items():
            past = _evaluate_by_series(series.arguments[key], fitted, draw_count, length)
            new = _evaluate_by_series(node, future, draw_count, steps)
            new = np.broadcast_to(new, (*past.shape[:2], steps))
            arguments[key] = np.concatenate([past, new], axis=-1).reshape(draw_count, -1)
        result = np.asarray(series.continue_series(history, arguments, rng, steps), float)
        if result.shape != (expected := (*history.shape[:2], steps)):
            raise ValueError(
                f"continue_series of {series.title} returned shape {result.shape}, but must "
                f"return (draws, series_count, steps), which is {expected}."
            )
        return result.reshape(draw_count, -1)


def _evaluate_by_series(
    node: Expression, values: Values, draw_count: int, length: int
) -> np.ndarray:
    entries = np.broadcast_to(node.evaluate(values), (draw_count, node.size))
    return entries.reshape(draw_count, -1, length)
