"""Vectors of counts with a known total."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from gibbskit import densities
from gibbskit.data.arrays import Column, describe_position, read_numbers
from gibbskit.data.conversion import materialize_iterator
from gibbskit.data.validation import check_support
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.logarithms import build_log
from gibbskit.expressions.quantities import read_observed
from gibbskit.numerics import marginals
from gibbskit.support import COUNT, SIMPLEX
from gibbskit.variables.variable import Variable


class Multinomial(Variable):
    """How many of `trials` fall in each category on the last axis of `probabilities`.

    `trials` must be known. With `observed`, it defaults to the total of each row.
    """

    parameters: ClassVar = {"trials": COUNT, "probabilities": SIMPLEX}
    support = COUNT.vector()
    index_labels_event = False
    sample = staticmethod(densities.sample_multinomial)
    log_marginal_density = staticmethod(marginals.multinomial)

    def __init__(self, name: str, *, observed: Any = None, **keywords: Any) -> None:
        self._set(name=name)
        observed = materialize_iterator(observed)
        if observed is not None and "trials" not in keywords:
            keywords["trials"] = self._read_totals(observed)
        super().__init__(name, observed=observed, **keywords)

    def _read_totals(self, observed: Any) -> Any:
        """One number if all rows share it, so that it also serves for new rows."""
        context = f"observed of {self.title}"
        column = read_numbers(read_observed(observed, context), context)
        if not column.values.ndim:
            raise ValueError(f"{context} must have a count for each category, not one number.")
        check_support(column, COUNT, context, allow_missing=True)
        totals = column.values.sum(axis=-1)
        for position in map(tuple, np.argwhere(np.isnan(totals))):
            location = describe_position(position, column.row_index)
            raise ValueError(
                f"{context}: {location} has a missing count, so pass its total in trials=."
            )
        return totals.flat[0] if totals.size and not np.ptp(totals) else totals

    def read_parameter(self, key: str, value: Any, support: Any) -> Expression:
        node = super().read_parameter(key, value, support)
        if key == "trials" and node.unknowns:  # Neither it nor the counts could change alone.
            raise ValueError(
                f"trials of {self.title} must be known, but is {node!r:.80}. For a Poisson total, "
                "declare the counts as gk.Poisson(rate=total_rate * probabilities)."
            )
        return node

    def _check_observed(self, column: Column) -> None:
        super()._check_observed(column)
        totals = np.nansum(column.values, axis=-1).ravel()
        trials = np.broadcast_to(self.arguments["trials"].evaluate({}), totals.shape)
        is_complete = ~np.isnan(column.values).any(axis=-1).ravel()
        for row in np.flatnonzero((totals > trials) | (is_complete & (totals < trials))):
            raise ValueError(
                f"observed of {self.title}: {self._describe_row(row, column)} has the total "
                f"{totals[row]:.0f}, but trials is {trials[row]:.0f}."
            )

    def _describe_row(self, row: Any, column: Column) -> str:
        return describe_position(np.unravel_index(row, self.batch_shape), column.row_index)

    @staticmethod
    def log_density(y: np.ndarray, trials: float, probabilities: np.ndarray) -> float:
        return densities.multinomial(y, probabilities) if y.sum() == trials else -np.inf

    @staticmethod
    def build_kernel(y: Expression, trials: Expression, probabilities: Expression) -> Expression:
        return Operation(densities.weight_log, y, build_log(probabilities)).sum(axis=-1)

    @staticmethod
    def build_base_measure(y: Expression, trials: Expression, **_: Expression) -> Expression:
        log_coefficient = Operation(gammaln, trials + 1) - Operation(gammaln, y + 1).sum(axis=-1)
        return log_coefficient + Operation(np.log, Operation(np.equal, y.sum(axis=-1), trials))
