"""Solves a batch inside a caller's `jit`, `vmap` or derivative."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jgscm.engine.derivatives.solutions import differentiable
from jgscm.engine.inputs import Inputs
from jgscm.engine.rows import Columns, Outcome
from jgscm.engine.sharding import Share, call_sharded
from jgscm.engine.solver import STATUS, TRAITS, Solver
from jgscm.numerics.wide import as_words, call_wide, from_words


def solve_traced(inputs: Inputs, solver: Solver, columns: Columns, devices: Sequence[Any] | None) -> Outcome:
    """The search runs once, outside any derivative. A second step attaches the derivatives to its results."""

    def run(share: Share, arrays: list[Any]) -> list[jax.Array]:
        (words,) = call_wide(_Search(share, solver), *map(lax.stop_gradient, arrays))
        return call_wide(_Attach(share, solver, columns), words, *arrays)

    status, traits, *rest = call_sharded(run, inputs, solver, devices)
    return rest[: len(columns)], status, traits, dict(zip(inputs.layout.drawn, rest[len(columns) :], strict=True))


@dataclasses.dataclass(frozen=True)
class _Search:
    share: Share
    solver: Solver

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        pieces, shared, _ = self.share.opened(arrays)
        rows = jnp.concatenate(pieces, axis=1)
        if not len(rows):
            return [as_words(jnp.zeros((0, len(self.share.layout.system.expressions.values) + 3)))]
        return [as_words(self.solver.in_xla(rows, shared))]


@dataclasses.dataclass(frozen=True)
class _Attach:
    share: Share
    solver: Solver
    columns: Columns

    def __call__(self, words: jax.Array, *arrays: Any) -> list[jax.Array]:
        (pieces, shared, drawn), results = self.share.opened(arrays), from_words(words)
        values = differentiable(self.share.layout.system, self.solver, results, pieces, shared)
        status, *rest = self.share.closed(results[:, STATUS], values, self.columns, drawn)
        return [status, results[:, TRAITS].astype(jnp.int8).reshape(status.shape), *rest]
