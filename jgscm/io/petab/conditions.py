"""The steady states of a PEtab problem's conditions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.verbs import solve
from jgscm.io.expression import ONE
from jgscm.io.petab.tables import Row, Tables, as_number
from jgscm.io.sbml.kinetics import Kinetics
from jgscm.model.base import initial_name
from jgscm.model.inputs import with_inputs
from jgscm.model.ode import ODE

Pair = tuple[str, str]
"""The id of a pre-equilibration condition, or the empty string, and that of a simulation condition."""


class Pool:
    """Positions in one vector: of the parameters, and then of every number that a table states."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self.positions: dict[str | float, int] = {name: at for at, name in enumerate(parameters)}
        self._count = len(parameters)

    def of_number(self, number: float) -> int:
        return self.positions.setdefault(float(number), len(self.positions))

    def of_cell(self, row: Row, text: str) -> int:
        if text in self.positions:
            return self.positions[text]
        if (number := as_number(text)) is None:
            row.fail(f"{text!r} is neither a number nor in the parameter table.")
        return self.of_number(number)

    def vector(self, parameters: jax.Array) -> jax.Array:
        return jnp.concatenate([parameters, np.array(list(self.positions)[self._count :], float)])


class _Change(NamedTuple):
    """An exogenous value, as the positions of a number and of the volume that divides it."""

    value: int
    volume: int


class Conditions:
    """Pairs that set the same names are solved as one batch."""

    def __init__(self, model: ODE, kinetics: Kinetics, tables: Tables, pool: Pool, pairs: Sequence[Pair]) -> None:
        self._model, self._kinetics, self._tables, self._pool = model, kinetics, tables, pool
        # What moves goes on from the pre-equilibrium. A parameter that a formula sets at the start is set anew.
        self._carried = [
            name for name in model.states if (own := kinetics.quantities[name]).is_species or own.rate_rule is not None
        ]
        species = [own for own in kinetics.quantities.values() if own.is_species and own.value]
        self._filled = {own.element.getCompartment() for own in species if own.element.isSetInitialAmount()}
        used = {name: tables.conditions[name] for pair in pairs for name in pair if name}
        changes = self._changes(used)
        self._batches: dict[Any, dict[Pair, list[dict[str, _Change]]]] = {}
        for pair in pairs:
            stages = [changes[name] for name in pair if name]
            self._batches.setdefault(tuple(map(tuple, stages)), {})[pair] = stages
        self.pairs = [pair for batch in self._batches.values() for pair in batch]

    def position(self, condition: Row, name: str) -> int | None:
        """Where the pool has a constant's value under a condition."""
        if condition[name] and name not in ("conditionId", "conditionName"):
            return self._pool.of_cell(condition, condition[name])
        if name in self._tables.parameters:
            return self._pool.positions[name]
        quantity = self._kinetics.quantities.get(name)
        return None if quantity is None or quantity.value is None else self._pool.of_number(quantity.value)

    def exogenous_name(self, name: str) -> str:
        return initial_name(name) if name in self._model.signature.variable_domains else name

    def _changes(self, conditions: Mapping[str, Row]) -> dict[str, dict[str, _Change]]:
        """What each condition sets, with what the parameter table sets in all."""
        quantities, parameters = self._kinetics.quantities, self._tables.parameters
        everywhere = self._checked({name: row for name, row in parameters.items() if name in quantities})
        own = {
            key: self._checked({name: row for name, cell in row.cells.items() if cell and name in quantities})
            for key, row in conditions.items()
        }
        # A constant that only some conditions set keeps its own value in the others, so that all make one batch.
        constants = sorted({name for names in own.values() for name in names if not quantities[name].is_variable})
        blank = dataclasses.replace(next(iter(conditions.values())), cells={})
        shared = dict(self._change(blank, name) for name in (*everywhere, *constants))
        amounts = [name for name in everywhere if self._kinetics.is_amount(name)]  # whose volume a condition may set
        return {
            key: shared | dict(self._change(row, name) for name in (*amounts, *own[key]))
            for key, row in conditions.items()
        }

    def _checked(self, rows: Mapping[str, Row]) -> list[str]:
        """The names that these rows set, in order."""
        kinetics, signature = self._kinetics, self._model.signature
        for name, row in rows.items():
            is_ruled = kinetics.quantities[name].assignment_rule is not None
            if is_ruled or self.exogenous_name(name) not in signature.exogenous_domains:
                row.fail(f"{name!r} cannot be set: the model computes it by a rule, or has it as a stoichiometry.")
            if name in self._filled:
                row.refuse(f"a new size for the compartment {name!r}, whose species start from amounts")
            if kinetics.is_amount(name) and kinetics.volume(name).value in signature.variable_domains:
                row.refuse(f"an amount of {name!r} in a compartment that changes")
        return sorted(rows)

    def _change(self, condition: Row, name: str) -> tuple[str, _Change]:
        volume = self._kinetics.volume(name) if self._kinetics.is_amount(name) else ONE
        divisor = self.position(condition, volume.value) if volume.op == "read" else self._pool.of_number(volume.value)
        return self.exogenous_name(name), _Change(self.position(condition, name) or 0, divisor or 0)

    def steady_states(self, pool: jax.Array, names: Sequence[str], options: Options) -> tuple[jax.Array, jax.Array]:
        """The named variables for each of `pairs`, and its status."""
        tables, statuses = [], []
        for batch in self._batches.values():
            before: Mapping[str, Any] = {}
            status = jnp.zeros(len(batch), int)
            for stage in zip(*batch.values(), strict=True):
                values = {initial_name(name): self._as_start(name, before[name]) for name in self._carried if before}
                numbers, volumes = (
                    np.array([[*changes.values()] for changes in stage], int).reshape(len(stage), -1, 2).T
                )
                values |= zip(stage[0], pool[numbers] / pool[volumes], strict=True)
                solution = solve(with_inputs(self._model, values), options=options)
                before, status = solution.values, jnp.where(status == 0, solution.status, status)
            columns = [jnp.broadcast_to(before[name], (len(batch),)) for name in names]
            tables.append(jnp.stack(columns, axis=1) if columns else jnp.zeros((len(batch), 0)))
            statuses.append(status)
        return jnp.concatenate(tables), jnp.concatenate(statuses)

    def _as_start(self, name: str, value: jax.Array) -> jax.Array:
        """A limit of zero may come out a rounding error below it."""
        least = self._model.signature.variable_domains[name].lower
        return jnp.where((value < least) & (value > least - 1e-12), least, value)
