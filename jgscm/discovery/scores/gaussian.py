"""The Gaussian BIC of plain DAGs, under hard and soft interventions."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.np.numpy_support import carray

from jgscm.discovery.checks import check_penalty
from jgscm.discovery.independence.gaussian import MomentTests
from jgscm.discovery.permutations.elimination import first_orders
from jgscm.discovery.scores.base import LocalScore, with_node
from jgscm.gaussian.conditioning import NEGLIGIBLE, log_determinants
from jgscm.gaussian.moments import Moments
from jgscm.gaussian.score import concrete_moments, pooled_mechanisms


@dataclasses.dataclass(frozen=True)
class GaussianBIC:
    """The log-likelihood of linear regressions, less `penalty` / 2 · log n for each weight and variance.

    A variable is judged on the rows in which it is no target, and once more in each soft setting that acts on it.
    Passing this score says that integer columns are quantities.
    """

    penalty: float = 2.0

    def __post_init__(self) -> None:
        check_penalty(self.penalty)

    def bind(self, data: Any) -> LocalScore:
        return MomentScore(concrete_moments(data), self.penalty)


class MomentScore(LocalScore):
    most_for_exact = 24

    def __init__(self, moments: Moments, penalty: float) -> None:
        self.moments, self.design, self.counts = moments, moments.design, moments.counts.tolist()
        self._price = penalty / 2 * math.log(self.rows)
        self._covariances, pool, rows = pooled_mechanisms(moments)
        nodes = np.array([node for node, _ in self.design.mechanisms()])
        self._terms = np.column_stack([nodes, pool, rows])[np.argsort(nodes, kind="stable")]
        starts = np.searchsorted(self._terms[:, 0], np.arange(len(self.names) + 1))
        parts = [len(self.names), self._price, len(nodes)], starts, self._terms.ravel(), self._covariances.ravel()
        self._context = np.concatenate(parts)
        self.compiled = _compiled().address, self._context
        self._call = functools.partial(_compiled().ctypes, self._context.ctypes.data)
        self._determinants = functools.lru_cache(2)(lambda pool: log_determinants(self._covariances[pool]))

    def _evaluate(self, node: int, parents: Sequence[int]) -> tuple[float, np.ndarray]:
        own, changes = np.array(parents, np.int32), np.empty(len(self.names))
        return self._call(node, own.ctypes.data, len(own), changes.ctypes.data, 1), changes

    def local(self, node: int, parents: Sequence[int]) -> float:
        return self._evaluate(node, parents)[0]

    def toggles(self, node: int, parents: Sequence[int]) -> np.ndarray:
        return self._evaluate(node, parents)[1]

    def table(self, node: int) -> np.ndarray:
        terms = self._terms[self._terms[:, 0] == node]
        values = np.bitwise_count(np.arange(2 ** len(self.names), dtype=np.uint32)).astype(float)
        values *= values + 1
        values *= -len(terms) * self._price / 2  # whose steps are the price of the parents and the variance
        for _, pool, rows in terms:
            values -= rows / 2 * self._determinants(int(pool))
        return with_node(values, node) - terms[:, 2].sum() / 2 * (math.log(2 * math.pi) + 1)

    def first_orders(self) -> list[np.ndarray]:
        return first_orders(self.moments, self._price)

    def tests(self) -> MomentTests:
        return MomentTests(self.design.settings, self.moments)


@functools.cache
def _compiled() -> Any:
    types: Any = numba.types
    signature = types.float64(types.voidptr, types.int64, types.voidptr, types.int64, types.voidptr, types.int64)
    return numba.cfunc(signature, cache=True, error_model="numpy", fastmath={"contract"})(_score)


def _score(context: Any, node: int, parents: Any, count: int, changes: Any, exact: int) -> float:
    """Prices every toggle from W = L⁻¹ Σ[parents, :], where L is the Cholesky factor of Σ[parents, parents].

    `context` has the number of variables, the price of a parameter and the number of mechanisms; then where each
    variable's mechanisms start; then each mechanism's variable, pool and rows; and then each pool's covariance.
    """
    size, price, mechanisms = carray(context, 3, np.float64)
    size, first = int(size), int(size + 4 + 3 * mechanisms)
    starts = carray(context, size + 4, np.float64)[3:]
    parents, changes = carray(parents, count, np.int32), carray(changes, size, np.float64)
    work, inverse = np.empty((count + 2, size)), np.empty((count + 1, count))
    rest, link, weights = work[count], work[count + 1], inverse[count]
    changes[:] = score = 0.0
    for term in range(int(starts[node]), int(starts[node + 1])):
        _, pool, rows = carray(context, first, np.float64)[size + 4 + 3 * term : size + 7 + 3 * term]
        start = first + int(pool) * size**2
        covariance = carray(context, start + size**2, np.float64)[start:]
        for u in range(size):
            rest[u], link[u] = covariance[u * size + u], covariance[node * size + u]
        for i in range(count):
            parent, row = parents[i], work[i]
            # A parent that is clamped in these rows explains nothing.
            scale = 1 / math.sqrt(rest[parent]) if rest[parent] > NEGLIGIBLE * covariance[parent * (size + 1)] else 0.0
            source, along = covariance[parent * size :], link[parent] * scale
            for u in range(size):
                row[u] = source[u] * scale
            for j in range(i + 1):
                inverse[i, j] = scale if i == j else 0.0
            for j in range(i):
                earlier, factor = work[j], work[j, parent] * scale
                for u in range(size):
                    row[u] -= factor * earlier[u]
                for m in range(j + 1):
                    inverse[i, m] -= factor * inverse[j, m]
            for u in range(size):
                rest[u] -= row[u] * row[u]
                link[u] -= along * row[u]
            weights[i] = along
        variance = max(link[node], NEGLIGIBLE * covariance[node * (size + 1)])
        score -= rows / 2 * (math.log(2 * math.pi * variance) + 1) + price * (count + 1)
        for j in range(count):
            weight = spread = rest[parents[j]] = 0.0
            for i in range(j, count):
                weight += inverse[i, j] * weights[i]
                spread += inverse[i, j] ** 2
            changes[parents[j]] += 2 * price - (
                rows / 2 * math.log1p(weight / variance * weight / spread) if spread else 0
            )
        # The logarithm is skipped for a candidate that cannot pay its price, unless `exact` asks for it.
        floor = 0.0 if exact or starts[node + 1] > starts[node] + 1 else -math.expm1(-2 * price / rows)
        rest[node] = 0.0
        for u in range(size):
            link[u] = link[u] / variance * link[u]
            changes[u] -= price
        for u in range(size):
            if link[u] > floor * rest[u] and rest[u] > NEGLIGIBLE * covariance[u * (size + 1)]:
                changes[u] -= rows / 2 * math.log1p(-min(link[u] / rest[u], 1 - NEGLIGIBLE))
    changes[node] = 0.0
    return score
