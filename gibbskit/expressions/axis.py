"""Resolves one key against one axis: by label if the axis has labels, and else by position."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.arrays import Column, is_numeric, is_real_type, read_array
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.labels import UNKNOWN, align_to_index, find_positions, is_named, match_labels
from gibbskit.data.validation import check_support, read_values
from gibbskit.expressions.layout import Layout
from gibbskit.support import Support

MAX_TABLE_LENGTH = 10**7


class PositionTable(NamedTuple):
    """A key's value v selects the entry `positions[v - offset]`."""

    positions: np.ndarray
    offset: int = 0

    @property
    def is_identity(self) -> bool:
        return bool((self.positions == self.offset + np.arange(len(self.positions))).all())


class Axis(NamedTuple):
    """One axis of an indexed array. `context` prefixes each error message."""

    context: str
    size: int
    labels: pd.Index | None
    """Declared labels, as by `index=`."""
    row_index: pd.Index | None = None
    """The index of the pandas inputs. `select_matching` decides whether it counts as labels."""
    remedy: str = ""
    """Follows `context` in an error about an unknown label."""

    @classmethod
    def from_layout(cls, owner: Any, layout: Layout, axis: int) -> "Axis":
        (labels, index, _), remedy = layout.dimensions[axis], ""
        if labels is not None:
            index, remedy = None, " (a group without data needs an unused label in index=)"
        elif index is not None and (index.equals(pd.RangeIndex(len(index))) or not index.is_unique):
            index = None
        location = f"axis {axis} of " if len(layout.shape) > 1 else ""
        return cls(
            f"The index into {location}{owner!r:.60}", layout.shape[axis], labels, index, remedy
        )

    @classmethod
    def from_last_axis(cls, node: Any) -> "Axis":
        return cls.from_layout(node, node.layout, node.ndim - 1)

    @property
    def names(self) -> pd.Index | None:
        """The labels, or else a pandas index that holds names."""
        return self.row_index if is_named(self.row_index) else self.labels

    def align_columns(self, columns: pd.Index | None) -> Any:
        """The position, among the `columns` of a matrix, of the one for each entry."""
        if columns is None or self.names is None:
            return slice(None)
        order = align_to_index(self.names, columns, self.context)
        return slice(None) if order is None else order

    def select_matching(self, key: Any, *, has_labels: bool = False) -> "Axis":
        """This axis, with `labels` set if `key`, an array or a scalar, is matched by label.

        `has_labels` says that the values are labels of an expression, and never positions.
        """
        index = self.row_index
        if index is None:
            return self
        values = read_array(key, self.context).values
        if not is_numeric(index.to_numpy()):
            is_by_label = has_labels or not is_numeric(values)
        elif has_labels:
            is_by_label = bool((find_positions(values, index) != UNKNOWN).all())
        else:
            is_by_label = is_numeric(values) and self._selects_row_labels(values, index)
        return self._replace(labels=index) if is_by_label else self

    def _selects_row_labels(self, values: np.ndarray, index: pd.Index) -> bool:
        """Integers in a pandas index may be labels, or row numbers left by sorting or filtering."""
        numbers = pd.unique(values[~pd.isna(values)])
        positions = find_positions(numbers, index)
        if np.array_equal(positions, numbers):
            return False
        are_positions = np.isin(
            numbers, np.arange(0 if values.ndim else -self.size, self.size)
        ).all()
        if (positions == UNKNOWN).any() or not are_positions:
            return not are_positions
        if values.ndim and not is_named(index):
            raise ValueError(
                f"{self.context} is ambiguous: its values are both positions and labels of the "
                f"pandas index {index[:20].tolist()!r:.80}. To match by label, sort the inputs by "
                "their index or declare index=. To match by position, pass their .to_numpy()."
            )
        return True  # As in a summary, where `effect[0]` is the entry labelled 0.

    def read_key(self, key: Any) -> Column:
        """The positions for a constant key: labels, positions, or one position from the end."""
        key = materialize_iterator(key)
        axis = self.select_matching(key)
        if isinstance(key, int | np.integer) and key < 0 and axis.labels is None:
            key = int(key) + self.size
        return axis.find_positions(key)

    def find_positions(self, key: Any) -> Column:
        """The positions of these labels or, without labels, these positions checked."""
        context, last = self.context, self.size - 1
        if self.labels is not None:
            valid = Support.of(self.labels)
            context += self.remedy
        else:
            valid = Support(f"a whole number from 0 to {last}", 0, last, integer=True)
            values = read_array(key, context).values
            if values.dtype == bool and self.size != 2:
                raise ValueError(
                    f"{context} is boolean, which needs two entries. Masks are not supported."
                )
            if values.size and isinstance(values.flat[0], str):
                raise ValueError(
                    f"{context} is text: give the variable index=labels in place of size=."
                )
        column = read_values(key, valid, context)
        check_support(column, valid, context)
        return column

    def select_expression_matching(self, key: Any, variables: list[Any]) -> "Axis":
        """Like `select_matching`, for an expression that reads these `variables`."""
        if self.row_index is not None:
            if key.categories is not None:
                return self.select_matching(pd.Index(key.categories), has_labels=True)
            return self.select_matching(np.arange(self.size) if key.unknowns else key.evaluate({}))
        is_unlabelled = variables and all(node.categories is None for node in (key, *variables))
        if is_unlabelled and self.labels is not None and not self._list_numeric_labels():
            return self._replace(labels=None)  # Its values can only be positions.
        return self

    def _list_numeric_labels(self) -> list[Any]:
        return [label for label in self.labels if is_real_type(type(label))]  # type: ignore[union-attr]

    def tabulate_positions(self, key: Any) -> PositionTable | None:
        """How the values of a random `key` select entries; None if they are positions already."""
        if key.is_variable and not key.support.integer:
            raise ValueError(
                f"{self.context} must be a whole number, but {key.title} is continuous."
            )
        if self.labels is None:
            if key.is_variable:
                self._check_range(key, 0, self.size - 1)
            return None
        if key.categories is not None:
            table = PositionTable(self._match_all(key, key.categories))
        else:
            table = self._tabulate_integers(key)
        return None if table.is_identity else table

    def _tabulate_integers(self, key: Any) -> PositionTable:
        labels: Any = self.labels
        integers = [int(label) for label in self._list_numeric_labels() if label % 1 == 0]
        low, high = min(integers, default=0), max(integers, default=0)
        if key.is_variable:
            low, high = self._check_range(key, low, high)
            # More values than entries cannot all be labels, so the error is among the first.
            values = range(low, min(high, low + self.size) + 1)
            return PositionTable(self._match_all(key, values), low)
        if len(integers) < self.size or high - low >= MAX_TABLE_LENGTH:
            raise ValueError(
                f"{self.context} is the number {key!r:.80}, so the labels must be integers within "
                f"a range of {MAX_TABLE_LENGTH:,}, but they are {labels[:20].tolist()!r:.80}."
            )
        positions = np.full(high - low + 1, UNKNOWN)  # A value without a label fails when drawn.
        positions[[label - low for label in integers]] = np.arange(self.size)
        return PositionTable(positions, low)

    def _match_all(self, key: Any, labels: Any) -> np.ndarray:
        known: Any = self.labels
        positions = match_labels(labels, known, self.context)
        if (positions == UNKNOWN).any():
            context = f"{self.context} matches by label, and {key!r:.80} can be the unknown label"
            raise_unknown_name(labels[int(np.argmin(positions))], known, context)
        return positions

    def _check_range(self, variable: Any, low: int, high: int) -> tuple[int, int]:
        """The least and greatest value of `variable`, checked to be from `low` to `high`."""
        limits = np.concatenate([np.ravel(limit) for limit in variable.fixed_limits])
        for limit in limits[(limits < low) | (limits > high)]:
            kind = "positions" if self.labels is None else "labels"
            raise ValueError(
                f"{self.context} takes {kind} from {low} to {high}, but {variable.title} can be "
                f"{limit:g}."
            )
        return int(limits.min()), int(limits.max())
