"""`derive`: from an ODE to the GSCM of its equilibria (Blom and Mooij, sections 3.2.2 and 3.3)."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.results import Solution
from jgscm.engine.status import Status
from jgscm.engine.verbs import solve
from jgscm.model.activation import ActivationSet, Target, always, unless
from jgscm.model.backed import Backed
from jgscm.model.base import Arrays
from jgscm.model.domain import Domain, nonnegative, real
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.inputs import as_model
from jgscm.model.names import Draw, checked_names, unknown_name
from jgscm.model.ode import ODE
from jgscm.model.scm import SCM
from jgscm.model.values import Assignments, is_traced
from jgscm.reasoning.constants import Law, laws_of, new_laws
from jgscm.reasoning.convergence import closed_forms, converges, signs_along
from jgscm.reasoning.declared import declared_relation
from jgscm.reasoning.motion import flow_of, is_autonomous, right_sides
from jgscm.reasoning.polynomials import NEGATIVE, ZERO, sign_of_domain, signs_of_inputs
from jgscm.reasoning.relations import Relation, Theory
from jgscm.reasoning.symbols import Symbols, remembered
from jgscm.reasoning.writing import Writer

LIMIT = "limit"
"""The name of Theorem 2's constraint."""

_MOST_SURVEYED = 30  # variables, up to which the laws of every single target are listed


def derive(ode: ODE, constants: Mapping[str, Callable[[Any], Any] | Constraint] | None = None) -> "Derived":
    """The GSCM whose solutions are the limits of the ODE, under every intervention.

    Its constraints are the equations of motion, the linear and log-linear constants of motion, and Theorem 2's
    constraint that the variables equal the limit of the trajectory, which is active unless convergence is proved.
    Where the ODE diverges or oscillates it has `NO_SOLUTION`. Nothing is worked out until it is asked for.

    Args:
        ode: Any ODE. One that reads time or has events gets Theorem 2's constraint alone.
        constants: Further conserved quantities by name, each a function of one draw. Wrap one in
            `Constraint(quantity, active)` if only some targets conserve it.

    Raises:
        ValueError: If the dynamics do not conserve one of `constants`.

    Example:
        >>> swap = ODE(lambda v: {"A": v.B - v.A, "B": v.A - v.B}, initial={"A": 3.0, "B": 1.0})
        >>> derive(swap).constraints["conserved A + B"].active
        unless('A', 'B')
    """
    if not isinstance(ode, ODE):
        raise TypeError(f"`derive` takes an ODE, but got {ode!r}. An SCM has .to_gscm().")
    if not isinstance(constants, Mapping | None):
        raise TypeError("`constants` must map names to functions, as in {'energy': lambda v: v.x**2 + v.p**2}.")
    named = {name: c if isinstance(c, Constraint) else Constraint(c) for name, c in (constants or {}).items()}
    for name in checked_names(named, "constants"):
        if name == LIMIT or name.startswith(("conserved ", "rest of ", "rule for ")):
            raise ValueError(f"`derive` gives names such as {name!r} to its own constraints. Choose another.")
        if not is_autonomous(ode):
            raise ValueError(f"The constant {name!r} cannot be checked: this ODE reads time or has events.")
        for stranger in sorted(named[name].active.names - set(ode.variables)):
            raise ValueError(
                unknown_name(f"The activation set of {name!r} names", stranger, "variables", ode.variables)
            )
        if (target := named[name].active.example(ode.variables)) is not None:
            declared_relation(ode, name, named[name], target)
    return Derived(ode, named)


