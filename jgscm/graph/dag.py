"""Directed acyclic graphs and their equivalence classes."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jgscm.graph.base import Graph, Nodes
from jgscm.graph.marks import OpenWalks, from_adjacency
from jgscm.graph.orientation import essential_graph, extension, extensions, find_cycle, meek_closure, topological_order


class DAG(Graph):
    """A directed acyclic graph.

    Where a method takes `targets`, these are the sets of nodes that experiments act on, one set for each. The
    observational setting is always taken to be there as well.

    Example:
        >>> DAG([("a", "b"), ("b", "c")]).cpdag().count()
        3
    """

    def _check(self) -> None:
        self._allow_only({"-->"}, "A DAG")
        if len(self._order) < len(self.nodes):
            cycle = " -> ".join(self.nodes[i] for i in find_cycle(self.arrows))
            raise ValueError(f"A DAG cannot have the cycle {cycle}.")

    @functools.cached_property
    def _order(self) -> list[int]:
        return topological_order(self.arrows)

    def topological_order(self) -> tuple[str, ...]:
        """The nodes, with causes before their effects."""
        return tuple(self.nodes[i] for i in self._order)

    def cpdag(self, targets: Iterable[Nodes] = ()) -> "CPDAG":
        """The graph of the equivalence class: with `targets`, the interventional essential graph."""
        adjacency = essential_graph(self.arrows, map(self.indices, targets))
        return CPDAG.from_marks(from_adjacency(adjacency), self.nodes)

    def augmented(self, targets: Iterable[Nodes]) -> "DAG":
        """The DAG with a source "I0", "I1", … for each experiment, pointing at its targets."""
        prefix, experiments = "I", [self.indices(target) for target in targets]
        while {f"{prefix}{k}" for k in range(len(experiments))} & set(self.nodes):
            prefix += "'"
        sources = [f"{prefix}{k}" for k in range(len(experiments))]
        added = [(source, self.nodes[i]) for source, target in zip(sources, experiments, strict=True) for i in target]
        return DAG([*self.edges, *added], [*self.nodes, *sources])

    def is_equivalent(self, other: "DAG", targets: Iterable[Nodes] = ()) -> bool:
        """Whether the augmented graphs share their skeleton and v-structures (Verma and Pearl; Yang et al.)."""
        experiments = [[self.nodes[i] for i in self.indices(target)] for target in targets]
        first, second = self.augmented(experiments), other.augmented(experiments)
        same_skeleton = np.array_equal(first.marks != 0, second.marks_in_order(first.nodes) != 0)
        return same_skeleton and first.v_structures() == second.v_structures()


class CPDAG(Graph):
    """An equivalence class of DAGs, with or without interventions: an edge is directed if all members agree on it.

    A partially directed graph that is not the graph of such a class is refused.
    """

    def _check(self) -> None:
        adjacency = self._adjacency("A CPDAG")
        for i, j in np.argwhere(adjacency != meek_closure(adjacency)):
            raise ValueError(
                f"This is no CPDAG: Meek's rules orient {self.nodes[j]} --> {self.nodes[i]}. Use jgscm.Graph for "
                "any partially directed graph."
            )
        member = extension(adjacency)
        if member is None:
            raise ValueError("This is no CPDAG: every way to orient it makes a cycle or a new v-structure.")
        lines = adjacency & adjacency.T
        for a, b in np.argwhere(np.triu(lines)):
            if (self.arrows[:, a] != self.arrows[:, b]).any():
                raise ValueError(
                    f"This is no CPDAG: the ends of {self.nodes[a]} --- {self.nodes[b]} have different parents. Use "
                    "jgscm.Graph for any partially directed graph."
                )
        self._member = member

    @functools.cached_property
    def _walks(self) -> OpenWalks:
        return OpenWalks(from_adjacency(self._member))

    def member(self) -> DAG:
        """One DAG of the class."""
        return DAG.from_numpy(self._member, self.nodes)

    def members(self) -> Iterator[DAG]:
        """Each DAG of the class, one at a time."""
        return (DAG.from_numpy(arrows, self.nodes) for arrows in extensions(self._adjacency("A CPDAG")))

    def count(self) -> int:
        """The number of members, found without listing them."""
        from jgscm.graph.counting import class_size

        return class_size(self._adjacency("A CPDAG"))

    def __contains__(self, dag: DAG) -> bool:
        marks = dag.marks_in_order(self.nodes)
        same_edges = np.array_equal(marks != 0, self.marks != 0) and self.directed_edges <= dag.directed_edges
        return same_edges and dag.v_structures() == self.v_structures()


def as_dag(graph: Graph | Iterable[Sequence[str]], nodes: Iterable[str] | None = None) -> DAG:
    """A DAG from edges, or from any graph whose edges are all directed."""
    if not isinstance(graph, Graph):
        return DAG(graph, nodes)
    if isinstance(graph, CPDAG) and graph.undirected_edges:
        raise ValueError("This class has undirected edges. Choose one of its DAGs with .member() or .members().")
    return DAG(graph.edges, graph.nodes if nodes is None else nodes)


def any_member(graph: Graph) -> DAG:
    """A DAG that orients a partially directed graph, with no new v-structure if that is possible."""
    adjacency = graph._adjacency("A graph without hidden variables, as a DAG model needs,")
    if (arrows := extension(adjacency)) is None:
        place = np.argsort(DAG.from_numpy(graph.arrows, graph.nodes)._order)
        arrows = adjacency & (place[:, None] < place)
    return DAG.from_numpy(arrows, graph.nodes)
