"""`Distribution`: a family of densities and its sampler, apart from any graph node.

It holds no parameter values, so another distribution can wrap it and add parameters of its own.
"""

import abc
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gibbskit.distributions.row_functions import Function, unbundle_parameters
from gibbskit.expressions.calls import RowCall, map_rows, split_events
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.logarithms import compute_bounds
from gibbskit.numerics.transforms import attach_correction
from gibbskit.support import Support

Arguments = Mapping[str, Expression]
"""By parameter name. Each has one row, or one for each row of the variable."""

Sampler = Callable[..., Any]
"""`(rng, **parameters)`, for one row. It is compiled."""


class Distribution(abc.ABC):
    parameters: Mapping[str, Support]
    support: Support
    sample: Sampler
    declared_by: type | None = None
    """The `Variable` subclass of which this is exactly the distribution. Kernels match on it."""
    vectorised: bool = False
    """Whether the samplers also work on arrays."""
    sample_initial: Sampler | None = None
    """`(rng, spread, **parameters)`: an initial value, nearer the centre for a smaller spread."""
    sample_corrected: Sampler | None = None
    """Like `sample`, but returns the value and its log correction: see `transforms`."""
    takes_logs: bool = False
    """Whether the density is built from exact logarithms. Without data terms it is then the density
    of the unconstrained value, and it stays valid where a positive parameter rounds to 0."""

    has_point_mass: bool = False
    """Whether a support of real numbers has a value of positive probability."""
    log_row_density: Function
    """`(y, p)`, for one row, with the parameters as attributes of `p`."""
    log_probability: Function | None = None
    """`(low, high, p)`: log P(low < Y <= high), if the distribution has a CDF."""

    @abc.abstractmethod
    def build_log_density(
        self, y: Expression, arguments: Arguments, *, omit_data_terms: bool = False
    ) -> Expression:
        """The log density of each row of `y`, where it and the `arguments` are valid."""

    def build_log_probability(
        self, low: Expression, high: Expression, arguments: Arguments
    ) -> Expression:
        """log P(low <= Y <= high) for each row. For an integer support the bounds are whole."""
        function = unbundle_parameters(self.log_probability, "_low, _high", tuple(self.parameters))
        if self.support.integer or self.has_point_mass:
            low = low - (1 if self.support.integer else 5e-324)
        ranks = {key: support.event_rank for key, support in self.parameters.items()}
        bounds = {"_low": low, "_high": high}
        ranks |= dict.fromkeys(bounds, 0)
        return RowCall(function, {**bounds, **arguments}, ranks, is_total=self.is_builtin)

    @property
    def innermost(self) -> "Distribution":
        """This distribution without any wrappers."""
        return self

    @property
    def is_builtin(self) -> bool:
        owner = self.innermost.declared_by or type(self.innermost)
        return owner.__module__.startswith("gibbskit.")

    def build_limits(self, arguments: Arguments) -> tuple[Any, Any]:
        """The least and greatest value, as numbers or expressions."""
        return self.support.low, self.support.high

    def can_underflow(self, arguments: Arguments) -> bool:
        """Whether values can lie nearer to 0 or 1 than float64 resolves."""
        return False

    def needs_range_check(self, key: str, arguments: Arguments) -> bool:
        """Whether the parameter `key` can be invalid for `build_log_density`."""
        support, (low, high) = self.parameters[key], compute_bounds(arguments[key])
        if support.is_matrix and self.takes_logs:  # Its Cholesky factor is NaN if it is invalid.
            return False
        if support.integer or (support.rule is not None and not support.is_simplex):
            return True
        if support.open and not self.takes_logs:
            return not support.low < low <= high < support.high
        return not support.low <= low <= high <= support.high

    def get_event_shapes(self, arguments: Arguments) -> dict[str, Shape]:
        return {key: self.parameters[key].get_event_shape(x.shape) for key, x in arguments.items()}

    def check_arguments(
        self, arguments: Arguments, arrays: Mapping[str, np.ndarray], keys: Iterable[str]
    ) -> Any:
        """For each row, whether the parameters in `keys`, evaluated as `arrays`, are valid."""
        is_valid, shapes = np.True_, self.get_event_shapes(arguments)
        for key in keys:
            is_valid = is_valid & self.parameters[key].contains(
                split_events(arrays[key], shapes[key])
            )
        return is_valid

    def sample_rows(
        self,
        arguments: Arguments,
        values: Values,
        rng: np.random.Generator,
        shape: Shape,
        event_shape: Shape,
        spread: float | None = None,
    ) -> np.ndarray | None:
        """Draws of `shape`, flat entries last; None if a parameter is invalid at `values`."""
        arrays = {key: node.evaluate(values) for key, node in arguments.items()}
        if not np.all(self.check_arguments(arguments, arrays, arrays)):
            return None
        draw = functools.partial(
            map_rows,
            event_shapes=self.get_event_shapes(arguments),
            rng=rng,
            shape=(*shape[:-1], shape[-1] // np.prod(event_shape, dtype=int)),
            result_shape=event_shape,
        )
        sampler = self.sample
        if spread is not None and self.sample_initial is not None:
            sampler, arrays = self.sample_initial, {"spread": np.array(spread), **arrays}
        elif self.sample_corrected is not None and self.can_underflow(arguments):
            pairs = draw(self.sample_corrected, arrays, vectorised=False, returns_pair=True)
            return attach_correction(*pairs.reshape(2, *shape))
        return np.array(draw(sampler, arrays, vectorised=self.vectorised), float).reshape(shape)
