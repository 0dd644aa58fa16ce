"""Read an example's script, data and stored results from an installed r-nimble.

Those files may be under the GPL, so none of their text or data is in this repository.
"""

import functools
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd

from ..runs import BENCHMARK_DIRECTORY, find_rscript

get_rscript = functools.cache(functools.partial(find_rscript, "nimble"))


def run_rscript(*arguments):
    return subprocess.check_output([get_rscript(), *arguments], text=True)


@functools.cache
def find_examples_directory():
    return Path(run_rscript("-e", "cat(system.file('classic-bugs', package = 'nimble'))"))


def read_dump(path):
    return json.loads(run_rscript(BENCHMARK_DIRECTORY / "r" / "dump_to_json.R", path))


def normalize_name(name):
    """The name that the gibbskit models use for a BUGS node."""
    return name.replace(".", "_").lower()


@attrs.frozen
class Script:
    """What a testN.cmd file tells JAGS to run."""

    model_path: Path
    data_path: Path
    init_path: Path | None
    results_path: Path
    modules: list[str]
    monitored: list[str]
    warmup: int
    draws: int

    @classmethod
    def read(cls, example, number):
        (path,) = find_examples_directory().glob(f"vol*/{example}/*test{number}.cmd")
        text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)

        def find_arguments(command):
            return re.findall(rf"^\s*(?:{command})\s+\"?([\w.-]+(?:\[.*?\])?)", text, re.MULTILINE)

        def find_path(command):
            return next((path.with_name(name) for name in find_arguments(command)), None)

        return cls(
            *map(find_path, ["model in", "data in", "inits in|parameters in"]),
            path.with_name(f"bench-test{number}.R"),
            # The deviance, from the dic module, is not a node of the model.
            [name for name in find_arguments("load") if name != "dic"],
            [name for name in find_arguments("monitor") if name != "deviance"],
            *map(int, find_arguments("update")),
        )

    def load_data(self):
        """Arrays by name, with "_" for "."; a vector of length 1 becomes a scalar."""
        arrays = {}
        for name, array in read_dump(self.data_path).items():
            shape = () if array["shape"] == [1] else array["shape"]
            arrays[name.replace(".", "_")] = np.reshape(array["values"], shape, order="F")[()]
        return SimpleNamespace(**arrays)

    def load_stored_results(self):
        """JAGS's posterior mean, sd and time-series standard error of each monitored entry."""
        (table,) = read_dump(self.results_path).values()
        mean, sd, _, mcse = np.reshape(table["values"], (4, -1))
        index = list(map(normalize_name, table["row_names"] or self.monitored))
        frame = pd.DataFrame({"mean": mean, "sd": sd, "mcse": mcse}, index)
        return frame.drop("deviance", errors="ignore")
