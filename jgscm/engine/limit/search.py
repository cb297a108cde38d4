"""Decides where a trajectory ends: rounds of steps, each followed by a review."""

from typing import Any

import jax.numpy as jnp

from jgscm.engine.course.steps import SMALL, Stepper, typical_sizes
from jgscm.engine.limit import future
from jgscm.engine.limit.no_limit import close_window, is_stuck, runaways, set_aside
from jgscm.engine.limit.polish import polish
from jgscm.engine.limit.stability import stability
from jgscm.engine.limit.state import FINEST, RUNNING, Array, Course, State, number
from jgscm.engine.limit.stepping import ROUND, from_the_start, is_halted, is_impatient, one_round_of_steps
from jgscm.engine.status import Status
from jgscm.numerics.control import any_draw, choose, when
from jgscm.structure.dynamics import Dynamics, Given
from jgscm.structure.rounding import EPS

STABLE, ON_CONTINUUM = 1, 2
"""The bits of a limit's traits."""

_DOUBTFUL = 0.05  # a relative error that could have changed where the trajectory goes
_AGAIN = -2.0  # a status: start over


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
        typical = typical_sizes(x, rates, jnp.max(abs(diagonal)))
        zero, nothing, none = number(0), jnp.zeros_like(x), jnp.zeros(len(x), bool)
        held = dynamics.closure(row)[0]
        first_step = Stepper(dynamics, reading, abs(x), held).first_step(rates, slopes, typical)
        level = number(1 if dynamics.timing else 0)  # events and forcings make errors hard to track
        course = Course(
            level, typical, nothing, zero, zero, x, number(jnp.inf), held, none, zero, zero, first_step, zero, zero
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
        # Examining a rest costs as much for one draw as for all side by side, so those at rest wait for the others.
        is_turn = ~any_draw(~state.path.resting) | any_draw(is_impatient(state) & state.path.resting)
        is_due = is_halted(state) & (is_turn | ~state.path.resting)
        return when(is_due, self._decide, state._replace(given=state.given.at(state.path.time)))._replace(given=given)

    def _decide(self, before: State) -> State:
        stuck, is_jammed = is_stuck(before), before.path.agenda is not None and before.path.agenda.jammed > 0
        state = self._review(before)
        state = state.with_course(next_review=state.path.steps + ROUND, reviewed=state.path.time)._replace(
            waited=number(0)
        )
        stuck &= (state.status == RUNNING) & ~jnp.any(state.course.frozen ^ before.course.frozen)
        # A rough step may have jumped a pole that the true trajectory never meets.
        state = choose(stuck & (state.course.level < 1), _finer(state), state)
        is_hopeless = (stuck & (state.status == RUNNING)) | is_jammed
        state = when(state.status == _AGAIN, self._started_over, state)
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

    def _review(self, state: State) -> State:
        dynamics, path, given = self._dynamics, state.path, state.given
        rates, terms = dynamics.rates(path.x, given), dynamics.terms(path.x, given)
        slopes, diagonal = dynamics.jacobian(path.x, given)
        span = jnp.minimum(path.step, jnp.maximum(path.time, state.course.first_step))
        stepper, is_open = state.stepper(dynamics), future.is_schedule_open(dynamics, state)
        matrix = stepper.shifted(slopes, stepper.rows_by_law(diagonal, span), 1 / span)
        noise = jnp.minimum(abs(matrix.solve(EPS * terms)), 1e-13 * jnp.max(jnp.where(stepper.frozen, 0.0, path.peak)))
        # The solves spread each variable's rounding error to the others, at second order.
        state = state.with_course(noise=jnp.where(jnp.isfinite(noise), noise, 0.0) + 1e3 * EPS**2 * state.sizes)

        def check_swings(carry: tuple[State, Array]) -> tuple[State, Array]:
            balanced = (abs(rates) <= 1e-4 * terms) | (abs(path.x) < SMALL * state.sizes)
            renewed, lasting, unclear = close_window(dynamics, carry[0], balanced)
            return choose(unclear, _finer(renewed), renewed), lasting & ~is_open

        escaped = runaways(dynamics, state, diagonal, is_open)
        diverges = jnp.any(escaped)
        state, culprits = when(~diverges & (path.steps >= state.windows.closes), check_swings, (state, escaped))

        def without_culprits(state: State) -> State:
            verdict = number(jnp.where(diverges, Status.DIVERGES.value, Status.OSCILLATES.value))
            rest = set_aside(dynamics, state, culprits, verdict, rates, terms)
            rest = rest.ended(jnp.where(jnp.all(rest.course.frozen), Status.SOLVED.value, RUNNING))
            return choose(
                diverges & (path.early_doubt > _DOUBTFUL) & (state.course.level < FINEST), _finer(state), rest
            )

        state = when(jnp.any(culprits), without_culprits, state)
        state = when(state.path.resting & (state.status == RUNNING), self._examine_calm, state)
        return state.with_path(resting=jnp.asarray(False), escaping=jnp.asarray(False))

    def _examine_calm(self, state: State) -> State:
        dynamics, given = self._dynamics, state.given
        if not dynamics.timing:
            return self._examine_rest(state)

        def examine(state: State) -> State:
            time, stays = future.far_time(dynamics, state)
            return when(stays, self._examine_rest, state._replace(given=given.at(time)))._replace(given=given)

        later = state.with_course(next_look=1.5 * state.path.time)
        return when(~future.is_waiting(dynamics.timing, state), examine, later)

    def _started_over(self, state: State) -> State:
        none, zero = jnp.zeros_like(state.course.frozen), number(0)
        spent, noise = state.course.spent + state.path.steps, jnp.zeros_like(state.initial)
        held = self._dynamics.closure(state.given.row)[0]
        state = state.with_course(frozen=held, lost=none, verdict=zero, next_look=zero, spent=spent, noise=noise)
        return from_the_start(self._dynamics, state)

    def _examine_rest(self, state: State) -> State:
        dynamics, path, course = self._dynamics, state.path, state.course
        rest = polish(dynamics, state)
        found = rest.found
        if dynamics.timing:  # a trigger may lie between the trajectory and the root
            found &= ~future.has_switches_ahead(dynamics.timing, state, rest.x)

        def judge(waiting: State) -> State:
            modes = stability(dynamics, state, rest.x)
            can_refine = course.level < FINEST
            reached = jnp.maximum(path.peak, abs(rest.x))
            unresolved = (reached < 0.1 * SMALL * course.typical) & (reached > 1e3 * course.noise) & (path.steps > 0)
            unresolved &= path.worst_error > jnp.where(rest.on_continuum & (rest.x != 0), 0.0, 2e-3 * reached)
            # The errors of rough steps may cancel in their estimate by chance, but hardly this well.
            allowed = jnp.where(course.level < 1, 1e-9, jnp.where(can_refine, 1e-6, 1e-5))
            inexact = ~jnp.all(abs(rest.error) <= allowed * state.yardstick + course.noise)
            doubtful = (path.doubt > _DOUBTFUL) | (rest.on_continuum & inexact)
            traits = jnp.where(modes.stable, STABLE, 0.0) + jnp.where(rest.on_continuum, ON_CONTINUUM, 0.0)
            ended = waiting.with_path(x=rest.x)._replace(traits=traits).ended(Status.SOLVED)
            outcome = choose(doubtful, choose(can_refine, _finer(waiting), waiting.ended(Status.UNDECIDED)), ended)
            resized = waiting.with_course(typical=jnp.where(unresolved, reached, course.typical)).ended(number(_AGAIN))
            outcome = choose(jnp.any(unresolved), resized, outcome)
            return when(~modes.attracting, lambda _: _leave_saddle(waiting, rest.x, modes.mode, modes.rate), outcome)

        return when(found, judge, state.with_course(next_look=2 * path.time, looked_pace=path.pace))


def _finer(state: State) -> State:
    return state.with_course(level=jnp.minimum(state.course.level + 1, FINEST)).ended(number(_AGAIN))


def _leave_saddle(state: State, saddle: Array, mode: Array, rate: Array) -> State:
    """Long steps damp a growing mode, so the trajectory is followed again with short ones near the unstable point.

    If it still gets stuck there, it is pushed off. Whether it oscillates can then be told, but not where it settles.
    """
    path, course = state.path, state.course
    marked = state.with_course(
        saddle=saddle, longest_step=0.5 / rate, next_look=path.time + 20 / rate, looked_pace=number(jnp.inf)
    )
    is_new = (course.longest_step == jnp.inf) | (course.level < FINEST)
    is_stuck = jnp.all(abs(path.x - saddle) <= 1e-13 * state.sizes)
    inward = jnp.sum(jnp.where(saddle == 0, mode / state.sizes, 0.0))
    pushed = marked.with_path(x=saddle + jnp.where(inward < 0, -1e-6, 1e-6) * mode, doubt=number(jnp.inf))
    was_met = course.longest_step < jnp.inf
    return choose(~was_met | (is_stuck & is_new), _finer(marked), choose(is_stuck, pushed, marked))
