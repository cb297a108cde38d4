"""Discovery with hidden variables."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np
from scipy import special

from jgscm.discovery.checks import check_counts, require_observational
from jgscm.discovery.evidence import FEWEST_ROWS, warn_of_small_settings
from jgscm.discovery.independence.base import Group, Tests
from jgscm.discovery.methods import ConstraintMethod
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.discovery.separation import Separations, unshielded_triples
from jgscm.graph.ancestral import CIRCLE, Orienter, possible_separators
from jgscm.graph.base import Graph
from jgscm.graph.knowledge import Rules

_MOST_SETS = 15_000
_MOST_PAIRED = 24  # settings, whose pairs each become a node


@dataclasses.dataclass(frozen=True)
class _Contrast:
    """Two groups of settings, and the variables whose mechanisms differ between them, if those are known."""

    first: Group
    second: Group
    targets: frozenset[str] | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FCI(ConstraintMethod):
    """Learns a partial ancestral graph, which stays true if there are hidden common causes (Spirtes et al.; Zhang).

    An arrowhead at b says that b is no ancestor of the other end, a tail that it is one, and a circle nothing. Tiers
    and forbidden directions give arrowheads, never tails. It assumes no selection bias, and takes observational data,
    the arguments of `ConstraintMethod`, and this:

    Args:
        depth: The size of the largest conditioning set. The default has no bound, except that in the second pass, whose
            sets need not be neighbours, a variable stops at the first size with over 15,000 sets.
    """

    depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(depth=self.depth)

    def _design(self, tests: Tests) -> tuple[list[Group], list[_Contrast]]:
        """The groups in which independence is tested, and the pairs of groups that are compared."""
        require_observational(tests.settings, "FCI", "IFCI()")
        return [tests.observational], []

    def search(self, data: Any) -> Discovery:
        tests, rules = self.bind(data)
        groups, contrasts = self._design(tests)
        ranking = tests.ranking(groups[0])  # the search numbers the variables by it
        problem = _Augmented(tests, groups, contrasts, ranking, rules.reordered(ranking))
        with progress(type(self).__name__) as report:
            separations = Separations(problem.test, len(problem.possible), self.alpha, tests.batch, report)
            adjacent = separations.thin(
                problem.possible, problem.kept, lambda now, _: problem.observed(now), self.depth
            )
            separations.reconsider(adjacent, problem.observed(adjacent), self.depth)
            distant = problem.observed(possible_separators(problem.colliders(adjacent, separations).marks))
            adjacent = separations.thin(adjacent, problem.kept, lambda _, n: self._affordable(distant, n), self.depth)
        orienter = problem.colliders(adjacent, separations)
        problem.orient_targets(orienter)
        orienter.close()
        place = np.argsort(ranking)
        graph = Graph.from_marks(orienter.marks[np.ix_(place, place)], tests.names)
        return Discovery(graph, shifts=problem.shifts(adjacent))

    def _affordable(self, candidates: np.ndarray, size: int) -> np.ndarray:
        sets = [math.comb(count, min(size, count // 2)) for count in candidates.sum(1).tolist()]
        return candidates & np.array([self.depth is not None or count <= _MOST_SETS for count in sets])[:, None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class IFCI(FCI):
    """`FCI` that also compares each pair of settings, to see which conditional laws stay the same (Kocaoglu et al.).

    Interventions may be hard or soft, and their targets unknown (Jaber et al.). Independence is tested in the settings
    that cut no edge, so there must be one. Of more than 24 settings, each is compared only with the observational rows,
    or else with the first setting. It takes the arguments of `FCI`, and this:

    Args:
        same_mechanisms: Whether a target is changed in the same way wherever it appears, as the published method
            assumes. That orients more, but falsely if two drugs or doses act on one target.
    """

    same_mechanisms: bool = False

    def _design(self, tests: Tests) -> tuple[list[Group], list[_Contrast]]:
        groups = [tests.observational] * bool(tests.observational)
        groups += [(position,) for position in range(len(tests.settings)) if position not in tests.observational]
        whole = [group for group in groups if group == tests.observational or tests.settings[group[0]][1] == "soft"]
        if not whole:
            raise ValueError("IFCI needs a setting that is observational or soft, since hard ones hide edges.")
        # A test on a few rows finds no change, which would pass for invariance.
        small = [group for group in groups if sum(tests.counts[position] for position in group) < FEWEST_ROWS]
        warn_of_small_settings([group[0] for group in small] if len(groups) > 1 else [])
        groups = [group for group in groups if group not in small]
        pairs = itertools.combinations(groups, 2)
        contrasts = []
        for first, second in pairs if len(groups) <= _MOST_PAIRED else itertools.islice(pairs, len(groups) - 1):
            one, two = tests.settings[first[0]][0], tests.settings[second[0]][0]
            differ = frozenset.symmetric_difference if self.same_mechanisms else frozenset.union
            contrasts.append(_Contrast(first, second, None if None in (one, two) else differ(frozenset(one), two)))
        return whole, contrasts


class _Augmented:
    """The variables, followed by a source node for each contrast that points at whatever differs in it."""

    def __init__(
        self, tests: Tests, groups: list[Group], contrasts: list[_Contrast], ranking: np.ndarray, rules: Rules
    ) -> None:
        self._tests, self._groups, self._contrasts, self._ranking = tests, groups, contrasts, ranking
        self._size = size = len(ranking)
        self._names = [tests.names[node] for node in ranking]
        self._allowed, self._required, self._precedes = (
            np.pad(matrix, (0, len(contrasts))) for matrix in (rules.allowed, rules.required, rules.precedes)
        )
        self._allowed[size:, :size] = self._precedes[size:, :size] = True
        for source, contrast in enumerate(contrasts, size):
            self._required[source, :size] = [name in (contrast.targets or ()) for name in self._names]
        self.possible, self.kept = self._allowed | self._allowed.T, self._required | self._required.T

    def observed(self, candidates: np.ndarray) -> np.ndarray:
        return candidates & (np.arange(len(candidates)) < self._size)

    def test(self, queries: np.ndarray) -> np.ndarray:
        queries = np.column_stack([np.maximum(*queries.T[:2]), np.minimum(*queries.T[:2]), queries[:, 2:]])
        sources, p_values = (queries[:, 0] - self._size).clip(-1), np.ones(len(queries))
        for source in np.unique(sources):
            chosen = (sources == source) & (queries[:, 1] < self._size)
            if not chosen.any():
                continue
            if source >= 0:
                contrast = self._contrasts[source]
                p_values[chosen] = self._tests.invariant(
                    contrast.first, contrast.second, self._ranking[queries[chosen, 1:]]
                )
            else:  # Fisher's combination, which leaves a single p-value as it is
                each = [self._tests.independent(group, self._ranking[queries[chosen]]) for group in self._groups]
                evidence = -2 * np.log(np.maximum(each, 1e-300)).sum(0)
                p_values[chosen] = each[0] if len(each) == 1 else special.chdtrc(2 * len(each), evidence)
        return p_values

    def colliders(self, adjacent: np.ndarray, separations: Separations) -> Orienter:
        """Circles, apart from what the knowledge and the unshielded colliders decide."""
        orienter = Orienter(adjacent.astype(np.int8) * np.int8(CIRCLE), self._allowed, separations.between)
        for a, b in np.argwhere(self._required).tolist():
            orienter.direct(a, b)
        for a, b in np.argwhere(adjacent & ~self._allowed.T).tolist():
            (orienter.direct if a >= self._size else orienter.head)(a, b)
        # Each contrast that acts on a variable judges the same marks, so a single error among many must not decide.
        votes = np.zeros((self._size, self._size), int)
        for a, middle, b in unshielded_triples(adjacent, self._size):
            if (given := separations.between(a, b)) is None:
                continue
            if b >= self._size:
                votes[a, middle] += -1 if middle in given else 1
            elif middle not in given:
                orienter.head(a, middle)
                orienter.head(b, middle)
        for a, middle in np.argwhere(votes > 0).tolist():
            orienter.head(a, middle)
        return orienter

    def orient_targets(self, orienter: Orienter) -> None:
        """If a change of x alone shows in a neighbour y whatever is given, then x is an ancestor of y."""
        marks = orienter.marks
        for source, contrast in enumerate(self._contrasts, self._size):
            if contrast.targets is not None and len(contrast.targets) == 1:
                x = self._names.index(min(contrast.targets))
                for y in np.flatnonzero((marks[source] != 0) & (marks[x] != 0)).tolist():
                    orienter.direct(x, y)

    def shifts(self, adjacent: np.ndarray) -> dict[int, tuple[str, ...]]:
        """What no conditioning makes invariant between the observational rows and each experiment."""
        shifts = {}
        for source, contrast in enumerate(self._contrasts, self._size):
            nodes = np.sort(self._ranking[(adjacent & ~self.kept)[source, : self._size]])
            if contrast.first == self._tests.observational and len(nodes):
                shifts[contrast.second[0]] = tuple(self._tests.names[node] for node in nodes)
        return shifts
