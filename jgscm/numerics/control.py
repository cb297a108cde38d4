"""Branches and loops for code that is written for one draw and run on many at once.

All draws take a branch if any needs it, and those that do not keep their old values. A rare case then costs nothing
until it occurs, whereas `lax.cond` under `vmap` always runs both sides.
"""

import contextvars
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jax import lax

State = TypeVar("State")

# While tracing: the draws for which the enclosing branches and loops are running.
_running: contextvars.ContextVar[Any] = contextvars.ContextVar("running", default=True)


def choose(condition: Any, new: State, old: State) -> State:
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(condition, a, b), new, old)


def is_running() -> Any:
    """Whether the enclosing branches and loops are running for this draw, or only for others."""
    return _running.get()


def any_draw(condition: Any) -> Any:
    """Whether `condition` holds for any draw that is running. It may decide when work is done, but never its result."""
    return unvmap_any(condition & _running.get())


def when(condition: Any, update: Callable[[State], State], state: State) -> State:
    """`update(state) if condition else state`."""
    condition &= _running.get()
    return lax.cond(unvmap_any(condition), lambda old: _masked(condition, update, old), lambda old: old, state)


def repeat_while(condition: Callable[[State], Any], update: Callable[[State], State], state: State) -> State:
    """`while condition(state): state = update(state)`."""
    return counted_while(lambda old, _: condition(old), update, state)[0]


def counted_while(condition: Callable[[State, Any], Any], update: Callable[[State], State], state: State) -> Any:
    """`repeat_while`, whose condition also gets the count of turns that any draw took. Returns that count too."""
    running = _running.get()
    return lax.while_loop(
        lambda old: unvmap_any(condition(*old) & running),
        lambda old: (_masked(condition(*old) & running, update, old[0]), old[1] + 1),
        (state, jnp.zeros(())),
    )


def repeat(count: int, update: Callable[[Any, State], State], state: State) -> State:
    """`for index in range(count): state = update(index, state)`, with a floating-point index."""
    loop = lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, update(*s)), (jnp.zeros(()), state))
    return loop[1]


def _masked(condition: Any, update: Callable[[State], State], state: State) -> State:
    token = _running.set(condition)
    try:
        return choose(condition, update(state), state)
    finally:
        _running.reset(token)
