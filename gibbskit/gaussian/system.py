"""The joint full conditional of normal variables that enter normal means linearly.

Each variable or child adds a normal density of `offset - design @ z`. The coordinates z are the
members' free entries, reordered to keep the factor sparse, with dense columns made orthogonal.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gibbskit.compiler import combine_objects
from gibbskit.expressions.design import compute_orthogonalizer
from gibbskit.gaussian.assembly import Assembly, SparseMatrix
from gibbskit.gaussian.forms import build_constraints
from gibbskit.gaussian.likelihoods import Predictor, list_predictors
from gibbskit.gaussian.rows import (
    Design,
    RowGroup,
    build_row_groups,
    get_design,
    is_row_scaled,
    number_columns,
    stack_designs,
)
from gibbskit.numerics.elimination import (
    Supernodes,
    build_supernodes,
    multiply_transposed,
    plan_elimination,
)
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_DENSE_COLUMNS = 200
MAX_STORED_PRODUCTS = 5e7
"""For rows with their own unknown precision, whose outer products are kept apart."""


class System(NamedTuple):
    """`constant` plus `terms` holds the precision in the factor's layout, then precision · mean."""

    structure: Supernodes
    constant: np.ndarray
    terms: Any
    to_z: SparseMatrix
    from_z: SparseMatrix
    constraints: SparseMatrix
    order: np.ndarray
    """For each coordinate, the entry that it stands for."""
    predictors: list[Predictor]
    predictor_design: Design


class Block(NamedTuple):
    members: tuple[Variable, ...]
    other_children: tuple[Variable, ...] = ()
    """Those whose density is not normal in the members."""
    work_limit: float = np.inf
    """For a factorization, in operations for each coefficient of the designs."""


def get_system(graph: Graph, block: Block, imputed: Collection[Variable]) -> System | None:
    """None if the factorization would cost too much."""
    key = "system", block, frozenset(imputed)
    return graph.get_or_build(key, lambda: _build_system(graph, block, imputed))


def _build_system(graph: Graph, block: Block, imputed: Collection[Variable]) -> System | None:
    members, (columns, size) = block.members, number_columns(block.members)
    groups = build_row_groups(graph, members, imputed, block.other_children)
    predictors = list_predictors(graph, members, block.other_children, imputed)
    blocks: Any = (
        ({x: get_design(graph, node, x, node.size) for x in members if x in node.unknowns}, entries)
        for node, entries in predictors
    )
    design = stack_designs(blocks, columns, size)
    data = [design, *(group.design for group in groups if not group.is_prior)]
    transform, inverse = _build_decorrelation(data, size)
    groups = [group.transform_columns(transform) for group in groups]
    design = {key: matrix @ transform for key, matrix in design.items()}

    supports = [_get_support(x) for x in (design, *(group.design for group in groups))]
    max_operations = 1e6 + block.work_limit * sum(support.nnz for support in supports)
    # A row with k entries puts a dense k × k block in the precision.
    widest = max(np.diff(support.indptr).max(initial=0) for support in supports)
    if (
        float(widest) ** 3 / 6 > max_operations
        or _count_stored_products(groups) > MAX_STORED_PRODUCTS
    ):
        return None
    elimination = plan_elimination(_build_pattern(supports, groups))
    if elimination is None or elimination.operation_count > max_operations:
        return None

    structure, order = build_supernodes(elimination), elimination.order
    assembly = Assembly(graph, members, structure)
    reorder = sparse.eye_array(size, format="csr")[:, order]
    for group in groups:
        assembly.add_group(group.transform_columns(reorder))
    constraints = sparse.csr_array((0, size))
    if any(member.event_shape for member in members):
        blocks = [build_constraints(member)[:, member.free] for member in members]
        constraints = sparse.block_diag(blocks, format="csr")
    matrices = inverse[order], transform[:, order], constraints @ transform[:, order]
    to_z, from_z, constraints = map(SparseMatrix.from_matrix, matrices)
    return System(
        structure,
        assembly.constant,
        combine_objects(assembly.terms, "add"),
        to_z,
        from_z,
        constraints,
        order,
        predictors,
        {key: matrix @ reorder for key, matrix in design.items()},
    )


def _get_support(design: Design) -> Any:
    return sum(abs(matrix) for matrix in design.values()).astype(bool)  # type: ignore[union-attr]


def _count_stored_products(groups: list[RowGroup]) -> float:
    total = 0.0
    for group in groups:
        counts = sum(np.diff(matrix.indptr).astype(float) for matrix in group.design.values())
        for term in group.precision:
            if (term.scale.unknowns and term.scale.size > 1) or is_row_scaled(group.design):
                total += counts[term.rows] @ counts[term.columns] - 10 * len(term.rows)  # type: ignore[index]
    return total


def _build_pattern(supports: list[Any], groups: list[RowGroup]) -> Any:
    """`supports` are those of the predictors' design, and then of each group's."""
    linked = supports[:1]
    for group, support in zip(groups, supports[1:], strict=True):
        if next(iter(group.rows)).event_shape:
            rows, columns = (np.concatenate([x[k] for x in group.precision]) for k in (2, 3))
            cells = np.ones(len(rows), bool), (rows, columns)
            support = sparse.csr_array(cells, (support.shape[0],) * 2) @ support
        linked.append(support)
    left, right = (sparse.vstack(x, format="csr") for x in (supports, linked))
    return sparse.csr_array(
        multiply_transposed(left, right) + sparse.eye_array(left.shape[1], dtype=bool)
    )


def _build_decorrelation(designs: list[Design], size: int) -> list[Any]:
    """The map from coordinates to entries, and its inverse. Uncentred columns lose precision."""
    stacked = sparse.vstack([design[1] for design in designs], format="csc")
    is_dense = np.diff(stacked.indptr) > stacked.shape[0] / 2
    for design in designs:
        for matrix in list(design.values())[1:]:  # Each column must keep its one multiplier.
            is_dense[matrix.indices] = False
    dense = np.flatnonzero(is_dense)[:MAX_DENSE_COLUMNS]
    dense_transform = compute_orthogonalizer(stacked[:, dense].toarray())
    rows, columns = np.triu_indices(len(dense), 1)
    return [
        sparse.eye_array(size, format="csr")
        + sparse.csr_array((block[rows, columns], (dense[rows], dense[columns])), (size, size))
        for block in (dense_transform, np.linalg.inv(dense_transform))
    ]
