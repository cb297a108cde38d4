"""A result as a Parquet or CSV file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from jgscm.cli.experiment import Experiment
from jgscm.engine.results import Result, Trajectories
from jgscm.engine.status import Status

_ROWS = 2**17  # written at a time


def write_table(path: Path, experiment: Experiment, result: Result, exogenous: Iterable[str]) -> None:
    """A row for each setting and each draw or time. Columns are named by ids, which cannot be spreadsheet formulas."""
    values = {name: np.asarray(array) for name, array in result.values.items()}
    values |= {name: np.asarray(result.exogenous[name]) for name in exogenous}
    status = np.asarray(result.status).reshape(experiment.count, -1)
    leading = {f"{option}({name})": x[:, None] for (option, name), x in experiment.changes.items()}
    if isinstance(result, Trajectories):
        leading[_unused("time", values)] = np.asarray(result.times)
    verdict = _unused("status", values)
    columns = leading | {verdict: status} | {name: x.reshape(experiment.count, -1) for name, x in values.items()}
    settings, length = np.broadcast_shapes(*{column.shape for column in columns.values()})
    schema = pa.schema([(name, pa.string() if name == verdict else pa.float64()) for name in columns])
    words = pa.array([status.name for status in Status])
    if path.suffix.lower() == ".csv":
        writer = csv.CSVWriter(str(path), schema)
    else:
        # Random doubles neither repeat nor compress.
        repeating: Any = [*leading, verdict]
        writer = parquet.ParquetWriter(path, schema, use_dictionary=repeating, compression="none")
    # Whole settings where they are short, and parts of one where they are long.
    step = max(1, _ROWS // length)
    with writer:
        for first in range(0, settings, step):
            for start in range(0, length, _ROWS):
                window = np.s_[first : first + step, start : start + _ROWS]
                block = {name: np.broadcast_to(x, (settings, length))[window].ravel() for name, x in columns.items()}
                arrays = {name: pa.array(x, mask=np.isnan(x)) for name, x in block.items()}
                writer.write_table(pa.table(arrays | {verdict: words.take(arrays[verdict])}, schema))


def _unused(name: str, taken: dict[str, np.ndarray]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
