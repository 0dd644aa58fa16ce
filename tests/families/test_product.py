"""`Product`'s own methods agree with its parts."""

import pickle

import numpy as np
import pytest

import gibbskit as gk

COUNTS, LABELS = gk.PoissonGamma(shape=2, rate=1), gk.CategoricalDirichlet(concentration=[1, 2])
PAIRS = gk.NormalInverseWishart(mean=[0, 0], strength=1, df=3, scale=1)
FAMILY = gk.Product({"n": COUNTS, "label": LABELS, ("u", "v"): PAIRS})
TABLE = {"n": [3, None], "label": [1, 0], "u": [0.5, 1], "v": [2, -1], "unused": ["x", "y"]}


def test_the_marginal_omits_missing_values():
    expected = COUNTS.log_marginal([3], known={"exposure": 2}) + LABELS.log_marginal([1, 0])
    expected += PAIRS.log_marginal([[0.5, 2], [1, -1]])
    assert FAMILY.log_marginal(TABLE, known={"exposure": 2}) == pytest.approx(expected)


def test_methods_satisfy_bayes_rule():
    rng, rows = (
        np.random.default_rng(0),
        [(3, 1, np.array([0.5, 2])), (np.nan, 0, np.array([1, -1]))],
    )
    posterior = FAMILY.updated(FAMILY.merged(*map(FAMILY.statistics, rows), 1.0))
    assert posterior == FAMILY.posterior(TABLE)
    theta = FAMILY.sample_parameters(rng)
    joint = FAMILY.log_prior(theta) + sum(FAMILY.log_likelihood(theta, row) for row in rows)
    assert joint - posterior.log_prior(theta) == pytest.approx(FAMILY.log_marginal(TABLE))
    assert [np.shape(cell) for cell in FAMILY.sample_data(theta, rng)] == [(), (), (2,)]


def test_equality_hash_pickle_and_repr():
    copy = pickle.loads(pickle.dumps(FAMILY))
    assert copy == FAMILY != gk.Product({"n": COUNTS})
    assert hash(copy) == hash(FAMILY)
    assert (
        repr(gk.Product({"n": COUNTS}))
        == "Product({\n    'n': PoissonGamma(shape=2.0, rate=1.0),\n})"
    )


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ({}, "at least one"),
        ([COUNTS], "mapping"),
        ({"n": gk.PoissonGamma}, "needs a family"),
        ({"inner": FAMILY}, "Merge them"),
        ({"u": PAIRS}, "takes 2 columns"),
        ({"u": COUNTS, ("u", "v"): PAIRS}, "'u' has two families"),
    ],
)
def test_invalid_families_raise(families, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gk.Product(families)
