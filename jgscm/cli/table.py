"""A result as a Parquet or CSV file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jgscm.cli.experiment import Experiment
from jgscm.cli.summary import readouts_of
from jgscm.engine.results import Result, Trajectories
from jgscm.io import rows


def write_table(path: Path, experiment: Experiment, result: Result, exogenous: Iterable[str]) -> None:
    """A row for each setting, draw and time. Columns are named by ids, which cannot be spreadsheet formulas."""
    status = np.asarray(result.status).reshape(experiment.count, -1, 1)
    values = dict(result.values)
    for kind, found in readouts_of(result).items():
        values |= {f"{kind}({name})": array for name, array in found.items()}
    values |= {name: result.exogenous[name] for name in exogenous}
    leading = {name: x[:, None, None] for name, x in experiment.columns.items()}
    if isinstance(result, Trajectories):
        if status.shape[1] > 1:
            leading[rows.unused("draw", values)] = np.arange(status.shape[1])[:, None]
        leading[rows.unused("time", values)] = np.asarray(result.times)
    verdict = rows.unused("status", values)
    columns = leading | {verdict: status}
    columns |= {name: np.asarray(x).reshape(*status.shape[:2], -1) for name, x in values.items()}
    shape = np.broadcast_shapes(*{column.shape for column in columns.values()})

    def blocks() -> Iterator[dict[str, np.ndarray]]:
        for start in range(0, np.prod(shape), rows.ROWS):
            yield {name: np.broadcast_to(x, shape).flat[start : start + rows.ROWS] for name, x in columns.items()}

    rows.write_rows(path, path.suffix, {name: x.dtype for name, x in columns.items()}, blocks(), verdict)
