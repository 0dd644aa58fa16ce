"""What the form of a model shows about a block's conditional density."""

from collections.abc import Sequence

import numpy as np

from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.expression import Expression, list_nodes
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.expressions.operations import PREDICATES, select
from gibbskit.gradients.coordinates import count_coordinates
from gibbskit.gradients.density import list_factors
from gibbskit.variables import continuous
from gibbskit.variables.graph import Graph
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

MAX_SCANNED_COORDINATES = 64
_HEAVY_TAILED = continuous.StudentT, continuous.Cauchy


def _list_nodes(variable: Variable) -> list[Expression]:
    return list_nodes(variable.arguments.values(), into_variables=False)


def _is_builtin(variable: Variable) -> bool:
    return type(variable).__module__.startswith("gibbskit.")


def find_discontinuous(factor: Variable) -> set[Expression]:
    """The unknowns in which the density of `factor` can jump, or depends on a discrete one."""
    found = set[Expression]()
    for limit in factor.build_limits() if factor.is_observed else ():
        found |= getattr(limit, "unknowns", set())
    for key, argument in factor.arguments.items():
        support, (low, high) = factor.parameters[key], compute_bounds(argument)
        if low < support.low or high > support.high or support.integer:
            found |= argument.unknowns
    if factor.support.get_event_transform() and not factor.support.is_matrix:
        base = getattr(factor.distribution, "base", None)
        limits = base.build_limits(factor.arguments) if base else ()
        found |= {factor} if any(isinstance(x, Expression) for x in limits) else set()
    for node in _list_nodes(factor):
        if node.function in PREDICATES:
            found |= node.unknowns
        elif node.function is select:
            found |= node.operands[0].unknowns
    return found


def count_row_entries(graph: Graph, factor: Variable, variables: set[Variable]) -> int:
    """How many entries of `variables` the parameters of one row of `factor` read."""
    generator = CodeGenerator(graph, np.array([factor.row_count - 1]))
    for key, node in factor.arguments.items():
        generator.emit_argument(node, factor.parameters[key])
    count = 0
    for variable in variables & factor.parents:
        reads = generator.reads[variable]
        is_whole = any(read is None for read in reads)
        count += variable.size if is_whole else len(np.unique(reads))  # type: ignore[arg-type]
    return count


def _can_change_sign(node: Expression) -> bool:
    low, high = compute_bounds(node)
    return bool(node.unknowns) and low < 0 < high


def _find_multimodal(factor: Variable) -> set[Expression]:
    """The unknowns along which a density that includes `factor` can have separate modes."""
    is_nonconcave = isinstance(factor, _HEAVY_TAILED) and (factor.is_observed or factor.parents)
    if is_nonconcave or not _is_builtin(factor) or isinstance(factor, Potential):
        return {factor, *factor.parents}
    found: set[Expression] = {factor} if isinstance(factor, _HEAVY_TAILED) else set()
    for node in _list_nodes(factor):
        function, operands = node.function, node.operands
        if function in (*PREDICATES, np.sin, np.cos, np.maximum, np.minimum, np.logaddexp):
            found |= node.unknowns
        elif function in (np.abs, np.power) and _can_change_sign(operands[0]):
            found |= operands[0].unknowns
        elif function is np.divide and _can_change_sign(operands[1]):
            found |= operands[1].unknowns
        elif len(operands) == 2 and function is not None:
            found |= operands[0].unknowns & operands[1].unknowns
    return found


def list_multimodal_coordinates(graph: Graph, variables: Sequence[Variable]) -> np.ndarray:
    """The coordinates of the block to scan for modes. Those of small variables come first."""

    def build_coordinates() -> np.ndarray:
        candidates = set().union(*map(_find_multimodal, list_factors(graph, variables)))
        bounds = np.cumsum([0, *map(count_coordinates, variables)])
        parts = [np.arange(*bounds[k : k + 2]) for k, x in enumerate(variables) if x in candidates]
        return np.concatenate([bounds[:0], *sorted(parts, key=len)])[:MAX_SCANNED_COORDINATES]

    return graph.get_or_build(("multimodal coordinates", *variables), build_coordinates)
