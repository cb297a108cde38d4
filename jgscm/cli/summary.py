"""What a command says about its result, as a JSON document or as text."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jgscm.cli.experiment import Experiment
from jgscm.cli.terminal import aligned
from jgscm.engine.results import Result, Solution, Trajectories, figures_of
from jgscm.engine.status import Status
from jgscm.engine.summary import Summary
from jgscm.plot.words import display_names, printable, verdicts

Parts = Callable[[Any], np.ndarray]
"""From an array of a result to a row of its numbers for each setting that is described."""

Figures = dict[str, list[dict[str, Any]]]
"""For each variable and setting, the figures by name."""

Describe = Callable[[Any, Parts], Figures]

_MOST_SETTINGS = 8
_MOST_VARIABLES = 40
_RANKS = {"5%": 0.05, "median": 0.5, "95%": 0.95}


def value(solution: Solution, parts: Parts) -> Figures:
    return {name: [{"value": row[0]} for row in parts(array)] for name, array in solution.values.items()}


def statistics(solution: Solution, parts: Parts) -> Figures:
    return {name: list(map(_statistics, parts(array))) for name, array in solution.values.items()}


def streamed(summary: Summary, parts: Parts) -> Figures:
    found = {"mean": summary.mean, "sd": summary.std}
    found |= {title: summary.quantile(rank) for title, rank in _RANKS.items()} | {"missing": summary.missing}
    return {name: _by_setting({key: parts(x[name])[:, 0] for key, x in found.items()}) for name in found["mean"]}


def course(result: Trajectories, parts: Parts, whole: bool) -> Figures:
    """For one trajectory in each setting. If `whole`, the figures include all its values."""
    figures, readouts = {}, readouts_of(result)
    for name, array in result.values.items():
        x = parts(array)
        found = {"first": x[:, 0], "min": np.fmin.reduce(x, 1), "max": np.fmax.reduce(x, 1), "last": x[:, -1]}
        found |= {kind: parts(values[name])[:, 0] for kind, values in readouts.items()}
        figures[name] = _by_setting(found | ({"values": x} if whole else {}))
    return figures


def courses(result: Trajectories, parts: Parts, whole: bool) -> Figures:
    """For many draws: statistics at the last time, median readouts and, if `whole`, quantiles at every time."""
    figures, readouts = {}, readouts_of(result)
    for name, array in result.values.items():
        x = parts(array)
        x = x.reshape(len(x), -1, len(result.times))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # where no draw has a value
            found = {kind: np.nanmedian(parts(values[name]), 1) for kind, values in readouts.items()}
            if whole:
                bands = np.nanquantile(x, list(_RANKS.values()), 1)
                found |= zip(("values_5%", "values", "values_95%"), bands, strict=True)
        figures[name] = [
            _statistics(draws[:, -1]) | {key: column[at].tolist() for key, column in found.items()}
            for at, draws in enumerate(x)
        ]
    return figures


def readouts_of(result: Result) -> dict[str, Mapping[str, Any]]:
    has_any = isinstance(result, Trajectories) and result.has_readouts
    return {kind: getattr(result, kind) for kind in ("peak", "peak_time", "area") if has_any}


def _by_setting(columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]


def _statistics(draws: np.ndarray) -> dict[str, Any]:
    figures, missing = figures_of(draws)
    return dict(zip(("mean", "sd", *_RANKS), figures, strict=True)) | {"missing": missing}


def document(
    experiment: Experiment, result: Result | Summary, describe: Describe, most: int | None = None
) -> dict[str, Any]:
    """The verdicts, and the figures of the first `most` settings."""

    def parts(array: Any) -> np.ndarray:
        return np.asarray(array).reshape(experiment.count, -1)[:most]

    if isinstance(result, Summary):
        counts = parts(result.verdicts)
    else:
        counts = [np.bincount(row) for row in parts(result.status)]
    figures = describe(result, parts)
    settings = [
        {
            "do": experiment.setting(at, "do"),
            "set": experiment.setting(at, "set"),
            "counts": {Status(code).name: int(count) for code, count in enumerate(own) if count},
            "variables": {
                name: {key: _without_nan(x) for key, x in rows[at].items()} for name, rows in figures.items()
            },
        }
        for at, own in enumerate(counts)
    ]
    labels = {name: label for name, label in experiment.model.labels.items() if name in figures}
    return {"counts": {status.name: n for status, n in result.counts().items()}, "names": labels, "settings": settings}


def text(experiment: Experiment, result: Result | Summary, describe: Describe) -> list[str]:
    summary, shown = document(experiment, result, describe, _MOST_SETTINGS), display_names(experiment.model.signature)
    lines = [f"{experiment.count:,} settings: {verdicts(summary['counts'])}"] * (experiment.count > 1)
    for label, setting in zip(experiment.labels(_MOST_SETTINGS), summary["settings"], strict=True):
        lines += [""] * (experiment.count > 1) + [(f"{label}: " if label else "") + verdicts(setting["counts"])]
        lines += _table(setting["variables"], shown)
    if experiment.count > _MOST_SETTINGS:
        lines += ["", f"... and {experiment.count - _MOST_SETTINGS:,} more settings. -o and --json give all."]
    return lines


def _without_nan(figure: Any) -> Any:
    if isinstance(figure, list):
        return [_without_nan(number) for number in figure]
    return figure if math.isfinite(figure) else None


def _table(variables: dict[str, dict[str, Any]], shown: dict[str, str]) -> list[str]:
    names = list(variables)[:_MOST_VARIABLES]
    keys = list(variables[names[0]])
    digits = 10 if len(keys) == 1 else 5
    rows = [["", *keys, "id" if shown.keys() & names else ""]]
    for name in names:
        cells = [
            "-" if x is None else f"{x:,}" if isinstance(x, int) else f"{x:.{digits}g}"
            for x in variables[name].values()
        ]
        rows.append([printable(shown.get(name, name), 40), *cells, name if name in shown else ""])
    rest = len(variables) - len(names)
    return aligned(rows, range(1, len(keys) + 1)) + [f"  ... and {rest:,} more. Choose with --only."] * (rest > 0)
