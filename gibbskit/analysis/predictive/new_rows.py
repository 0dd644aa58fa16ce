"""Conversion of new rows and their known values between user and internal formats."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from gibbskit.data.arrays import Column
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.labels import encode_labels
from gibbskit.data.tables import check_column_order, list_column_names, read_table
from gibbskit.data.validation import check_support, get_shared_index, read_values
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.mixture import Mixture
from gibbskit.mixtures.rows import (
    Columns,
    Rows,
    get_known_values,
    read_part_known,
    read_rows,
    validate_known_names,
)
from gibbskit.support import REAL, Support


@attrs.frozen(eq=False)
class RowConverter:
    family: FamilyFormulas
    template: Rows
    """Placeholder rows holding the known values: one shared row, or one per new row."""
    is_per_row: bool
    error_context: str
    column_names: Any
    """The column names of the fitted vector rows."""

    @classmethod
    def from_known(
        cls, family: FamilyFormulas, mixture: Mixture | None, known: Any, error_context: str
    ) -> "RowConverter":
        row_count, parts, indexes = _count_known_rows(family, known, error_context), [], []
        known = validate_known_names(family, known, error_context)
        for j, (key, part) in enumerate(family.parts().items()):
            known_columns = read_part_known(
                part, key, known, 1 if row_count is None else row_count, error_context
            )
            indexes += [column.row_index for column in known_columns.values()]
            values = {name: column.values for name, column in known_columns.items()}
            if mixture is None:
                shape = _infer_row_shape(part, Columns(np.zeros(0), values))
            else:
                shape = mixture.representative_rows.parts[j].y.shape[1:]
                for name in (
                    mixture.representative_rows.parts[j].known.keys() - known_columns.keys()
                ):
                    raise ValueError(
                        f"{error_context} needs known={{{name!r}: ...}}, as the mixture does."
                    )
            parts.append(Columns(np.zeros((1 if row_count is None else row_count, *shape)), values))
        if mixture is not None:
            check_column_order(mixture.known_column_names, known, error_context)
        template = Rows(parts, get_shared_index(indexes, error_context))
        return cls(
            family,
            template,
            row_count is not None,
            error_context,
            None if mixture is None else mixture.column_names,
        )

    def select_row(self, row: int) -> "RowConverter":
        return attrs.evolve(self, template=self.template.take([row]), is_per_row=False)

    def select_part(self, part_index: int) -> "RowConverter":
        key, part = list(self.family.parts().items())[part_index]
        template = Rows([self.template.parts[part_index]], self.template.row_index)
        column_names = pd.Index(list_column_names(key))
        return RowConverter(
            part, template, self.is_per_row, f"{self.error_context}, column {key!r}", column_names
        )

    def get_template_indices(self, count: int) -> np.ndarray:
        """Return the index into `template` of each of `count` new rows."""
        if self.template.size == 1:
            return np.zeros(count, np.int64)
        if count != self.template.size:
            raise ValueError(
                f"{self.error_context} has known values for {self.template.size} rows, "
                f"not {count}. Pass one value per row, or a single value for all rows."
            )
        return np.arange(count)

    def read_data(self, data: Any, strict: bool = False) -> tuple[Rows, bool]:
        """Return the rows, and whether `data` is a single row rather than a sequence."""
        parts, error_context = self.family.parts(), f"{self.error_context}, in the new rows"
        data = materialize_iterator(data)
        if None in parts:
            check_column_order(self.column_names, data, error_context)
            support = parts[None].support
            values = read_values(data, support, error_context, strict).values
            is_single = values.ndim == support.is_vector
        else:
            is_single = isinstance(data, Mapping | pd.Series) and not any(
                np.ndim(value) for _, value in data.items()
            )
            table = pd.DataFrame([dict(data)]) if is_single else read_table(data, error_context)
            data = _add_omitted_columns(table, parts, error_context)
            for key, part in parts.items():
                if strict and part.support.categories and key in data.columns:
                    encode_labels(
                        data[key], part.support.categories, f"{error_context}, column {key!r}"
                    )
        known: dict[str, dict[Any, Any]] = {}
        for key, columns in zip(parts, self.template.parts, strict=True):
            for name, values in columns.known.items():
                example_value = values[0] if len(values) else np.ones(values.shape[1:])
                known.setdefault(name, {})[key] = example_value
        rows = read_rows(self.family, data, known, error_context, strict=False)
        if is_single and self.is_per_row:
            rows, is_single = rows.take(np.zeros(self.template.size, np.int64)), False
        index = get_shared_index([rows.row_index, self.template.row_index], error_context)
        template = self.template.take(self.get_template_indices(rows.size))
        rows = Rows(
            [b._replace(y=r.y) for b, r in zip(template.parts, rows.parts, strict=True)], index
        )
        for (key, part), columns, template_columns in zip(
            parts.items(), rows.parts, template.parts, strict=True
        ):
            column_context = error_context if key is None else f"{error_context}, column {key!r}"
            _validate_columns(
                part, columns, template_columns.y.shape, index, column_context, strict
            )
        return rows, is_single

    def is_in_support(self, rows: Rows) -> np.ndarray:
        """Return whether each row's non-missing values are in the support."""
        pairs = zip(self.family.parts().values(), rows.parts, strict=True)
        with np.errstate(all="ignore"):
            valid = [
                p.support.contains(c.y, **get_known_values(p, c)) | c.missing for p, c in pairs
            ]
        return np.logical_and.reduce(valid)

    def format_rows(self, rows: Rows, shape: tuple[int, ...], index: Any = None) -> Any:
        """Convert `rows` to an array of `shape`, or to a DataFrame indexed by `shape`."""
        parts = self.family.parts()
        decoded_parts = [
            _decode_values(p.support, c.y) for p, c in zip(parts.values(), rows.parts, strict=True)
        ]
        if None in parts:
            return decoded_parts[0].reshape((*shape, *decoded_parts[0].shape[1:]))[()]
        table: dict[Any, np.ndarray] = {}
        for key, values in zip(parts, decoded_parts, strict=True):
            names = list_column_names(key)
            table.update(zip(names, values.T if values.ndim == 2 else [values], strict=True))
        if len(shape) > 1:
            levels = [*map(range, shape[:2]), range(shape[2]) if index is None else index]
            index = pd.MultiIndex.from_product(levels, names=["chain", "draw", "row"])
        return pd.DataFrame(table, index=index)


