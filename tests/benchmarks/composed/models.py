"""The composed workloads in gibbskit: `WORKLOADS[name].build_model()`.

Each is written as a user would write it, with centred effects and no reparameterisation.
"""

from collections.abc import Callable

import attrs
import numpy as np
import scipy.sparse
from gibbskit_survival import Weibull

import gibbskit as gk

from . import data


@attrs.frozen
class Workload:
    loader: Callable[[], dict]
    builder: Callable[..., gk.Model]  # takes the data as keywords

    def load_data(self):
        return {name: np.asarray(values) for name, values in self.loader().items()}

    def build_model(self):
        return self.builder(**self.load_data())

    def list_unknowns(self):
        return [v.name for v in self.build_model().graph.unknowns if v.observed is None]


def build_fixed_predictor(X, name="coefficients"):
    return X @ gk.Normal(name, mean=0, sd=10, size=X.shape[1])


def build_mixed_predictor(X, factors):
    predictor = build_fixed_predictor(X)
    for name, levels in factors.items():
        sd = gk.HalfNormal(f"{name}_sd", sd=1)
        predictor += gk.Normal(f"{name}_effect", mean=0, sd=sd, size=levels.max() + 1)[levels]
    return predictor


def build_varying_line(x, group, mean, sd_scale):
    """A correlated intercept and slope for each group."""
    effect = gk.MultivariateNormal(
        "effect",
        mean=mean,
        sd=gk.HalfNormal("sd", sd=sd_scale, size=2),
        correlation=gk.LKJ("correlation", dimension=2, concentration=1),
        size=group.max() + 1,
    )
    return effect[group, 0] + effect[group, 1] * x


def build_sleepstudy(y, days, subject):
    mean = build_varying_line(days, subject, gk.Normal("mu", mean=0, sd=500, size=2), sd_scale=50)
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=50), observed=y))


def build_gaussian_slopes(y, X, x, group):
    mean = build_fixed_predictor(X) + build_varying_line(x, group, 0, sd_scale=1)
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=1), observed=y))


def build_logistic_slopes(y, X, x, group):
    predictor = build_fixed_predictor(X) + build_varying_line(x, group, 0, sd_scale=1)
    return gk.Model(gk.Bernoulli("y", probability=gk.expit(predictor), observed=y))


def build_gaussian_mixed(y, X, **factors):
    mean = build_mixed_predictor(X, factors)
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=1), observed=y))


def build_poisson_mixed(y, X, **factors):
    return gk.Model(gk.Poisson("y", rate=gk.exp(build_mixed_predictor(X, factors)), observed=y))


def build_logistic_mixed(y, X, **factors):
    probability = gk.expit(build_mixed_predictor(X, factors))
    return gk.Model(gk.Bernoulli("y", probability=probability, observed=y))


def build_one_parameter_irt(y):
    ability = gk.Normal("ability", mean=0, sd=gk.HalfNormal("ability_sd", sd=2), size=len(y))
    difficulty = gk.Normal("difficulty", mean=0, sd=2, size=y.shape[1])
    probability = gk.expit(ability[:, None] - difficulty)
    return gk.Model(gk.Bernoulli("y", probability=probability, observed=y))


def build_two_parameter_irt(y):
    ability = gk.Normal("ability", mean=0, sd=1, size=len(y))
    slope = gk.LogNormal("slope", mean_log=0, sd_log=1, size=y.shape[1])
    difficulty = gk.Normal("difficulty", mean=0, sd=2, size=y.shape[1])
    probability = gk.expit(slope * (ability[:, None] - difficulty))
    return gk.Model(gk.Bernoulli("y", probability=probability, observed=y))


def build_orange(y, age, tree):
    mu, sd = gk.Normal("mu", mean=200, sd=100), gk.HalfNormal("sd", sd=50)
    asymptote = gk.Normal("asymptote", mean=mu, sd=sd, size=tree.max() + 1)
    midpoint = gk.Normal("midpoint", mean=700, sd=300)
    scale = gk.LogNormal("scale", mean_log=6, sd_log=1)
    mean = asymptote[tree] / (1 + gk.exp((midpoint - age) / scale))
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=20), observed=y))


def build_loblolly(y, age, tree):
    mu, sd = gk.Normal("mu", mean=100, sd=50), gk.HalfNormal("sd", sd=10)
    asymptote = gk.Normal("asymptote", mean=mu, sd=sd, size=tree.max() + 1)[tree]
    origin, log_rate = gk.Normal("origin", mean=0, sd=20), gk.Normal("log_rate", mean=-3, sd=1)
    mean = asymptote + (origin - asymptote) * gk.exp(-gk.exp(log_rate) * age)
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=2), observed=y))


def build_horseshoe(y, predictors):
    """The regularised horseshoe of Piironen and Vehtari (2017)."""
    global_scale = gk.HalfCauchy("global_scale", scale=0.005)
    scale = global_scale * gk.HalfCauchy("local_scale", scale=1, size=predictors.shape[1])
    slab_variance = gk.InverseGamma("slab_variance", shape=2, scale=8)
    sd = scale * np.sqrt(slab_variance / (slab_variance + scale**2))
    coefficients = gk.Normal("coefficients", mean=0, sd=sd)
    probability = gk.expit(gk.Normal("intercept", mean=0, sd=5) + predictors @ coefficients)
    return gk.Model(gk.Bernoulli("y", probability=probability, observed=y))


def build_spike_and_slab(y, predictors):
    included = gk.Bernoulli("included", probability=0.5, size=predictors.shape[1])
    slab = gk.Normal("slab", mean=0, sd=1, size=predictors.shape[1])
    mean = gk.Normal("intercept", mean=0, sd=10) + predictors @ (included * slab)
    return gk.Model(gk.Normal("y", mean=mean, sd=gk.HalfNormal("sigma", sd=1), observed=y))


