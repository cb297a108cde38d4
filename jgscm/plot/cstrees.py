"""Drawing a CStree, as a staged tree and as a labelled DAG."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.plot.graphs import graph
from jgscm.plot.layout import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jgscm.cstree.model import CStree

_MOST_LEAVES = 256
_ROW, _COLUMN, _LINE, _LETTER = 0.24, 1.7, 0.165, 0.066  # inches


def _checked(tree: Any) -> "CStree":
    from jgscm.cstree.model import CStree

    if not isinstance(tree, CStree):
        raise TypeError(f"Expected a CStree, such as the .model of a search, but got a {type(tree).__name__}.")
    return tree


def staged_tree(tree: "CStree", variables: Iterable[str] | None = None, title: str | None = None) -> "Figure":
    """Draws all outcomes as a tree. Nodes of one colour and number share a stage, and a white one is alone in its own.

    Args:
        tree: The model. If it has probabilities, they are written on the branches.
        variables: Draws only these and their parents, which may have 256 joint outcomes. The default is all.
        title: Written above the picture.
    """
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    from jgscm.plot.picture import Picture

    structure = _checked(tree).structure
    asked = tree.variables if variables is None else [variables] if isinstance(variables, str) else variables
    chosen = {other for node in map(structure.index, asked) for other in (node, *structure.parents[node])}
    levels = [node for node in structure.order if node in chosen]
    if not 1 <= (leaves := math.prod(structure.sizes[node] for node in levels) * bool(levels)) <= _MOST_LEAVES:
        raise ValueError(
            f"A staged tree can show from 1 to {_MOST_LEAVES} outcomes, which these {len(levels)} variables exceed. "
            "Name a few as `variables`, or use jgscm.plot.ldag."
        )
    top = 0.5 + 0.35 * bool(title)
    width, height = _COLUMN * len(levels) + 0.6, max(_ROW * leaves, 1.2)
    figure = Picture(figsize=(width, height + top + 0.1))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.3, width - 0.3), ylim=(height + 0.1, -top))
    axes.set_axis_off()
    if title:
        axes.text(width / 2 - 0.3, -0.62, printable(title), ha="center", va="center", fontsize=11, **PLAIN)
    centred: dict[str, Any] = {"ha": "center", "va": "center", **PLAIN}
    codes, used = np.zeros((len(tree.variables), 1), np.int32), 0
    for depth, node in enumerate(levels):
        name, categories, x = structure.names[node], structure.variables[node].categories, _COLUMN * depth
        count, size = codes.shape[1], len(categories)
        here, there = ((np.arange(n) + 0.5) * height / n for n in (count, count * size))
        # A parent that is drawn without its own parents has no stage to show.
        staged = chosen.issuperset(structure.parents[node])
        stages = next(structure.stages([node], codes))[1][0] - structure.starts[node]
        laws = _laws(tree, name) if staged else None
        axes.text(x + _COLUMN / 2, -0.25, printable(name, 20), fontsize=10, weight="bold", **centred)
        bend = x + 0.3 * _COLUMN
        lines = [[(x, here[at // size]), (bend, y), (x + _COLUMN, y)] for at, y in enumerate(there)]
        axes.add_collection(LineCollection(lines, colors="#888888", linewidths=0.9, zorder=1))
        for at, y in enumerate(there):
            share = "" if laws is None else f"  {laws[stages[at // size], at % size]:.2g}"
            text = printable(str(categories[at % size]), 12) + share
            axes.text(bend + 0.03, y - 0.01, text, fontsize=7.5, va="bottom", **PLAIN)
        shared = np.flatnonzero(np.bincount(stages) > 1).tolist() if staged else []
        numbers = {stage: used + at for at, stage in enumerate(shared)}
        inks = [colormaps["Set3"](numbers[stage] % 12) if stage in numbers else "white" for stage in stages]
        axes.scatter(
            [x] * count, here, 190 if staged else 12, inks if staged else "grey", edgecolors="#555555", zorder=2
        )
        for stage, y in zip(stages, here, strict=True):
            if stage in numbers:
                axes.text(x, y + 0.008, str(numbers[stage] + 1), fontsize=7, **centred)
        codes, used = codes.repeat(size, 1), used + len(shared)
        codes[node] = np.tile(np.arange(size), count)
    return figure


def _laws(tree: "CStree", name: str) -> Any:
    """The probabilities by stage, unless the model has none or a batch of them."""
    if (dose := tree.interventions.get(name)) is not None:
        return dose[None] if dose.ndim == 1 else None
    return tree.probabilities[name] if tree.has_parameters else None


def ldag(tree: "CStree", title: str | None = None) -> "Figure":
    """Draws the labelled DAG. The contexts of an edge are those in which it has no effect.

    A few short ones stand on their edges. Otherwise the edges get numbers, and a list at the side has the contexts.
    """
    from matplotlib.patches import FancyArrowPatch

    labelled = _checked(tree).graph
    figure = graph(labelled, title)
    (axes,) = figure.axes
    arrows = [patch for patch in axes.patches if isinstance(patch, FancyArrowPatch)]
    texts = [labelled.label(cause, effect) for cause, _, effect in labelled.edges]
    inline = len(labelled.labels) <= 3 and all(len(text) <= 14 and text.isprintable() for text in texts)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "#fff8dc", "edgecolor": "#c8b878", "linewidth": 0.6}
    taken, notes = np.array([complex(*text.get_position()) for text in axes.texts]), []
    along = np.linspace(0, 1, 41)
    controls = np.reshape([np.asarray(arrow.get_path().vertices)[:3] @ [1, 1j] for arrow in arrows], (-1, 3, 1))
    start, bend, end = controls.swapaxes(0, 1)
    curves = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
    for at, ((cause, _, effect), text) in enumerate(zip(labelled.edges, texts, strict=True)):
        if text:
            # As near the middle as is clear of the nodes, the other labels and the other edges.
            points = curves[at, 8:-8, None]
            room = abs(points - taken).min(1, initial=0.7)
            room += abs(points - np.delete(curves, at, 0).ravel()).min(1, initial=0.25)
            place = points[(room - 0.1 * abs(along[8:-8] - 0.5)).argmax(), 0]
            note = f"{cause} → {effect}: " + " or ".join(text.split("\n"))
            notes.append(f"{len(notes) + 1}  {printable(note, 90)}")
            shown = text if inline else str(len(notes))
            axes.text(place.real, place.imag, shown, ha="center", va="center", fontsize=7.5, bbox=box, **PLAIN)
            taken = np.append(taken, place)
    if not inline:
        _list_beside(figure, ["Edges have no effect when", *notes])
    return figure


def _list_beside(figure: "Figure", lines: list[str]) -> None:
    side = figure.get_figheight()
    rows = int((side - 0.7) / _LINE)
    columns = [lines[start : start + rows] for start in range(0, len(lines), rows)]
    lefts = side + np.cumsum([0, *(0.2 + _LETTER * max(map(len, column)) for column in columns)])
    figure.set_figwidth(lefts[-1])
    figure.axes[0].set_position((0, 0, side / lefts[-1], 1))
    for left, column in zip(lefts, columns, strict=False):
        figure.text(left / lefts[-1], 1 - 0.5 / side, "\n".join(column), va="top", fontsize=8, linespacing=1.4, **PLAIN)
