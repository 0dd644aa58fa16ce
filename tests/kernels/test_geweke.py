"""Every kernel for composed models keeps the joint distribution."""

import numpy as np
import pytest

import gibbskit as gk

GROUP, X = np.array([0, 0, 1, 2]), np.array([0.5, -1.0, 2.0, 1.5])
SLOW = pytest.mark.slow


def build_hierarchical():
    level, effect_sd = gk.Normal("level", mean=1, sd=2), gk.HalfNormal("effect_sd", sd=1.5)
    a, b = gk.Normal("a", mean=level, sd=effect_sd, size=3), gk.Normal("b", mean=0.5, sd=1.3)
    precision = gk.Gamma("precision", shape=3, rate=2)
    return gk.Normal("y", mean=a[GROUP] + b * X, precision=precision * X**2, observed=X)


def build_noncentred():
    effect_sd, z = gk.Gamma("effect_sd", shape=3, rate=2), gk.Normal("z", mean=0.2, sd=1.1, size=3)
    slopes = gk.Exponential("slope_scale", rate=2) * gk.Normal("w", mean=0, sd=1, size=3)
    effects = gk.Normal("level", mean=1, sd=2) + effect_sd * z
    return gk.Normal("y", mean=effects[GROUP] + slopes[GROUP] * X + effect_sd, sd=0.8, observed=X)


def build_logistic():
    coef, effect_sd = (
        gk.Normal("coef", mean=0, sd=0.7, size=2),
        gk.Uniform("effect_sd", low=0, high=2),
    )
    noise = gk.Normal("noise", mean=0, sd=effect_sd, size=3)
    predictor = np.column_stack([np.ones(4), X]) @ coef + noise[GROUP]
    return gk.Binomial("y", trials=5, probability=gk.expit(predictor), observed=[1, 2, 3, 4])


def build_nested_factors():
    region, town = (
        gk.Normal("region", mean=0, sd=0.8, size=2),
        gk.Normal("town", mean=1, sd=0.5, size=3),
    )
    return gk.Poisson("y", rate=gk.exp(region[GROUP // 2] + town[GROUP]), observed=[1, 2, 3, 4])


def build_allocation():
    weights = gk.Dirichlet("weights", concentration=[0.7, 2, 3])
    z = gk.Categorical("z", probabilities=weights, size=4)
    return gk.Normal("y", mean=2 * gk.Normal("mu", mean=1, sd=2, size=3)[z] - X, sd=1.5, observed=X)


def build_unknown_trials():
    trials, probability = gk.Poisson("trials", rate=6), gk.Beta("probability", a=2, b=3)
    return gk.Binomial("y", trials=trials, probability=probability, observed=[1, 2])


def build_unknown_limit():
    return gk.Uniform("y", low=0, high=gk.Gamma("high", shape=3, scale=2), observed=[0.5, 1])


def build_gamma_levels():
    shape, rate = gk.Gamma("shape", shape=8, rate=3), gk.Gamma("rate", shape=5, rate=2)
    theta = gk.Gamma("theta", shape=shape, rate=rate, size=3)
    return gk.Poisson("y", rate=theta[GROUP] * np.abs(X), observed=[1, 0, 2, 3])


def build_differences():
    skill = gk.StudentT("skill", df=4, mean=0, scale=gk.HalfCauchy("scale", scale=0.1), size=3)
    return gk.Normal("y", mean=skill[GROUP] - skill[[1, 2, 2, 2]], sd=1.2, observed=X)


def build_mean_and_sd():
    size = gk.Gamma("size", shape=4, rate=2)
    return gk.Normal("y", mean=size, sd=size, observed=X)


@pytest.mark.parametrize(
    ("build", "kernels"),
    [
        (build_hierarchical, []),
        (build_allocation, []),
        (build_noncentred, []),
        (build_unknown_trials, []),
        (build_logistic, []),
        (build_mean_and_sd, [gk.kernels.Metropolis("size")]),
        pytest.param(
            build_allocation, [gk.kernels.Slice("weights"), gk.kernels.Slice("z")], marks=SLOW
        ),
        pytest.param(build_unknown_trials, [gk.kernels.Slice("probability")], marks=SLOW),
        pytest.param(build_unknown_trials, [gk.kernels.Metropolis("trials")], marks=SLOW),
        pytest.param(build_hierarchical, [gk.kernels.Conjugate("a")], marks=SLOW),
        pytest.param(build_nested_factors, [], marks=SLOW),
        pytest.param(build_unknown_limit, [], marks=SLOW),
        pytest.param(build_gamma_levels, [], marks=SLOW),
        pytest.param(build_differences, [], marks=SLOW),
        pytest.param(build_mean_and_sd, [], marks=SLOW),
    ],
)
def test_kernels_preserve_the_joint_distribution(build, kernels):
    gk.testing.check_sampler(gk.Model(build()), kernels)
