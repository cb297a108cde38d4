"""The likelihood of those equations of an SCM that can be solved for their normal noise terms.

An equation gives a standard normal z, and adds z²/2 − log |dz/dx| to the loss. By Stein's identity the Fisher
information is the sum of the outer products of the gradients of z and of log |dz/dx|. Nothing is integrated, and each
equation is differentiated only in its own few parameters, so the work grows in proportion to the model.
"""

import dataclasses
import functools
import itertools
import math
from collections import ChainMap
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.status import Status
from jgscm.fitting import elements
from jgscm.fitting.experiments import Experiment
from jgscm.fitting.kernel import Kernel
from jgscm.fitting.laws import from_normal, is_from_normal
from jgscm.fitting.measured import BLOCK_ELEMENTS
from jgscm.fitting.objective import Local, Objective, gram, total
from jgscm.fitting.space import Space
from jgscm.fitting.unknowns import Unknowns
from jgscm.model.density import Density, NoDensityError
from jgscm.model.inputs import inputs_of
from jgscm.model.names import element_names
from jgscm.model.scm import SCM
from jgscm.model.values import is_random


class Split(NamedTuple):
    """The negative log-likelihood is `direct` plus that of `rest`, in which the variables of `direct` are given."""

    direct: Objective
    rest: list[Experiment]


def split_off(model: SCM, experiments: list[Experiment], unknowns: Unknowns, space: Space) -> Split | None:
    """Takes the equations all of whose variables are measured. It is None if the model is not of this kind."""
    terms, rest, exogenous = [], [], model.exogenous
    try:
        for experiment in experiments:
            density, is_whole = Density(model, experiment.given), ~np.isnan(experiment.measured).any(axis=1)
            if density.cycles or not all(is_from_normal(exogenous[noise]) for noise in density.noises.values()):
                return None
            for part in (experiment[rows] for rows in (is_whole, ~is_whole) if rows.any()):
                seen = _seen(model, part)
                known = {*seen, *part.given, *(name for name, x in inputs_of(model).items() if not is_random(x))}
                names = [name for name in seen if known >= set(density.reads[name]) - {density.noises[name]}]
                terms += [_Direct(model, part, seen, names, unknowns, space)] if names else []
                rest += filter(len, [_given(model, part, {name: seen[name] for name in names})])
        if not terms or not np.isfinite(total(term(space.start[None]) for term in terms).loss[0]):
            return None
    except NoDensityError:
        return None
    return Split(lambda points: total(term(points) for term in terms), rest)


def _seen(model: SCM, experiment: Experiment) -> dict[str, np.ndarray]:
    """The variables that are measured in every row and element, within their domains, each as a matrix."""
    places, seen = {label: at for at, label in enumerate(experiment.columns)}, {}
    for name, domain in model.signature.variables:
        own = [places.get(label, -1) for label in element_names(name, domain.shape)]
        if -1 not in own and domain.contains(values := experiment.measured[:, own]).all():
            seen[name] = values
    return seen


def _given(model: SCM, experiment: Experiment, values: dict[str, np.ndarray]) -> Experiment:
    """The experiment with these variables held at their measurements, without the rows that then say nothing."""
    taken = elements.all_labels(model, values)
    is_left = ~np.isin(experiment.columns, taken) & ~np.isnan(experiment.measured).all(axis=0)
    left = Experiment(
        (*experiment.given, *values),
        np.concatenate([experiment.inputs, *values.values()], axis=1),
        tuple(itertools.compress(experiment.columns, is_left)),
        experiment.measured[:, is_left],
        experiment.origins,
    )
    return left[~np.isnan(left.measured).all(axis=1)]


