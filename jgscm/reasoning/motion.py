"""An ODE's rates, rules and initial values as expressions, and what is left of them under a target."""

import functools
import graphlib
from collections.abc import Callable, Iterable
from typing import Any

from jgscm.model.activation import ActivationSet, Target, unless
from jgscm.model.base import Arrays
from jgscm.model.names import Draw
from jgscm.model.ode import ODE, shaped
from jgscm.numerics.expressions import Node, substituted
from jgscm.reasoning.symbols import Symbols, remembered, support


def is_autonomous(ode: ODE) -> bool:
    return ode.time is None and not ode.functions.events


def checked_ode(model: Any, verb: str) -> ODE:
    """The autonomous ODE that a model is or was derived from."""
    ode = getattr(model, "ode", model)
    if not isinstance(ode, ODE):
        raise TypeError(f"`{verb}` takes an ODE or a model derived from one, but got {model!r}.")
    if not is_autonomous(ode):
        raise ValueError(f"`{verb}` needs rates that depend on the state alone, but this ODE reads time or has events.")
    return ode


def right_sides(ode: ODE, variables: Arrays, exogenous: Arrays, note: Callable[[str], Any] = id) -> dict[str, Any]:
    """Each variable's rate or rule at the given values of all variables, held or not. `note` hears each name read."""
    whole = ode._draw(variables, exogenous, 0.0)
    draw = Draw(lambda name: (note(name), whole[name])[1])
    sides = dict(ode._all_rates(draw))
    sides |= {name: rule.evaluate(draw, f"The rule for {name!r}") for name, rule in ode.functions.rules.items()}
    return {name: shaped(sides[name], ode.shape(name), f"The rate or rule of {name!r}") for name in ode.variables}


class Motion:
    """
    Attributes:
        sides: The rate or the rule of each element of each variable.
        ruled: The bits of the variables that have a rule.
        valid: The targets under which the functions compute what they did here, since they may ask what is held.
    """

    def __init__(self, ode: ODE, symbols: Symbols) -> None:
        self.symbols, self.ruled, read = symbols, symbols.mask(ode.functions.rules), set()

        def everything(current: ODE, variables: Arrays, exogenous: Arrays) -> dict[Any, Any]:
            sides = right_sides(current, variables, exogenous, read.add)
            initial = current._replace("_doses", {}).initial_state(exogenous)
            return sides | {(name,): value for name, value in initial.items()}

        traced = symbols.trace(ode, everything)
        self.sides, self.initial = {}, {}
        for name in ode.variables:
            self.sides.update(zip(symbols.nodes[name], traced[name], strict=True))
            self.initial.update(zip(symbols.nodes[name], traced.get((name,), ()), strict=False))
        asked = {ode.signature.held_names[name] for name in read & ode.signature.held_names.keys()}
        self.valid = targets(held=asked & ode.interventions.keys(), free=asked - ode.interventions.keys())
        self.flows: dict[Target, Flow] = {}


class Flow:
    """The dynamics under one target.

    Attributes:
        rates: The rate of each element that moves, with the rules put in.
        resting: The elements that are not held, but whose rate is zero.
        moving: The bits of those in `rates`.
        memo: What has been worked out from it.
    """

    def __init__(self, motion: Motion, target: Target) -> None:
        self.motion, self.symbols, self.target, self.memo = motion, motion.symbols, target, {}
        free = self.symbols.variables & ~self.symbols.mask(target)
        self._ruled, self.rules, self._through = free & motion.ruled, {}, {}
        reads = {
            x: self.symbols.within(motion.sides[x].support & self._ruled) for x in self.symbols.within(self._ruled)
        }
        for x in graphlib.TopologicalSorter(reads).static_order():
            self.rules[x] = substituted([motion.sides[x]], self.rules)[0]
            self._through[x] = x.support | self.rules_read([motion.sides[x]])
        states = self.symbols.within(free & ~motion.ruled)
        rates = dict(zip(states, substituted([motion.sides[x] for x in states], self.rules), strict=True))
        self.rates = {x: rate for x, rate in rates.items() if rate is not self.symbols.graph.zero}
        self.resting = [x for x in states if x not in self.rates]
        self.moving = support(self.rates)

    def rules_read(self, nodes: Iterable[Node]) -> int:
        """The bits of the free variables with rules that the nodes read, directly or not."""
        read = self.symbols.within(support(nodes) & self._ruled)
        return functools.reduce(int.__or__, (self._through[x] for x in read), 0)

    def at_start(self, node: Node) -> Node:
        """An expression without rules at t = 0."""
        return substituted(
            [node], {x: self.motion.initial[x] for x in self.symbols.within(node.support & self.moving)}
        )[0]


def targets(held: Iterable[str], free: Iterable[str]) -> ActivationSet:
    """Those that contain all of `held` and none of `free`."""
    return functools.reduce(ActivationSet.__and__, (~unless(name) for name in sorted(held)), unless(*free))


def flow_of(ode: ODE, target: Iterable[str] | None = None) -> Flow:
    """The flow under a target, by default the model's own. The functions are traced again only if they ask for it."""
    target = frozenset(ode.interventions if target is None else target)
    library = remembered(ode, "motion", lambda: _Library(ode))
    motion = library.motion(ode, target)
    if target not in motion.flows:
        motion.flows[target] = Flow(motion, target)
    return motion.flows[target]


class _Library:
    def __init__(self, ode: ODE) -> None:
        self.symbols, self._motions = Symbols(ode), []
        self.motion(ode, frozenset())

    def motion(self, ode: ODE, target: Target) -> Motion:
        if not any(motion.valid.admits(target) for motion in self._motions):
            self._motions.append(Motion(ode._replace("_doses", dict.fromkeys(target)), self.symbols))
        return next(motion for motion in self._motions if motion.valid.admits(target))
