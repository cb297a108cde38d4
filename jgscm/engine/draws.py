"""Random values that depend only on the key, the exogenous name and the draw's index."""

import dataclasses
import functools
import hashlib
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.model.values import Coordinate, Shape, shape_of

MOST_DRAWS = 2**32  # for one key: a draw's index is folded into it as 32 bits


class Skipped(NamedTuple):
    """Stands for `key`, with its draws counted from `first`."""

    key: jax.Array
    first: Any


def skipped(key: Any, count: Any) -> Skipped:
    key, first = key if isinstance(key, Skipped) else (key, np.uint32(0))
    return Skipped(key, first + (np.uint32(count) if isinstance(count, int) else count.astype(np.uint32)))


def checked_key(key: Any) -> Any:
    """A typed JAX key from a key of either kind, or from a seed."""
    if isinstance(key, Skipped):
        return key
    dtype, shape = getattr(key, "dtype", None), np.shape(key)
    if dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key) and not shape:
        return key
    if dtype == np.uint32 and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    if isinstance(key, numbers.Integral):
        return jax.random.key(int(key))
    raise TypeError(f"`key` must be one JAX key, such as jax.random.key(0), or a whole number, but is {key!r}.")


def checked_count(n: Any, most: int = MOST_DRAWS) -> int:
    if not isinstance(n, numbers.Real) or not 0 <= n <= most or n != int(n):  # pyright: ignore
        is_many = isinstance(n, numbers.Real) and most == MOST_DRAWS < float(n)
        advice = " jgscm.summarize and jgscm.write_draws stream more draws than fit in memory." * is_many
        raise ValueError(f"`n` must be a whole number from 0 to {most:,}, and static under jit, but is {n!r}.{advice}")
    return int(n)  # pyright: ignore


@dataclasses.dataclass(frozen=True)
class _Family:
    """Distributions of one structure, which are drawn together so that compile time does not grow with their number."""

    tree: Any
    leaves: tuple[tuple[Shape, str], ...]
    declared: Shape

    def draw(self, key: jax.Array, leaves: list[jax.Array]) -> jax.Array:
        law = jax.tree.unflatten(self.tree, leaves)
        repeats = () if shape_of(law) else self.declared
        if isinstance(law, Coordinate):
            return law.law.sample(key, repeats)[..., law.index].astype(float)
        return jnp.asarray(law.sample(key, repeats), float)


@dataclasses.dataclass(frozen=True)
class Sampler:
    """
    Attributes:
        families: Each with the names of its members, and the names that seed their streams.
        rank: The number of batch axes in front of the axis of draws.
        elements: How many numbers one draw takes.
    """

    families: tuple[tuple[_Family, tuple[str, ...], tuple[str, ...]], ...]
    rank: int
    elements: int

    @classmethod
    def of(cls, laws: Mapping[str, Any], shapes: Mapping[str, Shape], rank: int) -> tuple["Sampler", list[Any]]:
        """The sampler and the arrays that it takes: for each family, the leaves of each member."""
        members: dict[_Family, dict[str, list[Any]]] = {}
        for name, law in laws.items():
            leaves, tree = jax.tree.flatten(law)
            leaves = [leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for leaf in leaves]
            family = _Family(tree, tuple((leaf.shape, leaf.dtype.kind) for leaf in leaves), shapes[name])
            members.setdefault(family, {})[name] = leaves
        streams = {name: repr(law.names if isinstance(law, Coordinate) else name) for name, law in laws.items()}
        families = tuple(
            (family, tuple(found), tuple(map(streams.__getitem__, found))) for family, found in members.items()
        )
        elements = sum(math.prod(shape_of(law) or shapes[name]) for name, law in laws.items())
        return cls(families, rank, elements), [list(found.values()) for found in members.values()]

    def draw(self, key: Any, laws: list[Any], indices: jax.Array) -> dict[str, jax.Array]:
        """The values of the draws at `indices`, with shape (batch axes, draws, declared shape)."""
        return self.named(self.draw_stacked(key, stacked(laws, jnp), indices))

    def named(self, stacks: list[Any]) -> dict[str, Any]:
        return {
            name: stack[i]
            for (_, names, _), stack in zip(self.families, stacks, strict=True)
            for i, name in enumerate(names)
        }

    def draw_stacked(self, key: Any, laws: list[Any], indices: Any) -> list[jax.Array]:
        if isinstance(key, Skipped):
            key, indices = key.key, key.first + indices.astype(np.uint32)
        stacks = []
        for (family, _, streams), leaves in zip(self.families, laws, strict=True):

            def draw_member(seed: Any, own: list[jax.Array], family: _Family = family) -> jax.Array:
                stream = functools.reduce(jax.random.fold_in, seed, key)
                draws = jax.vmap(lambda index: family.draw(jax.random.fold_in(stream, index), own))(indices)
                own_rank = draws.ndim - 1 - len(family.declared)
                return jnp.moveaxis(draws, 0, own_rank)[(None,) * (self.rank - own_rank)]

            seeds = [np.frombuffer(hashlib.sha256(stream.encode()).digest()[:8], "<u4") for stream in streams]
            stacks.append(jax.vmap(draw_member)(np.array(seeds), leaves))
        return stacks


def stacked(laws: list[Any], xp: Any) -> list[Any]:
    """Each family's leaves with a first axis over its members, and floats widened."""
    stacks = [[xp.stack([xp.asarray(leaf) for leaf in same]) for same in zip(*family, strict=True)] for family in laws]
    return jax.tree.map(lambda leaf: leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf, stacks)
