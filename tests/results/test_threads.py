import numpy as np
import pytest

import gibbskit as gk


@pytest.fixture(scope="module")
def fit():
    y = np.random.default_rng(0).poisson(np.repeat([3, 30], 20))
    return gk.Model(gk.Mixture("y", gk.PoissonGamma(shape=2, rate=0.1), observed=y)).sample(rng=1)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("gibbskit.analysis.simulation.MAX_COMPILED_BLOCK_CELLS", 40_000)
    monkeypatch.setattr("gibbskit.analysis.predictive.scoring.MAX_OPERATIONS_PER_CALL", 1e5)


def test_results_do_not_depend_on_the_number_of_threads(fit, small_blocks, monkeypatch):
    def compute_results(thread_count):
        monkeypatch.setattr("gibbskit.threads.get_thread_count", lambda: thread_count)
        predictive = fit.predictive("y")
        rows = fit.sample_predictive("y", rng=1)
        return rows, predictive.log_density(range(300)), predictive.mean(per_draw=True)

    for serial, parallel in zip(compute_results(1), compute_results(3), strict=True):
        np.testing.assert_array_equal(serial, parallel)


def test_blocks_are_concatenated_in_order(fit, small_blocks):
    predictive, x = fit.predictive("y"), np.arange(300)
    np.testing.assert_allclose(predictive.log_density(x)[::7], predictive.log_density(x[::7]))
    means = fit.sample_predictive("y", rng=1).mean(axis=2)
    for replicated, exact in zip(means, predictive.mean(per_draw=True), strict=True):
        assert np.corrcoef(replicated, exact)[0, 1] > 0.5
