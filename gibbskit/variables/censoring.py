"""`Censored`: observations that are known only to lie in intervals."""

from typing import Any

import attrs
import numpy as np

from gibbskit.data.arrays import Column, describe_position, read_numbers
from gibbskit.distributions.censored import BOUND_KEYS
from gibbskit.distributions.distribution import Distribution
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Layout, broadcast_layouts, resolve_columns
from gibbskit.expressions.quantities import read_observed
from gibbskit.variables.modifiers import require_numbers, require_scalar


@attrs.frozen(kw_only=True, eq=False)
class Censored:
    """For `observed=`: each value lies in [`low`, `high`]. Equal bounds are an exact observation.

    An infinite bound is no bound. A row without a finite bound is missing.
    """

    low: Any = -np.inf
    high: Any = np.inf

    def read_bounds(
        self, title: str, distribution: Distribution
    ) -> tuple[Column, dict[str, Expression]]:
        """A valid value that represents each row, and the bounds as arguments."""
        require_scalar(title, "Censored", distribution, needs_cdf=True)
        context, support = f"observed of {title}", distribution.support
        sides = [read_observed(x, context) for x in (self.low, self.high)]
        columns = [read_numbers(x, f"The Censored {context}") for x in sides]
        layouts = [Layout.from_data(x, c.values.shape) for x, c in zip(sides, columns, strict=True)]
        layouts = resolve_columns(layouts)
        layout = broadcast_layouts(layouts, ["low", "high"], f"The Censored {context}")
        low, high = (
            np.broadcast_to(column.values.reshape(x.shape), layout.shape)
            for column, x in zip(columns, layouts, strict=True)
        )
        row_index = layout.dimensions[0].input_index if layout.shape else None

        def raise_for_first(is_invalid: np.ndarray, problem: str) -> None:
            for position in map(tuple, np.argwhere(is_invalid)):
                raise ValueError(
                    f"{context}: {describe_position(position, row_index)} has low {low[position]} "
                    f"and high {high[position]}, but {problem}."
                )

        if not low.size:
            raise ValueError(f"{context} has no rows.")
        raise_for_first((low > high) | (low == np.inf) | (high == -np.inf), "no value lies between")
        is_missing = ~np.isfinite(low) & ~np.isfinite(high)
        raise_for_first(~is_missing & np.isnan(low + high), "an absent bound must be inf or -inf")
        inner = (np.ceil(low), np.floor(high)) if support.integer else (low, high)
        first, last = np.maximum(inner[0], support.low), np.minimum(inner[1], support.high)
        values = np.full(layout.shape, np.nan)
        with np.errstate(invalid="ignore"):
            for candidate in last - 1, first + 1, (first + last) / 2, last, first:
                is_valid = support.contains(candidate) & (first <= candidate) & (candidate <= last)
                values = np.where(is_valid & ~is_missing, candidate, values)
        raise_for_first(~is_missing & np.isnan(values), f"the value must be {support.description}")
        is_exact = is_missing | (inner[0] == inner[1])
        # Exact rows get the same bounds, so that equal ones are still pooled.
        bounds = [Constant.from_array(np.where(is_exact, 0, x), layout) for x in inner]
        return Column(values, row_index), dict(zip(BOUND_KEYS, bounds, strict=True))


def get_intervals(variable: Any) -> tuple[np.ndarray, np.ndarray]:
    """The flat bounds of a censored variable's rows: equal if exact, and NaN if missing."""
    low, high = (variable.arguments[key].evaluate({}) for key in BOUND_KEYS)
    is_exact = low == high
    return np.where(is_exact, variable.observed, low), np.where(is_exact, variable.observed, high)


def find_censored_rows(variable: Any) -> np.ndarray:
    """For each row, whether `variable.observed` only represents an interval."""
    if not variable.is_censored:
        return np.zeros(variable.row_count, bool)
    return np.less(*get_intervals(variable))


def check_intervals(variable: Any) -> None:
    """Raise for the first censored row that the constant limits give zero probability."""
    if not variable.is_censored:
        return
    require_numbers(variable, "Censored")
    base, (low, high) = variable.distribution.base, get_intervals(variable)
    pairs = zip(
        base.build_limits(variable.arguments), (base.support.low, base.support.high), strict=True
    )
    limits = [default if getattr(x, "unknowns", None) else x for x, default in pairs]
    least, greatest = (
        np.broadcast_to(x.evaluate({}) if isinstance(x, Expression) else x, low.shape)
        for x in limits
    )
    first, last = np.maximum(low, least), np.minimum(high, greatest)
    has_mass = (first == last) & (base.support.integer | (base.has_point_mass & (first == 0)))
    for row in np.flatnonzero((low < high) & ~((first < last) | has_mass)):
        position = np.unravel_index(row, variable.shape or (1,))
        raise ValueError(
            f"observed of {variable.title}: {describe_position(position, variable.row_index)} has "
            f"low {low[row]:g} and high {high[row]:g}, an interval of zero probability: the "
            f"values range from {least[row]:g} to {greatest[row]:g}."
        )
