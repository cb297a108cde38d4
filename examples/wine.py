"""Learns the best BPEC-DAG of the chemistry of wines, draws it, and compares it with an uncoloured DAG.

Usage: python examples/wine.py [winequality-white.csv]

The file is the UCI Wine Quality data of Cortez et al. (2009), by default in ../shared/data/tables.
"""

import sys
from pathlib import Path

import pandas as pd

import jgscm
from jgscm.discovery import GECS, OrderSearch

default = Path(__file__).resolve().parents[2] / "shared" / "data" / "tables" / "winequality-white.csv"
path = Path(sys.argv[1]) if len(sys.argv) > 1 else default
if not path.is_file():
    sys.exit(f"There is no file {path}.\n\n{__doc__}")
wine = pd.read_csv(path, sep=";").drop(columns="quality")

colored = jgscm.discover(wine, GECS())
plain = jgscm.discover(wine, OrderSearch(penalty=1))
mixed = jgscm.discover(wine, GECS(single_edges=True))
print(colored.model, jgscm.gaussian.identifiability(colored.model), sep="\n")
print(f"\nBIC of the best BPEC-DAG:          {colored.score:.2f}")
print(f"BIC of an uncoloured DAG:          {plain.score:.2f}")
print(f"BIC with blocks of one edge too:   {mixed.score:.2f}")
if plain.score > colored.score:
    print(
        f"An uncoloured DAG scores higher on this data, by {plain.score - colored.score:.0f}. The columns have "
        "different units, so there is little reason\nfor equal weights. The directions in the picture rest on that "
        "assumption and are no evidence of causes."
    )

jgscm.plot.graph(colored.model, f"The best BPEC-DAG: BIC {colored.score:.2f}").savefig("wine.png", dpi=150)
print("Saved wine.png")
