"""A tape's value equals the conditional density, and its gradient matches finite differences."""

import math

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
from scipy import special

import gibbskit as gk
from gibbskit import builtin, densities
from gibbskit.compiler import log_vectorized, run_function
from gibbskit.expressions.calls import Placeholder
from gibbskit.expressions.operations import OPERATIONS, select
from gibbskit.gradients import rules, vector_math
from gibbskit.gradients.density import build_density_tape
from gibbskit.gradients.tape import build_tape
from gibbskit.sampling.start_values import sample_initial_values
from gibbskit.state import State

SETTINGS = hypothesis.settings(
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


def create_state(model, rng, imputed=()):
    values = sample_initial_values(model.graph, {}, rng)
    return State(values, np.zeros(2, int), model.graph, frozenset(imputed), 0, 1)


def compute_differences(function, x, step=1e-6):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]) / (2 * step)


@np.errstate(all="ignore")
def check_tape(state, variables, rng, unconstrained=True, spread=0.3):
    tape = build_density_tape(state, variables, unconstrained=unconstrained)
    conditional, values = state.build_conditional(variables), state.values
    tape.prepare(values)
    conditional.prepare(values)
    start, original = tape.start.copy(), values.copy()
    positions = np.concatenate(
        [state.graph.positions[x][x.free].reshape(-1, x.event_size).ravel() for x in variables]
    )

    def compute_entries(x):
        tape.write_point(x, values)
        return values[positions]

    compute_entries(start)
    np.testing.assert_allclose(values[positions], original[positions], rtol=1e-9, atol=1e-12)
    offsets, gradient = [], np.zeros(len(start))
    for x in start, *(start + spread * rng.normal(size=(2, len(start)))):
        value = tape.evaluate(x, gradient)
        assert tape.evaluate_value(x) == value
        # The entries lie in a fixed affine subspace, so this volume is the Jacobian, rescaled.
        jacobian = compute_differences(compute_entries, x)
        compute_entries(x)
        expected = conditional.log_density(values, 0)
        if expected == -np.inf:
            assert value == expected
            continue
        offsets.append(value - expected - np.log(np.linalg.svd(jacobian, compute_uv=False)).sum())
        assert offsets[-1] == pytest.approx(offsets[0], abs=1e-5 + 1e-10 * abs(value))
        np.testing.assert_allclose(
            gradient, compute_differences(tape.evaluate_value, x), 1e-4, 1e-5 + 1e-8 * abs(value)
        )
    assert offsets


def apply_operation(function, a, b):
    if function is select:
        return gk.where(a > b, np.sqrt(a - b), b)
    if function in (np.log, np.sqrt, np.log1p, np.power):
        a = 0.1 + a * a
    return function(*(a, b)[: function.nin])


MATRIX = np.random.default_rng(0).normal(size=(9, 9))
FORMS = {
    **{x.__name__: lambda a, b, k, x=x: apply_operation(x, a, b) + b for x in OPERATIONS},
    "powers": lambda a, b, k: a**2 + (1 + b**4) ** -0.5 + 2.0**a + gk.exp(a) ** b,
    "broadcast": lambda a, b, k: a * b[0] / (2 + b[1] ** 2) - a[2],
    "gather": lambda a, b, k: a[[0, 0, 1, 1, 1, 8, 8, 3, 3]] - 2 * b[::-1] + b[[4] * 9],
    "dot": lambda a, b, k: MATRIX @ a + MATRIX[:, :2] @ b[:2] + MATRIX[0] @ b,
    "long sum": lambda a, b, k: sum(MATRIX[j] * a[j] for j in range(9)) + b,
    "reductions": lambda a, b, k: a.mean() + b * a.reshape(3, 3).sum(axis=0)[[0, 1, 2] * 3],
    "softmax": lambda a, b, k: gk.softmax(a) + gk.softmax(b.reshape(3, 3), 0).reshape(9),
    "cumsum": lambda a, b, k: np.cumsum(a) + np.cumsum(b.reshape(3, 3), 0).reshape(9),
    "join": lambda a, b, k: np.concatenate([a[:3], [1.0, 2.0], gk.exp(b[:3]), [a[8]]]),
    "product": lambda a, b, k: (a.reshape(3, 3) @ b.reshape(3, 3).T @ MATRIX[:3, :3]).reshape(9),
    "inverse": lambda a, b, k: (
        np.linalg.inv(np.tanh(a).reshape(3, 3) + 4 * np.eye(3)).reshape(9) * b
    ),
    "lookup": lambda a, b, k: a[k] + b.reshape(3, 3)[k, [0, 1, 2] * 3] * k,
    "varying key": lambda a, b, k: a[b > 0],
    "fallback": lambda a, b, k: gk.log(1 - 0.5 * gk.expit(a + 30) - 0.5 * gk.expit(b + 30)),
}


