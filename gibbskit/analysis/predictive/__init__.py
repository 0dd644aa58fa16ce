"""The distribution of a new row. `predictive` is the public API; `new_rows` converts its data.

`mixing_measure` weights each draw's clusters. `scoring` evaluates their densities and samples rows,
using the compiled loops in `density_sums` and `sampling`. `univariate` integrates the densities:
`quadrature` refines `initial_panels` into `piecewise` distributions, from which `comparison`
computes P(X < Y).
"""

from gibbskit.analysis.predictive.predictive import (
    Predictive,
    create_family_predictive,
    create_mixture_predictive,
)

__all__ = ["Predictive", "create_family_predictive", "create_mixture_predictive"]
