"""Rounds of steps for the draws that run side by side, and when to stop them for a review."""

from typing import Any

import jax.numpy as jnp

from jgscm.engine.limit.state import Array, Path, State, Swings
from jgscm.engine.limit.stepping import FIRST_WINDOW, stepped
from jgscm.numerics.control import any_draw, over_draws, repeat_while, when
from jgscm.structure.dynamics import Dynamics


def is_halted(state: State) -> Array:
    """Whether the trajectory is due for a review."""
    return state.path.resting | state.path.escaping | (state.path.steps >= state.course.next_review)


def has_waited_enough(state: State, waiting: Array) -> Array:
    """Whether to serve the waiting draws now. That costs as much for one draw as for all side by side.

    They wait for others of a like age, until their idle steps have cost about as much as serving them twice.
    """
    path, share = state.path, over_draws(waiting)
    own, usual = path.steps * share, over_draws(waiting, path.steps)
    is_awaited = ~waiting & (own > 0.6 * usual) & (own < 1.3 * usual + 16 * share)
    patience = jnp.where(path.resting, 16 + path.steps / 8, 2.0)
    return any_draw(waiting) & (~any_draw(is_awaited) | (over_draws(waiting, state.waited / patience) > 1))


def one_round_of_steps(dynamics: Dynamics, state: State) -> State:
    """Steps until it is time to review the draws that have halted."""

    def current(carry: Any) -> State:
        return state._replace(path=carry[0], swings=carry[1], waited=carry[2])

    def step(carry: Any) -> Any:
        old, swings = carry
        new, reached = stepped(dynamics, state._replace(path=old))
        return new, when(new.steps > FIRST_WINDOW, lambda swings: _recorded(swings, old, new, reached), swings)

    def turn(carry: Any) -> Any:
        halted = is_halted(current(carry))
        return *when(~halted, step, carry[:2]), carry[2] + jnp.where(halted, 1.0, 0.0)

    def goes_on(carry: Any) -> Array:
        return ~has_waited_enough(current(carry), is_halted(current(carry)))

    return current(repeat_while(goes_on, turn, (state.path, state.swings, state.waited)))


def _recorded(swings: Swings, old: Path, new: Path, reached: Array) -> Swings:
    turned = jnp.where(new.velocity * old.velocity < 0, 1.0, 0.0)
    high, low = jnp.maximum(swings.high, new.x), jnp.minimum(swings.low, new.x)
    if new.agenda is not None:
        turned += jnp.where(new.x != reached, 1.0, 0.0)
        high, low = jnp.maximum(high, reached), jnp.minimum(low, reached)
    return Swings(high, low, swings.turns + turned)
