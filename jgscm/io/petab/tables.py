"""The files of a PEtab problem, as tables of text.

They are read here and then handed to the `petab` library. Its own readers would follow a URL, and its check of a
model evaluates the model's formulas as Python.
"""

import dataclasses
import io
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
import petab.v1 as petab
import yaml

from jgscm.io.limits import read_bytes
from jgscm.io.source import Source

_REQUIRED = {
    "parameter": ("parameterId", "parameterScale", "estimate"),
    "condition": ("conditionId",),
    "observable": ("observableId", "observableFormula", "noiseFormula"),
    "measurement": ("observableId", "simulationConditionId", "measurement", "time"),
}
_OPTIONAL = (
    "nominalValue", "objectivePriorType", "objectivePriorParameters", "observableTransformation", "noiseDistribution",
    "preequilibrationConditionId", "observableParameters", "noiseParameters",
)  # fmt: skip
_READERS: dict[str, Callable[..., Any]] = {
    "parameter": petab.get_parameter_df,
    "condition": petab.get_condition_df,
    "observable": petab.get_observable_df,
    "measurement": petab.get_measurement_df,
}


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of a table. A cell that is empty, NaN or absent is the empty string."""

    cells: Mapping[str, str]
    source: Source
    line: int

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def fail(self, problem: str) -> NoReturn:
        raise self.source.error(self.line, problem)

    def refuse(self, feature: str) -> NoReturn:
        self.fail(f"this uses {feature}, which is not supported.")

    def number(self, column: str, default: float | None = None) -> float:
        if not self[column] and default is not None:
            return default
        if (value := as_number(self[column])) is None:
            self.fail(f"{column} must be a number such as 1.5e-3, but is {self[column]!r}.")
        return value

    def choice(self, column: str, *choices: str) -> str:
        """The first choice is the default."""
        if self[column] not in ("", *choices):
            self.fail(f"{column} must be {' or '.join(choices)}, but is {self[column]!r}.")
        return self[column] or choices[0]


def as_number(text: str) -> float | None:
    try:
        return None if math.isnan(float(text)) else float(text)
    except ValueError:
        return None


@dataclasses.dataclass(frozen=True)
class Tables:
    model: Path
    parameters: dict[str, Row]
    conditions: dict[str, Row]
    observables: dict[str, Row]
    measurements: list[Row]


def read_tables(path: str | os.PathLike[str]) -> Tables:
    source, folder = Source(os.fspath(path)), Path(path).parent
    files = _files(read_bytes(path), source)
    rows = {kind: [row for name in files[kind] for row in _rows(folder / name, kind)] for kind in _REQUIRED}
    if not rows["measurement"]:
        raise source.error(None, "the problem has no measurements.")
    named: dict[str, dict[str, Row]] = {}
    for kind in ("parameter", "condition", "observable"):
        named[kind] = {}
        for row in rows[kind]:
            name = row[f"{kind}Id"]
            if not petab.is_valid_identifier(name):
                row.fail(f"{name!r} is no valid {kind}Id: use letters, digits and underscores.")
            if named[kind].setdefault(name, row).cells != row.cells:
                row.fail(f"the {kind} {name!r} is defined twice.")
    return Tables(
        folder / files["sbml"][0], named["parameter"], named["condition"], named["observable"], rows["measurement"]
    )


def _files(text: bytes, source: Source) -> dict[str, list[str]]:
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", -1) + 1
        raise source.error(line, f"this is not valid YAML ({getattr(error, 'problem', error)}).") from None
    if not isinstance(config, dict) or "format_version" not in config:
        raise source.error(None, "this is no PEtab problem: it has no format_version.")

    def refuse(feature: str) -> NoReturn:
        raise source.error(None, f"the problem uses {feature}, which is not supported.")

    if not isinstance(version := config["format_version"], str | int | float) or str(version).split(".")[0] != "1":
        refuse("a PEtab format_version other than 1")
    if config.get("extensions"):
        refuse("extensions")
    problems = config.get("problems")
    if not isinstance(problems, list) or not problems or not isinstance(problems[0], dict):
        raise source.error(None, "`problems` must list one problem with its files.")
    if len(problems) > 1:
        refuse("several problems (a composite problem)")
    if problems[0].get("mapping_files"):
        refuse("a mapping table")
    entries, files = problems[0] | {"parameter_files": config.get("parameter_file")}, {}
    for kind in ("sbml", *_REQUIRED):
        names = entries.get(f"{kind}_files")
        files[kind] = names = [names] if isinstance(names, str) else names
        if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
            raise source.error(None, f"the problem names no {kind} file.")
        if any("://" in name for name in names):
            refuse(f"a URL for its {kind} file")
    if len(files["sbml"]) > 1:
        refuse("several models")
    return files


def _rows(path: Path, kind: str) -> Iterator[Row]:
    source = Source(os.fspath(path))
    try:
        frame = pd.read_csv(
            io.BytesIO(read_bytes(path)), sep="\t", header=None, dtype=str, na_filter=False, skip_blank_lines=False
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise source.error(None, f"this is no tab-separated table in UTF-8 ({str(error).strip()}).") from None
    frame = frame.fillna("").map(str.strip)
    header = frame.iloc[0].tolist()
    for column in _REQUIRED[kind]:
        if column not in header:
            raise source.error(
                1,
                f"the {kind} table has no column {column!r}. Its first line must name them, parted by tabs.",
            )
    for column in (column for column in header if column and header.count(column) > 1):
        raise source.error(1, f"two columns are named {column!r}.")
    # Unknown columns are allowed, so one that is merely misspelt would be ignored, and would change the likelihood.
    for column in (column for column in header if kind != "condition" and column not in _OPTIONAL):
        for meant in (name for name in _OPTIONAL if name.lower() == re.sub(r"[\W_]", "", column).lower()):
            raise source.error(1, f"the column {column!r} must be spelt {meant!r}.")
    frame = frame.set_axis(header, axis=1).iloc[1:, [bool(column) for column in header]]
    frame = frame[(frame != "").any(axis=1)]
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            table = _READERS[kind](frame.reset_index(drop=True)).reset_index(drop=kind == "measurement")
    except ValueError as error:
        raise source.error(None, " ".join(str(error).split())) from None
    for line, cells in zip(frame.index, table.to_dict("records"), strict=True):
        yield Row({column: "" if cell.lower() == "nan" else cell for column, cell in cells.items()}, source, line + 1)
