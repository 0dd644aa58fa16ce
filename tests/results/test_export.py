import arviz as az
import attrs
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gibbskit as gk
from gibbskit.analysis.export_names import NameTable
from tests.results.synthetic_fits import build_fit_from_draws, sample_autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
WEIGHT = pd.Series([1.0, None, 1.4, 0.7, 3.0, 2.5, 2.8], pd.Index(list("pqrstuv"), name="visit"))
RAT = ["ann"] * 4 + ["bob"] * 3


@pytest.fixture(scope="module")
def model():
    rats = pd.Index(["ann", "bob"], name="rat")
    a = gk.Normal("a", mean=0, sd=3, index=rats)
    tau = gk.Gamma("tau", shape=9, rate=9)
    weight = gk.Normal("weight", mean=a[RAT], precision=tau, observed=WEIGHT)
    return gk.Model(weight, gk.Deterministic("twice", 2 * a))


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(500, rng=1)


@pytest.fixture(scope="module")
def mixture_fit():
    traffic = gk.datasets.traffic()
    rows = traffic.accidents[traffic.limit == "yes"]
    mixture = gk.Mixture("limit", gk.PoissonGamma(shape=2, rate=0.1), observed=rows)
    return gk.Model(mixture).sample(rng=1)


def round_trip_netcdf(tree, directory):
    tree.to_netcdf(directory / "run.nc", engine="h5netcdf")
    with xr.open_datatree(directory / "run.nc", engine="h5netcdf") as opened:
        return opened.load()


def test_groups_keep_the_users_labels(fit):
    tree = fit.to_datatree()
    assert set(tree.children) == {"posterior", "sample_stats", "observed_data"}
    assert tree.posterior.a.dims == tree.posterior.twice.dims == ("chain", "draw", "rat")
    np.testing.assert_array_equal(tree.posterior.a.sel(rat="bob"), fit["a"][..., 1])
    np.testing.assert_array_equal(tree.posterior.weight_imputed[..., 0], fit["weight"][..., 1])
    assert tree.observed_data.weight.to_series().to_dict() == WEIGHT.dropna().to_dict()
    assert tree.observed_data.weight.dims == ("visit",)


def test_exported_arrays_are_read_only(fit):
    with pytest.raises(ValueError, match=r"read-only|view"):
        fit.to_datatree().posterior.a.values[0] = 0


def test_log_densities_match_scipy(fit):
    tree = fit.to_datatree(log_likelihood=True)
    sd = fit["tau"][..., None] ** -0.5
    terms = stats.norm.logpdf(fit["weight"], fit["a"][..., [0] * 4 + [1] * 3], sd)
    np.testing.assert_allclose(tree.log_likelihood.weight, np.delete(terms, 1, axis=-1))
    priors = stats.norm.logpdf(fit["a"], 0, 3).sum(-1) + stats.gamma.logpdf(fit["tau"], 9, 0, 1 / 9)
    assert np.ptp(tree.sample_stats.lp.values - terms.sum(-1) - priors) < 1e-9


def test_predictions_align_with_observed_data(fit, mixture_fit):
    for current_fit, name in (fit, "weight"), (mixture_fit, "limit"):
        tree = current_fit.to_datatree(predictive=True, rng=1)
        predicted, observed = tree.posterior_predictive[name], tree.observed_data[name]
        assert (predicted - observed).shape == (*current_fit.shape, len(observed))
        assert tree.identical(current_fit.to_datatree(predictive=True, rng=1))


def test_a_table_has_an_array_for_each_part(tmp_path):
    frame = pd.DataFrame({"n/a": [1, None, 9], "x": [0.1, 0.2, 3.0]}, index=[5, 6, 7])
    normal = gk.NormalGamma(mean=0, strength=1, shape=2, rate=1)
    family = gk.Product({"n/a": gk.PoissonGamma(shape=2, rate=0.1), "x": normal})
    fit = gk.Model(gk.Mixture("m", family, observed=frame)).sample(20, chains=1, rng=1)
    tree = round_trip_netcdf(fit.to_datatree(log_likelihood=True, predictive=True, rng=1), tmp_path)
    assert set(tree.observed_data) == set(tree.posterior_predictive) == {"m_n_a", "m_x"}
    np.testing.assert_array_equal(tree.observed_data.m_n_a, [1, np.nan, 9])
    assert tree.posterior_predictive.m_n_a.dtype == np.int64
    assert list(tree.log_likelihood.m.m_dim_0) == [5, 6, 7]


def test_a_column_may_be_named_like_a_dimension(tmp_path):
    family = gk.Product({"dim_0": gk.PoissonGamma(shape=2, rate=0.1)})
    model = gk.Model(gk.Mixture("m", family, observed={"dim_0": [1, 4, 9]}))
    fit = model.sample(20, chains=1, rng=1, checkpoint=tmp_path / "run.nc")
    assert model.load(tmp_path / "run.nc").shape == fit.shape
    (column,) = fit.to_datatree().observed_data.data_vars.values()
    np.testing.assert_array_equal(column, [1, 4, 9])


