"""Forward derivatives of any order, carried beside the values through code that is written for values alone.

A jet of order 0 is a pytree of floats. One of order k is a pair of jets of order k − 1: a value and its tangent.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax


def lifted(function: Callable[[Any], Any], order: int) -> Callable[[Any], Any]:
    """`function` from a jet to a jet."""
    return function if not order else lambda jet: jax.jvp(lifted(function, order - 1), (jet[0],), (jet[1],))


def parts(jet: Any, order: int) -> list[Any]:
    """The value first, and the mixed derivative in all directions last. Bit i of a position stands for direction i."""
    return [jet] if not order else parts(jet[0], order - 1) + parts(jet[1], order - 1)


def jet_of(pieces: Sequence[Any]) -> Any:
    """The inverse of `parts`."""
    half = len(pieces) // 2
    return (jet_of(pieces[:half]), jet_of(pieces[half:])) if half else pieces[0]


def joined(order: int, *jets: Any) -> Any:
    """The jet of a tuple, from the jets of its members."""
    return jet_of(list(zip(*(parts(jet, order) for jet in jets), strict=True)))
