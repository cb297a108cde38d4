"""The exact search for a DAG whose parents come in blocks: every partition of every parent set is accounted for."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from jgscm.discovery.compilation import entry_point
from jgscm.discovery.subsets import best_parent_sets, permitted
from jgscm.gaussian.score import GaussianScore
from jgscm.graph.knowledge import Rules

_BITS = 4  # of a variable's block number in the code of a partition


def best_families(score: GaussianScore, rules: Rules, smallest: int) -> list[list[list[int]]]:
    """The families of the best DAG whose blocks have `smallest` parents or more."""
    size = len(score.names)
    members = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(float)
    digits = members.astype(np.int64) @ (1 << _BITS * np.arange(size))
    sizes = members.sum(1).astype(np.int64)
    scores, codes = np.empty((size, 2**size)), np.zeros((size, 2**size), np.int64)
    for node in range(size):
        covariance = score.covariances[score.pool[node]]
        candidates = [i for i in range(size) if rules.allowed[i, node] and covariance[i, i] > 0]
        sums = members @ covariance
        keys = np.full(2**size, np.inf)
        # Scores rank as variance · growth^blocks, which takes no logarithm.
        growth = np.exp(min(2 * score.price / score.rows[node], 100))
        # With required parents, a subset that scores better may be of no use, so no branch may end early.
        floor = 0.0 if rules.required[:, node].any() else score.variance(node, [[i] for i in candidates])
        tables = sums, (sums * members).sum(1), np.where(sizes >= smallest, digits, 0)
        allowed = sum(1 << i for i in candidates)
        keys[0] = covariance[node, node]
        _enumerate(*tables, node, allowed, growth, floor, keys, codes[node], *_stack(size))
        scores[node] = permitted(score.local(node, keys, 0) - score.edge_price * sizes, rules, node)
    families = []
    for node, parents in enumerate(best_parent_sets(scores)):
        labels = codes[node, parents] >> _BITS * np.arange(size) & 2**_BITS - 1
        families.append([np.flatnonzero(labels == label).tolist() for label in range(1, labels.max() + 1)])
    return families


def _stack(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros((size + 1, 4), np.int64), np.zeros((size + 1, 4)), np.zeros((size + 1, size))


_LEFT, _NEXT, _USED, _CODE = range(4)
_VARIANCE, _FACTOR, _BEST, _OVERLAP = range(4)


@entry_point
def _enumerate(
    sums: Any,
    squares: Any,
    digits: Any,
    node: int,
    allowed: int,
    growth: float,
    floor: float,
    keys: Any,
    codes: Any,
    sets: Any,
    values: Any,
    basis: Any,
) -> None:
    """Fills in each parent set's least key and its partition, depth first with blocks sorted by their first parent.

    A branch ends when not even the variance `floor` could beat a subset that it came from.

    Args:
        sums: The covariance of each block's sum with each variable.
        squares: The variance of each block's sum.
        digits: Each block's code with the number 1, or 0 if the block is too small.
        sets: For each depth: the variables left, the next block to try, the parents so far, and their code.
        values: For each depth: the variance, the next power of `growth`, the best key so far, and scratch space.
        basis: The covariance of each variable with the orthonormalised sum of the block at each depth.
    """
    size, depth = sums.shape[1], 0
    sets[0, _LEFT] = sets[0, _NEXT] = allowed
    values[0, _VARIANCE], values[0, _FACTOR], values[0, _BEST] = keys[0], growth, keys[0]
    while depth >= 0:
        block, left = sets[depth, _NEXT], sets[depth, _LEFT]
        if block == 0:
            depth -= 1
            continue
        sets[depth, _NEXT] = (block - 1) & left
        if digits[block] == 0:
            continue
        rest, link = squares[block], sums[block, node]
        for level in range(depth):
            overlap, bits = 0.0, block
            while bits:
                overlap += basis[level, trailing_zeros(bits)]  # pyright: ignore[reportCallIssue]
                bits &= bits - 1
            values[level, _OVERLAP] = overlap
            rest -= overlap * overlap
            link -= overlap * basis[level, node]
        variance = values[depth, _VARIANCE] - link * link / rest
        if not (rest > 0 and variance > 0):
            continue
        key, used = variance * values[depth, _FACTOR], sets[depth, _USED] | block
        code = sets[depth, _CODE] + digits[block] * (depth + 1)
        if key < keys[used]:
            keys[used], codes[used] = key, code
        left &= ~block & -(block & -block)
        best, factor = min(key, values[depth, _BEST]), values[depth, _FACTOR] * growth
        if left == 0 or digits[left] == 0 or floor * factor >= best:
            continue
        scale = rest**-0.5
        for i in range(size):
            entry = sums[block, i]
            for level in range(depth):
                entry -= values[level, _OVERLAP] * basis[level, i]
            basis[depth, i] = entry * scale
        depth += 1
        sets[depth, _LEFT], sets[depth, _NEXT], sets[depth, _USED], sets[depth, _CODE] = left, left, used, code
        values[depth, _VARIANCE], values[depth, _FACTOR], values[depth, _BEST] = variance, factor, best
