"""Nodes that only log densities use: calls of a distribution's functions, and their guards."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gibbskit.compiler import generate_object, run_function
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.emitter import Emitter, RowContext
from gibbskit.expressions.expression import Expression, Values
from gibbskit.expressions.layout import AxisMap, Layout, Shape
from gibbskit.expressions.operations import select
from gibbskit.expressions.traversal import Recursion
from gibbskit.numerics.transforms import get_correction


def split_events(array: np.ndarray, event_shape: Shape) -> np.ndarray:
    """`array`, with its last axis of flat entries split into rows and `event_shape`."""
    row_count = array.shape[-1] // math.prod(event_shape)
    return array.reshape(*array.shape[:-1], row_count, *event_shape)


def map_rows(
    function: Callable[..., Any],
    arguments: Mapping[str, np.ndarray],
    event_shapes: Mapping[str, Shape],
    *,
    vectorised: bool,
    rng: np.random.Generator | None = None,
    shape: Shape = (),
    result_shape: Shape = (),
    returns_pair: bool = False,
) -> np.ndarray:
    """`function` for each row of the broadcast `arguments`, whose last axes hold flat entries.

    `rng`, or else the first argument, is passed by position and the others by keyword.
    With `returns_pair`, the first axis of the result separates the two values.
    """
    row_shapes = {key: event_shapes.get(key, ()) for key in arguments}
    arrays = {key: split_events(np.atleast_1d(x), row_shapes[key]) for key, x in arguments.items()}
    shape = np.broadcast_shapes(
        shape, *(x.shape[: x.ndim - len(row_shapes[k])] for k, x in arrays.items())
    )
    arrays = {key: np.broadcast_to(x, (*shape, *row_shapes[key])) for key, x in arrays.items()}
    if vectorised:
        first = arrays.pop(next(iter(arrays))) if rng is None else rng
        return np.broadcast_to(function(first, **arrays), (*shape, *result_shape))
    columns = {f"of_{key}": x.reshape(-1, *row_shapes[key]) for key, x in arrays.items()}
    call_arguments = [f"{key}=self.of_{key}[i]" for key in arrays]
    call_arguments = (
        [call_arguments[0].partition("=")[2], *call_arguments[1:]]
        if rng is None
        else ["rng", *call_arguments]
    )
    target = "out[0, i], out[1, i]" if returns_pair else "out[0, i]"
    statement = f"{target} = function({', '.join(call_arguments)})"
    source = f"def fill(self, out, rng):\n    for i in range(out.shape[1]): {statement}"
    loop = generate_object(source, columns, {"function": function})
    out = np.empty((1 + returns_pair, math.prod(shape), *result_shape))
    run_function(type(loop).fill, loop, out, rng, operation_count=out.size)
    out = out.reshape(len(out), *shape, *result_shape)
    return out if returns_pair else out[0]


class RowCall(Expression):
    """A function of one row of each argument: an entry, or an event of the given rank.

    Each argument has one row, or one for each entry of the result.
    """

    row_function: Callable[..., Any]
    event_shapes: dict[str, Shape]
    """By keyword, in the order of the operands."""
    vectorised: bool
    is_total: bool
    """Whether it returns for any arguments, so that it may run before their range checks."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Expression],
        event_ranks: Mapping[str, int],
        vectorised: bool = False,
        is_total: bool = False,
    ) -> None:
        self._set(is_total=is_total)
        splits = {key: node.ndim - event_ranks[key] for key, node in arguments.items()}
        batch_shapes = [node.shape[: splits[key]] for key, node in arguments.items()]
        self._set(event_shapes={key: node.shape[splits[key] :] for key, node in arguments.items()})
        self._set(row_function=function, operands=tuple(arguments.values()), vectorised=vectorised)
        self._set(layout=Layout.from_shape(max(batch_shapes, key=math.prod)))

    @np.errstate(all="ignore")
    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        arguments = dict(zip(self.event_shapes, arrays, strict=True))
        return map_rows(self.row_function, arguments, self.event_shapes, vectorised=self.vectorised)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        if self.size == 1 and self.is_total:
            return emitter.emit_hoisted(self, functools.partial(self._emit_call, emitter))
        return self._emit_call(emitter, context)
        yield

    def _emit_call(self, emitter: Emitter, context: RowContext) -> str:
        arguments: list[str] = []
        for (key, shape), operand in zip(self.event_shapes.items(), self.operands, strict=True):
            code = (
                emitter.emit_event(operand, shape, context)
                if shape
                else emitter.emit(operand, context)
            )
            arguments.append(f"{key}={code}" if arguments else code)
        return emitter.add_local(
            f"{emitter.add_function(self.row_function)}({', '.join(arguments)})"
        )


class MatrixCall(Expression):
    """A function from each square matrix in the last two axes to another."""

    row_function: Callable[[np.ndarray], np.ndarray]
    """For one matrix, in compiled code."""
    stack_function: Callable[[np.ndarray], np.ndarray]

    def __init__(self, matrix: Expression) -> None:
        self._set(operands=(matrix,), layout=matrix.layout)

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        matrices = split_events(arrays[0], self.shape[-2:])
        return self.stack_function(matrices).reshape(arrays[0].shape)

    def emit_matrix(self, emitter: Emitter, matrices: RowContext) -> str:
        def emit_call(context: RowContext) -> str:
            matrix = emitter.emit_event(self.operands[0], self.shape[-2:], context)
            return emitter.add_local(f"{emitter.add_function(self.row_function)}({matrix})")

        is_shared = math.prod(self.shape[:-2]) == 1
        return emitter.emit_hoisted(self, emit_call) if is_shared else emit_call(matrices)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        matrices, cells = np.divmod(context.entries, self.shape[-1] ** 2)
        matrix = self.emit_matrix(emitter, RowContext(matrices, context.indices))
        cell = ", ".join(emitter.add_table(x, context) for x in np.divmod(cells, self.shape[-1]))
        return emitter.add_local(f"{matrix}[{cell}]")
        yield

    def map_axes(self) -> list[AxisMap]:
        return [{k: k for k in range(self.ndim - 2)}]

    def rebuild(self, *operands: Expression) -> Expression:
        return type(self)(operands[0])


class Guarded(Operation):
    """`value` where `condition` is nonzero, else 0. Compiled code computes it only there."""

    def __init__(self, condition: Expression, value: Expression) -> None:
        super().__init__(select, condition, value, 0)

    def emit(self, emitter: Emitter, context: RowContext) -> Recursion[str]:
        condition = yield self.operands[0], context
        return emitter.emit_guarded(self.operands[1], context, f"{condition} != 0", "0.0")


class Correction(Expression):
    """The log corrections of a variable's entries: see `transforms`."""

    variable: Expression

    def __init__(self, variable: Expression) -> None:
        self._set(variable=variable, layout=variable.layout)

    @property
    def unknowns(self) -> frozenset[Expression]:  # type: ignore[override]
        return self.variable.unknowns

    def compute(self, values: Values, *arrays: np.ndarray) -> np.ndarray:
        if self.variable.name in values:
            return get_correction(values[self.variable.name])
        return np.zeros(self.size)


class Placeholder(Expression):
    """A child's value in an expression, to be replaced by pooled data or by the variable."""

    def __init__(self, child: Expression) -> None:
        self._set(layout=Layout.from_shape(child.shape))

    @property
    def unknowns(self) -> frozenset[Expression]:  # type: ignore[override]
        return frozenset([self])
