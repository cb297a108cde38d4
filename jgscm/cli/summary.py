"""What a command says about its result, as a JSON document or as text."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jgscm.cli.experiment import Experiment
from jgscm.cli.terminal import aligned
from jgscm.engine.results import Result
from jgscm.plot.words import counted, display_names, printable, verdicts

Describe = Callable[[np.ndarray], dict[str, Any]]
"""From one variable's numbers in one setting to its figures by name."""

_MOST_SETTINGS = 8
_MOST_VARIABLES = 40


def value(numbers: np.ndarray) -> dict[str, Any]:
    return {"value": numbers[0]}


def statistics(draws: np.ndarray) -> dict[str, Any]:
    known = draws[np.isfinite(draws)]
    figures = [math.nan] * 5
    if known.size:
        # Centred and scaled, so that a constant has no spread and no square overflows.
        quantiles = np.quantile(known, [0.05, 0.5, 0.95])
        known -= quantiles[1]
        scale = abs(known).max() or 1.0
        known /= scale
        figures = [quantiles[1] + scale * known.mean(), scale * known.std(), *quantiles]
    return dict(zip(("mean", "sd", "5%", "median", "95%"), figures, strict=True)) | {"missing": len(draws) - len(known)}


def course(values: np.ndarray) -> dict[str, Any]:
    return {"first": values[0], "min": np.fmin.reduce(values), "max": np.fmax.reduce(values), "last": values[-1]}


def series(values: np.ndarray) -> dict[str, Any]:
    return course(values) | {"values": values.tolist()}


def document(experiment: Experiment, result: Result, describe: Describe, most: int | None = None) -> dict[str, Any]:
    """The verdicts, and the figures of the first `most` settings."""
    status = np.asarray(result.status).reshape(experiment.count, -1)
    values = {name: np.asarray(array).reshape(experiment.count, -1) for name, array in result.values.items()}
    settings = [
        {
            "do": experiment.setting(at, "do"),
            "set": experiment.setting(at, "set"),
            "counts": counted(status[at]),
            "variables": {
                name: {key: _without_nan(x) for key, x in describe(array[at]).items()} for name, array in values.items()
            },
        }
        for at in range(experiment.count)[:most]
    ]
    labels = {name: label for name, label in experiment.model.labels.items() if name in values}
    return {"counts": counted(status), "names": labels, "settings": settings}


def text(experiment: Experiment, result: Result, describe: Describe) -> list[str]:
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
