"""Learns an unknown rate law with a neural network, from equilibria alone: optax, through `jgscm.solve`.

Usage: python examples/neural_rate_law.py [STEPS]
"""

import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jgscm


class Rates(eqx.Module):
    """Substrate flows in, and is used up at a rate that the network gives. The rate saturates, as an enzyme's does."""

    network: eqx.nn.MLP

    def usage(self, substrate):
        saturation = substrate / (1 + substrate)
        return saturation * jnp.exp(self.network(4 * saturation - 2))

    def __call__(self, v):
        return {"S": v.inflow - self.usage(v.S)}


def true_usage(substrate):
    return 3 * substrate**2 / (1 + substrate**2)


measured = np.linspace(0.3, 2, 24)
inflows = true_usage(measured)
untrained = Rates(eqx.nn.MLP("scalar", "scalar", 8, 1, jnp.tanh, key=jax.random.key(0)))
model = jgscm.ODE(untrained, {"S": 1.0}, {"inflow": 1.0}, jgscm.nonnegative)


def loss(model):
    """Where the inflow exceeds what the law can use, S runs away. Such a draw must cost more than any solved one.

    A solved draw costs less than 1. A failed one costs 1, plus a term that has a gradient and leads back: how far the
    rate is from zero at the measured state.
    """
    solution = jgscm.solve(model, {"inflow": inflows})
    miss = (solution.filled(0.0)["S"] - measured) ** 2
    imbalance = jax.vmap(lambda s, inflow: model.rates({"S": s}, {"inflow": inflow})["S"])(measured, inflows)
    return jnp.where(solution.ok, miss / (1 + miss), 1 + imbalance**2).mean(), (~solution.ok).sum()


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
optimizer = optax.adam(optax.cosine_decay_schedule(0.01, steps))


@jax.jit
def step(functions, state):
    (value, failed), gradient = jax.value_and_grad(lambda f: loss(model.with_functions(f)), has_aux=True)(functions)
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(functions, updates), state, value, failed


functions, history = model.functions, []
state = optimizer.init(functions)
for count in range(steps + 1):
    functions, state, value, failed = step(functions, state)
    history.append((float(value), int(failed)))
    if count % max(steps // 5, 1) == 0:
        print(f"step {count:5}: loss {value:.2e}, {failed} of {len(inflows)} draws without an equilibrium", flush=True)

error = abs(jax.vmap(functions.rates.original.usage)(measured) / inflows - 1).max()
print(f"The learned rate law is within {error:.1%} of the true one.")
