"""Characteristic imsets: one vector of zeros and ones for each equivalence class of DAGs (Studený and others)."""

import dataclasses
import functools
import itertools
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jgscm.graph.base import Graph, Nodes
from jgscm.graph.dag import CPDAG, DAG, as_dag
from jgscm.graph.orientation import extension

MOST_SETS = 2**20


def subsets(items: Sequence[Any], least: int = 0) -> Iterator[tuple[Any, ...]]:
    return (chosen for size in range(least, len(items) + 1) for chosen in itertools.combinations(items, size))


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Imset:
    """c(A) is 1 if some node of A has all others of A as parents, and otherwise 0. Only the ones are stored.

    Two DAGs are equivalent exactly if their imsets are equal.

    Args:
        sets: Each A of two or more names for which c(A) is 1.
        nodes: All variables, in order.
        experiments: The names of further nodes that stand for experiments, each a parent of its targets.

    Example:
        >>> collider = Imset.of([("a", "c"), ("b", "c")])
        >>> collider["a", "b"], collider["a", "b", "c"]
        (0, 1)
    """

    sets: frozenset[frozenset[str]]
    nodes: tuple[str, ...]
    experiments: tuple[str, ...]

    def __init__(self, sets: Iterable[Iterable[str]], nodes: Iterable[str], experiments: Iterable[str] = ()) -> None:
        vars(self).update(nodes=tuple(nodes), experiments=tuple(experiments))
        if len(self._names) < len(self.nodes) + len(self.experiments):
            raise ValueError("The names of an imset's nodes and experiments must all be different.")
        vars(self).update(sets=frozenset(chosen for chosen in map(self._checked, sets) if len(chosen) > 1))

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.nodes + self.experiments)

    def _checked(self, names: Nodes) -> frozenset[str]:
        chosen = frozenset([names] if isinstance(names, str) else names)
        for stranger in chosen - self._names:
            raise ValueError(f"The imset has no node {stranger!r}: it has {reprlib.repr(sorted(self._names))}.")
        return chosen

    @classmethod
    def of(cls, graph: Graph | Iterable[Sequence[str]], targets: Iterable[Nodes] = ()) -> "Imset":
        """The imset of a DAG, of a `CPDAG` or of a list of edges. A node with k parents adds 2^k − 1 sets.

        Args:
            graph: The DAG or its class.
            targets: What each experiment acts on. They become the nodes "I0", "I1", …, as in `DAG.augmented`.
        """
        dag = graph if isinstance(graph, DAG) else graph.member() if isinstance(graph, CPDAG) else as_dag(graph)
        whole = dag.augmented(targets) if (targets := list(targets)) else dag
        families = {node: whole.parents(node) for node in dag.nodes}
        if (count := sum(2 ** len(parents) - 1 for parents in families.values())) > MOST_SETS:
            widest = max(families, key=lambda node: len(families[node]))
            raise ValueError(
                f"This imset has {count:,} ones, since {widest!r} has {len(families[widest])} parents, and the limit "
                f"is {MOST_SETS:,}. Use DAG.is_equivalent and DAG.cpdag, which have none."
            )
        sets = ((node, *chosen) for node, parents in families.items() for chosen in subsets(parents, 1))
        return cls(sets, dag.nodes, whole.nodes[len(dag.nodes) :])

    def __getitem__(self, names: Nodes) -> int:
        chosen = self._checked(names)
        return int(len(chosen) == 1 or chosen in self.sets)

    @property
    def targets(self) -> list[tuple[str, ...]]:
        """What each experiment acts on."""
        return [tuple(node for node in self.nodes if {source, node} in self.sets) for source in self.experiments]

    def essential_graph(self) -> CPDAG:
        """The class of DAGs with this imset. Pairs give the skeleton, and triples the v-structures.

        Raises:
            ValueError: If no DAG has this imset.
        """
        names, size = self.nodes + self.experiments, len(self.nodes)
        index = {name: position for position, name in enumerate(names)}
        small = [[index[name] for name in chosen] for chosen in self.sets if len(chosen) <= 3]
        joined = np.zeros((len(names),) * 2, bool)
        for a, b in (pair for pair in small if len(pair) == 2):
            joined[a, b] = joined[b, a] = True
        adjacency = joined.copy()
        adjacency[:, size:] = False
        for a, middle, b in (turn for triple in small if len(triple) == 3 for turn in itertools.permutations(triple)):
            adjacency[middle, a] &= joined[a, b]
        if (arrows := extension(adjacency)) is not None:
            member, targets = DAG.from_numpy(arrows[:size, :size], self.nodes), self.targets
            rebuilt = Imset.of(member, targets)
            own = dict(zip(rebuilt.experiments, self.experiments, strict=True))
            if {frozenset(own.get(name, name) for name in chosen) for chosen in rebuilt.sets} == self.sets:
                return member.cpdag(targets)
        raise ValueError(
            "No DAG has this imset: its pairs and triples make no class, or its other sets contradict them."
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Imset) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        return self.sets, frozenset(self.nodes), self.experiments

    def __repr__(self) -> str:
        ordered = sorted((len(chosen), sorted(chosen)) for chosen in self.sets)
        shown = ["{" + ", ".join(chosen) + "}" for _, chosen in ordered[:30]] + ["..."] * (len(ordered) > 30)
        return f"Imset({len(self.nodes)} nodes; {', '.join(shown) or 'no sets'})"
