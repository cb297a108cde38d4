"""A GSCM's active constraints, reduced to the unknowns that have no closed form."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.numerics.calculus import jacobian, jacobian_work, linearised, magnitudes
from jgscm.numerics.elimination import MOST_UNKNOWNS
from jgscm.numerics.expressions import Node, fixed_parts, substituted
from jgscm.numerics.program import Program
from jgscm.structure.presolve import Presolved, presolve
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import Bounds, System

_MOST_WORK = 50_000


class Constraints:
    """The equations that are left to search, in the open unknowns.

    Attributes:
        size: The number of open unknowns.
        reduced: Whether closed forms are in use, which do not hold for every draw.
        symbolic: Whether the equations are evaluated from their expression graph.
        explicit: Whether the native compiler can run the search.
    """

    def __init__(self, system: System, rounding: Rounding | None = None) -> None:
        """With the `rounding` of a reduced plan, makes the unreduced one that reads the same rows."""
        parts, graph = system.expressions, system.expressions.graph
        self.system, self.rounding = system, rounding or Rounding(parts)
        found = Presolved() if parts.opaque or rounding else presolve(graph, parts.unknowns, parts.equations)
        self.reduced = bool(found.values or found.leftovers)
        positions = [j for j, unknown in enumerate(parts.unknowns) if unknown not in found.values]
        self.size, self.bounds = len(positions), system.bounds[positions]
        tolerance = self.rounding.tolerance(*parts.equations)

        unknowns = graph.unknowns(self.size)
        closed = found.values | {parts.unknowns[j]: unknown for j, unknown in zip(positions, unknowns, strict=True)}
        equations = substituted(parts.equations, closed)
        checks = [self.rounding.is_zero(node) for node in found.leftovers]
        for number, equation in enumerate(equations):
            if not equation.support and not equation.opaque:
                finite = abs(equation).apply("lt", np.inf)
                checks.append(finite if number in found.used else self.rounding.is_zero(equation))
        sizes = dict(zip(found.values, magnitudes(list(found.values.values())), strict=True))
        for j, unknown in enumerate(parts.unknowns):
            if unknown in found.values:
                closed[unknown], is_inside = _inside(closed[unknown], system.bounds[j], tolerance * sizes[unknown])
                checks.append(is_inside)
        conditions = [*found.conditions, *(abs(value).apply("lt", np.inf) for value in found.values.values())]
        verdicts = [functools.reduce(Node.__mul__, nodes, graph.one) for nodes in (conditions, checks)]

        equations = [equation for equation in equations if equation.support] or [graph.zero]
        self.symbolic = not parts.opaque and (self.reduced or jacobian_work(equations) <= _MOST_WORK)
        self.explicit = self.symbolic and self.size <= MOST_UNKNOWNS
        constants = []
        if self.symbolic:
            values = substituted(parts.values, closed)
            slopes = [row.get(j, graph.zero) for row in jacobian(equations) for j in range(self.size)]
            terms = magnitudes(equations)
            growth = [row.get(j, graph.zero) for row in jacobian(terms) for j in range(self.size)]
            constants = fixed_parts([*equations, *terms, *slopes, *growth, *values])
            self._term_slopes = Program([unknowns, constants], [growth])
            self._residuals = Program([unknowns, constants], [equations])
            self._linearised = Program([unknowns, constants], [equations, terms, slopes])
            self._values = Program([unknowns, constants], [values])
        self._prepare = Program([[*parts.row, *self.rounding.inputs]], [constants, [*verdicts, tolerance]])

    def prepare(self, row: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
        """The constants, whether the closed forms hold, whether they allow a solution, and a residual's tolerance."""
        constants, facts = self._prepare(row)
        return constants, facts[0] > 0, facts[1] > 0, facts[2]

    def residuals(self, x: jax.Array, given: Any) -> jax.Array:
        row, shared, constants = given
        return self._residuals(x, constants)[0] if self.symbolic else self._traced(x, row, shared)

    def linearised(self, x: jax.Array, given: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The residuals, the size of their terms, and the Jacobian."""
        row, shared, constants = given
        if not self.symbolic:
            return linearised(lambda x: self._traced(x, row, shared), x)
        residuals, terms, slopes = self._linearised(x, constants)
        return residuals, terms, jnp.where(jnp.isfinite(slopes), slopes, 0.0).reshape(len(residuals), self.size)

    def term_slopes(self, x: jax.Array, given: Any) -> jax.Array:
        """The Jacobian of the size of the terms. It needs `symbolic`."""
        return self._term_slopes(x, given[2])[0].reshape(-1, self.size)

    def values(self, x: jax.Array, given: Any) -> jax.Array:
        row, shared, constants = given
        return self._values(x, constants)[0] if self.symbolic else self.system.values(x, row, shared)

    def _traced(self, x: jax.Array, row: jax.Array, shared: Any) -> jax.Array:
        return self.system.equations(x, row, shared)


def _inside(value: Node, bounds: Bounds, rounding: Node) -> tuple[Node, Node]:
    """The value, moved onto a closed end of its domain if it misses that by rounding, and whether it is inside."""
    lower, upper, largest = float(bounds.lower), float(bounds.upper), np.finfo(float).max
    nearest = value if lower == -largest else value.apply("max", lower)
    nearest = nearest if upper == largest else nearest.apply("min", upper)
    return nearest, abs(nearest - value).apply("le", rounding if bounds.closed else 0.0)
