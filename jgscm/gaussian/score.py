"""The decomposable Gaussian score that searches maximise."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgscm.fitting.result import penalized
from jgscm.gaussian.moments import MOST_NUMBERS, Moments, require_independent

Family = Sequence[Sequence[int]]
"""A variable's parents, by position, in blocks that share a weight."""


def concrete_moments(data: Any) -> Moments:
    moments = Moments.of(data)
    if not isinstance(moments.counts, np.ndarray) or moments.counts.ndim != 1:
        raise ValueError("A search takes one concrete data set, not a batch or a traced one.")
    return moments


def pooled_mechanisms(moments: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The checked covariances that `Design.mechanisms` need, then each mechanism's position among them, and rows."""
    names, mechanisms, targeted = moments.names, moments.design.mechanisms(), moments.design.targeted()
    pools = {settings: at for at, settings in enumerate(dict.fromkeys(settings for _, settings in mechanisms))}
    if len(pools) * len(names) ** 2 > MOST_NUMBERS:
        raise ValueError(f"{len(names):,} columns are too many for {len(pools):,} different patterns of targets.")
    hard = np.array([kind == "hard" for _, kind in moments.design.settings])
    counts, covariances = [], []
    for settings in pools:
        chosen = np.isin(np.arange(len(targeted)), settings)
        count, covariance = moments.pooled(chosen)
        # A column that is clamped in all of these rows is no fault: it just cannot be a parent here.
        used = np.flatnonzero(~((targeted & hard[:, None])[chosen].all(0) & (covariance.diagonal() == 0)))
        try:
            require_independent(count, covariance[used][:, used], [names[i] for i in used])
        except ValueError as error:
            where = "" if chosen.all() else f"In setting {', '.join(map(str, settings))}: "
            raise ValueError(f"{where}{error}") from None
        counts.append(count)
        covariances.append(covariance)
    pool = np.array([pools[settings] for _, settings in mechanisms])
    return np.array(covariances), pool, np.array(counts)[pool]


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
        moments = concrete_moments(data)
        for position, (targets, kind) in enumerate(moments.design.settings):
            if targets and kind == "soft":
                raise ValueError(f"Setting {position} is a soft intervention, and this method takes only hard ones.")
        return cls(moments, penalty, *pooled_mechanisms(moments))

    @property
    def names(self) -> tuple[str, ...]:
        return self.moments.names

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
