"""Constants, and the conversion of users' values to expressions."""

from typing import Any, NamedTuple

import numpy as np

from gibbskit import support
from gibbskit.data.arrays import read_numbers
from gibbskit.data.validation import check_support
from gibbskit.expressions.expression import IMPLEMENTATIONS, Expression, Values
from gibbskit.expressions.layout import Layout


class Incomparable(NamedTuple):
    """The result of `==` for incompatible operands. Any use other than `bool()` raises."""

    error: Exception
    truth_value: bool

    def __bool__(self) -> bool:
        return self.truth_value


class Constant(Expression):
    value: np.ndarray
    source_name: str | None = None
    """The name of the series that the values came from."""
    text: str | None = None
    """The label that a scalar encodes."""

    def __init__(
        self, value: Any, error_context: str = "A constant", allow_infinity: bool = False
    ) -> None:
        if type(value) in (int, float) and abs(value) < 1e308:  # Skips the checks for containers.
            self._set(value=np.array(value, float))
            return
        column = read_numbers(value, error_context)
        check_support(
            column, support.EXTENDED_REAL if allow_infinity else support.REAL, error_context
        )
        self._set(value=column.values, layout=Layout.from_data(value, column.values.shape))
        self._set(source_name=get_series_name(value))

    @classmethod
    def from_array(cls, values: Any, layout: Layout | None = None) -> "Constant":
        """Without validation, and with exactly the shape of `values` or of `layout`."""
        result = cls.__new__(cls)
        layout = Layout.from_shape(np.shape(values)) if layout is None else layout
        result._set(value=np.asarray(values, float).reshape(layout.shape), layout=layout)
        return result

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        return self.value.ravel()

    def format(self, operands: list[str]) -> str:
        return f"array of shape {self.shape}" if self.shape else self.text or f"{self.value:g}"


def get_series_name(value: Any) -> str | None:
    name = getattr(value, "name", None)
    return name if isinstance(name, str) and name else None


def contains_expression(value: Any) -> bool:
    """Whether `value` is an expression, or a list or tuple that holds one at any depth."""
    if not isinstance(value, list | tuple) or isinstance(value, Incomparable):
        return isinstance(value, Expression | Incomparable)
    nested_types = (list, tuple, Expression)
    if not any(issubclass(item_type, nested_types) for item_type in set(map(type, value))):
        return False
    return any(map(contains_expression, value))


def as_expression(
    value: Any, error_context: str = "A constant in an expression", allow_infinity: bool = False
) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, Incomparable):
        raise value.error
    if contains_expression(value):
        return IMPLEMENTATIONS[np.stack](value)
    return Constant(value, error_context, allow_infinity)
