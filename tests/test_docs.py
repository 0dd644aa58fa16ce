"""The manual's code runs as printed, and converges."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gibbskit as gk

ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if CODE_BLOCK_PATTERN.search(page.read_text())]


@pytest.mark.filterwarnings("error::gibbskit.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in CODE_BLOCK_PATTERN.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks give the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    plt.close("all")


def test_manual_builds_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "-f", ".mkdocs.yml", "-d", tmp_path]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    reference = (tmp_path / "api" / "index.html").read_text()
    public_names = [name for name in gk.__all__ if not inspect.ismodule(getattr(gk, name))]
    public_names += [f"kernels.{name}" for name in gk.kernels.__all__]
    assert [name for name in public_names if f'id="gibbskit.{name}"' not in reference] == []
