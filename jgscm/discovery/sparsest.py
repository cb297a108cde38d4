"""Searches for the sparsest permutation. An order stands for its minimal I-map, as tests find it."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jgscm.discovery.checks import check_counts, require_observational
from jgscm.discovery.independence.base import Tests
from jgscm.discovery.methods import ConstraintMethod, class_of, shifts_of
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.gaussian.moments import Design
from jgscm.graph.imset import subsets
from jgscm.graph.knowledge import Rules
from jgscm.graph.orientation import topological_order
from jgscm.graph.pattern import Pattern, mask_of, masks_of, members

Parents = tuple[int, ...]
"""A DAG: each variable's parents, as a bit mask."""

_MOST_VISITS = 2000
_MOST_SUBSETS = 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class GreedySP(ConstraintMethod):
    """Reverses covered edges, depth first, and starts over from any I-map with fewer edges (Solus, Wang and Uhler).

    It takes observational data, the arguments of `ConstraintMethod`, and these:

    Args:
        depth: The length of a chain of reversals. The default has no bound, but a search that has seen 2,000 graphs
            without finding a better one ends.
        restarts: The number of further searches. They start from minimum-degree orders with random ties, after
            the first orders of `OrderSearch` if the test is Fisher's z.
        seed: Of those ties.
    """

    depth: int | None = None
    restarts: int = 9
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(1, depth=self.depth)
        check_counts(restarts=self.restarts, seed=self.seed)

    def _check(self, tests: Tests) -> None:
        require_observational(tests.settings, "GreedySP", "IGSP()")

    def search(self, data: Any) -> Discovery:
        tests, rules = self.bind(data)
        self._check(tests)
        design = Design(tests.names, tuple(tests.settings))  # pyright: ignore[reportArgumentType]
        search = _Search(tests, rules, self.alpha, random.Random(int(self.seed)))
        with progress(type(self).__name__) as report:
            starts = itertools.chain(reversed(tests.first_orders()), iter(search.minimum_degree_order, None))
            ends = [
                search.descend(search.i_map(order), self.depth, report)
                for order in itertools.islice(starts, 1 + (self.restarts or 0))
            ]
            best = search.mend(min(ends, key=search.cost), self.depth, report)
        dag = Pattern.from_parents(list(map(members, best)))
        return Discovery(class_of(dag, design, tests.counts, rules), shifts=shifts_of(tests, dag))


@dataclasses.dataclass(frozen=True, kw_only=True)
class IGSP(GreedySP):
    """`GreedySP` that also tests which laws the experiments leave unchanged (Wang et al.; Yang et al.).

    Among the sparsest graphs it prefers the one with the fewest edges that these tests contradict. Interventions may be
    hard or soft, their targets must be known, and there must be observational rows. It takes `GreedySP`'s arguments.
    """

    def _check(self, tests: Tests) -> None:
        if not tests.observational:
            raise ValueError("IGSP needs observational rows, as in (table, []). OrderSearch() does without them.")


