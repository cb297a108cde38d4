"""`read_petab`, and the likelihood and the fit of what it returns."""

import functools
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.status import Status
from jgscm.fitting.budget import NoStartError, thriftily
from jgscm.fitting.inference import infer
from jgscm.fitting.kernel import Kernel
from jgscm.fitting.objective import Local, total
from jgscm.fitting.report import EquilibriumFit
from jgscm.fitting.search import Progress, Search
from jgscm.fitting.space import Parameter, Space
from jgscm.io.petab.observables import Observations
from jgscm.io.petab.tables import Row, Tables, read_tables
from jgscm.io.sbml.kinetics import Kinetics
from jgscm.io.sbml.reading import read_document, to_ode
from jgscm.model.inputs import with_inputs
from jgscm.model.names import listing, unknown_name
from jgscm.model.ode import ODE


def read_petab(path: str | os.PathLike[str]) -> "PetabProblem":
    """The PEtab problem, of format version 1, that a YAML file describes.

    Raises:
        ValueError: With the file, the line and the cause, if the problem is invalid or uses time courses, Laplace
            noise, objective priors, several models, a mapping table or extensions.
    """
    return PetabProblem(read_tables(path))


class PetabProblem:
    """What `read_petab` returns. All values are on the linear scale.

    Attributes:
        model: The ODE, with the nominal values of its parameters.
        nominal: The nominal value of each parameter in the table, or NaN.
        free: The names of those that are to be estimated.
    """

    def __init__(self, tables: Tables) -> None:
        rows = tables.parameters
        self.nominal = {name: row.number("nominalValue", math.nan) for name, row in rows.items()}
        self._space = Space([_parameter(row) for row in rows.values() if _is_estimated(row)])
        self.free = tuple(self._space.names)
        self._fixed = {name: row.number("nominalValue") for name, row in rows.items() if not _is_estimated(row)}
        document, source = read_document(tables.model)
        self._plain, self._size = to_ode(document, source), len(tables.measurements)
        kinetics = Kinetics(document.getModel(), source)
        self._observations = Observations(self._plain, kinetics, tables, [*self.free, *self._fixed])
        self._kernels: dict[tuple[Options, int], Kernel] = {}
        self.model = self._model_at(self.nominal)

    def __repr__(self) -> str:
        return f"PetabProblem({self._size:,} measurements; free: {listing(self.free)})"

    def negative_log_likelihood(self, values: Mapping[str, float] | None = None) -> float:
        """At the nominal values, or with `values` in their place. It is infinite if a condition has no steady state."""
        for stranger in sorted((values or {}).keys() - self.nominal.keys()):
            raise ValueError(unknown_name("Cannot set", stranger, "parameters", self.nominal))
        values = self.nominal | dict(values or {})
        if lacking := [name for name, value in values.items() if math.isnan(value)]:
            raise ValueError(f"There is no nominal value for {listing(lacking)}. Give one in the call.")
        # With every parameter taken as fixed, no derivative is compiled or worked out.
        none, fixed = np.zeros((1, 0)), np.array([[values[name] for name in (*self.free, *self._fixed)]], float)

        def loss(options: Options) -> float:
            found = float(self._local(options, none, fixed, none).loss[0])
            return math.inf if math.isnan(found) else found

        return thriftily(loss, None, math.isfinite)

    def fit(
        self,
        *,
        starts: int = 16,
        from_nominal: bool = True,
        key: Any = 0,
        method: Any = None,
        max_steps: int | None = None,
        progress: Progress = True,
        options: Options | None = None,
    ) -> EquilibriumFit:
        """Estimates the parameters within their bounds. The result's model is that of no particular condition.

        The starts are spread evenly between the bounds, on each parameter's scale. With `from_nominal`, the nominal
        values are one of them. The other arguments are those of `jgscm.fit`.
        """
        count = starts if self.free else 1

        def attempt(options: Options) -> EquilibriumFit:
            search = Search(self._space, self._size, method, count, key, max_steps, progress)
            return self._fit(search, from_nominal, options)

        return thriftily(attempt, options, lambda found: found.converged)

    def _fit(self, search: Search, from_nominal: bool, options: Options) -> EquilibriumFit:
        space, objective = self._space, functools.partial(self._objective, options)
        points = search.starts(objective, space.box, from_nominal)
        if not len(points):
            raise NoStartError(f"No start gives a likelihood. At the nominal values {self._failure(options)}.")
        points, losses = search.descend(objective, points, space.box, 1e-9)
        inference = infer(objective, space, points[0], np.zeros(len(space), bool))
        estimates = dict(zip(self.free, space.values(points[0]), strict=True))
        return EquilibriumFit(
            model=self._model_at(self._fixed | estimates),
            log_likelihood=-inference.loss,
            standard_errors=dict(zip(self.free, inference.errors, strict=True)),
            rows=self._size,
            dimension=len(space),
            estimates=estimates,
            noise={},
            start_log_likelihoods=-losses,
            inference=inference,
        )

    def _model_at(self, values: Mapping[str, float]) -> ODE:
        known, name_of = self._plain.signature.exogenous_domains, self._observations.conditions.exogenous_name
        return with_inputs(self._plain, {name_of(x): v for x, v in values.items() if name_of(x) in known and v == v})

    def _fixed_rows(self, count: int) -> np.ndarray:
        return np.tile(np.array(list(self._fixed.values()), float), (count, 1))

    def _kernel(self, options: Options, moving: int) -> Kernel:
        if (options, moving) not in self._kernels:
            found = self._observations
            size = max(len(self._plain.states) * len(found.conditions.pairs), 1)
            function = functools.partial(found.predicted, options)
            self._kernels[options, moving] = Kernel(function, (), moving, 2 * len(found.rows), size)
        return self._kernels[options, moving]

    def _objective(self, options: Options, points: np.ndarray) -> Local:
        space = self._space
        return total([self._local(options, space.values(points), self._fixed_rows(len(points)), space.slopes(points))])

    def _local(self, options: Options, free: np.ndarray, fixed: np.ndarray, slopes: np.ndarray) -> Local:
        found = self._kernel(options, free.shape[1])(free, fixed)
        with np.errstate(all="ignore"):
            (mean, log_sd), changes = np.hsplit(found.values, 2), np.hsplit(found.slopes * slopes[:, None], 2)
            local = self._observations.cells.normal(mean, changes[0], log_sd, changes[1])
        return local._replace(loss=local.loss + self._observations.offset)

    def _failure(self, options: Options) -> str:
        (values,), (slopes,), (status,) = self._kernel(options, len(self.free))(
            self._space.values(self._space.start[None]), self._fixed_rows(1)
        )
        if status != Status.SOLVED:
            return f"a condition has no steady state: its verdict is {Status(status).name}"
        rows = self._observations.rows
        part, at = divmod(int(np.isfinite(values + slopes.sum(axis=1)).argmin()), len(rows))
        what = ("value", "noise")[part]
        return (
            f"the {what} of {rows[at]['observableId']!r} for line {rows[at].line} is out of range or has no derivative"
        )


def _is_estimated(row: Row) -> bool:
    if row.number("estimate") not in (0, 1):
        row.fail(f"estimate must be 0 or 1, but is {row['estimate']!r}.")
    return bool(row.number("estimate"))


def _parameter(row: Row) -> Parameter:
    if row["objectivePriorType"] not in ("", "uniform", "parameterScaleUniform") or row["objectivePriorParameters"]:
        row.refuse(f"an objective prior ({row['objectivePriorType'] or 'parameterScaleUniform'})")
    log = row.choice("parameterScale", "lin", "log", "log10") != "lin"
    lower, upper = row.number("lowerBound"), row.number("upperBound")
    if not lower < upper or (log and lower < 0):
        row.fail(f"the bounds {lower:g} and {upper:g} must be in order, and not negative on a log scale.")
    middle = math.sqrt(lower * upper) if log else (lower + upper) / 2
    start = min(max(row.number("nominalValue", middle if math.isfinite(middle) else 1.0), lower), upper)
    return Parameter(row["parameterId"], min(1.0, upper) if log and not start else start, lower, upper, log)