def restore_labels(original: Any, filled: Any) -> Any:
    """Return `filled` with the labels and any extra columns of `original`."""
    if isinstance(original, pd.Series) and isinstance(filled, np.ndarray):
        return pd.Series(filled, original.index, name=original.name)
    if not isinstance(original, pd.DataFrame):
        return filled
    if not isinstance(filled, pd.DataFrame):
        return pd.DataFrame(filled, original.index, original.columns)
    result, original_columns = original.copy(), original.reindex(columns=filled.columns)
    for name in filled.columns[
        original_columns.isna().any() | ~filled.columns.isin(original.columns)
    ]:
        dtype, column = original_columns[name].dtype, filled[name]
        preserves_dtype = (
            isinstance(dtype, pd.CategoricalDtype) and column.isin(dtype.categories).all()
        )
        result[name] = column.astype(dtype) if preserves_dtype else column
    return result


def _add_omitted_columns(
    table: pd.DataFrame, keys: Iterable[Any], error_context: str
) -> pd.DataFrame:
    """Add omitted columns as missing values; raise if an unknown column suggests a typo."""
    names = [name for key in keys for name in list_column_names(key)]
    omitted_names = [name for name in names if name not in table.columns]
    # A matrix has no column names.
    if not omitted_names or isinstance(table.columns, pd.RangeIndex):
        return table
    if unknown_names := [name for name in table.columns if name not in names]:
        raise ValueError(
            f"{error_context} lacks {', '.join(map(repr, omitted_names))}, "
            f"but has {', '.join(map(repr, unknown_names))}, "
            "which the family does not define. Correct the spelling, or drop the unknown "
            "columns so that omitted columns are treated as missing."
        )
    return table.reindex(columns=names)


def _count_known_rows(family: FamilyFormulas, known: Any, error_context: str) -> int | None:
    """Return the row count of `known`, or None if its values apply to all rows."""
    if not isinstance(known, Mapping):
        return None
    for key, part in family.parts().items():
        for name in part.known_defaults():
            value, support = known.get(name), part.known.get(name, REAL)
            value = value.get(key) if isinstance(value, Mapping) else value
            if value is not None:
                values = read_values(value, support, f"{error_context}: {name}").values
                if values.ndim > support.is_vector:
                    return len(values)
    return None


def _infer_row_shape(part: FamilyFormulas, columns: Columns) -> tuple[int, ...]:
    if not part.support.is_vector or part.support.length:
        return (part.support.length,) if part.support.is_vector else ()
    rng, known = (
        np.random.default_rng(0),
        get_known_values(part, columns.take(0 if columns.known else [])),
    )
    return np.shape(part.sample_data(part.sample_parameters(rng), rng, *known.values()))


def _validate_columns(
    part: FamilyFormulas, columns: Columns, shape: Any, index: Any, error_context: str, strict: bool
) -> None:
    y = columns.y
    if y.shape != shape:
        raise ValueError(f"{error_context} must have {shape[1]} columns, but has {y.shape[1]}.")
    if strict:
        known = get_known_values(part, columns)
        check_support(Column(y, index), part.support, error_context, allow_missing=True, **known)
    elif y.ndim == 2:
        finite_column = Column(np.where(np.isinf(y), 0, y), index)
        check_support(finite_column, REAL.vector(), error_context, allow_missing=True)


def _decode_values(support: Support, y: np.ndarray) -> np.ndarray:
    if support.categories is not None:
        return pd.Index(support.categories, tupleize_cols=False).to_numpy()[y.astype(np.int64)]
    return y.astype(np.int64) if support.integer and (np.abs(y) < 2**63).all() else y
