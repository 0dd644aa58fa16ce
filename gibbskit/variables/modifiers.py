"""Reads the keywords that modify any scalar distribution."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from gibbskit.data.arrays import describe_position
from gibbskit.distributions.censored import IntervalCensored
from gibbskit.distributions.distribution import Distribution
from gibbskit.distributions.inflated import ZeroInflated
from gibbskit.distributions.ordered import Ordered
from gibbskit.distributions.truncated import Truncated
from gibbskit.distributions.wrapper import Wrapper
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Layout
from gibbskit.support import EXTENDED_REAL, PROBABILITY

MODIFIER_KEYWORDS = "truncate", "zero_inflation", "hurdle", "ordered"
MIN_ORDER_PROBABILITY = 1e-6
"""Draws of an ordered prior are made by rejection, unless its entries are exchangeable."""

Nodes = dict[str, Expression]


def require_scalar(
    title: str, keyword: str, distribution: Distribution, *, needs_cdf: bool
) -> None:
    if distribution.support.is_vector:
        raise TypeError(f"{title} has vector values, but {keyword} needs a scalar distribution.")
    if needs_cdf and distribution.log_probability is None:
        raise TypeError(f"{title} needs a static method log_cdf(y, **parameters) for {keyword}.")


def require_numbers(variable: Any, keyword: str) -> None:
    """Bounds are compared with positions, which a label such as 3 would be mistaken for."""
    labels = variable.categories
    if labels is not None and any(isinstance(x, Real) and x != j for j, x in enumerate(labels)):
        raise ValueError(
            f"{keyword} of {variable.title} takes positions, but its labels are the numbers "
            f"{list(labels)!r:.80}. Code them as 0, 1, ..."
        )


def apply_modifiers(
    variable: Any, distribution: Distribution, nodes: Nodes, keywords: Mapping[str, Any]
) -> tuple[Distribution, Nodes]:
    """Truncation, and then a point mass at 0."""
    title, keywords = variable.title, {key: x for key, x in keywords.items() if x is not None}
    if not isinstance(keywords.get("ordered", False), bool | np.bool_):
        raise TypeError(f"ordered of {title} must be True or False, not {keywords['ordered']!r}.")
    if "truncate" in keywords:
        require_scalar(title, "truncate", distribution, needs_cdf=True)
        distribution = Truncated(distribution)
        nodes = nodes | _read_bounds(variable, keywords["truncate"], distribution.support.integer)
    if keys := [key for key in ("zero_inflation", "hurdle") if key in keywords]:
        if len(keys) > 1:
            raise TypeError(f"{title} takes zero_inflation or hurdle, not both.")
        require_scalar(title, keys[0], distribution, needs_cdf=False)
        distribution = ZeroInflated(distribution, is_hurdle=keys == ["hurdle"])
        probability = variable.read_parameter(keys[0], keywords[keys[0]], PROBABILITY)
        nodes = nodes | {"zero_probability": probability}
    return distribution, nodes


def _read_bounds(variable: Any, bounds: Any, is_integer: bool) -> Nodes:
    is_pair = isinstance(bounds, tuple | list) or np.shape(bounds) == (2,)
    if not is_pair or len(bounds := list(bounds)) != 2:
        raise TypeError(
            f"truncate of {variable.title} must be a pair (low, high), with None for no bound, "
            f"not {bounds!r:.80}."
        )
    nodes = {}
    sides = ("low", -np.inf, np.ceil), ("high", np.inf, np.floor)
    for bound, (side, default, round_inward) in zip(bounds, sides, strict=True):
        value = default if bound is None else bound
        node = variable.read_parameter(f"the {side} bound in truncate", value, EXTENDED_REAL)
        is_rounded = is_integer and bound is not None
        nodes[f"truncate_{side}"] = Operation(round_inward, node) if is_rounded else node
    return nodes


def check_truncation(variable: Any) -> None:
    """Raise for the first row whose constant limits leave no value."""
    if "truncate_low" not in variable.arguments:
        return
    require_numbers(variable, "truncate")
    distribution = variable.distribution
    while not isinstance(distribution, Truncated):
        distribution = distribution.base
    limits = distribution.build_limits(variable.arguments)
    if any(getattr(limit, "unknowns", None) for limit in limits):
        return
    arrays = (x.evaluate({}) if isinstance(x, Expression) else np.array([x]) for x in limits)
    low, high = np.broadcast_arrays(*arrays)
    for entry in np.flatnonzero(low >= high + variable.support.integer):
        position = np.unravel_index(entry, variable.shape or (1,))
        location = f" in {describe_position(position, variable.row_index)}" if len(low) > 1 else ""
        raise ValueError(
            f"truncate of {variable.title} leaves no values{location}: the least would be "
            f"{low[entry]:g} and the greatest {high[entry]:g}."
        )


def apply_order(
    title: str, distribution: Distribution, nodes: Nodes, layouts: list[Layout]
) -> tuple[Distribution, Nodes]:
    """The last axis becomes one increasing vector. `layouts` are those of `size` and `observed`."""
    require_scalar(title, "ordered", distribution, needs_cdf=False)
    is_continuous = not (distribution.support.integer or distribution.has_point_mass)
    has_vectors = any(x.is_vector for x in distribution.parameters.values())
    if not is_continuous or has_vectors or not nodes or "censored_low" in nodes:
        raise TypeError(
            f"ordered needs a continuous, uncensored distribution with scalar parameters, "
            f"which {title} is not."
        )
    shapes = [x.shape for x in layouts] + [x.shape for x in nodes.values()]
    if not any(shapes):
        raise TypeError(f"{title} is ordered, so it needs size= to give the number of entries.")
    length = max(shape[-1] for shape in shapes if shape)
    varying_keys = [key for key, node in nodes.items() if _varies_on_last_axis(node)]
    if varying_keys and any(node.unknowns for node in nodes.values()):
        raise ValueError(
            f"{title} is ordered, has unknown parameters, and its {varying_keys[0]} differs "
            "between entries, so its density cannot be normalised. Share each parameter "
            "between the entries, or impose the order with a Potential."
        )
    ordered = Ordered(distribution, is_exchangeable=not varying_keys)
    nodes = {key: node + Constant.from_array(np.zeros(length)) for key, node in nodes.items()}
    if varying_keys:
        require_scalar(
            title, f"ordered with unequal {varying_keys[0]}", distribution, needs_cdf=True
        )
        shape = np.broadcast_shapes(*(node.shape for node in nodes.values()))
        with np.errstate(divide="ignore"):
            probability = np.exp(np.min(ordered.compute_log_order_probability(shape, nodes)))
        if not probability > MIN_ORDER_PROBABILITY:
            raise ValueError(
                f"{title} is ordered, but its entries increase with prior probability "
                f"{probability:.1g}. Order or separate the values of {varying_keys[0]}, or make "
                "them equal."
            )
    return ordered, nodes


def _varies_on_last_axis(node: Expression) -> bool:
    if node.shape[-1:] in ((), (1,)):
        return False
    if node.unknowns:
        return True
    values = node.evaluate({}).reshape(node.shape)
    return bool((values != values[..., :1]).any())


def format_keywords(variable: Any) -> str:
    """The keywords that declare the distribution of `variable`, as the user wrote them."""
    distribution, nodes = variable.distribution, dict(variable.given_arguments)
    modifiers = []
    while isinstance(distribution, Wrapper):
        if isinstance(distribution, Truncated):
            low, high = (_format_bound(nodes.pop(f"truncate_{side}")) for side in ("low", "high"))
            modifiers.append(f"truncate=({low}, {high})")
        elif isinstance(distribution, ZeroInflated):
            keyword = "hurdle" if distribution.is_hurdle else "zero_inflation"
            modifiers.append(f"{keyword}={nodes.pop('zero_probability')!r}")
        elif isinstance(distribution, Ordered):
            modifiers.append("ordered=True")
        elif isinstance(distribution, IntervalCensored):
            modifiers.append("observed=Censored(...)")
        distribution = distribution.base
    return ", ".join([*(f"{key}={node!r}" for key, node in nodes.items()), *reversed(modifiers)])


def _format_bound(node: Expression) -> str:
    text = repr(node.operands[0] if node.function in (np.ceil, np.floor) else node)
    return "None" if text in ("inf", "-inf") else text
