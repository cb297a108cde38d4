"""Separation in the graphs of models: d-separation for all pairs at once, and σ-separation where there are cycles."""

import collections
import graphlib
from collections.abc import Collection, Mapping, Set
from typing import Any

from jgscm.model.base import Model
from jgscm.model.inputs import inputs_of
from jgscm.model.names import Names, listed, unknown_name
from jgscm.model.scm import SCM
from jgscm.model.values import owners_of
from jgscm.structure.ordering import strong_components


def joint_groups(model: Model) -> list[list[str]]:
    """The exogenous variables and doses that share each joint law."""
    groups = collections.defaultdict(list)
    for name, value in inputs_of(model).items():
        groups[owners_of(name, value)].append(name)
    return [names for names in groups.values() if len(names) > 1]


def connections(parents: Mapping[Any, Collection[Any]], starts: Mapping[Any, int], given: Set[Any]) -> dict[Any, int]:
    """The bits of all `starts` to which each node is d-connected. `parents` lists causes before their effects."""
    rising = {node: 0 if node in given else starts.get(node, 0) for node in parents}
    falling, turned = dict.fromkeys(parents, 0), True
    while turned:
        for node in reversed(list(parents)):
            passed = falling[node] if node in given else rising[node]
            for parent in parents[node]:
                rising[parent] |= passed
        turned = False
        for node, own in parents.items():
            before = falling[node]
            for parent in own:
                falling[node] |= 0 if parent in given else rising[parent] | falling[parent]
            turned |= node in given and falling[node] != before
    return {node: 0 if node in given else rising[node] | falling[node] for node in parents}


def sigma_separated(model: Any, first: Names, second: Names, given: Names = ()) -> bool:
    """Whether `given` σ-blocks every path between two sets of variables.

    That implies their conditional independence if the SCM is uniquely solvable on each of its cycles. Without cycles
    it is d-separation. It is computed as d-separation in the acyclified graph.

    Args:
        model: An SCM, under its interventions, or its edges as pairs (cause, effect).

    Example:
        >>> sigma_separated([("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")], "a", "c", given=["b", "d"])
        False
    """
    aliases, joint = {}, []
    if not isinstance(model, Model) and hasattr(model, "to_scm"):
        model = model.to_scm()
    if isinstance(model, SCM):
        aliases, nodes, joint = model.signature.aliases, list(model.signature.domains), joint_groups(model)
        edges = [(aliases.get(parent, parent), name) for name, parents in model.parents.items() for parent in parents]
    elif isinstance(model, Model):
        raise TypeError("σ-separation is for SCMs. For other models, ask causal_ordering(model).independent(...).")
    else:
        edges = [(a, b) for a, b in model]
        nodes = list(dict.fromkeys(name for edge in edges for name in edge))
    numbers = {name: number for number, name in enumerate(nodes)}
    a, b, c = sets = [{aliases.get(name, name) for name in listed(names)} for names in (first, second, given)]
    for stranger in sorted(set().union(*sets) - numbers.keys(), key=str):
        raise ValueError(unknown_name("The graph has no", stranger, "nodes", list(map(str, nodes))))
    for shared in sorted(a & b | a & c | b & c):
        raise ValueError(f"The three sets must be disjoint, but {shared!r} is in two of them.")
    # The members of a cycle are the children of one hidden node, which takes over their causes. So are those of a law.
    labels = strong_components([(numbers[x], numbers[y]) for x, y in edges], len(nodes))
    hubs = {name: ("cycle", label) for name, label in zip(nodes, labels, strict=True)}
    parents: dict[Any, list[Any]] = collections.defaultdict(list, {name: [hub] for name, hub in hubs.items()})
    for cause, effect in (edge for edge in edges if hubs[edge[0]] != hubs[edge[1]]):
        parents[hubs[effect]].append(cause)
    for name, law in ((name, law) for law, names in enumerate(joint) for name in names):
        parents[name].append(("law", law))
    ordered = {node: parents[node] for node in graphlib.TopologicalSorter(parents).static_order()}
    reached = connections(ordered, dict.fromkeys(a, 1), c)
    return not any(reached[name] for name in b)
