"""Follows a trajectory with error control, and keeps track of how large its errors have grown."""

import jax.numpy as jnp

from jgscm.engine.course.events import begun
from jgscm.engine.course.steps import SMALL, Shifted, is_lost, kept_on_side, next_length
from jgscm.engine.course.switching import Arrival, Span, Switching
from jgscm.engine.limit.state import RUNNING, Array, Calm, Path, State, Swings, Windows, number, scattered
from jgscm.numerics.control import choose, when
from jgscm.numerics.rosenbrock import GAMMA, Step, carried
from jgscm.structure.dynamics import Dynamics
from jgscm.structure.rounding import EPS
from jgscm.structure.timing import Timing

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
    step, wiped = state.course.first_step, no if agenda is None else (x == 0) & (state.initial != 0)
    path = Path(
        x, zero, step, zero, nothing, rounding, nothing, abs(x), zero, zero, zero, no, no, no, zero, agenda, calm
    )
    return state._replace(
        path=path._replace(epoch=zero, wiped=wiped, trough=dynamics.depths(nothing + 1), regrown=no),
        swings=Swings(x, x, nothing),
        windows=Windows(x, x, zero, number(FIRST_WINDOW), zero),
        course=state.course._replace(next_review=number(ROUND), reviewed=zero),
        status=number(RUNNING),
        waited=zero,
    )


def is_growing(state: State) -> Array:
    path = state.path
    return (
        (abs(path.x) >= path.peak)
        & (abs(path.velocity) * (path.time - path.epoch) > 1e-3 * abs(path.x))
        & ~state.course.frozen
    )


def stepped(dynamics: Dynamics, state: State) -> tuple[Path, Array]:
    """The path after one more attempt at a step, and its state before any event."""
    path, course, timing = state.path, state.course, dynamics.timing
    state = state._replace(given=state.given.at(path.time))
    x, h, stepper, (tolerance, floor) = path.x, _wanted_length(state), state.stepper(dynamics), state.tolerances
    switching = Switching(timing, state.given, path.agenda)
    span = switching.span(x, h) if timing else Span(h, path.time + h, path.time + h)
    step, matrix, diagonal = stepper.step(x, span.length, span.end)
    usual = tolerance * floor * state.sizes + 10 * course.noise
    size = jnp.maximum(abs(x), abs(x + step.change))
    negligible = stepper.negligible(usual, size, state.sizes, course.is_deep)
    excess = jnp.max(abs(step.error) / (tolerance * size + negligible))
    excess = jnp.where(jnp.isfinite(excess + jnp.sum(step.change)), excess, jnp.inf)
    accepted = excess <= 1

    reached = kept_on_side(x, x + step.change, negligible)
    error, is_rising = _carried_error(dynamics, state, matrix, span, step, reached)
    peak, velocity = jnp.maximum(path.peak, abs(reached)), step.change * (1 / span.length)
    taken = path._replace(x=reached, time=span.beyond, velocity=velocity, peak=peak, error=error)
    longest = jnp.inf
    if timing:
        standing = Arrival(number(1), x, x, path.time, path.agenda, number(0))
        arrival = when(accepted, lambda _: switching.arrive(x, reached, span, step, negligible), standing)
        taken, reached = _after_switches(timing, state, taken, arrival, is_rising), arrival.reached
        longest = jnp.where(arrival.jolted > 0, course.first_step, jnp.inf)
    else:
        taken = taken._replace(error=_without_delay(error, step.change, 1 / jnp.maximum(peak, course.typical)))
    longest = jnp.minimum(longest, stepper.longest(taken.x, velocity, state.sizes, course.first_step))

    new = choose(accepted, _watched(dynamics, state, taken, diagonal, is_rising), path)
    return new._replace(
        step=next_length(h, span.length, excess, path.rejected, longest, tolerance),
        steps=jnp.where(is_lost(dynamics, x, new.x), _ANY_BUDGET, path.steps + 1),
        rejected=~accepted,
        rejections=path.rejections + jnp.where(accepted, 0.0, 1.0),
    ), reached


def _wanted_length(state: State) -> Array:
    course = state.course

    def near_saddle(h: Array) -> Array:
        is_near = jnp.all(abs(state.path.x - course.saddle) < 1e-2 * state.sizes)
        return jnp.where(is_near, jnp.minimum(h, course.longest_step), h)

    return when(course.longest_step < jnp.inf, near_saddle, state.path.step)


