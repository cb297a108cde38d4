"""Inverse design: the doses that bring an equilibrium to a goal."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.results import Solution
from jgscm.engine.status import Status
from jgscm.engine.verbs import sample
from jgscm.fitting import elements
from jgscm.fitting.kernel import Kernel, on_host
from jgscm.fitting.objective import Local, Objective, gram, total
from jgscm.fitting.response import numbers_kernel
from jgscm.fitting.search import Progress, Search
from jgscm.fitting.space import Space, bounded, checked_bounds
from jgscm.model.base import Model, initial_name
from jgscm.model.inputs import check_concrete, inputs_of, unbatched, with_inputs
from jgscm.model.names import listed, unknown_name
from jgscm.model.values import checked_value, checked_whole, is_random

_SCANNED = 48  # doses, on a few draws, of which the best become starts
_SCAN_DRAWS = 32
_SCAN_SPREAD = 4.0
_REACHED = 1e-4
_TOLERANCE = 1e-15
_COMPASS_STEPS = 60


@dataclasses.dataclass(frozen=True, repr=False)
class Design:
    """
    Attributes:
        doses: The value found for each target.
        model: The model under those doses.
        goal: The goal of each variable.
        means: Its mean over the draws that are solved.
        standard_errors: The Monte Carlo standard error of that mean.
        reached: Whether every mean is at its goal, to 0.01%. If not, these doses came closest.
        solution: The draws under those doses.
    """

    doses: dict[str, Any]
    model: Any
    goal: dict[str, Any]
    means: dict[str, Any]
    standard_errors: dict[str, Any]
    reached: bool
    solution: Solution

    def __repr__(self) -> str:
        def shown(value: Any, digits: int = 6) -> str:
            return np.array2string(np.asarray(value), formatter={"float_kind": f"{{:.{digits}g}}".format})

        lines = ["These doses reach the goal:" if self.reached else "These doses come closest to the goal:"]
        lines += [f"{name} = {shown(dose)}" for name, dose in self.doses.items()]
        lines += [
            f"mean of {name}: {shown(self.means[name])} ± {shown(self.standard_errors[name], 2)}, goal {shown(goal)}"
            for name, goal in self.goal.items()
        ]
        counts = ", ".join(f"{count:,} {status.name}" for status, count in self.solution.counts().items())
        return "\n  ".join([*lines, f"draws: {counts}"])


def design(
    model: Any,
    targets: Iterable[str],
    goal: Mapping[str, Any],
    key: Any = 0,
    n: int = 1000,
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    each: bool = False,
    unsolved: float = 0.0,
    starts: int = 4,
    progress: Progress = True,
    options: Options | None = None,
) -> Design:
    """The doses that minimise the sum of ((E[x] − goal) / goal)² over the variables x that have a goal.

    The expectation is the mean over `n` fixed draws. A goal of zero is measured against the variable's own size.

    Args:
        model: Any model. Its other interventions stay.
        targets: The variables to hold. An exogenous name, such as "inhibit(R1)", is set instead.
        goal: The wanted value by variable.
        key: A JAX key, or a whole number as a seed.
        n: The number of draws, if the model has anything random.
        bounds: The least and greatest dose by target, with None for no limit.
        each: Whether to minimise E[((x − goal) / goal)²], which counts the spread between draws too.
        unsolved: The share of draws that may lack an equilibrium. Doses that lose more are stepped back from.
        starts: How many of the most promising doses of a wide scan are refined.
        progress: A function that is told of each step, or False. By default a long search reports to stderr.
        options: How hard `solve` tries.

    Example:
        >>> from jgscm import SCM
        >>> chain = SCM({"X": lambda v: v.U, "Y": lambda v: 4 * v.X}, {"U": 1.0})
        >>> print(round(design(chain, ["X"], {"Y": 2.0}).doses["X"], 6))
        0.5
    """
    model = unbatched(model, "design")
    check_concrete(goal, "design")
    if not 0 <= unsolved < 1:
        raise ValueError(f"`unsolved` must be a share from 0 up to 1, but is {unsolved!r}.")
    signature, known, options = model.signature, model.signature.domains, options or Options()
    kind = "variables and exogenous variables"
    names = list(dict.fromkeys(signature.resolve(x, known, "Cannot dose", kind) for x in listed(targets)))
    goal = _checked_goal(model, names, goal)
    count = checked_whole("n", n) if any(map(is_random, inputs_of(model).values())) else 1
    with on_host():
        untreated = sample(model, key, count, options=options)
        space = _space(model, names, untreated, checked_bounds(bounds))
        draws = {name: values for name, values in elements.drawn(model, untreated).items() if name not in names}
        wanted, fixed = elements.flattened(model, goal), elements.flattened(model, draws, (count,))
        kernel = numbers_kernel(model, names, list(draws), elements.all_labels(model, goal), options)
        scale = np.where(wanted == 0, _sizes(model, {name: untreated.values[name] for name in goal}), abs(wanted))

        objective = _Misses(kernel, space, fixed, wanted, scale, each, unsolved)
        point = _best_point(objective, Search(space, 1, None, starts, key, None, progress), starts)
        doses = {name: x[()] for name, x in elements.unflattened(model, names, space.values(point)).items()}
        treated = with_inputs(model, doses)
        solution = sample(treated, key, count, options=options)
        values = {name: np.asarray(solution.values[name])[np.asarray(solution.ok)] for name in goal}
    means = {name: x.mean(axis=0) for name, x in values.items()}
    errors = {name: x.std(axis=0) / np.sqrt(max(len(x) - 1, 1)) for name, x in values.items()}
    reached = bool(np.all(abs(elements.flattened(model, means) - wanted) <= _REACHED * scale))
    return Design(doses, treated, goal, means, errors, reached, sample(treated, key, count, options=options))


@dataclasses.dataclass(frozen=True)
class _Misses:
    """The `Objective` of `design`."""

    kernel: Kernel
    space: Space
    draws: np.ndarray
    wanted: np.ndarray
    scale: np.ndarray
    each: bool
    unsolved: float

    def __call__(self, points: np.ndarray) -> Local:
        space, count, size = self.space, len(points), len(self.draws)
        found = self.kernel(np.repeat(space.values(points), size, axis=0), np.tile(self.draws, (count, 1)))
        ok = (found.status == Status.SOLVED).reshape(count, size, 1)
        misses = np.where(ok, (found.values.reshape(count, size, -1) - self.wanted) / self.scale, 0.0)
        slopes = found.slopes.reshape(*misses.shape, -1) * space.slopes(points)[:, None, None] / self.scale[:, None]
        slopes, solved = np.where(ok[..., None], slopes, 0.0), ok.sum(axis=1)
        share = np.where(solved >= (1 - self.unsolved) * size, 1 / np.maximum(solved, 1), np.nan)
        if self.each:
            misses, slopes, share = misses.reshape(count, -1), slopes.reshape(count, -1, len(space)), np.sqrt(share)
        else:
            misses, slopes = misses.sum(axis=1), slopes.sum(axis=1)
        misses, slopes = misses * share, slopes * share[..., None]
        return total([Local(np.vecdot(misses, misses) / 2, (misses[:, None] @ slopes)[:, 0], gram(slopes))])


def _best_point(objective: _Misses, search: Search, starts: int) -> np.ndarray:
    space = search.space
    scan = np.concatenate([space.start[None], space.scattered(search.generator, _SCANNED, _SCAN_SPREAD)])
    losses = dataclasses.replace(objective, draws=objective.draws[:_SCAN_DRAWS])(scan).loss
    scan = scan[np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]]
    for first in range(0, len(scan), starts):
        points, losses = search.descend(objective, scan[first : first + starts], space.box, _TOLERANCE)
        if np.isfinite(losses[0]):
            point, loss = _by_compass(objective, points[0], losses[0], space)
            return search.descend(objective, point[None], space.box, _TOLERANCE)[0][0] if loss < losses[0] else point
    raise ValueError(
        f"No dose that was tried gives {'enough draws' if objective.unsolved else 'every draw'} an equilibrium. Narrow "
        "the search with `bounds`, or allow a share of draws without one, as with unsolved=0.05."
    )


def _by_compass(objective: Objective, point: np.ndarray, loss: float, space: Space) -> tuple[np.ndarray, float]:
    """Goes on without derivatives, which do not see the draws that a dose tips from one stable state into another."""
    directions, length = np.concatenate([np.eye(len(space)), -np.eye(len(space))]), 2.0
    for _ in range(_COMPASS_STEPS):
        if loss < _REACHED**2 / 2 or length < 1e-4:
            break
        trials = space.box.nearest(point + length * directions)
        losses = objective(trials).loss
        if losses.min() < loss:
            point, loss = trials[losses.argmin()], losses.min()
        else:
            length /= 2
    return point, loss


def _checked_goal(model: Model, targets: list[str], goal: Any) -> dict[str, Any]:
    if not targets or not isinstance(goal, Mapping) or not goal:
        raise ValueError("`design` takes a list of targets and then a goal, as in design(model, ['S'], {'P': 2.0}).")
    domains, found = model.signature.variable_domains, {}
    for typed, value in goal.items():
        name = model.signature.resolve(typed, domains, "Cannot set a goal for", "variables")
        found[name] = checked_value(name, value, domains[name])
        if is_random(value) or np.shape(found[name]) not in ((), domains[name].shape):
            raise ValueError(f"The goal of {name!r} must be one value, of shape {domains[name].shape}.")
    return found


def _sizes(model: Model, draws: Mapping[str, Any]) -> np.ndarray:
    """The mean size of each element over the draws that give it a value, or else 1."""
    values = abs(elements.flattened(model, draws, (len(next(iter(draws.values()))),)))
    sizes = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    return np.where(sizes > 0, sizes, 1.0)


def _space(model: Model, names: list[str], untreated: Solution, bounds: Mapping[str, Any]) -> Space:
    """Doses start at the size that their target has anyway."""
    limits = {model.signature.aliases.get(name, name): ends for name, ends in bounds.items()}
    for stranger in sorted(limits.keys() - set(names)):
        raise ValueError(unknown_name("`bounds` names", stranger, "targets", names))
    parameters, known = [], model.signature.domains
    for name in names:
        usual = [np.asarray(untreated.values[name])] if name in untreated.values else []
        usual += [np.asarray(untreated.exogenous[x]) for x in (name, initial_name(name)) if x in untreated.exogenous]
        sizes = _sizes(model, {name: np.fmax.reduce(np.abs(usual or [np.ones((1, *known[name].shape))]))})
        for label, size in zip(elements.all_labels(model, [name]), sizes, strict=True):
            plain = bounded(label, size, known[name], limits.get(name), False)
            parameters.append(bounded(label, size, known[name], limits.get(name), plain.lower >= 0 < plain.start))
    return Space(parameters)
