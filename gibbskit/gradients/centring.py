"""Partially non-centred coordinates (Papaspiliopoulos, Roberts and Sköld 2007).

With the weight c of an entry, value = location + scale^(1 - c) · (x - c · location). So x is the
standardized value at c = 0, which has no funnel where the data is weak, and the value at c = 1.
"""

from typing import Any, NamedTuple

import numpy as np

from gibbskit.gradients.algebra import sum_entries
from gibbskit.gradients.lowering import Lowering
from gibbskit.variables import continuous
from gibbskit.variables.variable import Variable

_NORMAL_CLASSES = continuous.Normal, continuous.LogNormal
_OTHER_CLASSES = continuous.StudentT, continuous.Cauchy, continuous.Laplace, continuous.Logistic


class Uncentred(NamedTuple):
    coordinates: Any
    """The values, or their logs for a `LogNormal`."""
    log_scale: Any
    summand: Any
    is_prior: bool
    """Whether `summand` is the whole log density of x, and not only the log Jacobian."""


def has_random_location_or_scale(variable: Variable) -> bool:
    is_supported = variable.has_distribution(*_NORMAL_CLASSES, *_OTHER_CLASSES)
    return (
        is_supported
        and variable.observed is None
        and any(x.unknowns for x in variable.operands[-2:])
    )


def has_local_scales(variable: Variable) -> bool:
    """Whether each entry has a random scale of its own, as under a horseshoe prior."""
    parents: Any = variable.operands[-1].unknowns if has_random_location_or_scale(variable) else ()
    return any(x.size >= variable.size > 1 and not x.support.integer for x in parents)


def _lower_parameters(variable: Variable, lowering: Lowering) -> list[Any]:
    return [lowering.lower(node) for node in variable.operands[-2:]]


def shift_and_scale(variable: Variable, x: Any, weights: Any, lowering: Lowering) -> Uncentred:
    location, scale = _lower_parameters(variable, lowering)
    log_scale = np.log(scale)
    standardized = (x - weights * location) * np.exp(-weights * log_scale)
    is_normal = variable.has_distribution(*_NORMAL_CLASSES)
    terms = -0.5 * standardized * standardized if is_normal else log_scale
    summand = sum_entries(terms - weights * log_scale, variable.size)
    return Uncentred(location + scale * standardized, log_scale, summand, is_normal)


def standardize(variable: Variable, coordinates: Any, weights: Any, lowering: Lowering) -> Any:
    """The inverse of `shift_and_scale`."""
    location, scale = _lower_parameters(variable, lowering)
    return weights * location + (coordinates - location) * np.exp((weights - 1) * np.log(scale))
