"""Bootstrap resamples, as sufficient statistics."""

import numbers
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.draws import checked_key
from jgscm.gaussian.moments import Moments, rows_of
from jgscm.gaussian.precision import in_double

_CHUNK_NUMBERS = 2**18
_MOST_PRODUCTS = 2**24
_ROUNDING = 1e-13


def bootstrap(data: Any, key: Any, n: int, names: Iterable[str] | None = None) -> Moments:
    """The moments of `n` resamples of the rows, drawn with replacement within each setting.

    `jgscm.fit(model, bootstrap(data, key, n))` fits them all. Resample i depends only on the key and i.

    Args:
        data: Tables in any form that `fit` takes.
        key: A JAX key, or a whole number as a seed.
        n: The number of resamples, which is the batch axis of the result.
        names: The columns to keep. The default is all.
    """
    if not isinstance(n, numbers.Integral) or n < 1:
        raise ValueError(f"`n` must be a positive whole number, but is {n!r}.")
    rows = rows_of(data, names, int(n))
    means, covariances = in_double(_resample, rows.tables, checked_key(key), n=int(n))
    counts = np.broadcast_to([float(len(table)) for table in rows.tables], means.shape[:-1])
    return Moments.assemble(rows.design, counts, means, covariances)


def in_chunks(function: Any, size: int, chunk: int) -> Any:
    """`function` of index arrays no longer than `chunk`, which stay in cache, joined into results of length `size`."""
    if size <= chunk:
        return function(jnp.arange(size))
    # Equal chunks that divide `size` spare a copy of the results.
    chunk = next((length for length in range(chunk, chunk // 2, -1) if size % length == 0), chunk)
    indices = jnp.minimum(jnp.arange(-(-size // chunk) * chunk), size - 1).reshape(-1, chunk)
    return jax.tree.map(lambda x: x.reshape(indices.size, *x.shape[2:])[:size], jax.lax.map(function, indices))


def _resample(tables: list[jax.Array], key: jax.Array, *, n: int) -> list[jax.Array]:
    parts = [_resample_table(table, jax.random.fold_in(key, setting), n) for setting, table in enumerate(tables)]
    return [jnp.stack(field, 1) for field in zip(*parts, strict=True)]


def _resample_table(table: jax.Array, key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    rows, size = table.shape
    center = table[:1] + (table - table[:1]).mean(0, keepdims=True)
    centered = table - center
    first, second = np.triu_indices(size)
    position = np.zeros((size, size), np.int32)
    position[first, second] = position[second, first] = size + np.arange(len(first))
    # With each row's products tabulated, all resamples of a chunk take one matrix product.
    tabulate = rows * len(first) <= _MOST_PRODUCTS
    features = jnp.hstack([centered, centered[:, first] * centered[:, second]] if tabulate else [centered]) / rows

    def multiplicities(index: jax.Array) -> jax.Array:
        bits = jax.random.bits(jax.random.fold_in(key, index), ((rows + 1) // 2,), jnp.uint64)
        picks = (jnp.concatenate([bits >> 32, bits & 0xFFFFFFFF])[:rows] * rows >> 32).astype(jnp.int32)
        return jnp.zeros(rows).at[picks].add(1.0, mode="promise_in_bounds", wrap_negative_indices=False)

    def chunk(indices: jax.Array) -> tuple[jax.Array, jax.Array]:
        weights = jax.vmap(multiplicities)(indices)
        sums = weights @ features
        mean = sums[:, :size]
        squares = sums[:, position] if tabulate else (weights[:, None] * features.T[None]) @ centered
        covariance = squares - mean[:, :, None] * mean[:, None]
        # A resample can miss every row in which a column differs, and must not get rounding as its variance.
        return mean + center, jnp.where(abs(covariance) > _ROUNDING * abs(squares), covariance, 0)

    return in_chunks(chunk, n, max(1, _CHUNK_NUMBERS // (rows + size**2 if tabulate else rows * size)))
