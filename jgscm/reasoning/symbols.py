"""A model's names as nodes of an expression graph, and its functions traced onto them."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jgscm.model.activation import Target
from jgscm.model.base import Arrays, Model
from jgscm.model.inputs import inputs_of
from jgscm.model.names import indexed
from jgscm.model.values import is_traced
from jgscm.numerics.expressions import OPERATIONS, Graph, Node, ancestors, bits
from jgscm.numerics.scalarize import LARGEST_ARRAY, constants, elements, scalarize

T = TypeVar("T")


class Symbols:
    """A node for each element of each variable and exogenous value. Each has a bit in `Node.support`.

    Attributes:
        nodes: The elements by name, flattened.
        sources: Each node's name and index. A number names the array at that position of the model's functions.
        shown: Display names by id, where they can stand for it.
        variables: The bits of all variables.
        captures: Whether a traced function closed over a tracer, so that nothing made from it may be kept.
    """

    def __init__(self, model: Model) -> None:
        self.graph, self.signature, self.captures = Graph(), model.signature, False
        self.shown = {name: label for label, name in model.signature.aliases.items()}
        self.sources: dict[Node, tuple[Any, tuple[int, ...]]] = {}
        self._exogenous = {name: model.signature.exogenous_domains[name].shape for name in model.exogenous}
        self._variables = {name: domain.shape for name, domain in model.signature.variables}
        # A large exogenous array is never taken apart, so one node stands for it.
        shapes = {name: () if math.prod(shape) > LARGEST_ARRAY else shape for name, shape in self._exogenous.items()}
        shapes |= self._variables
        self._by_bit = self.graph.unknowns(sum(map(math.prod, shapes.values())))
        unused = iter(self._by_bit)
        self.nodes = {name: [self._named(next(unused), name, at) for at in np.ndindex(shapes[name])] for name in shapes}
        self.variables = self.mask(self._variables)
        self._arrays = [self._array(number, np.shape(a)) for number, a in enumerate(jax.tree.leaves(model.functions))]

    def mask(self, names: Iterable[str]) -> int:
        return sum(node.support for name in names for node in self.nodes[name])

    def within(self, mask: int) -> list[Node]:
        return [self._by_bit[bit] for bit in bits(mask)]

    def names(self, mask: int) -> Target:
        return frozenset(self.sources[node][0] for node in self.within(mask))

    def label(self, node: Node) -> str:
        """A name such as "S" or "x[0,1]"."""
        name, index = self.sources[node]
        return indexed(name if isinstance(name, str) else f"weights{name}", index)

    def trace(
        self, model: Model, function: Callable[[Any, Arrays, Arrays], Mapping[T, Any]]
    ) -> dict[T, tuple[Node, ...]]:
        """The elements of each array that `function(model, variables, exogenous)` returns."""
        shapes, keys = self._exogenous | self._variables, []
        arrays, tree = jax.tree.flatten(model.functions)

        def flat(named: list[Any], held: list[Any]) -> list[Any]:
            exogenous = dict(zip(shapes, named, strict=True))
            variables = {name: exogenous.pop(name) for name in self._variables}
            results = function(model.with_functions(jax.tree.unflatten(tree, held)), variables, exogenous)
            keys.extend(results)
            return list(results.values())

        types = (
            [jax.ShapeDtypeStruct(s, np.float64) for s in group] for group in (shapes.values(), map(np.shape, arrays))
        )
        with jax.enable_x64(True):
            closed, graph = jax.make_jaxpr(flat)(*types), self.graph
            self.captures |= any(map(is_traced, closed.consts))
            fixed = [graph.opaque() if is_traced(value) else constants(graph, value) for value in closed.consts]
            named = [self._shaped(self.nodes[name], shape) for name, shape in shapes.items()]
            results = scalarize(graph, closed.jaxpr, [*fixed, *named, *self._arrays])
        typed = zip(keys, results, closed.out_avals, strict=True)
        return {key: tuple(elements(graph, value, aval.shape).flat) for key, value, aval in typed}

    def _named(self, node: Node, name: Any, index: tuple[int, ...]) -> Node:
        self.sources[node] = name, index
        return node

    def _shaped(self, nodes: list[Node], shape: tuple[int, ...]) -> Any:
        return np.array(nodes, object).reshape(shape) if len(nodes) == math.prod(shape) else self.graph.opaque(*nodes)

    def _array(self, number: int, shape: tuple[int, ...]) -> Any:
        if math.prod(shape) > LARGEST_ARRAY:
            return self.graph.opaque()
        return self._shaped([self._named(self.graph.inputs(1)[0], number, at) for at in np.ndindex(shape)], shape)


def support(nodes: Iterable[Node]) -> int:
    """The bits of all that the nodes read."""
    total = 0
    for node in nodes:
        total |= node.support
    return total


def evaluated(nodes: list[Node], value: Callable[[Node], float]) -> list[float]:
    """The nodes as numbers, given the `value` of each input. What is opaque is NaN."""
    numbers: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in ancestors(nodes):
            if node.op in OPERATIONS:
                numbers[node] = np.float64(OPERATIONS[node.op](*(numbers[arg] for arg in node.args)))
            else:
                numbers[node] = np.float64(value(node) if node.op == "input" else node.value)
    return [float(numbers[node]) for node in nodes]


def numbers_of(symbols: Symbols, model: Model, values: Arrays | None = None) -> Callable[[Node], float]:
    """Reads inputs from a model that has one concrete draw, and its variables from `values`."""
    known = {**inputs_of(model), **(values or {})}
    known |= dict(enumerate(jax.tree.leaves(model.functions)))

    def value(node: Node) -> float:
        name, index = symbols.sources[node]
        array = np.asarray(known.get(name, math.nan), float)
        return array[index] if array.ndim == len(index) else array.flat[0]

    return value


def remembered(model: Model, label: Any, make: Callable[[], T]) -> T:
    """`make()`, once for all models that differ from this one only in their numbers and targets."""
    arrays, tree = jax.tree.flatten(model.functions)
    key, memo = (label, tree, tuple(map(np.shape, arrays)), tuple(model.exogenous)), model.signature.memo
    if key in memo:
        return memo[key]
    made: Any = make()
    if not (hasattr(made, "symbols") and made.symbols.captures):
        memo[key] = made
    return made
