"""Marks a derivative that does not exist, without spoiling those that do."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def undefined(where: jax.Array, change: jax.Array) -> jax.Array:
    """NaN where `where` holds and `change` is not zero, and zero elsewhere.

    It counts as linear in `change` and is its own transpose. So NaN appears only in a derivative that asks for both
    the input and the output concerned, whereas a factor of NaN would reach all.
    """
    return _undefined_p.bind(*jnp.broadcast_arrays(change, where))


def times(slope: jax.Array, change: jax.Array) -> jax.Array:
    """slope × change, where a slope of NaN is one that does not exist."""
    exists = jnp.isfinite(slope)
    return jnp.where(exists, slope, 0.0) * change + undefined(~exists, change)


def _evaluate(change: jax.Array, where: jax.Array) -> jax.Array:
    return jnp.where(where & (change != 0), jnp.nan, jnp.zeros_like(change))


def _batch(arrays: Any, axes: Any) -> tuple[jax.Array, int]:
    return undefined(*reversed(jax.vmap(lambda *same: same, tuple(axes))(*arrays))), 0


_undefined_p = Primitive("undefined")
_undefined_p.def_impl(_evaluate)
_undefined_p.def_abstract_eval(lambda change, where: change)
mlir.register_lowering(_undefined_p, mlir.lower_fun(_evaluate, multiple_results=False))
batching.primitive_batchers[_undefined_p] = _batch
ad.defjvp(_undefined_p, lambda tangent, change, where: _undefined_p.bind(tangent, where), None)
ad.primitive_transposes[_undefined_p] = lambda cotangent, change, where: [
    _undefined_p.bind(ad.instantiate_zeros(cotangent), where),
    None,
]
