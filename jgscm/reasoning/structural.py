"""Recognising that a GSCM is an SCM: the converse of Lemma 2."""

import collections
import functools
import itertools
from typing import Any

import jax
import numpy as np

from jgscm.model.activation import ActivationSet, never, unless
from jgscm.model.gscm import GSCM
from jgscm.model.names import listing
from jgscm.model.scm import SCM
from jgscm.numerics.expressions import Node
from jgscm.reasoning.derivation import Derived, as_constraints
from jgscm.reasoning.elimination import are_equivalent, informative
from jgscm.reasoning.marginalization import Marginal, marginalize
from jgscm.reasoning.polynomials import ZERO, Signs, linear_parts, signs_in_domains, tidied
from jgscm.reasoning.relations import Formula, Relation, Theory, theory_of

_MOST_ENUMERATED = 8  # variables, for each of whose targets convergence is examined


class NotStructural(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"This model is not recognised as an SCM: {reason}.")


def is_scm(model: Any) -> bool:
    """Whether `to_scm` succeeds. False is no proof that there is no SCM; `scm_witness` searches for one."""
    try:
        to_scm(model)
    except NotStructural:
        return False
    return True


def to_scm(model: Any) -> SCM:
    """The SCM with the same solutions under every intervention.

    It exists if each constraint is active exactly while some variable of its own is free, and no variable has two.
    A variable that its constraint g does not give in closed form gets the self-loop x = x + g, as in Example 4.

    Raises:
        ValueError: If the constraints do not have that form, with the reason.
    """
    if isinstance(model, SCM):
        return model
    plain, theory, owner = _algebraic(as_constraints(model, "to_scm"))
    symbols, variables, sign = theory.symbols, frozenset(plain.variables), signs_in_domains(theory.symbols, plain)
    groups: list[tuple[Relation, list[ActivationSet]]] = []
    by_support = collections.defaultdict(list)
    for relation in informative(theory.relations, variables):
        alike = by_support[relation.support & symbols.variables]
        same = next((sets for other, sets in alike if are_equivalent(relation, other, symbols, sign)), None)
        if same is None:
            groups.append((relation, same := []))
            alike.append(groups[-1])
        same.append(relation.active)
    own: dict[str, Relation] = {}
    for relation, sets in groups:
        active = functools.reduce(ActivationSet.__or__, sets)
        # A rule treats all the variables that it does not mention alike, so one of them answers for the others.
        strangers = variables - active.names
        asked = variables if strangers and active.admits(variables - {next(iter(strangers))}) else variables - strangers
        names = sorted(name for name in asked if active.admits(variables - {name}))
        structural = functools.reduce(ActivationSet.__or__, map(unless, names), never)
        if (target := ((active & ~structural) | (structural & ~active)).example(variables)) is not None:
            state = "active" if active.admits(target) else "not active"
            raise NotStructural(
                f"{relation.name!r} is {state} under do({listing(sorted(target))}), unlike any equation"
            )
        for name in names:
            if own.setdefault(name, relation) is not relation:
                raise NotStructural(f"both {own[name].name!r} and {relation.name!r} would be the equation of {name!r}")

    arrays = jax.tree.leaves(owner.functions)
    constraints = functools.cache(lambda: plain.constraints)

    def equation(name: str) -> Any:
        nodes, shape, relation = symbols.nodes[name], plain.shape(name), own.get(name)
        if relation and len(relation.residuals) != len(nodes):
            raise NotStructural(f"{relation.name!r} and its variable {name!r} differ in size")
        if relation and relation.opaque:
            residual = constraints()[relation.name].function.original
            return jax.tree_util.Partial(functools.partial(_self_loop, name, shape), residual)
        if relation:
            nodes = [_solved_for(x, g, sign, symbols.variables) for x, g in zip(nodes, relation.residuals, strict=True)]
        return Formula(symbols, nodes, arrays, shape)

    shapes = {name: np.zeros(domain.shape) for name, domain in plain.signature.exogenous}
    return SCM(
        {name: equation(name) for name in plain.variables}, shapes, plain.signature.variable_domains
    ).with_inputs_of(plain)


def _algebraic(model: GSCM) -> tuple[GSCM, Theory, Any]:
    """A plain GSCM with the same solutions, its constraints, and the model whose functions' arrays they read."""
    if not isinstance(model, Derived | Marginal):
        return model, theory_of(model), model
    marginal = marginalize(model, [])
    source, targets = marginal.source, [frozenset()]
    if marginal.hidden:
        raise NotStructural(f"its constraints still read the hidden {listing(marginal.hidden)}")
    if isinstance(source, Derived):
        names = marginal.variables
        if len(names) > _MOST_ENUMERATED:
            raise NotStructural(
                f"convergence would have to be proved under all 2^{len(names)} targets, which is tried for up to "
                f"{_MOST_ENUMERATED} variables. Marginalize some, or convert the constraints alone, "
                "as in to_scm(derive(ode).algebraic)"
            )
        targets = [frozenset(t) for size in range(len(names) + 1) for t in itertools.combinations(names, size)]
        free = source._replace("_doses", {})
        for target in (target for target in targets if not free.is_proved(target)):
            raise NotStructural(f"its solutions under do({listing(sorted(target))}) rest on the dynamics")
    theory = marginal.theory(targets)
    return marginal.gscm_of(theory, targets), theory, source.ode if isinstance(source, Derived) else source


def _solved_for(unknown: Node, residual: Node, sign: Signs, variables: int) -> Node:
    parts = linear_parts(residual, unknown)
    if parts is None or parts[1] != 1 or sign(parts[0]) & sign(parts[2]) & ZERO:  # 0 / 0 would lose solutions
        return unknown + residual
    return tidied(-parts[2], variables) / tidied(parts[0], variables)


def _self_loop(name: str, shape: tuple[int, ...], residual: Any, draw: Any) -> Any:
    return draw[name] + jax.numpy.reshape(residual(draw), shape)
