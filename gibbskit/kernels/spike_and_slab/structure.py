"""Recognises a normal regression in which Bernoulli indicators switch normal coefficients on."""

import functools
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.design import AffineAnalysis
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.operations import select
from gibbskit.expressions.traversal import sort_topologically
from gibbskit.gaussian.rows import number_columns
from gibbskit.kernels.nuts.structure import count_row_entries
from gibbskit.variables.continuous import Normal
from gibbskit.variables.discrete import Bernoulli
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

MAX_COLUMN_COUNT, MAX_FIXED_COLUMN_COUNT, MAX_DESIGN_CELLS = 2000, 100, 50_000_000
MAX_CHEAP_COLUMN_COUNT, MAX_WORK_RATIO = 30, 400
NO_INDICATOR = -1


class Regression(NamedTuple):
    """The mean of `outcome` is `offset` plus `design` times the included coefficients."""

    outcome: Variable
    indicators: tuple[Variable, ...]
    coefficients: tuple[Variable, ...]
    slabs: tuple[Variable, ...]
    """The coefficients of which some entry has an indicator."""
    design: Any
    column_indicators: np.ndarray
    """For each column, an index among the entries of all `indicators`, or `NO_INDICATOR`."""
    offset: Expression
    relative_sds: np.ndarray
    """Each row's sd, divided by that of row 0."""


def find_regression(
    graph: Graph, outcome: Variable, available: Collection[Variable]
) -> Regression | None:
    """Its indicators and coefficients are among `available`, and enter nothing but the mean."""
    mean, sd = outcome.arguments["mean"], outcome.arguments["sd"]
    unknowns: Any = mean.unknowns - sd.unknowns
    eligible = {
        x for x in unknowns if x in available and x.observed is None and len(graph.children[x]) == 1
    }
    if not any(x.has_distribution(Bernoulli) for x in eligible):
        return None
    indicators = [x for x in graph.variables if x in eligible and x.has_distribution(Bernoulli)]
    normals = [x for x in graph.variables if x in eligible and x.has_distribution(Normal)]
    gates = _find_gates(graph, mean, indicators, set(normals))
    if not gates or (relative_sds := _compute_relative_sds(sd)) is None:
        return None
    included, excluded = (AffineAnalysis(_fix_values(mean, indicators, x)) for x in (1, 0))
    linear = [x for x in normals if x in included.designs and x not in gates]
    fixed = linear if sum(x.size for x in linear) <= MAX_FIXED_COLUMN_COUNT else []
    slabs = [x for x in normals if x in gates]
    size = sum(x.size for x in (*fixed, *slabs))
    if size > MAX_COLUMN_COUNT or size * outcome.size > MAX_DESIGN_CELLS:
        return None
    # A sweep costs up to size³. Single-site updates are far cheaper if rows read few coefficients.
    row_work = count_row_entries(graph, outcome, {*fixed, *slabs}) ** 2
    if size > MAX_CHEAP_COLUMN_COUNT and size**3 > MAX_WORK_RATIO * outcome.size * row_work:
        return None
    for slab in slabs:  # An excluded coefficient must leave the mean.
        remainder = excluded.designs.get(slab)
        if remainder is None or slab not in included.designs:
            return None
        if np.any(abs(remainder).sum(axis=0)[gates[slab] != NO_INDICATOR] != 0):
            return None
    coefficients = *fixed, *slabs
    design = sparse.hstack([included.select_design(x, outcome.size) for x in coefficients], "csr")
    if not np.isfinite(design.data).all():
        return None
    return Regression(
        outcome,
        tuple(indicators),
        coefficients,
        tuple(slabs),
        design,
        np.concatenate([gates.get(x, np.full(x.size, NO_INDICATOR)) for x in coefficients]),
        _fix_values(excluded.root, coefficients, 0),
        np.broadcast_to(relative_sds, outcome.size),
    )


def _fix_values(node: Expression, variables: Iterable[Any], value: float) -> Expression:
    return node.substitute(
        {x: Constant.from_array(np.full(x.shape, value), x.layout) for x in variables}
    )


def _list_nonlinear_terms(root: Expression) -> list[Expression]:
    """The variables and nonlinear nodes of which `root` is an affine function."""

    @functools.cache
    def get_terms(node: Expression) -> list[Expression] | None:
        terms = node.get_linear_terms() if node.unknowns and not node.is_variable else None
        return None if terms is None else [x for x, _ in terms]

    nodes = sort_topologically([root], lambda node: get_terms(node) or ())
    return [node for node in nodes if get_terms(node) is None]


def _find_gates(
    graph: Graph, mean: Expression, indicators: list[Variable], normals: set[Variable]
) -> dict[Variable, np.ndarray] | None:
    """For each slab, the indicator entry of each of its entries; None for any other structure."""
    numbers, gates = number_columns(indicators)[0], dict[Any, np.ndarray]()
    for term in _list_nonlinear_terms(mean):
        if not any(x in numbers for x in term.unknowns):
            continue
        if term.function is not np.multiply and term.function is not select:
            return None
        gate, *factors = term.operands
        if term.function is np.multiply and gate.unknowns <= normals:
            gate, factors = factors[0], [gate]
        if (entries := _find_gate_entries(graph, gate, term.size, numbers)) is None:
            return None
        for factor in factors:
            if not factor.unknowns <= normals:
                return None
            if _fix_values(factor, factor.unknowns, 0).evaluate({}).any():
                return None
            analysis = AffineAnalysis(factor)
            for slab in factor.unknowns:
                if (design := analysis.select_design(slab, term.size)) is None:
                    return None
                rows, columns = design.nonzero()
                owners = gates.setdefault(slab, np.full(slab.size, NO_INDICATOR))
                is_new = owners[columns] == NO_INDICATOR
                owners[columns[is_new]] = entries[rows[is_new]]
                if (owners[columns] != entries[rows]).any():
                    return None
    return gates


def _find_gate_entries(
    graph: Graph, gate: Expression, size: int, numbers: dict[Any, np.ndarray]
) -> np.ndarray | None:
    """The only indicator entry that each entry of `gate` reads; None if there is no such entry."""
    if len(gate.unknowns) != 1 or (indicator := next(iter(gate.unknowns))) not in numbers:
        return None
    generator = CodeGenerator(graph, np.arange(size))
    generator.emit_entry(gate)
    reads: Any = generator.reads[indicator]
    if not reads or any(read is None or not np.array_equal(read, reads[0]) for read in reads):
        return None
    return numbers[indicator][reads[0]]


def _compute_relative_sds(sd: Expression) -> np.ndarray | None:
    """The entries of `sd` divided by the first; None if these ratios depend on an unknown."""
    if sd.size == 1:
        return np.ones(1)
    if not sd.unknowns:
        return sd.evaluate({}) / sd.evaluate({})[0]
    operands = sd.operands
    if sd.function is np.power and operands[1].size == 1 and not operands[1].unknowns:
        factors = [_compute_relative_sds(operands[0]), operands[1].evaluate({})]
    elif sd.function in (np.multiply, np.divide, np.sqrt):
        factors = [_compute_relative_sds(x) for x in operands]
    else:
        return None
    return None if any(x is None for x in factors) else sd.function(*factors)
