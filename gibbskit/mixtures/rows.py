"""A family's data: for each of its parts, the rows and the values known about them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column
from gibbskit.data.tables import list_column_names, read_table
from gibbskit.data.validation import check_support, get_shared_index, read_values
from gibbskit.expressions.expression import Expression
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.support import REAL


class Columns(NamedTuple):
    y: np.ndarray
    known: dict[str, np.ndarray]
    """The known values that were given, by row. The others take their defaults."""

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.y if self.y.ndim == 1 else self.y[:, 0])

    def take(self, rows: Any) -> "Columns":
        return Columns(self.y[rows], {name: values[rows] for name, values in self.known.items()})


class Rows(NamedTuple):
    parts: list[Columns]
    row_index: pd.Index | None

    @property
    def size(self) -> int:
        return len(self.parts[0].y)

    @property
    def missing(self) -> np.ndarray:
        """Whether each row is missing in every part."""
        return np.logical_and.reduce([part.missing for part in self.parts])

    def take(self, rows: Any) -> "Rows":
        return Rows([part.take(rows) for part in self.parts], None)


def read_rows(
    family: FamilyFormulas, data: Any, known: Any, error_context: str, strict: bool = True
) -> Rows:
    """Validated rows. Values outside the support raise only if `strict`."""
    parts = family.parts()
    table = None if None in parts else read_table(data, error_context)
    known, columns, indexes = validate_known_names(family, known, error_context), [], []
    for key, part in parts.items():
        part_context = error_context if key is None else f"{error_context}, column {key!r}"
        cells = data if table is None else _select_columns(table, key, error_context)
        y, index = read_values(cells, part.support, part_context, strict)
        y = y[None] if y.ndim == part.support.is_vector else y
        known_columns = read_part_known(part, key, known, len(y), part_context)
        indexes += [index, *(column.row_index for column in known_columns.values())]
        columns.append(Columns(y, {name: column.values for name, column in known_columns.items()}))
        if strict:
            values = get_known_values(part, columns[-1])
            check_support(
                Column(y, index), part.support, part_context, allow_missing=True, **values
            )
    return Rows(columns, get_shared_index(indexes, error_context))


def get_known_values(part: FamilyFormulas, columns: Columns) -> dict[str, Any]:
    """All known values in order, as given or by default; NaN if the default is a variable."""
    defaults = part.known_defaults().items()
    return {
        name: columns.known.get(name, np.nan if isinstance(default, Expression) else default)
        for name, default in defaults
    }


def _select_columns(table: pd.DataFrame, key: Any, error_context: str) -> Any:
    for name in list_column_names(key):
        if name not in table.columns:
            raise_unknown_name(name, table.columns, f"{error_context} has no column")
    return table[list(key) if isinstance(key, tuple) else key]


def read_known(
    family: FamilyFormulas, key: Any, known: Any, size: int, error_context: str
) -> dict[str, Column]:
    """The known values of the part `key`. For a table, each may be a mapping by column."""
    known = validate_known_names(family, known, error_context)
    return read_part_known(family.parts()[key], key, known, size, error_context)


def validate_known_names(
    family: FamilyFormulas, known: Any, error_context: str
) -> Mapping[str, Any]:
    """`known` as a mapping, after checking that `family` accepts its names and columns."""
    known = {} if known is None else known
    if not isinstance(known, Mapping):
        raise TypeError(
            f"{error_context}: known must be a mapping, such as {{'exposure': values}}."
        )
    keys_by_name: dict[str, list[Any]] = {}
    for key, part in family.parts().items():
        for name in part.known_defaults():
            keys_by_name.setdefault(name, []).append(key)
    for name, value in known.items():
        if name not in keys_by_name:
            raise_unknown_name(
                name, keys_by_name, f"{error_context}: {type(family).__name__} has no known value"
            )
        if isinstance(value, Mapping):
            keys = keys_by_name[name]
            for key in value.keys() - set(keys):
                raise_unknown_name(
                    key, keys, f"{error_context}: known[{name!r}] is not for the column"
                )
    return known


def read_part_known(
    part: FamilyFormulas, key: Any, known: Mapping[str, Any], size: int, error_context: str
) -> dict[str, Column]:
    """Like `read_known`, for a `known` that passed `validate_known_names`."""
    result = {}
    for name, default in part.known_defaults().items():
        value, support = known.get(name), part.known.get(name, REAL)
        if isinstance(value, Mapping):
            value = value.get(key)
        if value is None and default is None:
            raise ValueError(
                f"{error_context}: {type(part).__name__} needs known={{{name!r}: ...}}."
            )
        if value is not None:
            column = read_values(value, support, f"{error_context}: {name}")
            check_support(column, support, f"{error_context}: {name}")
            values = column.values
            if values.ndim == support.is_vector:
                values = np.repeat(values[None], size, axis=0)
            if len(values) != size:
                raise ValueError(f"{error_context} has {size} rows, but {name} has {len(values)}.")
            result[name] = Column(values, column.row_index)
    return result
