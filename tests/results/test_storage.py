from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gibbskit as gk
from gibbskit.variables.fingerprint import format_value
from tests.sampling.runs import (
    COUNTS,
    IGNORE_CONVERGENCE_WARNINGS,
    X,
    assert_same_draws,
    build_combined_model,
    build_counts,
    build_normal,
)

pytestmark = IGNORE_CONVERGENCE_WARNINGS
VERSION_1 = Path(__file__).with_name("version_1.nc")


@pytest.fixture
def path(tmp_path):
    build_combined_model().sample(20, rng=1).save(tmp_path / "run.nc")
    return tmp_path / "run.nc"


def test_run_and_selection_round_trip(path):
    fit = build_combined_model().sample(20, rng=1)
    for saved_fit in fit, fit.isel(chain=[2, 0], draw=slice(3, None, 2)):
        saved_fit.save(path)
        assert_same_draws(build_combined_model().load(path), saved_fit)


def test_xarray_reads_values_by_name_and_labels_by_row(path):
    with xr.open_datatree(path) as tree:
        np.testing.assert_array_equal(tree["posterior/mu"], build_combined_model().load(path)["mu"])
        labels = tree["clusters_y/labels"].values[0, 0]
        totals = np.bincount(np.delete(labels, 4), np.delete(COUNTS, 4))
        assert labels[4] == -1
        np.testing.assert_array_equal(tree["clusters_y/statistic_events"][: len(totals)], totals)


@pytest.mark.parametrize("name", ["a/b", "draw", " μ.. ", "manifest"])
def test_arbitrary_names_and_labels_round_trip(path, name):
    vector = gk.Normal(name, mean=0, sd=1, index=["x/y", 3, ("é", 1)])
    model = gk.Model(vector, build_counts(name=name + "/"))
    fit = model.sample(5, rng=1)
    fit.save(path)
    assert_same_draws(model.load(path), fit)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (lambda: [build_normal(mean=1), build_counts()], "mean of 'mu' was 0, but is now 1"),
        (lambda: [build_normal(X[::-1]), build_counts()], "data of 'x'"),
        (lambda: [build_normal(), build_counts(COUNTS[::-1])], "data of 'y'"),
        (lambda: [build_normal(), build_counts(shape=3)], "shape in the family of 'y'"),
        (lambda: [build_normal()], "variable 'y'"),
    ],
)
def test_loading_into_another_model_raises(path, variables, message):
    with pytest.raises(ValueError, match=rf"run\.nc.*{message}"):
        gk.Model(*variables()).load(path)


def test_corrupt_newer_and_unrelated_files_raise_and_are_unmodified(path):
    original = path.read_bytes()
    offset = original.index(build_combined_model().load(path)["mu"].tobytes())
    with h5py.File(path, "r+") as file:
        file.attrs["gibbskit_format"] = 2
    cases = [
        (path.read_bytes(), "newer"),
        (original[: len(original) // 2], "damaged"),
        (original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :], "damaged"),
        (b"", "damaged"),
        (bytes(xr.Dataset({"a": 1}).to_netcdf(engine="h5netcdf")), "not a run"),
    ]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"run\.nc.*{message}"):
            build_combined_model().load(path)
        with pytest.raises(ValueError, match=message):
            build_combined_model().sample(checkpoint=path)
        assert path.read_bytes() == content


def build_version_1_model():
    """Never change this, nor the file: every release must open it."""
    a = gk.Normal("a", mean=0, sd=10, index=["p", "q"])
    slope = gk.Data("X", [[1, 0.5], [2, 0], [3, 1]]) @ gk.Normal("b", mean=0, variance=4, size=2)
    tau = gk.Gamma("tau", shape=2, scale=0.5)
    w = gk.Normal("w", mean=a[["p", "q", "p"]] + slope, precision=tau, observed=[1, np.nan, 4])
    family = gk.Product(
        {
            "count": gk.PoissonGamma(shape=2, rate=0.1),
            "length": gk.NormalGamma(mean=1, strength=0.1, shape=2, rate=2),
        }
    )
    table = pd.DataFrame({"count": COUNTS[:10], "length": X})
    process = gk.DirichletProcess(concentration=gk.Gamma("alpha", shape=2, rate=4))
    return gk.Model(w, gk.Mixture("table", family, process, observed=table), build_counts())


def test_format_version_1_loads():
    fit = build_version_1_model().load(VERSION_1)
    with xr.open_datatree(VERSION_1) as tree:
        for name in "a", "b", "tau", "alpha":
            np.testing.assert_array_equal(fit[name], tree["posterior"][name])
        np.testing.assert_array_equal(fit["w"][..., 1:2], tree["posterior/w_imputed"])
        expected = tree["posterior/table_n_clusters"]
        np.testing.assert_array_equal(fit.clusters("table").n_clusters(), expected)
        # These come from the stored statistics, so they verify that their meaning is unchanged.
        for name, density in fit.to_datatree()["sample_stats"].items():
            difference = (density - tree["sample_stats"][name]).values
            np.testing.assert_allclose(difference, difference[0, 0], atol=1e-9)


def test_expression_serialization_is_stable():
    a = gk.Normal("a", mean=0, sd=1)
    assert format_value(gk.where(a > 0, gk.expit(a), 2)) == "select(greater(a, 0), expit(a), 2)"


def test_long_names_stay_within_the_netcdf_limit(path):
    names = "ж" * 45, "ж" * 45 + "a", "ж" * 200
    model = gk.Model(
        build_counts(name=names[0]), build_counts(name=names[1]), gk.Normal(names[2], mean=0, sd=1)
    )
    fit = model.sample(5, rng=1)
    fit.save(path)
    assert_same_draws(model.load(path), fit)
    with h5py.File(path) as file:
        paths = []
        file.visit(paths.append)
    assert max(len(name.encode()) for path in paths for name in path.split("/")) < 256
