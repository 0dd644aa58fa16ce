"""Normal effects of neighbouring areas."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from gibbskit.data.arrays import read_numbers
from gibbskit.data.labels import align_to_index
from gibbskit.distributions.distribution import Distribution
from gibbskit.distributions.markov_field import MarkovField
from gibbskit.expressions.layout import Layout
from gibbskit.support import REAL
from gibbskit.variables.shapes import read_declared_layout
from gibbskit.variables.variable import Variable

MAX_SIZE_FOR_EIGENVALUES = 6000


class ConditionalAutoregressive(Variable):
    """An effect for each row of the symmetric `adjacency`, which may be a SciPy sparse matrix.

    Given the others, an effect is normal about the weighted mean of its neighbours, with variance
    `sd`² divided by the sum of their weights. The effects of each connected component sum to zero.
    With `correlation`, that mean is multiplied by it, and there is no constraint.
    """

    support = REAL.vector()
    event_parameters: ClassVar = ()
    _field: MarkovField

    def __init__(self, name: str, *, adjacency: Any, correlation: Any = None, **rest: Any) -> None:
        self._set(name=name)
        matrix, rest = self._read_adjacency(adjacency, rest)
        upper, size = sparse.triu(matrix, 1, format="csr").sorted_indices().tocoo(), matrix.shape[0]
        edges = np.column_stack([upper.row, upper.col, upper.data])
        self._set(_field=MarkovField(edges, size, is_intrinsic=correlation is None))
        if getattr(correlation, "unknowns", None) and size > MAX_SIZE_FOR_EIGENVALUES:
            raise ValueError(
                f"{self.title} has {size:,} areas, but an unknown correlation needs the "
                f"eigenvalues of adjacency, and so at most {MAX_SIZE_FOR_EIGENVALUES:,} areas. "
                "Fix or omit correlation."
            )
        super().__init__(
            name, **rest | ({} if correlation is None else {"correlation": correlation})
        )
        if self._field.is_intrinsic and self.observed is not None and len(self.free):
            raise ValueError(f"{self.title} sums to zero, so observed cannot have missing values.")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if names := sorted({"log_density", "sample"} & vars(cls).keys()):
            raise TypeError(f"{cls.__name__} cannot override {names}: subclass Variable instead.")

    def build_distribution(self) -> Distribution:
        return self._field

    @property
    def has_initial_sampler(self) -> bool:
        return True

    def _read_adjacency(self, adjacency: Any, rest: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The matrix in the order of the variable's labels, and the keywords that give those."""
        context, names = f"adjacency of {self.title}", [None, None]
        if not sparse.issparse(adjacency):
            values = read_numbers(adjacency, context).values
            names, adjacency = (
                [x.names for x in Layout.from_data(adjacency, values.shape).dimensions],
                values,
            )
        if len(adjacency.shape) != 2 or adjacency.shape[0] != adjacency.shape[1]:
            raise ValueError(f"{context} must be a square matrix, but has shape {adjacency.shape}.")
        matrix = sparse.csr_array(adjacency, dtype=float, copy=True)
        matrix.eliminate_zeros()
        declared = read_declared_layout(self.title, *map(rest.get, ("size", "index", "coords")))
        labels = names[0] if declared is None else declared.dimensions[-1].labels
        if declared is None and labels is not None:
            rest = rest | {"index": labels}
        for axis, axis_names in enumerate(names):
            target = names[0] if labels is None else labels
            if target is not None and axis_names is not None:
                order = align_to_index(target, axis_names, context)
                matrix = matrix if order is None else matrix[:, order] if axis else matrix[order]
        cells = matrix.tocoo()
        asymmetry = (abs(matrix - matrix.T) > 1e-9 * abs(matrix).max()).tocoo()
        is_invalid = ~(np.isfinite(cells.data) & (cells.data > 0))
        loops = np.flatnonzero(matrix.diagonal())
        for rows, columns, problem in (
            (
                cells.row[is_invalid],
                cells.col[is_invalid],
                "weights must be finite and not negative",
            ),
            (loops, loops, "an area cannot be its own neighbour"),
            (
                asymmetry.row,
                asymmetry.col,
                "the matrix must be symmetric, and its transpose differs",
            ),
        ):
            for i, j in zip(rows[:1], columns[:1], strict=True):
                raise ValueError(
                    f"{context}: row {i}, column {j} is {matrix[i, j]:g}, but {problem}."
                )
        if not matrix.nnz:
            raise ValueError(f"{context} has no neighbours.")
        return matrix, rest
