"""Tests that a family keeps its semantics when compiled, or matched to a model by conjugacy."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit.compiler import named, pack, run_function
from gibbskit.family_formulas import Conjugacy
from gibbskit.kernels import Conjugate
from gibbskit.model import Model
from gibbskit.support import Support
from gibbskit.testing import reference
from gibbskit.testing.cases import Case, sample_value
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.equality import flatten_fields, require_equal_families, require_equal_sums
from gibbskit.testing.sampler import sampler_checks
from gibbskit.variables.series import Series

_METHOD_NAMES = [
    "statistics, added or merged",
    "updated",
    "sample_parameters",
    "sample_data",
    "log_prior",
    "log_likelihood",
    "log_kernel",
    "log_evidence or log_normalizer",
    "log_predictive",
    "add_log_kernels",
]


def _call_each_method(family: Any, rows: Any, rng: Generator, out: np.ndarray) -> None:
    first, second = rows
    stats = family.added(family.statistics(*first), 2.0, *second)
    stats = family.merged(stats, family.statistics(*first), 1.0)
    pack(stats, out[0], 0)
    posterior = family.updated(stats)
    pack(posterior, out[1], 0)
    theta = posterior.sample_parameters(rng)
    pack(theta, out[2], 0)
    pack(named(y=1.0 * family.sample_data(theta, rng, *first[1:])), out[3], 0)
    out[4, 0] = family.log_prior(theta)
    out[5, 0] = family.log_likelihood(theta, *first)
    out[6, 0] = family.log_kernel(theta, *first)
    out[7, 0] = family.log_evidence(stats)
    out[8, 0] = posterior.log_predictive(posterior.predictive_constants(), *second)


def _score_block(family: Any, theta: Any, out: np.ndarray, block: Any) -> None:
    family.add_log_kernels(theta, out, *block)


def compiled_agrees(case: Case) -> None:
    family, rows = case.prior, (case.rows[0], case.rows[-1])
    items = family, case.theta, family.statistics(*rows[0]), named(y=rows[0][0])
    width, seed = (
        max(len(rows) + 4, *(flatten_fields(x).size for x in items)),
        case.rng.integers(2**62),
    )
    interpreted, compiled = results = np.zeros((2, len(_METHOD_NAMES), width + len(case.rows)))
    for out, operation_count in zip(results, (0, np.inf), strict=True):
        run_function(
            _call_each_method,
            family,
            rows,
            np.random.default_rng(seed),
            out,
            operation_count=operation_count,
        )
        if family.add_log_kernels is not None:
            scores = out[-1, : len(case.rows)]
            run_function(
                _score_block,
                family,
                case.theta,
                scores,
                case.block,
                operation_count=operation_count,
            )
    for method_name, a, b in zip(_METHOD_NAMES, compiled, interpreted, strict=True):
        if not (is_close := np.isclose(a, b, rtol=1e-7, atol=1e-9 * (1 + np.abs(b).max()))).all():
            j = is_close.argmin()
            raise PropertyError(
                f"{method_name} gives {a[j]:.8g} compiled, but {b[j]:.8g} as Python."
            )


def derived_methods_agree(family: Any, cases: dict[Any, Case]) -> None:
    """`posterior` and `log_marginal` on data in the public input format, for all parts."""
    table, known = dict[Any, Any](), dict[str, Any]()
    for key, case in cases.items():
        y, *columns = (np.array(column) for column in zip(*case.rows, strict=True))
        if labels := case.prior.support.categories:
            y = np.array(labels, object)[y.astype(int)]
        table.update(zip(key, y.T, strict=True) if isinstance(key, tuple) else [(key, y)])
        for name, column in zip(case.prior.known_defaults(), columns, strict=True):
            known[name] = column if key is None else {**known.get(name, {}), key: column}
    data = table[None] if None in table else pd.DataFrame(table)
    marginals = [reference.compute_log_marginal(case.prior, case.rows) for case in cases.values()]
    message = "log_marginal should follow from the family's densities"
    require_equal_sums([family.log_marginal(data, known=known)], marginals, message)
    for key, part in family.posterior(data, known=known).parts().items():
        expected = reference.compute_posterior(cases[key].prior, cases[key].rows)
        require_equal_families(
            part, expected, "posterior should follow from statistics and updated"
        )


def conjugate_to_is_right(family: Any, conjugacy: Conjugacy, seed: int) -> None:
    """The family must sample correctly from a model that `conjugacy` describes."""
    rng = np.random.default_rng(seed)
    prior = conjugacy.prior("theta", **_sample_arguments(conjugacy.prior, rng))
    arguments = _sample_arguments(conjugacy.likelihood, rng)
    value: Any = prior
    row_parameters = inspect.signature(conjugacy.row).parameters if conjugacy.row else {}
    shape = (3,) + (1,) * prior.support.event_rank
    if "scale" in row_parameters:
        value = value * np.reshape([0.3, 0.5, 0.7], shape)
    if "shift" in row_parameters:
        value = value + np.reshape([0.25, 0.1, 0.2], shape)
    if conjugacy.power != 1:
        value = np.linalg.inv(value) if prior.support.is_matrix else value ** (1 / conjugacy.power)
    if conjugacy.likelihood.parameters[conjugacy.parameter].event_rank > prior.support.event_rank:
        keywords: dict[str, Any] = {**prior.arguments, "size": 3}
        prior = value = conjugacy.prior("theta", **keywords)
    likelihood = conjugacy.likelihood
    if is_series := issubclass(likelihood, Series):
        arguments.pop("length", None)  # It follows from `size`.
    size = {"size": (2, 3) if is_series else 3}
    if likelihood.support.is_vector and likelihood.index_labels_event and not is_series:
        size = {}
    arguments |= {conjugacy.parameter: value, **size}
    y = Model(conjugacy.likelihood("y", **arguments)).sample_prior(1, rng=rng)["y"][0]
    model = Model(conjugacy.likelihood("y", **arguments, observed=y))
    try:
        for check in sampler_checks(model, [Conjugate(prior, family=type(family))], rng=rng):
            check.test()
    except PropertyError as error:
        raise PropertyError(f"{error}\nExample: {model!r}") from None


def _sample_arguments(variable: Any, rng: Generator) -> dict[str, Any]:
    values = {
        name: _sample_matrix(support, rng) if support.is_matrix else sample_value(support, rng)
        for name, support in variable.parameters.items()
    }
    if variable.support.is_matrix and "df" in values:
        values["df"] += 4
    if {"low", "high"} <= values.keys():
        values["high"] = values["low"] + abs(values["high"]) + 1
    return values


def _sample_matrix(support: Support, rng: Generator) -> np.ndarray:
    """A 3 × 3 positive definite matrix, or else one whose rows sum to 1."""
    entries = rng.uniform(0.2, 1, (3, 3))
    gram = entries @ entries.T + np.eye(3)
    return gram if support.contains(gram) else entries / entries.sum(axis=1, keepdims=True)
