"""Exact conditional distributions, by variable elimination for many rows at once.

Each variable's stage is a hidden variable of its own, tied to each parent by a factor of zeros and ones. So no factor
spans all parents, and the cost depends only on how the unknown variables are connected.
"""

import collections
import heapq
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jgscm.cstree.categories import MISSING
from jgscm.cstree.structure import Structure
from jgscm.model.values import namespace

MOST_CELLS = 2**25
_NEVER = -1e30  # the logarithm of 0, but finite, so that differences and derivatives are numbers
_CHEAP = 2**14  # cells for one row, up to which rows with different gaps are better treated together


class _Factor(NamedTuple):
    """Its array has an axis for each of `scope`, which is sorted, and then one for the rows. ~j is the stage of j."""

    scope: tuple[int, ...]
    array: Any


class Query:
    """The distribution of one variable in a model whose `doses` are single distributions."""

    def __init__(self, structure: Structure, table: Any, doses: Mapping[int, Any], target: int) -> None:
        self.structure, self.table, self.doses, self.target = structure, table, doses, target
        self.xp = namespace(table, *doses.values())

    def given(self, codes: np.ndarray) -> Any:
        """The distribution for each column of `codes`, or NaN where what bears on the target has probability 0."""
        known = codes != MISSING
        always, scopes = known.all(1), self._scopes(known)
        steps, largest = self._plan(scopes)
        if largest > _CHEAP and (varies := known.any(1) & ~always).any():
            # The more columns are known throughout, the less is left to eliminate.
            side = known[np.where(varies, known.sum(1), -1).argmax()]
            parts = [self.given(codes[:, side]), self.given(codes[:, ~side])]
            return self.xp.concatenate(parts)[np.argsort(np.argsort(~side, kind="stable"))]
        if largest > MOST_CELLS:
            raise ValueError(
                f"The exact distribution of {self.structure.names[self.target]!r} needs a table of {largest:.1e} "
                f"cells, and the limit is {MOST_CELLS:.1e}. Give more of the other variables, or estimate it from the "
                "draws of jgscm.sample."
            )
        step = max(1, MOST_CELLS // 16 // largest)
        chunks = (codes[:, start : start + step] for start in range(0, codes.shape[1], step))
        return self.xp.concatenate([self._eliminate(scopes, steps, chunk) for chunk in chunks])

    def _size(self, member: int) -> int:
        return self.structure.sizes[member] if member >= 0 else len(self.structure.stagings[~member])

    def _scopes(self, known: np.ndarray) -> dict[int, list[int]]:
        """For each variable whose mechanism bears on the target, the unknown members of its family."""
        families, uses, always = {}, collections.defaultdict(list), np.asarray(known.all(1))
        for node in self.structure.ancestry([self.target, *np.flatnonzero(known.any(1)).tolist()], self.doses):
            parents = [] if node in self.doses else self.structure.parents[node]
            families[node] = [member for member in (*parents, node) if not always[member]]
            for member in families[node]:
                uses[member].append(node)
        scopes, waiting = {}, [self.target]
        while waiting:
            for node in uses.pop(waiting.pop(), ()):
                scopes[node] = families[node]
                waiting += families[node]
        return scopes

    def _plan(self, scopes: Mapping[int, list[int]]) -> tuple[list[int], int]:
        """The order of elimination, always the cheapest next, and the size of the largest table."""
        near: dict[int, set[int]] = collections.defaultdict(set)
        for node in (node for node in scopes if node not in self.doses):
            near[~node].update(scopes[node])
            for member in scopes[node]:
                near[member].add(~node)

        def cost(member: int) -> int:
            return math.prod(map(self._size, near[member]))

        heap = sorted((cost(member), member) for member in near if member != self.target)
        steps, largest = [], self._size(self.target)
        while heap and largest <= MOST_CELLS:
            size, member = heapq.heappop(heap)
            if member in near and size == cost(member):
                steps.append(member)
                largest, others = max(largest, size * self._size(member)), near.pop(member)
                for other in others:
                    near[other] = (near[other] | others) - {member, other}
                    if other != self.target:
                        heapq.heappush(heap, (cost(other), other))
        return steps, largest

    def _factors(self, scopes: Mapping[int, list[int]], codes: np.ndarray) -> list[_Factor]:
        structure, factors = self.structure, []
        for node, unknown in scopes.items():
            if node in unknown and (codes[node] != MISSING).any():
                possible = np.arange(structure.sizes[node])[:, None] == codes[node]
                factors.append(_Factor((node,), possible | (codes[node] == MISSING)))
            if node in self.doses:
                factors.append(_Factor((node,), self.doses[node][:, None]))
                continue
            contexts = list(map(dict, structure.stagings[node]))
            ties = {node: self.table[structure.block(node)]}
            for parent in structure.parents[node]:
                wanted = np.array([context.get(parent, MISSING) for context in contexts])[:, None]
                ties[parent] = (wanted == np.arange(structure.sizes[parent])) | (wanted == MISSING)
            for member, tie in ties.items():
                hidden = member in unknown
                factors.append(
                    _Factor((~node, member), tie[..., None]) if hidden else _Factor((~node,), tie[:, codes[member]])
                )
        return factors

    def _eliminate(self, scopes: Mapping[int, list[int]], steps: list[int], codes: np.ndarray) -> Any:
        """It works in logarithms, since the evidence of many children can underflow on both sides."""
        xp, turn = self.xp, {member: at for at, member in enumerate([*steps, self.target])}
        buckets: list[list[_Factor]] = [[] for _ in turn]
        for scope, array in self._factors(scopes, codes):
            logs = xp.where(array > 0, xp.log(xp.where(array > 0, array, 1.0)), _NEVER)
            buckets[min(map(turn.__getitem__, scope))].append(_Factor(scope, logs))
        for member, bucket in zip(steps, buckets, strict=False):
            scope, logs = self._product(bucket)
            axis, rest = scope.index(member), tuple(other for other in scope if other != member)
            top = logs.max(axis, keepdims=True)
            summed = top.squeeze(axis) + xp.log(xp.exp(logs - top).sum(axis))
            buckets[min(map(turn.__getitem__, rest))].append(_Factor(rest, xp.maximum(summed, _NEVER)))
            bucket.clear()
        logs = self._product(buckets[-1]).array
        top = logs.max(0, keepdims=True)
        weights = xp.exp(logs - top)
        shares = xp.where(top > _NEVER / 2, weights / weights.sum(0, keepdims=True), np.nan)
        return xp.broadcast_to(shares, (len(logs), codes.shape[1])).T

    def _product(self, factors: list[_Factor]) -> _Factor:
        scope, logs = tuple(sorted({member for factor in factors for member in factor.scope})), 0
        for own, array in sorted(factors, key=lambda factor: factor.array.size):
            logs = logs + array.reshape([self._size(member) if member in own else 1 for member in scope] + [-1])
        return _Factor(scope, logs)
