"""The stages of fitting a model at equilibrium to tables."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from jgscm.engine.options import Options
from jgscm.fitting.budget import NoStartError, thriftily
from jgscm.fitting.experiments import Experiment, experiments_of
from jgscm.fitting.inference import Inference, infer
from jgscm.fitting.kernel import on_host
from jgscm.fitting.likelihood import Likelihood
from jgscm.fitting.noise import Noise
from jgscm.fitting.objective import Objective
from jgscm.fitting.report import EquilibriumFit
from jgscm.fitting.search import Progress, Search
from jgscm.fitting.space import Space
from jgscm.fitting.unknowns import Unknowns, choose
from jgscm.model.base import Model
from jgscm.model.inputs import unbatched
from jgscm.model.names import Named, listed
from jgscm.model.scm import SCM
from jgscm.model.values import checked_whole, is_random, law_of

_MOST_STARTS = 16
_WORK_OF_STARTS = 20_000  # rows solved in one step, over all starts
_WORK_OF_DIRECT_STARTS = 100_000  # measurements in one step, over all starts
_TRIAL_ROWS = 300  # of each experiment with unseen values, in the early stages
_WIDE_NOISE = (0.3, 0.03)  # as shares of each variable's spread


def estimate(
    model: Model, data: Any, free: Iterable[str] | None, method: Any, options: Options | None = None, **settings: Any
) -> EquilibriumFit:
    """Serves `fit`."""
    model = unbatched(model, "fit")
    free = None if free is None else listed(free)
    attempt = functools.partial(_estimate, model, experiments_of(model, data), free, method, **settings)
    return thriftily(attempt, options, lambda found: found.converged)


def _estimate(
    model: Model,
    experiments: list[Experiment],
    free: Iterable[str] | None,
    method: Any,
    options: Options,
    *,
    noise: Noise | None = None,
    bounds: Any = None,
    log_scale: Any = None,
    starts: int | None = None,
    key: Any = 0,
    nodes: int = 25,
    max_steps: int | None = None,
    progress: Progress = True,
) -> EquilibriumFit:
    nodes = checked_whole("nodes", nodes)
    always_given = set.intersection(*(set(experiment.given) for experiment in experiments))
    with on_host():
        unknowns, parameters = choose(model, free, always_given, bounds, log_scale)
        searching = functools.partial(Search, method=method, key=key, max_steps=max_steps, progress=progress)
        likelihood = functools.partial(
            Likelihood, model, unknowns=unknowns, parameters=parameters, noise=noise, options=options
        )
        split, space = None, Space(parameters)
        if noise is None and isinstance(model, SCM) and any(map(is_random, model.exogenous.values())):
            from jgscm.fitting.direct import split_off

            split = split_off(model, experiments, unknowns, space)
        if split and not split.rest:
            found = _directly(split.direct, space, experiments, searching, starts)
        else:
            rest = split and likelihood(split.rest, direct=split.direct)
            found = _by_solving(
                rest if rest and rest.is_exact else likelihood(experiments), unknowns, searching, starts, nodes
            )
        fitted = model.with_exogenous(unknowns.assignments(model.exogenous, found.values))
    return EquilibriumFit(
        model=fitted,
        log_likelihood=-found.inference.loss,
        standard_errors=_by_name(model, unknowns, found.inference.errors),
        rows=sum(map(len, experiments)),
        dimension=len(found.inference.rows) - _count_means(model, unknowns),
        estimates=_by_name(model, unknowns, found.values),
        noise={label: found.noise.get(label, 0.0) for experiment in experiments for label in experiment.columns},
        start_log_likelihoods=-found.losses,
        inference=found.inference,
    )


class _Found(NamedTuple):
    values: np.ndarray
    inference: Inference
    noise: dict[str, float]
    losses: np.ndarray
    """Where each start ended."""


def _directly(
    objective: Objective,
    space: Space,
    experiments: list[Experiment],
    searching: Callable[..., Search],
    starts: int | None,
) -> _Found:
    size = sum(experiment.measured.size for experiment in experiments)
    if starts is None:
        starts = int(np.clip(_WORK_OF_DIRECT_STARTS // size, 1, _MOST_STARTS if len(space) else 1))
    search = searching(space, size, starts=starts)
    points, losses = search.descend(objective, search.starts(objective, space.box), space.box, 1e-9)
    inference = infer(objective, space, points[0], np.zeros(len(space), bool))
    return _Found(space.values(points[0]), inference, {}, losses)


def _by_solving(
    likelihood: Likelihood, unknowns: Unknowns, searching: Callable[..., Search], starts: int | None, nodes: int
) -> _Found:
    space, is_noise = likelihood.space, likelihood.is_noise
    if starts is None:
        starts = int(np.clip(_WORK_OF_STARTS // likelihood.work, 1, _MOST_STARTS if len(unknowns) else 1))
    search = searching(space, likelihood.measurements, starts=starts)
    objective = likelihood.objective(_TRIAL_ROWS)
    points, losses = _from_starts(likelihood, unknowns, objective, search)
    point = points[0]
    if likelihood.has_unseen:
        objective, point = _refined(likelihood, objective, point, search, nodes)
        likelihood.check_smooth(point)
    is_regression = not likelihood.has_unseen and not space.known[is_noise].all()
    inference = infer(
        objective,
        space,
        point,
        is_noise,
        measurements=likelihood.measurements if is_regression else None,
        # Noise levels that lie far apart would pass for flat directions.
        information=likelihood.objective()(_widened(likelihood, point, _WIDE_NOISE[0])[None]).curvature[0],
        observed=objective if likelihood.has_unseen else None,
    )
    if not np.isfinite(inference.loss):
        raise NoStartError(f"The fit to part of the data fails on the rest: {likelihood.failure(point)}.")
    values = space.values(point)
    return _Found(values, inference, likelihood.noises.levels(values[is_noise]), losses)


def _widened(likelihood: Likelihood, point: np.ndarray, share: float) -> np.ndarray:
    """The point with no noise level below a share of its variables' spread."""
    least = likelihood.space.values(point)
    least[likelihood.is_noise] = share * likelihood.noises.spreads
    return np.where(likelihood.is_noise, np.maximum(point, likelihood.space.coordinates(least)), point)


