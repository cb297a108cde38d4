"""The parent sets that the integer program chooses from, and good DAGs made of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jgscm.discovery.scores import LocalScore
from jgscm.discovery.subsets import best_parent_sets, permitted
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import mask_of, members

MOST_COLUMNS = 63  # a set is a signed 64-bit mask
MOST_SETS = 2**25


class Families:
    """Each variable's permitted parent sets that score above all their subsets. No optimum needs another.

    Attributes:
        nodes, masks: The variable and the parents of each family. They are sorted by variable, best first.
        values: The scores, less the best of the same variable.
        starts: Where each variable's families start, and then their number.
    """

    def __init__(self, score: LocalScore, rules: Rules, max_parents: int | None, report: Callable[[str], None]) -> None:
        self.size = size = len(score.names)
        depth = size - 1 if max_parents is None else min(max_parents, size - 1)
        by_size = _is_cheaper_by_size(score, rules, depth)
        masks, values = [], []
        for node in range(size):
            report(f"scoring the parents of variable {node + 1} of {size}")
            own, scores = _by_size(score, rules, node, depth) if by_size else _from_table(score, rules, node, depth)
            ranking = np.argsort(-scores, kind="stable")
            masks.append(own[ranking])
            values.append(scores[ranking] - scores.max())
        self.starts = np.cumsum([0, *map(len, masks)])
        self.nodes = np.repeat(np.arange(size), np.diff(self.starts))
        self.masks, self.values = np.concatenate(masks), np.concatenate(values)
        self._required = [mask_of(np.flatnonzero(column)) for column in rules.required.T]
        self._best = functools.lru_cache(2**18)(self._best_within)

    def _best_within(self, node: int, allowed: int) -> tuple[float, int]:
        """The value and the index of the variable's best family among these parents."""
        fits = self.masks[self.starts[node] : self.starts[node + 1]] & ~allowed == 0
        index = int(self.starts[node] + fits.argmax())
        return (float(self.values[index]) if fits.any() else -math.inf), index

    def best_dag(self, chosen: np.ndarray) -> np.ndarray:
        """The best DAG of these families, by dynamic programming over all sets of variables."""

        def table(node: int) -> np.ndarray:
            own, scores = chosen[self.nodes[chosen] == node], np.full(2**self.size, -np.inf)
            scores[self.masks[own]] = self.values[own]
            return scores

        return np.array(
            [self._best(*family)[1] for family in enumerate(best_parent_sets(map(table, range(self.size))))]
        )

    def rounded(self, chosen: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The families of a DAG near a fractional or cyclic solution, which no move in its order improves."""
        order, left, nodes, masks = [], 2**self.size - 1, self.nodes[chosen], self.masks[chosen]
        while left:
            # The next sink is the variable on which the others rely least.
            waiting = shares * (left >> nodes & 1)
            sinks = [n for n in members(left) if not any(self._required[other] >> n & 1 for other in members(left))]
            order.insert(0, min(sinks, key=lambda node: waiting @ (masks >> node & 1)))
            left ^= 1 << order[0]
        while sum(self._relocate(order, node) for node in range(self.size)):
            pass
        return np.array([self._best(node, mask_of(order[: order.index(node)]))[1] for node in range(self.size)])

    def _relocate(self, order: list[int], node: int) -> bool:
        now, bit, best = order.index(node), 1 << node, self._best
        order.pop(now)
        prefixes = [mask_of(order[:at]) for at in range(self.size)]
        before, after = ([best(other, prefixes[at] | extra)[0] for at, other in enumerate(order)] for extra in (0, bit))
        totals = [sum(before[:at]) + best(node, prefixes[at])[0] + sum(after[at:]) for at in range(self.size)]
        gains = max(totals) > totals[now] + 1e-9 * (1 + abs(totals[now]))
        order.insert(totals.index(max(totals)) if gains else now, node)
        return gains


def _is_cheaper_by_size(score: LocalScore, rules: Rules, depth: int) -> bool:
    """Whether to score the sets up to `depth` rather than all. Refuses what neither way can do."""
    size = len(score.names)
    if size > MOST_COLUMNS:
        raise ValueError(f"ImsetLP takes up to {MOST_COLUMNS} columns, but the data has {size}. Use OrderSearch().")
    for node in np.flatnonzero(rules.required.sum(0) > depth):
        raise ValueError(f"The knowledge requires more parents of {score.names[node]!r} than max_parents={depth}.")
    count = sum(math.comb(int(free), k) for free in rules.allowed.sum(0) for k in range(depth + 1))
    if size <= score.most_for_exact:
        return 50 * count < size * 2**size
    # A score that affords fewer columns in its tables is slower by about as much for each set.
    if count > (most := MOST_SETS >> max(0, 24 - score.most_for_exact) // 2):
        raise ValueError(
            f"ImsetLP can score all parent sets of {score.most_for_exact} columns of this data, or {most:,} sets of "
            f"more, but these {size} columns have {count:,}. Set a small `max_parents`, or use OrderSearch()."
        )
    return True


def _from_table(score: LocalScore, rules: Rules, node: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
    scores = permitted(score.table(node), rules, node)
    below = np.full_like(scores, -np.inf)  # the best score among each mask's proper subsets
    for bit in range(len(score.names)):
        own, halves = scores.reshape(-1, 2, 2**bit), below.reshape(-1, 2, 2**bit)
        np.maximum(halves[:, 1], np.maximum(halves[:, 0], own[:, 0]), out=halves[:, 1])
    masks = np.flatnonzero(scores > below)
    masks = masks[np.bitwise_count(masks) <= depth]
    return masks, scores[masks]


def _by_size(score: LocalScore, rules: Rules, node: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Each set grows from the one without its last optional parent."""
    required = mask_of(np.flatnonzero(rules.required[:, node]))
    optional = np.flatnonzero(rules.allowed[:, node] & ~rules.required[:, node])
    masks, scores = np.array([required]), np.array([score.local(node, members(required))])
    within, kept = scores, [(masks, scores)]
    for _ in range(min(depth - required.bit_count(), len(optional))):
        parts: list[Any] = []
        for mask, value in zip(masks.tolist(), scores.tolist(), strict=True):
            if len(later := optional[optional >= (mask ^ required).bit_length()]):
                parts.append((mask | 1 << later, value + score.toggles(node, members(mask))[later]))
        grown, scores = map(np.concatenate, zip(*parts, strict=True))
        below, sorter = np.full(len(grown), -np.inf), np.argsort(masks)
        for parent in optional.tolist():
            (has,) = np.nonzero(grown >> parent & 1)
            below[has] = np.maximum(
                below[has], within[sorter[masks.searchsorted(grown[has] ^ 1 << parent, sorter=sorter)]]
            )
        masks, within = grown, np.maximum(scores, below)
        kept.append((masks[scores > below], scores[scores > below]))
    masks, scores = map(np.concatenate, zip(*kept, strict=True))
    return masks, scores
