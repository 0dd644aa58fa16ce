"""Runs the manual's pages on mixtures in docs/images, where they save their figures."""

import contextlib
import re
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1]

for page in sys.argv[1:] or ["mixtures.md", "number-of-clusters.md", "scikit-learn.md"]:
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        with contextlib.chdir(DOCS / "images"):
            exec(block, namespace)
