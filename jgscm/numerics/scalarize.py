"""Turns a jaxpr into scalar expressions. What is too large, or has no scalar form, becomes opaque."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jgscm.numerics.expressions import OPERATIONS, Graph, Node

LARGEST_ARRAY = 4096
"""Arrays and products with more elements than this are better served by dense kernels."""
_LARGEST_GRAPH = 400_000

Value = np.ndarray | Node
"""An array of nodes, or one opaque node that stands for every element of a large array."""

_CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "checkpoint", "remat", "remat2"}
_REWRITES: dict[str, Callable[..., Node]] = {
    "add_any": lambda a, b: a + b,
    "square": lambda a: a * a,
    "rsqrt": lambda a: 1 / a.apply("sqrt"),
    "exp2": lambda a: a.graph.apply("pow", 2.0, a),
    "logistic": lambda a: 1 / (1 + (-a).apply("exp")),
    "is_finite": lambda a: abs(a).apply("lt", math.inf),
    "clamp": lambda low, a, high: a.apply("max", low).apply("min", high),
    "copy": lambda a: a,
}
_LOGIC: dict[str, Callable[..., Node]] = {
    "and": lambda a, b: a * b,
    "or": lambda a, b: a.apply("max", b),
    "xor": lambda a, b: a.apply("ne", b),
    "not": lambda a: 1 - a,
}
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "mul", "or": "max"}
# Operations that only move elements, with the number of leading operands that hold them (None: all).
_MOVES = {"gather": 1, "dynamic_slice": 1, "dynamic_update_slice": 2, "scatter": 1, "pad": 2}
_MOVES |= dict.fromkeys(("rev", "split", "stack", "unstack", "tile", "reshape"))


def constants(graph: Graph, value: Any) -> Value:
    """A concrete array as nodes."""
    if np.size(value) > LARGEST_ARRAY or jnp.issubdtype(jax.typeof(value).dtype, jax.dtypes.extended):
        return graph.opaque()
    array = np.asarray(value)
    if array.dtype.kind == "c" or (array.dtype.kind in "iu" and (abs(array.astype(float)) > 2**53).any()):
        return graph.opaque()
    if array.dtype != np.float32:
        return _each(graph.constant, array.astype(float))
    # The shortest decimal that rounds to a single-precision number is the one that its author typed.
    nodes = _each(graph.constant, array.astype(str).astype(float))
    graph.coarse.update(node for node in nodes.flat if float(f"{node.value:.5g}") != node.value)
    return nodes


def elements(graph: Graph, value: Value, shape: tuple[int, ...]) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else _each(graph.opaque, np.full(shape, value, object))


def scalarize(graph: Graph, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    """The outputs of a jaxpr, open or closed, in terms of `arguments`."""
    known = [constants(graph, value) for value in getattr(jaxpr, "consts", ())]
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*known, *arguments], strict=True))

    def read(atom: Any) -> Value:
        return constants(graph, atom.val) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        results = _translated(graph, equation, operands) or _opaque(graph, equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    if not any(array.ndim for array in arrays):
        return np.array(function(*(array.item() for array in arrays)), object)
    with np.errstate(all="ignore"):
        return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _opaque(graph: Graph, equation: Any, operands: list[Value]) -> list[Value]:
    whole = graph.opaque(*dict.fromkeys(node for value in operands for node in np.ravel(value)))  # pyright: ignore
    shapes = [getattr(variable.aval, "shape", ()) for variable in equation.outvars]
    return [whole if math.prod(shape) > LARGEST_ARRAY else elements(graph, whole, shape) for shape in shapes]


def _translated(graph: Graph, equation: Any, operands: list[Any]) -> list[Value] | None:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return scalarize(graph, params.get("jaxpr") or params["call_jaxpr"], operands)
    if not equation.outvars or graph.size > _LARGEST_GRAPH or any(isinstance(value, Node) for value in operands):
        return None
    avals = [variable.aval for variable in equation.outvars]
    kinds = [getattr(getattr(aval, "dtype", None), "kind", "?") for aval in avals]
    if not set(kinds) <= set("fbiu") or any(aval.size > LARGEST_ARRAY for aval in avals):
        return None
    if name == "cond":
        cases = [scalarize(graph, branch, operands[1:]) for branch in params["branches"]]
        return [
            _each(_pick, operands[0], *(elements(graph, case[position], aval.shape) for case in cases))
            for position, aval in enumerate(avals)
        ]
    result = _rearranged(name, params, operands)
    if result is None:
        result = _computed(graph, equation, operands, kinds[0])
    return [np.asarray(result, object)] if result is not None else _evaluated(graph, equation, operands)


def _pick(index: Node, *cases: Node) -> Node:
    picked = cases[0]
    for position, case in enumerate(cases[1:], 1):
        picked = (index if len(cases) == 2 else index.apply("eq", position)).apply("select", case, picked)
    return picked


def _rearranged(name: str, params: dict[str, Any], operands: list[np.ndarray]) -> Any:
    match name:
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], operands[0].shape, strict=True))
            aligned = operands[0].reshape([sizes.get(axis, 1) for axis in range(len(params["shape"]))])
            return np.broadcast_to(aligned, params["shape"])
        case "reshape" if params["dimensions"] is None:
            return operands[0].reshape(params["new_sizes"])
        case "squeeze":
            return operands[0].squeeze(params["dimensions"])
        case "transpose":
            return operands[0].transpose(params["permutation"])
        case "concatenate":
            return np.concatenate(operands, params["dimension"])
        case "slice":
            strides = params["strides"] or [1] * operands[0].ndim
            return operands[0][tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]
    return None


def _computed(graph: Graph, equation: Any, operands: list[np.ndarray], kind: str) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in OPERATIONS and not (name in ("div", "rem") and kind != "f") and kind != "u":
        return _each(functools.partial(graph.apply, name), *operands)
    if name in _REWRITES or (name in _LOGIC and kind == "b"):
        return _each((_REWRITES | _LOGIC)[name], *operands)
    match name:
        case "integer_pow":
            return _each(lambda node: node ** params["y"], *operands)
        case "select_n":
            return _each(_pick, *operands)
        case "convert_element_type" if kind == "b":
            return _each(lambda node: node.apply("ne", 0.0), *operands)
        case "convert_element_type" if kind == "f" or equation.invars[0].aval.dtype.kind in "bi":
            return operands[0]
        case "scatter-add" if kind == "f" and all(node.op == "constant" for node in operands[1].flat):
            return _accumulated(equation, *operands)
        case "dot_general":
            return _product(operands[0], operands[1], params["dimension_numbers"])
    if name.startswith("reduce_") and (op := _REDUCTIONS.get(name.removeprefix("reduce_"))) and operands[0].size:
        combine: Any = np.frompyfunc(functools.partial(graph.apply, op), 2, 1)
        return functools.reduce(combine.reduce, sorted(params["axes"], reverse=True), operands[0])
    if name == "cumsum" and not params["reverse"]:
        return np.cumsum(operands[0], params["axis"])
    return None


def _product(left: np.ndarray, right: np.ndarray, dimensions: Any) -> Any:
    contracted, (batch, _) = dimensions
    length = math.prod(left.shape[axis] for axis in contracted[0])
    if batch or not length or left.size * right.size // length > LARGEST_ARRAY:
        return None
    return np.tensordot(left, right, contracted)


def _accumulated(equation: Any, base: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    where = _each(lambda node: node.value, indices).astype(equation.invars[1].aval.dtype)
    dtype = equation.outvars[0].aval.dtype

    def scatter(numbers: Any) -> Any:
        return equation.primitive.bind(np.zeros(base.shape, dtype), where, numbers, **equation.params)

    # The transpose tells each update where it lands, counting from 1.
    with jax.core.eval_context():
        places = jax.vjp(scatter, np.zeros(updates.shape, dtype))[1](
            1 + np.arange(base.size, dtype=dtype).reshape(base.shape)
        )
    total = base.flatten()
    for place, update in zip(np.asarray(places[0], int).flat, updates.flat, strict=True):
        if place:
            total[place - 1] += update
    return total.reshape(base.shape)


def _evaluated(graph: Graph, equation: Any, operands: list[np.ndarray]) -> list[Value] | None:
    """Lets JAX run the operation, on numbers if all are known, or else on the positions of the elements it moves."""
    name = equation.primitive.name
    known = [all(node.op == "constant" for node in array.flat) for array in operands]
    moved = 0 if all(known) else _MOVES.get(name, 0) or len(operands) * (name in _MOVES)
    holders = [0, 2] if name == "scatter" and moved else range(moved)
    if equation.effects or not all(known[i] or i in holders for i in range(len(operands))):
        return None
    table: list[Node] = []
    arrays = []
    for position, (array, variable) in enumerate(zip(operands, equation.invars, strict=True)):
        if position in holders:
            arrays.append(np.arange(len(table), len(table) + array.size, dtype=float).reshape(array.shape))
            table.extend(array.flat)
        else:
            arrays.append(_each(lambda node: node.value, array).astype(variable.aval.dtype))
    if (moved and equation.outvars[0].aval.dtype != float) or name.startswith("custom_"):
        return None
    with jax.core.eval_context():
        results = equation.primitive.bind(*arrays, **equation.params)
    results = results if equation.primitive.multiple_results else [results]
    if not moved:
        return [constants(graph, result) for result in results]
    fill = equation.params.get("fill_value")
    if fill is not None and not math.isnan(fill):
        return None
    return [_each(lambda at: table[int(at)] if at == at else graph.constant(at), np.asarray(r)) for r in results]
