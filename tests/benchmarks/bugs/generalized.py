"""Examples with binomial, count, ordinal and survival outcomes."""

import numpy as np
from gibbskit_survival import Weibull
from scipy.special import xlogy

import gibbskit as gk

from .priors import build_model, build_vague_normal, build_vague_precision, convert_to_index


def build_logistic(name, predictor, successes, trials):
    return gk.Binomial(name, trials=trials, probability=gk.expit(predictor), observed=successes)


def build_blocker(data):
    d, tau = build_vague_normal("d"), build_vague_precision("tau")
    mu = build_vague_normal("mu", 1e-5, size=len(data.rt))
    delta = gk.Normal("delta", mean=d, precision=tau, size=len(data.rt))
    return build_model(
        build_logistic("control", mu, data.rc, data.nc),
        build_logistic("treated", mu + delta, data.rt, data.nt),
        gk.Normal("delta_new", mean=d, precision=tau),
        sigma=tau**-0.5,
    )


def build_oxford(data):
    alpha, beta1, beta2 = map(build_vague_normal, ["alpha", "beta1", "beta2"])
    mu = build_vague_normal("mu", size=len(data.year))
    effect = gk.Uniform("sigma", low=0, high=3) * gk.Normal("b", mean=0, sd=1, size=len(data.year))
    log_odds_ratio = alpha + beta1 * data.year + beta2 * (data.year**2 - 22) + effect
    return gk.Model(
        build_logistic("controls", mu, data.r0, data.n0),
        build_logistic("cases", mu + log_odds_ratio, data.r1, data.n1),
    )


def build_seeds_model(data, effect, **quantities):
    alpha0, alpha1, alpha2, alpha12 = (build_vague_normal(f"alpha{k}") for k in [0, 1, 2, 12])
    predictor = alpha0 + alpha1 * data.x1 + alpha2 * data.x2 + alpha12 * data.x1 * data.x2
    return build_model(build_logistic("r", predictor + effect, data.r, data.n), **quantities)


def build_seeds(data, build_precision=build_vague_precision, is_zero_sum=False):
    tau = build_precision("tau")
    effect = gk.Normal("b", mean=0, precision=tau, size=len(data.r))
    return build_seeds_model(
        data, effect - effect.mean() if is_zero_sum else effect, sigma=tau**-0.5
    )


def build_noncentred_seeds(data, build_sd):
    effect = build_sd("sigma") * gk.Normal("b", mean=0, sd=1, size=len(data.r))
    return build_seeds_model(data, effect)


def build_beetles(data, inverse_link):
    intercept, beta = build_vague_normal("intercept", 1e-3), build_vague_normal("beta", 1e-3)
    p = inverse_link(intercept + beta * (data.x - data.x.mean()))
    failures = data.n - data.r
    saturated = xlogy(data.r, data.r / data.n) + xlogy(failures, failures / data.n)
    return build_model(
        gk.Binomial("r", trials=data.n, probability=p, observed=data.r),
        alpha=intercept - beta * data.x.mean(),
        r_hat=p * data.n,
        d=2 * (saturated - data.r * gk.log(p) - failures * gk.log(1 - p)).sum(),
    )


def build_air(data):
    theta = build_vague_normal("theta", 1e-3, size=2)
    x = gk.Normal("x", mean=data.alpha + data.beta * data.Z, sd=np.sqrt(data.sigma2))
    y = build_logistic("y", theta[0] + theta[1] * (x - x.mean()), data.y, data.n)
    return build_model(y, theta0=theta[0] - theta[1] * x.mean())


def build_litters(data):
    mu, theta = (gk.Uniform(name, low=0, high=1, size=len(data.r)) for name in ["mu", "theta"])
    total = data.n.mean(axis=1) ** 2 * theta / (1 - theta)
    a, b = (mu * total)[:, None], ((1 - mu) * total)[:, None]
    p = gk.Beta("p", a=a, b=b, size=data.r.shape, truncate=(None, 0.9999))
    return gk.Model(gk.Binomial("r", trials=data.n, probability=p, observed=data.r))


