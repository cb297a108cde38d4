"""`marginalize`: the GSCM on some of the variables (Blom and Mooij, appendix A.3)."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jgscm.engine.inputs import chosen_outputs
from jgscm.engine.results import Solution
from jgscm.engine.status import Status
from jgscm.model.activation import Target
from jgscm.model.backed import Backed
from jgscm.model.base import Arrays
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.names import listed, listing
from jgscm.model.scm import SCM
from jgscm.model.values import is_traced
from jgscm.reasoning.derivation import LIMIT, Derived, as_constraints
from jgscm.reasoning.elimination import Eliminated, eliminated, informative
from jgscm.reasoning.polynomials import signs_in_domains, signs_of_inputs
from jgscm.reasoning.relations import Theory, theory_of
from jgscm.reasoning.symbols import remembered
from jgscm.structure.ordering import ordered_blocks


def marginalize(model: Any, hidden: str | Iterable[str]) -> "Marginal":
    """The GSCM on the other variables, with the same solutions on them under every intervention on them.

    A point is a solution if some values of the hidden variables complete it to one. These need not be unique.

    Args:
        model: A GSCM, an SCM or an ODE.
        hidden: The variables to leave out. One that is intervened on keeps its dose.

    Example:
        >>> chain = SCM({"X": lambda v: v.U, "Y": lambda v: 2 * v.X, "Z": lambda v: v.Y + 1}, {"U": 1.0})
        >>> marginalize(chain, ["Y"]).to_scm().parents["Z"]
        ('X',)
    """
    model = as_constraints(model, "marginalize")
    domains = model.signature.variable_domains
    gone = {model.signature.resolve(name, domains, "Cannot marginalize", "variables") for name in listed(hidden)}
    if gone == domains.keys():
        raise ValueError(f"Cannot marginalize all variables ({listing(domains)}). Keep at least one.")
    return Marginal(model.source if isinstance(model, Marginal) else model, domains.keys() - gone)


def prune(model: Any) -> GSCM:
    """The model without the constraints that no further intervention can activate, and those that say nothing."""
    model = as_constraints(model, "prune")
    if isinstance(model, Backed):
        return marginalize(model, [])
    constraints = dict(zip(model.constraints, model.functions, strict=True))
    useful = {
        relation.name: constraints[relation.name] for relation in _still_useful(theory_of(model), model).relations
    }
    return GSCM(model.signature.variable_domains, useful).with_inputs_of(model)


def _still_useful(theory: Theory, model: GSCM) -> Theory:
    target = frozenset(model.interventions)
    later = (dataclasses.replace(relation, active=relation.active.do(target)) for relation in theory.relations)
    names = {relation.name for relation in informative(later, model.variables)}
    return Theory(theory.symbols, tuple(relation for relation in theory.relations if relation.name in names))


class Marginal(Backed):
    """What `marginalize` returns. `.constraints` holds closed forms, for the signs of its current exogenous values."""

    def __init__(self, source: GSCM, kept: set[str]) -> None:
        signature = source.signature
        variables = tuple(entry for entry in signature.variables if entry[0] in kept)
        labels = tuple(
            entry for entry in signature.labels if entry[0] in kept or entry[0] not in signature.variable_domains
        )
        self._adopt(source, dataclasses.replace(signature, variables=variables, labels=labels, memo={}))

    @property
    def hidden(self) -> tuple[str, ...]:
        """The variables that are left out but have no closed form, so that the constraints still read them."""
        gone = self.elimination().gone | self.signature.variable_domains.keys()
        return tuple(name for name in self.source.variables if name not in gone)

    @property
    def reduced(self) -> GSCM:
        """The algebraic constraints as a plain GSCM, on this model's variables and those in `.hidden`."""
        return self.gscm_of(self.theory())

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        source = self.source
        limit = {LIMIT: source.limit((*self.variables, *self._shell._doses))} if isinstance(source, Derived) else {}
        return {**self.reduced.constraints, **limit}

    def residuals(self, values: Arrays, exogenous: Arrays) -> dict[str, jax.Array]:
        if self.hidden:
            raise ValueError(
                f"This marginal model has no residuals of its own, since {listing(self.hidden)} must be solved for. "
                "Use .reduced, which has them as variables."
            )
        residuals, source = self.reduced.residuals(values, exogenous), self.source
        if isinstance(source, Derived):
            residuals[LIMIT] = source.limit(self.variables).function.evaluate(self._draw(values, exogenous), LIMIT)
        return residuals

    def replace(self, name: str, constraint: Any) -> GSCM:
        raise ValueError(
            f"Cannot replace {name!r} in a marginal model. Replace it before marginalizing, or in .reduced."
        )

    def to_scm(self) -> SCM:
        """The SCM with the same solutions under every intervention. It raises `ValueError` if none is recognised."""
        from jgscm.reasoning.structural import to_scm

        return to_scm(self)

    def theory(self, targets: Iterable[Target] | None = None) -> Theory:
        theory = self.elimination(targets).theory
        return theory if targets else _still_useful(theory, self.source)

    def elimination(self, targets: Iterable[Target] | None = None) -> Eliminated:
        source, held = self.source, frozenset(self._shell._doses)
        targets = None if targets is None else tuple(target | held for target in targets)

        def make() -> Eliminated:
            theory = source.theory(targets) if isinstance(source, Derived) else theory_of(source)
            plain = source.gscm_of(Theory(theory.symbols, ())) if isinstance(source, Derived) else source
            remaining = held.union(self.variables)
            hidden = {name: domain for name, domain in plain.signature.variables if name not in remaining}
            return eliminated(theory, hidden, remaining, signs_in_domains(theory.symbols, plain))

        key = "elimination", targets, frozenset(self._doses), tuple(signs_of_inputs(self).items())
        return remembered(self, key, make)

    def gscm_of(self, theory: Theory, targets: Iterable[Target] | None = None) -> GSCM:
        source, gone = self.source, self.elimination(targets).gone
        if isinstance(source, Derived):
            return source.gscm_of(theory, without=gone)
        domains = {name: domain for name, domain in source.signature.variables if name not in gone}
        constraints = source.constraints
        return theory.to_gscm(source, domains, lambda name: constraints[name].function.original)

    def solution(self, run: Callable[..., Solution], outputs: Iterable[str] | None) -> Solution:
        names, source = chosen_outputs(self.signature, outputs), self.source
        if isinstance(source, Derived):  # a limit is never one of several
            return dataclasses.replace(run(source, outputs=names), signature=self.signature)
        whole = run(self.reduced if self._leaves_hidden_open() else source, outputs=self.variables)
        status, settled = _verdicts(whole.status, whole._values)
        values = {name: whole._values[name] for name in names}
        if traced := [
            leaf for leaf in jax.tree.leaves(self) if is_traced(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)
        ]:
            values = {name: _without_derivative(value, settled, traced) for name, value in values.items()}
        return dataclasses.replace(whole, status=status, _values=values, signature=self.signature)

    def _leaves_hidden_open(self) -> bool:
        """Whether the closed forms spare the solver hidden variables that the constraints do not determine."""
        source = self.source
        theory, target = theory_of(source), frozenset(source.interventions)
        unknowns = theory.symbols.variables & ~theory.symbols.mask(target)
        supports = [node.support for relation in theory.active(target) for node in relation.residuals]
        hidden = unknowns & ~theory.symbols.mask(self.variables)
        blocks = remembered(self, ("blocks", target), lambda: ordered_blocks(supports, unknowns))
        return any(block.excess < 0 and block.unknowns & hidden for block in blocks) and self.elimination().exact


@jax.jit
def _verdicts(status: jax.Array, values: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
    """The status, and where the draw is solved although its hidden variables are not unique."""
    settled = status == Status.NOT_UNIQUE.value
    for array in values.values():
        settled &= jnp.isfinite(array).all(range(status.ndim, array.ndim))
    return jnp.where(settled, Status.SOLVED.value, status), settled


@jax.custom_jvp
def _without_derivative(value: jax.Array, where: jax.Array, inputs: list[jax.Array]) -> jax.Array:
    """The engine gives a draw that is not unique the derivative zero. Once it counts as solved, that must be NaN."""
    return value


@_without_derivative.defjvp
def _unknown_derivative(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    value, where, _ = primals
    unknown = jnp.where(where, jnp.nan, 0.0)[(..., *[None] * (value.ndim - where.ndim))]
    return value, (tangents[0] + unknown * sum(map(jnp.sum, tangents[2]))).astype(value.dtype)
