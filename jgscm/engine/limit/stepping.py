"""Follows a trajectory with error control, and keeps track of how large its errors have grown."""

from typing import Any

import jax.numpy as jnp

from jgscm.engine.course.events import begun
from jgscm.engine.course.steps import SMALL, growth, is_lost, kept_on_side
from jgscm.engine.course.switching import Arrival, Span, Switching
from jgscm.engine.limit.state import RUNNING, Array, Calm, Path, State, Swings, Windows, number, scattered
from jgscm.numerics.control import any_draw, choose, over_draws, repeat_while, when
from jgscm.numerics.rosenbrock import GAMMA, carried
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.rounding import EPS

ROUND = 32
FIRST_WINDOW = 128
HUGE = 1e50
"""A variable that grows to this multiple of the initial values, and of 1, has run away."""
SWAMPED = 1e12
"""After this many turnovers, a variable's net growth is about to vanish in the rounding of its rate."""

_RESTING_PACE = 1e-3
_ANY_BUDGET = 1e15
_CALM = 1e-8  # a change this small, while the time doubles, leaves a timed system at rest


def from_the_start(dynamics: Dynamics, state: State) -> State:
    zero, no, timing = number(0), jnp.asarray(False), dynamics.timing
    x, agenda = begun(timing, state.initial, state.given)
    nothing, calm = jnp.zeros_like(x), timing and Calm(x, zero, timing.switches(x, zero, state.given))
    rounding = EPS * x * scattered(len(x))
    step = state.course.first_step
    path = Path(
        x, zero, step, zero, nothing, rounding, nothing, abs(x), zero, zero, zero, no, no, no, zero, agenda, calm
    )
    return state._replace(
        path=path._replace(epoch=zero, wiped=no if agenda is None else (x == 0) & (state.initial != 0)),
        swings=Swings(x, x, nothing),
        windows=Windows(x, x, zero, number(FIRST_WINDOW), zero),
        course=state.course._replace(next_review=number(ROUND), reviewed=zero),
        status=number(RUNNING),
        waited=zero,
    )


def is_halted(state: State) -> Array:
    """Whether the trajectory is due for a review."""
    return state.path.resting | state.path.escaping | (state.path.steps >= state.course.next_review)


def has_waited_enough(state: State, waiting: Array) -> Array:
    """Whether to serve the waiting draws now. That costs as much for one draw as for all side by side.

    They wait for others of a like age, until their idle steps have cost about as much as serving them twice.
    """
    path, share = state.path, over_draws(waiting)
    own, usual = path.steps * share, over_draws(waiting, path.steps)
    is_awaited = ~waiting & (own > 0.6 * usual) & (own < 1.3 * usual + 16 * share)
    patience = jnp.where(path.resting, 16 + path.steps / 8, 2.0)
    return any_draw(waiting) & (~any_draw(is_awaited) | (over_draws(waiting, state.waited / patience) > 1))


def one_round_of_steps(dynamics: Dynamics, state: State) -> State:
    """Steps until it is time to review the draws that have halted."""

    def step(carry: Any) -> Any:
        old, swings = carry
        new, reached = _step(dynamics, state._replace(path=old))
        return new, when(new.steps > FIRST_WINDOW, lambda swings: record(swings, old, new, reached), swings)

    def record(swings: Swings, old: Path, new: Path, reached: Array) -> Swings:
        turned = jnp.where(new.velocity * old.velocity < 0, 1.0, 0.0)
        high, low = jnp.maximum(swings.high, new.x), jnp.minimum(swings.low, new.x)
        if new.agenda is not None:
            turned += jnp.where(new.x != reached, 1.0, 0.0)
            high, low = jnp.maximum(high, reached), jnp.minimum(low, reached)
        return Swings(high, low, swings.turns + turned)

    def turn(carry: Any) -> Any:
        halted = is_halted(current(carry))
        return *when(~halted, step, carry[:2]), carry[2] + jnp.where(halted, 1.0, 0.0)

    def current(carry: Any) -> State:
        return state._replace(path=carry[0], swings=carry[1], waited=carry[2])

    def goes_on(carry: Any) -> Array:
        return ~has_waited_enough(current(carry), is_halted(current(carry)))

    return current(repeat_while(goes_on, turn, (state.path, state.swings, state.waited)))


def is_growing(state: State) -> Array:
    path = state.path
    return (
        (abs(path.x) >= path.peak)
        & (abs(path.velocity) * (path.time - path.epoch) > 1e-3 * abs(path.x))
        & ~state.course.frozen
    )


