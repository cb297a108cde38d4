"""Structural causal models, with or without cycles (Blom and Mooij, Definition 1)."""

import dataclasses
import graphlib
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.model.activation import unless
from jgscm.model.base import Arrays, Model, Signature, declare, switch_names
from jgscm.model.domain import Domain, checked_domains, real
from jgscm.model.function import Function, real_array
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.names import Draw, checked_names
from jgscm.model.values import Assignments, Shape


class SCM(Model):
    """One structural equation x = f(v) for each variable. An intervention replaces its target's equation.

    Without cycles the variables are computed in turn. With cycles, self-loops included, a solution is a point of the
    domain that satisfies all equations, whether or not iterating them would reach it.

    Args:
        equations: Each variable's function of one draw, by name, in any order.
        exogenous: Numbers, arrays or numpyro distributions by name. A tuple of names takes a joint law.
        domain: The domain of all variables, or domains by name. A variable has the shape of its function's result.
            One that lies on a cycle must declare it, as in `jgscm.real.array(3)`.

    Example:
        >>> SCM({"X": lambda v: v.U, "Y": lambda v: 4 * v.X}, exogenous={"U": 1.0}).do(X=2.0)
        SCM(variables: X, Y; exogenous: U; do(X))
    """

    _reads: tuple[tuple[str, ...], ...] = eqx.field(static=True)

    def __init__(
        self,
        equations: Mapping[str, Callable[[Any], Any]],
        exogenous: Assignments | None = None,
        domain: Domain | Mapping[str, Domain] = real,
    ) -> None:
        if not isinstance(equations, Mapping):
            raise TypeError("`equations` must map variable names to functions, as in {'Y': lambda v: 4 * v.X}.")
        names = checked_names(equations, "variables")
        if not names:
            raise ValueError("An SCM needs at least one equation.")
        entries, self._exogenous = declare({} if exogenous is None else exogenous, {})
        declared = Signature(tuple(checked_domains(names, domain).items()), entries)
        functions = {name: Function(equations[name], _role(name)) for name in names}
        shapes, reads = _inspected(declared, functions)
        variables = tuple((name, domain.array(*shapes[name])) for name, domain in declared.variables)
        self.signature = dataclasses.replace(declared, variables=variables)
        self.functions = tuple(functions.values())
        self._reads = tuple(reads[name] for name in names)
        self._doses = {}

    @property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """The variables and exogenous variables that each equation reads. A target has none."""
        named = zip(self.signature.variable_domains, self._reads, strict=True)
        return {name: () if name in self._doses else reads for name, reads in named}

    @property
    def order(self) -> tuple[str, ...] | None:
        """The variables, each after its parents, or None if the interventions leave a cycle."""
        key = "order", frozenset(self._doses)
        if key not in self.signature.memo:
            self.signature.memo[key] = _sorted(self.parents)
        return self.signature.memo[key]

    def forward(self, doses: Arrays, exogenous: Arrays) -> tuple[dict[str, jax.Array], jax.Array]:
        """For one draw of a model without cycles: every variable's value, and 1 if some lie outside their domains."""
        signature, known, inside = self.signature, dict(doses), True
        functions = dict(zip(signature.variable_domains, self.functions, strict=True))
        draw = Draw(lambda name: signature.read(name, known.__getitem__, exogenous.__getitem__))
        for name in self.order or ():
            if name not in known:
                known[name] = _value(functions[name], draw, name, signature.variable_domains[name].shape)
                inside &= jnp.all(signature.variable_domains[name].contains(known[name]))
        return {name: known[name] for name in functions}, jnp.where(inside, 0.0, 1.0)

    def residuals(self, values: Arrays, exogenous: Arrays) -> dict[str, jax.Array]:
        """f(v) − x for each variable that is not a target. `values` holds every variable."""
        signature, doses = self.signature, self._doses
        draw = Draw(lambda name: signature.read(name, values.__getitem__, exogenous.__getitem__))
        return {
            name: _value(function, draw, name, domain.shape) - values[name]
            for (name, domain), function in zip(signature.variables, self.functions, strict=True)
            if name not in doses
        }

    def log_prob(self, data: Any) -> jax.Array:
        """The log density of each row, setting after setting.

        A variable that is a target of the row's setting, or that `do` holds at a number, is taken as given. So is an
        exogenous value that has a column.

        Raises:
            ValueError: Unless each other variable has one continuous noise term of its own, for which its equation
                can be solved, and all cycles are linear.

        Example:
            >>> import numpyro.distributions as dist
            >>> round(float(SCM({"X": lambda v: 2 * v.U}, {"U": dist.Normal()}).log_prob({"X": [0.0]})[0]), 4)
            -1.6121
        """
        from jgscm.model.density import log_prob

        return log_prob(self, data)

    def expressions(self, values: Arrays, exogenous: Arrays) -> list[Any]:
        return list(self._replace("_doses", {}).residuals(values, exogenous).values())

    def replace(self, variable: str, equation: Callable[[Any], Any]) -> "SCM":
        """The model with another structural equation for `variable`, in place of its old one and of any dose."""
        domains = self.signature.variable_domains
        name = self.signature.resolve(variable, domains, "Cannot replace the equation of", "variables")
        equations = {own: function.original for own, function in zip(domains, self.functions, strict=True)}
        shapes = {own: np.zeros(domain.shape) for own, domain in self.signature.exogenous}
        released = self._replace("_doses", {own: dose for own, dose in self._doses.items() if own != name})
        return SCM(equations | {name: equation}, shapes, domains).with_inputs_of(released)

    def do_where(self, switches: Mapping[str, tuple[Any, Any]]) -> "SCM":
        """The model with each variable held at a dose in those draws whose switch is 1, and free where it is 0.

        The switch and the dose of `X` are the exogenous variables `"held(X)"` and `"dose(X)"`.
        """
        model, functions, reads = self._with_switches(switches), list(self.functions), list(self._reads)
        for at, name in enumerate(self.variables):
            if (names := switch_names(name))[0] in model.signature.exogenous_domains and names[0] not in reads[at]:
                functions[at], reads[at] = Function(_Switched(functions[at], name), _role(name)), reads[at] + names
        return model.with_functions(tuple(functions))._replace("_reads", tuple(reads))

    def to_gscm(self) -> GSCM:
        """The GSCM with the same solutions under every intervention (Lemma 2).

        Each equation becomes a constraint of its variable's name, active unless that variable is a target.
        """
        constraints = {
            name: Constraint(_Residual(function, name), unless(name))
            for name, function in zip(self.variables, self.functions, strict=True)
        }
        return GSCM(self.signature.variable_domains, constraints).with_inputs_of(self)


