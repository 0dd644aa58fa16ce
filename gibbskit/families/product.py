"""Tables whose columns, or groups of columns, are independent within a cluster."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit.arguments import raise_unknown_name
from gibbskit.compiler import Named, named
from gibbskit.data.screening import screen_column
from gibbskit.data.tables import list_column_names, read_table
from gibbskit.families.categorical_dirichlet import CategoricalDirichlet
from gibbskit.families.normal_gamma import NormalGamma
from gibbskit.family import ConjugateFamily
from gibbskit.mixtures.chunked import load_subsample

MIN_BINARY_ROWS = 10  # Fewer measurements may have two values by chance.
_NUMERIC_TYPES = "floating", "integer", "mixed-integer-float", "decimal"
_MIXED_TYPES = "mixed-integer", "mixed"


def _validate_families(families: Any) -> tuple[tuple[Any, ConjugateFamily], ...]:
    if not isinstance(families, Mapping | tuple):
        raise TypeError(f"Product needs a mapping from columns to families, not {families!r}.")
    pairs = tuple(dict(families).items())
    for key, family in pairs:
        if not isinstance(family, ConjugateFamily):
            raise TypeError(f"Product: column {key!r} needs a family, not {family!r}.")
        if None not in family.parts():
            raise TypeError(
                f"Product: {key!r} has a Product. Merge them: {{**inner.parts(), ...}}."
            )
        width = family.support.length if family.support.is_vector else 1
        if key is None or width not in (None, len(list_column_names(key))):
            raise ValueError(f"Product: {type(family).__name__} takes {width} columns: {key!r}.")
    column_counts = collections.Counter(
        column for key, _ in pairs for column in list_column_names(key)
    )
    if not column_counts:
        raise ValueError("Product needs at least one column.")
    if max(column_counts.values()) > 1:
        raise ValueError(
            f"Product: column {column_counts.most_common(1)[0][0]!r} has two families."
        )
    return pairs


@attrs.frozen(repr=False)
class Product(ConjugateFamily):
    """A family for each column of a table, or for each tuple of columns.

    Missing values are integrated out, and unlisted columns are ignored. Kernels work on
    its `parts`. Its own methods take a row as one cell for each part, and prefix the names of a
    part's quantities with its position, as in `"0.mean"`.
    """

    families: tuple[tuple[Any, ConjugateFamily], ...] = attrs.field(converter=_validate_families)

    def __repr__(self) -> str:
        lines = [f"    {key!r}: {family!r},\n" for key, family in self.families]
        return f"Product({{\n{''.join(lines)}}})"

    @classmethod
    def from_data(
        cls, frame: Any, families: Mapping[Any, ConjugateFamily] | None = None, *, step: Any = None
    ) -> Self:
        """`NormalGamma` for numeric columns and `CategoricalDirichlet` for the others.

        A numeric column with just two values, such as 0 and 1, counts as labels. Columns named in
        `families` get the family given there: name counts, and codes for three or more labels.
        `step` is the grid step of all `NormalGamma` columns, or maps some to theirs. By default it
        is estimated, and 0 means none.

        A column that `families` does not name raises if it holds row numbers, identifiers, numbers
        as text, a marker such as "?" or two spellings of a label.
        """
        table = read_table(load_subsample(frame), "The data for Product")
        family_by_key = dict(_validate_families(families)) if families else {}
        key_by_column = {column: key for key in family_by_key for column in list_column_names(key)}
        for column in key_by_column.keys() - set(table.columns):
            raise_unknown_name(column, table.columns, "The data for Product has no column")
        if table.columns.has_duplicates:
            duplicate_column = table.columns[table.columns.duplicated()][0]
            raise ValueError(f"The data for Product has two columns named {duplicate_column!r}.")
        inferred_columns = [column for column in table.columns if column not in key_by_column]
        for column in inferred_columns:
            screen_column(table[column], "The data for Product", "name the column in families")
        numeric_columns = [column for column in inferred_columns if _is_numeric(table[column])]
        if isinstance(step, Mapping):
            for column in step.keys() - set(numeric_columns):
                raise_unknown_name(
                    column, numeric_columns, "step of Product.from_data: no NormalGamma column"
                )
            step = [step.get(column) for column in numeric_columns]
        if numeric_columns:
            normal_families = NormalGamma.from_columns(
                [table[column] for column in numeric_columns], step=step
            )
            family_by_key |= zip(numeric_columns, normal_families, strict=True)
        for column in set(inferred_columns).difference(numeric_columns):
            family_by_key[column] = CategoricalDirichlet.from_data(table[column])
        return cls(
            {key: family_by_key[key] for key in (key_by_column.get(c, c) for c in table.columns)}
        )

    def parts(self) -> dict[Any, ConjugateFamily]:
        return dict(self.families)

    def evaluate_at(self, values: Any) -> Self:
        return type(self)({key: part.evaluate_at(values) for key, part in self.families})

    def remove_rounding(self) -> Self:
        parts = {key: part.remove_rounding() for key, part in self.families}
        return self if all(parts[k] is part for k, part in self.families) else type(self)(parts)

    def known_defaults(self) -> dict[str, Any]:
        return {name: x for _, part in self.families for name, x in part.known_defaults().items()}

    def statistics(self, y: Sequence[Any], **known: Any) -> Named:
        return _join_fields(
            _compute_statistics(part, row) for part, row in self._split_row(y, known)
        )

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        pairs = zip(self._split_fields(total), self._split_fields(stats), strict=True)
        return _join_fields(
            part.merged(part_total, other, weight) for (part, part_total), (_, other) in pairs
        )

    def updated(self, stats: Named) -> Self:
        posteriors = (part.updated(part_fields) for part, part_fields in self._split_fields(stats))
        return type(self)(dict(zip(self.parts(), posteriors, strict=True)))

    def log_normalizer(self) -> float:
        return sum(part.log_normalizer() for _, part in self.families)

    def log_prior(self, theta: Named) -> float:
        return sum(part.log_prior(part_fields) for part, part_fields in self._split_fields(theta))

    def log_likelihood(self, theta: Named, y: Sequence[Any], **known: Any) -> float:
        pairs = zip(self._split_fields(theta), self._split_row(y, known), strict=True)
        return sum(
            part.log_likelihood(part_fields, *row)
            for (part, part_fields), (_, row) in pairs
            if not np.isnan(row[0]).any()
        )

    def sample_parameters(self, rng: Generator) -> Named:
        return _join_fields(part.sample_parameters(rng) for _, part in self.families)

    def sample_data(self, theta: Named, rng: Generator, **known: Any) -> tuple[Any, ...]:
        return tuple(
            part.sample_data(part_fields, rng, *_get_known_values(part, known))
            for part, part_fields in self._split_fields(theta)
        )

    def _split_row(self, y: Sequence[Any], known: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
        for (_, part), cell in zip(self.families, y, strict=True):
            yield part, (cell, *_get_known_values(part, known))

    def _split_fields(self, joined: Named) -> Iterator[tuple[ConjugateFamily, Named]]:
        fields_by_prefix = collections.defaultdict[str, dict[str, Any]](dict)
        for joined_name, value in vars(joined).items():
            prefix, name = joined_name.split(".", 1)
            fields_by_prefix[prefix][name] = value
        for index, (_, part) in enumerate(self.families):
            yield part, named(**fields_by_prefix[str(index)])


def _is_numeric(column: pd.Series) -> bool:
    non_missing = column.dropna()
    inferred_type = pd.api.types.infer_dtype(non_missing)
    if (
        non_missing.empty
        or inferred_type.startswith(("date", "time"))
        or inferred_type in _MIXED_TYPES
    ):
        content = "no values" if non_missing.empty else f"{inferred_type} values"
        raise ValueError(
            f"Product: column {column.name!r} holds {content}. "
            "Drop it, convert it to numbers or labels, or name it in families."
        )
    if inferred_type not in _NUMERIC_TYPES:
        return False
    # A prefix usually shows a third value, which avoids hashing the whole column.
    if len(non_missing) < MIN_BINARY_ROWS or non_missing.iloc[:1000].nunique() > 2:
        return True
    return non_missing.nunique() != 2


def _get_known_values(part: ConjugateFamily, known: Mapping[str, Any]) -> list[Any]:
    return [known.get(name, default) for name, default in part.known_defaults().items()]


def _compute_statistics(part: ConjugateFamily, row: Sequence[Any]) -> Named:
    stats = part.statistics(np.nan_to_num(row[0]), *row[1:])
    is_missing = np.isnan(row[0]).any()
    return (
        named(**{name: np.zeros_like(x) for name, x in vars(stats).items()})
        if is_missing
        else stats
    )


def _join_fields(parts: Iterable[Named]) -> Named:
    return named(
        **{f"{index}.{k}": x for index, part in enumerate(parts) for k, x in vars(part).items()}
    )
