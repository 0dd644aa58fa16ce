"""`PosteriorDraws`: the stored draws of a run, from which every result is derived."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self, TypeVar

import attrs
import numpy as np

from gibbskit.mixtures.mixture import Mixture
from gibbskit.trace.draws import Continuation, PartitionDraws
from gibbskit.variables.graph import Graph

T = TypeVar("T")


@attrs.frozen(eq=False, repr=False)
class PosteriorDraws:
    """The base of `Posterior`, without the methods that call `analysis` and `storage`."""

    graph: Graph
    flat: np.ndarray  # By chain and draw, all free entries, in the layout of `graph`.
    partitions: Mapping[str, PartitionDraws]
    entropy: Any
    interrupted: bool = False
    """Whether the run stopped before it had all the requested draws."""
    continuation: Continuation | None = None
    diverging: np.ndarray | None = None
    """By chain and draw, whether a trajectory diverged; None if the run has no `NUTS` kernel."""
    _derived: dict[Hashable, Any] = attrs.field(factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws in each."""
        return self.flat.shape[0], self.flat.shape[1]

    def __getitem__(self, key: Any) -> np.ndarray:
        node = self.graph.find(key)
        values = node.evaluate(self.graph.unflatten(self.flat))
        values = np.broadcast_to(values, (*self.shape, node.size))
        values = values.reshape(*self.shape, *node.layout.as_vector().shape)
        return values.astype(node.number_type)

    def isel(self, *, chain: Any = slice(None), draw: Any = slice(None)) -> Self:
        """Some chains or draws, by position: a slice, a list or a number."""
        chains, draws = (
            np.atleast_1d(np.arange(n)[key])
            for n, key in zip(self.shape, (chain, draw), strict=True)
        )
        if not len(chains) or not len(draws):
            raise ValueError(
                f"isel(chain={chain!r}, draw={draw!r}) is empty for a posterior of "
                f"shape {self.shape}."
            )
        partitions = {
            name: partition.select_draws(chains, draws)
            for name, partition in self.partitions.items()
        }
        flat = self.flat[np.ix_(chains, draws)]
        diverging = None if self.diverging is None else self.diverging[np.ix_(chains, draws)]
        return attrs.evolve(
            self, flat=flat, partitions=partitions, continuation=None, diverging=diverging
        )

    def get_mixture(self, key: Any) -> Mixture:
        variable = self.graph.get_variable(key)
        if not isinstance(variable, Mixture):
            raise TypeError(
                f"{variable.title} is not a Mixture. To predict it, use fit.sample_predictive."
            )
        return variable

    def create_rng(self, *purpose: int | str) -> np.random.Generator:
        """A generator for a derived result: reproducible, and independent of the chains'."""
        key = [word for part in purpose for word in (*str(part).encode(), 256)]
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=key))

    def get_cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """A derived result, built on first use."""
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]
