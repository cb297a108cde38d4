"""A coloured model's likelihood as regressions that share parameters, laid out in flat index arrays."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jgscm.gaussian.coloring import Coloring
from jgscm.gaussian.moments import Design

_MOST_COUPLED = 4_000
_MOST_PAIRS = 50_000_000


class Regressions(NamedTuple):
    """A regression is one variable on its parents, in the settings that share that mechanism.

    The first ones are those of the variables, in order. After them, the target of each soft setting has a regression
    with new colours of its own. A term is one parent in one regression, and a pair is two terms of one regression.

    Weights that meet in a regression must be solved for together. Such sets of like size are padded to one size and
    stacked, in the shape (weight, weight, set) for their normal matrices; all stacks are flattened into one buffer.
    """

    head: Any
    """The variable of each regression."""
    uses: Any
    """1 where a setting counts for a regression."""
    variance: Any
    """The vertex colour of each regression."""
    parent: Any
    term_regression: Any
    term_color: Any
    first: Any
    """The first term of each pair."""
    second: Any
    slot: Any
    """Each pair's place in the buffer of normal matrices."""
    place: Any
    """Each edge colour's place in the buffer of right-hand sides."""
    diagonal: Any
    """Each edge colour's place in the buffer of normal matrices."""
    padding: tuple[Any, ...]
    """For each stack, 1 at the (weight, set) that stand for no colour."""
    color_variance: Any
    """For each edge colour, the vertex colour of one of its heads."""
    group: Any
    """For each vertex colour, the independent part of the likelihood that it belongs to."""


@functools.lru_cache(maxsize=32)
def lay_out(coloring: Coloring, design: Design) -> Regressions:
    size, graph = len(design.names), coloring.graph
    soft = [(s, j) for s, (names, kind) in enumerate(design.settings) if kind == "soft" for j in graph.indices(names)]
    head = np.array([*range(size), *(node for _, node in soft)])
    uses = np.hstack([design.untargeted(), np.eye(len(design.settings))[:, [setting for setting, _ in soft]]])
    variance = np.append(coloring.vertices.color, len(coloring.vertices.classes) + np.arange(len(soft)))

    edge = np.concatenate([coloring.incoming[node] for node in head])
    degrees = np.array([len(coloring.incoming[node]) for node in head])
    if (degrees**2).sum() > _MOST_PAIRS:
        raise ValueError(f"The graph is too dense to fit: its squared in-degrees sum to more than {_MOST_PAIRS:,}.")
    regression, own = np.repeat(np.arange(len(head)), degrees), len(coloring.causes)
    color = np.append(coloring.edges.color[edge[:own]], len(coloring.edges.classes) + np.arange(len(edge) - own))
    colors = color.max(initial=-1) + 1
    first = np.repeat(np.arange(len(edge)), degrees[regression])
    second = (np.cumsum(degrees) - degrees)[regression[first]] + ranks(first)

    coupled = _components(colors, color[first], color[second])
    row, stride, corner, place, padding = _stacks(coupled)
    color_variance = np.zeros(colors, int)
    color_variance[color] = variance[regression]
    found = Regressions(
        head=head,
        uses=uses,
        variance=variance,
        parent=coloring.causes[edge],
        term_regression=regression,
        term_color=color,
        first=first,
        second=second,
        slot=corner[color[first]] + row[color[second]] * stride[color[first]],
        place=place,
        diagonal=corner + row * stride,
        padding=padding,
        color_variance=color_variance,
        group=_components(variance.max() + 1, variance[regression], color_variance[color]),
    )
    return Regressions(*(x if x is padding or x is uses else x.astype(np.int32) for x in found))  # pyright: ignore


def ranks(labels: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same label."""
    order = np.argsort(labels, kind="stable")
    found = np.empty(len(labels), int)
    found[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return found


def _components(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return connected_components(links, directed=False)[1]


def _stacks(coupled: np.ndarray) -> tuple[Any, ...]:
    """For each colour: its row, the step between columns, where its row starts, and its place; then the paddings."""
    sizes, row = np.bincount(coupled), ranks(coupled)
    if sizes.max(initial=0) > _MOST_COUPLED:
        raise ValueError(f"The colouring ties {sizes.max():,} weights together, and the limit is {_MOST_COUPLED:,}.")
    tier = np.ceil(np.log2(np.maximum(sizes, 4)))
    column = ranks(tier)[coupled]
    stride, corner, place = np.zeros((3, len(coupled)), int)
    paddings = []
    for level in np.unique(tier):
        width, count, inside = sizes[tier == level].max(), np.sum(tier == level), tier[coupled] == level
        stride[inside] = count
        corner[inside] = sum(len(x) * x.size for x in paddings) + row[inside] * width * count + column[inside]
        place[inside] = sum(x.size for x in paddings) + row[inside] * count + column[inside]
        paddings.append(np.ones((width, count)))
        paddings[-1][row[inside], column[inside]] = 0
    return row, stride, corner, place, tuple(paddings)