class _Search:
    def __init__(self, tests: Tests, rules: Rules, alpha: float, generator: random.Random) -> None:
        self._tests, self._rules, self._alpha, self._random = tests, rules, alpha, generator
        self._ranking = tests.ranking(tests.observational).tolist()
        self._rank = np.argsort(self._ranking).tolist()
        self._allowed, self._required = masks_of(rules.allowed.T), masks_of(rules.required.T)
        self._experiments = {
            position: mask_of(map(tests.names.index, targets))
            for position, (targets, _) in enumerate(tests.settings)
            if targets
        }
        self._targeted = mask_of(node for targets in self._experiments.values() for node in members(targets))
        for method in (self._needed, self._invariant, self._contradicted):
            setattr(self, method.__name__, functools.lru_cache(2**18)(method))
        everyone = (1 << len(self._ranking)) - 1
        self._blankets = [self._dependent(node, everyone ^ 1 << node) for node in range(len(self._ranking))]

    def _dependent(self, node: int, others: int) -> int:
        """Those of `others` on which the variable depends given the rest of them."""
        if not others:
            return 0
        own = np.array(members(others))
        p_values = self._tests.each_given_the_rest(self._tests.observational, node, own)
        return mask_of(own[p_values <= self._alpha])

    def _needed(self, node: int, candidates: int) -> int:
        """The parents among the candidates."""
        return self._dependent(node, candidates & self._allowed[node]) | self._required[node]

    def _invariant(self, position: int, node: int, given: int) -> bool:
        query = np.array([[node, *members(given)]])
        return bool(self._tests.invariant(self._tests.observational, (position,), query)[0] > self._alpha)

    def minimum_degree_order(self) -> list[int]:
        """An order in which the variable with the fewest neighbours left goes last."""
        around, left, order = list(self._blankets), list(self._ranking), []
        for node in left:
            for other in members(around[node]):
                around[other] |= 1 << node
        while left:
            order.append(node := min(left, key=lambda node: around[node].bit_count() + self._random.random()))
            left.remove(node)
            for other in members(around[node]):
                around[other] = (around[other] | around[node]) & ~(1 << node | 1 << other)
        return order[::-1]

    def i_map(self, order: Any) -> Parents:
        parents, before = [0] * len(order), 0
        for node in self._rules.sort(np.array(order)).tolist():
            parents[node], before = self._parents(node, before), before | 1 << node
        return tuple(parents)

    def _parents(self, node: int, before: int) -> int:
        """Grows by the variables on which it depends given those so far, and shrinks. This keeps the sets small."""
        parents, pool = self._required[node], before & self._allowed[node]
        while others := members(pool & ~parents):
            queries = np.tile([node, node, *members(parents)], (len(others), 1))
            queries[:, 1] = others
            p_values = self._tests.independent(self._tests.observational, queries)
            if p_values.min() > self._alpha:
                break
            parents |= 1 << min(itertools.compress(others, p_values == p_values.min()), key=self._rank.__getitem__)
        return self._needed(node, parents)

    def _reversals(self, dag: Parents) -> Iterator[Parents]:
        """The I-map after each I-covered edge is reversed."""
        owners: dict[int, list[int]] = {}
        for node in self._ranking:
            owners.setdefault(dag[node] | 1 << node, []).append(node)
        covered = [(i, j) for j in self._ranking for i in owners.get(dag[j], ())]
        self._random.shuffle(covered)
        for i, j in covered:
            alone = (position for position, targets in self._experiments.items() if targets == 1 << i)
            if self._allowed[i] >> j & 1 and all(self._invariant(position, j, 0) for position in alone):
                after = list(dag)
                after[i], after[j] = self._needed(i, dag[i] | 1 << j), self._needed(j, dag[i])
                yield tuple(after)

    def _contradicted(self, i: int, j: int, beside_i: int, beside_j: int) -> bool:
        """Whether the experiments speak against i → j, given the other neighbours of each."""
        on_i, on_j = (
            [position for position, targets in self._experiments.items() if targets >> a & ~targets >> b & 1]
            for a, b in ((i, j), (j, i))
        )
        if all(self._experiments[position].bit_count() == 1 for position in on_i + on_j):
            beside_i = beside_j = 0
        if on_i and any(all(self._invariant(at, j, given) for at in on_i) for given in _subsets(beside_j)):
            return True
        return any(not any(self._invariant(at, i, given) for given in _subsets(beside_i)) for at in on_j)

    def _contradictions(self, dag: Parents) -> list[tuple[int, int]]:
        if not (targeted := self._targeted):
            return []
        pairs = [(i, j) for j in self._ranking for i in members(dag[j] if targeted >> j & 1 else dag[j] & targeted)]
        around = [0] * len(dag)
        if any(targets.bit_count() > 1 for targets in self._experiments.values()):
            around = Pattern.from_parents(list(map(members, dag))).adjacent
        return [(i, j) for i, j in pairs if self._contradicted(i, j, around[i] & ~(1 << j), around[j] & ~(1 << i))]

    def cost(self, dag: Parents) -> tuple[int, int]:
        """The number of edges, then of contradicted ones."""
        return sum(map(int.bit_count, dag)), len(self._contradictions(dag))

    def mend(self, dag: Parents, depth: int | None, report: Callable[[str], None]) -> Parents:
        """Tries to turn each contradicted edge. One weak dependence that a test missed can leave it uncovered."""
        for i, j in sorted(self._contradictions(dag), key=lambda edge: (self._rank[edge[0]], self._rank[edge[1]])):
            arrows = Pattern.from_parents(list(map(members, dag))).adjacency()
            arrows[i, j], arrows[j, i] = False, True
            order = np.array(self._ranking)[topological_order(arrows[np.ix_(self._ranking, self._ranking)])]
            if len(order) == len(dag):
                dag = min(dag, self.descend(self.i_map(order), depth, report), key=self.cost)
        return dag

    def descend(self, dag: Parents, depth: int | None, report: Callable[[str], None]) -> Parents:
        least, seen, stack = self.cost(dag), {dag}, [(dag, 0)]
        while stack and len(seen) < _MOST_VISITS:
            report(f"{least[0]} edges")
            current, steps = stack.pop()
            for after in self._reversals(current):
                if after not in seen and (cost := self.cost(after)) < least:
                    dag, least, seen, stack = after, cost, {after}, [(after, 0)]
                    break
                if after not in seen and steps + 1 != depth:
                    stack.append((after, steps + 1))
                seen.add(after)
        return dag


def _subsets(mask: int) -> Iterator[int]:
    return map(mask_of, itertools.islice(subsets(members(mask)), _MOST_SUBSETS))
