"""One stiff step of an ODE that has conservation laws, and the control of its length."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.rosenbrock import GAMMA, Step, rodas_step
from jgscm.structure.dynamics import Dynamics, Given

Array = jax.Array

SMALL = 1e-6
"""The share of its typical size below which a variable's changes are judged in absolute terms."""

DEEPEST = 1e-280
"""The least size to which a population is followed."""

_DEEPEST_GROUP = 1e-260  # as a share of its size
_STIFFEST_WITHOUT_LAW = 1e5
_INFINITE_SHIFT = 1e300


class Shifted(NamedTuple):
    """The factored matrix shift I − J. The `replaced` rows hold a conservation law, or keep a frozen variable still."""

    dynamics: Dynamics
    entries: Array
    factors: Any
    replaced: Array

    def closed(self, rhs: Array, on_laws: Any = 0.0) -> Array:
        return jnp.where(self.replaced, on_laws, rhs)

    def solve(self, rhs: Array, on_laws: Any = 0.0) -> Array:
        return self.dynamics.matrices.solve(self.factors, self.closed(rhs, on_laws))

    def solve_checked(self, rhs: Array, sizes: Array) -> Array:
        return self.dynamics.matrices.solve_checked(self.entries, self.factors, self.closed(rhs), sizes)


class Stepper(NamedTuple):
    """
    Attributes:
        peak: The largest size of each variable so far.
        frozen: The variables that are held still.
        differentiated: Whether the steps carry derivatives.
    """

    dynamics: Dynamics
    given: Given
    peak: Array
    frozen: Array
    differentiated: bool = False

    def shifted(self, slopes: Array, by_law: Array, shift: Array) -> Shifted:
        dynamics = self.dynamics
        entries = dynamics.assemble(slopes, jnp.where(self.frozen, _INFINITE_SHIFT, shift), by_law, self.given)
        return Shifted(dynamics, entries, dynamics.matrices.factor(entries), by_law | self.frozen)

    def rows_by_law(self, diagonal: Array, step: Any) -> Array:
        """Which laws replace their dependent variable's equation in a step of this length.

        A long step needs the law, as the equations alone are then singular. A short one needs the equation, as the
        law would give a scarce variable the rounding errors of abundant ones, and seed one that is exactly zero.
        """
        dynamics, given, peak, frozen, _ = self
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
        # A state that is all zero gives no hint of the scale of its features.
        share = jnp.where(jnp.any(self.peak > 0) | (not self.dynamics.has_features), 1e-2, 1e-8)
        return jnp.where(speed > 0, share / speed, 1e-2)

    def sizes_at_start(self, x: Array, rates: Array, diagonal: Array, gap: float, slowest: Any = 0.0) -> Array:
        """`typical_sizes`, but for a variable whose inflow would leave it below `gap` times the size it borrows."""
        turnover = jnp.maximum(abs(diagonal), slowest)
        borrowed = typical_sizes(x, rates, jnp.max(turnover))

        def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            own = self.dynamics.terms(carry[0], self.given) / turnover
            is_new = (carry[0] == 0) & (own > 0)
            return jnp.where(is_new, jnp.where(own < jnp.inf, own, jnp.max(borrowed)), carry[0]), jnp.any(is_new)

        own = abs(repeat_while(lambda carry: carry[1], spread, (x, jnp.any(x == 0)))[0])
        return jnp.where((own > 0) & (own < gap * borrowed), own, borrowed)

    def negligible(self, usual: Array, x: Array, sizes: Array, is_deep: Any = True) -> Array:
        """The error that never matters. A population has none, and if `is_deep` a breeding group's sinks with it."""
        if (depths := self.dynamics.depths(abs(x) / sizes)) is not None:
            usual = jnp.where(is_deep, usual * (depths + _DEEPEST_GROUP), usual)
        is_population = self.dynamics.populations
        return jnp.where(is_population, DEEPEST, usual) if is_population.any() else usual

    def longest(self, x: Array, velocity: Array, sizes: Array, first_step: Array) -> Array:
        """A step that cannot leap over a feature of the rates, in the state or in time, where all else is smooth."""
        timing, largest = self.dynamics.timing, jnp.maximum(jnp.max(self.peak), jnp.max(abs(x)))
        pace = jnp.max(abs(velocity) / jnp.maximum(jnp.minimum(sizes, largest), abs(x)))
        longest = jnp.where(pace > 0, 2 / pace, jnp.inf) if self.dynamics.has_features else jnp.full((), jnp.inf)
        longest = jnp.minimum(longest, jnp.divide(0.75, self.dynamics.approach(x, velocity, self.given)))
        if timing and timing.in_rates:
            longest = jnp.minimum(longest, timing.stride * jnp.maximum(self.given.time, 100 * first_step))
        return longest

    def step(self, x: Array, h: Array, end: Array) -> tuple[Step, Shifted, Array]:
        """The step of length `h`, which reads no time after `end`; its matrix; and the Jacobian's diagonal."""
        dynamics, given = self.dynamics, self.given
        slopes, diagonal = dynamics.jacobian(x, given)
        matrix = self.shifted(slopes, self.rows_by_law(diagonal, h), 1 / (GAMMA * h))
        ageing = dynamics.ageing(x, given) if dynamics.timing and dynamics.timing.in_rates else None

        visited = []

        def rates(point: Array, elapsed: Any) -> Array:
            visited.append(point)
            then = (
                given if ageing is None else given.at(jnp.where(given.time + elapsed > end, end, given.time + elapsed))
            )
            found = dynamics.rates(point, then)
            if not dynamics.has_edges:
                return found
            clipped = jnp.where((point < 0) & (x >= 0), 0.0, point)
            return when(jnp.isnan(jnp.sum(found)), lambda _: dynamics.rates(clipped, then), found)

        def solve(rhs: Array, clock: Any) -> Array:
            return matrix.solve(
                rhs if ageing is None else rhs + clock * ageing, clock * given.drift if dynamics.drifts else 0.0
            )

        step = rodas_step(rates, solve, x, h)
        step = step._replace(change=jnp.where(self.frozen, 0.0, step.change))
        return self._across_breaks(visited, step) if dynamics.has_breaks else step, matrix, diagonal

    def _across_breaks(self, visited: list[Array], step: Step) -> Step:
        """A step within which the rates jump means nothing. Its first stage stands for it, all of it in doubt."""
        dynamics, given, x = self.dynamics, self.given, visited[0]
        before, gauges = dynamics.breaks(x, given)
        is_broken = jnp.any(sum(abs(dynamics.breaks(point, given)[0] - before) for point in visited[1:]) > 0)
        plain = jnp.where(self.frozen, 0.0, step.stages[0] / GAMMA)
        step = choose(is_broken, Step(plain, 4 * plain, [0 * plain] * len(step.stages)), step)
        if not self.differentiated:
            return step
        crossed = abs(dynamics.breaks(x + step.change, given)[0] - before) > 0
        # An input that delays the crossing leaves the old rates at work for longer.
        old, new = (lax.stop_gradient(dynamics.rates(point, given)) for point in (x, x + step.change))
        slopes = lax.stop_gradient(jax.jvp(lambda x: dynamics.breaks(x, given)[1], (x,), (old,))[1])
        slopes = jnp.where(crossed, slopes, 0.0)
        shifts, weight = jnp.where(crossed, lax.stop_gradient(gauges) - gauges, 0.0), jnp.sum(slopes * slopes)
        delay = jnp.sum(slopes * shifts) / jnp.where(weight > 0, weight, 1.0)
        return step._replace(change=step.change + jnp.where(jnp.any(crossed), (old - new) * delay, 0.0))


