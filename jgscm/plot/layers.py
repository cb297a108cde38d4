"""A layered layout of a connected graph without cycles (Sugiyama, Tagawa and Toda). Lengths are in inches."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, linprog
from scipy.sparse import coo_array

_LANE = 0.04  # the width of an edge that passes through a row
_SPACE = 0.12  # between neighbours in a row
_SWEEPS = 6


class Layers(NamedTuple):
    """Rows of items. The first items are the nodes, and each of the others is where an edge passes through a row."""

    row: np.ndarray
    x: np.ndarray
    """The middle of each item. The leftmost one starts at 0."""
    width: float
    routes: list[list[int]]
    """For each edge its items, from the upper node to the lower one."""


def layers(widths: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> Layers:
    """Places nodes of these widths so that each of `edges` leads down.

    `labels` is the width of each edge's label, or 0. A label is the last item before the edge's lower node.
    """
    rows, sizes, routes = _rows(len(widths), edges, np.where(labels > 0, 2, 1)), list(widths + _SPACE), []
    for (upper, lower), label in zip(edges.tolist(), labels, strict=True):
        passed = range(rows[upper] + 1, rows[lower])
        routes.append([upper, *range(len(rows), len(rows) + len(passed)), lower])
        rows += passed
        sizes += [max(_LANE, label * (at == passed[-1])) for at in passed]
    row, room = np.array(rows), np.array(sizes) + _SPACE
    links = np.array([link for route in routes for link in itertools.pairwise(route)], int).reshape(-1, 2)
    order = _order(row, links)
    x = _positions(order, room, links, len(widths))
    x -= (x - room / 2).min()
    return Layers(row, x, (x + room / 2).max(), routes)


def _rows(count: int, edges: np.ndarray, least: np.ndarray) -> list[int]:
    """The rows that make the edges shortest in total. The vertices of this linear program are whole numbers."""
    if not len(edges):
        return [0] * count
    rise = coo_array((np.tile([1, -1], len(edges)), (np.arange(len(edges)).repeat(2), edges.ravel())))
    found = linprog(-rise.sum(0), rise, -least, method="highs-ds").x
    return (found - found.min()).round().astype(int).tolist()


def _order(row: np.ndarray, links: np.ndarray) -> list[np.ndarray]:
    """Each row's items from left to right, with few crossings: each moves to the mean of its neighbours, in sweeps."""
    members = [np.flatnonzero(row == at) for at in range(row.max() + 1)]
    gaps = [links[row[links[:, 0]] == at].T for at in range(row.max())]
    down = [(items, *gap) for items, gap in zip(members[1:], gaps, strict=True)]
    up = [(items, *gap[::-1]) for items, gap in zip(members, gaps, strict=False)][::-1]
    generator, place = np.random.default_rng(0), np.linspace(0, 1, len(row))
    fewest, best = np.inf, place
    for _ in range(np.clip(2_000 // len(row), 1, 12)):  # a small graph can afford several starts
        for sweep in (down, up) * _SWEEPS:
            for items, fixed, moved in sweep:
                # A faint pull to where it is breaks ties, and holds an item with no neighbour on this side.
                pulls = np.bincount(np.searchsorted(items, moved), minlength=len(items)) + 1e-3
                sums = np.bincount(np.searchsorted(items, moved), place[fixed], len(items)) + 1e-3 * place[items]
                place[items[np.argsort(sums / pulls)]] = (np.arange(len(items)) + 0.5) / len(items)
            crossings = sum(((place[a, None] < place[a]) & (place[b, None] > place[b])).sum() for a, b in gaps)
            if crossings < fewest:
                fewest, best = crossings, place.copy()
        if not fewest:
            break
        place = generator.random(len(row))
    return [items[np.argsort(best[items])] for items in members]


def _positions(order: list[np.ndarray], room: np.ndarray, links: np.ndarray, nodes: int) -> np.ndarray:
    """Each item as near its neighbours as the order of its row allows. Long edges pull hardest, to stay straight."""
    x, offsets = np.zeros(len(room)), [np.cumsum(room[items]) - room[items] / 2 for items in order]
    for items, offset in zip(order, offsets, strict=True):
        x[items] = offset - offset.mean()
    both, index = np.concatenate([links, links[:, ::-1]]), np.zeros(len(room), int)
    own = [both[np.isin(both[:, 0], items)].T for items in order]
    for items in order:
        index[items] = np.arange(len(items))
    steps = list(zip(order, offsets, own, strict=True)) if len(links) else []
    for slack in np.geomspace(10, 0.05, 20):  # from least squares to least distances, which align items exactly
        for items, offset, (item, other) in (*steps, *steps[::-1]):
            pull = np.where(np.minimum(item, other) < nodes, 1, 4) / np.hypot(x[item] - x[other], slack)
            weights = np.bincount(index[item], pull)
            wanted = np.bincount(index[item], pull * x[other]) / weights
            x[items] = isotonic_regression(wanted - offset, weights=weights).x + offset
    return x
