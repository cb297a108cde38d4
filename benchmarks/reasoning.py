"""Times interventions, `derive`, `explain` and forward sampling, in CPU seconds over all threads.

Usage: python benchmarks/reasoning.py
"""

import itertools
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import jgscm
from jgscm import paper
from tests import corpus
from tests.shared_data import SHARED


def report(label, function):
    times = []
    for _ in range(4):
        start = time.process_time()
        jax.block_until_ready(function())
        times.append(1e3 * (time.process_time() - start))
    print(f"{label:<56}{times[0]:10.1f}{min(times[1:]):10.1f}", flush=True)


print(f"{'':<56}{'first, ms':>10}{'later, ms':>10}")
if SHARED.is_dir():
    large = corpus.read("BIOMD0000000452")
    report("derive and explain BIOMD0000000452", lambda: str(jgscm.explain(jgscm.derive(large))))
    held = jgscm.derive(large).do({large.variables[3]: 1.0})
    report("the same under a new target", lambda: str(jgscm.explain(held)))

names = [f"x{i}" for i in range(500)]
links = list(itertools.pairwise(["u", *names]))
scm = jgscm.SCM({b: lambda v, a=a: jnp.tanh(v[a]) for a, b in links}, {"u": 1.0})
ode = jgscm.ODE(lambda v: {b: v[a] - v[b] for a, b in links}, dict.fromkeys(names, 0.0), {"u": 1.0})
models = {"SCM": scm, "GSCM": scm.to_gscm(), "ODE": ode, "derived model": jgscm.derive(ode)}
models["marginal model"] = jgscm.marginalize(scm, names[1])
for kind, model in models.items():
    report(f"do on a {kind} of 500 variables", lambda model=model: model.do(x7=1.0, x300=2.0))
report("explain the ODE of 500 variables", lambda: str(jgscm.explain(ode.do(x7=1.0))))
report("closed forms with 250 of the GSCM's variables hidden", lambda: jgscm.marginalize(scm, names[1::2]).constraints)
cubics = jgscm.GSCM(names[:100], {b: lambda v, a=a, b=b: v[b] ** 3 + v[b] - v[a] for a, b in links[:100]}, {"u": 1.0})
report("solve a chain of 100 nonlinear clusters", lambda: jgscm.solve(cubics))

key, draws = jax.random.key(0), 1_000_000
enzyme = paper.enzyme().with_exogenous({f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"})
report("10^6 draws of the enzyme's ODE", lambda: jgscm.sample(enzyme, key, draws))
report("10^6 draws of its derived model", lambda: jgscm.sample(jgscm.derive(enzyme), key, draws))

noises = {"u": 0.0} | {f"U{b}": dist.Normal() for b in names[:10]}
chain = jgscm.SCM({b: lambda v, a=a, b=b: jnp.tanh(v[a]) + v[f"U{b}"] for a, b in links[:10]}, noises)


@jax.jit
def by_hand(key):
    values = [jnp.zeros(draws)]
    for own in jax.random.split(key, 10):
        values.append(jnp.tanh(values[-1]) + jax.random.normal(own, (draws,)))
    return values[1:]


report("10^6 draws of an acyclic SCM of 10 variables", lambda: jgscm.sample(chain, key, draws))
report("the same in plain JAX, single precision", lambda: by_hand(key))
with jax.enable_x64(True):
    report("the same in plain JAX, double precision as in jgscm", lambda: by_hand(key))
