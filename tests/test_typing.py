"""Users' subclasses and the plugins type-check against the wheel's annotations."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TYPE_ERRORS = """
import gibbskit as gk

class WrongSignature(gk.Kernel):
    def step(self, state: gk.State) -> None: ...

gk.Model().sample(chain=2)
"""


@pytest.mark.slow
def test_strict_mypy_accepts_valid_code_and_rejects_invalid_code(tmp_path):
    site_directory, project_directory = tmp_path / "site", tmp_path / "project"
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=ROOT, check=True, timeout=100)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    assert (site_directory / "gibbskit" / "py.typed").exists()

    for package in ROOT.glob("plugins/*/gibbskit_*"):
        shutil.copytree(package, project_directory / package.name)
    shutil.copy(ROOT / "tests" / "typed_user.py", project_directory)
    (project_directory / "type_errors.py").write_text(TYPE_ERRORS)
    (project_directory / "mypy.ini").write_text(
        "[mypy]\n[mypy-scipy.*]\nignore_missing_imports = True\n"
    )
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "."],
        cwd=project_directory,
        env=os.environ | {"PYTHONPATH": str(site_directory)},
        capture_output=True,
        text=True,
        timeout=300,
    ).stdout
    locations = [line.partition(": error")[0] for line in report.splitlines() if ": error" in line]
    assert locations == ["type_errors.py:5", "type_errors.py:7"], report
