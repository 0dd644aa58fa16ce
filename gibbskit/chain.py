"""`Chain`: a lazy sequence of draws."""

import abc
from collections.abc import Iterator
from typing import Any

from gibbskit.arguments import validate_integer
from gibbskit.posterior import Posterior


class Chain(abc.ABC):
    """A lazy sequence of draws, which may be unbounded. `Model.chain` creates one.

    Each sweep of a Gibbs chain runs every `Kernel` once, and yields a draw. Nothing runs until the
    chain is iterated or collected, and each time gives the same draws. `drop`, `take` and `thin`
    only change the selection, so the draws that they skip are never stored.
    """

    __slots__ = ()

    @abc.abstractmethod
    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each draw as a dict by name. An observed mixture gives its rows' cluster labels."""

    @abc.abstractmethod
    def collect(self) -> Posterior:
        """Run the chain to its end at compiled speed, and return its draws."""

    @abc.abstractmethod
    def select(self, draws: slice) -> "Chain":
        """The chain of these `draws`, counted from 0. `drop`, `take` and `thin` call it."""

    def drop(self, count: int) -> "Chain":
        """Without its first `count` draws."""
        return self.select(slice(validate_integer(count, "drop", 0), None))

    def take(self, count: int) -> "Chain":
        """Its first `count` draws."""
        return self.select(slice(validate_integer(count, "take", 0)))

    def thin(self, step: int) -> "Chain":
        """Its first draw, and every `step`-th after that."""
        return self.select(slice(None, None, validate_integer(step, "thin", 1)))
