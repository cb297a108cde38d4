"""The compiled search for one system: from rows of inputs to rows of results."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.limit.search import LimitSearch
from jgscm.engine.options import Options
from jgscm.engine.roots import RootSearch
from jgscm.engine.stage import Stage, built_once, is_native, rowwise
from jgscm.engine.status import Status
from jgscm.structure.constraints import Constraints
from jgscm.structure.dynamics import Dynamics, plan_dynamics
from jgscm.structure.system import System

AGE, STATUS, TRAITS = -3, -2, -1
"""The columns that follow the variables' values in a row of results. Only a trajectory has an age."""


class Solver:
    """A row holds one draw's inputs, then `rounding.values`."""

    def __init__(self, system: System, options: Options) -> None:
        self.options = options
        if system.is_ode and system.expressions.unknowns:
            self.plan = plan = dynamics_of(system)
            search = LimitSearch(plan, options.max_steps)
        else:
            self.plan = plan = Constraints(system)
            search = RootSearch(plan, options.starts)
        self.rounding = plan.rounding
        self._row_length = len(system.expressions.row) + len(self.rounding.inputs)
        self._first = Stage(search, self._row_length, plan.size, is_native(options) and plan.explicit)
        self._retries = isinstance(plan, Constraints) and plan.reduced
        self.chunk = self._first.chunk
        self.in_xla = rowwise(self._in_xla)

    def on_host(self, rows: np.ndarray, shared: Any) -> np.ndarray:
        results = self._first.on_host(rows, shared)
        if self._retries and (again := results[:, STATUS] == Status.UNDECIDED).any():
            results[again] = self._unreduced().on_host(rows[again], shared)
        return results

    def _in_xla(self, rows: jax.Array, shared: Any) -> jax.Array:
        results = self._first.in_xla(rows, shared)
        if not self._retries:
            return results
        again = results[:, STATUS, None] == Status.UNDECIDED.value

        def retried() -> jax.Array:
            # A row of NaN is invalid, and so is done at once.
            return jnp.where(again, self._unreduced().in_xla(jnp.where(again, rows, jnp.nan), shared), results)

        return lax.cond(again.any(), retried, lambda: results)

    def _unreduced(self) -> Stage:
        """The search over all unknowns, for draws in which a closed form breaks down, as by a zero coefficient."""

        def build() -> Stage:
            plan, native = Constraints(self.plan.system, self.rounding), is_native(self.options)
            return Stage(RootSearch(plan, self.options.starts), self._row_length, plan.size, native and plan.explicit)

        return built_once(self.plan.system, (self, "unreduced"), build)


def dynamics_of(system: System) -> Dynamics:
    return built_once(system, "dynamics", lambda: plan_dynamics(system))


def solver_for(system: System, options: Options) -> Solver:
    options = options if options.devices is None else dataclasses.replace(options, devices=None)
    return built_once(system, options, lambda: Solver(system, options))
