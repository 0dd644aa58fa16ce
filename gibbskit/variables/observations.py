"""The rows of a variable's likelihood, with duplicate rows pooled into weighted rows."""

import attrs
import numpy as np

from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.variables.continuous import Normal
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class Observations:
    rows: np.ndarray
    weights: np.ndarray
    y: np.ndarray | None
    """The values to use for those rows, or None if they are in the chain's state."""

    def take(self, selected: np.ndarray) -> "Observations":
        y = None if self.y is None else self.y[selected]
        return Observations(self.rows[selected], self.weights[selected], y)


def group_rows(columns: list[np.ndarray], row_count: int, max_count: float) -> np.ndarray | None:
    """A group index for each row, shared by equal rows; None for over `max_count` groups."""
    groups = np.zeros(row_count, np.int64)
    for column in columns:
        for values in column.reshape(row_count, -1).T:
            distinct, codes = np.unique(values, return_inverse=True)
            if len(distinct) > max_count:
                return None
            if groups.any():
                distinct, codes = np.unique(groups * len(distinct) + codes, return_inverse=True)
            groups = codes
            if len(distinct) > max_count:
                return None
    return groups


def get_pooled_observations(graph: Graph, variable: Variable, skip_missing: bool) -> Observations:
    """Weighted rows with the same likelihood as the variable's own."""
    key = "observations", variable, skip_missing
    return graph.get_or_build(key, lambda: _pool_rows(graph, variable, skip_missing))


def _pool_rows(graph: Graph, variable: Variable, skip_missing: bool) -> Observations:
    if (
        variable.observed is None
        or variable.support.is_vector
        or (variable.unknowns and not skip_missing)
    ):
        return Observations(np.arange(variable.row_count), np.ones(variable.row_count), None)
    rows = np.flatnonzero(~np.isnan(variable.observed))
    y, generator = variable.observed[rows], CodeGenerator(graph, rows)
    for key, node in variable.arguments.items():
        generator.emit_argument(node, variable.parameters[key])
    is_normal = variable.has_distribution(Normal)
    columns = generator.columns if is_normal else [*generator.columns, y]
    groups = group_rows(columns, len(rows), len(rows) / 3)
    if groups is None:
        return Observations(rows, np.ones(len(rows)), y)
    counts = np.bincount(groups).astype(float)
    representative = np.empty(len(counts), np.int64)
    representative[groups] = np.arange(len(rows))
    if not is_normal:
        return Observations(rows[representative], counts, y[representative])
    # Two points, at the mean plus and minus the sd, have a group's sufficient statistics.
    offsets = y - y[representative][groups]
    centre = np.bincount(groups, offsets) / counts
    sd = np.sqrt(np.bincount(groups, (offsets - centre[groups]) ** 2) / counts)
    points = y[representative, None] + (centre[:, None] + sd[:, None] * [-1, 1])
    return Observations(
        np.repeat(rows[representative], 2), np.repeat(counts / 2, 2), points.ravel()
    )
