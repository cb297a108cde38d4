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
    from matplotlib.patches import Circle, FancyArrowPatch
    from matplotlib.path import Path

    from jgscm.plot.picture import Picture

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
    figure = Picture(figsize=(2 * reach, 2 * reach), dpi=min(100, 2000 / reach))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
    if title:
        figure.suptitle(title, y=0.995, **PLAIN)
    for name, place in places.items():
        center = place.real, place.imag
        axes.add_patch(Circle(center, _RADIUS, facecolor="white", edgecolor=inks.get(name, _GREY), linewidth=1.5))
        lines = textwrap.wrap(printable(name, 40), 14) or [""]
        size = min(9, 84 / np.hypot(max(1, *map(len, lines)), 1.8 * len(lines)))  # its diagonal fits in the circle
        axes.text(*center, "\n".join(lines), ha="center", va="center", fontsize=size, **PLAIN)
    centres = np.array(list(places.values()))
    for a, symbol, b in shown.edges:
        start, bend, end = _curve(places[a], places[b], centres)
        ends = [(point.real, point.imag) for point in (start, end)]
        path = Path([ends[0], (bend.real, bend.imag), ends[1]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        first, second = ENDS[symbol]
        style = "<|" * (first == Mark.ARROW) + "-" + "|>" * (second == Mark.ARROW)
        ink = inks.get((a, b), _GREY)
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle=style, mutation_scale=14, color=ink, linewidth=1.3))
        for tip in (tip for tip, mark in zip(ends, (first, second), strict=True) if mark == Mark.CIRCLE):
            axes.add_patch(Circle(tip, 0.05, facecolor="white", edgecolor=ink, zorder=3))
    return figure


def _curve(a: complex, b: complex, centres: np.ndarray) -> tuple[complex, complex, complex]:
    """The control points of an edge, bent towards the ring's centre just so far that it clears the other nodes."""
    others = centres[(centres != a) & (centres != b)]
    along = np.linspace(0, 1, int(3 * abs(a - b) / _RADIUS))[:, None]
    pull = 0.0
    while True:
        bend = (a + b) / 2 * (1 - pull / abs(a))
        start, end = (place + _RADIUS * (bend - place) / abs(bend - place) for place in (a, b))
        points = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        if pull >= abs(a) or (abs(points - others) > 1.35 * _RADIUS).all():
            return start, bend, end
        pull = 1.5 * pull + _RADIUS
