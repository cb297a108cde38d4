"""`causal_ordering`: which equations fix which variables under an intervention."""

import collections
import functools
import graphlib
from typing import Any

from jgscm.model.names import indexed
from jgscm.numerics.expressions import Node
from jgscm.reasoning.constants import Basis
from jgscm.reasoning.convergence import closed_forms
from jgscm.reasoning.derivation import LIMIT, Derived, as_constraints
from jgscm.reasoning.marginalization import Marginal
from jgscm.reasoning.motion import flow_of, is_autonomous
from jgscm.reasoning.ordering import CausalOrdering, Cluster
from jgscm.reasoning.polynomials import multiplied_out, summed
from jgscm.reasoning.relations import theory_of
from jgscm.reasoning.separation import joint_groups
from jgscm.reasoning.symbols import Symbols, support
from jgscm.structure.ordering import is_linear, ordered_blocks, strong_components
from jgscm.structure.terms import Algebra, Terms


def causal_ordering(model: Any) -> CausalOrdering:
    """Orders the constraints that are active under the model's interventions.

    An ODE's equations are first combined to read as few variables as they can. Where they may then have several
    solutions, the trajectory chooses, so all that it depends on becomes a parent. A marginal model is ordered together
    with its hidden variables.

    Example:
        >>> from jgscm import paper
        >>> causal_ordering(paper.bathtub()).responses_to("K")
        ('P', 'D')
    """
    model = as_constraints(model, "causal_ordering")
    model = model.source if isinstance(model, Marginal) else model
    target, is_derived = frozenset(model.interventions), isinstance(model, Derived)
    theory = model.theory([target]) if isinstance(model, Derived) else theory_of(model)
    symbols = theory.symbols
    unknowns = symbols.variables & ~symbols.mask(target)
    equations = {
        indexed(relation.name, (at,) * (len(relation.residuals) > 1)): node
        for relation in theory.active(target)
        for at, node in enumerate(relation.residuals)
        if not relation.guarded
    }
    equations, redundant = _essential(symbols, equations, unknowns, combine=is_derived)
    names, nodes = list(equations), list(equations.values())
    paths = _path_causes(model, symbols) if isinstance(model, Derived) else {}
    unique = support(closed_forms(symbols, symbols.within(unknowns), nodes)) if is_derived else 0
    clusters = []
    for block in ordered_blocks([node.support for node in nodes], unknowns):
        own, members = [nodes[i] for i in block.equations], symbols.within(block.unknowns)
        parents, labels, excess = support(own) & ~block.unknowns, [names[i] for i in block.equations], block.excess
        if is_derived and block.unknowns & ~unique and (excess < 0 or not is_linear(own, block.unknowns, unknowns)):
            parents = functools.reduce(int.__or__, (paths[x] for x in members), parents)
            labels, excess = [*labels, LIMIT], max(excess, 0)
        clusters.append(Cluster(tuple(labels), tuple(map(symbols.label, members)), _labels(symbols, parents), excess))
    causes = _labels(symbols, symbols.mask([*model.exogenous, *target]))
    labelled = {mask: frozenset(_labels(symbols, mask)) for mask in set(paths.values())}
    transient = {symbols.label(x): labelled[mask] for x, mask in paths.items()}
    groups = [*joint_groups(model), *([name] for name in model.interventions)]  # a dose's elements may be dependent
    joint = tuple(shared for names in groups if len(shared := _labels(symbols, symbols.mask(names))) > 1)
    return CausalOrdering(tuple(clusters), causes, tuple(redundant), transient, joint, model.signature.aliases)


def _labels(symbols: Symbols, mask: int) -> tuple[str, ...]:
    """Variables by element, and exogenous variables whole."""
    labels = (
        symbols.label(x) if x.support & symbols.variables else symbols.sources[x][0] for x in symbols.within(mask)
    )
    return tuple(dict.fromkeys(labels))


def _essential(
    symbols: Symbols, equations: dict[str, Node], unknowns: int, combine: bool
) -> tuple[dict[str, Node], list[str]]:
    """Linearly independent equations with the same solutions, and the names of the others."""
    basis = Basis(algebra := Algebra(symbols.graph))
    rows = dict(zip(equations, algebra.expand(list(equations.values()), unknowns), strict=True))
    is_kept = {name: basis.extend(rows[name]) for name in sorted(rows, key=lambda name: len(rows[name]))}
    redundant = [name for name in rows if not is_kept[name] and rows[name]]
    rows = {name: row for name, row in rows.items() if is_kept[name]}
    mixed = _sparser(algebra, rows, unknowns) if combine else {}
    return {
        " & ".join(mixed.get(name, [name])): (
            multiplied_out(summed(symbols.graph, algebra, row)) if name in mixed else equations[name]
        )
        for name, row in rows.items()
    }, redundant


def _sparser(algebra: Algebra, rows: dict[str, Terms], unknowns: int) -> dict[str, dict[str, None]]:
    """Adds one equation to another wherever that drops unknowns and brings in none. Returns what each is made of."""

    def reads(row: Terms) -> int:
        return support(atom for powers in row for atom, _ in powers) & unknowns

    mixed: dict[str, dict[str, None]] = {}
    improved = True
    while improved:
        improved, holders = False, collections.defaultdict(list)
        for name, powers in ((name, powers) for name, row in rows.items() for powers in row if powers):
            holders[powers].append(name)
        for name, row in rows.items():
            before, options = reads(row), []
            for powers, other in (
                (p, other) for p in row for other in holders[p] if other != name and p in rows[other]
            ):
                algebra.add_to(candidate := dict(row), rows[other], -(row[powers] / rows[other][powers]))
                if (after := reads(candidate)) != before and not after & ~before and reads(rows[other]).bit_count() > 1:
                    options.append((after.bit_count(), len(options), other, candidate))
            if options:
                *_, other, rows[name] = min(options)
                mixed[name], improved = mixed.get(name, {name: None}) | mixed.get(other, {other: None}), True
    return mixed


def _path_causes(model: Derived, symbols: Symbols) -> dict[Node, int]:
    """The bits of the exogenous variables and doses on which each free variable's trajectory depends."""
    ode, held = model.ode, symbols.mask(model.interventions)
    free, causes = symbols.within(symbols.variables & ~held), symbols.mask(model.exogenous) | held
    if not is_autonomous(ode):
        return dict.fromkeys(free, causes)
    motion = flow_of(ode).motion
    reads = [support([motion.sides[x], motion.initial.get(x, x)]) for x in free]
    places = {x: at for at, x in enumerate(free)}
    edges = [(places[y], at) for at, mask in enumerate(reads) for y in symbols.within(mask & ~causes) if y in places]
    labels = strong_components(edges, len(free))
    before, reach = {label: set() for label in labels}, dict.fromkeys(labels, 0)
    for a, b in edges:
        before[labels[b]] |= {labels[a]} - {labels[b]}
    for label, mask in zip(labels, reads, strict=True):
        reach[label] |= mask & causes
    for label in graphlib.TopologicalSorter(before).static_order():
        reach[label] = functools.reduce(int.__or__, map(reach.__getitem__, before[label]), reach[label])
    return {x: reach[label] for x, label in zip(free, labels, strict=True)}
