"""Tests for zero that allow for the precision in which the inputs arrived."""

import numpy as np

from jgscm.numerics.calculus import magnitudes
from jgscm.numerics.expressions import Node, ancestors
from jgscm.structure.system import Expressions

EPS = float(np.finfo(np.float64).eps)
_FEW = 4


class Rounding:
    """Adds an input to the row for each test: the eps of the least precise input that the test reads."""

    def __init__(self, expressions: Expressions) -> None:
        self._graph = expressions.graph
        self._positions = {node: position for position, node in enumerate(expressions.row)}
        self._tests: dict[tuple[frozenset[int], bool], Node] = {}

    @property
    def inputs(self) -> list[Node]:
        return list(self._tests.values())

    def tolerance(self, *nodes: Node) -> Node:
        """The share of their magnitude below which the nodes count as zero."""
        parts = ancestors(nodes)
        read = frozenset(self._positions[part] for part in parts if part in self._positions)
        test = read, not self._graph.coarse.isdisjoint(parts)
        if test not in self._tests:
            self._tests[test] = self._graph.inputs(1)[0]
        return _FEW * self._tests[test]

    def is_zero(self, node: Node) -> Node:
        if node is self._graph.zero:
            return self._graph.one
        bound = self.tolerance(node) * magnitudes([node])[0]
        return abs(node).apply("le", bound) * abs(node).apply("lt", np.inf)

    def values(self, row_eps: np.ndarray) -> np.ndarray:
        """The added inputs, given the eps of each element of the row."""
        least = [np.finfo(np.float32).eps if coarse else EPS for _, coarse in self._tests]
        return np.array(
            [row_eps[list(read)].max(initial=eps) for (read, _), eps in zip(self._tests, least, strict=True)]
        )
