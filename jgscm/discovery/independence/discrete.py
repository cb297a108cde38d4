"""Tests for categorical data."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from jgscm.data.kinds import Codes
from jgscm.data.settings import Dataset
from jgscm.discovery import counting
from jgscm.discovery.independence.base import Group, Tests


@dataclasses.dataclass(frozen=True)
class GSquared:
    """The likelihood-ratio test of contingency tables, without the categories that a stratum lacks.

    It takes integer codes too.
    """

    def bind(self, data: Any) -> Tests:
        dataset = Dataset.of(data)
        return CountTests(dataset.names, dataset.interventions, Codes.of(dataset))


class CountTests(Tests):
    def __init__(self, names: tuple[str, ...], settings: Sequence[tuple[Any, str]], codes: Codes) -> None:
        self.names, self.settings, self._levels = names, settings, np.append(codes.levels, 2)
        self._pooled = functools.lru_cache(16)(codes.pooled)
        self.counts = [table.shape[1] for table in codes.tables]
        self._logs = counting.logarithms(sum(self.counts))
        self.batch = max(2**8, 2**24 // (len(self._logs) + 2**9))

    def independent(self, group: Group, queries: np.ndarray) -> np.ndarray:
        return self._p_values(self._pooled(group), queries)

    def invariant(self, first: Group, second: Group, queries: np.ndarray) -> np.ndarray:
        table = self._pooled(first + second)
        in_second = np.arange(table.shape[1]) >= self._pooled(first).shape[1]
        return self._p_values(np.vstack([table, in_second]), np.insert(queries, 0, len(table), axis=1))

    def _p_values(self, table: np.ndarray, queries: np.ndarray) -> np.ndarray:
        statistics, freedom = counting.g_squared(
            table, self._levels, np.array(queries, np.int64, order="C"), self._logs
        )
        return np.where(freedom > 0, special.chdtrc(np.maximum(freedom, 1), statistics.clip(0)), 1.0)
