"""Solves a batch inside a caller's `jit`, `vmap` or derivative."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.engine.derivatives.solutions import differentiable
from jgscm.engine.eager import Columns
from jgscm.engine.inputs import Inputs, Layout
from jgscm.engine.solver import STATUS, TRAITS, Solver
from jgscm.numerics.wide import Narrowed, as_words, call_wide, from_words


def solve_traced(inputs: Inputs, solver: Solver, columns: Columns) -> tuple[list[Any], Any, Any, dict[str, Any]]:
    """The chosen variables, the status, the traits and the drawn values.

    The search runs once, outside any derivative. A second step attaches the derivatives to its results.
    """
    narrowed, arrays = inputs.narrowed()
    roundings = tuple(solver.rounding.values(inputs.row_eps()).tolist())
    (words,) = call_wide(_Search(inputs.layout, narrowed, solver, roundings), *map(lax.stop_gradient, arrays))
    dtype = jax.dtypes.canonicalize_dtype(float)
    status, traits, *rest = call_wide(
        _Attach(inputs.layout, narrowed, solver, roundings, columns, dtype), words, *arrays
    )
    return rest[: len(columns)], status, traits, dict(zip(inputs.layout.drawn, rest[len(columns) :], strict=True))


@dataclasses.dataclass(frozen=True)
class _Search:
    layout: Layout
    narrowed: Narrowed
    solver: Solver
    roundings: tuple[float, ...]

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        pieces, shared, _ = self.layout.pieces(*self.narrowed.widened(arrays), self.roundings)
        rows = jnp.concatenate(pieces, axis=1)
        if not len(rows):
            return [as_words(jnp.zeros((0, len(self.layout.system.expressions.values) + 3)))]
        return [as_words(self.solver.in_xla(rows, shared))]


@dataclasses.dataclass(frozen=True)
class _Attach:
    layout: Layout
    narrowed: Narrowed
    solver: Solver
    roundings: tuple[float, ...]
    columns: Columns
    dtype: Any

    def __call__(self, words: jax.Array, *arrays: Any) -> list[jax.Array]:
        pieces, shared, drawn = self.layout.pieces(*self.narrowed.widened(arrays), self.roundings)
        results, batch = from_words(words), self.layout.batch
        status, traits = results[:, STATUS].astype(jnp.int32), results[:, TRAITS].astype(jnp.int8)
        values = differentiable(self.layout.system, self.solver, results, pieces, shared)
        chosen = [values[:, start : start + math.prod(shape)].reshape(batch + shape) for start, shape in self.columns]
        return [
            status.reshape(batch),
            traits.reshape(batch),
            *(a.astype(self.dtype) for a in (*chosen, *drawn.values())),
        ]