@dataclasses.dataclass(frozen=True)
class _Row:
    """A `RowFunction` for each z, then each log |dz/dx|. Moving entry k shifts each equation's k-th parameter."""

    given: tuple[str, ...]
    seen: tuple[str, ...]
    count: int
    equations: tuple[tuple[str, Unknowns, tuple[int, ...]], ...]

    def __call__(self, model: SCM, moving: jax.Array, fixed: jax.Array) -> tuple[jax.Array, jax.Array]:
        density, inputs, domains = Density(model, self.given), inputs_of(model), model.signature.domains
        row = elements.unflattened(model, [*self.given, *self.seen], fixed[self.count :])
        numbers = {name: jnp.broadcast_to(x, domains[name].shape) for name, x in inputs.items() if not is_random(x)}
        found = []
        for name, unknowns, places in self.equations:
            values = [fixed[place] + moving[slot] for slot, place in enumerate(places)]
            own, noise = unknowns.assignments(inputs, jnp.array(values)), density.noises[name]
            through = functools.partial(from_normal, own.get(noise, inputs[noise]), name=noise)
            found.append(density.noise(name, ChainMap(row, own, numbers), through))
        flat = [array.ravel() for part in zip(*found, strict=True) for array in part]
        return jnp.concatenate(flat), jnp.array(Status.SOLVED.value)


class _Direct:
    def __init__(
        self,
        model: SCM,
        experiment: Experiment,
        seen: dict[str, np.ndarray],
        names: list[str],
        unknowns: Unknowns,
        space: Space,
    ) -> None:
        density, spans = Density(model, experiment.given), unknowns.spans
        owned: dict[str, list[Any]] = {}
        for member in unknowns.members:
            owned.setdefault(member.owners[0], []).append(member)
        equations = []
        for name in names:
            reads = (read for read in density.reads[name] if read not in experiment.given)
            members = tuple(m for read in reads for m in owned.get(read, ()))
            equations.append((name, Unknowns(members), tuple(at for m in members for at in spans[m])))
        slots = max(len(own) for *_, own in equations)
        # The coordinate that each slot of each output stands for. One past the last takes those that are unused.
        padded = [[*own, *[len(space)] * (slots - len(own))] for *_, own in equations]
        self._places = np.repeat(np.array(padded, int), [math.prod(model.shape(name)) for name in names], axis=0)
        self._space, self._rows = space, np.concatenate([experiment.inputs, *seen.values()], axis=1)
        row = _Row(experiment.given, tuple(seen), len(space), tuple(equations))
        self._kernel = Kernel(row, model, slots, 2 * len(self._places), 1)

    def __call__(self, points: np.ndarray) -> Local:
        with np.errstate(all="ignore"):
            return Local(*map(np.concatenate, zip(*map(self._at, points), strict=True)))

    def _at(self, point: np.ndarray) -> Local:
        places, size = self._places, len(point)
        values, scales = self._space.values(point), np.append(self._space.slopes(point), 0.0)[places]
        loss, gradient, curvature = np.zeros(1), np.zeros(size + 1), np.zeros((size + 1, size + 1))
        step = max(1, BLOCK_ELEMENTS // (size + 2 * places.size + len(places)))
        for rows in (self._rows[at : at + step] for at in range(0, len(self._rows), step)):
            fixed = np.concatenate([np.broadcast_to(values, (len(rows), size)), rows], axis=1)
            found = self._kernel(np.zeros((len(rows), places.shape[1])), fixed)
            z, log_slope = np.split(found.values, 2, axis=1)
            first, second = (part.swapaxes(0, 1) for part in np.split(found.slopes, 2, axis=1))
            loss += np.sum(z**2 / 2 - log_slope + np.log(2 * np.pi) / 2)
            np.add.at(gradient, places, scales * ((z.T[:, None] @ first)[:, 0] - second.sum(axis=1)))
            blocks = (gram(first) + gram(second)) * scales[:, None] * scales[..., None]
            np.add.at(curvature, (places[:, None], places[..., None]), blocks)
        return Local(loss, gradient[None, :size], curvature[None, :size, :size])
