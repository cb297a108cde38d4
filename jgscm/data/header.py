"""Finding the names of the columns among a sheet's first rows, and the cells below them."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import compute

from jgscm.data.destination import from_text
from jgscm.data.sheets import HEAD, Row, Sheet

_NUMBER = re.compile(r"[-+−]?(\d+|\d*(?P<fraction>[.,]\d+))([eE][-+]?\d+)?")
_CHUNK_CELLS = 2**16  # larger chunks keep the garbage collector busy


@dataclasses.dataclass(frozen=True)
class Grid:
    """Columns of text without spaces at their ends. A name may be empty or repeated."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    """The line of each row."""

    def first(self, rows: int) -> "Grid":
        return Grid(self.names, [column[:rows] for column in self.columns], self.lines[:rows])


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def grid_of(sheet: Sheet, header: int | None) -> Grid:
    """`header` is the line of the names. By default it is the first that is no title."""
    rows = itertools.dropwhile(lambda row: row[0] < (header or 0), sheet.rows)
    head = [(line, list(map(str.strip, cells))) for line, cells in itertools.islice(rows, HEAD)]
    if not head or head[0][0] != (header or head[0][0]):
        raise ValueError(f"line {header} is empty" if header else "it is empty")
    (line, names), *below = head = head[0 if header else _title_rows(head) :]
    if not below:
        raise ValueError(f"it has no rows below the names in line {line}")
    if not header and _is_data(names, below):
        raise ValueError(
            f"line {line} should name the columns, but looks like the rows below it. Give each column a name, or "
            "give the line of the names as `header`"
        )
    names = [""] * _lacks_row_names(head) + [from_text(clean_name(name)) for name in names]
    while not names[-1]:
        names.pop()
    return _collected(itertools.chain(below, rows), names, line, sheet.separator is None)


def _title_rows(rows: list[Row]) -> int:
    widths = [sum(map(bool, cells)) for _, cells in rows]
    count = next(at for at in range(len(rows)) if not _is_title(rows[at:], max(widths)))
    # A stray cell beside a narrow table makes all rows above it look like titles.
    is_stray = max(widths[count + 1 :], default=0) <= max(widths[:count], default=0)
    return 0 if is_stray or _is_data(rows[count][1], rows[count + 1 :]) else count


def _is_title(rows: list[Row], widest: int) -> bool:
    """Whether the first row is a title, a note or a row of group names, judged by how little of it is filled."""
    line, cells = rows[0]
    filled = [at for at, cell in enumerate(cells) if cell]
    if len(filled) == widest or len(rows) == 1 or _lacks_row_names(rows):
        return False
    if len(filled) > 1 and all(_NUMBER.fullmatch(cells[at]) for at in filled):
        return False
    if len(filled) == widest - 1 and filled[0] and any(rows[1][1][: filled[0]]):
        return False  # only the column of row labels has no name
    is_apart = rows[1][0] > line + 1 or cells[0].startswith("#")
    return is_apart or 2 * len(filled) <= widest or filled == [filled[0], filled[0] + 1]


def _lacks_row_names(rows: list[Row]) -> bool:
    """R's write.table numbers the rows and leaves that column out of the header."""
    (_, names), *below = rows
    numbered = (len(cells) == len(names) + 1 and cells[0] == str(at) for at, (_, cells) in enumerate(below, 1))
    return len(below) > 1 and all(numbered) and any(cells[-1] for _, cells in below)


def _is_data(names: list[str], below: list[Row]) -> bool:
    named = {at: name for at, name in enumerate(names) if name}
    numbers = [_NUMBER.fullmatch(name) for name in named.values()]
    recurs = [any(cells[at : at + 1] == [name] for _, cells in below) for at, name in named.items()]
    if list(named.values()) == list(map(str, range(len(named)))):  # the names that pandas gives an array
        return all(recurs)
    is_cell = (number or again for number, again in zip(numbers, recurs, strict=True))
    return all(is_cell) or any(number and number["fraction"] for number in numbers)


def _collected(rows: Iterator[Row], names: list[str], header: int, may_end_early: bool) -> Grid:
    width, lines, chunks = len(names), [], []
    while chunk := list(itertools.islice(rows, max(1024, _CHUNK_CELLS // width))):
        for line, cells in (row for row in chunk if len(row[1]) != width):
            if any(map(str.strip, cells[width:])) or (len(cells) < width and not may_end_early):
                raise ValueError(
                    f"line {line} has {'fewer' if len(cells) < width else 'more'} cells than the {width} names in "
                    f"line {header}. Mend it or, if the names are in another line, give that as `header`"
                )
            cells[:] = (cells + [""] * width)[:width]
        lines.append(np.array([line for line, _ in chunk]))
        flat = pa.array(list(itertools.chain.from_iterable(cells for _, cells in chunk)), pa.large_string())
        by_column = np.arange(len(flat)).reshape(-1, width).T.ravel()
        flat = compute.call_function("utf8_trim_whitespace", [flat]).take(by_column)
        chunks.append([flat.slice(at * len(chunk), len(chunk)) for at in range(width)])
    return Grid(names, list(map(pa.chunked_array, zip(*chunks, strict=True))), np.concatenate(lines))
