"""Times building models, reasoning about them and fitting them, at a usual size and at ten times that.

Usage: python benchmarks/features_models.py [WORD...]
"""

import itertools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import optax

import jgscm
from benchmarks.sweep import Feature, report
from jgscm import reasoning


def network(size):
    """A branched pathway. Of each five species, two are an enzyme and its complex, whose total is conserved."""
    generator, reactions, pools = np.random.default_rng(size), ["-> A0"], ["A0"]
    for i in range(size // 5):
        reactions += [f"{generator.choice(pools)} -> A{i}"] * (i > 0)
        reactions += [f"A{i} + E{i} -> C{i}", f"C{i} -> A{i} + E{i}", f"C{i} -> B{i} + E{i}", f"A{i} ->"]
        reactions += [f"B{i} -> D{i}", f"D{i} -> B{i}", f"D{i} ->"]
        pools += [f"A{i}", f"B{i}", f"D{i}"]
    return jgscm.reaction_network(
        {f"r{j}": (scheme, f"k{j}") for j, scheme in enumerate(reactions)},
        {f"{kind}{i}": generator.uniform(0.5, 2) for i in range(size // 5) for kind in "AECBD"},
        {f"k{j}": generator.uniform(0.5, 2) for j in range(len(reactions))},
    )


def cascade(size):
    links = list(itertools.pairwise(["u", *(f"x{i}" for i in range(size))]))
    return jgscm.ODE(lambda v: {b: v[a] - v[b] for a, b in links}, {b: 0.0 for _, b in links}, {"u": 1.0})


def scm(size, cyclic=False, noise=True):
    """Each variable has two random parents and its own noise. The equations are listed with the effects first."""
    generator, equations = np.random.default_rng(size), {}
    for i in reversed(range(size)):
        parents = [f"x{j}" for j in generator.integers(size if cyclic else i, size=2)] if i else []
        equations[f"x{i}"] = lambda v, i=i, p=parents: v[f"w{i}"] * jnp.tanh(sum(v[x] for x in p) + 1.0) + v[f"u{i}"]
    noises = {f"u{i}": dist.Normal(0.0, 0.5) if noise else generator.normal() for i in range(size)}
    return jgscm.SCM(equations, noises | {f"w{i}": generator.uniform(0.2, 0.45) for i in range(size)})


def gscm(size):
    return scm(size, noise=False).to_gscm()


def loops(size):
    return scm(size, cyclic=True, noise=False)


def varied(size):
    return jgscm.vary(network(size), 0.2)


def measured(size, rows=20):
    """A network with wrong rates for its outflows, noisy equilibria at a dose for each row, and those rates' names."""
    generator, truth = np.random.default_rng(0), network(size)
    table = jgscm.solve(truth.do(A0=generator.uniform(0.5, 3, rows))).to_pandas().astype(float)
    table.iloc[:, 1:] *= np.exp(generator.normal(0, 0.05, (rows, size - 1)))
    free = [f"k{r.id[1:]}" for r in truth.reactions.values() if not r.products and "A0" not in r.species]
    return truth.with_exogenous(dict.fromkeys(free, 1.0)), [(table, ["A0"])], free


def cells(rows):
    """The same with an unseen amount of enzyme in each row."""
    truth = network(5).with_exogenous({"E0(0)": dist.LogNormal(0.2, 0.3)})
    table = jgscm.sample(truth, 0, rows).to_pandas() + np.random.default_rng(0).normal(0, 0.01, (rows, 5))
    return truth.with_exogenous({"k1": 1.0, "E0(0)": dist.LogNormal()}), table, ["k1", "E0(0)"]


def sampled(size, rows=500):
    model = scm(size)
    return model, jgscm.sample(model, 0, rows).to_pandas()


def fit(problem, **options):
    return str(jgscm.fit(*problem, progress=False, **options))


def counterfactual(model, n=1000):
    observed = {name: value[0] for name, value in jgscm.sample(model, 1, 1).values.items()}
    return reasoning.counterfactual(model, observed, {model.variables[-1]: 1.0}, n=n)


def on(make, use):
    """Only `use` is timed."""

    def prepare(size):
        made = make(size)
        return lambda: jax.block_until_ready(use(made))

    return prepare


def itself(size):
    return size


V, TINY, RANDOM = "variables", varied(5), varied(10)
FEATURES = [
    ("build a network", itself, network, 50, V),
    ("build an SCM", itself, scm, 50, V),
    ("do, with_exogenous, inhibit", network, lambda m: m.do(A0=1).with_exogenous(k1=2).inhibit("r2", 0.5), 50, V),
    ("vary", network, lambda m: jgscm.vary(m, 0.2), 50, V),
    ("solve a network", network, jgscm.solve, 20, V),
    ("simulate a network", network, lambda m: jgscm.simulate(m, np.linspace(0, 10, 101)), 20, V),
    ("sample a varied network, 1,000 draws", varied, lambda m: jgscm.sample(m, 0, 1000), 20, V),
    ("sample an SCM, 10,000 draws", scm, lambda m: jgscm.sample(m, 0, 10_000), 20, V),
    ("solve a GSCM", gscm, jgscm.solve, 20, V),
    ("solve an SCM with cycles", loops, jgscm.solve, 5, V),
    ("derive", network, lambda m: jgscm.derive(m).constraints, 50, V),
    ("explain a network", network, lambda m: str(jgscm.explain(m.do(A0=1.0))), 50, V),
    ("explain a cascade", cascade, lambda m: str(jgscm.explain(m.do(x7=1.0))), 50, V),
    ("explain a GSCM", gscm, lambda m: str(jgscm.explain(m)), 20, V),
    ("marginalize half a network", network, lambda m: jgscm.marginalize(m, m.variables[::2]).constraints, 20, V),
    ("marginalize half an SCM", scm, lambda m: jgscm.marginalize(m, m.variables[::2]).constraints, 50, V),
    ("to_scm", gscm, reasoning.to_scm, 50, V),
    ("scm_witness, 3 targets", network, lambda m: reasoning.scm_witness(m, most_targets=3), 10, V),
    ("causal_ordering", network, jgscm.causal_ordering, 50, V),
    ("independences", scm, lambda m: jgscm.causal_ordering(m).independences(), 10, V),
    ("sigma_separated", loops, lambda m: reasoning.sigma_separated(m, "x1", "x2", "x3"), 50, V),
    ("stability", network, reasoning.stability, 20, V),
    ("equilibria", network, reasoning.equilibria, 5, V),
    ("cooperativity", network, reasoning.cooperativity, 20, V),
    ("dose_response", itself, lambda n: str(reasoning.dose_response(RANDOM, "A0", [1.0, 2.0], 0, n)), 10_000, "draws"),
    ("average_effect, 1,000 draws", scm, lambda m: str(jgscm.average_effect(m.do(x0=1), m, 0, 1000)), 10, V),
    ("counterfactual of an SCM", scm, counterfactual, 5, V),
    ("counterfactual of a network", itself, lambda n: counterfactual(TINY, n), 300, "draws"),
    ("log_prob of an SCM", sampled, lambda p: p[0].log_prob(p[1]), 20, V),
    ("fit a network", measured, fit, 10, V),
    ("fit, a dose for each row", lambda rows: measured(10, rows), fit, 1000, "rows"),
    (
        "fit with optax",
        lambda rows: measured(10, rows),
        lambda p: fit(p, method=optax.adam(0.05), starts=1),
        20,
        "rows",
    ),
    ("fit with unseen values", cells, fit, 100, "rows"),
    ("fit an SCM", sampled, fit, 3, V),
    (
        "fit an SCM with a hidden variable",
        sampled,
        lambda p: fit((p[0], p[1].drop(columns=f"x{p[1].shape[1] // 2}"))),
        3,
        V,
    ),
    ("fit and find what is not identified", measured, lambda p: fit(p[:2], starts=1), 5, V),
    ("sensitivities", network, jgscm.sensitivities, 20, V),
    ("sobol_indices, 1,000 draws", varied, lambda m: jgscm.sobol_indices(m, 0, 1000), 5, V),
    ("design, 1,000 draws", varied, lambda m: jgscm.design(m, ["A0"], {"D0": 0.3}, progress=False), 5, V),
]

if __name__ == "__main__":
    report(Feature(name, on(make, use), usual, unit) for name, make, use, usual, unit in FEATURES)
