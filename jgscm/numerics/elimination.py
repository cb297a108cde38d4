"""Small dense solves from elementwise operations and sums alone, so that they run across draws."""

from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import lax

from jgscm.numerics.control import repeat

MOST_UNKNOWNS = 48
"""Beyond this many, `least_squares` is faster through LAPACK, one draw at a time."""


def _column(matrix: jax.Array, chosen: jax.Array) -> jax.Array:
    return jnp.sum(jnp.where(chosen[None, :], matrix, 0.0), axis=1)


def least_squares(matrix: jax.Array, rhs: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The x that minimises |matrix x − rhs|² + |damping * x|², and the least pivot of the QR factorisation."""
    size = matrix.shape[1]
    index = lax.iota(float, size)
    identity = jnp.where(index[:, None] == index[None, :], 1.0, 0.0)
    if size > MOST_UNKNOWNS:
        stacked = jnp.block([[matrix, rhs[:, None]], [identity * damping[None, :], jnp.zeros((size, 1))]])
        triangle = jnp.linalg.qr(stacked, mode="r")[:size]
        least = jnp.min(abs(jnp.diagonal(triangle)))
        return jax.scipy.linalg.solve_triangular(triangle[:, :size], triangle[:, size]), least

    # Modified Gram–Schmidt. `mixing` holds each working column as a combination of the original ones.
    def orthogonalise(k: jax.Array, state: Any) -> Any:
        columns, mixing, left, solution, least = state
        column, mix = _column(columns, index == k), _column(mixing, index == k)
        damped = damping * damping * mix
        square = jnp.sum(column * column) + jnp.sum(damped * mix)
        overlaps = jnp.sum(column[:, None] * columns, axis=0) + jnp.sum(damped[:, None] * mixing, axis=0)
        shares = jnp.where(index > k, overlaps / square, 0.0)
        share = (jnp.sum(column * left) - jnp.sum(damped * solution)) / square
        columns, mixing = columns - column[:, None] * shares[None, :], mixing - mix[:, None] * shares[None, :]
        return columns, mixing, left - share * column, solution + share * mix, jnp.minimum(least, square)

    *_, solution, least = repeat(size, orthogonalise, (matrix, identity, rhs, jnp.zeros(size), jnp.full((), jnp.inf)))
    return solution, jnp.sqrt(least)
