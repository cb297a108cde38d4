"""Gives each solved draw the derivative that suits it: by the implicit function theorem, or along its trajectory."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jax import lax

from jgscm.engine.course.follower import Follower
from jgscm.engine.course.leg import Accuracy
from jgscm.engine.derivatives.columns import change_by_columns, filled, nonzero
from jgscm.engine.derivatives.implicit import Implicit
from jgscm.engine.solver import AGE, STATUS, TRAITS, Solver
from jgscm.engine.stage import is_native
from jgscm.engine.status import ON_CONTINUUM, STABLE, Status
from jgscm.numerics.undefined import undefined
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.system import System

Array = jax.Array

_RTOL = 1e-8
_AGES = (0.0, 4.0, 64.0, 1e3, 2e4, 4e5)  # at which the derivative along a trajectory is examined
_AGES_WITH_CYCLES = (0.0, 2.0, 4.0)


def differentiable(system: System, solver: Solver, results: Array, pieces: Sequence[Array], shared: Any) -> Array:
    """The values among `results`, as a differentiable function of `shared` and the `pieces` that make up the rows.

    A draw that is not solved has derivative zero. A derivative that does not exist is NaN.
    """
    count = len(system.expressions.values)

    @jax.custom_jvp
    def solutions(pieces: Any, shared: Any, results: Array) -> Array:
        return results[:, :count]

    def differentiate(primals: Any, tangents: Any) -> tuple[Array, Array]:
        (pieces, shared, results), plan = primals, solver.plan
        values, solved = solutions(*primals), results[:, STATUS] == Status.SOLVED.value
        changes, regular = jnp.zeros(values.shape), jnp.zeros(len(values), bool)
        if not isinstance(plan, Dynamics) or not plan.timing:
            isolated = solved & (results[:, TRAITS].astype(int) & (STABLE | ON_CONTINUUM) == STABLE)
            changes, regular = _implicitly(Implicit(system, solver), values, isolated, primals[:2], tangents[:2])
        rest, moving = solved & ~regular, nonzero(tangents[0])
        asked = [_weighted(array, 0) for array in nonzero(tangents[1]).values()]
        if not isinstance(plan, Dynamics):
            asked += [_weighted(piece, 1) for piece in moving.values()]
        elif moving:
            changes += _along_trajectories(system, solver, plan, results, rest, pieces, shared, moving)
        return values, changes + undefined(rest, sum(asked[1:], asked[0]))[:, None] if asked else changes

    solutions.defjvp(differentiate, symbolic_zeros=True)
    return solutions(pieces, shared, results) if len(results) else results[:, :count]


def _weighted(array: Array, kept_axes: int) -> Array:
    """A combination of the elements that is zero only if they all are."""
    flat = array.reshape(*array.shape[:kept_axes], -1)
    return flat @ np.sqrt(2.0 + np.arange(flat.shape[-1]))


def _implicitly(implicit: Implicit, values: Array, isolated: Array, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The changes, and for which draws they hold."""
    (pieces, shared), x = primals, values[:, implicit.system.positions]
    changes, shared_changes = map(filled, tangents)
    rows = jnp.concatenate(pieces, axis=1)
    regular = isolated & implicit.is_regular(
        *lax.stop_gradient((jnp.where(isolated[:, None], x, jnp.nan), rows, shared))
    )

    # Other draws borrow a regular one's numbers, so that no NaN of theirs reaches a shared input.
    def borrowed(array: Array) -> Array:
        return jnp.where(regular[:, None], array, lax.stop_gradient(array[jnp.argmax(regular)]))

    shared, shared_changes = (tuple(jnp.where(regular.any(), a, 0.0) for a in s) for s in (shared, shared_changes))
    row_changes = jnp.where(regular[:, None], jnp.concatenate(changes, axis=1), 0.0)
    found = implicit.change(borrowed(x), borrowed(rows), shared, row_changes, shared_changes)
    return jnp.where(regular[:, None], found, 0.0), regular


def _along_trajectories(
    system: System,
    solver: Solver,
    plan: Dynamics,
    results: Array,
    chosen: Array,
    pieces: Any,
    shared: Any,
    changes: Any,
) -> Array:
    count, options = len(system.expressions.values), solver.options
    follower = Follower(system, Accuracy(_RTOL, 10 * options.max_steps), is_native(options), tuple(range(count)))
    ages = _AGES_WITH_CYCLES if plan.timing and plan.timing.repeats.any() else _AGES
    fixed = lax.stop_gradient((results[:, :count], results[:, AGE, None] * np.array(ages), chosen, shared))

    def differentiate(changes: Any) -> Array:
        return change_by_columns(functools.partial(_settled_derivative, follower), pieces, changes, fixed, count)

    return lax.cond(unvmap_any(chosen), differentiate, lambda _: jnp.zeros((len(results), count)), changes)


def _settled_derivative(follower: Follower, order: int, rows: Array, fixed: Any) -> Array:
    """The derivative where it last stood still between two examinations. It is NaN if it never did."""
    limits, stops, chosen, shared = fixed
    values, slopes, _ = follower(order, jnp.where(chosen[:, None], rows, jnp.nan), stops, shared)
    sizes = abs(values) + abs(slopes)
    floor = 1e-9 * jnp.nanmax(sizes[:, :2], axis=(1, 2), keepdims=True)
    is_still = abs(slopes[:, 2:] - slopes[:, 1:-1]) <= 1e-6 * sizes[:, 2:] + floor
    is_still &= abs(values[:, 2:] - limits[:, None]) <= 1e-4 * sizes[:, 2:] + 1e3 * floor
    found = jnp.full(limits.shape, jnp.nan)
    for look in range(is_still.shape[1]):
        # A derivative that grows exponentially looks still at first, and then ends the run.
        found = jnp.where(
            is_still[:, look], slopes[:, 2 + look], jnp.where(jnp.isnan(slopes[:, 2 + look]), jnp.nan, found)
        )
    return jnp.where(chosen[:, None] & ~jnp.isnan(limits), found, 0.0)
