"""Distributions as a user would write them, for generated models."""

from typing import ClassVar

import numpy as np

import gibbskit as gk


class Laplace(gk.Variable):
    parameters: ClassVar = {"mean": gk.support.REAL, "scale": gk.support.POSITIVE}

    @staticmethod
    def log_density(y, mean, scale):
        return -np.abs(y - mean) / scale - np.log(2 * scale)

    @staticmethod
    def sample(rng, mean, scale):
        return rng.laplace(mean, scale)


class Weibull(gk.Variable):
    parameters: ClassVar = {"shape": gk.support.POSITIVE, "scale": gk.support.POSITIVE}
    support = gk.support.POSITIVE

    @staticmethod
    def log_density(y, shape, scale):
        log_power = shape * (np.log(y) - np.log(scale))
        return np.log(shape) - np.log(y) + log_power - np.exp(log_power)

    @staticmethod
    def sample(rng, shape, scale):
        return scale * rng.standard_exponential() ** (1 / shape)


class Power(gk.Variable):
    parameters: ClassVar = {"exponent": gk.support.POSITIVE}
    support = gk.support.OPEN_UNIT

    @staticmethod
    def log_density(y, exponent):
        return np.log(exponent) + (exponent - 1) * np.log(y)

    @staticmethod
    def sample(rng, exponent):
        return rng.random() ** (1 / exponent)


class Geometric(gk.Variable):
    parameters: ClassVar = {"probability": gk.support.OPEN_UNIT}
    support = gk.support.COUNT

    @staticmethod
    def log_density(y, probability):
        return np.log(probability) + y * np.log1p(-probability)

    @staticmethod
    def sample(rng, probability):
        return np.floor(np.log(rng.random()) / np.log1p(-probability))


class RandomWalk(gk.Variable):
    """A joint vector: the cumulative sum of normal increments with sd 1 and means `drift`."""

    parameters: ClassVar = {"drift": gk.support.REAL.vector()}
    support = gk.support.REAL.vector()

    @staticmethod
    def log_density(y, drift):
        total = (y[0] - drift[0]) ** 2 + ((y[1:] - y[:-1] - drift[1:]) ** 2).sum()
        return -0.5 * (total + len(y) * np.log(2 * np.pi))

    @staticmethod
    def sample(rng, drift):
        return np.cumsum(drift + rng.standard_normal(len(drift)))


class GeometricWalk(gk.Variable):
    """A joint positive vector: the exponential of a `RandomWalk`."""

    parameters: ClassVar = {"drift": gk.support.REAL.vector()}
    support = gk.support.POSITIVE.vector()

    @staticmethod
    def log_density(y, drift):
        u = np.log(y)
        total = (u[0] - drift[0]) ** 2 + ((u[1:] - u[:-1] - drift[1:]) ** 2).sum()
        return -0.5 * (total + len(y) * np.log(2 * np.pi)) - u.sum()

    @staticmethod
    def sample(rng, drift):
        return np.exp(np.cumsum(drift + rng.standard_normal(len(drift))))
