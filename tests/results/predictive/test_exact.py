"""Predictives compared with enumeration, scipy.stats and reference values for the traffic data."""

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gibbskit as gk
from tests.monte_carlo import assert_mean

COUNTS = gk.PoissonGamma(shape=2, rate=0.3)
Y = [0, 1, 6, 14]


@pytest.fixture(scope="module")
def traffic():
    days, family = gk.datasets.traffic(), gk.PoissonGamma(shape=2, rate=0.1)
    groups = [
        gk.Mixture(k, family, observed=days.accidents[days.limit == k]) for k in ("yes", "no")
    ]
    return gk.Model(*groups).sample(2000, rng=1)


def compute_batch_mean(fit, function):
    """Return the batch mean of `function` over 20 batches of draws, and its standard error."""
    batches = np.array_split(np.arange(fit.shape[1]), 5)
    values = np.array([function(fit.isel(chain=c, draw=d)) for c in range(4) for d in batches])
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


@pytest.mark.parametrize(
    ("name", "clusters", "mean", "probabilities"),
    [
        ("yes", 5.549, 18.913, [0.0324, 0.0532, 0.0109, 0.0029]),
        ("no", 6.203, 23.085, [0.0145, 0.0514, 0.0217, 0.0103]),
    ],
)
def test_traffic_groups(traffic, name, clusters, mean, probabilities):
    def compute_statistics(fit):
        return [fit.predictive(name).mean(), *fit.predictive(name).density([10, 20, 30, 40])]

    assert_mean(traffic.clusters(name).n_clusters(), clusters, error=0.005)
    estimate, error = compute_batch_mean(traffic, compute_statistics)
    rounding = np.array([5e-4, *[5e-5] * 4])
    assert np.all(np.abs(estimate - [mean, *probabilities]) < 4 * error + rounding)
    assert_mean(traffic.predictive(name).mean(per_draw=True), mean)


def test_traffic_comparison_and_band(traffic):
    limit, no_limit = traffic.predictive("yes"), traffic.predictive("no")
    probability_less = limit.probability_less(no_limit, per_draw=True)
    assert_mean(probability_less, 0.6195)
    with pytest.raises(AssertionError):  # The value if ties had weight 1/2.
        assert_mean(probability_less, 0.6195 + 0.018)
    k = np.arange(400)
    p, q = limit.density(k), no_limit.density(k)
    assert limit.probability_less(no_limit) == pytest.approx(q @ (p.cumsum() - p), abs=1e-8)
    assert limit.probability_less(no_limit) == pytest.approx(0.6195, abs=3e-4)
    ties = 1 - limit.probability_less(no_limit) - no_limit.probability_less(limit)
    assert ties == pytest.approx(0.0360, abs=1e-4)
    band = no_limit.band(range(1, 61))
    assert list(band.columns) == ["mean", "lower", "upper"]
    assert band.loc[20, ["lower", "upper"]].tolist() == pytest.approx([0.039, 0.063], abs=1e-3)


def test_per_draw_sums_are_exact_and_deterministic(traffic):
    fit, k = traffic.isel(draw=slice(50)), np.arange(400)
    limit, no_limit = fit.predictive("yes"), fit.predictive("no")
    p, q = limit.density(k, per_draw=True), no_limit.density(k, per_draw=True)
    assert np.array_equal(p, fit.predictive("yes").density(k, per_draw=True))
    assert p.sum(axis=-1) == pytest.approx(np.ones((4, 50)))
    probability_less = (q * (p.cumsum(axis=-1) - p)).sum(axis=-1)
    assert limit.probability_less(no_limit, per_draw=True) == pytest.approx(
        probability_less, abs=1e-4
    )
    assert limit.cdf([5, 20.5], per_draw=True) == pytest.approx(
        p.cumsum(-1)[..., [5, 20]], abs=1e-4
    )
    assert np.array_equal(limit.quantile(0.5, per_draw=True), (p.cumsum(-1) < 0.5).sum(-1))
    # Two new rows of one mixture share its random distribution.
    assert limit.probability_less(limit) == pytest.approx(
        (1 - (p * p).sum(-1).mean()) / 2, abs=1e-4
    )


