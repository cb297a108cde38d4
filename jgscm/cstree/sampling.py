"""Drawing from a CStree: each variable inverts its stage's distribution at a uniform noise."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.cstree.categories import MISSING
from jgscm.cstree.structure import Diagram, Structure
from jgscm.engine.draws import Sampler
from jgscm.engine.generated import in_chunks
from jgscm.model.values import Shape, is_random, is_traced, shape_of


def noise_name(variable: str) -> str:
    return f"noise({variable})"


class _Uniform(eqx.Module):
    """A law for `Sampler` that spares the import of numpyro."""

    shape = ()

    def sample(self, key: jax.Array, shape: Shape) -> jax.Array:
        # Single precision whatever JAX's setting, so that a seed gives the same categories under both.
        return jax.random.uniform(key, shape, jnp.float32)


def generate(
    structure: Structure, table: Any, doses: Mapping[str, Any], noises: Mapping[str, Any], key: jax.Array, n: int
) -> tuple[Shape, dict[str, Any], dict[str, Any]]:
    """What `Generative.generate` returns. `noises` replace the uniform ones, by the name of the variable."""
    outer = np.broadcast_shapes(*(dose.shape[:-1] for dose in doses.values()), *map(shape_of, noises.values()))
    random = {noise_name(name): law for name, law in noises.items() if is_random(law)}
    sampler, laws = Sampler.of(random, dict.fromkeys(random, ()), len(outer))
    diagram, depth = structure.diagram
    held = {structure.index(name): dose for name, dose in doses.items()}
    order = np.array([node for node in structure.order if node not in held], np.int32)
    fixed = {noise_name(name): value for name, value in noises.items() if not is_random(value)}
    # Only a float can be NaN, which marks a draw whose input turns out to be outside its domain.
    doubtful = bool(random) or any(map(is_traced, jax.tree.leaves([table, doses, noises])))
    levels = np.zeros((len(structure.names), table.shape[1]), np.float32)
    for node, variable in enumerate(structure.variables):
        levels[node, : len(variable)] = variable.levels
    names = tuple(map(noise_name, structure.names))

    def draw(key: Any, n: int) -> tuple[jax.Array, jax.Array]:
        return _draw(key, diagram, table, order, held, laws, fixed, levels, names, sampler, depth, (*outer, n))

    values, noise = in_chunks(draw, [table, doses, noises], key, n, len(names) * math.prod(outer))
    # The rows are split off here, since compile time would grow with the number of results.
    whole = [not doubtful and variable.levels.dtype.kind == "i" for variable in structure.variables]
    columns = [row.astype(np.int32) if flag else row for row, flag in zip(values, whole, strict=True)]
    return (*outer, n), dict(zip(structure.names, columns, strict=True)), dict(zip(names, noise, strict=True))


def _invert(laws: jax.Array, rows: Any, noise: jax.Array) -> jax.Array:
    """The category at the quantile `noise`, for the chosen rows of `laws`. One of probability 0 never comes out."""
    sums = jnp.cumsum(laws, -1)
    bounds = jnp.where(sums == sums[..., -1:], jnp.inf, sums)[..., :-1][rows]
    codes = jnp.greater_equal(*jnp.broadcast_arrays(noise[..., None], bounds)).sum(-1, dtype=np.int32)
    lawful = ((laws >= 0).all(-1) & (abs(sums[..., -1] - 1) < 1e-3))[rows]
    return jnp.where(jnp.logical_and(*jnp.broadcast_arrays(lawful, (noise >= 0) & (noise <= 1))), codes, MISSING)


@functools.partial(jax.jit, static_argnames=("names", "sampler", "depth", "batch"))
def _draw(
    key: jax.Array,
    diagram: Diagram,
    table: jax.Array,
    order: jax.Array,
    held: dict[int, jax.Array],
    laws: list[Any],
    fixed: dict[str, jax.Array],
    levels: jax.Array,
    names: tuple[str, ...],
    sampler: Sampler,
    depth: int,
    batch: Shape,
) -> tuple[jax.Array, jax.Array]:
    indices = jnp.arange(batch[-1], dtype=jnp.uint32)
    uniform = Sampler.of(dict.fromkeys(names, _Uniform()), dict.fromkeys(names, ()), len(batch) - 1)[0]
    (noise,) = uniform.draw_stacked(key, [[]], indices)
    given = sampler.draw(key, laws, indices) | {name: value[..., None] for name, value in fixed.items()}
    if given:
        noise = jnp.broadcast_to(noise, (len(names), *batch))
    for name, value in given.items():
        noise = noise.at[names.index(name)].set(jnp.broadcast_to(value, batch))
    codes = jnp.zeros((len(names), *batch), np.int32)
    for node, law in held.items():
        codes = codes.at[node].set(jnp.broadcast_to(_invert(law[..., None, :], ..., noise[node]), batch))

    def step(codes: jax.Array, node: jax.Array) -> tuple[jax.Array, None]:
        stages = diagram.stages(node[None], codes.reshape(len(names), -1), depth).reshape(batch)
        return codes.at[node].set(_invert(table, stages, noise[node])), None

    if batch[-1]:
        codes = jax.lax.scan(step, codes, order)[0]
    values = jax.vmap(jnp.take)(levels, codes)
    return jnp.where(jnp.broadcast_to((codes == MISSING).any(0), codes.shape), jnp.nan, values.astype(float)), noise
