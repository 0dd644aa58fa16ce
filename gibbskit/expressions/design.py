"""Design matrices: the coefficients of variables in an expression that is affine in them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.traversal import sort_topologically


def build_designs(root: Expression) -> dict[Expression, Any]:
    """For each unknown in which `root` is affine, a sparse matrix with a row for each entry.

    One reverse pass serves all unknowns, so a sum of many terms takes linear time.
    """
    get_terms: Callable[..., Any] = functools.cache(
        lambda node: node.get_linear_terms() if node.unknowns and not node.is_variable else None
    )
    nodes = sort_topologically([root], lambda node: [x for x, _ in get_terms(node) or ()])
    adjoints = {root: sparse.eye_array(root.size, format="csr")}
    nonlinear = set[Expression]()
    for node in reversed(nodes):
        if not node.is_variable:
            adjoint = adjoints.pop(node)
            if get_terms(node) is None:
                nonlinear |= node.unknowns
            for operand, matrix in get_terms(node) or ():
                term = adjoint if matrix is None else adjoint @ matrix
                adjoints[operand] = adjoints[operand] + term if operand in adjoints else term
    return {x: matrix for x, matrix in adjoints.items() if x.unknowns and x not in nonlinear}


class AffineAnalysis:
    """The design matrices of one expression. Its traversals are shared by all variables."""

    def __init__(self, root: Expression) -> None:
        self.root = root
        self._reduced: dict[tuple[int, int], list[AffineAnalysis]] = {}

    @functools.cached_property
    def designs(self) -> dict[Expression, Any]:
        return build_designs(self.root)

    @functools.cached_property
    def _products(self) -> list[tuple[Expression, ...]]:
        return [
            (product, inner, multiplier)
            for product in list_nodes([self.root], into_variables=False)
            if product.function is np.multiply
            for inner, multiplier in (product.operands, product.operands[::-1])
            if inner.unknowns and multiplier.unknowns and not multiplier.shape
        ]

    def select_design(self, variable: Expression, size: int) -> Any:
        """The design of `variable` broadcast to `size` rows, or None if it enters nonlinearly."""
        if variable not in self.root.unknowns:
            return sparse.csr_array((size, variable.size))
        matrix = self.designs.get(variable)
        return matrix if matrix is None or size == self.root.size else matrix[np.zeros(size, int)]

    def find_scaled_products(self, variable: Expression) -> list[tuple[Expression, ...]]:
        """Each product of a part with `variable` and a random scalar, with those two factors."""
        return [
            (product, inner, multiplier)
            for product, inner, multiplier in self._products
            if variable in inner.unknowns and variable not in multiplier.unknowns
        ]

    def build_scaled_design(self, variable: Expression, size: int) -> dict[Any, Any] | None:
        """Like `select_design`, but a sum of matrices, each times its key: 1 or a random scalar."""
        if (matrix := self.select_design(variable, size)) is not None:
            return {1: matrix}
        for product, inner, multiplier in self.find_scaled_products(variable):
            if (key := (id(product), id(inner))) not in self._reduced:
                zeros = Constant.from_array(np.zeros(product.shape))
                roots = [self.root.substitute({product: x}) for x in (inner, zeros)]
                self._reduced[key] = [AffineAnalysis(root) for root in roots]
            at_one, at_zero = (x.select_design(variable, size) for x in self._reduced[key])
            if at_one is not None and at_zero is not None:
                return {1: at_zero, multiplier: at_one - at_zero}
        return None


def is_separable(matrix: Any) -> bool:
    """Whether each row has at most one entry."""
    return bool(np.diff(matrix.indptr).max(initial=0) <= 1)


def compute_orthogonalizer(columns: np.ndarray) -> np.ndarray:
    """The unit upper triangular T for which `columns @ T` has orthogonal columns (Gram-Schmidt)."""
    residuals, transform = np.array(columns.T, order="C"), np.eye(columns.shape[1])
    squared_norms = np.einsum("ij,ij->i", residuals, residuals)
    for j, column in enumerate(residuals):
        if (squared_norm := column @ column) > 1e-26 * squared_norms[j]:
            projections = residuals[j + 1 :] @ column / squared_norm
            residuals[j + 1 :] -= np.outer(projections, column)
            transform[:, j + 1 :] -= np.outer(transform[:, j], projections)
    return transform
