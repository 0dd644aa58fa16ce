"""Interprets text cells: numbers, dates and markers of missing values."""

import contextlib
import datetime
import decimal
import re
import unicodedata
import warnings
from typing import Any

import pandas as pd

_MISSING_MARKERS = frozenset(
    ["", "?", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
_FORMATTED_NUMBER = re.compile(r"[-+−<>$€£ ]*\d[\d.,' ]*[%$€£]?")


def fold_text(text: str) -> str:
    """`text` without differences of case, spacing or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_missing_marker(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip() in _MISSING_MARKERS


def is_plain_number(text: str) -> bool:
    """Whether `text` converts to a number without preprocessing."""
    return bool(_NUMBER.fullmatch(text))


def resembles_number(text: str) -> bool:
    """Whether `text` is a number, perhaps with separators, a bound or a unit: "1,5", "<3", "4%"."""
    return is_plain_number(text.strip()) or bool(_FORMATTED_NUMBER.fullmatch(fold_text(text)))


def parse_number(text: str) -> decimal.Decimal | None:
    """The exact value of `text`, which may have a decimal comma."""
    text = text.strip().replace(",", ".")
    return decimal.Decimal(text) if is_plain_number(text) else None


def parse_dates(text: str, any_format: bool) -> list[datetime.datetime]:
    """`text` parsed as ISO 8601 or, with `any_format`, as month-first and as day-first."""
    with contextlib.suppress(ValueError):
        return [datetime.datetime.fromisoformat(text.strip())]
    if not any_format:
        return []
    with warnings.catch_warnings(action="ignore"):
        dates = [pd.to_datetime(text, dayfirst=first, errors="coerce") for first in (False, True)]
    return [date for date in dates if date is not pd.NaT]
