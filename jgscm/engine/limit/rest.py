"""Examines a trajectory that seems to have come to rest: is it at a limit, and can its errors have misled it?"""

import jax.numpy as jnp

from jgscm.engine.course.steps import SMALL
from jgscm.engine.limit import future
from jgscm.engine.limit.polish import Polished, polish
from jgscm.engine.limit.stability import stability
from jgscm.engine.limit.state import AGAIN, CONFIRMING, DOUBTFUL, FINEST, Array, State, number
from jgscm.engine.status import ON_CONTINUUM, STABLE, Status
from jgscm.numerics.control import choose, when
from jgscm.structure.dynamics import Dynamics

_STEPS_IN_A_SWEEP = 10  # of the test of stability, by their cost


def examine_rest(dynamics: Dynamics, state: State) -> State:
    """The state with its verdict, with the order to start over, or else with the time of the next look."""
    given = state.given
    if not (timing := dynamics.timing):
        return _examine_root(dynamics, state)

    def examine(state: State) -> State:
        time, stays = future.far_time(dynamics, timing, state)
        return when(stays, lambda late: _examine_root(dynamics, late), state._replace(given=given.at(time)))

    later = state.with_course(next_look=1.5 * state.path.time)
    return when(~future.is_waiting(timing, state), examine, later)._replace(given=given)


def _examine_root(dynamics: Dynamics, state: State) -> State:
    path, course = state.path, state.course
    rest = polish(dynamics, state)
    found = rest.found
    if dynamics.timing:  # a trigger may lie between the trajectory and the root
        found &= ~future.has_switches_ahead(dynamics.timing, state, rest.x)

    def judge(waiting: State) -> State:
        can_refine = course.level < FINEST
        reached = jnp.maximum(path.peak, abs(rest.x))
        unresolved = (reached < 0.1 * SMALL * course.typical) & (reached > 1e3 * course.noise) & (path.steps > 0)
        unresolved &= path.worst_error > jnp.where(rest.on_continuum & (rest.x != 0), 0.0, 2e-3 * reached)
        inexact, refined = _accuracy_on_continuum(waiting, rest)
        inexact &= rest.on_continuum
        refined = choose(path.doubt > DOUBTFUL, waiting.finer(), refined)
        ended = waiting.with_path(x=rest.x).ended(Status.SOLVED)
        doubtful = (path.doubt > DOUBTFUL) | inexact
        outcome = choose(doubtful, choose(can_refine, refined, waiting.ended(Status.UNDECIDED)), ended)
        resized = waiting.with_course(typical=jnp.where(unresolved, reached, course.typical)).ended(number(AGAIN))
        outcome = choose(jnp.any(unresolved), resized, outcome)

        def test_modes(outcome: State) -> State:
            modes = stability(dynamics, state, rest.x)
            traits = jnp.where(modes.stable, STABLE, 0.0) + jnp.where(rest.on_continuum, ON_CONTINUUM, 0.0)
            outcome = outcome._replace(traits=traits)
            outcome = when(~modes.attracting, lambda _: _leave_saddle(waiting, rest.x, modes.mode, modes.rate), outcome)
            return outcome.with_course(spent=course.spent + _STEPS_IN_A_SWEEP * modes.sweeps)

        # A rough path to a continuum is followed again in any case.
        return when(~(inexact & (course.level == 0)), test_modes, outcome)

    return when(found, judge, state.with_course(next_look=2 * path.time, looked_pace=path.pace))


def _accuracy_on_continuum(state: State, rest: Polished) -> tuple[Array, State]:
    """Whether the errors that never die out are too large, and the order to start over at a level that suits them.

    The errors of long steps may cancel in their estimate by chance. So a rough estimate must be far smaller than is
    needed, above all if it was once large, or else a second attempt must end in the same place.
    """
    course = state.course
    allowed = jnp.where(course.level < FINEST, 1e-6, 1e-5) * state.yardstick + course.noise
    excess = jnp.max(abs(rest.error) / allowed)
    tiny = jnp.where(state.path.worst_error <= 1e-6 * state.sizes, 2e-8, 2e-10) * state.sizes
    is_tiny = jnp.all(abs(rest.error) <= tiny + course.noise)
    was_small = (abs(rest.error) <= 2e-8 * state.sizes) | (state.path.worst_error <= 3e-6 * state.sizes)
    is_confirmed = jnp.all((abs(rest.x - course.rough_limit) <= 3 * allowed) & was_small)
    is_sure = (course.level >= 1) | ((course.level == 0) & is_tiny) | ((course.level == CONFIRMING) & is_confirmed)
    confirming = state.finer().with_course(level=number(CONFIRMING), rough_limit=rest.x)
    return ~((excess <= 1) & is_sure), choose((course.level == 0) & (excess < 30), confirming, state.finer())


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
    return choose(~was_met | (is_stuck & is_new), marked.finer(), choose(is_stuck, pushed, marked))
