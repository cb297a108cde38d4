"""From columns of text to numbers and categories."""

import dataclasses
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jgscm.data.header import Grid

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
_NO_NUMBER = (*_MISSING, "-", "–", "—", "?", ".", "None", "na", "NAN")  # among words, these may be categories
_SPACES = " \u00a0\u202f'’"
_MOST_CODES = 10


def _grammar(decimal: str, other: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+"
    return f"[-+−]?(?:(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


_OTHER = {".": ",", ",": "."}
_GRAMMARS = {decimal: _grammar(decimal, other) for decimal, other in _OTHER.items()}


@dataclasses.dataclass(frozen=True)
class _Column:
    name: str
    text: pd.Series
    """Indexed by line."""
    cells: pd.Series
    """Those that are not missing."""
    decimals: tuple[str, ...]
    """The decimal marks with which all of those are numbers."""

    @classmethod
    def of(cls, name: str, text: pd.Series, decimals: Sequence[str]) -> "_Column":
        cells: Any = text[~text.isin(_NO_NUMBER)]
        fitting = (d for d in decimals if all(x.str.fullmatch(_GRAMMARS[d]).all() for x in (cells.iloc[:1], cells)))
        is_words = cells.empty and not text.isin(_MISSING).all()
        return cls(name, text, cells, () if is_words else tuple(fitting))

    def quoted(self, chosen: Any) -> str:
        line = chosen.idxmax()
        return f"line {line} has {self.cells[line]!r} under {self.name!r}"


def typed(grid: Grid, labels: Container[str], decimal: str | None, separator: str | None) -> list[np.ndarray]:
    """Each column as doubles or as text, with NaN for empty cells. Those named in `labels` may mix the two."""
    decimals, index = [decimal] if decimal else list(_OTHER), pd.Index(grid.lines)

    def examined(positions: Iterable[int]) -> dict[int, _Column]:
        return {at: _Column.of(grid.names[at], _series(grid.columns[at], index), decimals) for at in positions}

    found: list[Any] = [None if separator == ";" or decimal == "," else _plain(column) for column in grid.columns]
    columns = examined(at for at, values in enumerate(found) if values is None)
    if any(column.decimals and column.cells.str.contains(",").any() for column in columns.values()):
        columns |= examined(at for at in range(len(found)) if at not in columns)  # the point may part thousands
    shown = {column.decimals[0] for column in columns.values() if len(column.decimals) == 1}
    for at, column in columns.items():
        if column.decimals:
            found[at] = _numbers(column, _decimal(column, shown, separator))
        else:
            if column.name not in labels:
                _check_words(column, decimals)
            found[at] = np.where(column.text.isin(_MISSING), np.nan, column.text.to_numpy(object))
    return found


def readings(cells: pa.ChunkedArray) -> list[np.ndarray]:
    """The column's numbers for each decimal mark with which most of its cells are such, and NaN for the others."""
    text = _series(cells, pd.RangeIndex(len(cells)))
    fitting = {decimal: text[text.str.fullmatch(grammar)] for decimal, grammar in _GRAMMARS.items()}
    most = max(1, *map(len, fitting.values()))
    return [_numbers(_Column("", text, own, ()), decimal) for decimal, own in fitting.items() if len(own) == most]


def _series(cells: pa.ChunkedArray, index: pd.Index) -> Any:
    return pd.Series(pd.arrays.ArrowExtensionArray(cells), index)


def _plain(cells: pa.ChunkedArray) -> np.ndarray | None:
    """The numbers of a full column that needs no grammar, as most are."""
    try:
        values = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return None if np.isnan(values).any() else values


def _decimal(column: _Column, shown: set[str], separator: str | None) -> str:
    """A column such as 1,234 or 1.234 follows the decimal mark that the other columns show."""
    if len(column.decimals) == 1:
        return column.decimals[0]
    marked = column.cells.str.contains("[.,]")
    if not marked.any() or (separator != ";" and "," not in shown and not column.cells.str.contains(",").any()):
        return "."
    if len(shown) != 1:
        raise ValueError(
            f"{column.quoted(marked)}, where the mark may part decimals or thousands. Say which with `decimal`"
        )
    return next(iter(shown))


def _numbers(column: _Column, decimal: str) -> np.ndarray:
    cells = column.cells
    if decimal == "," or cells.str.contains(f"[,−{_SPACES}]").any():
        cells = cells.str.replace(f"[{_OTHER[decimal]}{_SPACES}]", "", regex=True)
        cells = cells.str.replace("−", "-").str.replace(",", ".")
    return pd.Series(np.asarray(pa.array(cells).cast(pa.float64())), cells.index).reindex(column.text.index).to_numpy()


def _check_words(column: _Column, decimals: Sequence[str]) -> None:
    """Refuses measurements with a stray word, which would otherwise turn them all into categories."""
    is_number = max((column.cells.str.fullmatch(_GRAMMARS[decimal]) for decimal in decimals), key=pd.Series.sum)
    numbers: Any = column.cells[is_number]
    are_measured = numbers.nunique() > _MOST_CODES or numbers.str.contains("[.,]").any()
    if are_measured and 3 * len(numbers) >= len(column.cells):
        raise ValueError(
            f"{column.quoted(~is_number)}, among numbers such as {numbers.iloc[0]}. Write a plain number there, or "
            "leave the cell empty"
        )
