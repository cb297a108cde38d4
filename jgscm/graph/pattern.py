"""A mutable, partially directed graph whose sets of nodes are the bits of integers, for searches that edit it often."""

from collections.abc import Iterable, Iterator

import numpy as np


def members(mask: int) -> list[int]:
    found = []
    while mask:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found


def mask_of(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in set(map(int, nodes)))


def masks_of(matrix: np.ndarray) -> list[int]:
    """The set in each row of a boolean matrix."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(matrix, axis=1, bitorder="little")]


class Pattern:
    """Each node's parents, children, undirected neighbours (`lines`), and all of these (`adjacent`)."""

    def __init__(self, size: int) -> None:
        self.parents, self.children, self.lines, self.adjacent = ([0] * size for _ in range(4))

    @classmethod
    def of(cls, adjacency: np.ndarray) -> "Pattern":
        """From a boolean matrix in which an undirected edge goes both ways."""
        pattern = cls(0)
        for out, into in zip(masks_of(adjacency), masks_of(np.ascontiguousarray(adjacency.T)), strict=True):
            pattern.parents.append(into & ~out)
            pattern.children.append(out & ~into)
            pattern.lines.append(out & into)
            pattern.adjacent.append(out | into)
        return pattern

    @classmethod
    def from_parents(cls, parents: list[list[int]]) -> "Pattern":
        pattern = cls(len(parents))
        for node, own in enumerate(parents):
            for parent in own:
                pattern.add(parent, node)
        return pattern

    def __len__(self) -> int:
        return len(self.parents)

    def adjacency(self) -> np.ndarray:
        width = (len(self) + 7) // 8
        rows = b"".join((a | b).to_bytes(width, "little") for a, b in zip(self.children, self.lines, strict=True))
        packed = np.frombuffer(rows, np.uint8).reshape(len(self), width)
        return np.unpackbits(packed, axis=1, count=len(self), bitorder="little").view(bool)

    def copy(self) -> "Pattern":
        other = Pattern(0)
        vars(other).update({name: list(sets) for name, sets in vars(self).items()})
        return other

    def add(self, a: int, b: int) -> None:
        """Joins two nodes that are not adjacent by a → b."""
        self.parents[b] |= 1 << a
        self.adjacent[b] |= 1 << a
        self.children[a] |= 1 << b
        self.adjacent[a] |= 1 << b

    def remove(self, a: int, b: int) -> None:
        for sets in (self.parents, self.children, self.lines, self.adjacent):
            sets[a] &= ~(1 << b)
            sets[b] &= ~(1 << a)

    def orient(self, a: int, b: int) -> None:
        """Turns a — b into a → b."""
        self.lines[a] ^= 1 << b
        self.lines[b] ^= 1 << a
        self.parents[b] |= 1 << a
        self.children[a] |= 1 << b

    def is_clique(self, nodes: int) -> bool:
        return all(nodes & ~self.adjacent[node] == 1 << node for node in members(nodes))

    def cliques(self, nodes: int) -> Iterator[int]:
        """The cliques among `nodes`, by size, starting with the empty one."""
        queue = [(0, nodes)]
        for clique, rest in queue:
            yield clique
            for node in members(rest):
                rest ^= 1 << node
                queue.append((clique | 1 << node, rest & self.adjacent[node]))

    def reach(self, starts: int, blocked: int = 0, *, lines: bool = False) -> int:
        """The nodes on directed paths from `starts` that avoid `blocked`. With `lines`, on semi-directed ones."""
        seen = front = starts & ~blocked
        while front:
            step = 0
            while front:
                front ^= 1 << (node := front.bit_length() - 1)
                step |= self.children[node] | self.lines[node] if lines else self.children[node]
            front = step & ~seen & ~blocked
            seen |= front
        return seen

    def close(self, *, guarded: bool = False) -> "Pattern":
        """Applies Meek's four rules in place. `guarded` makes no cycle even if the graph has no extension."""
        pending = mask_of(node for node, lines in enumerate(self.lines) if lines)
        while pending:
            a = (pending & -pending).bit_length() - 1
            pending ^= 1 << a
            for b in members(self.lines[a]):
                if self._is_forced(a, b) and not (guarded and self.reach(1 << b) >> a & 1):
                    self.orient(a, b)
                    pending |= self.adjacent[a] | self.adjacent[b]
        return self

    def _is_forced(self, a: int, b: int) -> bool:
        apart = ~self.adjacent[b]
        if self.parents[a] & apart or self.children[a] & self.parents[b]:  # rules 1 and 2
            return True
        if not (shared := self.parents[b] & self.adjacent[a]):
            return False
        if not self.is_clique(shared & self.lines[a]):  # rule 3
            return True
        return any(self.parents[c] & self.lines[a] & apart for c in members(shared))  # rule 4

    def essential(self, targets: Iterable[int] = ()) -> "Pattern":
        """For a DAG, the directions shared by all that are equivalent to it under interventions on these sets."""
        result, targets = self.copy(), list(targets)
        for node, parents in enumerate(self.parents):
            free = parents
            for target in targets:
                free &= target if target >> node & 1 else ~target
            for parent in members(free):
                if parents & ~self.adjacent[parent] == 1 << parent:  # in no v-structure
                    result.parents[node] ^= 1 << parent
                    result.children[parent] ^= 1 << node
                    result.lines[node] |= 1 << parent
                    result.lines[parent] |= 1 << node
        return result.close()

    def extension(self) -> "Pattern | None":
        """A DAG with the same skeleton, arrows and v-structures, if there is one (Dor and Tarsi)."""
        dag = self.copy()
        left = pending = (1 << len(self)) - 1
        while pending:
            node = pending.bit_length() - 1
            pending ^= 1 << node
            if self.children[node] & left:
                continue
            around, lines = self.adjacent[node] & left, members(dag.lines[node])
            if all(around & ~self.adjacent[other] == 1 << other for other in lines):
                for other in lines:
                    dag.orient(other, node)
                left ^= 1 << node
                pending |= around
        return None if left else dag
