"""Steps that do not vectorize: formulas of the state, lookups, and calls of opaque functions."""

import math
from typing import Any

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference, generate_object
from gibbskit.expressions.codegen import Formula
from gibbskit.gradients.nodes import RowAdjoint, RowFunction
from gibbskit.gradients.rules import ROW_GRADIENTS
from gibbskit.numerics.linalg import copy_vector, dot, fill_zeros

RELATIVE_STEP = 6e-6  # The cube root of the machine epsilon.


@attrs.frozen(eq=False)
class FormulaStep(PassedByReference):
    out: np.ndarray
    formula: Formula
    values: np.ndarray

    def run(self) -> None:
        for i in range(len(self.out)):
            self.out[i] = self.formula.evaluate_at(self.values, i)


@attrs.frozen(eq=False)
class LookupStep(PassedByReference):
    out: np.ndarray
    source: np.ndarray
    positions: np.ndarray

    def run(self) -> None:
        for i in range(len(self.positions)):
            self.out[i] = self.source[int(self.positions[i])]


class ScatterStep(LookupStep):
    def run(self) -> None:
        fill_zeros(self.out)
        for i in range(len(self.positions)):
            self.out[int(self.positions[i])] += self.source[i]


def choose_step(x: float) -> float:
    """A step for central differences that crosses neither 0 nor 1, the usual limits."""
    step, distance = RELATIVE_STEP * max(abs(x), 0.01), min(abs(x), abs(1 - x))
    return min(step, 0.001 * distance) if distance > 0 else step


def find_mirror(entries: np.ndarray, j: int, order: int) -> int:
    """The entry that must move with entry `j` for a matrix of this `order` to stay symmetric."""
    k = j % order * order + j // order if order else j
    return k if abs(entries[k] - entries[j]) <= 1e-9 * abs(entries[j]) else j


_CALL = """
def run(self):
    fill_zeros(self.out)
    for i in range(self.row_count):
        if self.mask[i * self.mask_stride] != 0:
            {}
"""
# The step shrinks if it leaves the domain, as it does for a function that checks a row's sum.
_DIFFERENCES = """row = i * self.stride{index}
            copy_vector(self.source[row], self.scratch)
            for j in range(len(self.scratch) if {is_used} else 0):
                x, k = self.scratch[j], find_mirror(self.scratch, j, self.order)
                step, mirrored = choose_step(x), self.scratch[k]
                for attempt in range(3):
                    slope = 0.0
                    for side in range(2):
                        self.scratch[k] = mirrored + (2 * side - 1) * step
                        self.scratch[j] = x + (2 * side - 1) * step
                        slope += (2 * side - 1) * {product}
                    if abs(slope) < np.inf:
                        self.result[row, j] += slope / ((2 if j == k else 4) * step)
                        break
                    step /= 50
                self.scratch[k], self.scratch[j] = mirrored, x"""
_SCOPE = {
    "np": np,
    "fill_zeros": fill_zeros,
    "copy_vector": copy_vector,
    "dot": dot,
    "find_mirror": find_mirror,
    "choose_step": choose_step,
}


def build_row_step(node: RowFunction | RowAdjoint, out: np.ndarray, *inputs: np.ndarray) -> Any:
    """`out` and `inputs` are the memory of `node` and of its inputs."""
    call = node.call if isinstance(node, RowAdjoint) else node
    mask, scope = inputs[len(call.operands)], _SCOPE | {"function": call.function}
    fields: dict[str, Any] = {"out": out, "row_count": call.row_count}
    fields |= {"mask": mask, "mask_stride": int(len(mask) > 1)}
    codes = []
    for k, (array, shape) in enumerate(zip(inputs, call.shapes, strict=False)):
        fields[f"operand{k}"] = array.reshape(-1, *shape)
        fields[f"stride{k}"] = int(len(array) > math.prod(shape))
        codes.append(f"self.operand{k}[i * self.stride{k}]")

    def format_arguments() -> str:
        prefixes = [""] * (len(codes) - len(call.keywords)) + [f"{x}=" for x in call.keywords]
        return ", ".join(map("".join, zip(prefixes, codes, strict=True)))

    if isinstance(node, RowFunction):
        statement = f"self.out[i] = function({format_arguments()})"
        if node.result_shape:
            fields["result"] = out.reshape(call.row_count, -1)
            statement = f"copy_vector(function({format_arguments()}).ravel(), self.result[i])"
        return generate_object(_CALL.format(statement), fields, scope)
    index, shape = node.index, call.shapes[node.index]
    if (add_gradient := ROW_GRADIENTS.get(call.function, {}).get(index)) is not None:
        scope["function"] = add_gradient
        fields["result"] = out.reshape(-1, *shape or (1,))
        fields["weights"] = inputs[-1].reshape(-1, *call.result_shape)
        arguments = f"self.result[i * self.stride{index}], self.weights[i], {format_arguments()}"
        return generate_object(_CALL.format(f"function({arguments})"), fields, scope)
    size = math.prod(shape)
    fields |= {"result": out.reshape(-1, size), "source": inputs[index].reshape(-1, size)}
    fields |= {"scratch": np.zeros(size), "order": shape[0] if shape[1:] == shape[:1] != () else 0}
    fields["perturbed"] = fields["scratch"].reshape(1, *shape)
    codes[index] = "self.perturbed[0]"
    result = f"function({format_arguments()})"
    if call.result_shape:
        fields["weights"] = inputs[-1].reshape(call.row_count, -1)
        product, is_used = f"dot(self.weights[i], {result}.ravel())", "True"
    else:
        fields["weights"] = inputs[-1]
        product, is_used = f"self.weights[i] * {result}", "self.weights[i] != 0"
    statement = _DIFFERENCES.format(index=index, product=product, is_used=is_used)
    return generate_object(_CALL.format(statement), fields, scope)
