"""Users' functions as parts of a model."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jgscm.model.names import Draw, UnknownNameError
from jgscm.model.values import is_traced


class _Static:
    """Holds a non-array leaf, compared by identity where it has no hash."""

    def __init__(self, value: Any) -> None:
        self.value = value
        try:
            self._key = (hash(value), type(value), value)
        except TypeError:
            self._key = (id(value),)

    def __hash__(self) -> int:
        return self._key[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self._key == other._key


class Function(eqx.Module):
    """A callable whose floating-point arrays, such as a network's weights, are leaves, and whose code is static."""

    arrays: tuple[Any, ...]
    _rest: tuple[_Static | None, ...] = eqx.field(static=True)
    _tree: Any = eqx.field(static=True)

    def __init__(self, function: Callable[[Draw], Any], role: str) -> None:
        if not callable(function):
            raise TypeError(f"{role} must be a function of one draw, such as `lambda v: v.x - 1`, not {function!r}.")
        leaves, self._tree = jax.tree.flatten(function)
        dynamic = [eqx.is_inexact_array(leaf) or is_traced(leaf) for leaf in leaves]
        self.arrays = tuple(leaf for leaf, is_leaf in zip(leaves, dynamic, strict=True) if is_leaf)
        self._rest = tuple(None if is_leaf else _Static(leaf) for leaf, is_leaf in zip(leaves, dynamic, strict=True))

    @property
    def original(self) -> Any:
        """The callable as it was given, with its current arrays."""
        arrays = iter(self.arrays)
        return jax.tree.unflatten(self._tree, [next(arrays) if held is None else held.value for held in self._rest])

    def __reduce__(self) -> tuple[Any, ...]:
        # The tree of an Equinox module holds a sentinel that loses its identity in a pickle.
        return Function, (self.original, "A function")

    def __repr__(self) -> str:
        function = self.original
        return f"Function({getattr(function, '__name__', type(function).__name__)})"

    def evaluate(self, draw: Draw, role: str) -> Any:
        return evaluated(self.original, draw, role)


def evaluated(function: Callable[[Draw], Any], draw: Draw, role: str) -> Any:
    """Calls the function, naming it by `role` if that fails."""
    try:
        return function(draw)
    except UnknownNameError as error:
        raise ValueError(f"{role}: {error}") from error
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"{role} cannot be traced by JAX: it needs the concrete value of an input. Use jax.numpy in place of "
            "math and numpy, jnp.where in place of `if`, jnp.maximum in place of max(), and no float() or int()."
        ) from error


def real_array(value: Any, role: str) -> jax.Array:
    """What a function returned, as an array of real numbers."""
    if is_traced(value) and value.dtype == jnp.result_type(float) and not value.weak_type:
        return value  # the usual case, in which converting would take longer than tracing the function did
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must be a number or an array, but is {value!r}.") from error
    if array.dtype == bool or jnp.iscomplexobj(array):
        raise ValueError(f"{role} must be real numbers, but has type {array.dtype}. Write `a - b` for a = b.")
    return array.astype(float)
