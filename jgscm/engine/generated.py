"""`sample` for the models that draw their own variables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.core
import numpy as np

from jgscm.engine.draws import skipped
from jgscm.engine.inputs import chosen_outputs
from jgscm.engine.resources import check_room
from jgscm.engine.results import Solution
from jgscm.engine.status import Status
from jgscm.model.base import Signature
from jgscm.model.domain import real
from jgscm.model.protocols import Generative
from jgscm.model.values import is_traced, namespace

_MANY_DRAWS = 2**18  # beside which it costs little to trace a generator for the size of its result
_SMALL_CHUNK, _LARGE_CHUNK = 2**10, 2**14
_MOST_IN_CHUNK = 2**21  # numbers


def generated(model: Generative, key: Any, n: int, outputs: Iterable[str] | None) -> Solution:
    if n >= _MANY_DRAWS:
        arrays = jax.tree.leaves(jax.eval_shape(lambda key: model.generate(key, n)[1:], key))
        check_room(arrays[0].size, sum(array.size * array.dtype.itemsize for array in arrays))
    batch, values, exogenous = model.generate(key, n)
    declared = [
        tuple((name, real.array(*a.shape[len(batch) :])) for name, a in part.items()) for part in (values, exogenous)
    ]
    signature, xp = Signature(declared[0], declared[1]), namespace(*values.values())
    finite = xp.ones(batch, bool)
    for array in values.values():
        finite &= xp.isfinite(array).all(tuple(range(len(batch), array.ndim)))
    status = xp.where(finite, Status.SOLVED.value, Status.INVALID.value)
    kept = {name: values[name] for name in chosen_outputs(signature, outputs)}
    status, kept = jax.device_put((status, kept)) if xp is np else (status, kept)
    return getattr(model, "as_solution", Solution)(status, kept, exogenous, signature, None)


def in_chunks(draw: Callable[[Any, int], Sequence[Any]], inputs: Any, key: Any, n: int, width: int) -> Sequence[Any]:
    """The arrays `draw(key, n)`, whose last axis is the draws. They are NumPy's unless `inputs` or the key are traced.

    On a CPU they are made in chunks of two sizes, so that a new `n` compiles nothing. A draw has `width` numbers.
    """
    if any(map(is_traced, jax.tree.leaves([inputs, key]))):
        return draw(key, n)
    chunk = _LARGE_CHUNK if n >= 4 * _LARGE_CHUNK and width * _LARGE_CHUNK <= _MOST_IN_CHUNK else _SMALL_CHUNK
    if not n or jax.default_backend() != "cpu" or (n < chunk and width * chunk > _MOST_IN_CHUNK):
        chunk = n
    whole: list[np.ndarray] = []
    with jax.core.eval_context():
        for first in range(0, n or 1, chunk or 1):
            parts = list(map(np.asarray, draw(skipped(key, first), chunk)))
            if chunk == n:
                return parts
            whole = whole or [np.empty((*part.shape[:-1], n), part.dtype) for part in parts]
            for array, part in zip(whole, parts, strict=True):
                array[..., first : first + chunk] = part[..., : n - first]
    return whole
