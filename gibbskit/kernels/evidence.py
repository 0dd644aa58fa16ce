"""The contribution of a variable's children to the statistics of its conjugate family."""

import inspect
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import (
    PassedByReference,
    compute_packed_size,
    get_replace_function,
    pack,
    run_function,
    unpack,
)
from gibbskit.expressions.codegen import CodeGenerator, Formula
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.hyperparameters import find_read_fields
from gibbskit.kernels.matching import Link
from gibbskit.support import REAL
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations, group_rows

_SUPPORTS_BY_RANK = REAL, REAL.vector(), REAL.matrix()


@attrs.frozen(eq=False)
class RowEvidence(PassedByReference):
    """One child's rows. The formula gives each one's weight, entry, family and cells."""

    formula: Formula
    count: int
    zero_statistics: Any

    def add(self, values: np.ndarray, stats: np.ndarray) -> float:
        for i in range(self.count):
            weight, entry, family, cells = self.formula.evaluate_at(values, i)
            if weight > 0:
                total = stats[np.uint64(entry)]
                pack(family.added(unpack(self.zero_statistics, total, 0), weight, *cells), total, 0)
        return 0.0


@attrs.frozen(eq=False)
class SingleEntryEvidence(RowEvidence):
    """Rows that share one entry, whose statistics are numbers and so can stay in registers."""

    def add(self, values: np.ndarray, stats: np.ndarray) -> float:
        packed_total = stats[np.uint64(self.formula.evaluate_at(values, 0)[1])]
        total = unpack(self.zero_statistics, packed_total, 0)
        for i in range(self.count):
            weight, _, family, cells = self.formula.evaluate_at(values, i)
            if weight > 0:
                total = family.added(total, weight, *cells)
        pack(total, packed_total, 0)
        return 0.0


@attrs.frozen(eq=False)
class SummedEvidence(PassedByReference):
    """Groups of fixed rows, summed once. The formula gives each one's weight, entry and family."""

    formula: Formula
    sums: np.ndarray
    zero_statistics: Any

    def add(self, values: np.ndarray, stats: np.ndarray) -> float:
        for i in range(len(self.sums)):
            weight, entry, family = self.formula.evaluate_at(values, i)
            if weight > 0:
                total, group = (
                    stats[np.uint64(entry)],
                    unpack(self.zero_statistics, self.sums[i], 0),
                )
                pack(family.merged(unpack(self.zero_statistics, total, 0), group, weight), total, 0)
        return 0.0


def emit_family(generator: CodeGenerator, template: Any, fields: dict[str, Expression]) -> str:
    """Code for the family `template` with these fields."""
    if not fields:
        return generator.add_field(template)
    keywords = ", ".join(
        f"{key}={generator.emit_argument(node, _SUPPORTS_BY_RANK[np.ndim(getattr(template, key))])}"
        for key, node in fields.items()
    )
    replace = generator.add_function(get_replace_function(type(template)))
    return f"{replace}({generator.add_field(template)}, {keywords})"


def build_evidence(
    graph: Graph, template: Any, link: Link, rows: Observations, values: np.ndarray
) -> RowEvidence | SummedEvidence:
    """Summed, if the rows' statistics are fixed and many share their entry and their weight."""
    if rows.y is None:
        link = link.substitute_y(link.child)
    if link.row_count != link.child.row_count:
        rows = Observations(np.arange(link.row_count), np.ones(link.row_count), None)
    fixed_weight, variable_weight = (
        (1.0, link.weight) if link.weight.unknowns else (link.weight, 1.0)
    )

    def build_row_evidence(
        weight: Expression | float, entry: Expression | np.ndarray
    ) -> RowEvidence:
        generator = CodeGenerator(graph, rows.rows)
        generator.substitutions |= {} if rows.y is None else {link.y: rows.y}
        codes = [
            f"{generator.add_column(rows.weights)} * {generator.emit_entry(weight)}",
            generator.add_column(entry)
            if isinstance(entry, np.ndarray)
            else generator.emit_entry(entry),
            emit_family(generator, template, link.fields),
            f"({', '.join(_emit_cells(generator, template, link))},)",
        ]
        formula = generator.build_formula(", ".join(codes))
        with np.errstate(all="ignore"):
            _, _, family, cells = formula.evaluate_at(values, 0)
            stats = family.statistics(*cells)
        has_arrays = any(map(np.ndim, vars(stats).values()))
        is_single_entry = isinstance(entry, Constant) and not entry.shape and not has_arrays
        evidence_class = SingleEntryEvidence if is_single_entry else RowEvidence
        return evidence_class(
            formula, len(rows.rows), unpack(stats, np.zeros(compute_packed_size(stats)), 0)
        )

    def emit_group_formula(members: np.ndarray) -> tuple[CodeGenerator, str]:
        generator = CodeGenerator(graph, members)
        weight, entry = generator.emit_entry(variable_weight), generator.emit_entry(link.entry)
        return generator, f"{weight}, {entry}, {emit_family(generator, template, link.fields)}"

    if rows.y is not None and _has_fixed_statistics(template, link):
        groups = group_rows(
            emit_group_formula(rows.rows)[0].columns, len(rows.rows), len(rows.rows) / 2
        )
        if groups is not None:
            row_evidence = build_row_evidence(fixed_weight, groups)
            sums = np.zeros((groups.max() + 1, compute_packed_size(row_evidence.zero_statistics)))
            run_function(
                RowEvidence.add, row_evidence, values, sums, operation_count=row_evidence.count
            )
            generator, code = emit_group_formula(rows.rows[np.unique(groups, return_index=True)[1]])
            return SummedEvidence(generator.build_formula(code), sums, row_evidence.zero_statistics)
    return build_row_evidence(link.weight, link.entry)


def _emit_cells(generator: CodeGenerator, template: Any, link: Link) -> list[str]:
    known_parameters = list(inspect.signature(template.log_likelihood).parameters.values())[2:]
    y = link.cells["y"]
    is_child_row = y.shape == link.child.shape or not link.child.support.is_vector
    return [
        generator.emit_argument(y, link.child.support if is_child_row else template.support),
        *(
            generator.emit_argument(
                link.cells.get(x.name, x.default), template.known.get(x.name, REAL)
            )
            for x in known_parameters
        ),
    ]


def _has_fixed_statistics(template: Any, link: Link) -> bool:
    names = find_read_fields(type(template), "statistics") & link.fields.keys()
    read_nodes = [*link.cells.values(), *(link.fields[name] for name in names)]
    per_group = [link.weight, *link.fields.values()]
    return all(node.unknowns <= {link.y} for node in read_nodes) and not any(
        link.y in node.unknowns for node in per_group
    )
