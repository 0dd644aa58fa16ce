"""Named quantities of a model that are not random variables."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column, get_column_labels, is_numeric, read_array
from gibbskit.data.conversion import get_declared_categories, get_row_index
from gibbskit.data.labels import UNKNOWN, find_positions
from gibbskit.data.screening import LabelColumn
from gibbskit.data.tables import read_table
from gibbskit.expressions.axis import Axis
from gibbskit.expressions.composite import Composite
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.expression import Expression, Values, validate_name
from gibbskit.expressions.indexing import Positions
from gibbskit.expressions.layout import Layout


class Data(Expression):
    """Named covariates or group labels, which a prediction can replace."""

    is_data = True
    column: Column
    columns: list[Any] | None
    declared_categories: pd.Index | None

    def __init__(self, name: str, value: Any) -> None:
        column = read_array(value, f"Data {validate_name(name)!r}")
        columns = get_column_labels(value)
        self._set(name=name, column=column, columns=None if columns is None else columns.tolist())
        self._set(layout=Layout.from_data(value, column.values.shape))
        is_labels = not is_numeric(column.values)
        self._set(label_data=self if is_labels else None)
        self._set(declared_categories=get_declared_categories(value) if is_labels else None)

    @functools.cached_property
    def categories(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        if self.label_data is None:
            return None
        if self.declared_categories is not None:
            return tuple(self.declared_categories)
        return tuple(self.label_column.labels)

    @functools.cached_property
    def label_column(self) -> LabelColumn:
        return LabelColumn(self.column, self.declared_categories, f"Data {self.name!r}")

    def as_codes(self) -> Expression:
        return self if self.categories is None else self._codes

    @functools.cached_property
    def _codes(self) -> Expression:
        labels = pd.Index(self.categories, object, tupleize_cols=False)
        return Positions(self, Axis(f"Data {self.name!r}", len(labels), labels))

    def build_container(self) -> Any:
        """The values with their row index, column names and declared categories."""
        values, row_index = self.column
        if self.declared_categories is not None and values.size == len(values):
            values = pd.Categorical(values.ravel(), self.declared_categories)
        if values.ndim == 2 and self.columns is not None:
            return pd.DataFrame(values, row_index, self.columns).infer_objects()
        return values if row_index is None or values.ndim > 1 else pd.Series(values, row_index)

    def select_columns(self, data: Any) -> Any:
        """A replacement for this data, with named columns in their original order."""
        if self.columns is None or (columns := get_column_labels(data)) is None:
            return data
        context = f"The new {self.name!r}"
        positions = find_positions(self.columns, columns)
        if (positions == UNKNOWN).any():
            raise_unknown_name(
                self.columns[np.argmin(positions)], columns, f"{context} lacks the column"
            )
        selected = read_table(data, context).iloc[:, positions]
        return selected.to_numpy() if get_row_index(data) is None else selected

    def replace_values(self, column: Column) -> "Data":
        """A copy with other rows."""
        result = Data(self.name, column.values)
        if self.shape:
            rows, *others = self.layout.dimensions
            dimensions = rows._replace(input_index=column.row_index), *others
            result._set(layout=result.layout._replace(dimensions=dimensions))
        return result

    def evaluate_labels(self, values: Values) -> np.ndarray:
        return self.column.values.ravel()

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return Constant(self.column.values, f"Data {self.name!r}").value.ravel()

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return self._numbers


def read_observed(observed: Any, context: str) -> Any:
    """`observed` itself or, for `Data` or an expression of it, a container of its values."""
    if isinstance(observed, Data):
        return observed.build_container()
    if not isinstance(observed, Expression):
        return observed
    if observed.unknowns:
        raise TypeError(f"{context} must be data, but {observed!r:.80} depends on unknown values.")
    layout = observed.layout.as_vector()
    values = observed.evaluate_labels({}).reshape(layout.shape)
    if observed.row_index is None or values.ndim > 2:
        return values
    if values.ndim == 2:
        return pd.DataFrame(values, observed.row_index, layout.dimensions[1].input_index)
    return pd.Series(values, observed.row_index)


class Deterministic(Composite):
    """A named expression, which results report like a variable."""

    def __init__(self, name: str, expression: Any) -> None:
        operand = as_expression(expression, f"Deterministic {validate_name(name)!r}")
        self._set(name=name, operands=(operand.as_codes(),), layout=operand.layout.as_vector())
        self._set(categories=operand.categories, label_data=operand.label_data)

    @property
    def selected_operand(self) -> Expression:  # type: ignore[override]
        return self.operands[0]

    def rebuild(self, *operands: Expression) -> Expression:
        result = self.replace_operands(*operands)
        result._set(layout=operands[0].layout.as_vector())
        return result

    def describe(self, operands: list[str], checksum: Callable[[np.ndarray], str]) -> str:
        return operands[0]
