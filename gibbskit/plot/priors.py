"""The prior density of one variable, with draws from it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbskit.arguments import validate_integer
from gibbskit.expressions.expression import Expression
from gibbskit.model import Model
from gibbskit.plot import common
from gibbskit.variables.variable import Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ENTRIES = 50_000


def prior(
    variable: Expression, *, draws: int = 4000, rng: Any = 0, ax: "Axes | None" = None
) -> "Axes":
    """A variable's prior density, over a histogram of draws from it. A vector's entries are pooled.

    Parents are averaged over. An expression, a mixture or a `Dirichlet` gets the histogram alone.
    """
    if not isinstance(variable, Expression):
        raise TypeError(f"plot.prior takes the variable itself, not {variable!r}.")
    count = min(validate_integer(draws, "draws", 2), max(MAX_ENTRIES // variable.size, 50))
    values = simulate_prior([variable], count, rng)
    sample, name = variable.evaluate(values).ravel(), common.escape_label(repr(variable))
    sample, is_integer = sample[np.isfinite(sample)], bool((sample == sample.round()).all())
    use_log_scale = sample.min() > 0 and np.ptp(np.log10(np.quantile(sample, [0.1, 0.9]))) > 6
    if use_log_scale:
        sample, name, is_integer = np.log10(sample), f"log10 of {name}", False
    low, high = common.compute_central_range(sample, 0.001)

    ax = common.get_axes(ax)
    edges = common.compute_bin_edges(sample, low, high, is_integer)
    bars = common.draw_histogram(ax, sample, edges, color="grey", alpha=0.3, label="draws")
    if has_scalar_density(variable):
        x = common.build_grid(low, high, is_integer)
        curve = np.array(
            [
                _estimate_marginal_density(variable, values, point)
                for point in (10**x if use_log_scale else x)
            ]
        )
        curve *= 10**x * np.log(10) if use_log_scale else 1
        ax.plot(x, curve, "o" if is_integer and len(x) < 60 else "-", label="prior")
        ax.set_ylim(
            0,
            1.15
            * min(
                max(curve.max(), max_bar_height := bars.get_data().values.max()), 2 * max_bar_height
            ),
        )
    ax.set(xlabel=name, ylabel="probability" if is_integer else "density")
    ax.locator_params(axis="x", integer=is_integer)
    ax.legend(frameon=False)
    return ax


def simulate_prior(nodes: list[Expression], count: int, rng: Any) -> dict[str, np.ndarray]:
    """Prior draws of the variables that `nodes` depend on, with entries along the last axis."""
    model = Model(*nodes)
    prior_draws = model.sample_prior(count, rng=rng)
    return {
        variable.name: prior_draws[variable.name].reshape(count, -1)
        for variable in model.graph.variables
        if variable.name in prior_draws
    }


def has_scalar_density(node: Expression) -> bool:
    return isinstance(node, Variable) and node.has_scalar_density


def _estimate_marginal_density(
    variable: Any, values: Mapping[str, np.ndarray], point: float
) -> float:
    points = np.full((1, variable.size), point)
    return np.exp(variable.evaluate_log_density({**values, variable.name: points})).mean()
