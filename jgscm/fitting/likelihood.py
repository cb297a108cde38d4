"""The likelihood of all of a data set under a model at equilibrium."""

import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.status import Status
from jgscm.fitting.experiments import Experiment
from jgscm.fitting.marginal import Marginal, Nodes
from jgscm.fitting.measured import Measured, Replicates
from jgscm.fitting.noise import Noise, Noises, NormalNoise
from jgscm.fitting.objective import Local, Objective, total
from jgscm.fitting.probing import probe
from jgscm.fitting.response import Response
from jgscm.fitting.space import Parameter, Space
from jgscm.fitting.unknowns import Unknowns
from jgscm.model.base import Model

_PROBES = 3


class Likelihood:
    """`direct` is a further term, in the model's parameters alone.

    Attributes:
        is_exact: Whether the unseen values account for all that is measured.
        space: The model's parameters, then the noise's.
        has_unseen: Whether any measurement depends on an unseen random value.
        work: The rows that one evaluation solves, not counting iterations and nodes.
    """

    def __init__(
        self,
        model: Model,
        experiments: list[Experiment],
        unknowns: Unknowns,
        parameters: list[Parameter],
        noise: Noise | None,
        options: Options,
        direct: Objective | None = None,
    ) -> None:
        self._direct = direct
        own, self._count = Space(parameters), len(parameters)
        responses = [Response(model, unknowns, e.given, e.columns, options) for e in experiments]
        # A parameter that starts at zero can hide a dependence.
        points = np.concatenate(
            [np.tile(own.start, (_PROBES, 1)), own.scattered(np.random.default_rng(0), _PROBES, 0.5)]
        )
        found = [probe(r, e, own.values(points), _PROBES) for r, e in zip(responses, experiments, strict=True)]
        self.has_unseen = any(len(dependence.active) for dependence in found)
        self.is_exact = all(d.is_full and _is_unbounded(r, d.active) for r, d in zip(responses, found, strict=True))
        default, floor = NormalNoise(0.0 if self.is_exact else None), 1e-5 if self.has_unseen else 1e-7
        self.noises = Noises(model, experiments, noise, default, len(parameters), floor)
        self.space = Space([*parameters, *self.noises.parameters])
        self.is_noise = np.arange(len(self.space)) >= len(parameters)
        parts = [
            Measured(experiment, response, dependence.active, self.noises, self.space)
            for experiment, response, dependence in zip(experiments, responses, found, strict=True)
        ]
        self._parts, self._varying = parts, [part for part in parts if len(part.active)]
        self._replicates = [Replicates(part) for part in parts if not len(part.active)]
        self.measurements = sum(int(part.seen.sum()) for part in parts)
        self.longest = max((len(part.experiment) for part in self._varying), default=0)
        self.work = sum(len(term.rows) for term in self._replicates)
        self.work += sum(10 * len(part.active) * len(part.experiment) for part in self._varying)

    def objective(self, most_rows: int | None = None, nodes: int = 1) -> Objective:
        """The negative log-likelihood, of at most `most_rows` of each experiment that has unseen values."""
        terms: list[Objective] = [*self._replicates, *([self._padded] if self._direct else [])]
        generator = np.random.default_rng(0)
        for part in self._varying:
            rows = np.sort(generator.permutation(len(part.experiment))[:most_rows])
            terms.append(
                Marginal(part, rows, Nodes.of(len(rows), len(part.active), nodes, generator) if nodes > 1 else None)
            )
        return lambda points: total(term(points) for term in terms)

    def _padded(self, points: np.ndarray) -> Local:
        assert self._direct
        loss, gradient, curvature = self._direct(points[:, : self._count])
        more = 0, len(self.space) - self._count
        return Local(loss, np.pad(gradient, [(0, 0), more]), np.pad(curvature, [(0, 0), more, more]))

    def check_smooth(self, point: np.ndarray) -> None:
        values = np.tile(self.space.values(point)[: self._count], (_PROBES, 1))
        for part in self._parts:
            probe(part.response, part.experiment, values, _PROBES)

    def failure(self, point: np.ndarray) -> str:
        """Why the likelihood has no value at `point`."""
        values = self.space.values(point)[: self._count]
        for part in self._parts:
            experiment, moving = part.experiment, np.append(values, np.zeros(len(part.response.unseen)))
            found = part.response.kernel(np.tile(moving, (len(experiment), 1)), experiment.inputs)
            for row in np.flatnonzero(found.status != Status.SOLVED):
                return f"the verdict on {experiment.place(int(row))} is {Status(found.status[row]).name}"
            is_log = np.array([self.noises.kinds[label].is_log for label in experiment.columns])
            for row, column in np.argwhere(part.seen & is_log & (found.values <= 0)):
                return (
                    f"{experiment.columns[column]!r} is {found.values[row, column]:g} in {experiment.place(row)}, but "
                    "log-normal noise needs a positive value"
                )
            for row, column, _ in np.argwhere(part.seen[..., None] & ~np.isfinite(found.slopes)):
                return f"{experiment.columns[column]!r} has no derivative in {experiment.place(row)}"
        return "the likelihood is not finite"


def _is_unbounded(response: Response, active: np.ndarray) -> bool:
    """Without noise, one measurement beyond the end of a bounded law would make the likelihood zero."""
    from jgscm.fitting.laws import is_bounded

    return not any(is_bounded(response.laws[response.unseen[at]]) for at in active)
