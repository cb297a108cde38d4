"""Constants of motion that users declare, checked against the dynamics."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.model.activation import Target, always, only_under, unless
from jgscm.model.base import Arrays
from jgscm.model.domain import Domain
from jgscm.model.function import real_array
from jgscm.model.gscm import Constraint
from jgscm.model.names import Draw, listing
from jgscm.model.ode import ODE
from jgscm.numerics.expressions import substituted
from jgscm.reasoning.constants import conserved
from jgscm.reasoning.motion import flow_of
from jgscm.reasoning.relations import Relation

_POINTS = 64
_TOLERANCE = 1e-9  # as a share of the terms of the quantity's rate


def declared_relation(ode: ODE, name: str, constant: Constraint, target: Target) -> Relation:
    """The constraint of a quantity, once it has been checked under `target`.

    With no activation set of its own it is checked without intervention, and holds while all that it reads is free.
    """
    is_general = constant.active == always
    flow, role = flow_of(ode, () if is_general else target), f"The constant {name!r}"

    def quantity(variables: Arrays, exogenous: Arrays) -> jax.Array:
        draw = Draw(lambda read: ode.signature.read(read, variables.__getitem__, exogenous.__getitem__))
        value = real_array(constant.function.evaluate(draw, role), role)
        if value.shape:
            raise ValueError(f"{role} must be one number, but has shape {value.shape}.")
        return value

    key, symbols = ("declared", name, jax.tree.structure(constant)), flow.symbols
    if key in flow.memo:
        return flow.memo[key]
    (given,) = symbols.trace(ode, lambda _, variables, exogenous: {name: quantity(variables, exogenous)})[name]
    node = substituted([given], flow.rules)[0]
    if node.opaque or flow.at_start(node).opaque:
        raise ValueError(f"{role} has no formula. Write it with elementwise operations and sums of small arrays.")
    _check(ode._replace("_doses", dict.fromkeys(flow.target)), quantity, role)
    members = symbols.within(node.support & flow.moving)
    read = (given.support | node.support) & symbols.variables
    free = symbols.names(read | flow.rules_read([given, *(flow.motion.sides[x] for x in members)]))
    active = unless(*free) & flow.motion.valid if is_general else only_under(target)
    relation = conserved(name, node, flow.at_start(node), active, guarded=True)
    if not jax.tree.leaves(constant):
        flow.memo[key] = relation
    return relation


def _check(ode: ODE, quantity: Any, role: str) -> None:
    """Raises unless the quantity's rate is zero at random states, doses and exogenous values."""
    generator, signature = np.random.default_rng(0), ode.signature
    state = {name: _scattered(generator, signature.variable_domains[name]) for name in ode.states}
    doses = {name: _scattered(generator, signature.variable_domains[name]) for name in ode.interventions}
    exogenous = {name: abs(_scattered(generator, signature.exogenous_domains[name])) for name in ode.exogenous}

    def share(state: Arrays, doses: Arrays, exogenous: Arrays) -> jax.Array:
        slopes = jax.grad(lambda state: quantity(ode.values({**state, **doses}, exogenous), exogenous))(state)
        rates = ode.rates({**state, **doses}, exogenous)
        terms = jnp.concatenate([jnp.zeros(1), *(jnp.ravel(slopes[name] * rates[name]) for name in state)])
        return abs(terms.sum()) / (abs(terms).sum() + np.finfo(float).tiny)

    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        shares = np.asarray(jax.jit(jax.vmap(share))(state, doses, exogenous))
    shares, held = shares[np.isfinite(shares)], f" under do({listing(doses)})" if doses else ""
    if not len(shares):
        raise ValueError(f"{role} cannot be checked{held}: its rate is not finite at any of {_POINTS} random states.")
    if shares.max() > _TOLERANCE:
        raise ValueError(
            f"{role} is not conserved{held}: its rate reaches {shares.max():.2g} of its own terms. It must be constant "
            "for all exogenous values, so read them from the draw in place of writing their numbers."
        )


def _scattered(generator: np.random.Generator, domain: Domain) -> np.ndarray:
    size = np.exp(generator.normal(size=(_POINTS, *domain.shape)))
    if np.isfinite(domain.lower):
        return domain.lower + (size if np.isinf(domain.upper) else (domain.upper - domain.lower) * size / (1 + size))
    return domain.upper - size if np.isfinite(domain.upper) else size * generator.choice([-1, 1, 1, 1], size.shape)
