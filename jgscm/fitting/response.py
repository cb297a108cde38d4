"""The measured variables of a model at equilibrium, as a function of parameters, unseen values and what was set."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.fitting import elements
from jgscm.fitting.kernel import Kernel, RowFunction
from jgscm.fitting.unknowns import Unknowns
from jgscm.fitting.vectors import vector_solver
from jgscm.model.base import Model
from jgscm.model.inputs import inputs_of
from jgscm.model.scm import SCM
from jgscm.model.values import Coordinate, Shape, is_random, law_of, owners_of, shape_of
from jgscm.structure.system import split


@dataclasses.dataclass(frozen=True)
class _Row:
    """A `RowFunction`. What moves is the unknowns, then a standard normal number for each element of `unseen`.

    `solve` gets the unknowns, then the values that the laws make of those numbers.
    """

    unknowns: Unknowns
    unseen: tuple[tuple[str, Shape], ...]
    solve: RowFunction

    def __call__(self, constants: Any, moving: jax.Array, fixed: jax.Array) -> tuple[jax.Array, jax.Array]:
        (random, rest), count = constants, len(self.unknowns)
        parts = [moving[:count]]
        if self.unseen:
            from jgscm.fitting.laws import from_normal

            laws = self.unknowns.laws(random, parts[0])
            for (name, _), normal in zip(self.unseen, split(moving[count:], [s for _, s in self.unseen]), strict=True):
                law = laws.get(owners_of(name, random[name]), law_of(random[name]))
                parts.append(from_normal(law, normal, name).ravel())
        return self.solve(rest, jnp.concatenate(parts), fixed)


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
        places, start = unknowns.numbers(), len(unknowns)
        for first, shape in unseen:
            own, start = start + np.arange(math.prod(shape)).reshape(shape), start + math.prod(shape)
            for name in owners_of(first, inputs[first]):
                if name in inputs and owners_of(name, inputs[name]) == owners_of(first, inputs[first]):
                    share = own[..., inputs[name].index] if isinstance(inputs[name], Coordinate) else own
                    places[name] = np.broadcast_to(share, known[name].shape).ravel().tolist()
        solve, constants = vector_solver(model, places, given, columns, options)
        random = {name: value for name, value in inputs.items() if is_random(value)}
        self.kernel = Kernel(_Row(unknowns, unseen, solve), (random, constants), start, len(columns), _size(model))


def numbers_kernel(
    model: Model, moving: Sequence[str], given: Sequence[str], columns: Sequence[str], options: Options
) -> Kernel:
    """The kernel in which the named exogenous values and doses move, for a model in which nothing else is random."""
    count = len(elements.all_labels(model, moving))
    places = {name: at.ravel().tolist() for name, at in elements.unflattened(model, moving, np.arange(count)).items()}
    return Kernel(*vector_solver(model, places, given, columns, options), count, len(columns), _size(model))


def _size(model: Model) -> int:
    if isinstance(model, SCM) and model.order:
        return 1  # nothing is solved for
    return sum(math.prod(domain.shape) for _, domain in model.signature.variables)
