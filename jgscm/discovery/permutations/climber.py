"""An order with its families, and the ways to improve it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jgscm.discovery.permutations import climbs
from jgscm.discovery.permutations.memo import Full, empty_memo
from jgscm.discovery.permutations.moves import State
from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern

CAPACITY = 2**18
_NODES_PER_CALL = 64


class Climber:
    """Starts from `order`, or from the best of the score's first orders, and changes in place.

    Random choices go by rank in the first order, so that they do not depend on the order of the columns.
    """

    def __init__(
        self, score: LocalScore, rules: Rules, seed: int, report: Callable[[str], None], order: Any = None
    ) -> None:
        self._score, self._rules, self._report, self._random = score, rules, report, np.random.default_rng(seed)
        starts = [rules.sort(start) for start in (score.first_orders() if order is None else [order])]
        self._ranked = starts[0]
        size = len(self._ranked)
        self._state = State(
            self._ranked.astype(np.int32),
            np.zeros(size, np.int32),
            np.zeros(size, np.int32),
            self._random.integers(2**64, size=1, dtype=np.uint64),
            np.zeros((size, 3), np.int32),
            np.zeros((1, (size + 63) // 64), np.int64),
        )
        self._capacity = max(CAPACITY, 1 << (32 * size).bit_length())
        values = list(map(self._start, starts))
        if (best := int(np.argmax(np.array(values) > max(values) - score.tolerance))) < len(starts) - 1:
            self._start(starts[best])

    def _start(self, order: np.ndarray) -> float:
        self._state.order[:] = order
        self._load(self._rules.required.T.copy())
        return self.value()

    def _load(self, arrows: np.ndarray) -> None:
        """Goes on with an empty memo."""
        while True:
            self._memo, self._callback = empty_memo(self._score, self._rules, self._capacity)
            try:
                return climbs.load(self._memo, self._state, arrows)
            except Full:
                self._capacity *= 2

    def _run(self, stretch: Any, nodes: np.ndarray, *settings: Any, step: str) -> float:
        """Calls a compiled stretch for a few nodes at a time, and repeats a call that finds the memo full."""
        gain, start, length, state = 0.0, 0, _NODES_PER_CALL, self._state
        while start < len(nodes):
            self._report(f"{step}, {start / len(nodes):.0%}")
            order, family, was_empty = state.order.copy(), state.family.copy(), length < _NODES_PER_CALL
            try:
                gain += stretch(self._memo, state, nodes[start : start + length], *settings)
                start, length = start + length, _NODES_PER_CALL
            except Full:
                state.order[:], state.family[:] = order, family
                self._capacity, length = self._capacity * (2 if was_empty else 1), 1
                self._load(self.dag().adjacency().T.copy())
        return gain

    def _parent_counts(self) -> np.ndarray:
        entries = self._memo.entries[self._state.family]
        return entries["wishes"] - entries["start"]

    def edges(self) -> int:
        return int(self._parent_counts().sum())

    def dag(self) -> Pattern:
        entries, variables = self._memo.entries[self._state.family].tolist(), self._memo.items["variable"]
        return Pattern.from_parents([variables[start:wishes].tolist() for _, _, start, wishes, *_ in entries])

    def value(self) -> float:
        return math.fsum(self._memo.entries["score"][self._state.family])

    def shuffle(self) -> None:
        """Starts anew from a random order."""
        self._start(self._rules.sort(self._random.permutation(self._ranked)))

    def slide(self, slack: float = math.inf) -> bool:
        """Moves each variable to its best place, until a sweep gains nothing. Returns whether any did gain."""
        gained = False
        while self._run(climbs.slides, self._random.permutation(self._ranked), slack, step="reinserting"):
            gained = True
        return gained

    def tuck(self, depth: int) -> None:
        """Follows chains of up to `depth` tucks, until none gains."""
        saved, visited = np.zeros((depth, 5, len(self._ranked)), np.int32), np.zeros((2**12, 2), np.int64)
        while self._run(climbs.tucks, self._random.permutation(self._ranked), saved, visited, step="tucking"):
            pass

    def restart(self, count: int, slack: float, step: str) -> float:
        """Perturbs the order so many times, mostly where it has many edges, climbs after each, and returns the gain."""
        nodes = self._random.choice(self._ranked.repeat(1 + self._parent_counts()[self._ranked]), count)
        return self._run(climbs.restarts, nodes, np.zeros((1, 5, len(self._ranked)), np.int32), slack, step=step)
