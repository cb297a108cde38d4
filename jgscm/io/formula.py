"""Expressions as the functions of a model: flat lists of scalar steps, which compare by value and pickle."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.io.expression import OPERATIONS, Node
from jgscm.model.base import held_name
from jgscm.model.names import Draw, listing
from jgscm.model.reactions import activity_name

_LARGEST_INTEGER_POWER = 1024


class Step(NamedTuple):
    op: str
    args: tuple[int, ...]
    value: Any


def _steps(roots: Iterable[Node]) -> tuple[tuple[Step, ...], tuple[int, ...]]:
    """The steps in order of evaluation, with equal ones merged, and the position of each root among them."""
    roots = list(roots)
    steps: dict[Step, int] = {}
    positions: dict[Node, int] = {}
    stack = roots[::-1]
    while stack:
        node = stack.pop()
        if node in positions:
            continue
        if waiting := [arg for arg in node.args if arg not in positions]:
            stack += [node, *waiting[::-1]]
            continue
        op, value = node.op, node.value
        if isinstance(value, float):
            # As text, 0.0 differs from -0.0 and False, and NaN equals itself.
            op, value = "number", value.hex()
        positions[node] = steps.setdefault(Step(op, tuple(positions[arg] for arg in node.args), value), len(steps))
    return tuple(steps), tuple(positions[root] for root in roots)


def _run(steps: tuple[Step, ...], read: Callable[[str], Any], operate: Callable[[str, list], Any], draw: Any) -> list:
    """`draw` tells of the interventions. None means that there are none."""
    results: list[Any] = []
    for op, args, value in steps:
        if op == "number":
            results.append(float.fromhex(value))
        elif op == "literal":
            results.append(value)
        elif op == "read":
            results.append(read(value))
        elif op == "unless_held":
            held, rate = draw is not None and draw[held_name(value)], results[args[0]]
            results.append((0.0 if held else rate) if type(held) is bool else jnp.where(held, 0.0, rate))
        elif op == "flux":
            share, flux = 1.0 if draw is None else draw[activity_name(value)], results[args[0]]
            results.append((flux if share else 0.0) if type(share) is float else share * flux)
        else:
            results.append(operate(op, [results[arg] for arg in args]))
    return results


def _trace(steps: tuple[Step, ...], draw: Draw) -> list:
    dtype = jnp.result_type(float)

    def read(name: str) -> jax.Array:
        value = draw[name]
        return value if isinstance(value, jax.Array) and value.dtype == dtype else jnp.asarray(value, dtype)

    def operate(op: str, args: list) -> jax.Array:
        if op == "pow" and type(n := args[1]) is float and n.is_integer() and abs(n) <= _LARGEST_INTEGER_POWER:
            return lax.integer_pow(args[0], int(n))
        return OPERATIONS[op][1](*args)

    return _run(steps, read, operate, draw)


@dataclasses.dataclass(frozen=True, repr=False)
class Formula:
    """A number as a function of one draw."""

    steps: tuple[Step, ...]

    @classmethod
    def of(cls, node: Node) -> Self:
        return cls(_steps([node])[0])

    @property
    def reads(self) -> list[str]:
        return [step.value for step in self.steps if step.op == "read"]

    def at(self, numbers: Mapping[str, float]) -> float:
        """The value at concrete numbers, without intervention. It is in float64 whatever JAX's setting."""
        with np.errstate(all="ignore"):
            results = _run(self.steps, numbers.__getitem__, lambda op, args: OPERATIONS[op][0](*args), None)
        return float(results[-1])

    def __call__(self, draw: Draw) -> Any:
        return _trace(self.steps, draw)[-1]

    def __repr__(self) -> str:
        return f"formula of {listing(self.reads)}"


@dataclasses.dataclass(frozen=True, repr=False)
class Rates:
    """The rates of change as a function of one draw. What they share, such as a reaction's rate, is computed once."""

    names: tuple[str, ...]
    steps: tuple[Step, ...]
    positions: tuple[int, ...]

    @classmethod
    def of(cls, nodes: Mapping[str, Node]) -> Self:
        return cls(tuple(nodes), *_steps(nodes.values()))

    def __call__(self, draw: Draw) -> dict[str, Any]:
        results = _trace(self.steps, draw)
        return {name: results[position] for name, position in zip(self.names, self.positions, strict=True)}

    def __repr__(self) -> str:
        return f"rates of {listing(self.names)}"
