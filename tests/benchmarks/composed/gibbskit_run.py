"""`python -m tests.benchmarks.composed.gibbskit_run NAME TIMEOUT OUTPUT`, at default settings."""

import sys

from ..comparisons import time_gibbskit
from .models import WORKLOADS

if __name__ == "__main__":
    name, timeout, output_directory = sys.argv[1:]
    workload = WORKLOADS[name]
    time_gibbskit(
        workload.build_model(), workload.list_unknowns(), output_directory, float(timeout)
    )
