"""`IntervalCensored`: the likelihood of rows that are known only to lie in an interval."""

from typing import Any

import numpy as np

from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.distributions.row_functions import Function
from gibbskit.distributions.wrapper import Wrapper, as_limit_node
from gibbskit.expressions.calls import Guarded
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.support import EXTENDED_REAL

BOUND_KEYS = "censored_low", "censored_high"


class IntervalCensored(Wrapper):
    """A row with equal bounds has the base's density. Draws are never censored."""

    def __init__(self, base: Distribution) -> None:
        super().__init__(base, dict.fromkeys(BOUND_KEYS, EXTENDED_REAL))
        self.has_point_mass = base.has_point_mass

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        inner, (low, high) = self.select_base_arguments(arguments), map(arguments.get, BOUND_KEYS)
        density = self.base.build_log_density(y, inner, omit_data_terms=omit_data_terms)
        is_exact = Operation(np.equal, low, high)
        log_probability = self.base.build_log_probability(low, high, inner)  # type: ignore[arg-type]
        return Guarded(is_exact, density) + Guarded(~is_exact, log_probability)

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        """The value that represents an interval need not be within the base's limits."""
        is_exact = Operation(np.equal, *map(arguments.get, BOUND_KEYS))
        pairs = zip(
            super().build_limits(arguments), (self.support.low, self.support.high), strict=True
        )
        low, high = (
            where(is_exact, as_limit_node(limit), as_limit_node(bound))
            if isinstance(limit, Expression) or limit != bound
            else bound
            for limit, bound in pairs
        )
        return low, high

    @property
    def sample(self) -> Function:  # type: ignore[override]
        return self.unbundle(self.bundle(self.base.sample, "rng"), "rng")
