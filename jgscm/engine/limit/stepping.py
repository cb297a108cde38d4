"""Follows a trajectory with error control, and keeps track of how large its errors have grown."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jgscm.engine.limit.state import RUNNING, SMALL, Array, Path, State, Swings, Windows, number, scattered
from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.rosenbrock import GAMMA, carried, rodas_step
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.rounding import EPS

ROUND = 32
FIRST_WINDOW = 128
HUGE = 1e50
"""A variable that grows to this multiple of the initial values, and of 1, has run away."""
SWAMPED = 1e12
"""After this many turnovers, a variable's net growth is about to vanish in the rounding of its rate."""

_RESTING_PACE = 1e-3
_STIFFEST_WITHOUT_LAW = 1e5
_INFINITE_SHIFT = 1e300


class Shifted(NamedTuple):
    """The factored matrix shift I − J. In the rows `by_law`, a conservation law stands for the variable's equation."""

    dynamics: Dynamics
    entries: Array
    factors: Any
    by_law: Array
    frozen: Array

    def closed(self, rhs: Array, on_laws: Any = 0.0) -> Array:
        rhs = jnp.where(self.frozen, 0.0, rhs)
        return jnp.where(self.by_law, on_laws, rhs) if self.dynamics.laws else rhs

    def solve(self, rhs: Array, on_laws: Any = 0.0) -> Array:
        return self.dynamics.matrices.solve(self.factors, self.closed(rhs, on_laws))

    def solve_checked(self, rhs: Array, sizes: Array) -> Array:
        return self.dynamics.matrices.solve_checked(self.entries, self.factors, self.closed(rhs), sizes)


def shifted(dynamics: Dynamics, state: State, slopes: Array, by_law: Array, shift: Array) -> Shifted:
    frozen = state.course.frozen
    entries = dynamics.assemble(slopes, jnp.where(frozen, _INFINITE_SHIFT, shift), by_law, state.given)
    return Shifted(dynamics, entries, dynamics.matrices.factor(entries), by_law, frozen)


def rows_by_law(dynamics: Dynamics, state: State, diagonal: Array, step: Any) -> Array:
    """Which laws replace their dependent variable's equation in a step of this length.

    A long step needs the law, as the equations alone are then singular. A short one needs the equation, as the law
    would give a scarce variable the rounding errors of abundant ones, and seed one that is exactly zero.
    """
    if not dynamics.laws:
        return jnp.zeros(dynamics.size, bool)
    peak = state.path.peak
    speed, others = dynamics.law_sizes(diagonal, jnp.where(state.course.frozen, jnp.inf, peak), state.given)
    stiffness = speed * step
    needed = (peak * (1 + stiffness) > others) | ((stiffness > _STIFFEST_WITHOUT_LAW) & (peak > 0))
    return needed & (others < jnp.inf) & ~state.course.frozen


def fastest_rate(dynamics: Dynamics, state: State, slopes: Array) -> Array:
    """A bound on the Jacobian's eigenvalues that does not depend on units of amount."""
    nothing, sizes = jnp.zeros(dynamics.size), state.sizes
    rates = dynamics.matrices.times(abs(dynamics.assemble(slopes, nothing, nothing > 0, state.given)), sizes) / sizes
    return jnp.max(jnp.where(state.course.frozen, 0.0, rates))


def from_the_start(state: State) -> State:
    x, zero, no = state.initial, number(0), jnp.asarray(False)
    nothing = jnp.zeros_like(x)
    rounding = EPS * x * scattered(len(x))
    path = Path(x, zero, state.course.first_step, zero, nothing, rounding, abs(x), zero, zero, zero, no, no, no)
    return state._replace(
        path=path,
        swings=Swings(x, x, nothing),
        windows=Windows(x, x, zero, number(FIRST_WINDOW)),
        status=number(RUNNING),
    )


def one_round_of_steps(dynamics: Dynamics, state: State) -> State:
    def is_moving(carry: Any) -> Array:
        return (carry[0].steps < state.path.steps + ROUND) & ~carry[0].resting & ~carry[0].escaping

    def step(carry: Any) -> Any:
        old, swings = carry
        new = _step(dynamics, state._replace(path=old))

        def record(swings: Swings) -> Swings:
            turned = jnp.where(new.velocity * old.velocity < 0, 1.0, 0.0)
            return Swings(jnp.maximum(swings.high, new.x), jnp.minimum(swings.low, new.x), swings.turns + turned)

        return new, when(new.steps > FIRST_WINDOW, record, swings)

    path, swings = repeat_while(is_moving, step, (state.path, state.swings))
    return state._replace(path=path, swings=swings)


