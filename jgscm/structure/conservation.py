"""Linear conservation laws that hold for all parameter values."""

import collections
from collections.abc import Collection
from typing import NamedTuple

from jgscm.numerics.expressions import Graph, Node, bits
from jgscm.structure.reduction import Row, eliminate
from jgscm.structure.terms import FIXED, ONE, Algebra


class Law(NamedTuple):
    """Σ weights[i] x[i] changes at the constant rate `drift`.

    The `dependent` variable has weight 1 here, and appears in no other law.
    """

    dependent: int
    weights: dict[int, Node]
    drift: Node


def conservation_laws(graph: Graph, rates: list[Node], delicate: Collection[int] = ()) -> list[Law]:
    """A basis of the combinations of `rates` in which every term that depends on the state cancels.

    The `delicate` variables need their own equations, and are dependent only where no other can be.
    """
    algebra = Algebra(graph)
    expansions = algebra.expand(rates, varying=-1)
    rows: dict[int, Row] = {i: {**terms, i: ONE} for i, terms in enumerate(expansions)}
    readers = collections.Counter(j for rate in rates for j in bits(rate.support))

    def reluctance(i: int, _: object) -> tuple[bool, bool, int]:
        # A law replaces its dependent variable's row. That suits a row with no diagonal entry, or else a dense one.
        return i not in delicate, not rates[i].support >> i & 1, readers[i] + rates[i].support.bit_count()

    if eliminate(algebra, rows, lambda column: not isinstance(column, int) and column != FIXED, reluctance) is None:
        return []
    laws = []
    for dependent, row in rows.items():
        weights = {i: algebra.node(row[i]) for i in sorted(key for key in row if isinstance(key, int))}
        inflows = (weight * algebra.node(expansions[i].get(FIXED)) for i, weight in weights.items())
        laws.append(Law(dependent, weights, graph.sum(inflows) if FIXED in row else graph.zero))
    return laws
