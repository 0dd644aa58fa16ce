"""The interface between nodes and the code generator."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import attrs
import numpy as np

from gibbskit.expressions.layout import Shape


@attrs.frozen(eq=False)
class RowContext:
    """Which entries of a node generated code reads: `entries[indices]`, with `indices` as code."""

    entries: np.ndarray
    indices: tuple[str, ...]
    enclosing: tuple["RowContext", ...] = ()
    """Contexts of the same entries whose local variables are in scope."""

    @property
    def varies_by_row(self) -> bool:
        return self.indices[:1] == ("i",)

    def select_entries(self, table: np.ndarray, *indices: str) -> "RowContext":
        """Where this reads entry e, read `table[e]`, whose further axes `indices` run over.

        A table of one row applies to every entry, so its code needs only `indices`.
        """
        if len(table) == 1:
            return RowContext(np.asarray(table[0]), indices)
        return RowContext(table[self.entries], self.indices + indices)


class Emitter(Protocol):
    """What a node needs of `codegen.CodeGenerator`."""

    def add_field(self, value: Any) -> str: ...
    def add_function(self, function: Callable[..., Any]) -> str: ...
    def add_line(self, code: str) -> None: ...
    def add_local(self, code: str) -> str: ...
    def add_table(self, table: np.ndarray, context: RowContext) -> str: ...
    def open_loop(self, count: int) -> AbstractContextManager[str]: ...
    def emit(self, node: Any, context: RowContext) -> str: ...
    def emit_state(self, node: Any, context: RowContext) -> str: ...
    def emit_event(self, node: Any, shape: Shape, context: RowContext) -> str: ...
    def emit_guarded(self, node: Any, context: RowContext, test: str, default: str) -> str: ...
    def emit_hoisted(self, node: Any, emit: Callable[[RowContext], str]) -> str: ...
