"""The workloads in JAGS, with the posteriors and variable names of `models.py`.

Linear predictors are in the form that the glm module updates as one block. Where it cannot, the
covariates are centred. Each builder takes the data as keywords and returns a `Program`.
"""

from functools import partial

import attrs
import numpy as np

NORMAL = "y[i] ~ dnorm({}, sigma^-2)"
POISSON = "y[i] ~ dpois(rate[i]); log(rate[i]) <- {}"
LOGISTIC = "y[i] ~ dbern(p[i]); logit(p[i]) <- {}"


@attrs.frozen
class Program:
    statements: list[str]
    data: dict = attrs.field(factory=dict)  # added to the workload's data
    init: dict = attrs.field(factory=dict)


def format_loop(count, body, index="i"):
    return f"for ({index} in 1:{count}) {{ {body} }}"


def format_normal(name, mean, sd):
    return f"{name} ~ dnorm({mean}, ({sd})^-2)"


def format_half_normal(name, sd):
    return f"{format_normal(name, 0, sd)} T(0,)"


def format_effects(name, count, mean, sd):
    return format_loop(count, format_normal(f"{name}[i]", mean, sd))


def build_centred_predictor(X, name="coefficients", sd=10, column=""):
    """Statements and data for `{name}_predictor`, with the prior on the uncentred intercept."""
    means, prefix = X[:, 1:].mean(axis=0), name + column.strip(",")
    slopes = f"{name}[2:{X.shape[1]}{column}]"
    statements = [
        format_loop(len(means), format_normal(f"{name}[i + 1{column}]", 0, sd)),
        format_normal(f"{prefix}_center", f"inprod(means, {slopes})", sd),
        f"{name}[1{column}] <- {prefix}_center - inprod(means, {slopes})",
        f"{prefix}_predictor <- {prefix}_center + centred %*% {slopes}",
    ]
    return Program(
        statements, {"means": means, "centred": X[:, 1:] - means}, {f"{prefix}_center": 0}
    )


def extend_program(program, *statements, **data):
    return Program([*program.statements, *statements], program.data | data, program.init)


def format_varying_line(group, mean, sd_scale):
    return [
        format_loop(2, format_half_normal("sd[i]", sd_scale)),
        "rho ~ dunif(-1, 1)",  # LKJ(1) in two dimensions
        format_loop(2, format_loop(2, "correlation[i, j] <- ifelse(i == j, 1, rho)", "j")),
        format_loop(
            2, format_loop(2, "covariance[i, j] <- correlation[i, j] * sd[i] * sd[j]", "j")
        ),
        "precision <- inverse(covariance)",
        format_loop(group.max() + 1, f"effect[i, 1:2] ~ dmnorm({mean}, precision)"),
    ]


def build_sleepstudy(y, days, subject):
    mean = "effect[subject[i] + 1, 1] + effect[subject[i] + 1, 2] * days[i]"
    priors = [format_effects("mu", 2, 0, 500), format_half_normal("sigma", 50)]
    line = format_varying_line(subject, "mu", 50)
    return Program(
        [*priors, *line, format_loop(len(y), NORMAL.format(mean))],
        init={"sigma": 30, "sd": [20, 20]},
    )


def build_regression(likelihood, y, X, x=None, group=None, **factors):
    statements = [format_effects("coefficients", X.shape[1], 0, 10)]
    terms = ["inprod(X[i, ], coefficients)"]
    for name, levels in factors.items():
        statements.append(format_half_normal(f"{name}_sd", 1))
        statements.append(format_effects(f"{name}_effect", levels.max() + 1, 0, f"{name}_sd"))
        terms.append(f"{name}_effect[{name}[i] + 1]")
    if group is not None:
        statements += format_varying_line(group, "c(0, 0)", 1)
        terms.append("effect[group[i] + 1, 1] + effect[group[i] + 1, 2] * x[i]")
    if likelihood == NORMAL:
        statements.append(format_half_normal("sigma", 1))
    return Program([*statements, format_loop(len(y), likelihood.format(" + ".join(terms)))])


def build_irt(y, has_slopes):
    predictor, statements = "ability[i] - difficulty[j]", [format_half_normal("ability_sd", 2)]
    if has_slopes:
        predictor = f"slope[j] * ({predictor})"
        statements = ["ability_sd <- 1", format_loop(y.shape[1], "slope[i] ~ dlnorm(0, 1)")]
    likelihood = f"y[i, j] ~ dbern(p[i, j]); logit(p[i, j]) <- {predictor}"
    return Program(
        [
            *statements,
            format_effects("ability", len(y), 0, "ability_sd"),
            format_effects("difficulty", y.shape[1], 0, 2),
            format_loop(len(y), format_loop(y.shape[1], likelihood, "j")),
        ]
    )


