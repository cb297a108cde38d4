"""Runs a `Program` on each row of a batch. Its derivatives, of any order and in either mode, are programs too.

XLA takes minutes to compile the derivatives of a large model's scalar code.
"""

import functools
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jgscm.engine.stage import Stage
from jgscm.numerics.lanes import Once
from jgscm.numerics.program import Program
from jgscm.structure.system import split


def on_rows(program: Program, native: bool, *arrays: jax.Array) -> list[jax.Array]:
    """The last axis of each array holds one argument."""
    return _on_rows_p.bind(*arrays, program=program, native=native)


@functools.lru_cache(maxsize=64)
def _stage(program: Program, native: bool) -> Stage:
    def run(row: jax.Array) -> jax.Array:
        return jnp.concatenate(program(*split(row, [(size,) for size in program.sizes])))

    with jax.core.eval_context():
        return Stage(Once(run), sum(program.sizes), 1, native)


def _run(*arrays: jax.Array, program: Program, native: bool) -> list[jax.Array]:
    with jax.enable_x64(True):
        rows = jnp.concatenate(arrays, axis=-1)
        results = _stage(program, native).in_xla(jax.lax.collapse(rows, 0, -1), ())
        return split(results.reshape(*rows.shape[:-1], -1), [(len(group),) for group in program.results])


def _abstract(*avals: Any, program: Program, native: bool) -> list[Any]:
    return [jax.core.ShapedArray((*avals[0].shape[:-1], len(group)), np.float64) for group in program.results]


def _batch(arrays: Any, axes: Any, *, program: Program, native: bool) -> tuple[list[jax.Array], list[int]]:
    return on_rows(program, native, *jax.vmap(lambda *same: same, tuple(axes))(*arrays)), [0] * len(program.results)


def _jvp(arrays: Any, changes: Any, *, program: Program, native: bool) -> tuple[Any, Any]:
    moving = tuple(i for i, change in enumerate(changes) if not isinstance(change, ad.Zero))
    linear = program.tangent(moving, with_values=False)
    return on_rows(program, native, *arrays), on_rows(linear, native, *arrays, *(changes[i] for i in moving))


def _transpose(cotangents: Any, *arrays: Any, program: Program, native: bool) -> list[Any]:
    linear = tuple(i for i, array in enumerate(arrays) if ad.is_undefined_primal(array))
    known = [array for i, array in enumerate(arrays) if i not in linear]
    found = on_rows(program.transposed(linear), native, *known, *map(ad.instantiate_zeros, cotangents))
    return list(map(dict(zip(linear, found, strict=True)).get, range(len(arrays))))


_on_rows_p = Primitive("on_rows")
_on_rows_p.multiple_results = True
_on_rows_p.def_impl(_run)
_on_rows_p.def_abstract_eval(_abstract)
mlir.register_lowering(_on_rows_p, mlir.lower_fun(_run, multiple_results=True))
batching.primitive_batchers[_on_rows_p] = _batch
ad.primitive_jvps[_on_rows_p] = _jvp
ad.primitive_transposes[_on_rows_p] = _transpose
