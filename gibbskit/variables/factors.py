"""Factors: one variable's term of the log density, as a function of the target variables.

Every factor has `prepare(values)`, to call whenever other variables have changed, and
`log_density(values, entry)`, which sums only the rows that depend on that entry of the target.
"""

from collections.abc import Collection
from typing import Any, Protocol

import attrs
import numpy as np
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.compiler import PassedByReference
from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.codegen import CodeGenerator, format_range_test
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log, build_log_complement
from gibbskit.support import EXTENDED_REAL, REAL, Support
from gibbskit.variables.continuous import Gamma, Normal
from gibbskit.variables.graph import Graph
from gibbskit.variables.observations import Observations
from gibbskit.variables.variable import Variable


class Factor(Protocol):
    def prepare(self, values: np.ndarray) -> float: ...

    def log_density(self, values: np.ndarray, entry: int) -> float: ...


@attrs.frozen(eq=False)
class RowSum(PassedByReference):
    """Rows `range(first[j], last[j])` of `formula` depend on entry j of the target."""

    formula: Any
    first: np.ndarray
    last: np.ndarray

    def prepare(self, values: np.ndarray) -> float:
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        return self.formula.sum_rows(values, self.first[entry], self.last[entry])


@attrs.frozen(eq=False)
class NormalScaleFactor(PassedByReference):
    """Normal rows in which only a scalar `sd` varies. `prepare` sums the squared residuals."""

    squared_residuals: RowSum
    sd: Any
    total_weight: float
    rms_residual: np.ndarray

    def prepare(self, values: np.ndarray) -> float:
        self.rms_residual[0] = np.sqrt(
            self.squared_residuals.log_density(values, 0) / self.total_weight
        )
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        return self.total_weight * densities.normal(
            self.rms_residual[0], 0.0, self.sd.evaluate_at(values, 0)
        )


@attrs.frozen(eq=False)
class GammaSufficientStatistics(PassedByReference):
    """Gamma rows with a scalar shape and rate. `prepare` computes the sufficient statistics."""

    row_formula: Any
    row_count: int
    parameter_formula: Any
    total_weight: float
    statistics: np.ndarray
    """The mean of log y, and the mean of y minus its geometric mean."""

    def prepare(self, values: np.ndarray) -> float:
        total = log_total = 0.0
        for i in range(self.row_count):
            weight, y, log_y = self.row_formula.evaluate_at(values, i)
            total, log_total = total + weight * y, log_total + weight * log_y
        mean, mean_log = total / self.total_weight, log_total / self.total_weight
        excess = mean - np.exp(mean_log)
        if excess < 1e-6 * mean:  # Nearly equal rows: catastrophic cancellation in `excess`.
            excess = 0.0
            for i in range(self.row_count):
                weight, _, log_y = self.row_formula.evaluate_at(values, i)
                excess += weight * (np.expm1(log_y - mean_log) - (log_y - mean_log))
            excess *= np.exp(mean_log) / self.total_weight
        self.statistics[0], self.statistics[1] = mean_log, excess
        return 0.0

    def log_density(self, values: np.ndarray, entry: int) -> float:
        shape, rate, log_rate = self.parameter_formula.evaluate_at(values, 0)
        mean_log, excess = self.statistics[0], self.statistics[1]
        if shape < 1e3:  # No cancellation yet, and this form has half the transcendental calls.
            log_product = mean_log + log_rate
            at_geometric_mean = shape * log_product - np.exp(log_product) - gammaln(shape)
        else:
            at_geometric_mean = densities.resolved_gamma_kernel(mean_log, shape, log_rate)
            rate *= np.minimum(densities.MAX_RESOLVED_SHAPE / shape, 1.0)
        return self.total_weight * (at_geometric_mean - rate * excess)


