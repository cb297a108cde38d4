"""Finds where the rates may do something sudden, of which no error estimate gives warning from afar."""

from jgscm.numerics.calculus import tangents
from jgscm.numerics.expressions import Node, ancestors
from jgscm.numerics.program import Program
from jgscm.structure.system import Expressions

_FLAT_TAILED = ("exp", "expm1", "tanh", "cosh", "erf", "erfc")
_CORE = 3.0  # the size of argument within which they bend enough to be noticed


def is_polynomial(node: Node) -> bool:
    varying = [
        part for part in ancestors([node]) if part.support and not (part.op == "div" and not part.args[1].support)
    ]
    return all(part.op in ("input", "add", "sub", "mul", "neg") for part in varying)


def approaches(parts: Expressions) -> Program | None:
    """From the unknowns, their velocity, the time and the row: how fast each gauge nears or crosses its core.

    A gauge is the argument of an exponential or the like, or a denominator with a trough. A bump or a steep slope in
    the state lies where one is small. None stands for a model without gauges.
    """
    graph, cores = parts.graph, {}
    for node in ancestors(parts.equations):
        if node.op in _FLAT_TAILED:
            cores[node.args[0]] = _CORE
        elif node.op == "div" and node.args[1].support and any(map(_is_trough, ancestors([node.args[1]]))):
            cores[node.args[1]] = 0.0
    gauges = [gauge for gauge in cores if gauge.support & ~parts.clock.support and not gauge.opaque]
    if not gauges:
        return None
    velocity = graph.inputs(len(parts.unknowns))
    changes = tangents(gauges, dict(zip(parts.unknowns, velocity, strict=True)) | {parts.clock: graph.one})
    rates = [
        abs(u).apply("gt", cores[u]).apply("select", -du / u, abs(du)) for u, du in zip(gauges, changes, strict=True)
    ]
    return Program([parts.unknowns, velocity, [parts.clock], parts.row], [rates])


def _is_trough(node: Node) -> bool:
    """Whether it is the size, or a power, of a difference."""
    is_even = node.op in ("abs", "pow") or (node.op == "mul" and node.args[0] is node.args[1])
    return is_even and any(part.op == "sub" and part.support for part in ancestors(node.args[:1]))
