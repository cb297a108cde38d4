"""The default optimiser: Fisher scoring in a trust region, within bounds, from all starts at once."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jgscm.fitting.objective import Local, Objective
from jgscm.fitting.space import Box

_LARGEST_RADIUS = 4.0
_SMALLEST_RADIUS = 1e-11
_PATIENCE = 20  # steps, over which a start must gain more than the tolerance


@dataclasses.dataclass(frozen=True)
class TrustRegion:
    """Steps to the minimum of a quadratic model, and back from any point that is no better or has no equilibrium."""

    max_steps: int = 500

    def __call__(
        self, objective: Objective, points: np.ndarray, box: Box, tolerance: float, watch: Callable[[float], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best point from each start, and its loss."""
        points, here = points.copy(), objective(points)
        radius, live = np.ones(len(points)), np.flatnonzero(np.isfinite(here.loss))
        earlier = here.loss.copy()
        for step in range(1, self.max_steps + 1):
            watch(here.loss.min())
            move, gain = best_move(Local(*(part[live] for part in here)), points[live], box, radius[live])
            going = (gain > tolerance) & (radius[live] > _SMALLEST_RADIUS)
            if step % _PATIENCE == 0:
                going &= earlier[live] - here.loss[live] > _PATIENCE * tolerance
                earlier = here.loss.copy()
            live, move = live[going], move[going]
            if not len(live):
                break
            trial = box.nearest(points[live] + move)
            there, before = objective(trial), Local(*(part[live] for part in here))
            taken, fall = trial - points[live], before.loss - there.loss
            ratio, length = fall / np.maximum(_gain(before, taken), 1e-300), np.linalg.norm(move, axis=1)
            grown = np.where(ratio > 0.6, np.maximum(radius[live], 2 * length), radius[live])
            radius[live] = np.minimum(np.where(ratio > 0.1, grown, length / 4), _LARGEST_RADIUS)
            better = fall > 0
            points[live[better]] = trial[better]
            for whole, part in zip(here, _with_secant(before, there, taken), strict=True):
                whole[live[better]] = part[better]
        return points, here.loss


def best_move(here: Local, points: np.ndarray, box: Box, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step within `radius` that moves no coordinate out from a bound that it is on, and the gain it promises."""

    def leaves(direction: np.ndarray) -> np.ndarray:
        return ((points <= box.lower) & (direction <= 0)) | ((points >= box.upper) & (direction >= 0))

    free = ~leaves(-here.gradient)
    move = _within(here, free, radius)
    while (blocked := free & leaves(move)).any():
        free &= ~blocked
        move = _within(here, free, radius)
    return move, _gain(here, move)


def _gain(here: Local, move: np.ndarray) -> np.ndarray:
    return -np.vecdot(move, here.gradient + _times(here.curvature, move) / 2)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _within(here: Local, free: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Levenberg's step, with the damping found by Newton's method on the reciprocal of its length."""
    curvature, pull = here.curvature * free[:, None] * free[..., None], here.gradient * free
    # A little damping keeps rounding errors from moving what the data cannot see.
    diagonal = abs(curvature.diagonal(0, 1, 2))
    damping = np.maximum(
        1e-7 * np.minimum(diagonal.max(axis=1), 1), (abs(pull) / radius[:, None]).max(1) - diagonal.sum(1)
    )
    damping, identity, move = damping + 1e-100, np.eye(free.shape[1]), pull
    for _ in range(12):
        added = damping[:, None] + 1e-13 * diagonal
        scale = 1 / np.sqrt(diagonal + added)
        inverse = np.linalg.inv((curvature + added[:, None] * identity) * scale[:, None] * scale[..., None])
        move = -scale * _times(inverse, scale * pull)
        square = np.vecdot(move, move)
        excess = np.maximum(np.sqrt(square) / radius - 1, 0)
        if excess.max(initial=0) < 0.05:
            break
        damping += excess * square / np.maximum(abs(np.vecdot(scale * move, _times(inverse, scale * move))), 1e-300)
    return move / np.maximum(np.linalg.norm(move, axis=1) / radius, 1)[:, None]


def _with_secant(before: Local, there: Local, taken: np.ndarray) -> Local:
    """Near a minimum, where scoring is only linear unless the model fits, BFGS learns the true curvature."""
    change, bent = there.gradient - before.gradient, _times(before.curvature, taken)
    seen, expected = np.vecdot(change, taken), np.vecdot(bent, taken)
    is_near = (before.loss - there.loss < 0.5) & (seen > 0.05 * expected) & (expected > 0)
    with np.errstate(all="ignore"):
        added, removed = change / np.sqrt(seen)[:, None], bent / np.sqrt(expected)[:, None]
        updated = before.curvature + added[:, None] * added[..., None] - removed[:, None] * removed[..., None]
    return there._replace(curvature=np.where(is_near[:, None, None], updated, there.curvature))
