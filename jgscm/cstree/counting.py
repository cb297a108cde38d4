"""Counting and listing stagings: the partitions of a product of finite sets into faces of bounded co-dimension."""

import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jgscm.cstree.model import CStree
from jgscm.cstree.structure import Context, Face, Structure

MOST_BINARY = 8
"""The most binary predecessors whose stagings with contexts of size 3 are listed."""
MOST_OUTCOMES = 64
"""The most joint outcomes of other predecessors, for contexts of size 3."""
MOST_TREES = 10**6


def count_stagings(predecessors: int | Sequence[int] | Mapping[str, Any], context_size: int = 2) -> int:
    """The number of stagings of a variable whose contexts name at most `context_size` of its predecessors.

    With i predecessors of d_k categories it is 1 + i for size 1, and 1 − C(i, 2) + Σ_k i^{d_k} for size 2. Size 3 has
    a polynomial for binary predecessors, and is counted by exact cover for others with up to 64 joint outcomes.

    Args:
        predecessors: The number of binary ones, the number of categories of each, or their categories by name.
        context_size: From 0 to 3.

    Example:
        >>> [count_stagings(i) for i in range(1, 5)]
        [2, 8, 25, 59]
    """
    sizes = [size for size in _space(predecessors).sizes if size > 1]
    count, reach = len(sizes), min(_checked(context_size), len(sizes))
    if reach < 2:
        return 1 + reach * count
    if reach == 2:
        return 1 - math.comb(count, 2) + sum(count**size for size in sizes)
    if max(sizes) == 2:
        return sum(using * math.comb(count, used) for used, using in enumerate(_using_exactly()))
    return count_covers(sizes, reach)


@functools.cache
def _using_exactly() -> list[int]:
    """How many stagings with contexts of size 3 use exactly 0, 1, … given binary variables.

    Such a staging has at most 8 stages, which by Tarsi's lemma use at most 7 variables.
    """
    counts = [1]
    for size in range(1, 8):
        counts.append(count_covers([2] * size, 3) - sum(n * math.comb(size, used) for used, n in enumerate(counts)))
    return counts


def stagings(predecessors: int | Sequence[int] | Mapping[str, Any], context_size: int = 2) -> Iterator[list[Context]]:
    """Each staging that `count_stagings` counts, as a list of contexts. Unnamed predecessors are "0", "1", ….

    Size 3 takes up to 8 binary predecessors, or others with up to 64 joint outcomes.
    """
    space = _space(predecessors)
    sizes = {node: size for node, size in enumerate(space.sizes) if size > 1}
    reach = min(_checked(context_size), len(sizes))
    found = (
        _covers(_faces_by_first_cell(sizes, reach), math.prod(sizes.values())) if reach > 2 else _splits(sizes, reach)
    )
    context = functools.cache(space.context)
    return ([dict(context(face)) for face in staging] for staging in found)


def all_cstrees(categories: Mapping[str, Any], context_size: int = 2) -> Iterator[CStree]:
    """Each order of the variables with each choice of stagings, if there are at most a million."""
    named, total = CStree(categories).categories, 0

    def levels(order: Sequence[str]) -> list[dict[str, Any]]:
        return [{name: named[name] for name in order[:rank]} for rank in range(len(order))]

    for order in itertools.permutations(named):
        total += math.prod(count_stagings(level, context_size) for level in levels(order))
        if max(total, math.factorial(len(named))) > MOST_TREES:
            raise ValueError(f"These variables have over {MOST_TREES:,} CStrees. Search them with CStreeSearch.")
    return (
        CStree(named, dict(zip(order, chosen, strict=True)), order=order)
        for order in itertools.permutations(named)
        for chosen in itertools.product(*(stagings(level, context_size) for level in levels(order)))
    )


def _checked(context_size: Any) -> int:
    if not isinstance(context_size, numbers.Integral) or not 0 <= int(context_size) <= 3:
        raise ValueError(f"`context_size` must be 0, 1, 2 or 3, but is {context_size!r}.")
    return int(context_size)


def _space(predecessors: Any) -> Structure:
    if isinstance(predecessors, numbers.Integral) and int(predecessors) >= 0:
        predecessors = [2] * int(predecessors)
    if not isinstance(predecessors, Iterable):
        raise ValueError(f"`predecessors` must be a count, a list of counts or a mapping, but is {predecessors!r}.")
    if not isinstance(predecessors, Mapping):
        predecessors = {str(node): size for node, size in enumerate(predecessors)}
    return Structure.of(predecessors, {}, None) if predecessors else Structure((), (), ())


def _splits(sizes: Mapping[int, int], reach: int) -> Iterator[list[Face]]:
    """No split, or one on some variable after which each of its categories stays whole or is split on another."""
    yield [()]
    for first in sizes if reach else ():
        seconds = [None, *(node for node in sizes if node != first and reach == 2)]
        for chosen in itertools.product(seconds, repeat=sizes[first]):
            if chosen[0] is not None and chosen[0] < first and len(set(chosen)) == 1:
                continue  # this full grid came with the other variable first
            yield [
                tuple(sorted([(first, code), *rest]))
                for code, second in enumerate(chosen)
                for rest in ([()] if second is None else [[(second, other)] for other in range(sizes[second])])
            ]


def _faces_by_first_cell(sizes: Mapping[int, int], reach: int) -> list[list[tuple[int, Face]]]:
    """For each joint outcome, the faces whose first outcome it is, each with its outcomes as a bit mask."""
    total = math.prod(sizes.values())
    if total > (2**MOST_BINARY if max(sizes.values()) == 2 else MOST_OUTCOMES):
        raise ValueError(
            f"Contexts of size 3 are worked out for up to {MOST_BINARY} binary predecessors, or others with up to "
            f"{MOST_OUTCOMES} joint outcomes, but these have {total:,}. Use context_size=2."
        )
    # With the largest variable changing slowest, fewer different remainders arise.
    nodes = sorted(sizes, key=sizes.__getitem__, reverse=True)
    grid = dict(zip(nodes, np.indices([sizes[node] for node in nodes]).reshape(len(nodes), -1), strict=True))
    found: list[list[tuple[int, Face]]] = [[] for _ in range(total)]
    for chosen in (some for count in range(reach + 1) for some in itertools.combinations(sizes, count)):
        for face in itertools.product(*([(node, code) for code in range(sizes[node])] for node in chosen)):
            cells = np.flatnonzero(np.all([np.ones(total, bool), *(grid[node] == code for node, code in face)], 0))
            found[cells[0]].append((sum(1 << cell for cell in cells.tolist()), face))
    return found


def _covers(faces: list[list[tuple[int, Face]]], total: int, covered: int = 0) -> Iterator[list[Face]]:
    if (first := _first_gap(covered)) == total:
        yield []
        return
    for mask, face in faces[first]:
        if not mask & covered:
            yield from ([face, *rest] for rest in _covers(faces, total, covered | mask))


def count_covers(sizes: Sequence[int], context_size: int) -> int:
    """The number of stagings without any formula: a face for the first uncovered outcome, in each way, and so on."""
    faces = _faces_by_first_cell(dict(enumerate(sizes)), context_size)

    @functools.cache
    def ways(covered: int) -> int:
        first = _first_gap(covered)
        return 1 if first == len(faces) else sum(ways(covered | mask) for mask, _ in faces[first] if not mask & covered)

    return ways(0)


def _first_gap(covered: int) -> int:
    return (~covered & (covered + 1)).bit_length() - 1