class Derived(Backed):
    """What `derive` returns. `.constraints` lists the laws of this model's own target and of no intervention, and in
    a model of up to 30 variables those of every single target too, each with all the targets that keep it."""

    def __init__(self, ode: ODE, constants: dict[str, Constraint]) -> None:
        self._adopt(ode, ode.signature, constants)

    @property
    def ode(self) -> ODE:
        return self.source

    @property
    def algebraic(self) -> GSCM:
        """The listed constraints without Theorem 2's. Every limit satisfies them, but other points may too."""
        return self.gscm_of(self.theory())

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return {**self.algebraic.constraints, LIMIT: self.limit(self.variables)}

    def limit(self, names: Iterable[str]) -> Constraint:
        """Theorem 2's constraint on some of the variables, which must include the targets."""
        ode, names = self.ode, tuple(names)
        active = _Unproved(self, decided=frozenset(ode.variables).difference(names)) if is_autonomous(ode) else always
        return Constraint(_Limit(ode, names), active)

    def residuals(self, values: Arrays, exogenous: Arrays) -> dict[str, jax.Array]:
        draw = self._draw(values, exogenous)
        return {**self.algebraic.residuals(values, exogenous), LIMIT: _Limit(self.ode, self.variables)(draw)}

    def push(self, values: Assignments | None = None, /, **named: Any) -> "Derived":
        return Derived(self.ode.push(values, **named), self.functions[1])

    def inhibit(self, reaction: str, fraction: Any = 1.0) -> "Derived":
        return derive(self.ode.inhibit(reaction, fraction), self.functions[1])

    def knock_out(self, *species: str) -> "Derived":
        return derive(self.ode.knock_out(*species), self.functions[1])

    def replace(self, name: str, constraint: Any) -> GSCM:
        raise ValueError(
            f"Cannot replace {name!r}: the dynamics would no longer back this model. "
            "Change the ODE, or give the dynamics up with .algebraic.replace(...)."
        )

    def laws(self, targets: Iterable[Target] = ()) -> list[Law]:
        """The laws of no intervention, then those that each of `targets` adds."""
        ode = self.ode
        known = list(laws_of(flow_of(ode, ())))
        for target in targets:
            known += new_laws([law for law in known if law.active.admits(target)], laws_of(flow_of(ode, target)))
        return known

    def theory(self, targets: Iterable[Target] | None = None) -> Theory:
        """The algebraic constraints, complete for the given targets. Their activation sets ignore the doses."""
        ode, own = self.ode, frozenset(self._doses)
        if not is_autonomous(ode):
            return Theory(Symbols(ode), ())
        if targets is None:
            singles = [frozenset([name]) for name in ode.variables if len(ode.variables) <= _MOST_SURVEYED]
            targets = [*singles, own]
        targets, motion = list(targets), flow_of(ode).motion
        symbols, relations = motion.symbols, {}
        for name in ode.variables:
            nodes, active, shown = symbols.nodes[name], unless(name) & motion.valid, symbols.shown.get(name, name)
            if name in ode.functions.rules:
                sides = (nodes[0], motion.sides[nodes[0]]) if len(nodes) == 1 else None
                relation = Relation(f"rule for {shown}", tuple(motion.sides[x] - x for x in nodes), active, sides)
            else:
                relation = Relation(f"rest of {shown}", tuple(motion.sides[x] for x in nodes), active)
            if set(relation.residuals) - {symbols.graph.zero}:
                relations[relation.name] = relation
        writer = Writer(symbols)
        found = [law.relation(writer) for law in self.laws(targets)]
        for name, constant in self.functions[1].items():
            found += [
                declared_relation(ode, name, constant, t) for t in (frozenset(), *targets) if t in constant.active
            ]
        for relation in found:
            while (old := relations.get(relation.name)) and old.residuals != relation.residuals:
                relation = dataclasses.replace(relation, name=f"{relation.name}'")
            relations[relation.name] = (
                dataclasses.replace(old, active=old.active | relation.active) if old else relation
            )
        return Theory(symbols, tuple(relations.values()))

    def gscm_of(self, theory: Theory, signed: Iterable[str] = (), without: Iterable[str] = ()) -> GSCM:
        """A plain GSCM on the sets in which limits may lie. The `signed` variables cannot turn negative."""
        ode, signed = self.ode, set(signed)
        domains = {name: _of_limits(domain, name in signed) for name, domain in ode.signature.variables}
        domains = {name: domain for name, domain in domains.items() if name not in without}
        return theory.to_gscm(ode, domains, lambda name: _Rest(ode, name.split(" ", 2)[2]))

    def signs(self, target: Target) -> dict[str, int]:
        """The signs of the inputs. A dose that is not given yet is taken to be in its domain and not zero."""
        domains = self.signature.variable_domains
        return {name: sign_of_domain(domains[name]) & ~ZERO for name in target} | signs_of_inputs(self)

    def is_proved(self, target: Iterable[str] = ()) -> bool:
        """Whether the algebraic constraints are proved to give the limit, if `target` is held too."""
        ode, target = self.ode, frozenset(target).union(self._doses)
        if not is_autonomous(ode) or not converges(flow := flow_of(ode, target), self.signs(target)):
            return False
        if "closed" not in flow.memo:
            unknowns = flow.symbols.within(flow.symbols.variables & ~flow.symbols.mask(target))
            sides = flow.motion.sides
            equations = [*(sides[x] for x in flow.rates), *(sides[x] - x for x in flow.rules)]
            equations += [law.quantity - law.start for law in laws_of(flow) if law.is_linear]
            flow.memo["closed"] = len(closed_forms(flow.symbols, unknowns, equations)) == len(unknowns)
        return flow.memo["closed"]

    def solution(self, run: Callable[..., Solution], outputs: Iterable[str] | None) -> Solution:
        if (closed := self._closed_form()) is not None:
            found = run(closed, outputs=outputs)
            # A closed form breaks down where a coefficient happens to be zero.
            if not is_traced(found.status) and np.isin(found.status, [Status.SOLVED, Status.NO_SOLUTION]).all():
                return found
        limit = run(self.ode, outputs=outputs)
        status, values = _without_limits(limit.status, limit._values)
        return dataclasses.replace(limit, status=status, _values=values, stable=None)

    def _closed_form(self) -> GSCM | None:
        """The algebraic constraints, where they give the limit with no integration."""
        ode, target = self.ode, frozenset(self._doses)
        if jax.tree.leaves(ode.functions) or any(map(is_traced, jax.tree.leaves(self))) or not self.is_proved():
            return None
        flow, given = flow_of(ode), self.signs(target)

        def make() -> GSCM | None:
            symbols, sign, signed = flow.symbols, signs_along(flow, given), []
            for name, domain in ode.signature.variables:
                if name in target or name not in ode.functions.rules:
                    starts = [x if name in target else flow.motion.initial[x] for x in symbols.nodes[name]]
                    # Only the dynamics can tell whether a draw starts outside its domain.
                    is_cone = domain.lower in (0, -np.inf) and domain.upper == np.inf
                    if not is_cone or any(sign(start) & ~sign_of_domain(domain) for start in starts):
                        return None
                    signed += [] if any(sign(x) & NEGATIVE for x in symbols.nodes[name]) else [name]
            if symbols.graph.coarse:  # formulas forget that a constant came in single precision
                return None
            linear = tuple(r for r in self.theory([target]).active(target) if not r.guarded)
            return self.gscm_of(Theory(symbols, linear), signed)._replace("_exogenous", ())._replace("_doses", {})

        closed = remembered(ode, ("closed form", target, tuple(sorted(given.items()))), make)
        return closed and closed._replace("_exogenous", self._exogenous)._replace("_doses", self._doses)