def build_lsat(data, is_probit):
    responses = np.repeat(data.response, np.diff(data.culm, prepend=0).astype(int), axis=0)
    student_count, item_count = responses.shape
    ability = gk.Normal("ability", mean=0, sd=1, size=student_count)[:, None]
    difficulty = build_vague_normal("eta" if is_probit else "alpha", 1e-4, size=item_count)
    if is_probit:
        p = gk.ndtr(gk.HalfNormal("delta", sd=1, size=item_count) * ability - difficulty)
    else:
        p = gk.expit(gk.HalfNormal("beta", sd=100) * ability - difficulty)
    return gk.Model(gk.Bernoulli("r", probability=p, observed=responses))


def build_pump(data):
    alpha, beta = gk.Exponential("alpha", rate=1), gk.Gamma("beta", shape=0.1, rate=1)
    theta = gk.Gamma("theta", shape=alpha, rate=beta, size=len(data.x))
    return gk.Model(gk.Poisson("x", rate=theta * data.t, observed=data.x))


def build_epil(data, has_visit_effects):
    log_base, treated = np.log(data.Base / 4), data.Trt
    covariates = {
        "base": log_base,
        "trt": treated,
        "bt": treated * log_base,
        "age": np.log(data.Age),
    }
    terms = (build_vague_normal(f"alpha_{name}", 1e-4) * x for name, x in covariates.items())
    tau_b1 = build_vague_precision("tau_b1")
    subject = sum(terms) + gk.Normal("b1", mean=0, precision=tau_b1, size=len(data.y))
    visit = build_vague_normal("alpha0", 1e-4) + build_vague_normal("alpha_v4", 1e-4) * data.V4
    log_rate, sds = subject[:, None] + visit, {"sigma_b1": tau_b1**-0.5}
    if has_visit_effects:
        tau_b = build_vague_precision("tau_b")
        log_rate += gk.Normal("b", mean=0, precision=tau_b, size=data.y.shape)
        sds["sigma_b"] = tau_b**-0.5
    return build_model(gk.Poisson("y", rate=gk.exp(log_rate), observed=data.y), **sds)


def build_salm(data, build_precision=build_vague_precision):
    intercept, beta = build_vague_normal("intercept", 1e-4), build_vague_normal("beta", 1e-4)
    gamma, tau = build_vague_normal("gamma", 1e-10), build_precision("tau")
    log_dose = np.log(data.x + 10)
    trend = intercept + beta * (log_dose - log_dose.mean()) + gamma * (data.x - data.x.mean())
    plate = gk.Normal("plate", mean=0, precision=tau, size=data.y.shape)
    return build_model(
        gk.Poisson("y", rate=gk.exp(trend[:, None] + plate), observed=data.y),
        alpha=intercept - beta * log_dose.mean() - gamma * data.x.mean(),
        sigma=tau**-0.5,
    )


def build_ice(data):
    """Cohort effects follow a second-order random walk whose first two values are vague."""
    identity = np.eye(int(data.K))
    innovations = np.vstack([identity[:2] / 1000, np.diff(identity, 2, axis=0)])
    precision = innovations.T @ innovations / gk.Uniform("sigma", low=0, high=1) ** 2
    cohort = gk.MultivariateNormal("cohort", mean=0, precision=precision)
    age = np.concatenate([[0], build_vague_normal("age", size=int(data.Nage) - 1)])
    rate = data.pyr * gk.exp(age[convert_to_index(data.age)] + cohort[convert_to_index(data.year)])
    return build_model(
        gk.Poisson("cases", rate=rate, observed=data.cases), logrr=cohort - cohort[4]
    )


def build_bones(data):
    theta = build_vague_normal("theta", 1e-3, size=len(data.grade))
    # Items have 2 to 5 grades. Cutpoints this large give the others a probability of 0.
    padding = 1e4 * np.arange(1, data.gamma.shape[1] + 1)
    cutpoints = np.where(np.isnan(data.gamma), padding, data.delta[:, None] * data.gamma)
    predictor = theta[:, None] * data.delta
    return gk.Model(
        gk.OrderedLogistic(
            "grade", predictor=predictor, cutpoints=cutpoints, observed=data.grade - 1
        )
    )


