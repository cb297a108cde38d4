"""A test that the user wrote."""

import functools
from collections.abc import Callable

import numpy as np

from jgscm.data.settings import Dataset
from jgscm.data.table import Table
from jgscm.discovery.independence.base import Group, Tests

TestFunction = Callable[[Table, str, str, tuple[str, ...]], float]
"""`test(table, a, b, given)`, which returns a p-value."""


class FunctionTests(Tests):
    """Invariance is tested as independence from one more column, of truth values, that tells the settings apart."""

    def __init__(self, dataset: Dataset, function: TestFunction) -> None:
        self.names, self.settings, self.counts = dataset.names, dataset.interventions, dataset.counts
        self._dataset, self._function = dataset, function
        self._flag = "setting"
        while self._flag in self.names:
            self._flag += "'"
        self._table = functools.lru_cache(16)(self._pooled)
        self._remembered = functools.lru_cache(2**20)(self._call)

    def _pooled(self, first: Group, second: Group) -> Table:
        table = self._dataset.pooled(first + second)
        if not second:
            return table
        in_second = np.arange(len(table)) >= sum(self.counts[at] for at in first)
        return Table({name: table[name] for name in self.names} | {self._flag: in_second})

    def _call(self, first: Group, second: Group, a: str, b: str, given: tuple[str, ...]) -> float:
        value = float(self._function(self._table(first, second), a, b, given))
        if not 0 <= value <= 1:
            raise ValueError(f"The test of {a!r} and {b!r} given {given} returned {value}, which is no p-value.")
        return value

    def _named(self, queries: np.ndarray) -> list[list[str]]:
        return [[self.names[node] for node in query] for query in queries.tolist()]

    def independent(self, group: Group, queries: np.ndarray) -> np.ndarray:
        named = self._named(queries)
        return np.array([self._remembered(group, (), *sorted(q[:2]), tuple(sorted(q[2:]))) for q in named])

    def invariant(self, first: Group, second: Group, queries: np.ndarray) -> np.ndarray:
        named = self._named(queries)
        return np.array([self._remembered(first, second, self._flag, q[0], tuple(sorted(q[1:]))) for q in named])
