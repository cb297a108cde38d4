"""The PC algorithm."""

import dataclasses
from typing import Any

import numpy as np

from jgscm.discovery.checks import check_counts, require_observational
from jgscm.discovery.methods import ConstraintMethod, graph_of
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.discovery.separation import Separations, unshielded_triples
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern


@dataclasses.dataclass(frozen=True, kw_only=True)
class PC(ConstraintMethod):
    """Removes each edge whose ends some set of neighbours separates, then orients colliders and what they imply.

    This is the stable variant, and the order of the columns changes nothing. A triple is a collider if the set with the
    highest p-value leaves its middle out. Of colliders that conflict, the one with the higher p-value wins, and there
    is never a directed cycle. It takes observational data, the arguments of `ConstraintMethod`, and this:

    Args:
        depth: The size of the largest conditioning set. The default has no bound.
    """

    depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(depth=self.depth)

    def search(self, data: Any) -> Discovery:
        tests, rules = self.bind(data)
        require_observational(tests.settings, "PC", "IGSP() or IFCI()")
        group = tests.observational
        ranking = tests.ranking(group)  # the search numbers the variables by it
        rules = rules.reordered(ranking)
        with progress("PC") as report:
            separations = Separations(
                lambda queries: tests.independent(group, ranking[queries]),
                len(ranking),
                self.alpha,
                tests.batch,
                report,
            )
            possible, kept = rules.allowed | rules.allowed.T, rules.required | rules.required.T
            adjacent = separations.thin(possible, kept, lambda adjacent, _: adjacent, self.depth)
            separations.reconsider(adjacent, adjacent, self.depth)
        place = np.argsort(ranking)
        adjacency = _oriented(adjacent, separations, rules).adjacency()[np.ix_(place, place)]
        return Discovery(graph_of(Pattern.of(adjacency), tests.names))


def _oriented(adjacent: np.ndarray, separations: Separations, rules: Rules) -> Pattern:
    graph = Pattern.of(adjacent)

    def can_point(a: int, b: int) -> bool:
        return bool(graph.parents[b] >> a & 1 or not graph.reach(1 << b) >> a & 1)

    # Required edges and tiers make no cycle, but forbidden directions can. The edge that would close it is dropped.
    for decided in (rules.precedes, rules.allowed & ~rules.allowed.T & ~rules.precedes):
        for a, b in np.argwhere(adjacent & decided).tolist():
            (graph.orient if can_point(a, b) else graph.remove)(a, b)
    colliders = [
        (-np.float32(separations.p_value(a, b)), a, middle, b)
        for a, middle, b in unshielded_triples(adjacent, len(adjacent))
        if (given := separations.between(a, b)) is not None and middle not in given
    ]
    for _, a, middle, b in sorted(colliders):
        if can_point(a, middle) and can_point(b, middle):
            for end in (a, b):
                if graph.lines[middle] >> end & 1:
                    graph.orient(end, middle)
    return graph.close(guarded=True)
