"""Translates users' keys to positions, matching labels where an axis has them."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbskit.data.arrays import read_array
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.labels import are_numbers
from gibbskit.expressions.axis import Axis, PositionTable
from gibbskit.expressions.constant import (
    Constant,
    as_expression,
    contains_expression,
    get_series_name,
)
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values, implements, list_nodes
from gibbskit.expressions.layout import Layout
from gibbskit.expressions.subscript import Subscript
from gibbskit.expressions.traversal import Recursion


class _Translated(Subscript):
    """A table of numbers, indexed by the values of an expression."""

    def format(self, operands: list[str]) -> str:
        return operands[1]


def translate_values(node: Expression, table: PositionTable) -> Expression:
    if table.is_identity:
        return node
    return _Translated(Constant(table.positions), [node - table.offset if table.offset else node])


def as_numbers(node: Expression) -> Expression:
    """The expression that arithmetic uses: labels that are numbers count as those numbers."""
    if node.label_data is not None:
        node.label_data.evaluate({})  # Raises for the first cell that is not a number.
    if node.categories is None or not are_numbers(node.categories):
        return node
    return translate_values(node, PositionTable(np.array(node.categories, float)))


class Positions(Expression):
    """The positions on `axis` of a key that is data or an observed variable."""

    axis: Axis
    fitted: np.ndarray
    has_variables: bool
    """Whether simulation can give the key other values."""

    def __init__(self, key: Expression, axis: Axis) -> None:
        self._set(operands=(key,), axis=axis, layout=key.layout)
        self._set(has_variables=bool(_list_variables(key)), fitted=self._find_positions({}))

    def get_inputs(self) -> tuple[Expression, ...]:
        return ()

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return self._find_positions(values) if values and self.has_variables else self.fitted

    def _find_positions(self, values: Values) -> np.ndarray:
        key = self.operands[0]
        is_by_label = self.axis.labels is not None or key.label_data is not None or key.is_data
        keys = key.evaluate_labels(values) if is_by_label else key.evaluate(values)
        return self.axis.find_positions(keys.ravel()).values.reshape(keys.shape)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        """For a copy of the model in which the key is no longer observed."""
        return (yield self.rebuild(*self.operands), context)

    def rebuild(self, *operands: Expression) -> Expression:
        return resolve_key(self.axis, operands[0])

    def format(self, operands: list[str]) -> str:
        return operands[0]


def _list_variables(key: Expression) -> list[Expression]:
    return [node for node in list_nodes([key], into_variables=False) if node.is_variable]


def resolve_key(axis: Axis, key: Any) -> Expression:
    """An expression for the positions that `key` selects on `axis`."""
    key = materialize_iterator(key)
    if not contains_expression(key):
        values = read_array(key, axis.context).values
        positions = axis.read_key(values.ravel() if values.ndim > 1 else key).values
        constant = Constant.from_array(positions, Layout.from_data(key, values.shape))
        constant._set(source_name=get_series_name(key))
        return constant
    key = as_expression(key)
    axis = axis.select_expression_matching(key, _list_variables(key))
    if not key.unknowns:
        return Positions(key, axis)
    if isinstance(key, Subscript) and key.operands[0].is_data and axis.labels is not None:
        return key.apply_index(Positions(key.operands[0], axis))
    table = axis.tabulate_positions(key)
    return key if table is None else translate_values(key, table)


@implements(operator.getitem)
def index_expression(source: Expression, key: Any) -> Expression:
    items, layout = list(key) if type(key) is tuple else [key], source.layout.as_matrix()
    has_axis_items = any(x is None or x is ... or isinstance(x, slice) for x in items)
    if source.layout.as_vector().shape == (source.size,):
        if sum(x is not None and x is not ... for x in items) < 2:
            layout = source.layout.as_vector()
        elif len(layout.shape) == 1 and not has_axis_items:
            items = [key]  # A vector reads a tuple as an array of keys.
    indexed_count = sum(x is not None and x is not ... for x in items)
    ellipses = [j for j, item in enumerate(items) if item is ...] or [len(items)]
    if indexed_count > len(layout.shape) or len(ellipses) > 1:
        raise ValueError(
            f"The index into {source!r:.60} has {indexed_count} keys or more than one '...', but "
            f"its shape is {layout.shape}."
        )
    items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (len(layout.shape) - indexed_count)
    axes = iter(range(len(layout.shape)))
    for j, item in enumerate(items):
        if item is not None:
            axis = Axis.from_layout(source, layout, next(axes))
            items[j] = item if isinstance(item, slice) else resolve_key(axis, item)
    return Subscript(source, items, layout)


@implements(iter)
def iterate_first_axis(source: Expression) -> Iterator[Expression]:
    layout = source.layout.as_vector() if source.shape else Layout.from_shape([1])
    rest = [slice(None)] * (len(layout.shape) - 1)
    return (Subscript(source, [Constant(j), *rest], layout) for j in range(layout.shape[0]))
