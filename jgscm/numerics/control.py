"""Branches and loops for code that is written for one draw and run on many at once.

All draws take a branch if any needs it, and those that do not keep their old values. A rare case then costs nothing
until it occurs, whereas `lax.cond` under `vmap` always runs both sides.
"""

import contextvars
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

State = TypeVar("State")


class _Scope(NamedTuple):
    """The branch or loop that is being traced.

    Attributes:
        running: The draws for which it runs.
        kept: By id, the arrays that equal a part of its old state in the other draws: each with that part.
    """

    running: Any
    kept: dict[int, tuple[Any, Any]]


_scope: contextvars.ContextVar[_Scope | None] = contextvars.ContextVar("scope", default=None)


def choose(condition: Any, new: State, old: State) -> State:
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(condition, a, b), new, old)


def is_running() -> Any:
    """Whether the enclosing branches and loops are running for this draw, or only for others."""
    return scope.running if (scope := _scope.get()) else True


def any_draw(condition: Any) -> Any:
    """Whether `condition` holds for any draw that is running. It may decide when work is done, but never its result."""
    return unvmap_any(condition & is_running())


def over_draws(condition: Any, value: Any = 1.0) -> Any:
    """The sum of `value` where `condition` holds, over the number of draws side by side. Use it as `any_draw`."""
    return _lane_mean_p.bind(jnp.where(condition & is_running(), value, 0.0))


def when(condition: Any, update: Callable[[State], State], state: State) -> State:
    """`update(state) if condition else state`."""
    condition &= is_running()
    new = lax.cond(unvmap_any(condition), lambda old: _masked(condition, update, old), lambda old: old, state)
    return _noted(new, state)


def repeat_while(condition: Callable[[State], Any], update: Callable[[State], State], state: State) -> State:
    """`while condition(state): state = update(state)`."""
    running = is_running()

    def turn(carry: tuple[State, Any]) -> tuple[State, Any]:
        new = _masked(carry[1], update, carry[0])
        return new, condition(new) & carry[1]

    new, _ = lax.while_loop(lambda carry: unvmap_any(carry[1]), turn, (state, condition(state) & running))
    return _noted(new, state)


def repeat(count: int, update: Callable[[Any, State], State], state: State) -> State:
    """`for index in range(count): state = update(index, state)`, with a floating-point index."""
    loop = lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, update(*s)), (jnp.zeros(()), state))
    return loop[1]


def _masked(condition: Any, update: Callable[[State], State], state: State) -> State:
    token = _scope.set(scope := _Scope(condition, {id(leaf): (leaf, leaf) for leaf in jax.tree.leaves(state)}))
    try:
        new = update(state)
    finally:
        _scope.reset(token)

    def merged(a: Any, b: Any) -> Any:
        return a if id(a) in scope.kept and scope.kept[id(a)][1] is b else jnp.where(condition, a, b)

    return jax.tree.map(merged, new, state)


def _noted(new: State, old: State) -> State:
    """What an inner branch or loop has changed is already right for the draws that the outer one is not running."""
    if scope := _scope.get():
        pairs = zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
        scope.kept.update({id(a): (a, scope.kept[id(b)][1]) for a, b in pairs if id(b) in scope.kept})
    return new


_lane_mean_p = Primitive("lane_mean")
_lane_mean_p.def_impl(lambda value: value)
_lane_mean_p.def_abstract_eval(lambda value: value)
mlir.register_lowering(_lane_mean_p, lambda _, value: [value])
batching.primitive_batchers[_lane_mean_p] = lambda values, axes: (jnp.mean(values[0], axes[0]), None)
