"""Integrates one draw from one reported time to the next, with forward derivatives of any order."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgscm.engine.course.events import Agenda, begun
from jgscm.engine.course.readouts import Readouts
from jgscm.engine.course.steps import SMALL, Stepper, is_lost, kept_on_side, next_length
from jgscm.engine.course.switching import Span, Switching
from jgscm.engine.status import Status
from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.jets import jet_of, joined, lifted, parts
from jgscm.numerics.rosenbrock import Step
from jgscm.structure.dynamics import Dynamics, Given
from jgscm.structure.system import split

Array = jax.Array

HUGE = 1e150
"""A variable that reaches this multiple of its typical size has blown up."""

_ROUND = 32
_MOST_REJECTIONS = 100
_WILDEST_DERIVATIVE = 1e30


@dataclasses.dataclass(frozen=True)
class Accuracy:
    rtol: float
    max_steps: int
    readouts: bool = False


class _Point(NamedTuple):
    x: Array
    time: Array
    agenda: Agenda | None
    readouts: Readouts | None


class _Control(NamedTuple):
    """What steers the steps. It has no derivatives."""

    step: Array
    first_step: Array
    steps: Array
    rejections: Array
    peak: Array
    typical: Array
    status: Array


class _State(NamedTuple):
    """`given` and `point` are jets."""

    given: Any
    point: Any
    control: _Control
    stop: Array


class Leg:
    """A `numerics.lanes.Search`.

    Its row is the parts of the inputs' jet, the time to reach, the last time, whether it is the first leg, and then
    the memory that the last leg left. Its result is the parts of the outputs' jet, the status, and the memory.

    Attributes:
        outputs: How many numbers make up the outputs: the values, then each kind of readout.
    """

    def __init__(self, dynamics: Dynamics, accuracy: Accuracy, order: int, shared: Any) -> None:
        self._dynamics, self._accuracy, self._order = dynamics, accuracy, order
        self._inputs = len(dynamics.system.expressions.row) + len(dynamics.rounding.inputs)
        self._head = self._inputs * 2**order + 3
        blank = jax.eval_shape(self._begin, jax.ShapeDtypeStruct((self._head,), float), shared)
        leaves, self._tree = jax.tree.flatten(blank)
        self._shapes = [leaf.shape for leaf in leaves]
        self.memory = sum(map(math.prod, self._shapes))
        self.row_length = self._head + self.memory
        self.outputs = len(dynamics.system.expressions.values) * (1 + len(Readouts._fields) * accuracy.readouts)

    def start(self, row: Array, shared: Any) -> _State:
        pieces = split(row[self._head :], self._shapes)
        point, control = when(
            row[self._head - 1] > 0, lambda _: self._begin(row, shared), jax.tree.unflatten(self._tree, pieces)
        )
        given = lifted(lambda own: Given(*self._dynamics.prepare(own, shared)[:2]), self._order)(self._rows(row))
        return _State(given, point, control, row[self._head - 3])

    def advance(self, state: _State, row: Array, shared: Any) -> _State:
        def is_moving(carry: Any) -> Array:
            return ~self.finished(state._replace(point=carry[0], control=carry[1])) & (
                carry[1].steps < state.control.steps + _ROUND
            )

        def step(carry: Any) -> Any:
            return self._step(state._replace(point=carry[0], control=carry[1]), row, shared)

        point, control = repeat_while(is_moving, step, (state.point, state.control))
        return state._replace(point=point, control=control)

    def finished(self, state: _State) -> Array:
        return (state.control.status != 0) | ~(parts(state.point, self._order)[0].time < state.stop)

    def result(self, state: _State, row: Array, shared: Any) -> Array:
        def outputs(given: Given, point: _Point) -> Array:
            return jnp.concatenate([self._dynamics.values(point.x, given), *(point.readouts or ())])

        status = state.control.status
        found = jnp.concatenate(parts(self._lifted(outputs, state, row, shared), self._order))
        memory = map(jnp.ravel, jax.tree.leaves((state.point, state.control)))
        return jnp.concatenate([jnp.where(status == 0, found, jnp.nan), status[None], *memory])

    def _rows(self, row: Array) -> Any:
        return jet_of(split(row, [(self._inputs,)] * 2**self._order))

    def _lifted(self, function: Any, state: _State, row: Array, shared: Any, *more: Any) -> Any:
        """The jet of `function(given, point, *more)`."""

        def call(arguments: Any) -> Any:
            own, given, point, *rest = arguments
            return function(given._replace(row=own, shared=shared, time=point.time), point, *rest)

        return lifted(call, self._order)(joined(self._order, self._rows(row), state.given, state.point, *more))

    def _begin(self, row: Array, shared: Any) -> tuple[Any, _Control]:
        dynamics, system, zero = self._dynamics, self._dynamics.system, jnp.zeros(())

        def first_point(own: Array) -> tuple[Given, Array, _Point]:
            constants, drift, initial = dynamics.prepare(own, shared)
            given = Given(constants, drift, own, shared, zero)
            x, agenda = begun(dynamics.timing, initial, given)
            readouts = Readouts.of(dynamics.values(x, given)) if self._accuracy.readouts else None
            return given._replace(shared=None), initial, _Point(x, zero, agenda, readouts)

        found = parts(lifted(first_point, self._order)(self._rows(row)), self._order)
        given, initial, point = found[0]
        given = given._replace(shared=shared)
        valid = system.row_bounds.hold(row[: len(system.row_bounds.lower)]) & system.bounds.hold(initial)
        valid &= jnp.isfinite(jnp.sum(dynamics.rates(point.x, given))) & (row[self._head - 2] >= 0)
        status = jnp.where(valid, _jam(point), Status.INVALID.value)
        typical, step = self._scales(point.x, abs(point.x), given, row)
        return jet_of([part[2] for part in found]), _Control(step, step, zero, zero, abs(point.x), typical, status)

    def _scales(self, x: Array, peak: Array, given: Given, row: Array) -> tuple[Array, Array]:
        """A size for each variable, and a step to start with."""
        dynamics = self._dynamics
        rates, (slopes, diagonal) = dynamics.rates(x, given), dynamics.jacobian(x, given)
        stepper = Stepper(dynamics, given, peak, jnp.zeros(len(x), bool))
        typical = stepper.sizes_at_start(peak, rates, diagonal, 1e-9, 1 / row[self._head - 2])
        step = stepper.first_step(rates, slopes, typical)
        return typical, jnp.minimum(step, 1e-2 * row[self._head - 2])

    def _step(self, state: _State, row: Array, shared: Any) -> tuple[Any, _Control]:
        dynamics, order, control, rtol = self._dynamics, self._order, state.control, self._accuracy.rtol
        sizes = jnp.maximum(control.peak, control.typical)
        given = parts(state.given, order)[0]._replace(row=row[: self._inputs], shared=shared)
        plain = Stepper(dynamics, given, control.peak, jnp.zeros(len(sizes), bool))

        def attempt(given: Given, point: _Point) -> tuple[Span, Step]:
            span = Switching(dynamics.timing, given, point.agenda, order).span(point.x, control.step, state.stop)
            stepper = Stepper(dynamics, given, control.peak, jnp.zeros(len(sizes), bool), order > 0)
            return span, stepper.step(point.x, span.length, span.end)[0]

        def arrive(given: Given, point: _Point, tried: tuple[Span, Step]) -> tuple[_Point, Array, Array]:
            (span, step), x, readouts, excess = tried, point.x, point.readouts, jnp.zeros(())
            new = kept_on_side(x, x + step.change, negligible)
            arrival = Switching(dynamics.timing, given, point.agenda, order).arrive(x, new, span, step, negligible)
            if readouts is not None:

                def values(share: Any) -> Array:
                    then = given.time + share * arrival.fraction * span.length
                    then = jnp.where(then > span.end, span.end, then)
                    return dynamics.values(x + step.change_after(share * arrival.fraction), given.at(then))

                last = dynamics.values(arrival.x, given.at(arrival.time))
                readouts, error = readouts.extended(values, last, given.time, arrival.fraction * span.length)
                excess = error / rtol
            return _Point(arrival.x, arrival.time, arrival.agenda, readouts), arrival.jolted, excess

        tried = self._lifted(attempt, state, row, shared)
        (span, step), x = parts(tried, order)[0], parts(state.point, order)[0].x
        size, excess = jnp.maximum(abs(x), abs(x + step.change)), jnp.zeros(())
        negligible = plain.negligible(rtol * SMALL * sizes, size, sizes)
        # Derivatives are taken along relative changes of the inputs, so they have the units of the state.
        for position, (point, (_, part)) in enumerate(zip(parts(state.point, order), parts(tried, order), strict=True)):
            allowed = rtol * jnp.maximum(size, abs(point.x + part.change)) + (
                rtol * SMALL * sizes if position else negligible
            )
            excess = jnp.maximum(excess, jnp.max(abs(part.error) / allowed) + 0 * jnp.sum(part.change))
        excess = jnp.where(jnp.isfinite(excess), excess, jnp.inf)

        def taken(_: Any) -> Any:
            found = parts(self._lifted(arrive, state, row, shared, tried), order)
            return jet_of([part[0] for part in found]), *found[0][1:]

        zero = jnp.zeros(())
        moved, jolted, further = when(excess <= 1, taken, (state.point, zero, zero))
        excess = jnp.maximum(excess, further)
        accepted = excess <= 1
        points = choose(accepted, moved, state.point)
        point = parts(points, order)[0]
        given, velocity = given.at(point.time), step.change / span.length
        longest = plain._replace(given=given).longest(point.x, velocity, sizes, control.first_step)
        control = control._replace(
            step=next_length(control.step, span.length, excess, control.rejections > 0, longest, rtol),
            steps=control.steps + jnp.where(accepted & (point.time >= state.stop), 0.0, 1.0),
            rejections=jnp.where(accepted, 0.0, control.rejections + 1),
            peak=jnp.maximum(control.peak, abs(point.x)),
        )
        if dynamics.timing:

            def restart(control: _Control) -> _Control:
                typical, step = self._scales(point.x, control.peak, given, row)
                # A variable that has only just left zero says nothing of its size.
                typical = jnp.maximum(typical, jnp.minimum(control.typical, 1e-15 * jnp.max(typical)))
                return control._replace(typical=typical, step=jnp.minimum(step, control.step))

            control = when(accepted & (jolted > 0), restart, control)
        status = self._status(points, control, velocity, accepted)
        return points, control._replace(status=jnp.where(is_lost(dynamics, x, point.x), Status.UNDECIDED.value, status))

    def _status(self, points: Any, control: _Control, velocity: Array, accepted: Array) -> Array:
        point, *derivatives = parts(points, self._order)
        growths = abs(point.x) / control.typical
        # In a blow-up, the time that is left shrinks below the rounding of the time that has passed.
        sudden = (abs(point.x) >= control.peak) & (growths > 1e3) & (point.time * abs(velocity) > 1e12 * abs(point.x))
        blown = jnp.any(growths > HUGE) | (accepted & jnp.any(sudden & (growths > 1e9)))
        for part in derivatives:
            blown |= jnp.any(abs(part.x) > _WILDEST_DERIVATIVE * jnp.maximum(control.peak, control.typical))
        is_spent = (control.steps >= self._accuracy.max_steps) | (control.rejections >= _MOST_REJECTIONS)
        failure = jnp.where(is_spent & jnp.any(sudden), Status.DIVERGES.value, Status.UNDECIDED.value)
        return jnp.where(blown, Status.DIVERGES.value, jnp.where(is_spent, failure, _jam(point)))


def _jam(point: _Point) -> Array:
    return jnp.where(point.agenda is not None and point.agenda.jammed > 0, float(Status.UNDECIDED), 0.0)
