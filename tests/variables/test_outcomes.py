"""Count, ordinal and multinomial outcomes: extreme parameters, labels, errors and posteriors."""

import itertools

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

LEVELS = ["low", "medium", "high"]


def declare_real(name, **keywords):
    return gk.Normal(name, mean=0, sd=1, **keywords)


def evaluate(variable, **values):
    return variable.evaluate_log_density({key: np.atleast_1d(x) * 1.0 for key, x in values.items()})


@pytest.mark.slow
def test_negative_binomial_is_exact_at_extreme_parameters():
    counts = [0, 1, 7, 5000]
    mean, dispersion = gk.exp(declare_real("a")), gk.exp(declare_real("b"))
    y = gk.NegativeBinomial("y", mean=mean, dispersion=dispersion, observed=counts)
    pairs = itertools.product([-900, -30, 2, 30], [-900, -20, 1, 6.9, 6.91, 25, 40, 900])
    for a, b in [*pairs, (900, 1), (900, -900)]:
        with mp.workdps(500):
            m, r = mp.exp(a), mp.exp(b)
            expected = [
                mp.loggamma(k + r) - mp.loggamma(r) - mp.loggamma(k + 1)
                - r * mp.log1p(m / r) - k * mp.log1p(r / m)
                for k in counts
            ]  # fmt: skip
        assert evaluate(y, a=a, b=b) == pytest.approx(
            np.array(expected, float), rel=1e-11, abs=1e-11
        )


def test_beta_binomial_is_exact_at_extreme_parameters():
    counts, shapes = [0, 3, 20], {key: gk.exp(declare_real(key)) for key in "ab"}
    y = gk.BetaBinomial("y", trials=20, **shapes, observed=counts)
    for log_a, log_b in itertools.product([-900, -5, 1, 7, 40, 900], repeat=2):
        with mp.workdps(500):
            a, b = mp.exp(log_a), mp.exp(log_b)
            terms = [
                mp.fprod([a + j for j in range(k)] + [b + j for j in range(20 - k)]) for k in counts
            ]
            total = mp.fprod(a + b + j for j in range(20))
            expected = [
                mp.log(mp.binomial(20, k) * x / total) for k, x in zip(counts, terms, strict=True)
            ]
        assert evaluate(y, a=log_a, b=log_b) == pytest.approx(np.array(expected, float), abs=1e-9)


def test_geometric_is_exact_for_a_small_probability():
    y = gk.Geometric("y", probability=1e-18 * gk.HalfNormal("x", sd=1), observed=[1e18])
    assert evaluate(y, x=2) == pytest.approx(np.log(2e-18) - 2)


@pytest.mark.parametrize(
    ("cls", "cdf"), [(gk.OrderedLogistic, mp.sigmoid), (gk.OrderedProbit, mp.ncdf)]
)
def test_ordinal_is_exact_in_both_tails(cls, cdf):
    y = cls("y", predictor=declare_real("eta"), cutpoints=[-1, 0, 2], observed=[0, 1, 2, 3])
    for eta in -900, -40, -0.5, 1, 40, 900:
        edges, sign = [-mp.inf, -1, 0, 2, mp.inf], np.sign(eta)
        with mp.workdps(50):
            masses = np.diff([sign * cdf(sign * (edge - eta)) for edge in edges])
            expected = [float(mp.log(mass)) for mass in masses]
        assert evaluate(y, eta=eta) == pytest.approx(expected, rel=1e-12)


def test_unknown_cutpoints_that_are_unordered_have_zero_density():
    y = gk.OrderedProbit("y", predictor=0, cutpoints=declare_real("c", size=2), observed=[0, 2])
    assert (evaluate(y, c=[1, -1]) == -np.inf).all()


@pytest.mark.parametrize("levels", [LEVELS, [1, 2, 3], [2, 1, 0]])
def test_ordered_categorical_gives_the_levels(levels):
    observed = pd.Series(pd.Categorical([levels[2], levels[0], None], levels, ordered=True))
    y = gk.OrderedLogistic("y", predictor=0, cutpoints=[-1, 2], observed=observed)
    assert y.categories == tuple(levels)
    assert evaluate(y, y=[2, 0, 1]) == pytest.approx(
        np.log(np.diff(special.expit([-np.inf, -1, 2, np.inf]))[[2, 0, 1]])
    )
    np.testing.assert_array_equal(y.observed, [2, 0, np.nan])


