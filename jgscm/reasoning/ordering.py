"""Causal ordering under an intervention: which equations fix which variables, and what follows from that."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any

from jgscm.graph.base import Graph
from jgscm.graph.dag import DAG
from jgscm.model.gscm import GSCM
from jgscm.model.names import Names, indexed, listed, listing, unknown_name
from jgscm.numerics.expressions import Node
from jgscm.reasoning.constants import extend
from jgscm.reasoning.convergence import closed_forms
from jgscm.reasoning.derivation import LIMIT, Derived, as_constraints
from jgscm.reasoning.marginalization import Marginal
from jgscm.reasoning.motion import flow_of, is_autonomous
from jgscm.reasoning.polynomials import multiplied_out, summed
from jgscm.reasoning.relations import theory_of
from jgscm.reasoning.separation import joint_edges
from jgscm.reasoning.symbols import Symbols, support
from jgscm.structure.ordering import is_linear, ordered_blocks
from jgscm.structure.terms import Algebra, Terms


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Equations that are solved together for some variables, given the `parents`.

    Attributes:
        equations: Their names. "a & b" is a combination of two, and "limit" stands for the dynamics.
        parents: Variables of earlier clusters, targets and exogenous variables.
        excess: How many more equations than variables there are.
    """

    equations: tuple[str, ...]
    variables: tuple[str, ...]
    parents: tuple[str, ...]
    excess: int