def check_forms(names, seed):
    rng = np.random.default_rng(seed)
    a, b = (gk.Normal(name, mean=0, sd=1, size=9) for name in "ab")
    k, mean = gk.Categorical("k", probabilities=[0.3, 0.3, 0.4], size=9), a
    for name in names:
        mean = FORMS[name](np.tanh(mean) if mean is not a else a, b, k)
    state = create_state(gk.Model(gk.Normal("y", mean=mean, sd=2, observed=MATRIX[1]), b), rng)
    check_tape(state, [a, b], rng)
    check_tape(state, [b], rng)


@pytest.mark.parametrize("name", FORMS)
def test_each_operation(interpreted, name):
    check_forms([name], 0)


@hypothesis.settings(SETTINGS, max_examples=15)
@hypothesis.given(
    st.lists(st.sampled_from(list(FORMS)), min_size=2, max_size=3), st.integers(0, 99)
)
def test_compositions_of_operations(interpreted, names, seed):
    check_forms(names, seed)


def test_a_wrong_derivative_is_detected(interpreted, monkeypatch):
    monkeypatch.setitem(rules.PARTIALS, np.sin, lambda y, x: (1.001 * np.cos(x),))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_forms(["sin"], 0)


def create_parameter(key, support):
    """An unknown value in `support`, or a constant for an integer."""
    if support.integer:
        return 3
    if support.is_simplex:
        return gk.Dirichlet(key, concentration=[2.0, 0.8, 3.0])
    if support.is_matrix:
        return gk.Wishart(key, df=20, scale=np.eye(3) / 20)
    size = 3 if support.is_vector else None
    if support.high == 1:
        return gk.Beta(key, a=3, b=4, size=size)
    if support.low >= 0:
        return {"df": 3}.get(key, support.low) + gk.Gamma(key, shape=6, rate=4, size=size)
    return gk.Normal(key, mean={"low": -4, "high": 4}.get(key, 0), sd=0.3, size=size)


DISTRIBUTIONS = [
    cls
    for cls in builtin.gibbskit_variables()
    if not all(support.integer for support in cls.parameters.values())
    and cls
    not in (
        gk.Mixture,
        gk.GaussianRandomWalk,
        gk.Autoregressive,
        gk.MarkovChain,
        gk.ConditionalAutoregressive,
    )
]


@pytest.mark.parametrize("cls", DISTRIBUTIONS)
@hypothesis.settings(SETTINGS, max_examples=2)
@hypothesis.given(seed=st.integers(0, 99))
def test_each_distribution(interpreted, cls, seed):
    rng = np.random.default_rng(seed)
    parameters = {key: create_parameter(key, x) for key, x in cls.parameters.items()}
    latent = cls("latent", **parameters, size=None if cls.support.is_vector else 2)
    prior_state = create_state(gk.Model(latent), rng)
    data = prior_state.values[prior_state.graph.spans[latent]].reshape(latent.shape)
    repeated = np.concatenate([data] * 4) if not cls.support.is_vector else data
    model = gk.Model(latent, cls("y", **parameters, observed=repeated))
    state = create_state(model, rng)
    check_tape(state, [x for x in model.graph.unknowns if not x.support.integer], rng)


