"""Rejects columns whose meaning must be inferred, and would be inferred wrongly."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.data.arrays import (
    Column,
    describe_row,
    is_numeric,
    is_real_type,
    read_array,
    read_numbers,
)
from gibbskit.data.conversion import convert_container, get_declared_categories
from gibbskit.data.labels import factorize_labels, read_labels
from gibbskit.data.text import fold_text, is_missing_marker, is_plain_number, resembles_number

MIN_IDENTIFIER_ROWS = 10
"""Fewer values may all differ by chance."""
MIN_IDENTIFIER_DISTINCT_FRACTION = 0.9
MAX_LOG_PROBABILITY_OF_NO_TIES = np.log(1e-6)

_WRITTEN_INDEX_NAME = re.compile(r"|Unnamed: \d+|rownames|__index_level_\d+__")
_IDENTIFIER_NAME = re.compile(r"(?i:index|row|(.*[_ .])?id)|.*[a-z]I[dD]")
_ALLELE_PAIRS = re.compile(r"(([a-z])[/|]?\2)+", re.IGNORECASE)
_AFFIRMATIVE = frozenset(["yes", "y", "true", "t"])
_NEGATIVE = frozenset(["no", "n", "false", "f"])


class LabelColumn:
    """A column's distinct values, for checks whose errors name the first row that has one."""

    def __init__(self, column: Column, declared: pd.Index | None, context: str) -> None:
        self.column, self.declared, self.context = column, declared, context
        codes, self.labels = factorize_labels(column.values)
        self.codes = codes.ravel()
        self.counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.labels))

    def describe_cell(self, label: Any) -> str:
        row = int(np.argmax(self.codes == self.labels.index(label)))
        return f"{describe_row(row, self.column.row_index)} is {label!r}"

    def check_spelling(self, remedy: str, only: Sequence[Any] | None = None) -> None:
        """Raise for a marker of a missing value, or two spellings of a label (of one in `only`).

        A categorical dtype declares its labels, so there only surrounding spaces are an error.
        """
        if self.declared is not None:
            read_labels(self.declared, self.context)
            return
        for label in self.labels:
            if is_missing_marker(label) and label not in (only or ()):
                raise ValueError(
                    f"{self.context}: {self.describe_cell(label)}, which usually marks a missing "
                    f"value. Replace it with NaN or None. If it is a label, {remedy}."
                )
        for label, other in self._list_variants(only):
            is_genotype = all(_ALLELE_PAIRS.fullmatch(str(x)) for x in (label, other))
            if not is_genotype:
                raise ValueError(
                    f"{self.context}: {self.describe_cell(label)}, but other rows have {other!r}. "
                    f"Give the label one spelling. If the two are distinct, {remedy}."
                )

    def _list_variants(self, only: Sequence[Any] | None) -> list[tuple[Any, Any]]:
        """Pairs of a label and the one that it resembles, which is in `only` or more frequent."""
        by_text: dict[str, Any] = {}
        texts = {label: fold_text(str(label)) for label in self.labels}
        by_frequency = [self.labels[j] for j in np.argsort(-self.counts, kind="stable")]
        for label in by_frequency if only is None else only:
            by_text.setdefault(fold_text(str(label)), label)
        pairs = [(label, by_text.get(text, label)) for label, text in texts.items()]
        return [(label, other) for label, other in pairs if label != other]

    def check_not_numbers(self, remedy: str) -> None:
        """Raise for text that is mostly numbers."""
        if self.declared is not None or not any(isinstance(x, str) for x in self.labels):
            return
        is_number = [
            resembles_number(x) if isinstance(x, str) else is_real_type(type(x))
            for x in self.labels
        ]
        is_value = [not is_missing_marker(label) for label in self.labels]
        if self.counts[is_number].sum() > self.counts[is_value].sum() / 2:
            texts = [label for label in self.labels if isinstance(label, str)]
            cause = next((text for text in texts if not is_plain_number(text)), texts[0])
            content = "numbers as text" if resembles_number(cause) else "mixed numbers and text"
            raise ValueError(
                f"{self.context} holds {content}: {self.describe_cell(cause)}. Convert it to "
                "numbers, or read the file with its missing-value markers and decimal separator. "
                f"If the values are labels, {remedy}."
            )


