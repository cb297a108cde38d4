"""One stiff step of an ODE that has conservation laws, and the control of its length."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgscm.numerics.control import when
from jgscm.numerics.rosenbrock import GAMMA, Step, rodas_step
from jgscm.structure.dynamics import Dynamics, Given

Array = jax.Array

SMALL = 1e-6
"""The share of its typical size below which a variable's changes are judged in absolute terms."""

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


class Stepper(NamedTuple):
    """
    Attributes:
        peak: The largest size of each variable so far.
        frozen: The variables that are held still.
    """

    dynamics: Dynamics
    given: Given
    peak: Array
    frozen: Array

    def shifted(self, slopes: Array, by_law: Array, shift: Array) -> Shifted:
        dynamics = self.dynamics
        entries = dynamics.assemble(slopes, jnp.where(self.frozen, _INFINITE_SHIFT, shift), by_law, self.given)
        return Shifted(dynamics, entries, dynamics.matrices.factor(entries), by_law, self.frozen)

    def rows_by_law(self, diagonal: Array, step: Any) -> Array:
        """Which laws replace their dependent variable's equation in a step of this length.

        A long step needs the law, as the equations alone are then singular. A short one needs the equation, as the
        law would give a scarce variable the rounding errors of abundant ones, and seed one that is exactly zero.
        """
        dynamics, given, peak, frozen = self
        if not dynamics.laws:
            return jnp.zeros(dynamics.size, bool)
        speed, others = dynamics.law_sizes(diagonal, jnp.where(frozen, jnp.inf, peak), given)
        stiffness = speed * step
        needed = (peak * (1 + stiffness) > others) | ((stiffness > _STIFFEST_WITHOUT_LAW) & (peak > 0))
        return needed & (others < jnp.inf) & ~frozen

    def fastest_rate(self, slopes: Array, sizes: Array) -> Array:
        """A bound on the Jacobian's eigenvalues that does not depend on units of amount."""
        dynamics, nothing = self.dynamics, jnp.zeros_like(sizes)
        rates = dynamics.matrices.times(abs(dynamics.assemble(slopes, nothing, nothing > 0, self.given)), sizes) / sizes
        return jnp.max(jnp.where(self.frozen, 0.0, rates))

    def first_step(self, rates: Array, slopes: Array, sizes: Array) -> Array:
        speed = jnp.maximum(self.fastest_rate(slopes, sizes), jnp.max(abs(rates) / sizes))
        return 1e-2 / jnp.where(speed > 0, speed, 1.0)

    def step(self, x: Array, h: Array, end: Array) -> tuple[Step, Shifted, Array]:
        """The step of length `h`, which reads no time after `end`; its matrix; and the Jacobian's diagonal."""
        dynamics, given = self.dynamics, self.given
        slopes, diagonal = dynamics.jacobian(x, given)
        matrix = self.shifted(slopes, self.rows_by_law(diagonal, h), 1 / (GAMMA * h))
        ageing = dynamics.ageing(x, given) if dynamics.timing and dynamics.timing.in_rates else None

        def rates(point: Array, elapsed: Any) -> Array:
            then = (
                given if ageing is None else given.at(jnp.where(given.time + elapsed > end, end, given.time + elapsed))
            )
            found = dynamics.rates(point, then)
            if not dynamics.has_edges:
                return found
            clipped = jnp.where((point < 0) & (x >= 0), 0.0, point)
            return when(jnp.isnan(jnp.sum(found)), lambda _: dynamics.rates(clipped, then), found)

        def solve(rhs: Array, clock: Any) -> Array:
            return matrix.solve(rhs if ageing is None else rhs + clock * ageing, clock * given.drift)

        step = rodas_step(rates, solve, x, h)
        return step._replace(change=jnp.where(self.frozen, 0.0, step.change)), matrix, diagonal


def growth(excess: Array, after_rejection: Array) -> Array:
    """The factor on the next step's length, given this one's error as a multiple of what is allowed."""
    return jnp.minimum(jnp.maximum(0.9 / jnp.sqrt(jnp.sqrt(excess)), 0.2), jnp.where(after_rejection, 1.0, 6.0))


def kept_on_side(x: Array, new: Array, negligible: Array) -> Array:
    """A decay that overshoots zero by a negligible amount must not land on the other side, where it could run away."""
    return jnp.where(((new < 0) ^ (x < 0)) & (abs(new) < negligible), 0.01 * x, new)


def typical_sizes(x: Array, rates: Array, turnover: Array) -> Array:
    """A size for each variable at the start. One that is zero borrows the least of the others, or what flows in."""
    guess = jnp.min(jnp.where(x == 0, jnp.inf, abs(x)))
    guess = jnp.where(guess < jnp.inf, guess, jnp.max(abs(rates)) / jnp.where(turnover > 0, turnover, 1.0))
    return jnp.where(x == 0, jnp.where(guess > 0, guess, 1.0), abs(x))
