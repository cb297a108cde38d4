"""Orienting edges. A graph here is a boolean adjacency matrix in which an undirected edge goes both ways."""

import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from jgscm.graph.marks import colliders, from_adjacency


def topological_order(arrows: np.ndarray) -> list[int]:
    """Causes before effects, and otherwise low indices first. Nodes on or below a cycle are left out."""
    waiting = arrows.sum(0)
    ready, order = np.flatnonzero(waiting == 0).tolist(), []
    while ready:
        order.append(heapq.heappop(ready))
        children = np.flatnonzero(arrows[order[-1]])
        waiting[children] -= 1
        for child in children[waiting[children] == 0].tolist():
            heapq.heappush(ready, child)
    return order


def find_cycle(arrows: np.ndarray) -> list[int]:
    """A directed cycle with its first node repeated, or nothing."""
    stuck = np.ones(len(arrows), bool)
    stuck[topological_order(arrows)] = False
    if not stuck.any():
        return []
    path, node = [], int(stuck.argmax())
    while node not in path:
        path.append(node)
        node = int((arrows[:, node] & stuck).argmax())
    return [node, *reversed(path[path.index(node) :])]


def meek_closure(adjacency: np.ndarray) -> np.ndarray:
    """Applies Meek's four rules until none orients an edge."""
    graph = adjacency.copy()
    apart = ~(graph | graph.T | np.eye(len(graph), dtype=bool))
    changed = True
    while changed:
        changed = False
        for a, b in np.argwhere(graph & graph.T).tolist():
            if graph[a, b] and graph[b, a] and _is_forced(graph, apart, a, b):
                graph[b, a], changed = False, True
    return graph


def _is_forced(graph: np.ndarray, apart: np.ndarray, a: int, b: int) -> bool:
    into_a, from_a, into_b = graph[:, a] & ~graph[a], graph[a] & ~graph[:, a], graph[:, b] & ~graph[b]
    if (into_a & apart[b]).any() or (from_a & into_b).any():  # rules 1 and 2
        return True
    beside_a = graph[a] & graph[:, a]
    both = beside_a & into_b
    if apart[both][:, both].any():  # rule 3
        return True
    first, second = beside_a & apart[b], into_b & ~apart[a]
    return bool((graph[first][:, second] & ~graph[second][:, first].T).any())  # rule 4


def essential_graph(arrows: np.ndarray, targets: Iterable[Iterable[int]] = ()) -> np.ndarray:
    """Keeps the directions that all DAGs share which are equivalent to `arrows` under the given interventions."""
    fixed = np.zeros_like(arrows)
    for a, c, b in colliders(from_adjacency(arrows)):
        fixed[a, c] = fixed[b, c] = True
    for target in targets:
        inside = np.isin(np.arange(len(arrows)), list(target))
        fixed |= inside[:, None] != inside
    return meek_closure(arrows | (arrows & ~fixed).T)


def extension(adjacency: np.ndarray) -> np.ndarray | None:
    """A DAG with the same skeleton, arrows and v-structures, if there is one (Dor and Tarsi)."""
    rest, arrows = adjacency.copy(), np.zeros_like(adjacency)
    joined = rest | rest.T | np.eye(len(rest), dtype=bool)
    left = list(reversed(range(len(rest))))
    while left:
        stuck = []
        for node in left:
            outward, inward = rest[node], rest[:, node]
            if (outward & ~inward).any() or not joined[outward][:, inward].all():
                stuck.append(node)
            else:
                arrows[:, node] = inward
                rest[node] = rest[:, node] = False
        if len(stuck) == len(left):
            return None
        left = stuck
    return arrows


def extensions(adjacency: np.ndarray) -> Iterator[np.ndarray]:
    """All extensions of a graph that has one."""
    stack = [adjacency]
    while stack:
        # Meek's rules are complete, so an edge that they leave open can take either direction.
        graph = meek_closure(stack.pop())
        open_edges = np.argwhere(graph & graph.T)
        if not len(open_edges):
            yield graph
            continue
        for edge in (open_edges[0], open_edges[0][::-1]):
            stack.append(graph.copy())
            stack[-1][tuple(edge)] = False
