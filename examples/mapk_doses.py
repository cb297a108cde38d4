"""The dose of stimulus that brings a MAPK cascade's output to a goal, on average over cells that all differ.

The cascade has the structure and the constants of Huang and Ferrell (PNAS 1996). It is so steep that the dose for the
typical cell misses the mean of the population.

Usage: python examples/mapk_doses.py [CELLS]
"""

import sys

import jgscm

# Each step: the substrate, the enzyme that acts on it, and the product.
STEPS = [
    ("KKK", "E1", "P_KKK"), ("P_KKK", "E2", "KKK"),
    ("KK", "P_KKK", "P_KK"), ("P_KK", "KKPase", "KK"), ("P_KK", "P_KKK", "PP_KK"), ("PP_KK", "KKPase", "P_KK"),
    ("K", "PP_KK", "P_K"), ("P_K", "KPase", "K"), ("P_K", "PP_KK", "PP_K"), ("PP_K", "KPase", "P_K"),
]  # fmt: skip
AMOUNTS = {"KKK": 0.003, "KK": 1.2, "K": 1.2, "E1": 3e-5, "E2": 3e-4, "KKPase": 3e-4, "KPase": 0.12}  # µM

lines = [f"{name} = {AMOUNTS.get(name, 0)}" for name in dict.fromkeys(name for step in STEPS for name in step)]
for i, (substrate, enzyme, product) in enumerate(STEPS):
    lines += [
        f"{substrate} + {enzyme} -> C{i}; a{i} * {substrate} * {enzyme} - d{i} * C{i}",
        f"C{i} -> {product} + {enzyme}; k{i} * C{i}",
        f"C{i} = 0; a{i} = 1000; d{i} = 150; k{i} = 150",
    ]
cascade = jgscm.read_antimony("\n".join(lines))

count, goal = int(sys.argv[1]) if len(sys.argv) > 1 else 2000, {"PP_K": 0.2}
typical = jgscm.design(cascade, ["E1"], goal)
print(f"For the typical cell\n{typical}\n", flush=True)

cells = jgscm.vary(cascade, 0.3)
population = jgscm.design(cells, ["E1"], goal, key=0, n=count)
print(f"For {count:,} cells\n{population}\n")

for label, found in {"the typical cell's": typical, "the population's": population}.items():
    active = jgscm.sample(cells.do(found.doses), 1, count).values["PP_K"]
    print(f"On fresh cells, {label} dose gives a mean of {active.mean():.3f} and a spread of {active.std():.3f}.")
