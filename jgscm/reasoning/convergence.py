"""Proofs that an ODE reaches the one solution of its algebraic constraints.

If, after reduction by the conservation laws, the Jacobian is diagonally dominant by columns or by rows all over an
invariant convex set, the flow never widens distances in the 1-norm or the maximum norm. Such a flow has no cycles:
either there is no equilibrium, or every trajectory converges to one.
"""

import collections
import graphlib
import itertools
import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jgscm.numerics.calculus import jacobian
from jgscm.numerics.expressions import Node, ancestors, substituted
from jgscm.reasoning.constants import laws_of
from jgscm.reasoning.motion import Flow
from jgscm.reasoning.polynomials import ANY, NEGATIVE, POSITIVE, ZERO, Signs, sign_of_domain
from jgscm.reasoning.symbols import Symbols, evaluated, support
from jgscm.structure.presolve import presolve

_MOST_REDUCTIONS = 16
_MOST_VARIABLES = 60  # beyond which only a cascade is tried, whose proof and closed form grow no faster than it does

Matrix = dict[Node, dict[Node, Node]]


class Reduction(NamedTuple):
    """
    Attributes:
        eliminated: How each variable that a law replaces changes with each of the others.
        slopes: The Jacobian of the others, written in all variables.
    """

    eliminated: Matrix
    slopes: Matrix


def signs_along(flow: Flow, given: Mapping[str, int]) -> Signs:
    """The signs all along a trajectory, given those of the exogenous values and doses.

    A variable counts as non-negative if its domain says so, it starts so, and its rate cannot take it below zero.
    """
    symbols, graph, initial = flow.symbols, flow.symbols.graph, flow.motion.initial
    domains = symbols.signature.variable_domains

    def signs(kept: set[Node]) -> Signs:
        def of_input(node: Node) -> int:
            if node in flow.rates:
                return ZERO | POSITIVE if node in kept else ANY
            return made(initial[node]) if node in flow.resting else given.get(symbols.sources[node][0], ANY)

        made = Signs(graph, of_input)
        return made

    kept = {x for x in flow.rates if not sign_of_domain(domains[symbols.sources[x][0]]) & NEGATIVE}
    while True:
        sign = signs(kept)
        at_zero = {x: substituted([flow.rates[x]], {x: graph.zero})[0] for x in kept}
        lost = {x for x in kept if (sign(initial[x]) | sign(at_zero[x])) & NEGATIVE}
        if not lost:
            return sign
        kept -= lost


def slopes_of(flow: Flow) -> Matrix:
    """The Jacobian's entries that are not zero. The rates must not be opaque."""
    rows = zip(flow.rates, jacobian(list(flow.rates.values())), strict=True)
    return {x: {flow.symbols.within(1 << j)[0]: s for j, s in row.items() if flow.moving >> j & 1} for x, row in rows}


def moving_laws(flow: Flow) -> list[dict[Node, Node]]:
    """The weights of the linear laws among the variables that move."""
    return [law.weights for law in laws_of(flow) if law.is_linear and support(law.weights) & flow.moving]


def reductions(flow: Flow, sign: Signs, chosen: list[Node] | None = None) -> Iterator[Reduction]:
    """Some ways to replace one variable for each linear law, or the way that replaces the `chosen` ones."""
    full, laws = slopes_of(flow), moving_laws(flow)
    uses = collections.Counter(x for law in laws for x in law)
    choices = [sorted(law, key=lambda x: (uses[x], -len(full[x]), x.id)) for law in laws]
    for candidates in itertools.islice(itertools.product(*choices), _MOST_REDUCTIONS) if chosen is None else [chosen]:
        eliminated: Matrix = {}
        for law in laws:
            law = _replaced(law, eliminated)
            if (x := next((x for x in candidates if x in law and not sign(law[x]) & ZERO), None)) is not None:
                own = {x: {y: -weight / law[x] for y, weight in law.items() if y is not x}}
                eliminated = {y: _replaced(row, own) for y, row in eliminated.items()} | own
        if len(eliminated) == len(laws) == len(candidates):
            yield Reduction(
                eliminated, {x: _replaced(row, eliminated) for x, row in full.items() if x not in eliminated}
            )


def _replaced(row: dict[Node, Node], eliminated: Matrix) -> dict[Node, Node]:
    total = {x: entry for x, entry in row.items() if x not in eliminated}
    for x in filter(eliminated.__contains__, row):
        for y, change in eliminated[x].items():
            total[y] = total.get(y, x.graph.zero) + row[x] * change
    return {x: entry for x, entry in total.items() if entry is not x.graph.zero}


def converges(flow: Flow, given: Mapping[str, int]) -> bool:
    """Whether it is proved that the trajectory converges if there is an equilibrium, and that these are connected."""
    key = "converges", tuple(sorted(given.items()))
    if key not in flow.memo:
        is_tried = len(flow.rates) <= _MOST_VARIABLES or _is_cascade(flow)
        flow.memo[key] = is_tried and _never_widens(flow, signs_along(flow, given))
    return flow.memo[key]


def _is_cascade(flow: Flow) -> bool:
    """Whether no variable feeds back on those that it reads."""
    reads = {x: flow.symbols.within(rate.support & flow.moving & ~x.support) for x, rate in flow.rates.items()}
    try:
        graphlib.TopologicalSorter(reads).prepare()
    except graphlib.CycleError:
        return False
    return True


def _never_widens(flow: Flow, sign: Signs) -> bool:
    for node in ancestors(flow.rates.values()):
        is_smooth = node.op in ("input", "add", "sub", "neg", "mul", "div") or not node.support & flow.moving
        if node.opaque or not is_smooth or (node.op == "div" and sign(node.args[1]) & ZERO):
            return False
    return any(_is_dominant(_without_followers(flow, r.slopes, sign), sign) for r in reductions(flow, sign))


def _without_followers(flow: Flow, slopes: Matrix, sign: Signs) -> Matrix:
    """Leaves out each variable that feeds no other and relaxes at a fixed rate: it converges if the others do."""
    slopes, readers = dict(slopes), collections.Counter(y for x, row in slopes.items() for y in row if y is not x)
    unread = [x for x in slopes if not readers[x]]
    while unread:
        x = unread.pop()
        if (own := slopes.get(x, {}).get(x)) and not own.support & flow.moving and sign(own) == NEGATIVE:
            causes = [y for y in slopes.pop(x) if y is not x]
            readers.subtract(causes)
            unread += [y for y in causes if not readers[y]]
    return slopes


def _is_dominant(slopes: Matrix, sign: Signs) -> bool:
    by_row, by_column = collections.defaultdict(list), collections.defaultdict(list)
    for x, row in slopes.items():
        for y, slope in row.items():
            own = POSITIVE if x is y else sign(slope)
            if own & POSITIVE and own & NEGATIVE:
                return False
            for sums, at in ((by_row, x), (by_column, y)):
                sums[at].append(-slope if own & NEGATIVE else slope)
    return any(
        not any(sign(x.graph.sum(sizes)) & POSITIVE for x, sizes in sums.items()) for sums in (by_column, by_row)
    )


def closed_forms(symbols: Symbols, unknowns: list[Node], equations: list[Node]) -> set[Node]:
    """The unknowns that linear steps fix, and so prove unique, for all but exceptional values of the inputs."""
    found = presolve(symbols.graph, unknowns, [equation for equation in equations if not equation.opaque])
    generator = random.Random(0)
    values = evaluated(list(found.values.values()), lambda _: generator.uniform(0.5, 2))
    return {unknown for unknown, value in zip(found.values, values, strict=True) if np.isfinite(value)}
