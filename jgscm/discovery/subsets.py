"""The best DAG for given scores of all parent sets, by dynamic programming over subsets."""

import numpy as np


def best_parent_sets(scores: np.ndarray) -> list[int]:
    """Each variable's parents, as a bit mask, in the DAG with the highest sum of `scores[variable, mask]`."""
    size = len(scores)
    masks = np.arange(2**size)
    within = scores.copy()  # the best score among the subsets of each mask
    for bit in range(size):
        halves = within.reshape(size, -1, 2, 2**bit)
        np.maximum(halves[:, :, 0], halves[:, :, 1], out=halves[:, :, 1])
    best, last = np.zeros(2**size), np.zeros(2**size, int)
    nodes = np.arange(size)[:, None]
    for count in range(1, size + 1):
        layer = masks[np.bitwise_count(masks) == count]
        rest = layer & ~(1 << nodes)
        options = np.where(rest != layer, best[rest] + within[nodes, rest], -np.inf)
        best[layer], last[layer] = options.max(0), options.argmax(0)
    parents, left = [0] * size, 2**size - 1
    while left:
        node = int(last[left])
        left &= ~(1 << node)
        parents[node] = int(np.where(masks & ~left, -np.inf, scores[node]).argmax())
    return parents