def _carried_error(
    dynamics: Dynamics, state: State, matrix: Shifted, span: Span, step: Step, new: Array
) -> tuple[Array, Array]:
    """The accumulated error after the step, and whether a population is on its way back unseen."""
    x, old, shift = state.path.x, state.path.error, 1 / (GAMMA * span.length)
    error = carried(lambda v: matrix.solve(shift * v), old) + step.error
    if not dynamics.populations.any():
        return error, jnp.asarray(False)
    # Far below its size, a population keeps its relative error.
    sunk = (abs(x) < SMALL * state.sizes) & (x != 0) & dynamics.populations & ~state.course.frozen
    is_rising = jnp.any(sunk & ((new / x - 1) * span.end > 1e-3 * span.length))
    return jnp.where(sunk, old * (new / x) + step.error, error), is_rising


def _after_switches(timing: Timing, state: State, taken: Path, arrival: Arrival, is_rising: Array) -> Path:
    """The path where a switch or an event has cut the step short or changed the state."""
    path, course, new, time = state.path, state.course, arrival.x, arrival.time
    has_moved = jnp.any((abs(new - path.calm.x) > _CALM * state.yardstick + 10 * course.noise) & ~course.frozen)
    if arrival.agenda is not None:
        wiped = (new == 0) & (path.wiped | (arrival.reached != 0))
        taken = taken._replace(error=jnp.where(new == 0, 0.0, taken.error), wiped=wiped, agenda=arrival.agenda)
    return taken._replace(
        x=new,
        time=time,
        peak=jnp.maximum(path.peak, jnp.maximum(abs(arrival.reached), abs(new))),
        epoch=jnp.where(arrival.jolted > 0, time, path.epoch),
        calm=choose(has_moved | is_rising, Calm(new, time, timing.switches(new, time, state.given)), path.calm),
    )


def _watched(dynamics: Dynamics, state: State, taken: Path, diagonal: Array, is_rising: Array) -> Path:
    """The path with its records of error brought up to date, and the signs of rest and of escape."""
    path, course, size, peak, time = state.path, state.course, abs(taken.x), taken.peak, taken.time
    capped = jnp.where(jnp.isfinite(taken.error), jnp.sign(taken.error) * peak, 0.0)
    error = jnp.where(abs(taken.error) <= peak, taken.error, capped)
    doubt = jnp.maximum(path.doubt, jnp.max(abs(error) * (1 / jnp.maximum(peak, course.typical))))
    pace = jnp.max(abs(taken.velocity) / (size + SMALL * state.sizes)) * time
    largest = jnp.max(jnp.where(course.frozen, 0.0, size))
    if dynamics.timing:
        resting = time >= jnp.maximum(2 * taken.calm.time, course.next_look)
    else:
        is_due = time >= course.next_look * jnp.where(pace < course.looked_pace / 10, 1.0, 30.0)
        resting = (pace < _RESTING_PACE) & (pace <= path.pace) & is_due & ~is_rising
    swamped = is_growing(state._replace(path=taken)) & (abs(diagonal) * (time - taken.epoch) > SWAMPED)
    if (depths := dynamics.depths(size * (1 / jnp.maximum(peak, course.typical)))) is not None:
        has_regrown = jnp.any((path.trough < 100 * SMALL) & (depths > jnp.maximum(100 * path.trough, SMALL**2)))
        taken = taken._replace(trough=jnp.minimum(path.trough, depths), regrown=path.regrown | has_regrown)
    return taken._replace(
        error=error,
        worst_error=jnp.maximum(path.worst_error, abs(error)),
        doubt=doubt,
        early_doubt=jnp.where(largest < 30 * state.largest_initial, doubt, path.early_doubt),
        pace=pace,
        resting=resting,
        escaping=jnp.any(swamped) | (largest > HUGE * jnp.maximum(state.largest_initial, 1.0)),
    )


def _without_delay(error: Array, change: Array, per_size: Array) -> Array:
    """Drops the part of the error that only puts the state a small share of a step ahead or behind on its path."""
    direction = change * per_size * per_size
    share = jnp.sum(error * direction) / jnp.sum(change * direction)
    return error - jnp.where(abs(share) < 0.05, share, 0.0) * change
