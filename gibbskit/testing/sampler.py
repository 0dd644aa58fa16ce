"""`check_sampler`: Geweke's (2004) test of the joint distribution, and exact partitions."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbskit.expressions.entry_names import format_entry_names
from gibbskit.kernel import Kernel
from gibbskit.kernels.forward import Forward
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.model import Model
from gibbskit.sampling.plan import build_plan
from gibbskit.testing.checks import Check, PropertyError, run_checks
from gibbskit.testing.comparison import compare_distributions
from gibbskit.testing.enumeration import exact_partitions
from gibbskit.testing.short_chains import States, copy_with_few_rows, run_short_chains
from gibbskit.variables.graph import Graph

EXACT_DRAW_COUNT = 20_000
MAX_ENTRIES = 1_000


def check_sampler(model: Model, kernels: Iterable[Kernel] = (), *, rng: Any = 0) -> None:
    """Raise `AssertionError` unless `kernels`, with the defaults, preserve the posterior.

    - `keeps_the_joint_distribution`: sweeps that alternate with fresh draws of the data must leave
      the prior's joint distribution of parameters and data unchanged (Geweke 2004). A kernel must
      therefore read data from the state, and not from an array of its own.
    - `matches_exact_partitions`: for an observed mixture with fixed hyperparameters, the posterior
      over partitions of its first eight rows must be the enumerated one.

    The check is most powerful with a few rows, and needs priors whose draws do not overflow. It
    tests kernels as they are before warm-up. A correct sampler fails on about one seed in 100,000.
    """
    run_checks(sampler_checks(model, kernels, rng=rng))


def sampler_checks(model: Model, kernels: Iterable[Kernel] = (), *, rng: Any = 0) -> list[Check]:
    """The properties of `check_sampler`, each to be called, for `pytest.mark.parametrize`."""
    if not isinstance(model, Model):
        raise TypeError(f"check_sampler takes a Model, not {model!r}.")
    kernels = list(kernels) if isinstance(kernels, Iterable) else [kernels]
    model.explain(kernels)
    seed, tests = int(np.random.default_rng(rng).integers(2**62)), {}
    mixtures = [v for v in list_mixtures(model.graph) if v.is_observed]
    for mixture in mixtures:
        if mixture.parents and not mixture.has_scalar_rows:
            raise ValueError(f"check_sampler needs fixed hyperparameters in {mixture.title}.")
    if model.graph.unknowns or any(mixture.has_scalar_rows for mixture in mixtures):
        tests["keeps_the_joint_distribution"] = _check_joint_distribution
    if any(not mixture.parents for mixture in mixtures):
        tests["matches_exact_partitions"] = _check_exact_partitions
    subject = "+".join(type(kernel).__name__ for kernel in kernels) or "The default sampler"
    return [
        Check(subject, name, functools.partial(test, model, kernels, seed))
        for name, test in tests.items()
    ]


def _check_joint_distribution(model: Model, kernels: list[Kernel], seed: int) -> None:
    non_scalar_mixtures = {x for x in list_mixtures(model.graph) if not x.has_scalar_rows}
    observed_names = [
        x.name for x in model.graph.variables if x.is_observed and x not in non_scalar_mixtures
    ]
    model, kernels = copy_with_few_rows(model, kernels, unobserved=observed_names)
    graph, rng = model.graph, np.random.default_rng(seed)
    if graph.length > MAX_ENTRIES:
        raise ValueError(
            f"check_sampler needs a small model, but this has {graph.length} values, data "
            f"included. The limit is {MAX_ENTRIES}; the check is most powerful with few rows."
        )
    planned = build_plan(graph, kernels)
    # Data drawn last would agree with the parameters whatever the kernels had done.
    steps = sorted(
        planned.steps,
        key=lambda s: (
            not (
                isinstance(s.kernel, Forward)
                and s.kernel.get_targets(graph)[0].name in observed_names
            )
        ),
    )
    exact = _sample_joint(graph, rng)
    sampled = run_short_chains(graph, planned._replace(steps=steps), exact, seed)
    _compare_states(graph, exact, sampled)


def _sample_joint(graph: Graph, rng: Generator) -> States:
    values, labels = states = States({}, {})
    mixtures = {mixture.name: mixture for mixture in list_mixtures(graph)}
    for variable in graph.unknowns:
        name = variable.name
        if name in mixtures:
            labels[name], values[name] = mixtures[name].draw_from_prior(
                values, rng, EXACT_DRAW_COUNT
            )
        else:
            values[name] = variable.simulate(values, rng, (EXACT_DRAW_COUNT, variable.size))
    return states


def _check_exact_partitions(model: Model, kernels: list[Kernel], seed: int) -> None:
    model, kernels = copy_with_few_rows(model, kernels)
    exact, rng = States({}, {}), np.random.default_rng(seed)
    for mixture in list_mixtures(model.graph):
        if mixture.is_observed and not mixture.parents:
            labels, probabilities = exact_partitions(mixture)
            draws = rng.choice(labels, EXACT_DRAW_COUNT, p=probabilities)
            exact.labels[mixture.name] = draws[:, mixture.row_ordering.order]
    _compare_states(
        model.graph,
        exact,
        run_short_chains(model.graph, build_plan(model.graph, kernels), exact, seed),
    )


def _compare_states(graph: Graph, exact: States, sampled: States) -> None:
    reference, chains = (
        _compute_test_statistics(graph, exact),
        _compute_test_statistics(graph, sampled),
    )
    compare_distributions(reference, chains)
    for name, draws in sampled.values.items():
        if (draws == draws[:, :1]).all() and (draws != draws[:1]).mean() > 0.1:
            raise PropertyError(f"{name} never changed from its initial value.")


def _compute_test_statistics(graph: Graph, states: States) -> dict[str, np.ndarray]:
    """Test statistics of a state. A log density relates a variable to its parents."""
    statistics = {}
    for name, x in states.values.items():
        variable, size = graph.get_variable(name), x.shape[-1]
        entries = sorted({0, size // 2, size - 1})
        for j, entry_name in zip(entries, format_entry_names(variable, name, entries), strict=True):
            statistics[entry_name] = x[..., j]
        if size > 1 and not variable.support.is_vector:
            statistics[f"the sum of {name}"] = x.sum(-1)
            statistics[f"the range of {name}"] = np.ptp(x, axis=-1)
            statistics[f"the distance between the first two entries of {name}"] = np.abs(
                x[..., 0] - x[..., 1]
            )
        if variable.parents and name not in states.labels:
            statistics[f"the log density of {name}"] = variable.evaluate_log_density(
                states.values
            ).sum(-1)
    for name, labels in states.labels.items():
        order = graph.named[name].row_ordering.order  # type: ignore[attr-defined]
        statistics[f"the number of clusters in {name}"] = labels.max(-1) + 1
        for i, j in itertools.combinations(range(min(len(order), 8)), 2):
            pair = f"the probability that rows {order[i]} and {order[j]} of {name} share a cluster"
            statistics[pair] = labels[..., i] == labels[..., j]
    return statistics
