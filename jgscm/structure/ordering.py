"""Causal ordering: the clusters in which equations can be solved one after another (Dulmage–Mendelsohn)."""

import graphlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jgscm.numerics.expressions import Node, bits
from jgscm.structure.terms import Algebra


class Block(NamedTuple):
    """Equations by number, and a bit for each unknown that they fix once the earlier blocks are solved."""

    equations: tuple[int, ...]
    unknowns: int

    @property
    def excess(self) -> int:
        """Positive in the overdetermined part, and negative in the underdetermined part."""
        return len(self.equations) - self.unknowns.bit_count()


def ordered_blocks(supports: Sequence[int], unknowns: int) -> list[Block]:
    """The blocks, each after those whose unknowns it reads. `supports` has a bit for all that each equation reads."""
    from scipy.sparse import csgraph

    columns = {bit: column for column, bit in enumerate(bits(unknowns))}
    count, size = len(supports), len(supports) + len(columns)
    pairs = [(i, columns[bit]) for i, support in enumerate(supports) for bit in bits(support & unknowns)]
    matches = (
        csgraph.maximum_bipartite_matching(_sparse(pairs, count, len(columns)), "column") if pairs else [-1] * count
    )

    # Equations are nodes 0 to count, and unknowns follow.
    reads = [(count + j, i) for i, j in pairs]
    edges = reads + [(i, count + j) for i, j in enumerate(matches) if j >= 0]
    spare_equations = [i for i, j in enumerate(matches) if j < 0]
    spare_unknowns = set(range(count, size)).difference(b for _, b in edges[len(reads) :])
    # Alternating paths from what is unmatched reach the two irregular parts, whose pieces have no inner order.
    for spares, arcs in ((spare_equations, [(b, a) for a, b in edges]), (spare_unknowns, list(edges))):
        rooted = _sparse([*arcs, *((size, spare) for spare in spares)], size + 1, size + 1)
        part = set(csgraph.breadth_first_order(rooted, size, return_predecessors=False).tolist())
        edges += [(i, j) for j, i in reads if i in part and j in part]
    labels = strong_components(edges, size)
    before: dict[int, set[int]] = {label: set() for label in labels}
    members: dict[int, list[int]] = {label: [] for label in labels}
    for a, b in reads:
        before[labels[b]] |= {labels[a]} - {labels[b]}
    for node, label in enumerate(labels):
        members[label].append(node)
    masks = [1 << bit for bit in columns]
    return [
        Block(
            tuple(i for i in members[label] if i < count), sum(masks[j - count] for j in members[label] if j >= count)
        )
        for label in graphlib.TopologicalSorter(before).static_order()
    ]


def is_linear(equations: list[Node], own: int, varying: int) -> bool:
    """Whether the equations are linear in their `own` unknowns, with coefficients that read nothing `varying`."""
    rows = Algebra(equations[0].graph).expand(equations, varying) if equations else []
    terms = (list(powers) for row in rows for powers in row if any(atom.support & own for atom, _ in powers))
    return all(len(term) == 1 and term[0][0].op == "input" and term[0][1] == 1 for term in terms)


def strong_components(edges: Sequence[tuple[int, int]], size: int) -> list[int]:
    """A label for each node, equal for those that can reach each other."""
    from scipy.sparse import csgraph

    return csgraph.connected_components(_sparse(edges, size, size), connection="strong")[1].tolist() if size else []


def _sparse(pairs: Sequence[tuple[int, int]], *shape: int) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix((np.ones(len(pairs)), tuple(np.array(pairs, int).reshape(-1, 2).T)), shape)
