"""The posterior of two rates of an enzyme reaction: NumPyro's NUTS, through `jgscm.solve`.

Usage: python examples/bayesian_enzyme.py [DRAWS]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_median

import jgscm

enzyme = jgscm.read_antimony("""
    -> S; k0;  S + E -> C; k1*S*E - km1*C;  C -> E + P; k2*C;  P -> ; k3*P
    k0 = 0.4; km1 = 0.3; k1 = 1; k2 = 1.1; k3 = 0.5; S = 1; E = 1; C = 1; P = 1
""")
held = enzyme.do(S=np.geomspace(0.2, 10, 12))
exact = jgscm.solve(held, outputs=["C", "P"]).to_pandas().to_numpy()
measured = exact * np.exp(0.05 * np.random.default_rng(0).normal(size=exact.shape))


def experiment():
    # Equilibria fix only ratios of rates, so km1 and k2 are taken as known, and set the scale.
    rates = {name: numpyro.sample(name, dist.LogNormal(0.0, 1.0)) for name in ("k1", "k3")}
    noise = numpyro.sample("noise", dist.LogNormal(-2.0, 1.0))
    solution = jgscm.solve(held, rates, outputs=["C", "P"])
    numpyro.factor("equilibrium", jnp.where(solution.ok.all(), 0.0, -jnp.inf))
    values = jnp.stack(list(solution.filled(1.0).values()), axis=1)
    numpyro.sample("measured", dist.LogNormal(jnp.log(values), noise), obs=measured)


draws = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
chain = MCMC(NUTS(experiment, init_strategy=init_to_median), num_warmup=draws, num_samples=draws, progress_bar=False)
chain.run(jax.random.key(0))
chain.print_summary()
print("The data came from k1 = 1, k3 = 0.5 and noise = 0.05.")
