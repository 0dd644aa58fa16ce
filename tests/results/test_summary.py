import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

import gibbskit as gk
from gibbskit.analysis.log_densities import compute_partition_log_density
from tests.results.synthetic_fits import build_fit_from_draws, sample_autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
DIAGNOSTICS = ["mcse", "ess_bulk", "ess_tail", "r_hat"]


@pytest.mark.parametrize("transform", [np.exp, np.round, np.negative])
@pytest.mark.parametrize("draws", [200, 201])
def test_statistics_match_arviz(transform, draws):
    x = transform(sample_autoregressive(0.7, (3, draws, 4)) * [[[1]], [[1]], [[1.5]]])
    by_entry = np.moveaxis(x, 2, 0)
    expected = {
        "mean": x.mean(axis=(0, 1)),
        "sd": x.std(axis=(0, 1), ddof=1),
        "lower": np.quantile(x, 0.1, axis=(0, 1)),
        "upper": np.quantile(x, 0.9, axis=(0, 1)),
        "mcse": array_stats.mcse(by_entry),
        "ess_bulk": array_stats.ess(by_entry),
        "ess_tail": array_stats.ess(by_entry, method="tail", prob=0.05),
        "r_hat": array_stats.rhat(by_entry),
    }
    table = build_fit_from_draws(x).summary(level=0.8)
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values, rtol=1e-9, err_msg=column)


def test_diagnostics_do_not_depend_on_units():
    x = sample_autoregressive(0.9, (4, 500))
    unscaled, scaled = (build_fit_from_draws(x * unit).summary().iloc[0] for unit in (1, 2.0**-70))
    assert scaled.mcse == unscaled.mcse * 2.0**-70  # A power of two scales without rounding.
    assert scaled.ess_bulk == unscaled.ess_bulk < 300


def test_constant_trace_has_nan_diagnostics():
    x = sample_autoregressive(0, (4, 100, 2))
    x[..., 1] = 0.1
    table = build_fit_from_draws(x).summary()
    assert list(table.note) == ["", "constant"]
    assert table.iloc[1][DIAGNOSTICS].isna().all()
    assert table.sd.iloc[1] == 0


def test_chains_stuck_at_different_values_disagree():
    assert build_fit_from_draws(np.repeat([[0], [1]], 50, axis=1)).summary().r_hat.iloc[0] > 10


@pytest.mark.parametrize(
    ("draws", "note"), [([[1.0]], "too few draws"), ([[np.inf, *range(20)]], "not finite")]
)
def test_note_explains_missing_diagnostics(draws, note):
    assert build_fit_from_draws(draws).summary().note.iloc[0] == note


def test_single_chain_uses_split_r_hat():
    drifting = sample_autoregressive(0, (1, 400)) + np.linspace(0, 4, 400)
    assert build_fit_from_draws(drifting).summary().r_hat.iloc[0] > 1.3


@pytest.fixture(scope="module")
def fit():
    a = gk.Normal("a", mean=0, sd=3, index=["ann", "bob"])
    y = pd.Series([1.0, None, 3.0, None], index=[10, 20, 30, 40])
    observed = gk.Normal("y", mean=a[["ann", "ann", "bob", "bob"]], sd=1, observed=y)
    return gk.Model(observed, gk.Deterministic("gap", a["bob"] - a["ann"])).sample(200, rng=1)


def test_labels_deterministics_and_imputed_entries(fit):
    table = fit.summary()
    assert list(table.index) == ["a[ann]", "a[bob]", "y[20]", "y[40]", "gap"]
    assert table.loc["y[40]", "mean"] == pytest.approx(fit["y"][..., 3].mean())
    assert table.loc["gap", "mean"] == pytest.approx(np.diff(fit["a"]).mean())
    assert table.note["y[20]"] == "imputed, 2 missing"
    assert table.attrs["missing"] == {"y": 2}


def test_selected_names_and_expressions(fit):
    a = fit.graph.named["a"]
    assert list(fit.summary("gap", 2 * a).index) == ["gap", "(2 * a)[ann]", "(2 * a)[bob]"]
    pd.testing.assert_frame_equal(fit.summary(["gap", a]), fit.summary("gap", "a"))
    with pytest.raises(ValueError, match="Did you mean 'gap'"):
        fit.summary("gapp")
    with pytest.raises(ValueError, match=r"level.*95"):
        fit.summary(level=95)


def test_mixtures_report_label_invariant_statistics():
    mixture = gk.Mixture("m", gk.PoissonGamma(shape=2, rate=0.1), observed=[1, 2, None, 30, 35])
    fit = gk.Model(mixture).sample(200, rng=1)
    table = fit.summary()
    assert list(table.index) == ["m_n_clusters", "m_log_density", "m_partition_distance"]
    assert table["mean"].iloc[0] == fit.partitions["m"].counts.mean()
    assert set(table.note) == {"1 missing"}


def test_log_density_follows_the_hyperparameters_of_each_draw():
    y = np.array([1, 2, 9, 30, 35])
    rate, alpha = gk.Gamma("rate", shape=2, rate=9), gk.Gamma("alpha", shape=2, rate=2)
    family, process = gk.PoissonGamma(shape=2, rate=rate), gk.DirichletProcess(concentration=alpha)
    mixture = gk.Mixture("m", family, process, observed=y)
    fit = gk.Model(mixture).sample(15, chains=1, rng=1)
    exact, ordered_rows = [], y[mixture.row_ordering.order]
    for b, a, labels in zip(
        fit["rate"][0], fit["alpha"][0], fit.partitions["m"].labels[0], strict=True
    ):
        prior = gk.DirichletProcess(concentration=a).log_probability(np.bincount(labels))
        base = gk.PoissonGamma(shape=2, rate=b)
        exact.append(prior + sum(base.log_marginal(ordered_rows[labels == k]) for k in set(labels)))
    assert np.ptp(exact) > 1
    assert np.ptp(compute_partition_log_density(fit, mixture)[0] - exact) < 1e-9
