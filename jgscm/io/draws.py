"""`write_draws`.

A Parquet file cannot be continued once its writer has stopped. So the draws go to a file of raw records first, each at
its final place, which becomes the table when all are there.
"""

import contextlib
import errno
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jgscm.data.destination import TABLES, check_destination, put_in_place
from jgscm.engine.checkpoint import Checkpoint
from jgscm.engine.hosts import Hosts
from jgscm.engine.options import Options
from jgscm.engine.resources import gigabytes
from jgscm.engine.results import Solution
from jgscm.engine.streaming import Draws, Progress
from jgscm.engine.summarize import take_in
from jgscm.engine.summary import Summary
from jgscm.io import rows
from jgscm.model.base import Model, held_name
from jgscm.model.names import element_names
from jgscm.model.values import is_random

_DEFAULTS = Options()
_BLOCK_BYTES = 2**25


def write_draws(
    model: Any,
    key: Any,
    n: int,
    path: str | os.PathLike[str],
    *,
    outputs: Iterable[str] | None = None,
    exogenous: Iterable[str] = (),
    labels: Mapping[str, Any] | None = None,
    chunk: int | None = None,
    progress: Progress = None,
    options: Options = _DEFAULTS,
) -> Summary:
    """Writes `sample(model, key, n)` to a table in little memory, and returns the summary of the draws.

    The rows are those of `Solution.to_pandas()`, with each draw's `status`. The file appears only when it is whole.
    Until then the work is kept in a folder beside it, whose name ends in `.partial`. After an interruption, the same
    call resumes from there, and any other call is refused. If `options.devices` span several processes, all of them
    solve and get the summary, and the first one writes.

    Args:
        model, key, n, outputs, chunk, progress, options: As for `stream`.
        path: A name that ends in `.parquet` or `.csv`.
        exogenous: The exogenous values to add as columns.
        labels: The first columns, which tell the doses apart: arrays that broadcast to the axes in front of the draws.
            The default is `setting`, which numbers the doses if there are several, and `do(S)` for an array of doses.
    """
    path, hosts = Path(path), Hosts(options.devices)
    with hosts.all_or_none():
        if hosts.rank == 0:
            check_destination(path, TABLES)
    draws = Draws(model, key, n, outputs, chunk, options)
    summary = Summary(draws.probe)
    records = _Records(path, draws, [exogenous] if isinstance(exogenous, str) else list(exogenous), labels)
    checkpoint = None
    with hosts.all_or_none():
        summary.check_room(draws.count, draws.chunk)
        if hosts.rank == 0:
            checkpoint = records.begin(summary)
    saved = hosts.exchange(summary.state())[0]
    if hosts.rank:
        summary.add_state(saved)
    take_in(summary, draws, range(draws.count), progress, checkpoint, records.add if checkpoint else None)
    with hosts.all_or_none():
        if checkpoint:
            records.finish(checkpoint)
    return summary


