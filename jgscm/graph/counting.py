"""The size of an equivalence class in polynomial time, by the clique picking of Wienöbst, Bannach and Liśkiewicz."""

import functools
import itertools
import math

import networkx as nx
import numpy as np

from jgscm.graph.orientation import meek_closure


def class_size(adjacency: np.ndarray) -> int:
    """The number of DAGs that an essential graph stands for."""
    lines = adjacency & adjacency.T

    def over_components(nodes: np.ndarray, open_edges: np.ndarray) -> int:
        parts = nx.connected_components(nx.Graph(nodes[np.argwhere(open_edges)].tolist()))
        return math.prod(orientations(tuple(sorted(part))) for part in parts)

    @functools.cache
    def orientations(component: tuple[int, ...]) -> int:
        nodes = np.array(component)
        graph = lines[np.ix_(nodes, nodes)]
        if graph.sum() == 2 * (len(nodes) - 1):  # a tree is oriented by its root
            return len(nodes)
        total = 0
        for clique, prefixes in _cliques_with_prefixes(graph):
            rank = np.ones(len(nodes), int)
            rank[list(clique)] = -np.arange(len(clique))
            rest = meek_closure(graph & (rank[:, None] <= rank))
            total += _orders_avoiding(len(clique), prefixes) * over_components(nodes, rest & rest.T)
        return total

    return over_components(np.arange(len(lines)), lines)


def _cliques_with_prefixes(graph: np.ndarray) -> list[tuple[frozenset[int], list[int]]]:
    """Each maximal clique, with the sizes of the separators above it in a clique tree that it contains."""
    cliques = [frozenset(clique) for clique in nx.find_cliques(nx.from_numpy_array(graph))]
    overlaps = nx.Graph()
    overlaps.add_nodes_from(cliques)
    overlaps.add_weighted_edges_from((a, b, len(a & b)) for a, b in itertools.combinations(cliques, 2) if a & b)
    above: dict[frozenset[int], set[frozenset[int]]] = {cliques[0]: set()}
    for parent, child in nx.bfs_edges(nx.maximum_spanning_tree(overlaps), cliques[0]):
        above[child] = {separator for separator in above[parent] if separator <= child} | {parent & child}
    return [(clique, sorted(map(len, separators))) for clique, separators in above.items()]


def _orders_avoiding(size: int, prefixes: list[int]) -> int:
    """The orders of a clique that start with none of a chain of subsets, which an earlier clique has counted."""
    counts: list[tuple[int, int]] = []
    for whole in [*prefixes, size]:
        counts.append((whole, math.factorial(whole) - sum(math.factorial(whole - part) * n for part, n in counts)))
    return counts[-1][1]
