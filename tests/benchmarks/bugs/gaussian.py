"""Examples with normal outcomes. Each function takes the example's data."""

import numpy as np

import gibbskit as gk

from .priors import (
    build_model,
    build_vague_normal,
    build_vague_precision,
    build_wishart,
    convert_to_index,
)


def build_line(data):
    alpha, beta = build_vague_normal("alpha", 1e-4), build_vague_normal("beta", 1e-4)
    tau = build_vague_precision("tau")
    y = gk.Normal("y", mean=alpha + beta * (data.x - data.x.mean()), precision=tau, observed=data.Y)
    return build_model(y, sigma=tau**-0.5)


def build_dyes(data):
    within, between = build_vague_precision("tau_within"), build_vague_precision("tau_between")
    theta = build_vague_normal("theta", 1e-10)
    batch_mean = gk.Normal("batch_mean", mean=theta, precision=between, size=len(data.y))
    return build_model(
        gk.Normal("y", mean=batch_mean[:, None], precision=within, observed=data.y),
        sigma2_within=1 / within,
        sigma2_between=1 / between,
        f_between=within / (within + between),
    )


def build_equiv(data):
    period_sign = np.array([1, -1])
    treatment_sign = data.group[:, None] * period_sign
    mu, phi, pi = map(build_vague_normal, ["mu", "phi", "pi"])
    tau = build_vague_precision("tau", size=2)
    subject = gk.Normal("subject", mean=0, precision=tau[1], size=len(data.Y))
    mean = mu + treatment_sign * phi / 2 + period_sign * pi / 2 + subject[:, None]
    theta = gk.exp(phi)
    return build_model(
        gk.Normal("y", mean=mean, precision=tau[0], observed=data.Y),
        theta=theta,
        equivalence=(theta >= 0.8) & (theta < 1.2),
        sigma=tau**-0.5,
    )


def build_rats(data):
    alpha_c, beta_c = build_vague_normal("alpha_c", 1e-4), build_vague_normal("beta_c", 1e-4)
    tau_alpha, tau_beta, tau = map(build_vague_precision, ["tau_alpha", "tau_beta", "tau"])
    alpha = gk.Normal("alpha", mean=alpha_c, precision=tau_alpha, size=len(data.Y))
    beta = gk.Normal("beta", mean=beta_c, precision=tau_beta, size=len(data.Y))
    mean = alpha[:, None] + beta[:, None] * (data.x - data.x.mean())
    y = gk.Normal("y", mean=mean, precision=tau, observed=data.Y)
    return build_model(y, alpha0=alpha_c - beta_c * data.x.mean())


def build_group_vectors(name, mean, data, is_correlated):
    """One vector for each row of `data.Y`, and the sds and correlation that describe them."""
    if not is_correlated:
        tau = build_vague_precision(f"{name}_precision", size=mean.size)
        return (
            gk.Normal(name, mean=mean, precision=tau, size=(len(data.Y), mean.size)),
            tau**-0.5,
            0,
        )
    precision = build_wishart(f"{name}_precision", data.R)
    covariance = np.linalg.inv(precision)
    sd = np.sqrt(np.diag(covariance))
    vectors = gk.MultivariateNormal(name, mean=mean, precision=precision, size=len(data.Y))
    return vectors, sd, covariance[0, 1] / (sd[0] * sd[1])


def build_birats(data, is_correlated, is_centred):
    mu = build_vague_normal("mu_beta", 1e-5, size=2)
    beta, sd, correlation = build_group_vectors("beta", mu, data, is_correlated)
    mean = beta[:, :1] + beta[:, 1:] * (data.x - data.x.mean() if is_centred else data.x)
    return build_model(
        gk.Normal("y", mean=mean, precision=build_vague_precision("tau"), observed=data.Y),
        sigma_beta=sd,
        alpha0=mu[0] + mu[1] * (-data.x.mean() if is_centred else data.x.mean()),
        **({"r": correlation} if is_correlated else {}),
    )


def build_orange(data, is_correlated):
    if is_correlated:
        mu = gk.MultivariateNormal("mu", mean=data.mean, precision=data.prec)
    else:
        mu = build_vague_normal("mu", 1e-4, size=3)
    theta, sd, _ = build_group_vectors("theta", mu, data, is_correlated)
    asymptote, ratio, rate = (gk.exp(theta[:, k, None]) for k in range(3))
    mean = asymptote / (1 + (ratio - 1) * gk.exp(-rate * data.x))
    tau = build_vague_precision("tau")
    y = gk.Normal("y", mean=mean, precision=tau, observed=data.Y)
    return build_model(y, sigma=sd, sigmac=tau**-0.5)


def build_jaw(data, degree):
    beta = [build_vague_normal(f"beta{k}", 1e-3) if k <= degree else 0 for k in range(3)]
    mean_age = data.age.mean()
    mu = beta[0] + beta[1] * (data.age - mean_age) + beta[2] * (data.age - mean_age) ** 2
    precision = build_wishart("precision", data.R)
    return build_model(
        gk.MultivariateNormal("y", mean=mu, precision=precision, observed=data.Y),
        mu=mu,
        sigma2=np.linalg.inv(precision),
        rss=np.square(data.Y - mu).sum(),
        beta0_uncentred=beta[0] - beta[1] * mean_age + beta[2] * mean_age**2,
        **({"beta1_uncentred": beta[1] - 2 * beta[2] * mean_age} if degree else {}),
    )


def build_schools(data):
    gamma = gk.MultivariateNormal("gamma", mean=data.mn, precision=data.prec)
    precision = build_wishart("precision", data.R)
    alpha = gk.MultivariateNormal("alpha", mean=gamma, precision=precision, size=int(data.M))
    school = convert_to_index(data.school)
    X = np.column_stack(
        [data.LRT**2, data.VR[:, 1], data.Gender, data.School_gender, data.School_denom]
    )
    mean = alpha[school, 0] + alpha[school, 1] * data.LRT + alpha[school, 2] * data.VR[:, 0]
    mean += X @ build_vague_normal("beta", 1e-4, size=X.shape[1])
    log_precision = build_vague_normal("theta", 1e-4) + build_vague_normal("phi", 1e-4) * data.LRT
    return gk.Model(gk.Normal("y", mean=mean, precision=gk.exp(log_precision), observed=data.Y))


def build_dugongs(data):
    gamma, tau = gk.Uniform("gamma", low=0.5, high=1), build_vague_precision("tau")
    mean = build_vague_normal("alpha") - build_vague_normal("beta") * gamma**data.x
    y = gk.Normal("y", mean=mean, precision=tau, observed=data.Y)
    return build_model(y, sigma=tau**-0.5, u3=gk.logit(gamma))


def build_stagnant(data):
    change, beta = gk.Uniform("x_change", low=-1.3, high=1.1), build_vague_normal("beta", size=2)
    slope = gk.where(data.x < change, beta[0], beta[1])
    mean = build_vague_normal("alpha") + slope * (data.x - change)
    tau = build_vague_precision("tau")
    return gk.Model(gk.Normal("y", mean=mean, precision=tau, observed=data.Y))
