"""Trains a neural rate law with 256 states through `solve`: compilations, time, and memory against the solver's steps.

Usage: python benchmarks/neural_equilibrium.py [STATES]
"""

import resource
import sys
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import jgscm

STATES, BATCH = int(sys.argv[1]) if len(sys.argv) > 1 else 256, 4


class Rates(eqx.Module):
    network: eqx.nn.MLP

    def __call__(self, v):
        return {"x": v.speed * (self.network(v.x + v.stimulus) - v.x)}


def network(seed):
    return eqx.nn.MLP(STATES, STATES, STATES, 1, jnp.tanh, key=jax.random.key(seed))


zeros = jnp.zeros(STATES)
model = jgscm.ODE(Rates(network(0)), {"x": zeros}, {"stimulus": zeros, "speed": jnp.ones(STATES)})
stimuli = jax.random.normal(jax.random.key(1), (BATCH, STATES))
goals, optimizer = jax.vmap(network(2))(stimuli), optax.adam(1e-3)


def stepper(options):
    @jax.jit
    def step(functions, state, speed):
        def loss(functions):
            solution = jgscm.solve(
                model.with_functions(functions), {"stimulus": stimuli, "speed": speed}, options=options
            )
            miss = ((solution.filled(0.0)["x"] - goals) ** 2).mean(axis=1)
            return jnp.where(solution.ok, miss / (1 + miss), 1.0).mean(), solution.ok.sum()

        (value, solved), gradient = jax.value_and_grad(loss, has_aux=True)(functions)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(functions, updates), state, value, solved

    return step


compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **__: compilations.append(event) if event.endswith("backend_compile_duration") else None
)
functions, state = model.functions, optimizer.init(model.functions)
# Speeds that lie far apart leave the equilibrium where it is, and take more steps to get there.
speeds = {"equal speeds": jnp.ones(STATES), "speeds from 1 to 1e6": jnp.geomspace(1, 1e6, STATES)}
step, before = stepper(jgscm.Options()), len(compilations)
for label, speed in speeds.items():
    for count in range(4):
        began = time.process_time()
        functions, state, value, solved = jax.block_until_ready(step(functions, state, speed))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(
            f"{label}, update {count}: loss {float(value):.4f}, {int(solved)} of {BATCH} solved, "
            f"{time.process_time() - began:.1f} CPU s, peak memory {peak:.0f} MB",
            flush=True,
        )
print(f"Compilations while training: {len(compilations) - before}")
for most in (100, 100_000):
    compiled = stepper(jgscm.Options(max_steps=most)).lower(functions, state, speed).compile()
    print(f"Working memory with max_steps={most:,}: {compiled.memory_analysis().temp_size_in_bytes / 2**20:.1f} MB")
