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
from jgscm.structure.clusters import Clusters
from jgscm.structure.ordering import ordered_blocks
from jgscm.structure.presolve import Presolved, presolve
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import Bounds, System

_MOST_WORK = 50_000
_FOLDING_ERROR = 1e-12


class Constraints:
    """The equations that are left to search, in the open unknowns.

    Attributes:
        size: The number of open unknowns.
        reduced: Whether closed forms or clusters are in use, which do not serve every draw.
        clusters: The equations in causal order, if that splits them.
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
        settled = [i for i, equation in enumerate(equations) if not equation.support and not equation.opaque]
        checks += [abs(equations[i]).apply("lt", np.inf) for i in settled]
        # Closed forms that are plain numbers fold into one, which hides the size of the terms that cancelled.
        spare = [i for i in settled if i not in found.used]
        numbers = sum(unknown.support for unknown, value in found.values.items() if value.op == "constant")
        for i, size in zip(spare, substituted(magnitudes([parts.equations[i] for i in spare]), closed), strict=True):
            has_folded = parts.equations[i].support & numbers
            is_noise = abs(equations[i]).apply("le", _FOLDING_ERROR * size) if has_folded else graph.zero
            checks.append(self.rounding.is_zero(equations[i]).apply("max", is_noise))
        sizes = dict(zip(found.values, magnitudes(list(found.values.values())), strict=True))
        for j, unknown in enumerate(parts.unknowns):
            if unknown in found.values:
                closed[unknown], is_inside = _inside(closed[unknown], system.bounds[j], tolerance * sizes[unknown])
                checks.append(is_inside)
        conditions = [*found.conditions, *(abs(value).apply("lt", np.inf) for value in found.values.values())]
        verdicts = [functools.reduce(Node.__mul__, nodes, graph.one) for nodes in (conditions, checks)]

        equations = [equation for equation in equations if equation.support] or [graph.zero]
        self.symbolic = not parts.opaque and (self.reduced or jacobian_work(equations) <= _MOST_WORK)
        self.clusters, constants, values = None, [], substituted(parts.values, closed)
        # Where a cluster has several solutions, the search starts again without closed forms, which must stay cheap.
        if self.symbolic and self.size > 1 and not rounding and len(found.values) <= max(self.size, MOST_UNKNOWNS):
            blocks = ordered_blocks([equation.support for equation in equations], (1 << self.size) - 1)
            if len(blocks := [block for block in blocks if block.unknowns]) > 1:
                self.clusters, self.reduced = Clusters(graph, unknowns, equations, blocks), True
        self.explicit = self.symbolic and (self.clusters or self).size <= MOST_UNKNOWNS
        if self.clusters:
            constants = [*self.clusters.constants, *fixed_parts(values)]
        elif self.symbolic:
            slopes = [row.get(j, graph.zero) for row in jacobian(equations) for j in range(self.size)]
            terms = magnitudes(equations)
            growth = [row.get(j, graph.zero) for row in jacobian(terms) for j in range(self.size)]
            constants = fixed_parts([*equations, *terms, *slopes, *growth, *values])
            self._term_slopes = Program([unknowns, constants], [growth])
            self._residuals = Program([unknowns, constants], [equations])
            self._linearised = Program([unknowns, constants], [equations, terms, slopes])
        if self.symbolic:
            self._values = Program([unknowns, constants], [values])
        self._prepare = Program([[*parts.row, *self.rounding.inputs]], [constants, [*verdicts, tolerance]])

    def prepare(self, row: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
        """The constants, whether the closed forms hold, whether they allow a solution, and a residual's tolerance."""
        constants, facts = self._prepare(row)
        return constants, facts[0] > 0, facts[1] > 0, facts[2]

    def residuals(self, x: jax.Array, given: Any) -> jax.Array:
        """With clusters, `x` is one cluster's unknowns, and `given` ends with all unknowns and the choice."""
        row, shared, constants = given[:3]
        if self.clusters:
            return self._in_cluster(0, x, given)[0]
        return self._residuals(x, constants)[0] if self.symbolic else self._traced(x, row, shared)

    def linearised(self, x: jax.Array, given: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The residuals, the size of their terms, and the Jacobian."""
        row, shared, constants = given[:3]
        if not self.symbolic:
            return linearised(lambda x: self._traced(x, row, shared), x)
        residuals, terms, slopes = self._in_cluster(1, x, given) if self.clusters else self._linearised(x, constants)
        return residuals, terms, jnp.where(jnp.isfinite(slopes), slopes, 0.0).reshape(len(residuals), len(x))

    def term_slopes(self, x: jax.Array, given: Any) -> jax.Array:
        """The Jacobian of the size of the terms. It needs `symbolic`."""
        (slopes,) = self._in_cluster(2, x, given) if self.clusters else self._term_slopes(x, given[2])
        return slopes.reshape(-1, len(x))

    def values(self, x: jax.Array, given: Any) -> jax.Array:
        row, shared, constants = given
        return self._values(x, constants)[0] if self.symbolic else self.system.values(x, row, shared)

    def _in_cluster(self, part: int, trial: jax.Array, given: Any) -> list[jax.Array]:
        clusters: Any = self.clusters
        return clusters.evaluate(part, trial, *given[3:], given[2][: len(clusters.constants)])

    def _traced(self, x: jax.Array, row: jax.Array, shared: Any) -> jax.Array:
        return self.system.equations(x, row, shared)


def _inside(value: Node, bounds: Bounds, rounding: Node) -> tuple[Node, Node]:
    """The value, moved onto a closed end of its domain if it misses that by rounding, and whether it is inside."""
    lower, upper, largest = float(bounds.lower), float(bounds.upper), np.finfo(float).max
    nearest = value if lower == -largest else value.apply("max", lower)
    nearest = nearest if upper == largest else nearest.apply("min", upper)
    return nearest, abs(nearest - value).apply("le", rounding if bounds.closed else 0.0)
