"""A search for a minimum from several starts: its settings, its starts and its progress."""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgscm.engine.draws import checked_key
from jgscm.fitting.kernel import on_host
from jgscm.fitting.objective import Objective
from jgscm.fitting.space import Box, Space
from jgscm.fitting.trust_region import TrustRegion
from jgscm.model.values import checked_whole

Progress = bool | Callable[[str], None]

TIE = 1e-4
"""Losses this close count as the same minimum."""

_QUIET_SECONDS = 10.0
_MOST_FOR_SECOND_ORDER = 500  # parameters
_REDRAWS = 8


class Search:
    """The arguments are those of `fit`. `size` counts the measurements."""

    def __init__(
        self, space: Space, size: int, method: Any, starts: int, key: Any, max_steps: int | None, progress: Progress
    ) -> None:
        self.space, self._starts = space, checked_whole("starts", starts)
        self.generator = generator_of(key)
        steps = () if max_steps is None else (checked_whole("max_steps", max_steps),)
        if method is None and len(space) <= _MOST_FOR_SECOND_ORDER:
            self._optimizer = TrustRegion(*steps)
        elif method is None or (hasattr(method, "init") and hasattr(method, "update")):
            import optax

            from jgscm.fitting.first_order import FirstOrder

            self._optimizer = FirstOrder(optax.lbfgs() if method is None else method, size, *steps)
        else:
            raise ValueError(f"`method` must be an optax optimiser, such as optax.adam(0.05), but is {method!r}.")
        self._tell = progress if callable(progress) else _occasionally() if progress else lambda _: None
        self._steps = 0

    def starts(self, objective: Objective, box: Box, from_start: bool = True) -> np.ndarray:
        """Points with a finite loss, if any can be found. The space's own start comes first."""
        self._tell("Compiling, and choosing starts")
        found = np.zeros((0, len(self.space)))
        for attempt in range(_REDRAWS):
            points = self.space.scattered(self.generator, max(self._starts, 4 * attempt), 1.5 + attempt / 4)
            if from_start and not attempt:
                points[0] = self.space.start
            points = box.nearest(points)
            found = np.concatenate([found, points[np.isfinite(objective(points).loss)]])
            if len(found) >= self._starts:
                break
        return found[: self._starts]

    def descend(
        self, objective: Objective, points: np.ndarray, box: Box, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The end of each descent and its loss, best first. Of those that tie for best, the earliest is first."""

        def watch(loss: float) -> None:
            self._steps += 1
            self._tell(f"Step {self._steps}: the least loss of {len(points)} is {loss:.8g}")

        if not len(self.space):
            return points, objective(points).loss
        points, losses = self._optimizer(objective, box.nearest(points), box, tolerance, watch)
        order = np.argsort(np.maximum(losses, losses.min() + 10 * tolerance), kind="stable")
        return points[order], losses[order]


def generator_of(key: Any) -> np.random.Generator:
    with on_host():
        return np.random.default_rng(np.asarray(jax.random.key_data(checked_key(key))))


def _occasionally() -> Callable[[str], None]:
    began = last = time.monotonic()

    def tell(message: str) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            print(f"jgscm, after {last - began:.0f} s. {message}", file=sys.stderr, flush=True)

    return tell
