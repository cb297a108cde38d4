"""A search with the compiler that suits it."""

import collections
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from jgscm.engine.options import Options
from jgscm.engine.resources import kernel_threads
from jgscm.numerics.lanes import Search, run_in_lanes
from jgscm.numerics.native.kernel import SUPPORTED, NativeKernel
from jgscm.structure.system import System

Built = TypeVar("Built")

_MOST_KEPT = 128
_NO_MESH = jax.sharding.AbstractMesh((), ())  # what is built must not depend on a caller's `shard_map`
_kept: collections.OrderedDict[Any, Any] = collections.OrderedDict()
_lock = threading.RLock()


class Stage:
    """From rows of inputs to rows of results. `size` is the order of the search's matrices."""

    def __init__(self, search: Search, row_length: int, size: int, native: bool) -> None:
        self._kernel = NativeKernel(search, row_length) if native else None
        # As many lanes as keep their matrices in cache, or fill an accelerator. A lone draw pays for them all.
        most, room = (64, 2**14) if jax.default_backend() == "cpu" else (2**16, 2**26)
        self._lanes = max(1, min(most, room // max(size, 1) ** 2))
        self._jitted = jax.jit(functools.partial(run_in_lanes, search, self._lanes))

    @property
    def chunk(self) -> int | None:
        """The number of rows that XLA is compiled for, if it is the compiler."""
        return None if self._kernel else 16 * self._lanes

    def on_host(self, rows: np.ndarray, shared: Any) -> np.ndarray:
        if self._kernel:
            return self._kernel.on_host(rows)
        padded = np.pad(rows, [(0, -len(rows) % (16 * self._lanes)), (0, 0)], mode="edge")
        with jax.enable_x64(True):
            return np.array(self._jitted(padded, len(rows), shared))[: len(rows)]

    def in_xla(self, rows: jax.Array, shared: Any) -> jax.Array:
        return self._kernel.in_xla(rows, kernel_threads()) if self._kernel else self._jitted(rows, len(rows), shared)


def is_native(options: Options) -> bool:
    return options.compiler == "auto" and SUPPORTED and jax.default_backend() == "cpu"


def built_once(system: System, purpose: Any, build: Callable[[], Built]) -> Built:
    """Systems with the same expressions share what is built, so a model that is made anew is not compiled anew."""
    if purpose not in system.memo:
        with _lock, jax.enable_x64(True), jax.core.eval_context(), jax.sharding.use_abstract_mesh(_NO_MESH):
            key = system.key, purpose
            system.memo[purpose] = built = _kept.pop(key, None) or build()
            if system.key is not system:
                _kept[key] = built
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)
    return system.memo[purpose]


def rowwise(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`function(rows, shared)`, for which `vmap` joins its axis to that of the rows, so that all share the lanes."""
    run = custom_vmap(function)

    @run.def_vmap
    def run_many(size: int, mapped: Any, rows: Any, shared: Any) -> Any:
        if any(jax.tree.leaves(mapped[1])):

            def run_one(index: jax.Array) -> Any:
                return run(*jax.tree.map(lambda a, has_axis: a[index] if has_axis else a, [rows, shared], mapped))

            results = lax.map(run_one, jnp.arange(size))
        else:
            rows = jax.tree.map(lambda a, has: a if has else jnp.broadcast_to(a, (size, *a.shape)), rows, mapped[0])
            batch = jax.tree.leaves(rows)[0].shape[:2]
            results = run(jax.tree.map(lambda a: lax.collapse(a, 0, 2), rows), shared)
            results = jax.tree.map(lambda a: a.reshape(*batch, *a.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    return run
