import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import gibbskit as gk

RATE = gk.Gamma("rate", shape=2, rate=1)
COUNTS = [0] * 20 + [6] * 20 + [None]


@pytest.fixture(scope="module")
def fit():
    counts = gk.Poisson("$n$", rate=RATE, observed=COUNTS)
    yield gk.Model(counts, gk.Normal("x", mean=0, sd=1, observed=[0.5])).sample(rng=1)
    plt.close("all")


def test_replicates_follow_the_exact_predictive_and_show_a_misfit(fit):
    ax = gk.plot.predictive(fit, "$n$")
    band, mean, observed = (patch.get_data() for patch in ax.patches)
    exact = stats.nbinom(122, 41 / 42).pmf(mean.edges[:-1] + 0.5)
    # The variance of replicates bounds the error of their mean.
    assert (np.abs(mean.values - exact) < 4 * np.sqrt(2 * exact / 40 / 1000)).all()
    assert (band.baseline <= exact).all()
    assert (exact[:7] < band.values[:7]).all()
    assert observed.values[0] == observed.values[6] == 0.5 > band.values.max()
    assert ax.get_xlabel() == r"\$n\$"
    ax.figure.canvas.draw()


@pytest.mark.parametrize(
    ("key", "options", "error", "message"),
    [
        (None, {}, ValueError, "Specify `variable`"),
        ("rate", {}, ValueError, "no observed rows"),
        ("x", {"level": 95}, ValueError, "level"),
        ("x", {"column": "a"}, TypeError, "only to a Mixture"),
    ],
)
def test_invalid_arguments_raise(fit, key, options, error, message):
    with pytest.raises(error, match=message):
        gk.plot.predictive(fit, key, **options)


def test_bins_of_rounded_data_contain_equal_numbers_of_grid_values():
    y = np.random.default_rng(0).normal(48, 6, 120).round() / 2
    fit = gk.Model(gk.Normal("y", mean=RATE + 22, sd=3, observed=y)).sample(rng=1)
    edges = gk.plot.predictive(fit).patches[0].get_data().edges
    assert edges[0] < y.min() < y.max() < edges[-1]
    assert len(set(np.histogram(np.arange(0, 50, 0.5), edges)[0])) == 1
