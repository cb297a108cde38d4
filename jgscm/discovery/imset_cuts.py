"""Inequalities that all imsets of DAGs satisfy, and the search for those that a solution violates.

They are written in the variables x(j, P) of the families, whose linear image is the imset:
c(A) = Σ_{j ∈ A} Σ_{P ⊇ A∖j} x(j, P). Sets are bit masks.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jgscm.gaussian.conditioning import log_determinants
from jgscm.graph.orientation import find_cycle
from jgscm.graph.pattern import mask_of, members

_VIOLATED = 1e-4
_DEEPEST = 4
_RANDOM_STARTS = 40


class Solution(NamedTuple):
    """The families that have a positive share."""

    size: int
    nodes: np.ndarray
    masks: np.ndarray
    shares: np.ndarray


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Σ_{j ∈ A} Σ_{|P ∩ A| ≥ k} x(j, P) ≤ |A| − k, since the first k nodes of A have fewer than k parents in it.

    For k = 1 it forbids cycles, and for k = |A| − 1 it says c(A) ≤ 1.
    """

    inside: Any
    depth: int

    def terms(self, nodes: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return (self.inside >> nodes & 1 > 0) & (np.bitwise_count(self.inside & masks) >= self.depth)

    def limit(self) -> Any:
        return np.maximum(np.bitwise_count(self.inside) - float(self.depth), 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Entropy:
    """Σ_{j ∈ A} Σ_P x(j, P) h(j | P ∩ A, D) ≥ h(A | D), by the chain rule for the entropy h of any distribution.

    Without these, a mixture of cyclic graphs explains Gaussian data far better than any DAG can.
    """

    inside: Any
    given: Any
    table: np.ndarray

    def terms(self, nodes: np.ndarray, masks: np.ndarray) -> np.ndarray:
        known = masks & self.inside | self.given
        return (self.inside >> nodes & 1) * (self.table[known] - self.table[known | 1 << nodes])

    def limit(self) -> Any:
        # The margin keeps rounding from cutting off a DAG that meets the cut exactly.
        return self.table[self.given] - self.table[self.inside | self.given] + 1e-8


Cut = Cluster | Entropy


def violated_clusters(solution: Solution, most: int) -> list[Cut]:
    """It misses no cycle of a whole-numbered solution."""
    size, nodes, masks, shares = solution
    bits, arrows, whole = 1 << np.arange(size), np.zeros((size, size), bool), shares > 0.5
    arrows[:, nodes[whole]] = masks[whole] & bits[:, None] > 0
    own = masks | 1 << nodes
    joined = [own[one] | own[two] for one, two in np.argwhere(masks[:, None] >> nodes & 1)[:: 1 + len(own) // 40]]
    seeds, found = np.unique(np.array([*own, *joined, mask_of(find_cycle(arrows)), 2**size - 1])), []
    for depth in range(1, _DEEPEST + 1):
        starts = seeds[np.bitwise_count(seeds) > depth, None]
        found += _climb(solution, starts, lambda a, depth=depth: Cluster(a, depth), depth)
    return [cut for _, cut in sorted(found, key=lambda entry: entry[0])[:most]]


def violated_entropies(solution: Solution, table: np.ndarray, most: int, generator: np.random.Generator) -> list[Cut]:
    """`table` has the entropy of each set."""
    inside, given = generator.integers(len(table), size=(2, _RANDOM_STARTS))
    own = [*(solution.masks | 1 << solution.nodes), len(table) - 1]
    starts = np.array([*((mask, 0) for mask in own), *zip(inside, given & ~inside, strict=True)])
    found = _climb(solution, starts, lambda a, d: Entropy(a, d, table), 1)
    return [cut for _, cut in sorted(found, key=lambda entry: entry[0])[:most]]


def _climb(
    solution: Solution, points: np.ndarray, cut_of: Callable[..., Cut], fewest: int
) -> Iterator[tuple[float, Cut]]:
    """Steepest ascent of the violation from each row of disjoint sets. Yields each violated cut with its rank."""
    bits, seen = np.append(0, 1 << np.arange(solution.size)), set()
    own = np.eye(points.shape[1], dtype=bool)[:, None]
    while len(points):
        # A step moves one variable into one of the sets, or out of it.
        near = np.where(own, points[:, None, None] ^ bits[:, None], points[:, None, None] & ~bits[:, None])
        near = near.reshape(len(points), -1, points.shape[1])
        cuts, sizes = cut_of(*np.moveaxis(near, -1, 0)[..., None]), np.bitwise_count(near[..., 0])
        excess = (cuts.terms(solution.nodes, solution.masks) * solution.shares).sum(-1) - cuts.limit()[..., 0]
        excess[sizes <= fewest] = -np.inf
        for at in np.flatnonzero(excess[:, 0] > _VIOLATED):
            yield -excess[at, 0] / sizes[at, 0], cut_of(*points[at].tolist())
        seen.update(map(tuple, points.tolist()))
        # Of equally violated sets the smaller one gives the stronger cut.
        steps = near[np.arange(len(points)), (excess - 1e-6 * sizes).argmax(1)]
        points = np.array(sorted(set(map(tuple, steps.tolist())) - seen), np.int64)


def entropies_of(correlation: np.ndarray, parents: np.ndarray, factors: Any = 1.0) -> np.ndarray:
    """The table of a DAG's Gaussian fit, with its weights times `factors`. That DAG meets its cuts for all columns."""
    size = len(correlation)
    weights, variances = np.zeros((size, size)), np.ones(size)
    for node, own in enumerate(map(members, parents.tolist())):
        weights[own, node] = np.linalg.solve(correlation[np.ix_(own, own)], correlation[own, node])
        variances[node] -= correlation[node, own] @ weights[own, node]
    effects = np.linalg.inv(np.eye(size) - weights * factors)
    return entropies(effects.T * variances @ effects)


def entropies(covariance: np.ndarray) -> np.ndarray:
    """The log determinant for each set. A trace of noise keeps it well conditioned, and the cuts valid."""
    scales = np.sqrt(covariance.diagonal())
    return log_determinants(covariance / scales / scales[:, None] + 1e-7 * np.eye(len(scales)))
