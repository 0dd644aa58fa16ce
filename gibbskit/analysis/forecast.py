"""Forecasts: predictions whose new rows are the time steps after the fitted ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gibbskit.analysis.future_series import is_series, select_time_parameters
from gibbskit.analysis.new_data import (
    NewData,
    find_descendants,
    read_cells_of_input,
    validate_covariates,
)
from gibbskit.analysis.row_nodes import (
    NodeAxis,
    find_required_nodes,
    is_input,
    trace_axis,
    validate_new_rows,
)
from gibbskit.analysis.simulation import simulate_target
from gibbskit.arguments import validate_integer
from gibbskit.data.arrays import Column
from gibbskit.data.labels import check_label_order
from gibbskit.data.tables import is_frame_like, read_table
from gibbskit.data.validation import get_shared_index
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.quantities import Data
from gibbskit.trace.posterior_draws import PosteriorDraws


def forecast(fit: PosteriorDraws, variable: Any, steps: int, data: Any, rng: Any) -> np.ndarray:
    target, steps = fit.graph.find(variable), validate_integer(steps, "steps", 1)
    series = {node for node in list_nodes([target]) if is_series(node)}
    axis = _find_time_axis(target, series)
    inputs = {x: k for x, k in _trace_time(target, axis, set()) if is_input(x, target)}
    columns = {
        node: _read_future_values(target, node, inputs[node], value, steps)
        for node, value in _select_inputs(fit, target, inputs, data).items()
    }
    get_shared_index((x.row_index for node, x in columns.items() if not inputs[node]), "data")
    complete = {x for x in columns if x.is_data or not np.isnan(columns[x].values).any()}
    for node in (series & set(columns)) - complete:
        raise ValueError(f"The new {node.name!r} has NaN: give all steps of a series, or none.")

    time_axes = _trace_time(target, axis, complete)
    continued = {node for node, k in time_axes if node in series and k == node.ndim - 1}
    nodes = find_required_nodes(target, complete)
    changed = find_descendants(nodes, continued | set(columns))
    validate_new_rows(target, time_axes, changed, exempt=continued | set(columns))
    changed = find_descendants(nodes, changed | {node for node, _ in time_axes})
    validate_covariates(columns, changed - complete)
    new_data = NewData(columns, dict.fromkeys(time_axes, steps), nodes, changed)
    return simulate_target(target, fit, new_data, np.random.default_rng(rng))


def _includes_time(axes: list[NodeAxis]) -> bool:
    return any(is_series(node) and axis == node.ndim - 1 for node, axis in axes)


def _find_time_axis(target: Expression, series: set[Expression]) -> int:
    axes = [k for k in range(target.ndim) if _includes_time(trace_axis(target, k))]
    if not series:
        raise ValueError(
            f"{target!r:.80} depends on no series, so it has no forecast. A series is a vector "
            "variable that defines continue_series. For new rows, use sample_predictive."
        )
    if len(axes) != 1:
        names = ", ".join(sorted(repr(node.name) for node in series))
        raise ValueError(
            f"A forecast needs one axis of {target!r:.80} that follows the time axis of {names} "
            f"entry by entry, but {len(axes)} do. Slices, sums and lookups along time cannot be "
            "continued: forecast the series itself."
        )
    return axes[0]


def _trace_time(node: Expression, axis: int, given: set[Expression]) -> list[NodeAxis]:
    """Like `trace_axis`, and on through the parameters of a series that vary over time."""
    axes = []
    for x, k in trace_axis(node, axis, given):
        if _includes_time([(x, k)]) and x not in given:
            for parameter in select_time_parameters(x).values():  # type: ignore[arg-type]
                axes += _trace_time(parameter, parameter.ndim - 1, given)
        axes.append((x, k))
    return axes


def _select_inputs(
    fit: PosteriorDraws, target: Expression, inputs: dict[Expression, int], data: Any
) -> dict[Expression, Any]:
    """The user's value for each of the `inputs` that `data` has."""
    if is_frame_like(data):
        table = read_table(data, "data")
        frames = {
            x: table for x, k in inputs.items() if isinstance(x, Data) and x.columns and not k
        }
        return frames | {x: table[x.name] for x in inputs if x.name in table.columns}
    if not isinstance(data, Mapping | None):
        raise TypeError(
            f"data must map names of Data to values, or be a table, not a {type(data).__name__}."
        )
    given = {fit.graph.find(key): value for key, value in (data or {}).items()}
    for node in (x for x in given if x not in inputs):
        raise ValueError(
            f"data has {node!r:.80}, which is not an input of {target!r:.80} with a value for "
            "each time step."
        )
    return given


def _read_future_values(
    target: Expression, node: Expression, axis: int, value: Any, steps: int
) -> Column:
    values, row_index = read_cells_of_input(target, node, value)
    shape = list(node.layout.as_matrix().shape if node.is_data else node.shape)
    shape[axis] = steps
    if not values.ndim:
        return Column(np.full(shape, values), None)
    if list(values.shape) not in (shape, [*shape, 1], shape[:-1] if shape[-1] == 1 else shape):
        raise ValueError(
            f"The new {node.name!r} has shape {values.shape}, but {steps} steps need the shape "
            f"{tuple(shape)}."
        )
    if axis:  # Its first axis still has the fitted entries.
        check_label_order(node.layout.dimensions[0].names, row_index, f"The new {node.name!r}")
    return Column(values.reshape(shape), None if axis else row_index)
