"""The mean and the noise of each of a PEtab problem's measurements, as a function of its parameters."""

import functools
import math
import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.fitting.objective import Cells
from jgscm.io.expression import Node, apply, literal, read
from jgscm.io.formula import Formula
from jgscm.io.petab.conditions import Conditions, Pair, Pool
from jgscm.io.petab.formulas import expression
from jgscm.io.petab.tables import Row, Tables
from jgscm.io.sbml.kinetics import Kinetics
from jgscm.model.names import unknown_name
from jgscm.model.ode import ODE

_PLACEHOLDER = re.compile(r"(observable|noise)Parameter([1-9]\d*)_(\w+)")
_LOG_OF_BASE = {"lin": None, "log": 1.0, "log10": math.log(10)}


class _Observable(NamedTuple):
    """Both logarithmic scales are worked on as the natural one."""

    mean: Formula
    log_sd: Formula
    is_log: bool

    @property
    def reads(self) -> list[str]:
        return sorted({*self.mean.reads, *self.log_sd.reads})


class Observations:
    """
    Attributes:
        cells: The measurements that are replicates of one another.
        rows: The first row of each.
        offset: What the logarithmic scales add to the negative log-likelihood.
    """

    def __init__(self, model: ODE, kinetics: Kinetics, tables: Tables, order: list[str]) -> None:
        self._kinetics, self._tables, self._pool = kinetics, tables, Pool(order)
        _check_columns(tables, kinetics)
        replicates: dict[str, dict[Any, list[Row]]] = {}
        for row in tables.measurements:
            _check(row, tables)
            kind = _pair(row), row["observableParameters"], row["noiseParameters"]
            replicates.setdefault(row["observableId"], {}).setdefault(kind, []).append(row)
        pairs = list(dict.fromkeys(map(_pair, tables.measurements)))
        self.conditions = Conditions(model, kinetics, tables, self._pool, pairs)
        self._pairs = {pair: at for at, pair in enumerate(self.conditions.pairs)}
        self._observables = {name: self._observable(tables.observables[name]) for name in replicates}
        read_names = {name for observable in self._observables.values() for name in observable.reads}
        self._variables = {name: at for at, name in enumerate(filter(read_names.__contains__, model.variables))}
        self._places = {
            name: np.array([self._places_of(rows[0]) for rows in own.values()], int) for name, own in replicates.items()
        }
        groups = [rows for own in replicates.values() for rows in own.values()]
        self.rows, self.offset, values = [rows[0] for rows in groups], 0.0, []
        for row in (row for rows in groups for row in rows):
            value = row.number("measurement")
            if self._observables[row["observableId"]].is_log:
                if value <= 0:
                    row.fail(f"the measurement is {value:g}, but its observable is on a log scale.")
                value = math.log(value)
                self.offset += value
            values.append(value)
        self.cells = Cells.of(np.repeat(np.arange(len(groups)), list(map(len, groups))), np.array(values), len(groups))

    def _observable(self, row: Row) -> _Observable:
        if row.choice("noiseDistribution", "normal", "laplace") == "laplace":
            row.refuse("the noiseDistribution laplace")
        log_of_base = _LOG_OF_BASE[row.choice("observableTransformation", *_LOG_OF_BASE)]
        mean = expression(row, "observableFormula", functools.partial(self._symbol, row, None))
        sd = expression(row, "noiseFormula", functools.partial(self._symbol, row, mean))
        if log_of_base is not None:
            mean, sd = apply("log", mean), sd * literal(log_of_base)
        return _Observable(Formula.of(mean), Formula.of(apply("log", sd)), log_of_base is not None)

    def _symbol(self, row: Row, mean: Node | None, name: str) -> Node:
        kinetics = self._kinetics
        if name in kinetics.quantities:
            return read(name) * kinetics.volume(name) if kinetics.is_amount(name) else read(name)
        if name == "time":
            row.refuse("the time in a formula")
        return mean if mean is not None and name == row["observableId"] else read(name)

    def _places_of(self, row: Row) -> list[int]:
        """Where each name that the row's observable reads is: in the pool, or if negative among the steady states."""
        name, places = row["observableId"], []
        lists = {
            kind: [x.strip() for x in row[f"{kind}Parameters"].split(";") if x.strip()]
            for kind in ("observable", "noise")
        }
        for symbol in self._observables[name].reads:
            if symbol in self._variables:
                at = self._pairs[_pair(row)] * len(self._variables) + self._variables[symbol]
                places.append(at - len(self._pairs) * len(self._variables))
            elif (match := _PLACEHOLDER.fullmatch(symbol)) and match[3] == name:
                if int(match[2]) > len(lists[match[1]]):
                    row.fail(f"{match[1]}Parameters has no value for {symbol}.")
                places.append(self._pool.of_cell(row, lists[match[1]][int(match[2]) - 1]))
            elif (at := self.conditions.position(self._tables.conditions[_pair(row)[1]], symbol)) is not None:
                places.append(at)
            else:
                known = [*self._kinetics.quantities, *self._tables.parameters]
                self._tables.observables[name].fail(unknown_name("a formula reads", symbol, "ids it can read", known))
        for kind, given in lists.items():
            if given and f"{kind}Parameter{len(given)}_{name}" not in self._observables[name].reads:
                row.fail(f"{kind}Parameters has {len(given)} values, which is more than {name!r} has placeholders for.")
        return places

    def predicted(self, options: Options, _: Any, estimated: jax.Array, fixed: jax.Array) -> tuple[Any, Any]:
        """With options, a `RowFunction` from the parameters to the means of `cells`, then their log noise levels."""
        pool = self._pool.vector(jnp.concatenate([estimated, fixed]))
        states, status = self.conditions.steady_states(pool, list(self._variables), options)
        pool, parts = jnp.concatenate([pool, states.ravel()]), []
        for name, observable in self._observables.items():

            def evaluate(values: jax.Array, observable: _Observable = observable) -> jax.Array:
                draw: Any = dict(zip(observable.reads, values, strict=True))
                return jnp.array([observable.mean(draw), observable.log_sd(draw)], float)

            parts.append(jax.vmap(evaluate)(pool[self._places[name]]))
        return jnp.concatenate(parts).T.ravel(), status.max()


def _pair(row: Row) -> Pair:
    return row["preequilibrationConditionId"], row["simulationConditionId"]


def _check(row: Row, tables: Tables) -> None:
    if row.number("time") != math.inf:
        row.fail(f"the time is {row['time']}. Time courses are not supported, only steady states, with the time inf.")
    if not math.isfinite(row.number("measurement")):
        row.fail(f"the measurement is {row['measurement']}. Give a finite number, or drop the row.")
    if row["observableId"] not in tables.observables:
        row.fail(unknown_name("this measures", row["observableId"], "observables", tables.observables))
    before, condition = _pair(row)
    for name in (before or condition, condition):
        if name not in tables.conditions:
            row.fail(unknown_name("this names the condition", name, "conditions", tables.conditions))


def _check_columns(tables: Tables, kinetics: Kinetics) -> None:
    formulas = " ".join(f"{row['observableFormula']} {row['noiseFormula']}" for row in tables.observables.values())
    known = {"conditionId", "conditionName", *re.findall(r"\w+", formulas), *kinetics.quantities}
    for row in tables.conditions.values():
        for stranger in sorted(row.cells.keys() - known):
            raise row.source.error(1, f"the column {stranger!r} is nothing that the model or an observable has.")
