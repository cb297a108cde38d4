"""Distributions as functions of their parameters and of standard normal numbers."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import ndtr
from numpyro.distributions import constraints

from jgscm.model.domain import Domain, positive, real

_WRAPPERS = (dist.Independent, dist.ExpandedDistribution)
_WITHOUT_QUANTILES = (dist.Gamma, dist.Beta, dist.StudentT)
_BISECTIONS = 64


def parameters(law: Any) -> dict[str, tuple[np.ndarray, list[Domain | None]]]:
    """The value of each parameter that can be estimated, and each element's domain: None for a structural zero."""
    if isinstance(law, _WRAPPERS):
        return parameters(law.base_dist)
    if isinstance(law, dist.MultivariateNormal):
        factor = np.asarray(law.scale_tril, float)
        kinds = [positive if i == j else real if i > j else None for *_, i, j in np.ndindex(factor.shape)]
        mean = np.broadcast_to(np.asarray(law.loc, float), law.shape())
        return {"loc": (mean, [real] * mean.size), "scale_tril": (factor, kinds)}
    if _is_truncated(law):
        return parameters(law.base_dist)
    names = _arguments(law)
    values = {name: np.asarray(getattr(law, name), float) for name in names if name in law.arg_constraints}
    if len(values) < len(names):
        return {}
    return {name: (value, [_domain(law.arg_constraints[name])] * value.size) for name, value in values.items()}


def with_parameters(law: Any, values: Mapping[str, Any]) -> Any:
    if not values:
        return law
    if isinstance(law, _WRAPPERS):
        base = with_parameters(law.base_dist, values)
        return (
            base.to_event(law.reinterpreted_batch_ndims)
            if isinstance(law, dist.Independent)
            else base.expand(law.batch_shape)
        )
    if isinstance(law, dist.MultivariateNormal):
        return dist.MultivariateNormal(**{"loc": law.loc, "scale_tril": law.scale_tril, **values}, validate_args=False)
    if _is_truncated(law):
        ends = {end: getattr(law, end) for end in ("low", "high") if hasattr(law, end)}
        return type(law)(with_parameters(law.base_dist, values), **ends, validate_args=False)
    return type(law)(**{name: getattr(law, name) for name in _arguments(law)} | dict(values), validate_args=False)


def is_mean(law: Any, parameter: str) -> bool:
    if isinstance(law, _WRAPPERS):
        return is_mean(law.base_dist, parameter)
    return parameter == "loc" and isinstance(law, dist.Normal | dist.MultivariateNormal)


def is_bounded(law: Any) -> bool:
    """Whether the support has two ends."""
    support = getattr(law.support, "base_constraint", law.support)
    return hasattr(support, "lower_bound") and hasattr(support, "upper_bound")


def is_from_normal(law: Any) -> bool:
    """Whether it is a normal law of independent elements, or a function of one."""
    if isinstance(law, (*_WRAPPERS, dist.TransformedDistribution)):
        return is_from_normal(law.base_dist)
    return isinstance(law, dist.Normal)


def from_normal(law: Any, normal: jax.Array, name: str) -> Any:
    """A smooth function of `normal` that has the given law if `normal` is standard normal."""
    kind = type(law)
    if issubclass(kind, _WRAPPERS):
        return from_normal(law.base_dist, normal, name)
    if issubclass(kind, dist.Normal):
        return law.loc + law.scale * normal
    if issubclass(kind, dist.MultivariateNormal):
        return law.loc + (law.scale_tril @ normal[..., None])[..., 0]
    if issubclass(kind, dist.TransformedDistribution):
        value = from_normal(law.base_dist, normal, name)
        for transform in law.transforms:
            value = transform(value)
        return value
    if issubclass(kind, dist.Uniform):
        return jnp.where(law.low < law.high, law.icdf(ndtr(normal)), jnp.nan)
    if issubclass(kind, _WITHOUT_QUANTILES):
        return _quantile(law, ndtr(normal))
    if not law.is_discrete and not law.event_shape and kind.icdf is not dist.Distribution.icdf:
        return law.icdf(ndtr(normal))
    raise ValueError(
        f"Cannot fit a model in which {name!r} is unseen and has a {kind.__name__} distribution: that takes a "
        f"continuous one with a quantile function. Choose such a distribution, or give the data a column {name!r}."
    )


def _quantile(law: Any, probability: jax.Array) -> jax.Array:
    """By bisection, with the derivative of an implicit function. JAX has none for the shapes in these laws' cdf."""
    still, level = lax.stop_gradient((law, probability))
    onto = dist.biject_to(law.support)

    def halve(_: Any, ends: Any) -> Any:
        middle = (ends[0] + ends[1]) / 2
        is_below = still.cdf(onto(jnp.sinh(middle))) < level
        return jnp.where(is_below, middle, ends[0]), jnp.where(is_below, ends[1], middle)

    reach = jnp.full_like(level, math.asinh(1e12 if isinstance(law, dist.StudentT) else 600))
    value = onto(jnp.sinh(lax.fori_loop(0, _BISECTIONS, halve, (-reach, reach))[0]))
    change = probability - level
    for name in _arguments(law):
        own = getattr(still, name)
        step = 1e-5 * getattr(still, "scale" if name == "loc" else name)
        above, below = (with_parameters(still, {name: own + side * step}).cdf(value) for side in (1, -1))
        change -= (above - below) / (2 * step) * (getattr(law, name) - own)
    return value + change * jnp.exp(-still.log_prob(value))


def _is_truncated(law: Any) -> bool:
    return type(law).__name__.endswith("TruncatedDistribution")


def _arguments(law: Any) -> list[str]:
    return [name for name in inspect.signature(type(law).__init__).parameters if name not in ("self", "validate_args")]


def _domain(constraint: Any) -> Domain:
    return positive if constraint is constraints.positive or getattr(constraint, "lower_bound", None) == 0 else real
