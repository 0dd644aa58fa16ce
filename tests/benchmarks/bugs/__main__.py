"""Run the 33 classic BUGS examples in gibbskit and JAGS, and compare their posterior means.

A name is an example, such as seeds, or one of its variants, such as seeds-2. R-hat is the largest
over the monitored quantities and, for gibbskit, all unobserved variables. ESS/s is the lowest bulk
ESS of the monitored quantities per CPU second, with warm-up and without compiling. Differences are
the largest over the monitored quantities, in posterior sds and in combined standard errors (SE).
The exit status is 1 unless every variant agrees with its reference, at an R-hat below 1.05.

Requirements:
    micromamba create -p DIR -c conda-forge r-nimble; export NIMBLE_RSCRIPT=DIR/bin/Rscript
    apt-get install jags r-cran-rjags
"""

import sys
from functools import partial

from ..comparisons import build_parser, map_in_processes, print_header
from ..peers import print_row
from ..runs import PeerNotInstalledError
from .examples import EXAMPLES, VARIANTS
from .report import COLUMNS, benchmark_variant
from .sources import find_examples_directory


def main():
    parser = build_parser(__package__, __doc__, [*EXAMPLES, *VARIANTS], peer_seconds=3)
    parser.add_argument(
        "--only", choices=["gibbskit"], help="run JAGS only where it is the reference"
    )
    options = parser.parse_args()
    try:
        find_examples_directory()
    except PeerNotInstalledError:
        parser.error("r-nimble is not installed: set NIMBLE_RSCRIPT to its Rscript")
    selected = set(options.names or EXAMPLES)
    names = [name for name in VARIANTS if {name, name.partition("-")[0]} & selected]
    print_header(COLUMNS)
    failures = []
    benchmark = partial(benchmark_variant, options=options)
    for cells, has_passed in map_in_processes(benchmark, names, options.jobs):
        print_row(cells)
        if not has_passed:
            failures.append(cells[0])
    print(f"\n{len(names) - len(failures)} of {len(names)} variants passed.")
    if failures:
        sys.exit(f"Failed: {' '.join(failures)}")


if __name__ == "__main__":
    main()
