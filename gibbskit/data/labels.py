"""Label matching.

Equal values match across libraries and types. A label that matches none, but would after parsing
or folding case and spaces, is ambiguous and raises: it is neither the known label nor a new one.
"""

import datetime
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column, describe_row, is_real_type, read_array
from gibbskit.data.conversion import convert_container
from gibbskit.data.text import fold_text, is_missing_marker, parse_dates, parse_number

UNKNOWN = -1
"""The position of a label that matches none."""

_CANONICAL_TYPES = frozenset([str, int, float, bool, pd.Timestamp])


def read_labels(labels: Any, context: str) -> pd.Index:
    """Labels that the user declares, checked to be distinct and not missing."""
    items, name = list(convert_container(labels)), getattr(labels, "name", None) or None
    try:
        index = pd.Index(items, name=name, tupleize_cols=False)
    except UnicodeEncodeError:  # pandas 3 stores text in pyarrow, which rejects lone surrogates.
        index = pd.Index(items, object, name=name, tupleize_cols=False)
    if len(set(normalize_labels(index))) != len(index) or index.hasnans or index.empty:
        raise ValueError(
            f"{context} must list each label once: labels must differ, and none be missing. "
            f"Got {index[:50].tolist()!r:.200}."
        )
    stripped: dict[str, str] = {}
    for label in index.tolist():
        if isinstance(label, str) and stripped.setdefault(label.strip(), label) != label:
            raise ValueError(
                f"{context} has the labels {stripped[label.strip()]!r} and {label!r}, which "
                "differ only by surrounding spaces. Remove them, as with .str.strip()."
            )
    return index


def normalize_labels(labels: Iterable[Any]) -> list[Any]:
    """The labels in types for which equal values compare and hash as equal."""
    is_array = isinstance(labels, pd.Index | np.ndarray) and labels.dtype.kind not in "mM"
    items = labels.tolist() if is_array else list(labels)  # type: ignore[attr-defined]
    if _CANONICAL_TYPES.issuperset(map(type, items)):
        return items
    return [_normalize_label(label) for label in items]


def _normalize_label(label: Any) -> Any:
    if hasattr(label, "as_py"):  # A pyarrow scalar.
        label = label.as_py()
    if isinstance(label, datetime.date | np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, np.timedelta64):
        return pd.Timedelta(label)
    if isinstance(label, tuple):
        return tuple(map(_normalize_label, label))
    return label.item() if isinstance(label, np.generic) else label


def are_numbers(labels: Iterable[Any]) -> bool:
    return all(map(is_real_type, set(map(type, labels))))


