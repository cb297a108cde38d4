"""Recognises variables that run away or keep oscillating, and sets them aside with all that they feed."""

import jax.numpy as jnp
import numpy as np

from jgscm.engine.limit.state import FINEST, Array, State, Swings, Windows, number
from jgscm.engine.limit.stepping import HUGE, SWAMPED, is_growing
from jgscm.engine.status import Status
from jgscm.numerics.control import when
from jgscm.structure.dynamics import Dynamics

_LEAST_TURNS = 6
_HORIZON = 1e100
_LONGEST_INSTANT = 1024  # steps


def runaways(dynamics: Dynamics, state: State, diagonal: Array, is_open: Array) -> Array:
    """The variables that grow without bound. `is_open` tells whether the clock may yet stop them."""
    path, large = state.path, state.largest_initial
    size, growing, live = abs(path.x), is_growing(state), ~state.course.frozen
    turnovers = abs(diagonal) * (path.time - path.epoch)
    age = jnp.max(jnp.where(live, turnovers, 0.0))
    swamped = growing & (turnovers > SWAMPED)
    # A fast variable may only be following a slow one, which can still be seen to level off.
    following = dynamics.fed_by(growing & ~swamped & jnp.any(swamped), state.given) & (size < 1e12 * large)
    is_slow = jnp.where(path.escaping, path.step < 0.03 * path.time, path.time < 2 * state.course.reviewed)
    stalled = (age > SWAMPED) & is_slow & ~path.resting
    # Growth as a small power of time is still modest when rounding errors stall the steps.
    power = abs(path.velocity) * path.time / size
    is_power_law = _is_noisy(state) & (age > 1e3 * SWAMPED) & (size > 1e3 * large) & (power > 0.05) & (power < 3)
    far = (stalled & ((size > 1e9 * large) | is_power_law)) | (
        path.time > _HORIZON * jnp.maximum(state.course.first_step, 1e-40)
    )
    endless = ((swamped & ~following) | (growing & far)) & ~is_open
    return (live & (size > HUGE * jnp.maximum(large, 1.0))) | endless


def _is_noisy(state: State) -> Array:
    """Whether rounding errors, rather than the trajectory, limit the steps."""
    return jnp.any((state.course.noise > 0.1 * state.tolerances[0] * state.yardstick) & ~state.course.frozen)


def is_stuck(state: State, diagonal: Array) -> Array:
    """Whether a long window of steps has got nowhere in time, as at a pole or where rounding swamps the rates."""
    path, last = state.path, state.windows
    is_slow = path.time <= jnp.where(path.doubt > 0.5, 1.15, 1.001) * last.time
    chatters = is_slow & (path.rejections > 0.25 * (path.steps - last.opened))
    is_blurred = _is_noisy(state) | jnp.any((abs(diagonal) * path.step > 10 * SWAMPED) & ~state.course.frozen)
    crawls = (path.time <= last.time) | (is_blurred & (path.time < 3 * last.time) & (path.pace < 10))
    return (path.steps >= last.closes) & (chatters | (crawls & (last.opened >= _LONGEST_INSTANT)))


def close_window(dynamics: Dynamics, state: State, balanced: Array) -> tuple[State, Array, Array]:
    """Opens a window twice as long. Also returns the lasting oscillators, and whether a finer level must tell."""
    path, swings, last = state.path, state.swings, state.windows
    live, length = ~state.course.frozen, path.steps - last.opened
    span, last_span = swings.high - swings.low, last.high - last.low
    size = jnp.maximum(abs(swings.high), abs(swings.low)) + 1e-6 * state.sizes
    tolerance, _ = state.tolerances
    turning = live & (swings.turns >= _LEAST_TURNS) & (span > 1e3 * state.course.noise)
    swinging = turning & (span > 100 * tolerance * size)
    loss = 1 - span / last_span
    steady = swinging & (loss < 1e-3) & (loss > -0.05)
    # The steps damp an oscillation a little themselves.
    unclear = swinging & (loss >= 1e-3) & (loss < 0.3 * tolerance * length)

    is_schedule = dynamics.timing.is_schedule if dynamics.timing else np.zeros(dynamics.size, bool)

    def has_drifting_cause(_: Array) -> Array:
        shift = abs((swings.high + swings.low) - (last.high + last.low)) / 2
        trending = (shift > 0.05 * span + 1e-6 * size) | (swinging & (loss > 0.02))
        unsettled = ~dynamics.fed_by(swinging, state.given) & ~balanced
        return dynamics.fed_by(live & (trending | unsettled) & ~is_schedule, state.given)

    transient = when(jnp.any(steady | unclear), has_drifting_cause, live)
    lasting, unclear = steady & ~transient, unclear & ~transient
    lasting |= (span > 0) & jnp.any(lasting) & is_schedule
    closes = path.steps + jnp.where(last.opened > 0, 2, 1) * length
    windows = Windows(swings.high, swings.low, path.steps, closes, path.time)
    renewed = state._replace(swings=Swings(path.x, path.x, jnp.zeros_like(path.x)), windows=windows)
    renewed = renewed.with_path(rejections=number(0))
    is_faint = jnp.any(turning & (span > tolerance * size) & (abs(loss) < 0.3)) & ~jnp.any(swinging)
    is_unclear = (jnp.any(unclear) & (state.course.level < 1)) | (is_faint & (state.course.level < FINEST))
    return renewed, lasting, is_unclear & ~jnp.any(lasting)


def set_aside(dynamics: Dynamics, state: State, culprits: Array, verdict: Array, rates: Array, terms: Array) -> State:
    """Freezes the culprits and all that they feed. Those of them that have come to rest keep their value."""
    path, course, yardstick = state.path, state.course, state.yardstick
    fed = dynamics.fed_by(culprits, state.given) & ~course.frozen
    still = (abs(path.velocity) * path.time <= 1e-8 * yardstick) & (abs(path.error) <= 1e-7 * yardstick)
    settled = still & (abs(rates) <= 1e-7 * terms) & (verdict == Status.DIVERGES.value) & ~culprits
    state = state.with_course(
        frozen=course.frozen | fed,
        lost=course.lost | (fed & ~settled),
        verdict=jnp.where(course.verdict == Status.DIVERGES.value, course.verdict, verdict),
        next_look=number(0),
    )
    no = jnp.asarray(False)
    return state.with_path(
        error=jnp.where(fed, 0.0, path.error), doubt=number(0), pace=number(jnp.inf), resting=no, escaping=no
    )
