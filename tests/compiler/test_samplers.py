"""Compiled `Generator` methods return what NumPy returns, and raise what it raises."""

import itertools

import numpy as np
import pytest

from gibbskit.compiler import Call
from gibbskit.compiler.translation.samplers import _SAMPLERS

EDGE_VALUES = [-np.inf, -2.0, -0.0, 0.0, 1e-25, 0.3, 1.0, 2.5, 1e17, 9.1e18, 1e300, np.inf, np.nan]


def assert_matches_numpy(expression, cases):
    """Compare the draws, the exception type and the generator's next value, for each `(a, b)`."""
    scope = {"np": np}
    exec(
        "def draw(rng, a, b, out):\n"
        f" values = np.asarray(rng.{expression})\n"
        " out[0], out[1] = values.ndim, rng.random()\n"
        " for j, value in enumerate(values.ravel()): out[2 + j] = value",
        scope,
    )
    for case in cases:
        results = []
        for is_compiled in False, True:
            out = np.zeros(20)
            call = Call(scope["draw"], np.random.default_rng(1), *case, out, compile=is_compiled)
            assert (call.addresses is not None) == is_compiled
            try:
                call()
            except (ValueError, OverflowError) as error:
                out[0] = -1 if isinstance(error, ValueError) else -2
            results.append(out)
        np.testing.assert_allclose(results[1], results[0], rtol=1e-13, err_msg=repr(case))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=() if name in ("uniform", "negative_binomial") else pytest.mark.slow
        )
        for name, parameters in _SAMPLERS.items()
        if parameters
    ],
)
def test_edge_parameters(name):
    integers = [-3, 0, 1, 7, 2**53 + 1, 2**62]
    first = integers if name in ("binomial", "integers") else EDGE_VALUES
    second = integers if name == "integers" else EDGE_VALUES
    if len(_SAMPLERS[name]) == 1:
        assert_matches_numpy(f"{name}(a)", itertools.product(first, [0]))
    else:
        assert_matches_numpy(f"{name}(a, b)", itertools.product(first, second))


def test_multinomial():
    vectors = [[2, 3, 5], [0.6, 0.6, 0], [0.2, 0.3, 0.1], [0.5, 0.5, -1], [0, 1, 0], [1], []]
    vectors += [[0.5, np.nan], [0.1] * 10, [0.5, 0.5, 0.5]]
    cases = itertools.product([-1, 0, 10], [np.array(vector, float) for vector in vectors])
    assert_matches_numpy("multinomial(a, b)", cases)
    assert_matches_numpy("multinomial(a, [2, 3, 5])", [(10, 0)])


def test_dirichlet():
    vectors = [[0.05, 0, 0], [0, 0.05, 0.01], [0, 0], [2, 0, 1], [1, -1], [1, np.nan], [0.01], []]
    vectors += [[0] + [0.09] * 14, [1, -0.0]]
    assert_matches_numpy("dirichlet(a)", [(np.array(vector, float), 0) for vector in vectors])


def test_broadcasting():
    vectors = [(np.arange(float(length)), 1) for length in (3, 1, 2, 6)]
    assert_matches_numpy("normal(a, b, size=(2, 3))", vectors)
    shapes = [(2, 1), (1, 3), (2, 3), (2, 2)]
    assert_matches_numpy("gamma(a, b)", [(np.arange(1.0, 4), np.ones(shape)) for shape in shapes])


def test_none_selects_the_default():
    assert_matches_numpy("integers(a, b, size=None)", [(5, None)])