def build_orange(y, age, tree):
    mean = "asymptote[tree[i] + 1] * ilogit((age[i] - midpoint) / scale)"
    return Program(
        [
            format_normal("mu", 200, 100),
            format_half_normal("sd", 50),
            format_effects("asymptote", tree.max() + 1, "mu", "sd"),
            format_normal("midpoint", 700, 300),
            "scale ~ dlnorm(6, 1)",
            format_half_normal("sigma", 20),
            format_loop(len(y), NORMAL.format(mean)),
        ]
    )


def build_loblolly(y, age, tree):
    mean = "asymptote[tree[i] + 1] * (1 - decay[i]) + origin * decay[i]"
    return Program(
        [
            format_normal("mu", 100, 50),
            format_half_normal("sd", 10),
            format_effects("asymptote", tree.max() + 1, "mu", "sd"),
            format_normal("origin", 0, 20),
            format_normal("log_rate", -3, 1),
            format_half_normal("sigma", 2),
            format_loop(len(y), "decay[i] <- exp(-exp(log_rate) * age[i]); " + NORMAL.format(mean)),
        ]
    )


def build_horseshoe(y, predictors):
    precision = "(global_scale * local_scale[i])^-2 + slab_precision"
    return Program(
        [
            "global_scale ~ dt(0, 0.005^-2, 1) T(0,)",
            "slab_precision ~ dgamma(2, 8); slab_variance <- 1 / slab_precision",
            format_loop(predictors.shape[1], "local_scale[i] ~ dt(0, 1, 1) T(0,)"),
            format_loop(predictors.shape[1], f"coefficients[i] ~ dnorm(0, {precision})"),
            format_normal("intercept", 0, 5),
            format_loop(
                len(y), LOGISTIC.format("intercept + inprod(predictors[i, ], coefficients)")
            ),
        ]
    )


def build_spike_and_slab(y, predictors):
    return Program(
        [
            format_loop(predictors.shape[1], "included[i] ~ dbern(0.5); slab[i] ~ dnorm(0, 1)"),
            format_loop(predictors.shape[1], "product[i] <- included[i] * slab[i]"),
            format_normal("intercept", 0, 10),
            format_half_normal("sigma", 1),
            format_loop(len(y), NORMAL.format("intercept + inprod(predictors[i, ], product)")),
        ]
    )


def build_zero_inflated(y, X):
    """The structural zeros are summed out, with one Bernoulli row for zero against positive."""
    program = build_centred_predictor(X)
    inflation = build_centred_predictor(X, "zero_coefficients", sd=2)
    rate, positive_rows = "exp(coefficients_predictor[{}])".format, np.flatnonzero(y)
    probability = f"ilogit(-zero_coefficients_predictor[i]) * (1 - exp(-{rate('i')}))"
    return extend_program(
        program,
        *inflation.statements,
        format_loop(len(y), f"is_positive[i] ~ dbern({probability})"),
        format_loop(len(positive_rows), f"counts[i] ~ dpois({rate('rows[i]')}) T(1,)"),
        is_positive=y > 0,
        rows=positive_rows + 1,
        counts=y[positive_rows],
    )


def build_negative_binomial(y, X):
    probability = "dispersion / (dispersion + exp(coefficients_predictor[i]))"
    likelihood = format_loop(len(y), f"y[i] ~ dnegbin({probability}, dispersion)")
    return extend_program(build_centred_predictor(X), "dispersion ~ dgamma(2, 0.5)", likelihood)


def build_ordinal(counts, predictors):
    row = """
        for (k in 1:2) { cdf[i, k] <- ilogit(cutpoints[k] - inprod(predictors[i, ], coefficients)) }
        counts[i, ] ~ dmulti(c(cdf[i, 1], cdf[i, 2] - cdf[i, 1], 1 - cdf[i, 2]), totals[i])
    """
    statements = [
        format_effects("unordered", 2, 0, 5),
        "cutpoints <- sort(unordered)",
        format_effects("coefficients", predictors.shape[1], 0, 10),
        format_loop(len(counts), row),
    ]
    return Program(statements, {"totals": counts.sum(axis=1)}, {"unordered": [-1, 1]})


