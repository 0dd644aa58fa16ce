"""Every row name of a summary is a key of the `Posterior`."""

import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from tests.sampling.runs import IGNORE_CONVERGENCE_WARNINGS

pytestmark = IGNORE_CONVERGENCE_WARNINGS
COUNTS = gk.Mixture("m", gk.PoissonGamma(shape=2, rate=0.1), observed=[1, 2, 30, 33])


def assert_rows_can_be_looked_up(fit):
    means = fit.summary()["mean"]
    np.testing.assert_allclose([fit[name].mean() for name in means.index], means)


def test_mixture_rows():
    effect = gk.Mixture("m_effect", gk.NormalGamma(mean=0, strength=1, shape=3, rate=1), size=2)
    fit = gk.Model(COUNTS, effect).sample(50, warmup=10, rng=1)
    assert_rows_can_be_looked_up(fit)
    np.testing.assert_array_equal(fit["m_n_clusters"], fit.clusters("m").n_clusters(), strict=True)


def test_a_variable_takes_precedence_over_a_mixture_row_of_its_name():
    fit = gk.Model(COUNTS, gk.Normal("m_n_clusters", mean=-9, sd=1)).sample(50, warmup=10, rng=1)
    assert (fit["m_n_clusters"] < 0).all()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(3),
        pd.Index([2, 0, 1]),
        pd.Index([0.1, 2.0, 1e-9]),
        pd.Index(["a]", "b, c", "1"]),
        pd.date_range("2020", periods=3),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_entries_of_variables_deterministics_and_imputed_values(index):
    a = gk.Normal("a", mean=0, sd=1, index=index)
    y = gk.Normal("y", mean=a, sd=1, observed=pd.Series([1, np.nan, 3], index))
    assert_rows_can_be_looked_up(gk.Model(y, gk.Deterministic("d", 2 * a)).sample(50, rng=1))
