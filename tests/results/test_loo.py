import functools

import attrs
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

import gibbskit as gk
from gibbskit.analysis.pointwise import compute_log_likelihoods
from gibbskit.numerics.psis import compute_smoothed_scores
from gibbskit.testing.enumeration import enumerate_partitions
from tests.results.synthetic_fits import sample_autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::gibbskit.ConvergenceWarning")
Y = np.array([0.3, 0.5, 0.7, 0.9, 1.1, 1.1, 1.3, 1.5, 1.6, 2.4])
COUNTS = np.array([0, 2, 3, 9, 11, 30])
POISSON = gk.PoissonGamma(shape=2, rate=0.3)


def compute_z_scores(fit, name, exact, rows=None):
    """How many Monte Carlo standard errors each row's score lies from `exact`."""
    rows = np.arange(len(exact)) if rows is None else rows
    ratios = np.exp(-compute_log_likelihoods(fit.graph.named[name], fit, rows))
    standard_error = array_stats.mcse(ratios.reshape(len(rows), *fit.shape)) / ratios.mean(axis=1)
    return np.abs(fit.loo(name).pointwise.elpd.to_numpy() - exact) / standard_error


def fit_normal_model(y, sd=0.6, name="y", draws=1000):
    mean = gk.Normal("mu", mean=0, sd=2)
    return gk.Model(gk.Normal(name, mean=mean, sd=sd, observed=y)).sample(draws, rng=1)


def test_a_composed_model_agrees_with_exact_refits():
    family = gk.NormalKnownVariance(mean=0, sd=2, noise_sd=0.6)
    exact = [family.log_marginal(Y) - family.log_marginal(np.delete(Y, i)) for i in range(10)]
    fit = fit_normal_model(Y)
    assert compute_z_scores(fit, "y", exact).max() < 4
    result = fit.loo()
    assert result.pareto_k.max() < 0.7
    in_sample = result.pointwise.elpd + result.pointwise.p_loo
    assert compute_z_scores(fit, "y", in_sample.to_numpy()).max() > 8


def test_smoothing_matches_arviz():
    fit = fit_normal_model(np.append(Y, 4.0))
    fit = attrs.evolve(fit, flat=1.3 + 0.18 * sample_autoregressive(0.7, fit.shape)[..., None])
    terms = compute_log_likelihoods(fit.graph.named["y"], fit, np.arange(11))
    efficiency = array_stats.ess(fit["mu"], method="mean") / 4000
    assert efficiency < 0.25
    log_weights, k = array_stats.psislw(terms, r_eff=efficiency)
    result = fit.loo().pointwise
    np.testing.assert_allclose(result.elpd, logsumexp(log_weights + terms, axis=1), rtol=1e-9)
    np.testing.assert_allclose(result.pareto_k, k, atol=1e-8)


@pytest.mark.parametrize("draws", [50, 225, 4000])
def test_smoothing_matches_arviz_from_light_tails_to_ratios_that_underflow(draws):
    spreads = np.geomspace(1e-3, 1e4, 15)[:, None]
    terms = -spreads * np.random.default_rng(0).chisquare(3, (15, draws))
    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(terms[:10])  # It may give NaN for the rest.
    scores = compute_smoothed_scores(terms, skip_precise=False)
    expected = logsumexp(log_weights + terms[:10], axis=1)
    np.testing.assert_allclose(scores["elpd"][:10], expected, rtol=1e-9)
    np.testing.assert_allclose(scores["pareto_k"][:10], k, atol=1e-8)
    assert np.isfinite(scores["elpd"]).all()
    np.testing.assert_allclose(scores["lppd"], logsumexp(terms, axis=1, b=1 / draws))
    assert not scores["reliable"][10:].any()


def test_in_large_data_only_influential_rows_need_every_draw(monkeypatch):
    fit = fit_normal_model(np.append(np.random.default_rng(0).normal(1, 0.6, 1500), 20))
    subsampled = fit.loo().pointwise.elpd.to_numpy()
    monkeypatch.setattr("gibbskit.analysis.row_scores.SUBSAMPLING_THRESHOLD_TERMS", np.inf)
    full = fit.isel().loo().pointwise.elpd.to_numpy()  # `isel` bypasses the score cache.
    assert subsampled[-1] == full[-1]
    assert (subsampled != full).mean() > 0.9
    assert np.abs(subsampled - full).max() < 4 * 0.01


