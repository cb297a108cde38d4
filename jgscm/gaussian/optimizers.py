"""Maximising the likelihood of a colouring that has no closed form, and may have several local maxima."""

import dataclasses
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.gaussian.likelihood import Likelihood, take, total
from jgscm.gaussian.regressions import ranks

_LEAD = 1e-8
_MOST_FOR_GRADIENTS = 2_000


@dataclasses.dataclass(frozen=True)
class Optimizer:
    starts: int = 32
    steps: int = 5_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, numbers.Integral) or value < 1:
                raise ValueError(f"`{name}` must be a positive whole number, but is {value!r}.")

    def climb(self, likelihood: Likelihood, weights: jax.Array) -> jax.Array:
        """A local maximum, from the start `weights`."""
        raise NotImplementedError


class Alternating(Optimizer):
    """Weighted least squares for the weights and the variances' closed form, in turn. No step loses likelihood.

    Args:
        starts: How many starts are climbed from. The first is all weights at 0.
        steps: The most steps from each.
    """

    def climb(self, likelihood: Likelihood, weights: jax.Array) -> jax.Array:
        rounding = 1e-14 * likelihood.marginal_variances

        def step(state: Any) -> Any:
            count, _, variances, _ = state
            weights, _ = likelihood.least_squares(variances)
            updated = likelihood.variances(weights)
            return count + 1, weights, updated, (abs(updated - variances) > 1e-12 * updated + rounding).any()

        start = (0, weights, likelihood.variances(weights), True)
        return jax.lax.while_loop(lambda state: state[3] & (state[0] < self.steps), step, start)[1]


class Gradient(Optimizer):
    """BFGS on the gradient of the log-likelihood, also where a closed form exists. It takes up to 2,000 weights.

    Args:
        starts: How many starts are climbed from. The first is all weights at 0.
        steps: The most steps from each.
    """

    def climb(self, likelihood: Likelihood, weights: jax.Array) -> jax.Array:
        import optimistix

        if len(weights) > _MOST_FOR_GRADIENTS:
            raise ValueError(f"Gradient takes {_MOST_FOR_GRADIENTS:,} weights, not {len(weights):,}. Use Alternating.")

        def minimize(sums: Any, start: jax.Array) -> jax.Array:
            one = Likelihood(likelihood.layout, jax.tree.map(lambda array: array[:, None], sums))
            variances, start = one.variances(start[:, None]), start[:, None]
            scale = _scales(one, variances)

            def loss(step: jax.Array, _: None) -> jax.Array:
                ratio = one.variances(start + scale * step) / variances
                return (one.rows * jnp.log(ratio)).sum() / 2

            solver = optimistix.BFGS(rtol=1e-14, atol=1e-10)
            found = optimistix.minimise(loss, solver, jnp.zeros_like(start), max_steps=self.steps, throw=False)
            return (start + scale * found.value)[:, 0]

        return jax.vmap(minimize, -1, -1)(likelihood.sums, weights)


def _scales(likelihood: Likelihood, variances: jax.Array) -> jax.Array:
    """Each weight's standard error if the others were known, which removes the columns' units."""
    return take(likelihood.normal_equations(variances)[0], likelihood.layout.diagonal) ** -0.5


def starting_factors(group: np.ndarray, starts: int) -> np.ndarray:
    """For each start after the first, factors on the marginal variances from which its weights are estimated.

    A local maximum fits the regressions of some vertex colours well at the cost of the others. So each colour of a
    group first leads a start of its own, and the remaining starts favour random ones.
    """
    rank = ranks(group)
    count = 0 if rank.max() == 0 else min(starts - 1, 4 * (rank.max() + 1))
    factors = np.exp(np.random.default_rng(0).normal(0, 4, (count, len(group))).clip(-9, 9))
    leaders = np.arange(min(rank.max() + 1, -(-3 * count // 4)))
    factors[leaders] = np.where(rank == leaders[:, None], _LEAD, 1)
    return factors


def maximize(likelihood: Likelihood, optimizer: Optimizer, factors: jax.Array) -> jax.Array:
    """The best weights over all starts, chosen apart for each independent group, with implicit derivatives."""
    layout, fixed = likelihood.layout, jax.lax.stop_gradient(likelihood)
    zeros = jnp.zeros((len(layout.place), fixed.rows.shape[-1]))

    def attempt(best: Any, start: Any) -> tuple[Any, None]:
        is_first, factor = start
        weights = jnp.where(is_first, zeros, fixed.least_squares(fixed.marginal_variances * factor[:, None])[0])
        weights = optimizer.climb(fixed, weights)
        scores = total(fixed.parts(fixed.variances(weights)), layout.group, len(layout.group))
        better = scores > best[1]
        chosen = take(better, take(layout.group, layout.color_variance))
        return (jnp.where(chosen, weights, best[0]), jnp.where(better, scores, best[1])), None

    starts = jnp.arange(len(factors) + 1) == 0, jnp.pad(factors, ((1, 0), (0, 0)), constant_values=1)
    (weights, _), _ = jax.lax.scan(attempt, (zeros + jnp.nan, jnp.full_like(fixed.rows, -jnp.inf)), starts)
    scale = _scales(fixed, fixed.variances(weights))
    descent = jax.grad(lambda step: -likelihood.parts(likelihood.variances(weights + scale * step)).sum())
    return weights + scale * jax.lax.custom_root(descent, zeros, lambda _, step: step, _solve_symmetric)


def _solve_symmetric(product: Any, side: jax.Array) -> jax.Array:
    """Conjugate gradients for each data set by itself, so that a failed one leaves the others alone."""

    def solve(product: Any, side: jax.Array) -> jax.Array:
        def dot(a: jax.Array, b: jax.Array) -> jax.Array:
            return (a * b).sum(0, keepdims=True)

        def active(residual: jax.Array) -> jax.Array:
            return dot(residual, residual) > 1e-26 * dot(side, side)

        def step(state: Any) -> Any:
            count, solution, residual, direction = state
            image, size = product(direction), dot(residual, residual)
            length = jnp.where(active(residual), size / dot(direction, image), 0)
            following = residual - length * image
            turn = jnp.where(active(residual), dot(following, following) / size, 0)
            return count + 1, solution + length * direction, following, following + turn * direction

        start = (0, jnp.zeros_like(side), side, side)
        return jax.lax.while_loop(lambda s: active(s[2]).any() & (s[0] < 100 + 20 * len(side)), step, start)[1]

    return jax.lax.custom_linear_solve(product, side, solve, symmetric=True)
