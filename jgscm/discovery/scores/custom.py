"""A score that the user wrote."""

import functools
import math
from collections.abc import Callable, Sequence

from jgscm.data.settings import Dataset
from jgscm.data.table import Table
from jgscm.discovery.scores.base import LocalScore
from jgscm.gaussian.moments import design_of

ScoreFunction = Callable[[Table, str, tuple[str, ...]], float]
"""`score(table, variable, parents)`, larger being better. The table has the rows that share one mechanism."""


class FunctionScore(LocalScore):
    def __init__(self, dataset: Dataset, function: ScoreFunction) -> None:
        self.design, self.counts, self._function = design_of(dataset), dataset.counts, function
        pooled = functools.cache(dataset.pooled)
        self._tables: list[list[Table]] = [[] for _ in self.names]
        for node, settings in self.design.mechanisms():
            self._tables[node].append(pooled(settings))
        self._remembered = functools.lru_cache(2**20)(self._call)

    def local(self, node: int, parents: Sequence[int]) -> float:
        return self._remembered(node, tuple(sorted(parents)))

    def _call(self, node: int, parents: tuple[int, ...]) -> float:
        name, causes = self.names[node], tuple(self.names[parent] for parent in parents)
        value = sum(float(self._function(table, name, causes)) for table in self._tables[node])
        if not math.isfinite(value):
            raise ValueError(f"The score of {name!r} with the parents {causes} is {value}, but it must be finite.")
        return value
