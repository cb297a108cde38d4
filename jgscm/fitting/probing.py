"""How an experiment's measurements depend on its unseen random values, seen along lines through their range."""

import dataclasses

import numpy as np

from jgscm.fitting.experiments import Experiment
from jgscm.fitting.response import Response

_GRID = np.linspace(-3, 3, 17)
_BISECTIONS = 24


@dataclasses.dataclass(frozen=True)
class Dependence:
    """
    Attributes:
        active: The positions of the unseen values that matter.
        is_full: Whether they move the measured variables in every direction, and so give them a density.
    """

    active: np.ndarray
    is_full: bool


def probe(response: Response, experiment: Experiment, values: np.ndarray, checked: int) -> Dependence:
    """At each row of `values` of the parameters. Raises if the equilibrium jumps at one of the first `checked`."""
    size, count = len(response.unseen), values.shape[1]
    if not size:
        return Dependence(np.zeros(0, int), False)
    generator = np.random.default_rng(0)
    which, axis = np.divmod(np.arange(len(values) * size), size)
    bases = np.concatenate([values, generator.normal(size=(len(values), size))], axis=1)[which]
    inputs = experiment.inputs[generator.integers(len(experiment), size=len(values))][which]

    def along(lines: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moving = bases[lines]
        moving[np.arange(len(lines)), count + axis[lines]] = places
        found = response.kernel(moving, inputs[lines])
        return found.values, found.slopes[..., count:]

    lines = np.arange(len(axis))
    heights, slopes = along(np.repeat(lines, len(_GRID)), np.tile(_GRID, len(lines)))
    sizes = abs(np.nan_to_num(slopes))
    matters = sizes > 1e-10 * (abs(np.nan_to_num(heights)) + sizes.max(axis=2))[..., None]
    is_full = size >= heights.shape[1] and _has_full_rank(np.where(matters, slopes, 0.0))
    heights = heights.reshape(len(lines), len(_GRID), -1)
    own = slopes.reshape(*heights.shape, size)[lines, :, :, axis]
    span = np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1)
    span = np.maximum(
        span, 1e-3 * np.fmax.reduce(abs(heights), axis=(0, 1)) + 1e-9 * np.fmax.reduce(abs(heights), None)
    )
    with np.errstate(all="ignore"):
        explained = (own[:, 1:] + own[:, :-1]) / 2 * np.diff(_GRID)[:, None]
        surprise = np.nan_to_num(abs(np.diff(heights, axis=1) - explained) / span[:, None]).max(axis=2)
    lines = lines[(surprise.max(axis=1) > 0.05) & (which < checked)]
    at = surprise[lines].argmax(axis=1)
    ends, levels = np.stack([_GRID[at], _GRID[at + 1]]), np.stack([heights[lines, at], heights[lines, at + 1]])
    for _ in range(_BISECTIONS if len(lines) else 0):
        middle = along(lines, ends.mean(axis=0))[0]
        nearer = (abs(levels - middle) / span[lines]).max(axis=2).argmin(axis=0), np.arange(len(lines))
        ends[nearer], levels[nearer] = ends.mean(axis=0), middle
    for line in lines[(abs(levels[0] - levels[1]) > 0.02 * span[lines]).any(axis=1)]:
        name = response.unseen[axis[line]]
        raise ValueError(
            f"The measured variables jump as the unseen {name!r} varies, as they do in a switch, and `fit` cannot "
            f"integrate over a jump. Give the data a column {name!r}, or give each state's rows their own value of it."
        )
    return Dependence(np.flatnonzero(matters.any(axis=(0, 1))), is_full)


def _has_full_rank(slopes: np.ndarray) -> bool:
    slopes = slopes / np.maximum(np.linalg.norm(slopes, axis=2, keepdims=True), 1e-300)
    return bool((np.linalg.svd(slopes, compute_uv=False)[:, -1] > 1e-5).any())
