"""The linear system X = Λᵀ X + noise. Each public function is run by `in_double`, and broadcasts over batch axes."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.draws import Sampler
from jgscm.model.values import Shape, is_random


class System(NamedTuple):
    """Edges in an order in which those into a node precede those out of it, and each node's Gaussian noise."""

    causes: Any
    effects: Any
    weights: Any
    intercepts: Any
    variances: Any

    @property
    def batch(self) -> Shape:
        return np.broadcast_shapes(*(array.shape[:-1] for array in (self.weights, self.intercepts, self.variances)))

    def propagate(self, noise: jax.Array, trailing: int) -> jax.Array:
        """The variables for `noise`. Both have the axes (node, batch axes, `trailing` more)."""
        weights = jnp.moveaxis(self.weights, -1, 0)[(..., *[None] * trailing)]

        def add_edge(values: jax.Array, edge: Any) -> tuple[jax.Array, None]:
            cause, effect, weight = edge
            return values.at[effect].add(jnp.broadcast_to(weight, values.shape[1:]) * values[cause]), None

        return jax.lax.scan(add_edge, noise, (self.causes, self.effects, weights))[0]

    def noise_of(self, values: jax.Array) -> jax.Array:
        """The inverse of `propagate`, for values with the axes (batch axes, row, node)."""
        caused = jnp.multiply(*jnp.broadcast_arrays(self.weights[..., None, :], values[..., self.causes]))
        return jnp.broadcast_to(values, caused.shape[:-1] + values.shape[-1:]).at[..., self.effects].add(-caused)


class StandardNormal(eqx.Module):
    """A law for `Sampler` that spares the import of numpyro."""

    shape = ()

    def sample(self, key: jax.Array, shape: Shape) -> jax.Array:
        return jax.random.normal(key, shape)


def _node_first(array: jax.Array, batch: Shape) -> jax.Array:
    return jnp.moveaxis(jnp.broadcast_to(array, batch + array.shape[-1:]), -1, 0)


def total_effects(system: System) -> list[jax.Array]:
    size = system.variances.shape[-1]
    units = _node_first(jnp.eye(size), (*system.batch, size))
    return [jnp.moveaxis(system.propagate(units, 1), 0, -1)]


def mean(system: System) -> list[jax.Array]:
    return [jnp.moveaxis(system.propagate(_node_first(system.intercepts, system.batch), 0), 0, -1)]


def covariance(system: System) -> list[jax.Array]:
    (effects,) = total_effects(system)
    scaled = effects * jnp.broadcast_to(system.variances[..., None], effects.shape)
    found = jnp.moveaxis(system.propagate(jnp.moveaxis(scaled, -2, 0), 1), 0, -1)
    return [(found + found.mT) / 2]


def _log_density(system: System, mean_noise: jax.Array, spread: Any = 0.0) -> jax.Array:
    noise, intercepts, variances = jnp.broadcast_arrays(
        mean_noise, system.intercepts[..., None, :], system.variances[..., None, :]
    )
    squares = jnp.add(*jnp.broadcast_arrays((noise - intercepts) ** 2, spread))
    return -(jnp.log(2 * jnp.pi * variances) + squares / variances) / 2


def log_prob(system: System, tables: list[jax.Array], counted: jax.Array, laws: dict[int, Any]) -> list[jax.Array]:
    """`counted` says for each table which nodes have a term. `laws` replace the Gaussian noise of some nodes."""
    parts = []
    for table, included in zip(tables, counted, strict=True):
        noise = system.noise_of(table)
        terms = _log_density(system, noise)
        for node, law in laws.items():
            terms = terms.at[..., node].set(law.log_prob(noise[..., node]))
        parts.append(jnp.where(jnp.broadcast_to(included, terms.shape), terms, 0).sum(-1))
    return [jnp.concatenate(parts, -1)]


def log_likelihood(system: System, source: Any, counted: jax.Array) -> list[jax.Array]:
    moments = source.summarized()
    each = system._replace(weights=system.weights[..., None, :])
    spread = jnp.diagonal(each.noise_of(each.noise_of(moments.covariances).mT), axis1=-2, axis2=-1)
    terms = _log_density(system, system.noise_of(moments.means), spread)
    terms, counted, counts = jnp.broadcast_arrays(terms, counted, moments.counts[..., None])
    return [jnp.where(counted, counts * terms, 0).sum((-2, -1))]


def draw(
    system: System,
    key: jax.Array,
    laws: list[Any],
    fixed: dict[str, jax.Array],
    *,
    samplers: tuple[Sampler, Sampler],
    replaced: tuple[tuple[str, int], ...],
    batch: Shape,
) -> list[jax.Array]:
    """The variables and the Gaussian noise, node first. Each of `replaced` takes a fixed or drawn value instead."""
    indices = jnp.arange(batch[-1], dtype=jnp.uint32)
    (standard,) = samplers[0].draw_stacked(key, [[]], indices)
    own = (1,) * (len(batch) - 1 - len(system.batch)) + system.batch
    location, variance = (_node_first(array, own)[..., None] for array in (system.intercepts, system.variances))
    noise = location + jnp.sqrt(variance) * standard
    given = samplers[1].draw(key, laws, indices) | {name: value[..., None] for name, value in fixed.items()}
    sources = jnp.broadcast_to(noise, (len(noise), *batch))
    for name, node in replaced:
        sources = sources.at[node].set(jnp.broadcast_to(given[name], batch))
    return [system.propagate(sources, 1), noise, *(given[name] for name, _ in replaced)]


def mean_and_variance(name: str, source: Any) -> tuple[Any, Any]:
    """Of a number or a distribution."""
    if not is_random(source):
        return source, 0.0
    try:
        return source.mean, source.variance
    except (AttributeError, NotImplementedError) as error:
        raise ValueError(
            f"The law of {name!r} is joint with another, or states no mean and variance. Estimate them with "
            "jgscm.sample."
        ) from error
