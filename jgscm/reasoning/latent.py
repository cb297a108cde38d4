"""The random exogenous values of a model as one vector."""

import collections
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.model.base import Model
from jgscm.model.values import Coordinate, Shape, is_random, law_of, owners_of
from jgscm.reasoning.draws import drawn


class _Part(NamedTuple):
    """The values that share a law.

    Attributes:
        is_joint: Whether the last axis of `shape` goes over `names`.
        normal: The law, if it is a multivariate normal, which is held by its independent coordinates.
        density: The law of each coordinate, or None if they cannot be moved one by one.
    """

    names: list[str]
    is_joint: bool
    shape: Shape
    place: slice
    normal: Any
    density: Any

    def of(self, vectors: Any) -> Any:
        return vectors[:, self.place].reshape(len(vectors), *self.shape)


class Latent:
    def __init__(self, model: Model) -> None:
        import numpyro.distributions as dist

        self._model, self.size, exogenous = model, 0, model.exogenous
        self._parts: list[_Part] = []
        groups = collections.defaultdict(list)
        for name in (name for name, value in exogenous.items() if is_random(value)):
            groups[owners_of(name, exogenous[name])].append(name)
        for owners, names in groups.items():
            law, is_joint = law_of(exogenous[names[0]]), isinstance(exogenous[names[0]], Coordinate)
            shape = model.signature.domains[names[0]].shape + (len(names),) * is_joint
            while isinstance(law, dist.Independent):
                law = law.base_dist
            is_whole = len(names) == len(owners)
            normal = law if isinstance(law, dist.MultivariateNormal) and is_whole else None
            density = dist.Normal() if normal else None if law.event_shape or law.is_discrete or not is_whole else law
            place = slice(self.size, self.size + math.prod(shape))
            self._parts.append(_Part(list(owners) if is_whole else names, is_joint, shape, place, normal, density))
            self.size = place.stop
        self.movable = np.array([p.density is not None for p in self._parts for _ in range(math.prod(p.shape))], bool)

    def prior(self, key: Any, n: int) -> np.ndarray:
        values, columns = drawn(self._model, key, n), [np.zeros((n, 0))]
        for part in self._parts:
            array = np.stack([values[name] for name in part.names], -1) if part.is_joint else values[part.names[0]]
            if (normal := part.normal) is not None:
                centred = array - np.asarray(normal.loc)
                array = np.linalg.solve(np.asarray(normal.scale_tril, float), centred[..., None])
            columns.append(array.reshape(n, -1))
        return np.concatenate(columns, axis=1)

    def named(self, vectors: Any) -> dict[str, Any]:
        values = {}
        for part in self._parts:
            array = part.of(vectors)
            if (normal := part.normal) is not None:
                array = np.asarray(normal.loc) + (np.asarray(normal.scale_tril) @ array[..., None])[..., 0]
            values |= {name: array[..., at] if part.is_joint else array for at, name in enumerate(part.names)}
        return values

    def log_densities(self, vectors: jax.Array) -> jax.Array:
        """That of each coordinate that can be moved, and zero for the others."""
        columns = [jnp.zeros((len(vectors), 0))]
        for part in self._parts:
            array, density = part.of(vectors), part.density
            own = 0 * array if density is None else jnp.where(density.support(array), density.log_prob(array), -jnp.inf)
            columns.append(own.reshape(len(vectors), -1))
        return jnp.concatenate(columns, axis=1)
