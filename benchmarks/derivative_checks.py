"""Compares derivatives with the closed forms of Table 2 under all 16 targets, and with differences on public models.

Usage: python benchmarks/derivative_checks.py [enzyme | NUMBER...]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax

from tests import corpus, enzyme, slopes

MODELS = [2, 9, 17, 23, 26, 27, 28, 38, 41, 70]

jax.config.update("jax_enable_x64", True)
chosen, errors = sys.argv[1:] or ["enzyme", *MODELS], []
for case in chosen:
    if case == "enzyme":
        for form, model in {"ODE": enzyme.ode, "GSCM": enzyme.gscm}.items():
            found = [max(slopes.table_2_error(model, target, seed) for seed in range(5)) for target in enzyme.TARGETS]
            print(f"enzyme {form}, {len(found)} targets: largest error {max(found):.1e}", flush=True)
            errors += [error < 1e-6 for error in found]
    else:
        name = f"BIOMD{int(case):010}"
        error = slopes.difference_error(corpus.read(name))
        print(f"{name}: largest relative error {error:.1e}", flush=True)
        errors.append(error < 1e-4)
sys.exit(not all(errors))
