"""The log likelihood of each state of a Markov chain at each time, from its children."""

import re
from typing import Any, NamedTuple

import numpy as np

from gibbskit.compiler import generate_object
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.emitter import RowContext
from gibbskit.expressions.expression import Expression
from gibbskit.mixtures.mixture import Mixture
from gibbskit.variables.factors import emit_log_density
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable

_LOCAL_NAME = re.compile(r"\b(?:i|[tj]\d+)\b")


class Emission(NamedTuple):
    formula: Any
    """`add(values, state, out)` adds each row's log density in `state` to its entry of `out`."""
    entries: np.ndarray
    """For each row, the entry of the chain on which it depends."""


class _EmissionGenerator(CodeGenerator):
    """Emits the parameter `state` for the chain's entries, and reads of `values` that are the
    same for all rows before the loop. The compiler then moves their logarithms out of it too."""

    def __init__(self, graph: Graph, rows: np.ndarray, chain: Variable) -> None:
        super().__init__(graph, rows)
        self.chain, self.replaced_read_count = chain, 0
        self._invariant_names: set[str] = set()

    def emit_state(self, node: Expression, context: RowContext) -> str:
        if node is not self.chain:
            return super().emit_state(node, context)
        read_count = len(self.reads[node])
        self._record_reads(node, context)
        self.replaced_read_count += len(self.reads[node]) - read_count
        return "state"

    def add_local(self, code: str) -> str:
        is_read = code.startswith("values[") or re.match(r"function\d+\(state, ", code)
        if not is_read or not self._invariant_names.issuperset(_LOCAL_NAME.findall(code)):
            return super().add_local(code)
        self._invariant_names.add(name := f"t{next(self._names)}")
        self._hoisted_lines.append(f"    {name} = {code}")
        return name

    def build_loop(self, term: str, entries: np.ndarray) -> Any:
        first, count = self.add_field(int(entries[0])), self.add_field(len(entries))
        is_consecutive = (np.diff(entries) == 1).all()  # Then the loop can be vectorized.
        index = "i" if is_consecutive else self.add_column(entries.astype(np.uint32))
        lines = [
            "def add(self, values, state, out):",
            *self._hoisted_lines,
            f"    target = out[{first if is_consecutive else 0} :]",
            f"    for i in range({count}):",
            *(f"    {line}" for line in self._lines),
            f"        target[{index}] += {term}",
            "    return 0.0",
        ]
        return generate_object("\n".join(lines), self._fields, self._scope)


def get_emission(
    graph: Graph, chain: Variable, child: Variable, rows: Observations
) -> Emission | None:
    """None unless each of the child's rows depends on one fixed entry of `chain`."""
    key = "emission", chain, child, rows
    return graph.get_or_build(key, lambda: _build_emission(graph, chain, child, rows))


def _build_emission(
    graph: Graph, chain: Variable, child: Variable, rows: Observations
) -> Emission | None:
    if isinstance(child, Mixture):
        return None
    generator = _EmissionGenerator(graph, rows.rows, chain)
    term = emit_log_density(generator, child, rows.y, [chain])
    reads: list[Any] = generator.reads[chain]
    if not 0 < len(reads) == generator.replaced_read_count:
        return None
    if any(read is None or not np.array_equal(read, reads[0]) for read in reads):
        return None
    if (rows.weights != 1).any():
        term = f"{generator.add_column(rows.weights)} * {term}"
    return Emission(generator.build_loop(term, reads[0]), reads[0])
