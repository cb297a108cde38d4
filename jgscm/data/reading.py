"""`read_table`."""

import dataclasses
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Sequence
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

File = str | os.PathLike[str]

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_0__")
_COUNTER = re.compile(r"#|No|(?i:index|level_0|id|obs|no\.|nr\.?|row([ _]?(id|number))?)")
_FEWEST_CODED_ROWS = 20  # below which a first row can be the largest by chance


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

    The separator, the decimal mark and the line of the names are found. Titles, empty rows, stray spaces and a column
    of row numbers are left out.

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
        [condition] if condition else list(given),
        categorical if isinstance(categorical, bool) else _names(categorical),
        drop_missing, header, decimal, encoding, sheet,
    )  # fmt: skip
    settings: list[Setting] = []
    labels: set[str] = set()
    for file in files:
        try:
            frame = reader.frame(file)
            is_benchpress = _is_benchpress(frame)
            if bool(is_benchpress) + bool(condition or given) + (file in by_file) > 1:
                raise ValueError("its interventions are given twice, by two of: its layout, a column, its name")
            if is_benchpress:
                for own in benchpress.settings_of(list(frame), frame.to_numpy(float), file, kind):
                    rows = pd.DataFrame({name: own.table[name] for name in own.table.names})
                    settings.append(Setting(reader.typed(rows), own.targets, kind))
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
        except (OSError, ValueError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise ValueError(f"Cannot read {file}: {cause.rstrip('.')}.") from None
    for label in (label for label in given if condition and label not in labels):
        raise ValueError(f"No row has the condition {label!r}: {condition!r} holds {reprlib.repr(sorted(labels))}.")
    return settings


def _names(given: Iterable[str]) -> list[str]:
    return list(map(clean_name, [given] if isinstance(given, str) else given))


@dataclasses.dataclass(frozen=True)
class _Reader:
    columns: list[str] | None
    drop: list[str] | Callable[[str], bool]
    splitting: list[str]
    """The columns that tell the settings apart."""
    categorical: list[str] | bool
    drop_missing: bool
    header: int | None
    decimal: str | None
    encoding: str
    sheet: str | None

    def frame(self, path: Path) -> pd.DataFrame:
        is_typed = path.suffix.lower() in (".parquet", ".pq")
        names, columns = self._parquet(path) if is_typed else self._sheet(path)
        kept = []
        for at, (name, column) in enumerate(zip(names, columns, strict=True)):
            is_asked = name in (*(self.columns or ()), *self.splitting)
            if not is_asked and not kept and _labels_rows(name, _whole(column)):
                continue
            if name:
                kept.append(column.rename(name))
            elif column.notna().any():
                raise ValueError(f"column {at + 1} has values but no name. Name it, or choose others with `columns`")
        if not kept:
            raise ValueError("it has only a column of row labels")
        frame = pd.concat(kept, axis=1).dropna(how="all")
        if self.drop_missing:
            frame = frame.dropna(subset=[name for name in frame if name not in self.splitting])
        if frame.empty:
            raise ValueError("each row has an empty cell" if len(kept[0]) else "it has no rows")
        return (frame if is_typed else pd.concat([_whole(x) for _, x in frame.items()], axis=1)).reset_index(drop=True)

    def _parquet(self, path: Path) -> tuple[list[str], list[Any]]:
        with path.open("rb") as file:
            frame = parquet.read_table(file).to_pandas()
        if any(frame.index.names):
            frame = frame.reset_index()
        names = list(map(clean_name, frame))
        chosen = self._chosen(names)
        return [names[at] for at in chosen], [frame.iloc[:, at].reset_index(drop=True) for at in chosen]

    def _sheet(self, path: Path) -> tuple[list[str], list[Any]]:
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise ValueError("save it as .xlsx or CSV")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        sheet = sheets.read_workbook(path, self.sheet) if is_workbook else sheets.read_text(path, self.encoding)
        grid = grid_of(sheet, self.header)
        chosen = self._chosen(grid.names)
        grid = Grid([grid.names[at] for at in chosen], [grid.columns[at] for at in chosen], grid.lines)
        labels = {*self.splitting, *self._categorical(grid.names)}
        return grid.names, cells.typed(grid, labels, self.decimal, sheet.separator)

    def _chosen(self, names: list[str]) -> list[int]:
        lists = (x for x in (self.columns, self.drop, self.splitting, self.categorical) if isinstance(x, list))
        for stranger in (name for own in lists for name in own if name not in names):
            raise ValueError(f"it has no column {stranger!r}, only {reprlib.repr(names)}")
        is_dropped = self.drop if callable(self.drop) else self.drop.__contains__
        chosen = [at for at, name in enumerate(names) if name in self.splitting or not is_dropped(name)]
        if not chosen:
            raise ValueError(f"none of its columns {reprlib.repr(names)} is of use here")
        if self.columns is None:
            return chosen
        rank = {name: at for at, name in enumerate([*self.columns, *self.splitting])}
        # Benchpress's flags, which repeat a name, stay behind the variables.
        chosen = [at for at in chosen if names[at] in rank]
        return sorted(chosen, key=lambda at: (names.index(names[at]) < at, rank[names[at]]))

    def _categorical(self, names: Iterable[str]) -> list[str]:
        asked = self.categorical
        return [x for x in names if x not in self.splitting and (asked if isinstance(asked, bool) else x in asked)]

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in frame.columns[frame.columns.duplicated()]:
            raise ValueError(f"two columns are named {name!r}. Rename one")
        return frame.astype(dict.fromkeys(self._categorical(frame), "category"))


def _whole(column: pd.Series) -> pd.Series:
    """Whole numbers get an integer type however they were written, so that methods notice possible codes."""
    if column.dtype != float:
        return column
    values = column.to_numpy()
    return column.astype(int) if (abs(values) < 2**53).all() and (values % 1 == 0).all() else column


def _labels_rows(name: str, column: pd.Series) -> bool:
    """Whether a first column is what pandas, R or a person adds to tell the rows apart."""
    is_whole = column.dtype.kind in "iu"
    steps = np.diff(column.to_numpy()) if is_whole else np.zeros(1)
    counts_up = bool(2 * (steps == 1).sum() > len(steps))  # it skips where rows were dropped, and restarts at a join
    if _UNNAMED.fullmatch(name):
        return column.dtype.kind != "f" and (column.is_unique or counts_up)
    return counts_up and bool(_COUNTER.fullmatch(name))


def _is_benchpress(frame: pd.DataFrame) -> bool:
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return False
    if (repeats := frame.columns.duplicated()).any():
        return bool(frame.iloc[1:, repeats].isin([0, 1]).all(axis=None)) and len(frame) > 1
    # Counts that are sorted from the largest down must not lose their first row.
    is_tight = (frame.iloc[0] == frame.iloc[1:].max() + 1) & (frame.min() == 0)
    return len(frame) > _FEWEST_CODED_ROWS and is_tight.mean() > 0.5 and benchpress.has_levels(frame.to_numpy(float))
