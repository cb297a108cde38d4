"""The best DAG as an integer program with a variable for each family. Cuts and variables are added as needed."""

import itertools
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse

from jgscm.discovery import imset_cuts
from jgscm.discovery.imset_cuts import Cut, Solution
from jgscm.discovery.imset_families import Families

_CLUSTERS, _ENTROPIES, _FAMILIES = 60, 25, 30  # added in one round; the last for each variable
_PATIENCE = 12  # rounds in which the relaxation must close a tenth of its gap
_MOST_FOR_BRANCHING = 1_500  # families, beyond which HiGHS can take hours
_MOST_FOR_SUBSETS = 24  # variables
_QUICK_FOR_SUBSETS = 20  # variables, on which they take a fraction of a second and branching may take minutes
_IDLE = 3  # rounds after which a slack cut is dropped


class Program:
    """
    Args:
        correlation: That of Gaussian data, which suggests strong cuts. The result does not depend on it.

    Attributes:
        best: The family of each variable in the best DAG so far.
        bound: No DAG has a higher sum of values.
        stage: How far it has gone: "relaxation", "branching" or "subsets".
    """

    def __init__(
        self,
        families: Families,
        correlation: np.ndarray | None,
        tolerance: float,
        seconds: float,
        report: Callable[[str], None],
    ) -> None:
        self._families, self._correlation, self._tolerance, self._report = families, correlation, tolerance, report
        self._deadline, self._generator = time.monotonic() + seconds, np.random.default_rng(0)
        self._cuts: dict[Cut, int] = {}  # with the number of rounds for which each has been slack
        self._tables: dict[Any, np.ndarray] = {}
        self.stage = "relaxation"
        self._ceilings = families.values.copy()  # for each family, a bound on the DAGs that have it
        self.best, self.bound = families.rounded(families.starts[:-1], np.ones(families.size)), 0.0

    @property
    def _value(self) -> float:
        return float(self._families.values[self.best].sum())

    @property
    def gap(self) -> float:
        return self.bound - self._value if self.bound - self._value > self._tolerance else 0.0

    def _goes_on(self) -> bool:
        self._report(f"the optimum is at most {self.gap:.2f} above the best so far")
        return self.gap > 0 and time.monotonic() < self._deadline

    def _options(self) -> dict[str, Any]:
        left = self._deadline - time.monotonic()
        return {"time_limit": max(left, 1e-3)} if left < math.inf else {}

    def _useful(self) -> np.ndarray:
        return np.union1d(np.flatnonzero(self._ceilings > self._value), self.best)

    def solve(self) -> None:
        """Until the gap is closed or the time is over."""
        self._relax()
        most = _MOST_FOR_SUBSETS if len(self._useful()) > _MOST_FOR_BRANCHING else _QUICK_FOR_SUBSETS
        if self._goes_on() and self._families.size <= most:
            self.best, self.stage = self._families.best_dag(self._useful()), "subsets"
            self.bound = self._value
        while self._goes_on():
            chosen, self.stage = self._useful(), "branching"
            cuts, limits, each = self._rows(chosen)
            rows = [optimize.LinearConstraint(each, 1, 1), optimize.LinearConstraint(cuts, ub=limits)]  # pyright: ignore
            # SciPy takes no first solution, so the best so far enters as a cutoff, which that DAG just passes.
            cutoff = 0.01 + self._tolerance - self._value
            options = self._options() | {"mip_rel_gap": 0, "objective_bound": cutoff, "mip_heuristic_effort": 0.0}
            options["presolve"] = len(chosen) <= _MOST_FOR_BRANCHING  # on more it would overrun the time limit
            with warnings.catch_warnings(action="ignore"):  # SciPy warns that it hands some options on to HiGHS
                found = optimize.milp(-self._families.values[chosen], integrality=1, constraints=rows, options=options)
            _check(found)
            if found.mip_dual_bound is not None:
                self.bound = min(self.bound, -found.mip_dual_bound)
            if found.x is not None and not self._separate(chosen, found.x.round()) and found.success:
                # An optimum without a cycle is a DAG, and rounding has kept or improved it.
                self.bound = min(self.bound, self._value)

    def _relax(self) -> None:
        """Tightens the linear relaxation for as long as that pays."""
        families, gaps = self._families, []
        chosen = np.union1d(self.best, families.starts[:-1])
        # An entry of the matrix costs about as much as a subset does, so the relaxation cannot take far longer.
        budget = 2 ** max(families.size, _QUICK_FOR_SUBSETS) if families.size <= _MOST_FOR_SUBSETS else math.inf
        while self._goes_on() and budget > 0:
            cuts, limits, each = self._rows(chosen)
            budget -= cuts.nnz
            costs, ones = -families.values[chosen], np.ones(families.size)
            options = self._options() | {"presolve": False}
            found = optimize.linprog(costs, cuts, limits, each, ones, method="highs-ds", options=options)
            _check(found)
            if not found.success:
                return
            useful = self._useful()
            losses = self._price(useful, np.maximum(-found.ineqlin.marginals, 0), limits)
            slack = zip(self._cuts.items(), found.ineqlin.residual > 1e-6, strict=True)
            self._cuts = {cut: (idle + 1) * bool(loose) for (cut, idle), loose in slack if idle < _IDLE or not loose}
            gaps.append(self.gap)
            if len(gaps) > _PATIENCE and gaps[-1] > 0.9 * gaps[-1 - _PATIENCE]:
                return
            self._separate(chosen, found.x)
            ranked = useful[np.lexsort((losses, families.nodes[useful]))]
            owners = families.nodes[ranked]
            leading = ranked[np.arange(len(ranked)) - owners.searchsorted(owners) < _FAMILIES]
            near = np.intersect1d(chosen, useful[losses < self.gap / 4])
            chosen = np.unique([*leading, *near, *chosen[found.x > 1e-7], *self.best])

    def _price(self, useful: np.ndarray, prices: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Any prices of the cuts give a bound. Returns how far below it the DAGs with each family must stay."""
        nodes, masks, reduced = (
            part[useful] for part in (self._families.nodes, self._families.masks, self._families.values)
        )
        for cut, price in itertools.compress(zip(self._cuts, prices, strict=True), prices):
            reduced -= price * cut.terms(nodes, masks)
        tops = np.maximum.reduceat(reduced, nodes.searchsorted(np.arange(self._families.size)))
        bound, losses = float(tops.sum() + prices @ limits), tops[nodes] - reduced
        self.bound, self._ceilings[useful] = min(self.bound, bound), np.minimum(self._ceilings[useful], bound - losses)
        return losses

    def _rows(self, chosen: np.ndarray) -> tuple[Any, np.ndarray, Any]:
        """The cuts with their limits, and the rows that give each variable one family."""
        nodes, masks = self._families.nodes[chosen], self._families.masks[chosen]
        terms = np.array([cut.terms(nodes, masks) for cut in self._cuts], float).reshape(-1, len(chosen))
        each = sparse.csr_array(np.arange(self._families.size)[:, None] == nodes, dtype=float)
        return sparse.csr_array(terms), np.array([cut.limit() for cut in self._cuts]), each

    def _separate(self, chosen: np.ndarray, shares: np.ndarray) -> bool:
        """Rounds a solution to a DAG, and adds cuts that it violates. Returns whether a cluster is among them."""
        families, used = self._families, shares > 1e-7
        chosen, shares = chosen[used], shares[used]
        if families.values[dag := families.rounded(chosen, shares)].sum() > self._value + self._tolerance / 10:
            self.best = dag
        solution = Solution(families.size, families.nodes[chosen], families.masks[chosen], shares)
        found = imset_cuts.violated_clusters(solution, _CLUSTERS)
        self._cuts |= dict.fromkeys(found, 0)
        for table in self._entropy_tables():
            self._cuts |= dict.fromkeys(imset_cuts.violated_entropies(solution, table, _ENTROPIES, self._generator), 0)
        return bool(found)

    def _entropy_tables(self) -> list[np.ndarray]:
        """Those of the best DAG's fit, and of the data or of that DAG with other weights."""
        if (correlation := self._correlation) is None:
            return []
        parents, generator = self._families.masks[self.best], self._generator
        if (key := parents.tobytes()) not in self._tables:
            data = self._tables[None] if self._tables else imset_cuts.entropies(correlation)
            self._tables = {None: data, key: imset_cuts.entropies_of(correlation, parents)}
        if generator.random() < 0.3:
            return list(self._tables.values())
        factors = generator.choice([0.7, 1, 1.5, 2.5]) * generator.lognormal(0, 0.3, correlation.shape)
        return [self._tables[key], imset_cuts.entropies_of(correlation, parents, factors)]


def _check(found: Any) -> None:
    if found.status > 1:  # 1 is the time limit
        raise RuntimeError(f"HiGHS failed: {found.message} Use Exact() or OrderSearch().")
