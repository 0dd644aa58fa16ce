"""Run a command, then print its wall seconds and peak bytes.

A process inherits its parent's peak memory, so commands are measured from this minimal process.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    # With a pipe, run() returns when the command ends; without one, a timeout makes it poll.
    process = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, timeout=900, check=False)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(seconds, peak if sys.platform == "darwin" else peak * 1024)
    sys.exit(process.returncode)
