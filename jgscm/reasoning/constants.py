"""Constants of motion Σ a·x + Σ b·log x that hold for all parameter values, and the targets that keep them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from jgscm.model.activation import ActivationSet
from jgscm.numerics.expressions import Node
from jgscm.reasoning.motion import Flow, targets
from jgscm.reasoning.polynomials import multiplied_out, product
from jgscm.reasoning.relations import Relation
from jgscm.reasoning.symbols import support
from jgscm.reasoning.writing import Writer
from jgscm.structure.reduction import Row, eliminate
from jgscm.structure.terms import FIXED, ONE, Algebra, Coefficient

_LONGEST_NAME = 24
_MOST_TIDIED = 200  # laws


@dataclasses.dataclass(frozen=True)
class Law:
    """A quantity that changes at the constant rate `drift`, which the equations of motion make zero at an equilibrium.

    Attributes:
        weights: The coefficient of each variable, or of its logarithm.
        start: The quantity at t = 0.
        needs: The variables that must be held for it.
    """

    weights: dict[Node, Node]
    quantity: Node
    start: Node
    drift: Node
    needs: frozenset[str]
    active: ActivationSet

    @property
    def is_linear(self) -> bool:
        return all(atom.op == "input" for atom in self.weights)

    def relation(self, writer: Writer) -> Relation:
        text = writer.text(self.quantity)
        if len(text) > _LONGEST_NAME:
            atoms = list(self.weights)
            text = f"{writer.text(atoms[0])} ... {writer.text(atoms[-1])}" if len(atoms) > 1 else text
        return conserved(f"conserved {text}", self.quantity, self.start, self.active, guarded=not self.is_linear)


def conserved(name: str, quantity: Node, start: Node, active: ActivationSet, guarded: bool) -> Relation:
    residual = quantity - start
    if guarded:
        residual = (residual.apply("eq", residual) * abs(start).apply("lt", math.inf)).apply("select", residual, 0.0)
    return Relation(name, (residual,), active, (quantity, start), guarded=guarded)


def laws_of(flow: Flow) -> list[Law]:
    """A basis of the laws under the flow's target, the linear ones first."""
    if "laws" not in flow.memo:
        graph = flow.symbols.graph
        algebra = Algebra(graph)
        rates = dict(zip(flow.rates, algebra.expand(list(flow.rates.values()), flow.moving), strict=True))
        linear = _moieties(algebra, _cancelling(algebra, rates, drifting=True))
        # A logarithm may drift for ever while its variable settles at zero, so these laws must have no drift.
        relative = {
            abs(x).apply("log"): algebra.expand([flow.rates[x] / x], flow.moving)[0]
            for x, terms in rates.items()
            if all(dict(powers).get(x, 0) > 0 for powers in terms)
        }
        mixed = _cancelling(algebra, rates | relative, drifting=False) if relative else []
        rows = list(filter(Basis(algebra).extend, [*({x: ONE} for x in flow.resting), *linear, *mixed]))
        laws = (_law(flow, algebra, row) for row in rows)
        flow.memo["laws"] = [law for law in laws if not law.start.opaque]
    return flow.memo["laws"]


def new_laws(known: Iterable[Law], candidates: list[Law], each_alone: bool = False) -> list[Law]:
    """The candidates that are no combinations of the known laws, nor of earlier candidates unless `each_alone`."""
    if not candidates:
        return []
    basis = Basis(algebra := Algebra(candidates[0].quantity.graph))

    def row(law: Law) -> Row:
        terms = algebra.expand(list(law.weights.values()), 0)
        return {atom: term[FIXED] for atom, term in zip(law.weights, terms, strict=True) if term}

    for law in known:
        basis.extend(row(law))
    is_new = basis.remainder if each_alone else basis.extend
    return [law for law in candidates if is_new(row(law))]


