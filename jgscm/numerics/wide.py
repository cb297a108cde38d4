"""Runs a function in 64-bit precision inside a program that is otherwise traced with JAX's 32-bit default.

The function becomes one primitive, which is expanded only when the program is lowered. Its batched, differentiated and
transposed versions are such primitives too. 64-bit numbers cross its edge as pairs of 32-bit words.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Function = Callable[..., Sequence[Any]]
"""From arrays to a list of arrays. Equal functions share their compilation."""


def call_wide(function: Function, *arrays: Any) -> list[jax.Array]:
    """`function(*arrays)` with 64-bit types enabled. It must return types that the caller's setting allows."""
    if axes := frozenset().union(*map(_varying, arrays)):
        # Within a caller's `shard_map`, the primitive also spares the function from saying what varies between devices.
        return _wide_p.bind(*(lax.pcast(a, tuple(axes - _varying(a)), to="varying") for a in arrays), function=function)
    return list(function(*arrays)) if jax.enable_x64.value else _wide_p.bind(*arrays, function=function)


def _varying(array: Any) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying if isinstance(array, jax.core.Tracer) else frozenset()


def as_words(array: Any) -> Any:
    """Doubles as 32-bit words, along a new last axis."""
    if isinstance(array, jax.Array):
        return lax.bitcast_convert_type(array, jnp.uint32)
    return np.array(array, np.float64, order="C")[..., None].view(np.uint32)


def from_words(words: Any) -> jax.Array:
    return lax.bitcast_convert_type(words, jnp.float64)


@dataclasses.dataclass(frozen=True)
class Narrowed:
    """How to rebuild a pytree from arrays that a 32-bit program can hold without losing digits."""

    tree: Any
    in_words: tuple[bool, ...]

    @classmethod
    def of(cls, pytree: Any) -> tuple["Narrowed", list[Any]]:
        leaves, tree = jax.tree.flatten(pytree)
        in_words = tuple(not isinstance(leaf, jax.Array) and leaf.dtype == np.float64 for leaf in leaves)
        return cls(tree, in_words), [as_words(x) if words else x for x, words in zip(leaves, in_words, strict=True)]

    def widened(self, arrays: Sequence[Any]) -> Any:
        """The pytree, with all floats as doubles."""
        leaves = [from_words(array) if words else array for array, words in zip(arrays, self.in_words, strict=True)]
        return jax.tree.unflatten(self.tree, [leaf.astype(float) if _is_float(leaf) else leaf for leaf in leaves])


@dataclasses.dataclass(frozen=True)
class _Mapped:
    function: Function
    axes: tuple[int | None, ...]

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        return jax.vmap(self.function, self.axes)(*arrays)


@dataclasses.dataclass(frozen=True)
class _Tangent:
    """From the arguments, then the tangents of those at `moving`, to the tangents of the floating-point results."""

    function: Function
    moving: tuple[int, ...]

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        primals, tangents = arrays[: -len(self.moving)], arrays[-len(self.moving) :]

        def partial(*moved: Any) -> list[Any]:
            replaced = dict(zip(self.moving, moved, strict=True))
            return list(filter(_is_float, self.function(*(replaced.get(i, p) for i, p in enumerate(primals)))))

        return jax.jvp(partial, tuple(primals[i] for i in self.moving), tangents)[1]


@dataclasses.dataclass(frozen=True)
class _Transposed:
    """For a function that is linear in the arguments at `linear`: from the others, then cotangents, to cotangents."""

    function: Function
    linear: tuple[tuple[int, jax.ShapeDtypeStruct], ...]
    count: int

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        def partial(*values: Any) -> list[Any]:
            arguments = list(arrays[: self.count])
            for (position, _), value in zip(self.linear, values, strict=True):
                arguments.insert(position, value)
            return list(self.function(*arguments))

        return jax.vjp(partial, *(jnp.zeros(t.shape, t.dtype) for _, t in self.linear))[1](list(arrays[self.count :]))


def _is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


@functools.lru_cache(maxsize=256)
def _jitted(function: Function) -> Any:
    return jax.jit(function)


def _run(*arrays: Any, function: Function) -> list[Any]:
    with jax.enable_x64(True):
        return list(_jitted(function)(*arrays))


def _abstract(*avals: Any, function: Function) -> list[Any]:
    with jax.enable_x64(True):
        results = _jitted(function).eval_shape(*(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals))
    manual = {}
    if avals and avals[0].manual_axis_type.varying:
        whole = jax.NamedSharding(avals[0].sharding.mesh, jax.P())
        manual = {"manual_axis_type": avals[0].manual_axis_type, "sharding": whole}
    return [jax.core.ShapedArray(result.shape, result.dtype, **manual) for result in results]


def _lower(context: Any, *arrays: Any, function: Function) -> Any:
    with jax.enable_x64(True):
        if any(aval.manual_axis_type.varying for aval in context.avals_in):
            context = context.replace(avals_in=[jax.core.ShapedArray(a.shape, a.dtype) for a in context.avals_in])
        return mlir.lower_fun(_jitted(function), multiple_results=True)(context, *arrays)


def _batch(arrays: Any, axes: Any, *, function: Function) -> tuple[list[Any], list[int]]:
    results = _wide_p.bind(*arrays, function=_Mapped(function, tuple(axes)))
    return results, [0] * len(results)


def _jvp(primals: Any, tangents: Any, *, function: Function) -> tuple[list[Any], list[Any]]:
    results = _wide_p.bind(*primals, function=function)
    moving = tuple(
        i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero) and _is_float(primals[i])
    )
    changes = None
    if moving and any(map(_is_float, results)):
        changes = iter(_wide_p.bind(*primals, *(tangents[i] for i in moving), function=_Tangent(function, moving)))
    return results, [
        next(changes) if changes and _is_float(r) else ad.Zero(jax.typeof(r).to_tangent_aval()) for r in results
    ]


def _transpose(cotangents: Any, *arrays: Any, function: Function) -> list[Any]:
    unknown = {i: array.aval for i, array in enumerate(arrays) if ad.is_undefined_primal(array)}
    linear = tuple((i, jax.ShapeDtypeStruct(aval.shape, aval.dtype)) for i, aval in unknown.items())
    known = [array for i, array in enumerate(arrays) if i not in unknown]
    found = _wide_p.bind(
        *known, *map(ad.instantiate_zeros, cotangents), function=_Transposed(function, linear, len(known))
    )
    return list(map(dict(zip(unknown, found, strict=True)).get, range(len(arrays))))


_wide_p = Primitive("wide")
_wide_p.multiple_results = True
_wide_p.def_impl(_run)
_wide_p.def_abstract_eval(_abstract)
mlir.register_lowering(_wide_p, _lower)
batching.primitive_batchers[_wide_p] = _batch
ad.primitive_jvps[_wide_p] = _jvp
ad.primitive_transposes[_wide_p] = _transpose
