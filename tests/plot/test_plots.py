import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gibbskit as gk

FAMILY = gk.PoissonGamma(shape=2, rate=0.1)
MU, TAU = gk.Normal("mu", mean=0, precision=2), gk.Gamma("tau", shape=9, scale=0.5)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def count_fit():
    groups = {"_a": [3, 9, 30, 31], r"$\b$": [12, 14, 50]}
    return gk.Model(*(gk.Mixture(k, FAMILY, observed=y) for k, y in groups.items())).sample(rng=1)


@pytest.fixture(scope="module")
def normal_fit():
    return gk.Model(gk.Normal("x", mean=MU, precision=TAU, observed=[0.3, 1, 1.7])).sample(rng=1)


def test_predictive_draws_each_group_with_its_band(count_fit):
    _, ax = plt.subplots()
    assert gk.plot.predictive(count_fit, ax=ax) is ax
    for name, line, ribbon in zip(count_fit.partitions, ax.lines, ax.collections, strict=True):
        band = count_fit.predictive(name).band(line.get_xdata())
        assert line.get_ydata() == pytest.approx(band["mean"].to_numpy())
        assert ribbon.get_paths()[0].vertices[:, 1].max() == pytest.approx(band.upper.max())
    assert np.array_equal(*(bars.get_data().edges for bars in ax.patches))
    for bars in ax.patches:
        assert not bars.get_fill()
        assert bars.get_data().values @ np.diff(bars.get_data().edges) == pytest.approx(1)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", r"\$\b\$"]
    ax.figure.canvas.draw()


def test_predictive_of_a_column():
    table = pd.DataFrame({"n": [1, 2, 30], "kind": [*"aab"]})
    family = gk.Product({"n": FAMILY, "kind": gk.CategoricalDirichlet.from_data(table.kind)})
    fit = gk.Model(gk.Mixture("t", family, observed=table)).sample(rng=1)
    ax = gk.plot.predictive(fit, column="kind")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]
    assert ax.lines[0].get_ydata().sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        gk.plot.predictive(fit, column="kinds")


def test_predictive_spans_the_scale_of_its_known_values():
    mixture = gk.Mixture("y", FAMILY, observed=[2000, 2100], known={"exposure": 100})
    ax = gk.plot.predictive(gk.Model(mixture).sample(rng=1), known={"exposure": 1})
    assert 30 < ax.get_xlim()[1] < 150


def test_trace_shows_every_chain(normal_fit, count_fit):
    panels = gk.plot.trace(normal_fit)
    assert [panel.get_ylabel() for panel in panels] == ["mu", "tau"]
    assert np.array_equal([line.get_ydata() for line in panels[1].lines], normal_fit["tau"])
    _, ax = plt.subplots()
    assert gk.plot.trace(normal_fit, ax=ax) is ax
    assert len(ax.lines) == 8
    plotted_values = gk.plot.trace(count_fit, "_a").lines[0].get_ydata()
    assert np.array_equal(plotted_values, count_fit.clusters("_a").n_clusters()[0])


def test_a_long_trace_keeps_its_extremes():
    fit = gk.Model(MU).sample(50_000, chains=1, rng=1)
    plotted_values = gk.plot.trace(fit).lines[0].get_ydata()
    assert len(plotted_values) == 2000
    assert (plotted_values.min(), plotted_values.max()) == (fit[MU].min(), fit[MU].max())


def test_prior_draws_the_density():
    x, y = gk.plot.prior(TAU).lines[0].get_data()
    assert y == pytest.approx(stats.gamma(9, scale=0.5).pdf(x))
    x, y = gk.plot.prior(gk.Normal("child", mean=MU, sd=1, size=3)).lines[0].get_data()
    assert y == pytest.approx(stats.norm(0, 1.5**0.5).pdf(x), abs=0.01)


@pytest.mark.parametrize("y", [TAU, TAU * 2], ids=["exact", "smoothed"])
def test_contours_enclose_their_probabilities(normal_fit, y):
    ax = gk.plot.joint(normal_fit, MU, y)
    assert np.array_equal(ax.lines[0].get_xdata(), normal_fit[MU][0, :5])
    points = np.column_stack([normal_fit[MU].ravel(), normal_fit[y].ravel()])
    for probability, path in zip(
        (0.99, 0.95, 0.8, 0.5), ax.collections[1].get_paths(), strict=True
    ):
        outline = type(path)(path.vertices)  # Without the gaps that labels cut.
        assert outline.contains_points(points).mean() == pytest.approx(probability, abs=0.06)


def test_prior_contours_are_of_the_prior():
    ax = gk.plot.joint(gk.Model(gk.Normal("x", mean=MU, precision=TAU, observed=[9])), "mu", "tau")
    inner = ax.collections[1].get_paths()[-1].vertices[:, 0]
    assert inner.min() == pytest.approx(-inner.max(), abs=0.05)


def test_invalid_arguments_raise(normal_fit):
    with pytest.raises(ValueError, match="no Mixture"):
        gk.plot.n_clusters(normal_fit)
    with pytest.raises(ValueError, match="is a vector"):
        gk.plot.joint(normal_fit, "x", MU)
    with pytest.raises(TypeError, match="variable itself"):
        gk.plot.prior("tau")
    with pytest.raises(ValueError, match="2 quantities"):
        gk.plot.trace(normal_fit, ax=plt.subplots(3)[1])


def test_trace_takes_every_name_in_the_summary(count_fit):
    effect = gk.Normal("a[0]", mean=0, sd=1, index=["ann", 7])
    fit = gk.Model(effect).sample(rng=1)
    np.testing.assert_array_equal(fit["a[0][7]"], fit[effect][..., 1])
    for posterior in fit, count_fit:
        for title, mean in posterior.summary()["mean"].items():
            lines = gk.plot.trace(posterior, title).lines
            assert np.mean([line.get_ydata() for line in lines]) == pytest.approx(mean)
    with pytest.raises(ValueError, match=r"Did you mean 'a\[0\]\[ann\]'"):
        fit["a[0][anne]"]
