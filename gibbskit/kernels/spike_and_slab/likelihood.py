"""Reduces a regression's rows to a triangular factor, and evaluates densities from that."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference, combine_objects
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.kernels.spike_and_slab.basis import DEVIATION, MEAN, SD, Basis, clip_sd
from gibbskit.kernels.spike_and_slab.structure import Regression
from gibbskit.numerics.linalg import add_scaled, copy_vector
from gibbskit.numerics.vectorized import compute_dot
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


@attrs.frozen(eq=False)
class _TableSegment(PassedByReference):
    formula: Formula
    start: int
    size: int

    def fill_table(self, values: np.ndarray, table: np.ndarray) -> float:
        for i in range(self.size):
            table[0, self.start + i], table[1, self.start + i] = self.formula.evaluate_at(values, i)
        return 0.0


def build_table_writer(
    graph: Graph, variables: Sequence[Variable], get_nodes: Callable[[Variable], Any]
) -> Any:
    """Its `fill_table` writes two nodes of each variable to two rows, with a column per entry."""
    segments, start = [], 0
    for variable in variables:
        generator = CodeGenerator(graph, np.arange(variable.size))
        formula = generator.build_formula(", ".join(map(generator.emit_entry, get_nodes(variable))))
        segments.append(_TableSegment(formula, start, variable.size))
        start += variable.size
    return combine_objects(segments, "fill_table")


@attrs.frozen(eq=False)
class ConstantResponse(PassedByReference):
    projection: np.ndarray
    """The weighted outcome minus the offset, in the coordinates of the triangular factor."""
    remainder: np.ndarray
    """The squared norm of the part that those coordinates omit."""

    def refresh(self, values: np.ndarray) -> None:
        return


@attrs.frozen(eq=False)
class VariableResponse(ConstantResponse):
    """For an outcome or an offset that depends on other unknowns. It costs a pass over the rows."""

    formula: Formula
    orthonormal_rows: np.ndarray
    residuals: np.ndarray

    def refresh(self, values: np.ndarray) -> None:
        for i in range(len(self.residuals)):
            self.residuals[i] = self.formula.evaluate_at(values, i)
        for k in range(len(self.projection)):
            self.projection[k] = compute_dot(self.residuals, self.orthonormal_rows[k])
            add_scaled(self.residuals, self.orthonormal_rows[k], -self.projection[k])
        self.remainder[0] = compute_dot(self.residuals, self.residuals)


@attrs.frozen(eq=False)
class Likelihood(PassedByReference):
    """The density of the outcome and of the included coefficients, given their parameters."""

    basis: Basis
    response: ConstantResponse
    prior_writer: Any
    noise_sd: Formula
    total_weight: float
    anchor: np.ndarray
    """`basis.priors` at the start of a move, and then a row that starts with the noise sd."""
    is_noncentred: np.ndarray
    """Whether that move keeps the standardised coefficients fixed, or the coefficients."""

    def prepare(self, values: np.ndarray) -> float:
        copy_vector(self.basis.priors.ravel(), self.anchor.ravel())
        self.anchor[-1, 0] = self.noise_sd.evaluate_at(values, 0)
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        """It also sets `basis.priors`."""
        basis, priors, anchor = self.basis, self.basis.priors, self.anchor
        self.prior_writer.fill_table(values, priors)
        noise_sd, total = self.noise_sd.evaluate_at(values, 0), 0.0
        for j in range(priors.shape[1]):
            total = total if priors[SD, j] >= 0 else -np.inf
        residuals = basis.scratch[: len(basis.response)]
        copy_vector(self.response.projection, residuals)
        for slot in range(basis.count[0]):
            j = basis.slot_columns[slot]
            sd = clip_sd(priors[SD, j], noise_sd)
            if self.is_noncentred[0]:
                deviation = anchor[DEVIATION, j] / clip_sd(anchor[SD, j], anchor[-1, 0]) * sd
            else:
                deviation = anchor[DEVIATION, j] + (anchor[MEAN, j] - priors[MEAN, j])
                total -= np.log(sd) + (deviation / sd) ** 2 / 2
            priors[DEVIATION, j] = deviation
            add_scaled(residuals, basis.columns[j], -(priors[MEAN, j] + deviation))
        squares = self.response.remainder[0] + compute_dot(residuals, residuals)
        return total - self.total_weight * np.log(noise_sd) - squares / noise_sd**2 / 2


def build_likelihood(state: State, regression: Regression) -> Likelihood:
    graph, outcome, offset = state.graph, regression.outcome, regression.offset
    rows, size = state.get_observations(outcome), regression.design.shape[1]
    scales = np.sqrt(rows.weights) / regression.relative_sds[rows.rows]
    is_constant = rows.y is not None and not offset.unknowns

    def factor_design() -> tuple[np.ndarray, ...]:
        """The columns, their Gram matrix, and the reduced response or the orthonormal factor."""
        design = regression.design[rows.rows].toarray() * scales[:, None]
        if is_constant:
            y = rows.y - np.broadcast_to(offset.evaluate({}), outcome.size)[rows.rows]
            augmented: Any = np.linalg.qr(np.column_stack([design, y * scales]), mode="r")
            triangle, extra = augmented[:size, :size], augmented[:, size]
        else:
            extra, triangle = np.linalg.qr(design)
        return triangle.T.copy(), triangle.T @ triangle, extra.T.copy()

    key = "triangular factor", regression.coefficients, rows
    columns, gram, extra = graph.get_or_build(key, factor_design)
    if is_constant:
        response = ConstantResponse(extra[:size], np.array([extra[size:] @ extra[size:]]))
    else:
        generator = CodeGenerator(graph, rows.rows)
        y = generator.emit_entry(outcome) if rows.y is None else generator.add_column(rows.y)
        code = f"{generator.add_column(scales)} * ({y} - {generator.emit_entry(offset)})"
        formula, residuals = generator.build_formula(code), np.zeros(len(rows.rows))
        response = VariableResponse(np.zeros(len(extra)), np.zeros(1), formula, extra, residuals)
    generator = CodeGenerator(graph, np.zeros(1, int))
    return Likelihood(
        Basis.allocate(columns, gram),
        response,
        build_table_writer(
            graph, regression.coefficients, lambda x: (x.arguments["mean"], x.arguments["sd"])
        ),
        generator.build_formula(generator.emit_entry(outcome.arguments["sd"])),
        float(rows.weights.sum()),
        np.zeros((4, size)),
        np.zeros(1, np.int64),
    )
