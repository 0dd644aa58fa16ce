"""The base class of families with a Gamma prior."""

from typing import Any

import attrs

from gibbskit import densities
from gibbskit.arguments import check_keywords
from gibbskit.family import ConjugateFamily
from gibbskit.family_formulas import Conjugacy
from gibbskit.hyperparameters import hyperparameter, resolve_rate
from gibbskit.support import POSITIVE
from gibbskit.typing import Number
from gibbskit.variables.continuous import Exponential, Gamma


@attrs.frozen(kw_only=True, init=False)
class GammaPrior(ConjugateFamily):
    """A base with the fields `shape` and `rate`, which may be given as a `scale`.

    Decorate a subclass with `init=False`, so that it keeps this `__init__`.
    """

    shape: Number = hyperparameter(POSITIVE)
    rate: Number = hyperparameter(POSITIVE)

    def __init__(self, *, shape: Any, rate: Any = None, scale: Any = None, **fields: Any) -> None:
        names = [field.alias for field in attrs.fields(type(self)) if field.init]
        check_keywords(type(self).__name__, fields, *names, "scale")
        rate = resolve_rate(self, rate, scale)
        self.__attrs_init__(shape=shape, rate=rate, **fields)  # type: ignore[attr-defined]

    def log_normalizer(self) -> float:
        return densities.gamma_normalizer(self.shape, self.rate)


def build_gamma_conjugacies(**child: Any) -> tuple[Conjugacy, ...]:
    """The conjugacies of `child` to a Gamma prior and to an Exponential (a Gamma of shape 1)."""
    return (
        Conjugacy(prior=Gamma, **child),
        Conjugacy(prior=Exponential, fields=lambda rate: {"shape": 1, "rate": rate}, **child),
    )
