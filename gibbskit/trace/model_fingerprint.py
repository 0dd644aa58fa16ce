"""Describes a model by its public structure and its data, to match a saved run to it.

Saved files hold these descriptions, so a later release must give the same model the same one.
"""

from gibbskit.variables.graph import Graph

Description = dict[str, dict[str, str]]
"""For each variable, a text for each of its properties."""


def describe_model(graph: Graph) -> Description:
    return graph.get_or_build(
        describe_model, lambda: {v.name: v.describe_properties() for v in graph.variables}
    )


def find_difference(saved: Description, current: Description) -> str | None:
    """A message for the first difference. Properties that `saved` lacks are ignored."""
    for name in saved.keys() ^ current.keys():
        return f"only {'the run' if name in saved else 'this model'} has the variable {name!r}"
    for name, properties in saved.items():
        for key, old in properties.items():
            if old != (new := current[name].get(key, "absent")):
                detail = "differs" if "#" in old + new else f"was {old}, but is now {new}"
                return f"{key} of {name!r} {detail}"
    return None
