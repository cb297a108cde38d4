"""Eliminating variables from constraints while keeping track of the targets under which each holds (appendix A.3)."""

import collections
import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from jgscm.model.activation import always, never
from jgscm.model.domain import Domain
from jgscm.numerics.expressions import Node, ancestors, substituted
from jgscm.reasoning.polynomials import NEGATIVE, ZERO, Signs, is_zero, linear_parts, ratio, tidied
from jgscm.reasoning.relations import Relation, Theory
from jgscm.reasoning.symbols import Symbols

_LARGEST = 2000  # nodes of one constraint. Beyond this a closed form helps nobody.


class Eliminated(NamedTuple):
    """
    Attributes:
        gone: The hidden variables that no constraint reads any more.
        exact: Whether every coefficient that was divided by is proved not to be zero.
    """

    theory: Theory
    gone: frozenset[str]
    exact: bool

    @property
    def symbols(self) -> Symbols:
        return self.theory.symbols


def informative(relations: Iterable[Relation], variables: Collection[str]) -> list[Relation]:
    """Without those that no target activates, and those that every point satisfies."""
    simplified = (dataclasses.replace(r, active=r.active.simplified(variables)) for r in relations)
    return [r for r in simplified if r.active != never and not all(map(is_zero, r.residuals))]


def are_equivalent(a: Relation, b: Relation, symbols: Symbols, sign: Signs) -> bool:
    if len(a.residuals) != len(b.residuals) or (a.support ^ b.support) & symbols.variables:
        return False
    factors = (ratio(x, y, symbols.variables) for x, y in zip(a.residuals, b.residuals, strict=True))
    return all(factor is not None and not sign(factor) & ZERO for factor in factors)


def eliminated(theory: Theory, hidden: Mapping[str, Domain], variables: Collection[str], sign: Signs) -> Eliminated:
    """The constraints under the targets among `variables`, with as many of the `hidden` put in as have closed forms."""
    symbols, relations = theory.symbols, []
    for relation in theory.relations:
        active = relation.active
        for name in hidden.keys() & active.names:
            active = active.given(name, False)
        relations.append(dataclasses.replace(relation, active=active))
    relations, gone, exact = informative(relations, variables), set(), True
    is_open = not any(relation.opaque for relation in relations)
    while is_open:
        is_open = False
        for name in (name for name in hidden if name not in gone):
            step = _Step(symbols, name, hidden[name], variables, sign)
            if (fewer := step.without(relations)) is not None:
                relations, is_open, exact = fewer, True, exact and step.exact
                gone.add(name)
    kept, alike = [], collections.defaultdict(list)
    for relation in relations:
        others = alike[relation.support & symbols.variables]
        repeats = (other for other in others if are_equivalent(relation, other, symbols, sign))
        if not any((relation.active & ~other.active).example(variables) is None for other in repeats):
            kept.append(relation)
            others.append(relation)
    return Eliminated(Theory(symbols, tuple(kept)), frozenset(gone), exact)


class _Step:
    """The elimination of one variable. Each constraint that gives it serves under the targets where it is active."""

    def __init__(self, symbols: Symbols, name: str, domain: Domain, variables: Collection[str], sign: Signs) -> None:
        self._symbols, self._name, self._domain, self._variables, self._sign = symbols, name, domain, variables, sign
        self.exact = True

    def without(self, relations: list[Relation]) -> list[Relation] | None:
        most = 4 * len(relations)
        for unknown in self._symbols.nodes[self._name]:
            while readers := [r for r in relations if r.support & unknown.support]:
                readers.sort(key=lambda r: (r.active != always, r.support.bit_count()))
                changes = next(filter(None, (self._pivoted(pivot, readers, unknown) for pivot in readers)), None)
                if changes is None:
                    return None
                relations = _named_apart([new for r in relations for new in changes.get(r.name, [r])])
                if len(relations) > most:
                    return None
        return relations

    def _pivoted(self, pivot: Relation, readers: list[Relation], unknown: Node) -> dict[str, list[Relation]] | None:
        """What takes the place of each reader, if `pivot` gives a power of the unknown."""
        position = next(at for at, node in enumerate(pivot.residuals) if node.support & unknown.support)
        parts = None if pivot.guarded else linear_parts(pivot.residuals[position], unknown)
        if parts is None:
            return None
        slope, power, rest = parts
        is_proved = not self._sign(slope) & ZERO
        if not is_proved and (slope.support & self._symbols.variables or self._sign(slope) == ZERO):
            return None
        value = tidied(-rest / slope, self._symbols.variables)
        if (bounds := self._bounds(value, power, pivot)) is None:
            return None
        others = pivot.residuals[:position] + pivot.residuals[position + 1 :]
        changes = {}
        for reader in readers:
            nodes = [
                self._put(node, unknown, power, value) for node in (others if reader is pivot else reader.residuals)
            ]
            if None in nodes or len(ancestors(filter(None, nodes))) > _LARGEST:
                return None
            put = Relation(
                reader.name, tuple(filter(None, nodes)), reader.active & pivot.active, guarded=reader.guarded
            )
            if reader.sides and reader.symbol != "=":
                left, right = (self._put(side, unknown, power, value) or side for side in reader.sides)
                put = dataclasses.replace(put, sides=(left, right), symbol=reader.symbol)
            elsewhere = dataclasses.replace(reader, active=reader.active & ~pivot.active)
            changes[reader.name] = informative([put, elsewhere, *(bounds if reader is pivot else ())], self._variables)
        self.exact &= is_proved
        return changes

    def _put(self, node: Node, unknown: Node, power: int, value: Node) -> Node | None:
        """The node where unknown^power has that value."""
        if not node.support & unknown.support:
            return node
        if (parts := linear_parts(node, unknown)) and parts[1] == power:
            return tidied(parts[0] * value + parts[2], self._symbols.variables)
        if power == 1 or self._domain.lower >= 0:
            return substituted([node], {unknown: value.apply("pow", 1 / power)})[0]
        return None

    def _bounds(self, value: Node, power: int, pivot: Relation) -> list[Relation] | None:
        """The constraints that keep the hidden variable in its domain, or None if they cannot be written."""
        graph, lower, upper, closed = value.graph, self._domain.lower, self._domain.upper, self._domain.closed
        if power != 1:
            if upper < math.inf or lower not in (0, -math.inf) or (power < 0 and lower < 0):
                return None
            lower, closed = (0.0 if power % 2 == 0 else lower), power > 0 and (closed or lower < 0)
        bounds = []
        for end, room, op, symbol in ((lower, value - lower, "g", ">"), (upper, upper - value, "l", "<")):
            if math.isfinite(end) and self._sign(room) & (NEGATIVE if closed else NEGATIVE | ZERO):
                is_outside = 1 - value.apply(op + ("e" if closed else "t"), end)
                sides = value, graph.constant(end)
                bounds.append(
                    Relation(f"domain of {self._name}", (is_outside,), pivot.active, sides, symbol + "=" * closed)
                )
        return bounds


def _named_apart(relations: list[Relation]) -> list[Relation]:
    named: dict[str, Relation] = {}
    for relation in relations:
        name = relation.name
        while name in named:
            name += "'"
        named[name] = relation if name == relation.name else dataclasses.replace(relation, name=name)
    return list(named.values())
