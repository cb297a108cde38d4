"""What is known about a graph before any data is seen."""

import collections
import dataclasses
import itertools
import reprlib
from collections.abc import Iterable, Sequence

import numpy as np

from jgscm.graph.base import Edge, Nodes
from jgscm.graph.orientation import find_cycle, topological_order
from jgscm.graph.pattern import Pattern, members


@dataclasses.dataclass(frozen=True, init=False)
class Knowledge:
    """Background knowledge, for the `knowledge` of any discovery method. Contradictions are refused at once.

    Args:
        required: Pairs `(cause, effect)` that must be edges.
        forbidden: Pairs `(cause, effect)` that must not be. List both directions to keep two variables apart.
        tiers: Groups of names, earliest first. No edge points into an earlier tier. Other variables are free.

    Example:
        >>> Knowledge(required=[("a", "b")], tiers=[["a"], ["b", "c"]]).over(["a", "b", "c"]).allowed[2]
        array([False,  True, False])
    """

    required: tuple[Edge, ...]
    forbidden: tuple[Edge, ...]
    tiers: tuple[tuple[str, ...], ...]

    def __init__(
        self, required: Iterable[Edge] = (), forbidden: Iterable[Edge] = (), tiers: Iterable[Nodes] = ()
    ) -> None:
        if isinstance(tiers, str | set | frozenset | dict):
            raise ValueError(f"`tiers` is a list of groups of names, earliest first, but got {tiers!r}.")
        groups = tuple(tuple(map(str, [tier] if isinstance(tier, str | int) else tier)) for tier in tiers)
        vars(self).update(required=_edges("required", required), forbidden=_edges("forbidden", forbidden), tiers=groups)
        for name, uses in collections.Counter(name for group in groups for name in dict.fromkeys(group)).items():
            if uses > 1:
                raise ValueError(f"The knowledge is contradictory: {name!r} is in two tiers.")
        for cause, effect in sorted(set(self.required) & set(self.forbidden)):
            raise ValueError(f"The knowledge is contradictory: {cause} -> {effect} is both required and forbidden.")
        names = self._mentioned()
        if cycle := find_cycle(self.over(names).precedes):
            path = " -> ".join(names[node] for node in cycle)
            raise ValueError(f"The knowledge is contradictory: its required edges and tiers make the cycle {path}.")

    def _mentioned(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.required, *self.forbidden, *self.tiers)))

    def over(self, names: Sequence[str]) -> "Rules":
        """The knowledge as matrices over these variables."""
        index = {name: position for position, name in enumerate(names)}
        for stranger in (name for name in self._mentioned() if name not in index):
            raise ValueError(f"The knowledge names {stranger!r}, but the columns are {reprlib.repr(list(names))}.")
        required, forbidden, earlier = np.zeros((3, len(names), len(names)), bool)
        for matrix, edges in ((required, self.required), (forbidden, self.forbidden)):
            for cause, effect in edges:
                matrix[index[cause], index[effect]] = True
        before: list[int] = []
        for tier in self.tiers:
            inside = [index[name] for name in tier]
            earlier[np.ix_(before, inside)] = True
            before += inside
        precedes = required | earlier
        return Rules(~(forbidden | precedes.T | np.eye(len(names), dtype=bool)), required, precedes)


@dataclasses.dataclass(frozen=True, eq=False)
class Rules:
    """Boolean matrices whose entry [i, j] is about i → j.

    Attributes:
        allowed: It may be an edge.
        required: It must be.
        precedes: It is required, or i is in an earlier tier.
    """

    allowed: np.ndarray
    required: np.ndarray
    precedes: np.ndarray

    @classmethod
    def of(cls, knowledge: Knowledge | None, names: Sequence[str]) -> "Rules":
        if not isinstance(knowledge, Knowledge | None):
            raise TypeError(f"`knowledge` must be a jgscm.discovery.Knowledge, but is {knowledge!r}.")
        return (knowledge or Knowledge()).over(names)

    def reordered(self, order: np.ndarray) -> "Rules":
        """The rules with the variable `order[i]` in place i."""
        return Rules(*(matrix[np.ix_(order, order)] for matrix in (self.allowed, self.required, self.precedes)))

    def sort(self, order: np.ndarray) -> np.ndarray:
        """An order like the given one that respects the required edges and the tiers."""
        return order[topological_order(self.precedes[np.ix_(order, order)])] if self.precedes.any() else order

    def orient(self, pattern: Pattern) -> Pattern:
        """Directs, in a class that has a permitted member, all that the rules decide. It works in place."""
        lines = [(a, b) for a, own in enumerate(pattern.lines) for b in members(own) if not self.allowed[b, a]]
        for a, b in lines:
            pattern.orient(a, b)
        return pattern.close() if lines else pattern


def _edges(kind: str, pairs: Iterable[Edge]) -> tuple[Edge, ...]:
    edges = []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"`{kind}` is a list of pairs (cause, effect), but has the item {pair!r}.")
        edges.append((str(pair[0]), str(pair[1])))
    return tuple(sorted(set(edges)))
