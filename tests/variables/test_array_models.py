"""Models of matrices and batched vectors have the exact posterior, as their long forms do."""

from typing import ClassVar

import attrs
import numpy as np
import pytest
from scipy import special

import gibbskit as gk
from gibbskit.distributions.distribution import Distribution
from gibbskit.support import COUNT, PROBABILITY, REAL
from gibbskit.variables.factors import build_factor
from gibbskit.variables.observations import get_pooled_observations
from tests.large_models import build_item_response_model
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(0)
RESPONSES = np.where(RNG.random((12, 5)) < 0.1, np.nan, RNG.random((12, 5)) < 0.6)


def test_matrix_and_long_form_compile_to_one_class_and_give_equal_draws():
    matrix, long = (build_item_response_model(RESPONSES, x) for x in (True, False))
    assert matrix.explain() == long.explain()
    factors = []
    for graph in matrix.graph, long.graph:
        rows = get_pooled_observations(graph, graph.named["y"], True)
        factors.append(build_factor(graph, graph.named["y"], rows, [graph.named["ability"]], 12))
    assert type(factors[0].formula) is type(factors[1].formula)
    assert (factors[0].last - factors[0].first <= 5).all()
    np.testing.assert_array_equal(matrix.sample(rng=1).flat, long.sample(rng=1).flat)


def test_multivariate_regression_is_one_exact_block():
    x, y = RNG.normal(size=(8, 3)), RNG.normal(size=(8, 2))
    coefficients = gk.Normal("coefficients", mean=0, sd=1, size=(3, 2))
    model = gk.Model(gk.Normal("y", mean=x @ coefficients, sd=1, observed=y))
    assert "NormalBlock" in model.explain()
    draws, expected = (
        model.sample(rng=1)[coefficients],
        np.linalg.solve(x.T @ x + np.eye(3), x.T @ y),
    )
    assert draws.shape == (4, 1000, 3, 2)
    for cell in np.ndindex(3, 2):
        assert_mean(draws[:, :, *cell], expected[cell])


def test_broadcast_rates_stay_conjugate():
    counts, exposure = RNG.poisson(4, (3, 2, 4)), np.arange(1.0, 5)
    rate = gk.Gamma("rate", shape=[[1], [2], [3]], rate=1, size=(3, 2))
    model = gk.Model(gk.Poisson("y", rate=rate[..., None] * exposure, observed=counts))
    assert "PoissonGamma" in model.explain()
    draws = model.sample(rng=1)[rate]
    for i, j in np.ndindex(3, 2):
        assert_mean(draws[..., i, j], (i + 1 + counts[i, j].sum()) / 11)


@pytest.mark.parametrize("concentration", [0.3, 2.0])
def test_batch_of_dirichlet_rows(concentration):
    group, y = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 2, 2, 1])
    p = gk.Dirichlet("p", concentration=np.full(3, concentration), size=4)
    draws = gk.Model(gk.Categorical("y", probabilities=p[group], observed=y)).sample(2000, rng=1)[p]
    counts = np.full((4, 3), concentration)
    np.add.at(counts, (group, y), 1)
    for row in range(4):
        assert_mean(draws[..., row, 0], counts[row, 0] / counts[row].sum())


def test_softmax_regression_matches_quadrature():
    x, y = np.array([-1.0, 0.5, 2, 900]), np.array([0, 1, 2, 2])
    b = gk.Normal("b", mean=0, sd=1)
    probabilities = gk.softmax(x[:, None] * np.stack([0, b, 2 * b]))
    fit = gk.Model(gk.Categorical("y", probabilities=probabilities, observed=y)).sample(rng=1)
    grid = np.linspace(-6, 6, 120_001)
    logs = special.log_softmax(grid[:, None, None] * x[:, None] * [0, 1, 2], axis=-1)
    assert_mean(fit[b], special.softmax(logs[:, range(4), y].sum(1) - grid**2 / 2) @ grid)


