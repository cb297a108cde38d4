"""Turns forward derivatives along single inputs into derivatives of any order, in either mode."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jgscm.numerics.sealed import sealed
from jgscm.numerics.undefined import times

Array = jax.Array

Evaluate = Callable[[int, Array, Any], Array]
"""From an order, the parts of a jet of rows side by side, and fixed arrays, to the last part of the result's jet."""


def nonzero(tangents: Sequence[Any]) -> dict[int, Array]:
    """The tangents that are not known to be zero, by position."""
    return {i: tangent for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero) and tangent.size}


def filled(tangents: Any) -> Any:
    return jax.tree.map(lambda t: jnp.zeros(t.shape) if isinstance(t, SymbolicZero) else t, tangents)


def change_by_columns(
    evaluate: Evaluate, pieces: Sequence[Array], changes: Mapping[int, Array], fixed: Any, width: int, along: Any = ()
) -> Array:
    """The change of the `width` results of each draw, when some of the `pieces` that make up the rows change.

    `along` holds the directions in which the results have been differentiated already.
    """
    rows, starts = (
        lax.stop_gradient(jnp.concatenate(pieces, axis=1)),
        [0, *itertools.accumulate(p.shape[1] for p in pieces)],
    )
    columns = np.array([column for i in changes for column in range(starts[i], starts[i + 1])], int)
    if not len(columns):
        return jnp.zeros((len(rows), width))
    units = jnp.where((rows != 0) & jnp.isfinite(rows), abs(rows), 1.0)

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add_column(total: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        column, change = item
        direction = jnp.where(np.arange(rows.shape[1]) == column, units, 0.0)
        return total + times(_derivative(evaluate, pieces, (*along, direction), fixed, width), change[:, None]), None

    scaled = jnp.concatenate(list(changes.values()), axis=1) / units[:, columns]
    return lax.scan(add_column, jnp.zeros((len(rows), width)), (columns, scaled.T))[0]


def _derivative(evaluate: Evaluate, pieces: Sequence[Array], along: Any, fixed: Any, width: int) -> Array:
    leaves, tree = jax.tree.flatten((list(pieces), along, fixed))

    def derivative(*arrays: Array) -> Array:
        pieces, along, fixed = jax.tree.unflatten(tree, arrays)
        rows = jnp.concatenate(pieces, axis=1)
        known = {0: rows} | {1 << i: direction for i, direction in enumerate(along)}
        jet = [known.get(position, jnp.zeros_like(rows)) for position in range(1 << len(along))]
        return evaluate(len(along), jnp.concatenate(jet, axis=1), fixed)

    def rule(moving: tuple[int, ...]) -> Callable[..., Array]:
        def change(*arrays: Array) -> Array:
            pieces, along, fixed = jax.tree.unflatten(tree, arrays[: tree.num_leaves])
            changes = {i: array for i, array in zip(moving, arrays[tree.num_leaves :], strict=True) if i < len(pieces)}
            return change_by_columns(evaluate, pieces, changes, fixed, width, along)

        return change

    return sealed(derivative, rule, *leaves)
