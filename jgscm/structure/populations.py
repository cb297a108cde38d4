"""Finds the variables that grow in proportion to themselves, and so can come back from any depth."""

import numpy as np

from jgscm.numerics.calculus import jacobian
from jgscm.numerics.expressions import Node, ancestors
from jgscm.structure.system import System


def populations(system: System) -> np.ndarray:
    """Which unknowns have a rate x g, where g varies and may be positive."""
    parts = system.expressions
    signed = {x for x, lower in zip(parts.unknowns, system.bounds.lower, strict=True) if lower < 0}
    found, zeros = [], zeroed_by(parts.equations, parts.clock)
    for i, (x, rate) in enumerate(zip(parts.unknowns, parts.equations, strict=True)):
        slope = jacobian([rate])[0].get(i) if zeros[rate] & x.support else None
        found.append(
            slope is not None
            and bool(slope.support)
            and plain_sign(slope, signed) != -1
            and plain_sign(rate, signed) != -1
        )
    return np.array(found, bool)


def zeroed_by(nodes: list[Node], clock: Node) -> dict[Node, int]:
    """For these nodes and their parts: a bit for each unknown with which it vanishes, at least in proportion."""
    found: dict[Node, int] = {}
    for node in ancestors(nodes):
        a, b, c, *_ = *(found[arg] for arg in node.args), 0, 0, 0
        rules = {"add": a & b, "sub": a & b, "max": a & b, "min": a & b, "mul": a | b, "select": b & c}
        rules |= dict.fromkeys(("neg", "div", "abs", "tanh", "expm1", "log1p"), a)
        rules |= {"input": node.support & ~clock.support, "constant": -(node.value == 0)}
        found[node] = rules.get(node.op, 0)
    return found


def plain_sign(expression: Node, signed: set[Node]) -> int:
    """1 or −1 if the sign is plain, taking parameters as positive, and else 0."""
    signs: dict[Node, int] = {}
    for node in ancestors([expression]):
        a, b, *_ = *(signs[arg] for arg in node.args), 0, 0
        rules = {"add": a * (a == b), "sub": a * (a == -b), "mul": a * b, "div": a * b, "neg": -a, "pow": int(a > 0)}
        rules |= {"constant": -1 if node.value < 0 else 1, "input": int(node not in signed), "exp": 1, "sqrt": 1}
        signs[node] = rules.get(node.op, 0)
    return signs[expression]
