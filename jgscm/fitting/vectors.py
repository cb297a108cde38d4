"""`solve` as a function from one vector to another.

XLA compiles a few kernels for each array that is differentiated, which for hundreds of named numbers takes far longer
than everything else. Here they reach the solver's row, and the results leave it, by one gather each.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jgscm.engine.derivatives.solutions import differentiable
from jgscm.engine.inputs import Inputs
from jgscm.engine.options import Options
from jgscm.engine.rows import host_rows, roundings_of, shared_inputs
from jgscm.engine.solver import STATUS, Solver, solver_for
from jgscm.engine.verbs import solve
from jgscm.fitting import elements
from jgscm.fitting.kernel import RowFunction
from jgscm.model.backed import Backed
from jgscm.model.base import Model
from jgscm.model.inputs import with_inputs
from jgscm.model.names import element_names
from jgscm.structure.system import System

_MOST_RUNS = 8  # of moving columns. The columns between merged runs cost time in a derivative along a trajectory.


def vector_solver(
    model: Model, moving: Mapping[str, Sequence[int]], given: Sequence[str], columns: Sequence[str], options: Options
) -> tuple[RowFunction, Any]:
    """The function and its constants.

    Args:
        moving: For each input, where its elements are in the vector that moves.
        given: The inputs whose elements make up the fixed vector.
        columns: The labels of the results.
    """
    domains = model.signature.domains
    moving = {name: places for name, places in moving.items() if name not in given}
    if isinstance(model := getattr(model, "ode", model), Backed):
        named = tuple((name, tuple(places)) for name, places in moving.items())
        return _ByName(named, tuple(given), tuple(columns), options), model
    examples = {name: np.full((1, *domains[name].shape), domains[name].example) for name in (*moving, *given)}
    inputs = Inputs(with_inputs(model, examples), None, "solve")
    system, solver = inputs.system, solver_for(inputs.system, options)
    (row,) = host_rows(system, inputs.fixed, inputs.batch, 0, 1, roundings_of(inputs, solver))
    fixed = elements.unflattened(model, given, len(row) + np.arange(len(elements.all_labels(model, given))))
    sources, changing, start = np.arange(len(row)), np.full(len(row), -1), 0
    for entry in (entry for entry in system.inputs if not entry.shared):
        own, start = slice(start, start + entry.size), start + entry.size
        if entry.name in fixed:
            sources[own] = fixed[entry.name].ravel()
        elif entry.name in moving:
            changing[own] = moving[entry.name]
    results = {
        label: system.starts[name] + at
        for name in model.variables
        for at, label in enumerate(element_names(name, domains[name].shape))
    }
    chosen = tuple(results[label] for label in columns)
    function = _InRows(system, solver, tuple(sources.tolist()), tuple(changing.tolist()), chosen)
    return function, (row, tuple(shared_inputs(inputs)))


@dataclasses.dataclass(frozen=True)
class _InRows:
    """
    Attributes:
        sources: For each column of the solver's row, its place in the model's own row followed by the fixed vector.
        changing: Its place in the vector that moves, or -1.
    """

    system: System
    solver: Solver
    sources: tuple[int, ...]
    changing: tuple[int, ...]
    results: tuple[int, ...]

    def __call__(self, constants: Any, moving: jax.Array, fixed: jax.Array) -> tuple[jax.Array, jax.Array]:
        (own, shared), changing = constants, np.array(self.changing, int)
        still = jnp.concatenate([own, fixed])[np.array(self.sources, int)]
        row = jnp.where(changing >= 0, moving[changing], still) if (changing >= 0).any() else still
        spans = itertools.pairwise([0, *_run_ends(changing >= 0), len(changing)])
        pieces = [(row if at % 2 else still)[None, a:b] for at, (a, b) in enumerate(spans)]
        results = self.solver.in_xla(lax.stop_gradient(row[None]), shared)
        values = differentiable(self.system, self.solver, results, pieces, shared)
        return values[0, np.array(self.results, int)], results[0, STATUS].astype(int)


def _run_ends(chosen: np.ndarray) -> list[int]:
    """The start and the stop of each of a few runs that cover the chosen places."""
    ends = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    gaps = ends[1:-1].reshape(-1, 2)
    widest = gaps[np.argsort(gaps[:, 0] - gaps[:, 1], kind="stable")[: _MOST_RUNS - 1]]
    return sorted(map(int, [*ends[:1], *widest.ravel(), *ends[-1:]]))


@dataclasses.dataclass(frozen=True)
class _ByName:
    """For a marginal model, which has its own way to its verdicts."""

    moving: tuple[tuple[str, tuple[int, ...]], ...]
    given: tuple[str, ...]
    columns: tuple[str, ...]
    options: Options

    def __call__(self, model: Model, moving: jax.Array, fixed: jax.Array) -> tuple[jax.Array, jax.Array]:
        domains = model.signature.domains
        values = {name: moving[np.array(places, int)].reshape(domains[name].shape) for name, places in self.moving}
        solution = solve(
            with_inputs(model, values | elements.unflattened(model, self.given, fixed)), options=self.options
        )
        positions = {label: position for position, label in enumerate(elements.all_labels(model, model.variables))}
        flat = jnp.concatenate([value.ravel() for value in solution.values.values()])
        return flat[np.array([positions[label] for label in self.columns], int)], solution.status
