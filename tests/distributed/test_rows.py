import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import gibbskit as gk
from gibbskit.distributed import source
from gibbskit.mixtures.chunked import load_subsample
from tests.distributed import cases

pytestmark = pytest.mark.usefixtures("synchronous")
COUNTS, EXPOSURE = np.arange(12.0), np.arange(1.0, 13)


def create_poisson_mixture(observed, **known):
    return gk.Mixture("y", cases.POISSON, observed=observed, known=known)


def create_filtered_array(values):
    padded = da.from_array(np.concatenate([values[:5], np.full(7, -1), values[5:]]), 4)
    return padded[padded >= 0]


@pytest.mark.parametrize(
    "form",
    [
        lambda x: da.from_array(x.astype(np.int8), 5),
        lambda x: da.from_array(x[:, None], 5),
        lambda x: da.from_array(x, ((0, 7, 0, 5),)),
        lambda x: xr.DataArray(da.from_array(x, 5)),
        create_filtered_array,
    ],
)
@pytest.mark.parametrize("known_form", [list, lambda x: da.from_array(x, 7), create_filtered_array])
def test_supported_input_types_give_the_same_rows(form, known_form):
    mixture = create_poisson_mixture(form(COUNTS), exposure=known_form(EXPOSURE))
    assert (mixture.size, mixture.missing_row_count) == (12, 0)
    np.testing.assert_array_equal(mixture.representative_rows.parts[0].y, COUNTS)
    np.testing.assert_array_equal(mixture.representative_rows.parts[0].known["exposure"], EXPOSURE)


def test_masks_single_known_values_and_pickling():
    masked = da.ma.masked_less(da.from_array(COUNTS, 5), 6)
    mixture = pickle.loads(pickle.dumps(create_poisson_mixture(masked, exposure=2)))
    assert mixture.missing_row_count == 6
    assert mixture.representative_rows.parts[0].known["exposure"].tolist() == [2] * 6


def test_tables_and_vectors_are_joined_across_column_chunks():
    matrix = np.arange(24.0).reshape(12, 2) ** 2
    vectors = gk.NormalInverseWishart.from_data(matrix)
    mixture = gk.Mixture("y", vectors, observed=da.from_array(matrix, (5, 1)))
    np.testing.assert_array_equal(mixture.representative_rows.parts[0].y, matrix)
    table = {"count": da.from_array(COUNTS, 5), "size": da.from_array(EXPOSURE, 4)}
    product = gk.Product({"size": cases.NORMAL, "count": cases.POISSON})
    size, count = gk.Mixture("y", product, observed=table).representative_rows.parts
    np.testing.assert_array_equal([size.y, count.y], [EXPOSURE, COUNTS])


@pytest.mark.parametrize(
    ("observed", "known", "message"),
    [
        (np.where(np.isin(COUNTS, [7, 11]), -1, COUNTS), {}, "Mixture 'y': row 7 is -1"),
        (COUNTS, {"exposure": np.where(COUNTS == 11, np.nan, 1)}, "exposure: row 11 has a missing"),
        (COUNTS, {"exposure": np.ones(5)}, "observed has 12 rows, but exposure has 5"),
        (COUNTS, {"exposur": 1}, "Did you mean 'exposure'"),
        (np.full(12, np.nan), {}, "no rows with data"),
        (np.zeros(0), {}, "has no rows"),
    ],
)
def test_invalid_rows_raise_with_their_global_index(observed, known, message):
    with pytest.raises(ValueError, match=message):
        create_poisson_mixture(da.from_array(observed, 5), **known)


def test_other_dask_collections_raise():
    with pytest.raises(TypeError, match="must be a Dask array of rows"):
        create_poisson_mixture(da.ones(3).to_delayed()[0])


def test_chunks_that_change_raise():
    calls = itertools.count()
    changing = da.ones(4, chunks=2).map_blocks(lambda x: x + next(calls), meta=np.zeros(0))
    with pytest.raises(ValueError, match="must be reproducible"):
        gk.Model(create_poisson_mixture(changing)).sample(1, warmup=0, chains=1, rng=1)


def test_a_subsample_is_small_aligned_and_independent_of_chunks():
    y = np.arange(10**6)
    subsample = load_subsample({"y": da.from_array(y, 300_000), "twice": 2 * y})
    assert len(np.unique(subsample["y"])) == source.SUBSAMPLE_ROWS
    assert abs(subsample["y"].mean() - y.mean()) < 4 * y.std() / source.SUBSAMPLE_ROWS**0.5
    np.testing.assert_array_equal(subsample["twice"], 2 * subsample["y"])
    np.testing.assert_array_equal(subsample["y"], load_subsample(da.from_array(y, 70_000)))


def test_from_data_reads_only_a_subsample(monkeypatch):
    rows = cases.generate_normal_clusters(400_000, 4)[0]
    expected = gk.NormalGamma.from_data(load_subsample(rows))
    monkeypatch.delattr(da.Array, "__array__")
    assert gk.NormalGamma.from_data(rows) == expected
    assert gk.Product.from_data({"y": rows}).parts()["y"] == expected