def test_arbitrary_names_round_trip_through_netcdf(tmp_path):
    names = ["a/b", "a_b", "chain", "draw", "draw_", ".", " x ", "x\0y", "μ", "v_dim_0", "lp"]
    variables = [gk.Normal(name, mean=0, sd=1) for name in names]
    model = gk.Model(*variables, gk.Normal("v", mean=0, sd=1, size=2))
    fit = gk.Posterior(model.graph, sample_autoregressive(0, (2, 3, len(names) + 2)), {}, 0)
    posterior = round_trip_netcdf(fit.to_datatree(), tmp_path).posterior
    for name in [*names, "v"]:
        np.testing.assert_array_equal(posterior[NameTable(model.graph).get_name(name)], fit[name])
    for name in "a_b", "draw_", "μ", "v_dim_0", "lp":
        assert NameTable(model.graph).get_name(name) == name


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([1, "1"]),
        pd.Index(["a\0b", "a\udc80b"], dtype=object),
        pd.Index([True, False], name="chain"),
        pd.Index(["é/", ""], name="x"),
        pd.Index([3, 4], dtype="Int64", name="a/b"),
        pd.CategoricalIndex(["u", "v"]),
        pd.MultiIndex.from_tuples([("u", 1), ("u", 2)]),
        pd.date_range("2020-01-01", periods=2),
        pd.date_range("2020-01-01", periods=2, tz="UTC"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
    ],
)
def test_arbitrary_labels_round_trip_through_netcdf(index, tmp_path):
    fit = build_fit_from_draws(
        sample_autoregressive(0, (2, 3, 2)), gk.Normal("x", mean=0, sd=1, index=index)
    )
    x = round_trip_netcdf(fit.to_datatree(), tmp_path).posterior.x
    np.testing.assert_array_equal(x, fit["x"])
    assert x.indexes[x.dims[-1]].is_unique


def test_observed_counts_are_integers(mixture_fit):
    counts = gk.Poisson("counts", rate=gk.Gamma("rate", shape=2, rate=1), observed=[3, None, 5])
    integer_valued_floats = gk.Normal("integer_valued_floats", mean=0, sd=1, observed=[1, 2])
    graph = gk.Model(counts, integer_valued_floats).graph
    posterior = gk.Posterior(graph, np.ones((1, 2, graph.width)), {}, 0)
    observed = posterior.to_datatree().observed_data
    assert (observed.counts.dtype, observed.integer_valued_floats.dtype) == (np.int64, np.float64)
    assert observed.counts.values.tolist() == [3, 5]
    assert mixture_fit.to_datatree().observed_data.limit.dtype == np.int64


@pytest.mark.parametrize("name", ["sample", "metric", "summary", "hdi", "ci_bound", "label"])
@pytest.mark.parametrize("is_index_name", [True, False])
def test_arviz_accepts_the_names_it_reserves(name, is_index_name):
    index = pd.Index(["u", "v"], name=name if is_index_name else None)
    variable = gk.Normal("x" if is_index_name else name, mean=0, sd=1, index=index)
    fit = build_fit_from_draws(sample_autoregressive(0, (2, 50, 2)), variable)
    tree, exported_name = fit.to_datatree(), NameTable(fit.graph).get_name(variable.name)
    if is_index_name:
        assert tree.posterior.x.dims == ("chain", "draw", f"{name}_")
    data = az.from_datatree(tree) if az.__version__.startswith("0.") else tree
    extracted = az.extract(data, keep_dataset=True)[exported_name]
    np.testing.assert_array_equal(extracted.T, fit[variable].reshape(-1, 2))
    assert list(az.summary(data).index) == [f"{exported_name}[u]", f"{exported_name}[v]"]


def test_a_run_without_draws(fit):
    empty = attrs.evolve(fit, flat=fit.flat[:, :0], interrupted=True)
    posterior = empty.to_datatree().posterior
    assert posterior.a.shape == (4, 0, 2)
    assert posterior.attrs["interrupted"] == 1


@pytest.mark.parametrize(("fixture_name", "name"), [("fit", "weight"), ("mixture_fit", "limit")])
def test_real_arviz_summarises_plots_and_scores(fixture_name, name, request):
    matplotlib.use("Agg")
    fit = request.getfixturevalue(fixture_name)
    tree = fit.to_datatree(log_likelihood=True, predictive=True, rng=1)
    is_arviz_0 = az.__version__.startswith("0.")
    data = az.from_datatree(tree) if is_arviz_0 else tree
    summary, arviz_summary = fit.summary(), az.summary(data, round_to="none")
    shared = summary.index.intersection(arviz_summary.index)
    assert {"a[bob]", "limit_n_clusters"} & set(shared)
    for column in "mean", "ess_bulk", "r_hat":
        np.testing.assert_allclose(
            arviz_summary[column][shared].astype(float), summary[column][shared]
        )
    unknowns = tree.posterior.to_dataset().drop_vars("twice", errors="ignore")
    sizes = az.ess(unknowns, method="mean").data_vars.values()
    draw_count = np.prod(fit.shape)
    efficiency = np.concatenate([size.values.ravel() for size in sizes]).mean() / draw_count
    if is_arviz_0:  # ArviZ 0.23 rounds the tail length up, not down: give it the same length.
        tail_length = int(3 * np.sqrt(draw_count / efficiency))
        efficiency = 9 * draw_count / (tail_length - 0.5) ** 2
    score, result = az.loo(data, reff=efficiency, pointwise=True), fit.loo()
    # For duplicate rows, gibbskit scores one and ArviZ each.
    elpd = score.elpd_loo if is_arviz_0 else score.elpd
    assert elpd == pytest.approx(result.elpd, abs=1e-6 if fixture_name == "fit" else 0.3)
    assert az.plot_trace(data) is not None
    assert az.plot_forest(data) is not None
    assert (az.plot_ppc if is_arviz_0 else az.plot_ppc_dist)(data) is not None
