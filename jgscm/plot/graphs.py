"""Drawing a graph, or a coloured DAG."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jgscm.graph.base import Edge, Graph
from jgscm.graph.dag import CPDAG
from jgscm.graph.marks import ENDS
from jgscm.plot.diagrams import Box, Link, diagram
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NODES = 200


def graph(subject: Any, title: str | None = None) -> "Figure":
    """Draws the nodes in rows, with causes above their effects. Edges or nodes that share a colour are drawn in it.

    Args:
        subject: A `Graph` or a `ColoredDAG`, of up to 200 nodes and 1,000 edges.
        title: Written above the picture.
    """
    coloring = getattr(subject, "coloring", None)
    shown = coloring.graph if coloring else subject
    if not isinstance(shown, Graph):
        raise TypeError(f"Expected a graph or a ColoredDAG, but got a {type(subject).__name__}.")
    return draw(shown, title, coloring.inks() if coloring else {}, {})


def draw(shown: Graph, title: str | None, inks: Mapping[Any, str], labels: Mapping[Edge, str]) -> "Figure":
    """`inks` are by name and by edge. Each of `labels` is one line, and gets room of its own on its edge."""
    if not 1 <= len(shown.nodes) <= _MOST_NODES:
        raise ValueError(f"From 1 to {_MOST_NODES} nodes fit, but there are {len(shown.nodes):,}. Export .to_dot().")
    nodes = [
        Box([(line, {}) for line in textwrap.wrap(printable(name, 48), 16)], inks.get(name)) for name in shown.nodes
    ]
    rank, links = _ranks(shown), []
    for a, symbol, b in shown.edges:
        ends = sorted(zip(shown.indices([a, b]), ENDS[symbol], strict=True), key=lambda end: rank[end[0]])
        (upper, top), (lower, bottom) = ends
        links.append(Link(upper, lower, (top, bottom), inks.get((a, b)), labels.get((a, b), "")))
    return diagram(nodes, links, title)


def _ranks(shown: Graph) -> dict[int, int]:
    """Each node's place in an order against which only edges on a cycle point."""
    import networkx as nx

    arcs = (shown.member() if isinstance(shown, CPDAG) else shown).to_numpy()
    cycles = nx.condensation(nx.from_numpy_array(arcs > arcs.T, create_using=nx.DiGraph))
    order = [node for at in nx.topological_sort(cycles) for node in sorted(cycles.nodes[at]["members"])]
    return {node: rank for rank, node in enumerate(order)}
