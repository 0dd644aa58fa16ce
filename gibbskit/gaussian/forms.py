"""The mean and the sparse precision of each normal distribution."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gibbskit.distributions.markov_field import MarkovField
from gibbskit.expressions.constant import Constant, as_expression
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.gather import number_entries
from gibbskit.expressions.products import invert
from gibbskit.expressions.subscript import take_entries
from gibbskit.variables.continuous import Normal
from gibbskit.variables.graph import Graph
from gibbskit.variables.multivariate import MultivariateNormal
from gibbskit.variables.series import Autoregressive, GaussianRandomWalk
from gibbskit.variables.variable import Variable

ANCHOR_PRECISION = 1e-8
"""Relative to its neighbours', added at one area of each component so that a factor exists."""


class PrecisionTerm(NamedTuple):
    """Cell k of a symmetric matrix is `coefficients[k]` times entry `indices[k]` of `scale`."""

    scale: Expression
    indices: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray


def get_mean(graph: Graph, variable: Variable) -> Expression | None:
    """With one entry, or one for each of the variable's. None if the variable is not normal."""

    def build_mean() -> Expression | None:
        if variable.has_distribution(Normal):
            return variable.arguments["mean"]
        if _find_builder(variable) is None:
            return None
        mean = variable.arguments.get(get_mean_key(variable), Constant(0))
        if mean.size in (1, variable.size):
            return mean
        shape = (*mean.shape, 1) if variable.has_distribution(GaussianRandomWalk) else mean.shape
        positions = np.broadcast_to(number_entries(shape), variable.shape)
        return take_entries(mean, Constant.from_array(positions.ravel()))

    return graph.get_or_build(("normal mean", variable), build_mean)


def build_zero_substitutions(members: Iterable[Variable]) -> dict[Expression, Expression]:
    """For each of `members`, a constant with its observed entries, and 0 for its free ones."""
    return {
        x: Constant.from_array(
            np.zeros(x.size) if x.observed is None else np.nan_to_num(x.observed), x.layout
        )
        for x in members
    }


def get_mean_key(variable: Variable) -> str:
    return "initial_mean" if variable.has_distribution(GaussianRandomWalk) else "mean"


def get_precision_unknowns(variable: Variable) -> frozenset[Expression]:
    nodes = (node for key, node in variable.arguments.items() if key != get_mean_key(variable))
    return frozenset().union(*(node.unknowns for node in nodes))


def build_precision(variable: Variable) -> list[PrecisionTerm]:
    """For a vector variable, over its flat entries."""
    return _find_builder(variable)(variable, **variable.arguments)  # type: ignore[misc]


def build_constraints(variable: Variable) -> Any:
    """The matrix whose product with the variable's entries is 0."""
    field = variable.distribution
    if not isinstance(field, MarkovField) or not field.is_intrinsic:
        return sparse.csr_array((0, variable.size))
    sums = sparse.csr_array((np.ones(field.size), (field.components, np.arange(field.size))))
    return sparse.block_diag([sums] * variable.row_count, format="csr")


def _find_builder(variable: Variable) -> Callable[..., list[PrecisionTerm]] | None:
    distribution = variable.distribution
    return _BUILDERS.get(getattr(distribution, "declared_by", None) or type(distribution))


def _repeat_for_rows(
    variable: Variable, scale: Any, matrix: Any, indices: Any = 0, count: int = 1
) -> PrecisionTerm:
    """`matrix` for each row. `scale` has `count` entries for all rows, or as many for each."""
    scale, cells = as_expression(scale), sparse.coo_array(matrix)
    rows = np.arange(variable.row_count)[:, None]
    arrays = np.broadcast_arrays(
        rows * count * (scale.size > count) + indices,
        rows * variable.event_size + cells.row,
        rows * variable.event_size + cells.col,
        cells.data,
    )
    return PrecisionTerm(scale, *(array.ravel() for array in arrays))


def _build_dense(variable: Variable, mean: Any, covariance: Any) -> list[PrecisionTerm]:
    size = variable.event_size
    matrix, indices = np.ones((size, size)), np.arange(size**2)
    return [_repeat_for_rows(variable, invert(covariance), matrix, indices, size**2)]


def _build_random_walk(
    variable: Variable, sd: Any, initial_sd: Any, order: Any, **_: Any
) -> list[PrecisionTerm]:
    differences, initial = sparse.eye_array(variable.event_size, format="csr"), []
    for _k in range(int(order.evaluate({})[0])):
        initial.append(differences[:1])
        differences = differences[1:] - differences[:-1]
    pairs = (initial_sd, sparse.vstack(initial)), (sd, differences)
    return [_repeat_for_rows(variable, x**-2, matrix.T @ matrix) for x, matrix in pairs]


def _build_autoregression(
    variable: Variable, mean: Any, coefficients: Any, sd: Any
) -> list[PrecisionTerm]:
    """With the stationary start, it is a quadratic in the coefficients (Box and Jenkins 1976)."""
    length, order, terms = variable.event_size, coefficients.shape[-1], []
    table = coefficients.reshape(-1, order)
    polynomial = [1, *(-table[:, j] for j in range(order))]
    for a, b in zip(*np.triu_indices(order + 1), strict=True):
        times = np.arange(length - a - b)
        matrix = sparse.coo_array((np.ones(len(times)), (times + a, times + b)), (length, length))
        scale = polynomial[a] * polynomial[b] * sd.reshape(-1) ** -2
        terms.append(_repeat_for_rows(variable, scale, matrix if a == b else matrix + matrix.T))
    return terms


def _build_field(variable: Variable, sd: Any, correlation: Any = None) -> list[PrecisionTerm]:
    field: Any = variable.distribution
    if correlation is not None:
        pairs = (sd**-2, sparse.diags_array(field.degrees)), (-correlation / sd**2, field.adjacency)
        return [_repeat_for_rows(variable, *pair) for pair in pairs]
    diagonal = field.degrees.copy()
    diagonal[field.anchors] *= 1 + ANCHOR_PRECISION
    return [_repeat_for_rows(variable, sd**-2, sparse.diags_array(diagonal) - field.adjacency)]


_BUILDERS: dict[type, Callable[..., list[PrecisionTerm]]] = {
    MultivariateNormal: _build_dense,
    GaussianRandomWalk: _build_random_walk,
    Autoregressive: _build_autoregression,
    MarkovField: _build_field,
}
