"""Orders the operations of a jaxpr so that as many as possible share one pass over their elements."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

REDUCTIONS = {
    "reduce_sum": ("add", 0.0),
    "reduce_max": ("max", -math.inf),
    "reduce_min": ("min", math.inf),
    "reduce_or": ("or", False),
    "reduce_and": ("and", True),
}
"""For each reduction, its operation and that operation's neutral element."""

_INLINED = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_VIEWS = {"constant", "iota", "broadcast_in_dim", "reshape", "squeeze", "slice", "unstack"}
_CALLS = {"program", "pivoted", "cond", "while", "concatenate"}


@dataclasses.dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    is_truth: bool


class Operation(NamedTuple):
    name: str
    params: dict[str, Any]
    inputs: list[Value]
    outputs: list[Value]

    @property
    def span(self) -> tuple[int, ...] | None:
        """The shape over which it works element by element, if it does."""
        if self.name in _VIEWS or self.name in _CALLS:
            return None
        return (self.inputs if self.name in REDUCTIONS else self.outputs)[0].shape


class Schedule(NamedTuple):
    """Each group is one operation, or several with the same span of which none reads a reduction of the group."""

    inputs: list[Value]
    groups: list[list[Operation]]
    outputs: list[Value]


def scheduled(jaxpr: Any) -> Schedule:
    """Every operation comes as late as it can, so that few results wait in memory."""
    inputs, flat = [_value(variable) for variable in jaxpr.jaxpr.invars], _Flattener()
    outputs = flat.add(jaxpr, inputs)
    # Levels count back from the end. Within one, the passes over elements come last.
    readers: dict[Value, list[tuple[int, Any]]] = collections.defaultdict(list)
    for value in outputs:
        readers[value].append((-1, None))
    groups: dict[tuple[int, Any], list[Operation]] = collections.defaultdict(list)
    for operation in reversed(flat.operations):
        if later := [reader for value in operation.outputs for reader in readers[value]]:
            span, is_reduction = operation.span or None, operation.name in REDUCTIONS
            level = max(0, *(at + (span is not None and (is_reduction or other != span)) for at, other in later))
            groups[level, span].insert(0, operation)
            for value in operation.inputs:
                readers[value].append((level, span))
    ordered = []
    for level, span in sorted(groups, key=lambda key: (-key[0], key[1] or ())):
        ordered += [groups[level, span]] if span else [[operation] for operation in groups[level, span]]
    return Schedule(inputs, ordered, outputs)


class _Flattener:
    """Lists the operations of nested calls, and each repeated one only once."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self._known: dict[Any, list[Value]] = {}

    def add(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*map(self._constant, closed.consts), *arguments], strict=True)
        )

        def read(atom: Any) -> Value:
            return self._constant(atom.val) if isinstance(atom, Literal) else values[atom]

        for equation in jaxpr.eqns:
            name, params, inputs = equation.primitive.name, equation.params, list(map(read, equation.invars))
            if name in _INLINED:
                outputs = self.add(params[_INLINED[name]], inputs)
            else:
                key = (name, id(params) if name in _CALLS else repr(params), *inputs)
                outputs = self._once(key, Operation(name, params, inputs, list(map(_value, equation.outvars))))
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _constant(self, given: Any) -> Value:
        array = np.asarray(given)
        operation = Operation("constant", {"value": array}, [], [Value(array.shape, array.dtype == bool)])
        return self._once((array.dtype, array.shape, array.tobytes()), operation)[0]

    def _once(self, key: Any, operation: Operation) -> list[Value]:
        if key not in self._known:
            self._known[key] = operation.outputs
            self.operations.append(operation)
        return self._known[key]


def _value(variable: Any) -> Value:
    return Value(tuple(variable.aval.shape), variable.aval.dtype == bool)
