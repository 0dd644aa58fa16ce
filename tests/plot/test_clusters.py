import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gibbskit as gk

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")

SPECIAL_CHARACTER_LABEL = r"_cost $\nope$"


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.fixture(scope="module")
def count_fit():
    family, y = (
        gk.PoissonGamma(shape=1, rate=0.1),
        pd.Series([40, 1, 41, 0, 39], [SPECIAL_CHARACTER_LABEL, *"bcde"]),
    )
    mixtures = [gk.Mixture(name, family, observed=y) for name in (SPECIAL_CHARACTER_LABEL, "other")]
    return gk.Model(*mixtures).sample(200, warmup=50, chains=2, rng=1)


@pytest.fixture(scope="module")
def table_and_fit():
    cluster = np.repeat([0, 1], [30, 20])
    noise = np.random.default_rng(0).uniform(-1, 1, (2, 50))
    frame = pd.DataFrame(
        {"kind": np.array(["p", SPECIAL_CHARACTER_LABEL])[cluster], "a": 20 * cluster + noise[0]}
    )
    frame["b"] = np.r_[np.nan, (20 * cluster + noise[1])[1:]]
    mixture = gk.Mixture("m", gk.Product.from_data(frame), observed=frame)
    return frame, gk.Model(mixture).sample(100, warmup=50, chains=1, rng=1)


def test_bars_are_the_posterior_of_the_number_of_clusters(count_fit, ax):
    assert gk.plot.n_clusters(count_fit, ax=ax) is ax
    draws = count_fit.clusters("other").n_clusters()
    bars = {round(bar.get_center()[0]): bar.get_height() for bar in ax.containers[1]}
    assert bars == pytest.approx({k: (draws == k).mean() for k in np.unique(draws)})
    assert len(ax.get_legend().get_texts()) == 2


def test_points_are_the_first_numeric_columns_by_cluster(table_and_fit, ax):
    frame, fit = table_and_fit
    assert gk.plot.clusters(fit, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    for points, rows in zip(ax.collections, (frame[1:30], frame[30:]), strict=True):
        np.testing.assert_array_equal(points.get_offsets(), rows[["a", "b"]])


def test_a_categorical_axis_shows_its_labels(table_and_fit, ax):
    gk.plot.clusters(table_and_fit[1], y="kind", ax=ax)
    assert "p" in [label.get_text() for label in ax.get_yticklabels()]


def test_one_column_is_drawn_against_uncertainty(count_fit, ax):
    gk.plot.clusters(count_fit, SPECIAL_CHARACTER_LABEL, ax=ax)
    uncertainty = count_fit.clusters(SPECIAL_CHARACTER_LABEL).uncertainty()[["b", "d"]]
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), np.c_[[1, 0], uncertainty])


def test_similarity_is_sorted_into_blocks(count_fit, ax):
    assert gk.plot.similarity(count_fit, SPECIAL_CHARACTER_LABEL, ax=ax) is ax
    blocks = np.equal.outer([0, 0, 0, 1, 1], [0, 0, 0, 1, 1])
    np.testing.assert_array_equal(ax.images[0].get_array() > 0.5, blocks)
    assert {label.get_text() for label in ax.get_yticklabels()[3:]} == {"b", "d"}


def test_ambiguous_or_unknown_names_raise(count_fit, table_and_fit, ax):
    with pytest.raises(ValueError, match="Specify `mixture`"):
        gk.plot.similarity(count_fit, ax=ax)
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        gk.plot.clusters(table_and_fit[1], x="knid", ax=ax)


def test_small_clusters_share_an_entry_in_the_legend(ax):
    y = np.repeat(1000 * np.arange(10), [40, 30, *[1] * 8])
    mixture = gk.Mixture("y", gk.PoissonGamma(shape=0.5, rate=1e-4), observed=y)
    gk.plot.clusters(gk.Model(mixture).chain(rng=1).drop(5).take(5).collect(), ax=ax)
    entries = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (entries[:2], entries[-1]) == (["0 (40)", "1 (30)"], "6 to 9 (4)")
    assert sum(len(points.get_offsets()) for points in ax.collections) == len(y)


def test_counts_are_drawn_against_their_exposure(ax):
    exposure, family = [1.0, 2, 4, 8], gk.PoissonGamma(shape=1, rate=1)
    mixture = gk.Mixture("n", family, observed=[1, 2, 3, 9], known={"exposure": exposure})
    gk.plot.clusters(gk.Model(mixture).sample(100, rng=1), ax=ax)
    assert ax.get_ylabel() == "exposure"
    assert (
        sorted(y for collection in ax.collections for _, y in collection.get_offsets()) == exposure
    )
