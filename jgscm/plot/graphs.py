"""Drawing a graph, or a coloured DAG."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.graph.base import Graph
from jgscm.graph.marks import ENDS, Mark
from jgscm.graph.orientation import topological_order
from jgscm.plot.layout import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NODES = 200
_GREY = "#555555"
_RADIUS = 0.42  # of a node, in inches


def graph(subject: Any, title: str | None = None) -> "Figure":
    """Draws the nodes clockwise on a circle, causes first. Edges or nodes that share a colour are drawn in it.

    Args:
        subject: A `Graph` or a `ColoredDAG`, of up to 200 nodes.
        title: Written above the picture.
    """
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle, FancyArrowPatch
    from matplotlib.path import Path

    coloring = getattr(subject, "coloring", None)
    shown = coloring.graph if coloring else subject
    if not isinstance(shown, Graph):
        raise TypeError(f"Expected a graph or a ColoredDAG, but got a {type(subject).__name__}.")
    if len(shown.nodes) > _MOST_NODES:
        raise ValueError(f"{len(shown.nodes):,} nodes are more than the {_MOST_NODES} that fit. Export .to_dot().")
    inks = coloring.edges.inks() | coloring.vertices.inks() if coloring else {}

    order = dict.fromkeys([*topological_order(shown.arrows), *range(len(shown.nodes))])
    ring = max(1.2, 3.6 * _RADIUS * len(order) / (2 * np.pi))
    places = {shown.nodes[i]: ring * 1j * np.exp(-2j * np.pi * k / len(order)) for k, i in enumerate(order)}
    reach = ring + 2 * _RADIUS
    figure = Figure(figsize=(2 * reach, 2 * reach), dpi=min(100, 2000 / reach))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
    if title:
        figure.suptitle(title, y=0.995, **PLAIN)
    for name, place in places.items():
        center = place.real, place.imag
        axes.add_patch(Circle(center, _RADIUS, facecolor="white", edgecolor=inks.get(name, _GREY), linewidth=1.5))
        axes.text(*center, textwrap.fill(printable(name, 40), 11), ha="center", va="center", fontsize=9, **PLAIN)
    for a, symbol, b in shown.edges:
        # Bent towards the centre, an edge clears the nodes that lie between its ends.
        neighbours = abs(places[a] - places[b]) < 1.01 * 2 * ring * np.sin(np.pi / len(order))
        bend = (places[a] + places[b]) / 2 * (1 if neighbours else 1 - _RADIUS / ring)
        points = [place + _RADIUS * (bend - place) / abs(bend - place) for place in (places[a], places[b])]
        ends = [(point.real, point.imag) for point in points]
        path = Path([ends[0], (bend.real, bend.imag), ends[1]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        first, second = ENDS[symbol]
        style = "<|" * (first == Mark.ARROW) + "-" + "|>" * (second == Mark.ARROW)
        ink = inks.get((a, b), _GREY)
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle=style, mutation_scale=14, color=ink, linewidth=1.3))
        for end in (end for end, mark in zip(ends, (first, second), strict=True) if mark == Mark.CIRCLE):
            axes.add_patch(Circle(end, 0.05, facecolor="white", edgecolor=ink, zorder=3))
    return figure