def as_constraints(model: Any, verb: str) -> GSCM:
    """Any model as a GSCM with the same solutions."""
    model = as_model(model, verb)
    return derive(model) if isinstance(model, ODE) else model.to_gscm() if isinstance(model, SCM) else model


def _of_limits(domain: Domain, signed: bool) -> Domain:
    if domain.binds_limit:
        return dataclasses.replace(domain, closed=True)
    return (nonnegative if signed else real).array(*domain.shape)


@jax.jit
def _without_limits(status: jax.Array, values: dict[str, jax.Array]) -> tuple[jax.Array, dict[str, jax.Array]]:
    none = (status == Status.DIVERGES.value) | (status == Status.OSCILLATES.value)
    hidden = {name: jnp.where(none[(..., *[None] * (a.ndim - none.ndim))], jnp.nan, a) for name, a in values.items()}
    return jnp.where(none, Status.NO_SOLUTION.value, status), hidden


class _Rest(eqx.Module):
    """An equation of motion that has no formula, such as a neural network's."""

    ode: ODE
    name: str = eqx.field(static=True)

    def __init__(self, ode: ODE, name: str) -> None:
        self.ode, self.name = _bare(ode), ode.signature.aliases.get(name, name)

    def __call__(self, draw: Draw) -> jax.Array:
        variables = {name: draw[name] for name in self.ode.variables}
        side = right_sides(self.ode, variables, {name: draw[name] for name in self.ode.exogenous})[self.name]
        return side - variables[self.name] if self.name in self.ode.functions.rules else side


class _Limit(eqx.Module):
    """Theorem 2's function: the limit minus the variables, or ones where there is no limit."""

    ode: ODE
    names: tuple[str, ...] = eqx.field(static=True)

    def __init__(self, ode: ODE, names: tuple[str, ...]) -> None:
        self.ode, self.names = _bare(ode), names

    def __call__(self, draw: Draw) -> jax.Array:
        held = self.ode.do({name: draw[name] for name in self.ode.interventions})
        limit = solve(held, {name: draw[name] for name in self.ode.exogenous}, outputs=self.names)
        gaps = jnp.concatenate([jnp.ravel(value - draw[name]) for name, value in limit.filled().items()])
        return jnp.where(limit.ok, gaps, 1.0)


def _bare(ode: ODE) -> ODE:
    """The ODE with placeholders for the numbers that a draw supplies."""
    exogenous = tuple(None if value is None else 0 for value in ode._exogenous)
    return ode._replace("_exogenous", exogenous)._replace("_doses", dict.fromkeys(ode.interventions, 0))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Unproved(ActivationSet):
    """The targets under which convergence is not proved. Each is examined when it is asked for."""

    model: Derived
    held: Target = frozenset()
    decided: Target = frozenset()

    def admits(self, target: Target) -> bool:
        return not self.model.is_proved(target - self.decided | self.held)

    @functools.cached_property
    def names(self) -> Target:  # pyright: ignore[reportIncompatibleMethodOverride]
        return frozenset(self.model.variables) - self.decided

    def given(self, name: str, held: bool) -> ActivationSet:
        return _Unproved(self.model, self.held | {name} if held else self.held, self.decided | {name})

    def __repr__(self) -> str:
        return "unless convergence is proved"
