"""The best DAG as an integer program, with cuts and variables added as they are needed.

There is a variable x(j, P) for each family, and the imset is their linear image: c(A) = Σ_{j ∈ A} Σ_{P ⊇ A∖j} x(j, P).
In a DAG the first k nodes of a set A have fewer than k parents in it, which gives the cut (A, k):

    Σ_{j ∈ A} Σ_{|P ∩ A| ≥ k} x(j, P) ≤ |A| − k.

For k = 1 it forbids cycles, and for k = |A| − 1 it says c(A) ≤ 1.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse

from jgscm.discovery.imset_families import Families
from jgscm.graph.orientation import find_cycle
from jgscm.graph.pattern import mask_of

Cut = tuple[int, int]

_VIOLATED = 1e-4
_CUTS_PER_ROUND = 100
_FAMILIES_PER_ROUND = 20  # of each variable
_DEEPEST = 4


class Program:
    """
    Attributes:
        best: The family of each variable in the best DAG so far.
        bound: No DAG has a higher sum of values.
    """

    def __init__(self, families: Families, tolerance: float, seconds: float, report: Callable[[str], None]) -> None:
        self._families, self._tolerance, self._report = families, tolerance, report
        self._deadline, self._cuts = time.monotonic() + seconds, list[Cut]()
        self.best, self.bound = families.rounded(families.starts[:-1], np.ones(families.size)), 0.0

    @property
    def gap(self) -> float:
        gap = self.bound - float(self._families.values[self.best].sum())
        return gap if gap > self._tolerance else 0.0

    def _goes_on(self) -> bool:
        self._report(f"{len(self._cuts):,} cuts, gap {self.gap:.2f}")
        return self.gap > 0 and time.monotonic() < self._deadline

    def _options(self) -> dict[str, Any]:
        left = self._deadline - time.monotonic()
        return {"time_limit": max(left, 1e-3)} if left < math.inf else {}

    def solve(self) -> None:
        """Until the gap is closed or the time is over."""
        ceilings = self._relax()
        while self._goes_on():
            # A family is of no use if every DAG with it is bounded by the best so far.
            useful = ceilings > self._families.values[self.best].sum()
            useful[self.best] = True
            chosen = np.flatnonzero(useful)
            cuts, limits, each = self._rows(chosen)
            rows = [optimize.LinearConstraint(each, 1, 1), optimize.LinearConstraint(cuts, ub=limits)]  # pyright: ignore
            options = self._options() | {"mip_rel_gap": 0}
            found = optimize.milp(-self._families.values[chosen], integrality=1, constraints=rows, options=options)
            _check(found)
            if found.mip_dual_bound is not None:
                self.bound = min(self.bound, -found.mip_dual_bound)
            if found.x is not None:
                chosen = chosen[found.x > 0.5]
                self._round(chosen, np.ones(len(chosen)))
                if not self._separate(chosen, np.ones(len(chosen))) and found.success:
                    self.bound = min(self.bound, self._families.values[chosen].sum())
                    return

    def _relax(self) -> np.ndarray:
        """Solves the linear relaxation. Returns, for each family, a bound on the DAGs that have it."""
        families = self._families
        chosen, ceilings = np.union1d(self.best, families.starts[:-1]), families.values
        while self._goes_on():
            cuts, limits, each = self._rows(chosen)
            costs, ones = -families.values[chosen], np.ones(families.size)
            found = optimize.linprog(costs, cuts, limits, each, ones, method="highs-ds", options=self._options())
            _check(found)
            if not found.success:
                break
            # Any prices of the cuts give a bound, whichever families the program has seen.
            prices, reduced = np.maximum(-found.ineqlin.marginals, 0), families.values.copy()
            for at in np.flatnonzero(prices):
                reduced -= prices[at] * _counts_in(*self._cuts[at], families.nodes, families.masks)
            tops = np.maximum.reduceat(reduced, families.starts[:-1])
            bound = float(tops.sum() + prices @ limits)
            self.bound, ceilings = min(self.bound, bound), np.minimum(ceilings, bound + reduced - tops[families.nodes])
            reduced += found.eqlin.marginals[families.nodes]
            reduced[chosen] = 0
            fresh = np.flatnonzero(reduced > 1e-7)
            fresh = fresh[np.lexsort((-reduced[fresh], families.nodes[fresh]))]
            owners = families.nodes[fresh]
            fresh = fresh[np.arange(len(fresh)) - owners.searchsorted(owners) < _FAMILIES_PER_ROUND]
            used = found.x > 1e-7
            self._round(chosen[used], found.x[used])
            if not self._separate(chosen[used], found.x[used]) and not len(fresh):
                break
            chosen = np.union1d(chosen, [*fresh, *self.best])
        return ceilings

    def _rows(self, chosen: np.ndarray) -> tuple[Any, np.ndarray, Any]:
        """The cuts with their limits, and the rows that give each variable one family."""
        nodes, masks = self._families.nodes[chosen], self._families.masks[chosen]
        sets, depths = np.array(self._cuts, np.int64).reshape(-1, 2).T
        cuts = sparse.csr_array(_counts_in(sets[:, None], depths[:, None], nodes, masks), dtype=float)
        each = sparse.csr_array(np.arange(self._families.size)[:, None] == nodes, dtype=float)
        return cuts, np.bitwise_count(sets) - depths.astype(float), each

    def _round(self, chosen: np.ndarray, shares: np.ndarray) -> None:
        values = self._families.values
        self.best = max(self.best, self._families.rounded(chosen, shares), key=lambda dag: values[dag].sum())

    def _separate(self, chosen: np.ndarray, shares: np.ndarray) -> bool:
        """Adds cuts that this solution violates, found by local search over sets. A cycle is never missed."""
        nodes, masks, size = self._families.nodes[chosen], self._families.masks[chosen], self._families.size
        bits, arrows, whole = 1 << np.arange(size), np.zeros((size, size), bool), shares > 0.5
        arrows[:, nodes[whole]] = masks[whole] & bits[:, None] > 0
        own = masks | 1 << nodes
        joined = [own[one] | own[two] for one, two in np.argwhere(masks[:, None] >> nodes & 1)]
        seeds = np.unique([*own, *joined, mask_of(find_cycle(arrows)), 2**size - 1])
        found: dict[Cut, float] = {}
        for depth in range(1, _DEEPEST + 1):
            sets, seen = seeds[np.bitwise_count(seeds) > depth], set()
            while len(sets):
                near = sets[:, None] ^ np.append(0, bits)
                slack = np.bitwise_count(near) - float(depth)
                excess = np.where(slack > 0, _counts_in(near[..., None], depth, nodes, masks) @ shares - slack, -np.inf)
                found |= {(int(a), depth): e for a, e in zip(sets, excess[:, 0], strict=True) if e > _VIOLATED}
                seen.update(sets.tolist())
                # Of equally violated sets the smaller one gives the stronger cut.
                steps = near[np.arange(len(sets)), (excess - 1e-6 * slack).argmax(1)]
                sets = np.array(sorted(set(steps.tolist()) - seen), np.int64)
        fresh = sorted(found.keys() - set(self._cuts), key=lambda cut: (-found[cut] / cut[0].bit_count(), cut))
        self._cuts += fresh[:_CUTS_PER_ROUND]
        return bool(fresh)


def _counts_in(sets: Any, depth: Any, nodes: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Whether each family is on the left of the cut."""
    return (sets >> nodes & 1 > 0) & (np.bitwise_count(sets & masks) >= depth)


def _check(found: Any) -> None:
    if found.status > 1:  # 1 is the time limit
        raise RuntimeError(f"HiGHS failed: {found.message} Use Exact() or OrderSearch().")
