"""`KernelRule`: selects default kernels for a model's variables."""

import abc
import enum
from collections.abc import Iterable, Sequence

import attrs

from gibbskit.kernel import Kernel
from gibbskit.variables.graph import Graph
from gibbskit.variables.variable import Variable


class Phase(enum.IntEnum):
    """The order of kernels within a sweep, which is independent of the rules' priorities."""

    JOINT = enum.auto()
    SINGLE = enum.auto()
    AUXILIARY = enum.auto()
    PARTITION = enum.auto()
    REQUESTED = enum.auto()
    FORWARD = enum.auto()


@attrs.frozen
class KernelProposal:
    """A kernel that a rule proposes, with a `reason` for `Model.explain` to print.

    `claims` are the variables that need no other kernel: by default all that `kernel` updates.
    With `claims=[]` the kernel is an auxiliary move, and later rules still receive its variables.
    """

    kernel: Kernel
    reason: str = attrs.field(default="", kw_only=True)
    claims: Sequence[Variable] | None = attrs.field(default=None, kw_only=True)


class KernelRule(abc.ABC):
    """Selects kernels for the variables that `kernels=` and higher-priority rules leave.

    A plugin returns instances from the hook `gibbskit_kernel_rules`.
    """

    priority: float = 100
    """Rules apply in descending priority. Built-in rules are below 100."""
    phase: Phase = Phase.SINGLE

    @abc.abstractmethod
    def propose_kernels(
        self, graph: Graph, variables: list[Variable]
    ) -> Iterable[Kernel | KernelProposal]:
        """Kernels for any of `variables`, which have no kernel yet and are ordered parents first.

        `graph.children[variable]` lists the variables that depend on one. The result must depend
        on the model alone, because a resumed run must select the same kernels.
        """