def _from_starts(
    likelihood: Likelihood, unknowns: Unknowns, objective: Objective, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    """At first all spreads are held wide. Were they free, one could shrink around a poor fit or swallow a variable."""
    space = likelihood.space
    in_law = [member.field is not None for member in unknowns.members for _ in member.places]
    is_spread = likelihood.is_noise | (space.log & np.pad(np.array(in_law, bool), (0, len(space) - len(in_law))))
    narrow = np.where(likelihood.is_noise, space.box.lower, space.start)
    shares = _WIDE_NOISE if likelihood.has_unseen else _WIDE_NOISE[:1]
    if not (space.known & likelihood.is_noise).any():
        shares = shares[:1]
    boxes = [space.box.holding(is_spread, _widened(likelihood, narrow, share)) for share in shares]
    points = search.starts(objective, boxes[0])
    if not len(points):
        raise NoStartError(
            f"No start gives every row an equilibrium. At the model's own values {likelihood.failure(space.start)}. "
            "Set better values with .with_exogenous(), or drop that setting."
        )
    for box in boxes:
        points, losses = search.descend(objective, points, box, 1e-3)
        points = points[np.isfinite(losses) | np.isinf(losses).all()]
    return search.descend(objective, points, space.box, 1e-6 if likelihood.has_unseen else 1e-10)


def _refined(
    likelihood: Likelihood, trial: Objective, point: np.ndarray, search: Search, nodes: int
) -> tuple[Objective, np.ndarray]:
    """Goes on with all rows, and then with all nodes, unless Laplace's approximation proves exact."""
    objective, box = trial, likelihood.space.box
    gap = likelihood.objective(_TRIAL_ROWS, nodes)(point[None]).loss - trial(point[None]).loss
    if likelihood.longest > _TRIAL_ROWS:
        objective = likelihood.objective()
        point = search.descend(objective, point[None], box, 1e-6)[0][0]
    if not abs(gap[0]) < 1e-4:
        objective = likelihood.objective(None, nodes)
        point = search.descend(objective, point[None], box, 1e-4)[0][0]
    return objective, point


def _by_name(model: Model, unknowns: Unknowns, vector: np.ndarray) -> Named:
    arrays = unknowns.arrays(vector)
    return Named("estimates", [m.name for m in arrays], model.signature.aliases, list(arrays.values()).__getitem__)


def _count_means(model: Model, unknowns: Unknowns) -> int:
    fields = [member for member in unknowns.members if member.field is not None]
    if not fields:
        return 0
    from jgscm.fitting.laws import is_mean

    exogenous = model.exogenous
    return sum(len(m.places) for m in fields if is_mean(law_of(exogenous[m.owners[0]]), str(m.field)))
