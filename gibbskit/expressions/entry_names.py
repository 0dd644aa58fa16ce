"""The names that results give to the entries of an array."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gibbskit.arguments import raise_unknown_name
from gibbskit.data.labels import find_parsed_label
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.quantities import Deterministic
from gibbskit.expressions.subscript import take_entries


def get_row_labels(node: Expression) -> pd.Index | None:
    """The labels of the first axis: as declared, or else those of its pandas inputs."""
    return node.layout.dimensions[0].names if node.shape else None


def get_axis_labels(node: Expression) -> list[pd.Index]:
    """For each axis, its labels or else its positions."""
    pairs = zip(*node.layout.as_vector()[:2], strict=True)
    return [pd.RangeIndex(length) if x.names is None else x.names for length, x in pairs]


def get_entry_labels(node: Expression, entries: Any = slice(None)) -> pd.Index | None:
    """The labels of these flat entries, with a level for each axis. None for a scalar."""
    return select_labels(get_axis_labels(node), entries)


def select_labels(axes: list[pd.Index], entries: Any) -> pd.Index | None:
    """Like `get_entry_labels`, for an array whose axes have these labels."""
    if len(axes) < 2:
        return axes[0][entries] if axes else None
    shape = tuple(map(len, axes))
    pairs = zip(axes, np.unravel_index(np.arange(math.prod(shape))[entries], shape), strict=True)
    return pd.MultiIndex.from_arrays([labels.to_flat_index()[x] for labels, x in pairs])


def format_entry_names(node: Expression, name: str, entries: Any = slice(None)) -> list[str]:
    """For these flat entries, names such as `cell[young, north]`."""
    labels = get_entry_labels(node, entries)
    if labels is None:
        return [name]
    if len(get_axis_labels(node)) == 1:
        return [f"{name}[{label}]" for label in labels]
    return [f"{name}[{', '.join(map(str, label))}]" for label in labels]


def find_named_entry(name: str, array: Expression) -> Expression:
    """The entry that a summary calls `name`."""
    names = format_entry_names(array, array.name)
    positions = [position for position, other in enumerate(names) if other == name]
    if not positions and name.endswith("]") and array.ndim == 1:
        positions = find_parsed_label(name[len(array.name) + 1 : -1], get_axis_labels(array)[0])
    if not positions:
        raise_unknown_name(name, names, "The model has no entry")
    if len(positions) > 1:
        raise ValueError(f"{name!r} names the entries at positions {positions!r:.80}, not one.")
    return Deterministic(name, take_entries(array, Constant(positions[0])))
