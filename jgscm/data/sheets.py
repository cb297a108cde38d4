"""The rows of a text file or a workbook, as text."""

import collections
import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

MOST_BYTES = 2**31
MOST_WORKBOOK_CELLS = 10**8
HEAD = 200
"""The rows from which a file's layout is told."""

Row = tuple[int, list[str]]
"""The number of a line, and its cells."""


@dataclasses.dataclass(frozen=True)
class Sheet:
    rows: Iterator[Row]
    """Those that are not blank."""
    separator: str | None
    """None for a workbook, whose rows may end early."""


def read_text(path: Path, encoding: str) -> Sheet:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"the text is above the limit of {MOST_BYTES >> 30} GiB. Save it as Parquet")
        text = data.decode(encoding).removeprefix("\ufeff")
    except (EOFError, zlib.error) as error:
        raise ValueError(f"the archive is damaged ({error})") from None
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {encoding} text. Save the table as CSV in UTF-8, .xlsx or .parquet, or give its "
            "`encoding`, such as cp1252 or utf-16"
        ) from None
    if "\0" in text:
        raise ValueError(f"it is not {encoding} text. Save it as CSV in UTF-8, or give its `encoding`")
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # a StringIO takes four times the memory
    head = list(itertools.islice(lines, HEAD))
    separator = _separator(head)
    return Sheet(_filled(_split(itertools.chain(head, lines), separator)), separator)


def _separator(lines: list[str]) -> str:
    """The mark that cuts the most lines into equally many cells. Ties go against the comma, which numbers hold too."""

    def agreement(separator: str) -> int:
        rows = csv.reader((line[: csv.field_size_limit()] for line in lines), delimiter=separator)
        widths = collections.Counter()
        with contextlib.suppress(csv.Error):  # a quote was left open: the lines before it decide
            widths.update(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;,|", key=agreement)
    spaced = sum(len(line.split()) > 1 for line in lines)
    return " " if 2 * agreement(best) < spaced == sum(map(bool, map(str.strip, lines))) else best


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    # The line that is added shows whether a quote has swallowed the end of the file.
    lines = itertools.chain(map(str.strip, lines) if separator == " " else lines, ["\0"])
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        pass
    raise ValueError(f"line {start} opens a quote that is never closed, or has an overlong cell")


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def read_workbook(path: Path, sheet: str | None) -> Sheet:
    return Sheet(_filled(_workbook_rows(path.read_bytes(), sheet)), None)


def _workbook_rows(data: bytes, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MOST_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 30} GiB. Save it as Parquet")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        cells = 0
        for number, values in enumerate(_chosen(book, sheet).iter_rows(values_only=True), 1):
            if (cells := cells + len(values) + 1) > MOST_WORKBOOK_CELLS:
                raise ValueError(f"the sheet has more than the limit of {MOST_WORKBOOK_CELLS:,} cells")
            yield number, list(map(_text, values))
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not an .xlsx workbook, or is damaged or locked ({error})") from None


def _chosen(book: Any, name: str | None) -> Any:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    if name is None:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        # A sheet of notes has one column, and gives way to a table.
        found = [x for x in shown if _has_rows(x, 2)] or [x for x in shown if _has_rows(x, 1)] or book.worksheets[:1]
    else:
        found = [sheet for sheet in book.worksheets if sheet.title == name]
    if len(found) != 1:
        raise ValueError(f"its sheets are {', '.join(map(repr, book.sheetnames))}. Choose one with `sheet`")
    return found[0]


def _has_rows(sheet: Any, width: int) -> bool:
    rows = itertools.islice(sheet.iter_rows(values_only=True), HEAD)
    return sum(len(row) - row.count(None) >= width for row in rows) > 1


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and repr(value)[-4:-3] == ".":
        return f"{value!r}0"  # so that its point cannot be taken for a mark of thousands
    return "" if value is None else str(value)
