"""Tests whether a family's draws follow its densities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from gibbskit.compiler import named
from gibbskit.densities import ALMOST_ONE, TINY
from gibbskit.testing.cases import Case, is_in_support
from gibbskit.testing.checks import PropertyError
from gibbskit.testing.equality import flatten_fields
from gibbskit.testing.frequencies import MAX_STANDARD_ERRORS, require_fit, require_integrals
from gibbskit.testing.reference import compute_log_marginal, compute_posterior

DRAW_COUNT = 2000


def parameters_follow_the_prior(case: Case) -> None:
    families = case.prior, compute_posterior(case.prior, case.rows[:1])
    draws = [
        [family.sample_parameters(case.rng) for _ in range(DRAW_COUNT // 2)] for family in families
    ]
    if flatten_fields(case.theta).size == 1:
        ((name, value),) = vars(case.theta).items()

        def compute_density(x: float) -> float:
            return np.exp(case.prior.log_prior(named(**{name: np.full_like(value, x)})))

        extra_draws = [case.prior.sample_parameters(case.rng) for _ in range(DRAW_COUNT // 2)]
        values = np.ravel([getattr(theta, name) for theta in draws[0] + extra_draws])
        if np.isin(values, [0, TINY, ALMOST_ONE, 1]).sum() > 1:
            raise ValueError(
                f"Draws from {case.prior!r} round to 0 or 1, where the density cannot be tested. "
                "Check the family with a less extreme prior."
            )
        require_integrals(values, compute_density, None)
    _require_ratio(
        draws,
        lambda theta: families[0].log_prior(theta) - families[1].log_prior(theta),
        "two priors",
    )


def data_follows_the_likelihood(case: Case) -> None:
    family, (_, *known) = case.prior.remove_rounding(), case.rows[0]
    thetas = case.theta, compute_posterior(family, case.rows).sample_parameters(case.rng)
    draws = [
        np.array([family.sample_data(theta, case.rng, *known) for _ in range(count)], float)
        for theta, count in zip(thetas, (DRAW_COUNT, DRAW_COUNT // 2), strict=True)
    ]
    _require_density(case, draws[0], lambda y: family.log_likelihood(case.theta, y, *known))

    def compute_log_ratio(row: Any) -> float:
        first, second = (family.log_likelihood(theta, row.y, *known) for theta in thetas)
        return first - second

    rows = [[named(y=y) for y in sample[: DRAW_COUNT // 2]] for sample in draws]
    _require_ratio(rows, compute_log_ratio, "two values of theta")


def predictive_totals_one(case: Case) -> None:
    """The predictive integrates to 1, and is the density of ancestrally sampled rows."""
    family = compute_posterior(case.prior, case.rows).remove_rounding()
    (_, *known), rng = case.rows[0], case.rng
    draws = [
        family.sample_data(family.sample_parameters(rng), rng, *known) for _ in range(DRAW_COUNT)
    ]
    _require_density(
        case, np.array(draws, float), lambda y: compute_log_marginal(family, [(y, *known)])
    )


def _require_density(case: Case, draws: np.ndarray, log_density: Callable[[Any], float]) -> None:
    def compute_density(y: Any) -> float:
        y = np.asarray(y, float)[()]
        return np.exp(log_density(y)) if is_in_support(case.prior, y, case.rows[0][1:]) else 0.0

    require_fit(draws, compute_density, case.prior.support, case.rng)


def _require_ratio(
    draws: list[list[Any]], log_ratio: Callable[[Any], float], description: str
) -> None:
    values = np.array([[flatten_fields(x) for x in sample] for sample in draws])
    ratios = np.array([[log_ratio(x) for x in sample] for sample in draws])
    require_density_ratio(values, ratios, description)


def require_density_ratio(values: np.ndarray, log_ratios: np.ndarray, description: str) -> float:
    """Draws from p and q must agree on integrals against pq / (p + q) (Meng and Wong 1996).

    This holds in any dimension and whatever the measure, and its terms are bounded. `values` are
    by distribution, draw and statistic. Returns the integral of pq / (p + q), at most 1 / 2.
    """
    low, high = np.quantile(values, [0.25, 0.75], axis=(0, 1))
    indicators = np.concatenate(
        [np.ones_like(values[..., :1]), values < low, values > high], axis=-1
    )
    terms = indicators * expit(log_ratios * [[-1], [1]])[..., None]
    count = terms.shape[1]
    scores = np.ptp(terms.mean(1), axis=0) / np.sqrt(terms.var(1).sum(0) / count + 9 / count**2)
    if not scores.max() < MAX_STANDARD_ERRORS:
        raise PropertyError(
            f"draws under {description} do not differ as their densities do "
            f"({scores.max():.1f} Monte Carlo standard errors)."
        )
    return terms[..., 0].mean()


DISTRIBUTION_PROPERTIES = [
    parameters_follow_the_prior,
    data_follows_the_likelihood,
    predictive_totals_one,
]
