"""The coordinates in which parameters are searched for."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgscm.model.domain import Domain

_REACH = 35.0  # of a coordinate from its start: a factor of 1e15


class Parameter(NamedTuple):
    """One number. It is known if its bounds are equal."""

    name: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf
    log: bool = False


def bounded(name: str, start: float, domain: Domain, bounds: Any, log: bool) -> Parameter:
    """A parameter within its domain and the user's `bounds`, which may be None or have None for an end."""
    try:
        lower, upper = (None, None) if bounds is None else bounds
        lower, upper = float(-math.inf if lower is None else lower), float(math.inf if upper is None else upper)
    except (TypeError, ValueError):
        raise ValueError(f"The bounds of {name!r} must be two numbers, as in (0.1, 10), but are {bounds!r}.") from None
    if not max(lower, domain.lower) < min(upper, domain.upper):
        raise ValueError(f"The bounds of {name!r} must have lower < upper and meet its domain {domain}: got {bounds}.")
    lower, upper = max(lower, domain.lower), min(upper, domain.upper)
    start = min(max(start, lower), upper)
    if log and not start > 0:
        raise ValueError(f"{name!r} starts at {start:g}, so it cannot be on a log scale. Give it a positive value.")
    return Parameter(name, start, max(lower, 0.0) if log else lower, upper, log)


def checked_bounds(bounds: Any) -> Mapping[str, Any]:
    if not isinstance(bounds, Mapping | None):
        raise ValueError(f"`bounds` maps names to pairs, as in {{'k': (0.1, 10)}}, but is {bounds!r}.")
    return bounds or {}


@dataclasses.dataclass(frozen=True)
class Box:
    lower: np.ndarray
    upper: np.ndarray

    def nearest(self, points: np.ndarray) -> np.ndarray:
        return np.clip(points, self.lower, self.upper)

    def holding(self, chosen: np.ndarray, point: np.ndarray) -> "Box":
        """The box in which the chosen coordinates cannot leave `point`."""
        return Box(np.where(chosen, point, self.lower), np.where(chosen, point, self.upper))


class Space:
    """A coordinate is log(x), or asinh(x / |start|), which is as free of units but lets x change its sign."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.names = [parameter.name for parameter in parameters]
        start, lower, upper = np.array([parameter[1:4] for parameter in parameters], float).reshape(-1, 3).T
        self.log = np.array([parameter.log for parameter in parameters], bool)
        self.known, self._ends = lower == upper, (lower, upper)
        self._unit = np.where(start == 0, 1.0, abs(start))
        self.start, lower, upper = map(self.coordinates, (start, lower, upper))
        self._is_finite = np.isfinite(lower) & np.isfinite(upper)
        self.box = Box(
            np.where(np.isfinite(lower), lower, self.start - _REACH),
            np.where(np.isfinite(upper), upper, self.start + _REACH),
        )

    def __len__(self) -> int:
        return len(self.names)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.log, np.log(values / self._unit), np.arcsinh(values / self._unit))

    def values(self, points: np.ndarray) -> np.ndarray:
        return np.clip(self._unit * np.where(self.log, np.exp(points), np.sinh(points)), *self._ends)

    def slopes(self, points: np.ndarray) -> np.ndarray:
        """The derivative of each value in its coordinate."""
        return self._unit * np.where(self.log, np.exp(points), np.cosh(points))

    def scattered(self, generator: np.random.Generator, count: int, spread: float = 1.5) -> np.ndarray:
        """Random points: even between finite bounds, and otherwise normal around the start."""
        shape = (count, len(self))
        around = self.box.nearest(self.start + spread * generator.normal(size=shape))
        return np.where(self._is_finite, generator.uniform(self.box.lower, self.box.upper, shape), around)
