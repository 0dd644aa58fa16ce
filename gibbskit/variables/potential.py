"""`Potential`: a term of the log density that belongs to no variable."""

from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

import numpy as np

from gibbskit.expressions.expression import Expression
from gibbskit.expressions.traversal import sort_topologically
from gibbskit.support import EXTENDED_REAL
from gibbskit.variables.variable import Variable


class Potential(Variable):
    """Adds the sum of `log_weight` to the log density; -inf is a hard constraint.

    Pass it to `Model`. It is part of the prior: it has no rows to predict or to leave out.
    """

    parameters: ClassVar = {"log_weight": EXTENDED_REAL}
    vectorised = has_bounded_density = True
    is_observed = False

    def __init__(self, name: str, log_weight: Any) -> None:
        self._set(name=name)
        node = self.read_parameter("log_weight", log_weight, EXTENDED_REAL)
        super().__init__(name, log_weight=node, observed=np.zeros(node.shape))

    @staticmethod
    def log_density(y: Any, log_weight: Any) -> Any:
        return log_weight

    @staticmethod
    def build_kernel(y: Expression, log_weight: Expression) -> Expression:
        return log_weight

    @property
    def present_rows(self) -> np.ndarray:
        return np.zeros(0, int)

    def simulate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self.title} is a term of the log density, so it has no values to draw.")

    def __str__(self) -> str:
        return f"{self.name}: Potential({self.arguments['log_weight']!r})"


def list_potentials(variables: Iterable[Variable]) -> list[Potential]:
    return [variable for variable in variables if isinstance(variable, Potential)]


def find_reweighted_variables(variables: Iterable[Variable]) -> dict[Expression, Potential]:
    """The unobserved variables whose prior a Potential changes, each with one that does."""

    def list_unobserved_parents(variable: Any) -> list[Any]:
        return [parent for parent in variable.parents if not parent.is_observed]

    return {
        variable: potential
        for potential in list_potentials(variables)
        for variable in sort_topologically([potential], list_unobserved_parents)[:-1]
    }