MODIFIED = {
    "truncated": lambda m, s: gk.Normal("y", mean=m, sd=s, truncate=(m - 1, None), size=2),
    "truncated above": lambda m, s: gk.Normal("y", mean=m, sd=s, truncate=(None, [1, np.inf])),
    "truncated gamma": lambda m, s: gk.Gamma("y", shape=s, rate=1, truncate=(0, 2)),
    "ordered": lambda m, s: gk.Normal("y", mean=m, sd=s, size=(2, 3), ordered=True),
    "ordered positive": lambda m, s: gk.LogNormal("y", mean_log=m, sd_log=s, size=3, ordered=True),
    "inflated": lambda m, s: gk.Poisson("y", rate=s, zero_inflation=gk.expit(m), observed=[0, 2]),
    "hurdle": lambda m, s: gk.Poisson("y", rate=s, hurdle=gk.expit(m), observed=[0, 2]),
    "censored": lambda m, s: gk.Normal(
        "y", mean=m, sd=s, observed=gk.Censored(low=[0, 1, 2], high=[0, 2, np.inf])
    ),
    "precision": lambda m, s: gk.MultivariateNormal(
        "y", mean=m, precision=s * gk.LKJ("r", dimension=2, concentration=2), size=3
    ),
    "random walk": lambda m, s: gk.GaussianRandomWalk(
        "y", sd=s, initial_mean=m, initial_sd=1, order=2, size=5
    ),
    "autoregressive": lambda m, s: gk.Autoregressive(
        "y", mean=m, coefficients=[np.tanh(m) / 2, 0.2], sd=s, size=6
    ),
    "spatial": lambda m, s: gk.ConditionalAutoregressive(
        "y", adjacency=1 - np.eye(3), sd=s, observed=[-1, 0.4, 0.6]
    ),
    "chain": lambda m, s: gk.MarkovChain(
        "y",
        transition=gk.Dirichlet("t", concentration=s, size=(2, 2)),
        initial=[0.5, 0.5],
        observed=[0, 1, 1, 0],
    ),
    "structural zeros": lambda m, s: gk.Categorical(
        "y", probabilities=gk.Dirichlet("w", concentration=s * np.tri(3)), observed=[0, 1, 1]
    ),
    "potential": lambda m, s: gk.Potential("y", -abs(m * s)),
}


@pytest.mark.parametrize("name", MODIFIED)
def test_modified_distributions(interpreted, name):
    model = gk.Model(MODIFIED[name](gk.Normal("m", mean=0, sd=1), gk.Gamma("s", shape=5, rate=5)))
    rng = np.random.default_rng(0)
    check_tape(create_state(model, rng), model.graph.unknowns, rng)


class Branching(gk.Variable):
    """A density that cannot be traced."""

    parameters = {"location": gk.support.REAL, "width": gk.support.POSITIVE}  # noqa: RUF012

    @staticmethod
    def log_density(y, location, width):
        z = (y - location) / width
        for _ in range(int(abs(z) > 1e9)):
            z = 1e9
        return (-z * z / 2 if z < 0 else -z * z) - np.log(width)

    @staticmethod
    def sample(rng, location, width):
        return rng.normal(location, width)


class Traceable(Branching):
    @staticmethod
    def log_density(y, location, width):
        if y < location:
            return float(-math.log1p(max(location - y, 0.1) / width))
        return math.lgamma(y + 3) - width * y * y if y > 0.2 else -abs(y)


def test_branches_and_math_functions_are_traced(interpreted):
    location, width = gk.Normal("m", mean=0, sd=1), gk.Gamma("s", shape=5, rate=5)
    model = gk.Model(Traceable("y", location=location, width=width, observed=MATRIX[3]))
    state = create_state(model, rng := np.random.default_rng(0))
    check_tape(state, [location, width], rng)
    steps = build_density_tape(state, [location, width]).evaluation.calls
    assert not any(hasattr(call.arguments[0], "perturbed") for call in steps)


@pytest.mark.parametrize(
    ("function", "reference", "low", "high", "tolerances"),
    [
        (vector_math.compute_exp, np.exp, -300, 2.8, (2e-15, 0)),
        (vector_math.compute_expm1, np.expm1, -300, 2.8, (1e-14, 0)),
        (lambda x: log_vectorized(x), np.log, -320, 308, (1e-15, 0)),
        (vector_math.compute_log1p, np.log1p, -300, 308, (1e-15, 0)),
        (vector_math.compute_unit_log1p, np.log1p, -300, 0, (1e-15, 0)),
        (vector_math.compute_log_gamma, special.gammaln, -300, 300, (2e-15, 2e-14)),
        (vector_math.compute_digamma, special.psi, -300, 300, (1e-10, 1e-10)),
    ],
)
def test_vectorized_functions_are_accurate(function, reference, low, high, tolerances):
    def fill(function, x, out):
        for i in range(len(x)):
            out[i] = function(x[i])

    x = np.r_[np.logspace(low, high, 2000), np.logspace(-2, min(high, 2), 2000)]
    run_function(fill, function, x, out := np.empty(len(x)))
    np.testing.assert_allclose(out, reference(x), *tolerances)