def test_multinomial_agrees_with_scipy():
    counts, probabilities = np.array([[1, 0, 3], [0, 0, 0], [2, 5, 1]]), [0.2, 0.5, 0.3]
    y = gk.Multinomial("y", probabilities=probabilities, observed=counts)
    assert evaluate(y) == pytest.approx(stats.multinomial.logpmf(counts, [4, 0, 8], probabilities))
    rows = np.array([[0.4, 0, 0.6], probabilities, [0.4, 0, 0.6]])
    y = gk.Multinomial("y", probabilities=rows, observed=counts)
    assert evaluate(y) == pytest.approx([stats.binom.logpmf(1, 4, 0.4), 0, -np.inf])
    latent = gk.Multinomial("z", trials=4, probabilities=probabilities, index=["a", "b"])
    assert latent.shape == (2, 3)
    assert np.isfinite(evaluate(latent, z=[1, 0, 3, 1, 1, 3])).tolist() == [True, False]


def declare_ordinal(**keywords):
    return gk.OrderedLogistic("y", **{"predictor": 0, "cutpoints": [-1, 2]} | keywords)


def declare_multinomial(**keywords):
    return gk.Multinomial("y", probabilities=[0.5, 0.5], **keywords)


ERRORS = {
    "'y' has labels without an order": lambda: declare_ordinal(observed=LEVELS),
    "without an order. List the levels": lambda: declare_ordinal(observed=pd.Categorical(LEVELS)),
    "3 levels.*2 entries, not 1": lambda: declare_ordinal(
        cutpoints=[0], observed=pd.Categorical(LEVELS, LEVELS, ordered=True)
    ),
    "row 2 is 3.0, not within 0 to 2": lambda: declare_ordinal(observed=[1, 2, 3]),
    "cutpoints of OrderedLogistic 'y'.*increasing": lambda: declare_ordinal(cutpoints=[2, -1]),
    "'y': row 1.*'b'.* has the total 4, but trials is 3": lambda: declare_multinomial(
        trials=3, observed=pd.DataFrame([[1, 2], [2, 2]], ["a", "b"])
    ),
    "row 1 has a missing count": lambda: declare_multinomial(observed=[[1, 2], [np.nan] * 2]),
    "row 1 has the total 4, but trials is 3": lambda: declare_multinomial(
        trials=3, observed=[[1, 2], [4, np.nan]]
    ),
    "'y': row 0.*whole number": lambda: declare_multinomial(observed=[[1.5, 2]]),
    "Multinomial 'y' needs trials": declare_multinomial,
    "trials of Multinomial 'y' must be known": lambda: declare_multinomial(
        trials=gk.Poisson("n", rate=3)
    ),
    "probability of Geometric 'y': row 1": lambda: gk.Geometric("y", probability=[0.5, 0]),
    "row 0 is 0.0.*1 or more": lambda: gk.Geometric("y", probability=0.5, observed=[0]),
    "nsample of Hypergeometric 'y': row 1": lambda: gk.Hypergeometric(
        "y", ngood=2, nbad=3, nsample=[5, 6]
    ),
    "row 1 is 1.0, not within 2": lambda: gk.Pareto("y", shape=1, scale=2, observed=[3, 1]),
    "cannot exceed trials": lambda: gk.BetaBinomial("y", trials=2, a=1, b=1, observed=[3]),
}


@pytest.mark.parametrize("message", ERRORS)
def test_invalid_input_raises(message):
    with pytest.raises((ValueError, TypeError), match=message):
        ERRORS[message]()


@pytest.mark.slow
@pytest.mark.parametrize("probabilities", [[0.2, 0, 0.5, 0.3], [1 - 2e-6, 0, 1e-6, 1e-6]])
def test_latent_multinomial_matches_enumeration(probabilities):
    """With the second prior, nearly every prior draw is the same, but the posterior is wide."""
    z = gk.Multinomial("z", trials=4, probabilities=probabilities)
    y = gk.Normal("y", mean=z, sd=0.3, observed=[0.6, 0.4, 2.7, 1.5])
    draws = gk.Model(y).sample(draws=5000, rng=1)["z"]
    states = np.array([x for x in itertools.product(range(5), repeat=4) if sum(x) == 4])
    log_weights = stats.multinomial.logpmf(states, 4, probabilities)
    log_weights += stats.norm.logpdf(y.observed, states, 0.3).sum(axis=1)
    expected = special.softmax(log_weights) @ states
    assert (draws.sum(axis=-1) == 4).all()
    assert not draws[..., 1].any()
    for j in 0, 2, 3:
        assert_mean(draws[..., j], expected[j])