def test_mixtures_draw_independent_weights(traffic):
    means = [traffic.predictive(name).mean(per_draw=True) for name in ("yes", "no")]
    assert_mean((means[0] - 18.913) * (means[1] - 23.085), 0)


def compute_evidence(y, process):
    """p(y) for counts, summed over all partitions."""
    y, total = np.array(y), 0.0
    for labels in gk.testing.enumeration.enumerate_partitions(len(y)):
        sizes, sums = np.bincount(labels), np.bincount(labels, y)
        if len(sizes) <= process.max_cluster_count:
            logs = special.gammaln(2 + sums) - (2 + sums) * np.log(0.3 + sizes) + 2 * np.log(0.3)
            total += np.exp(logs.sum() + process.log_probability(sizes))
    return total / special.factorial(y).prod()


@pytest.mark.parametrize(
    "process",
    [
        gk.DirichletProcess(concentration=1.7),
        pytest.param(gk.DirichletProcess(concentration=300), id="high concentration"),
        gk.FiniteDirichlet(components=3, component_concentration=0.7),
        pytest.param(gk.PitmanYor(concentration=0.8, discount=0.6), marks=pytest.mark.slow),
        pytest.param(
            gk.MixtureOfFiniteMixtures(components=stats.geom(0.3), component_concentration=1.4),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_moments_of_the_random_distribution_match_enumeration(process):
    """The second moment of G's density equals the joint probability of two new rows."""
    fit = gk.Model(gk.Mixture("y", COUNTS, process, observed=Y)).sample(5000, rng=2)
    x, base_evidence = [0, 5, 20], compute_evidence(Y, process)
    first_moment = np.array([compute_evidence([*Y, k], process) / base_evidence for k in x])
    second_moment = np.array([compute_evidence([*Y, k, k], process) / base_evidence for k in x])
    estimate, error = compute_batch_mean(fit, lambda part: part.predictive("y").density(x))
    assert np.all(np.abs(estimate - first_moment) < 4 * error)
    draws = fit.predictive("y").density(x, per_draw=True)
    for j in range(len(x)):
        assert_mean(
            draws[..., j], first_moment[j], sd=np.sqrt(second_moment[j] - first_moment[j] ** 2)
        )
    pairs = fit.predictive("y").sample(2, rng=1, per_draw=True)
    assert_mean(pairs[..., 0] == 5, first_moment[1])
    assert_mean((pairs == 0).all(axis=-1), second_moment[0])


@pytest.mark.slow
def test_bands_cover_a_distribution_drawn_from_the_prior():
    rng, is_covered, x = np.random.default_rng(3), [], np.array([2, 9])
    for _ in range(300):
        stick_fractions = rng.beta(1, 2, 150)
        weights = stick_fractions * np.cumprod([1, *1 - stick_fractions[:-1]])
        rates = rng.gamma(2, 1 / 0.3, 150)
        y = rng.poisson(rng.choice(rates, 8, p=weights / weights.sum()))
        mixture = gk.Mixture("y", COUNTS, gk.DirichletProcess(concentration=2), observed=y)
        fit = gk.Model(mixture).chain(rng=rng).drop(50).take(2000).collect()
        true_density, predictive = (
            stats.poisson.pmf(x[:, None], rates) @ weights,
            fit.predictive("y"),
        )
        bands = [predictive.band(x, level=level) for level in (0.95, 0.5)]
        is_covered.append(
            [(band.lower < true_density) & (true_density < band.upper) for band in bands]
        )
    for level, coverage in zip((0.95, 0.5), np.mean(is_covered, axis=0), strict=True):
        assert np.all(np.abs(coverage - level) < 4 * np.sqrt(level * (1 - level) / len(is_covered)))


@attrs.frozen(kw_only=True)
class Rayleigh(gk.ConjugateFamily):
    """A family with only the seven required methods and a data-only term, log y."""

    shape: float
    rate: float

    support = gk.support.POSITIVE

    def statistics(self, y):
        return gk.named(count=1, half_squares=y * y / 2)

    def updated(self, stats):
        shape, rate = self.shape + stats.count, self.rate + stats.half_squares
        return attrs.evolve(self, shape=shape, rate=rate)

    def log_normalizer(self):
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def log_prior(self, theta):
        return gk.densities.gamma(theta.precision, self.shape, self.rate)

    def log_likelihood(self, theta, y):
        return np.log(y * theta.precision) - theta.precision * y * y / 2

    def sample_parameters(self, rng):
        return gk.named(precision=rng.gamma(self.shape, 1 / self.rate))

    def sample_data(self, theta, rng):
        return rng.rayleigh(theta.precision**-0.5)


def create_student_case(mean, scale, shape):
    family = gk.NormalGamma(mean=mean, strength=0.5, shape=shape, rate=shape * scale**2 / 3)
    return family, None, stats.t(2 * shape, mean, scale)


CLOSED_FORMS = {
    "student": create_student_case(3, 2, 2),
    "shifted": create_student_case(1e9, 2, 2),
    "tiny": create_student_case(3e-9, 2e-9, 2),
    "huge": create_student_case(3e9, 2e9, 2),
    "cauchy": create_student_case(3, 2, 0.5),
    "narrow noise": (gk.NormalKnownVariance(mean=1, sd=50), {"noise_sd": 1e-3}, stats.norm(1, 50)),
    "counts": (COUNTS, {"exposure": 2}, stats.nbinom(2, 0.3 / 2.3)),
    "wide counts": (gk.PoissonGamma(shape=3, rate=1e-5), None, stats.nbinom(3, 1e-5 / (1 + 1e-5))),
    "successes": (gk.BinomialBeta(a=2, b=0.6), {"trials": 500}, stats.betabinom(500, 2, 0.6)),
    "waiting times": (gk.ExponentialGamma(shape=2.5, rate=3), None, stats.lomax(2.5, scale=3)),
    "plugin": (Rayleigh(shape=3, rate=2), None, stats.burr12(2, 3, scale=2)),
}


@pytest.mark.parametrize(("family", "known", "exact"), CLOSED_FORMS.values(), ids=CLOSED_FORMS)
def test_family_predictive_matches_closed_form(family, known, exact):
    predictive, q = family.predictive(known=known), np.array([1e-3, 0.2, 0.55, 0.999])
    x, quantile_range = exact.ppf(q), exact.ppf(0.9) - exact.ppf(0.1)
    log_density = getattr(exact, "logpmf", None) or exact.logpdf
    assert predictive.log_density(x) == pytest.approx(log_density(x), abs=1e-6)
    assert predictive.cdf(x) == pytest.approx(exact.cdf(x), abs=1e-6)
    assert predictive.quantile(q) - x == pytest.approx(0, abs=1e-4 * quantile_range)
    assert predictive.quantile([0, 1]).tolist() == list(exact.support())
    if np.isfinite(exact.mean()):
        assert predictive.mean() - exact.mean() == pytest.approx(0, abs=1e-5 * quantile_range)
    else:
        assert np.isnan(predictive.mean())
    assert_mean(predictive.cdf(x[1], per_draw=True), exact.cdf(x[1]))
    assert_mean(predictive.sample(4000, rng=1).reshape(4, -1) <= x[2], exact.cdf(x[2]))


def test_log_density_is_accurate_in_extreme_tails():
    fit = gk.Model(gk.Mixture("y", COUNTS, observed=[4])).sample(10, warmup=1, chains=1, rng=1)
    x = np.array([171, 10**6, 10**12])
    parts = [stats.nbinom(2, 0.3 / 1.3).logpmf(x), stats.nbinom(6, 1.3 / 2.3).logpmf(x)]
    exact = np.logaddexp(*parts) - np.log(2)
    assert fit.predictive("y").log_density(x) == pytest.approx(exact, rel=1e-12)


def test_counts_near_a_trillion():
    predictive = gk.PoissonGamma(shape=1e12, rate=1).predictive()
    exact, x = stats.norm(1e12, 2e12**0.5), 1e12 + np.array([-2e6, 0, 1e6])
    assert predictive.cdf(x) == pytest.approx(exact.cdf(x), abs=2e-3)
    assert_mean(predictive.cdf(x[0], per_draw=True), exact.cdf(x[0]))


def test_a_prior_with_most_mass_out_of_range():
    family, _, exact = create_student_case(0, 1, 0.001)
    x = np.array([-1e50, -3, 0, 1e6])
    assert family.predictive().cdf(x) == pytest.approx(exact.cdf(x), abs=1e-6)
    assert family.predictive().quantile([0.01, 0.99]).tolist() == [-np.inf, np.inf]
    assert family.predictive().probability_less(family.predictive()) == pytest.approx(0.5)


def test_probability_less_across_supports_and_scales():
    def create_normal(mean, sd):
        return gk.NormalKnownVariance(mean=mean, sd=0.6 * sd, noise_sd=0.8 * sd).predictive()

    for sd in 1e-6, 1, 1e3:
        exact = stats.norm.cdf(0.7 / np.hypot(sd, 2))
        assert create_normal(0, sd).probability_less(create_normal(0.7, 2)) == pytest.approx(
            exact, abs=1e-6
        )
    for rate, sd in (0.3, 2), (1e-3, 400):
        counts, k = gk.PoissonGamma(shape=2, rate=rate).predictive(), np.arange(50_000)
        p = stats.nbinom(2, rate / (1 + rate)).pmf(k)
        exact = p @ stats.norm(2 * sd, sd).sf(k)
        assert counts.probability_less(create_normal(2 * sd, sd)) == pytest.approx(exact, abs=1e-5)
        assert create_normal(2 * sd, sd).probability_less(counts) == pytest.approx(
            1 - exact, abs=1e-5
        )
        assert counts.probability_less(counts) == pytest.approx((1 - p @ p) / 2, abs=1e-5)
    assert_mean(
        create_normal(0, 1).probability_less(create_normal(0, 1), per_draw=True), 0.5, sd=0.24207
    )


@pytest.mark.slow
def test_extreme_outlier_mass_is_integrated():
    y = np.append(np.random.default_rng(1).normal(size=200), 1e6)
    family = gk.NormalKnownVariance(mean=0, sd=1e6, noise_sd=1)
    predictive = gk.Model(gk.Mixture("y", family, observed=y)).sample(rng=1).predictive("y")
    assert np.diff(predictive.cdf([1e6 - 20, 1e6 + 20]))[0] == pytest.approx(1 / 202, rel=1e-3)
    assert predictive.mean() == pytest.approx(y.sum() / 202, rel=1e-3)


@pytest.mark.slow
def test_predictive_uses_each_draws_hyperparameters():
    """One row has one partition, so the exact result is an average over the draws."""
    mean, noise = gk.Normal("m", mean=0, sd=3), gk.Gamma("s", shape=4, rate=4)
    process = gk.DirichletProcess(concentration=gk.Gamma("alpha", shape=2, rate=1))
    family = gk.NormalKnownVariance(mean=mean, sd=2, noise_sd=noise)
    fit = gk.Model(gk.Mixture("y", family, process, observed=[1.5])).sample(rng=1)
    m, s, alpha = (fit[name][..., None] for name in ("m", "s", "alpha"))
    shrinkage, x = 4 / (4 + s**2), np.array([-4, 1, 9])
    cluster_predictive = stats.norm(m + shrinkage * (1.5 - m), s * np.sqrt(1 + shrinkage))
    prior_predictive, predictive = stats.norm(m, np.hypot(2, s)), fit.predictive("y")
    for method, name in (predictive.density, "pdf"), (predictive.cdf, "cdf"):
        exact = (
            getattr(cluster_predictive, name)(x) + alpha * getattr(prior_predictive, name)(x)
        ) / (1 + alpha)
        assert method(x) == pytest.approx(exact.mean(axis=(0, 1)), rel=1e-6)
        assert_mean((method(x, per_draw=True) - exact)[..., 1], 0)


@pytest.mark.slow
def test_an_unobserved_mixture():
    effect = gk.Mixture("effect", gk.NormalKnownVariance(mean=0, sd=2, noise_sd=1), size=1)
    fit = gk.Model(gk.Normal("y", mean=effect, sd=1, observed=[3])).sample(rng=1)
    exact = (stats.norm(0, 5**0.5).pdf(2) + stats.norm(2, (7 / 3) ** 0.5).pdf(2)) / 2
    estimate, error = compute_batch_mean(fit, lambda part: part.predictive(effect).density(2))
    assert abs(estimate - exact) < 4 * error
    assert_mean(fit.sample_predictive(effect, rng=1)[..., 0], 1)


def test_vector_rows():
    scale = np.array([[2, 0.6], [0.6, 1]])
    predictive = gk.NormalInverseWishart(mean=[1, -1], strength=0.5, df=8, scale=scale).predictive()
    exact, x = stats.multivariate_t([1, -1], scale * 3 / 7, df=7), [[0, 0], [3, 1], [90, -70]]
    assert predictive.log_density(x) == pytest.approx(exact.logpdf(x))
    assert predictive.density(x[0]) == pytest.approx(exact.pdf(x[0]))
    assert_mean(predictive.density(x[0], per_draw=True), exact.pdf(x[0]))
    residuals = predictive.sample(4000, rng=1) - [1, -1]
    assert_mean(residuals.prod(axis=1).reshape(4, -1), 0.6 * 3 / 5)
    assert predictive.density([[np.inf, 0]]) == [0]
    with pytest.raises(ValueError, match="Product"):
        predictive.density([[np.nan, 0]])
    with pytest.raises(TypeError, match="no order"):
        predictive.mean()


@pytest.mark.slow
def test_product_marginalises_and_imputes_missing_values():
    categorical = gk.CategoricalDirichlet(concentration=0.5, categories=["a", "b"])
    table = pd.DataFrame({"n": [1, 0, 2, 15, 12, None], "kind": [*"aaab", None, "b"]})
    family = gk.Product({"n": COUNTS, "kind": categorical})
    predictive = gk.Model(gk.Mixture("t", family, observed=table)).sample(rng=1).predictive("t")
    a, b, marginal, unknown = predictive.density(
        pd.DataFrame({"n": 13, "kind": ["a", "b", None, "c"]})
    )
    assert a + b == pytest.approx(marginal)
    assert unknown == 0
    assert predictive.density({"n": 13, "kind": "b"}) == pytest.approx(b)

    rows = pd.DataFrame({"note": "x", "n": 13, "kind": [None] * 8000}, index=np.arange(8000) + 5)
    filled = predictive.impute(rows, rng=1)
    assert filled.drop(columns="kind").equals(rows.drop(columns="kind"))
    assert rows.kind.isna().all()
    assert_mean((filled.kind == "b").to_numpy().reshape(4, -1), b / marginal)
    per_draw_rows = predictive.impute(rows[:1], rng=1, per_draw=True)
    densities = predictive.density(pd.DataFrame({"n": 13, "kind": ["b", None]}), per_draw=True)
    assert_mean(
        (per_draw_rows.kind == "b").to_numpy().reshape(4, -1)
        - densities[..., 0] / densities[..., 1],
        0,
    )
    sampled_rows = predictive.sample(20_000, rng=1)
    assert_mean(((sampled_rows.n == 13) & (sampled_rows.kind == "b")).to_numpy().reshape(4, -1), b)


def test_a_large_cluster_of_counts_near_a_trillion():
    y = np.random.default_rng(0).poisson(1e12, 30)
    fit = gk.Model(gk.Mixture("y", gk.PoissonGamma(shape=1, rate=1e-12), observed=y)).sample(rng=1)
    x, exact = 1e12 + np.array([-1e6, 0, 1e6]), stats.norm(y.mean(), (1e12 * 31 / 30) ** 0.5)
    assert fit.predictive("y").density(x) == pytest.approx(exact.pdf(x) * 30 / 31, rel=0.02)
