"""Benchpress's data CSV. Its adjacency CSV is `Graph.to_csv` and `Graph.from_csv`."""

import os
from typing import Any

import numpy as np

from jgscm.data.kinds import Codes, is_categorical
from jgscm.data.settings import Dataset, Kind, Setting


def read_benchpress(path: str | os.PathLike[str], kind: Kind = "hard") -> list[Setting]:
    """The rows of a data CSV, as a setting for each set of targets, in order of appearance.

    A column that repeats a name flags, with 0 or 1, the rows in which that variable was set. The data is categorical if
    all cells are whole numbers and the first row, which then counts the levels, exceeds all below it.
    """
    names, cells = _read(path)
    return settings_of(names, cells, path, kind)


def has_levels(values: np.ndarray) -> bool:
    """Whether the first row can be the number of levels of the codes below it."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        is_codes = len(values) > 1 and (values[known] % 1 == 0).all() and (values[known] >= 0).all()
    return bool(is_codes and (values[0] > np.where(known, values, 0)[1:].max(0)).all() and values[0].max() <= 2**15)


def settings_of(names: list[str], cells: np.ndarray, path: str | os.PathLike[str], kind: Kind) -> list[Setting]:
    import pandas as pd

    size = len(set(names))
    if len(set(names[:size])) < size or len(set(names[size:])) < len(names) - size:
        raise ValueError(f"In {path}, the variables must come first, and then at most one column of flags for each.")
    values, frame = cells[:, :size], pd.DataFrame(cells[:, :size], columns=pd.Index(names[:size]))
    if has_levels(values):
        codes, cells = np.nan_to_num(values, nan=-1).astype(int), cells[1:]
        columns = (pd.Categorical.from_codes(column[1:], pd.RangeIndex(column[0])) for column in codes.T)
        frame = pd.DataFrame(dict(zip(names, columns, strict=False)))
    flags = cells[:, size:]
    for row, column in np.argwhere((flags != 0) & (flags != 1))[:1]:
        raise ValueError(
            f"The second column named {names[size + column]!r} in {path} flags interventions, so it must be 0 or 1, "
            f"but has {flags[row, column]:g}. Rename it if it is a variable."
        )
    patterns = flags[np.sort(np.unique(flags, axis=0, return_index=True)[1])]
    return [
        Setting(frame[(flags == pattern).all(1)], [names[size + at] for at in np.flatnonzero(pattern)], kind)
        for pattern in patterns
    ]


def _read(path: str | os.PathLike[str]) -> tuple[list[str], np.ndarray]:
    import pandas as pd

    try:
        text = pd.read_csv(path, header=None, dtype=str, keep_default_na=False, skipinitialspace=True, engine="python")
    except (UnicodeDecodeError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ValueError(f"{path} is not a comma-separated file in UTF-8 with one header row ({error}).") from error
    if (short := text.isna().any(axis=1).to_numpy()).any():
        raise ValueError(f"Row {short.argmax() + 1} of {path} has fewer cells than its header.")
    header, body = [name.strip() for name in text.iloc[0]], text.iloc[1:].to_numpy(object)
    body = body[(body != "").any(1)]
    if "" in header or not len(body):
        raise ValueError(f"{path} must have a name for each column in its first row, no index, and rows below that.")
    cells = np.empty(body.shape)
    for row, line in enumerate(body.tolist()):
        for column, cell in enumerate(line):
            try:
                cells[row, column] = np.nan if cell in ("", "NA") else float(cell)
            except ValueError:
                raise ValueError(
                    f"Row {row + 2} of {path} has {cell!r} under {header[column]!r}, but a data CSV holds plain "
                    "numbers, separated by commas."
                ) from None
    return header, cells


def write_benchpress(data: Any, path: str | os.PathLike[str]) -> None:
    """Writes any `data` that `discover` takes. The format drops the names of categories and a setting's kind."""
    import pandas as pd

    dataset = Dataset.of(data)
    targets = [setting.targets for setting in dataset.settings]
    if None in targets:
        raise ValueError(f"The targets of setting {targets.index(None)} are unknown, which a data CSV cannot say.")
    flagged = [name for name in dataset.names if any(name in (own or ()) for own in targets)]
    codes = Codes.of(dataset) if is_categorical(dataset) else None
    tables = [table.T for table in codes.tables] if codes else dataset.numbers()
    flags = np.array([[name in (own or ()) for name in flagged] for own in targets], int)
    values, flags = np.concatenate(tables), flags.repeat(list(map(len, tables)), axis=0)
    if codes:
        values, flags = np.vstack([codes.levels, values]), np.vstack([np.full(len(flagged), 2), flags])
    frame = pd.concat([pd.DataFrame(values), pd.DataFrame(flags)], axis=1)
    frame.to_csv(path, header=[*dataset.names, *flagged], index=False, lineterminator="\n")
