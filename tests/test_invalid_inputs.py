"""Invalid input raises immediately, with a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import gibbskit as gk

POISSON = gk.PoissonGamma(shape=2, rate=0.1)
COUNT_ENTRY_POINTS = {
    "'y'": lambda y: gk.Poisson("y", rate=1, observed=y),
    "'m'": lambda y: gk.Mixture("m", POISSON, observed=y),
    "PoissonGamma": POISSON.posterior,
    "column 'n'": lambda y: gk.Mixture("m", gk.Product({"n": POISSON}), observed={"n": y}),
    "trials": lambda y: gk.Binomial("y", trials=y, probability=0.5),
}


@pytest.mark.parametrize("name", COUNT_ENTRY_POINTS)
@pytest.mark.parametrize("invalid", [-1, 2.5, np.inf, "n/a", "3", 1j, pd.Timestamp(0)])
def test_an_invalid_count_is_reported_with_its_row(name, invalid):
    with pytest.raises((ValueError, TypeError)) as exception_info:
        COUNT_ENTRY_POINTS[name](pd.Series([1, invalid, invalid], ["a", "b", "c"], dtype=object))
    for part in name, "row 1 (index 'b')", str(invalid):
        assert part in str(exception_info.value)


def build_normal(name="a", **keywords):
    return gk.Normal(name, **{"mean": 0, "sd": 1, **keywords})


def build_vector_mixture(rows, scale=((1, 0), (0, 1))):
    family = gk.NormalInverseWishart(mean=[0, 0], strength=1, df=4, scale=scale)
    return gk.Mixture("m", family, observed=rows)


def build_count_mixture(y, **known):
    return gk.Mixture("m", POISSON, observed=y, known=known)


def sample_model(**keywords):
    return gk.Model(build_normal("y", sd=gk.Gamma("s", shape=1, rate=1), observed=[1])).sample(
        **keywords
    )


def build_categorical(**keywords):
    probabilities = gk.Dirichlet("p", concentration=1, index=[1, 0])
    return gk.Categorical("z", probabilities=probabilities, **keywords)


SERIES, TABLE = pd.Series([1, 2]), gk.Product({"n": POISSON, "k": POISSON})
INVALID_CALLS = [
    (lambda: gk.Binomial("r", trials=3, probability=0.5, observed=[1, 4]), "row 1 is 4.*trials"),
    (lambda: gk.BinomialBeta(a=1, b=1).posterior([1, 4], known={"trials": 3}), "row 1 is 4"),
    (lambda: build_normal(observed=[]), "no rows"),
    (lambda: build_count_mixture([]), "no rows"),
    (lambda: build_count_mixture([None, None]), "no rows with data"),
    (lambda: build_count_mixture({1, 2}), "in order"),
    (lambda: build_count_mixture(np.array([1, 2], "m8[s]")), "must be numeric"),
    (lambda: build_count_mixture(np.ones((3, 2))), "one column"),
    (lambda: build_vector_mixture(np.ones((2, 5))), "transposed"),
    (lambda: np.ones((2, 5)) @ build_normal(size=2), "transposed"),
    (lambda: build_vector_mixture([[1, 2], [3]]), "ragged"),
    (lambda: build_vector_mixture([[1, 2], [3, None]]), "row 1.*Product"),
    (lambda: build_vector_mixture([[1, 2]], scale=[[1, 2], [2, 1]]), "positive definite"),
    (lambda: build_normal(mean=[1, 2], observed=[1, 2, 3]), "lengths disagree"),
    (lambda: build_count_mixture([1, 2], exposure=[1, 2, 3]), "2 rows, but exposure has 3"),
    (lambda: TABLE.posterior({"n": [1], "k": [1, 2]}), "lengths disagree"),
    (lambda: TABLE.posterior({"n": [1], "kk": [1]}), "no column 'k'"),
    (lambda: build_normal(mean=SERIES[::-1], observed=SERIES), "indexes disagree"),
    (lambda: build_count_mixture(SERIES, exposure=SERIES[::-1]), "indexes disagree"),
    (lambda: TABLE.posterior({"n": SERIES, "k": SERIES[::-1]}), "indexes disagree"),
    (lambda: build_normal(index=[1, 0]) * SERIES, "expression of 'a'.*different orders"),
    (lambda: build_normal(index=[1, 0]) @ SERIES, "product with a.*different orders"),
    (lambda: build_normal(index=[0, 2])[build_categorical()], "index into a.*unknown label 1"),
    (
        lambda: build_normal(index=[1, 2])[build_categorical(observed=[0, 0])],
        "into a.*unknown label 0",
    ),
    (
        lambda: gk.Mixture("m", POISSON, index=[1, 0], known={"exposure": SERIES}),
        "Mixture 'm'.*different orders",
    ),
    (lambda: build_count_mixture([1, 2], exposure=[1, None]), "exposure: row 1 has a missing"),
    (lambda: build_count_mixture([1, 2], exposur=[1, 1]), "Did you mean 'exposure'"),
    (
        lambda: gk.Product({"n": POISSON, "k": gk.BinomialBeta(a=1, b=1)}).posterior(
            {"n": [1], "k": [1]}, known={"exposure": {"k": 5}}
        ),
        "not for the column 'k'",
    ),
    (lambda: build_normal(mean=[1, None]), "mean of Normal 'a': row 1 has a missing"),
    (
        lambda: gk.Model(
            build_normal("y", mean=build_normal() * gk.Data("x", [1, np.nan]))
        ).sample(),
        "'x': row 1 has a missing",
    ),
    (lambda: build_normal(size=2)[[0, 2]], "row 1 is 2.*0 to 1"),
    (lambda: build_normal(index=["ann"])[["ann", "anne"]], "row 1.*'anne'.*Did you mean 'ann'"),
    (lambda: build_normal(sd=[1, -1]), "sd of Normal 'a': row 1 is -1"),
    (lambda: gk.PoissonGamma(shape=0, rate=1), "shape of PoissonGamma"),
    (lambda: gk.Gamma("g", shape=1), "exactly one of rate, scale"),
    (lambda: gk.PoissonGamma(shape=1, rate=1, scale=1), "exactly one of rate, scale"),
    (lambda: gk.Model(build_normal(mean=build_normal())), "Two variables are named 'a'"),
    (lambda: build_normal(observd=[1]), "Did you mean 'observed'"),
    (lambda: sample_model(init={"ss": 1}), "Did you mean 's'"),
    (lambda: sample_model(init={"s": -1}), "'s' has zero density"),
    (lambda: sample_model(kernels=[gk.kernels.Collapsed("s")]), "Collapsed"),
]


@pytest.mark.parametrize(
    ("operation", "message"), INVALID_CALLS, ids=[text for _, text in INVALID_CALLS]
)
def test_error_message_names_the_cause(operation, message):
    with pytest.raises((ValueError, TypeError), match=message):
        operation()


@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_new_vector_rows_must_keep_the_order_of_the_fitted_columns():
    frame = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [50.0, 52.0, 51.0]})
    swapped, rows = frame[["b", "a"]], build_vector_mixture(frame)
    table = gk.Mixture("table", gk.Product({("a", "b"): rows.family}), observed=frame)
    family = gk.LinearRegression(mean=[0, 0], strength=1, shape=2, rate=1)
    line = gk.Mixture("line", family, observed=[1, 2, 3], known={"covariates": frame})
    fit = gk.Model(rows, table, line).sample(10, warmup=0, chains=1, rng=1)
    for operation in (
        fit.predictive(rows).density,
        lambda new: fit.predictive(rows).density(new.iloc[0]),
        fit.predictive(table).column(("a", "b")).density,
        fit.clusters(rows).assign,
        lambda new: fit.predictive(line, known={"covariates": new}),
    ):
        operation(frame)
        with pytest.raises(ValueError, match="different orders"):
            operation(swapped)
    by_name = fit.predictive(table).density
    np.testing.assert_array_equal(by_name(swapped), by_name(frame))
