"""Further rounds of updates for a short `MarkovChain` and its conjugate parameters.

Where states overlap, they and the parameters are correlated, and one round a sweep leaves too few
effective draws at the default length of a run. For a short series, further rounds cost little.
"""

from collections.abc import Callable

import attrs
from numpy.random import Generator

from gibbskit.kernel import Kernel
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.conjugate import Conjugate
from gibbskit.kernels.forward_backward import ForwardBackward
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.variable import Variable

MAX_ROUND_COUNT = 3
MAX_ENTRY_COUNT = 6000
"""The entries of the chain and its children that the further rounds of one sweep may visit."""


@attrs.frozen
class MarkovRounds(Kernel):
    """The first variable is the chain, and the others are its parameters."""

    variables: tuple[Variable, ...]
    round_count: int

    def describe(self, graph: Graph) -> str:
        return f"ForwardBackward and Conjugate, repeated (further rounds: {self.round_count})"

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        chain, *parameters = self.variables
        kernels = *map(Conjugate, parameters), ForwardBackward(chain)
        return [call for x in kernels for call in x.build_calls(state, rng)] * self.round_count

    def step(self, state: State, rng: Generator) -> None:
        for call in self.build_calls(state, rng):
            call()


class MarkovRoundsRule(KernelRule):
    """Claims nothing, so it precedes the rules that claim the same variables."""

    priority = 56
    phase = Phase.AUXILIARY

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        proposals = []
        for chain in (x for x in variables if x.has_distribution(MarkovChain)):
            factors = {chain, *graph.children[chain]}
            round_count = min(MAX_ROUND_COUNT, MAX_ENTRY_COUNT // sum(x.size for x in factors))
            parameters = [
                x
                for x in variables
                if graph.children[x]
                and factors.issuperset(graph.children[x])
                and not describe_nonconjugacy(graph, x)
            ]
            if round_count and parameters:
                kernel = MarkovRounds((chain, *parameters), round_count)
                proposals.append(KernelProposal(kernel, reason="the series is short", claims=[]))
        return proposals
