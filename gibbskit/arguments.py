"""Validation of the names, counts and keywords that users pass."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any, NoReturn

MAX_LISTED_NAMES = 30


def raise_unknown_name(
    name: Any, known: Iterable[Any], context: str, error: type = ValueError
) -> NoReturn:
    choices = list(map(str, known))
    matches = difflib.get_close_matches(str(name), choices, n=1)
    choices_text = ", ".join(choices[:MAX_LISTED_NAMES])
    if len(choices) > MAX_LISTED_NAMES:
        choices_text += ", ..."
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Valid names: {choices_text or 'none'}."
    raise error(f"{context} {name!r}. {hint}")


def validate_integer(value: Any, name: str, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def check_keywords(owner: str, given: Iterable[str], *allowed: str) -> None:
    for keyword in given:
        if keyword not in allowed:
            raise_unknown_name(keyword, allowed, f"{owner} has no keyword", TypeError)


def select_exactly_one(owner: str, **options: Any) -> tuple[str, Any]:
    provided_options = [(name, value) for name, value in options.items() if value is not None]
    if len(provided_options) != 1:
        provided_names = " and ".join(name for name, _ in provided_options) or "neither"
        raise TypeError(
            f"{owner} takes exactly one of {', '.join(options)}, but got {provided_names}."
        )
    return provided_options[0]
