"""The graph with named nodes that all others are special cases of."""

import functools
import os
import reprlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from jgscm.graph import adjacency_csv, dot
from jgscm.graph.marks import ENDS, SYMBOLS, Mark, OpenWalks, colliders, from_adjacency, reachable, with_ends
from jgscm.graph.orientation import meek_closure
from jgscm.graph.pattern import mask_of

Edge = tuple[str, str]
Nodes = str | Iterable[str]
"""One name or several."""

MOST_NODES = 20_000
_MOST_SHOWN = 30
_REVERSED = {"<--", "<-o", "--o"}


class Graph:
    """An immutable graph whose edges have a tail, an arrowhead or a circle at each end.

    Two graphs are equal if they have the same nodes and edges, in whatever order.

    Args:
        edges: Pairs `(cause, effect)`, or triples such as `("a", "o->", "b")`. The kinds are "-->", "---", "<->",
            "o->", "o-o" and "o--", and their mirror images. Two nodes have at most one edge.
        nodes: All names, in order. The default is their order of appearance in `edges`.

    Example:
        >>> Graph([("a", "b"), ("b", "<->", "c")]).bidirected_edges
        frozenset({('b', 'c')})
    """

    def __init__(self, edges: Iterable[Sequence[str]] = (), nodes: Iterable[str] | None = None) -> None:
        triples = [_triple(edge) for edge in edges]
        self._name(dict.fromkeys(name for a, _, b in triples for name in (a, b)) if nodes is None else nodes)
        marks = np.zeros((len(self.nodes),) * 2, np.int8)
        for a, symbol, b in triples:
            i, j = self.index(a), self.index(b)
            if marks[i, j] and (marks[j, i], marks[i, j]) != ENDS[symbol]:
                other = SYMBOLS[marks[j, i], marks[i, j]]
                raise ValueError(f"{a!r} and {b!r} have two edges, {other} and {symbol}. A pair can have only one.")
            marks[j, i], marks[i, j] = ENDS[symbol]
        self._join(marks)

    @classmethod
    def from_marks(cls, marks: Any, nodes: Iterable[str]) -> Self:
        """The graph with the `Mark` `marks[i, j]` at j's end of the edge between i and j."""
        graph = object.__new__(cls)
        graph._name(nodes)
        graph._join(np.array(marks, np.int8))
        return graph

    def _name(self, nodes: Iterable[str]) -> None:
        self._nodes, self._index = tuple(nodes), {}
        if len(self._nodes) > MOST_NODES:
            raise ValueError(f"A graph can have {MOST_NODES:,} nodes, but this one has {len(self._nodes):,}.")
        for position, name in enumerate(self._nodes):
            if not isinstance(name, str):
                raise TypeError(f"Nodes are named by strings, but got {name!r}.")
            if self._index.setdefault(name, position) != position:
                raise ValueError(f"Two nodes are named {name!r}. Rename one of them.")

    def _join(self, marks: np.ndarray) -> None:
        if marks.shape != (len(self.nodes),) * 2:
            raise ValueError(f"{len(self.nodes)} nodes need a square matrix of that size, but got shape {marks.shape}.")
        if ((marks == 0) != (marks.T == 0)).any() or ((marks < 0) | (marks > Mark.CIRCLE)).any():
            raise ValueError("Each edge needs a tail, an arrowhead or a circle at both of its ends.")
        for node in self._names(marks.diagonal()):
            raise ValueError(f"{node!r} has an edge to itself.")
        marks.flags.writeable = False
        self._marks = marks
        self._check()

    def _check(self) -> None:
        """Raises if the edges do not suit this kind of graph."""

    def _allow_only(self, symbols: set[str], purpose: str) -> None:
        for a, symbol, b in self.edges:
            if symbol not in symbols:
                raise ValueError(f"{purpose} cannot have the edge {a} {symbol} {b}.")

    @property
    def nodes(self) -> tuple[str, ...]:
        return self._nodes

    @property
    def marks(self) -> np.ndarray:
        """The matrix that `from_marks` takes."""
        return self._marks

    @functools.cached_property
    def edges(self) -> tuple[tuple[str, str, str], ...]:
        """Each edge once, as a triple such as `("a", "-->", "b")`."""
        pairs, marks = np.argwhere(self.marks).tolist(), self.marks
        found = ((i, SYMBOLS[marks[j, i], marks[i, j]], j) for i, j in pairs if i < j or marks[i, j] != marks[j, i])
        return tuple((self.nodes[i], symbol, self.nodes[j]) for i, symbol, j in found if symbol not in _REVERSED)

    @functools.cached_property
    def directed_edges(self) -> frozenset[Edge]:
        """Each `(cause, effect)`."""
        return self._pairs("-->")

    @functools.cached_property
    def undirected_edges(self) -> frozenset[Edge]:
        """The edges "---" and "o-o", each once and in the order of the nodes."""
        return self._pairs("---", "o-o")

    @functools.cached_property
    def bidirected_edges(self) -> frozenset[Edge]:
        return self._pairs("<->")

    @functools.cached_property
    def arrows(self) -> np.ndarray:
        """The boolean matrix of the directed edges."""
        arrows = with_ends(self.marks, Mark.TAIL, Mark.ARROW)
        arrows.flags.writeable = False
        return arrows

    def _pairs(self, *symbols: str) -> frozenset[Edge]:
        return frozenset((a, b) for a, symbol, b in self.edges if symbol in symbols)

    def _names(self, chosen: np.ndarray) -> tuple[str, ...]:
        return tuple(self.nodes[i] for i in np.flatnonzero(chosen))

    def index(self, node: str) -> int:
        if node not in self._index:
            raise ValueError(f"The graph has no node {node!r}: its nodes are {reprlib.repr(list(self.nodes))}.")
        return self._index[node]

    def indices(self, nodes: Nodes) -> list[int]:
        return [self.index(node) for node in ([nodes] if isinstance(nodes, str) else nodes)]

    def edge(self, a: str, b: str) -> str | None:
        """The edge as read from `a` to `b`, such as "<--", or None."""
        i, j = self.index(a), self.index(b)
        return SYMBOLS.get((self.marks[j, i], self.marks[i, j]))

    def parents(self, node: str) -> tuple[str, ...]:
        return self._names(self.arrows[:, self.index(node)])

    def children(self, node: str) -> tuple[str, ...]:
        return self._names(self.arrows[self.index(node)])

    def adjacent(self, node: str) -> tuple[str, ...]:
        return self._names(self.marks[self.index(node)])

    def ancestors(self, node: str) -> tuple[str, ...]:
        """The nodes with a directed path to `node`."""
        return self._names(reachable(self.arrows.T, self.indices(self.parents(node))))

    def descendants(self, node: str) -> tuple[str, ...]:
        return self._names(reachable(self.arrows, self.indices(self.children(node))))

    def skeleton(self) -> "Graph":
        """The graph with all edges undirected."""
        return Graph.from_marks(self.marks != 0, self.nodes)

    def v_structures(self) -> frozenset[tuple[str, str, str]]:
        """Each `(a, c, b)` with a → c ← b, where a and b are not adjacent and a sorts before b."""
        triples = ((self.nodes[a], self.nodes[c], self.nodes[b]) for a, c, b in colliders(self.marks))
        return frozenset((min(a, b), c, max(a, b)) for a, c, b in triples)

    def d_separated(self, first: Nodes, second: Nodes, given: Nodes = ()) -> bool:
        """Whether `given` blocks every path between the two sets. With bidirected edges this is m-separation."""
        a, b, c = (set(self.indices(nodes)) for nodes in (first, second, given))
        for shared in sorted(a & b | a & c | b & c):
            raise ValueError(f"The three sets must be disjoint, but {self.nodes[shared]!r} is in two of them.")
        return not mask_of(b) & self._walks.ends(a, c)

    @functools.cached_property
    def _walks(self) -> OpenWalks:
        self._allow_only({"-->", "<->"}, "Unless it is a CPDAG, a graph that is asked for d-separation")
        return OpenWalks(self.marks)

    def apply_meek_rules(self) -> "Graph":
        """Orients the undirected edges whose other direction would force a cycle or a new v-structure."""
        return Graph.from_marks(from_adjacency(meek_closure(self._adjacency("A graph for Meek's rules"))), self.nodes)

    def _adjacency(self, purpose: str) -> np.ndarray:
        self._allow_only({"-->", "---"}, purpose)
        return self.marks.T == Mark.TAIL

    def marks_in_order(self, nodes: Sequence[str]) -> np.ndarray:
        """The marks, with the nodes in another order."""
        for stranger in sorted(set(nodes) ^ set(self.nodes)):
            raise ValueError(f"The graphs must have the same nodes, but only one of them has {stranger!r}.")
        order = self.indices(nodes)
        return self.marks[np.ix_(order, order)]

    def to_numpy(self) -> np.ndarray:
        """`A[i, j] = 1` for i → j and i o→ j, and both ways where the two ends are alike. `.marks` loses nothing."""
        forward = (self.marks == Mark.ARROW) | ((self.marks != 0) & (self.marks.T != Mark.ARROW))
        return forward.astype(int)

    @classmethod
    def from_numpy(cls, adjacency: Any, nodes: Iterable[str] | None = None) -> Self:
        """The graph with i → j where `adjacency[i, j]` is not zero, and i — j where both are not."""
        if hasattr(adjacency, "loc") and set(adjacency.index) == set(adjacency.columns):
            adjacency = adjacency.loc[adjacency.columns]
        matrix = np.asarray(adjacency, float)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or np.isnan(matrix).any():
            raise ValueError(f"An adjacency matrix is square and has no NaN, but got one of shape {matrix.shape}.")
        default = map(str, getattr(adjacency, "columns", range(len(matrix))))
        return cls.from_marks(from_adjacency(matrix != 0), default if nodes is None else nodes)

    def to_networkx(self) -> Any:
        """A `DiGraph` with the arcs of `to_numpy`. An arc's attribute "kind" is its edge, such as "-->" or "---"."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        arcs = ((self.nodes[i], self.nodes[j]) for i, j in np.argwhere(self.to_numpy()))
        graph.add_edges_from((a, b, {"kind": self.edge(a, b)}) for a, b in arcs)
        return graph

    @classmethod
    def from_networkx(cls, graph: Any) -> Self:
        """Opposite arcs make an undirected edge, unless their attribute "kind" says otherwise."""
        edges = []
        for a, b, kind in graph.edges(data="kind"):
            plain = "---" if graph.has_edge(b, a) else "-->"
            edges.append((str(a), kind if isinstance(kind, str) and kind in ENDS else plain, str(b)))
        return cls(edges, map(str, graph.nodes))

    def to_dot(self) -> str:
        return dot.write_dot(self.nodes, self.edges)

    def to_dagitty(self) -> str:
        return dot.write_dagitty(self.nodes, self.edges)

    @classmethod
    def from_dot(cls, text: str) -> Self:
        """Reads Graphviz text. The attributes `dir`, `arrowhead` and `arrowtail` decide an edge's kind."""
        return cls(*dot.read(text))

    @classmethod
    def from_dagitty(cls, text: str) -> Self:
        """Reads the text of dagitty.net, such as "dag { a -> b <- c }". Roles and positions are dropped."""
        return cls(*dot.read(text))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes Benchpress's adjacency CSV: the names, then a row of 0 and 1 for each cause."""
        adjacency_csv.write(Path(path), self.nodes, self._adjacency("An adjacency CSV, unlike DOT or dagitty text,"))

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> Self:
        """Reads an adjacency CSV in UTF-8. A first column of row names is allowed."""
        return cls.from_numpy(*adjacency_csv.read(Path(path)))

    @functools.cached_property
    def _identity(self) -> tuple[frozenset[Any], ...]:
        ends = ((a, b, *ENDS[symbol]) for a, symbol, b in self.edges)
        return frozenset(self.nodes), frozenset(frozenset({(a, x), (b, y)}) for a, b, x, y in ends)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        shown = [" ".join(edge) for edge in self.edges[:_MOST_SHOWN]] + ["..."] * (len(self.edges) > _MOST_SHOWN)
        return f"{type(self).__name__}({len(self.nodes)} nodes; {', '.join(shown) or 'no edges'})"


def _triple(edge: Sequence[str]) -> tuple[str, str, str]:
    parts = tuple(edge) if isinstance(edge, tuple | list | np.ndarray) else ()
    if len(parts) == 2:
        return parts[0], "-->", parts[1]
    if len(parts) == 3 and parts[1] in ENDS:
        return parts[0], parts[1], parts[2]
    raise ValueError(f"An edge is (cause, effect) or (a, kind, b) with a kind among {', '.join(ENDS)}; got {edge!r}.")
