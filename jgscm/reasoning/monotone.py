"""Cooperative systems and their convergence (Blom and Mooij, Definition 6 and Proposition 1)."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jgscm.engine.verbs import solve
from jgscm.model.names import listed, listing
from jgscm.model.values import Assignments
from jgscm.numerics.calculus import magnitudes
from jgscm.numerics.expressions import COMPARISONS, Node, ancestors
from jgscm.reasoning.convergence import Reduction, reductions, signs_along
from jgscm.reasoning.draws import single
from jgscm.reasoning.motion import Flow, checked_ode, flow_of
from jgscm.reasoning.polynomials import NEGATIVE, POSITIVE, ZERO, Signs, signs_of_inputs
from jgscm.reasoning.symbols import evaluated, numbers_of


@dataclasses.dataclass(frozen=True, repr=False)
class Cooperativity:
    """It is true if the system is proved cooperative.

    Attributes:
        variables: The variables that are left after reduction by the conservation laws.
        eliminated: Those that the laws replace.
        flipped: The second block of Definition 6: with their signs changed, no off-diagonal slope is negative.
        obstacle: Why there is no proof, or None.
    """

    variables: tuple[str, ...]
    eliminated: tuple[str, ...]
    flipped: tuple[str, ...]
    obstacle: str | None

    def __bool__(self) -> bool:
        return self.obstacle is None

    def __repr__(self) -> str:
        if self.obstacle:
            return f"Not proved cooperative: {self.obstacle}."
        flipped = f", with the signs of {listing(self.flipped)} changed" * bool(self.flipped)
        eliminated = f", once conservation laws replace {listing(self.eliminated)}" * bool(self.eliminated)
        return f"Cooperative in {listing(self.variables)}{flipped}{eliminated}."


def cooperativity(model: Any, eliminate: Any = None) -> Cooperativity:
    """Tries to prove that an ODE is cooperative under its interventions, all along every trajectory.

    The proof uses only the signs of the exogenous values and doses, or of their distributions.

    Args:
        model: An ODE, or a model derived from one.
        eliminate: The variables for the conservation laws to replace, one each. By default several choices are tried.

    Example:
        >>> from jgscm import paper
        >>> cooperativity(paper.enzyme(), eliminate=["E"])
        Cooperative in S, C, P, once conservation laws replace E.
    """
    return _proof(checked_ode(model, "cooperativity"), eliminate)[0]


def converges_within(
    model: Any, lower: Mapping[str, float], upper: Mapping[str, float], exogenous: Assignments | None = None
) -> bool:
    """Whether Proposition 1 shows that a box is invariant and that all trajectories in it reach one equilibrium.

    The system must be cooperative, and its rates must point into the box at the least and the greatest corner. The
    paper omits that the equilibrium must be the only one in the box, which holds if both corners lead to it.

    Args:
        model: An ODE with numbers for its exogenous values. Its initial values fix the conserved totals.
        lower: The box's lower ends. Variables that it leaves out are replaced by the conservation laws.
        upper: The upper ends of the same variables.
        exogenous: Values in place of the model's own.
    """
    ode = single(checked_ode(model, "converges_within"), exogenous, "converges_within")
    flow, aliases = flow_of(ode), ode.signature.aliases
    lower, upper = ({aliases.get(name, name): end for name, end in ends.items()} for ends in (lower, upper))
    symbols, labels = flow.symbols, {flow.symbols.label(x): x for x in flow.rates}
    if (
        lower.keys() != upper.keys()
        or not lower.keys() <= labels.keys()
        or not all(lower[n] <= upper[n] for n in lower)
    ):
        raise ValueError(f"`lower` and `upper` must give ends in order for the same variables among {listing(labels)}.")
    proof, reduction = _proof(ode, [name for name in labels if name not in lower])
    if reduction is None:
        return False
    inputs, limits = numbers_of(symbols, ode), []
    initial = dict(zip(flow.motion.initial, evaluated(list(flow.motion.initial.values()), inputs), strict=True))
    for inward, (near, far) in ((1, (lower, upper)), (-1, (upper, lower))):
        corner = {labels[name]: (far if name in proof.flipped else near)[name] for name in lower}
        state = {x: initial[x] for x in flow.resting} | corner
        for x, changes in reduction.eliminated.items():
            slopes = evaluated(list(changes.values()), lambda n: initial[n] if n in flow.resting else inputs(n))
            state[x] = initial[x] + sum(s * (corner[y] - initial[y]) for y, s in zip(changes, slopes, strict=True))
        nodes = [flow.rates[x] for x in corner]
        rates, sizes = np.reshape(
            evaluated(nodes + magnitudes(nodes), lambda n, s=state: s[n] if n in s else inputs(n)), (2, -1)
        )
        directions = [-inward if name in proof.flipped else inward for name in lower]
        if not (directions * rates >= -1e-14 * sizes).all():
            return False
        start = {name: np.reshape([state[x] for x in symbols.nodes[name]], ode.shape(name)) for name in ode.states}
        with jax.enable_x64(True):
            limit = solve(ode.push(start))
            limits.append(np.concatenate([np.ravel(np.where(limit.ok, x, np.nan)) for x in limit.values.values()]))
    return bool(np.allclose(*limits, rtol=1e-6, atol=1e-12 * np.max(abs(limits[0]))))


def _proof(ode: Any, eliminate: Any) -> tuple[Cooperativity, Reduction | None]:
    flow = flow_of(ode)
    label, chosen = flow.symbols.label, None
    if eliminate is not None:
        labels = {label(x): x for x in flow.rates}
        names = [ode.signature.aliases.get(name, name) for name in listed(eliminate)]
        if not labels.keys() >= set(names):
            raise ValueError(f"Cannot eliminate {listing(names)}: the variables that move are {listing(labels)}.")
        chosen = [labels[name] for name in names]
    for node in ancestors(flow.rates.values()):
        if node.opaque or (node.op in (*COMPARISONS, "floor", "ceil", "sign", "rem") and node.support & flow.moving):
            return Cooperativity(tuple(map(label, flow.rates)), (), (), "the rates have jumps, or no formula"), None
    sign, failures = signs_along(flow, signs_of_inputs(ode)), []
    for reduction in reductions(flow, sign, chosen):
        flipped, obstacle = _colouring(flow, reduction, sign)
        kept, gone, turned = (tuple(map(label, x)) for x in (reduction.slopes, reduction.eliminated, flipped))
        proof = Cooperativity(kept, gone, turned, obstacle)
        if proof:
            return proof, reduction
        failures.append(proof)
    if not failures and chosen is not None:
        raise ValueError(
            f"The conservation laws cannot replace exactly these variables: {listing(map(label, chosen))}."
        )
    unreduced = Cooperativity(tuple(map(label, flow.rates)), (), (), "no reduction by the conservation laws was found")
    return (failures or [unreduced])[0], None


def _colouring(flow: Flow, reduction: Reduction, sign: Signs) -> tuple[list[Node], str | None]:
    """The variables to flip so that every off-diagonal slope is non-negative, or else why there are none."""
    label, opposed = flow.symbols.label, {x: [] for x in reduction.slopes}
    for x, y, slope in ((x, y, slope) for x, row in reduction.slopes.items() for y, slope in row.items() if x is not y):
        own = sign(slope)
        if own & POSITIVE and own & NEGATIVE:
            return [], f"the effect of {label(y)} on the rate of {label(x)} may have either sign"
        if own != ZERO:
            opposed[x].append((y, bool(own & NEGATIVE)))
            opposed[y].append((x, bool(own & NEGATIVE)))
    is_flipped: dict[Node, bool] = {}
    for root in (x for x in opposed if x not in is_flipped):
        is_flipped[root], stack = False, [root]
        while stack:
            x = stack.pop()
            for y, differs in opposed[x]:
                stack += [] if y in is_flipped else [y]
                if is_flipped.setdefault(y, is_flipped[x] ^ differs) != is_flipped[x] ^ differs:
                    return [], f"{label(x)} and {label(y)} lie on a negative loop"
    return [x for x in opposed if is_flipped[x]], None
