"""Rebuilds the graph of a prediction's target on new data and new groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gibbskit.analysis.future_series import (
    FutureSeries,
    is_process,
    is_series,
    select_time_parameters,
)
from gibbskit.analysis.new_data import NewData
from gibbskit.analysis.new_groups import find_new_groups
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.gather import fix_shape
from gibbskit.expressions.indexing import Positions
from gibbskit.expressions.layout import ColumnState
from gibbskit.expressions.quantities import Data
from gibbskit.expressions.subscript import Subscript, take_entries
from gibbskit.expressions.traversal import Recursion, run_recursion
from gibbskit.variables.modifiers import check_truncation
from gibbskit.variables.variable import Variable

Request = tuple[Expression, frozenset[int]]
"""A node, and those of its axes that are to include the new groups."""


class Draw(NamedTuple):
    """A variable to resample."""

    variable: Variable
    original: Variable
    given: np.ndarray | None = None
    """New values of a modelled covariate, of which only the NaN cells are drawn."""
    base: Expression | None = None
    """For a variable that is extended by new groups, the node that has its other entries."""


class PredictionGraph:
    def __init__(self, target: Expression, new_data: NewData) -> None:
        self._new_data, self._groups = new_data, find_new_groups(new_data)
        self.draws: list[Draw] = []
        """Each after those that it depends on."""
        self.target = run_recursion(self._rebuild, (target, frozenset()))

    def _rebuild(self, request: Request) -> Recursion[Expression]:
        node, axes = request
        if not axes and node not in self._new_data.changed:
            return node
        if isinstance(node, Data):
            return node.replace_values(self._new_data.columns[node])
        if isinstance(node, Variable):
            return (yield from self._rebuild_variable(node, axes))
        if isinstance(node, Subscript) and node in self._groups.lookups:
            return (yield from self._rebuild_lookup(node, axes))
        result = node.rebuild(*(yield from self._rebuild_operands(node, axes)))
        if result.ndim > node.ndim:
            raise ValueError(f"With the new data, the numbers of rows in {node!r:.120} disagree.")
        return result

    def _rebuild_operands(
        self, node: Expression, axes: frozenset[int]
    ) -> Recursion[list[Expression]]:
        operands = []
        for original, axis_map in zip(node.operands, node.map_axes(), strict=True):
            operand = yield original, frozenset(axis_map[k] for k in axes if k in axis_map)
            if node.ndim > 1 and operand.layout.column_state is ColumnState.UNDECIDED:
                # It was read as a matrix, whatever the lengths now are.
                operand = fix_shape(operand, operand.layout.as_matrix())
            operands.append(operand)
        return operands

    def _rebuild_variable(self, node: Variable, axes: frozenset[int]) -> Recursion[Expression]:
        shape = [self._new_data.lengths.get((node, k), n) for k, n in enumerate(node.batch_shape)]
        if not axes:
            given = self._new_data.columns[node].values if node in self._new_data.columns else None
            if given is not None and not np.isnan(given).any():
                constant = Constant.from_array(given)
                constant._set(categories=node.categories)
                return constant
            if is_series(node) and (steps := self._new_data.lengths.get((node, node.ndim - 1))):
                return (yield from self._continue_series(node, steps))
            self._check_process_inputs(node)
            operands = yield from self._rebuild_operands(node, axes)
            variable = node.resize(node.name, operands, tuple(shape))
            check_truncation(variable)
            self.draws.append(Draw(variable, node, None if given is None else given.ravel()))
            return variable
        # One copy serves every lookup, so that they agree on the new groups' values.
        extended = frozenset(k for k in range(node.ndim) if (node, k) in self._groups.axes)
        if axes != extended:
            items = [
                slice(n) if k in extended - axes else slice(None) for k, n in enumerate(node.shape)
            ]
            return Subscript((yield node, extended), items)
        base, operands = (yield node, frozenset()), (yield from self._rebuild_operands(node, axes))
        for axis in axes:
            shape[axis] += len(self._groups.labels)
        variable = node.resize(f"{node.name}\0with new groups", operands, tuple(shape))
        self.draws.append(Draw(variable, node, base=base))
        return variable

    def _continue_series(self, node: Variable, steps: int) -> Recursion[Expression]:
        arguments = {}
        for key, argument in select_time_parameters(node).items():
            arguments[key] = yield argument, frozenset()
        self.draws.append(Draw(future := FutureSeries(node, arguments, steps), node))
        return future

    def _check_process_inputs(self, node: Variable) -> None:
        """A new draw of a process would ignore all that the data says about its entries."""
        if not is_process(node):
            return
        for source in list_nodes(node.operands, into_variables=False):
            if source.shape and source in self._new_data.columns:
                remedy = "Use forecast, or append" if is_series(node) else "Append"
                raise ValueError(
                    f"{node.title} is one joint vector, so {source.name!r} cannot be replaced. "
                    f"{remedy} the new inputs with a missing outcome, and sample again."
                )

    def _rebuild_lookup(self, node: Subscript, axes: frozenset[int]) -> Recursion[Expression]:
        unseen, maps = self._groups.lookups[node], node.map_axes()
        inherited = frozenset(maps[0][k] for k in axes if k in maps[0])
        operands = [(yield node.operands[0], inherited.union(unseen))]
        for key, axis in zip(node.get_keys(), node.key_axes, strict=True):
            if axis not in unseen or not isinstance(key, Positions):
                operands.append((yield key, frozenset()))
                continue
            labels = pd.Index([*key.axis.labels, *unseen[axis]], object, tupleize_cols=False)  # type: ignore[misc]
            group = yield key.operands[0], frozenset()
            positions = Positions(group, key.axis._replace(size=len(labels), labels=labels))
            slots = {label: key.axis.size + j for j, label in enumerate(self._groups.labels)}
            table = Constant([*range(key.axis.size), *(slots[label] for label in unseen[axis])])
            operands.append(take_entries(table, positions))
        return node.rebuild(*operands)