def build_zero_inflated(y, X):
    rate = gk.exp(build_fixed_predictor(X))
    inflation = gk.expit(X @ gk.Normal("zero_coefficients", mean=0, sd=2, size=X.shape[1]))
    return gk.Model(gk.Poisson("y", rate=rate, zero_inflation=inflation, observed=y))


def build_negative_binomial(y, X):
    mean, dispersion = gk.exp(build_fixed_predictor(X)), gk.Gamma("dispersion", shape=2, rate=0.5)
    return gk.Model(gk.NegativeBinomial("y", mean=mean, dispersion=dispersion, observed=y))


def build_ordinal(counts, predictors):
    pattern, y = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)
    cutpoints = gk.Normal("cutpoints", mean=0, sd=5, size=2, ordered=True)
    predictor = build_fixed_predictor(predictors[pattern])
    return gk.Model(gk.OrderedLogistic("y", predictor=predictor, cutpoints=cutpoints, observed=y))


def build_multinomial(y, X):
    coefficients = gk.Normal("coefficients", mean=0, sd=10, size=(X.shape[1], 2))
    scores = np.concatenate([np.zeros((len(y), 1)), X @ coefficients], axis=1)
    return gk.Model(gk.Categorical("y", probabilities=gk.softmax(scores), observed=y))


def build_survival(time, died, X):
    shape, scale = gk.Gamma("shape", shape=2, rate=1), gk.exp(build_fixed_predictor(X))
    lifetimes = gk.Censored(low=time, high=np.where(died, time, np.inf))
    return gk.Model(Weibull("time", shape=shape, scale=scale, observed=lifetimes))


def build_local_level(y):
    step_sd = gk.HalfNormal("step_sd", sd=100)
    level = gk.GaussianRandomWalk(
        "level", sd=step_sd, initial_mean=1000, initial_sd=500, size=len(y)
    )
    return gk.Model(gk.Normal("y", mean=level, sd=gk.HalfNormal("sigma", sd=300), observed=y))


def build_stochastic_volatility(y):
    log_variance = gk.Autoregressive(
        "log_variance",
        mean=gk.Normal("mu", mean=0, sd=5),
        coefficients=[gk.Uniform("persistence", low=-1, high=1)],
        sd=gk.HalfNormal("step_sd", sd=1),
        size=len(y),
    )
    return gk.Model(gk.Normal("y", mean=0, sd=gk.exp(log_variance / 2), observed=y))


def build_hidden_markov(y):
    transition = gk.Dirichlet("transition", concentration=np.ones((2, 2)))
    state = gk.MarkovChain("state", transition=transition, initial=[0.5, 0.5], size=len(y))
    mu = gk.Normal("mu", mean=[55, 80], sd=10, ordered=True)
    sigma = gk.HalfNormal("sigma", sd=20, size=2)
    return gk.Model(gk.Normal("y", mean=mu[state], sd=sigma[state], observed=y))


def build_spatial(y, exposure, edges):
    """The model of Besag, York and Mollié (1991)."""
    upper = scipy.sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(y), len(y)))
    spatial_sd = gk.HalfNormal("spatial_sd", sd=1)
    spatial = gk.ConditionalAutoregressive("spatial", adjacency=upper + upper.T, sd=spatial_sd)
    noise = gk.Normal("noise", mean=0, sd=gk.HalfNormal("noise_sd", sd=1), size=len(y))
    rate = exposure * gk.exp(gk.Normal("intercept", mean=0, sd=10) + spatial + noise)
    return gk.Model(gk.Poisson("y", rate=rate, observed=y))


WORKLOADS = {
    "sleepstudy": Workload(data.load_sleepstudy, build_sleepstudy),
    "exam": Workload(data.load_exam, build_gaussian_slopes),
    "crossed": Workload(data.simulate_crossed, build_gaussian_mixed),
    "epil": Workload(data.load_epil, build_poisson_mixed),
    "grouseticks": Workload(data.load_grouseticks, build_poisson_mixed),
    "contraception": Workload(data.load_contraception, build_logistic_mixed),
    "contraception-districts": Workload(data.load_contraception_districts, build_logistic_mixed),
    "contraception-slopes": Workload(data.load_contraception_slopes, build_logistic_slopes),
    "verbagg": Workload(data.load_verbagg, build_logistic_mixed),
    "survey": Workload(data.simulate_survey, build_logistic_mixed),
    "irt-1pl": Workload(data.load_item_responses, build_one_parameter_irt),
    "irt-2pl": Workload(data.load_item_responses, build_two_parameter_irt),
    "orange": Workload(data.load_orange, build_orange),
    "loblolly": Workload(data.load_loblolly, build_loblolly),
    "horseshoe": Workload(data.simulate_sparse_logistic, build_horseshoe),
    "uscrime": Workload(data.load_uscrime, build_spike_and_slab),
    "biochemists": Workload(data.load_biochemists, build_zero_inflated),
    "quine": Workload(data.load_quine, build_negative_binomial),
    "housing": Workload(data.load_housing, build_ordinal),
    "womenlf": Workload(data.load_womenlf, build_multinomial),
    "lung": Workload(data.load_lung, build_survival),
    "nile": Workload(data.load_nile, build_local_level),
    "sp500": Workload(data.load_sp500, build_stochastic_volatility),
    "geyser": Workload(data.load_geyser, build_hidden_markov),
    "lattice": Workload(data.simulate_lattice, build_spatial),
}