def is_growing(state: State) -> Array:
    path = state.path
    return (abs(path.x) >= path.peak) & (abs(path.velocity) * path.time > 1e-3 * abs(path.x)) & ~state.course.frozen


def _step(dynamics: Dynamics, state: State) -> Path:
    path, course, given = state.path, state.course, state.given
    x, sizes, h = path.x, state.sizes, path.step
    tolerance, floor = state.tolerances

    def near_saddle(h: Array) -> Array:
        is_near = jnp.all(abs(x - course.saddle) < 1e-2 * sizes)
        return jnp.where(is_near, jnp.minimum(h, course.longest_step), h)

    h = when(course.longest_step < jnp.inf, near_saddle, h)
    shift = 1 / (GAMMA * h)
    slopes, diagonal = dynamics.jacobian(x, given)
    matrix = shifted(dynamics, state, slopes, rows_by_law(dynamics, state, diagonal, h), shift)

    def rates(point: Array, _: Any) -> Array:
        found = dynamics.rates(point, given)
        if not dynamics.has_edges:
            return found
        clipped = jnp.where((point < 0) & (x >= 0), 0.0, point)
        return when(jnp.isnan(jnp.sum(found)), lambda _: dynamics.rates(clipped, given), found)

    change, local, _ = rodas_step(rates, lambda rhs, clock: matrix.solve(rhs, clock * given.drift), x, h)
    change = jnp.where(course.frozen, 0.0, change)
    negligible = tolerance * floor * sizes + 10 * course.noise
    new = x + change
    excess = jnp.max(abs(local) / (tolerance * jnp.maximum(abs(x), abs(new)) + negligible))
    excess = jnp.where(jnp.isfinite(excess + jnp.sum(change)), excess, jnp.inf)
    accepted = excess <= 1
    growth = jnp.minimum(jnp.maximum(0.9 / jnp.sqrt(jnp.sqrt(excess)), 0.2), jnp.where(path.rejected, 1.0, 6.0))

    # A decay that overshoots zero by a negligible amount must not land on the other side, where it could run away.
    new = jnp.where(((new < 0) ^ (x < 0)) & (abs(new) < negligible), 0.01 * x, new)
    size, peak, time = abs(new), jnp.maximum(path.peak, abs(new)), path.time + h
    velocity = change / h
    error = carried(lambda v: matrix.solve(shift * v), path.error) + local
    error = _without_delay(error, change, sizes)
    error = jnp.where((size > negligible) & jnp.isfinite(error), jnp.minimum(jnp.maximum(error, -peak), peak), 0.0)
    doubt = jnp.maximum(path.doubt, jnp.max(abs(error) / jnp.maximum(peak, course.typical)))
    pace = jnp.max(abs(velocity) / (size + SMALL * sizes)) * time
    largest = jnp.max(jnp.where(course.frozen, 0.0, size))
    early_doubt = jnp.where(largest < 30 * state.largest_initial, doubt, path.early_doubt)
    is_due = time >= course.next_look * jnp.where(pace < course.looked_pace / 10, 1.0, 30.0)
    resting = (pace < _RESTING_PACE) & (pace <= path.pace) & is_due
    taken = Path(new, time, h, path.steps, velocity, error, peak, pace, doubt, early_doubt, accepted, resting, accepted)
    swamped = is_growing(state._replace(path=taken)) & (abs(diagonal) * time > SWAMPED)
    escaping = jnp.any(swamped) | (largest > HUGE * jnp.maximum(state.largest_initial, 1.0))
    return choose(accepted, taken._replace(escaping=escaping), path)._replace(
        step=h * growth, steps=path.steps + 1, rejected=~accepted
    )


def _without_delay(error: Array, change: Array, sizes: Array) -> Array:
    """Drops the part of the error that only puts the state a small share of a step ahead or behind on its path."""
    direction = change / sizes / sizes
    share = jnp.sum(error * direction) / jnp.sum(change * direction)
    return error - jnp.where(abs(share) < 0.05, share, 0.0) * change