def compute_log_evidences(family, process, y, **known):
    """By enumeration, log p(y), and then the same without each row in turn."""

    @functools.cache
    def compute_log_marginal(rows):
        return family.log_marginal(
            y.take(rows, 0), known={k: x.take(rows) for k, x in known.items()}
        )

    def compute_log_evidence(rows):
        return logsumexp([
            process.log_probability(np.bincount(z))
            + sum(compute_log_marginal(tuple(rows[z == k])) for k in set(z))
            for z in enumerate_partitions(len(rows)) if z.max() < process.max_cluster_count
        ])  # fmt: skip

    all_rows = np.arange(len(y))
    return np.array(
        [
            compute_log_evidence(all_rows),
            *(compute_log_evidence(np.delete(all_rows, i)) for i in all_rows),
        ]
    )


TABLE = pd.DataFrame({"n": [0, 2, None, 9, 11], "x": [0.1, None, 0.3, 2.0, 2.2]})
PRODUCT = gk.Product({"n": POISSON, "x": gk.NormalGamma(mean=1, strength=0.3, shape=2, rate=0.7)})
DIRICHLET = gk.DirichletProcess(concentration=0.7)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("family", "process", "y", "known"),
    [
        (POISSON, DIRICHLET, COUNTS, {}),
        (POISSON, DIRICHLET, np.array([9, 1, 1, 9, 1, 1]), {}),
        slow(POISSON, DIRICHLET, COUNTS, {"exposure": np.array([1, 2, 0.5, 1, 3, 2])}),
        slow(POISSON, gk.PitmanYor(concentration=0.5, discount=0.3), COUNTS, {}),
        slow(POISSON, gk.FiniteDirichlet(components=4, component_concentration=0.6), COUNTS, {}),
        slow(PRODUCT, DIRICHLET, TABLE, {}),
    ],
)
def test_a_mixture_agrees_with_enumeration(family, process, y, known):
    fit = gk.Model(gk.Mixture("m", family, process, observed=y, known=known)).sample(2000, rng=1)
    full, *leave_one_out = compute_log_evidences(family, process, y, **known)
    assert compute_z_scores(fit, "m", full - np.array(leave_one_out)).max() < 4
    assert fit.loo().n_unreliable == 0


def test_mixture_p_loo_is_in_sample_density_minus_elpd():
    y = COUNTS[1:]
    fit = gk.Model(gk.Mixture("m", POISSON, DIRICHLET, observed=y)).sample(2000, rng=1)
    with_duplicate, full = compute_log_evidences(POISSON, DIRICHLET, np.append(y, y[-1]))[[0, -1]]
    scores = [
        fit.isel(draw=slice(j, j + 100)).loo().pointwise.iloc[-1] for j in range(0, 2000, 100)
    ]
    lppd = np.array([score.elpd + score.p_loo for score in scores])
    assert abs(lppd.mean() - (with_duplicate - full)) < 4 * stats.sem(lppd)
    assert scores[0].p_loo > 1


def test_multimodal_nearly_equal_ratios_are_reliable():
    """A mixture's ratios are like these: one mode for each likely partition."""
    rng = np.random.default_rng(0)
    terms = -0.2 * (rng.random((1, 4000)) < 0.02) + 1e-4 * rng.normal(size=4000)
    assert array_stats.psislw(terms)[1] > 3
    assert compute_smoothed_scores(terms, skip_precise=False)["reliable"].all()
    scores = compute_smoothed_scores(terms, skip_precise=True)
    assert scores["reliable"].all()
    assert scores["elpd"] == pytest.approx(-np.log(np.exp(-terms).mean()))


@pytest.mark.parametrize("skip_precise", [False, True])
def test_a_heavy_tail_is_never_skipped(skip_precise):
    terms = np.log(np.random.default_rng(0).random((20, 4000)))  # Pareto ratios, with k = 1.
    scores = compute_smoothed_scores(terms, skip_precise)
    np.testing.assert_allclose(scores["pareto_k"], array_stats.psislw(terms)[1])
    assert not scores["reliable"].any()


