"""Scalar expressions over a few elementary operations, and their derivatives."""

import dataclasses
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
from jax import lax


def _log_gamma(x: float) -> float:
    return math.lgamma(x) if 0 < x < 1e300 else math.inf if x > 0 else math.nan


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh")

# Each operation on concrete numbers, and on traced ones. Neither raises: a result may be NaN or infinite.
OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "add": (np.add, lax.add),
    "sub": (np.subtract, lax.sub),
    "mul": (np.multiply, lax.mul),
    "div": (np.divide, lax.div),
    "neg": (np.negative, lax.neg),
    "pow": (np.power, lax.pow),
    "rem": (np.fmod, lax.rem),
    "max": (np.maximum, lax.max),
    "min": (np.minimum, lax.min),
    "abs": (np.abs, lax.abs),
    "sign": (np.sign, lax.sign),
    "lgamma": (_log_gamma, lax.lgamma),
    "select": (np.where, lax.select),
    "eq": (np.equal, lax.eq),
    "ne": (np.not_equal, lax.ne),
    "lt": (np.less, lax.lt),
    "le": (np.less_equal, lax.le),
    "and": (np.logical_and, lax.bitwise_and),
    "or": (np.logical_or, lax.bitwise_or),
    "not": (np.logical_not, lax.bitwise_not),
} | {name: (getattr(np, name), getattr(lax, name)) for name in ("sqrt", "exp", "log", "floor", "ceil", *_TRIGONOMETRY)}
_CONDITIONS = frozenset({"eq", "ne", "lt", "le", "and", "or", "not"})


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Node:
    """An operation on other nodes. Besides those of `OPERATIONS`, with the meaning of `value`:

    - "literal": a float or a truth value.
    - "read": the name of a variable or an exogenous value.
    - "unless_held": the name of a variable. The result is 0 under an intervention on it, and else the argument.
    - "flux": the id of a reaction. The result is the argument times the share that interventions leave of it.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None

    def equals(self, number: float) -> bool:
        return self.op == "literal" and self.value == number

    def __add__(self, other: "Node") -> "Node":
        return self if other.equals(0) else other if self.equals(0) else apply("add", self, other)

    def __sub__(self, other: "Node") -> "Node":
        return self if other.equals(0) else -other if self.equals(0) else apply("sub", self, other)

    def __mul__(self, other: "Node") -> "Node":
        return self if other.equals(1) else other if self.equals(1) else apply("mul", self, other)

    def __truediv__(self, other: "Node") -> "Node":
        return self if other.equals(1) else apply("div", self, other)

    def __neg__(self) -> "Node":
        return apply("neg", self)

    def __pow__(self, other: "Node") -> "Node":
        return self if other.equals(1) else apply("pow", self, other)


def literal(number: float) -> Node:
    return Node("literal", value=float(number))


def read(name: str) -> Node:
    return Node("read", value=name)


ZERO, ONE, TWO = literal(0), literal(1), literal(2)
TIME = read("(time)")  # no id has brackets
TRUE, FALSE = Node("literal", value=True), Node("literal", value=False)


def apply(op: str, *args: Node) -> Node:
    """The operation on `args`, worked out at once where all of them are literals."""
    if all(arg.op == "literal" for arg in args):
        with np.errstate(all="ignore"):
            result = OPERATIONS[op][0](*(arg.value for arg in args))
        return (TRUE if result else FALSE) if op in _CONDITIONS else literal(result)
    return Node(op, args)


def select(condition: Node, then: Node, otherwise: Node) -> Node:
    if condition.op == "literal":
        return then if condition.value else otherwise
    return Node("select", (condition, then, otherwise))


def as_number(node: Node) -> Node:
    return select(node, ONE, ZERO) if _is_condition(node) else node


def as_condition(node: Node) -> Node:
    return node if _is_condition(node) else apply("ne", node, ZERO)


def _is_condition(node: Node) -> bool:
    return node.op in _CONDITIONS or isinstance(node.value, bool)


def truncated(x: Node) -> Node:
    return select(apply("lt", x, ZERO), apply("ceil", x), apply("floor", x))


# The partial derivatives of y = op(a, ...) in each argument.
_PARTIALS: dict[str, Callable[..., Sequence[Node]]] = {
    "add": lambda y, a, b: (ONE, ONE),
    "sub": lambda y, a, b: (ONE, -ONE),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (ONE / b, -y / b),
    "neg": lambda y, a: (-ONE,),
    "pow": lambda y, a, b: (b * a ** (b - ONE), y * apply("log", a)),
    "abs": lambda y, a: (apply("sign", a),),
    "sign": lambda y, a: (ZERO,),  # only ever the factor of an odd root, which is continuous
    "sqrt": lambda y, a: (ONE / (TWO * y),),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (ONE / a,),
    "sin": lambda y, a: (apply("cos", a),),
    "cos": lambda y, a: (-apply("sin", a),),
    "tan": lambda y, a: (ONE + y * y,),
    "sinh": lambda y, a: (apply("cosh", a),),
    "cosh": lambda y, a: (apply("sinh", a),),
    "tanh": lambda y, a: (ONE - y * y,),
    "asin": lambda y, a: (ONE / apply("cos", y),),
    "acos": lambda y, a: (-ONE / apply("sin", y),),
    "atan": lambda y, a: (ONE / (ONE + a * a),),
    "asinh": lambda y, a: (ONE / apply("cosh", y),),
    "acosh": lambda y, a: (ONE / apply("sinh", y),),
    "atanh": lambda y, a: (ONE / (ONE - a * a),),
}


def chain_rule(node: Node, slopes: Sequence[Node]) -> Node | None:
    """The time derivative of `node` from those of its arguments, or None for an operation that can jump."""
    if all(slope.equals(0) for slope in slopes):
        return ZERO
    if node.op in ("unless_held", "flux"):
        return Node(node.op, tuple(slopes), node.value)
    if node.op == "select":
        return select(node.args[0], *slopes[1:])
    if node.op in ("min", "max"):
        return select(apply("eq", node, node.args[0]), *slopes)
    if node.op not in _PARTIALS:
        return None
    partials = _PARTIALS[node.op](node, *node.args)
    return sum((p * slope for p, slope in zip(partials, slopes, strict=True) if not slope.equals(0)), ZERO)


Task = Generator["Task", Any, Any]
"""A recursive computation that yields each call it needs, and is sent the result."""


def finish(task: Task) -> Any:
    """Runs a task on a stack of its own: formulas nest deeper than Python's recursion limit."""
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result
