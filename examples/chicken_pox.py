"""Whether a child carries chicken pox is independent of its background if it was not exposed (from a talk by Solus).

A DAG cannot say that, and a CStree can. This states the model, asks it questions, and learns it back from its own
draws. The probabilities are made up.

Usage: python examples/chicken_pox.py
"""

import jgscm
from jgscm.discovery import CStreeSearch

NO_YES = ["no", "yes"]
pox = jgscm.CStree(
    {"income": ["low", "high"], "immune": NO_YES, "exposed": NO_YES, "carrier": NO_YES},
    contexts={
        "immune": [{"income": "low"}, {"income": "high"}],
        "exposed": [{"income": "low"}, {"income": "high"}],
        "carrier": [{"exposed": "no"}, {"exposed": "yes", "immune": "no"}, {"exposed": "yes", "immune": "yes"}],
    },
    probabilities={
        "income": [0.6, 0.4],
        "immune": [[0.6, 0.4], [0.2, 0.8]],
        "exposed": [[0.4, 0.6], [0.7, 0.3]],
        "carrier": [[0.99, 0.01], [0.15, 0.85], [0.9, 0.1]],
    },
)
print(pox, *pox.independences(), sep="\n")
for context in pox.minimal_contexts():
    print(f"In the context {context}: {pox.context_dag(context)}")

carrier = {"carrier": "yes"}
print(f"\nP(carrier)                     {pox.probability(carrier):.4f}")
print(f"P(carrier | exposed)           {pox.probability(carrier, given={'exposed': 'yes'}):.4f}")
print(f"P(carrier | do(exposed))       {pox.do(exposed='yes').probability(carrier):.4f}")
vaccinated = pox.soft_do("immune", "yes", when={"income": "low"})
print(f"  if all on low income are immune: {vaccinated.probability(carrier):.4f}")

found = jgscm.discover(pox.decode(jgscm.sample(pox, 0, 5_000)), CStreeSearch())
print(f"\n{found}\nIt is equivalent to the truth: {found.model.is_equivalent(pox)}")
print(found.edge_probabilities.round(2))

jgscm.plot.staged_tree(pox).savefig("chicken_pox_tree.png", dpi=150)
jgscm.plot.ldag(pox).savefig("chicken_pox_ldag.png", dpi=150)
print("Saved chicken_pox_tree.png and chicken_pox_ldag.png")