def _step(dynamics: Dynamics, state: State) -> tuple[Path, Array]:
    """The path after one more attempt, and its state before any event."""
    path, course, timing = state.path, state.course, dynamics.timing
    state = state._replace(given=state.given.at(path.time))
    x, sizes, h = path.x, state.sizes, path.step
    tolerance, floor = state.tolerances

    def near_saddle(h: Array) -> Array:
        is_near = jnp.all(abs(x - course.saddle) < 1e-2 * sizes)
        return jnp.where(is_near, jnp.minimum(h, course.longest_step), h)

    h = when(course.longest_step < jnp.inf, near_saddle, h)
    switching = Switching(timing, state.given, path.agenda)
    span = switching.span(x, h) if timing else Span(h, path.time + h, path.time + h)
    stepper = state.stepper(dynamics)
    step, matrix, diagonal = stepper.step(x, span.length, span.end)
    change, local, shift = step.change, step.error, 1 / (GAMMA * span.length)
    negligible = stepper.negligible(tolerance * floor * sizes + 10 * course.noise)
    new = x + change
    excess = jnp.max(abs(local) / (tolerance * jnp.maximum(abs(x), abs(new)) + negligible))
    excess = jnp.where(jnp.isfinite(excess + jnp.sum(change)), excess, jnp.inf)
    accepted = excess <= 1
    following = jnp.where(accepted & (span.length < h), h, span.length * growth(excess, path.rejected))
    reached = new = kept_on_side(x, new, negligible)
    time, agenda, calm = span.beyond, path.agenda, path.calm
    peak = jnp.maximum(path.peak, abs(new))
    per_size = 1 / jnp.maximum(peak, course.typical)
    error = carried(lambda v: matrix.solve(shift * v), path.error) + local
    is_rising, epoch, wiped = jnp.asarray(False), path.epoch, path.wiped
    if dynamics.populations.any():
        # Far below its size, a population keeps its relative error, and may be on its way back unseen.
        sunk = (abs(x) < SMALL * sizes) & (x != 0) & dynamics.populations & ~course.frozen
        error = jnp.where(sunk, path.error * (new / x) + local, error)
        is_rising = jnp.any(sunk & ((new / x - 1) * span.end > 1e-3 * span.length))
    if timing:
        standing = Arrival(number(1), x, x, path.time, agenda, number(0))
        _, reached, new, time, agenda, jolted = when(
            accepted, lambda _: switching.arrive(x, new, span, step, negligible), standing
        )
        peak = jnp.maximum(path.peak, jnp.maximum(abs(reached), abs(new)))
        following = jnp.where(jolted > 0, jnp.minimum(following, course.first_step), following)
        has_moved = jnp.any((abs(new - calm.x) > _CALM * state.yardstick + 10 * course.noise) & ~course.frozen)
        epoch = jnp.where(jolted > 0, time, epoch)
        if agenda is not None:
            error, wiped = jnp.where(new == 0, 0.0, error), (new == 0) & (wiped | (reached != 0))
        calm = choose(has_moved | is_rising, Calm(new, time, timing.switches(new, time, state.given)), calm)
    else:
        error = _without_delay(error, change, per_size)
    size, velocity = abs(new), change * (1 / span.length)
    error = jnp.where(abs(error) <= peak, error, jnp.where(jnp.isfinite(error), jnp.sign(error) * peak, 0.0))
    longest = stepper.longest(new, velocity, sizes, course.first_step)
    following = jnp.where(accepted & (longest < following), longest, following)
    worst = jnp.maximum(path.worst_error, abs(error))
    doubt = jnp.maximum(path.doubt, jnp.max(abs(error) * per_size))
    pace = jnp.max(abs(velocity) / (size + SMALL * sizes)) * time
    largest = jnp.max(jnp.where(course.frozen, 0.0, size))
    early_doubt = jnp.where(largest < 30 * state.largest_initial, doubt, path.early_doubt)
    if timing:
        resting = time >= jnp.maximum(2 * calm.time, course.next_look)
    else:
        is_due = time >= course.next_look * jnp.where(pace < course.looked_pace / 10, 1.0, 30.0)
        resting = (pace < _RESTING_PACE) & (pace <= path.pace) & is_due & ~is_rising
    taken = path._replace(x=new, time=time, velocity=velocity, peak=peak, pace=pace, resting=resting, agenda=agenda)
    taken = taken._replace(error=error, worst_error=worst, doubt=doubt, early_doubt=early_doubt, calm=calm)
    taken = taken._replace(epoch=epoch, wiped=wiped)
    swamped = is_growing(state._replace(path=taken)) & (abs(diagonal) * (time - epoch) > SWAMPED)
    escaping = jnp.any(swamped) | (largest > HUGE * jnp.maximum(state.largest_initial, 1.0))
    path = choose(accepted, taken._replace(escaping=escaping), path)
    rejections = path.rejections + jnp.where(accepted, 0.0, 1.0)
    steps = jnp.where(is_lost(dynamics, x, path.x), _ANY_BUDGET, path.steps + 1)
    return path._replace(step=following, steps=steps, rejected=~accepted, rejections=rejections), reached


def _without_delay(error: Array, change: Array, per_size: Array) -> Array:
    """Drops the part of the error that only puts the state a small share of a step ahead or behind on its path."""
    direction = change * per_size * per_size
    share = jnp.sum(error * direction) / jnp.sum(change * direction)
    return error - jnp.where(abs(share) < 0.05, share, 0.0) * change
