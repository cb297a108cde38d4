"""The implicit function theorem, on the equations closed by their conservation laws."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import lax

from jgscm.engine.derivatives.programs import on_rows
from jgscm.engine.limit.state import scattered
from jgscm.engine.solver import Solver
from jgscm.engine.stage import Stage, built_once, is_native, rowwise
from jgscm.numerics.calculus import linearised
from jgscm.numerics.control import when
from jgscm.numerics.lanes import Once
from jgscm.structure.dynamics import Dynamics, Given, SparseDynamics
from jgscm.structure.system import System

Array = jax.Array

_MATRIX_ELEMENTS = 2**22  # at a time
_NUDGE = 1e-6


@dataclasses.dataclass(frozen=True)
class Implicit:
    """Derivatives of a batch of solutions `x`. The rows end in the solver's roundings."""

    system: System
    solver: Solver

    def is_regular(self, x: Array, rows: Array, shared: Any) -> Array:
        """Whether the Jacobian is invertible, and stays much the same nearby. It does not at a fold or a kink."""
        if not x.shape[1]:
            return jnp.ones(len(x), bool)
        sizes, probe = jax.vmap(_sizes)(x), scattered(x.shape[1])
        nearby = x * (1 + _NUDGE * probe[::-1])
        found = self._inverse(x, rows, shared, self._along(nearby, rows, shared, sizes * probe))
        return jnp.all(abs(found - probe * sizes) <= 1e-2 * sizes, axis=1)

    def change(self, x: Array, rows: Array, shared: Any, row_changes: Array, shared_changes: Any) -> Array:
        """The change of all variables' values."""
        change, inputs, changes = jnp.zeros_like(x), (rows, shared), (row_changes, shared_changes)
        equations, values = self._functions()
        if x.shape[1]:
            push = jax.jvp(functools.partial(equations, x), inputs, changes)[1]
            change = -self._inverse(x, rows, shared, push)
        return jax.jvp(values, (x, *inputs), (change, *changes))[1]

    def _functions(self) -> list[Callable[[Array, Array, Any], Array]]:
        """The closed equations and the values, for the whole batch."""
        plan, native = self.solver.plan, is_native(self.solver.options)
        if isinstance(plan, SparseDynamics):
            return [lambda x, rows, _, p=program: on_rows(p, native, x, rows)[0] for program in plan.at_rest]
        return [jax.vmap(function, (0, 0, None)) for function in (self._closed, self.system.values)]

    def _closed(self, x: Array, row: Array, shared: Any) -> Array:
        system, plan = self.system, self.solver.plan
        equations = system.equations(x, row, shared)
        if not isinstance(plan, Dynamics):
            return equations
        (held, by_law), travel = plan.closure(row), x - system.initial(row, shared)
        return jnp.where(held, -travel, jnp.where(by_law, -plan.law_totals(row, travel), equations))

    def _along(self, x: Array, rows: Array, shared: Any, direction: Array) -> Array:
        return jax.jvp(lambda x: self._functions()[0](x, rows, shared), (x,), (direction,))[1]

    def _inverse(self, x: Array, rows: Array, shared: Any, rhs: Array) -> Array:
        plan = self.solver.plan
        if not isinstance(plan, SparseDynamics):
            one_draw = functools.partial(self._dense_inverse, shared)
            together = max(1, _MATRIX_ELEMENTS // x.shape[1] ** 2)
            if len(x) <= together:
                return jax.vmap(one_draw)((x, rows, rhs))
            return lax.map(jax.checkpoint(one_draw), (x, rows, rhs), batch_size=together)  # pyright: ignore

        native, length = is_native(self.solver.options), rows.shape[1] + 2 * plan.size + 1
        stage = built_once(
            self.system, ("inverse", native), lambda: Stage(Once(_sparse_inverse(plan)), length, plan.size, native)
        )
        fixed = lax.stop_gradient(jnp.concatenate([rows, x], axis=1))

        def solve(transposed: float) -> Callable[[Any, Array], Array]:
            flags = jnp.full((len(x), 1), transposed)
            return lambda _, b: rowwise(stage.in_xla)(jnp.concatenate([fixed, b, flags], axis=1), ())

        return lax.custom_linear_solve(functools.partial(self._along, x, rows, shared), rhs, solve(0.0), solve(1.0))

    def _dense_inverse(self, shared: Any, draw: tuple[Array, Array, Array]) -> Array:
        """Some equations may be redundant."""
        x, row, rhs = draw
        _, terms, matrix = linearised(lambda x: self._closed(x, row, shared), x)
        if len(matrix) < len(x):
            return jnp.zeros_like(x)  # no draw of such a system is solved
        terms = lax.stop_gradient(jnp.where(terms > 0, terms, 1.0))
        matrix, rhs = matrix / terms[:, None], rhs / terms
        if len(matrix) == len(x):
            return jnp.linalg.solve(matrix, rhs)
        basis, triangle = jnp.linalg.qr(matrix)
        return jax.scipy.linalg.solve_triangular(triangle, basis.T @ rhs)


def _sizes(x: Array) -> Array:
    largest = jnp.max(abs(x))
    return abs(x) + jnp.where(largest > 0, 1e-6 * largest, 1.0)


def _sparse_inverse(dynamics: SparseDynamics) -> Callable[[Array], Array]:
    """From a row, the unknowns, a right-hand side and a flag, solves with the closed Jacobian or its transpose."""
    size, matrices, transposed = dynamics.size, dynamics.matrices, dynamics.matrices.transposed()

    def solve(row: Array) -> Array:
        own, x, rhs = row[: -2 * size - 1], row[-2 * size - 1 : -size - 1], row[-size - 1 : -1]
        given, sizes = Given(*dynamics.prepare(own, ())[:2]), _sizes(x)
        held, by_law = dynamics.closure(own)
        entries = -dynamics.assemble(dynamics.jacobian(x, given)[0], jnp.where(held, 1.0, 0.0), by_law, given)

        def backward(_: Array) -> Array:
            weights = 1 / matrices.times(abs(entries), sizes)
            return transposed.solve_checked(entries, transposed.factor(entries), rhs, weights)

        found = when(row[-1] == 0, lambda _: matrices.solve_checked(entries, matrices.factor(entries), rhs, sizes), rhs)
        return when(row[-1] != 0, backward, found)

    return solve