def factorize_labels(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the distinct labels, or -1 if missing; and those labels."""
    codes, distinct = pd.factorize(values.ravel())
    return codes.reshape(values.shape), normalize_labels(distinct)


def find_positions(labels: Iterable[Any], known: Iterable[Any]) -> np.ndarray:
    """The position of each of `labels` in `known`, or `UNKNOWN`. Ambiguity is not checked."""
    positions = {label: position for position, label in enumerate(normalize_labels(known))}
    return np.array([positions.get(x, UNKNOWN) for x in normalize_labels(labels)], np.int64)


def match_labels(labels: Iterable[Any], known: Iterable[Any], context: str) -> np.ndarray:
    """The position of each of `labels` in `known`, or `UNKNOWN`. An ambiguous label raises."""
    labels, known = normalize_labels(labels), normalize_labels(known)
    positions = find_positions(labels, known)
    unknown = [labels[j] for j in np.flatnonzero(positions == UNKNOWN)]
    if pair := find_similar_pair(unknown, known):
        raise ValueError(f"{context} has {_describe_ambiguity(*pair)}")
    return positions


def find_rows(labels: np.ndarray, index: pd.Index, context: str) -> np.ndarray:
    """The positions of all rows with each of `labels`, in an `index` that may repeat them."""
    codes, distinct = factorize_labels(index.to_numpy())
    selected = match_labels(labels, distinct, context)
    if (selected == UNKNOWN).any():
        absent = normalize_labels(labels)[int(np.argmin(selected))]
        raise ValueError(f"{context}: there is no row labelled {absent!r}.")
    return pd.Index(codes).get_indexer_for(selected)


def encode_labels(data: Any, known: Iterable[Any], context: str, strict: bool = True) -> Column:
    """Positions in `known`: NaN where missing, and `UNKNOWN` for other labels unless `strict`."""
    values, row_index = read_array(data, context)
    codes, labels = factorize_labels(values)
    known = normalize_labels(known)
    positions = find_positions(labels, known)
    unknown = [labels[j] for j in np.flatnonzero(positions == UNKNOWN)]

    def locate_label(label: Any) -> str:
        rows = np.nonzero(np.atleast_1d(codes == labels.index(label)))[0]
        return f"{context}: {describe_row(int(rows[0]), row_index)} has"

    if pair := find_similar_pair(unknown, known):
        raise ValueError(f"{locate_label(pair[0])} {_describe_ambiguity(*pair)}")
    if strict and unknown:
        raise_unknown_name(unknown[0], known, f"{locate_label(unknown[0])} the unknown label")
    return Column(np.asarray(np.append(positions, np.nan)[codes]), row_index)


def find_new_labels(data: Any, known: Iterable[Any], context: str) -> list[Any]:
    """The distinct labels in `data` that are unambiguously absent from `known`."""
    values = np.atleast_1d(read_array(data, context).values)
    is_new = encode_labels(values, known, context, strict=False).values == UNKNOWN
    labels = factorize_labels(values[is_new])[1]
    for marker in filter(is_missing_marker, labels):
        raise ValueError(
            f"{context} has the unknown label {marker!r}, which usually marks a missing value. "
            "Fill it in, or drop the row."
        )
    if labels:
        read_labels(labels, context)
    return labels


def find_parsed_label(text: str, labels: Iterable[Any]) -> list[int]:
    """The positions of the numbers and dates among `labels` that `text` parses to."""
    interpretations = set(list_interpretations(text))
    return [
        position
        for position, label in enumerate(normalize_labels(labels))
        if not isinstance(label, str)
        and not interpretations.isdisjoint(list_interpretations(label))
    ]


def _describe_ambiguity(label: Any, known_label: Any) -> str:
    return (
        f"the unknown label {label!r}, which resembles the known label {known_label!r}. Give "
        "the labels one type and spelling or, if the two are distinct, declare both."
    )


def find_similar_pair(labels: Sequence[Any], known: Sequence[Any]) -> tuple[Any, Any] | None:
    """The first of `labels` that may be another spelling of one in `known`, and that one."""
    if not labels:
        return None
    has_dates = any(isinstance(label, datetime.date | pd.Period) for label in (*labels, *known))
    by_interpretation = {
        x: label for label in known for x in list_interpretations(label, has_dates)
    }
    for label in labels:
        for interpretation in list_interpretations(label, has_dates):
            if interpretation in by_interpretation:
                return label, by_interpretation[interpretation]
    return None


def list_interpretations(label: Any, has_dates: bool = False) -> list[Hashable]:
    """The values that a normalized label may denote. Similar labels share one."""
    if isinstance(label, tuple):
        return [tuple(list_interpretations(part)[-1] for part in label)]
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    interpretations: list[Hashable] = [fold_text(str(label))]
    number, dates = None, []
    if isinstance(label, str):
        number = parse_number(label)
        dates = parse_dates(label, any_format=has_dates)
    elif isinstance(label, datetime.datetime | pd.Period):
        dates = [label.start_time if isinstance(label, pd.Period) else label]
    elif is_real_type(type(label)):
        number = label
        dates = parse_dates(str(label), any_format=False) if has_dates else []
    for date in dates:
        interpretations.append(date.replace(tzinfo=None))
        if date.tzinfo is not None:
            interpretations.append(date.astimezone(datetime.UTC).replace(tzinfo=None))
    if number is not None and math.isfinite(number):
        # Single precision equates 0.1 read as float32, as float64 and as text.
        interpretations.append(int(number) if number == int(number) else float(np.float32(number)))
    return interpretations


def is_named(index: pd.Index | None) -> bool:
    """Whether a pandas index holds names, and not the row numbers that pandas assigns."""
    if index is None:
        return False
    return index.name is not None or not pd.api.types.is_integer_dtype(index)


def align_labels(labels: pd.Index, others: pd.Index, context: str) -> np.ndarray | None:
    """The position in `others` of each of `labels`, or None if the axes share no label."""
    positions = match_labels(labels, others, context)
    if (positions == UNKNOWN).all():
        return None
    if (positions == UNKNOWN).any() or len(labels) != len(others):
        only_first, only_second = (
            labels[positions == UNKNOWN],
            others.delete(positions[positions >= 0]),
        )
        raise ValueError(
            f"{context}: the two axes share some labels, but only one has "
            f"{only_first.tolist()!r:.200} and only the other has {only_second.tolist()!r:.200}. "
            "Give both the same labels, or pass .to_numpy() to match by position."
        )
    return positions


def align_to_index(labels: pd.Index, index: pd.Index, context: str) -> np.ndarray | None:
    """Like `align_labels`, for a pandas `index`, whose row numbers may equal labels by chance."""
    if is_named(index) or (find_positions(labels, index) != UNKNOWN).all():
        return align_labels(labels, index, context)
    return None


def check_label_order(
    labels: pd.Index | None, others: pd.Index | None, context: str, *, declared: bool = False
) -> None:
    """Raise if pairing two axes by position contradicts their labels.

    `others` is a pandas index unless it is `declared`, as by `index=`.
    """
    if labels is None or others is None or len(labels) != len(others) or labels.equals(others):
        return
    positions = (align_labels if declared else align_to_index)(labels, others, context)
    if positions is not None and (positions != np.arange(len(labels))).any():
        raise ValueError(
            f"{context}: the same labels come in different orders, {labels.tolist()!r:.80} and "
            f"{others.tolist()!r:.80}. Put them in one order."
        )