@pytest.mark.slow
def test_vague_inverse_gamma_is_exact_beyond_float64():
    """The likelihood is bounded, so half of the posterior lies above 1e300."""
    v = gk.InverseGamma("v", shape=0.001, scale=0.001)
    y = gk.Bernoulli("y", probability=gk.where(v > 1, 0.6, 0.3), observed=[1])
    fit = gk.Model(y).sample(draws=10_000, rng=1)
    tail = (
        (0.001 * 1e-300) ** 0.001 / special.gamma(1.001) * np.exp(-0.001 * (1000 - np.log(1e300)))
    )
    evidence = 0.3 + 0.3 * special.gammainc(0.001, 0.001)
    assert_mean(fit[gk.log(v)] > 1000, 0.6 * tail / evidence)


def build_negative_binomial():
    mean = gk.exp(1 + declare_real("slope") * np.array([-0.5, 0, 1]))
    dispersion = gk.InverseGamma("r", shape=3, scale=4)
    return gk.NegativeBinomial("y", mean=mean, dispersion=dispersion, observed=[0, 2, 5])


def build_ordinal():
    cutpoints = gk.Normal("cut", mean=0, sd=1.5, size=2, ordered=True)
    predictor = declare_real("slope") * np.array([-1, 0, 2])
    observed = pd.Categorical(LEVELS, LEVELS, ordered=True)
    return gk.OrderedProbit("y", predictor=predictor, cutpoints=cutpoints, observed=observed)


def build_multinomial():
    probabilities = gk.softmax(np.array([[0.5], [-1]]) * declare_real("slope", size=3))
    return gk.Multinomial("y", probabilities=probabilities, observed=[[1, 0, 3], [2, 2, 2]])


def build_bounded_counts():
    ngood = gk.BetaBinomial("ngood", trials=9, a=gk.Pareto("a", shape=3, scale=1), b=2)
    return gk.Hypergeometric("y", ngood=ngood, nbad=6, nsample=[3, 5], observed=[1, 2])


BUILDERS = [build_negative_binomial, build_ordinal, build_multinomial, build_bounded_counts]


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDERS)
def test_model_passes_check_sampler(build):
    gk.testing.check_sampler(gk.Model(build()))


def build_regression(name, x):
    """The observed variable, and its log likelihood by SciPy as a function of the predictor."""
    eta = declare_real("slope") * x
    if name == "ordinal":
        codes, edges = np.array([0, 1, 2, 1]), np.array([-np.inf, -1, 2, np.inf])
        observed = pd.Categorical.from_codes(codes, LEVELS, ordered=True)
        y = gk.OrderedProbit("y", predictor=eta, cutpoints=edges[1:3], observed=observed)
        return y, lambda e: np.log(
            special.ndtr(edges[codes + 1] - e) - special.ndtr(edges[codes] - e)
        )
    counts = np.array([0, 3, 1, 2])
    if name == "multinomial":
        probabilities = gk.softmax(eta[:, None] * np.array([1, 0]))
        y = gk.Multinomial("y", probabilities=probabilities, observed=np.c_[counts, 3 - counts])
        return y, lambda e: stats.binom.logpmf(counts, 3, special.expit(e))
    y = gk.NegativeBinomial("y", mean=gk.exp(eta), dispersion=2, observed=counts)
    return y, lambda e: stats.nbinom.logpmf(counts, 2, 2 / (2 + np.exp(e)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "compute_mean"),
    [
        ("ordinal", lambda e: special.ndtr(e + 1) + special.ndtr(e - 2)),
        ("multinomial", lambda e: 3 * special.expit(e)),
        ("negative binomial", np.exp),
    ],
)
def test_regression_predicts_exports_and_reloads(name, compute_mean, tmp_path):
    x, new_x = np.array([-1, 0.5, 1, 0]), np.array([-0.5, 0.7])
    y, compute_log_likelihood = build_regression(name, gk.Data("x", x))
    model = gk.Model(y)
    model.sample(rng=1).save(tmp_path / "fit.nc")
    fit = model.load(tmp_path / "fit.nc")
    slope = np.asarray(fit["slope"])[..., None]
    log_likelihood = fit.to_datatree(log_likelihood=True)["log_likelihood"]["y"]
    np.testing.assert_allclose(log_likelihood, compute_log_likelihood(slope * x))
    assert np.isfinite(fit.loo().elpd)
    predicted = np.asarray(fit.sample_predictive(y, data={"x": new_x}, rng=1))
    errors = (predicted[..., 0] if name == "multinomial" else predicted) - compute_mean(
        slope * new_x
    )
    assert_mean(errors[..., 0], 0)
    assert_mean(errors[..., 1], 0)
