"""Sets of valid values, for data, known values and parameters."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gibbskit.numerics import event_transforms, multivariate, transforms

__all__ = [
    "BINARY",
    "CORRELATION",
    "COUNT",
    "EXTENDED_REAL",
    "INCREASING",
    "INTEGER",
    "NON_NEGATIVE",
    "OPEN_UNIT",
    "POSITIVE",
    "POSITIVE_DEFINITE",
    "PROBABILITY",
    "REAL",
    "SIMPLEX",
    "Support",
]


@attrs.frozen
class Support:
    """The finite numbers from `low` to `high`. `description` completes "it must be ..."."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    integer: bool = attrs.field(default=False, kw_only=True)
    open: bool = attrs.field(default=False, kw_only=True)
    """Whether `low` and `high` are excluded."""
    allows_infinity: bool = attrs.field(default=False, kw_only=True)
    is_vector: bool = attrs.field(default=False, kw_only=True)
    is_matrix: bool = attrs.field(default=False, kw_only=True)
    length: int | None = attrs.field(default=None, kw_only=True)
    categories: tuple[Any, ...] | None = attrs.field(default=None, kw_only=True)
    """Labels that data uses for the values 0, 1, ..."""
    rule: Callable[..., Any] | None = attrs.field(default=None, kw_only=True)
    compiled_rule: Callable[..., Any] | None = attrs.field(default=None, kw_only=True, repr=False)

    def vector(self, length: int | None = None) -> "Support":
        """Rows that are vectors of such numbers."""
        return attrs.evolve(self, is_vector=True, length=length)

    def matrix(self) -> "Support":
        """Rows that are matrices of such numbers, for a `Variable` or its parameters."""
        return attrs.evolve(self, is_vector=True, is_matrix=True)

    @property
    def event_rank(self) -> int:
        """The number of axes of one row."""
        return self.is_vector + self.is_matrix

    @property
    def is_simplex(self) -> bool:
        return self.rule is _sums_to_one

    def get_event_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The last axes of `shape`, which form one row."""
        return shape[len(shape) - self.event_rank :]

    def get_transform(self, is_corrected: bool = False) -> transforms.Identity:
        """The map between one entry and the real line, with or without a log correction."""
        if self.integer:
            return transforms.Floor()
        if self.low == 0 and self.high == 1:
            return transforms.CorrectedLogit() if is_corrected else transforms.Logit()
        if self.low == 0 and self.high == np.inf:
            return transforms.CorrectedLog() if is_corrected else transforms.Log()
        return transforms.Identity()

    def get_event_transform(self) -> event_transforms.EventTransform | None:
        """The map between a whole row and unconstrained coordinates, if its `rule` has one."""
        return _EVENT_TRANSFORMS.get(self.rule)

    @property
    def row_rule(self) -> Callable[..., Any] | None:
        """`rule` in a form that compiles, for one row."""
        transform = self.get_event_transform()
        return (self.compiled_rule or self.rule) if transform is None else transform.contains

    def increasing(self) -> "Support":
        """Rows that are increasing vectors of such numbers."""
        return self.vector().where(_is_increasing, "in increasing order")

    def where(
        self, rule: Callable[..., Any], description: str, compiled_rule: Any = None
    ) -> "Support":
        """Only rows for which `rule(y, **known)` holds. It is given all rows at once."""
        description = f"{self.description}, {description}"
        return attrs.evolve(self, rule=rule, compiled_rule=compiled_rule, description=description)

    @classmethod
    def of(cls, categories: Any) -> "Support":
        """These labels, which a family's methods see as 0, 1, ..."""
        labels = tuple(categories)
        description = f"one of {', '.join(map(repr, labels[:12]))}"
        if len(labels) > 12:
            description += ", ..."
        return cls(description, 0, len(labels) - 1, integer=True, categories=labels)

    def contains(self, values: Any, **known: Any) -> np.ndarray:
        """For each row, whether it is valid."""
        values = np.asarray(values)
        valid = (values >= self.low) & (values <= self.high)
        if not self.allows_infinity:
            valid &= np.isfinite(values)
        if self.open:
            valid &= (values != self.low) & (values != self.high)
        if self.integer:
            valid &= values == np.floor(values)
        if self.is_vector:
            valid = valid.all(axis=tuple(range(-self.event_rank, 0)))
        return valid if self.rule is None else valid & self.rule(values, **known)


def _sums_to_one(y: np.ndarray, **_: Any) -> Any:
    return np.abs(y.sum(axis=-1) - 1) < 1e-6


def _is_increasing(y: np.ndarray, **_: Any) -> Any:
    return (np.diff(y) >= 0).all(axis=-1)


def _is_positive_definite(y: np.ndarray, **_: Any) -> Any:
    return ~np.isnan(multivariate.factor_matrices(y)[..., -1, -1])


def _is_correlation(y: np.ndarray, **_: Any) -> Any:
    diagonal = np.diagonal(y, axis1=-2, axis2=-1)
    return _is_positive_definite(y) & (np.abs(diagonal - 1) < 1e-6).all(axis=-1)


_EVENT_TRANSFORMS: dict[Any, event_transforms.EventTransform] = {
    _is_increasing: event_transforms.Increasing(),
    _is_positive_definite: event_transforms.PositiveDefinite(),
    _is_correlation: event_transforms.Correlation(),
}

REAL = Support("a finite number")
EXTENDED_REAL = Support("a number, or infinite", allows_infinity=True)
POSITIVE = Support("a finite number above 0", 0, open=True)
NON_NEGATIVE = Support("a finite number, 0 or more", 0)
PROBABILITY = Support("a number from 0 to 1", 0, 1)
OPEN_UNIT = Support("a number between 0 and 1, both excluded", 0, 1, open=True)
INTEGER = Support("a whole number", integer=True)
COUNT = Support("a count: a whole number, not negative", 0, integer=True)
BINARY = Support("0 or 1", 0, 1, integer=True)
SIMPLEX = PROBABILITY.vector().where(_sums_to_one, "in a vector that sums to 1")
INCREASING = REAL.increasing()
POSITIVE_DEFINITE = REAL.matrix().where(
    _is_positive_definite, "in a symmetric, positive definite matrix"
)
CORRELATION = REAL.matrix().where(
    _is_correlation, "in a symmetric, positive definite matrix with 1 on its diagonal"
)