def next_length(wanted: Array, tried: Array, excess: Array, was_rejected: Array, longest: Any, tolerance: Any) -> Array:
    """The length of the step after one that was `tried`, with `excess` times the error that is allowed."""
    root = jnp.sqrt(jnp.sqrt(jnp.sqrt(jnp.sqrt(excess))))  # the power 3/16 is near enough 1/5, and far cheaper
    # An estimate can vanish by chance, and a leap after it could undo the work of many fine steps.
    most = jnp.where(was_rejected, 1.0, jnp.where(tolerance < 1e-4, 2.5, 6.0))
    length = tried * jnp.minimum(jnp.maximum(0.9 / (root * root * root), 0.2), most)
    length = jnp.where((excess <= 1) & (tried < wanted), wanted, length)
    return jnp.where((excess <= 1) & (longest < length), longest, length)


def kept_on_side(x: Array, new: Array, negligible: Array) -> Array:
    """A decay that overshoots zero by a negligible amount must not land on the other side, where it could run away."""
    # A rate that does not fade with the variable takes it all the way.
    short = jnp.where(abs(new) > 1e3 * abs(x), 0.0, jnp.where(abs(new) < 0.01 * abs(x), -new, 0.01 * x))
    kept = jnp.where(((new < 0) ^ (x < 0)) & (abs(new) < negligible), short, new)
    kept = jnp.where((negligible == DEEPEST) & (abs(kept) < DEEPEST) & (x != 0), jnp.sign(x) * DEEPEST, kept)
    return lax.stop_gradient(kept) + (new - lax.stop_gradient(new))


def is_lost(dynamics: Dynamics, x: Array, new: Array) -> Array:
    """Whether a population that has sunk too deep to be followed is growing again."""
    return jnp.any((x != 0) & (abs(x) < 2 * DEEPEST) & (abs(new) >= 2 * DEEPEST) & dynamics.populations)


def typical_sizes(x: Array, rates: Array, turnover: Array) -> Array:
    """A size for each variable at the start. One that is zero borrows the least of the others, or what flows in."""
    guess = jnp.min(jnp.where(x == 0, jnp.inf, abs(x)))
    guess = jnp.where(guess < jnp.inf, guess, jnp.max(abs(rates)) / jnp.where(turnover > 0, turnover, 1.0))
    return jnp.where(x == 0, jnp.where(guess > 0, guess, 1.0), abs(x))
