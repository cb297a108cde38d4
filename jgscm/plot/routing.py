"""The places of a graph's nodes and the curves of its edges. A point or a size is x + iy, in inches."""

import collections
import itertools
from typing import NamedTuple

import numpy as np

PORT, TIP = 0.13, 0.13
"""The room for an edge on a node's side, and the length of its arrowhead."""
_LEAST_ROW, _GAP, _CORNER = 0.15, 0.45, 0.09


class Part(NamedTuple):
    """A connected part of a graph, from its top left corner."""

    size: complex
    nodes: dict[int, complex]
    curves: dict[int, np.ndarray]
    """By edge, from its upper end: a point, then three more for each cubic Bézier piece."""
    labels: dict[int, complex]


def parts_of(boxes: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> list[Part]:
    """The connected parts, the tallest first, for nodes of the sizes `boxes`. The rest is as for `layers`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, homes = connected_components(coo_array((np.ones(len(edges)), edges.T), shape=(len(boxes),) * 2), False)
    inside = [(np.flatnonzero(homes == at), np.flatnonzero(homes[edges[:, 0]] == at)) for at in range(count)]
    parts = [_part(nodes, own, boxes[nodes], np.searchsorted(nodes, edges[own]), labels[own]) for nodes, own in inside]
    return sorted(parts, key=lambda part: -part.size.imag)


def _part(nodes: np.ndarray, numbers: np.ndarray, boxes: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> Part:
    """Edges cross a row only in their own lanes, and bend only between rows, so none runs through a node."""
    from jgscm.plot.layers import layers

    row, x, width, routes = layers(np.real(boxes), edges, labels)
    heights, shifts = np.full(row.max() + 1, _LEAST_ROW), np.zeros(row.max() + 1)
    np.maximum.at(heights, row[: len(boxes)], np.imag(boxes))
    for upper, lower in (link for route in routes for link in itertools.pairwise(route)):
        shifts[row[lower]] = max(shifts[row[lower]], abs(x[upper] - x[lower]), 1)
    y = np.cumsum(heights + _GAP * shifts**0.6) - heights / 2
    lanes = [x[route] for route in routes]
    for end, neighbour in ((0, 1), (-1, -2)):
        sharing = collections.defaultdict(list)
        for route, lane in sorted(zip(routes, lanes, strict=True), key=lambda pair: x[pair[0][neighbour]]):
            sharing[route[end]].append(lane)
        for node, own in sharing.items():
            step = min((np.real(boxes)[node] - _CORNER) / len(own), 2 * PORT)
            for at, lane in enumerate(own):
                lane[end] += step * (at - (len(own) - 1) / 2)
    curves, sides = {}, ((0, 1), (-1, -1))
    for number, route, lane in zip(numbers.tolist(), routes, lanes, strict=True):
        tops, bottoms = (lane + 1j * (y + side * heights / 2)[row[route]] for side in (-1, 1))
        start, end = (lane[at] + 1j * (y[row[route[at]]] + side * boxes[route[at]].imag / 2) for at, side in sides)
        # Each end is straight, so that its mark stands square on the node.
        bottoms[0], tops[-1] = bottoms[0] + 0.5j * TIP, tops[-1] - 1j * TIP
        stops = np.array([start, *np.column_stack([bottoms[:-1], tops[1:]]).ravel(), end])
        ease = 0.4j * np.diff(stops).imag
        curves[number] = np.append(start, np.column_stack([stops[:-1] + ease, stops[1:] - ease, stops[1:]]))
    places = x + 1j * y[row]
    tags = {number: places[route[-2]] for number, route in zip(numbers.tolist(), routes, strict=True)}
    return Part(width + 1j * (y[-1] + heights[-1] / 2), dict(zip(nodes.tolist(), places, strict=False)), curves, tags)


def packed(sizes: list[complex]) -> tuple[list[complex], complex]:
    """The corners of boxes, the tallest first, on shelves that make a wide rectangle; and its size."""
    limit = max([6, *(size.real for size in sizes), 1.5 * sum(size.real * (size.imag + 0.3) for size in sizes) ** 0.5])
    corners, corner, width, height = [], 0j, 0.0, 0.0
    for size in sizes:
        if corner.real + size.real > limit:
            corner = 1j * (height + 0.3)
        corners.append(corner)
        width, height = max(width, (corner + size).real), max(height, (corner + size).imag)
        corner += size.real
    return corners, complex(width, height)
