"""Events: sudden changes of an ODE's variables."""

import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from jgscm.model.function import Function, real_array
from jgscm.model.names import Draw, checked_names, listing, unknown_name

Formula = Callable[[Any], Any] | float
NO_PRIORITY = -1e300


class Occurrence(NamedTuple):
    """An event's formulas, evaluated for one draw at one time."""

    trigger: jax.Array
    delay: jax.Array
    priority: jax.Array
    values: dict[str, jax.Array]


class Event(eqx.Module):
    """Sets variables whenever `trigger` turns from false to true. A variable that is intervened on stays at its dose.

    Args:
        trigger: A condition on one draw, such as `lambda v: v.t >= 50`.
        assignments: The new value of each variable, as a number or a function of the draw. All are set at once.
        delay: The time from the trigger to the assignments.
        priority: Of events that are due together, the highest goes first. Equal ones go in a fixed order that looks
            random, and those without a priority go last, in the order of declaration.
        at_start: Whether a trigger that is true at t = 0 fires.
        persistent: If false, the event is called off when its trigger turns false before its turn.
        values_from_trigger: Whether the new values are computed when the trigger fires, or when they are assigned.
        amounts: The variables whose new value is an amount, to be divided by the ODE's `volumes`.

    Example:
        >>> dose = Event(lambda v: v.t >= 10, {"drug": lambda v: v.drug + 1})
    """

    trigger: Function
    assignments: dict[str, Function]
    delay: Function | None
    priority: Function | None
    at_start: bool = eqx.field(static=True)
    persistent: bool = eqx.field(static=True)
    values_from_trigger: bool = eqx.field(static=True)
    amounts: frozenset[str] = eqx.field(static=True)

    def __init__(
        self,
        trigger: Callable[[Any], Any],
        assignments: Mapping[str, Formula],
        *,
        delay: Formula | None = None,
        priority: Formula | None = None,
        at_start: bool = True,
        persistent: bool = True,
        values_from_trigger: bool = True,
        amounts: Iterable[str] = (),
    ) -> None:
        if isinstance(delay, int | float) and not delay >= 0:
            raise ValueError(f"An event's delay must be at least 0, but is {delay}.")
        self.trigger = Function(trigger, "An event's trigger")
        self.assignments = {name: _function(new, f"The new value of {name!r}") for name, new in assignments.items()}
        self.delay = None if delay is None else _function(delay, "An event's delay")
        self.priority = None if priority is None else _function(priority, "An event's priority")
        self.at_start, self.persistent, self.values_from_trigger = at_start, persistent, values_from_trigger
        self.amounts = frozenset(amounts)

    def __repr__(self) -> str:
        return f"Event(sets {listing(self.assignments)}{', after a delay' * (self.delay is not None)})"

    def evaluate(self, draw: Draw, name: str, targets: Mapping[str, tuple[int, ...]]) -> Occurrence:
        """`targets` holds the shape of each variable that is free to change."""

        def number(function: Function | None, part: str, default: float, shape: tuple[int, ...] = ()) -> jax.Array:
            role = f"The {part} of event {name!r}"
            value = default if function is None else function.evaluate(draw, role)
            if part == "trigger" and jnp.result_type(value) != jnp.bool_:
                raise ValueError(f"{role} must be a condition, such as `v.t >= 5`, but is a number.")
            array = real_array(jnp.where(value, 1.0, 0.0) if part == "trigger" else value, role)
            if array.shape not in (shape, ()):
                raise ValueError(f"{role} must have shape {shape}, but has shape {array.shape}.")
            return jnp.broadcast_to(array, shape)

        changed = {key: new for key, new in self.assignments.items() if key in targets}
        return Occurrence(
            number(self.trigger, "trigger", 0.0),
            number(self.delay, "delay", 0.0),
            number(self.priority, "priority", NO_PRIORITY),
            {key: number(new, f"value for {key!r}", 0.0, targets[key]) for key, new in changed.items()},
        )


def checked_events(events: Mapping[str, Event], states: Collection[str]) -> Mapping[str, Event]:
    if not isinstance(events, Mapping):
        raise TypeError("`events` must map names to events, as in {'dose': jgscm.Event(...)}.")
    for name in checked_names(events, "events"):
        if not isinstance(events[name], Event):
            raise TypeError(f"Event {name!r} must be a jgscm.Event(trigger, assignments), but is {events[name]!r}.")
        for stranger in sorted(events[name].assignments.keys() - set(states)):
            raise ValueError(unknown_name(f"Event {name!r} sets", stranger, "variables in `initial`", states))
    return events


class _Constant(eqx.Module):
    value: float = eqx.field(static=True)

    def __call__(self, draw: Draw) -> float:
        return self.value


def _function(formula: Formula, role: str) -> Function:
    return Function(_Constant(float(formula)) if isinstance(formula, numbers.Real) else formula, role)  # pyright: ignore
