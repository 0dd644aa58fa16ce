"""Detects draws at which a user's density, continued as a power law, is inaccurate."""

import numpy as np

from gibbskit.distributions.extrapolation import Extrapolation
from gibbskit.expressions.expression import list_nodes
from gibbskit.numerics.subsampling import select_spaced_slice
from gibbskit.trace.posterior_draws import PosteriorDraws

MAX_MEAN_ERROR = 0.005
"""Of the log density, and so about the share of the posterior that is misplaced."""
DRAWS_PER_CHAIN = 100


@np.errstate(all="ignore")
def describe_inexact_density(fit: PosteriorDraws) -> str:
    """The warning message for the first such variable, or the empty string."""
    graph, flat = fit.graph, fit.flat[:, select_spaced_slice(fit.shape[1], DRAWS_PER_CHAIN)]
    rounded = {x for x, node in graph.corrections.items() if flat[..., graph.spans[node]].any()}
    for variable in graph.variables:
        if variable.name in fit.partitions or rounded.isdisjoint([variable, *variable.parents]):
            continue
        for node in list_nodes([variable.build_log_density(variable)], into_variables=False):
            if isinstance(node, Extrapolation):
                errors = np.minimum(np.nan_to_num(node.error.evaluate(graph.unflatten(flat))), 1)
                if errors.mean() > MAX_MEAN_ERROR:
                    return (
                        f"The density of {variable.title} is inexact at draws that float64 cannot "
                        "hold, such as those below 1e-300. Do not rely on these results. Model the "
                        "logarithm of the variable, or write log_density with arithmetic, np.log "
                        "and np.exp alone, without branches."
                    )
    return ""
