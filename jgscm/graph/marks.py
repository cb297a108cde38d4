"""Edges as a matrix of end marks: `marks[i, j]` is the mark at j's end of the edge between i and j."""

import enum
from collections.abc import Iterable, Iterator

import numpy as np

from jgscm.graph.pattern import masks_of, members


class Mark(enum.IntEnum):
    NONE = 0
    TAIL = 1
    ARROW = 2
    CIRCLE = 3


_FIRST = {"-": Mark.TAIL, "<": Mark.ARROW, "o": Mark.CIRCLE}
_SECOND = {"-": Mark.TAIL, ">": Mark.ARROW, "o": Mark.CIRCLE}
ENDS = {f"{a}-{b}": (first, second) for a, first in _FIRST.items() for b, second in _SECOND.items()}
"""The marks at the two ends of each kind of edge, such as "-->" and "o->"."""
SYMBOLS = {ends: symbol for symbol, ends in ENDS.items()}


def from_adjacency(adjacency: np.ndarray) -> np.ndarray:
    """Marks from a boolean matrix in which an undirected edge goes both ways."""
    return (adjacency | adjacency.T).astype(np.int8) + (adjacency & ~adjacency.T)


def with_ends(marks: np.ndarray, first: Mark, second: Mark) -> np.ndarray:
    """Whether i and j are joined by an edge with `first` at i and `second` at j."""
    return (marks == first).T & (marks == second)


def colliders(marks: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each (a, c, b) with arrowheads from a and b at c, where a < b are not adjacent."""
    for c, heads in enumerate(marks.T == Mark.ARROW):
        sources = np.flatnonzero(heads)
        for a, b in sources[np.argwhere(np.triu(marks[np.ix_(sources, sources)] == 0, 1))].tolist():
            yield a, c, b


def reachable(adjacency: np.ndarray, starts: Iterable[int]) -> np.ndarray:
    """Whether each node is one of `starts` or lies on a path from one."""
    seen = np.zeros(len(adjacency), bool)
    front = np.fromiter(starts, int)
    while front.size:
        seen[front] = True
        front = np.flatnonzero(adjacency[front].any(0) & ~seen)
    return seen


class OpenWalks:
    """Walks whose colliders are all given, and whose other inner nodes are not. Sets of nodes are bit masks."""

    def __init__(self, marks: np.ndarray) -> None:
        heads = marks == Mark.ARROW
        self._around, self._pointed_at, self._pointing_in = map(masks_of, (marks != 0, heads, heads.T.copy()))

    def ends(self, starts: Iterable[int], given: Iterable[int]) -> int:
        given, stack = set(given), [(start, self._around[start]) for start in starts]
        by_head = by_tail = 0
        while stack:
            node, onward = stack.pop()
            heads, tails = onward & self._pointed_at[node] & ~by_head, onward & ~self._pointed_at[node] & ~by_tail
            by_head, by_tail = by_head | heads, by_tail | tails
            for other in members(heads):
                colliding = self._pointing_in[other]
                stack.append((other, colliding if other in given else self._around[other] & ~colliding))
            stack += [(other, self._around[other]) for other in members(tails) if other not in given]
        return by_head | by_tail
