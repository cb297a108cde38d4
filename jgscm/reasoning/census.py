"""All the solutions of one draw's constraints that descents from many starts can find."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jgscm.engine.inputs import Inputs
from jgscm.engine.options import Options
from jgscm.engine.roots import Descents, starting_points
from jgscm.engine.rows import host_rows, shared_inputs
from jgscm.engine.stage import Stage, built_once, is_native
from jgscm.engine.verbs import solve
from jgscm.model.base import Arrays
from jgscm.model.gscm import GSCM
from jgscm.structure.constraints import Constraints
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import split

_SAME = 1e-6
_NUDGE = 1e-3
_MOST_ROOTS = 2000
_MOST_ROUNDS = 8


class Root(NamedTuple):
    values: dict[str, np.ndarray]
    isolated: bool


def roots_of(model: GSCM, starts: int, hints: Sequence[Arrays]) -> list[Root]:
    """The isolated solutions, and one other if there is a continuum. The search begins at the `hints`."""
    inputs = Inputs(model, None, "equilibria")
    system, shapes = inputs.system, [model.shape(name) for name in model.variables]
    if not (size := len(system.positions)):
        solution = solve(model)
        return [Root({name: np.asarray(x)[()] for name, x in solution.values.items()}, True)] if solution.ok else []

    def build() -> tuple[Rounding, Stage]:
        plan = Constraints(system, Rounding(system.expressions))
        length = len(system.expressions.row) + len(plan.rounding.inputs) + 2 * size + 1
        return plan.rounding, Stage(Descents(plan), length, size, is_native(Options()) and plan.explicit)

    rounding, stage = built_once(system, "descents", build)
    row = host_rows(system, inputs.fixed, (), 0, 1, rounding.values(inputs.row_eps()))
    shared, bounds, generator = (
        tuple(map(jax.device_put, shared_inputs(inputs))),
        system.bounds,
        np.random.default_rng(0),
    )

    def descended(points: np.ndarray, known: np.ndarray | float, balance: np.ndarray | bool) -> np.ndarray:
        parts = (
            row,
            points.clip(bounds.lower, bounds.upper),
            np.atleast_2d(known) + 0 * points,
            np.reshape(balance, (-1, 1)),
        )
        return stage.on_host(
            np.concatenate([np.broadcast_to(a, (len(points), a.shape[1])) for a in parts], axis=1), shared
        )

    flat = np.array([np.concatenate([np.ravel(hint[name]) for name in model.variables]) for hint in hints])
    flat = flat[:, system.positions] if hints else np.zeros((0, size))
    # Most starts are of the size of the hints. Some lie on faces of the domain, where extinctions are.
    typical = np.max(abs(flat), axis=0, initial=0.0)
    typical = np.where(typical > 0, typical, typical.max() or 1.0)
    scattered = typical * np.exp(generator.normal(size=(starts, size)) * generator.choice([0.3, 1, 3], (starts, 1)))
    scattered *= np.where(bounds.lower < 0, generator.choice([-1, 1], scattered.shape), 1)
    scattered *= generator.random(scattered.shape) > generator.choice([0, 0, 0.5], (starts, 1))
    points = np.concatenate([scattered, starting_points(bounds, max(8, starts // 2))])
    ends = np.concatenate([descended(np.concatenate([flat, points]), np.nan, False), descended(points, np.nan, True)])
    isolated, spread = ends[:0], ends[:0]
    for _ in range(_MOST_ROUNDS):
        new = _distinct(ends, isolated, size, typical)
        if not len(new):
            break
        x = new[:, -size:]
        # Starts right beside an isolated root come back to it, and those beside a continuum each end somewhere else.
        nudges = (_NUDGE * scale * generator.uniform(-1, 1, x.shape) for scale in (abs(x), typical) for _ in range(4))
        inward = (np.where((x + n < bounds.lower) | (x + n > bounds.upper), x - n, x + n) for n in nudges)
        beside = np.stack([descended(start, np.nan, False) for start in inward], axis=1)
        slides = np.array(
            [len(_distinct(ends, root[None], size, typical)) > 2 for root, ends in zip(new, beside, strict=True)]
        )
        isolated, spread = np.concatenate([isolated, new[~slides]]), np.concatenate([spread, new[slides]])[:1]
        if slides.all() or len(isolated) > _MOST_ROOTS:
            break
        # Saddles lie between the roots that are known, and deflation steers the other starts away from them.
        known = isolated[:, -size:]
        pairs = np.array(list(itertools.islice(itertools.combinations(known, 2), 4 * starts))).reshape(-1, 2, size)
        between = np.concatenate([known, pairs.mean(1), np.sqrt(abs(pairs.prod(1))) * np.sign(pairs.sum(1))])
        away = known[generator.integers(len(known), size=len(points))]
        ends = np.concatenate([descended(between, np.nan, False), descended(points, away, True)])
    return [
        Root(dict(zip(model.variables, (a[()] for a in split(end[:-size], shapes)), strict=True)), is_isolated)
        for ends, is_isolated in ((isolated[np.lexsort(isolated.T[-size - 1 :: -1])], True), (spread, False))
        for end in ends
    ]


def are_same(points: np.ndarray, point: np.ndarray, typical: Any) -> Any:
    return (abs(points - point) <= _SAME * abs(point) + 1e-13 * typical).all(-1)


def _distinct(ends: np.ndarray, known: np.ndarray, size: int, typical: np.ndarray) -> np.ndarray:
    kept = known
    for end in ends[~np.isnan(ends).any(1)]:
        if not are_same(kept[:, -size:], end[-size:], typical).any():
            kept = np.concatenate([kept, end[None]])
    return kept[len(known) :]