def build_factor(
    graph: Graph,
    variable: Variable,
    rows: Observations,
    targets: Collection[Variable],
    entry_count: int,
    unconstrained: bool = False,
) -> Factor:
    """The factor of `variable`. If `entry_count` is 1, entry 0 represents all of `targets`.
    Otherwise it is the number of rows, or of single entries, of the one target.

    If `unconstrained`, it is the density of the variable's log, logit or log ratios.
    """
    targets = frozenset(targets)
    # With one entry, the code depends only on which inputs vary, so that targets can share it.
    inputs = [variable, *variable.arguments.values(), *variable.build_limits()]
    varying = tuple(
        isinstance(x, Expression) and not targets.isdisjoint(x.unknowns) for x in inputs
    )
    key = (
        "factor",
        variable,
        rows,
        varying if entry_count == 1 else targets,
        entry_count,
        unconstrained,
    )
    if entry_count == 1 and variable not in targets and variable.has_distribution(Normal, Gamma):
        mean_or_shape, sd_or_rate = variable.arguments.values()
        total_weight = graph.get_or_build(("count", rows), lambda: float(rows.weights.sum()))
        if variable.has_distribution(Gamma) and not mean_or_shape.shape and not sd_or_rate.shape:
            row_formula, formula = graph.get_or_build(
                key, lambda: _build_gamma_formulas(graph, variable, rows)
            )
            return GammaSufficientStatistics(
                row_formula, len(rows.rows), formula, total_weight, np.zeros(2)
            )
        if (
            variable.has_distribution(Normal)
            and not sd_or_rate.shape
            and mean_or_shape.unknowns.isdisjoint(targets)
        ):
            squares, formula = graph.get_or_build(
                key, lambda: _build_normal_formulas(graph, variable, rows)
            )
            return NormalScaleFactor(squares, formula, total_weight, np.zeros(1))
    arguments = graph, variable, rows, targets, entry_count, unconstrained
    return graph.get_or_build(key, lambda: _build_row_sum(*arguments))


def _build_full_row_sum(formula: Any, row_count: int, entry_count: int = 1) -> RowSum:
    return RowSum(
        formula, np.zeros(entry_count, np.uint32), np.full(entry_count, row_count, np.uint32)
    )


def _emit_variable_value(generator: CodeGenerator, variable: Variable, rows: Observations) -> str:
    return (
        generator.emit_argument(variable, variable.support)
        if rows.y is None
        else generator.add_column(rows.y)
    )


def _build_normal_formulas(
    graph: Graph, variable: Variable, rows: Observations
) -> tuple[RowSum, Any]:
    generator = CodeGenerator(graph, rows.rows)
    sd_generator = CodeGenerator(graph, np.zeros(1, int))
    y = _emit_variable_value(generator, variable, rows)
    mean = generator.emit_entry(variable.arguments["mean"])
    squares = generator.build_row_sum(f"{generator.add_column(rows.weights)} * ({y} - {mean}) ** 2")
    return _build_full_row_sum(squares, len(rows.rows)), sd_generator.build_formula(
        sd_generator.emit_entry(variable.arguments["sd"])
    )


def _build_gamma_formulas(graph: Graph, variable: Variable, rows: Observations) -> tuple[Any, Any]:
    generator = CodeGenerator(graph, rows.rows)
    parameter_generator = CodeGenerator(graph, np.zeros(1, int))
    log_y = (
        generator.emit_entry(build_log(variable))
        if rows.y is None
        else generator.add_column(np.log(rows.y))
    )
    row_values = (
        generator.add_column(rows.weights),
        _emit_variable_value(generator, variable, rows),
        log_y,
    )
    shape, rate = variable.arguments.values()
    parameters = map(parameter_generator.emit_entry, [shape, rate, build_log(rate)])
    return generator.build_formula(", ".join(row_values)), parameter_generator.build_formula(
        ", ".join(parameters)
    )


def _build_row_sum(
    graph: Graph,
    variable: Variable,
    rows: Observations,
    targets: Collection[Variable],
    entry_count: int,
    unconstrained: bool,
) -> RowSum:
    def build_formula(rows: Observations) -> tuple[Any, CodeGenerator]:
        generator = CodeGenerator(graph, rows.rows)
        density = emit_log_density(
            generator, variable, rows.y, targets, unconstrained=unconstrained
        )
        return generator.build_row_sum(
            f"{generator.add_column(rows.weights)} * {density}"
        ), generator

    formula, generator = build_formula(rows)
    reads = [read for target in targets for read in generator.reads[target]]
    if entry_count == 1 or any(read is None for read in reads):
        return _build_full_row_sum(formula, len(rows.rows), entry_count)
    row_count = len(rows.rows)
    group_size = next(iter(targets)).size // entry_count
    keys = [read // group_size * row_count + np.arange(row_count) for read in reads]  # type: ignore[operator]
    pairs = np.sort(np.concatenate(keys))
    entry, row = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], row_count)
    formula, _ = build_formula(rows.take(row))
    bounds = np.searchsorted(entry, np.arange(entry_count + 1)).astype(np.uint32)
    return RowSum(formula, bounds[:-1], bounds[1:])


