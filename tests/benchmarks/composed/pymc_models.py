"""The workloads in PyMC, with the posteriors and variable names of `models.py`.

As is usual for NUTS, covariates are standardised, effects are non-centred unless each has many
rows, and discrete states are summed out. Only the nutpie environment imports this module.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

ORDERED = pm.distributions.transforms.ordered


def build_fixed_predictor(X, name="coefficients", sd=10):
    """Samples the coefficients of standardised covariates, with the prior on the original ones."""
    means, scales = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0)
    standardized = pm.Normal(f"{name}_standardized", 0, sd * scales)
    slopes = standardized / scales
    center = pm.Normal(f"{name}_center", means @ slopes, sd)
    pm.Deterministic(name, pt.concatenate([[center - means @ slopes], slopes]))
    return center + ((X[:, 1:] - means) / scales) @ standardized


def build_effect(name, sd, size, is_centred=False):
    if is_centred:
        return pm.Normal(name, 0, sd, shape=(size,))
    return pm.Deterministic(name, sd * pm.Normal(f"{name}_raw", shape=(size,)))


def build_mixed_predictor(X, factors, is_centred):
    predictor = build_fixed_predictor(X)
    for name, levels in factors.items():
        sd = pm.HalfNormal(f"{name}_sd", 1)
        predictor += build_effect(f"{name}_effect", sd, levels.max() + 1, is_centred)[levels]
    return predictor


def build_varying_line(x, group, mean, sd_scale):
    sd, rho = pm.HalfNormal("sd", sd_scale, shape=2), pm.Uniform("rho", -1, 1)  # LKJ(1) in 2D
    pm.Deterministic("correlation", np.eye(2) + rho * (1 - np.eye(2)))
    raw = pm.Normal("raw", shape=(2, group.max() + 1))
    intercept = mean[0] + sd[0] * raw[0]
    slope = mean[1] + sd[1] * (rho * raw[0] + pt.sqrt(1 - rho**2) * raw[1])
    pm.Deterministic("effect", pt.stack([intercept, slope], axis=1))
    return intercept[group] + slope[group] * x


def build_sleepstudy(y, days, subject):
    mean = build_varying_line(days, subject, pm.Normal("mu", 0, 500, shape=2), sd_scale=50)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 50), observed=y)


def build_gaussian_slopes(y, X, x, group):
    mean = build_fixed_predictor(X) + build_varying_line(x, group, [0, 0], sd_scale=1)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)


def build_logistic_slopes(y, X, x, group):
    predictor = build_fixed_predictor(X) + build_varying_line(x, group, [0, 0], sd_scale=1)
    pm.Bernoulli("y", logit_p=predictor, observed=y)


def build_gaussian_mixed(y, X, **factors):
    mean = build_mixed_predictor(X, factors, is_centred=True)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)


def build_poisson_mixed(y, X, is_centred=False, **factors):
    pm.Poisson("y", pt.exp(build_mixed_predictor(X, factors, is_centred)), observed=y)


def build_logistic_mixed(y, X, is_centred=False, **factors):
    pm.Bernoulli("y", logit_p=build_mixed_predictor(X, factors, is_centred), observed=y)


def build_pooled_logistic_mixed(y, X, **factors):
    """Rows with equal covariates and levels become one binomial row."""
    columns = np.column_stack([X, *factors.values()])
    _, rows, cell, trials = np.unique(columns, True, True, True, axis=0)
    factors = {name: levels[rows] for name, levels in factors.items()}
    predictor = build_mixed_predictor(X[rows], factors, is_centred=False)
    pm.Binomial("y", trials, logit_p=predictor, observed=np.bincount(cell.ravel(), y).astype(int))


def build_one_parameter_irt(y):
    ability = pm.Normal("ability", 0, pm.HalfNormal("ability_sd", 2), shape=len(y))
    difficulty = pm.Normal("difficulty", 0, 2, shape=y.shape[1])
    pm.Bernoulli("y", logit_p=ability[:, None] - difficulty, observed=y)


def build_two_parameter_irt(y):
    ability = pm.Normal("ability", shape=len(y))
    slope = pm.LogNormal("slope", 0, 1, shape=y.shape[1])
    difficulty = pm.Normal("difficulty", 0, 2, shape=y.shape[1])
    pm.Bernoulli("y", logit_p=slope * (ability[:, None] - difficulty), observed=y)


def build_orange(y, age, tree):
    mu, sd = pm.Normal("mu", 200, 100), pm.HalfNormal("sd", 50)
    asymptote = pm.Normal("asymptote", mu, sd, shape=(tree.max() + 1,))
    midpoint, scale = pm.Normal("midpoint", 700, 300), pm.LogNormal("scale", 6, 1)
    mean = asymptote[tree] * pt.sigmoid((age - midpoint) / scale)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 20), observed=y)


def build_loblolly(y, age, tree):
    mu, sd = pm.Normal("mu", 100, 50), pm.HalfNormal("sd", 10)
    asymptote = pm.Normal("asymptote", mu, sd, shape=(tree.max() + 1,))[tree]
    origin, log_rate = pm.Normal("origin", 0, 20), pm.Normal("log_rate", -3, 1)
    mean = asymptote + (origin - asymptote) * pt.exp(-pt.exp(log_rate) * age)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)


def build_horseshoe(y, predictors):
    size = predictors.shape[1]
    scale = pm.HalfCauchy("global_scale", 0.005) * pm.HalfCauchy("local_scale", 1, shape=(size,))
    slab_variance = pm.InverseGamma("slab_variance", 2, 8)
    sd = scale * pt.sqrt(slab_variance / (slab_variance + scale**2))
    predictor = pm.Normal("intercept", 0, 5) + predictors @ build_effect("coefficients", sd, size)
    pm.Bernoulli("y", logit_p=predictor, observed=y)


def build_zero_inflated(y, X):
    inflation = pt.sigmoid(build_fixed_predictor(X, "zero_coefficients", sd=2))
    pm.ZeroInflatedPoisson("y", 1 - inflation, pt.exp(build_fixed_predictor(X)), observed=y)


def build_negative_binomial(y, X):
    mean, dispersion = pt.exp(build_fixed_predictor(X)), pm.Gamma("dispersion", 2, 0.5)
    pm.NegativeBinomial("y", mu=mean, alpha=dispersion, observed=y)


def build_ordinal(counts, predictors):
    cutpoints = pm.Normal("cutpoints", 0, 5, shape=2, transform=ORDERED, initval=[-1, 1])
    predictor = predictors @ pm.Normal("coefficients", 0, 10, shape=(predictors.shape[1],))
    pm.OrderedMultinomial(
        "y", predictor, cutpoints, n=counts.sum(axis=1), observed=counts, compute_p=False
    )


def build_multinomial(y, X):
    scores = pt.stack([np.zeros(len(y)), *(build_fixed_predictor(X, k) for k in "ab")], axis=1)
    model = pm.modelcontext(None)
    pm.Deterministic("coefficients", pt.stack([model["a"], model["b"]], axis=1))
    pm.Categorical("y", logit_p=scores, observed=y)


def build_survival(time, died, X):
    shape = pm.Gamma("shape", 2, 1)
    log_hazard = shape * (np.log(time) - build_fixed_predictor(X))  # of the cumulative hazard
    pm.Potential("time", died * (pt.log(shape) + log_hazard) - pt.exp(log_hazard))


def build_local_level(y):
    steps = build_effect("steps", pm.HalfNormal("step_sd", 100), len(y) - 1)
    level = pt.concatenate([[pm.Normal("initial_level", 1000, 500)], steps]).cumsum()
    pm.Normal("y", pm.Deterministic("level", level), pm.HalfNormal("sigma", 300), observed=y)


def build_stochastic_volatility(y, block_size=16):
    """The AR(1) recursion runs as nested matrix products, to avoid the overhead of a scan."""

    def filter_series(shocks, length, coefficient):
        size = min(length, block_size)
        block_count = -(-length // size)
        blocks = pt.concatenate([shocks, np.zeros(block_count * size - length)]).reshape((-1, size))
        lags = np.arange(size) - np.arange(size)[:, None]
        powers = coefficient ** np.arange(size + 1.0)
        blocks = blocks @ (powers[np.maximum(lags, 0)] * (lags >= 0))
        if block_count > 1:
            ends = filter_series(blocks[:, -1], block_count, powers[-1])
            blocks += pt.concatenate([[0.0], ends[:-1]])[:, None] * powers[1:]
        return blocks.ravel()[:length]

    persistence, raw = pm.Uniform("persistence", -1, 1, initval=0.9), pm.Normal("raw", shape=len(y))
    shocks = pt.concatenate([raw[:1] / pt.sqrt(1 - persistence**2), raw[1:]])
    deviation = pm.HalfNormal("step_sd", 1) * filter_series(shocks, len(y), persistence)
    log_variance = pm.Deterministic("log_variance", pm.Normal("mu", 0, 5) + deviation)
    pm.Normal("y", 0, pt.exp(log_variance / 2), observed=y)


def build_hidden_markov(y):
    transition = pm.Dirichlet("transition", np.ones((2, 2)))
    mu, sigma = (
        pm.Normal("mu", [55, 80], 10, transform=ORDERED),
        pm.HalfNormal("sigma", 20, shape=2),
    )
    densities = pt.exp(pm.logp(pm.Normal.dist(mu, sigma), y[:, None]))

    def advance_filter(density, weights, transition):
        return (weights[:, None] * transition).sum(axis=0) / weights.sum() * density

    first = densities[0] / 2
    weights = pytensor.scan(advance_filter, densities[1:], first, transition, return_updates=False)
    pm.Potential("y", pt.log(first.sum()) + pt.log(weights.sum(axis=1)).sum())


def build_spatial(y, exposure, edges):
    zero_sum = pm.distributions.transforms.ZeroSumTransform([-1])
    raw = pm.Flat("raw", shape=len(y), transform=zero_sum)
    pm.Potential("differences", -pt.square(raw[edges[:, 0]] - raw[edges[:, 1]]).sum() / 2)
    spatial = pm.Deterministic("spatial", pm.HalfNormal("spatial_sd", 1) * raw)
    noise = build_effect("noise", pm.HalfNormal("noise_sd", 1), len(y))
    pm.Poisson("y", exposure * pt.exp(pm.Normal("intercept", 0, 10) + spatial + noise), observed=y)


BUILDERS = {
    "sleepstudy": build_sleepstudy,
    "exam": build_gaussian_slopes,
    "crossed": build_gaussian_mixed,
    "epil": partial(build_poisson_mixed, is_centred=True),
    "grouseticks": build_poisson_mixed,
    "contraception": build_logistic_mixed,
    "contraception-districts": build_logistic_mixed,
    "contraception-slopes": build_logistic_slopes,
    "verbagg": partial(build_logistic_mixed, is_centred=True),
    "survey": build_pooled_logistic_mixed,
    "irt-1pl": build_one_parameter_irt,
    "irt-2pl": build_two_parameter_irt,
    "orange": build_orange,
    "loblolly": build_loblolly,
    "horseshoe": build_horseshoe,
    "biochemists": build_zero_inflated,
    "quine": build_negative_binomial,
    "housing": build_ordinal,
    "womenlf": build_multinomial,
    "lung": build_survival,
    "nile": build_local_level,
    "sp500": build_stochastic_volatility,
    "geyser": build_hidden_markov,
    "lattice": build_spatial,
}
