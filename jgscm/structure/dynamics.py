"""An ODE prepared for stiff steps and Newton's method: rates, Jacobian, conservation laws and a pivot order."""

import abc
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.numerics.calculus import finite_or_zero, jacobian, jacobian_work, linearised, magnitudes
from jgscm.numerics.expressions import Node, ancestors, bits, fixed_parts
from jgscm.numerics.matrices import DenseMatrices, Matrices, SparseMatrices, elimination_order
from jgscm.numerics.program import Program
from jgscm.structure.conservation import Law, conservation_laws
from jgscm.structure.features import approaches, is_polynomial
from jgscm.structure.feeding import Readers
from jgscm.structure.populations import populations
from jgscm.structure.rounding import Rounding
from jgscm.structure.siphons import breeding_groups, depths_of
from jgscm.structure.system import System
from jgscm.structure.timing import Timing, jumps_in, switch_of

_MOST_WORK = 50_000  # of a Jacobian or a factorisation; beyond it dense kernels win, above all in compile time
_MOST_WORK_PER_VARIABLE = 200
_EDGED = ("sqrt", "pow", "log")


class Given(NamedTuple):
    """What stays fixed during one draw's solve. `drift` is each law's, at the position of its dependent variable."""

    constants: jax.Array
    drift: jax.Array
    row: Any = None
    shared: Any = None
    time: Any = None

    def at(self, time: Any) -> "Given":
        return self._replace(time=time)


