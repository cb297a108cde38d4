"""What an ODE's events and explicit time require: their formulas, and the switches at which a step must stop."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.numerics.expressions import COMPARISONS, Node, ancestors
from jgscm.numerics.program import Program
from jgscm.structure.feeding import Readers
from jgscm.structure.system import System

_STAIRS = ("floor", "ceil", "rem")
_WAVES = ("sin", "cos", "tan")


def jumps_in(nodes: list[Node]) -> list[Node]:
    """The parts of these expressions that can jump."""
    return [node for node in ancestors(nodes) if node.support and node.op in (*COMPARISONS, *_STAIRS, "sign")]


class Timing:
    """A switch is a whole number that changes where a formula jumps, bends sharply or turns.

    It is the sign or the floor of a continuous gauge.

    Attributes:
        on_clock: Which switches depend on the time alone.
        is_wave: Which switches only count the quarters of a wave, so that no formula jumps there.
        repeats: Which switches may change for ever as time passes, and `counts_cycles` which of these always do.
        sources: For each unknown, a bit for each unknown that decides when and how events change it.
        stride: The share of the time so far that one step may take. A table of times shows no switches.
        jumps: Whether there are events, or rates that jump as time passes.
        readers: Which switches read which unknowns.
        is_schedule: Which unknowns only say when something is next due.
        pulsed: Which values may switch on and off for ever.
    """

    def __init__(self, system: System) -> None:
        self._system = system
        parts, graph, layout = system.expressions, system.expressions.graph, system.events
        self.events, clock = layout, parts.clock.support
        triggers, delays = parts.events[layout.triggers], parts.events[layout.delays]
        self.in_rates = any(node.support & clock for node in parts.equations)
        self.in_values = any(node.support & clock for node in parts.values)
        self.jumps = bool(triggers) or any(node.support & clock for node in jumps_in(parts.equations))
        hides_time = any(node.op == "opaque" and node.support & clock for node in ancestors(parts.equations))
        self.stride = 0.004 if hides_time else 0.3
        self.is_delayed = any(node is not graph.zero for node in delays)
        self.has_volumes = any(node.support for node in parts.events[layout.volumes])

        timed = [n for n in ancestors([*parts.equations, *parts.values, *triggers]) if n.support & clock]
        timed = [n for n in timed if n.support == clock or n.op in (*COMPARISONS, *_STAIRS)]
        found = {switch: node for node in timed + jumps_in(triggers) if not node.opaque and (switch := switch_of(node))}
        switches = [switch for switch in found if switch.support] or [graph.zero]
        gauges = [switch.args[0] if switch.args else switch for switch in switches]
        # A trigger that the graph cannot see into is its own switch.
        self._hidden = [event for event, trigger in enumerate(triggers) if trigger.opaque]
        padding = [False] * len(self._hidden)
        cycles = [[n for n in ancestors([s]) if n.support & clock and n.op in _STAIRS + _WAVES] for s in switches]
        self.on_clock = np.array([switch.support == clock for switch in switches] + padding)
        self.is_wave = np.array([found.get(switch, switch).op in _WAVES for switch in switches] + padding)
        self.repeats = np.array([*map(bool, cycles), *padding])
        self.counts_cycles = np.array([own == [s] for s, own in zip(switches, cycles, strict=True)] + padding)
        states = [switch.support & ~clock for switch in switches] + [triggers[i].support & ~clock for i in self._hidden]
        self.readers = Readers(len(parts.unknowns), states)
        read = [*parts.equations, *(s for s in switches if not s.support & clock), *(triggers[i] for i in self._hidden)]
        new = list(zip(parts.events[layout.values], layout.targets, strict=True))
        self.is_schedule = np.array(
            [
                rate is graph.zero and not any(n.support >> i & 1 for n in [*read, *(v for v, to in new if to != i)])
                for i, rate in enumerate(parts.equations)
            ]
        )
        self.pulsed = np.array([_is_pulsed(node, clock) for node in parts.values], bool)

        inputs = [parts.unknowns, [parts.clock], parts.row]
        self._switches = Program(inputs, [switches])
        self._gauges = Program(inputs, [gauges + [graph.zero] * len(padding)])
        self._formulas = None if any(node.opaque for node in parts.events) else Program(inputs, [parts.events])

        self.sources = [volume.support for volume in parts.events[layout.volumes]] or [0] * len(parts.unknowns)
        for value, owner, target in zip(parts.events[layout.values], layout.owners, layout.targets, strict=True):
            self.sources[target] |= value.support | triggers[owner].support | delays[owner].support

    @classmethod
    def of(cls, system: System) -> "Timing | None":
        """None for a system that has no events and never reads the time."""
        parts = system.expressions
        reads_time = any(node.support & parts.clock.support for node in (*parts.equations, *parts.values))
        return cls(system) if reads_time or parts.events else None

    def switches(self, x: jax.Array, time: jax.Array, given: Any) -> jax.Array:
        found = self._switches(x, time[None], self._own(given.row))[0]
        if self._hidden:
            found = jnp.concatenate([found, self.formulas(x, time, given)[np.array(self._hidden)]])
        return jnp.where(jnp.isnan(found), 0.5, found)

    def gauges(self, x: jax.Array, time: jax.Array, given: Any) -> jax.Array:
        return self._gauges(x, time[None], self._own(given.row))[0]

    def formulas(self, x: jax.Array, time: jax.Array, given: Any) -> jax.Array:
        """The events' formulas, at the slices that `events` names."""
        if self._formulas is None:
            return self._system.event_formulas(x, given.row, given.shared, time)
        return self._formulas(x, time[None], self._own(given.row))[0]

    def _own(self, row: jax.Array) -> jax.Array:
        return row[: self._switches.sizes[2]]


def switch_of(node: Node) -> Node | None:
    if node.op in (*COMPARISONS, "sub", "max", "min"):
        return (node.args[0] - node.args[1]).apply("sign")
    if node.op in ("add", "log"):  # its zero may be the centre of a pulse
        return node.apply("sign")
    if node.op == "rem":
        return (node.args[0] / node.args[1]).apply("floor")
    if node.op in _WAVES:
        return (node.args[0] * (2 / math.pi)).apply("floor")
    return node if node.op in (*_STAIRS, "sign") else None


def _is_pulsed(value: Node, clock: int) -> bool:
    tests = [node for node in ancestors([value]) if node.op in COMPARISONS] if value.support & clock else []
    return any(node.support & clock and node.op in _STAIRS + _WAVES for node in ancestors(tests))