class _Residual(eqx.Module):
    function: Function
    name: str = eqx.field(static=True)

    def __call__(self, draw: Draw) -> jax.Array:
        return _value(self.function, draw, self.name, jnp.shape(draw[self.name])) - draw[self.name]


class _Switched(eqx.Module):
    function: Function
    name: str = eqx.field(static=True)

    def __call__(self, draw: Draw) -> jax.Array:
        held, dose = (draw[name] for name in switch_names(self.name))
        # Where it is held, the equation reads ones, so that no NaN of its slopes reaches its causes.
        shielded = Draw(lambda name: jnp.where(held > 0, 1.0, draw[name]))
        return jnp.where(held > 0, dose, _value(self.function, shielded, self.name, jnp.shape(dose)))


def right_side(signature: Signature, name: str, function: Function, known: Arrays) -> jax.Array:
    """That of one variable's equation. `known` holds the variables and exogenous values that it reads."""
    draw = Draw(lambda read: signature.read(read, known.__getitem__, known.__getitem__))
    return _value(function, draw, name, signature.variable_domains[name].shape)


def _role(name: str) -> str:
    return f"The equation of {name!r}"


def _value(function: Function, draw: Draw, name: str, shape: Shape | None = None) -> jax.Array:
    result = function.evaluate(draw, _role(name))
    # A comparison is a binary variable.
    value = real_array(result * 1.0 if getattr(result, "dtype", type(result)) == bool else result, _role(name))  # noqa: E721
    if shape is None or value.shape == shape:
        return value
    if value.shape:
        raise ValueError(
            f"{_role(name)} gives shape {value.shape}, but the variable has shape {shape}. "
            f"Declare it, as in domain={{{name!r}: jgscm.real.array{str(value.shape).replace(',)', ')')}}}."
        )
    return jnp.broadcast_to(value, shape)


def _inspected(signature: Signature, functions: Mapping[str, Function]) -> tuple[dict[str, Shape], dict[str, tuple]]:
    """Each variable's shape and the names that its equation reads, from one abstract run."""
    shapes = {name: domain.shape for name, domain in signature.variables if domain.shape}
    reads: dict[str, tuple[str, ...]] = {}
    begun: set[str] = set()

    def inspect(name: str) -> list[str]:
        """Returns the variables that must go first. Each was taken for a number, so that one run finds them all."""
        own, missing = {}, []

        def variable(other: str) -> jax.Array:
            if other in shapes or other in begun:
                return jnp.zeros(shapes.setdefault(other, ()))
            missing.append(other)
            return jnp.zeros(())

        def read(other: str) -> jax.Array:
            own[other] = None
            return signature.read(other, variable, lambda id_: jnp.zeros(signature.exogenous_domains[id_].shape))

        begun.add(name)
        try:
            shape = _value(functions[name], Draw(read), name).shape
        except Exception:
            if not missing:
                raise
            return missing
        if not missing:
            if shapes.setdefault(name, shape) != shape:
                _value(functions[name], Draw(read), name, shapes[name])
            reads[name] = tuple(own)
        return missing

    def run() -> None:
        stack = list(functions)[::-1]
        while stack:
            if stack[-1] in reads:
                stack.pop()
            else:
                stack += inspect(stack[-1])[::-1]

    jax.eval_shape(run)
    return shapes, reads


def _sorted(parents: Mapping[str, tuple[str, ...]]) -> tuple[str, ...] | None:
    sorter = graphlib.TopologicalSorter({name: [p for p in reads if p in parents] for name, reads in parents.items()})
    try:
        return tuple(sorter.static_order())
    except graphlib.CycleError:
        return None
