"""Derivatives of solutions, by the implicit function theorem."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import lax

from jgscm.numerics.calculus import linearised
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.system import System

Array = jax.Array

_MATRIX_ELEMENTS = 2**22  # at a time


def differentiable(
    system: System, plan: Any, values: Array, solved: Array, isolated: Array, rows: Array, shared: Any
) -> Array:
    """`values`, as a differentiable function of `rows` and `shared`.

    A draw that is not solved has derivative zero. A limit on a continuum of points of rest has derivative NaN.
    """

    @jax.custom_jvp
    def solutions(rows: Array, shared: Any, values: Array, solved: Array, isolated: Array) -> Array:
        return values

    @solutions.defjvp
    def differentiate(primals: Any, tangents: Any) -> tuple[Array, Array]:
        solved, isolated = primals[3:]
        found = solutions(*primals)
        # Other draws borrow a regular one's numbers, so that no NaN of theirs reaches a shared input.
        regular = solved & isolated
        source = jnp.where(regular, jnp.arange(len(solved)), jnp.argmax(regular))
        (rows, shared, values), (row_changes, shared_changes) = jax.tree.map(
            lambda array: jnp.where(regular.any(), array, 0.0), ((*primals[:2], found), tuple(tangents[:2]))
        )
        one_draw = functools.partial(_change, system, plan, shared, shared_changes)
        together = max(1, _MATRIX_ELEMENTS // max(1, len(system.positions)) ** 2)
        draws = values[source], rows[source], row_changes[source]
        changes = (
            jax.vmap(one_draw)(draws) if len(source) <= together else lax.map(one_draw, draws, batch_size=together)
        )
        unknown = jnp.nan * jnp.sum(jnp.where((solved & ~isolated)[:, None], tangents[0], 0.0), axis=1)
        return found, jnp.where(regular[:, None], changes, jnp.where(solved, unknown, 0.0)[:, None])

    return solutions(rows, shared, values, solved, isolated) if len(values) else values


def _change(system: System, plan: Any, shared: Any, shared_change: Any, draw: tuple[Array, Array, Array]) -> Array:
    values, row, row_change = draw
    x = values[system.positions]
    change = jnp.zeros_like(x)

    def closed(x: Array, row: Array, shared: Any) -> Array:
        equations = system.equations(x, row, shared)
        if not isinstance(plan, Dynamics) or not plan.laws:
            return equations
        return jnp.where(plan.is_dependent, plan.law_matrix(row) @ (x - system.initial(row, shared)), equations)

    if len(x):
        _, terms, slopes = linearised(lambda x: closed(x, row, shared), x)
        _, push = jax.jvp(functools.partial(closed, x), (row, shared), (row_change, shared_change))
        change = -_solved(slopes, lax.stop_gradient(terms), push)
    return jax.jvp(system.values, (x, row, shared), (change, row_change, shared_change))[1]


def _solved(matrix: Array, terms: Array, rhs: Array) -> Array:
    """Solves equations of which some may be redundant."""
    count, size = matrix.shape
    if count < size:
        return jnp.zeros(size)  # no draw of such a system is solved
    terms = jnp.where(terms > 0, terms, 1.0)
    matrix, rhs = matrix / terms[:, None], rhs / terms
    if count == size:
        return jnp.linalg.solve(matrix, rhs)
    basis, triangle = jnp.linalg.qr(matrix)
    return jax.scipy.linalg.solve_triangular(triangle, basis.T @ rhs)
