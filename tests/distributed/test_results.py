from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import stats

import gibbskit as gk
from tests.distributed import cases

pytestmark = [pytest.mark.usefixtures("synchronous"), cases.IGNORE_CONVERGENCE_WARNINGS]
ROW_COUNT, MISSING_COUNT = 200_000, 10


@pytest.fixture(scope="module")
def fitted_run():
    rows, true_labels = cases.generate_normal_clusters(ROW_COUNT, 2)
    rows[:MISSING_COUNT] = np.nan
    process = gk.DirichletProcess(concentration=gk.Gamma("alpha", shape=2, rate=4))
    with dask.config.set(scheduler="synchronous"):
        model = gk.Model(gk.Mixture("y", cases.NORMAL, process, observed=rows))
        return model, model.sample(20, warmup=10, chains=1, rng=1), true_labels


def test_the_clusters_are_found(fitted_run):
    clusters = fitted_run[1].clusters("y")
    summary = clusters.summary()
    assert summary["size"].sum() == ROW_COUNT - MISSING_COUNT
    np.testing.assert_allclose(summary["share"][:5], cases.WEIGHTS, rtol=0.25, atol=0)
    assert (abs(summary["mean"][:5] - cases.MEANS) < 5 / np.sqrt(ROW_COUNT * cases.WEIGHTS)).all()
    assert clusters.n_clusters().min() >= 5
    assert clusters.assign(cases.MEANS).idxmax(axis=1).tolist() == [0, 1, 2, 3, 4]


def test_labels_and_uncertainty_are_lazy_and_correct(fitted_run):
    clusters, true_labels = fitted_run[1].clusters("y"), fitted_run[2].compute()
    labels, uncertainty = clusters.labels(), clusters.uncertainty()
    assert isinstance(labels, da.Array)
    assert labels.chunks == uncertainty.chunks == fitted_run[2].chunks
    labels, uncertainty = dask.compute(labels, uncertainty)
    assert (labels[:MISSING_COUNT] == 0).all()
    np.testing.assert_allclose(uncertainty[:MISSING_COUNT], 1 - cases.WEIGHTS[0], atol=0.01)
    is_mislabelled = (labels != true_labels)[MISSING_COUNT:]
    assert is_mislabelled.mean() < 0.01
    assert abs(is_mislabelled.sum() - uncertainty[MISSING_COUNT:].sum()) < 4 * np.sqrt(
        2 * is_mislabelled.sum()
    )


def test_uncertainty_counts_draws_that_split_the_reported_cluster():
    y = np.array([4.0, 5] * 4)
    mixture = gk.Mixture("y", cases.POISSON, observed=da.from_array(y, 4))
    clusters = gk.Model(mixture).sample(100, warmup=10, chains=1, rng=1).clusters("y")
    assert len(clusters.summary()) == 1
    within_reference = clusters.assign(y)["new"].to_numpy()
    assert (clusters.uncertainty().compute() > within_reference + 0.2).all()


def test_predictive_density_and_summary_are_correct(fitted_run):
    fit, x = fitted_run[1], cases.MEANS[:4]
    density = stats.norm.pdf(x[:, None], cases.MEANS) @ cases.WEIGHTS
    np.testing.assert_allclose(fit.predictive("y").density(x), density, rtol=0.04)
    assert fit.summary().loc["alpha", "mean"] == pytest.approx(fit["alpha"].mean())
    assert "alpha" in repr(fit)
    assert "alpha" in fit.to_datatree()["posterior"]


def test_results_that_need_all_rows_raise(fitted_run):
    fit = fitted_run[1]
    clusters = fit.clusters("y")
    for call in fit.loo, clusters.similarity, clusters.parameters, lambda: fit["y"]:
        with pytest.raises(ValueError, match="Dask array"):
            call()
    with pytest.raises(ValueError, match="loss needs every draw's labels"):
        clusters.labels(loss="binder")
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match=r"distributed\.Client"):
        fitted_run[0].sample(executor=pool)


def test_a_saved_run_resumes_as_one_longer_run(tmp_path):
    options, path = {"warmup": 5, "chains": 2, "rng": 1}, tmp_path / "run.nc"
    gk.Model(cases.create_small_mixture()).sample(10, **options).save(path)
    model = gk.Model(cases.create_small_mixture())
    cases.assert_same_draws(model.resume(model.load(path), draws=10), model.sample(20, **options))
    other = gk.Mixture("y", cases.POISSON, observed=da.from_array(cases.SMALL_COUNTS + 1, 2))
    with pytest.raises(ValueError, match="'y'"):
        gk.Model(other).load(path)
