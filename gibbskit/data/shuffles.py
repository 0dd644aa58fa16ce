"""Detects Dask collections whose row order can change between computations."""

import re
from typing import Any

# Intermediate tasks only, since a persisted result keeps the name of its last task. The shuffles
# of dask.array preserve row positions, and do not match.
_SHUFFLE_TASK_NAME = re.compile(
    r"zpartd|(shuffle|hash-join)-transfer|group-(task|simple)shuffle|inter-broadcastjoin"
)


def find_shuffle_tasks(column: Any) -> frozenset[str]:
    """The names of the DataFrame shuffle tasks in the Dask graph of `column`, if it has one."""
    graph = column.__dask_graph__() if hasattr(type(column), "__dask_graph__") else None
    names = {str(key[0] if isinstance(key, tuple) else key) for key in graph or ()}
    return frozenset(filter(_SHUFFLE_TASK_NAME.search, names))
