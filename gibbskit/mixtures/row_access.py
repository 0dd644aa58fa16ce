"""Passes a mixture's rows to a family's methods, in compiled code."""

from typing import Any, Protocol

import numpy as np

from gibbskit.compiler import generate_object
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.rows import Columns


class RowAccess(Protocol):
    y: np.ndarray

    def get_row(self, family: FamilyFormulas, row: int) -> tuple[Any, ...]:
        """`y` and the known values, as arguments of the family's methods."""

    def get_block(self, family: FamilyFormulas, start: int, stop: int) -> tuple[np.ndarray, ...]:
        """The same for rows `start` to `stop`, with vector rows transposed."""

    def is_present(self, row: int) -> bool:
        """Whether the row has a value in this part."""


def build_row_access(family: FamilyFormulas, columns: Columns, may_be_missing: bool) -> RowAccess:
    arrays = {"y": columns.y, **{f"known_{name}": x for name, x in columns.known.items()}}
    cells, blocks = list[str](), []
    for name, default in {"y": np.nan, **family.known_defaults()}.items():
        field = "y" if not cells else f"known_{name}"
        if field in arrays:
            cells.append(f"self.{field}[i]")
            block = f"self.{field}[start:stop]"
            blocks.append(f"transpose({block})" if arrays[field].ndim == 2 else block)
        else:
            cells.append(f"family.{name}" if hasattr(family, name) else repr(float(default)))
            blocks.append(f"np.full(stop - start, {cells[-1]})")
    first_cell = "self.y[i, 0]" if columns.y.ndim == 2 else "self.y[i]"
    # An unsigned index needs no check for negative values, which would prevent vectorisation.
    source = f"""
def get_row(self, family, row):
    i = np.uint64(row)
    return ({", ".join(cells)},)
def get_block(self, family, start, stop):
    return ({", ".join(blocks)},)
def is_present(self, row):
    i = np.uint64(row)
    return {f"{first_cell} == {first_cell}" if may_be_missing else True}
"""
    fields = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return generate_object(source, fields, {"np": np, "transpose": _transpose})


def _transpose(matrix: np.ndarray) -> np.ndarray:
    out = np.empty((matrix.shape[1], len(matrix)))
    for j in range(len(out)):
        for i in range(len(matrix)):
            out[j, i] = matrix[i, j]
    return out