@np.errstate(all="ignore")
def test_the_exponential_covers_the_range_of_floats():
    x = np.array([-np.inf, -1e4, -740, -705, 705, 710, np.inf, np.nan])
    np.testing.assert_allclose([vector_math.compute_exp(y) for y in x], np.exp(x), 1e-14, 1e-323)


def build_mixed_model():
    rng = np.random.default_rng(1)
    group, covariates = rng.integers(0, 3, 60), rng.normal(size=(60, 5))
    sd, tiny = gk.HalfCauchy("sd", scale=1), gk.Gamma("tiny", shape=0.05, rate=1)
    beta, effect = (
        gk.Normal("beta", mean=0, sd=1, size=5),
        Branching("e", location=0, width=sd, size=3),
    )
    weights, share = (
        gk.Dirichlet("w", concentration=0.5, size=(2, 3)),
        gk.Beta("share", a=0.5, b=0.5),
    )
    eta, bound = covariates @ beta + effect[group], gk.Uniform("bound", low=-sd, high=2 * sd)
    partial = gk.Gamma("partial", shape=2, rate=sd, observed=[1.0, np.nan, 2.0])
    return gk.Model(
        gk.Bernoulli("binary", probability=gk.expit(eta), observed=group > 0),
        gk.Poisson("count", rate=gk.exp(eta) + tiny + partial[group], observed=group),
        gk.Binomial("trials", trials=3, probability=share * gk.ndtr(bound), observed=group),
        gk.Categorical("choice", probabilities=weights[group % 2], observed=group),
        gk.Normal("pooled", mean=effect[group], sd=sd, observed=covariates[:, 0]),
    )


@pytest.mark.parametrize("seed", range(3))
def test_pooled_rows_limits_corrections_and_missing_values(interpreted, seed):
    model, rng = build_mixed_model(), np.random.default_rng(seed)
    check_tape(create_state(model, rng), model.graph.unknowns, rng)
    block = [model.graph.find(name) for name in ("sd", "beta")]
    check_tape(create_state(model, rng), block, rng, unconstrained=False, spread=1)


@pytest.mark.slow
def test_compiled_tapes():
    model, rng = build_mixed_model(), np.random.default_rng(0)
    check_tape(create_state(model, rng), model.graph.unknowns, rng)
    check_forms(["lookup", "cumsum", "fallback"], 0)


def test_values_that_round_to_a_limit_are_stored_exactly(interpreted):
    variables = [
        gk.Gamma("rate", shape=1e-3, rate=1),
        gk.Beta("share", a=1e-3, b=1e-3, size=2),
        gk.Dirichlet("weights", concentration=[1e-3] * 3),
    ]
    state = create_state(gk.Model(*variables), np.random.default_rng(0))
    tape, x = build_density_tape(state, variables), np.array([-2e3, -900, 900, 1500, -800])
    tape.prepare(state.values)
    tape.write_point(x, state.values)
    tape.prepare(state.values)
    np.testing.assert_allclose(tape.start, x)
    conditional = state.build_conditional(variables, unconstrained=variables)
    assert tape.evaluate_value(x) == pytest.approx(conditional.log_density(state.values, 0))


def test_substitution_gives_the_gradient_in_a_predictor(interpreted):
    beta, y = gk.Normal("beta", mean=0, sd=1, size=9), 1.0 * (MATRIX[0] > 0)
    predictor = MATRIX @ beta
    child = gk.Bernoulli("y", probability=gk.expit(predictor), observed=y)
    state, eta = create_state(gk.Model(child), np.random.default_rng(0)), Placeholder(predictor)
    terms = [(child.build_log_density(child), np.ones(9))]
    for tape in (
        build_tape(state, [eta], terms, substitutions={predictor: eta}),
        build_density_tape(state, [], factors=[child], substitutions={predictor: eta}),
    ):
        tape.prepare(state.values)
        value = tape.evaluate(MATRIX[2], gradient := np.zeros(9))
        assert value == pytest.approx(densities.log_expit((2 * y - 1) * MATRIX[2]).sum())
        np.testing.assert_allclose(gradient, y - special.expit(MATRIX[2]))


def test_a_tape_without_a_gradient_has_the_same_value(interpreted):
    model = build_mixed_model()
    state, values = create_state(model, np.random.default_rng(0)), []
    for with_gradient in True, False:
        tape = build_density_tape(state, model.graph.unknowns, with_gradient=with_gradient)
        tape.prepare(state.values)
        values.append(tape.evaluate_value(tape.start))
    assert values[0] == pytest.approx(values[1])
