"""The measured variables of a model at equilibrium, as a function of parameters, unseen values and what was set."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.verbs import solve
from jgscm.fitting import elements
from jgscm.fitting.kernel import Kernel
from jgscm.fitting.unknowns import Unknown, Unknowns
from jgscm.model.base import Model
from jgscm.model.inputs import inputs_of, with_inputs
from jgscm.model.values import Coordinate, Shape, is_random, law_of, owners_of, shape_of
from jgscm.structure.system import split


@dataclasses.dataclass(frozen=True)
class _Row:
    """A `RowFunction`. What moves is the unknowns, then a standard normal number for each element of `unseen`."""

    unknowns: Unknowns
    unseen: tuple[tuple[str, Shape], ...]
    given: tuple[str, ...]
    columns: tuple[str, ...]
    options: Options

    def __call__(self, model: Model, moving: jax.Array, fixed: jax.Array) -> tuple[jax.Array, jax.Array]:
        count = len(self.unknowns)
        assigned = self.unknowns.assignments(model.exogenous, moving[:count])
        values = {name: value for name, value in assigned.items() if not is_random(value)}
        inputs, normals = inputs_of(model), split(moving[count:], [shape for _, shape in self.unseen])
        for (name, _), normal in zip(self.unseen, normals, strict=True):
            from jgscm.fitting.laws import from_normal

            old = inputs[name]
            if isinstance(old, Coordinate):
                drawn = from_normal(assigned.get(old.names, old.law), normal, name)
                values |= {own: drawn[..., inputs[own].index] for own in old.names if _shares(inputs.get(own), old)}
            else:
                values[name] = from_normal(assigned.get(name, old), normal, name)
        model = with_inputs(model, values | elements.unflattened(model, self.given, fixed))
        wanted = set(self.columns)
        names = [name for name in model.variables if not wanted.isdisjoint(elements.all_labels(model, [name]))]
        solution = solve(model, outputs=names, options=self.options)
        positions = {label: position for position, label in enumerate(elements.all_labels(model, names))}
        flat = jnp.concatenate([solution.values[name].ravel() for name in names])
        return flat[np.array([positions[label] for label in self.columns])], solution.status


def _shares(value: Any, other: Coordinate) -> bool:
    return isinstance(value, Coordinate) and value.names == other.names


class Response:
    """
    Attributes:
        laws: The distribution of each input that is random and not given, by its name or the first that shares it.
        unseen: The name that each standard normal number belongs to.
    """

    def __init__(
        self, model: Model, unknowns: Unknowns, given: Sequence[str], columns: Sequence[str], options: Options
    ) -> None:
        inputs, known = inputs_of(model), model.signature.domains
        firsts: dict[tuple[str, ...], str] = {}
        for name, value in inputs.items():
            if is_random(value) and name not in given:
                firsts.setdefault(owners_of(name, value), name)
        for owners in (owners for owners in firsts if not set(owners).isdisjoint(given)):
            raise ValueError(f"The data gives only some of {owners}, which have a joint law. Give all or none.")
        self.laws = {name: law_of(inputs[name]) for name in firsts.values()}
        unseen = tuple((name, shape_of(law) or known[name].shape) for name, law in self.laws.items())
        self.unseen = [name for name, shape in unseen for _ in range(math.prod(shape))]
        size = len(elements.all_labels(model, model.variables))
        row = _Row(unknowns, unseen, tuple(given), tuple(columns), options)
        self.kernel = Kernel(row, model, len(unknowns) + len(self.unseen), len(columns), size)


def numbers_kernel(
    model: Model, moving: Iterable[str], given: Sequence[str], columns: Sequence[str], options: Options
) -> Kernel:
    """The kernel in which the named exogenous values and doses move, for a model in which nothing else is random."""
    shapes = {name: model.signature.domains[name].shape for name in moving}
    members = (Unknown((name,), None, shape, tuple(range(math.prod(shape)))) for name, shape in shapes.items())
    row = _Row(Unknowns(tuple(members)), (), tuple(given), tuple(columns), options)
    return Kernel(row, model, len(row.unknowns), len(columns), len(elements.all_labels(model, model.variables)))
