"""Large models: work is linear in their size, and nothing recurses over their depth."""

import cProfile
import pickle
import pstats

import cloudpickle
import numpy as np
import pytest

import gibbskit as gk
from gibbskit.expressions import elementwise
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.long_sums import count_operations
from gibbskit.testing.short_chains import copy_with_few_rows
from tests.large_models import BUILDERS, build_normal_chain, build_sum
from tests.monte_carlo import assert_mean
from tests.sampling.runs import IGNORE_CONVERGENCE_WARNINGS


def count_calls(function, *arguments):
    with cProfile.Profile() as profile:
        function(*arguments)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", BUILDERS)
def test_building_and_planning_make_linearly_many_calls(name):
    def explain(size):
        BUILDERS[name](size).explain()

    explain(210)  # Loads the plugins, and compiles the analysis of a sparse factor.
    assert count_calls(explain, 420) < 2.3 * count_calls(explain, 210)


def test_scalars_of_one_sum_share_its_factor():
    state = build_sum(210, gk.Poisson, row_count=5).chain(rng=1).start().state
    first, last = (state.build_conditional([state.graph.named[x]]) for x in ("b0", "b209"))
    factors = [x.likelihood.subroutine.call.arguments[0] for x in (first, last)]
    assert factors[0] is factors[1]


@pytest.mark.parametrize("shape", [(), (4,), (2, 4)])
def test_long_sum_code_matches_evaluation(shape):
    rng = np.random.default_rng(0)
    a, b = gk.Normal("a", mean=0, sd=1), gk.Normal("b", mean=0, sd=1, size=5)
    total = gk.exp(a) * b[0] + rng.normal(size=shape)
    for j in range(100):
        total = 0.99 * total - b[rng.integers(5, size=shape)] / rng.uniform(1, 2, shape)
        total = j - total + a * rng.normal(size=shape)
        if j == 50:
            total = total + gk.Deterministic("d", np.tanh(b[1]) - total / 3).reshape(shape)
    graph = gk.Model(gk.Normal("y", mean=total, sd=1, observed=np.zeros(shape))).graph
    values = {"a": rng.normal(size=1), "b": rng.normal(size=5)}
    rows = np.arange(total.size)[::-1]
    generator = CodeGenerator(graph, rows)
    formula = generator.build_formula(generator.emit_entry(total))
    actual = [formula.evaluate_at(graph.flatten(values), i) for i in range(len(rows))]
    np.testing.assert_allclose(actual, total.evaluate(values)[rows])
    assert count_operations(total) < 20


def test_long_sum_of_group_effects_has_the_exact_posterior():
    """Each effect's conditional visits only the rows that depend on it in the flattened sum."""
    rng = np.random.default_rng(0)
    group, x, y = rng.integers(3, size=12), rng.normal(size=(70, 12)) / 8, rng.normal(size=12)
    effect, b = gk.Normal("effect", mean=0, sd=1, size=3), gk.Normal("b", mean=0, sd=1, size=70)
    mean = sum((b[j] * x[j] for j in range(70)), effect[group])
    model = gk.Model(gk.Normal("y", mean=mean, sd=1, observed=y))
    fit = model.sample(kernels=[gk.kernels.Slice(effect)], rng=1)
    design = np.hstack([np.eye(3)[group], x.T])
    covariance = np.linalg.inv(np.eye(73) + design.T @ design)
    draws = np.concatenate([fit["effect"], fit["b"]], axis=-1)
    for j in range(5):
        assert_mean(draws[..., j], covariance[j] @ design.T @ y, sd=np.sqrt(covariance[j, j]))


@pytest.mark.slow
def test_chain_with_shared_precision_keeps_the_joint_distribution():
    """Rows are stacked by their sd, whether their offsets are constant or random."""
    precision, drift = gk.Gamma("precision", shape=4, rate=2), gk.Uniform("drift", low=0, high=1)
    nodes = [x := gk.Normal("x0", mean=1, sd=1)]
    for t in range(1, 5):
        x = gk.Normal(f"x{t}", mean=x + (drift if t % 2 else t), precision=precision)
        nodes.append(gk.Normal(f"y{t}", mean=x, sd=precision * (1 + t % 2), observed=0.0))
    gk.testing.check_sampler(gk.Model(*nodes))


def test_observed_chain_has_the_exact_posterior():
    length = 300
    fit = build_normal_chain(length, has_observations=True).sample(500, warmup=0, rng=1)
    differences = np.eye(length) - np.eye(length, k=-1)
    covariance = np.linalg.inv(differences.T @ differences + np.diag(np.arange(length) > 0))
    for t in 0, 150, 299:
        expected = covariance[t] @ np.sin(np.arange(length))
        assert_mean(fit[f"x{t}"], expected, sd=np.sqrt(covariance[t, t]))


@IGNORE_CONVERGENCE_WARNINGS
@pytest.mark.parametrize(
    "name",
    [
        name if name == "sum of entries, Bernoulli" else pytest.param(name, marks=pytest.mark.slow)
        for name in BUILDERS
    ],
)
def test_deep_model_is_sampled_pickled_copied_and_saved(name, tmp_path):
    model = BUILDERS[name](1100)  # Deeper than Python's recursion limit.
    fit = model.sample(1, warmup=0, chains=1, rng=1)
    job = pickle.loads(cloudpickle.dumps(model.chain(rng=1).job))
    assert list(job.graph.named) == list(model.graph.named)
    assert list(copy_with_few_rows(model, [])[0].graph.named) == list(model.graph.named)
    fit.save(tmp_path / "run.nc")
    np.testing.assert_array_equal(model.load(tmp_path / "run.nc").flat, fit.flat)


def test_too_many_nonlinear_terms_raise_before_compiling():
    b = gk.Normal("b", mean=0, sd=1, size=1100)
    model = gk.Model(gk.Normal("y", mean=sum(map(np.tanh, b)), sd=1, observed=[0.0]))
    with pytest.raises(ValueError, match=r"mean of Normal 'y' has 2,201 operations.*matrix @"):
        model.sample()


def test_too_many_variables_in_one_expression_raise(monkeypatch):
    monkeypatch.setattr(elementwise, "MAX_VARIABLE_COUNT", 10)
    with pytest.raises(ValueError, match=r"at most 10 unknown variables.*matrix @"):
        build_sum(12, gk.Normal)
