"""Telling measurements from categories, and reading categories as codes."""

import dataclasses
import reprlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgscm.data.settings import Dataset

MOST_CATEGORIES = 250


def is_categorical(dataset: Dataset) -> bool:
    """Whether the columns' types say that all hold categories, or that none does. A mixed table is refused."""
    named = [name for name in dataset.names if any(s.table.is_categorical(name) for s in dataset.settings)]
    if 0 < len(named) < len(dataset.names):
        others = [name for name in dataset.names if name not in named]
        raise ValueError(
            f"The table is mixed: {reprlib.repr(named)} hold text, truth values or categories, but "
            f"{reprlib.repr(others)} hold numbers. Drop one group, convert it with .astype(float) or "
            ".astype('category'), or pass a score or test of your own."
        )
    return bool(named)


def columns_have(names: Sequence[str]) -> str:
    return f"Column {names[0]!r} has" if len(names) == 1 else f"The columns {reprlib.repr(list(names))[1:-1]} have"


def check_measurements(dataset: Dataset, method: str) -> None:
    """Refuses a table in which every column looks like integer codes, and warns if some do."""
    if codes := dataset.possible_codes():
        message = (
            f"{columns_have(codes)} only a few integer values, which may stand for categories, but {method} would take "
            "them for measurements. Say which they are with .astype(float) or .astype('category')."
        )
        if len(codes) == len(dataset.names):
            raise ValueError(message)
        warnings.warn(message, stacklevel=5)


@dataclasses.dataclass(frozen=True, eq=False)
class Codes:
    """Categorical data, coded alike in all settings.

    Attributes:
        categories: Those of each column. Declared ones count even if no row shows them.
        tables: For each setting a matrix of bytes, with a row for each column of the data.
    """

    categories: tuple[tuple[Any, ...], ...]
    tables: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, dataset: Dataset) -> "Codes":
        """Takes whole numbers as codes. Refuses other numbers, constant columns and identifiers."""
        categories, columns = zip(*(_coded(dataset, name) for name in dataset.names), strict=True)
        return cls(categories, tuple(np.array(table, np.uint8) for table in zip(*columns, strict=True)))

    @property
    def levels(self) -> np.ndarray:
        return np.array([len(own) for own in self.categories])

    def pooled(self, settings: tuple[int, ...]) -> np.ndarray:
        return np.concatenate([self.tables[setting] for setting in settings], axis=1)


def _coded(dataset: Dataset, name: str) -> tuple[tuple[Any, ...], list[np.ndarray]]:
    known: dict[Any, int] = {}
    columns = []
    for setting in dataset.settings:
        codes, own = setting.table.categories(name)
        if not setting.table.is_categorical(name) and any(value != value // 1 for value in own):
            raise ValueError(
                f"Column {name!r} holds measurements, but this needs categories. Bin it, as with pandas.qcut, or use a "
                "Gaussian score or test."
            )
        columns.append(np.array([known.setdefault(value, len(known)) for value in own])[codes])
    seen = np.count_nonzero(np.bincount(np.concatenate(columns)))
    if seen == 1:
        raise ValueError(f"Column {name!r} is constant. Drop it.")
    if len(known) > MOST_CATEGORIES or seen > max(10, dataset.rows / 2):
        raise ValueError(
            f"Column {name!r} has {len(known):,} categories in {dataset.rows:,} rows, which is too many to learn from. "
            "Drop it if it is an identifier, convert it with .astype(float) if it holds numbers, or merge categories."
        )
    return tuple(known), columns
