"""Orienting edges. A graph here is a boolean adjacency matrix in which an undirected edge goes both ways."""

import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from jgscm.graph.pattern import Pattern, mask_of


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
    return Pattern.of(adjacency).close().adjacency()


def essential_graph(arrows: np.ndarray, targets: Iterable[Iterable[int]] = ()) -> np.ndarray:
    """Keeps the directions that all DAGs share which are equivalent to `arrows` under the given interventions."""
    return Pattern.of(arrows).essential(map(mask_of, targets)).adjacency()


def extension(adjacency: np.ndarray) -> np.ndarray | None:
    """A DAG with the same skeleton, arrows and v-structures, if there is one."""
    dag = Pattern.of(adjacency).extension()
    return None if dag is None else dag.adjacency()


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
