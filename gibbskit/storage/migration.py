"""Reconstructs the model of a run that was saved before families had a grid `step`.

The same program now builds a family with a step, and `from_data` may choose other hyperparameters
with it. The saved draws are from the family without one, so results must be computed with that.
"""

import copy
from typing import Any

import attrs
import numpy as np

from gibbskit.expressions.expression import Expression
from gibbskit.family_formulas import FamilyFormulas
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.trace import model_fingerprint
from gibbskit.variables.graph import Graph

STEP_KEY = "step in the family"


def migrate_graph(graph: Graph, saved: model_fingerprint.Description) -> Graph:
    """A copy of `graph` without the grid steps that `saved` predates, or else `graph` itself."""
    replacements: dict[int, Any] = {
        id(part): unrounded
        for mixture in list_mixtures(graph)
        if not _has_step(saved.get(mixture.name, {}))
        for part in mixture.family.parts().values()
        if (unrounded := _get_unrounded_family(part)) is not part
    }
    if not replacements:
        return graph
    migrated = Graph(copy.deepcopy(list(graph.named.values()), replacements))
    for mixture in list_mixtures(migrated):
        if mixture.is_sharded:
            mixture.create_reader()  # type: ignore[attr-defined]
    # Describe it without steps, so that the same program can load it if it is saved again.
    description = model_fingerprint.describe_model(migrated)
    for name, properties in description.items():
        if not _has_step(saved.get(name, {})):
            description[name] = {k: x for k, x in properties.items() if not k.startswith(STEP_KEY)}
    return migrated


def _has_step(properties: dict[str, str]) -> bool:
    return any(key.startswith(STEP_KEY) for key in properties)


def _get_unrounded_family(family: FamilyFormulas) -> FamilyFormulas:
    unrounded = family.remove_rounding()
    if pairs := getattr(family, "unrounded_prior", None):
        # A hyperparameter that the program changed after `from_data` keeps its value.
        fields = {
            name: unrounded_value
            for name, (value, unrounded_value) in pairs.items()
            if not isinstance(current := getattr(family, name), Expression)
            and np.array_equal(current, value)
        }
        prior = attrs.evolve(unrounded, **fields)  # type: ignore[misc]
        return unrounded if prior == unrounded else prior
    return unrounded
