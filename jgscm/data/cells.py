"""From columns of text to numbers and categories."""

import dataclasses
from collections.abc import Container, Sequence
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


def typed(grid: Grid, labels: Container[str], decimal: str | None, separator: str | None) -> list[pd.Series]:
    """Each column as doubles or as text, with NaN for empty cells. Those named in `labels` may mix the two."""
    decimals, index = [decimal] if decimal else list(_OTHER), pd.Index(grid.lines)
    texts = (pd.Series(pd.arrays.ArrowExtensionArray(column), index) for column in grid.columns)
    columns = [_Column.of(name, text, decimals) for name, text in zip(grid.names, texts, strict=True)]
    shown = {column.decimals[0] for column in columns if len(column.decimals) == 1}
    found = []
    for column in columns:
        if column.decimals:
            found.append(_numbers(column, _decimal(column, shown, separator)))
        else:
            if column.name not in labels:
                _check_words(column, decimals)
            words = column.text.to_numpy(object)
            found.append(pd.Series(np.where(column.text.isin(_MISSING), np.nan, words), index))
    return found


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


def _numbers(column: _Column, decimal: str) -> pd.Series:
    cells = column.cells
    if decimal == "," or cells.str.contains(f"[,−{_SPACES}]").any():
        cells = cells.str.replace(f"[{_OTHER[decimal]}{_SPACES}]", "", regex=True)
        cells = cells.str.replace("−", "-").str.replace(",", ".")
    return pd.Series(np.asarray(pa.array(cells).cast(pa.float64())), cells.index).reindex(column.text.index)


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
