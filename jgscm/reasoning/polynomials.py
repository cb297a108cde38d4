"""Multiplying expressions out, to simplify them and to prove their signs."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgscm.model.base import Model
from jgscm.model.domain import Domain, real
from jgscm.model.inputs import inputs_of
from jgscm.model.values import is_random, is_traced
from jgscm.numerics.expressions import COMPARISONS, Graph, Node, ancestors
from jgscm.reasoning.symbols import Symbols
from jgscm.structure.terms import FIXED, Algebra, Powers, Terms

NEGATIVE, ZERO, POSITIVE = 1, 2, 4
"""A sign is a set of these bits: all that a value might be."""
ANY = NEGATIVE | ZERO | POSITIVE

_EVERYTHING = -1
_SIGN_KEEPING = {"tanh", "sinh", "atan", "asinh", "erf", "expm1", "cbrt", "sign"}
_MOST_CLEARINGS = 3


def product(graph: Graph, powers: Powers, start: Node | None = None) -> Node:
    node = start or graph.one
    for atom, power in sorted(powers, key=lambda item: (item[1] < 0, item[0].id)):
        node = node * atom**power if power > 0 else node / atom**-power
    return node


def summed(graph: Graph, algebra: Algebra, terms: Terms) -> Node:
    return graph.sum(product(graph, powers, algebra.node(c)) for powers, c in terms.items())


def multiplied_out(node: Node) -> Node:
    algebra = Algebra(node.graph)
    return summed(node.graph, algebra, algebra.expand([node], _EVERYTHING)[0])


def tidied(node: Node, variables: int) -> Node:
    """The node as a sum of products of the variables, each with one fraction of the other inputs in front."""
    graph, algebra = node.graph, Algebra(node.graph)

    def fraction(coefficient: Node) -> Node:
        numerator, denominator = _over_one_denominator(graph, algebra, algebra.expand([coefficient], _EVERYTHING)[0])
        return product(graph, denominator, multiplied_out(numerator))

    terms = algebra.expand([node], variables)[0]
    return graph.sum(product(graph, powers, fraction(algebra.node(c))) for powers, c in terms.items())


def _over_one_denominator(graph: Graph, algebra: Algebra, terms: Terms) -> tuple[Node, Powers]:
    lowest: dict[Node, int] = {}
    for atom, power in (factor for powers in terms for factor in powers if factor[1] < 0):
        lowest[atom] = min(power, lowest.get(atom, 0))
    cleared = {
        frozenset((a, dict(powers).get(a, 0) - lowest.get(a, 0)) for a in {*dict(powers), *lowest}): c
        for powers, c in terms.items()
    }
    return summed(graph, algebra, cleared), frozenset(lowest.items())


def is_zero(node: Node) -> bool:
    """Whether the terms cancel for all values of the inputs."""
    return not Algebra(node.graph).expand([node], 0)[0]


def ratio(a: Node, b: Node, variables: int) -> Node | None:
    """The factor a / b, if it reads none of the variables."""
    algebra = Algebra(a.graph)
    first, second = algebra.expand([a, b], variables)
    if not first or first.keys() != second.keys():
        return None
    ratios = [c / second[powers] for powers, c in first.items()]
    return algebra.node(ratios[0]) if len({r.fingerprint for r in ratios}) == 1 else None


def linear_parts(node: Node, unknown: Node) -> tuple[Node, int, Node] | None:
    """(a, p, b) such that the node is a · unknown^p + b, where neither a nor b reads the unknown."""
    algebra = Algebra(node.graph)
    terms = algebra.expand([node], unknown.support)[0]
    rest = algebra.node(terms.pop(FIXED, None))
    factors = [factor for powers in terms for factor in powers]
    if len(factors) != 1 or factors[0][0] is not unknown:
        return None
    return algebra.node(*terms.values()), factors[0][1], rest


def sign_within(lowest: float, highest: float, closed: bool = True) -> int:
    has_zero = lowest <= 0 <= highest if closed else lowest < 0 < highest
    return NEGATIVE * bool(lowest < 0) | ZERO * bool(has_zero) | POSITIVE * bool(highest > 0)


def sign_of_domain(domain: Domain) -> int:
    return sign_within(domain.lower, domain.upper, domain.closed)


def signs_of_inputs(model: Model) -> dict[str, int]:
    """What the numbers and the supports of the distributions allow, for each exogenous value and dose."""
    return {name: _sign_of_value(value) for name, value in inputs_of(model).items()}


def signs_in_domains(symbols: Symbols, model: Model) -> "Signs":
    """The signs wherever the variables are in their domains, at the model's exogenous values."""
    given = signs_of_inputs(model) | {name: sign_of_domain(domain) for name, domain in model.signature.variables}
    return Signs(symbols.graph, lambda node: given.get(symbols.sources[node][0], ANY))


