"""Selects joint moves for a linear predictor's coefficients, where no conjugate block exists.

The design matrix gives directions that are nearly independent, so correlated or uncentred columns
do not slow mixing. Where group effects can cancel another term, further moves shift both.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gibbskit.expressions.design import compute_orthogonalizer, is_separable
from gibbskit.expressions.expression import Expression
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.directional import DirectionalSlice
from gibbskit.kernels.elliptical import EllipticalSlice
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.variables.continuous import Normal
from gibbskit.variables.graph import Graph, group_by_links
from gibbskit.variables.variable import Variable

MAX_COEFFICIENTS, MAX_LEVELS = 200, 50
MAX_EFFECTS = 100  # Ridges are computed for each pair.
# With a smaller design matrix, an `EllipticalSlice` takes longer to compile than it saves.
MIN_ELLIPTICAL_CELLS = 3000


class PredictorRule(KernelRule):
    """Claims the coefficients. Group effects move along ridges, and need their own kernel too."""

    priority = 20
    phase = Phase.JOINT

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        proposals = []
        for kernel in build_predictor_kernels(graph, variables):
            claims = kernel.variables[: kernel.n_coefficients]
            reason = describe_nonconjugacy(graph, claims[0]) if claims else ""
            proposals.append(KernelProposal(kernel, reason=reason, claims=claims))
        return proposals


def _find_predictors(
    graph: Graph, node: Expression, candidates: set[Variable]
) -> Iterator[dict[Variable, Any]]:
    """The design matrices of the largest subexpressions that are linear in the candidates."""
    pending, visited = [node], {node}
    while pending:
        node = pending.pop()
        variables: Any = node.unknowns & candidates
        if not variables:
            continue
        designs = graph.get_affine_analysis(node).designs
        if variables <= designs.keys():
            yield {variable: designs[variable] for variable in variables}
        else:
            pending += [x for x in reversed(node.operands) if x not in visited]
            visited.update(node.operands)


def build_predictor_kernels(graph: Graph, variables: list[Variable]) -> list[DirectionalSlice]:
    """Joint kernels for the `variables` that share a linear predictor."""
    candidates = [
        x
        for x in variables
        if x.observed is None
        and x.support.low < 0
        and not (x.support.integer or x.support.is_vector)
    ]
    children = dict.fromkeys(child for x in candidates for child in graph.children[x])
    candidate_set = set(candidates)
    predictors = [
        matrices
        for child in children
        for node in child.arguments.values()
        for matrices in _find_predictors(graph, node, candidate_set)
        if len(matrices) > 1 or not all(map(is_separable, matrices.values()))
    ]
    predictor_indices: dict[Variable, list[int]] = {variable: [] for variable in candidates}
    for index, matrices in enumerate(predictors):
        for variable in matrices:
            predictor_indices[variable].append(index)
    kernels: list[DirectionalSlice] = []
    for group in group_by_links(
        {x: indices for x, indices in predictor_indices.items() if indices}
    ):
        effects = [
            x
            for x in group
            if x.size > 1 and all(is_separable(predictors[j][x]) for j in predictor_indices[x])
        ]
        effect_set = set(effects)
        coefficients = [x for x in group if x not in effect_set]
        if sum(x.size for x in coefficients) <= MAX_COEFFICIENTS and len(effects) <= MAX_EFFECTS:
            group_predictors = [
                predictors[j] for j in sorted({j for x in group for j in predictor_indices[x]})
            ]
            columns = {x: _stack_designs(x, group_predictors) for x in group}
            kernels += _build_group_kernels(coefficients, effects, columns)
    return [kernel for kernel in kernels if len(kernel.directions)]


def _build_group_kernels(
    coefficients: list[Variable], effects: list[Variable], columns: Any
) -> list[DirectionalSlice]:
    basis = _compute_basis(coefficients, columns) if coefficients else np.zeros((0, 0))
    ridges, variables = (
        _compute_ridges(coefficients, basis, effects, columns),
        (*coefficients, *effects),
    )
    if len(basis) > 1 and len(basis) * columns[variables[0]].shape[0] >= MIN_ELLIPTICAL_CELLS:
        ellipse = EllipticalSlice(tuple(coefficients), len(coefficients), basis)
        return [ellipse, DirectionalSlice(variables, 0, ridges)]
    basis = np.pad(basis, [(0, 0), (0, ridges.shape[1] - len(basis))])
    return [DirectionalSlice(variables, len(coefficients), np.vstack([basis, ridges]))]


def _stack_designs(variable: Variable, predictors: list[dict[Variable, Any]]) -> Any:
    blocks = [
        matrices.get(
            variable, sparse.csr_array((next(iter(matrices.values())).shape[0], variable.size))
        )
        for matrices in predictors
    ]
    return sparse.vstack(blocks, format="csr")


def _compute_prior_precision_root(variable: Variable) -> np.ndarray:
    sd = variable.arguments["sd"] if variable.has_distribution(Normal) else None
    return np.full(variable.size, 0.0 if sd is None or sd.unknowns else 1 / sd.evaluate({}))


def _compute_basis(coefficients: list[Variable], columns: Any) -> np.ndarray:
    prior = np.diag(np.concatenate([_compute_prior_precision_root(x) for x in coefficients]))
    full_matrix = np.vstack([sparse.hstack([columns[x] for x in coefficients]).toarray(), prior])
    # Sparse columns come first and so move alone: a rare level may be weakly identified.
    order = np.argsort(np.count_nonzero(full_matrix, axis=0), kind="stable")
    transform = compute_orthogonalizer(full_matrix[:, order])[np.argsort(order)]
    lengths = np.linalg.norm(full_matrix @ transform, axis=0)
    return (transform * 4 / np.where(lengths > 0, lengths, 4)).T  # Scaled for a width of 1.


def _compute_ridges(
    coefficients: list[Variable], basis: np.ndarray, effects: list[Variable], columns: Any
) -> np.ndarray:
    matrix = sparse.hstack([columns[x] for x in [*coefficients, *effects]], format="csr")
    bounds = np.cumsum([sum(x.size for x in coefficients), *(x.size for x in effects)])
    spans = {effect: slice(*bounds[j : j + 2]) for j, effect in enumerate(effects)}
    directions = [np.zeros((0, bounds[-1]))]

    def pad_directions(moves: np.ndarray, start: int) -> np.ndarray:
        return np.pad(moves, [(0, 0), (start, bounds[-1] - start - moves.shape[1])])

    def compute_cancellation(
        moves: np.ndarray, effect: Variable
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shifts of `effect` that best cancel each move's change in the predictor, and the
        inner products of the changes without and with those shifts."""
        predictor_changes, groups = matrix @ sparse.csr_array(moves.T), columns[effect]
        counts = groups.multiply(groups).sum(axis=0)[:, None]
        shifts = (groups.T @ predictor_changes).toarray() / np.where(counts > 0, counts, 1)
        gram_matrix = (predictor_changes.T @ predictor_changes).toarray()
        return shifts.T, gram_matrix, gram_matrix - shifts.T @ (counts * shifts)

    def add_cancelled_moves(moves: np.ndarray, effect: Variable) -> None:
        shifts, gram_matrix, residual = compute_cancellation(moves, effect)
        is_cancelled = residual.diagonal() < 0.4 * gram_matrix.diagonal()
        directions.append(
            moves[is_cancelled] - pad_directions(shifts[is_cancelled], spans[effect].start)
        )

    if coefficients:
        for effect in effects:
            # The direction that an effect cancels, such as the intercept's, may not be in `basis`.
            combinations = np.linalg.eigh(
                compute_cancellation(pad_directions(basis, 0), effect)[2]
            ).eigenvectors.T
            add_cancelled_moves(pad_directions(combinations @ basis, 0), effect)
    for coarse, fine in itertools.combinations(sorted(effects, key=lambda x: x.size), 2):
        # All levels at once is the ridge of crossed factors, and one at a time that of nested ones.
        levels = np.eye(coarse.size if coarse.size <= MAX_LEVELS else 0, coarse.size)
        add_cancelled_moves(
            pad_directions(np.vstack([np.ones(coarse.size), levels]), spans[coarse].start), fine
        )
    return np.vstack(directions)
