"""Rows of results as a Parquet or CSV file."""

from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from jgscm.engine.status import Status

ROWS = 2**17
"""How many to write at a time."""


def write_rows(
    path: Path,
    suffix: str,
    types: Mapping[str, Any],
    blocks: Iterable[Mapping[str, np.ndarray]],
    verdict: str,
    categories: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Writes blocks of columns of the given types. NaN becomes an empty cell.

    The column `verdict` and those in `categories` hold positions, and are written as the words at these.
    """
    named = {verdict: [status.name for status in Status], **(categories or {})}
    words = {name: pa.array(own, pa.string()) for name, own in named.items()}
    schema = pa.schema([(name, pa.string() if name in words else pa.from_numpy_dtype(t)) for name, t in types.items()])
    if suffix.lower() == ".csv":
        writer = csv.CSVWriter(str(path), schema)
    else:
        # The columns up to the verdict, and words, repeat themselves. Random doubles neither repeat nor compress.
        repeating: Any = [*list(types)[: list(types).index(verdict)], *words]
        writer = parquet.ParquetWriter(path, schema, use_dictionary=repeating, compression="none")
    with writer:
        for block in blocks:
            arrays = {name: pa.array(np.ascontiguousarray(x), from_pandas=True) for name, x in block.items()}
            arrays |= {name: own.take(arrays[name].cast(pa.int32())) for name, own in words.items()}
            writer.write_table(pa.table(arrays, schema))


def unused(name: str, taken: Container[str]) -> str:
    return unused(f"{name}_", taken) if name in taken else name
