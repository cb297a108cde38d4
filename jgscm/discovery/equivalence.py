"""Greedy search over equivalence classes, with or without interventions.

Every move picks a member of the class by making a clique of y's undirected neighbours its parents, then inserts,
deletes or turns an edge into y (Chickering; Hauser and Bühlmann).
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern, mask_of, members

INSERT, DELETE, TURN = "inserting", "deleting", "turning"
TOGGLE = "inserting and deleting"
"""The phase in which insertions and deletions compete."""
MOST_CLIQUES = 1024
_MOST_REMEMBERED = 2**24


class _Move(NamedTuple):
    loss: int
    """The gain, negated and in units of the tolerance, so that rounding does not choose among equal moves."""
    y_name: str
    x_name: str
    x: int
    y: int
    clique: int
    kind: str


class ClassSearch:
    """Improves the class of `dag` in place. Of a variable's cliques it tries the `most_cliques` smallest."""

    def __init__(
        self,
        score: LocalScore,
        rules: Rules,
        dag: Pattern,
        report: Callable[[str], None],
        most_cliques: int = MOST_CLIQUES,
    ) -> None:
        self._score, self._rules, self._report, self._most_cliques = score, rules, report, most_cliques
        self._targets = list(map(mask_of, score.design.orienting_sets()))
        self._toggled: dict[tuple[int, int], np.ndarray] = {}
        self._moves: dict[tuple[str, int], tuple[tuple[int, ...], list[_Move]]] = {}
        self._visited: set[int] = set()
        self._enter(dag)

    def _enter(self, dag: Pattern) -> bool:
        """Goes to the class of `dag`, unless it has been there: only rounding could lead back."""
        graph = self._rules.orient(dag.essential(self._targets))
        if (key := hash((*graph.parents, *graph.lines))) in self._visited:
            return False
        self._visited.add(key)
        self.dag, self._graph = dag, graph
        self._reach = functools.cache(functools.partial(graph.reach, lines=True))
        return True

    def phase(self, kind: str) -> bool:
        """Takes the best valid move of one kind while it gains. Returns whether there was one."""
        kinds = (INSERT, DELETE) if kind == TOGGLE else (kind,)
        for count in itertools.count():
            self._report(f"{kind} edges, {count} so far")
            ranked = heapq.merge(*filter(None, (self._ranked(k, y) for k in kinds for y in range(len(self._graph)))))
            if not any(map(self._take, ranked)):
                return count > 0
        raise AssertionError

    def _toggles(self, node: int, parents: int) -> np.ndarray:
        if (node, parents) not in self._toggled:
            if len(self._toggled) * len(self._graph) > _MOST_REMEMBERED:
                self._toggled.clear()
            self._toggled[node, parents] = self._score.toggles(node, members(parents))
        return self._toggled[node, parents]

    def _ranked(self, kind: str, y: int) -> list[_Move]:
        """The moves into y that gain, best first. They are kept while y's surroundings stay the same."""
        graph = self._graph
        lines = graph.lines[y]
        key = graph.parents[y], graph.adjacent[y], lines, *(graph.adjacent[x] for x in members(lines))
        if kind == TURN:
            key += tuple(graph.parents[x] for x in members(graph.children[y] | lines))
        if (known := self._moves.get((kind, y))) is None or known[0] != key:
            names, tolerance = self._score.names, self._score.tolerance
            moves = [
                _Move(-round(gain / tolerance), names[y], names[x], x, y, clique, kind)
                for clique in itertools.islice(graph.cliques(lines), self._most_cliques)
                for x, gain in self._gains(kind, y, clique)
                if gain > tolerance
            ]
            known = self._moves[kind, y] = key, sorted(moves)
        return known[1]

    def _gains(self, kind: str, y: int, clique: int) -> Iterator[tuple[int, float]]:
        graph, rules = self._graph, self._rules
        gains, outside = self._toggles(y, graph.parents[y] | clique), graph.lines[y] & ~clique
        if kind == DELETE:
            yield from ((x, gains[x]) for x in members(graph.parents[y] | clique) if not rules.required[x, y])
        elif kind == INSERT:
            for x in np.flatnonzero((gains > 0) & rules.allowed[:, y]).tolist():
                if not graph.adjacent[x] & (outside | 1 << y):
                    yield x, gains[x]
        else:
            for x in members(graph.children[y] | outside):
                if rules.allowed[x, y] and (outside >> x & 1 or not graph.adjacent[x] & outside):
                    yield x, gains[x] + self._toggles(x, graph.parents[x] | graph.lines[x] & clique | 1 << y)[y]

    def _take(self, move: _Move) -> bool:
        """Makes the move if it is valid."""
        *_, x, y, clique, kind = move
        graph = self._graph
        # Most paths that forbid an insertion leave y by a directed edge, and so forbid it for every clique.
        if kind == INSERT and any(self._reach(1 << y, blocked) >> x & 1 for blocked in (graph.lines[y], clique)):
            return False
        chosen = graph.copy()
        for node, parents in [(y, clique), (x, clique)][: 1 + (kind == TURN)]:
            for other in members(chosen.lines[node]):
                chosen.orient(*((other, node) if parents >> other & 1 else (node, other)))
        if (dag := chosen.extension()) is None:
            return False
        dag.remove(x, y)
        if kind == TURN and dag.reach(1 << y) >> x & 1:
            return False
        if kind != DELETE:
            dag.add(x, y)
        return self._enter(dag)


def polished(score: LocalScore, rules: Rules, dag: Pattern, report: Callable[[str], None]) -> Pattern:
    """Deletes and turns edges. Deleting takes any DAG that fits a faithful observational law to its true class."""
    search = ClassSearch(score, rules, dag, report, most_cliques=128)
    while sum(map(search.phase, (DELETE, TURN))):
        pass
    return search.dag
