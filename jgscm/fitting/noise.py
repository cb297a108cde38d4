"""Measurement noise."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from jgscm.fitting.experiments import Experiment
from jgscm.fitting.space import Parameter
from jgscm.model.base import Model
from jgscm.model.names import unknown_name

_SPARE_MEASUREMENTS = 5  # beyond the number of parameters, for a variable to have a noise level of its own


@dataclasses.dataclass(frozen=True)
class NormalNoise:
    """A measurement is the variable plus `sd` times a standard normal number.

    Attributes:
        sd: The standard deviation, if it is known. Zero means exact measurements.
        shared: Whether one `sd` is estimated for all the variables that have this noise, and not one for each.
    """

    sd: float | None = None
    shared: bool = False
    is_log: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.sd is not None and not (isinstance(self.sd, numbers.Real) and 0 <= self.sd < math.inf):
            raise ValueError(f"`sd` must be None or a finite number of at least 0, but is {self.sd!r}.")


class LogNormalNoise(NormalNoise):
    """A measurement is the variable times exp(`sd` times a standard normal number). Otherwise like `NormalNoise`."""

    is_log = True


Noise = NormalNoise | Mapping[str, NormalNoise]


class Noises:
    """The noise of each measured column: its standard deviation is a factor times one of `parameters`.

    Args:
        default: The noise of a column for which `noise` states none.
        unknowns: The number of the model's parameters. A column with hardly more measurements could be matched
            exactly, and so seem free of noise. Then all share one level, relative to their sizes.
        floor: The least standard deviation, as a share of a column's spread.
    """

    def __init__(
        self,
        model: Model,
        experiments: Sequence[Experiment],
        noise: Noise | None,
        default: NormalNoise,
        unknowns: int,
        floor: float,
    ) -> None:
        columns: dict[str, list[np.ndarray]] = {}
        for experiment in experiments:
            for label, column in zip(experiment.columns, experiment.measured.T, strict=True):
                columns.setdefault(label, []).append(column[~np.isnan(column)])
        self.kinds = _kinds(model, list(columns), noise, default)
        values = {label: _on_scale(label, np.concatenate(parts), self.kinds[label]) for label, parts in columns.items()}
        own = [label for label, kind in self.kinds.items() if kind.sd is None and not kind.shared]
        is_scarce = any(len(values[label]) < unknowns + _SPARE_MEASUREMENTS for label in own) and len(own) > 1
        self.factors, groups = dict.fromkeys(values, 1.0), {}
        for label, kind in self.kinds.items():
            name = f"sd({label})"
            if kind.sd is None and kind.shared:
                name = "sd(log)" if kind.is_log else "sd"
            elif kind.sd is None and is_scarce:
                name, self.factors[label] = "relative sd", 1.0 if kind.is_log else _size(values[label])
            groups.setdefault(name, []).append(label)
        self.positions = {label: position for position, labels in enumerate(groups.values()) for label in labels}
        self.spreads = np.array(
            [np.median([_spread(values[x]) / self.factors[x] for x in labels]) for labels in groups.values()]
        )
        self.parameters = []
        for (name, labels), spread in zip(groups.items(), self.spreads, strict=True):
            known = self.kinds[labels[0]].sd
            ends = (floor * spread, math.inf) if known is None else (known or floor * spread,) * 2
            self.parameters.append(Parameter(name, spread if known is None else ends[0], *ends, log=True))

    def levels(self, values: np.ndarray) -> dict[str, float]:
        """Each column's standard deviation, from the values of `parameters`."""
        return {
            label: float(self.factors[label] * values[self.positions[label]] if kind.sd is None else kind.sd)
            for label, kind in self.kinds.items()
        }


def _kinds(model: Model, labels: list[str], noise: Any, default: NormalNoise) -> dict[str, NormalNoise]:
    given = noise if isinstance(noise, Mapping) else dict.fromkeys(labels, default if noise is None else noise)
    given = {model.signature.aliases.get(name, name): kind for name, kind in given.items()}
    owners = {
        label: label if label in model.signature.variable_domains else label.rpartition("[")[0] for label in labels
    }
    for name, kind in given.items():
        if name not in owners and name not in model.variables:
            raise ValueError(unknown_name("`noise` names", name, "variables", model.variables))
        if not isinstance(kind, NormalNoise):
            raise ValueError(
                f"`noise` must be jgscm.NormalNoise(), jgscm.LogNormalNoise() or such by name, but got {kind!r}."
            )
    return {label: given.get(label, given.get(owners[label], default)) for label in labels}


def _on_scale(label: str, values: np.ndarray, kind: NormalNoise) -> np.ndarray:
    if kind.is_log and values.min() <= 0:
        raise ValueError(
            f"Column {label!r} has the value {values.min():g}, but log-normal noise gives only positive ones. "
            "Use jgscm.NormalNoise() for it, or leave that cell empty."
        )
    return np.log(values) if kind.is_log else values


def _size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) or 1.0


def _spread(values: np.ndarray) -> float:
    """The standard deviation, unless the values are all but constant."""
    return float(values.std()) if values.std() > 1e-4 * _size(values) else _size(values)
