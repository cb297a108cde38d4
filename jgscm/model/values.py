"""Values of exogenous variables and doses: numbers, arrays, distributions and parts of joint laws."""

import numbers
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from jgscm.model.domain import Domain

Shape = tuple[int, ...]
Assignments = Mapping[Any, Any]
"""Values by name, or by a tuple of names for a joint law."""


class Coordinate(eqx.Module):
    """One name's share of a joint law: entry `index` along the last axis of its draws."""

    law: Any
    names: tuple[str, ...] = eqx.field(static=True)
    index: int = eqx.field(static=True)


class Unchecked(NamedTuple):
    """An array in which a bad number marks its own draw `INVALID`, as a traced one does."""

    array: Any


def is_random(value: Any) -> bool:
    # Whoever holds a distribution has imported numpyro, so others need not wait for it.
    distributions = sys.modules.get("numpyro.distributions")
    return isinstance(value, Coordinate) or bool(distributions and isinstance(value, distributions.Distribution))


def owners_of(name: str, value: Any) -> tuple[str, ...]:
    """The names that share a distribution."""
    return value.names if isinstance(value, Coordinate) else (name,)


def law_of(value: Any) -> Any:
    return value.law if isinstance(value, Coordinate) else value


def is_traced(value: Any) -> bool:
    return isinstance(value, Tracer)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is traced, and otherwise NumPy, in which doubles keep their digits."""
    return jnp if any(map(is_traced, arrays)) else np


def shape_of(value: Any) -> Shape:
    if isinstance(value, Coordinate):
        return tuple(value.law.shape()[:-1])
    return tuple(value.shape()) if is_random(value) else value.shape


def batch_shape(name: str, value: Any, declared: Shape) -> Shape:
    """The axes of `value` in front of the declared ones. A scalar stands for every element."""
    shape = shape_of(value)
    extra = len(shape) - len(declared)
    if shape and (extra < 0 or shape[extra:] != declared):
        raise ValueError(
            f"{name!r} has shape {declared}, but was given shape {shape}. Batch axes go in front of the declared ones."
        )
    return shape[: max(extra, 0)]


def split_joint_laws(assignments: Assignments) -> list[tuple[Any, Any]]:
    """One (name, value) pair per name."""
    if not isinstance(assignments, Mapping):
        raise TypeError(f"Expected a mapping from names to values, but got {assignments!r}.")
    pairs = []
    for key, value in assignments.items():
        if not isinstance(key, tuple):
            pairs.append((key, value))
        elif is_random(value) and shape_of(value)[-1:] == (len(key),):
            pairs.extend((name, Coordinate(value, key, index)) for index, name in enumerate(key))
        else:
            raise ValueError(
                f"The joint law of {key} must be a distribution whose draws have a last axis of length {len(key)}."
            )
    return pairs


def checked_whole(name: str, count: Any, least: int = 1) -> int:
    if not isinstance(count, numbers.Integral) or int(count) < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, but is {count!r}.")
    return int(count)


def checked_value(name: str, value: Any, domain: Domain) -> Any:
    """Refuses a concrete value outside `domain`. Python numbers stay in float64, whatever JAX's setting."""
    if isinstance(value, Unchecked):
        return value.array if is_traced(value.array) or is_random(value.array) else np.asarray(value.array)
    if is_random(value):
        leaves = [leaf for leaf in jax.tree.leaves(value) if not is_traced(leaf)]
        if any(np.isnan(leaf).any() for leaf in leaves):
            raise ValueError(f"The distribution of {name!r} has a NaN parameter. Give finite numbers.")
        return value
    if any(map(is_traced, jax.tree.leaves(value))):
        traced = jnp.asarray(value)
        return traced if jnp.issubdtype(traced.dtype, jnp.floating) else traced.astype(float)
    try:
        array = np.array(value)
    except ValueError:  # rows of unequal length
        array = np.array(value, dtype=object)
    if array.dtype.kind not in "biuf" and array.dtype != jnp.bfloat16:
        raise ValueError(f"{name!r} must be a real number, an array or a numpyro distribution, but got {value!r}.")
    if array.dtype.kind in "biu":
        array = array.astype(np.float64)
    outside = np.logical_not(domain.contains(array))
    if outside.any():
        position = tuple(map(int, np.argwhere(outside)[0]))
        where = f" at index {position[0] if len(position) == 1 else position}" if position else ""
        bad = float(array[position])
        remedy = f"Choose a value in its domain {domain}." if np.isfinite(bad) else "Give a finite number."
        raise ValueError(f"{name!r} cannot be {'NaN' if np.isnan(bad) else f'{bad:g}'}{where}. {remedy}")
    array.flags.writeable = False
    return array[()]
