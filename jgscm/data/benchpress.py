"""The layout of Benchpress's data CSV. Its adjacency CSV is `Graph.to_csv` and `Graph.from_csv`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgscm.data.destination import as_text, replacing
from jgscm.data.kinds import Codes, is_categorical
from jgscm.data.settings import Dataset

_FEWEST_CODED_ROWS = 20  # below which a first row can be the largest by chance


def has_layout(frame: pd.DataFrame) -> bool:
    """Whether a table that nobody said was Benchpress's has its flags or its row of levels."""
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return False
    if (repeats := frame.columns.duplicated()).any():
        return bool(frame.iloc[1:, repeats].isin([0, 1]).all(axis=None)) and len(frame) > 1
    if len(frame) <= _FEWEST_CODED_ROWS or not _has_levels(values := frame.to_numpy(float)):
        return False
    # Counts that are sorted from the largest down must not lose their first row.
    return bool(((values[0] == np.fmax.reduce(values[1:]) + 1) & (values == 0).any(0)).mean() > 0.5)


def _has_levels(values: np.ndarray) -> bool:
    """Whether the first row can be the number of levels of the codes below it."""
    known = np.nan_to_num(values)
    if len(values) < 2 or not ((values[0] > known[1:].max(0)) & (values[0] <= 2**15)).all():
        return False
    return bool((known % 1 == 0).all() and (known >= 0).all())


def split(frame: pd.DataFrame) -> list[tuple[pd.DataFrame, list[str]]]:
    """The rows for each set of targets, in order of appearance."""
    names, size = list(frame), frame.columns.nunique()
    if len(set(names[:size])) < size or len(set(names[size:])) < len(names) - size:
        raise ValueError("the variables must come first, and then at most one column of flags for each")
    for name in (name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"):
        raise ValueError(f"the column {name!r} holds text, but Benchpress's layout has only numbers")
    cells = frame.to_numpy(float)
    frame = pd.DataFrame(cells[:, :size], columns=pd.Index(names[:size]))
    if _has_levels(cells[:, :size]):
        codes, cells = np.nan_to_num(cells[:, :size], nan=-1).astype(int), cells[1:]
        columns = (pd.Categorical.from_codes(column[1:], pd.RangeIndex(column[0])) for column in codes.T)
        frame = pd.DataFrame(dict(zip(names, columns, strict=False)))
    flags = cells[:, size:]
    for row, column in np.argwhere((flags != 0) & (flags != 1))[:1]:
        raise ValueError(
            f"the second column named {names[size + column]!r} flags interventions, so it must be 0 or 1, but has "
            f"{flags[row, column]:g}. Rename it if it is a variable"
        )
    patterns = np.array([row.tobytes() for row in np.packbits(flags == 1, axis=1)], object)
    groups = (rows for _, rows in frame.groupby(patterns, sort=False))
    return [(rows, [names[size + at] for at in np.flatnonzero(flags[rows.index[0]])]) for rows in groups]


def write_benchpress(data: Any, path: str | os.PathLike[str]) -> None:
    """Writes any `data` that `discover` takes. The format drops the names of categories and a setting's kind."""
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
    with replacing(Path(path)) as scratch:
        frame.to_csv(scratch, header=list(map(as_text, [*dataset.names, *flagged])), index=False, lineterminator="\n")
