"""The best orientation of a forest: by dynamic programming, and as a linear program over its imset polytope."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Choices(NamedTuple):
    """One node's possible parent sets.

    Attributes:
        inward: For each set, whether each of `neighbours` is in it.
        marked: Whether the node is a target or under a rule. Otherwise all sets of up to one parent are present, and
            turning an edge between two such nodes changes the score only by way of v-structures.
    """

    neighbours: list[int]
    inward: np.ndarray
    scores: np.ndarray
    marked: bool

    def parents(self, choice: int) -> list[int]:
        return [other for other, inside in zip(self.neighbours, self.inward[choice], strict=True) if inside]

    def has(self, other: int) -> np.ndarray:
        return self.inward[:, self.neighbours.index(other)]


def _rooted(nodes: Sequence[Choices]) -> list[tuple[int, int | None]]:
    """Each node with its neighbour on the way to a root, roots first."""
    found: list[tuple[int, int | None]] = []
    seen: set[int] = set()
    for root in (node for node in range(len(nodes)) if node not in seen):
        tree: list[tuple[int, int | None]] = [(root, None)]
        for node, above in tree:
            seen.add(node)
            tree += [(other, node) for other in nodes[node].neighbours if other != above]
        found += tree
    return found


def by_dynamic_program(nodes: Sequence[Choices]) -> list[list[int]]:
    """From the leaves up, the best score of each subtree for both directions of the edge above it."""
    totals, rooted = [own.scores.copy() for own in nodes], _rooted(nodes)
    for node, above in reversed(rooted):
        if above is not None:
            down, up = (
                totals[node][side].max(initial=-np.inf) for side in (nodes[node].has(above), ~nodes[node].has(above))
            )
            totals[above] += np.where(nodes[above].has(node), up, down)
    parents: list[list[int]] = [[] for _ in nodes]
    for node, above in rooted:
        fits = True if above is None else nodes[node].has(above) != (node in parents[above])
        parents[node] = nodes[node].parents(int(np.where(fits, totals[node], -np.inf).argmax()))
    return parents


def by_linear_program(nodes: Sequence[Choices]) -> list[list[int]]:
    """The program of Hollering, Johnson and Solus, whose optimal vertex is an imset.

    Its variables y(c, L), for |L| ≥ 2, are the Möbius inverse of the imset's coordinates x(c ∪ L), and say that c has
    the parents L. So the star inequalities are y ≥ 0. A marked node is treated as if two experiments pointed at it,
    which gives it a variable for every L. The forked-tree inequalities are too many to list, and are added if violated.
    """
    from scipy import optimize, sparse

    shown = [_shown(nodes, node) for node in range(len(nodes))]
    starts = np.cumsum([0, *(len(own.scores) for own in shown)])
    if not starts[-1]:
        return _completed(shown, {})

    def row(parts: dict[int, np.ndarray]) -> sparse.csr_array:
        columns = np.concatenate([np.arange(starts[node], starts[node + 1]) for node in parts])
        entries = np.concatenate(list(parts.values())).astype(float)
        return sparse.csr_array((entries, columns, [0, len(columns)]), shape=(1, starts[-1]))

    def forked(inside: set[int]) -> sparse.csr_array:
        return row({c: 1 - shown[c].inward[:, [n in inside for n in shown[c].neighbours]].sum(1) for c in inside})

    singles = [forked({node}) for node in range(len(nodes))]
    bidirected = [row({u: shown[u].has(v), v: shown[v].has(u)}) for u, v in _rooted(nodes) if v is not None]
    rows, costs = singles + bidirected, -np.concatenate([own.scores for own in shown])
    exactly = [single for single, own in zip(singles, shown, strict=True) if own.marked]
    equations = (sparse.vstack(exactly), np.ones(len(exactly))) if exactly else (None, None)
    while True:
        found = optimize.linprog(costs, sparse.vstack(rows), np.ones(len(rows)), *equations, method="highs-ds")
        if not found.success:
            raise RuntimeError(f"HiGHS failed: {found.message} Use QIGTreeLearn(solver='dynamic').")
        shares = np.split(found.x, starts[1:-1])
        if not (violated := list(_overfull(shown, shares))):
            break
        rows += map(forked, violated)
    return _completed(shown, {c: shown[c].parents(int(y.argmax())) for c, y in enumerate(shares) if y.sum() > 0.5})


def _shown(nodes: Sequence[Choices], node: int) -> Choices:
    """The parent sets that have a variable, each with its gain beyond what no direction changes."""
    own = nodes[node]

    def gain(effect: int, cause: int) -> float:
        sizes, scores = nodes[effect].inward.sum(1), nodes[effect].scores
        return scores[(sizes == 1) & nodes[effect].has(cause)].item() - scores[sizes == 0].item()

    edges = [
        gain(node, other) if not own.marked else 0 if nodes[other].marked else gain(other, node)
        for other in own.neighbours
    ]
    values = own.scores - own.scores[0] - own.inward @ np.array(edges, float)
    kept = own.marked | (own.inward.sum(1) > 1)
    return own._replace(inward=own.inward[kept], scores=values[kept])


def _overfull(nodes: Sequence[Choices], shares: Sequence[np.ndarray]) -> Iterator[set[int]]:
    """For each node, the connected set below it with the highest Σ (1 − |L ∩ U|) y(c, L), if that exceeds 1."""
    totals, sets = [float(own.sum()) for own in shares], [{node} for node in range(len(nodes))]
    for node, above in reversed(_rooted(nodes)):
        if totals[node] > 1 + 1e-6:
            yield sets[node]
        if above is not None:
            gain = totals[node] - shares[node] @ nodes[node].has(above) - shares[above] @ nodes[above].has(node)
            if gain > 1e-9:
                totals[above] += float(gain)
                sets[above] |= sets[node]


def _completed(nodes: Sequence[Choices], known: dict[int, list[int]]) -> list[list[int]]:
    """Gives each other node at most one parent. In a forest that is Meek's first rule, and then a choice of roots."""
    parents, waiting = dict(known), list(known)
    unplaced = iter(range(len(nodes)))
    while len(parents) < len(nodes):
        if not waiting:
            waiting.append(next(node for node in unplaced if node not in parents))
            parents[waiting[0]] = []
        node = waiting.pop()
        for other in nodes[node].neighbours:
            if other not in parents and other not in parents[node]:
                parents[other] = [node]
                waiting.append(other)
    return [parents[node] for node in range(len(nodes))]
