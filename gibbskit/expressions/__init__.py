"""Expression graphs: nodes, their analysis and their generated code."""

# Each of these modules registers its functions in `expression.IMPLEMENTATIONS`.
from gibbskit.expressions import elementwise, functions, indexing, joining, products, reductions

__all__ = ["elementwise", "functions", "indexing", "joining", "products", "reductions"]
