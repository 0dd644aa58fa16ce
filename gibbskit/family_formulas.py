"""The formulas that define a conjugate family, and the models to which they apply."""

import abc
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import attrs
from numpy.random import Generator

from gibbskit.arguments import raise_unknown_name
from gibbskit.compiler import Named, named
from gibbskit.compiler.primitives import add_fields
from gibbskit.hyperparameters import HasHyperparameters
from gibbskit.support import REAL
from gibbskit.variables.variable import Variable


@attrs.frozen(kw_only=True)
class Conjugacy:
    """When `Model` may update a variable with a family.

    The variable is a `prior`, and `parameter ** power` of each child, a `likelihood`, equals
    `scale * variable + shift`. Unless `row` takes `scale` or `shift`, they must be 1 and 0.
    A vector or matrix variable must enter by whole rows, with no shift and one scale for each row.
    For a matrix, a `power` of -1 is the inverse.
    """

    prior: type[Variable]
    likelihood: type[Variable]
    parameter: str
    power: float = 1
    row: Callable[..., Mapping[str, Any]] | None = None
    """Expressions for the family's `y`, known values and other fields, where they are not the
    child's value and its parameters of the same names. It takes any of `y`, `scale`, `shift`
    and the child's other parameters, by name.

    If one row of the child makes several rows of the family, as the steps of a Markov chain do,
    `index` gives for each the row of its `parameter` matrix that it uses."""
    fields: Callable[..., Mapping[str, Any]] | None = None
    """The family's fields from the prior's parameters, where their names differ."""


class FamilyFormulas(HasHyperparameters, abc.ABC):
    """The base of `ConjugateFamily`: the members that mixtures, kernels and analyses call."""

    __slots__ = ()

    # `Any` lets a subclass use a class attribute or a property.
    support: Any = REAL
    """The valid rows, as a `Support`."""
    known: ClassVar[Any] = {}
    """The `Support` of each value known per row. One that is not given takes the field of the
    same name, or else its default in `log_likelihood`."""
    conjugate_to: ClassVar[Conjugacy | tuple[Conjugacy, ...]] = ()

    @abc.abstractmethod
    def statistics(self, y: Any, *known: Any, **_: Any) -> Named:
        """One row's sufficient statistics, as in `named(count=1, total=y)`."""

    @abc.abstractmethod
    def updated(self, stats: Named) -> Self:
        """The posterior given summed `stats`, which may all be zero, by `attrs.evolve`."""

    @abc.abstractmethod
    def log_normalizer(self) -> float:
        """The log of the integral of the prior's unnormalised density."""

    @abc.abstractmethod
    def log_prior(self, theta: Named) -> float:
        """log p(theta), with every constant."""

    @abc.abstractmethod
    def log_likelihood(self, theta: Named, y: Any, *known: Any, **_: Any) -> float:
        """log p(y | theta), with every constant."""

    @abc.abstractmethod
    def sample_parameters(self, rng: Generator) -> Named:
        """A draw of theta, as in `named(rate=...)`. Results omit names that start with `_`."""

    @abc.abstractmethod
    def sample_data(self, theta: Named, rng: Generator, *known: Any, **_: Any) -> Any:
        """A draw of one row."""

    # Optional, for precision or speed. Arrays in `total` may be changed in place.

    def merged(self, total: Named, stats: Named, weight: float) -> Named:
        """`total` with `weight` copies of `stats`. Override it for statistics that are not sums."""
        return add_fields(total, stats, weight)

    def added(self, total: Named, weight: float, *row: Any, **_: Any) -> Named:
        """`total` with `weight` copies of a row. A weight of -1 removes the row."""
        return self.merged(total, self.statistics(*row), weight)

    def log_evidence(self, stats: Named) -> float:
        """The log marginal of rows with these statistics, up to a data-only term per row."""
        return self.updated(stats).log_normalizer() - self.log_normalizer()

    def log_kernel(self, theta: Named, *row: Any, **_: Any) -> float:
        """`log_likelihood`, up to terms that do not depend on `theta`."""
        return self.log_likelihood(theta, *row)

    def predictive_constants(self) -> Named:
        """The terms of `log_predictive` that do not depend on the row."""
        return named(log_normalizer=self.log_normalizer())

    def log_predictive(self, constants: Named, *row: Any, **_: Any) -> float:
        """log p(y) up to data-only terms; an override omits those of `log_kernel`."""
        return self.updated(self.statistics(*row)).log_normalizer() - constants.log_normalizer

    add_log_kernels: Any = None
    """`(self, theta, out, y, *known)`: add `log_kernel` to `out` for a block of rows at once.
    Vector rows come transposed, with one coordinate of all rows in each `y[j]`."""

    def __init_subclass__(cls) -> None:
        # A parent's optimized overrides are valid only for the parent's formulas.
        overridden_names: set[str] = set()
        for base in cls.__mro__[: cls.__mro__.index(FamilyFormulas)]:
            for name in (_OPTIMIZED_METHODS & vars(base).keys()) - overridden_names:
                dependencies = {"statistics", "merged"} if name == "added" else _FORMULAS
                if overridden_names & dependencies:
                    setattr(cls, name, vars(FamilyFormulas)[name])
            overridden_names |= vars(base).keys()

    def parts(self) -> Mapping[Any, "FamilyFormulas"]:
        """Independent families by their columns; the key None stands for the whole row."""
        return {None: self}

    def remove_rounding(self) -> Self:
        """The family for values that are known exactly: this one, unless it has a grid `step`."""
        return self

    def known_defaults(self) -> dict[str, Any]:
        """The known values in the order that methods take them, each with its default or None."""
        parameters = list(inspect.signature(self.log_likelihood).parameters.values())[2:]
        names = [parameter.name for parameter in parameters]
        for method, skipped_count in (self.statistics, 1), (self.sample_data, 2):
            if list(inspect.signature(method).parameters)[skipped_count:] != names:
                raise TypeError(
                    f"{method.__qualname__} must end, as log_likelihood does, in {names}."
                )
        for name in self.known.keys() - set(names):
            raise_unknown_name(
                name, names, f"{type(self).__name__}.log_likelihood lacks", TypeError
            )
        defaults = {p.name: None if p.default is p.empty else p.default for p in parameters}
        return {name: getattr(self, name, default) for name, default in defaults.items()}


_FORMULAS = FamilyFormulas.__abstractmethods__
_OPTIMIZED_METHODS = {
    "added",
    "log_evidence",
    "log_kernel",
    "predictive_constants",
    "log_predictive",
    "add_log_kernels",
}
