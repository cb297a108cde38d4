"""The decomposable Gaussian score that searches maximise."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgscm.fitting.result import penalized
from jgscm.gaussian.moments import MOST_NUMBERS, Moments, require_independent

Family = Sequence[Sequence[int]]
"""A variable's parents, by position, in blocks that share a weight."""


@dataclasses.dataclass(frozen=True, eq=False)
class GaussianScore:
    """The sum over variables of ℓ_j − (penalty · (blocks_j + 1) + edge_penalty · parents_j) / 2 · log n.

    Larger is better, and the default penalties give BIC. Each variable is judged on the rows in which it is no target.

    Attributes:
        covariances: One matrix for each set of settings that some variable is judged on.
        pool: The position of each variable's matrix.
        rows: The number of rows behind each variable's matrix.
    """

    moments: Moments
    penalty: float
    covariances: np.ndarray
    pool: np.ndarray
    rows: np.ndarray
    edge_penalty: float = 0.0

    @classmethod
    def of(cls, data: Any, penalty: float = 1.0) -> "GaussianScore":
        """Refuses soft interventions, and columns that are constant or linearly dependent."""
        moments = Moments.of(data)
        if not isinstance(moments.counts, np.ndarray) or moments.counts.ndim != 1:
            raise ValueError("A search takes one concrete data set, not a batch or a traced one.")
        for position, (targets, kind) in enumerate(moments.design.settings):
            if targets and kind == "soft":
                raise ValueError(f"Setting {position} is a soft intervention, and this method takes only hard ones.")
        patterns, pool = np.unique(moments.design.untargeted().T, axis=0, return_inverse=True)
        if len(patterns) * len(pool) ** 2 > MOST_NUMBERS:
            raise ValueError(f"{len(pool):,} columns are too many for {len(patterns):,} different patterns of targets.")
        counts, covariances = zip(*map(moments.pooled, patterns), strict=True)
        for position, (count, covariance) in enumerate(zip(counts, covariances, strict=True)):
            # A column that is clamped in all of these rows is no fault: it just cannot be a parent here.
            clamped = moments.design.targeted()[patterns[position]].all(0) & (covariance.diagonal() == 0)
            used = np.flatnonzero(~clamped)
            require_independent(count, covariance[np.ix_(used, used)], [moments.names[i] for i in used])
        return cls(moments, penalty, np.array(covariances), pool.ravel(), np.array(counts)[pool.ravel()])

    @property
    def names(self) -> tuple[str, ...]:
        return self.moments.names

    @property
    def targets(self) -> list[tuple[str, ...]]:
        return [targets for targets, _ in self.moments.design.settings]

    @property
    def price(self) -> float:
        """What one parameter costs."""
        return -float(penalized(0, 1, self.moments.counts.sum(), self.penalty))

    @property
    def edge_price(self) -> float:
        """What an edge costs apart from its weight."""
        return self.price * self.edge_penalty / self.penalty

    def local(self, node: int, variance: Any, blocks: Any) -> Any:
        """A variable's term, for its residual variance on so many blocks."""
        return -self.rows[node] / 2 * (np.log(2 * np.pi * variance) + 1) - self.price * (blocks + 1)

    def variance(self, node: int, family: Family) -> float:
        """The residual variance of a variable on the sums of the blocks, or infinity if a parent is constant."""
        covariance = self.covariances[self.pool[node]]
        parents = [parent for block in family for parent in block]
        if not covariance[parents, parents].all():
            return np.inf
        sums = np.repeat(np.eye(len(family)), list(map(len, family)), axis=1)
        cross = sums @ covariance[parents, node]
        return covariance[node, node] - cross @ np.linalg.solve(sums @ covariance[parents][:, parents] @ sums.T, cross)

    def family(self, node: int, family: Family) -> float:
        edges = sum(map(len, family))
        return float(self.local(node, self.variance(node, family), len(family))) - self.edge_price * edges

    def total(self, families: Sequence[Family]) -> float:
        return sum(self.family(node, family) for node, family in enumerate(families))
