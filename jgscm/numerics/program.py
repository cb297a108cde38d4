"""Straight-line code from expression graphs, callable from JAX on vectors."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jgscm.numerics.calculus import adjoints, tangents
from jgscm.numerics.expressions import COMPARISONS, Graph, Node, ancestors

_LONGEST_UNROLLED = 96  # XLA's compile time, and its recomputation of shared terms, grow quickly beyond this


class Program:
    """A function from vectors to vectors. Values live in numbered slots: inputs, then constants, then results.

    Args:
        inputs: The nodes that each argument holds. They may be inner nodes of the graph.
        outputs: The nodes of each result.
    """

    def __init__(self, inputs: Sequence[Sequence[Node]], outputs: Sequence[Sequence[Node]]) -> None:
        self.sizes = tuple(map(len, inputs))
        slots = {node: slot for slot, node in enumerate(node for group in inputs for node in group)}
        needed = [node for node in ancestors((n for group in outputs for n in group), slots) if node not in slots]
        literals = [node for node in needed if node.op == "constant"]
        computed = [node for node in needed if node.op != "constant"]
        slots.update((node, slot) for slot, node in enumerate(literals + computed, sum(self.sizes)))
        self.constants = tuple(node.value for node in literals)
        self.first_computed = sum(self.sizes) + len(literals)
        self.instructions = tuple((node.op, tuple(slots[arg] for arg in node.args)) for node in computed)
        self.results = tuple(tuple(slots[node] for node in group) for group in outputs)
        self._derived: dict[Any, Program] = {}

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for programs that compute the same thing in the same way."""
        return self.sizes, np.array(self.constants).tobytes(), self.instructions, self.results

    def __call__(self, *vectors: Any) -> list[jax.Array]:
        """Runs as one JAX operation, which each compiler expands in its own way."""
        return program_p.bind(*(jnp.asarray(vector, float) for vector in vectors), program=self)

    @functools.cached_property
    def evaluate(self) -> Any:
        """The same function in ordinary, differentiable JAX operations."""
        return jax.jit(self._unrolled if len(self.instructions) <= _LONGEST_UNROLLED else self._tabled)

    def tangent(self, moving: tuple[int, ...], with_values: bool = True) -> "Program":
        """From the arguments, then the changes of those at `moving`, to the results and then their changes."""
        if (key := (moving, with_values)) not in self._derived:
            graph, inputs, results = self._expressions()
            changes = [graph.inputs(self.sizes[i]) for i in moving]
            seeds = {a: b for i, new in zip(moving, changes, strict=True) for a, b in zip(inputs[i], new, strict=True)}
            found = [tangents(group, seeds) for group in results]
            self._derived[key] = Program(inputs + changes, results + found if with_values else found)
        return self._derived[key]

    def transposed(self, linear: tuple[int, ...]) -> "Program":
        """If it is linear in the arguments at `linear`: from the others, then weights on the results, to theirs."""
        if linear not in self._derived:
            graph, inputs, results = self._expressions()
            weights = [graph.inputs(len(group)) for group in results]
            weighted = [pair for both in zip(results, weights, strict=True) for pair in zip(*both, strict=True)]
            found = adjoints(weighted, {node for i in linear for node in inputs[i]})
            others = [group for i, group in enumerate(inputs) if i not in linear]
            outputs = [[found.get(node, graph.zero) for node in inputs[i]] for i in linear]
            self._derived[linear] = Program(others + weights, outputs)
        return self._derived[linear]

    def _expressions(self) -> tuple[Graph, list[list[Node]], list[list[Node]]]:
        graph = Graph()
        inputs = [graph.inputs(size) for size in self.sizes]
        nodes = [node for group in inputs for node in group] + [graph.constant(value) for value in self.constants]
        for op, args in self.instructions:
            nodes.append(graph.apply(op, *(nodes[slot] for slot in args)))
        return graph, inputs, [[nodes[slot] for slot in group] for group in self.results]

    def _unrolled(self, *vectors: jax.Array) -> list[jax.Array]:
        values: list[Any] = [
            lax.index_in_dim(vector, i, keepdims=False) for vector in vectors for i in range(len(vector))
        ]
        values += map(np.float64, self.constants)
        for op, args in self.instructions:
            values.append(_operate(op, *(values[slot] for slot in args)))
        return [
            _gathered(jnp.stack([values[slot] for slot in unique]), at) for unique, at in map(_unique, self.results)
        ]

    def _tabled(self, *vectors: jax.Array) -> list[jax.Array]:
        """Runs groups of like, independent instructions in a loop, so that the code's size is fixed."""
        groups = self._groups()
        width = max(len(members) for _, members in groups)
        place = np.arange(self.first_computed + len(self.instructions))
        operands = np.zeros((len(groups), 3, width), np.int32)
        starts = self.first_computed + np.cumsum([0] + [len(members) for _, members in groups])
        for number, (_, members) in enumerate(groups):
            for column, member in enumerate(members):
                place[self.first_computed + member] = starts[number] + column
                args = self.instructions[member][1]
                operands[number, : len(args), column] = place[list(args)]
        arities = {op: len(args) for op, args in self.instructions}
        branches = [lambda args, op=op, count=count: _operate(op, *args[:count]) for op, count in arities.items()]

        def run_group(table: jax.Array, group: Any) -> tuple[jax.Array, None]:
            branch, slots, start = group
            values = lax.switch(branch, branches, table.at[slots].get(mode="promise_in_bounds"))
            return lax.dynamic_update_slice(table, values, (start,)), None

        table = jnp.concatenate([*vectors, jnp.array(self.constants), jnp.zeros(len(self.instructions) + width)])
        kinds = np.array([list(arities).index(op) for op, _ in groups])
        table, _ = lax.scan(run_group, table, (kinds, operands, starts[:-1]))
        return [_gathered(table, place[list(group)]) for group in self.results]

    def _groups(self) -> list[tuple[str, list[int]]]:
        depths = [0] * self.first_computed
        levels = collections.defaultdict(list)
        for number, (op, args) in enumerate(self.instructions):
            depths.append(1 + max(depths[slot] for slot in args))
            levels[depths[-1], op].append(number)
        width = 2 * len(self.instructions) // len(levels)
        return [
            (op, members[start : start + width])
            for (_, op), members in sorted(levels.items())
            for start in range(0, len(members), width)
        ]


