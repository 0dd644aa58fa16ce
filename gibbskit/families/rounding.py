"""The base class and helpers of families with a `step` field.

A row recorded as y represents the interval y ± step/2, and its log likelihood is the mean of the
log density over that interval. For an exponential family that is again conjugate: the row's
sufficient statistics are replaced by their means over the interval.
"""

from typing import Any, Self, TypeVar

import attrs
import numpy as np

from gibbskit.compiler import replace_fields
from gibbskit.data.arrays import read_numbers
from gibbskit.data.validation import check_support
from gibbskit.families.grid import estimate_step
from gibbskit.family import ConjugateFamily
from gibbskit.support import NON_NEGATIVE

Family = TypeVar("Family", bound="RoundedFamily")


class RoundedFamily(ConjugateFamily):
    """A base for attrs classes with a field `step`. Decorate them with `repr=False`."""

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if "step" in self.variable_fields():
            raise TypeError(f"step of {type(self).__name__} must be a constant, not a variable.")

    def remove_rounding(self) -> Self:
        step: Any = self.step  # type: ignore[attr-defined]
        return replace_fields(self, step=0.0 * step) if np.any(step) else self

    def __repr__(self) -> str:
        fields = {f.name: getattr(self, f.name) for f in attrs.fields(type(self)) if f.repr}  # type: ignore[arg-type]
        step = fields.pop("step")
        if np.any(step):
            fields["step"] = step
        return f"{type(self).__name__}({', '.join(f'{k}={x!r}' for k, x in fields.items())})"


def declare_unrounded_prior() -> Any:
    """The field that maps each hyperparameter to its `from_data` values with and without a step.

    Files saved before families had a `step` are runs of the latter: see `storage.migration`.
    It is an init field so that the constructor accepts the result of `attrs.asdict`.
    """
    metadata = {"compiled": False, "derived": True}
    return attrs.field(default=None, repr=False, eq=False, metadata=metadata)


def resolve_steps(table: np.ndarray, step: Any, family: type) -> np.ndarray:
    """A step for each column of `table`, from a scalar or per-column `step`. None is estimated."""
    context, column_count = f"step of {family.__name__}.from_data", table.shape[1]
    steps = list(step) if np.ndim(step) else [step] * column_count
    if len(steps) != column_count:
        raise ValueError(f"{context} has {len(steps)} entries for {column_count} columns.")
    if step is None and column_count == 1 and _has_two_values(table):
        return np.zeros(1)  # Two values and nothing else are two clusters, not two grid points.
    steps = [estimate_step(x) if s is None else s for x, s in zip(table.T, steps, strict=True)]
    validated_steps = read_numbers(steps, context)
    check_support(validated_steps, NON_NEGATIVE, context)
    return validated_steps.values


def attach_unrounded_prior(family: Family, unrounded: Family) -> Family:
    """`family` with its own and `unrounded`'s hyperparameters in the field `unrounded_prior`."""
    names = [field.name for field in attrs.fields(type(family)) if "support" in field.metadata]  # type: ignore[arg-type]
    pairs = {name: (getattr(family, name), getattr(unrounded, name)) for name in names}
    return replace_fields(family, unrounded_prior=pairs)


def _has_two_values(table: np.ndarray) -> bool:
    low, high = np.nanmin(table), np.nanmax(table)
    return not ((low < table) & (table < high)).any()