class Basis:
    """Sparse rows in echelon form."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._rows: list[Row] = []
        self._places: dict[Any, int] = {}

    def remainder(self, row: Row) -> Row:
        """What is left of `row` once every pivot is taken out. It is empty for a combination of the rows."""
        row, places = dict(row), self._places
        while (place := min((places[key] for key in row if key in places), default=None)) is not None:
            pivot = next(iter(other := self._rows[place]))
            self._algebra.add_to(row, other, -(row[pivot] / other[pivot]))
            row.pop(pivot, None)
        return row

    def extend(self, row: Row) -> bool:
        """Adds what is new in `row`, and tells whether there was any."""
        if row := self.remainder(row):
            self._places[next(iter(row))] = len(self._rows)
            self._rows.append(row)
        return bool(row)


def _cancelling(algebra: Algebra, rates: dict[Node, Any], drifting: bool) -> list[Row]:
    """A basis of the combinations of rates in which all terms cancel, or all but the fixed one."""
    rows: dict[int, Row] = {number: {**terms, atom: ONE} for number, (atom, terms) in enumerate(rates.items())}

    def is_wanted(column: Any) -> bool:
        return not isinstance(column, Node) and not (drifting and column == FIXED)

    if eliminate(algebra, rows, is_wanted, lambda number, _: sum(map(is_wanted, rows[number]))) is None:
        return []
    return [{atom: c for atom, c in row.items() if isinstance(atom, Node)} for row in rows.values()]


def _moieties(algebra: Algebra, rows: list[Row]) -> list[Row]:
    """Another basis, with fewer minus signs and terms where adding one law to another gives that."""

    def untidiness(row: Row) -> tuple[int, int]:
        negative = sum(c.number < 0 for c in row.values())
        return min(negative, len(row) - negative), len(row)

    improved = len(rows) <= _MOST_TIDIED
    while improved:
        improved = False
        for i, j in itertools.permutations(range(len(rows)), 2):
            for ratio in dict.fromkeys(c / rows[j][x] for x, c in rows[i].items() if x in rows[j]):
                algebra.add_to(candidate := dict(rows[i]), rows[j], -ratio)
                if untidiness(candidate) < untidiness(rows[i]):
                    rows[i], improved = candidate, True
                    break
    return rows


def _law(flow: Flow, algebra: Algebra, row: Row) -> Law:
    symbols, graph = flow.symbols, flow.symbols.graph
    atoms = sorted(row, key=lambda atom: (atom.op != "input", atom.support))
    weights = dict(zip(atoms, _without_denominators(algebra, [row[atom] for atom in atoms]), strict=True))
    quantity, drift = graph.sum(weight * atom for atom, weight in weights.items()), graph.zero
    if all(atom in flow.rates for atom in atoms):
        parts = algebra.expand([flow.rates[x] for x in atoms], flow.moving)
        inflows = (weights[x] * algebra.node(terms.get(FIXED)) for x, terms in zip(atoms, parts, strict=True))
        drift = multiplied_out(graph.sum(inflows))
    members = symbols.within(support(atoms))
    needs = symbols.names(support([drift, *weights.values()]) & symbols.mask(flow.target))
    # A variable at rest stays so whether it is held or not, unless a rule made its rate zero.
    involved = members + [x for x in flow.resting if x.support & (drift.support | quantity.support)]
    free = symbols.names(support(members) | flow.rules_read(flow.motion.sides[x] for x in involved))
    start = flow.motion.initial[atoms[0]] if atoms[0] in flow.resting else flow.at_start(quantity)
    return Law(weights, quantity, start, drift, needs, targets(needs, free) & flow.motion.valid)


def _without_denominators(algebra: Algebra, row: list[Coefficient]) -> list[Node]:
    """The row times a factor that leaves whole numbers and no division, and makes the first weight positive."""
    plain = [algebra.node(c) for c in row]
    graph = plain[0].graph
    pairs = [
        (n.value, {}) if n.op == "constant" else (c.number, dict(c.powers)) for n, c in zip(plain, row, strict=True)
    ]
    least = {atom: min(powers.get(atom, 0) for _, powers in pairs) for _, own in pairs for atom in own}
    numbers = [number / pairs[0][0] for number, _ in pairs]
    fractions = [Fraction(number).limit_denominator(100) for number in numbers]
    if all(abs(f - number) <= 1e-14 * abs(number) for f, number in zip(fractions, numbers, strict=True)):
        numbers = [float(f * math.lcm(*(other.denominator for other in fractions))) for f in fractions]
    return [
        product(graph, frozenset((a, powers.get(a, 0) - low) for a, low in least.items()), graph.constant(number))
        for number, (_, powers) in zip(numbers, pairs, strict=True)
    ]
