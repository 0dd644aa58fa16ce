"""Examples with discrete unknowns."""

import numpy as np

import gibbskit as gk

from .priors import build_model, build_vague_normal, convert_to_index


def build_asia(data, has_unknown_table):
    """A diagnostic network. Each node is observed if the data has it, and is reported from 1."""

    def build_node(name, *parents, table=None):
        table = gk.Data(f"p_{name}", getattr(data, f"p_{name}")) if table is None else table
        observed = getattr(data, name) - 1 if hasattr(data, name) else None
        p = table[parents] if parents else table
        return gk.Categorical(f"{name}_state", probabilities=p, observed=observed)

    theta = gk.Dirichlet("theta_b", concentration=np.ones((2, 2))) if has_unknown_table else None
    smoking = build_node("smoking")
    tuberculosis = build_node("tuberculosis", convert_to_index(data.asia))
    lung_cancer = build_node("lung_cancer", smoking)
    bronchitis = build_node("bronchitis", smoking, table=theta)
    either = np.maximum(tuberculosis, lung_cancer)
    return build_model(
        build_node("dyspnoea", either, bronchitis),
        smoking=smoking + 1,
        tuberculosis=tuberculosis + 1,
        lung_cancer=lung_cancer + 1,
        bronchitis=bronchitis + 1,
        either=either + 1,
        xray=build_node("xray", either) + 1,
    )


def build_pigs(data):
    """A pedigree. A genotype is the number of copies of a recessive allele."""
    q = gk.Uniform("q", low=0, high=1)
    inheritance = gk.Data("inheritance", data.p_mendelian)
    penetrance = gk.Data("penetrance", data.p_recessive)

    def build_offspring(name, *parents):
        return gk.Categorical(name, probabilities=inheritance[parents])

    ann, brian, eric, henry = (
        gk.Binomial(name, trials=2, probability=q) for name in ["ann", "brian", "eric", "henry"]
    )
    clare, diane = build_offspring("clare", ann, brian), build_offspring("diane", ann, brian)
    fred, gene = build_offspring("fred", diane, eric), build_offspring("gene", diane, eric)
    ian, jane = build_offspring("ian", clare, fred), build_offspring("jane", gene, henry)
    genotypes = np.stack([ann, brian, clare, diane, eric, fred, gene, henry, jane])
    observed = [data.A1, data.B1, data.C1, data.D1, data.E1, data.F1, data.G1, data.H1, data.J1]
    phenotypes = gk.Categorical(
        "phenotypes", probabilities=penetrance[genotypes], observed=convert_to_index(observed)
    )
    return build_model(phenotypes, p=1 - q, i=ian == np.arange(3))


def build_biops(data):
    p = gk.Dirichlet("p", concentration=data.prior[-1])
    error = gk.Dirichlet("error", concentration=data.prior)  # with structural zeros
    state = gk.Categorical("state", probabilities=p, size=len(data.biopsies))
    return gk.Model(
        gk.Multinomial(
            "counts", trials=data.nbiops, probabilities=error[state], observed=data.biopsies
        )
    )


def build_cervix(data):
    q, phi = gk.Uniform("q", low=0, high=1), gk.Uniform("phi", low=0, high=1, size=(2, 2))
    intercept, beta = build_vague_normal("beta0c", 1e-5), build_vague_normal("beta", 1e-5)
    exposed = gk.Bernoulli("exposed", probability=q, observed=data.x)
    case = gk.Bernoulli("case", probability=gk.expit(intercept + beta * exposed), observed=data.d)
    risk, exposed_risk = gk.expit(intercept), gk.expit(intercept + beta)
    return build_model(
        gk.Bernoulli("test", probability=phi[exposed, case], observed=data.w),
        gamma1=q * (1 - exposed_risk) / (q * (1 - exposed_risk) + (1 - q) * (1 - risk)),
        gamma2=q * exposed_risk / (q * exposed_risk + (1 - q) * risk),
    )


def build_hearts(data):
    alpha = build_vague_normal("alpha", 1e-4)
    p, theta = gk.expit(alpha), gk.expit(build_vague_normal("delta", 1e-4))
    cured = gk.Bernoulli("cured", probability=theta, size=len(data.y))
    y = gk.Binomial("y", trials=data.t, probability=gk.where(cured, 0, p), observed=data.y)
    return build_model(y, theta=theta, p=p, beta=gk.exp(alpha))


def build_eyes(data):
    weights = gk.Dirichlet("p", concentration=np.ones(2))
    component = gk.Categorical("component", probabilities=weights, size=len(data.y))
    low_mean = build_vague_normal("low_mean")
    means = np.stack([low_mean, low_mean + gk.HalfNormal("shift", sd=1000)])
    tau, count = gk.Gamma("tau", shape=0.01, rate=0.01), component.sum()
    return build_model(
        gk.Normal("y", mean=means[component], precision=tau, observed=data.y),
        gk.Potential("both_occupied", gk.where((count > 0) & (count < len(data.y)), 0, -np.inf)),
        **{"lambda": means, "sigma": tau**-0.5},
    )