class _Records:
    def __init__(self, path: Path, draws: Draws, exogenous: list[str], labels: Mapping[str, Any] | None) -> None:
        self._path, self._draws, signature = path, draws, draws.probe.signature
        self._folder = Path(f"{os.path.realpath(path)}.partial")
        self._file = self._folder / "records"
        known = {name: signature.exogenous_domains[name] for name in draws.probe.exogenous}
        self._exogenous = [signature.resolve(name, known, "Cannot write", "exogenous values") for name in exogenous]
        types = {name: column.dtype for name, column in self._columns(draws.probe).items()}
        self._verdict = rows.unused("status", types)
        self._type = np.dtype([(self._verdict, np.int8), *types.items()])
        self._total = math.prod(draws.settings) * draws.count
        self._labels = {}
        for name, values in (_default_labels(draws, types) if labels is None else labels).items():
            if name in types or name == self._verdict:
                raise ValueError(f"`labels` names {name!r}, which is a column already. Choose another name.")
            try:
                self._labels[name] = np.broadcast_to(values, draws.settings or (1,)).ravel()
            except ValueError:
                shapes = f"has shape {np.shape(values)}, but the doses have {draws.settings}"
                raise ValueError(f"The label {name!r} {shapes}.") from None

    def begin(self, summary: Summary) -> Checkpoint:
        """Adds to `summary` the draws that an earlier call left."""
        facts = {"choice of columns": self._type.descr}
        checkpoint = Checkpoint(self._folder / "checkpoint", self._draws, facts, self._folder, self._flush)
        is_begun = checkpoint.restore(summary)
        size = self._type.itemsize
        table = self._total * size * (3 if self._path.suffix.lower() == ".csv" else 1)
        needed = math.prod(self._draws.settings) * (self._draws.count - summary.n) * size + table
        if needed > (free := shutil.disk_usage(self._folder.parent).free):
            shortfall = f"it needs {gigabytes(needed)} while it is made, but {gigabytes(free)} is free"
            raise OSError(errno.ENOSPC, f"Cannot write {self._path}: {shortfall}. Keep fewer variables, or summarize")
        written = (self._total - self._draws.count + summary.n) * size if summary.n and self._total else 0
        if written > (self._file.stat().st_size if self._file.exists() else 0):
            raise ValueError(f"Cannot resume from {self._folder}: its draws are missing. Delete it to start afresh.")
        if not is_begun and self._file.exists():
            raise ValueError(f"Cannot resume from {self._folder}: it has no checkpoint. Delete it to start afresh.")
        self._folder.mkdir(exist_ok=True)
        checkpoint.save(summary)
        self._file.touch()
        return checkpoint

    def add(self, first: int, solution: Solution) -> None:
        records = np.empty(solution.status.size, self._type)
        for name, column in {self._verdict: np.asarray(solution.status).ravel(), **self._columns(solution)}.items():
            records[name] = column
        with self._file.open("r+b") as file:
            for setting, own in enumerate(records.reshape(-1, solution.status.shape[-1])):
                file.seek((setting * self._draws.count + first) * self._type.itemsize)
                file.write(own.view(np.uint8).data)

    def finish(self, checkpoint: Checkpoint) -> None:
        scratch = self._folder / "unfinished"
        types = {name: x.dtype for name, x in self._labels.items()} | {n: self._type[n] for n, *_ in self._type.descr}
        declared = getattr(self._draws.model, "categories", {}).items()
        words = {name: own for name, own in declared if name in types and all(isinstance(x, str) for x in own)}
        rows.write_rows(scratch, self._path.suffix, types, self._blocks(), self._verdict, words)
        _flush(scratch)
        put_in_place(scratch, self._path)
        self._file.unlink()
        checkpoint.remove()
        with contextlib.suppress(OSError):  # someone has put files of their own there
            self._folder.rmdir()

    def _columns(self, solution: Solution) -> dict[str, np.ndarray]:
        columns, domains = solution._columns(), solution.signature.exogenous_domains
        for name in self._exogenous:
            labels = element_names(name, domains[name].shape)
            columns |= zip(labels, np.asarray(solution.exogenous[name]).reshape(-1, len(labels)).T, strict=True)
        return columns

    def _blocks(self) -> Iterator[dict[str, np.ndarray]]:
        length = max(1, min(8 * rows.ROWS, _BLOCK_BYTES // self._type.itemsize))
        with self._file.open("rb") as file:
            for start in range(0, self._total, length):
                records = np.fromfile(file, self._type, min(length, self._total - start))
                settings = np.arange(start, start + len(records)) // self._draws.count if self._labels else None
                block = {name: values[settings] for name, values in self._labels.items()}
                yield block | {name: records[name] for name in self._type.names or ()}

    def _flush(self) -> None:
        if self._file.exists():
            _flush(self._file)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _default_labels(draws: Draws, taken: Mapping[str, Any]) -> dict[str, Any]:
    if not draws.settings:
        return {}
    labels = {rows.unused("setting", taken): np.arange(math.prod(draws.settings)).reshape(draws.settings)}
    if isinstance(model := draws.model, Model):
        for name, dose in model.interventions.items():
            if not is_random(dose) and np.ndim(dose) and not model.shape(name):
                labels[rows.unused(held_name(name), taken)] = np.asarray(dose)
    return labels
