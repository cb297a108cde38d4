"""Telling a table's last rows of totals and means from its data."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pyarrow import compute

from jgscm.data.cells import readings
from jgscm.data.header import Grid

_MOST_ROWS = 10
_STANDS_OUT = 2.5  # a dose that doubles from row to row is also near the sum of those before it


def _deviations(x: np.ndarray) -> np.ndarray:
    return x.std() * np.sqrt([1, len(x) / max(len(x) - 1, 1)])


_SUMMARIES: dict[str, Callable[[np.ndarray], Any]] = {
    r"(grand|column)?(total|sum)s?": np.sum,
    r"mean|average|avg": np.mean,
    r"median": np.median,
    r"sd|st(d|andard)?dev(iation)?|std": _deviations,
    r"se|sem|st(d|andard)err(or)?": lambda x: _deviations(x) / np.sqrt(len(x)),
    r"var(iance)?": lambda x: _deviations(x) ** 2,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
    r"n|count": len,
}
_NO_NAME = re.compile(r"(grand|column)?(total|sum)s?|mean|median")  # other words may name a sample, a person or a grade


def without_totals(grid: Grid) -> Grid:
    """Leaves out last rows that are labelled as summaries or stand out as sums, if their numbers bear that out."""
    rows, columns = len(grid.lines), list(_numbers(grid))
    foot = range(max(2, rows - _MOST_ROWS), rows)
    words = {row: re.sub(r"[\s.:]", "", _label(grid, row).lower()) for row in foot}
    summaries = {
        row: next((f for word, f in _SUMMARIES.items() if re.fullmatch(word, words[row])), None) for row in foot
    }
    filled = [row for row in foot if any(not np.isnan(options[0][row]) for options in columns)]
    for end in filled:
        below = [row for row in filled if row > end]
        if (summary := summaries[end]) and _agrees(columns, end, summary):
            if stray := [row for row in below if not summaries[row]]:
                raise ValueError(
                    f"line {grid.lines[end]} is a summary of the rows above it, but line {grid.lines[stray[0]]} "
                    "below it may be data. Remove what is not data"
                )
            return grid.first(end)
        if _NO_NAME.fullmatch(words[end]) and all(summaries[row] for row in below):
            kind = "sum" if summary is np.sum else words[end]
            raise ValueError(
                f"line {grid.lines[end]} is labelled {_label(grid, end)!r}, but is not the {kind} of the "
                "rows above it. Remove it or, if it is data, rename it"
            )
    return grid.first(rows - 1) if foot and _ends_in_sums(grid) else grid


def _label(grid: Grid, row: int) -> str:
    """The row's first cell, unless rows further up have it too, as a category."""
    for column in grid.columns:
        if cell := column[row].as_py():
            (same,) = compute.call_function("equal", [column, cell]).to_numpy().nonzero()
            return cell if len(same) == 1 or (same[0] >= 2 and same[-1] - same[0] == 1) else ""
    return ""


def _numbers(grid: Grid) -> Iterator[list[np.ndarray]]:
    return filter(None, map(readings, grid.columns))


def _only_above(options: list[np.ndarray], end: int) -> bool:
    return bool(np.isnan(options[0][end]) or np.isnan(options[0][:end]).all())


def _agrees(columns: list[list[np.ndarray]], row: int, summary: Callable[[np.ndarray], Any]) -> bool:
    """Whether most of the row's numbers are that summary of those above, as far as rounding allows."""

    def holds(values: np.ndarray) -> bool:
        expected = np.atleast_1d(summary(values[:row][~np.isnan(values[:row])]))
        is_exact = summary in (np.min, np.max, len)
        rounded = [np.round(expected, digits) for digits in range(0 if is_exact else 7)]
        return bool(np.isclose(values[row], [expected, *rounded], 1e-9 if is_exact else 0.01, 0).any())

    verdicts = [any(map(holds, options)) for options in columns if not _only_above(options, row)]
    return 2 * sum(verdicts) > len(verdicts) - (summary is np.sum) and bool(verdicts)


def _ends_in_sums(grid: Grid) -> bool:
    summed = 0
    for options in _numbers(grid):
        if _only_above(options, len(grid.lines) - 1):
            continue
        for values in options:
            largest = np.nanmax(abs(values[:-1]))
            if np.isclose(values[-1], np.nansum(values[:-1]), 0.01, 0.02 * largest):
                summed += np.count_nonzero(values[:-1]) * (abs(values[-1]) > _STANDS_OUT * largest)
                break
        else:
            return False
    return summed > 5  # fewer numbers can add up by chance