def _unique(slots: tuple[int, ...]) -> tuple[list[int], np.ndarray]:
    unique = {slot: position for position, slot in enumerate(dict.fromkeys(slots or (0,)))}
    return list(unique), np.array([unique[slot] for slot in slots], int)


def _gathered(table: jax.Array, positions: np.ndarray) -> jax.Array:
    return table if np.array_equal(positions, np.arange(len(table))) else table[positions.astype(int)]


def _operate(op: str, *args: Any) -> jax.Array:
    if op == "select":
        return lax.select(lax.ne(args[0], 0.0), args[1], args[2])
    value = getattr(lax, op)(*args)
    return value.astype(float) if op in COMPARISONS else value


def _batched(vectors: Any, axes: Any, *, program: Program) -> tuple[Any, list[int]]:
    return jax.vmap(program.evaluate, tuple(axes), 1)(*vectors), [1] * len(program.results)


def _evaluate(*vectors: Any, program: Program) -> list[jax.Array]:
    return program.evaluate(*vectors)


def _differentiated(vectors: Any, changes: Any, *, program: Program) -> tuple[Any, Any]:
    """Forward mode only."""
    moving = tuple(i for i, change in enumerate(changes) if not isinstance(change, ad.Zero))
    both = program.tangent(moving)(*vectors, *(changes[i] for i in moving))
    return both[: len(program.results)], both[len(program.results) :]


program_p = Primitive("program")
program_p.multiple_results = True
program_p.def_impl(_evaluate)
program_p.def_abstract_eval(
    lambda *vectors, program: [jax.core.ShapedArray((len(group),), np.float64) for group in program.results]
)
mlir.register_lowering(program_p, mlir.lower_fun(_evaluate, multiple_results=True))
batching.primitive_batchers[program_p] = _batched
ad.primitive_jvps[program_p] = _differentiated
