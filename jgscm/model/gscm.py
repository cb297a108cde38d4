"""Generalized structural causal models, also called causal constraints models (Blom and Mooij, Definition 3)."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax

from jgscm.model.activation import ActivationSet, always
from jgscm.model.base import Arrays, Model, Signature, declare
from jgscm.model.domain import Domain, checked_domains, real
from jgscm.model.function import Function, real_array
from jgscm.model.names import Draw, checked_names, listed, unknown_name
from jgscm.model.values import Assignments


class Constraint(eqx.Module):
    """The equation `function(v) = 0`, which holds under the intervention targets in `active`.

    The function sees one draw, and returns a number, or an array for several equations.
    """

    function: Function
    active: ActivationSet = eqx.field(static=True)

    def __init__(self, function: Callable[[Any], Any], active: ActivationSet = always) -> None:
        if not isinstance(active, ActivationSet):
            raise TypeError(
                f"`active` is {active!r}. Use jgscm.always, jgscm.unless('X') or jgscm.only_under({{'X'}}, ...)."
            )
        self.function = Function(function, "A constraint")
        self.active = active

    def __repr__(self) -> str:
        return f"Constraint({self.function!r}, active={self.active!r})"


class GSCM(Model):
    """Variables with domains, causal constraints on them, and exogenous variables.

    Under an intervention, a solution is a point of the domain at which every active constraint is zero and every
    target has its dose. There may be more or fewer constraints than variables.

    Args:
        variables: Domains by name, or a list of names of real variables.
        constraints: Constraints by name. A bare function is always active.
        exogenous: Numbers, arrays or numpyro distributions by name. A tuple of names takes a joint law.

    Example:
        >>> ohm = GSCM(["V", "I", "R"], {"ohm": Constraint(lambda v: v.V - v.I * v.R)})
        >>> ohm.do(V=6.0, R=2.0)
        GSCM(variables: V, I, R; exogenous: none; do(V, R))
    """

    _constraint_names: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        variables: Mapping[str, Domain] | Iterable[str],
        constraints: Mapping[str, Constraint | Callable[[Any], Any]],
        exogenous: Assignments | None = None,
    ) -> None:
        names = checked_names(listed(variables), "variables")
        if not names:
            raise ValueError("A GSCM needs at least one variable.")
        if not isinstance(constraints, Mapping):
            raise TypeError("`constraints` must map names to constraints, as in {'ohm': jgscm.Constraint(...)}.")
        domains = checked_domains(names, variables if isinstance(variables, Mapping) else real)
        entries, self._exogenous = declare({} if exogenous is None else exogenous, {})
        self.signature = Signature(tuple(domains.items()), entries)
        self._doses = {}
        self._constraint_names = checked_names(constraints, "constraints")
        self.functions = tuple(c if isinstance(c, Constraint) else Constraint(c) for c in constraints.values())
        for name, constraint in zip(self._constraint_names, self.functions, strict=True):
            for stranger in sorted(constraint.active.names - domains.keys()):
                action = f"The activation set of constraint {name!r} names"
                raise ValueError(unknown_name(action, stranger, "variables", names))

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        """The constraints, with their activation sets after this model's interventions (Definition 5).

        The constraints that the interventions add are in `.interventions`.
        """
        return {
            name: Constraint(c.function.original, c.active.do(self._doses)) if self._doses else c
            for name, c in zip(self._constraint_names, self.functions, strict=True)
        }

    def replace(self, name: str, constraint: Constraint | Callable[[Any], Any] | None) -> "GSCM":
        """The model with another constraint in place of the named one, or without it if that is None.

        A bare function keeps the old activation set.
        """
        constraints = dict(zip(self._constraint_names, self.functions, strict=True))
        if name not in constraints:
            raise ValueError(unknown_name("Cannot replace", name, "constraints", constraints))
        if constraint is None:
            del constraints[name]
        else:
            is_whole = isinstance(constraint, Constraint)
            constraints[name] = constraint if is_whole else Constraint(constraint, constraints[name].active)
        return GSCM(self.signature.variable_domains, constraints).with_inputs_of(self)

    def residuals(self, values: Arrays, exogenous: Arrays) -> dict[str, jax.Array]:
        """The value of each active constraint for one draw. `values` holds every variable, targets too."""
        draw = self._draw(values, exogenous)
        target = frozenset(self._doses)
        residuals = {}
        for name, constraint in zip(self._constraint_names, self.functions, strict=True):
            if constraint.active.admits(target):
                role = f"Constraint {name!r}"
                residuals[name] = real_array(constraint.function.evaluate(draw, role), role)
        return residuals

    def expressions(self, values: Arrays, exogenous: Arrays) -> list[Any]:
        draw = self._draw(values, exogenous)
        named = zip(self._constraint_names, self.functions, strict=True)
        return [constraint.function.evaluate(draw, f"Constraint {name!r}") for name, constraint in named]

    def _draw(self, values: Arrays, exogenous: Arrays) -> Draw:
        return Draw(lambda name: self.signature.read(name, values.__getitem__, exogenous.__getitem__))
