"""Causal constraints as expressions, and the way back from expressions to a model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from jgscm.model.activation import ActivationSet, Target, always
from jgscm.model.backed import Backed
from jgscm.model.base import Model
from jgscm.model.domain import Domain
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.names import Draw
from jgscm.numerics.expressions import COMPARISONS, Node, ancestors
from jgscm.numerics.program import Program
from jgscm.reasoning.symbols import Symbols, remembered, support


@dataclasses.dataclass(frozen=True)
class Relation:
    """A constraint: all `residuals` are zero.

    Attributes:
        sides: The two sides of a single equation, where they read better than its residual.
        symbol: What stands between the sides.
        guarded: Whether it says nothing where a side is undefined, as a logarithm is after an extinction.
    """

    name: str
    residuals: tuple[Node, ...]
    active: ActivationSet
    sides: tuple[Node, Node] | None = None
    symbol: str = "="
    guarded: bool = False

    @functools.cached_property
    def support(self) -> int:
        return support(self.residuals)

    @property
    def opaque(self) -> bool:
        return any(node.opaque for node in self.residuals)


@dataclasses.dataclass(frozen=True)
class Theory:
    """All of a model's constraints, active or not."""

    symbols: Symbols
    relations: tuple[Relation, ...]

    def active(self, target: Target) -> list[Relation]:
        return [relation for relation in self.relations if relation.active.admits(target)]

    def to_gscm(self, model: Model, domains: Mapping[str, Domain], original: Callable[[str], Any]) -> GSCM:
        """A GSCM with the numbers of `model`. `original(name)` gives the function of an opaque constraint."""
        arrays = jax.tree.leaves(model.functions)
        constraints = {
            r.name: Constraint(original(r.name) if r.opaque else Formula(self.symbols, r.residuals, arrays), r.active)
            for r in self.relations
        }
        return GSCM(domains, constraints).with_inputs_of(model)


def theory_of(model: Any) -> Theory:
    """The constraints of any GSCM. Their activation sets ignore the model's own doses."""
    if isinstance(model, Backed):
        return model.theory()  # pyright: ignore[reportAttributeAccessIssue]

    def every_residual(current: Any, variables: Any, exogenous: Any) -> Any:
        unconditional = tuple(Constraint(c.function.original, always) for c in current.functions)
        return current.with_functions(unconditional).residuals(variables, exogenous)

    def make() -> Theory:
        symbols = Symbols(model)
        traced = zip(symbols.trace(model, every_residual).items(), model.functions, strict=True)
        return Theory(symbols, tuple(Relation(name, nodes, c.active) for (name, nodes), c in traced))

    return remembered(model, "theory", make)


class Formula(eqx.Module):
    """Expressions as a function of one draw. Its result has `shape`: by default a number, or a vector of several."""

    arrays: tuple[Any, ...]
    _code: tuple[Any, ...] = eqx.field(static=True)

    def __init__(
        self, symbols: Symbols, nodes: Sequence[Node], arrays: Sequence[Any], shape: tuple[int, ...] | None = None
    ) -> None:
        inputs = [node for node in ancestors(nodes) if node.op == "input"]
        program, reads = Program([inputs], [nodes]), [symbols.sources[node] for node in inputs]
        held = list(dict.fromkeys(name for name, _ in reads if isinstance(name, int)))
        self.arrays = tuple(arrays[number] for number in held)
        reads = tuple((held.index(name) if isinstance(name, int) else name, index) for name, index in reads)
        shape = (len(nodes),) * (len(nodes) != 1) if shape is None else shape
        self._code = reads, program.constants, program.instructions, program.results[0], shape

    def __call__(self, draw: Draw) -> jax.Array:
        reads, constants, instructions, results, shape = self._code
        read = functools.cache(
            lambda name: jnp.asarray(self.arrays[name] if isinstance(name, int) else draw[name], float)
        )
        slots: list[Any] = [*(read(name)[index] if index else read(name) for name, index in reads), *constants]
        for op, args in instructions:
            operands = [slots[slot] for slot in args]
            value = jnp.where(operands[0] != 0, *operands[1:]) if op == "select" else getattr(lax, op)(*operands)
            slots.append(value.astype(float) if op in COMPARISONS else value)
        return jnp.array([slots[slot] for slot in results], float).reshape(shape) if shape else slots[results[0]]