def test_latent_classes_and_joint_rows_pass_the_geweke_test():
    table = gk.Dirichlet("table", concentration=np.full((2, 3), 2.0))
    state = gk.Categorical("state", probabilities=[0.4, 0.6], size=3)
    answer = gk.Categorical(
        "answer", probabilities=table[state][:, None], observed=np.zeros((3, 2))
    )
    proportions = gk.Dirichlet(
        "shares", concentration=1 + 5 * table, observed=np.full((2, 3), 1 / 3)
    )
    gk.testing.check_sampler(gk.Model(answer, proportions))


def test_inverse_and_probit_compile_and_pass_the_geweke_test():
    a = gk.Normal("a", mean=0, sd=0.5, size=(2, 2))
    logits = np.cumsum(np.linalg.inv(a @ a.T + np.eye(2)), axis=1) - np.logaddexp(a, 0)
    model = gk.Model(
        gk.Binomial("y", trials=9, probability=gk.ndtr(logits), observed=np.ones((2, 2)))
    )
    gk.testing.check_sampler(model)


class NormalMatrix(gk.Variable):
    parameters: ClassVar = {"mean": REAL.matrix()}
    support = REAL.matrix()

    @staticmethod
    def log_density(y, mean):
        return -((y - mean) ** 2).sum() / 2 - y.size * np.log(2 * np.pi) / 2

    @staticmethod
    def sample(rng, mean):
        return rng.normal(mean, 1.0)


def test_matrix_events():
    mean = np.arange(6.0).reshape(2, 3)
    x, leaf = NormalMatrix("x", mean=mean, size=2), NormalMatrix("leaf", mean=mean)
    assert (x.batch_shape, x.event_shape) == ((2,), (2, 3))
    fit = gk.Model(gk.Normal("y", mean=x[1].T, sd=1, observed=np.ones((3, 2))), leaf).sample(rng=1)
    assert_mean(fit[x][..., 0, 1, 2], 5)
    assert_mean(fit[x][..., 1, 1, 2], 3)
    assert_mean(fit[leaf][..., 1, 0], 3, sd=1)


@attrs.frozen
class DrawMatrix(gk.Kernel):
    variable: gk.Variable
    data: gk.Expression

    def step(self, state, rng):
        state[self.variable] = rng.normal(state[self.data] / 2, np.sqrt(0.5))


def test_kernel_reads_and_writes_matrices():
    x = gk.Normal("x", mean=0, sd=1, size=(2, 3))
    y = gk.Normal("y", mean=x.T, sd=1, observed=np.zeros((3, 2)))
    gk.testing.check_sampler(gk.Model(y), [DrawMatrix(x, y.T)])


class Thinned(Distribution):
    """Wraps a count distribution: with probability `dropout` the count is replaced by 0."""

    def __init__(self, base):
        self.base, self.support, self.vectorised = base, COUNT, True
        self.parameters = {**base.parameters, "dropout": PROBABILITY}
        self.sample = lambda rng, dropout, **rest: (
            base.sample(rng, **rest) * (rng.uniform(0 * dropout, 1) > dropout)
        )

    def build_log_density(self, y, arguments, *, omit_data_terms=False):
        dropout, rest = arguments["dropout"], {k: arguments[k] for k in self.base.parameters}
        return gk.log(
            dropout * (y == 0) + (1 - dropout) * gk.exp(self.base.build_log_density(y, rest))
        )


class ThinnedPoisson(gk.Poisson):
    def build_distribution(self):
        return Thinned(super().build_distribution())


def test_wrapped_distribution_is_sampled_and_not_matched_as_its_base():
    rate, grid = gk.Gamma("rate", shape=2, rate=1), np.linspace(1e-6, 30, 300_001)
    model = gk.Model(ThinnedPoisson("y", rate=rate, dropout=0.3, observed=[0, 0, 4]))
    assert "not conjugate" in model.explain()
    weights = grid**5 * np.exp(-2 * grid) * (0.3 + 0.7 * np.exp(-grid)) ** 2
    assert_mean(model.sample(rng=1)[rate], weights @ grid / weights.sum())
    assert_mean(model.sample_prior(4000, rng=1)["y"][:, 0].reshape(4, -1), 1.4)
