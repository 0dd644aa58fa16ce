"""Generates one small method, `evaluate_at(values, i)`, that evaluates expressions for row `i`.

Numbers and index arrays become fields, so the code depends on a model's form and not its data.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Protocol

import attrs
import numpy as np
from scipy import special

from gibbskit.compiler import generate_object
from gibbskit.expressions.calls import MatrixCall
from gibbskit.expressions.emitter import RowContext
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.long_sums import FlatSum, StateTerm, flatten_long_sum
from gibbskit.expressions.traversal import Recursion, run_recursion
from gibbskit.support import Support

MAX_RECORDED_READS = 8
"""A long sum with more terms of one variable counts as reading all of its entries."""


class StateLayout(Protocol):
    """Where a chain's state holds each unknown."""

    positions: dict[Any, np.ndarray]
    """The state index of every entry."""
    spans: dict[Any, slice]
    """The state indexes of the free entries."""


class Formula(Protocol):
    """Generated code. It takes the state, a row, and any further parameters that it declared."""

    def evaluate_at(self, values: np.ndarray, i: int, /, *arguments: Any) -> Any: ...


class CodeGenerator:
    """Row `i` of the formula is entry `rows[i]` of each expression that is emitted."""

    def __init__(self, state_layout: StateLayout, rows: np.ndarray) -> None:
        self.state_layout, self.rows = state_layout, rows
        self.substitutions: dict[Expression, np.ndarray] = {}
        """Values, one for each row of the formula, to emit instead of these expressions."""
        self.columns: list[np.ndarray] = []
        """Every array that varies from row to row."""
        self.reads: dict[Expression, list[np.ndarray | None]] = collections.defaultdict(list)
        """For each use of a variable, the entry that each row may read; None if it could be any."""
        self._fields: dict[str, Any] = {}
        self._scope: dict[str, Any] = {"np": np, "special": special}
        self._lines: list[str] = []
        self._hoisted_lines: list[str] = []
        """Code that is the same for all rows, and too costly to repeat."""
        self._hoisted: dict[Expression, str] = {}
        self._names = itertools.count()
        self._indent = 1
        self._context = RowContext(rows, ("i",))
        self._emitted: dict[tuple[Expression, RowContext], str] = {}

    # For the builders of formulas. Each `emit_*` returns the code of a value.

    def emit_entry(self, node: Expression | float) -> str:
        """This row's entry."""
        if not isinstance(node, Expression):
            return self.add_field(np.float64(node))
        return self.emit(node, self._context)

    def emit_guarded_entry(self, node: Expression, test: str, default: str) -> str:
        """This row's entry if `test` holds, else `default`."""
        return self.emit_guarded(node, self._context, test, default)

    def emit_array(self, node: Expression) -> str:
        """All entries, as an array."""
        return self.emit_event(node, node.layout.as_vector().shape, self._context)

    def emit_argument(self, node: Expression, support: Support) -> str:
        """This row's value in `support`: an entry, or an array for a vector or matrix support."""
        if not support.event_rank:
            return self.emit_entry(node)
        return self.emit_event(node, support.get_event_shape(node.shape), self._context)

    def add_column(self, values: np.ndarray) -> str:
        """This row's element of `values`."""
        return self.add_table(values, self._context)

    def emit_keywords(self, nodes: Mapping[str, Expression], arrays: Collection[str] = ()) -> str:
        """Keyword arguments: the whole array for the keys in `arrays`, else this row's entry."""
        return ", ".join(
            f"{key}={self.emit_array(node) if key in arrays else self.emit_entry(node)}"
            for key, node in nodes.items()
        )

    def list_row_contexts(self, node: Expression) -> list[RowContext]:
        """A context for each entry of `node` that the code emitted so far can read in a row."""
        return [
            RowContext(entries, ("i",))
            for emitted, context in self._emitted
            if emitted is node and context.varies_by_row
            for entries in context.entries.reshape(len(self.rows), -1).T
        ]

    def build_formula(self, result: str, parameters: str = "values, i") -> Any:
        lines = *self._hoisted_lines, *self._lines, f"    return {result}"
        source = "\n".join([f"def evaluate_at(self, {parameters}):", *lines])
        return generate_object(source, self._fields, self._scope)

    def build_row_sum(self, term: str, parameters: str = "values") -> Any:
        """An object whose `sum_rows(*parameters, first, last)` sums `term` over those rows."""
        lines = [
            f"def sum_rows(self, {parameters}, first, last):",
            *self._hoisted_lines,
            "    total = 0.0",
            "    for i in range(first, last):",
            *(f"    {line}" for line in self._lines),
            f"        total += {term}",
            "    return total",
        ]
        return generate_object("\n".join(lines), self._fields, self._scope)

    # For nodes: see `emitter.Emitter`.

    def add_field(self, value: Any) -> str:
        self._fields[name := f"field{len(self._fields)}"] = value
        return f"self.{name}"

    def add_function(self, function: Callable[..., Any]) -> str:
        self._scope[name := f"function{len(self._scope)}"] = function
        return name

    def add_line(self, code: str) -> None:
        self._lines.append("    " * self._indent + code)

    def add_local(self, code: str) -> str:
        self.add_line(f"{(name := f't{next(self._names)}')} = {code}")
        return name

    def add_table(self, table: np.ndarray, context: RowContext) -> str:
        """The element of `table` at the indices of `context`."""
        if not context.indices:
            return self.add_field(table[()])
        if context.varies_by_row:
            self.columns.append(table)
        return f"{self.add_field(np.ascontiguousarray(table))}[{', '.join(context.indices)}]"

    @contextlib.contextmanager
    def open_loop(self, count: int) -> Iterator[str]:
        index = f"j{next(self._names)}"
        with self._open_block(f"for {index} in range({self.add_field(count)}):"):
            yield index

    @contextlib.contextmanager
    def _open_block(self, header: str) -> Iterator[None]:
        self.add_line(header)
        self._indent += 1
        yield
        self._indent -= 1

    def emit_hoisted(self, node: Expression, emit: Callable[[RowContext], str]) -> str:
        """The code that `emit` gives for `node`, which has one row, placed before all rows."""
        if node not in self._hoisted:
            saved, self._lines, self._indent = (self._lines, self._indent), [], 1
            self._hoisted[node] = emit(RowContext(np.zeros((), int), ()))
            self._hoisted_lines += self._lines
            self._lines, self._indent = saved
        return self._hoisted[node]

    def emit(self, node: Expression, context: RowContext) -> str:
        return run_recursion(lambda pair: self._visit(*pair), (node, context), self._emitted)

    def _visit(self, node: Expression, context: RowContext) -> Recursion[str]:
        for outer in context.enclosing:
            if (node, outer) in self._emitted:
                return self._emitted[node, outer]
        if node in self.substitutions and context.indices == ("i",):
            return self.add_local(self.add_column(self.substitutions[node]))
        if node.size == 1 and context.entries.any():  # It is broadcast.
            context = attrs.evolve(context, entries=np.zeros_like(context.entries))
        if (flat_sum := flatten_long_sum(node)) is not None:
            return (yield from self._emit_flat_sum(flat_sum, context))
        if node.unknowns:
            return (yield from node.emit(self, context))
        values = node.evaluate({})
        if not node.shape:
            return self.add_field(values[0])
        return self.add_local(self.add_table(values[context.entries], context))

    def _emit_flat_sum(self, flat_sum: FlatSum, context: RowContext) -> Recursion[str]:
        total = self.add_local(self.add_table(flat_sum.offset[context.entries], context))
        if flat_sum.state_terms:
            self._emit_state_terms(total, flat_sum.state_terms, context)
        for node, coefficients in flat_sum.other_terms.items():
            value = yield node, context
            coefficient = self.add_table(coefficients[context.entries], context)
            self.add_line(f"{total} += {coefficient} * {value}")
        return total

    def _emit_state_terms(self, total: str, terms: list[StateTerm], context: RowContext) -> None:
        """Add `terms` to the local `total`, in one loop."""
        term_counts = collections.Counter(term.variable for term in terms)
        positions, coefficients = [], []
        for variable, entries, coefficient in terms:
            positions.append(self.state_layout.positions[variable][entries[context.entries]])
            coefficients.append(coefficient[context.entries])
            if term_counts[variable] > MAX_RECORDED_READS and variable.size > 1:
                self.reads[variable].append(None)
            else:
                self._record_reads(variable, RowContext(entries[context.entries], context.indices))
        with self.open_loop(len(terms)) as j:
            cells = RowContext(context.entries, (*context.indices, j))
            factor = self.add_table(np.stack(coefficients, axis=-1), cells)
            position = self.add_table(np.stack(positions, axis=-1).astype(np.uint32), cells)
            self.add_line(f"{total} += {factor} * values[{position}]")

    def emit_state(self, node: Expression, context: RowContext) -> str:
        """An entry of an unknown."""
        self._record_reads(node, context)
        positions = self.state_layout.positions[node]
        if not node.shape:
            return self.add_local(f"values[{self.add_field(int(positions[0]))}]")
        index = self.add_table(positions[context.entries].astype(np.uint32), context)
        return self.add_local(f"values[{index}]")

    def _record_reads(self, node: Expression, context: RowContext) -> None:
        if node.size == 1:
            self.reads[node].append(np.zeros(len(self.rows), int))
        elif context.varies_by_row:
            self.reads[node] += list(context.entries.reshape(len(self.rows), -1).T)
        else:
            self.reads[node].append(None)

    def emit_event(self, node: Expression, shape: Shape, context: RowContext) -> str:
        """An array of `shape`, which holds the event of `node` that `context` selects."""
        size = math.prod(shape)
        table = np.arange(node.size).reshape(-1, size)
        events = context.select_entries(np.arange(len(table)))
        if not node.unknowns:
            return self.add_table(node.evaluate({}).reshape(-1, *shape)[events.entries], events)
        if isinstance(node, MatrixCall) and shape == node.shape[-2:]:
            return node.emit_matrix(self, events)
        span = self.state_layout.spans.get(node)
        if span is not None and span.stop - span.start == node.size:
            self._record_reads(node, context.select_entries(table, "j"))
            starts = (span.start + size * events.entries).astype(np.uint32)
            start = self.add_local(f"int({self.add_table(starts, events)})")
            array = self.add_local(f"values[{start} : {start} + {self.add_field(size)}]")
        else:
            array = self.add_local(f"np.empty({self.add_field(size)})")
            with self.open_loop(size) as j:
                self.add_line(f"{array}[{j}] = {self.emit(node, context.select_entries(table, j))}")
        return f"{array}.reshape({self.add_field(shape)})" if len(shape) > 1 else array

    def emit_guarded(self, node: Expression, context: RowContext, test: str, default: str) -> str:
        result = self.add_local(default)
        with self._open_block(f"if {test}:"):
            inner = attrs.evolve(context, enclosing=(*context.enclosing, context))
            self.add_line(f"{result} = {self.emit(node, inner)}")
        return result


def format_range_test(code: str, low: str | None, high: str | None, support: Support) -> str:
    """A test that the number `code` is in `support`, between limits that are code or None."""
    lower = "-np.inf <" if low is None else f"{low} <="
    upper = "< np.inf" if high is None else f"<= {high}"
    test = f"{lower} {code} {upper}"
    if support.open:  # It excludes its own ends, but not a limit that lies between them.
        ends = (str(float(x)).replace("inf", "np.inf") for x in (support.low, support.high))
        test += "".join(f" and {code} != {end}" for end in ends)
    return f"{test} and {code} == np.floor({code})" if support.integer else test
