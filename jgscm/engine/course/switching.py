"""Ends a step where a switch changes or an event is due, so that no formula jumps within it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.engine.course.events import Agenda, settle
from jgscm.engine.course.steps import kept_on_side
from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.rosenbrock import Step
from jgscm.structure.dynamics import Given
from jgscm.structure.timing import Timing

Array = jax.Array

_MOST_HALVINGS = 128
_INSTANT = 1e-100


class Span(NamedTuple):
    """The length of a step, the last time that it may read, and the time after it, which lies past any switch."""

    length: Array
    end: Array
    beyond: Array


class Arrival(NamedTuple):
    """
    Attributes:
        fraction: The share of the step that was taken.
        reached, x: The state before and after the events at `time`.
        jolted: 1 if a formula or the state has jumped, so that steps must start short again, and else 0.
    """

    fraction: Array
    reached: Array
    x: Array
    time: Array
    agenda: Agenda | None
    jolted: Array


class Switching(NamedTuple):
    """
    Attributes:
        order: How many derivatives the time of a switch must carry.
    """

    timing: Timing | None
    given: Given
    agenda: Agenda | None
    order: int = 0

    def span(self, x: Array, h: Array, latest: Any = jnp.inf) -> Span:
        """A step of length `h`, cut short at `latest`, at a due event, or before a switch of the clock."""
        timing, given, time = self.timing, self.given, self.given.time
        latest = latest if self.agenda is None else jnp.minimum(latest, self.agenda.next_due)
        end = beyond = jnp.where(latest <= time + h, latest, time + h)
        if timing and timing.on_clock.any():
            before = timing.switches(x, time, given)

            def changed(then: Array) -> Array:
                return (timing.switches(x, then, given) != before) & timing.on_clock

            def locate(_: Any) -> tuple[Array, Array]:
                low, high = _first_change(lambda then: jnp.any(changed(then)), time, end)
                moved = self._with_derivatives(lambda then: timing.gauges(x, then, given), changed(high), high)
                return low + (moved - high), moved

            end, beyond = when(jnp.any(changed(end)), locate, (end, end))
        return Span(jnp.where(end < time + h, end - time + _INSTANT, h), end, beyond)

    def arrive(self, x: Array, new: Array, span: Span, step: Step, negligible: Array) -> Arrival:
        """Takes the step from `x` to `new` as far as the first switch of the state, and carries out what is due."""
        timing, given, start = self.timing, self.given, self.given.time
        fraction, time, jolted = jnp.ones(()), span.beyond, jnp.asarray(False)
        if timing:
            before = timing.switches(x, start, given)

            def point(s: Array) -> tuple[Array, Array, Given]:
                then = start + s * span.length
                return (
                    kept_on_side(x, x + step.change_after(s), negligible),
                    jnp.where(then > span.end, span.end, then),
                    given,
                )

            def changed(s: Any) -> Array:
                return (timing.switches(*point(s)) != before) & ~timing.on_clock

            if not timing.on_clock.all():
                is_early = jnp.any(changed(0.5 * fraction))

                def locate(whole: Any) -> tuple[Array, Array, Array]:
                    last = jnp.where(is_early, 0.5, whole[0])
                    _, s = _first_change(lambda s: jnp.any(changed(s)), 0 * last, last)
                    s = self._with_derivatives(lambda s: timing.gauges(*point(s)), changed(s), s)
                    return s, *point(s)[:2]

                fraction, new, time = when(is_early | jnp.any(changed(fraction)), locate, (fraction, new, time))
            jolted = jnp.any((timing.switches(x, time, given) != before) & (timing.on_clock & ~timing.is_wave))
        after, agenda = new, self.agenda
        if timing and self.agenda is not None:
            after, agenda = settle(timing, new, time, self.agenda, given)
            jolted |= agenda.fired > self.agenda.fired
        return Arrival(fraction, new, after, time, agenda, jnp.where(jolted, 1.0, 0.0))

    def _with_derivatives(self, gauges: Callable[[Array], Array], changed: Array, at: Array) -> Array:
        """The same number, moving with the inputs so that the gauges of the changed switches stay as they are."""
        if not self.order:
            return at
        at = lax.stop_gradient(at)
        levels, slopes = (jnp.where(changed, lax.stop_gradient(a), 0.0) for a in jax.jvp(gauges, (at,), (1 + 0 * at,)))
        for _ in range(self.order):  # each round of Newton's method gets one more derivative right
            at -= jnp.sum(jnp.where(changed, slopes * (gauges(at) - levels), 0.0)) / jnp.sum(slopes * slopes)
        return at


def _first_change(differs: Callable[[Array], Array], start: Array, end: Array) -> tuple[Array, Array]:
    """Neighbouring numbers between which `differs` turns true. It is false at `start` and true at `end`."""

    def is_wide(carry: Any) -> Array:
        low, high, count = carry
        return (low < (low + high) / 2) & ((low + high) / 2 < high) & (count < _MOST_HALVINGS)

    def halve(carry: Any) -> Any:
        low, high, count = carry
        middle = (low + high) / 2
        return *choose(differs(middle), (low, middle), (middle, high)), count + 1

    return repeat_while(is_wide, halve, lax.stop_gradient((start, end, jnp.zeros(()))))[:2]
