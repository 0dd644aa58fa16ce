"""The rows that normal variables contribute to the joint conditional of a block's members."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.row_designs import RowScaledAnalysis
from gibbskit.gaussian.forms import PrecisionTerm, build_precision, get_mean, get_precision_unknowns
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations, get_pooled_observations
from gibbskit.variables.variable import Variable

Design = dict[Any, Any]
"""A sum of sparse matrices, each times its key: 1, a random scalar, or one for each row."""
MAX_CURVE_VARIABLES, MAX_CURVE_PARAMETERS = 32, 8


def get_design(graph: Graph, node: Expression, variable: Variable, size: int) -> Design | None:
    """The coefficients of `variable` in `node`, or None if a block cannot represent them."""

    def build_design() -> Design | None:
        parts = graph.get_affine_analysis(node).build_scaled_design(variable, size)
        multipliers: Any = (x for key in parts or () for x in as_expression(key).unknowns)
        # A multiplier that was itself in the block would make the node a product.
        return None if any(get_mean(graph, x) is not None for x in multipliers) else parts

    return graph.get_or_build(("design", node, variable, size), build_design)


def get_mean_design(graph: Graph, child: Variable, variable: Variable) -> Design | None:
    """None unless the density of `child` is normal in `variable`."""
    mean = get_mean(graph, child)
    if mean is None or variable in get_precision_unknowns(child):
        return None
    key = "row-scaled design", child, variable
    return get_design(graph, mean, variable, child.size) or graph.get_or_build(
        key, lambda: _build_row_scaled_design(graph, child, mean, variable)
    )


def _build_row_scaled_design(
    graph: Graph, child: Variable, mean: Expression, variable: Variable
) -> Design | None:
    """For a curve that is linear in `variable`, given a few parameters in which it is not."""
    if mean.size != child.size or len(mean.unknowns) > MAX_CURVE_VARIABLES:
        return None
    analysis = graph.get_or_build(("row-scaled", mean), lambda: RowScaledAnalysis(mean))
    parts = analysis.build_design(variable)
    parameters: Any = {x for key in parts or () for x in as_expression(key).unknowns}
    if any(x.support.integer or x.observed is not None for x in parameters):
        return None
    is_product = any(
        get_mean(graph, x) is not None and analysis.build_design(x) for x in parameters
    )
    return None if is_product or sum(x.size for x in parameters) > MAX_CURVE_PARAMETERS else parts


def is_row_scaled(design: Design) -> bool:
    return any(np.size(key) > 1 for key in design)


class RowGroup(NamedTuple):
    """The stacked entries of variables with the same random scalars in their sd and their design.

    Stacking keeps the number of sparse matrix operations independent of the number of variables.
    """

    rows: dict[Variable, Observations]
    is_prior: bool
    """Whether the variables are members of the block."""
    design: Design
    precision: list[PrecisionTerm]

    def transform_columns(self, transform: Any) -> "RowGroup":
        return self._replace(
            design={key: matrix @ transform for key, matrix in self.design.items()}
        )


def stack_designs(
    blocks: Iterable[tuple[dict[Variable, Design], np.ndarray]],
    columns: dict[Variable, np.ndarray],
    size: int,
) -> Design:
    """Each block has a design for some members, and the rows to take from it.

    `columns` has the column of each entry of each member, or -1 if the entry is observed.
    """
    cells: dict[Any, list[tuple[np.ndarray, ...]]] = {1: [(np.zeros(0, int),) * 3]}
    selected_rows, first_row = [np.zeros(0, int)], 0
    for designs, rows in blocks:
        for member, design in designs.items():
            for key, matrix in design.items():
                row = first_row + np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
                cells.setdefault(key, []).append(
                    (matrix.data, row, columns[member][matrix.indices])
                )
        selected_rows.append(first_row + rows)
        first_row += matrix.shape[0]
    result = {}
    for key, triples in cells.items():
        data, row, column = map(np.concatenate, zip(*triples, strict=True))
        kept = (column >= 0) & (data != 0)
        matrix = sparse.csr_array((data[kept], (row[kept], column[kept])), (first_row, size), float)
        result[key] = matrix[np.concatenate(selected_rows)]
    return result


def number_columns(members: Sequence[Variable]) -> tuple[dict[Variable, np.ndarray], int]:
    """The `columns` and `size` of `stack_designs`."""
    columns, size = {}, 0
    for member in members:
        columns[member] = np.full(member.size, -1)
        columns[member][member.free] = size + np.arange(len(member.free))
        size += len(member.free)
    return columns, size


def build_row_groups(
    graph: Graph,
    members: Sequence[Variable],
    imputed: Collection[Variable],
    excluded: Collection[Variable],
) -> list[RowGroup]:
    """The rows of `members` and of their children, except the `excluded` ones."""
    columns, size = number_columns(members)
    designs: dict[Variable, dict[Variable, Any]] = {
        member: {member: {1: -sparse.eye_array(member.size, format="csr")}} for member in members
    }
    for member in members:
        for child in graph.children[member]:
            if child not in excluded:
                designs.setdefault(child, {})[member] = get_mean_design(graph, child, member)

    groups: dict[Hashable, dict[Variable, Observations]] = {}
    for variable, by_member in designs.items():
        multipliers = frozenset(key for design in by_member.values() for key in design)
        if variable.event_shape:
            rows = Observations(np.arange(variable.size), np.ones(variable.size), None)
        else:
            rows = get_pooled_observations(graph, variable, variable in imputed)
        group_key = variable in columns, _build_sd_key(variable), multipliers
        groups.setdefault(group_key, {})[variable] = rows
    return [
        RowGroup(
            group,
            next(iter(group)) in columns,
            stack_designs(((designs[x], rows.rows) for x, rows in group.items()), columns, size),
            _build_group_precision(group),
        )
        for group in groups.values()
    ]


def _build_group_precision(group: dict[Variable, Observations]) -> list[PrecisionTerm]:
    variable, rows = next(iter(group.items()))
    if variable.event_shape:
        return build_precision(variable)
    weights, sd = np.concatenate([x.weights for x in group.values()]), variable.arguments["sd"]
    if not sd.unknowns:
        sds = [evaluate_rows(x.arguments["sd"], x, rows) for x, rows in group.items()]
        weights = weights / np.concatenate(sds) ** 2
    scale, cells = sd**-2 if sd.unknowns else Constant(1), np.arange(len(weights))
    return [PrecisionTerm(scale, rows.rows if scale.size > 1 else 0 * cells, cells, cells, weights)]


def evaluate_rows(node: Expression, variable: Variable, rows: Observations) -> np.ndarray:
    return np.broadcast_to(node.evaluate({}), variable.size)[rows.rows]


def _build_sd_key(variable: Variable) -> Hashable:
    """Equal for constant sds, and for random scalar sds that are the same formula."""
    if variable.event_shape:
        return id(variable)
    if not (sd := variable.arguments["sd"]).unknowns:
        return None
    if sd.shape:
        return id(variable)
    indices: dict[Expression, int] = {}
    key: list[Hashable] = []
    for node in list_nodes([sd], into_variables=False):
        indices[node] = len(key)
        if node.function is not None:
            key.append((node.function, *(indices[operand] for operand in node.operands)))
        elif isinstance(node, Constant) and node.size == 1:
            key.append(("constant", node.evaluate({}).item()))
        else:
            key.append(id(node))
    return tuple(key)
