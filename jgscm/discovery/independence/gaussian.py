"""Tests for linear Gaussian data."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from jgscm.data.settings import Dataset, Setting
from jgscm.discovery.independence.base import Group, Tests
from jgscm.discovery.permutations.elimination import first_orders
from jgscm.gaussian.conditioning import conditional_covariances
from jgscm.gaussian.moments import Moments, are_moments, require_independent
from jgscm.gaussian.score import concrete_moments

_NARROW = 5  # variables in a test, up to which elimination by hand is quicker than LAPACK


@dataclasses.dataclass(frozen=True)
class FisherZ:
    """Tests partial correlations by √(n − |given| − 3) · atanh ρ, and invariance by F tests of weights and variances.

    Passing this test says that integer columns are quantities.
    """

    def bind(self, data: Any) -> Tests:
        if are_moments(data):
            moments = concrete_moments(data)
            return MomentTests(moments.design.settings, moments)
        dataset = Dataset.of(data)
        untargeted = Dataset(dataset.names, tuple(Setting(setting.table) for setting in dataset.settings))
        return MomentTests(dataset.interventions, concrete_moments(untargeted))


class MomentTests(Tests):
    batch = 2**15

    def __init__(self, settings: Sequence[tuple[Any, str]], moments: Moments) -> None:
        self.names, self.settings, self.counts = moments.names, settings, moments.counts.tolist()
        self._pooled = functools.lru_cache(64)(lambda group: moments.pooled(np.isin(range(len(settings)), group)))
        self._precision = functools.lru_cache(1)(self._inverted)
        self._correlation = functools.cache(self._checked_correlation)

    def _checked_correlation(self, group: Group) -> tuple[float, np.ndarray]:
        rows, covariance = self._pooled(group)
        require_independent(rows, covariance, self.names)
        scales = np.sqrt(covariance.diagonal())
        return rows, covariance / scales / scales[:, None]

    def strengths(self, group: Group) -> np.ndarray:
        return (self._correlation(group)[1] ** 2).sum(0)

    def first_orders(self) -> list[np.ndarray]:
        rows, correlation = self._correlation(self.observational)
        return first_orders(Moments(correlation, rows), np.log(rows))

    def independent(self, group: Group, queries: np.ndarray) -> np.ndarray:
        rows, correlation = self._correlation(group)
        if queries.shape[1] > _NARROW and (queries[:, 2:] == queries[:1, 2:]).all():  # one regression serves all
            given, ends = queries[0, 2:], queries[:, :2].T
            factor = np.linalg.cholesky(correlation[np.ix_(given, given)])
            a, b = (np.linalg.solve(factor, correlation[np.ix_(given, end)]) for end in ends)
            link = correlation[ends[0], ends[1]] - (a * b).sum(0)
            return _p_values(link / np.sqrt((1 - (a * a).sum(0)) * (1 - (b * b).sum(0))), rows - len(given))
        ((first, link), (_, second)), ranks = conditional_covariances(correlation, queries, 2)
        return _p_values(link / np.sqrt(first * second), rows - ranks)

    def each_given_the_rest(self, group: Group, node: int, others: np.ndarray) -> np.ndarray:
        """One inverse serves all of these tests, and those of the other variables in the same set."""
        together = np.sort(np.append(others, node))
        precision = self._precision(group, tuple(together.tolist()))
        own, rest = together.searchsorted(node), together.searchsorted(others)
        partial = precision[own, rest] / np.sqrt(precision[own, own] * precision[rest, rest])
        return _p_values(partial, self._correlation(group)[0] - len(others) + 1)

    def _inverted(self, group: Group, nodes: tuple[int, ...]) -> np.ndarray:
        return np.linalg.inv(self._correlation(group)[1][np.ix_(nodes, nodes)])

    def invariant(self, first: Group, second: Group, queries: np.ndarray) -> np.ndarray:
        (one, one_freedom), (two, two_freedom), (both, both_freedom) = (
            self._residuals(group, queries) for group in (first, second, first + second)
        )
        freedom = one_freedom + two_freedom
        with np.errstate(all="ignore"):
            extra = both_freedom - freedom
            weights = special.fdtrc(extra, freedom, np.maximum(both / (one + two) - 1, 0) * freedom / extra)
            ratio = one / one_freedom / (two / two_freedom)
            variances = 2 * np.minimum(*(f(one_freedom, two_freedom, ratio) for f in (special.fdtr, special.fdtrc)))
        # A test with no degrees of freedom is NaN, and finds nothing.
        return np.fmin(2 * np.fmin(weights, variances), 1)

    def _residuals(self, group: Group, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums of squared residuals, and their degrees of freedom."""
        rows, covariance = self._pooled(group)
        variances, ranks = conditional_covariances(covariance, queries, 1)
        return rows * variances[0, 0].clip(0), rows - ranks - 1


def _p_values(partial: np.ndarray, rows: Any) -> np.ndarray:
    """Fisher's z, for the rows less the size of the conditioning set."""
    return special.erfc(np.sqrt(np.maximum(rows - 3, 0) / 2) * np.arctanh(np.minimum(np.abs(partial), 1 - 1e-16)))
