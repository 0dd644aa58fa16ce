"""Priors and helpers that many examples share."""

import numpy as np

import gibbskit as gk


def build_vague_normal(name, precision=1e-6, **keywords):
    return gk.Normal(name, mean=0, precision=precision, **keywords)


def build_vague_precision(name, **keywords):
    return gk.Gamma(name, shape=0.001, rate=0.001, **keywords)


def build_wishart(name, inverse_scale):
    """A precision matrix with the fewest whole degrees of freedom that give a proper prior."""
    return gk.Wishart(name, df=len(inverse_scale), scale=np.linalg.inv(inverse_scale))


def build_model(*variables, **quantities):
    """A model that also names the derived `quantities`."""
    return gk.Model(*variables, *(gk.Deterministic(k, v) for k, v in quantities.items()))


def convert_to_index(codes):
    """BUGS counts from 1."""
    return np.asarray(codes, dtype=int) - 1
