"""Columns by name, from whatever holds them."""

import collections
import os
import reprlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_MOST_CODES = 10
_LARGEST = 1e100  # squares and their sums must not overflow


def is_traced(array: Any) -> bool:
    # Whoever holds a tracer has imported JAX, so others need not wait for it.
    return "jax" in sys.modules and isinstance(array, sys.modules["jax"].core.Tracer)


class Table:
    """Named columns of one length. Their values are checked when they are used.

    Args:
        source: A data frame (pandas, or anything with `.to_pandas()`), a mapping from names to columns, or a 2-D
            array with a row for each observation. Arrays may be traced by JAX.
        names: The names of an array's columns. The default is "0", "1", ….
    """

    def __init__(self, source: Any, names: Iterable[str] | None = None) -> None:
        own, columns, self._matrix = _split(source)
        self.names = tuple(map(str, own if names is None else names))
        if len(self.names) != len(own):
            raise ValueError(f"The table has {len(own)} columns, but {len(self.names)} names were given.")
        if not self.names:
            raise ValueError("The table has no columns.")
        for name, uses in collections.Counter(self.names).items():
            if uses > 1:
                raise ValueError(f"The table has {uses} columns named {name!r}. Rename or drop the others.")
        self._columns = columns
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._rows = len(columns[0] if columns else self._matrix)
        for name, column in zip(self.names, columns, strict=False):
            if len(column) != self._rows:
                raise ValueError(f"Column {name!r} has {len(column)} rows, but {self.names[0]!r} has {self._rows}.")
        if not self._rows:
            raise ValueError("The table has no rows.")

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, name: str) -> Any:
        position = self._position(name)
        return self._columns[position] if self._columns else self._matrix[:, position]

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows of {reprlib.repr(list(self.names))})"

    def _position(self, name: str) -> int:
        if name not in self._positions:
            advice = "" if self._columns else " Name an array's columns with jgscm.Table(array, names)."
            raise ValueError(f"The data has no column {name!r}: it has {reprlib.repr(list(self.names))}.{advice}")
        return self._positions[name]

    def is_categorical(self, name: str) -> bool:
        """Whether the column's type says so: text, truth values or a pandas category."""
        column = self[name]
        if column.dtype == object:
            return any(isinstance(cell, str | bytes | bool | np.bool_) for cell in column)
        return column.dtype.kind in "bOSUT"

    def may_be_codes(self, name: str) -> bool:
        """Whether the column has an integer type and so few values that they may stand for categories."""
        return self[name].dtype.kind in "iu" and len(np.unique(np.asarray(self[name]))) <= _MOST_CODES

    def numbers(self, names: Sequence[str] | None = None) -> Any:
        """The chosen columns as a matrix of finite doubles, or as a traced matrix if any of them is traced."""
        names = self.names if names is None else names
        if not self._columns and self._matrix.dtype.kind in "iuf":
            positions = [self._position(name) for name in names]
            matrix = self._matrix if tuple(names) == self.names else self._matrix[:, np.array(positions)]
        else:
            columns = [self._numeric(name) for name in names]
            matrix = (sys.modules["jax"].numpy if any(map(is_traced, columns)) else np).stack(columns).T
        if is_traced(matrix):
            return matrix
        matrix = np.asarray(matrix, np.float64)
        if not -_LARGEST < matrix.min() <= matrix.max() < _LARGEST:
            row, column = np.argwhere(~(np.abs(matrix) < _LARGEST))[0]
            if np.isnan(matrix[row, column]):
                raise _missing(names[int(column)], np.isnan(matrix[:, column]))
            raise ValueError(
                f"Column {names[column]!r} has the value {matrix[row, column]:g} in row {row}, but values must be "
                f"below {_LARGEST:g} in size. Drop the row or change the unit."
            )
        return matrix

    def _numeric(self, name: str) -> Any:
        column = self[name]
        if is_traced(column):
            return column
        if self.is_categorical(name):
            raise ValueError(
                f"Column {name!r} holds text, truth values or categories, such as {next(iter(column))!r}, but this "
                "needs measurements. Drop the column, or convert it with .astype(float) if its values are quantities."
            )
        problem = ValueError(f"Column {name!r} has the type {column.dtype}, but this needs real numbers.")
        if column.dtype.kind in "cmM":
            raise problem
        try:
            return column.to_numpy(float, na_value=np.nan) if hasattr(column, "to_numpy") else column.astype(float)
        except (TypeError, ValueError) as error:
            raise problem from error

    def categories(self, name: str) -> tuple[np.ndarray, tuple[Any, ...]]:
        """A column's values as codes, and the category of each code. Declared categories count even if unseen."""
        import pandas as pd

        column = pd.Categorical(self[name])
        if (column.codes < 0).any():
            raise _missing(name, column.codes < 0)
        return np.asarray(column.codes, np.int32), tuple(column.categories.tolist())


def _missing(name: str, empty: np.ndarray) -> ValueError:
    return ValueError(
        f"Column {name!r} is empty or NaN in {empty.sum():,} of {len(empty):,} rows, first in row {empty.argmax()} "
        "(counting from 0). Drop those rows, as with frame.dropna(), or fill them in."
    )


def _split(source: Any) -> tuple[Sequence[Any], list[Any], Any]:
    """The names, then either the columns or one matrix."""
    if isinstance(source, Table):
        return source.names, source._columns, source._matrix
    if hasattr(source, "collect_schema") and not hasattr(source, "to_pandas"):
        raise ValueError("Got a lazy frame in place of a table. Call its .collect() first.")
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        pairs = [(name, column if hasattr(column, "iloc") else _array(column)) for name, column in source.items()]
        for name, column in pairs:
            if column.ndim != 1:
                raise ValueError(f"Column {name!r} must have one value in each row, but has shape {column.shape}.")
        return [name for name, _ in pairs], [column for _, column in pairs], None
    if isinstance(source, str | os.PathLike):
        raise ValueError(f"Got {reprlib.repr(str(source))} in place of a table. Read a file with jgscm.read_table.")
    matrix = _array(source)
    if matrix.dtype.names:
        return _split({name: matrix[name] for name in matrix.dtype.names})
    if matrix.ndim != 2:
        raise ValueError(
            "A table is a data frame, a mapping from names to columns or a 2-D array, but got "
            + (f"an array of shape {matrix.shape}." if matrix.ndim else f"{reprlib.repr(source)}.")
        )
    return range(matrix.shape[1]), [], matrix


def _array(values: Any) -> Any:
    if is_traced(values):
        return values
    if np.ma.is_masked(values):
        return values.astype(float).filled(np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError("The rows of a table must all have the same length.") from error
