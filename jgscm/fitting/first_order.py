"""Runs any optax optimiser on an objective."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgscm.fitting.kernel import on_host
from jgscm.fitting.objective import Objective
from jgscm.fitting.space import Box

_PATIENCE = 200  # steps, over which a start must gain more than the tolerance
_HALVINGS = 30


class _NeedsLoss(Exception):
    """An optimiser asked for the loss at a point of its own choice, as a line search does."""


@dataclasses.dataclass(frozen=True)
class FirstOrder:
    """The optimiser sees the loss divided by `size`, so that a learning rate suits any amount of data."""

    optimizer: Any
    size: int
    max_steps: int = 5000

    def __call__(
        self, objective: Objective, points: np.ndarray, box: Box, tolerance: float, watch: Callable[[float], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best point from each start, and its loss."""
        optimizer, movable = optax.with_extra_args_support(self.optimizer), box.lower < box.upper

        def scaled(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            loss, gradient, _ = objective(box.nearest(points))
            blocked = ((points <= box.lower) & (gradient > 0)) | ((points >= box.upper) & (gradient < 0))
            return loss / self.size, np.where(movable & ~blocked, gradient, 0) / self.size

        points, (loss, gradient) = points.copy(), scaled(points)
        best, least, earlier, live = points.copy(), loss.copy(), loss.copy(), np.flatnonzero(np.isfinite(loss))
        with on_host():
            states = [optimizer.init(jnp.asarray(point)) for point in points]
            update = _updater(optimizer, scaled, (gradient[0], states[0], points[0], loss[0]))
            for step in range(1, self.max_steps + 1):
                watch(least.min() * self.size)
                moves = np.zeros_like(points)
                for start in live:
                    moves[start], states[start] = update(gradient[start], states[start], points[start], loss[start])
                waiting = live[np.isfinite(moves[live]).all(axis=1) & moves[live].any(axis=1)]
                for halving in range(_HALVINGS):
                    if not len(waiting):
                        break
                    trial = box.nearest(points[waiting] + moves[waiting] / 2**halving)
                    found = scaled(trial)
                    good = np.isfinite(found[0])
                    for whole, part in zip((points, loss, gradient), (trial, *found), strict=True):
                        whole[waiting[good]] = part[good]
                    waiting = waiting[~good]
                best[loss < least], least = points[loss < least], np.minimum(loss, least)
                live = live[abs(gradient[live]).max(axis=1) * self.size > tolerance]
                if step % _PATIENCE == 0:
                    live, earlier = live[(earlier[live] - least[live]) * self.size > tolerance], least
                if not len(live):
                    break
        return best, least * self.size


def _updater(optimizer: Any, scaled: Callable[[np.ndarray], Any], example: tuple[Any, ...]) -> Callable[..., Any]:
    def update(loss_at: Callable[[Any], Any], gradient: Any, state: Any, point: Any, loss: Any) -> Any:
        return optimizer.update(gradient, state, point, value=loss, grad=gradient, value_fn=loss_at)

    def refuse(_: Any) -> Any:
        raise _NeedsLoss

    compiled = jax.jit(lambda *arguments: update(refuse, *arguments))
    try:
        compiled.eval_shape(*example)
    except _NeedsLoss:
        pass
    else:
        return compiled

    @jax.custom_jvp
    def loss_at(point: Any) -> Any:
        return jnp.asarray(scaled(np.asarray(point)[None])[0][0])

    @loss_at.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        loss, gradient = scaled(np.asarray(primals[0])[None])
        return jnp.asarray(loss[0]), gradient[0] @ tangents[0]

    def uncompiled(*arguments: Any) -> Any:
        # Its loops then run in Python, and hand concrete points to the objective.
        with jax.disable_jit():
            return update(loss_at, *jax.tree.map(jnp.asarray, arguments))

    return uncompiled
