"""Runs a per-draw search on many draws through XLA, on any device."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.numerics.control import when


class Search(Protocol):
    """A computation on one row of numbers, in rounds of bounded length.

    Draws run side by side in lanes. Between rounds a finished lane takes the next draw, so a slow draw holds up one
    lane only. `shared` holds the arrays that are the same for all draws.
    """

    def start(self, row: jax.Array, shared: Any) -> Any: ...

    def advance(self, state: Any, row: jax.Array, shared: Any) -> Any: ...

    def finished(self, state: Any) -> jax.Array: ...

    def result(self, state: Any, row: jax.Array, shared: Any) -> jax.Array: ...


class Once:
    """A search that applies one function to its row."""

    def __init__(self, function: Callable[[jax.Array], jax.Array]) -> None:
        self._function = function

    def start(self, row: jax.Array, shared: Any) -> Any:
        return ()

    def advance(self, state: Any, row: jax.Array, shared: Any) -> Any:
        return state

    def finished(self, state: Any) -> jax.Array:
        return jnp.asarray(True)

    def result(self, state: Any, row: jax.Array, shared: Any) -> jax.Array:
        return self._function(row)


def one_round(search: Search, busy: Any, fresh: Any, row: jax.Array, state: Any, shared: Any = ()) -> tuple[Any, ...]:
    """One lane's round: whether its draw is now finished, its result if so, and its new state."""
    state = when(fresh, lambda _: search.start(row, shared), state)
    state = when(busy & ~search.finished(state), lambda old: search.advance(old, row, shared), state)
    done, blank = busy & search.finished(state), jax.eval_shape(search.result, state, row, shared)
    return done, when(done, lambda _: search.result(state, row, shared), jnp.zeros(blank.shape)), state


def run_in_lanes(search: Search, lanes: int, rows: jax.Array, count: Any, shared: Any) -> jax.Array:
    """The results of the first `count` rows."""
    lanes = min(lanes, len(rows))
    blank = jax.eval_shape(search.start, rows[0], shared)
    width = jax.eval_shape(search.result, blank, rows[0], shared).size
    # With the lanes last, each operation runs along contiguous memory.
    all_lanes = jax.vmap(functools.partial(one_round, search, shared=shared), -1, -1)

    def advance(carry: Any) -> Any:
        draws, fresh, taken, states, results = carry
        done, found, states = all_lanes(draws < count, fresh, rows.at[draws].get(mode="clip").T, states)
        results = results.at[jnp.where(done, draws, len(rows))].set(found.T, mode="drop")
        draws = jnp.where(done, taken + jnp.cumsum(done) - 1, draws)
        return draws, done & (draws < count), taken + jnp.sum(done), states, results

    draws = jnp.arange(lanes)
    states = jax.tree.map(lambda leaf: jnp.zeros((*leaf.shape, lanes), leaf.dtype), blank)
    carry = (draws, draws < count, jnp.asarray(lanes), states, jnp.zeros((len(rows), width)))
    return lax.while_loop(lambda carry: jnp.any(carry[0] < count), advance, carry)[-1]
