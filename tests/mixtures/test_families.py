"""Each family under each kernel."""

import numpy as np
import pandas as pd
import pytest

import gibbskit as gk
from tests.mixtures.exact import assert_exact, each_kernel, sample, sample_labels

TABLE = pd.DataFrame(
    {
        "count": [0, 2, 1, np.nan, 4],
        "real": [0.1, np.nan, -0.4, 1.5, 0.9],
        "noisy": [0.3, -0.2, 1.1, 0.8, np.nan],
        "centred": [0.1, -2.0, 0.4, 1.0, -0.3],
        "u": [0.0, 0.5, np.nan, 1.2, -0.6],
        "v": [0.2, 0.9, np.nan, 0.7, 0.1],
        "successes": [0, 1, 3, 2, 1],
        "label": ["a", "c", None, "a", "b"],
        "heads": [2, 0, 1, 3, 0],
        "tails": [1, 2, 1, 0, 0],
        "wait": [0.2, 1.5, 0.7, np.nan, 3.0],
        "response": [0.1, 0.8, np.nan, 1.9, -0.5],
    }
)
KNOWN = {
    "exposure": [1, 2, 0.5, 1, 3],
    "noise_sd": [1, 0.5, 2, 1, 1],
    "trials": [3, 2, 3, 3, 4],
    "covariates": [[1, 0], [1, 1], [1, 2], [1, 1.5], [1, -1]],
}
PARTS = {
    "count": gk.PoissonGamma(shape=2, rate=1),
    "real": gk.NormalGamma(mean=0, strength=1, shape=2, rate=1),
    "noisy": gk.NormalKnownVariance(mean=0, sd=1),
    "centred": gk.NormalKnownMean(shape=2, rate=2, known_mean=0.1),
    ("u", "v"): gk.NormalInverseWishart(mean=[0, 0], strength=1, df=4, scale=[[2, 1], [1, 2]]),
    "successes": gk.BinomialBeta(a=2, b=3),
    "label": gk.CategoricalDirichlet(concentration=[1, 2, 0.5], categories=list("abc")),
    ("heads", "tails"): gk.MultinomialDirichlet(concentration=[2, 1]),
    "wait": gk.ExponentialGamma(shape=2, rate=2),
    "response": gk.LinearRegression(mean=[0, 0.5], strength=[1, 2], shape=2, rate=1),
}


def create_mixture(*keys):
    family = gk.Product({key: PARTS[key] for key in keys})
    known = {name: KNOWN[name] for name in family.known_defaults()}
    return gk.Mixture("m", family, observed=TABLE, known=known)


@each_kernel
@pytest.mark.parametrize("key", PARTS, ids=lambda key: type(PARTS[key]).__name__)
def test_uncompiled_sweeps_keep_statistics_that_agree_with_the_labels(key, kernel, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    mixture = create_mixture(key)
    model, order = gk.Model(mixture), mixture.row_ordering.order
    chain = model.chain(kernels=[kernel(mixture)], init={"m": [0, 0, 1, 1, 2]}, rng=1)
    stored = chain.take(8).collect().partitions["m"]
    labels = np.zeros(5, int)
    labels[order] = stored.labels[0, -1]
    restarted = model.chain(init={"m": labels}, rng=1).start().state.get_clusters(mixture)
    last = stored.table[stored.starts[0, -1] :]
    for position, cluster in enumerate(stored.labels[0, -1]):
        expected = restarted.stats[restarted.labels[position]]
        np.testing.assert_allclose(last[cluster, 1:], expected, atol=1e-12)


@pytest.mark.slow
@each_kernel
def test_a_product_of_all_families_with_empty_cells_matches_enumeration(kernel, monkeypatch):
    mixture = create_mixture(*PARTS)
    # PolyaUrn never redraws a cluster's parameters, and with so many it mixes slowly.
    thin = 20 if kernel is gk.kernels.PolyaUrn else 1
    assert_exact(sample_labels(mixture, [kernel], thin=thin), mixture)
    compiled = sample_labels(mixture, [kernel], 10, warmup=0, chains=1)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    np.testing.assert_array_equal(
        sample_labels(mixture, [kernel], 10, warmup=0, chains=1), compiled
    )


@pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
def test_vector_families_take_variables(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    centre, df = gk.Normal("centre", mean=0, sd=1, size=2), gk.Gamma("df", shape=2, rate=1)
    parts = {
        ("u", "v"): gk.NormalInverseWishart(mean=centre, strength=1, df=df, scale=1),
        "label": gk.CategoricalDirichlet(concentration=df / 2, categories=list("abc")),
        "response": gk.LinearRegression(mean=centre, strength=1, shape=2, rate=df),
    }
    known = {"covariates": KNOWN["covariates"]}
    mixture = gk.Mixture("m", gk.Product(parts), observed=TABLE, known=known)
    fit = sample(mixture, draws=20, warmup=0, chains=1)
    assert (fit["df"] > 1).all(), "two columns need more than one degree of freedom"
    assert len(np.unique(fit["centre"])) == 40
