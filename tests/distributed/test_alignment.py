"""Each exposure is its count plus one, so a mispaired row is visible."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import gibbskit as gk
from tests.distributed import cases

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
ROW_COUNT = 240
COUNTS = np.arange(ROW_COUNT)
TABLE = pd.DataFrame({"key": COUNTS * 7 % ROW_COUNT, "y": COUNTS, "exposure": COUNTS + 1.0})


def create_frame():
    return dd.from_pandas(TABLE, npartitions=6)


def merge_frames(**options):
    exposures = dd.from_pandas(TABLE[["key", "exposure"]][::-1], npartitions=5, sort=False)
    return create_frame()[["key", "y"]].merge(exposures, on="key", **options)


SHUFFLES = {
    "merge": lambda: merge_frames(broadcast=False),
    "broadcast merge": lambda: merge_frames(broadcast=True, shuffle_method="tasks"),
    "shuffle": lambda: create_frame().shuffle("key"),
    "task shuffle": lambda: create_frame().shuffle("key", shuffle_method="tasks"),
    "sort": lambda: create_frame().sort_values("key"),
    "set_index": lambda: create_frame().set_index("key"),
}


def create_mixture(counts, exposure):
    return gk.Mixture("y", cases.POISSON, observed=counts, known={"exposure": exposure})


def assert_paired(mixture):
    (part,) = mixture.representative_rows.parts
    np.testing.assert_array_equal(np.sort(part.y), COUNTS)
    np.testing.assert_array_equal(part.known["exposure"], part.y + 1)


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_shuffled_series_are_paired_and_reproducible(shuffle):
    with dask.config.set(scheduler="threads", num_workers=4):
        frame = shuffle()
        mixtures = [create_mixture(frame.y, 2 * frame.exposure / 2) for _ in range(2)]
    for mixture in mixtures:
        assert_paired(mixture)
    assert mixtures[0].checksum == mixtures[1].checksum


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_separately_computed_columns_of_a_shuffled_frame_raise(shuffle):
    frame = shuffle()
    counts, exposure = frame.y.to_dask_array(), frame.exposure.to_dask_array()
    for pair in (counts, exposure), (frame.y, exposure), (counts, TABLE.exposure.to_numpy()):
        with pytest.raises(ValueError, match="'observed' and 'exposure' cannot be paired"):
            create_mixture(*pair)
    with pytest.raises(ValueError, match="cannot be paired"):
        gk.Product.from_data({"y": counts, "exposure": exposure})


def test_columns_with_a_fixed_order_are_paired():
    for frame in create_frame(), *(shuffle().persist() for shuffle in SHUFFLES.values()):
        assert not create_mixture(frame.y, frame.exposure).source.is_shuffled
        assert_paired(create_mixture(frame.y.to_dask_array(), frame.exposure.to_dask_array()))
        assert_paired(create_mixture(frame.y.to_dask_array(), frame.exposure))
    matrix = merge_frames()[["y", "exposure"]].to_dask_array(lengths=True)
    assert_paired(create_mixture(matrix[:, 0], matrix[:, 1]))
    permuted = da.from_array(COUNTS, 50)[TABLE.key.to_numpy()]
    assert_paired(create_mixture(permuted, TABLE.key + 1))
    assert_paired(create_mixture(create_frame().y, TABLE.exposure))
    assert_paired(create_mixture(create_frame().index, create_frame().exposure))


def test_series_with_different_rows_raise():
    frame = create_frame()
    with pytest.raises(ValueError, match="different Dask DataFrames"):
        create_mixture(merge_frames().y.persist(), merge_frames().exposure.persist())
    with pytest.raises(ValueError, match="different row counts"):
        create_mixture(frame.y[frame.y > 3], frame.exposure)
    with pytest.raises(ValueError, match="indexes disagree"):
        create_mixture(frame.y[frame.y % 2 == 0], frame.exposure[frame.y % 2 == 1])
    with pytest.raises(ValueError, match="indexes disagree"):
        create_mixture(frame.y, TABLE.exposure[::-1])


def test_in_memory_variables_reject_shuffled_columns():
    frame = merge_frames()
    with pytest.raises(ValueError, match=r"compute\(\) on the DataFrame"):
        gk.Poisson("y", rate=frame.exposure, observed=frame.y)
    with pytest.raises(ValueError, match=r"compute\(\) on the DataFrame"):
        create_mixture(frame.y.compute(), frame.exposure.to_dask_array())


def test_regression_from_data_pairs_shuffled_covariates():
    expected, actual = (
        gk.LinearRegression.from_data(frame.y, known={"covariates": frame[["exposure", "key"]]})
        for frame in (TABLE, merge_frames())
    )
    np.testing.assert_allclose(actual.mean, expected.mean)


def test_a_frame_gives_the_same_rows_as_pandas(tmp_path):
    sizes = np.random.default_rng(0).lognormal(size=ROW_COUNT)
    table = TABLE.assign(size=sizes, kind=np.where(COUNTS % 3, "a", "b"))
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    frame, table = dd.read_parquet(tmp_path), table[table.y > 90]
    frame = frame[frame.y > 90]  # The first partitions are empty.
    family = gk.Product.from_data(frame[["size", "kind"]])
    assert family == gk.Product.from_data(table[["size", "kind"]])
    sharded, in_memory = (gk.Mixture("y", family, observed=rows) for rows in (frame, table))
    for actual, expected in zip(
        sharded.representative_rows.parts, in_memory.rows.parts, strict=True
    ):
        np.testing.assert_array_equal(actual.y, expected.y)
    (part,) = create_mixture(frame.y, frame.exposure).representative_rows.parts
    np.testing.assert_array_equal([part.y, part.known["exposure"]], [table.y, table.exposure])


def test_labels_require_a_fixed_row_order():
    def get_clusters(frame):
        mixture = create_mixture(frame.y, frame.exposure)
        return gk.Model(mixture).sample(3, warmup=0, chains=1, rng=1).clusters(mixture)

    with pytest.raises(ValueError, match=r"persist\(\)"):
        get_clusters(merge_frames()).labels()
    assert get_clusters(merge_frames().persist()).labels().compute().shape == (ROW_COUNT,)


@pytest.mark.slow
def test_shuffles_on_a_cluster():
    with Client(processes=False, n_workers=2, dashboard_address=None):
        for shuffle in SHUFFLES.values():
            frame = shuffle()
            assert_paired(create_mixture(frame.y, frame.exposure))
            with pytest.raises(ValueError, match="cannot be paired"):
                create_mixture(frame.y.to_dask_array(), frame.exposure.to_dask_array())
            frame = frame.persist()
            assert_paired(create_mixture(frame.y, frame.exposure.to_dask_array()))
