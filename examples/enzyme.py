"""Where the enzyme reaction of Blom and Mooij settles from random initial conditions, free and under interventions.

Usage: python examples/enzyme.py [DRAWS]
"""

import sys

import jax
import numpyro.distributions as dist

import jgscm


def rates(v):
    """Substrate S flows in and binds enzyme E. Their complex C releases product P, which flows out."""
    binding = v.k1 * v.S * v.E - v.km1 * v.C
    return {"S": v.k0 - binding, "E": v.k2 * v.C - binding, "C": binding - v.k2 * v.C, "P": v.k2 * v.C - v.k3 * v.P}


enzyme = jgscm.ODE(
    rates,
    initial={name: dist.Uniform(0.5, 2.0) for name in "SECP"},
    exogenous={"k0": 0.4, "km1": 0.3, "k1": 1.0, "k2": 1.1, "k3": 0.5},
    domain=jgscm.nonnegative,
)
models = {"free": enzyme, "do(S=1)": enzyme.do(S=1.0), "do(E=1)": enzyme.do(E=1.0)}

draws = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
key = jax.random.key(0)  # one key, so that all three start from the same initial conditions
solutions = {}
for label, model in models.items():
    solutions[label] = jgscm.sample(model, key, draws)
    print(f"{label}\n{solutions[label]}\n", flush=True)

jgscm.plot.equilibria(solutions).savefig("enzyme.png", dpi=150)
print("Saved enzyme.png")
