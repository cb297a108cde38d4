"""Looks ahead in a system with events or explicit time, where a quiet spell need not be the end."""

import functools
import math
from typing import Any

import jax.numpy as jnp

from jgscm.engine.limit.state import Array, State, number
from jgscm.engine.status import Status
from jgscm.numerics.control import choose, repeat
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.timing import Timing

_FOREVER = 1e100
_QUIET_CHANGES = 8  # of each switch that counts cycles: two whole waves
_WATCHED = 1e15  # ages, through which the rates are probed as finely as steps would
_PROBES, _PROBE_RATIO = 64, 3.1  # they reach 1e31 ages


def has_switches_ahead(timing: Timing, state: State, x: Array, among: Any = True) -> Array:
    """Whether one of these switches will change for good, if the state ends at `x`."""
    given = state.given
    now, last = timing.switches(state.path.x, state.path.time, given), timing.switches(x, number(_FOREVER), given)
    # A limit may lie on a threshold that the trajectory never reaches.
    ahead = (last != now) & ((last != 0) | timing.on_clock) & ~timing.repeats
    if timing.repeats.any():
        # A condition on a count of days settles, and then has one value at all late times.
        first = timing.switches(x, 1e9 * state.age, given)

        def compare(index: Array, same: Array) -> Array:
            return same & (timing.switches(x, 1e9 * state.age * jnp.sqrt(2 + index), given) == first)

        ahead |= repeat(16, compare, (first != now) & timing.repeats)
    return jnp.any(ahead & among & ~timing.readers.of(state.course.frozen))


def is_waiting(timing: Timing, state: State) -> Array:
    """Whether an event or a switch may yet end the quiet."""
    path = state.path
    now, late = (timing.switches(path.x, time, state.given) for time in (path.time, 1e9 * state.age))
    waiting = jnp.any((abs(now - path.calm.switches) < _QUIET_CHANGES) & (late != now) & timing.counts_cycles)
    waiting |= path.agenda is not None and path.agenda.next_due < jnp.inf
    return waiting | has_switches_ahead(timing, state, path.x)


def is_schedule_open(dynamics: Dynamics, state: State) -> Array:
    """Whether the clock has yet to change the equations for good, which may end an oscillation or a rise."""
    timing, x, given = dynamics.timing, state.path.x, state.given
    if timing is None:
        return jnp.asarray(False)
    is_open = has_switches_ahead(timing, state, x, timing.on_clock)
    if state.path.agenda is not None:
        due = state.path.agenda.due
        is_open |= jnp.any((due < jnp.inf) & (due > 1.5 * state.path.time))
    if timing.in_rates and not timing.repeats.any():
        later = given.at(1e12 * state.age)
        terms, later_terms = dynamics.terms(x, given), dynamics.terms(x, later)
        differs = abs(dynamics.rates(x, later) - dynamics.rates(x, given)) > 1e-4 * terms
        # A forcing that grows for ever, or fades into nothing, has no last change to wait for.
        is_open |= jnp.any(differs & (later_terms < 1e6 * terms) & (later_terms > 1e-6 * terms))
    return is_open


def far_time(dynamics: Dynamics, timing: Timing, state: State) -> tuple[Array, Array]:
    """A time so late that the rates have their final form, and whether they leave the state in place until then."""
    x, given, stepper = state.path.x, state.given, state.stepper(dynamics)
    by_law = stepper.rows_by_law(dynamics.jacobian(x, given)[1], state.age)

    def probe(leap: float, _: Array, carry: Any) -> Any:
        time = (1 + timing.stride) * (leap * carry[0])
        then = given.at(time)
        rates = dynamics.rates(x, then)
        matrix = stepper.shifted(dynamics.jacobian(x, then)[0], by_law, 1 / jnp.minimum(time, 1e6 * state.age))
        stays = jnp.all(abs(matrix.solve(rates)) <= 1e-2 * state.yardstick)
        return choose(jnp.isfinite(jnp.sum(rates)), (time, carry[1] & stays), carry)

    late, stays = state.age, jnp.asarray(True)
    if not timing.in_rates:
        return late, stays
    watched = repeat(
        round(math.log(_WATCHED) / math.log1p(timing.stride)), functools.partial(probe, 1.0), (late, stays)
    )
    return repeat(_PROBES, functools.partial(probe, _PROBE_RATIO), watched)


def values_in_the_end(dynamics: Dynamics, state: State, x: Array) -> tuple[Array, Array]:
    """The values at rest, NaN for those that keep changing with the clock, and the verdict that these call for.

    A formula of the time alone is an input, and has no bearing on the verdict unless there is nothing else.
    """
    timing, given = dynamics.timing, state.given
    assert timing
    now = dynamics.values(x, given)

    def probe(_: Array, carry: Any) -> Any:
        time, last, varies, grows = carry
        new = dynamics.values(x, given.at(_PROBE_RATIO * time))
        is_known = ~jnp.isnan(new)
        moved = abs(new - last) > 1e-7 * abs(new) + 1e-12 * abs(now)
        varies = jnp.where(is_known, jnp.where(moved | (abs(new) == jnp.inf), 1.0, 0.5 * varies), varies)
        grows = jnp.where(is_known, jnp.where(abs(new) >= abs(last), grows + 1, 0.0), grows)
        return _PROBE_RATIO * time, jnp.where(is_known, new, last), varies, grows

    nothing = jnp.zeros_like(now)
    _, last, varies, grows = repeat(_PROBES, probe, (state.age, now, nothing, nothing))
    varies = varies > 2.0**-12
    counts = varies & (dynamics.read_by(jnp.ones(len(x), bool)) | dynamics.system.idle)
    verdict = jnp.where(jnp.any(counts & (grows > 12)), Status.DIVERGES.value, Status.OSCILLATES.value)
    is_pulsed = dynamics.system.idle & timing.pulsed.any()
    verdict = jnp.where(jnp.any(counts) | is_pulsed, verdict, Status.SOLVED.value)
    return jnp.where(varies | timing.pulsed, jnp.nan, last), verdict