@pytest.mark.slow
def test_a_mixture_whose_likelihood_has_a_variable_agrees_with_quadrature():
    y, family = Y[::2], functools.partial(gk.NormalKnownVariance, mean=1, sd=0.8)
    noise = gk.Uniform("noise", low=0.3, high=1.1)
    fit = gk.Model(gk.Mixture("m", family(noise_sd=noise), DIRICHLET, observed=y)).sample(rng=1)
    nodes, weights = np.polynomial.legendre.leggauss(10)
    grid = [compute_log_evidences(family(noise_sd=0.7 + 0.4 * x), DIRICHLET, y) for x in nodes]
    full, *leave_one_out = logsumexp(grid, axis=0, b=weights[:, None])
    assert compute_z_scores(fit, "m", full - np.array(leave_one_out)).max() < 4


def test_single_row_is_scored_by_the_prior_and_missing_rows_are_skipped():
    fit = gk.Model(gk.Mixture("m", POISSON, observed=[None, 7])).sample(50, rng=1)
    assert list(fit.loo().pointwise.index) == [1]
    assert fit.loo().elpd == pytest.approx(stats.nbinom(2, 0.3 / 1.3).logpmf(7))


def test_only_draws_with_labels_are_used():
    fit = gk.Model(gk.Mixture("m", POISSON, observed=COUNTS)).sample(rng=1)
    partition = fit.partitions["m"]
    thinned = attrs.evolve(
        partition, labelled_draws=partition.labelled_draws[::4], labels=partition.labels[:, ::4]
    )
    thinned_fit = attrs.evolve(fit, partitions={"m": thinned})
    assert thinned_fit.loo().elpd == fit.isel(draw=slice(None, None, 4)).loo().elpd


def test_an_influential_row_is_named():
    with pytest.warns(UserWarning, match=r"unreliable, such as y\[far\]"):
        result = fit_normal_model(
            pd.Series([0, 0.1, 0.2, 9], ["a", "b", "c", "far"]).iloc[::-1]
        ).loo()
    assert result.pareto_k["far"] > 0.7


def test_compare_names_the_unreliable_fit():
    with pytest.warns(UserWarning, match="rows in 'thin' are unreliable"):
        gk.compare({"thin": fit_normal_model([0, 0.1, 0.2, 9])})


def test_compare_ranks_fits_and_pairs_their_rows():
    y = pd.Series(Y)
    fits = {
        "wide": fit_normal_model(y, sd=3),
        "right": fit_normal_model(y),
        "reversed": fit_normal_model(y[::-1], 3),
    }
    table = gk.compare(fits)
    differences = fits["wide"].loo().pointwise.elpd - fits["right"].loo().pointwise.elpd
    assert table.index[0] == "right"
    assert table.difference["wide"] == pytest.approx(differences.sum())
    assert table.difference_se["wide"] == pytest.approx(np.sqrt(10) * differences.std(ddof=0))
    assert table.difference_se["reversed"] == pytest.approx(table.difference_se["wide"], rel=0.01)


def test_grouped_model_can_be_compared_with_pooled_model():
    y = pd.Series(COUNTS)
    groups = gk.Mixture("a", POISSON, observed=y[::2]), gk.Mixture("b", POISSON, observed=y[1::2])
    models = {"split": gk.Model(*groups), "pooled": gk.Model(gk.Mixture("y", POISSON, observed=y))}
    assert len(gk.compare({name: model.sample(rng=1) for name, model in models.items()})) == 2


@pytest.mark.parametrize("other", [Y[:-1], Y + 1e-9, Y[::-1], np.where(Y > 2, np.nan, Y)])
def test_comparing_fits_of_different_data_raises(other):
    with pytest.raises(ValueError, match="different data"):
        gk.compare({"first": fit_normal_model(Y), "second": fit_normal_model(other)})


def test_invalid_loo_and_compare_arguments_raise():
    fit = fit_normal_model(Y)
    with pytest.raises(ValueError, match="'mu' has no observed rows"):
        fit.loo("mu")
    with pytest.raises(ValueError, match="at least 50 draws"):
        fit.isel(draw=slice(5)).loo()
    with pytest.raises(TypeError, match="mapping from names to fits"):
        gk.compare([fit, fit])
