"""`Wrapper`: the base of distributions that modify another."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gibbskit.distributions.distribution import Arguments, Distribution, Sampler
from gibbskit.distributions.row_functions import Function, bundle_parameters, unbundle_parameters
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.support import Support


class Wrapper(Distribution):
    """Its functions are built on demand, because generated code cannot be pickled."""

    def __init__(self, base: Distribution, parameters: Mapping[str, Support]) -> None:
        self.base, self.support = base, base.support
        self.parameters = {**base.parameters, **parameters}

    @property
    def innermost(self) -> Distribution:
        return self.base.innermost

    def select_base_arguments(self, arguments: Arguments) -> Arguments:
        return {key: arguments[key] for key in self.base.parameters}

    def bundle(self, function: Function, leading: str, index: str = "") -> Function:
        """One of the base's functions, with its parameters as `p`."""
        return bundle_parameters(function, leading, tuple(self.base.parameters), index)

    def unbundle(self, function: Function, leading: str) -> Sampler:
        return unbundle_parameters(function, leading, tuple(self.parameters))

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        return self.base.build_limits(self.select_base_arguments(arguments))

    def needs_range_check(self, key: str, arguments: Arguments) -> bool:
        if key in self.base.parameters:
            return self.base.needs_range_check(key, arguments)
        return super().needs_range_check(key, arguments)

    def build_base_validity(self, y: Expression, arguments: Arguments) -> Expression | None:
        """Whether `y` is within the base's limits; None if it has none."""
        limits, is_open = Wrapper.build_limits(self, arguments), self.base.support.open
        comparisons = (np.greater, np.less) if is_open else (np.greater_equal, np.less_equal)
        tests = [
            Operation(comparison, y, limit)
            for comparison, limit in zip(comparisons, limits, strict=True)
            if isinstance(limit, Expression) or np.isfinite(limit)
        ]
        return (tests[0] if len(tests) == 1 else tests[0] & tests[1]) if tests else None


def combine_limits(function: Any, *limits: Any) -> Any:
    """`np.maximum` or `np.minimum` of two limits: a number, unless it varies."""
    neutral = -np.inf if function is np.maximum else np.inf
    first, second = (_simplify_limit(limit) for limit in limits)
    if not isinstance(first, Expression) and not isinstance(second, Expression):
        return function(first, second)
    for limit, other in (first, second), (second, first):
        if not isinstance(other, Expression) and other == neutral:
            return limit
    return Operation(function, *map(as_limit_node, (first, second)))


def as_limit_node(limit: Any) -> Expression:
    return limit if isinstance(limit, Expression) else Constant.from_array(limit)


def _simplify_limit(limit: Any) -> Any:
    if isinstance(limit, Expression) and not limit.unknowns and not limit.shape:
        return float(limit.evaluate({})[0])
    return limit
