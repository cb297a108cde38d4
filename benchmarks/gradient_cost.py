"""Times the value and reverse gradient for all rates and amounts against the value alone, on one core.

Usage: python benchmarks/gradient_cost.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.peer import perturbed, pin_to_one_core, shortest_time

pin_to_one_core()

import jax  # noqa: E402

import jgscm  # noqa: E402
from tests import corpus  # noqa: E402


def compare(name, draws=2000):
    model = corpus.read(name)
    exogenous = jax.device_put(perturbed(model, draws, np.random.default_rng(0)))

    def loss(exogenous):
        return sum(values.sum() for values in jgscm.solve(model, exogenous).filled().values())

    times = []
    for function in (jax.jit(loss), jax.jit(jax.value_and_grad(loss))):
        first, result = shortest_time(lambda: jax.block_until_ready(function(exogenous)), 1)  # noqa: B023
        times.append(shortest_time(lambda: jax.block_until_ready(function(exogenous)), 5)[0])  # noqa: B023
    assert all(np.isfinite(slopes).all() for slopes in result[1].values())
    print(
        f"{name}, {len(exogenous)} inputs: {times[0] / draws * 1e6:.0f} µs a draw, {times[1] / times[0]:.2f}× that",
        f"with the gradient (goal 1.5×), which first compiles for {first:.0f} s",
    )


if __name__ == "__main__":
    for name in ("BIOMD0000000009", "BIOMD0000000070"):
        compare(name)
