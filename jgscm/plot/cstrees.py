"""Drawing a CStree, as a staged tree and as a labelled DAG."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.plot.graphs import draw
from jgscm.plot.style import GREY, PLAIN, canvas, text_width
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jgscm.cstree.model import CStree

_MOST_LEAVES = 256
_LONGEST_LABEL, _LEAST_LINES = 16, 30
_ROW, _COLUMN, _LINE, _HEADING, _NODE = 0.24, 1.7, 0.15, 0.35, 0.1  # inches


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

    structure = _checked(tree).structure
    asked = tree.variables if variables is None else [variables] if isinstance(variables, str) else variables
    chosen = {other for node in map(structure.index, asked) for other in (node, *structure.parents[node])}
    levels = [node for node in structure.order if node in chosen]
    if not 1 <= (leaves := math.prod(structure.sizes[node] for node in levels) * bool(levels)) <= _MOST_LEAVES:
        raise ValueError(
            f"A staged tree can show from 1 to {_MOST_LEAVES} outcomes, which these {len(levels)} variables exceed. "
            "Name a few as `variables`, or use jgscm.plot.ldag."
        )
    height = max(_ROW * leaves, 1.2)
    figure, axes = canvas(_COLUMN * len(levels) + _NODE, _HEADING + height, title)
    centred: dict[str, Any] = {"ha": "center", "va": "center", **PLAIN}
    codes, used = np.zeros((len(tree.variables), 1), np.int32), 0
    for depth, node in enumerate(levels):
        name, categories, x = structure.names[node], structure.variables[node].categories, _NODE + _COLUMN * depth
        count, size = codes.shape[1], len(categories)
        here, there = (_HEADING + (np.arange(n) + 0.5) * height / n for n in (count, count * size))
        # A parent that is drawn without its own parents has no stage to show.
        staged = chosen.issuperset(structure.parents[node])
        stages = next(structure.stages([node], codes))[1][0] - structure.starts[node]
        laws = _laws(tree, name) if staged else None
        axes.text(x + _COLUMN / 2, 0.1, printable(name, 20), fontsize=10, weight="bold", **centred)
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
        axes.scatter([x] * count, here, 190 if staged else 12, inks if staged else "grey", edgecolors=GREY, zorder=2)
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

    Short ones stand on their edges. Otherwise the edges get numbers, and a list at the side has the contexts.
    """
    labelled = _checked(tree).graph
    labels = {edge: labelled.label(*edge).replace("\n", " or ") for edge in labelled.labels}
    if all(len(label) <= _LONGEST_LABEL for label in labels.values()):
        return draw(labelled, title, {}, {edge: printable(label) for edge, label in labels.items()})
    numbers = {edge: str(number) for number, edge in enumerate(labels, 1)}
    figure = draw(labelled, title, {}, numbers)
    notes = [printable(f"{numbers[edge]}  {' → '.join(edge)}: {label}", 90) for edge, label in labels.items()]
    _list_beside(figure, ["Edges have no effect when", *notes])
    return figure


def _list_beside(figure: "Figure", lines: list[str]) -> None:
    width, drawn = figure.get_size_inches()
    height = max(drawn, _LINE * (min(len(lines), _LEAST_LINES) + 2))
    rows = round(height / _LINE) - 2
    columns = [lines[start : start + rows] for start in range(0, len(lines), rows)]
    lefts = width + np.cumsum([0, *(0.3 + max(text_width(line, 8) for line in column) for column in columns)])
    figure.set_size_inches(lefts[-1], height)
    figure.axes[0].set_position((0, 1 - drawn / height, width / lefts[-1], drawn / height))
    for left, column in zip(lefts, columns, strict=False):
        figure.text(left / lefts[-1], 1 - _LINE / height, "\n".join(column), va="top", fontsize=8, **PLAIN)
