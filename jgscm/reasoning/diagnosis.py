"""Why one draw has the verdict that it has."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jgscm.engine.status import Status
from jgscm.engine.verbs import solve
from jgscm.model.domain import real
from jgscm.model.function import Function
from jgscm.model.gscm import GSCM
from jgscm.model.names import Draw, listing
from jgscm.numerics.elimination import MOST_UNKNOWNS
from jgscm.reasoning.constants import laws_of
from jgscm.reasoning.convergence import signs_along
from jgscm.reasoning.derivation import LIMIT, Derived
from jgscm.reasoning.marginalization import Marginal
from jgscm.reasoning.motion import flow_of, is_autonomous
from jgscm.reasoning.polynomials import NEGATIVE, POSITIVE
from jgscm.reasoning.relations import Theory
from jgscm.reasoning.symbols import support
from jgscm.reasoning.writing import point_text

_MOST_SEARCHED = 40  # unknowns, up to which the algebraic constraints are searched on their own
_SWITCHES = "active(constraints)"


@dataclasses.dataclass(frozen=True, repr=False)
class Outcome:
    """
    Attributes:
        decided_by: The constraints that settle the verdict. "limit" is Theorem 2's.
        conflict: Constraints that have no common solution in the domain, though any fewer of them have.
        runaways: The variables of an ODE that have no limit, and those that they feed, unless a law bounds them.
        undetermined: The variables that differ between solutions.
        reason: All this in a sentence.
    """

    status: Status
    values: dict[str, Any]
    reason: str
    decided_by: tuple[str, ...] = ()
    conflict: tuple[str, ...] = ()
    runaways: tuple[str, ...] = ()
    undetermined: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"{self.status.name}: {self.reason}\n  {point_text(self.values)}"


def diagnose(model: GSCM, active: tuple[str, ...], shown: Mapping[str, str]) -> Outcome:
    """The outcome of one concrete draw. `active` names its algebraic constraints, and `shown` gives display names."""
    source = model.source if isinstance(model, Marginal) else model
    # A closed form compiles much faster than an integration, but only the dynamics tell why there is no limit.
    solution = solve(source) if isinstance(source, Derived) and source.is_proved() else None
    if solution is None or not solution.ok:
        solution = solve(source.ode if isinstance(source, Derived) else model)
    status, found = Status(int(solution.status)), solution.values
    values = {name: np.asarray(found[name])[()] for name in model.variables}
    missing = tuple(name for name, value in solution.values.items() if np.isnan(value).any())
    words = listing(shown.get(name, name) for name in missing)
    if status == Status.INVALID:
        return Outcome(status, values, "An input is outside its domain, or the functions are not finite at the start.")
    if status == Status.UNDECIDED:
        return Outcome(status, values, "The search ran out of steps, or the outcome hangs on rounding errors.")
    if status == Status.NOT_UNIQUE:
        return Outcome(status, values, f"The constraints do not determine {words}.", active, undetermined=missing)
    if not isinstance(source, Derived):
        if status == Status.SOLVED:
            return Outcome(status, values, "The active constraints have one solution.", active)
        conflict = _conflict(model.reduced if isinstance(model, Marginal) else model)
        return Outcome(status, values, _conflicting(conflict), conflict or active, conflict)

    target = frozenset(source.interventions)
    theory = model.theory() if isinstance(model, Marginal) else source.theory([target])
    owner = model if isinstance(model, Marginal) else source
    plain = owner.gscm_of(Theory(theory.symbols, tuple(theory.active(target))))
    is_searched = is_autonomous(source.ode) and _is_small(plain)
    if status == Status.SOLVED:
        if source.is_proved():
            reason = "The algebraic constraints decide: they have one solution, and convergence to it is proved."
            return Outcome(status, values, reason, active)
        roots = Status(int(solve(plain).status)) if is_searched and _is_small(plain, MOST_UNKNOWNS) else None
        reason = {
            Status.SOLVED: "The algebraic constraints have one solution, and the dynamics show that it is reached.",
            Status.NOT_UNIQUE: "The algebraic constraints have several solutions, among which the dynamics choose.",
        }.get(roots, "The dynamics decide, since convergence is not proved.")  # pyright: ignore
        return Outcome(status, values, reason, (*active, LIMIT) if roots == Status.SOLVED else (LIMIT,))
    conflict = _conflict(plain) if is_searched else ()
    if status == Status.NO_SOLUTION:
        return Outcome(status, values, "The trajectory settles outside the domain.", conflict or (LIMIT,), conflict)
    runaways = _unbounded(source, missing) if status == Status.DIVERGES else missing
    reason = f"The trajectory {status.name.lower()} in {listing(shown.get(name, name) for name in runaways)}."
    reason += f" {_conflicting(conflict)}" if conflict else " Theorem 2's constraint rules out every point."
    return Outcome(status, values, reason, conflict or (LIMIT,), conflict, runaways)


def _unbounded(model: Derived, names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the variables that no conserved total of non-negative amounts keeps bounded."""
    if not is_autonomous(model.ode):
        return names
    flow = flow_of(model.ode)
    sign, bounded = signs_along(flow, model.signs(flow.target)), 0
    for law in laws_of(flow):
        if law.is_linear and all(sign(w) == POSITIVE and not sign(x) & NEGATIVE for x, w in law.weights.items()):
            bounded |= 0 if sign(law.drift) & POSITIVE else support(law.weights)
    return tuple(name for name in names if flow.symbols.mask([name]) & ~bounded) or names


def _conflicting(conflict: tuple[str, ...]) -> str:
    if len(conflict) == 1:
        return f"No point of the domain satisfies {conflict[0]!r}."
    return (
        f"No point of the domain satisfies {listing(map(repr, conflict)) if conflict else 'the constraints'} together."
    )


def _is_small(model: GSCM, most: int = _MOST_SEARCHED) -> bool:
    held = model.interventions
    return sum(math.prod(domain.shape) for name, domain in model.signature.variables if name not in held) <= most


def _conflict(model: GSCM) -> tuple[str, ...]:
    """Switches the constraints off in turn, and leaves off each one without which there is still no solution."""
    active = {name: c.function for name, c in model.constraints.items() if c.active.admits(frozenset())}
    if not active or not _is_small(model):
        return ()
    switched = {name: _Switched(function, at) for at, (name, function) in enumerate(active.items())}
    switches = np.ones(len(active))
    trial = GSCM(model.signature.variable_domains, switched).with_inputs_of(model)
    trial = trial._extended({_SWITCHES: real.array(len(active))}, {_SWITCHES: switches})

    def has_none() -> bool:
        return bool(solve(trial, {_SWITCHES: switches}, outputs=[]).status == Status.NO_SOLUTION)

    if not has_none():
        return ()
    for at in reversed(range(len(active))):
        switches[at] = 0
        switches[at] = not has_none()
    return tuple(name for name, is_on in zip(active, switches, strict=True) if is_on)


class _Switched(eqx.Module):
    """With switches for inputs, one compiled solver serves every subset of the constraints."""

    function: Function
    position: int = eqx.field(static=True)

    def __call__(self, draw: Draw) -> Any:
        return jnp.where(draw[_SWITCHES][self.position] > 0, self.function.original(draw), 0.0)
