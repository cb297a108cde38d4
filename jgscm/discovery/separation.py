"""The search for sets that separate pairs of variables, in batches of tests."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from jgscm.graph.pattern import masks_of, members

Test = Callable[[np.ndarray], np.ndarray]
"""From rows (a, b, *given) to p-values."""
Candidates = Callable[[np.ndarray, int], np.ndarray]
"""From the adjacencies so far and the size of the sets, to what each variable may be conditioned on."""

MOST_BATCHES = 2**13
_RIVAL_SIZE = 3


class Separations:
    """For each pair of `size` variables, the set with the highest p-value so far, and of several such the first.

    `test` is called with up to `batch` rows, and a p-value above `alpha` separates.
    """

    def __init__(self, test: Test, size: int, alpha: float, batch: int, report: Callable[[str], None]) -> None:
        self._test, self._alpha, self._batch, self._report = test, alpha, batch, report
        self._p_values = np.zeros((size, size))  # above the diagonal
        self._sets: dict[int, list[int]] = {}

    def p_value(self, a: int, b: int) -> float:
        return self._p_values[min(a, b), max(a, b)]

    def between(self, a: int, b: int) -> list[int] | None:
        """None if no set separates them, as can happen when only knowledge keeps them apart."""
        pair = min(a, b) * len(self._p_values) + max(a, b)
        return self._sets.get(pair, []) if self.p_value(a, b) > self._alpha else None

    def thin(self, adjacent: np.ndarray, kept: np.ndarray, candidates: Candidates, depth: int | None) -> np.ndarray:
        """Removes the edges, other than those `kept`, that sets of growing size separate."""
        for size in itertools.count() if depth is None else range(depth + 1):
            if not self.try_sets(adjacent & ~kept, candidates(adjacent, size), size):
                break
            adjacent = adjacent & (np.maximum(self._p_values, self._p_values.T) <= self._alpha)
        return adjacent

    def reconsider(self, adjacent: np.ndarray, candidates: np.ndarray, depth: int | None) -> None:
        """Tries small sets again for the ends of unshielded triples, since colliders are decided by the best set."""
        paths = adjacent.astype(np.float32)
        pairs = (paths @ paths > 0) & ~adjacent & ~np.eye(len(paths), dtype=bool)
        for size in range(1 + min(_RIVAL_SIZE, _RIVAL_SIZE if depth is None else depth)):
            if _count(pairs, candidates, size) <= MOST_BATCHES * self._batch // 16:
                self.try_sets(pairs, candidates, size)

    def try_sets(self, pairs: np.ndarray, candidates: np.ndarray, size: int) -> int:
        """Tests each pair (a, b) given each set of a's candidates, and returns the number of tests."""
        count, done = _count(pairs, candidates, size), 0
        if count > MOST_BATCHES * self._batch:
            raise ValueError(
                f"The graph is too dense for tests: sets of {size} would take {count:.1e} of them, and the limit is "
                f"{MOST_BATCHES * self._batch:.1e}. Pass depth={size - 1}, or use the default, OrderSearch()."
            )
        pieces = _queries(pairs, candidates, size, self._batch) if size else [np.argwhere(np.triu(pairs | pairs.T))]
        for queries in _batches(pieces, self._batch):
            self._report(f"conditioning on {size}, {done / count:.0%}")
            self._record(queries, self._test(queries))
            done += len(queries)
        return count

    def _record(self, queries: np.ndarray, p_values: np.ndarray) -> None:
        highest = self._p_values.ravel()
        pairs = np.minimum(*queries.T[:2]) * len(self._p_values) + np.maximum(*queries.T[:2])
        better = np.flatnonzero(p_values > np.maximum(highest[pairs], self._alpha))
        np.maximum.at(highest, pairs[better], p_values[better])
        best = better[p_values[better] == highest[pairs[better]]][::-1]
        if queries.shape[1] > 2 or self._sets:  # most pairs of a large graph need no set, and so no entry
            self._sets.update(zip(pairs[best].tolist(), queries[best, 2:].tolist(), strict=True))


def unshielded_triples(adjacent: np.ndarray, first: int) -> Iterator[tuple[int, int, int]]:
    """Each path (a, middle, b) whose ends a < b are not adjacent, with a and the middle among the `first` nodes."""
    masks = masks_of(adjacent)
    for middle, around in enumerate(masks[:first]):
        for a in members(around & (1 << first) - 1):
            yield from ((a, middle, b) for b in members(around & ~masks[a] & -(2 << a)))


def _count(pairs: np.ndarray, candidates: np.ndarray, size: int) -> int:
    degrees, inside, outside = (
        matrix.sum(1).tolist() for matrix in (candidates, pairs & candidates, pairs & ~candidates)
    )
    return sum(
        among * math.comb(max(degree - 1, 0), size) + others * math.comb(degree, size)
        for degree, among, others in zip(degrees, inside, outside, strict=True)
    )


@functools.lru_cache(512)
def _all_subsets(count: int, size: int) -> list[np.ndarray]:
    return list(_subsets(count, size, 2**12))


def _subsets(count: int, size: int, most: int) -> Iterator[np.ndarray]:
    numbers = itertools.chain.from_iterable(itertools.combinations(range(count), size))
    while len(chunk := np.fromiter(itertools.islice(numbers, most * size), np.intp)):
        yield chunk.reshape(-1, size)


def _queries(pairs: np.ndarray, candidates: np.ndarray, size: int, batch: int) -> Iterator[np.ndarray]:
    for a in np.flatnonzero(pairs.any(1) & (candidates.sum(1) >= size)):
        partners, own = np.flatnonzero(pairs[a]), np.flatnonzero(candidates[a])
        small = math.comb(len(own), size) <= 2**12
        for chosen in _all_subsets(len(own), size) if small else _subsets(len(own), size, 1 + batch // len(partners)):
            given = own[chosen]
            free = np.ones((len(given), len(partners)), bool)
            for column in given.T:
                free &= column[:, None] != partners
            which, partner = np.nonzero(free)
            queries = np.empty((len(which), 2 + size), np.intp)
            queries[:, 0], queries[:, 1], queries[:, 2:] = a, partners[partner], given[which]
            yield queries


def _batches(pieces: Iterable[np.ndarray], batch: int) -> Iterator[np.ndarray]:
    waiting, count = [], 0
    for piece in pieces:
        waiting.append(piece)
        if (count := count + len(piece)) >= batch:
            joined, end = np.concatenate(waiting), count - count % batch
            yield from np.split(joined[:end], end // batch)
            waiting, count = [joined[end:]], count - end
    if count:
        yield np.concatenate(waiting)
