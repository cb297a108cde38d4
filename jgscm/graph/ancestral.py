"""Orienting a partial ancestral graph by Zhang's rules, for hidden variables but no selection bias.

A graph here is a matrix of marks: `marks[i, j]` is the mark at j's end of the edge between i and j.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jgscm.graph.marks import Mark, reachable
from jgscm.graph.pattern import masks_of, members

Separator = Callable[[int, int], list[int] | None]
"""The set that separates two nodes, if one is known."""

TAIL, ARROW, CIRCLE = int(Mark.TAIL), int(Mark.ARROW), int(Mark.CIRCLE)


def possible_separators(marks: np.ndarray) -> np.ndarray:
    """Possible-D-Sep: row a has the ends of the walks from a on which each triple is a collider or a triangle."""
    around, heads = masks_of(marks != 0), masks_of(np.ascontiguousarray(marks.T == ARROW))
    found = np.zeros(marks.shape, bool)
    for start in range(len(marks)):
        stack = [(start, other) for other in members(around[start])]
        untaken, reached = [own & ~(1 << start) for own in around], around[start]
        while stack:
            a, b = stack.pop()
            if onward := untaken[b] & (around[a] | heads[b] & ~(1 << a) if heads[b] >> a & 1 else around[a]):
                untaken[b] ^= onward
                reached |= onward
                stack += [(b, c) for c in members(onward)]
        found[start, members(reached)] = True
    return found


class Orienter:
    """Replaces circles in `marks`, in place. It makes no directed cycle and no edge that is not `allowed`."""

    def __init__(self, marks: np.ndarray, allowed: np.ndarray, separator: Separator) -> None:
        self.marks, self._allowed, self._separator = marks, allowed, separator
        self._around = [np.flatnonzero(row).tolist() for row in marks]

    def head(self, a: int, b: int) -> None:
        """Puts an arrowhead at b."""
        if self.marks[a, b] == CIRCLE:
            self.marks[a, b] = ARROW

    def direct(self, a: int, b: int) -> None:
        """Makes a → b. If only the tail is impossible, the arrowhead stays."""
        marks = self.marks
        self.head(a, b)
        if marks[a, b] == ARROW and marks[b, a] == CIRCLE and self._allowed[a, b]:
            marks[b, a] = CIRCLE if reachable(marks.T == TAIL, [b])[a] else TAIL

    def close(self) -> None:
        """Applies the rules R1–R4 and R8–R10, the cheap ones first, until none changes a mark."""
        while any(map(self._changes, (self._triples, self._discriminating_paths, self._tails))):
            pass

    def _changes(self, rule: Callable[[int, int], None]) -> bool:
        before = self.marks.copy()
        for b, c in np.argwhere(before.T == CIRCLE).tolist():
            if self.marks[c, b] == CIRCLE:
                rule(b, c)
        return not np.array_equal(before, self.marks)

    def _passes(self, a: int, b: int, c: int) -> bool:
        """Whether the triple is unshielded and known to be no collider."""
        return a != c and not self.marks[a, c] and b in (self._separator(a, c) or ())

    def _is_arrow(self, a: int, b: int) -> bool:
        return self.marks[a, b] == ARROW and self.marks[b, a] == TAIL

    # Each rule looks at the circle at b on the edge between b and c.

    def _triples(self, b: int, c: int) -> None:
        marks = self.marks
        into = [a for a in self._around[b] if marks[a, b] == ARROW]
        if any(self._passes(a, b, c) for a in into):  # R1
            self.direct(b, c)
        if any(marks[c, a] == ARROW and TAIL in (marks[a, c], marks[b, a]) for a in into):  # R2
            self.head(c, b)
        if any(self._passes(a, c, d) for a, d in itertools.combinations((a for a in into if marks[a, c]), 2)):  # R3
            self.head(c, b)

    def _discriminating_paths(self, b: int, c: int) -> None:  # R4
        marks = self.marks
        for a in self._around[b]:
            queue = [a] if marks[b, a] == ARROW and self._is_arrow(a, c) else []
            for node in queue:
                for before in (other for other in self._around[node] if marks[other, node] == ARROW):
                    if before in (b, c) or before in queue:
                        continue
                    if not marks[before, c] and (given := self._separator(before, c)) is not None:
                        if b in given:
                            return self.direct(b, c)
                        for ends in ((a, b), (c, b), (b, c)):
                            self.head(*ends)
                        return None
                    if marks[node, before] == ARROW and self._is_arrow(before, c):
                        queue.append(before)
        return None

    def _tails(self, a: int, c: int) -> None:
        if self.marks[a, c] != ARROW:
            return
        parents = {b for b in self._around[c] if self._is_arrow(b, c)}
        if any(self._is_arrow(a, b) for b in parents):  # R8
            return self.direct(a, c)
        reached = {b: set(self._onward(a, b)) for b in self._around[a] if b != c and self.marks[b, a] != ARROW}
        if any(c in ends and self._passes(c, a, b) for b, ends in reached.items()):  # R9
            return self.direct(a, c)
        for (first, one), (second, two) in itertools.combinations(reached.items(), 2):  # R10
            if one & parents and two & parents and len((one | two) & parents) > 1 and self._passes(first, a, second):
                return self.direct(a, c)

    def _onward(self, start: int, first: int) -> Iterator[int]:
        """The nodes on uncovered walks that begin with this edge and could be directed away from `start`."""
        stack = [(start, first)]
        seen = set(stack)
        while stack:
            a, b = stack.pop()
            yield b
            for c in self._around[b]:
                if c != start and self.marks[c, b] != ARROW and (b, c) not in seen and self._passes(a, b, c):
                    seen.add((b, c))
                    stack.append((b, c))
