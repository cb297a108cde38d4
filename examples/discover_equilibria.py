"""Does a graph that is learned from a reaction network's equilibria predict what interventions do?

Blom and Mooij end by asking whether the usual starting point of causal discovery, that an SCM made the data, is tenable
for biochemical systems. This samples their enzyme reaction in cells that differ, learns graphs from the draws, and
compares them with the Markov ordering graph and with the true effects.

Usage: python examples/discover_equilibria.py [CELLS]
"""

import itertools
import sys

import numpy as np
import numpyro.distributions as dist

import jgscm
from jgscm import paper, reasoning

count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
cells = jgscm.vary(paper.enzyme(), 0.2, ["k0", "k1", "k3", "E"])
names = cells.variables
doses = {"S": 1.0, "E": 1.0, "P": 2.0}  # under do(C) almost no cell has an equilibrium


def logarithms(model, key):
    """The products and ratios of mass action are close to linear in logarithms."""
    return np.log(jgscm.sample(model, key, count).to_pandas())


def arrows(graph):
    return ", ".join(" ".join(edge) for edge in graph.edges)


def independences(holds):
    sets = [given for size in range(3) for given in itertools.combinations(names, size)]
    questions = [(a, b, given) for a, b in itertools.combinations(names, 2) for given in sets if not {a, b} & {*given}]
    return {question for question in questions if holds(*question)}


# The model's own answers. With one key the cells are the same under each intervention, so any change is an effect.
ordering = reasoning.causal_ordering(cells)
markov = jgscm.DAG([edge for edge in ordering.markov_graph.edges if edge[0] in names], names)
observed = logarithms(cells, 0)
changes = {target: logarithms(cells.do({target: dose}), 0) - observed for target, dose in doses.items()}
effects = {
    target: {name for name in names if name != target and change[name].abs().max() > 1e-4}
    for target, change in changes.items()
}

# What an experimenter has: fresh cells in each experiment. Drugs change a rate, and clamps hold a concentration.
drugs = [
    jgscm.Setting(logarithms(cells.inhibit(reaction, 0.5), key), [target], kind="soft")
    for key, (reaction, target) in enumerate({"inflow": "C", "binding": "S", "outflow": "P"}.items(), 1)
]
clamps = [(logarithms(cells.do({name: dose}), key), [name]) for key, (name, dose) in enumerate(doses.items(), 4)]
learned = {
    "observation": jgscm.discover(observed),
    "drugs": jgscm.discover([(observed, []), *drugs]),
    "clamps": jgscm.discover([(observed, []), *clamps]),
}

print(f"Markov ordering graph, without its exogenous nodes: {arrows(markov)}")
for label, found in learned.items():
    print(f"Learned with {label}: {arrows(found.graph)}")

# The graphs may differ in edges that hidden causes explain, so their independences are the fair comparison.
constants = [name for name, value in cells.exogenous.items() if not isinstance(value, dist.Distribution)]
implied = independences(lambda a, b, given: ordering.independent(a, b, [*given, *constants]))
seen = independences(learned["observation"].graph.d_separated)
print(f"\nThe Markov ordering graph implies {len(implied)} independences. The graph learned from observation has")
print(f"{len(seen & implied)} of them, and {len(seen - implied)} others.")

print(f"\n{'Mean change in log':20}{'true':>8}{'drugs':>8}{'clamps':>8}   predicted by the graph learned with each")
models = [jgscm.fit(learned[label], observed).model for label in ("drugs", "clamps")]
for (target, dose), (at, name) in itertools.product(doses.items(), enumerate(names)):
    if name != target:
        predicted = [model.do({target: np.log(dose)}).mean()[at] - model.mean()[at] for model in models]
        row = "".join(f"{round(float(x), 2) + 0:8.2f}" for x in (changes[target][name].mean(), *predicted))
        print(f"{f'{name} under do({target}={dose:g})':20}{row}")

print()
for target, moved in effects.items():
    if missed := moved - set(markov.descendants(target)):
        print(f"Holding {target} moves {', '.join(sorted(missed))}, which it does not precede in the Markov graph.")
for a, b in itertools.combinations(effects, 2):
    if a in effects[b] and b in effects[a]:
        print(f"{a} and {b} each move the other, so no DAG has the true effects.")
