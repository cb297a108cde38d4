"""An ODE prepared for stiff steps and Newton's method: rates, Jacobian, conservation laws and a pivot order."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.numerics.calculus import jacobian, jacobian_work, linearised, magnitudes
from jgscm.numerics.expressions import Node, ancestors, bits, fixed_parts
from jgscm.numerics.matrices import DenseMatrices, Matrices, SparseMatrices, elimination_order
from jgscm.numerics.program import Program
from jgscm.structure.conservation import Law, conservation_laws
from jgscm.structure.feeding import downstream_program
from jgscm.structure.rounding import Rounding
from jgscm.structure.system import System

_MOST_WORK = 50_000  # of a Jacobian or a factorisation; beyond it dense kernels win, above all in compile time
_MOST_WORK_PER_VARIABLE = 200
_EDGED = ("sqrt", "pow", "log")


class Given(NamedTuple):
    """What stays fixed during one draw's solve. `drift` is each law's, at the position of its dependent variable."""

    constants: jax.Array
    drift: jax.Array
    row: Any = None
    shared: Any = None


class Dynamics(abc.ABC):
    """The operations of one draw. The matrix of a step is shift I − J, with some rows replaced by laws.

    Attributes:
        matrices: Operations on what `assemble` returns.
        explicit: Whether every operation is a `Program`, which the native compiler needs.
        has_edges: Whether the rates can be NaN just past zero, as roots and logarithms are.
        fed_by: From marks on some unknowns to marks on them and on all that they feed.
        read_by: From marks on some unknowns to marks on the elements of `values` that read them.
    """

    matrices: Matrices
    explicit: bool
    has_edges: bool

    def __init__(self, system: System, laws: list[Law]) -> None:
        parts, graph = system.expressions, system.expressions.graph
        self.system, self.size = system, len(parts.unknowns)
        self.laws = {law.dependent: law for law in laws}
        self.is_dependent = np.array([i in self.laws for i in range(self.size)], bool)
        self.rounding = Rounding(parts)
        self._drift, self._excess = [graph.zero] * self.size, [graph.zero] * self.size
        for i, law in self.laws.items():
            rounded_away = self.rounding.is_zero(law.drift)
            self._drift[i] = rounded_away.apply("select", 0.0, law.drift)
            self._excess[i] = rounded_away.apply("select", law.drift, 0.0)
        self._row = [*parts.row, *self.rounding.inputs]
        self._weights = [weight for law in laws for weight in law.weights.values()]
        self._law_weights = Program([parts.row], [self._weights])
        self.fed_by = downstream_program([rate.support for rate in parts.equations])
        marks = graph.inputs(self.size)
        self.read_by = Program([marks], [[graph.sum(marks[j] for j in bits(node.support)) for node in parts.values]])

    def _hoist(self, nodes: Sequence[Node], *more: Sequence[Node]) -> None:
        """Computes once per draw whatever `nodes` and the laws need that does not depend on the state."""
        graph = self.system.expressions.graph
        self._constants = fixed_parts([*nodes, *self._weights])
        self._prepare = Program([self._row], [self._constants, self._drift, *more])
        speeds, sizes = graph.inputs(self.size), graph.inputs(self.size)
        law_speeds, totals = [graph.zero] * self.size, [graph.constant(np.inf)] * self.size
        for i, law in self.laws.items():
            law_speeds[i] = graph.sum(abs(speeds[j]) for j in law.weights)
            totals[i] = graph.sum(abs(weight) * sizes[j] for j, weight in law.weights.items() if j != i)
        self._law_sizes = Program([speeds, sizes, self._constants], [law_speeds, totals])

    def law_matrix(self, row: jax.Array) -> jax.Array:
        """Each law's weights, in the row of its dependent variable. It is differentiable."""
        positions = np.array([(i, j) for i, law in self.laws.items() for j in law.weights]).T
        weights = self._law_weights.evaluate(row[: self._law_weights.sizes[0]])[0]
        return jnp.zeros((self.size, self.size)).at[tuple(positions)].set(weights)

    def law_sizes(self, diagonal: jax.Array, sizes: jax.Array, given: Given) -> list[jax.Array]:
        """At each dependent variable: how fast its law's members turn over, and the weighted size of the others."""
        return self._law_sizes(diagonal, sizes, given.constants)

    @abc.abstractmethod
    def prepare(self, row: jax.Array, shared: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The constants, the drifts and the initial state."""

    @abc.abstractmethod
    def rates(self, x: jax.Array, given: Given) -> jax.Array: ...

    @abc.abstractmethod
    def terms(self, x: jax.Array, given: Given) -> jax.Array:
        """The size of the terms that make up each rate."""

    @abc.abstractmethod
    def jacobian(self, x: jax.Array, given: Given) -> tuple[jax.Array, jax.Array]:
        """The entries and the diagonal, with zero for any slope that is not finite."""

    @abc.abstractmethod
    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array: ...

    @abc.abstractmethod
    def values(self, x: jax.Array, given: Given) -> jax.Array: ...


class SparseDynamics(Dynamics):
    explicit = True

    def __init__(self, system: System, laws: list[Law], pattern: list[tuple[int, int]], order: list[int]) -> None:
        super().__init__(system, laws)
        parts, graph = system.expressions, system.expressions.graph
        rates = [rate - excess for rate, excess in zip(parts.equations, self._excess, strict=True)]
        slopes = {(i, j): slope for i, row in enumerate(jacobian(rates)) for j, slope in row.items()}
        slopes = {
            at: s if _is_polynomial(s) else abs(s).apply("lt", np.inf).apply("select", s, 0.0)
            for at, s in slopes.items()
        }
        terms = magnitudes(parts.equations)
        self.has_edges = any(node.support and node.op in _EDGED for node in ancestors(rates))
        self.matrices = SparseMatrices(pattern, order)
        self._hoist([*rates, *slopes.values(), *terms, *parts.values], parts.initial)
        state = [parts.unknowns, self._constants]
        diagonal = [slopes.get((i, i), graph.zero) for i in range(self.size)]
        self._rates, self._terms, self._values = (Program(state, [nodes]) for nodes in (rates, terms, parts.values))
        self._jacobian = Program(state, [list(slopes.values()), diagonal])

        stored = dict(zip(slopes, graph.inputs(len(slopes)), strict=True))
        shifts, by_law = graph.inputs(self.size), graph.inputs(self.size)
        entries = []
        for i, j in pattern:
            entry = (shifts[i] if i == j else graph.zero) - stored.get((i, j), graph.zero)
            entries.append(
                by_law[i].apply("select", self.laws[i].weights.get(j, 0.0), entry) if i in self.laws else entry
            )
        self._assemble = Program([list(stored.values()), shifts, by_law, self._constants], [entries])

    def prepare(self, row: jax.Array, shared: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        constants, drift, initial = self._prepare(row)
        return constants, drift, initial

    def rates(self, x: jax.Array, given: Given) -> jax.Array:
        return self._rates(x, given.constants)[0]

    def terms(self, x: jax.Array, given: Given) -> jax.Array:
        return self._terms(x, given.constants)[0]

    def jacobian(self, x: jax.Array, given: Given) -> tuple[jax.Array, jax.Array]:
        slopes, diagonal = self._jacobian(x, given.constants)
        return slopes, diagonal

    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array:
        return self._assemble(slopes, shifts, by_law, given.constants)[0]

    def values(self, x: jax.Array, given: Given) -> jax.Array:
        return self._values(x, given.constants)[0]


class DenseDynamics(Dynamics):
    """Evaluates the user's own JAX code, and differentiates it in forward mode."""

    explicit = False
    has_edges = True

    def __init__(self, system: System, laws: list[Law]) -> None:
        super().__init__(system, laws)
        self.matrices = DenseMatrices()
        self._hoist(self._excess)
        self._excesses = Program([self._constants], [self._excess])

    def prepare(self, row: jax.Array, shared: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        constants, drift = self._prepare(row)
        return constants, drift, self.system.initial(row, shared)

    def rates(self, x: jax.Array, given: Given) -> jax.Array:
        return self.system.equations(x, given.row, given.shared) - self._excesses(given.constants)[0]

    def terms(self, x: jax.Array, given: Given) -> jax.Array:
        return linearised(lambda x: self.system.equations(x, given.row, given.shared), x)[1]

    def jacobian(self, x: jax.Array, given: Given) -> tuple[jax.Array, jax.Array]:
        slopes = linearised(lambda x: self.system.equations(x, given.row, given.shared), x)[2]
        return slopes, jnp.diagonal(slopes)

    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array:
        matrix = jnp.diag(shifts) - slopes
        return jnp.where(by_law[:, None], self.law_matrix(given.row), matrix) if self.laws else matrix

    def values(self, x: jax.Array, given: Given) -> jax.Array:
        return self.system.values(x, given.row, given.shared)


def _is_polynomial(node: Node) -> bool:
    return all(part.op in ("input", "add", "sub", "mul", "neg") for part in ancestors([node]) if part.support)


def plan_dynamics(system: System) -> Dynamics:
    parts = system.expressions
    laws = conservation_laws(parts.graph, parts.equations)
    size = len(parts.unknowns)
    most_work = _MOST_WORK + _MOST_WORK_PER_VARIABLE * size
    if parts.opaque or jacobian_work(parts.equations) > most_work:
        return DenseDynamics(system, laws)
    pattern = {(i, j) for i, rate in enumerate(parts.equations) for j in bits(rate.support | 1 << i)}
    pattern.update((law.dependent, j) for law in laws for j in law.weights)
    order = elimination_order(size, pattern, most_work)
    return DenseDynamics(system, laws) if order is None else SparseDynamics(system, laws, sorted(pattern), order)
