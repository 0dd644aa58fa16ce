import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import gibbskit
from gibbskit.compiler import Call


def run_compiled(function, *arguments, size=1):
    """The values that `function(*arguments, out)` writes to `out` when compiled."""
    out = np.zeros(size)
    call = Call(function, *arguments, out)
    assert call.addresses is not None
    call()
    return out.tolist()


def start_script(script, directory, cache_directory, *arguments):
    """A new process, with `directory` on its path."""
    path = os.pathsep.join([str(directory), str(Path(gibbskit.__file__).parents[1])])
    environment = {
        "PYTHONPATH": path,
        "GIBBSKIT_CACHE_DIR": str(cache_directory),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        cwd=directory,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def read_output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.split()
