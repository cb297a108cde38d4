"""Constraints as a sequence of small systems, in causal order."""

from typing import Any

import jax
import numpy as np

from jgscm.numerics.calculus import jacobian, magnitudes
from jgscm.numerics.expressions import Graph, Node, bits, fixed_parts
from jgscm.numerics.program import Program
from jgscm.structure.ordering import Block, is_linear


class Clusters:
    """Every cluster is padded to one size with equations x = 1, so that one compiled search serves them all.

    A cluster is chosen by a vector that is 1 at its place and 0 elsewhere.

    Attributes:
        size: The padded number of unknowns.
        members: Each cluster's unknowns, padded with −1.
        linear: Whether each is linear in its own unknowns.
        feeds: Whether a later cluster reads it.
        constants: What the programs need that depends on no unknown.
    """

    def __init__(self, graph: Graph, unknowns: list[Node], equations: list[Node], blocks: list[Block]) -> None:
        self.size = size = max(block.unknowns.bit_count() for block in blocks)
        height = size + max(0, *(block.excess for block in blocks))
        own = [bits(block.unknowns) for block in blocks]
        self.members = np.array([columns + [-1] * (size - len(columns)) for columns in own])
        self.linear = [is_linear([equations[i] for i in b.equations], b.unknowns, b.unknowns) for b in blocks]
        outside = 0
        for block in blocks:
            for i in block.equations:
                outside |= equations[i].support & ~block.unknowns
        self.feeds = [bool(block.unknowns & outside) for block in blocks]

        chosen, trial, terms = graph.inputs(len(blocks)), graph.inputs(size), magnitudes(equations)
        slopes, growth, padded = jacobian(equations), jacobian(terms), []
        for block, columns in zip(blocks, own, strict=True):
            rows: list[Any] = [
                (equations[i], terms[i], *([d[i].get(j, graph.zero) for j in columns] for d in (slopes, growth)))
                for i in block.equations
            ]
            for spare in range(len(columns), size):
                unit = [graph.zero] * spare + [graph.one]
                rows.append((trial[spare] - 1, abs(trial[spare]) + 1, unit, unit))
            rows += [(graph.zero, graph.zero, [], [])] * (height - len(rows))
            matrices = (
                [node for row in rows for node in row[at] + [graph.zero] * (size - len(row[at]))] for at in (2, 3)
            )
            padded.append([[row[0] for row in rows], [row[1] for row in rows], *matrices])
        residuals, sizes, entries, gains = (
            [_picked(chosen, options) for options in zip(*part, strict=True)] for part in zip(*padded, strict=True)
        )
        merged = list(unknowns)
        for flag, columns in zip(chosen, own, strict=True):
            for value, j in zip(trial, columns, strict=False):
                merged[j] = flag.apply("select", value, unknowns[j])
        self.constants = fixed_parts([*equations, *terms, *(s for row in slopes + growth for s in row.values())])
        inputs = [unknowns, trial, chosen, self.constants]
        self._merged = Program(inputs[:3], [merged])
        self._programs = [Program(inputs, parts) for parts in ([residuals], [residuals, sizes, entries], [gains])]

    def merged(self, x: jax.Array, trial: jax.Array, chosen: jax.Array) -> jax.Array:
        """All unknowns, with those of the chosen cluster at `trial`."""
        return self._merged(x, trial, chosen)[0]

    def evaluate(
        self, part: int, trial: jax.Array, x: jax.Array, chosen: jax.Array, constants: jax.Array
    ) -> list[jax.Array]:
        """Part 0 is the residuals, 1 adds the size of their terms and the Jacobian, and 2 is that size's Jacobian."""
        return self._programs[part](self.merged(x, trial, chosen), trial, chosen, constants)


def _picked(chosen: list[Node], options: tuple[Node, ...]) -> Node:
    zero, pairs = chosen[0].graph.zero, zip(chosen, options, strict=True)
    nodes = [flag.apply("select", option, zero) for flag, option in pairs if option is not zero] or [zero]
    while len(nodes) > 1:  # a balanced sum keeps the program shallow
        nodes = [nodes[0].graph.sum(nodes[at : at + 2]) for at in range(0, len(nodes), 2)]
    return nodes[0]
