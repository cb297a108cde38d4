"""`read_table` and `read_benchpress`."""

import contextlib
import dataclasses
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jgscm.data import benchpress, cells, sheets
from jgscm.data.conditions import Targets, by_flags, by_labels, label_of
from jgscm.data.header import Grid, clean_name, grid_of
from jgscm.data.settings import Kind, Setting
from jgscm.data.totals import without_totals

File = str | os.PathLike[str]

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_0__")
_COUNTER = re.compile(r"#|No|(?i:index|level_0|id|obs|no\.|nr\.?|row([ _]?(id|number))?)")


def read_table(
    path: File | Sequence[File],
    *,
    columns: Iterable[str] | None = None,
    drop: Iterable[str] | Callable[[str], bool] = (),
    drop_missing: bool = False,
    categorical: Iterable[str] | bool = (),
    condition: str | None = None,
    targets: Targets | None = None,
    kind: Kind = "hard",
    header: int | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Any:
    """Reads .parquet, .xlsx, or separated text that may be gzipped, for `fit` and `discover`.

    The separator, the decimal mark and the line of the names are found. Titles, empty rows, stray spaces, a column of
    row numbers and last rows of totals are left out.

    Args:
        path: A file, or a list with a file for each setting.
        columns: The names to keep, in this order.
        drop: The names to leave out, or a function that is true of them.
        drop_missing: Whether to leave out each row that has an empty cell.
        categorical: The columns whose numbers stand for categories, or True for all.
        condition: A column with the label of each row's setting.
        targets: The names of the variables that were acted on, or None if unknown. The keys are files, labels of
            `condition`, or else columns that flag rows with 0 or 1. A file that is left out is observational.
        kind: Of the interventions, "hard" or "soft".
        header: The line of the names, counting from 1.
        decimal: The decimal mark.
        encoding: Of a text file.
        sheet: The name of a workbook's sheet, if several hold tables.

    Returns:
        A pandas data frame. For a list of files, with `condition` or `targets`, and for Benchpress's layout, a list of
        `Setting`s.

    Raises:
        ValueError: For a file that cannot be read or is ambiguous, naming the line and the column.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal` must be '.' or ',', but is {decimal!r}.")
    is_one = isinstance(path, str | os.PathLike)
    files = [Path(file) for file in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not files:
        raise ValueError("The list of files is empty.")
    given = {
        clean_name(key if isinstance(key, os.PathLike) else label_of(key)): x for key, x in (targets or {}).items()
    }
    file_of = {key: file for key in given for file in files if Path(key) == Path(clean_name(file))}
    by_file = {file: given.pop(key) for key, file in file_of.items()}
    condition = condition and clean_name(condition)
    reader = _Reader(
        None if columns is None else _names(columns),
        drop if callable(drop) else _names(drop),
        (condition,) if condition else tuple(given),
        categorical if isinstance(categorical, bool) else _names(categorical),
        drop_missing, header, decimal, encoding, sheet,
    )  # fmt: skip
    settings: list[Setting] = []
    labels: set[str] = set()
    for file in files:
        with _naming(file):
            frame = reader.frame(file)
            is_benchpress = benchpress.has_layout(frame)
            if is_benchpress + bool(condition or given) + (file in by_file) > 1:
                raise ValueError("its interventions are given twice, by two of: its layout, a column, its name")
            if is_benchpress:
                settings += [Setting(reader.typed(rows), own, kind) for rows, own in benchpress.split(frame)]
                continue
            frame = reader.typed(frame)
            if condition:
                settings += by_labels(frame, condition, given, kind)
                labels.update(map(label_of, frame[condition].unique()))
            elif given:
                settings += by_flags(frame, given, kind)
            elif is_one and not by_file:
                return frame
            else:
                settings.append(Setting(frame, by_file.get(file, ()), kind))
    for label in (label for label in given if condition and label not in labels):
        raise ValueError(f"No row has the condition {label!r}: {condition!r} holds {reprlib.repr(sorted(labels))}.")
    return settings


def read_benchpress(path: File, kind: Kind = "hard", *, header: int = 1) -> list[Setting]:
    """The rows of Benchpress's data CSV, as a setting for each set of targets, in order of appearance.

    A column that repeats a name flags, with 0 or 1, the rows in which that variable was set. The data is categorical if
    all cells are whole numbers and the first row, which then counts the levels, exceeds all below it. `header` is the
    line of the names.
    """
    with _naming(path):
        return [Setting(rows, own, kind) for rows, own in benchpress.split(_Reader(header=header).frame(Path(path)))]


@contextlib.contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ValueError(f"Cannot read {file}: {cause.rstrip('.')}.") from None


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(clean_name, [given] if isinstance(given, str) else given))


@dataclasses.dataclass(frozen=True)
class _Reader:
    columns: tuple[str, ...] | None = None
    drop: tuple[str, ...] | Callable[[str], bool] = ()
    splitting: tuple[str, ...] = ()
    """The columns that tell the settings apart."""
    categorical: tuple[str, ...] | bool = False
    drop_missing: bool = False
    header: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def frame(self, path: Path) -> pd.DataFrame:
        is_typed = path.suffix.lower() in (".parquet", ".pq")
        names, columns = self._parquet(path) if is_typed else self._sheet(path)
        kept, asked = [], {*(self.columns or ()), *self.splitting}
        for at, (name, column) in enumerate(zip(names, columns, strict=True)):
            if name not in asked and not kept and _labels_rows(name, pd.Series(_whole(column))):
                continue
            if name:
                kept.append(at)
            elif pd.notna(column).any():
                raise ValueError(f"column {at + 1} has values but no name. Name it, or choose others with `columns`")
        if not kept:
            raise ValueError("it has only a column of row labels")
        filled = np.array([pd.notna(columns[at]) for at in kept])
        rows = filled.any(0)
        if self.drop_missing:
            rows &= filled[[names[at] not in self.splitting for at in kept]].all(0)
        if not rows.any():
            raise ValueError("each row has an empty cell" if filled.size else "it has no rows")
        frame = pd.DataFrame({at: columns[at][rows] if is_typed else _whole(columns[at][rows]) for at in kept})
        frame.columns = pd.Index([names[at] for at in kept])
        return frame

    def _parquet(self, path: Path) -> tuple[list[str], list[Any]]:
        with path.open("rb") as file:
            frame = parquet.read_table(file).to_pandas()
        if any(frame.index.names):
            frame = frame.reset_index()
        names = list(map(clean_name, frame))
        columns = [x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array for _, x in frame.items()]
        chosen = self._chosen(names)
        return [names[at] for at in chosen], [columns[at] for at in chosen]

    def _sheet(self, path: Path) -> tuple[list[str], list[Any]]:
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise ValueError("save it as .xlsx or CSV")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        sheet = sheets.read_workbook(path, self.sheet) if is_workbook else sheets.read_text(path, self.encoding)
        grid = without_totals(grid_of(sheet, self.header))
        chosen = self._chosen(grid.names)
        grid = Grid([grid.names[at] for at in chosen], [grid.columns[at] for at in chosen], grid.lines)
        labels = {*self.splitting, *self._categorical(grid.names)}
        return grid.names, cells.typed(grid, labels, self.decimal, sheet.separator)

    def _chosen(self, names: list[str]) -> list[int]:
        first = {name: at for at, name in reversed(list(enumerate(names)))}
        lists = (x for x in (self.columns, self.drop, self.splitting, self.categorical) if isinstance(x, tuple))
        for stranger in (name for own in lists for name in own if name not in first):
            raise ValueError(f"it has no column {stranger!r}, only {reprlib.repr(names)}")
        is_dropped = self.drop if callable(self.drop) else set(self.drop).__contains__
        chosen = [at for at, name in enumerate(names) if name in self.splitting or not is_dropped(name)]
        if not chosen:
            raise ValueError(f"none of its columns {reprlib.repr(names)} is of use here")
        if self.columns is None:
            return chosen
        rank = {name: at for at, name in enumerate([*self.columns, *self.splitting])}
        # Benchpress's flags, which repeat a name, stay behind the variables.
        chosen = [at for at in chosen if names[at] in rank]
        return sorted(chosen, key=lambda at: (first[names[at]] < at, rank[names[at]]))

    def _categorical(self, names: Iterable[str]) -> list[str]:
        asked = self.categorical
        return [x for x in names if x not in self.splitting and (asked if isinstance(asked, bool) else x in asked)]

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in frame.columns[frame.columns.duplicated()]:
            raise ValueError(f"two columns are named {name!r}. Rename one")
        asked = self._categorical(frame)
        return frame.astype(dict.fromkeys(asked, "category")) if asked else frame


def _whole(column: Any) -> Any:
    """Whole numbers get an integer type however they were written, so that methods notice possible codes."""
    is_whole = column.dtype == float and (abs(column) < 2**53).all() and (column == column.round()).all()
    return column.astype(int) if is_whole else column


def _labels_rows(name: str, column: pd.Series) -> bool:
    """Whether a first column is what pandas, R or a person adds to tell the rows apart."""
    is_whole = column.dtype.kind in "iu"
    steps = np.diff(column.to_numpy()) if is_whole else np.zeros(1)
    counts_up = bool(2 * (steps == 1).sum() > len(steps))  # it skips where rows were dropped, and restarts at a join
    if _UNNAMED.fullmatch(name):
        return column.dtype.kind != "f" and (column.is_unique or counts_up)
    return counts_up and bool(_COUNTER.fullmatch(name))
