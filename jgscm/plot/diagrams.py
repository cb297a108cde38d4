"""Boxes of text in rows, joined by curves. A point or a size is x + iy, in inches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jgscm.graph.marks import Mark
from jgscm.plot.routing import PORT, TIP, packed, parts_of
from jgscm.plot.style import GREY, PLAIN, canvas, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LINKS = 1_000
_LINE, _PAD = 0.16, 0.09
_TEXT_SIZE, _LABEL_SIZE = 9, 7.5  # points
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", **PLAIN}
_TAG = {"boxstyle": "round,pad=0.2", "facecolor": "#fff8dc", "edgecolor": "#c8b878", "linewidth": 0.6}


class Box(NamedTuple):
    lines: Sequence[tuple[str, dict[str, Any]]]
    """Each with the weight or the colour of its font."""
    ink: str | None = None
    fill: str = "#f6f8fa"


class Link(NamedTuple):
    """From a box to one below it, by their positions. The links make no cycle."""

    upper: int
    lower: int
    marks: tuple[Mark, Mark] = (Mark.TAIL, Mark.ARROW)
    ink: str | None = None
    label: str = ""


def diagram(boxes: Sequence[Box], links: Sequence[Link], title: str | None) -> "Figure":
    if len(links) > _MOST_LINKS:
        raise ValueError(f"{len(links):,} edges are more than the {_MOST_LINKS:,} that fit. Export .to_dot().")
    ends = np.array([link[:2] for link in links], int).reshape(-1, 2)
    ports = np.maximum(*(np.bincount(end, minlength=len(boxes)) for end in ends.T))
    sizes = np.array([_size(box, count) for box, count in zip(boxes, ports, strict=True)])
    parts = parts_of(sizes, ends, np.array([text_width(link.label, _LABEL_SIZE) for link in links]))
    corners, size = packed([part.size for part in parts])
    figure, axes = canvas(size.real, size.imag, title)
    for part, corner in zip(parts, corners, strict=True):
        for at, place in part.nodes.items():
            _draw_box(axes, boxes[at], corner + place, sizes[at])
        for at, points in part.curves.items():
            _draw_link(axes, links[at], corner + points)
            if links[at].label:
                axes.text(*_xy(corner + part.labels[at]), links[at].label, size=_LABEL_SIZE, bbox=_TAG, **_CENTRED)
    return figure


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _size(box: Box, ports: int) -> complex:
    widths = [text_width(line, _TEXT_SIZE, font.get("weight", "normal")) for line, font in box.lines]
    return complex(max([PORT * max(ports, 1.5), *widths]) + 2 * _PAD, _LINE * max(len(box.lines), 1) + 2 * _PAD)


def _draw_box(axes: "Axes", box: Box, middle: complex, size: complex) -> None:
    from matplotlib.patches import FancyBboxPatch

    style: dict[str, Any] = {"facecolor": box.fill, "edgecolor": box.ink or GREY, "linewidth": 2.2 if box.ink else 1}
    # Unlike add_patch, add_artist does not work out each curve's extent, which is slow.
    axes.add_artist(FancyBboxPatch(_xy(middle - size / 2), *_xy(size), "round,pad=0,rounding_size=0.08", **style))
    for at, (line, font) in enumerate(box.lines):
        axes.text(
            *_xy(middle + 1j * _LINE * (at - (len(box.lines) - 1) / 2)), line, size=_TEXT_SIZE, **font, **_CENTRED
        )


def _draw_link(axes: "Axes", link: Link, points: np.ndarray) -> None:
    from matplotlib.patches import Circle, PathPatch, Polygon
    from matplotlib.path import Path

    path = Path(np.column_stack([np.real(points), np.imag(points)]), [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)])
    ink = link.ink or GREY
    axes.add_artist(PathPatch(path, fill=False, edgecolor=ink, linewidth=1.6 if link.ink else 1, capstyle="butt"))
    for mark, tip, back in zip(link.marks, points[[0, -1]], (1j, -1j), strict=True):
        if mark == Mark.ARROW:
            corners = tip + TIP * np.array([0, back - 0.35, back + 0.35])
            axes.add_artist(Polygon(list(map(_xy, corners)), color=ink, linewidth=0.5))
        elif mark == Mark.CIRCLE:
            axes.add_artist(Circle(_xy(tip + 0.045 * back), 0.045, facecolor="white", edgecolor=ink, zorder=3))
