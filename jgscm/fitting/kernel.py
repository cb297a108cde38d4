"""A function of one row, compiled once with its Jacobian, for any number of rows and in double precision."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.core
import numpy as np

from jgscm.engine.status import Status
from jgscm.fitting.budget import note_undecided

RowFunction = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""From constants, the inputs that move and those that do not, to outputs and a status. Equal ones compile once."""

_CHUNK_ELEMENTS = 2**14
_LARGEST_CHUNK = 256


class Linearization(NamedTuple):
    values: np.ndarray
    slopes: np.ndarray
    """By row, output and moving input."""
    status: np.ndarray


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """Concrete work on doubles, whatever the caller's setting and even while the caller is tracing."""
    with jax.core.eval_context(), jax.enable_x64(True), jax.disable_jit(False):
        yield


class Kernel:
    """`size` is about the number of unknowns that one row solves for."""

    def __init__(self, function: RowFunction, constants: Any, moving: int, outputs: int, size: int) -> None:
        leaves, tree = jax.tree.flatten(constants)
        with on_host():
            self._leaves = jax.device_put(leaves)
        self._run = _compiled(function, tree, reverse=moving > 3 * outputs)
        self._moving, self._outputs = moving, outputs
        self._chunk = int(np.clip(_CHUNK_ELEMENTS // (size * max(1, min(moving, 3 * outputs))), 1, _LARGEST_CHUNK))

    def __call__(self, moving: np.ndarray, fixed: np.ndarray) -> Linearization:
        """The values and slopes of a row that is not solved are NaN."""
        count, chunk = len(moving), self._chunk
        found = Linearization(
            np.empty((count, self._outputs)), np.empty((count, self._outputs, self._moving)), np.empty(count, int)
        )
        # A row of NaN is invalid, and so is done at once.
        rows = np.full((count + -count % chunk, self._moving + fixed.shape[1]), np.nan)
        rows[:count, : self._moving], rows[:count, self._moving :] = moving, fixed
        with on_host():
            for start in range(0, count, chunk):
                parts = self._run(self._leaves, *np.hsplit(rows[start : start + chunk], [self._moving]))
                for whole, part in zip(found, parts, strict=True):
                    whole[start : start + chunk] = np.asarray(part)[: count - start]
        if (found.status == Status.UNDECIDED).any():
            note_undecided()
        unsolved = found.status != Status.SOLVED
        found.values[unsolved] = found.slopes[unsolved] = np.nan
        return found


@functools.lru_cache(maxsize=128)
def _compiled(function: RowFunction, tree: Any, reverse: bool) -> Any:
    def linearize(leaves: Any, moving: jax.Array, fixed: jax.Array) -> Any:
        def outputs(moving: jax.Array) -> Any:
            values, status = function(jax.tree.unflatten(tree, leaves), moving, fixed)
            return values, (values, status)

        if not len(moving):
            values, status = outputs(moving)[1]
            return values, np.zeros((len(values), 0)), status
        slopes, (values, status) = (jax.jacrev if reverse else jax.jacfwd)(outputs, has_aux=True)(moving)
        return values, slopes, status

    return jax.jit(jax.vmap(linearize, (None, 0, 0)))
