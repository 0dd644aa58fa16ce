"""The distribution that a `Variable` subclass declares through its class attributes."""

import functools
from typing import Any

from gibbskit.compiler import replace_fields
from gibbskit.distributions.distribution import Arguments, Distribution
from gibbskit.distributions.extrapolation import extrapolate_density, is_checked_by_density
from gibbskit.distributions.intervals import build_default_survival, build_interval_function
from gibbskit.distributions.row_functions import Function, bundle_parameters
from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.expression import Expression


class DeclaredDistribution(Distribution):
    def __init__(self, declaration: Any) -> None:
        """`declaration` is an instance of the subclass. It need not have arguments or a shape."""
        self.declared_by = cls = type(declaration)
        self.declaration = declaration
        self.parameters, self.support = declaration.parameters, declaration.support
        self.vectorised, self.takes_logs = cls.vectorised, cls.build_kernel is not None
        self.sample, self.sample_initial = cls.sample, cls.start
        self.sample_corrected = cls.sample_corrected

    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        cls = type(self.declaration)
        if self.takes_logs:
            kernel = cls.build_kernel(y, **arguments)
            return kernel if omit_data_terms else kernel + cls.build_base_measure(y, **arguments)
        function = (omit_data_terms and cls.log_kernel) or cls.log_density
        supports = {"y": self.support, **self.parameters}
        ranks = {key: support.event_rank for key, support in supports.items()}
        call = functools.partial(RowCall, function, event_ranks=ranks, vectorised=self.vectorised)
        if cls.has_bounded_density:
            return call({"y": y, **arguments})
        return extrapolate_density(call, {"y": y, **arguments}, supports)

    @property
    def log_row_density(self) -> Function:  # type: ignore[override]
        return bundle_parameters(type(self.declaration).log_density, "_y", tuple(self.parameters))

    @property
    def log_probability(self) -> Function | None:  # type: ignore[override]
        cls, keys = type(self.declaration), tuple(self.parameters)
        if cls.log_cdf is None:
            return None
        log_cdf = bundle_parameters(cls.log_cdf, "_y", keys)
        log_survival = cls.log_survival and bundle_parameters(cls.log_survival, "_y", keys)
        return build_interval_function(
            log_cdf, log_survival or build_default_survival(log_cdf), self.support
        )

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        return replace_fields(self.declaration, arguments=arguments).limits()

    def needs_range_check(self, key: str, arguments: Arguments) -> bool:
        is_extrapolated = not (self.takes_logs or self.declaration.has_bounded_density)
        if is_extrapolated and is_checked_by_density(arguments[key], self.parameters[key]):
            return False
        return super().needs_range_check(key, arguments)

    def can_underflow(self, arguments: Arguments) -> bool:
        cls, support = type(self.declaration), self.support
        if cls.can_underflow is not None:
            return cls.can_underflow(**arguments)
        if support.integer or support.event_rank or cls.has_bounded_density:
            return False
        return support.low == 0 and support.high in (1, float("inf"))
