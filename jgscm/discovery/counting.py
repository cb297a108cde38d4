"""Compiled counts of categorical data. `table` has a row of codes for each variable."""

import math
from typing import Any

import numba
import numpy as np

compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")


@compiled
def _refine(labels: Any, cells: int, column: Any, levels: int, refined: Any) -> int:
    """Splits each of the cells by one more column, and numbers those that have rows. Returns how many there are."""
    renamed, used = np.full(cells * levels, -1, np.int32), 0
    for row in range(len(labels)):
        cell = np.uint64(labels[row] * levels + column[row])
        if renamed[cell] < 0:
            renamed[cell] = used
            used += 1
        refined[row] = renamed[cell]
    return used


@compiled
def _cells(table: Any, levels: Any, variables: Any) -> tuple[Any, Any]:
    """Each row's cell in the table of these variables, and a bound on the cells' numbers."""
    labels, cells = np.zeros(table.shape[1], np.int32), np.int64(1)
    for variable in variables:
        column, count = table[variable], np.int32(levels[variable])
        if cells * count > 256:
            cells = _refine(labels, cells, column, levels[variable], labels)
        else:
            for row in range(len(labels)):
                labels[row] = labels[row] * count + column[row]
            cells *= count
    return labels, cells


@compiled
def _term(counts: Any, size: float, prior: float, price: float, logs: Any) -> float:
    """What a table with `size` cells adds to a score: BDeu's term if there is a `prior`, and otherwise BIC's."""
    total, share = -price * size, prior / size
    empty = math.lgamma(share) if prior else 0.0
    single = math.log(share) if prior else 0.0
    for cell in range(counts.shape[0]):
        for level in range(counts.shape[1]):
            count = counts[cell, level]
            if count > 1:
                total += math.lgamma(share + count) - empty if prior else count * logs[count]
            else:
                total += count * single
    return total


@compiled
def extended_terms(
    columns: Any, rows: Any, flags: Any, levels: Any, variables: Any, prior: float, price: float, logs: Any
) -> Any:
    """The term of `variables` joined by each variable in turn.

    `columns` has their codes in some `rows`, and `flags` has the categories of every row as zeros and ones.
    """
    labels, cells = _cells(columns, levels[variables], np.arange(len(variables)))
    counts = np.zeros((cells, flags.shape[1]), np.int32)
    for row in range(len(labels)):
        target, source = counts[labels[row]], flags[np.uint32(rows[row])]
        for category in range(len(source)):
            target[category] += source[category]
    size, start = 1.0, 0
    terms, growth = np.empty(len(levels)), levels.copy()
    for variable in variables:
        size, growth[variable] = size * levels[variable], 1
    for variable in range(len(levels)):
        terms[variable] = _term(
            counts[:, start : start + levels[variable]], size * growth[variable], prior, price, logs
        )
        start += levels[variable]
    return terms


@compiled
def subset_terms(table: Any, levels: Any, first: int, last: int, prior: float, price: float, logs: Any) -> Any:
    """The terms of the sets whose bit masks run from `first` up to `last`."""
    count, rows = table.shape
    # Entry i describes the table of the mask's variables from i on, so the next mask needs just one more split.
    labels, cells, sizes = np.zeros((count + 1, rows), np.int32), np.ones(count + 1, np.int64), np.ones(count + 1)
    holder, terms = np.full(count + 1, count), np.empty(last - first)
    for mask in range(first, last):
        for i in range(count - 1, -1, -1):
            if mask == first or (mask ^ (mask - 1)) >> i:
                above = holder[i] = holder[i + 1]
                if mask >> i & 1:
                    cells[i] = _refine(labels[above], cells[above], table[i], levels[i], labels[i])
                    holder[i], sizes[i] = i, sizes[above] * levels[i]
        counts = np.zeros((cells[holder[0]], 1), np.int32)
        for cell in labels[holder[0]]:
            counts[cell, 0] += 1
        terms[mask - first] = _term(counts[:, 0:1], sizes[holder[0]], prior, price, logs)
    return terms


@compiled
def g_squared(table: Any, levels: Any, queries: Any, logs: Any) -> tuple[Any, Any]:
    """G² and its degrees of freedom for each row (a, b, *given). Categories that a stratum lacks do not count."""
    statistics, freedom = np.zeros(len(queries)), np.zeros(len(queries))
    labels, cells = _cells(table, levels, queries[0, 2:])
    for at in range(len(queries)):
        a, b = queries[at, 0], queries[at, 1]
        for i in range(2, queries.shape[1] if at else 0):
            if queries[at, i] != queries[at - 1, i]:
                labels, cells = _cells(table, levels, queries[at, 2:])
                break
        if cells * levels[a] * levels[b] > 4 * len(labels) + 256:
            statistics[at], freedom[at] = _sparse_g_squared(labels, cells, table[a], table[b], logs)
            continue
        counts = np.zeros((cells, levels[a] + 1, levels[b] + 1), np.int32)  # the last entries are the margins
        for row in range(len(labels)):
            counts[np.uint32(labels[row]), table[a, row], table[b, row]] += 1
        for stratum in counts:
            seen_a = seen_b = -1
            for i in range(levels[a]):
                for j in range(levels[b]):
                    count = stratum[i, j]
                    statistics[at] += 2 * count * logs[count]
                    stratum[i, -1] += count
                    stratum[-1, j] += count
                    stratum[-1, -1] += count
                statistics[at] -= 2 * stratum[i, -1] * logs[stratum[i, -1]]
                seen_a += stratum[i, -1] > 0
            for j in range(levels[b]):
                statistics[at] -= 2 * stratum[-1, j] * logs[stratum[-1, j]]
                seen_b += stratum[-1, j] > 0
            rows = stratum[-1, -1]
            if rows:
                statistics[at] += 2 * rows * logs[rows]
                freedom[at] += seen_a * seen_b
    return statistics, freedom


@compiled
def _sparse_g_squared(labels: Any, cells: int, first: Any, second: Any, logs: Any) -> tuple[float, float]:
    """For a table that is mostly empty: it follows each stratum's rows, and so visits no empty cell."""
    heads, following = np.full(cells, -1, np.int32), np.empty_like(labels)
    for row in range(len(labels)):
        following[row], heads[labels[row]] = heads[labels[row]], row
    counts = np.zeros((first.max() + 2, second.max() + 2), np.int32)  # the last entries are the margins
    statistic = freedom = 0.0
    for head in heads:
        row, rows, seen_a, seen_b = head, 0, -1, -1
        while row >= 0:
            counts[first[row], second[row]] += 1
            counts[first[row], -1] += 1
            counts[-1, second[row]] += 1
            row, rows = following[row], rows + 1
        row = head
        while row >= 0:  # each count is cleared by the first row that reads it
            i, j = first[row], second[row]
            both, left, right = counts[i, j], counts[i, -1], counts[-1, j]
            statistic += 2 * (both * logs[both] - left * logs[left] - right * logs[right])
            counts[i, j] = counts[i, -1] = counts[-1, j] = 0
            row, seen_a, seen_b = following[row], seen_a + (left > 0), seen_b + (right > 0)
        if rows:
            statistic, freedom = statistic + 2 * rows * logs[rows], freedom + seen_a * seen_b
    return statistic, freedom


def logarithms(rows: int) -> np.ndarray:
    """log(count) for each possible count, and 0 for 0."""
    return np.log(np.maximum(np.arange(rows + 1), 1))
