"""Solves in closed form those unknowns that the constraints fix by linear steps, which proves them unique."""

import collections
import dataclasses

from jgscm.numerics.calculus import magnitudes
from jgscm.numerics.expressions import Graph, Node, bits, substituted
from jgscm.structure.reduction import Row, eliminate
from jgscm.structure.terms import FIXED, Algebra, Powers

_LEAST_PIVOT = 1e-7  # as a share of the terms that it is made of
_MOST_CANCELLATION = 1e6


@dataclasses.dataclass
class Presolved:
    """
    Attributes:
        values: Closed forms in the inputs alone, by unknown.
        conditions: Truth values. The closed forms hold, accurately, for a draw that meets them all.
        leftovers: Expressions that must be zero for any solution to exist.
        used: The equations that a closed form satisfies by construction.
    """

    values: dict[Node, Node] = dataclasses.field(default_factory=dict)
    conditions: list[Node] = dataclasses.field(default_factory=list)
    leftovers: list[Node] = dataclasses.field(default_factory=list)
    used: set[int] = dataclasses.field(default_factory=set)


def presolve(graph: Graph, unknowns: list[Node], equations: list[Node]) -> Presolved:
    solver = _Presolver(graph, unknowns, equations)
    solver.solve_singly()
    while solver.solve_jointly():
        solver.solve_singly()
    found = solver.found
    found.conditions, found.leftovers = (
        substituted(nodes, found.values) for nodes in (found.conditions, found.leftovers)
    )
    return found


class _Presolver:
    def __init__(self, graph: Graph, unknowns: list[Node], equations: list[Node]) -> None:
        self.found = Presolved()
        self._equations = equations
        self._algebra = Algebra(graph)
        self._open = sum(unknown.support for unknown in unknowns)
        self._waiting = collections.deque(range(len(self._equations)))
        self._readers = collections.defaultdict(list)
        for number, equation in enumerate(self._equations):
            for j in bits(equation.support & self._open):
                self._readers[j].append(number)

    def solve_singly(self) -> None:
        """Uses each equation of the form a x + b or a / x + b in its one open unknown."""
        while self._waiting:
            number = self._waiting.popleft()
            if (self._equations[number].support & self._open).bit_count() != 1:
                continue
            terms = self._algebra.expand([self._equations[number]], self._open)[0]
            rest = self._algebra.node(terms.pop(FIXED, None))
            if len(terms) == 1 and (sole := _sole_unknown(*terms)) and abs(sole[1]) == 1:
                slope = self._algebra.node(*terms.values())
                top, bottom = (rest, slope) if sole[1] == 1 else (slope, rest)
                self._require_pivot(bottom)
                self._settle(sole[0], -top / bottom)
                self.found.used.add(number)

    def solve_jointly(self) -> bool:
        """Eliminates the nonlinear terms as if they were further unknowns, and solves the linear rest."""
        equations = [equation for equation in self._equations if equation.support & self._open]
        rows: dict[int, Row] = dict(enumerate(self._algebra.expand(equations, self._open)))

        def reluctance(number: int, column: Powers) -> tuple[int, int, float]:
            coefficient = rows[number][column]
            return len(coefficient.powers), len(rows[number]), -abs(coefficient.number)

        def is_linear(column: Powers) -> bool:
            return (_sole_unknown(column) or (None, 0))[1] == 1

        first = eliminate(self._algebra, rows, lambda column: column != FIXED and not is_linear(column), reluctance)
        linear = None if first is None else eliminate(self._algebra, rows, is_linear, reluctance)
        if first is None or linear is None:
            return False
        before = self._open
        leftovers = [self._algebra.node(row[FIXED]) for row in rows.values() if row]
        for column, row in reversed(linear):
            others = {next(iter(key))[0]: c for key, c in row.items() if key not in (column, FIXED)}
            if not any(unknown.support & self._open for unknown in others):
                total = sum((u * self._algebra.node(c) for u, c in others.items()), self._algebra.node(row.get(FIXED)))
                value = -total / self._algebra.node(row[column])
                self.found.conditions.append(magnitudes([value])[0].apply("le", _MOST_CANCELLATION * abs(value)))
                self._settle(next(iter(column))[0], value)
        if leftovers or before != self._open:
            self.found.leftovers += leftovers
            for column, row in first + linear:
                self._require_pivot(self._algebra.node(row[column]))
        return before != self._open

    def _require_pivot(self, pivot: Node) -> None:
        self.found.conditions.append(abs(pivot).apply("gt", _LEAST_PIVOT * magnitudes([pivot])[0]))

    def _settle(self, unknown: Node, value: Node) -> None:
        self.found.values[unknown] = substituted([value], self.found.values)[0]
        self._open &= ~unknown.support
        self._waiting.extend(self._readers[unknown.support.bit_length() - 1])


def _sole_unknown(powers: Powers) -> tuple[Node, int] | None:
    """(x, p) if the product is a power of one unknown."""
    return next(iter(powers)) if len(powers) == 1 and next(iter(powers))[0].op == "input" else None
