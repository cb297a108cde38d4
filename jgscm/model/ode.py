"""Ordinary differential equations with random parameters and initial values (Blom and Mooij, section 3.1)."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.extend.core import set_current_trace, take_current_trace

from jgscm.model.base import Arrays, Model, Signature, declare, initial_name, push_name, switch_names
from jgscm.model.domain import Domain, checked_domains, interval, real
from jgscm.model.events import Event, Occurrence, checked_events
from jgscm.model.function import Function, real_array
from jgscm.model.names import Draw, checked_names, listed, listing, unknown_name
from jgscm.model.reactions import Reaction, activity_name, checked_reactions, inhibition_name, resolved
from jgscm.model.values import Assignments, Shape, Unchecked, is_random, split_joint_laws

_DEEPEST = 24


class _TooDeep(BaseException):
    """Unwinds a chain of formulas that read one another, before it reaches Python's recursion limit."""


class Equations(NamedTuple):
    rates: Function
    rules: dict[str, Function]
    initial: dict[str, Function]
    removed: dict[str, None]
    """The reactions that are switched off, as keys, so that they are static."""
    events: tuple[Event, ...]
    volumes: dict[str, Function]


class ODE(Model):
    """The system dx/dt = rates(v), whose equilibrium is the limit of the trajectory from its initial values.

    An intervention holds a variable at its dose from t = 0, in place of its rate or rule. A function reads whether
    `S` is held as `v["do(S)"]`, which it needs if it repeats the rate of `S`, as dilution by a growing volume does.

    Args:
        rates: A function of one draw that returns the rate of change of each variable in `initial`, by name.
        initial: Each variable's initial value. That of `S` is the exogenous variable `"S(0)"`. A function computes it
            from exogenous and other initial values, as they are without intervention, unless `"S(0)"` is set.
        exogenous: Numbers, arrays or numpyro distributions by name. A tuple of names takes a joint law.
        domain: The domain of all variables, or domains by name.
        rules: Further variables, each a function of the draw at every time. They follow those of `initial`.
        labels: Display names by id. A unique display name works wherever its id does.
        structural: Exogenous values that are neither rates nor amounts, such as volumes. `vary` leaves them alone.
        reactions: The reactions that make up `rates`, which must multiply that of `R` by `v["activity(R)"]`.
            `reaction_network` and the SBML reader fill this in.
        time: The name under which the functions read the time, such as `"t"`.
        events: Each `Event` by name.
        volumes: For variables that are concentrations, the volume as a function of the draw. An event that changes
            the volume keeps the amount.

    Example:
        >>> ODE(lambda v: {"x": v.k - v.x}, initial={"x": 0.0}, exogenous={"k": 2.0})
        ODE(variables: x; exogenous: k, x(0))
    """

    time: str | None = eqx.field(static=True)
    _reactions: tuple[Reaction, ...] = eqx.field(static=True)
    _event_names: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        rates: Callable[[Any], Mapping[str, Any]],
        initial: Assignments,
        exogenous: Assignments | None = None,
        domain: Domain | Mapping[str, Domain] = real,
        *,
        rules: Mapping[str, Callable[[Any], Any]] | None = None,
        labels: Mapping[str, str] | None = None,
        structural: Iterable[str] = (),
        reactions: Iterable[Reaction] = (),
        time: str | None = None,
        events: Mapping[str, Event] | None = None,
        volumes: Mapping[str, Callable[[Any], Any]] | None = None,
    ) -> None:
        pairs, rules = split_joint_laws(initial), rules or {}
        names = checked_names([*(name for name, _ in pairs), *rules], "variables")
        if not names:
            raise ValueError("An ODE needs at least one variable in `initial`.")
        domains = checked_domains(names, domain)
        formulas = {name: value for name, value in pairs if callable(value) and not is_random(value)}
        given = {
            tuple(map(initial_name, key)) if isinstance(key, tuple) else initial_name(key): value
            for key, value in initial.items()
            if key not in formulas
        }
        parameters, parameter_values = declare({} if exogenous is None else exogenous, {})
        starts, start_values = declare(given, {initial_name(name): domains[name] for name in names})
        start_domains, moving = dict(starts), [name for name, _ in pairs]
        events, volumes = checked_events(events or {}, moving), volumes or {}
        for stranger in sorted(volumes.keys() - set(moving)):
            raise ValueError(unknown_name("`volumes` names", stranger, "variables in `initial`", moving))
        if time is not None:
            checked_names([time, *names, *dict(parameters)], "variables, exogenous variables and the time")
        self.time, self._event_names = time, tuple(events)
        self.functions = Equations(
            Function(rates, "`rates`"),
            {name: Function(rule, f"The rule for {name!r}") for name, rule in rules.items()},
            {name: Function(formula, f"The initial value of {name!r}") for name, formula in formulas.items()},
            {},
            tuple(events.values()),
            {name: Function(volume, f"The volume of {name!r}") for name, volume in volumes.items()},
        )
        self._reactions = checked_reactions(reactions, names)
        self.signature = Signature(
            tuple((name, start_domains.get(initial_name(name), domains[name])) for name in names),
            parameters + starts + tuple((initial_name(name), domains[name]) for name in formulas),
            tuple((labels or {}).items()),
            frozenset(listed(structural)),
        )
        self._exogenous = parameter_values + start_values + (None,) * len(formulas)
        self._doses = {}

    @property
    def states(self) -> tuple[str, ...]:
        """The variables that follow a rate: those with no rule and no intervention."""
        return tuple(name for name in self.variables if name not in self.functions.rules and name not in self._doses)

    @property
    def reactions(self) -> Mapping[str, Reaction]:
        """The reactions by id, if the model is a network."""
        return {reaction.id: reaction for reaction in self._reactions}

    @property
    def events(self) -> Mapping[str, Event]:
        """The events by name, without those that set only variables that are intervened on."""
        named = zip(self._event_names, self.functions.events, strict=True)
        return {name: event for name, event in named if event.assignments.keys() - self._doses.keys()}

    def push(self, values: Assignments | None = None, /, **named: Any) -> Self:
        """The model with the given variables set at t = 0 and then let go (Remark 1).

        The value for `S` is the exogenous variable `"push(S)"`. It replaces a dose, and moves no other initial value.
        """
        domains = {name: domain for name, domain in self.signature.variables if name not in self.functions.rules}
        given = split_joint_laws({} if values is None else values) + list(named.items())
        pushed = self._checked(given, domains, "Cannot push", "variables that follow a rate", "Hold it with .do().")
        released = self._replace("_doses", {name: dose for name, dose in self._doses.items() if name not in pushed})
        starts = {push_name(name): Unchecked(value) for name, value in pushed.items()}
        return released._extended({push_name(name): domains[name] for name in pushed}, starts)

    def do_where(self, switches: Mapping[str, tuple[Any, Any]]) -> Self:
        """The model with each variable held at a dose in those draws whose switch is 1, and free where it is 0.

        The switch and the dose of `S` are the exogenous variables `"held(S)"` and `"dose(S)"`, so one compilation
        serves every target among them. `v["do(S)"]` is then an array.
        """
        return self._with_switches(switches)

    def inhibit(self, reaction: str, fraction: Any = 1.0) -> Self:
        """The network with a reaction slowed by `fraction`, from 0 to 1: a number, an array or a distribution.

        The fraction for `R` is the exogenous variable `"inhibit(R)"`. It replaces an earlier one.
        """
        name = inhibition_name(resolved(self._network("inhibit"), reaction))
        return self._extended({name: interval(0, 1)}, {name: fraction})

    def knock_out(self, *species: str) -> Self:
        """The network without these species: they are zero, and no reaction makes or uses them.

        Under `do(X=0)` the reactions that make X would still run, and drain their reactants into it.
        """
        reactions, domains = self._network("knock_out").values(), self.signature.variable_domains
        gone = {self.signature.resolve(name, domains, "Cannot knock out", "variables"): 0.0 for name in species}
        removed = self.functions.removed | {r.id: None for r in reactions if not r.species.isdisjoint(gone)}
        return self.with_functions(self.functions._replace(removed=removed)).do(gone)

    def _network(self, verb: str) -> Mapping[str, Reaction]:
        if not self._reactions:
            raise ValueError(
                f"`{verb}` needs reactions, and this ODE has only rates. "
                "Build it with jgscm.reaction_network, jgscm.read_sbml or jgscm.read_antimony."
            )
        return self.reactions

    def initial_state(self, exogenous: Arrays) -> dict[str, jax.Array]:
        """The value of each state at t = 0, for one draw."""
        draw = self._initial_draw(exogenous)
        free = {name: exogenous[push] if (push := push_name(name)) in exogenous else draw[name] for name in self.states}
        return {name: _unless_held(name, exogenous, value) for name, value in free.items()}

    def values(self, known: Arrays, exogenous: Arrays, time: Any = 0.0) -> dict[str, jax.Array]:
        """Every variable's value for one draw. `known` holds the states and the doses."""
        draw = self._draw(known, exogenous, time)
        return {name: draw[name] for name in self.variables}

    def rates(self, known: Arrays, exogenous: Arrays, time: Any = 0.0) -> dict[str, jax.Array]:
        """The rate of change of each state for one draw. `known` holds the states and the doses."""
        rates, domains = self._all_rates(self._draw(known, exogenous, time)), self.signature.variable_domains
        rates = {name: shaped(rates[name], domains[name].shape, f"The rate of {name!r}") for name in self.states}
        return {name: _unless_held(name, exogenous, rate, 0.0) for name, rate in rates.items()}

    def _all_rates(self, draw: Draw) -> Mapping[str, Any]:
        """What the user's function returns, for variables that are held too."""
        rates = self.functions.rates.evaluate(draw, "`rates`")
        if not isinstance(rates, Mapping):
            raise ValueError(f"`rates` must return a dict from variable names to rates, not a {type(rates).__name__}.")
        moving = dict.fromkeys(name for name in self.variables if name not in self.functions.rules)
        for stranger in (name for name in rates if name not in moving):
            raise ValueError(unknown_name("`rates` returns a rate for", stranger, "variables in `initial`", moving))
        if missing := [name for name in moving if name not in rates]:
            raise ValueError(f"`rates` returns no rate for {listing(missing)}. Return 0 for a variable that stays put.")
        return rates

    def occurrences(self, known: Arrays, exogenous: Arrays, time: Any) -> tuple[list[Occurrence], list[jax.Array]]:
        """The formulas of each of `events`, and the volume of each state, for one draw."""
        draw, volumes = self._draw(known, exogenous, time), self.functions.volumes
        shapes = {name: self.signature.variable_domains[name].shape for name in self.states}

        def volume(name: str) -> jax.Array:
            role = f"The volume of {name!r}"
            size = shaped(volumes[name].evaluate(draw, role) if name in volumes else 1.0, shapes[name], role)
            return _unless_held(name, exogenous, size, 1.0)

        def occurrence(name: str, event: Event) -> Occurrence:
            found = event.evaluate(draw, name, shapes)
            return found._replace(values={key: _unless_held(key, exogenous, new) for key, new in found.values.items()})

        return [occurrence(*named) for named in self.events.items()], list(map(volume, shapes))

    def expressions(self, values: Arrays, exogenous: Arrays) -> list[Any]:
        free = self._replace("_doses", {})
        state = free.initial_state(exogenous)
        return [free.rates(state, exogenous), free.values(state, exogenous)]

    def _draw(self, known: Arrays, exogenous: Arrays, time: Any) -> Draw:
        at_start = self._initial_draw(exogenous)
        slowed = {r.id: 1 - exogenous[name] for r in self._reactions if (name := inhibition_name(r.id)) in exogenous}
        slowed |= dict.fromkeys(self.functions.removed, 0.0)
        return self._lazy_draw(
            dict(known), self.functions.rules, at_start.__getitem__, self._doses, slowed, time, exogenous
        )

    def _initial_draw(self, exogenous: Arrays) -> Draw:
        formulas = self.functions.initial
        starting = {initial_name(name): name for name in formulas}
        known = {name: exogenous[start] for name in self.variables if (start := initial_name(name)) in exogenous}
        draw = self._lazy_draw(
            known,
            self.functions.rules | formulas,
            lambda name: exogenous[name] if name in exogenous else draw[starting[name]],
        )
        return draw

    def _lazy_draw(
        self,
        known: dict,
        formulas: Mapping[str, Function],
        exogenous: Callable[[str], Any],
        held: Collection[str] = (),
        slowed: Arrays | None = None,
        time: Any = 0.0,
        switches: Arrays | None = None,
    ) -> Draw:
        signature, switches = self.signature, switches or {}
        ambient: dict[Any, Any] = {activity_name(r.id): (slowed or {}).get(r.id, 1.0) for r in self._reactions}
        if self.time is not None:
            ambient[self.time] = jnp.asarray(time, float)
        pending: list[str] = []
        depth = 0

        def evaluate_last() -> None:
            nonlocal depth
            name = pending[-1]
            role = f"The formula for {name!r}"
            depth += 1
            try:
                # A formula first read inside a user's lax.cond must not be cached as a value of that branch.
                with take_home():
                    value = formulas[name].evaluate(draw, role)
                    value = shaped(value, signature.variable_domains[name].shape, role)
                    known[name] = _unless_held(name, switches, value)
            finally:
                depth -= 1
            pending.pop()

        def variable(name: str) -> Any:
            if name in known:
                return known[name]
            if name in pending:
                cycle = " -> ".join([*pending[pending.index(name) :], name])
                raise ValueError(f"Rules and initial values form a cycle: {cycle}. Give one of them a number.")
            pending.append(name)
            if depth == _DEEPEST:
                raise _TooDeep
            if depth:
                evaluate_last()
            # The outermost read resumes an unwound chain from its deepest formula.
            while pending and not depth:
                with contextlib.suppress(_TooDeep):
                    evaluate_last()
            return known[name]

        def read(name: str) -> Any:
            if name in ambient:
                return ambient[name]
            asked = signature.held_names.get(name)
            if asked is None:
                return signature.read(name, variable, exogenous)
            return asked in held or ((switch := switch_names(asked)[0]) in switches and switches[switch] > 0)

        with take_current_trace() as home:
            take_home = functools.partial(set_current_trace, home)
        draw = Draw(read)
        return draw


def _unless_held(name: str, exogenous: Arrays, free: jax.Array, held: Any = None) -> jax.Array:
    """`free`, or in a draw that holds the variable `held`, which is its dose by default."""
    switch, dose = switch_names(name)
    if switch not in exogenous:
        return free
    return jnp.where(exogenous[switch] > 0, exogenous[dose] if held is None else held, free)


def shaped(value: Any, shape: Shape, role: str) -> jax.Array:
    array = real_array(value, role)
    if array.shape not in (shape, ()):
        raise ValueError(
            f"{role} has shape {array.shape}, but the variable has shape {shape}. A value given to ODE(...) declares "
            "a shape; pass a batch of values through solve(model, {name: values}) or .with_exogenous()."
        )
    return array if array.shape == shape else jnp.broadcast_to(array, shape)
