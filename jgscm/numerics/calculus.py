"""Sparse derivatives and rounding-error bounds of expression graphs."""

import math
from collections.abc import Callable, Collection, Mapping

import jax
import jax.numpy as jnp

from jgscm.numerics.expressions import COMPARISONS, Node, ancestors

UNDERFLOW = 1e-200
"""The least magnitude of an exponential, which tells one that has underflowed from a true zero."""

_STEPS = {*COMPARISONS, "floor", "ceil", "sign"}

# The partial derivatives of y = op(a, b), given (y, a, b).
_PARTIALS: dict[str, Callable[..., tuple[Node | float, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "sub": lambda y, a, b: (1.0, -1.0),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y * (1 / b)),
    "rem": lambda y, a, b: (1.0, (y - a) / b),
    "neg": lambda y, a: (-1.0,),
    "abs": lambda y, a: (a.apply("ge", 0.0).apply("select", 1.0, -1.0),),
    "pow": lambda y, a, b: (b * a.apply("pow", b - 1), y.apply("select", y * a.apply("log"), 0.0)),
    "sqrt": lambda y, a: (0.5 / y,),
    "cbrt": lambda y, a: (1 / (3 * y * y),),
    "exp": lambda y, a: (y,),
    "expm1": lambda y, a: (a.apply("exp"),),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "sin": lambda y, a: (a.apply("cos"),),
    "cos": lambda y, a: (-a.apply("sin"),),
    "tan": lambda y, a: (1 + y * y,),
    "asin": lambda y, a: (1 / (1 - a * a).apply("sqrt"),),
    "acos": lambda y, a: (-1 / (1 - a * a).apply("sqrt"),),
    "atan": lambda y, a: (1 / (1 + a * a),),
    "atan2": lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "sinh": lambda y, a: (a.apply("cosh"),),
    "cosh": lambda y, a: (a.apply("sinh"),),
    "tanh": lambda y, a: (1 - y * y,),
    "asinh": lambda y, a: (1 / (a * a + 1).apply("sqrt"),),
    "acosh": lambda y, a: (1 / (a * a - 1).apply("sqrt"),),
    "atanh": lambda y, a: (1 / (1 - a * a),),
    "erf": lambda y, a: (2 / math.sqrt(math.pi) * (-a * a).apply("exp"),),
    "erfc": lambda y, a: (-2 / math.sqrt(math.pi) * (-a * a).apply("exp"),),
}


def _branches(node: Node) -> tuple[Node, Node, Node] | None:
    """(condition, value if true, value if false) for an operation that picks one of its operands."""
    if node.op == "select":
        return node.args[0], node.args[1], node.args[2]
    if node.op in ("max", "min"):
        a, b = node.args
        return a.apply("ge" if node.op == "max" else "le", b), a, b
    return None


def jacobian(outputs: list[Node]) -> list[dict[int, Node]]:
    """Each output's nonzero derivatives, by the index of the unknown."""
    slopes: dict[Node, dict[int, Node]] = {}
    for node in ancestors(outputs):
        zero, total = node.graph.zero, {}
        if not node.support or node.op in _STEPS:
            pass
        elif node.op == "input":
            total = {node.support.bit_length() - 1: node.graph.one}
        elif branches := _branches(node):
            condition, yes, no = branches[0], slopes[branches[1]], slopes[branches[2]]
            total = {j: condition.apply("select", yes.get(j, zero), no.get(j, zero)) for j in yes | no}
        else:
            for arg, partial in zip(node.args, _PARTIALS[node.op](node, *node.args), strict=True):
                if partial == 1.0 and not total:
                    total = dict(slopes[arg])
                    continue
                for j, slope in slopes[arg].items():
                    total[j] = total.get(j, zero) + slope * partial
        slopes[node] = total
    return [{j: slope for j, slope in slopes[node].items() if slope is not node.graph.zero} for node in outputs]


def tangents(outputs: list[Node], seeds: Mapping[Node, Node]) -> list[Node]:
    """Each output's change when the inputs change by `seeds`. An infinite slope, as of a root at zero, counts as 0."""
    changes = dict(seeds)
    for node in ancestors(outputs, seeds):
        if node in changes:
            continue
        total = node.graph.zero
        if branches := _branches(node):
            total = branches[0].apply("select", changes[branches[1]], changes[branches[2]])
        elif node.args and node.op not in _STEPS:
            for arg, partial in zip(node.args, _PARTIALS[node.op](node, *node.args), strict=True):
                if isinstance(partial, Node) and node.op != "mul":
                    partial = finite_or_zero(partial)
                total += changes[arg] * partial
        changes[node] = total
    return [changes[node] for node in outputs]


def adjoints(weighted: list[tuple[Node, Node]], inputs: set[Node]) -> dict[Node, Node]:
    """The derivative of Σ output × weight with respect to each node on the way from `inputs`."""
    order, reached = ancestors(output for output, _ in weighted), set(inputs)
    for node in order:
        if not reached.isdisjoint(node.args):
            reached.add(node)
    totals: dict[Node, Node] = {}

    def add(node: Node, weight: Node) -> None:
        totals[node] = totals.get(node, node.graph.zero) + weight

    for output, weight in weighted:
        add(output, weight)
    for node in reversed(order):
        if node not in reached or node not in totals or not node.args or node.op in _STEPS:
            continue
        if branches := _branches(node):
            add(branches[1], branches[0].apply("select", totals[node], 0.0))
            add(branches[2], branches[0].apply("select", 0.0, totals[node]))
            continue
        for arg, partial in zip(node.args, _PARTIALS[node.op](node, *node.args), strict=True):
            if arg in reached:
                add(arg, totals[node] * (finite_or_zero(partial) if isinstance(partial, Node) else partial))
    return totals


def finite_or_zero(node: Node) -> Node:
    return abs(node).apply("lt", math.inf).apply("select", node, 0.0)


def magnitudes(outputs: list[Node], leaves: Collection[Node] = ()) -> list[Node]:
    """For each output, a size whose product with eps bounds its rounding error, up to a small factor.

    For a sum of products it is the sum of their absolute values. `leaves` count as free of earlier error.
    """
    sizes: dict[Node, Node] = {}
    for node in ancestors(outputs, leaves):
        size = abs(node)
        if not node.args or node in leaves or node.op in _STEPS:
            pass
        elif branches := _branches(node):
            size = branches[0].apply("select", sizes[branches[1]], sizes[branches[2]])
        elif node.op in ("add", "sub", "neg", "abs"):
            size = node.graph.sum(sizes[arg] for arg in node.args)
        else:
            for arg, partial in zip(node.args, _PARTIALS[node.op](node, *node.args), strict=True):
                if node.op in ("mul", "div") and sizes[arg] is abs(arg):
                    continue
                inherited = abs(sizes[arg] * partial)
                if node.op not in ("mul", "div"):  # an infinite slope, as of a root at zero, bounds nothing
                    inherited = finite_or_zero(inherited)
                size = inherited if size is abs(node) and node.op in ("mul", "div") else size + inherited
            if node.op in ("exp", "erfc"):
                size += UNDERFLOW
        sizes[node] = size
    return [sizes[node] for node in outputs]


def jacobian_work(outputs: list[Node]) -> int:
    """About how many operations `jacobian` would make."""
    return sum(node.support.bit_count() for node in ancestors(outputs) if node.op not in ("add", "sub", "neg"))


def linearised(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The value, its magnitude and the Jacobian, for a function that has no expression graph."""
    slopes, value = jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(x)
    slopes = jnp.where(jnp.isfinite(slopes), slopes, 0.0)
    return value, abs(slopes) @ abs(x) + abs(value - slopes @ x), slopes
