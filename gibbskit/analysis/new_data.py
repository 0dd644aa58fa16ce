"""Reads the data that a prediction substitutes for the fitted, and finds the axes that change."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gibbskit.analysis.row_nodes import (
    NodeAxis,
    find_required_nodes,
    is_input,
    trace_axis,
    validate_new_rows,
)
from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column, read_array
from gibbskit.data.tables import is_frame_like, read_table
from gibbskit.data.validation import check_support, get_shared_index, read_cells
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.quantities import Data
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


class NewData(NamedTuple):
    columns: dict[Expression, Column]
    """By the `Data` or modelled covariate that they replace."""
    lengths: dict[NodeAxis, int]
    """Of each axis that holds new rows."""
    nodes: list[Expression]
    """The nodes that the target needs, operands first."""
    changed: set[Expression]
    """The nodes that do not keep their fitted values."""


def read_new_data(graph: Graph, target: Expression, data: Any) -> NewData:
    """`data` is None, a mapping from inputs or their names to values, or a table.

    A table is new rows. So is a mapping that changes the row count, or that gives an array and
    leaves no per-row input at its fitted values. Any other mapping modifies the fitted rows.
    """
    if is_table := is_frame_like(data):
        data = dict(_select_columns(target, read_table(data, "data")))
    if not isinstance(data, Mapping | None):
        raise TypeError(
            f"data must map names of Data to values, or be a table, not a {type(data).__name__}."
        )
    inputs = {graph.find(key): value for key, value in (data or {}).items()}
    columns = {node: _read_replacement(target, node, value) for node, value in inputs.items()}
    array_inputs = {node for node, column in columns.items() if column.values.ndim}
    complete = {x for x in columns if x.is_data or not np.isnan(columns[x].values).any()}
    nodes = find_required_nodes(target, complete)
    changed = find_descendants(nodes, set(columns))

    lengths = dict[NodeAxis, int]()
    for target_axis in range(target.ndim):
        row_axes = trace_axis(target, target_axis, complete)
        replaced_inputs = [x for x, axis in row_axes if x in array_inputs and axis == 0]
        row_count = _count_rows({x: columns[x] for x in replaced_inputs})
        keeps_input = any(is_input(x, target) and x not in changed for x, _ in row_axes)
        if replaced_inputs and (
            is_table or row_count != target.shape[target_axis] or not keeps_input
        ):
            validate_new_rows(target, row_axes, changed)
            lengths |= dict.fromkeys(row_axes, row_count)
    changed = find_descendants(nodes, changed | {node for node, _ in lengths})
    for node, (values, row_index) in columns.items():
        shape = node.layout.as_matrix().shape if node.is_data else node.shape
        if node in array_inputs:
            shape = len(values), *shape[1:]
            columns[node] = Column(values.reshape(shape), row_index)
        elif shape:
            shape = lengths.get((node, 0), shape[0]), *shape[1:]
            columns[node] = Column(np.full(shape, values), None)
    validate_covariates(columns, changed - complete)
    return NewData(columns, lengths, nodes, changed)


def find_descendants(nodes: list[Expression], roots: set[Expression]) -> set[Expression]:
    descendants = set(roots)
    for node in nodes:
        if not descendants.isdisjoint(node.operands):
            descendants.add(node)
    return descendants


def _count_rows(columns: Mapping[Expression, Column]) -> int:
    """The common length of inputs whose rows are paired."""
    lengths = {node: len(column.values) for node, column in columns.items()}
    if len(set(lengths.values())) > 1:
        details = ", but ".join(f"{node.name} has {length}" for node, length in lengths.items())
        raise ValueError(f"In the new data, the numbers of rows disagree: {details}.")
    get_shared_index((column.row_index for column in columns.values()), "The new data")
    return next(iter(lengths.values()), 0)


def _select_columns(target: Expression, table: pd.DataFrame) -> Iterator[tuple[Expression, Any]]:
    """A table is whole new rows of the first axis, so it must replace every input along it."""

    def list_inputs(node: Expression, leaves: Any = ()) -> list[Expression]:
        row_axes = trace_axis(node, 0, leaves) if node.shape else []
        return [x for x, axis in row_axes if axis == 0 and is_input(x, target)]

    covariates = [x for x in list_inputs(target) if not x.is_data and x.name in table.columns]
    inputs = list_inputs(target, {x for x in covariates if table[x.name].notna().all()})
    if not inputs:
        row_axes = trace_axis(target, 0) if target.shape else []
        names = [x.source_name for x, _ in row_axes if isinstance(x, Constant) and x.source_name]
        raise ValueError(
            f"{target!r:.80} has no gibbskit.Data with a value for each row, so a table replaces "
            f"nothing. Wrap {', '.join(map(repr, names)) or 'its covariates and group labels'} "
            "in gibbskit.Data(name, ...)."
        )
    for node in list_nodes([target]):
        if node.is_data and not node.shape and node.name in table.columns:
            yield node, table[node.name]  # Raises: a scalar cannot vary by row.
    for node in inputs:
        is_frame = isinstance(node, Data) and node.columns
        if node.name in table.columns and not (is_frame and node.shape[1:] != (1,)):
            yield node, table[node.name]
        elif is_frame:
            yield node, table
        elif len(list_inputs(node)) == 1:  # Otherwise it is simulated from inputs of its own.
            context = "The table needs a column with the name of each per-row input, but lacks"
            raise_unknown_name(node.name, table.columns, context)


def read_cells_of_input(target: Expression, node: Expression, value: Any) -> Column:
    context = f"The new {node.name!r}"
    if isinstance(node, Data):
        column = read_array(node.select_columns(value), context)
    elif (
        isinstance(node, Variable) and is_input(node, target) and node in set(list_nodes([target]))
    ):
        column = read_cells(value, node.row_support, context)
        check_support(column, node.row_support, context, allow_missing=True)
    else:
        raise TypeError(
            f"{node!r} cannot be replaced: only gibbskit.Data can, or an observed variable "
            f"that {target!r:.80} depends on."
        )
    return column


def _read_replacement(target: Expression, node: Expression, value: Any) -> Column:
    column, context = read_cells_of_input(target, node, value), f"The new {node.name!r}"
    shapes = column.values.shape, node.shape
    row_shapes = [() if shape[1:] == (1,) else shape[1:] for shape in shapes]
    if (shapes[0] and not node.shape) or row_shapes[0] != row_shapes[1]:
        raise ValueError(
            f"{context} has shape {shapes[0]}, but the fitted shape is {node.shape}. "
            "Only the number of rows may change."
        )
    return column


def validate_covariates(columns: Mapping[Expression, Column], drawn: set[Expression]) -> None:
    """Forward simulation cannot condition a fresh draw on a replaced descendant."""
    for covariate, (values, _) in columns.items():
        for ancestor in drawn.intersection(list_nodes(covariate.operands)):
            is_drawn: Any = np.isnan(columns[ancestor].values if ancestor in columns else np.nan)
            if is_drawn.shape != values.shape:
                is_drawn = is_drawn.any()
            if ancestor.is_variable and (is_drawn & ~np.isnan(values)).any():
                raise ValueError(
                    f"The new {covariate.name!r} depends on {ancestor.name!r}, which is unknown in "
                    "the new rows and cannot be drawn conditionally on it. Append the rows to the "
                    "fitted data with a missing outcome, and sample again."
                )
