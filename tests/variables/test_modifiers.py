import math
import pickle
from typing import ClassVar

import numpy as np
import pytest
from scipy import special, stats

import gibbskit as gk
from gibbskit.support import COUNT, POSITIVE, REAL
from tests.monte_carlo import assert_mean


class Gumbel(gk.Variable):
    """As a plugin would declare it: with a log CDF, but no survival function."""

    parameters: ClassVar = {"location": REAL}

    @staticmethod
    def log_density(y, location):
        return location - y - np.exp(location - y)

    @staticmethod
    def log_cdf(y, location):
        return -np.exp(location - y)

    @staticmethod
    def sample(rng, location):
        return location - np.log(rng.standard_exponential())


class Counts(gk.Variable):
    """Poisson, without a CDF."""

    parameters: ClassVar = {"rate": POSITIVE}
    support = COUNT

    @staticmethod
    def log_density(y, rate):
        return y * np.log(rate) - rate - special.gammaln(y + 1)

    @staticmethod
    def sample(rng, rate):
        return rng.poisson(rate)


def compute_log_likelihood(variable):
    return gk.Model(variable).log_density({})


def draw_from_prior(variable, count=1600):
    return gk.Model(variable).sample_prior(count, rng=1)[variable.name].reshape(4, count // 4, -1)


def compute_grid_moments(grid, log_density):
    weights = special.softmax(log_density)
    return weights @ grid, np.sqrt(weights @ (grid - weights @ grid) ** 2)


@pytest.mark.parametrize(("low", "high"), [(0, None), (None, -2), (-1, 0.5), (40, 41)])
def test_truncated_density_and_draws(low, high):
    reference, bounds = stats.gumbel_r(0.3), (-np.inf if low is None else low, high or np.inf)
    mass = (
        reference.sf(bounds[0]) - reference.sf(bounds[1]) if low else np.diff(reference.cdf(bounds))
    )
    y = np.clip(0.2, *bounds)
    observed = Gumbel("y", location=0.3, truncate=(low, high), observed=y)
    assert compute_log_likelihood(observed) == pytest.approx(reference.logpdf(y) - np.log(mass))
    grid = np.linspace(max(bounds[0], -5), min(bounds[1], 50), 200_001)
    mean, sd = compute_grid_moments(grid, reference.logpdf(grid))
    draws = draw_from_prior(Gumbel("y", location=0.3, truncate=(low, high)))
    assert_mean(draws[..., 0], mean, sd=sd)


def test_censored_rows_contribute_their_probabilities():
    low, high = np.array([1, 2, -np.inf, 0.5, np.nan]), np.array([1, np.inf, -1, 0.7, np.nan])
    y, reference = (
        Gumbel("y", location=0.3, observed=gk.Censored(low=low, high=high)),
        stats.gumbel_r(0.3),
    )
    terms = reference.pdf(1), reference.sf(2), reference.cdf(-1), np.ptp(reference.cdf([0.5, 0.7]))
    assert compute_log_likelihood(y) == pytest.approx(np.log(terms).sum())
    assert y.free.tolist() == [4]


@pytest.mark.parametrize("keyword", ["zero_inflation", "hurdle"])
@pytest.mark.parametrize("rate", [1e-7, 1.5])
def test_zero_modified_counts(keyword, rate):
    values = np.arange(30)
    pmf = stats.poisson(rate).pmf(values)
    if keyword == "hurdle":
        pmf = np.where(values > 0, pmf, 0) / -np.expm1(-rate)
    pmf = 0.7 * pmf + 0.3 * (values == 0)
    observed = Counts("y", rate=rate, observed=values[:4], **{keyword: 0.3})
    assert compute_log_likelihood(observed) == pytest.approx(np.log(pmf[:4]).sum())
    if pmf[0] < 0.9:
        draws = draw_from_prior(Counts("y", rate=rate, **{keyword: 0.3}), 400)
        assert_mean(draws[..., 0], pmf @ values)


def test_hurdle_density_stays_exact_where_the_rate_underflows():
    eta = gk.Normal("eta", mean=-900, sd=1)
    y = gk.Poisson("y", rate=gk.exp(eta), hurdle=0.5, observed=[1, 2])
    expected = stats.norm.logpdf(0) + 2 * np.log(0.5) - 900 - np.log(2)
    assert gk.Model(y).log_density({eta: -900}) == pytest.approx(expected)


def test_continuous_hurdle_has_a_point_mass():
    y = gk.Gamma("y", shape=0.5, rate=2, hurdle=0.2, observed=[0, 1.5])
    expected = np.log(0.2 * 0.8 * stats.gamma(0.5, scale=0.5).pdf(1.5))
    assert compute_log_likelihood(y) == pytest.approx(expected)
    latent = gk.Gamma("x", shape=2, rate=2, hurdle=0.2)
    with pytest.raises(ValueError, match="Gamma 'x', which has a point mass"):
        gk.Model(gk.Normal("y", mean=latent, sd=1, observed=1)).sample()


def test_ordered_density_and_draws():
    cut = gk.Normal("cut", mean=0, sd=2, size=3, ordered=True)
    expected = stats.norm(0, 2).logpdf([-1, 0, 2]).sum() + np.log(6)
    assert gk.Model(cut).log_density({cut: [-1, 0, 2]}) == pytest.approx(expected)
    assert gk.Model(cut).log_density({cut: [0, -1, 2]}) == -np.inf
    assert_mean(draw_from_prior(cut, 400)[..., 2], 3 / math.sqrt(math.pi))


def test_ordered_entries_with_unequal_parameters_are_normalised():
    x = Gumbel("x", location=[0.5, 0], ordered=True)
    expected = stats.gumbel_r([0.5, 0]).logpdf([0, 1]).sum() - np.log(special.expit(-0.5))
    assert gk.Model(x).log_density({x: [0, 1]}) == pytest.approx(expected, abs=1e-4)
    # The greater of the two, given which it is, is Gumbel with the summed rates.
    assert_mean(draw_from_prior(x, 400)[..., 1], np.logaddexp(0.5, 0) + np.euler_gamma)


def test_truncated_and_censored_posterior_matches_quadrature():
    times, is_exact = np.array([1.2, 3.0, 0.7, 2.0, 2.0]), np.array([1, 0, 1, 0, 1], bool)
    location = Gumbel("location", location=0, truncate=(-1, None))
    lifetimes = gk.Censored(low=times, high=np.where(is_exact, times, np.inf))
    y = Gumbel("y", location=location, truncate=(0.5, None), observed=lifetimes)
    grid = np.linspace(-1, 8, 4001)
    rows = stats.gumbel_r(grid[:, None])
    terms = np.where(is_exact, rows.logpdf(times), rows.logsf(times)) - rows.logsf(0.5)
    mean, sd = compute_grid_moments(grid, stats.gumbel_r.logpdf(grid) + terms.sum(axis=1))
    assert_mean(pickle.loads(pickle.dumps(gk.Model(y))).sample(rng=1)["location"], mean, sd=sd)


@pytest.mark.slow
def test_potential_imposes_a_constraint():
    a, b = gk.Normal("a", mean=0, sd=1), gk.Normal("b", mean=0, sd=1)
    fit = gk.Model(gk.Potential("constraint", gk.where(a < b, 0, -np.inf))).sample(rng=1)
    assert_mean(fit["b"], 1 / math.sqrt(math.pi))


def test_a_parameter_of_the_same_name_takes_precedence_over_a_modifier():
    class Shifted(gk.Variable):
        parameters: ClassVar = {"hurdle": REAL}
        log_density = staticmethod(lambda y, hurdle: -abs(y - hurdle))

    assert compute_log_likelihood(Shifted("y", hurdle=3, observed=1)) == -2


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"truncate": ([0, 2], 1)}, ValueError, "Gumbel 'y' leaves no values in row 1"),
        ({"truncate": 0}, TypeError, "must be a pair"),
        ({"truncate": (0, 1), "observed": [0.5, 2]}, ValueError, "'y': row 1 is 2.0.* truncate"),
        ({"observed": gk.Censored(low=[0, 2], high=1)}, ValueError, "'y': row 1 has low 2.0"),
        ({"observed": gk.Censored(low=[0, 1], high=[1, np.nan])}, ValueError, "row 1.* absent"),
        ({"zero_inflation": 0.1, "hurdle": 0.1}, TypeError, "not both"),
        ({"hurdle": [0.5, 1.5]}, ValueError, "hurdle of Gumbel 'y': row 1"),
        ({"ordered": True}, TypeError, "needs size="),
        ({"ordered": True, "location": [30, 0]}, ValueError, "increase with prior probability"),
    ],
)
def test_invalid_modifier_is_named(keywords, error, message):
    with pytest.raises(error, match=message):
        Gumbel("y", **{"location": 0} | keywords)


def test_truncation_and_censoring_need_a_cdf():
    for keywords in {"truncate": (1, None)}, {"observed": gk.Censored(low=[1, 2])}:
        with pytest.raises(TypeError, match="Counts 'y' needs a static method log_cdf"):
            Counts("y", rate=1, **keywords)


def test_censored_values_cannot_enter_an_expression():
    x = Gumbel("x", location=0, observed=gk.Censored(low=[1, 2]))
    with pytest.raises(ValueError, match="Gumbel 'x' is censored"):
        gk.Model(gk.Normal("y", mean=x, sd=1, observed=[1, 2]))
