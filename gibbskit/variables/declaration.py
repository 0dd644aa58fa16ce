"""The class attributes through which a `Variable` subclass declares its distribution."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from gibbskit.distributions.declared import DeclaredDistribution
from gibbskit.distributions.distribution import Distribution
from gibbskit.expressions.expression import Expression
from gibbskit.support import REAL, Support

_DERIVED_FROM_DENSITY = {
    *("log_kernel", "log_cdf", "log_survival", "log_marginal_density", "start", "vectorised"),
    *("build_kernel", "sample_corrected", "can_underflow", "has_bounded_density"),
}


class Declaration(Expression):
    """The base of `Variable`. `DeclaredDistribution` alone reads these members."""

    parameters: ClassVar[Mapping[str, Support]] = {}
    """Each parameter's name and its valid values."""
    support: Support = REAL
    """The values that the variable can take."""
    vectorised: ClassVar[bool] = False
    """Whether `log_density` and `sample` also work on arrays, which saves compiling them."""

    @staticmethod
    def log_density(y: Any, *args: Any, **parameters: Any) -> Any:
        """log p(y), with every constant, for y in the support and valid parameters."""
        raise NotImplementedError("A Variable subclass must define log_density.")

    @staticmethod
    def sample(rng: np.random.Generator, *args: Any, **parameters: Any) -> Any:
        """One draw."""
        raise NotImplementedError("A Variable subclass must define sample.")

    def limits(self) -> tuple[Any, Any]:
        """The least and greatest value, as numbers or expressions."""
        return self.support.low, self.support.high

    log_cdf: ClassVar[Callable[..., Any] | None] = None
    """Optional, for truncation and censoring: `(y, **parameters)` gives log P(Y <= y)."""
    log_survival: ClassVar[Callable[..., Any] | None] = None
    """Optional: log P(Y > y), where `log_cdf` is too near 0 to give it accurately."""
    log_marginal_density: ClassVar[Callable[..., Any] | None] = None
    """Optional, to score a partly missing vector: like `log_density`, of the entries of `y` that
    are not NaN."""
    log_kernel: ClassVar[Callable[..., Any] | None] = None
    """Optional, for speed: `log_density` without terms of the data alone."""
    start: ClassVar[Callable[..., Any] | None] = None
    """Optional: like `sample`, with `spread` (at most 1) after `rng`, for initial values.

    Smaller spreads should give values nearer the centre of the distribution."""
    build_kernel: ClassVar[Callable[..., Expression] | None] = None
    """`(y, **arguments)`: the log density less `build_base_measure`, as an expression of exact
    logarithms. For a continuous `y`, it is the density of log y or logit y."""
    sample_corrected: ClassVar[Callable[..., Any] | None] = None
    """Like `sample`, but returns the value and its log correction: see `transforms`."""
    can_underflow: ClassVar[Callable[..., bool] | None] = None
    """`(**arguments)`: whether values can lie nearer to 0 or 1 than float64 resolves."""
    has_bounded_density: ClassVar[bool] = False
    """Whether no posterior mass can collect where a value or a parameter rounds to 0 or 1."""
    index_labels_event: ClassVar[bool] = True
    """For a vector support, whether `index=` labels the event axis and not a batch axis."""

    event_parameters: ClassVar[tuple[str, ...] | None] = None
    """The parameters that have the event's shape: by default, all with as many axes. If it is set,
    `size`, `index` and `coords` end with the event's axes."""

    @staticmethod
    def build_base_measure(y: Expression, *args: Any, **arguments: Any) -> Any:
        """The terms that `build_kernel` omits."""
        return 0

    def __init_subclass__(cls) -> None:
        # A parent's optional methods would describe the parent's distribution.
        if "log_density" in vars(cls) or "sample" in vars(cls):
            for name in _DERIVED_FROM_DENSITY - vars(cls).keys():
                setattr(cls, name, getattr(Declaration, name))
        if "log_cdf" in vars(cls) and "log_survival" not in vars(cls):
            cls.log_survival = None

    def build_distribution(self) -> Distribution:
        """The declared distribution. An override may wrap it."""
        return DeclaredDistribution(copy.copy(self))
