"""A DAG whose vertices and edges are partitioned into colours."""

import colorsys
import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from jgscm.graph.base import Edge
from jgscm.graph.dag import DAG

_INKS = ("red", "blue", "green", "orange", "purple", "brown", "pink", "cyan", "magenta", "gold", "yellow")


class Partition:
    """Members with their colours. A member whose label is None has a colour of its own.

    Attributes:
        labels: Each member's label.
        color: The number of each member's colour, in the order of `labels`.
        classes: The members of each colour.
    """

    def __init__(self, labels: Mapping[Any, Hashable]) -> None:
        self.labels = dict(labels)
        groups: dict[Any, list[Any]] = {}
        for member, label in self.labels.items():
            if not isinstance(label, Hashable):
                raise TypeError(f"The colour of {member!r} must be a label such as a string or a number: {label!r}.")
            groups.setdefault((member,) if label is None else (None, label), []).append(member)
        self.classes = tuple(map(tuple, groups.values()))
        self.color_of = {member: color for color, members in enumerate(self.classes) for member in members}
        self.color = np.array([self.color_of[member] for member in self.labels], np.int32)

    @property
    def is_plain(self) -> bool:
        return len(self.classes) == len(self.labels)

    def releasing(self, members: Iterable[Any]) -> dict[Any, Hashable]:
        """The labels, with colours of their own for `members`."""
        return self.labels | dict.fromkeys(members)


class Coloring:
    """The static part of a coloured model. Its edges are sorted so that those into a node precede those out of it."""

    def __init__(self, graph: DAG, edges: Mapping[Edge, Hashable], vertices: Mapping[str, Hashable]) -> None:
        graph.indices(vertices)
        self.graph = graph
        ordered = [(parent, node) for node in graph.topological_order() for parent in graph.parents(node)]
        self.edges = Partition({edge: edges.get(edge) for edge in ordered})
        self.vertices = Partition({node: vertices.get(node) for node in graph.nodes})
        self.causes, self.effects = np.array([graph.indices(edge) for edge in ordered], np.int32).reshape(-1, 2).T
        self._key = (tuple(self.edges.labels.items()), tuple(self.vertices.labels.items()))
        self._hash = hash((self.causes.tobytes(), self.edges.color.tobytes(), self.vertices.color.tobytes()))

    @functools.cached_property
    def incoming(self) -> list[np.ndarray]:
        """For each node, the positions of the edges into it."""
        degrees = np.bincount(self.effects, minlength=len(self.graph.nodes))
        return np.split(np.argsort(self.effects, kind="stable"), np.cumsum(degrees)[:-1])

    def inks(self) -> dict[Any, str]:
        """A colour to draw in, for each edge and vertex that shares its class."""
        inks = {}
        shared = [(part, members) for part in (self.edges, self.vertices) for members in part.classes if members[1:]]
        for number, (part, members) in enumerate(shared):
            # Steps of the golden ratio keep any number of hues apart.
            rgb = colorsys.hsv_to_rgb((0.58 + 0.618034 * number) % 1, 0.85, (0.85, 0.6)[number // 8 % 2])
            label = part.labels[members[0]]
            inks |= dict.fromkeys(members, label if label in _INKS else "#" + bytes(int(255 * x) for x in rgb).hex())
        return inks

    @property
    def is_blocked(self) -> bool:
        return all(len({effect for _, effect in edges}) == 1 for edges in self.edges.classes)

    @property
    def is_compatible(self) -> bool:
        return all(len({self.vertices.color_of[effect] for _, effect in edges}) == 1 for edges in self.edges.classes)

    @property
    def is_bpec(self) -> bool:
        return self.vertices.is_plain and self.is_blocked and all(len(edges) > 1 for edges in self.edges.classes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coloring) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash
