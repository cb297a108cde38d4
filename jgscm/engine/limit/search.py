"""Decides where a trajectory ends: rounds of steps, each followed by a review."""

from typing import Any

import jax.numpy as jnp

from jgscm.engine.course.steps import SMALL, Stepper
from jgscm.engine.limit import future
from jgscm.engine.limit.no_limit import close_window, is_stuck, runaways, set_aside
from jgscm.engine.limit.rest import examine_rest
from jgscm.engine.limit.rounds import has_waited_enough, is_halted, one_round_of_steps
from jgscm.engine.limit.state import AGAIN, DOUBTFUL, FINEST, RUNNING, Array, Course, State, number
from jgscm.engine.limit.stepping import ROUND, from_the_start
from jgscm.engine.status import Status
from jgscm.numerics.control import choose, when
from jgscm.structure.dynamics import Dynamics, Given
from jgscm.structure.rounding import EPS


class LimitSearch:
    """A `numerics.lanes.Search`. Its result is the variables' values, the age, the status and the limit's traits."""

    def __init__(self, dynamics: Dynamics, max_steps: int) -> None:
        self._dynamics, self._max_steps = dynamics, max_steps

    def start(self, row: Array, shared: Any) -> State:
        dynamics, system = self._dynamics, self._dynamics.system
        constants, drift, x = dynamics.prepare(row, shared)
        given = Given(constants, drift)
        reading = Given(constants, drift, row, shared, number(0))
        rates, (slopes, diagonal) = dynamics.rates(x, reading), dynamics.jacobian(x, reading)
        zero, nothing, none = number(0), jnp.zeros_like(x), jnp.zeros(len(x), bool)
        held = dynamics.closure(row)[0]
        stepper = Stepper(dynamics, reading, abs(x), held)
        typical = stepper.sizes_at_start(x, rates, diagonal, 1e-20)  # a smaller gap shows at rest, and is mended then
        first_step = stepper.first_step(rates, slopes, typical)
        level = number(1 if dynamics.timing else 0)  # events and forcings make errors hard to track
        course = Course(
            *(level, x, typical, nothing, zero, zero, x, number(jnp.inf)),
            *(held, none, zero, zero, first_step, zero, zero, jnp.asarray(True)),
        )
        blank: Any = None
        state = from_the_start(dynamics, State(reading, x, blank, blank, blank, course, zero, zero, zero))
        if not dynamics.timing:
            state = state.with_path(resting=jnp.all(abs(rates) <= 2 * EPS * dynamics.terms(x, reading)))
        valid = system.row_bounds.hold(row[: len(system.row_bounds.lower)]) & system.bounds.hold(x)
        return state._replace(given=given).ended(
            jnp.where(valid & jnp.isfinite(jnp.sum(rates)), RUNNING, Status.INVALID.value)
        )

    def advance(self, state: State, row: Array, shared: Any) -> State:
        given = state.given
        state = one_round_of_steps(self._dynamics, state._replace(given=given._replace(row=row, shared=shared)))
        is_due = is_halted(state) & (has_waited_enough(state, state.path.resting) | ~state.path.resting)
        return when(is_due, self._decide, state._replace(given=state.given.at(state.path.time)))._replace(given=given)

    def _decide(self, before: State) -> State:
        slopes, diagonal = self._dynamics.jacobian(before.path.x, before.given)
        stuck, is_jammed = is_stuck(before, diagonal), before.path.agenda is not None and before.path.agenda.jammed > 0
        state = self._review(before, slopes, diagonal)
        state = state.with_course(next_review=state.path.steps + ROUND, reviewed=state.path.time)._replace(
            waited=number(0)
        )
        stuck &= (state.status == RUNNING) & ~jnp.any(state.course.frozen ^ before.course.frozen)
        # A rough step may have jumped a pole that the true trajectory never meets.
        state = choose(stuck & (state.course.level < 1), state.finer(), state)
        is_hopeless = (stuck & (state.status == RUNNING)) | is_jammed
        state = when(state.status == AGAIN, self._started_over, state)
        is_spent = (state.status == RUNNING) & (state.course.spent + state.path.steps >= self._max_steps)
        return state.ended(jnp.where(is_spent | is_hopeless, Status.UNDECIDED.value, state.status))

    def finished(self, state: State) -> Array:
        return state.status != RUNNING

    def result(self, state: State, row: Array, shared: Any) -> Array:
        dynamics, course, status = self._dynamics, state.course, state.status
        system, given = dynamics.system, state.given._replace(row=row, shared=shared, time=state.path.time)
        settled = status == Status.SOLVED.value
        unknown = course.lost | ~(settled | course.frozen)
        # A limit on the edge of the domain may miss it by rounding.
        nearest = system.bounds.nearest(state.path.x)
        x = jnp.where(abs(nearest - state.path.x) <= 1e-12 * state.sizes, nearest, state.path.x)
        values, verdict = dynamics.values(x, given), course.verdict
        if dynamics.timing and dynamics.timing.in_values:
            values, clocked = future.values_in_the_end(dynamics, state._replace(given=given), x)
            verdict = jnp.where(settled & (verdict == Status.SOLVED.value), clocked, verdict)
        values = jnp.where(dynamics.read_by(unknown) | (status == Status.INVALID.value), jnp.nan, values)
        status = jnp.where((verdict != Status.SOLVED.value) & (status != Status.INVALID.value), verdict, status)
        outside = jnp.any((values < system.limit_bounds.lower) | (values > system.limit_bounds.upper))
        outside &= status == Status.SOLVED.value
        status = jnp.where(outside, Status.NO_SOLUTION.value, status)
        traits = jnp.where(status == Status.SOLVED.value, state.traits, 0.0)
        return jnp.concatenate([jnp.where(outside, jnp.nan, values), state.age[None], status[None], traits[None]])

    def _review(self, state: State, slopes: Array, diagonal: Array) -> State:
        dynamics, path, given = self._dynamics, state.path, state.given
        rates, terms = dynamics.rates(path.x, given), dynamics.terms(path.x, given)
        span = jnp.minimum(path.step, jnp.maximum(path.time, state.course.first_step))
        stepper, is_open = state.stepper(dynamics), future.is_schedule_open(dynamics, state)
        matrix = stepper.shifted(slopes, stepper.rows_by_law(diagonal, span), 1 / span)
        noise = jnp.minimum(abs(matrix.solve(EPS * terms)), 1e-13 * jnp.max(jnp.where(stepper.frozen, 0.0, path.peak)))
        # The solves spread each variable's rounding error to the others, at second order.
        state = state.with_course(noise=jnp.where(jnp.isfinite(noise), noise, 0.0) + 1e3 * EPS**2 * state.sizes)

        def check_swings(carry: tuple[State, Array]) -> tuple[State, Array]:
            balanced = (abs(rates) <= 1e-4 * terms) | (abs(path.x) < SMALL * state.sizes)
            renewed, lasting, unclear = close_window(dynamics, carry[0], balanced)
            return choose(unclear, renewed.finer(), renewed), lasting & ~is_open

        escaped = runaways(dynamics, state, diagonal, is_open)
        diverges = jnp.any(escaped)
        state, culprits = when(~diverges & (path.steps >= state.windows.closes), check_swings, (state, escaped))

        def without_culprits(state: State) -> State:
            verdict = number(jnp.where(diverges, Status.DIVERGES.value, Status.OSCILLATES.value))
            rest = set_aside(dynamics, state, culprits, verdict, rates, terms)
            rest = rest.ended(jnp.where(jnp.all(rest.course.frozen), Status.SOLVED.value, RUNNING))
            return choose(diverges & (path.early_doubt > DOUBTFUL) & (state.course.level < FINEST), state.finer(), rest)

        state = when(jnp.any(culprits), without_culprits, state)
        state = when(state.path.resting & (state.status == RUNNING), lambda state: examine_rest(dynamics, state), state)
        return state.with_path(resting=jnp.asarray(False), escaping=jnp.asarray(False))

    def _started_over(self, state: State) -> State:
        none, zero = jnp.zeros_like(state.course.frozen), number(0)
        spent, noise = state.course.spent + state.path.steps, jnp.zeros_like(state.initial)
        held = self._dynamics.closure(state.given.row)[0]
        state = state.with_course(frozen=held, lost=none, verdict=zero, next_look=zero, spent=spent, noise=noise)
        # A path that was cut short, or whose errors were large, may have missed a group's return.
        is_cut_short = (state.path.pace > 1e-3) | (state.course.longest_step < jnp.inf)
        is_deep = state.path.regrown | is_cut_short | (state.path.doubt > DOUBTFUL)
        return from_the_start(self._dynamics, state.with_course(is_deep=is_deep))
