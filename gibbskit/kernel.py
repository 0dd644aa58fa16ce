"""`Kernel`: one move of a Markov chain."""

import abc
from collections.abc import Callable
from typing import Any, Protocol

import attrs
from numpy.random import Generator

from gibbskit.compiler import Call, PassedByReference, replace_fields
from gibbskit.expressions.expression import Expression
from gibbskit.mixtures import collapsing
from gibbskit.state import State
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable

DIVERGENCE_KEY = "last divergence"
"""The array of `State.memory` in which kernels note the last sweep, from 1, that diverged."""


class BoundKernel(Protocol):
    """The result of `Kernel.bind`: a kernel with the arrays of one chain."""

    def step(self, state: State, rng: Generator) -> None: ...


class Kernel(PassedByReference, abc.ABC):
    """A random move that leaves the posterior unchanged.

    Subclass it as a frozen attrs class and write `step`. The field `variable`, or a tuple in
    `variables`, names what the kernel updates; other fields may hold settings, or further
    variables to read. `gibbskit.testing.check_sampler` tests the result. A random walk:

        @attrs.frozen
        class Walk(Kernel):
            variable: Variable

            def step(self, state, rng):
                old, old_log_p = state[self.variable], state.log_conditional(self.variable)
                state[self.variable] = old + rng.normal()
                if state.log_conditional(self.variable) - old_log_p < np.log(rng.random()):
                    state[self.variable] = old
    """

    __slots__ = ()

    @abc.abstractmethod
    def step(self, state: State, rng: Generator) -> None:
        """Change the state once. This is compiled: use only arithmetic, NumPy and `rng`."""

    def get_targets(self, graph: Graph) -> list[Variable]:
        """The variables whose default kernels this one replaces."""
        fields = attrs.asdict(self, recurse=False)  # type: ignore[arg-type]
        variables = [value for value in fields.values() if isinstance(value, Variable)]
        if "variable" in fields or "variables" in fields:
            variables = [fields["variable"]] if "variable" in fields else list(fields["variables"])
        elif len(variables) != 1:
            raise TypeError(f"{type(self).__name__} needs a field named variable or variables.")
        return [graph.get_variable(key) for key in variables]

    def check(self, graph: Graph) -> None:
        """Raise `ValueError`, with the reason, if this kernel cannot update its variables."""
        return

    def describe(self, graph: Graph) -> str:
        """This kernel's text in `Model.explain`."""
        return type(self).__name__

    def bind(self, state: State) -> Any:
        """The object whose `step` one chain runs: this kernel, with variables replaced by sites.

        Override it to prepare arrays. Mutable arrays must come from `state.memory`.
        """

        def bind_field(value: Any, may_be_name: bool) -> Any:
            if isinstance(value, Expression) or (may_be_name and isinstance(value, str)):
                return state.build_site(state.graph.find(value))
            if type(value) is tuple or (may_be_name and isinstance(value, list)):
                return tuple(bind_field(item, may_be_name) for item in value)
            return value

        fields = attrs.asdict(self, recurse=False).items()  # type: ignore[arg-type]
        return replace_fields(
            self, **{k: bind_field(x, k in ("variable", "variables")) for k, x in fields}
        )

    def build_calls(self, state: State, rng: Generator) -> list[Callable[[], None]]:
        """The calls that a sweep makes for this kernel. Override it only to parallelize a step."""
        mixtures = collapsing.find_collapsible_mixtures(state.graph, self.get_targets(state.graph))
        collapsed = [state.get_clusters(mixture) for mixture in mixtures]
        with collapsing.collapse_parameters(collapsed):
            bound: BoundKernel = self.bind(state)
        return [
            *(
                Call(collapsing.refresh_statistics, x)
                for x in collapsed
                if x.has_variable_statistics
            ),
            Call(type(bound).step, bound, state, rng),
            *(Call(collapsing.redraw_parameters, x, rng) for x in collapsed),
        ]
