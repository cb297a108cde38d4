"""Scalar expression graphs, in which equal subexpressions are one node."""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

# Operations are named after JAX's primitives. Truth values are the numbers 0 and 1.
COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
OPERATIONS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "pow")},
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "exp", "expm1", "log", "log1p", "floor", "ceil", "sign")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "div": operator.truediv,
    "rem": np.fmod,
    "erf": math.erf,
    "erfc": math.erfc,
    "max": np.maximum,
    "min": np.minimum,
    "select": lambda condition, yes, no: yes if condition else no,
}


class Node:
    """A real-valued expression. `==` is identity.

    Attributes:
        support: A bit for each unknown on which the value depends.
        opaque: Whether it involves an operation that the graph cannot evaluate.
    """

    __slots__ = ("args", "graph", "id", "op", "opaque", "support", "value")

    def __init__(self, graph: "Graph", op: str, args: tuple["Node", ...], value: float = math.nan) -> None:
        self.graph, self.op, self.args, self.value = graph, op, args, value
        self.id = graph.size
        graph.size += 1
        self.support: int = 0
        self.opaque: bool = op == "opaque"
        for arg in args:
            self.support |= arg.support
            self.opaque |= arg.opaque

    def apply(self, op: str, *others: "Node | float") -> "Node":
        return self.graph.apply(op, self, *others)

    def __add__(self, other: "Node | float") -> "Node":
        return self.graph.apply("add", self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return self.graph.apply("sub", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return self.graph.apply("mul", self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return self.graph.apply("div", self, other)

    def __rsub__(self, other: float) -> "Node":
        return self.graph.apply("sub", other, self)

    def __rtruediv__(self, other: float) -> "Node":
        return self.graph.apply("div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Node":
        return self.graph.apply("neg", self)

    def __abs__(self) -> "Node":
        return self.graph.apply("abs", self)

    def __pow__(self, exponent: int) -> "Node":
        if exponent < 0:
            return 1.0 / self**-exponent
        if exponent < 2:
            return self if exponent else self.graph.one
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half


class Graph:
    """Makes nodes, folding constants and sharing equal expressions."""

    def __init__(self) -> None:
        self.size = 0
        self._known: dict[Any, Node] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)
        self.coarse: set[Node] = set()
        """Constants that arrived rounded to single precision."""

    def constant(self, value: float) -> Node:
        key = value if value == value else "nan"
        if key not in self._known:
            self._known[key] = Node(self, "constant", (), float(value))
        return self._known[key]

    def inputs(self, count: int) -> list[Node]:
        return [Node(self, "input", ()) for _ in range(count)]

    def unknowns(self, count: int) -> list[Node]:
        nodes = self.inputs(count)
        for index, node in enumerate(nodes):
            node.support = 1 << index
        return nodes

    def opaque(self, *args: Node) -> Node:
        """Some function of `args`, unrelated to any other."""
        return Node(self, "opaque", args)

    def sum(self, nodes: Iterable[Node]) -> Node:
        return sum(nodes, self.zero)

    def apply(self, op: str, *operands: Node | float) -> Node:
        args = tuple(arg if isinstance(arg, Node) else self.constant(arg) for arg in operands)
        if all(arg.op == "constant" for arg in args):
            with np.errstate(all="ignore"):
                folded = self.constant(float(OPERATIONS[op](*(np.float64(arg.value) for arg in args))))
            if not self.coarse.isdisjoint(args):
                self.coarse.add(folded)
            return folded
        if op in ("add", "mul") and args[0].id > args[1].id:
            args = args[::-1]
        key = (op, *args)
        if key not in self._known:
            self._known[key] = self._simplified(op, *args) or Node(self, op, args)
        return self._known[key]

    def _simplified(self, op: str, a: Node, b: Any = None, c: Any = None) -> Node | None:
        zero, one = self.zero, self.one
        match op:
            case "add" if zero in (a, b):
                return b if a is zero else a
            case "sub" if zero in (a, b) or a is b:
                return zero if a is b else a if b is zero else -b
            case "mul" if zero in (a, b):
                return zero
            case "mul" if 1.0 in (abs(a.value), abs(b.value)):
                unit, other = (a, b) if abs(a.value) == 1 else (b, a)
                return other if unit is one else -other
            case "div" if b is one:
                return a
            case "neg" if a.op == "neg":
                return a.args[0]
            case "abs" if a.op in ("abs", "neg"):
                return abs(a.args[0])
            case "pow" if b.value.is_integer() and abs(b.value) <= 64:
                return a ** int(b.value)
            case "pow" if b.value == 0.5:
                return a.apply("sqrt")
            case "select" if a.op == "constant" or b is c:
                return c if a is zero else b
        return None


def ancestors(outputs: Iterable[Node], leaves: Collection[Node] = ()) -> list[Node]:
    """`outputs` and all that they are made from, operands first, without looking inside `leaves`."""
    order: dict[Node, None] = {}
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, ready = stack.pop()
        if ready or not node.args or node in leaves:
            order[node] = None
        elif node not in order:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args) if arg not in order)
    return list(order)


def rebuilt(outputs: list[Node], change: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """`outputs` with each node replaced by `change(node, its new operands)`, where that gives one."""
    new: dict[Node, Node] = {}
    for node in ancestors(outputs):
        args = [new[arg] for arg in node.args]
        if changed := change(node, args):
            new[node] = changed
        elif tuple(args) == node.args:
            new[node] = node
        else:
            new[node] = node.graph.opaque(*args) if node.op == "opaque" else node.graph.apply(node.op, *args)
    return [new[node] for node in outputs]


def substituted(outputs: list[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return rebuilt(outputs, lambda node, _: replacements.get(node))


def fixed_parts(outputs: Iterable[Node]) -> list[Node]:
    """The largest subexpressions that depend on no unknown, which need computing only once."""
    outputs = list(outputs)
    used = [*outputs, *(arg for node in ancestors(outputs) if node.support for arg in node.args)]
    return list(dict.fromkeys(node for node in used if not node.support and node.op != "constant"))


def bits(mask: int) -> list[int]:
    """The positions of the set bits, such as the unknowns in a support."""
    positions = []
    while mask:
        positions.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return positions
