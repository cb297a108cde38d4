"""What constraint-based methods ask of a test."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

Group = tuple[int, ...]
"""The positions of some settings, whose rows are pooled."""


def ranked(names: Sequence[str], strengths: np.ndarray) -> np.ndarray:
    """The variables by falling strength, and by name where that differs only by rounding."""
    return np.lexsort((np.array(names), -strengths.astype(np.float32)))


class Tests(abc.ABC):
    """Batches of tests on one data set. Variables are positions in `names`, and results are p-values.

    Attributes:
        settings: The targets of each, or None if they are unknown, and the kind.
        counts: The number of rows in each setting.
        batch: How many tests take a noticeable time. Limits on the number of tests are multiples of it.
    """

    names: tuple[str, ...]
    settings: Sequence[tuple[Any, str]]
    counts: Sequence[float]
    batch: int = 2**8

    @property
    def observational(self) -> Group:
        return tuple(position for position, (targets, _) in enumerate(self.settings) if targets == ())

    @abc.abstractmethod
    def independent(self, group: Group, queries: np.ndarray) -> np.ndarray:
        """For each row (a, b, *given): that a and b are independent given the others."""

    @abc.abstractmethod
    def invariant(self, first: Group, second: Group, queries: np.ndarray) -> np.ndarray:
        """For each row (a, *given): that the law of a given the others is the same in both groups."""

    def each_given_the_rest(self, group: Group, node: int, others: np.ndarray) -> np.ndarray:
        """For each of `others`: that it and `node` are independent given the rest of them."""
        rotations = others[(np.arange(len(others))[:, None] + np.arange(len(others))) % len(others)]
        return self.independent(group, np.insert(rotations, 0, node, axis=1))

    def strengths(self, group: Group) -> np.ndarray:
        """How much each variable depends on the others. It breaks ties without regard to the columns' order."""
        pairs = np.argwhere(~np.eye(len(self.names), dtype=bool))
        if not len(pairs):
            return np.zeros(1)
        return np.bincount(pairs[:, 0], -np.log(self.independent(group, pairs) + 1e-300))

    def first_orders(self) -> list[np.ndarray]:
        """Promising causal orders, if this kind of data suggests any."""
        return []

    def ranking(self, group: Group) -> np.ndarray:
        return ranked(self.names, self.strengths(group))
