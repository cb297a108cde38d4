"""The best DAG for given scores of all parent sets, by dynamic programming over subsets."""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np

from jgscm.graph.knowledge import Rules

_SETS_PER_CALL = 2**20  # Ctrl-C is heard between calls


def permitted(scores: np.ndarray, rules: Rules, node: int) -> np.ndarray:
    """Sets to −∞, in place, a variable's scores for the masks that break the rules."""
    for side, broken in enumerate((rules.required, ~rules.allowed)):
        for parent in np.flatnonzero(broken[:, node]):
            scores.reshape(-1, 2, 2**parent)[:, side] = -np.inf
    return scores


def best_parent_sets(scores: Iterable[np.ndarray]) -> list[int]:
    """Each variable's parents, as a bit mask, in the DAG with the highest sum of `scores[variable][mask]`.

    The variables' scores are read one after the other, so they need not all be in memory.
    """
    within = np.empty((0, 0))  # the best score among the subsets of each mask, from which the own bit is cut
    for node, own in enumerate(scores):
        if not node:
            within = np.empty((len(own).bit_length() - 1, len(own) // 2))
        within[node] = own.reshape(-1, 2, 2**node)[:, 0].ravel()
        _spread(within[node])
    size = len(within)
    best, last = np.zeros(2**size), np.zeros(2**size, np.int8)
    for first in range(1, 2**size, _SETS_PER_CALL):
        _choose_sinks(within, best, last, first, min(first + _SETS_PER_CALL, 2**size))
    parents, left = [0] * size, 2**size - 1
    while left:
        node = int(last[left])
        parents[node] = left = left ^ 1 << node
        for other in range(size):
            fewer = parents[node] & ~(1 << other)
            if within[node, _cut(fewer, node)] == within[node, _cut(left, node)]:
                parents[node] = fewer
    return parents


@numba.extending.register_jitable  # pyright: ignore[reportAttributeAccessIssue]
def _cut(mask: int, bit: int) -> int:
    return mask >> (bit + 1) << bit | mask & ((1 << bit) - 1)


@numba.njit(cache=True, nogil=True)
def _spread(values: Any) -> None:
    half = 1
    while half < len(values):
        for start in range(0, len(values), 2 * half):
            for mask in range(np.uint64(start), np.uint64(start + half)):
                values[mask + np.uint64(half)] = max(values[mask + np.uint64(half)], values[mask])
        half *= 2


@numba.njit(cache=True, nogil=True)
def _choose_sinks(within: Any, best: Any, last: Any, first: int, stop: int) -> None:
    for mask in range(first, stop):
        highest, sink = -np.inf, 0
        for node in range(len(within)):
            if mask >> node & 1:
                value = best[mask ^ 1 << node] + within[node, _cut(mask, node)]
                if value >= highest:
                    highest, sink = value, node
        best[mask], last[mask] = highest, sink
