"""A model under one intervention target, traced once into functions of flat vectors."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr
from jax.interpreters import partial_eval

from jgscm.model.base import Model
from jgscm.model.domain import Domain, real
from jgscm.model.ode import ODE
from jgscm.model.scm import SCM
from jgscm.model.values import Shape, is_traced
from jgscm.numerics.expressions import Graph, Node, substituted
from jgscm.numerics.program import Program
from jgscm.numerics.scalarize import LARGEST_ARRAY, constants, elements, scalarize
from jgscm.structure.event_layout import EventLayout, flattened


@dataclasses.dataclass(frozen=True)
class Input:
    """Something that the equations read: an exogenous value, a dose, or an array held by a function.

    Attributes:
        shared: Whether it is passed once for all draws, where others take their place in each draw's row.
    """

    name: str | int
    domain: Domain
    shared: bool

    @property
    def size(self) -> int:
        return math.prod(self.domain.shape)


@dataclasses.dataclass(frozen=True)
class Bounds:
    """The least and greatest number allowed for each element of a vector."""

    lower: np.ndarray
    upper: np.ndarray
    closed: np.ndarray

    @classmethod
    def of(cls, domains: Sequence[Domain]) -> "Bounds":
        limits = np.finfo(float)
        ends = np.array([(domain.lower, domain.upper) for domain in domains]).reshape(-1, 2)
        inner = np.where(ends == 0, [limits.tiny, -limits.tiny], np.nextafter(ends, ends[:, ::-1]))
        closed = np.array([domain.closed for domain in domains], bool)
        ends = np.where(closed[:, None], ends, inner).clip(limits.min, limits.max)
        sizes = [math.prod(domain.shape) for domain in domains]
        return cls(*(np.repeat(column, sizes) for column in (*ends.T, closed)))

    def __getitem__(self, chosen: Any) -> "Bounds":
        return Bounds(self.lower[chosen], self.upper[chosen], self.closed[chosen])

    def hold(self, vector: jax.Array) -> jax.Array:
        return jnp.all((vector >= self.lower) & (vector <= self.upper))

    def nearest(self, vector: jax.Array) -> jax.Array:
        return jnp.minimum(jnp.maximum(vector, self.lower), self.upper)


@dataclasses.dataclass(frozen=True)
class Expressions:
    """A system as scalar expressions of `unknowns`, `clock` and `row`. The clock's bit follows the unknowns'."""

    graph: Graph
    unknowns: list[Node]
    row: list[Node]
    equations: list[Node]
    initial: list[Node]
    values: list[Node]
    clock: Node
    events: list[Node]

    @property
    def opaque(self) -> bool:
        return any(node.opaque for node in (*self.equations, *self.initial, *self.values, *self.events))


class System:
    """Rates or residuals as a function of the unknowns `x`, one draw's `row` of inputs, and the `shared` inputs.

    An ODE's variables that never change are not among the unknowns. One with time or events, or that is
    `followed` in time, has at least one unknown, if need be an `idle` one that nothing reads. Make it with 64-bit
    types enabled.

    Attributes:
        inputs: What the system reads. A number names the array at that position of `arrays`, then of `captured`.
        captured: Tracers that the model's functions close over. A system that has any serves one call only.
        starts: Where each variable starts among `values`.
        positions: Where each unknown lies among `values`.
        events: How `event_formulas` is laid out.
        memo: What has been compiled for this system.
    """

    def __init__(self, model: Model, batched: frozenset[str], followed: bool = False) -> None:
        self.is_ode = isinstance(model, ODE)
        domains, doses = model.signature.variable_domains, model.interventions
        free = model.states if isinstance(model, ODE) else [name for name in domains if name not in doses]
        free = [] if isinstance(model, SCM) and model.order else free
        given = {name: model.signature.exogenous_domains[name] for name in model.exogenous}
        given |= {name: domains[name] for name in doses}
        arrays, tree = jax.tree.flatten(model.functions)

        self._has_clock = isinstance(model, ODE) and (model.time is not None or bool(model.events) or followed)

        def evaluate(unknowns: list[Any], named: list[Any], held: list[Any]) -> Any:
            current: Any = model.with_functions(jax.tree.unflatten(tree, held))
            exogenous = dict(zip(given, named, strict=True))
            known = dict(zip(free, unknowns, strict=False)) | {name: exogenous.pop(name) for name in doses}
            if isinstance(current, SCM) and not free:
                values, outside = current.forward(known, exogenous)
                return [outside], [], list(values.values()), []
            if not isinstance(current, ODE):
                return list(current.residuals(known, exogenous).values()), [], [known[name] for name in domains], []
            time, idle = (unknowns[-1], [jnp.zeros(())]) if self._has_clock else (0.0, [])
            return (
                [*current.rates(known, exogenous, time).values(), *idle],
                [*current.initial_state(exogenous).values(), *idle],
                list(current.values(known, exogenous, time).values()),
                [*flattened(*current.occurrences(known, exogenous, time)), jnp.ones(())] if current.events else [],
            )

        # The idle unknown and the time come last.
        self._shapes = [domains[name].shape for name in free] + [(), ()] * self._has_clock
        self._size = sum(map(math.prod, self._shapes)) - self._has_clock
        held = [real.array(*np.shape(array)) for array in arrays]
        types = [self._shapes, *([domain.shape for domain in group] for group in (given.values(), held))]
        with jax.default_matmul_precision("highest"):
            traced, outputs = jax.make_jaxpr(evaluate, return_shape=True)(*([*map(_double, group)] for group in types))
        self._counts = [len(part) for part in outputs]
        self.captured = [value for value in traced.consts if is_traced(value)]
        held += [real.array(*value.shape) for value in self.captured]
        self._keep_inputs(traced, [*given.items(), *enumerate(held)], batched)

        self.row_bounds = Bounds.of([entry.domain for entry in self.inputs if not entry.shared])
        sizes = {name: math.prod(domain.shape) for name, domain in domains.items()}
        events = EventLayout.of(model.events.values() if isinstance(model, ODE) else (), {n: sizes[n] for n in free})
        self.expressions, self._moving, self._kept_formulas = self._scalarized(events)
        self.events = events.among(self._moving)
        self.idle = self._has_clock and self._moving[0] == self._size - 1
        self.starts = dict(zip(domains, itertools.accumulate(sizes.values(), initial=0), strict=False))
        positions = [self.starts[name] + i for name in free for i in range(sizes[name])]
        self.positions = np.array([*positions, 0], int)[self._moving]
        self.memo: dict[Any, Any] = {}
        self.bounds = Bounds.of([*(domains[name] for name in free), real])[self._moving]
        # A limit may lie on an open end of the domain.
        closures = [
            dataclasses.replace(d, closed=True) if d.binds_limit else real.array(*d.shape) for d in domains.values()
        ]
        self.limit_bounds = Bounds.of(closures)

    def equations(self, x: jax.Array, row: jax.Array, shared: Any, time: Any = 0.0) -> jax.Array:
        flat = self._evaluate(0, self._all_unknowns(x, row, shared), row, shared, time)
        return flat[self._moving] if self.is_ode and len(x) < len(flat) else flat

    def initial(self, row: jax.Array, shared: Any) -> jax.Array:
        return self._evaluate(1, None, row, shared)[self._moving]

    def values(self, x: jax.Array, row: jax.Array, shared: Any, time: Any = 0.0) -> jax.Array:
        """The elements of all the model's variables."""
        return self._evaluate(2, self._all_unknowns(x, row, shared), row, shared, time)

    def event_formulas(self, x: jax.Array, row: jax.Array, shared: Any, time: Any) -> jax.Array:
        return self._evaluate(3, self._all_unknowns(x, row, shared), row, shared, time)[self._kept_formulas]

    @functools.cached_property
    def key(self) -> Any:
        """Equal for systems that the same compiled solver serves."""
        parts = self.expressions
        if parts.opaque:
            return self
        results = [parts.equations, parts.initial, parts.values, parts.events]
        program = Program([parts.unknowns, [parts.clock], parts.row], results)
        bounds = [(b.lower.tobytes(), b.upper.tobytes()) for b in (self.row_bounds, self.bounds, self.limit_bounds)]
        coarse = tuple(sorted(node.value for node in parts.graph.coarse))
        return self.is_ode, program.key, tuple(bounds), coarse, self.events

    def _keep_inputs(self, traced: Any, candidates: list[tuple[Any, Domain]], batched: frozenset[str]) -> None:
        """Drops the inputs that nothing reads, such as the initial value of a target."""
        jaxpr, count = traced.jaxpr, len(self._shapes)
        concrete = [(v, value) for v, value in zip(jaxpr.constvars, traced.consts, strict=True) if not is_traced(value)]
        captured = [v for v, value in zip(jaxpr.constvars, traced.consts, strict=True) if is_traced(value)]
        self._constants = [value for _, value in concrete]
        whole = Jaxpr(
            [], [*(v for v, _ in concrete), *jaxpr.invars, *captured], jaxpr.outvars, jaxpr.eqns, jaxpr.effects,
            debug_info=jaxpr.debug_info._replace(arg_names=None),
        )  # fmt: skip
        kept = [True] * (len(concrete) + count) + [False] * len(candidates)
        pruned, used = partial_eval.dce_jaxpr(whole, [True] * len(whole.outvars), instantiate=kept)
        self._jaxpr: Any = pruned
        self.inputs = tuple(
            Input(name, domain, math.prod(domain.shape) > LARGEST_ARRAY and name not in batched)
            for name, domain in itertools.compress(candidates, used[len(concrete) + count :])
        )

    def _scalarized(self, layout: EventLayout) -> tuple[Expressions, np.ndarray, np.ndarray]:
        """The expressions, and which of all the states and of all the events' formulas they keep."""
        graph = Graph()
        *unknowns, clock = graph.unknowns(self._size + 1)
        row = graph.inputs(len(self.row_bounds.lower))
        fixed = [constants(graph, value) for value in self._constants]
        arguments = self._arguments(
            np.array([*unknowns, clock], object), np.array(row, object), itertools.repeat(graph.opaque())
        )
        results = zip(scalarize(graph, self._jaxpr, [*fixed, *arguments]), self._jaxpr.outvars, strict=True)
        equations, initial, values, events = (
            [
                node
                for value, out in itertools.islice(results, count)
                for node in elements(graph, value, out.aval.shape).flat
            ]
            for count in self._counts
        )
        jumping = layout.jumping(events)
        moving = [i for i in range(self._size) if not self.is_ode or equations[i] is not graph.zero or i in jumping]
        moving = moving or [self._size - 1] * self._has_clock
        kept = [*range(layout.volumes.start), *(layout.volumes.start + i for i in moving)] if events else []
        events = [events[at] for at in kept]
        if len(moving) < len(unknowns):
            *renumbered, new_clock = graph.unknowns(len(moving) + 1)
            replacements = dict(zip(unknowns, initial, strict=True)) | {clock: new_clock}
            replacements.update((unknowns[i], node) for i, node in zip(moving, renumbered, strict=True))
            groups = [equations[i] for i in moving], values, events
            replaced = iter(substituted([node for group in groups for node in group], replacements))
            unknowns, clock, initial = renumbered, new_clock, [initial[i] for i in moving]
            equations, values, events = (list(itertools.islice(replaced, len(group))) for group in groups)
        parts = Expressions(graph, unknowns, row, equations, initial, values, clock, events)
        return parts, np.array(moving, int), np.array(kept, int)

    def _arguments(self, unknowns: Any, row: Any, shared: Any) -> list[Any]:
        own = iter(split(row, [entry.domain.shape for entry in self.inputs if not entry.shared]))
        shared = iter(shared)
        return [*split(unknowns, self._shapes), *(next(shared if entry.shared else own) for entry in self.inputs)]

    def _all_unknowns(self, x: jax.Array, row: jax.Array, shared: Any) -> jax.Array:
        if len(x) == self._size:
            return x
        return self._evaluate(1, None, row, shared).at[self._moving].set(x)

    def _evaluate(self, part: int, unknowns: jax.Array | None, row: jax.Array, shared: Any, time: Any = 0.0) -> Any:
        unknowns = jnp.zeros(self._size) if unknowns is None else unknowns
        return self._parts[part](jnp.append(unknowns, time) if self._has_clock else unknowns, row, shared)

    @functools.cached_property
    def _parts(self) -> list[Callable[..., jax.Array]]:
        def evaluate(part: int, unknowns: jax.Array, row: jax.Array, shared: Any) -> jax.Array:
            wanted = np.repeat(np.arange(4) == part, self._counts).tolist()
            jaxpr, _ = partial_eval.dce_jaxpr(self._jaxpr, wanted, instantiate=True)
            arguments = [*self._constants, *self._arguments(unknowns, row, shared)]
            typed = [
                a if v.aval.dtype == a.dtype else a.astype(v.aval.dtype)
                for a, v in zip(arguments, self._jaxpr.invars, strict=True)
            ]
            return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, jax.core.eval_jaxpr(jaxpr, [], *typed))])

        return [jax.jit(functools.partial(evaluate, part)) for part in range(4)]


def traced_system(model: Model, varying: Iterable[str], followed: bool = False) -> System:
    """The model's system, traced on first use. `varying` names the inputs that differ between draws."""
    signature, (arrays, tree) = model.signature, jax.tree.flatten(model.functions)
    domains = signature.exogenous_domains | signature.variable_domains
    batched = frozenset(name for name in varying if math.prod(domains[name].shape) > LARGEST_ARRAY)
    key = tree, tuple(map(np.shape, arrays)), frozenset(model.interventions), tuple(model.exogenous), batched, followed
    if key in signature.memo:
        return signature.memo[key]
    with jax.enable_x64(True):
        system = System(model, batched, followed)
    if not system.captured:
        signature.memo[key] = system
    return system


def split(vector: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Consecutive pieces of the last axis, in the given shapes."""
    ends = itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))])
    return [vector[..., a:b].reshape(vector.shape[:-1] + shape) for (a, b), shape in zip(ends, shapes, strict=True)]


def _double(shape: Shape) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float64)