def build_inhaler(data):
    counts = np.diff(data.Ncum.ravel(), prepend=0).astype(int)
    pattern, group = np.repeat(np.indices(data.Ncum.shape).reshape(2, -1), counts, axis=1)
    beta, pi, kappa = map(build_vague_normal, ["beta", "pi", "kappa"])
    tau = build_vague_precision("tau")
    subject = gk.Normal("subject", mean=0, precision=tau, size=len(group))
    effect = beta * data.treat / 2 + pi * data.period / 2 + kappa * data.carry
    response = gk.OrderedLogistic(
        "response",
        predictor=-(effect[group] + subject[:, None]),
        cutpoints=build_vague_normal("a", size=3, ordered=True),
        observed=data.pattern[pattern] - 1,
    )
    return build_model(response, sigma=tau**-0.5, log_sigma=-gk.log(tau) / 2)


def build_alli(data):
    lake_count, size_count, food_count = data.X.shape

    def build_contrasts(name, level_count):
        """Effects on each food, which are 0 for the first level and for the first food."""
        free = build_vague_normal(name, 1e-5, size=(level_count - 1, food_count - 1))
        return np.eye(level_count)[:, 1:] @ free @ np.eye(food_count)[1:]

    food = np.concatenate([[0], build_vague_normal("food", 1e-5, size=food_count - 1)])
    lake, size = build_contrasts("lake", lake_count), build_contrasts("size", size_count)
    p = gk.softmax(food + lake[:, None, :] + size)
    counts = gk.Multinomial("counts", trials=data.n, probabilities=p, observed=data.X)
    return build_model(counts, b=lake - lake.mean(axis=0))


def build_leuk(data):
    """Cox regression as a counting process, with gamma increments of the baseline hazard."""
    time = data.obs_t[:, None]
    is_at_risk = time >= data.t[:-1]
    events = is_at_risk * (time < data.t[1:]) * data.fail[:, None]
    increment = gk.Gamma("increment", shape=1e-4 * np.diff(data.t), rate=1e-3)
    rate = is_at_risk * gk.exp(build_vague_normal("beta") * data.Z)[:, None] * increment
    return gk.Model(gk.Poisson("events", rate=rate, observed=events))


def build_lifetimes(time, censoring_time):
    """`time` is NaN where it is only known to exceed `censoring_time`."""
    is_censored = np.isnan(time)
    low, high = (np.where(is_censored, bound, time) for bound in [censoring_time, np.inf])
    return gk.Censored(low=low, high=high)


def build_mice(data):
    beta, r = build_vague_normal("beta", 1e-4, size=4), gk.Gamma("r", shape=1, rate=1e-4)
    rate = gk.exp(beta[convert_to_index(data.group)])
    return build_model(
        Weibull("time", shape=r, rate=rate, observed=build_lifetimes(data.t, data.last_t)),
        median=(np.log(2) * gk.exp(-beta)) ** (1 / r),
        veh_control=beta[1] - beta[0],
        test_sub=beta[2] - beta[0],
        pos_control=beta[3] - beta[0],
    )


def build_kidney(data):
    alpha, age, sex = (build_vague_normal(name, 1e-4) for name in ["alpha", "beta_age", "beta_sex"])
    disease = np.concatenate([[0], build_vague_normal("disease", 1e-4, size=3)])
    tau, r = build_vague_precision("tau"), gk.Gamma("r", shape=1, rate=1e-3)
    frailty = gk.Normal("frailty", mean=0, precision=tau, size=len(data.t))
    patient = alpha + sex * data.sex + disease[convert_to_index(data.disease)] + frailty
    rate = gk.exp(patient[:, None] + age * data.age)
    time = Weibull("time", shape=r, rate=rate, observed=build_lifetimes(data.t, data.t_cen))
    return build_model(time, beta_disease=disease, sigma=tau**-0.5)
