"""`Subroutine`: a call that is compiled by itself, so that its callers need not know its types.

A kernel that reaches a model's formulas only through subroutines is compiled once for all models.
"""

from collections.abc import Callable
from typing import Any

import attrs

from gibbskit.compiler.call import Call
from gibbskit.compiler.primitives import PassedByReference, run_address


@attrs.frozen(eq=False)
class Subroutine(PassedByReference):
    function_address: int
    argument_address: int
    call: Call = attrs.field(metadata={"compiled": False})

    def run(self) -> None:
        run_address(self.function_address, self.argument_address, self)


@attrs.frozen(eq=False)
class _InlineCall(PassedByReference):
    """If `function` cannot be compiled, its callers cannot be either."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def run(self) -> None:
        self.function(*self.arguments)


def build_subroutine(function: Callable[..., Any], *arguments: Any) -> Subroutine | _InlineCall:
    """An object whose `run` calls `function(*arguments)`, which writes its results to arrays."""
    call = Call(function, *arguments)
    return Subroutine(*call.addresses, call) if call.addresses else _InlineCall(function, arguments)
