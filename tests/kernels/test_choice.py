"""Kernel selection, especially for models that are almost conjugate."""

import numpy as np
import pytest

import gibbskit as gk

Y, X = [1, 2, 3], np.array([0.5, 2.0, 3.0])
g, g3 = gk.Gamma("v", shape=2, rate=3), gk.Gamma("v", shape=2, rate=3, size=3)
n, n3 = gk.Normal("v", mean=2, sd=3), gk.Normal("v", mean=2, sd=3, size=3)
p = gk.Beta("v", a=2, b=3)
other = gk.Gamma("other", shape=2, rate=3)


class Laplace(gk.Normal):
    @staticmethod
    def log_density(y, mean, sd):
        return -np.abs(y - mean) / sd - np.log(2 * sd)


def get_explain_line(*children):
    lines = gk.Model(*children).explain().splitlines()
    return next(line for line in lines if "v" in line.partition(":")[0].split(", "))


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        (gk.Poisson("y", rate=X * g / 2, observed=Y), "PoissonGamma"),
        (gk.Poisson("y", rate=(g3 * other)[[2, 0, 0]], observed=Y), "PoissonGamma"),
        (gk.Poisson("y", rate=gk.where(X > 1, g, other), observed=Y), "PoissonGamma"),
        (gk.Poisson("y", rate=gk.Deterministic("d", g * X), observed=Y), "PoissonGamma"),
        (gk.Normal("y", mean=1 - X * n, sd=other, observed=Y), "NormalKnownVariance"),
        (gk.Normal("y", mean=other * n3, sd=1, observed=Y), "NormalKnownVariance"),
        (gk.Normal("y", mean=X, precision=X * g, observed=Y), "NormalKnownMean"),
        (gk.Normal("y", mean=0, variance=1 / g, observed=Y), "NormalKnownMean"),
        (gk.Normal("y", mean=0, sd=X / np.sqrt(g), observed=Y), "NormalKnownMean"),
        (gk.Exponential("y", rate=g * X, observed=Y), "ExponentialGamma"),
        (gk.Gamma("y", shape=other, scale=1 / g, observed=Y), "ExponentialGamma"),
        (gk.Binomial("y", trials=5, probability=p, observed=Y), "BinomialBeta"),
        (gk.Bernoulli("y", probability=p, observed=[0, 1]), "BinomialBeta"),
        (gk.Normal("y", mean=n3 - n3[[1, 2, 0]], sd=1, observed=Y), "NormalBlock"),
    ],
)
def test_conjugate_pairs_are_found(child, expected):
    assert expected in get_explain_line(child)
    assert "not conjugate" not in get_explain_line(child)


@pytest.mark.parametrize(
    "child",
    [
        gk.Poisson("y", rate=g + 1, observed=Y),
        gk.Poisson("y", rate=g * g, observed=Y),
        gk.Poisson("y", rate=g**2, observed=Y),
        gk.Poisson("y", rate=1 / g, observed=Y),
        gk.Poisson("y", rate=gk.exp(g), observed=Y),
        gk.Poisson("y", rate=g3 + g3[[1, 2, 0]], observed=Y),
        gk.Poisson("y", rate=gk.where(g > 1, g, 1), observed=Y),
        gk.Poisson("y", rate=gk.where(g > 1, 2, 1), observed=Y),
        gk.Poisson("y", rate=np.eye(3) @ g3, observed=Y),
        gk.Normal("y", mean=g, precision=g, observed=Y),
        gk.Normal("y", mean=0, sd=g, observed=Y),
        gk.Normal("y", mean=0, variance=g, observed=Y),
        gk.Normal("y", mean=0, precision=g + 1, observed=Y),
        gk.Normal("y", mean=n, sd=gk.exp(n), observed=Y),
        gk.Normal("y", mean=n * n, sd=1, observed=Y),
        gk.Normal("y", mean=(n**2) ** 0.5, sd=1, observed=Y),
        gk.Normal("y", mean=1 / n, sd=1, observed=Y),
        gk.Gamma("y", shape=g, rate=1, observed=Y),
        gk.Binomial("y", trials=5, probability=p / 2, observed=Y),
        gk.Binomial("y", trials=5, probability=1 - p, observed=Y),
        Laplace("y", mean=n, sd=1, observed=Y),
    ],
    ids=str,
)
def test_almost_conjugate_models_are_rejected(child):
    assert "not conjugate" in get_explain_line(child)
    with pytest.raises(ValueError, match="Conjugate cannot update 'v'"):
        gk.Model(child).sample(kernels=[gk.kernels.Conjugate("v")])


def test_nonconjugate_child_is_named():
    line = get_explain_line(
        gk.Poisson("y", rate=g, observed=Y), gk.Normal("w", mean=g, sd=1, observed=Y)
    )
    assert "Slice" in line
    assert "'w'" in line


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (gk.kernels.Enumerate("v"), "Enumerate cannot update 'v'"),
        (gk.kernels.Collapsed("v"), "not a Mixture"),
        (gk.kernels.Slice("y"), "'y': it is observed"),
        (gk.kernels.Slice("vv"), "Did you mean 'v'"),
        (gk.kernels.Slice(other), "'other' is not in the model"),
        (gk.kernels.Metropolis("v", width=0), "width must be positive"),
    ],
)
def test_unsupported_kernel_raises(kernel, message):
    with pytest.raises(ValueError, match=message):
        gk.Model(gk.Poisson("y", rate=g, observed=Y)).chain(kernels=[kernel])


@pytest.mark.parametrize("init", [{"v": -1}, {"v": 2}])
def test_zero_density_init_raises(init):
    model = gk.Model(gk.Uniform("y", low=0, high=g, observed=Y))
    with pytest.raises(ValueError, match=r"start is impossible: '[vy]' has zero density"):
        model.sample(init=init)
