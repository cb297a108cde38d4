"""Sparse Gaussian elimination on rows of symbolic coefficients."""

import collections
import heapq
from collections.abc import Callable
from typing import Any

from jgscm.structure.terms import Algebra, Coefficient

_MOST_WORK = 300_000

Row = dict[Any, Coefficient]


def eliminate(
    algebra: Algebra, rows: dict[int, Row], is_wanted: Callable[[Any], bool], reluctance: Callable[[int, Any], Any]
) -> list[tuple[Any, Row]] | None:
    """Removes the wanted columns from `rows`, taking out one pivot row for each independent column.

    Returns the pivots as (column, row) in order, or None if the rows fill in too much. Of the rows that could
    serve, the one with the least `reluctance(row number, column)` does.
    """
    holders: dict[Any, set[int]] = collections.defaultdict(set)
    for number, row in rows.items():
        for column in filter(is_wanted, row):
            holders[column].add(number)
    columns = list(holders)
    ranks = {column: rank for rank, column in enumerate(columns)}
    queue = sorted((len(holders[column]), rank) for column, rank in ranks.items())
    pivots, work = [], 0
    while queue:
        count, rank = heapq.heappop(queue)
        column = columns[rank]
        if not count or count != len(holders[column]):
            continue
        chosen = min(holders[column], key=lambda number: (reluctance(number, column), number))
        pivot = rows.pop(chosen)
        others = sorted(holders[column] - {chosen})
        if (work := work + len(pivot) * len(others)) > _MOST_WORK:
            return None
        rest = {key: value for key, value in pivot.items() if key != column}
        for number in others:
            algebra.add_to(rows[number], rest, -(rows[number].pop(column) / pivot[column]))
        for touched in filter(ranks.__contains__, pivot):
            holders[touched] -= {chosen, *others}
            holders[touched].update(number for number in others if touched in rows[number])
            heapq.heappush(queue, (len(holders[touched]), ranks[touched]))
        pivots.append((column, pivot))
    return pivots
