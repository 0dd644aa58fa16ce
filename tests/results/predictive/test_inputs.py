"""Accepted input formats for new rows and known values, and errors for invalid input."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gibbskit as gk

FAMILY = gk.PoissonGamma(shape=2, rate=0.3)


@pytest.fixture(scope="module")
def fit():
    plain = gk.Mixture("plain", FAMILY, observed=[0, 1, None, 14])
    exposed = gk.Mixture("exposed", FAMILY, observed=[3, 9], known={"exposure": [1, 2]})
    return gk.Model(plain, exposed).chain(rng=1).take(30).collect()


@pytest.mark.parametrize("method", ["density", "log_density", "cdf", "quantile", "impute"])
def test_any_number_of_rows(fit, method):
    call = getattr(fit.predictive("plain"), method)
    for x, shape in ([], (0,)), (1, ()), ([1], (1,)), (np.ones((3, 1), np.int8), (3,)):
        assert np.shape(call(x)) == shape
        assert np.shape(call(x, per_draw=True)) == (1, 30, *shape)


def test_empty_input(fit):
    predictive = fit.predictive("plain")
    assert predictive.band([]).shape == (0, 3)
    assert predictive.sample(0).shape == (0,)
    assert predictive.sample(0, per_draw=True).shape == (1, 30, 0)


def test_outside_the_support(fit):
    predictive = fit.predictive("plain")
    assert not predictive.density([-1, 2.5, np.inf]).any()
    assert not predictive.band([-1, 2.5]).to_numpy().any()
    assert predictive.cdf([-np.inf, -0.5, 1e200, np.inf]) == pytest.approx([0, 0, 1, 1])
    assert predictive.log_density([None]) == [0]
    assert np.isnan(predictive.cdf(np.nan))
    assert predictive.quantile(predictive.cdf([0, 3, 9])).tolist() == [0, 3, 9]


def test_impute_preserves_observed_values(fit):
    rows = pd.Series([4, None, 7], index=[*"abc"], name="n", dtype="Int64")
    filled = fit.predictive("plain").impute(rows, rng=1)
    assert (filled.a, filled.c, filled.name, filled.hasnans) == (4, 7, "n", False)


def test_per_row_known_values():
    exposure = np.array([0.5, 4, 0.5])
    predictive, exact = (
        FAMILY.predictive(known={"exposure": exposure}),
        stats.nbinom(2, 0.3 / (0.3 + exposure)),
    )
    assert predictive.density([1, 2, 3]) == pytest.approx(exact.pmf([1, 2, 3]))
    assert predictive.density(2) == pytest.approx(exact.pmf(2))
    assert predictive.cdf([1, 2, 3]) == pytest.approx(exact.cdf([1, 2, 3]))
    assert predictive.mean() == pytest.approx(exact.mean())
    assert predictive.quantile(0.5).tolist() == exact.median().tolist()
    assert predictive.probability_less(FAMILY.predictive()).shape == (3,)
    assert predictive.sample(3, rng=1).shape == (3,)
    with pytest.raises(ValueError, match="known values for 3 rows, not 2"):
        predictive.density([1, 2])


def test_zero_exposure_gives_zero_counts(fit):
    predictive = fit.predictive("exposed", known={"exposure": 0})
    assert predictive.density([0, 1]) == pytest.approx([1, 0])
    assert (predictive.mean(), predictive.quantile(1), predictive.sample(5).sum()) == (0, 0, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: fit.predictive("exposed"), ValueError, "needs known=.'exposure'"),
        (lambda fit: fit.predictive("plain", known={"exposur": 1}), ValueError, "Did you mean"),
        (lambda fit: fit.predictive("plain", known={"exposure": -1}), ValueError, "0 or more"),
        (lambda fit: fit.predictive("plain").band([1], level=95), ValueError, "level"),
        (lambda fit: fit.predictive("plain").quantile(1.5), ValueError, "from 0 to 1"),
        (lambda fit: fit.predictive("plain").density(["a"]), TypeError, "numeric"),
        (lambda fit: fit.predictive("plain").impute([-1]), ValueError, "a count"),
        (lambda fit: fit.predictive("plain").sample(-1), ValueError, "size"),
        (lambda fit: fit.predictive("plain").sample(10**13), MemoryError, "fewer rows"),
        (lambda fit: fit.predictive("plain").probability_less(3), TypeError, "Predictive"),
        (
            lambda fit: fit.predictive("plain").probability_less(
                FAMILY.predictive(), per_draw=True
            ),
            ValueError,
            "Cannot pair",
        ),
    ],
)
def test_invalid_arguments_raise(fit, call, error, message):
    with pytest.raises(error, match=message):
        call(fit)


@pytest.mark.parametrize("per_draw", [False, True])
def test_per_row_results_match_individual_calls(fit, per_draw):
    def compute_results(exposure, x):
        predictive = fit.predictive("exposed", known={"exposure": exposure})
        calls = (predictive.cdf, x), (predictive.quantile, 0.9), (predictive.mean,)
        probability_less = predictive.probability_less(fit.predictive("plain"), per_draw=per_draw)
        return np.array(
            [probability_less, *(call(*arguments, per_draw=per_draw) for call, *arguments in calls)]
        )

    individual_results = np.stack(
        [compute_results(*pair) for pair in ((0.5, 2), (30, 100), (0.5, 4))], axis=-1
    )
    assert compute_results(pd.Series([0.5, 30, 0.5]), [2, 100, 4]) == pytest.approx(
        individual_results
    )
