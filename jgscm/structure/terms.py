"""Writes expressions as sums of terms: a coefficient that is fixed during a solve, times a product of varying factors.

A coefficient carries its value at one random point, modulo a large prime. That tells, for all parameter values at
once, whether a combination cancels, with no rounding and with a chance of error below 1e-15.
"""

import collections
import dataclasses
import math
import random
from fractions import Fraction

from jgscm.numerics.expressions import Graph, Node, ancestors

_PRIME = 2**61 - 1
_SMALL = 1000  # numerators and denominators that count as simple
_MOST_PRODUCTS = 64

Powers = frozenset[tuple[Node, int]]
FIXED: Powers = frozenset()
"""The term that has no varying factor."""


def _product(a: Powers, b: Powers, sign: int = 1) -> Powers:
    if not b:
        return a
    powers = dict(a)
    for atom, power in b:
        powers[atom] = powers.get(atom, 0) + sign * power
    return frozenset(item for item in powers.items() if item[1])


@dataclasses.dataclass(frozen=True, slots=True)
class Coefficient:
    """`number` times a product of powers. It is never identically zero."""

    fingerprint: int
    number: float
    powers: Powers = FIXED

    def __mul__(self, other: "Coefficient") -> "Coefficient":
        fingerprint = self.fingerprint * other.fingerprint % _PRIME
        return Coefficient(fingerprint, self.number * other.number, _product(self.powers, other.powers))

    def __truediv__(self, other: "Coefficient") -> "Coefficient":
        fingerprint = self.fingerprint * pow(other.fingerprint, -1, _PRIME) % _PRIME
        return Coefficient(fingerprint, self.number / other.number, _product(self.powers, other.powers, -1))

    def __neg__(self) -> "Coefficient":
        return Coefficient(_PRIME - self.fingerprint, -self.number, self.powers)


ONE = Coefficient(1, 1.0)
Terms = dict[Powers, Coefficient]


class Algebra:
    """Arithmetic on coefficients and on sums of terms."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._random = random.Random(0)
        self._atoms: dict[Node, Coefficient] = {}
        self._sums: dict[int, Coefficient] = {}

    def expand(self, nodes: list[Node], varying: int) -> list[Terms]:
        """The terms of each node. `varying` has a bit for each unknown that is not fixed."""
        terms: dict[Node, Terms] = {}
        everything = ancestors(nodes)
        atoms = {node for node in everything if node.op not in ("add", "sub", "neg", "mul", "div")}
        uses = collections.Counter([*nodes, *(arg for node in everything for arg in node.args)])
        for node in ancestors(nodes, atoms):
            if node in atoms:
                terms[node] = self._whole(node, varying)
                continue
            a, b = terms[node.args[0]], terms[node.args[-1]]
            if node.op in ("add", "sub", "neg"):
                # A long sum grows in place.
                terms[node] = {} if node.op == "neg" else a if uses[node.args[0]] == 1 else dict(a)
                self.add_to(terms[node], b, ONE if node.op == "add" else -ONE)
            elif node.op == "div":
                divisor = b if len(b) == 1 else self._whole(node.args[1], varying)
                inverse = {_product(FIXED, powers, -1): ONE / c for powers, c in divisor.items()}
                terms[node] = self._times(a, inverse) if inverse else self._whole(node, varying)
            elif min(len(a), len(b)) > 1 and len(a) * len(b) > _MOST_PRODUCTS:
                terms[node] = self._whole(node, varying)
            else:
                terms[node] = self._times(a, b)
        return [dict(terms[node]) for node in nodes]

    def add_to(self, total: dict, other: dict, multiplier: Coefficient) -> None:
        for key, coefficient in other.items():
            scaled = coefficient if multiplier is ONE else coefficient * multiplier
            if (combined := self._sum(total[key], scaled) if key in total else scaled) is None:
                del total[key]
            else:
                total[key] = combined

    def node(self, coefficient: Coefficient | None) -> Node:
        if coefficient is None:
            return self._graph.zero
        if simple := _simple_fraction(coefficient.fingerprint):
            return self._graph.constant(float(simple))
        node = self._graph.constant(coefficient.number)
        for atom, power in sorted(coefficient.powers, key=lambda item: (item[1] < 0, item[0].id)):
            node = node * atom**power if power > 0 else node / atom**-power
        return node

    def _times(self, a: Terms, b: Terms) -> Terms:
        product: Terms = {}
        for powers, coefficient in b.items():
            self.add_to(product, {_product(own, powers): c for own, c in a.items()}, coefficient)
        return product

    def _whole(self, node: Node, varying: int) -> Terms:
        """The node as a single factor. Opaque nodes count as varying, so that coefficients can be evaluated."""
        if node.support & varying or node.opaque:
            return {frozenset([(node, 1)]): ONE}
        if node is self._graph.zero:
            return {}
        if node not in self._atoms:
            if math.isfinite(node.value):
                self._atoms[node] = Coefficient(_fingerprint(node.value), node.value)
            else:
                self._atoms[node] = Coefficient(self._random.randrange(1, _PRIME), 1.0, frozenset([(node, 1)]))
        return {FIXED: self._atoms[node]}

    def _sum(self, a: Coefficient, b: Coefficient) -> Coefficient | None:
        fingerprint = (a.fingerprint + b.fingerprint) % _PRIME
        if not fingerprint:
            return None
        if a.powers == b.powers:
            return Coefficient(fingerprint, a.number + b.number, a.powers) if a.number != -b.number else None
        if simple := _simple_fraction(fingerprint):
            return Coefficient(fingerprint, float(simple))
        # Shared factors stay outside the sum, so that a later division cancels them even where they are zero.
        shared = a.powers & b.powers
        rest = [dataclasses.replace(c, powers=c.powers - shared) for c in (a, b)]
        if fingerprint not in self._sums:
            parts = [self.node(dataclasses.replace(c, fingerprint=0)) for c in rest]
            self._sums[fingerprint] = Coefficient(
                fingerprint, 1.0, _product(shared, frozenset([(parts[0] + parts[1], 1)]))
            )
        return self._sums[fingerprint]


def _fingerprint(number: float) -> int:
    """That of the fraction or decimal that the number stands for: 0.1 + 0.2 is 3/10."""
    fraction = Fraction(number).limit_denominator(_SMALL)
    if abs(fraction - number) > 1e-15 * abs(number):
        fraction = Fraction(f"{number:.15g}")
    return fraction.numerator * pow(fraction.denominator, -1, _PRIME) % _PRIME


def _simple_fraction(fingerprint: int) -> Fraction | None:
    """The simple fraction with this fingerprint, by rational reconstruction."""
    (previous, numerator), (before, denominator) = (_PRIME, fingerprint), (0, 1)
    while numerator > _SMALL and abs(denominator) <= _SMALL:
        quotient = previous // numerator
        previous, numerator = numerator, previous - quotient * numerator
        before, denominator = denominator, before - quotient * denominator
    return Fraction(numerator, denominator) if numerator and abs(denominator) <= _SMALL else None
