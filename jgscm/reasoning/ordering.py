"""A causal ordering, and what follows from it: responses, adaptation and independences."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from jgscm.graph.base import Graph
from jgscm.graph.dag import DAG
from jgscm.model.names import Names, listed, listing, unknown_name
from jgscm.model.values import checked_whole
from jgscm.numerics.expressions import bits
from jgscm.reasoning.separation import connections

_MOST_SHOWN = 40  # clusters
_MOST_WORK = 10**7  # conditioning sets times edges, which is several seconds


@dataclasses.dataclass(frozen=True, repr=False)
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

    def described(self, shown: Mapping[str, str]) -> tuple[str, str]:
        """Its variables, and how they come about, with display names from `shown`."""
        variables, parents = (listing(shown.get(name, name) for name in ids) for ids in (self.variables, self.parents))
        kind = " (overdetermined)" if self.excess > 0 else " (underdetermined)" if self.excess else ""
        return variables, f"by {listing(self.equations)}, from {parents}{kind}"

    def __repr__(self) -> str:
        return "Cluster({} {})".format(*self.described({}))


@dataclasses.dataclass(frozen=True, repr=False)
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
    _joint: tuple[tuple[str, ...], ...]
    _aliases: Mapping[str, str]

    def __repr__(self) -> str:
        shown, count = {name: label for label, name in self._aliases.items() if label.isprintable()}, len(self.clusters)
        rows = [cluster.described(shown) for cluster in self.clusters[:_MOST_SHOWN]]
        width = min(max((len(variables) for variables, _ in rows), default=0), 24)
        lines = [f"{variables.ljust(width)}  {text}" for variables, text in rows]
        lines += [f"... and {count - _MOST_SHOWN} more"] * (count > _MOST_SHOWN)
        lines += [f"Redundant: {listing(self.redundant)}"] * bool(self.redundant)
        return "\n  ".join([f"Causal ordering of {count} cluster{'s' * (count != 1)}", *lines])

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
        joint = [(a, "<->", b) for names in self._joint for a, b in itertools.combinations(names, 2)]
        return Graph([*edges, *joint], nodes) if joint else DAG(edges, nodes)

    def causes_of(self, variable: str) -> tuple[str, ...]:
        """The exogenous variables, initial values and doses to which a variable can respond."""
        (variable,) = self._known([variable], self._homes, "variables that are not held")
        return tuple(cause for cause in self.causes if cause in self._upstream[variable])

    def responses_to(self, cause: str) -> tuple[str, ...]:
        """The variables that can respond to an exogenous variable, to a dose, or to a change in the named equation."""
        cause = self._aliases.get(cause, cause)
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
        lasting, cause = set(self.responses_to(cause)), self._aliases.get(cause, cause)
        return tuple(name for name, causes in self.transient.items() if cause in causes and name not in lasting)

    def independent(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the ordering implies a conditional independence, if every draw has exactly one solution.

        A variable whose cluster's parents are all known counts as known too.
        """
        a, b, known = (self._known(listed(names), self._parents, "variables") for names in (first, second, given))
        reached = connections(self._parents, dict.fromkeys(a, 1), self._determined(known))
        return not any(reached[name] for name in b)

    def independences(self, most_given: int = 1) -> list[tuple[str, str, tuple[str, ...]]]:
        """Each implied (a, b, given) among the variables, where no smaller `given` will do.

        Raises:
            ValueError: At once, if the number of sets of up to `most_given` variables times that of the edges is
                above 10⁷.
        """
        names, parents = list(self._homes), self._parents
        sizes = range(min(checked_whole("most_given", most_given, 0), len(names)) + 1)
        count = sum(math.comb(len(names), size) for size in sizes)
        if count * sum(1 + len(own) for own in parents.values()) > _MOST_WORK:
            raise ValueError(
                f"There are too many sets of up to {most_given} among {len(names)} variables to go through. "
                "Lower `most_given`, or ask .independent(a, b, given) about those that matter."
            )
        starts, found, covered = {name: 1 << at for at, name in enumerate(names)}, [], {}
        for size in sizes:
            smaller, covered = covered, {}
            for given in itertools.combinations(names, size):
                reached = connections(parents, starts, self._determined(given))
                others = (1 << len(names)) - 1 - sum(starts[name] for name in given)
                subsets = [smaller[subset] for subset in itertools.combinations(given, size - 1)] if size else []
                covered[given] = masks = []
                for at, name in enumerate(names):
                    earlier = functools.reduce(int.__or__, (subset[at] for subset in subsets), 0)
                    apart = 0 if name in given else others >> at + 1 << at + 1 & ~reached[name]
                    found += [(at, other, given) for other in bits(apart & ~earlier)]
                    masks.append(earlier | apart)
        return [(names[a], names[b], given) for a, b, given in sorted(found, key=lambda item: item[:2])]

    def _determined(self, given: Iterable[str]) -> set[str]:
        known = set(given)
        for cluster in self.clusters:
            known.update(cluster.variables if known.issuperset(cluster.parents) else ())
        return known

    @functools.cached_property
    def _parents(self) -> dict[Any, tuple[Any, ...]]:
        """The Markov ordering graph in order, with a numbered node for each joint law."""
        for cluster in (*self.overdetermined, *self.underdetermined):
            kind = "overdetermined" if cluster.excess > 0 else "underdetermined"
            part = listing(cluster.variables or cluster.equations)
            raise ValueError(f"Independences need a unique solution, but {part} is {kind}.")
        parents: dict[Any, tuple[Any, ...]] = dict.fromkeys([*range(len(self._joint)), *self.causes], ())
        for name, law in ((name, law) for law, names in enumerate(self._joint) for name in names):
            parents[name] += (law,)
        return parents | {name: cluster.parents for name, cluster in self._homes.items()}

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
        names = [self._aliases.get(name, name) for name in names]
        known = dict.fromkeys(name for name in known if isinstance(name, str))
        for stranger in (name for name in names if name not in known):
            raise ValueError(unknown_name("The ordering has no", stranger, kind, known))
        return names
