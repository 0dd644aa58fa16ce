"""Shapes and axis labels reach every result."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gibbskit as gk
from gibbskit.analysis.diagnostics import warn_if_unconverged
from gibbskit.distributions.distribution import Distribution

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
AGES = pd.Index(["young", "old"], name="age")
REGIONS = pd.Index(["north", "south", "west"], name="region")
COMPLETE = pd.DataFrame([[0.1, 0.5, -0.3], [0.9, 0.2, 1.1]], AGES, REGIONS)
INCOMPLETE = COMPLETE.mask(COMPLETE == 0.2)


def build_table_model(observed=INCOMPLETE, regions=REGIONS):
    cell = gk.Normal("cell", mean=0, sd=1, coords={"age": AGES, "region": regions})
    y = gk.Normal("y", mean=cell, sd=2, observed=observed)
    return gk.Model(y, gk.Deterministic("total", cell.sum(axis=0)))


@pytest.fixture(scope="module")
def fit():
    return build_table_model().sample(500, rng=1)


def test_summary_rows_have_a_label_for_each_axis_and_can_be_looked_up(fit):
    table = fit.summary()
    assert list(table.index[[0, 5, 6, 7]]) == [
        *("cell[young, north]", "cell[old, west]", "y[old, south]", "total[north]")
    ]
    assert table.note["y[old, south]"] == "imputed, 1 missing"
    np.testing.assert_allclose([fit[name].mean() for name in table.index], table["mean"])
    np.testing.assert_array_equal(fit["cell[old, north]"], fit["cell"][..., 1, 0])


def test_convergence_warning_names_the_cell():
    graph = build_table_model(COMPLETE).graph
    flat = np.random.default_rng(0).normal(size=(4, 500, 6))
    flat[0, :, 3] += 5
    with pytest.warns(gk.ConvergenceWarning, match=r"cell\[old, north\] has R-hat"):
        warn_if_unconverged(gk.Posterior(graph, flat, {}, 0))


def test_displays_show_the_shape(fit):
    assert "Normal, 2 × 3 values" in repr(fit)
    assert "2 × 3 observed values (1 missing)" in build_table_model()._repr_html_()


def test_prior_draws_and_chain_draws_have_the_shape():
    model = build_table_model()
    expected = {"cell": (2, 3), "y": (2, 3), "total": (3,)}
    assert {name: x.shape[1:] for name, x in model.sample_prior(5).items()} == expected
    for draw in itertools.islice(model.chain(rng=1), 3):
        assert {name: x.shape for name, x in draw.items()} == expected
        np.testing.assert_allclose(draw["total"], draw["cell"].sum(axis=0))


VALUES = pd.DataFrame([[1.0, 2, 3], [-1, 0, 0.5]], AGES, REGIONS)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (VALUES.to_numpy(), VALUES),
        (0.5, 0.5),
        ([1, 2, 3], [1, 2, 3]),
        ([[1], [2]], [[1], [2]]),
        (VALUES.iloc[::-1, [2, 0, 1]], VALUES),
        (VALUES.T.iloc[::-1], VALUES),
        (xr.DataArray(VALUES.iloc[::-1]).T, VALUES),
        (VALUES.T.stack(), VALUES),
        (VALUES.north.iloc[::-1], [[1], [-1]]),
        (VALUES.loc["young"].iloc[::-1], [1, 2, 3]),
    ],
)
def test_given_values_are_broadcast_and_matched_by_label(given, expected):
    expected = np.broadcast_to(expected, (2, 3))
    log_density = stats.norm.logpdf(expected).sum()
    log_density += np.nansum(stats.norm.logpdf(INCOMPLETE, expected, 2))
    model = build_table_model()
    assert model.log_density({"cell": given}) == pytest.approx(log_density)
    run = model.chain(init={"cell": given}, rng=1).start()
    np.testing.assert_array_equal(run.state.values[:6], expected.ravel())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 2)), r"shape \(3, 2\), which cannot be broadcast to \(2, 3\)"),
        (np.zeros(6), r"shape \(6,\)"),
        (VALUES.rename(columns={"west": "east"}), "only one has .'west'."),
    ],
)
def test_init_of_another_shape_or_labels_raises(given, message):
    with pytest.raises(ValueError, match=message):
        build_table_model().chain(init={"cell": given})


def test_values_for_missing_cells_must_be_unambiguous():
    def compute_log_density(observed, given):
        y = gk.Normal("y", mean=0, sd=1, observed=observed)
        return gk.Model(y).log_density({"y": given})

    expected = stats.norm.logpdf([1, 2, 3, 0, 0, 0]).sum()
    assert compute_log_density([[None, None], [None, 0], [0, 0]], [1, 2, 3]) == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="missing entries or of the last axis"):
        compute_log_density([[None, 0], [None, 0]], [1, 2])


def test_log_density_skips_missing_vectors():
    y = gk.Dirichlet("y", concentration=[2, 3], observed=[[0.5, 0.5], [None, None], [0.1, 0.9]])
    expected = stats.beta.logpdf([0.5, 0.1], 2, 3).sum()
    assert gk.Model(y).log_density({}) == pytest.approx(expected)


def test_export_has_a_dimension_for_each_axis():
    fit = build_table_model(COMPLETE).sample(500, rng=1)
    tree = fit.to_datatree(log_likelihood=True, predictive=True, rng=1)
    for array in tree.posterior.cell, tree.log_likelihood.y, tree.posterior_predictive.y:
        assert array.dims == ("chain", "draw", "age", "region")
    assert tree.posterior.total.dims[2:] == ("region",)
    selected = tree.posterior.cell.sel(age="old", region="north")
    np.testing.assert_array_equal(selected, fit["cell"][..., 1, 0])
    np.testing.assert_array_equal(tree.observed_data.y, COMPLETE)
    marginal = stats.norm.logpdf(COMPLETE, 0, np.sqrt(5))
    np.testing.assert_allclose(tree.log_likelihood.y[0, 0], marginal, atol=1e-3)


def test_arviz_reads_a_matrix_with_missing_cells():
    mean = gk.Normal("mean", mean=0, sd=1, index=REGIONS)
    fit = gk.Model(
        gk.Normal(
            "y",
            mean=mean + gk.Normal("a", mean=0, sd=1),
            sd=2,
            observed=pd.concat([INCOMPLETE, COMPLETE.set_axis(["p", "q"]).rename_axis("age")]),
        )
    ).sample(rng=1)
    tree = fit.to_datatree(log_likelihood=True, predictive=True, rng=1)
    restored = tree.observed_data.y.set_index(y_cell=["y_age", "y_region"]).unstack().to_pandas()
    np.testing.assert_array_equal(restored.loc[AGES, REGIONS], INCOMPLETE)
    assert tree.posterior_predictive.y.dims == tree.log_likelihood.y.dims
    data = az.from_datatree(tree) if az.__version__ < "1" else tree
    assert "y_imputed[old, south]" in az.summary(data).index
    result = az.loo(data)
    elpd = result.elpd_loo if az.__version__ < "1" else result.elpd
    assert elpd == pytest.approx(fit.loo().elpd, abs=0.01)


def test_axes_with_one_name_get_distinct_dimensions():
    x = gk.Normal("x", mean=0, sd=1, index=AGES)
    model = gk.Model(gk.Deterministic("outer", x[:, None] * x))
    assert model.sample(5, rng=1).to_datatree().posterior.outer.dims[2:] == ("age", "outer_dim_1")


def test_dimension_may_have_the_name_of_data():
    cell = gk.Normal("cell", mean=0, sd=1, coords={"age": AGES, "region": REGIONS})
    mean = cell[gk.Data("age", ["old"] * 2), gk.Data("region", ["west", "north"])]
    fit = gk.Model(gk.Normal("y", mean=mean, sd=1, observed=[1, 2])).sample(5, rng=1)
    assert fit.to_datatree().posterior.cell.dims[2:] == ("age", "region")


def test_saved_checkpointed_and_resumed_runs_equal_one_run(fit, tmp_path):
    build_table_model().sample(200, rng=1).save(tmp_path / "run.nc")
    model = build_table_model()
    resumed = model.resume(model.load(tmp_path / "run.nc"), 300, checkpoint=tmp_path / "more.nc")
    np.testing.assert_array_equal(resumed.flat, fit.flat)
    np.testing.assert_array_equal(model.load(tmp_path / "more.nc")["y"], fit["y"])


def test_executor_gives_the_same_draws(fit):
    with ThreadPoolExecutor(2) as executor:
        remote = build_table_model().sample(500, rng=1, executor=executor)
    np.testing.assert_array_equal(remote["cell"], fit["cell"])


class Shifted(Distribution):
    def __init__(self, base, shift):
        self.base, self.shift, self.vectorised = base, shift, True
        self.parameters, self.support = base.parameters, base.support
        self.sample = lambda rng, **parameters: base.sample(rng, **parameters) + shift

    def build_log_density(self, y, arguments, *, omit_data_terms=False):
        return self.base.build_log_density(y - self.shift, arguments)


def build_fingerprinted_model(shape=(2, 3), labels="abc", reshaped=(2, 3), shift=1):
    class Wrapped(gk.Exponential):
        def build_distribution(self):
            base = super().build_distribution()
            return base if shift is None else Shifted(base, shift)

    a = gk.Normal("a", mean=0, sd=1, size=shape)
    b = gk.Normal("b", mean=0, sd=1, coords={"age": AGES, "letter": list(labels)})
    mean = gk.softmax(a.reshape(reshaped)).reshape(6) + b.sum()
    return gk.Model(gk.Normal("c", mean=mean, sd=1), Wrapped("d", rate=1, observed=[3]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (3, 2)}, "the size of 'a'"),
        ({"labels": "acb"}, "the index of axis 1 of 'b'"),
        ({"reshaped": (3, 2)}, "the mean of 'c'"),
        ({"shift": 2}, r"was Shifted\(base=Wrapped, shift=1\)"),
        ({"shift": None}, "the distribution of 'd'"),
    ],
)
def test_load_detects_another_shape_label_or_wrapper(change, message, tmp_path):
    model = build_fingerprinted_model()
    gk.Posterior(model.graph, np.ones((1, 2, 18)), {}, 0, True).save(tmp_path / "run.nc")
    assert build_fingerprinted_model().load(tmp_path / "run.nc").shape == (1, 2)
    with pytest.raises(ValueError, match=message):
        build_fingerprinted_model(**change).load(tmp_path / "run.nc")


def test_plots(fit):
    matplotlib.use("agg")
    assert gk.plot.trace(fit, "cell")[3].get_ylabel() == "cell[old, north]"
    ax = gk.plot.joint(fit, "cell[old, west]", "y[old, south]")
    assert ax.get_xlabel() == "cell[old, west]"
    with pytest.raises(ValueError, match=r"as in cell\[young, north\]"):
        gk.plot.joint(fit, "cell", "total[west]")
    assert gk.plot.predictive(fit).get_xlabel() == "y"
    assert gk.plot.prior(fit.graph.named["cell"]).get_xlabel() == "cell"
    matplotlib.pyplot.close("all")
