"""Time gibbskit, PyMC with nutpie, and JAGS with its glm module on composed models.

ESS/s is the lowest bulk ESS over all unknowns per CPU second, with warm-up and without compiling.
Ratio is gibbskit's to that of the faster peer whose R-hat is below 1.05; there is none unless
gibbskit converges and agrees with every such peer. R-hat, and the CPU seconds to compile with an
empty cache, are for gibbskit / nutpie / JAGS. Differences of means are the largest over all
unknowns, in posterior sds and in combined standard errors (SE). Entries are numbered from 1.

The peers (PyMC needs another numba than gibbskit):
    apt-get install jags r-cran-rjags
    python -m venv DIR; DIR/bin/pip install pymc nutpie; export NUTPIE_PYTHON=DIR/bin/python
"""

from functools import partial
from statistics import geometric_mean

from ..comparisons import build_parser, map_in_processes, print_header
from ..peers import print_row
from .models import WORKLOADS
from .report import COLUMNS, SAMPLERS, benchmark_workload


def main():
    parser = build_parser(__package__, __doc__, WORKLOADS, peer_seconds=15)
    parser.add_argument(
        "--only",
        action="append",
        choices=SAMPLERS,
        help="run only this sampler (repeatable); --peer-results are still read",
    )
    parser.add_argument(
        "--keep-cache",
        action="store_true",
        help="reuse gibbskit's compile cache, and report no compile time for it",
    )
    options = parser.parse_args()
    names, ratios = options.names or list(WORKLOADS), []
    print_header(COLUMNS)
    benchmark = partial(benchmark_workload, options=options)
    for cells, ratio in map_in_processes(benchmark, names, options.jobs):
        print_row(cells)
        if ratio is not None:
            ratios.append(ratio)
    if ratios:
        print(
            f"\nGeometric mean {geometric_mean(ratios):.3g}, lowest ratio {min(ratios):.3g}, "
            f"over the {len(ratios)} of {len(names)} workloads that have a ratio."
        )


if __name__ == "__main__":
    main()
