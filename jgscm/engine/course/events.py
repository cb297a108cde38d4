"""Queues events and carries them out, by SBML's rules."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.model.events import NO_PRIORITY
from jgscm.numerics.control import repeat_while, when
from jgscm.structure.timing import Timing

Array = jax.Array

MOST_WAITING = 32
"""How many firings of one delayed event may wait at a time."""
_LONGEST_CASCADE = 10_000


class Agenda(NamedTuple):
    """Truth values are held as 0 and 1, so that it can be differentiated.

    Attributes:
        triggered: Each trigger's last value.
        due, held: For each place in the queue: when each event is due, or infinity, and the values that it will assign.
        fired: How many events have been carried out.
        jammed: Whether the queue overflowed, a delay was negative, or events set each other off without end.
    """

    triggered: Array
    due: Array
    held: Array
    fired: Array
    jammed: Array

    @property
    def next_due(self) -> Array:
        return jnp.min(self.due)


def begun(timing: Timing | None, x: Array, given: Any) -> tuple[Array, Agenda | None]:
    """The state after the events at t = 0, and the agenda if there are any events."""
    if not timing or not (events := timing.events).count:
        return x, None
    places, zero = MOST_WAITING if timing.is_delayed else min(events.count, 4), jnp.zeros(())
    triggered = jnp.asarray(1.0 - np.array(events.at_start))
    queue = jnp.full((places, events.count), jnp.inf), jnp.zeros((places, len(events.targets)))
    return settle(timing, x, zero, Agenda(triggered, *queue, zero, zero), given)


def settle(timing: Timing, x: Array, time: Array, agenda: Agenda, given: Any) -> tuple[Array, Agenda]:
    """Queues the events whose trigger has turned true, and carries out all that are due, one at a time."""
    layout = timing.events
    events = lax.iota(float, layout.count)
    places = lax.iota(float, len(agenda.due))[:, None]
    owns = np.array(layout.owners, float)[:, None] == events[None, :]
    from_trigger = np.array(layout.values_from_trigger)[list(layout.owners)]

    def noticed(x: Array, agenda: Agenda) -> Agenda:
        formulas = timing.formulas(x, time, given)
        triggered, was = formulas[layout.triggers] > 0, agenda.triggered > 0
        rising = triggered & ~was

        def queued(agenda: Agenda) -> Agenda:
            due = jnp.where((triggered | np.array(layout.persistent))[None, :], agenda.due, jnp.inf)
            vacancy = jnp.min(jnp.where(due < jnp.inf, jnp.inf, places), axis=0)
            taken, delays = (places == vacancy[None, :]) & rising[None, :], formulas[layout.delays]
            filled = jnp.any(taken[:, None, :] & owns[None, :, :], axis=2)
            return agenda._replace(
                triggered=jnp.where(triggered, 1.0, 0.0),
                due=jnp.where(taken, (time + delays)[None, :], due),
                held=jnp.where(filled, formulas[layout.values][None, :], agenda.held),
                jammed=jnp.where(jnp.any(rising & ~((vacancy < jnp.inf) & (delays >= 0))), 1.0, agenda.jammed),
            )

        return when(jnp.any(triggered ^ was), queued, agenda)

    def carry_out(carry: tuple[Array, Agenda]) -> tuple[Array, Agenda]:
        x, waiting = carry
        formulas = timing.formulas(x, time, given)
        rank = jnp.where(jnp.any(waiting.due <= time, axis=0), formulas[layout.priorities], -jnp.inf)
        # Equal priorities take turns in an order that looks random, as SBML requires.
        lot = jnp.where(rank > NO_PRIORITY, jnp.sin(1e4 * jnp.sin((waiting.fired + 1) * jnp.sqrt(events + 2))), 0.0)
        lot = jnp.where(rank == jnp.max(rank), lot, -jnp.inf)
        event = events == jnp.min(jnp.where(lot == jnp.max(lot), events, jnp.inf))
        due = jnp.min(jnp.where(event[None, :], waiting.due, jnp.inf), axis=1)[:, None]
        place = places == jnp.min(jnp.where(due == jnp.min(due), places, jnp.inf))
        values = jnp.where(from_trigger, jnp.sum(jnp.where(place, waiting.held, 0.0), axis=0), formulas[layout.values])
        new = _assigned(timing, x, formulas[layout.volumes], jnp.any(owns & event[None, :], axis=1), values)
        if timing.has_volumes:  # amounts stay as they are when a volume jumps
            new = new * (formulas[layout.volumes] / timing.formulas(new, time, given)[layout.volumes])
        fired = waiting.fired + 1
        jammed = jnp.where(fired > agenda.fired + _LONGEST_CASCADE, 1.0, waiting.jammed)
        done = waiting._replace(due=jnp.where(place & event[None, :], jnp.inf, waiting.due), fired=fired, jammed=jammed)
        return new, noticed(new, done)

    def is_due(carry: tuple[Array, Agenda]) -> Array:
        return (carry[1].next_due <= time) & (carry[1].jammed == 0)

    return repeat_while(is_due, carry_out, (x, noticed(x, agenda)))


def _assigned(timing: Timing, x: Array, volumes: Array, active: Array, values: Array) -> Array:
    layout = timing.events
    sets = (lax.iota(float, len(x))[:, None] == np.array(layout.targets, float)[None, :]) & active[None, :]
    divisors = jnp.where(np.array(layout.is_amount)[None, :], volumes[:, None], 1.0)
    return jnp.where(jnp.any(sets, axis=1), jnp.sum(jnp.where(sets, values[None, :] / divisors, 0.0), axis=1), x)
