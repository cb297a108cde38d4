"""Finds the groups of variables that make each other, such as the exposed and the infected, and so can come back.

A siphon is a set of variables whose rates are all zero whenever they all are.
"""

import collections
import functools
import operator
from collections.abc import Iterable

from jgscm.numerics.expressions import Graph, bits
from jgscm.numerics.program import Program
from jgscm.structure.populations import plain_sign, zeroed_by
from jgscm.structure.system import System
from jgscm.structure.terms import ONE, Algebra, Coefficient, Powers, Terms

_MOST_WORK = 200_000


def breeding_groups(system: System) -> list[set[int]]:
    """The least siphons whose total may shrink at one time and grow at another.

    An inflow that does not depend on the state is left out of account, since it may be zero or tiny.
    """
    parts = system.expressions
    algebra, states = Algebra(parts.graph), ~parts.clock.support
    expanded = algebra.expand(parts.equations, varying=-1)
    rates = [
        {powers: c for powers, c in rate.items() if any(a.support & states for a, _ in powers)} for rate in expanded
    ]
    zeros = zeroed_by([atom for rate in rates for powers in rate for atom, _ in powers], parts.clock)

    def is_loss(powers: Powers, coefficient: Coefficient) -> bool:
        return (
            plain_sign(functools.reduce(operator.mul, (a for a, _ in powers), algebra.node(coefficient)), set()) == -1
        )

    def sources_of(i: int) -> list[int]:
        """What each term that makes it needs. A loss that goes on at zero, as in a swing, rules it out."""
        needs = {powers: _union(zeros[a] for a, p in powers if p > 0) for powers in rates[i]}
        return [0 if is_loss(powers, rates[i][powers]) else own for powers, own in needs.items() if not own >> i & 1]

    def may_turn(group: int) -> bool:
        total: Terms = {}
        for i in bits(group):
            algebra.add_to(total, rates[i], ONE)
        is_linear = all(len(powers) == 1 for i in bits(group) for powers in rates[i])
        return not is_linear and not all(is_loss(*term) for term in total.items())

    sources = list(map(sources_of, range(len(rates))))
    return [set(bits(group)) for group in _Siphons(sources).least() if may_turn(group)]


def depths_of(size: int, groups: list[set[int]]) -> Program | None:
    """From a number for each variable: the least total over a group that holds it, and at most 1."""
    graph = Graph()
    shares, depths = graph.inputs(size), [graph.one] * size
    for group in groups:
        total = graph.sum(shares[i] for i in sorted(group))
        for i in group:
            depths[i] = depths[i].apply("min", total)
    return Program([shares], [depths]) if groups else None


class _Siphons:
    """Sets of variables are bit masks."""

    def __init__(self, sources: list[list[int]]) -> None:
        self._sources, self._work = sources, 0
        self._dependents = collections.defaultdict(set)
        for i, own in enumerate(sources):
            for j in bits(_union(own)):
                self._dependents[j].add(i)

    def least(self) -> list[int]:
        """For each variable, one siphon that holds it and no smaller siphon, if that is found within the budget."""
        everything, found = range(len(self._sources)), []
        whole = self._within((1 << len(everything)) - 1, set(everything))
        covered = 0
        for i in bits(whole):
            if self._work > _MOST_WORK or covered >> i & 1:
                continue
            group = whole if self._sources[i] else 1 << i
            for j in bits(group & ~(1 << i)):
                if group >> j & 1 and (smaller := self._without(group, j)) >> i & 1:
                    group = smaller
            if not self._without(group, i):
                found.append(group)
                covered |= group
        return found

    def _without(self, group: int, member: int) -> int:
        return self._within(group & ~(1 << member), set(self._dependents[member]))

    def _within(self, group: int, doubtful: set[int]) -> int:
        """The largest siphon in a group, of which only the `doubtful` may have a source outside."""
        while doubtful:
            i, self._work = doubtful.pop(), self._work + 1
            if group >> i & 1 and not all(needs & group for needs in self._sources[i]):
                group &= ~(1 << i)
                doubtful |= self._dependents[i]
        return group


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)
