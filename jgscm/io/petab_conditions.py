"""The steady states of a PEtab problem's conditions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.verbs import solve
from jgscm.fitting.elements import with_inputs
from jgscm.io.expression import ONE
from jgscm.io.kinetics import Kinetics
from jgscm.io.petab_tables import Row, Tables, as_number
from jgscm.model.base import initial_name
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
        self._batches: dict[Any, dict[Pair, list[dict[str, _Change]]]] = {}
        for pair in pairs:
            stages = [self._changes(tables.conditions[name]) for name in pair if name]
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
        return initial_name(name) if name in self._model.variables else name

    def _changes(self, condition: Row) -> dict[str, _Change]:
        kinetics, changes = self._kinetics, {}
        rows = self._tables.parameters | {name: condition for name, cell in condition.cells.items() if cell}
        for name in sorted(rows.keys() & kinetics.quantities.keys()):
            row, quantity, exogenous = rows[name], kinetics.quantities[name], self.exogenous_name(name)
            if quantity.assignment_rule is not None or exogenous not in self._model.signature.exogenous_domains:
                row.fail(f"{name!r} cannot be set: the model computes it by a rule, or has it as a stoichiometry.")
            if any(self._has_amount_in(species, name) for species in kinetics.quantities.values()):
                row.refuse(f"a new size for the compartment {name!r}, whose species start from amounts")
            volume = kinetics.volume(name) if kinetics.is_amount(name) else ONE
            if volume.value in self._model.variables:
                row.refuse(f"an amount of {name!r} in a compartment that changes")
            divisor = (
                self.position(condition, volume.value) if volume.op == "read" else self._pool.of_number(volume.value)
            )
            changes[exogenous] = _Change(*(int(at or 0) for at in (self.position(condition, name), divisor)))
        return changes

    @staticmethod
    def _has_amount_in(species: Any, compartment: str) -> bool:
        element = species.element
        return (
            species.is_species
            and element.getCompartment() == compartment
            and bool(element.isSetInitialAmount() and species.value)
        )

    def steady_states(self, pool: jax.Array, names: Sequence[str], options: Options) -> tuple[jax.Array, jax.Array]:
        """The named variables for each of `pairs`, and its status."""
        tables, statuses = [], []
        for batch in self._batches.values():
            before: Mapping[str, Any] = {}
            status = jnp.zeros(len(batch), int)
            for stage in zip(*batch.values(), strict=True):
                values = {initial_name(name): self._as_start(name, before[name]) for name in self._carried if before}
                for name in stage[0]:
                    numbers, volumes = np.array([changes[name] for changes in stage]).T
                    values[name] = pool[numbers] / pool[volumes]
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
