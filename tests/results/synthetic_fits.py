"""Synthetic fits built from given draws, for which the expected diagnostics are known."""

import numpy as np

import gibbskit as gk


def build_fit_from_draws(draws, variable=None):
    """A fit of one variable with these draws, by chain, draw and optionally entry."""
    draws = np.asarray(draws, float)
    size = draws.shape[2] if draws.ndim == 3 else None
    variable = gk.Normal("x", mean=0, sd=1, size=size) if variable is None else variable
    flat = draws.reshape(*draws.shape[:2], size or 1)
    return gk.Posterior(gk.Model(variable).graph, flat, {}, 0)


def sample_autoregressive(rho, shape, seed=0):
    """Standard normal chains, by chain and draw, with lag-1 autocorrelation `rho`."""
    draws = np.random.default_rng(seed).normal(size=shape)
    for t in range(1, shape[1]):
        draws[:, t] = rho * draws[:, t - 1] + np.sqrt(1 - rho**2) * draws[:, t]
    return draws


def build_fit(model, values):
    """A fit with these `values` of each unknown's free entries, by name, chain and draw."""
    graph, shape = model.graph, next(iter(values.values())).shape[:2]
    flat = np.zeros((*shape, graph.width))
    for variable in graph.unknowns:
        flat[..., graph.spans[variable]] = np.reshape(values[variable.name], (*shape, -1))
    return gk.Posterior(graph, flat, {}, 0)
