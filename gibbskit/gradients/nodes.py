"""The graph of flat arrays that a tape evaluates. A node of size 1 broadcasts to any size.

Nodes support NumPy's ufuncs, so calling a density on them traces it. Equal operations on equal
operands give the same node, and operations on constants are evaluated at once.
"""

import contextvars
import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gibbskit.expressions.expression import Expression
from gibbskit.expressions.layout import Shape
from gibbskit.expressions.operations import select

TEMPLATES: dict[Any, str] = {}
"""For each function that a fused loop computes directly, its code. `rules` fills these tables."""
DEFINITIONS: dict[Any, Callable[..., Any]] = {}
"""For each function with a derivative rule but no template, its value from simpler functions."""
REWRITES: dict[Any, Callable[..., Any]] = {}
"""Functions of the operands that return a cheaper equivalent, or None."""

BITWISE = np.bitwise_and, np.bitwise_or
"""On nodes they are logical, since comparisons give floats."""
branch_handler: contextvars.ContextVar[Callable[["Node"], bool]] = contextvars.ContextVar("branch")
"""Gives the truth value of a node, while `tracing` runs a function."""


class Phase(enum.IntEnum):
    """When a node's value becomes known."""

    CONSTANT = enum.auto()
    PREPARED = enum.auto()
    VARYING = enum.auto()


class Node(NDArrayOperatorsMixin):
    def __init__(self, size: int, inputs: Sequence["Node"] = (), phase: Any = None) -> None:
        self.size, self.inputs = size, tuple(inputs)
        self.phase: Phase = phase or max([Phase.PREPARED, *(x.phase for x in inputs)])
        self.consumers: dict[Any, Node] = {}
        """The results of `apply` whose first non-constant operand is this node."""

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        outputs = options.pop("out", ())  # An augmented assignment rebinds its name.
        if method != "__call__" or options or any(x is not operands[0] for x in outputs):
            return NotImplemented
        return apply(ufunc, *operands)

    def __hash__(self) -> int:
        if branch_handler.get(None) is not None:  # A lookup by identity would silently miss.
            raise TypeError("A node cannot be a set member or a dictionary key during tracing.")
        return object.__hash__(self)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(select, *args) if function is np.where else NotImplemented

    def __bool__(self) -> bool:
        return branch_handler.get()(self)


class Point(Node):
    """The argument x of the tape."""

    def __init__(self, size: int) -> None:
        super().__init__(size, phase=Phase.VARYING)


class Setting(Node):
    """Values that the owner of the tape writes before `prepare`."""


class Known(Node):
    """Constant values. Generated code contains a literal, and reads any other from memory."""

    def __init__(self, values: Any, *, is_literal: bool = False, broadcasts: bool = True) -> None:
        values = np.ravel(np.asarray(values, float))
        self.values = values[:1] if broadcasts and (values == values[:1]).all() else values
        self.is_literal = is_literal
        super().__init__(len(self.values), phase=Phase.CONSTANT)


class Prepared(Node):
    """Entries of an expression that depends on the chain's state, but not on x."""

    def __init__(self, expression: Expression, entries: np.ndarray) -> None:
        super().__init__(len(entries))
        self.expression, self.entries = expression, entries


class Elementwise(Node):
    """`function(*operands)`. With a `definition`, the operands serve only for differentiation."""

    def __init__(self, function: Any, operands: Sequence[Node], definition: Any = None) -> None:
        inputs = operands if definition is None else [definition]
        super().__init__(max(x.size for x in operands), inputs)
        self.function, self.operands = function, tuple(operands)


class Total(Node):
    """The sum of its input's entries, accumulated in the loop that computes them."""

    def __init__(self, source: Node) -> None:
        super().__init__(1, [source])


class Linear(Node):
    """The sum of each of the constant sparse `matrices` times its input."""

    def __init__(self, terms: Sequence[tuple[Any, Node]], is_finite: bool = False) -> None:
        """`is_finite` permits multiplying the inputs by the matrices' zeros."""
        super().__init__(terms[0][0].shape[0], [source for _, source in terms])
        self.matrices, self.is_finite = [matrix for matrix, _ in terms], is_finite


class Lookup(Node):
    """`source[positions]`, for `positions` that are not constant."""

    def __init__(self, source: Node, positions: Node) -> None:
        super().__init__(positions.size, [source, positions])


class Scatter(Node):
    """The transpose of `Lookup`: it adds each entry of `source` at its position."""

    def __init__(self, source: Node, positions: Node, size: int) -> None:
        super().__init__(size, [source, positions])


class RowFunction(Node):
    """A compiled function of one row of each operand, and 0 in rows where `mask` is 0."""

    def __init__(
        self,
        function: Callable[..., Any],
        operands: Sequence[Node],
        shapes: Sequence[Shape] | None = None,
        *,
        keywords: Sequence[str] = (),
        result_shape: Shape = (),
        mask: Node | None = None,
    ) -> None:
        """`shapes` are those of one row. The last operands are passed by `keywords`."""
        self.function, self.keywords, self.result_shape = function, keywords, result_shape
        self.operands, self.shapes = tuple(operands), shapes or [()] * len(operands)
        self.mask = as_node(1) if mask is None else mask
        counts = (x.size // int(np.prod(s)) for x, s in zip(operands, self.shapes, strict=True))
        self.row_count = max(self.mask.size, *counts)
        super().__init__(self.row_count * int(np.prod(result_shape)), [*operands, self.mask])


class RowAdjoint(Node):
    """The gradient of `adjoint` · `call` with respect to the operand at `index`."""

    def __init__(self, call: RowFunction, index: int, adjoint: Node) -> None:
        super().__init__(call.operands[index].size, [*call.inputs, adjoint])
        self.call, self.index = call, index


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    return Known(float(value), is_literal=True)


def get_scalar(node: Node) -> float | None:
    """The value of a constant whose entries are all equal."""
    return float(node.values[0]) if isinstance(node, Known) and node.size == 1 else None


def get_cache_key(function: Any, operands: Sequence[Node]) -> tuple[Any, ...]:
    return function, *(
        repr(get_scalar(x)) if get_scalar(x) is not None else id(x) for x in operands
    )


def apply(function: Any, *arguments: Any) -> Any:
    """The node for `function`: a ufunc, or a key of `TEMPLATES` or `DEFINITIONS`."""
    operands = [as_node(argument) for argument in arguments]
    constants = [x for x in operands if isinstance(x, Known)]
    if len(constants) == len(operands) and function not in BITWISE:
        with np.errstate(all="ignore"):
            values = function(*(x.values for x in constants))
        return Known(values, is_literal=all(x.is_literal for x in constants))
    owner = next((x for x in operands if not isinstance(x, Known)), operands[0])
    key = get_cache_key(function, operands)
    if key not in owner.consumers:
        result = REWRITES[function](*operands) if function in REWRITES else None
        if result is None and function in DEFINITIONS:
            result = Elementwise(function, operands, DEFINITIONS[function](*operands))
        elif result is None:
            result = (Elementwise if function in TEMPLATES else RowFunction)(function, operands)
        owner.consumers[key] = as_node(result)
        owner.consumers[key, "operands"] = operands  # type: ignore[assignment]  # Keeps ids unique.
    return owner.consumers[key]


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return apply(select, condition, if_true, if_false)
