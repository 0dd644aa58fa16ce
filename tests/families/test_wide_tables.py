"""The work for a `Product` is linear in its number of columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from gibbskit.families.cluster_scale import estimate_cluster_scale
from gibbskit.family_formulas import FamilyFormulas


def simulate_table(column_count, row_count=30):
    rng = np.random.default_rng(0)
    labels = np.arange(row_count) % 3
    means = 3 * rng.normal(size=(3, column_count))
    return pd.DataFrame(rng.normal(means[labels])).add_prefix("x"), labels


def count_signature_reads(column_count, monkeypatch):
    table = pd.DataFrame(np.ones((5, column_count)))
    family = gk.Product(dict.fromkeys(table, gk.PoissonGamma(shape=1, rate=1)))
    known = {"exposure": dict.fromkeys(table, 2.0)}
    original, calls = FamilyFormulas.known_defaults, []
    with monkeypatch.context() as patch:
        patch.setattr(FamilyFormulas, "known_defaults", lambda x: calls.append(x) or original(x))
        gk.Model(gk.Mixture("y", family, observed=table, known=known)).explain()
        family.predictive(known=known)
    return len(calls)


def test_building_and_planning_visit_each_part_a_constant_number_of_times(monkeypatch):
    narrow, wide = (count_signature_reads(count, monkeypatch) for count in (20, 80))
    assert 0 < wide <= 4 * narrow


def test_the_pilot_allocates_no_column_by_column_matrix():
    table = simulate_table(600, row_count=12)[0].to_numpy()
    estimate_cluster_scale(table[:, :2], independent=True)  # Imports SciPy's modules.
    tracemalloc.start()
    try:
        estimate_cluster_scale(table, independent=True)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * 600**2 / 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_a_mixture_of_2000_columns_recovers_its_clusters():
    table, expected = simulate_table(2000, row_count=60)
    mixture = gk.Mixture("y", gk.Product.from_data(table), observed=table)
    fit = gk.Model(mixture).sample(20, warmup=50, chains=1, rng=1)
    labels = np.asarray(fit.clusters(mixture).labels())
    np.testing.assert_array_equal(labels == labels[:, None], expected == expected[:, None])
