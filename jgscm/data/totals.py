"""Telling a table's last rows of totals and means from its data."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from pyarrow import compute

from jgscm.data.cells import readings
from jgscm.data.header import Grid

_TOTAL = re.compile(r"(grand |column )?(total|sum)s?:?", re.IGNORECASE)
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|(mean|average|avg|median|sd|sem|st(d| ?dev)|min(imum)?|max(imum)?|count|n)\.?:?", re.IGNORECASE
)
_MOST_ROWS = 10
_STANDS_OUT = 2.5  # a dose that doubles from row to row is also near the sum of those before it


def without_totals(grid: Grid) -> Grid:
    """Leaves out last rows that are labelled as summaries or stand out as sums, if their numbers bear that out."""
    rows = len(grid.lines)
    foot = range(rows - 1, max(1, rows - 1 - _MOST_ROWS), -1)
    labels = list(itertools.takewhile(bool, (_label(grid, row) for row in foot)))
    for end in range(rows - len(labels), rows):
        verdicts = [_agrees(own, end) for own in _numbers(grid) if not _only_above(own, end)]
        if 2 * sum(verdicts) >= len(verdicts) > 0:
            return grid.first(end)
    if labels and _TOTAL.fullmatch(labels[0]) and any(not _only_above(own, rows - 1) for own in _numbers(grid)):
        raise ValueError(
            f"line {grid.lines[-1]} is labelled {labels[0]!r}, but is not the sum of the rows above it. Remove it or, "
            "if it is data, rename it"
        )
    return grid.first(rows - 1) if foot and _ends_in_sums(grid) else grid


def _label(grid: Grid, row: int) -> str:
    """The row's first cell, if that is a word for a summary which is in no other row of its column."""
    for column in grid.columns:
        if cell := column[row].as_py():
            is_label = _SUMMARY.fullmatch(cell) and compute.call_function("equal", [column, cell]).to_numpy().sum() == 1
            return cell if is_label else ""
    return ""


def _numbers(grid: Grid) -> Iterator[list[np.ndarray]]:
    return filter(None, map(readings, grid.columns))


def _only_above(options: list[np.ndarray], end: int) -> bool:
    return bool(np.isnan(options[0][end:]).all() or np.isnan(options[0][:end]).all())


def _agrees(options: list[np.ndarray], end: int) -> bool:
    """Whether the row `end` or one below it has the sum or the mean of those above, as far as rounding allows."""
    return any(
        np.isclose(values[end:], summary(values[:end]), 0.01, 0.001 * np.nanmax(abs(values[:end]))).any()
        for values in options
        for summary in (np.nansum, np.nanmean)
    )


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
