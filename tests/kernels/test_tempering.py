"""Parallel tempering gives separate modes their exact weights, and is selected by structure."""

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.compiler import Call
from gibbskit.kernels import tempering
from gibbskit.kernels.tempering import REPLICA_COUNT, Tempering
from gibbskit.sampling.plan import Plan, Step
from gibbskit.sampling.run import Run
from tests.benchmarks.workloads import POSTERIORS
from tests.monte_carlo import assert_mean

PROBABILITIES = np.array([0.03, 0.5])
STATES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
LOG_PRIORS = stats.bernoulli.logpmf(STATES, PROBABILITIES).sum(axis=1)


def build_parity_model(y=0.0, sd=0.05):
    """The data says that two indicators agree, so neither can change alone."""
    z = gk.Bernoulli("z", probability=PROBABILITIES)
    return gk.Model(gk.Normal("y", mean=z[0] - z[1], sd=sd, observed=[y]))


def compute_state_probabilities(beta, y, sd):
    log_likelihoods = stats.norm.logpdf(y, STATES[:, 0] - STATES[:, 1], sd)
    return special.softmax(LOG_PRIORS + beta * log_likelihoods)


def start_tempering(model, seed, warmup):
    plan = Plan([Step(Tempering((model.graph.named["z"],)))], frozenset())
    return Run(model.graph, plan, np.random.SeedSequence(seed), warmup, init={})


def test_indicators_that_change_together_have_exact_weights():
    draws = build_parity_model().sample(rng=1)["z"]
    assert (draws[..., 0] == draws[..., 1]).all()
    assert_mean(draws[..., 0], 0.03)


def test_each_replica_follows_its_tempered_posterior_with_fixed_betas():
    model, indicators = build_parity_model(0.2, 0.3), []
    run = start_tempering(model, 1, warmup=200)
    run.advance(200, range(0), {})
    arrays = run.state.arrays
    betas = arrays["z replica betas"][: arrays["z replica counters"][REPLICA_COUNT]].copy()
    for _ in range(20_000):
        run.calls[0]()
        indicators.append(arrays["z replicas"][: len(betas)].copy())
    assert (betas[0], betas[-1]) == (1, 0)
    np.testing.assert_array_equal(arrays["z replica betas"][: len(betas)], betas)
    for k, beta in enumerate(betas):
        for j, expected in enumerate(compute_state_probabilities(beta, 0.2, 0.3) @ STATES):
            assert_mean(np.array(indicators)[:, k, j].reshape(4, -1), expected)


def measure_joint_distribution_error(kernel_class, trial_count=4000):
    """Geweke's test, in standard errors. Replicas are part of the state that it must preserve.

    Each trial draws z and y from the model and the replicas given y, and then makes four scans.
    """
    rng, outcomes, changes = np.random.default_rng(1), np.array([0.0, 1.0]), []
    runs = []
    for y in outcomes:
        z = gk.Bernoulli("z", probability=PROBABILITIES)
        probability = 0.95 - 0.9 * z[1] * (1 - z[0])
        model = gk.Model(gk.Bernoulli("y", probability=probability, observed=[y]))
        state = start_tempering(model, 0, warmup=0).state
        kernel = kernel_class((z,)).bind(state)
        kernel.workspace.counters[:2] = 1, 3
        kernel.workspace.betas[:3] = 1, 0.3, 0
        runs.append((state, kernel.workspace, Call(kernel_class.step, kernel, state, rng)))
    successes = 0.95 - 0.9 * STATES[:, 1] * (1 - STATES[:, 0])
    for _ in range(trial_count):
        initial = rng.choice(4, p=np.exp(LOG_PRIORS))
        y = int(rng.random() < successes[initial])
        (state, workspace, scan), likelihoods = runs[y], successes if y else 1 - successes
        state.values[:2] = STATES[initial]
        for k in (1, 2):
            weights = np.exp(LOG_PRIORS) * likelihoods ** workspace.betas[k]
            workspace.replicas[k] = STATES[rng.choice(4, p=weights / weights.sum())]
        for _ in range(4):
            scan()
        changes.append((state.values[1] - STATES[initial, 1]) * (2 * y - 1))
    return abs(np.mean(changes)) / stats.sem(changes)


class AlwaysSwap(Tempering):
    def _swap_replicas(self, count, parity, rng):
        replicas = self.workspace.replicas
        for j in range(replicas.shape[1]):
            replicas[0, j], replicas[1, j] = replicas[1, j], replicas[0, j]


@pytest.mark.slow
def test_scans_keep_the_joint_distribution():
    assert measure_joint_distribution_error(Tempering) < 4
    assert measure_joint_distribution_error(AlwaysSwap) > 4


@pytest.mark.slow
def test_invalid_prior_draws_zero_likelihoods_and_missing_rows_keep_the_posterior():
    scale = gk.Uniform("scale", low=-1, high=2)  # A negative sd has zero density.
    x = gk.Normal("x", mean=0, sd=scale)
    y = gk.Bernoulli("y", probability=gk.where(np.abs(x) > 1, 0.5, 0), observed=[1, np.nan])
    assert "Tempering" in gk.Model(y).explain()
    fit, grid = gk.Model(y).sample(rng=1), np.linspace(1e-4, 2, 20_001)
    assert_mean(fit[scale], np.average(grid, weights=stats.norm.sf(1 / grid)))
    assert_mean(fit[x] > 0, 0.5)


def test_replicas_are_restored_with_the_chain():
    run = start_tempering(build_parity_model(), 1, warmup=100)
    run.advance(tempering.FIRST_ADAPTATION_SCAN + 5, range(0), {})
    restored = Run(
        run.graph, run.plan, np.random.SeedSequence(2), 100, init={}, snapshot=run.take_snapshot()
    )
    first, second = (x.advance(300, range(101, 301), {})[0].values for x in (run, restored))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("name", POSTERIORS)
def test_benchmark_models_are_not_tempered(name):
    workload = POSTERIORS[name]
    assert "Tempering" not in workload.model(**workload.data()).explain()


@pytest.mark.parametrize(
    ("build_mean", "is_selected"),
    [
        (lambda a, b: a + 2 * b, False),
        (lambda a, b: a * gk.exp(b), False),
        (lambda a, b: a * b, True),
        (lambda a, b: (a + b) ** 2, True),
        (lambda a, b: gk.where(a > 0, b, 1), True),
        (lambda a, b: a * gk.Bernoulli("z", probability=0.5), True),
        (lambda a, b: gk.Bernoulli("z", probability=0.5, size=40).sum(), False),
        (lambda a, b: gk.Beta("p", a=0.01, b=0.01), True),
    ],
)
def test_rule_selects_small_models_that_can_have_separate_modes(build_mean, is_selected):
    a, b = (gk.Normal(name, mean=0, sd=1) for name in "ab")
    model = gk.Model(gk.Normal("y", mean=build_mean(a, b), sd=1, observed=[1.0, 2.0]))
    assert ("Tempering" in model.explain()) == is_selected


def test_named_kernel_replaces_tempering():
    assert "Tempering" not in build_parity_model().explain([gk.kernels.Enumerate("z")])
