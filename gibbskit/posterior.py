"""`Posterior`: the draws of a run, with a method for each analysis.

Each method imports its implementation on first use, to keep the import of this module fast.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.variables.censoring import find_censored_rows
from gibbskit.variables.potential import Potential
from gibbskit.variables.variable import Variable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gibbskit.analysis.clustering import Clustering
    from gibbskit.analysis.loo import LeaveOneOut
    from gibbskit.analysis.predictive import Predictive


@attrs.frozen(eq=False, repr=False)
class Posterior(PosteriorDraws):
    """Draws by chain and draw. `fit[key]` gives those of a variable, a name or an expression.

    Any row name of `summary()` is a key too. A censored row is NaN, and a `Potential` gives its
    `log_weight`.
    """

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, str) and key not in self.graph.named:
            from gibbskit.analysis.traces import find_partition_trace

            if (values := find_partition_trace(self, key)) is not None:
                return values
        node = self.graph.find(key)
        if isinstance(node, Potential):
            return super().__getitem__(node.arguments["log_weight"])
        if isinstance(node, Variable) and node.is_censored:
            is_censored = find_censored_rows(node).reshape(node.shape)
            return np.where(is_censored, np.nan, super().__getitem__(node))
        return super().__getitem__(node)

    def predictive(self, mixture: Any, *, known: Mapping[str, Any] | None = None) -> "Predictive":
        """The distribution of one new row of a mixture."""
        from gibbskit.analysis.predictive import create_mixture_predictive

        return create_mixture_predictive(self, self.get_mixture(mixture), known)

    def clusters(self, mixture: Any) -> "Clustering":
        """The posterior of a mixture's clusters."""
        from gibbskit.analysis.clustering import create_clustering

        variable = self.get_mixture(mixture)
        return self.get_cached(
            ("clusters", variable.name), lambda: create_clustering(variable, self)
        )

    def sample_predictive(self, variable: Any, *, data: Any = None, rng: Any = None) -> np.ndarray:
        """A new draw of a variable for each chain and draw, at the fitted data or at `data`.

        `data` maps names of `Data` to new values, or is a table with a column for each. A group
        label that the fit does not have gets a new effect from its population, if it has one.
        """
        from gibbskit.analysis.simulation import sample_predictive

        return sample_predictive(self, variable, data, rng)

    def forecast(
        self, variable: Any, *, steps: int, data: Any = None, rng: Any = None
    ) -> np.ndarray:
        """The next `steps` values of a series, or of a variable or expression that follows one.

        The result is by chain and draw, and then in the shape of `variable` with `steps` entries
        on its time axis. `data`, a mapping or a table, gives the future values of each `Data`
        that varies over time.
        """
        from gibbskit.analysis.forecast import forecast

        return forecast(self, variable, steps, data, rng)

    def summary(self, *variables: Any, level: float = 0.95) -> "pd.DataFrame":
        """Mean, sd, interval, MCSE, bulk and tail ESS and R-hat: of all variables by default."""
        from gibbskit.analysis.summary import summary

        return summary(self, variables, level)

    def to_datatree(
        self, *, log_likelihood: bool = False, predictive: bool = False, rng: Any = None
    ) -> "xr.DataTree":
        """The layout that ArviZ reads. Pointwise log likelihoods and predictions are optional."""
        from gibbskit.analysis.export import to_datatree

        return to_datatree(self, log_likelihood=log_likelihood, predictive=predictive, rng=rng)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `Model.load`, xarray and ArviZ open.

        A file already at `path` is replaced atomically, so a failure leaves it intact.
        """
        from gibbskit.storage.runs import save_run

        save_run(self, path)

    def loo(self, variable: Any = None) -> "LeaveOneOut":
        """Leave-one-out scores of the observed rows of `variable` (default: all variables)."""
        from gibbskit.analysis.loo import loo

        return loo(self, variable)

    def __repr__(self) -> str:
        from gibbskit.analysis.display import format_posterior_text

        return format_posterior_text(self)

    def _repr_html_(self) -> str:
        from gibbskit.analysis.display import format_posterior_html

        return format_posterior_html(self)
