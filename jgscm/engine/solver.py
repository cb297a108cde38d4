"""The compiled search for one system: from rows of inputs to rows of results."""

import collections
import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from jgscm.engine.limit.search import LimitSearch
from jgscm.engine.options import Options
from jgscm.engine.roots import RootSearch
from jgscm.engine.status import Status
from jgscm.numerics.lanes import Search, run_in_lanes
from jgscm.numerics.native.kernel import SUPPORTED, NativeKernel
from jgscm.structure.constraints import Constraints
from jgscm.structure.dynamics import plan_dynamics
from jgscm.structure.system import System

STATUS, TRAITS = -2, -1
"""The columns that follow the variables' values in a row of results."""

_MOST_KEPT = 64
_kept: collections.OrderedDict[Any, "Solver"] = collections.OrderedDict()
_lock = threading.RLock()


class _Stage:
    """One search, with the compiler that suits it."""

    def __init__(self, search: Search, row_length: int, size: int, native: bool) -> None:
        self._search = search
        self._kernel = NativeKernel(search, row_length) if native else None
        # As many lanes as keep their matrices in cache, or fill an accelerator.
        most, room = (64, 2**18) if jax.default_backend() == "cpu" else (2**16, 2**26)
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
        return self._kernel.in_xla(rows) if self._kernel else self._jitted(rows, len(rows), shared)


class Solver:
    """A row holds one draw's inputs, then `rounding.values`."""

    def __init__(self, system: System, options: Options, native: bool) -> None:
        self._options, self._native = options, native
        if system.is_ode and system.expressions.unknowns:
            self.plan = plan = plan_dynamics(system)
            search = LimitSearch(plan, options.max_steps)
        else:
            self.plan = plan = Constraints(system)
            search = RootSearch(plan, options.starts)
        self.rounding = plan.rounding
        self._row_length = len(system.expressions.row) + len(self.rounding.inputs)
        self._first = _Stage(search, self._row_length, plan.size, native and plan.explicit)
        self._second: _Stage | None = None
        self._retries = isinstance(plan, Constraints) and plan.reduced
        self.chunk = self._first.chunk

    def on_host(self, rows: np.ndarray, shared: Any) -> np.ndarray:
        results = self._first.on_host(rows, shared)
        if self._retries and (again := results[:, STATUS] == Status.UNDECIDED).any():
            results[again] = self._unreduced().on_host(rows[again], shared)
        return results

    def in_xla(self, rows: jax.Array, shared: Any) -> jax.Array:
        """Under `vmap`, the mapped axis joins the rows, so that all draws share the lanes."""

        @custom_vmap
        def run(rows: jax.Array, shared: Any) -> jax.Array:
            results = self._first.in_xla(rows, shared)
            if not self._retries:
                return results
            again = results[:, STATUS, None] == Status.UNDECIDED.value
            # A row of NaN is invalid, and so is done at once.
            retry: Callable[[], jax.Array] = lambda: self._unreduced().in_xla(jnp.where(again, rows, jnp.nan), shared)  # noqa: E731
            return lax.cond(again.any(), lambda: jnp.where(again, retry(), results), lambda: results)

        @run.def_vmap
        def run_many(size: int, mapped: Any, rows: jax.Array, shared: Any) -> tuple[jax.Array, bool]:
            if not any(mapped[1]):
                return run(rows.reshape(size * rows.shape[1], rows.shape[2]), shared).reshape(*rows.shape[:2], -1), True

            def run_one(index: jax.Array) -> jax.Array:
                return run(
                    *jax.tree.map(lambda array, has_axis: array[index] if has_axis else array, [rows, shared], mapped)
                )

            return lax.map(run_one, jnp.arange(size)), True

        return run(rows, shared)

    def _unreduced(self) -> _Stage:
        """The search over all unknowns, for draws in which a closed form breaks down, as by a zero coefficient."""
        with _lock, jax.enable_x64(True), jax.core.eval_context():
            if self._second is None:
                plan = Constraints(self.plan.system, self.rounding)
                search = RootSearch(plan, self._options.starts)
                self._second = _Stage(search, self._row_length, plan.size, self._native and plan.explicit)
            return self._second


def solver_for(system: System, options: Options) -> Solver:
    """Systems with the same expressions share a solver, so a model that is built anew is not compiled anew."""
    native = options.compiler == "auto" and SUPPORTED and jax.default_backend() == "cpu"
    if options not in system.memo:
        with _lock, jax.enable_x64(True), jax.core.eval_context():
            key = system.key, options
            system.memo[options] = solver = _kept.pop(key, None) or Solver(system, options, native)
            if system.key is not system:
                _kept[key] = solver
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)
    return system.memo[options]
