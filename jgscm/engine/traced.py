"""Solves a batch inside a caller's `jit`, `vmap` or derivative."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.engine.derivatives.solutions import differentiable
from jgscm.engine.inputs import Inputs, Layout
from jgscm.engine.rows import Columns, Outcome, roundings_of
from jgscm.engine.sharding import call_sharded
from jgscm.engine.solver import STATUS, TRAITS, Solver
from jgscm.numerics.wide import Narrowed, as_words, call_wide, from_words


def solve_traced(inputs: Inputs, solver: Solver, columns: Columns, devices: Sequence[Any] | None) -> Outcome:
    """The search runs once, outside any derivative. A second step attaches the derivatives to its results."""
    roundings, dtype = tuple(roundings_of(inputs, solver).tolist()), jax.dtypes.canonicalize_dtype(float)

    def run(layout: Layout, narrowed: Narrowed, arrays: list[Any]) -> list[jax.Array]:
        (words,) = call_wide(_Search(layout, narrowed, solver, roundings), *map(lax.stop_gradient, arrays))
        return call_wide(_Attach(layout, narrowed, solver, roundings, columns, dtype), words, *arrays)

    status, traits, *rest = call_sharded(run, inputs, devices)
    return rest[: len(columns)], status, traits, dict(zip(inputs.layout.drawn, rest[len(columns) :], strict=True))


@dataclasses.dataclass(frozen=True)
class _Search:
    layout: Layout
    narrowed: Narrowed
    solver: Solver
    roundings: tuple[float, ...]

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        pieces, shared, _ = self.layout.pieces(self.narrowed.widened(arrays), self.roundings)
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
        pieces, shared, drawn = self.layout.pieces(self.narrowed.widened(arrays), self.roundings)
        results, batch = from_words(words), self.layout.batch
        status, traits = results[:, STATUS].astype(jnp.int32), results[:, TRAITS].astype(jnp.int8)
        values = differentiable(self.layout.system, self.solver, results, pieces, shared)
        chosen = [values[:, start : start + math.prod(shape)].reshape(batch + shape) for start, shape in self.columns]
        return [
            status.reshape(batch),
            traits.reshape(batch),
            *(a.astype(self.dtype) for a in (*chosen, *drawn.values())),
        ]
