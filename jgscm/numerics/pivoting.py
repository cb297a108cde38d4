"""A sparse solve with partial pivoting, for the rare draw that a fixed pivot order fails."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jgscm.numerics.control import is_running

Pattern = tuple[tuple[int, ...], tuple[int, ...]]
"""The row and the column of each entry."""


def solve_pivoted(pattern: Pattern, entries: jax.Array, rhs: jax.Array, row_sizes: jax.Array) -> jax.Array:
    """The solution, or NaN if the matrix is singular. Pivots are compared after dividing each row by its size."""
    return pivoted_p.bind(entries, jnp.where(is_running(), rhs, jnp.nan), row_sizes, pattern=pattern)


def on_host(rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, rhs: np.ndarray, row_sizes: np.ndarray) -> Any:
    import scipy.sparse
    import scipy.sparse.linalg

    with np.errstate(all="ignore"):
        matrix = scipy.sparse.csc_array((entries / row_sizes[rows], (rows, columns)), shape=(len(rhs), len(rhs)))
        try:
            return scipy.sparse.linalg.splu(matrix).solve(rhs / row_sizes)
        except RuntimeError:
            return np.nan


def _dense(entries: jax.Array, rhs: jax.Array, row_sizes: jax.Array, *, pattern: Pattern) -> jax.Array:
    matrix = jnp.zeros((len(rhs), len(rhs))).at[np.array(pattern[0]), np.array(pattern[1])].set(entries)
    return jnp.linalg.solve(matrix / row_sizes[:, None], rhs / row_sizes)


def _batch(arrays: Any, axes: Any, *, pattern: Pattern) -> tuple[jax.Array, int]:
    return jax.vmap(lambda *one: _dense(*one, pattern=pattern), tuple(axes))(*arrays), 0


pivoted_p = Primitive("pivoted")
pivoted_p.def_impl(_dense)
pivoted_p.def_abstract_eval(lambda entries, rhs, row_sizes, pattern: rhs)
mlir.register_lowering(pivoted_p, mlir.lower_fun(_dense, multiple_results=False))
batching.primitive_batchers[pivoted_p] = _batch
