"""Scores of categorical data. Each is a function of sets: a variable's term is f(parents and itself) − f(parents)."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgscm.data.kinds import Codes
from jgscm.data.settings import Dataset
from jgscm.discovery import counting
from jgscm.discovery.checks import check_penalty, check_positive
from jgscm.discovery.independence.discrete import CountTests
from jgscm.discovery.scores.base import LocalScore, with_node
from jgscm.gaussian.moments import design_of

_MOST_REMEMBERED = 2**24
_ROWS_PER_CALL = 2**25  # Ctrl-C is heard between calls
_MOST_ROW_VISITS = 2**35


@dataclasses.dataclass(frozen=True)
class DiscreteBIC:
    """The multinomial log-likelihood, less `penalty` / 2 · log n for each free probability. Takes integer codes too."""

    penalty: float = 1.0

    def __post_init__(self) -> None:
        check_penalty(self.penalty)

    def bind(self, data: Any) -> LocalScore:
        dataset = Dataset.of(data)
        return CountScore(dataset, price=self.penalty / 2 * math.log(dataset.rows))


@dataclasses.dataclass(frozen=True)
class BDeu:
    """The log marginal likelihood under a uniform Dirichlet prior worth `sample_size` rows. Takes integer codes too."""

    sample_size: float = 1.0

    def __post_init__(self) -> None:
        check_positive("sample_size", self.sample_size)

    def bind(self, data: Any) -> LocalScore:
        return CountScore(Dataset.of(data), prior=self.sample_size)


class CountScore(LocalScore):
    """BDeu with a `prior`, or BIC with a `price` for each parameter. `flags` has each row's categories as 0 and 1."""

    def __init__(self, dataset: Dataset, *, prior: float = 0.0, price: float = 0.0) -> None:
        self.design, self.counts, self.codes = design_of(dataset), dataset.counts, Codes.of(dataset)
        self.most_for_exact = min(24, int(math.log2(_MOST_ROW_VISITS / self.rows)))
        constants = float(prior), float(price), counting.logarithms(dataset.rows)
        table, levels = np.concatenate(self.codes.tables, axis=1), self.codes.levels
        self.flags = np.zeros((dataset.rows, -(-levels.sum() // 32) * 32), np.uint8)  # whole vectors add faster
        for column, start in zip(table, levels.cumsum() - levels, strict=True):
            self.flags[np.arange(dataset.rows), column + start] = 1
        owners = np.repeat(np.arange(len(self.counts)), self.counts)

        @functools.cache
        def pool(settings: tuple[int, ...]) -> _Pool:
            return _Pool(table, np.flatnonzero(np.isin(owners, settings)), self.flags, levels, constants)

        self._pools: list[list[_Pool]] = [[] for _ in self.names]
        for node, settings in self.design.mechanisms():
            self._pools[node].append(pool(settings))

    def local(self, node: int, parents: Sequence[int]) -> float:
        own = frozenset(parents)
        return float(sum(pool.extended(own)[node] - pool.term(own) for pool in self._pools[node]))

    def toggles(self, node: int, parents: Sequence[int]) -> np.ndarray:
        own = frozenset(parents)
        scores = np.sum([pool.extended(own | {node}) - pool.extended(own) for pool in self._pools[node]], axis=0)
        for parent in own:
            scores[parent] = self.local(node, list(own - {parent}))
        scores[node] = self.local(node, parents)
        return scores - scores[node]

    def table(self, node: int) -> np.ndarray:
        return with_node(np.sum([pool.all_terms for pool in self._pools[node]], axis=0), node)

    def tests(self) -> CountTests:
        return CountTests(self.names, self.design.settings, self.codes)


class _Pool:
    """The function f, on some rows. All pools share one table, since there may be one for each variable."""

    def __init__(
        self, table: np.ndarray, rows: np.ndarray, flags: np.ndarray, levels: np.ndarray, constants: tuple[Any, ...]
    ) -> None:
        self._table, self._rows, self._flags = table, rows.astype(np.int32), flags
        self._levels, self._constants = levels, constants
        self._empty = counting.subset_terms(self._columns([]), levels, 0, 1, *constants)[0]
        self.extended = functools.lru_cache(_MOST_REMEMBERED // (len(levels) + 64))(self._extended)

    def _columns(self, variables: Any) -> np.ndarray:
        columns = self._table[variables]
        return columns if len(self._rows) == len(self._flags) else columns.take(self._rows, axis=1)

    def _extended(self, variables: frozenset[int]) -> np.ndarray:
        chosen = np.array(sorted(variables), np.int64)
        columns = self._columns(chosen)
        return counting.extended_terms(columns, self._rows, self._flags, self._levels, chosen, *self._constants)

    def term(self, variables: frozenset[int]) -> float:
        return self.extended(variables)[min(variables)] if variables else self._empty

    @functools.cached_property
    def all_terms(self) -> np.ndarray:
        table = self._columns(slice(None))
        count, step = 2 ** len(self._levels), max(1, _ROWS_PER_CALL // len(self._rows))
        spans = ((first, min(first + step, count)) for first in range(0, count, step))
        return np.concatenate([counting.subset_terms(table, self._levels, *s, *self._constants) for s in spans])
