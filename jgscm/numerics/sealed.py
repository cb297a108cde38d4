"""A function with a derivative of its own, which, unlike a `custom_jvp`, survives transposed loops and branches."""

from collections.abc import Callable
from typing import Any

import jax
import jax.core
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Rule = Callable[[tuple[int, ...]], Callable[..., jax.Array]]
"""From the positions of the arguments that change, to a function of all arguments and then of those changes."""


def sealed(function: Callable[..., jax.Array], rule: Rule, *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)`. Neither function may close over a tracer."""
    return _sealed_p.bind(*arrays, function=function, rule=rule)


def _run(*arrays: Any, function: Any, rule: Rule) -> jax.Array:
    return function(*arrays)


def _abstract(*avals: Any, function: Any, rule: Rule) -> Any:
    result = jax.eval_shape(function, *(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals))
    return jax.core.ShapedArray(result.shape, result.dtype)


def _batch(arrays: Any, axes: Any, *, function: Any, rule: Rule) -> tuple[jax.Array, int]:
    def mapped_rule(moving: tuple[int, ...]) -> Any:
        return jax.vmap(rule(moving), (*axes, *(axes[i] for i in moving)))

    return sealed(jax.vmap(function, tuple(axes)), mapped_rule, *arrays), 0


def _jvp(primals: Any, tangents: Any, *, function: Any, rule: Rule) -> tuple[jax.Array, jax.Array]:
    moving = tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    return sealed(function, rule, *primals), rule(moving)(*primals, *(tangents[i] for i in moving))


_sealed_p = Primitive("sealed")
_sealed_p.def_impl(_run)
_sealed_p.def_abstract_eval(_abstract)
mlir.register_lowering(_sealed_p, mlir.lower_fun(_run, multiple_results=False))
batching.primitive_batchers[_sealed_p] = _batch
ad.primitive_jvps[_sealed_p] = _jvp
