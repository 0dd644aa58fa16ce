"""Graph traversal without Python recursion, whose depth limit a long sum would exceed."""

from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any, TypeVar

Node = TypeVar("Node", bound=Hashable)
Result = TypeVar("Result")

Recursion = Generator[Any, Any, Result]
"""A recursive function that yields the argument of each recursive call and receives its result."""


def sort_topologically(
    roots: Iterable[Node], get_operands: Callable[[Any], Iterable[Node]]
) -> list[Node]:
    """Every node reachable from `roots` once, each after its operands."""
    visited: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            visited[node] = None
        elif node not in visited:
            stack += [(node, True), *((x, False) for x in reversed(list(get_operands(node))))]
    return list(visited)


def run_recursion(
    function: Callable[[Any], Recursion[Result]],
    root: Hashable,
    cache: dict[Any, Result] | None = None,
) -> Result:
    """`function(root)` on an explicit stack. `cache` holds the result for each argument."""
    cache = {} if cache is None else cache
    stack = [] if root in cache else [(root, function(root))]
    result: Any = None
    while stack:
        argument, frame = stack[-1]
        try:
            requested = frame.send(result)
        except StopIteration as finished:
            result = cache[argument] = finished.value
            stack.pop()
        else:
            result = cache.get(requested)
            if requested not in cache:
                stack.append((requested, function(requested)))
    return cache[root]
