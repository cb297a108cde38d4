"""Runs JAX code on doubles, whatever the caller's setting."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from jgscm.model.values import is_traced
from jgscm.numerics.wide import Narrowed, call_wide

_LEAST_FOR_ACCELERATOR = 10**6


def suits_accelerator(operations: int) -> bool:
    """Whether so many operations on array elements repay compiling for an accelerator, and JAX has one."""
    return operations >= _LEAST_FOR_ACCELERATOR and jax.default_backend() != "cpu"


def in_double(function: Callable[..., Sequence[Any]], *arguments: Any, **static: Any) -> list[Any]:
    """The arrays `function(*arguments, **static)`, compiled once for each function, `static` and argument shapes.

    They are NumPy arrays of doubles if all arguments are concrete, and otherwise have JAX's default float type.
    """
    arguments = jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else np.asarray(leaf), arguments)
    options = tuple(static.items())
    if any(map(is_traced, jax.tree.leaves(arguments))):
        narrowed, arrays = Narrowed.of(arguments)
        return call_wide(_Traced(function, options, narrowed, jnp.result_type(float)), *arrays)
    with jax.core.eval_context(), jax.enable_x64(True):
        return [np.asarray(result)[()] for result in _compiled(function, options)(*arguments)]


def _with_floats(pytree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, pytree)


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable[..., Sequence[Any]], options: tuple[tuple[str, Any], ...]) -> Any:
    return jax.jit(lambda *arguments: function(*_with_floats(arguments, float), **dict(options)))


@dataclasses.dataclass(frozen=True)
class _Traced:
    function: Callable[..., Sequence[Any]]
    options: tuple[tuple[str, Any], ...]
    narrowed: Narrowed
    dtype: Any

    def __call__(self, *arrays: Any) -> list[Any]:
        results = _compiled(self.function, self.options)(*self.narrowed.widened(arrays))
        return _with_floats(list(results), self.dtype)