@dataclasses.dataclass(frozen=True)
class CausalOrdering:
    """What `causal_ordering` returns. Its statements hold for all but exceptional values, such as a rate of zero.

    Attributes:
        clusters: Each after those of its parents.
        causes: The exogenous variables and the targets.
        redundant: The equations that are combinations of the others, and are left out.
        transient: For an ODE, all the causes of each variable's trajectory.
    """

    clusters: tuple[Cluster, ...]
    causes: tuple[str, ...]
    redundant: tuple[str, ...]
    transient: dict[str, frozenset[str]]
    _joint: tuple[tuple[str, str, str], ...]

    @property
    def overdetermined(self) -> tuple[Cluster, ...]:
        """The clusters with more equations than variables, which have a solution only by coincidence."""
        return tuple(cluster for cluster in self.clusters if cluster.excess > 0)

    @property
    def underdetermined(self) -> tuple[Cluster, ...]:
        return tuple(cluster for cluster in self.clusters if cluster.excess < 0)

    @property
    def graph(self) -> DAG:
        """The causal ordering graph. A cluster is one node, named as in "{f1: O}"."""
        names = {c: f"{{{', '.join(c.equations)}: {', '.join(c.variables)}}}" for c in self.clusters}
        homes = {variable: name for cluster, name in names.items() for variable in cluster.variables}
        edges = {(homes.get(parent, parent), name): None for c, name in names.items() for parent in c.parents}
        return DAG(edges, [*self.causes, *names.values()])

    @functools.cached_property
    def markov_graph(self) -> Graph:
        """The Markov ordering graph, for independences only. Exogenous variables with a joint law are joined by <->."""
        edges = [(parent, variable) for c in self.clusters for variable in c.variables for parent in c.parents]
        nodes = [*self.causes, *self._homes]
        return Graph([*edges, *self._joint], nodes) if self._joint else DAG(edges, nodes)

    def causes_of(self, variable: str) -> tuple[str, ...]:
        """The exogenous variables, initial values and doses to which a variable can respond."""
        (variable,) = self._known([variable], self._homes, "variables that are not held")
        return tuple(cause for cause in self.causes if cause in self._upstream[variable])

    def responses_to(self, cause: str) -> tuple[str, ...]:
        """The variables that can respond to an exogenous variable, to a dose, or to a change in the named equation."""
        entered = [c for c in self.clusters if any(cause in name.split(" & ") or cause == name for name in c.equations)]
        equations = (name for cluster in self.clusters for name in cluster.equations)
        if cause in self.redundant:
            raise ValueError(f"The equation {cause!r} repeats others. Replace it, and order the new model.")
        if not entered:
            self._known([cause], [*self.causes, *equations], "exogenous variables, targets and equations")
        moved = {variable for cluster in entered for variable in cluster.variables}
        sources = moved | ({cause} & set(self.causes))
        return tuple(name for name, upstream in self._upstream.items() if name in moved or upstream & sources)

    def adapts_to(self, cause: str) -> tuple[str, ...]:
        """The variables of an ODE whose trajectory the cause can move, but not their limit: perfect adaptation."""
        lasting = self.responses_to(cause)
        return tuple(name for name, causes in self.transient.items() if cause in causes and name not in lasting)

    def independent(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the ordering implies a conditional independence, if every draw has exactly one solution.

        A variable whose cluster's parents are all known counts as known too.
        """
        for cluster in (*self.overdetermined, *self.underdetermined):
            kind = "overdetermined" if cluster.excess > 0 else "underdetermined"
            part = listing(cluster.variables or cluster.equations)
            raise ValueError(f"Independences need a unique solution, but {part} is {kind}.")
        nodes = self.markov_graph.nodes
        a, b, known = (set(self._known(listed(names), nodes, "variables")) for names in (first, second, given))
        for cluster in self.clusters:
            known.update(cluster.variables if known.issuperset(cluster.parents) else ())
        a, b = a - known, b - known
        return not (a and b) or (not a & b and self.markov_graph.d_separated(a, b, known))

    def independences(self, most_given: int = 1) -> list[tuple[str, str, tuple[str, ...]]]:
        """Each implied (a, b, given) among the variables, where no smaller `given` will do."""
        found = []
        for a, b in itertools.combinations(self._homes, 2):
            others, minimal = [name for name in self._homes if name not in (a, b)], []
            for given in (g for size in range(most_given + 1) for g in itertools.combinations(others, size)):
                if not any(set(given).issuperset(smaller) for smaller in minimal) and self.independent(a, b, given):
                    minimal.append(given)
            found += [(a, b, given) for given in minimal]
        return found

    @functools.cached_property
    def _homes(self) -> dict[str, Cluster]:
        return {variable: cluster for cluster in self.clusters for variable in cluster.variables}

    @functools.cached_property
    def _upstream(self) -> dict[str, frozenset[str]]:
        upstream: dict[str, frozenset[str]] = {}
        for cluster in self.clusters:
            found = frozenset(cluster.parents).union(*(upstream.get(parent, ()) for parent in cluster.parents))
            upstream |= dict.fromkeys(cluster.variables, found)
        return upstream

    def _known(self, names: Iterable[str], known: Iterable[str], kind: str) -> list[str]:
        names, known = list(names), dict.fromkeys(known)
        for stranger in (name for name in names if name not in known):
            raise ValueError(unknown_name("The ordering has no", stranger, kind, known))
        return names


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
    transient = {symbols.label(x): frozenset(_labels(symbols, mask)) for x, mask in paths.items()}
    return CausalOrdering(tuple(clusters), causes, tuple(redundant), transient, _joint(model, symbols))


def _labels(symbols: Symbols, mask: int) -> tuple[str, ...]:
    """Variables by element, and exogenous variables whole."""
    labels = (
        symbols.label(x) if x.support & symbols.variables else symbols.sources[x][0] for x in symbols.within(mask)
    )
    return tuple(dict.fromkeys(labels))


def _joint(model: GSCM, symbols: Symbols) -> tuple[tuple[str, str, str], ...]:
    """The pairs of causes that may depend on each other, the elements of one dose among them."""
    pairs: list[Any] = [
        pair
        for name in model.interventions
        for pair in itertools.combinations(_labels(symbols, symbols.mask([name])), 2)
    ]
    for a, _, b in joint_edges(model):
        pairs += itertools.product(*(_labels(symbols, symbols.mask([name])) for name in (a, b)))
    return tuple((a, "<->", b) for a, b in pairs)


def _essential(
    symbols: Symbols, equations: dict[str, Node], unknowns: int, combine: bool
) -> tuple[dict[str, Node], list[str]]:
    """Linearly independent equations with the same solutions, and the names of the others."""
    algebra, basis = Algebra(symbols.graph), []
    rows = dict(zip(equations, algebra.expand(list(equations.values()), unknowns), strict=True))
    is_kept = {name: extend(algebra, basis, rows[name]) for name in sorted(rows, key=lambda name: len(rows[name]))}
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
    reach = {x: support([motion.sides[x], motion.initial.get(x, x)]) for x in free}
    for middle in free:  # Warshall's transitive closure
        reach = {x: mask | reach[middle] if mask & middle.support else mask for x, mask in reach.items()}
    return {x: mask & causes for x, mask in reach.items()}