class Dynamics(abc.ABC):
    """The operations of one draw. The matrix of a step is shift I − J, with some rows replaced by laws.

    Attributes:
        matrices: Operations on what `assemble` returns.
        explicit: Whether every operation is a `Program`, which the native compiler needs.
        has_edges: Whether the rates can be NaN just past zero, as roots and logarithms are.
        has_features: Whether the rates may do something within a step of which its ends give no hint.
        has_breaks: Whether the rates can jump as the state moves.
        populations: The unknowns that can come back from any depth, and that the steps compute to full precision there.
        timing: What events and explicit time require, if there are any.
    """

    matrices: Matrices
    explicit: bool
    has_edges: bool

    def __init__(self, system: System, laws: list[Law]) -> None:
        parts, graph = system.expressions, system.expressions.graph
        self.system, self.size = system, len(parts.unknowns)
        self.laws = {law.dependent: law for law in laws}
        self.populations = np.zeros(self.size, bool)
        self.drifts = any(law.drift is not graph.zero for law in laws)
        self.rounding = Rounding(parts)
        self._held = [held for held, _ in _holds(system)]
        self._lapsed = {i: graph.sum(self._held[j] for j in law.weights) for i, law in self.laws.items()}
        valid = [self._lapsed.get(i, graph.one).apply("eq", 0.0) for i in range(self.size)]
        self._closure = Program([parts.row], [self._held, valid])
        self._drift, self._excess = [graph.zero] * self.size, [graph.zero] * self.size
        for i, law in self.laws.items():
            rounded_away = self.rounding.is_zero(law.drift)
            drift = self._lapsed[i].apply("select", 0.0, law.drift)
            self._drift[i] = rounded_away.apply("select", 0.0, drift)
            self._excess[i] = rounded_away.apply("select", drift, 0.0)
        self._row = [*parts.row, *self.rounding.inputs]
        self._weights = [weight for law in laws for weight in law.weights.values()]
        amounts = graph.inputs(self.size)
        totals = [
            graph.sum(w * amounts[j] for j, w in self.laws[i].weights.items()) if i in self.laws else graph.zero
            for i in range(self.size)
        ]
        self._law_totals = Program([parts.row, amounts], [totals])
        self.timing, states = Timing.of(system), ~parts.clock.support
        jumps = self.timing.sources if self.timing else [0] * self.size
        supports = [(rate.support | more) & states for rate, more in zip(parts.equations, jumps, strict=True)]
        self._rate_readers = Readers(self.size, supports)
        self._value_readers = Readers(self.size, [node.support & states for node in parts.values])
        breaks = [switch_of(n) for n in jumps_in(parts.equations) if not n.opaque and not n.support & ~states]
        breaks = list(dict.fromkeys(node for node in breaks if node and node.support))
        self._breaks = Program([parts.unknowns, parts.row], [breaks, [node.args[0] for node in breaks]])
        self.has_breaks = bool(breaks)
        self.has_features = not all(map(is_polynomial, parts.equations))
        self._approaches = approaches(parts)
        self._depths: Program | None = None

    def _hoist(self, nodes: Sequence[Node], *more: Sequence[Node]) -> None:
        """Computes once per draw whatever `nodes` and the laws need that does not depend on the state."""
        graph = self.system.expressions.graph
        self._constants = fixed_parts([*nodes, *self._weights, *self._lapsed.values()])
        self._prepare = Program([self._row], [self._constants, self._drift, *more])
        speeds, sizes = graph.inputs(self.size), graph.inputs(self.size)
        law_speeds, totals = [graph.zero] * self.size, [graph.constant(np.inf)] * self.size
        for i, law in self.laws.items():
            law_speeds[i] = graph.sum(abs(speeds[j]) for j in law.weights)
            totals[i] = graph.sum(abs(weight) * sizes[j] for j, weight in law.weights.items() if j != i)
            totals[i] = self._lapsed[i].apply("select", np.inf, totals[i])
        self._law_sizes = Program([speeds, sizes, self._constants], [law_speeds, totals])

    def law_totals(self, row: jax.Array, x: jax.Array) -> jax.Array:
        """Each law's sum, at the position of its dependent variable. It is differentiable."""
        return self._law_totals.evaluate(row[: self._law_totals.sizes[0]], x)[0]

    def closure(self, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Which unknowns this draw holds, and which are the dependent variable of a law with no member held."""
        held, by_law = self._closure(lax.stop_gradient(row[: self._closure.sizes[0]]))
        return held > 0, by_law > 0

    def fed_by(self, marked: jax.Array, given: Given) -> jax.Array:
        """The marked unknowns and all that they feed."""
        return self._rate_readers.downstream(marked, self.closure(given.row)[0])

    def read_by(self, marked: jax.Array) -> jax.Array:
        """The elements of `values` that read a marked unknown."""
        return self._value_readers.of(marked)

    def breaks(self, x: jax.Array, given: Given) -> list[jax.Array]:
        """Whole numbers that change where the rates can jump, and the continuous gauges behind them."""
        return self._breaks(x, given.row[: self._breaks.sizes[1]])

    def approach(self, x: jax.Array, velocity: jax.Array, given: Given) -> Any:
        """The inverse of the time in which the state would reach a sudden feature of the rates, or zero."""
        if self._approaches is None:
            return 0.0
        time, row = jnp.asarray(given.time, float)[None], given.row[: self._approaches.sizes[3]]
        (rates,) = self._approaches(x, velocity, time, row)
        return jnp.max(jnp.where(rates > 0, rates, 0.0))

    def depths(self, shares: jax.Array) -> jax.Array | None:
        """From each unknown's share of its size: that of its breeding group, up to 1. None if there are no groups."""
        return self._depths and self._depths(shares)[0]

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
    def ageing(self, x: jax.Array, given: Given) -> jax.Array:
        """The derivative of the rates in time, or zero where it is not finite."""

    @abc.abstractmethod
    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array: ...

    @abc.abstractmethod
    def values(self, x: jax.Array, given: Given) -> jax.Array: ...


class SparseDynamics(Dynamics):
    explicit = True
    matrices: SparseMatrices

    def __init__(
        self,
        system: System,
        laws: list[Law],
        is_population: np.ndarray,
        groups: list[set[int]],
        pattern: list[tuple[int, int]],
        order: list[int],
    ) -> None:
        super().__init__(system, laws)
        parts, graph = system.expressions, system.expressions.graph
        rates = [rate - excess for rate, excess in zip(parts.equations, self._excess, strict=True)]
        slopes = {(i, j): slope for i, row in enumerate(jacobian(rates)) for j, slope in row.items()}
        slopes = {at: slope if is_polynomial(slope) else finite_or_zero(slope) for at, slope in slopes.items()}
        ageing = [slopes.pop((i, self.size), graph.zero) for i in range(self.size)]
        terms = magnitudes(parts.equations)
        self.populations = is_population & np.array([{i} in groups for i in range(self.size)])
        self._depths = depths_of(self.size, [g for g in groups if len(g) > 1 or not self.populations[min(g)]])
        self.has_edges = any(node.support and node.op in _EDGED for node in ancestors(rates))
        self.matrices = SparseMatrices(pattern, order)  # pyright: ignore[reportIncompatibleVariableOverride]
        self._hoist([*rates, *slopes.values(), *ageing, *terms, *parts.values], parts.initial)
        state = [parts.unknowns, self._constants, *([[parts.clock]] if self.timing else [])]
        diagonal = [slopes.get((i, i), graph.zero) for i in range(self.size)]
        self._rates, self._terms, self._values = (Program(state, [nodes]) for nodes in (rates, terms, parts.values))
        self._jacobian = Program(state, [list(slopes.values()), diagonal])
        self._ageing = Program(state, [ageing])

        stored = dict(zip(slopes, graph.inputs(len(slopes)), strict=True))
        shifts, by_law = graph.inputs(self.size), graph.inputs(self.size)
        entries = []
        for i, j in pattern:
            entry = (shifts[i] if i == j else graph.zero) - stored.get((i, j), graph.zero)
            entries.append(
                by_law[i].apply("select", self.laws[i].weights.get(j, 0.0), entry) if i in self.laws else entry
            )
        self._assemble = Program([list(stored.values()), shifts, by_law, self._constants], [entries])

    @functools.cached_property
    def at_rest(self) -> tuple[Program, Program]:
        """From the unknowns and the row: the equations closed by their laws, and the values."""
        parts = self.system.expressions
        closed = list(parts.equations)
        back = [start - x for start, x in zip(parts.initial, parts.unknowns, strict=True)]
        for i, law in self.laws.items():
            total = parts.graph.sum(weight * back[j] for j, weight in law.weights.items())
            closed[i] = self._lapsed[i].apply("select", closed[i], total)
        closed = [held.apply("select", *both) for held, *both in zip(self._held, back, closed, strict=True)]
        return Program([parts.unknowns, self._row], [closed]), Program([parts.unknowns, self._row], [parts.values])

    def prepare(self, row: jax.Array, shared: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        constants, drift, initial = self._prepare(row)
        return constants, drift, initial

    def rates(self, x: jax.Array, given: Given) -> jax.Array:
        return self._rates(x, *self._fixed(given))[0]

    def terms(self, x: jax.Array, given: Given) -> jax.Array:
        return self._terms(x, *self._fixed(given))[0]

    def jacobian(self, x: jax.Array, given: Given) -> tuple[jax.Array, jax.Array]:
        slopes, diagonal = self._jacobian(x, *self._fixed(given))
        return slopes, diagonal

    def ageing(self, x: jax.Array, given: Given) -> jax.Array:
        return self._ageing(x, *self._fixed(given))[0]

    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array:
        return self._assemble(slopes, shifts, by_law, given.constants)[0]

    def values(self, x: jax.Array, given: Given) -> jax.Array:
        return self._values(x, *self._fixed(given))[0]

    def _fixed(self, given: Given) -> list[jax.Array]:
        return [given.constants, jnp.asarray(given.time, float)[None]] if self.timing else [given.constants]


class DenseDynamics(Dynamics):
    """Evaluates the user's own JAX code, and differentiates it in forward mode."""

    explicit = False
    has_edges = True

    def __init__(self, system: System, laws: list[Law]) -> None:
        super().__init__(system, laws)
        self.matrices = DenseMatrices()
        self._hoist(self._excess)
        self._law_weights = Program([self._constants], [self._weights])
        self._excesses = Program([self._constants], [self._excess])

    def prepare(self, row: jax.Array, shared: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        constants, drift = self._prepare(row)
        return constants, drift, self.system.initial(row, shared)

    def rates(self, x: jax.Array, given: Given) -> jax.Array:
        return self._equations(x, given) - self._excesses(given.constants)[0]

    def terms(self, x: jax.Array, given: Given) -> jax.Array:
        return linearised(lambda x: self._equations(x, given), x)[1]

    def jacobian(self, x: jax.Array, given: Given) -> tuple[jax.Array, jax.Array]:
        slopes = linearised(lambda x: self._equations(x, given), x)[2]
        return slopes, jnp.diagonal(slopes)

    def ageing(self, x: jax.Array, given: Given) -> jax.Array:
        slopes = jax.jacfwd(lambda time: self._equations(x, given.at(time)))(jnp.asarray(given.time, float))
        return jnp.where(jnp.isfinite(slopes), slopes, 0.0)

    def assemble(self, slopes: jax.Array, shifts: jax.Array, by_law: jax.Array, given: Given) -> jax.Array:
        matrix = jnp.diag(shifts) - slopes
        if not self.laws:
            return matrix
        positions = np.array([(i, j) for i, law in self.laws.items() for j in law.weights]).T
        laws = jnp.zeros_like(matrix).at[tuple(positions)].set(self._law_weights(given.constants)[0])
        return jnp.where(by_law[:, None], laws, matrix)

    def values(self, x: jax.Array, given: Given) -> jax.Array:
        return self.system.values(x, given.row, given.shared, given.time if self.timing else 0.0)

    def _equations(self, x: jax.Array, given: Given) -> jax.Array:
        return self.system.equations(x, given.row, given.shared, given.time if self.timing else 0.0)


def _holds(system: System) -> Iterator[tuple[Node, Node]]:
    """For each unknown: a condition, fixed for each draw, under which it never changes; and its rate otherwise."""
    parts, zero = system.expressions, system.expressions.graph.zero
    jumping = system.events.jumping(parts.events)
    for i, rate in enumerate(parts.equations):
        is_switched = rate.op == "select" and rate.args[1] is zero and not (rate.args[0].support or rate.args[0].opaque)
        yield (rate.args[0], rate.args[2]) if is_switched and i not in jumping else (zero, rate)


def plan_dynamics(system: System) -> Dynamics:
    parts, rates = system.expressions, [rate for _, rate in _holds(system)]
    laws, size = conservation_laws(parts.graph, rates), len(parts.unknowns)
    most_work = _MOST_WORK + _MOST_WORK_PER_VARIABLE * size
    if parts.opaque or jacobian_work(parts.equations) > most_work:
        return DenseDynamics(system, laws)
    is_population = populations(system)
    groups = [{int(i)} for i in np.flatnonzero(is_population)]
    groups += [group for group in breeding_groups(system) if group not in groups]
    groups = [group for group in groups if not any(law.weights.keys() <= group for law in laws)]
    # A law gives its dependent variable the rounding errors of the other members, which would drown a scarce one.
    if any(law.dependent in group for law in laws for group in groups):
        laws = conservation_laws(parts.graph, rates, set().union(*groups))
        groups = [group for group in groups if not any(law.dependent in group for law in laws)]
    pattern = {(i, j) for i, rate in enumerate(parts.equations) for j in bits(rate.support | 1 << i) if j < size}
    pattern.update((law.dependent, j) for law in laws for j in law.weights)
    order = elimination_order(size, pattern, most_work)
    if order is None:
        return DenseDynamics(system, laws)
    return SparseDynamics(system, laws, is_population, groups, sorted(pattern), order)