def emit_log_density(
    generator: CodeGenerator,
    variable: Variable,
    observed: np.ndarray | None,
    targets: Collection[Variable],
    *,
    normalized: bool = False,
    unconstrained: bool = False,
) -> str:
    """Code for the log density of one row of `variable`: -inf or NaN where `targets` are invalid.

    `observed` has a value for each of the generator's rows, or is None to read the state. Terms
    that depend on no target may be omitted unless `normalized`. For `unconstrained`, see
    `build_factor`.
    """

    def depends_on_targets(node: Any) -> bool:
        return isinstance(node, Expression) and not node.unknowns.isdisjoint(targets)

    y = variable if observed is None else _build_data(generator, variable, observed)
    tests, needs_data_terms = [], normalized
    for key, node in variable.arguments.items():
        support = variable.parameters[key]
        if (
            depends_on_targets(node)
            and support not in (REAL, EXTENDED_REAL)
            and variable.needs_range_check(key)
        ):
            tests.append(emit_range_test(generator, node, support, support.low, support.high))
        needs_data_terms |= depends_on_targets(node) and support.integer

    has_varying_range = depends_on_targets(variable) or any(
        map(depends_on_targets, variable.build_limits())
    )
    if unconstrained and variable.distribution.takes_logs:
        density = variable.build_log_density(y, omit_data_terms=True)
    else:
        omit_data_terms = not needs_data_terms and not has_varying_range
        density = variable.build_log_density(y, omit_data_terms=omit_data_terms)
        if unconstrained:
            density = density + _build_log_jacobian(variable)
    if has_varying_range:
        tests.append(emit_range_test(generator, y, variable.support, *variable.build_limits()))
    if not tests:
        return generator.emit_entry(density)
    return generator.emit_guarded_entry(density, " and ".join(tests), "-np.inf")


def _build_log_jacobian(variable: Variable) -> Expression:
    if variable.support.is_vector:
        return build_log(variable).sum(axis=-1)
    if variable.support.high == 1:
        return build_log(variable) + build_log_complement(variable)
    return build_log(variable)


def _build_data(generator: CodeGenerator, variable: Variable, observed: np.ndarray) -> Expression:
    """A node for `observed`. As a constant, terms such as log y are evaluated only once."""
    if variable.observed is not None and np.array_equal(
        variable.observed[generator.rows], observed
    ):
        filled = np.where(np.isnan(variable.observed), observed[:1].sum(), variable.observed)
        return Constant.from_array(filled.reshape(variable.shape))
    y = Placeholder(variable)
    generator.substitutions[y] = observed
    return y


def emit_range_test(
    generator: CodeGenerator, node: Expression, support: Support, low: Any, high: Any
) -> str:
    code = generator.emit_argument(node, support)
    if support.is_vector:
        bounds = ", ".join(generator.add_field(np.float64(x)) for x in (support.low, support.high))
        test = f"{generator.add_function(_is_vector_in_range)}({code}, {bounds}, {support.open})"
    else:
        limits = [
            generator.emit_entry(x) if isinstance(x, Expression) or np.isfinite(x) else None
            for x in (low, high)
        ]
        test = format_range_test(code, limits[0], limits[1], support)
    if support.row_rule is None or support.is_simplex:  # Kernels preserve a simplex's sum.
        return test
    return f"{test} and {generator.add_function(support.row_rule)}({code})"


def _is_vector_in_range(vector: np.ndarray, low: float, high: float, is_open: bool) -> bool:
    is_valid = True
    for entry in vector.ravel():
        is_valid &= low < entry < high if is_open else low <= entry <= high
    return is_valid
