"""σ-separation: the independences of an SCM that may have cycles."""

import itertools
from collections.abc import Iterable
from typing import Any

from jgscm.graph.base import Graph
from jgscm.model.base import Model
from jgscm.model.inputs import inputs_of
from jgscm.model.names import Names
from jgscm.model.scm import SCM
from jgscm.model.values import Coordinate
from jgscm.structure.ordering import strong_components


def joint_edges(model: Model) -> list[tuple[str, str, str]]:
    """A bidirected edge between each two exogenous variables or doses that share a joint law."""
    shared = [(name, x.names) for name, x in inputs_of(model).items() if isinstance(x, Coordinate)]
    return [(a, "<->", b) for (a, first), (b, second) in itertools.combinations(shared, 2) if first == second]


def sigma_separated(model: SCM | Iterable[tuple[str, str]], first: Names, second: Names, given: Names = ()) -> bool:
    """Whether `given` σ-blocks every path between two sets of variables.

    That implies their conditional independence if the SCM is uniquely solvable on each of its cycles. Without cycles
    it is d-separation. It is computed as m-separation in the acyclified graph.

    Args:
        model: An SCM, under its interventions, or its edges as pairs (cause, effect).

    Example:
        >>> sigma_separated([("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")], "a", "c", given=["b", "d"])
        False
    """
    if isinstance(model, SCM):
        aliases: Any = model.signature.aliases
        edges = [(aliases.get(parent, parent), name) for name, parents in model.parents.items() for parent in parents]
        nodes, joint = [*model.exogenous, *model.variables], joint_edges(model)
    elif isinstance(model, Model):
        raise TypeError("σ-separation is for SCMs. For other models, ask causal_ordering(model).independent(...).")
    else:
        edges, joint = [(a, b) for a, b in model], []
        nodes = list(dict.fromkeys(name for edge in edges for name in edge))
    numbers = {name: number for number, name in enumerate(nodes)}
    labels = dict(zip(nodes, strong_components([(numbers[a], numbers[b]) for a, b in edges], len(nodes)), strict=True))
    members: dict[int, list[str]] = {}
    for name, label in labels.items():
        members.setdefault(label, []).append(name)
    inward = {(a, member): None for a, b in edges if labels[a] != labels[b] for member in members[labels[b]]}
    within = [(a, "<->", b) for group in members.values() for a, b in itertools.combinations(group, 2)]
    return Graph([*inward, *within, *joint], nodes).d_separated(first, second, given)