def screen_column(column: pd.Series, context: str, remedy: str) -> None:
    """Raise unless `column` is unambiguously measurements or labels.

    `remedy` completes "If ..., " with the way to use the column as it is.
    """
    context = f"{context}, column {column.name!r}"
    cells, declared = Column(column.to_numpy(), column.index), get_declared_categories(column)
    if declared is None and is_numeric(cells.values):
        # A matrix has no column names, and no row numbers from a file.
        is_identifier = isinstance(column.name, str) and _is_numeric_identifier(
            column.dropna().to_numpy(float), column.name
        )
    else:
        labels = LabelColumn(cells, declared, context)
        labels.check_not_numbers(remedy)
        labels.check_spelling(remedy)
        row_count = labels.counts.sum()
        is_identifier = row_count >= MIN_IDENTIFIER_ROWS and (
            len(labels.labels) > MIN_IDENTIFIER_DISTINCT_FRACTION * row_count
        )
    if is_identifier:
        row = int(np.argmax(column.notna()))
        raise ValueError(
            f"{context} holds row numbers or identifiers: {describe_row(row, column.index)} is "
            f"{column.iloc[row : row + 1].tolist()[0]!r}, and {column.nunique()} of its "
            f"{column.count()} values are distinct. Drop the column. If it is data, {remedy}."
        )


def screen_frame(data: Any, context: str) -> None:
    """Raise if a frame of measurements has a column of text, row numbers or identifiers."""
    frame = convert_container(data)
    if isinstance(frame, pd.DataFrame):
        read_numbers(frame, context)
        for _, column in frame.items():
            screen_column(column, context, "pass the frame's .to_numpy()")


def _is_numeric_identifier(values: np.ndarray, name: str) -> bool:
    count = len(values)
    if not count or not np.isfinite(values).all() or (values != np.floor(values)).any():
        return False
    if _WRITTEN_INDEX_NAME.fullmatch(name):
        return True
    if len(pd.unique(values)) < count:
        return False
    if _IDENTIFIER_NAME.fullmatch(name):
        return True
    # Measured integers have ties. The uniform distribution on their range makes ties least likely.
    log_probability = np.log1p(-np.arange(count) / (np.ptp(values) + 1)).sum()
    return bool(log_probability < MAX_LOG_PROBABILITY_OF_NO_TIES)


def infer_levels(data: Any, level_count: int, context: str) -> tuple[Any, ...] | None:
    """The labels that an outcome's values 0, 1, ... encode; None if it holds those numbers.

    Levels are in the order of a categorical dtype, or else sorted. "yes" always follows "no".
    """
    cells, declared = read_array(data, context), get_declared_categories(data)
    if declared is None and is_numeric(cells.values):
        return None
    column = LabelColumn(cells, declared, context)
    if declared is None:
        levels = sorted(column.labels, key=lambda x: (fold_text(str(x)), str(x)))
    elif len(declared) == level_count:
        levels = declared.tolist()
    else:
        levels = declared[declared.isin(column.labels)].tolist()
    if set(levels) <= set(range(level_count)):
        return None
    remedy = "declare the levels with pd.Categorical(values, categories=[...])"
    column.check_spelling(remedy)
    column.check_not_numbers(remedy)
    if len(levels) != level_count:
        rarest = column.labels[int(np.argmin(column.counts))]
        raise ValueError(
            f"{context} must have {level_count} levels, but has {len(levels)}, {levels!r:.200}: "
            f"{column.describe_cell(rarest)}. Correct the values, or {remedy}."
        )
    words = [fold_text(str(level)) for level in levels]
    if level_count == 2 and words[0] in _AFFIRMATIVE and words[1] in _NEGATIVE:
        levels.reverse()
    return tuple(levels)
