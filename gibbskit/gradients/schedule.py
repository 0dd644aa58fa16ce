"""Orders nodes into steps over one block of memory, fusing elementwise nodes into loops."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gibbskit.compiler import generate_object
from gibbskit.expressions.codegen import CodeGenerator, StateLayout
from gibbskit.expressions.traversal import sort_topologically
from gibbskit.gradients import nodes
from gibbskit.gradients.algebra import find_slice_start
from gibbskit.gradients.linear_steps import (
    ALIGNMENT,
    Gathering,
    allocate_aligned,
    plan_linear_steps,
)
from gibbskit.gradients.nodes import Elementwise, Known, Linear, Node, Phase, Point, Prepared, Total
from gibbskit.gradients.row_steps import FormulaStep, LookupStep, ScatterStep, build_row_step
from gibbskit.gradients.rules import LOOP_SCOPE

StepBuilder = Callable[[np.ndarray], Any]
"""Takes a chain's memory, and returns an object with the method `run()`."""


def _get_loop_size(node: Node) -> int | None:
    if isinstance(node, Total):
        return node.inputs[0].size
    return node.size if isinstance(node, Elementwise) else None


class Schedule:
    """Shared by all chains. The memory starts with 0, followed by a copy of the chain's state."""

    def __init__(self, state_layout: StateLayout, state_length: int, point: Point) -> None:
        self.state_layout, self.state_span = state_layout, slice(1, 1 + state_length)
        self.size = 1 + state_length
        self.addresses: dict[Node, int] = {}
        self.constants: list[Known] = []
        self.prepared: list[Prepared] = []
        self.prepare_steps: list[StepBuilder] = []
        self.point = point
        self._allocate(point)

    def _allocate(self, node: Node) -> None:
        if node.size >= ALIGNMENT:
            self.size += -self.size % ALIGNMENT
        self.addresses[node] = self.size
        self.size += node.size

    def get_span(self, node: Node) -> slice:
        if node not in self.addresses:  # A constant or a setting.
            self._allocate(node)
            self.constants += [node] if isinstance(node, Known) else []
        return slice(self.addresses[node], self.addresses[node] + node.size)

    def allocate_memory(self) -> np.ndarray:
        memory = allocate_aligned(self.size)
        for node in self.constants:
            memory[self.get_span(node)] = node.values
        return memory

    def add_program(self, roots: Sequence[Node]) -> tuple[list[StepBuilder], int]:
        """The steps from x to `roots`, and how many of them `roots[0]` needs.

        Nodes that do not depend on x join `prepare_steps`. The addresses of the others are valid
        until the next call.
        """

        def is_pending(node: Node) -> bool:
            is_done = node.phase is Phase.PREPARED and node in self.addresses
            return not is_done and not isinstance(node, Known | Point | nodes.Setting)

        ordered = sort_topologically(
            filter(is_pending, roots), lambda x: filter(is_pending, x.inputs)
        )
        stages: dict[Node, int] = {}
        is_stored, groups = set(roots), collections.defaultdict(list)
        for node in ordered:
            stage, loop_size = 0, _get_loop_size(node)
            is_slice = find_slice_start(node) is not None
            for x in node.inputs:
                if x.phase is node.phase and x in stages:
                    is_fused = isinstance(x, Elementwise) and x.size == loop_size
                    stage = max(stage, stages[x] + (not is_fused and not is_slice))
            stages[node] = -1 if is_slice and node.inputs[0] not in stages else stage
            kind = 3 if is_slice else 0 if loop_size else 1 if isinstance(node, Linear) else 2
            groups[node.phase, stages[node], kind, loop_size or 0].append(node)
        for group in groups.values():
            members = set(group)
            is_stored.update(x for node in group for x in node.inputs if x not in members)
        steps, first_count = list[StepBuilder](), 0
        for (phase, _, kind, _), group in sorted(groups.items(), key=lambda item: item[0]):
            target = steps if phase is Phase.VARYING else self.prepare_steps
            target += self._plan_group(kind, group, is_stored)
            first_count = len(steps) if any(node is roots[0] for node in group) else first_count
        return steps, first_count

    def _plan_group(self, kind: int, group: list[Any], is_stored: set[Node]) -> list[StepBuilder]:
        if kind == 3:
            for node in group:
                start: Any = find_slice_start(node)
                self.addresses[node] = self.get_span(node.inputs[0]).start + start
            return []
        outputs = [x for x in group if x in is_stored or not isinstance(x, Elementwise)]
        for node in outputs:
            self._allocate(node)
        if kind == 0:
            return [self._plan_loop(group, outputs)]
        if kind == 1:
            members = [x for node in group for x in (node, *node.inputs)]
            return plan_linear_steps(group, {x: self.get_span(x).start for x in members})
        return [self._plan_row_step(node) for node in group]

    def _plan_row_step(self, node: Node) -> StepBuilder:
        spans = [self.get_span(x) for x in (node, *node.inputs)]
        build: Any = {nodes.Lookup: LookupStep, nodes.Scatter: ScatterStep}.get(type(node))
        if isinstance(node, Prepared):
            self.prepared.append(node)
            if (positions := self.state_layout.positions.get(node.expression)) is not None:
                sources = (self.state_span.start + positions[node.entries]).astype(np.uint32)
                return lambda memory: Gathering(memory, memory[spans[0]], sources)
            generator = CodeGenerator(self.state_layout, node.entries)
            formula = generator.build_formula(generator.emit_entry(node.expression))
            return lambda memory: FormulaStep(memory[spans[0]], formula, memory[self.state_span])
        build = build or functools.partial(build_row_step, node)  # type: ignore[arg-type]
        return lambda memory: build(*(memory[span] for span in spans))

    def _plan_loop(self, group: list[Any], outputs: list[Node]) -> StepBuilder:
        spans: dict[str, slice] = {}
        names: dict[Node, str] = {}
        before, body, after = list[str](), list[str](), list[str]()
        size = _get_loop_size(group[0])
        index = "0" if size == 1 else "i"

        def add_buffer(node: Node) -> str:
            spans[name := f"buffer{len(spans)}"] = self.get_span(node)
            return f"self.{name}"

        def read(node: Node) -> str:
            if isinstance(node, Known) and node.is_literal:
                return f"({node.values[0]})".replace("inf", "np.inf").replace("nan", "np.nan")
            if node not in names:
                names[node] = f"t{len(names)}"
                lines, position = (before, "0") if node.size == 1 else (body, "i")
                lines.append(f"{names[node]} = {add_buffer(node)}[{position}]")
            return names[node]

        for node in group:
            operands = [read(x) for x in node.inputs]
            names[node] = name = f"t{len(names)}"
            if isinstance(node, Total):
                before.append(f"{name} = 0.0")
                body.append(f"{name} = accumulate({name}, {operands[0]})")
            else:
                body.append(
                    f"{name} = {nodes.TEMPLATES.get(node.function, '{}').format(*operands)}"
                )
        for node in outputs:
            lines, position = (after, "0") if isinstance(node, Total) else (body, index)
            lines.append(f"{add_buffer(node)}[{position}] = {names[node]}")
        if size != 1:
            body = ["for i in range(self.size):", *(f"    {line}" for line in body)]
        source = "\n    ".join(["def run(self):", *before, *body, *after])
        return lambda memory: generate_object(
            source, {"size": size} | {key: memory[x] for key, x in spans.items()}, LOOP_SCOPE
        )
