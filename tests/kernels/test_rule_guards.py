"""Default rules leave alone the models for which their kernels would be wrong."""

import math
from typing import ClassVar

import numpy as np
import pytest

import gibbskit as gk
from gibbskit.gradients.density import build_density_tape
from gibbskit.sampling.start_values import sample_initial_values
from gibbskit.support import REAL

PAIRS = np.kron(np.eye(3), [[0, 1], [1, 0]])


class InheritedSampler(gk.Normal):
    log_density = staticmethod(lambda y, mean, sd: -abs(y - mean) / sd - np.log(2 * sd))


class Flat(gk.Variable):
    parameters: ClassVar = {"mean": REAL}
    log_density = staticmethod(lambda y, mean: 0.0)
    sample = staticmethod(lambda rng, mean: rng.normal(mean))


@pytest.mark.parametrize(
    ("prior", "is_tempered"),
    [
        (gk.Normal("a", mean=0, sd=1), True),
        (InheritedSampler("a", mean=0, sd=1), False),
        (Flat("a", mean=0), False),
        (gk.ConditionalAutoregressive("a", adjacency=PAIRS, sd=1)[0], False),
    ],
)
def test_tempering_needs_exact_draws_of_the_prior(prior, is_tempered):
    mean = prior + gk.Bernoulli("z", probability=0.5)
    model = gk.Model(gk.Normal("y", mean=mean, sd=1, observed=[1.0, 2.0]))
    assert ("Tempering" in model.explain()) == is_tempered


def test_slice_rejects_an_intrinsic_field():
    field = gk.ConditionalAutoregressive("field", adjacency=PAIRS, sd=1)
    with pytest.raises(ValueError, match="sums of ConditionalAutoregressive 'field'"):
        gk.Model(field).sample(kernels=[gk.kernels.Slice(field)])


def test_a_scale_that_a_member_bounds_does_not_move_with_the_block():
    mean = gk.Normal("mean", mean=0, sd=1)
    sd = gk.HalfNormal("sd", sd=1, truncate=(0, np.exp(mean)))
    y = gk.Normal("y", mean=gk.Normal("u", mean=mean, sd=sd, size=20), sd=1, observed=np.ones(20))
    lines = gk.Model(y).explain().splitlines()
    assert not [line for line in lines if line.startswith("mean, u, sd")]


def compute_log_base_density(y, mean):
    return -10 * math.log(1 + (y - mean) ** 2, 10)


def compute_set_density(y, mean):
    return -3 * abs(y - mean) if y in {0.0, 1.0} else -abs(y - mean)


def compute_inverted_density(y, mean):
    is_below = y < mean
    return -abs(y - mean) * (0.2 * is_below + 0.8 * ~is_below)


@pytest.mark.parametrize(
    "density", [compute_log_base_density, compute_set_density, compute_inverted_density]
)
def test_tape_has_the_value_of_a_users_density(density, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    cls = type("Custom", (Flat,), {"log_density": staticmethod(density)})
    high = np.where([True, False], gk.Gamma("c", shape=20, rate=10) + 9, np.inf)
    b = gk.Normal("b", mean=0, sd=1, size=2, truncate=(0, high))
    model = gk.Model(cls("y", mean=np.vander(np.arange(6.0), 2) @ b, observed=np.arange(6.0) % 3))
    values = sample_initial_values(model.graph, {}, np.random.default_rng(0))
    state = gk.State(values, np.zeros(2, int), model.graph, frozenset(), 0, 1)
    tape = build_density_tape(state, [b], unconstrained=False)
    tape.prepare(values)
    points = np.array([[0.1, 0.2], [0.7, 1.9]])
    expected = [model.log_density({"b": x, "c": 2}) for x in points]
    assert np.diff([tape.evaluate_value(x) for x in points]) == pytest.approx(np.diff(expected))
    unconstrained = build_density_tape(state, model.graph.unknowns)
    unconstrained.prepare(values)
    assert np.isfinite(unconstrained.evaluate_value(unconstrained.start))
