"""Tests that the forms of a variable's density agree, and keep their semantics when compiled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbskit.compiler import generate_object, named, run_function
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.constant import Constant
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.variable_case import VariableCase
from gibbskit.variables.factors import emit_log_density
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

POINT_COUNT = 50


def kernels_agree(case: VariableCase) -> None:
    """Terms that a kernel omits must depend on no continuous parameter."""
    variable, draws = case.variable, case.pilot_draws[:POINT_COUNT]
    declared_by: Any = variable.distribution.declared_by
    if declared_by is not None and declared_by.log_density is not Variable.log_density:
        declared = [declared_by.log_density(y, **case.parameters) for y in draws]
        message = "build_kernel plus build_base_measure should equal log_density"
        _require_close(case.compute_log_density(draws), declared, draws, message)
    omitted = _compute_omitted_terms(case, variable)
    for key, changed in _perturb_parameters(variable):
        changed_omitted = _compute_omitted_terms(case, changed)
        is_possible = np.isfinite(changed_omitted)
        message = f"the terms that log_kernel or build_kernel omits should not depend on {key}"
        _require_close(np.where(is_possible, changed_omitted, omitted), omitted, draws, message)
    is_transformed = variable.correction is not None or variable.support.is_simplex
    if variable.distribution.takes_logs and is_transformed:
        logs = np.log(np.where(draws == 0, 1, draws))  # Structural zeros are not coordinates.
        log_jacobian = logs.reshape(len(draws), -1).sum(axis=1)
        if variable.support.high == 1 and not variable.event_shape:
            log_jacobian += np.log1p(-draws)
        message = "build_base_measure should be minus the log Jacobian of log y or logit y"
        _require_close(omitted, -log_jacobian, draws, message)


def _compute_omitted_terms(case: VariableCase, variable: Variable) -> np.ndarray:
    values = {variable.name: case.pilot_states[:POINT_COUNT]}
    kernel = variable.build_log_density(variable, omit_data_terms=True).evaluate(values)
    return (variable.evaluate_log_density(values) - kernel)[:, case.row]


def _perturb_parameters(variable: Variable) -> Iterator[tuple[str, Variable]]:
    """Copies of `variable`, each with other valid values of one continuous parameter."""
    for key, node in variable.arguments.items():
        support, values = variable.parameters[key], node.evaluate({}).reshape(node.shape)
        candidates = [0.9 * values, values + 0.1]
        if support.is_simplex:
            candidates = [0.9 * values + 0.1 / values.shape[-1]]
        for candidate in [] if support.integer else candidates:
            arguments = {**variable.arguments, key: Constant.from_array(np.asarray(candidate))}
            if np.all(support.contains(candidate)):
                operands = list(arguments.values())
                yield key, variable.resize(variable.name, operands, variable.batch_shape)


def compiled_agrees(case: VariableCase) -> None:
    variable, distribution = case.variable, case.variable.distribution
    graph, states = Graph([variable]), case.pilot_states[:POINT_COUNT]
    generator = CodeGenerator(graph, np.array([case.row]))
    code = emit_log_density(generator, variable, None, [variable], normalized=True)
    fields = {
        "formula": generator.build_formula(code),
        "states": np.array([graph.flatten({variable.name: state}) for state in states]),
        "draws": np.ascontiguousarray(case.select_row(states)),
        "parameters": named(**case.parameters),
    }
    keywords = "".join(f", {key}=self.parameters.{key}" for key in case.parameters)
    calls, functions = {"the log density": "self.formula.evaluate_at(self.states[i], 0)"}, {}
    if distribution.sample is not None:  # Otherwise its draws are never compiled.
        calls["sample"], functions["sample"] = f"sample(rng{keywords})", distribution.sample
    for j, ((name, _), function) in enumerate(case.get_tail_functions().items()):
        calls[name], functions[f"tail_{j}"] = f"tail_{j}(self.draws[i], self.parameters)", function
    lines = [f"        out[{j}, i] = {call}" for j, call in enumerate(calls.values())]
    header = ["def fill(self, out, rng):", "    for i in range(len(self.draws)):"]
    loop = generate_object("\n".join(header + lines), fields, functions)
    interpreted, compiled = results = np.zeros((2, len(calls), *fields["draws"].shape))
    for out, operation_count in zip(results, (0, np.inf), strict=True):
        run_function(
            type(loop).fill, loop, out, case.create_rng(3), operation_count=operation_count
        )
    # Results use the array form of the density, and kernels the generated code.
    interpreted[0].T[...] = case.compute_log_density(fields["draws"])
    for name, actual, expected in zip(calls, compiled, interpreted, strict=True):
        points = None if name == "sample" else fields["draws"]
        _require_close(actual, expected, points, f"{name} should be the same compiled as in Python")


def _require_close(actual: Any, expected: Any, points: np.ndarray | None, message: str) -> None:
    for position in map(tuple, np.argwhere(~np.isclose(actual, expected, rtol=1e-7, atol=1e-7))):
        first, second = np.asarray(actual)[position], np.asarray(expected)[position]
        location = "" if points is None else f" at {points[position[0]]}"
        raise PropertyError(f"{message}, but {first:.8g} is not {second:.8g}{location}.")