def build_multinomial(y, X):
    first, second = (build_centred_predictor(X, column=f",{k}") for k in [1, 2])
    weights = "c(1, exp(coefficients1_predictor[i]), exp(coefficients2_predictor[i]))"
    likelihood = format_loop(len(y), f"level[i] ~ dcat({weights})")
    return extend_program(first, *second.statements, likelihood, level=y + 1)


def build_survival(time, died, X):
    """`died` as a Poisson count of the cumulative hazard gives all but a factor shape^deaths."""
    hazard = "exp(shape * (log(time[i]) - coefficients_predictor[i]))"
    program = extend_program(
        build_centred_predictor(X),
        f"shape ~ dgamma(2 + {died.sum()}, 1)",
        format_loop(len(time), f"died[i] ~ dpois({hazard})"),
    )
    return attrs.evolve(program, init={"shape": 1, "coefficients_center": np.log(time.mean())})


def build_local_level(y):
    return Program(
        [
            format_half_normal("step_sd", 100),
            format_half_normal("sigma", 300),
            format_normal("level[1]", 1000, 500),
            format_loop(len(y) - 1, format_normal("level[i + 1]", "level[i]", "step_sd")),
            format_loop(len(y), NORMAL.format("level[i]")),
        ]
    )


def build_stochastic_volatility(y):
    mean = "mu + persistence * (log_variance[i] - mu)"
    statements = [
        format_normal("mu", 0, 5),
        "persistence ~ dunif(-1, 1)",
        format_half_normal("step_sd", 1),
        format_normal("log_variance[1]", "mu", "step_sd / sqrt(1 - persistence^2)"),
        format_loop(len(y) - 1, format_normal("log_variance[i + 1]", mean, "step_sd")),
        format_loop(len(y), "y[i] ~ dnorm(0, exp(-log_variance[i]))"),
    ]
    return Program(statements, init={"persistence": 0.9, "step_sd": 0.2})


def build_hidden_markov(y):
    """The means are too far apart to swap, so omitting their order keeps them conjugate."""
    return Program(
        [
            format_loop(
                2, "transition[i, 1:2] ~ ddirch(c(1, 1)); " + format_half_normal("sigma[i]", 20)
            ),
            format_normal("mu[1]", 55, 10),
            format_normal("mu[2]", 80, 10),
            "label[1] ~ dcat(c(0.5, 0.5)); state <- label - 1",
            format_loop(len(y) - 1, "label[i + 1] ~ dcat(transition[label[i], ])"),
            format_loop(len(y), format_normal("y[i]", "mu[label[i]]", "sigma[label[i]]")),
        ],
        init={"label": 1 + (y > np.median(y)), "sigma": [10, 10]},
    )


def build_spatial(y, exposure, edges):
    """JAGS has no CAR prior, so each edge is an observed zero, and `field` includes the intercept.

    Its mean has the intercept's prior; that adds a negligible 1 / (100 cells) to the precision.
    """
    size = len(y)
    statements = [
        format_half_normal("spatial_sd", 1),
        format_half_normal("noise_sd", 1),
        format_effects("field", size, 0, 10 * size**0.5),
        "intercept <- mean(field); spatial <- field - intercept",
        format_loop(
            len(edges),
            format_normal(
                "zero[i]", "field[edges[i, 1] + 1] - field[edges[i, 2] + 1]", "spatial_sd"
            ),
        ),
        # The edges give spatial_sd the exponent -edges, where the prior's rank needs 1 - cells.
        f"no_events ~ dpois({len(edges) - size + 1} * (10 - log(spatial_sd)))",
        format_effects("noise", size, 0, "noise_sd"),
        format_loop(size, POISSON.format("log(exposure[i]) + field[i] + noise[i]")),
    ]
    data = {"zero": np.zeros(len(edges)), "no_events": 0}
    return Program(statements, data, {"field": np.log((y + 1) / exposure)})


BUILDERS = {
    "sleepstudy": build_sleepstudy,
    **dict.fromkeys(["exam", "crossed"], partial(build_regression, NORMAL)),
    **dict.fromkeys(["epil", "grouseticks"], partial(build_regression, POISSON)),
    **dict.fromkeys(
        ["contraception", "contraception-districts", "contraception-slopes", "verbagg", "survey"],
        partial(build_regression, LOGISTIC),
    ),
    "irt-1pl": partial(build_irt, has_slopes=False),
    "irt-2pl": partial(build_irt, has_slopes=True),
    "orange": build_orange,
    "loblolly": build_loblolly,
    "horseshoe": build_horseshoe,
    "uscrime": build_spike_and_slab,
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
