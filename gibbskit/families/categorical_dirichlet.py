"""Labels, with a Dirichlet prior on their probabilities."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from gibbskit import densities
from gibbskit.compiler import Named, named
from gibbskit.data.arrays import read_array
from gibbskit.data.conversion import get_declared_categories
from gibbskit.data.labels import read_labels
from gibbskit.families.dirichlet_prior import DirichletPrior
from gibbskit.families.evidence import compute_dirichlet_evidence
from gibbskit.family_formulas import Conjugacy
from gibbskit.mixtures.chunked import load_subsample
from gibbskit.support import Support
from gibbskit.variables.continuous import Dirichlet
from gibbskit.variables.discrete import Categorical
from gibbskit.variables.markov_chain import MarkovChain


def _convert_categories(categories: Any) -> tuple[Any, ...] | None:
    if categories is None:
        return None
    if isinstance(categories, str | Mapping) or not np.iterable(categories):
        raise TypeError(f"categories must be a list of labels, not {categories!r}.")
    labels = pd.Index(read_array(categories, "categories").values)
    read_labels(labels, "categories")
    return tuple(labels.tolist())


@attrs.frozen(kw_only=True)
class CategoricalDirichlet(DirichletPrior):
    """y ~ Categorical(p), with p ~ Dirichlet(concentration).

    Rows are 0, 1, ..., or the labels in `categories`, in which case `concentration` may be scalar.
    """

    categories: tuple[Any, ...] | None = attrs.field(
        default=None, converter=_convert_categories, metadata={"compiled": False}
    )

    conjugate_to = (
        Conjugacy(prior=Dirichlet, likelihood=Categorical, parameter="probabilities"),
        Conjugacy(
            prior=Dirichlet,
            likelihood=MarkovChain,
            parameter="transition",
            row=lambda y, initial, length: {"y": y[..., 1:], "index": y[..., :-1]},
        ),
        Conjugacy(
            prior=Dirichlet,
            likelihood=MarkovChain,
            parameter="initial",
            row=lambda y, transition, length: {"y": y[..., 0]},
        ),
    )

    def __attrs_post_init__(self) -> None:
        concentration: Any = self.concentration
        if self.categories is not None and not getattr(
            concentration, "shape", np.iterable(concentration)
        ):
            object.__setattr__(self, "concentration", concentration * np.ones(len(self.categories)))
        super().__attrs_post_init__()
        if self.categories is not None and len(self.categories) != self.concentration.size:
            raise ValueError(
                f"CategoricalDirichlet has {len(self.categories)} categories, "
                f"but concentration has {self.concentration.size} entries."
            )

    @property
    def support(self) -> Support:
        return Support.of(self.categories or range(self.concentration.size))

    def statistics(self, y: float) -> Named:
        counts = np.zeros(len(self.concentration))
        counts[int(y)] = 1
        return named(counts=counts)

    def log_likelihood(self, theta: Named, y: float) -> float:
        return densities.categorical(y, theta.probabilities)

    def sample_data(self, theta: Named, rng: Generator) -> float:
        return densities.sample_categorical(rng, theta.probabilities)

    @classmethod
    def from_data(cls, y: Any) -> Self:
        """A uniform prior over the labels in `y`, or all those of a categorical dtype."""
        y = load_subsample(y)
        categories = get_declared_categories(y)
        if categories is None:
            values = read_array(y, "The data for CategoricalDirichlet").values
            categories = pd.Categorical(pd.unique(values.ravel())).categories
        if categories.empty:
            raise ValueError("The data for CategoricalDirichlet has no labels.")
        return cls(concentration=np.ones(len(categories)), categories=categories)

    # Optional overrides, for precision or speed.

    def log_evidence(self, stats: Named) -> float:
        return compute_dirichlet_evidence(self.concentration, stats.counts)

    def added(self, total: Named, weight: float, y: float) -> Named:
        total.counts[int(y)] += weight
        return total

    def predictive_constants(self) -> Named:
        return named(total=self._sum_concentration())

    def log_predictive(self, constants: Named, y: float) -> float:
        return np.log(self.concentration[int(y)] / constants.total)

    def add_log_kernels(self, theta: Named, out: np.ndarray, y: np.ndarray) -> None:
        log_probabilities = np.empty(len(theta.probabilities))
        for j in range(len(log_probabilities)):
            log_probabilities[j] = np.log(theta.probabilities[j])
        for i in range(len(out)):
            out[i] += log_probabilities[int(y[i])] if y[i] >= 0 else 0.0  # A missing value is NaN.