def _sign_of_value(value: Any) -> int:
    if any(map(is_traced, jax.tree.leaves(value))):
        return ANY
    if not is_random(value):
        return sign_within(np.min(value, initial=math.inf), np.max(value, initial=-math.inf))
    support = getattr(value, "support", real)
    ends = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
    if any(map(is_traced, ends)):
        return ANY
    return sign_within(np.min(ends[0]), np.max(ends[1]), closed=getattr(value, "is_discrete", True))


def _flipped(sign: int) -> int:
    return sign & ZERO | POSITIVE * bool(sign & NEGATIVE) | NEGATIVE * bool(sign & POSITIVE)


def _times(a: int, b: int) -> int:
    nonzero = (b if a & POSITIVE else 0) | (_flipped(b) if a & NEGATIVE else 0)
    return nonzero | a & ZERO


def _plus(a: int, b: int) -> int:
    return ANY if (a | b) & NEGATIVE and (a | b) & POSITIVE else (a | b) & ~ZERO | a & b & ZERO


def _size(sign: int) -> int:
    return sign & ZERO | POSITIVE * (sign != ZERO)


class Signs:
    """Proves signs from those of the inputs. Where it cannot, it answers `ANY`."""

    def __init__(self, graph: Graph, of_input: Callable[[Node], int]) -> None:
        self._graph, self._of_input, self._algebra = graph, of_input, Algebra(graph)
        self._known: dict[Node, int] = {}

    def __call__(self, node: Node) -> int:
        sign, scale = self._plain(node), POSITIVE
        for _ in range(_MOST_CLEARINGS):
            if sign != ANY:
                break
            terms, total = self._algebra.expand([node], _EVERYTHING)[0], ZERO
            for powers, coefficient in terms.items():
                total = _plus(total, self._plain(product(self._graph, powers, self._algebra.node(coefficient))))
            sign = _times(total, scale)
            # Over a common denominator more terms cancel, as in the slope of x / (K + x).
            node, denominator = _over_one_denominator(self._graph, self._algebra, terms)
            if not denominator:
                break
            scale = _times(scale, self._plain(product(self._graph, denominator)))
        return sign

    def _plain(self, node: Node) -> int:
        for part in ancestors([node], self._known):
            if part not in self._known:
                self._known[part] = self._of_operation(part, *(self._known[arg] for arg in part.args[:3]))
        return self._known[node]

    def _of_operation(self, node: Node, a: int = ANY, b: int = ANY, c: int = ANY) -> int:
        match node.op:
            case "input":
                return self._of_input(node)
            case "constant":
                return sign_within(node.value, node.value) or ANY
            case "add" | "sub":
                return _plus(a, b if node.op == "add" else _flipped(b))
            case "neg":
                return _flipped(a)
            case "mul":
                return _size(a) if node.args[0] is node.args[1] else _times(a, b)
            case "div":
                return ANY if b & ZERO else _times(a, b)
            case "abs":
                return _size(a)
            case "exp" | "cosh":
                return POSITIVE
            case "sqrt" | "pow" | "log1p" if not a & NEGATIVE:
                return a | POSITIVE
            case "max" | "min":
                return a | b
            case "select":
                return b | c
        return ZERO | POSITIVE if node.op in COMPARISONS else a if node.op in _SIGN_KEEPING else ANY
