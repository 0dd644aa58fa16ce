"""Objects that the core builds get different machine code whenever they behave differently."""

import ast
from pathlib import Path

import gibbskit as gk
from gibbskit.compiler import digest


def test_every_attribute_that_the_core_reads_is_covered():
    _, paths, names = digest._hash_core()
    nodes = (node for path in paths for node in ast.walk(ast.parse(Path(path).read_text())))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert {x for x in attributes if not x.startswith("__")} - digest._PYTHON_ONLY_NAMES <= names


def test_closures_of_one_core_function_differ_by_their_cells():
    variables = [cls("x", location=0, scale=1, truncate=(0, 1)) for cls in (gk.Laplace, gk.Cauchy)]
    assert len({digest.compute_digest(x.distribution.sample) for x in variables}) == 2
