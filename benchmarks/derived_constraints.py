"""Checks that limits satisfy the derived constraints: on random networks under random clamps, and on public models.

Usage: python benchmarks/derived_constraints.py [networks] [biomodels]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax
import numpy as np

import jgscm
from tests import corpus
from tests.reasoning import networks
from tests.shared_data import SHARED

jax.config.update("jax_enable_x64", True)
NETWORKS, DRAWS = 200, 50


def random_networks():
    worst, limits, disagreements, above = 0.0, 0, 0, 0
    for seed in range(NETWORKS):
        limit, derived, violations = networks.compare(seed, DRAWS)
        ok = np.asarray(limit.ok)
        same = np.isclose(derived.to_pandas(), limit.to_pandas(), 1e-6, 1e-9).all(1)
        wrong = np.where(ok, ~same, np.asarray(derived.ok) & (np.asarray(limit.status) != jgscm.Status.UNDECIDED))
        worst, limits, disagreements = np.max(violations, initial=worst), limits + ok.sum(), disagreements + wrong.sum()
        above += np.sum(~(violations < 1e-6))
        if wrong.any() or not violations.max(initial=0) < 1e-6:
            print(f"network {seed}: {wrong.sum()} disagreements, violation {violations.max(initial=0):.1e}", flush=True)
    print(f"{NETWORKS} networks, {limits:,} limits: {above} violations above 1e-6, up to {worst:.1e}")
    print(f"The derived model and the ODE disagree on {disagreements} of {NETWORKS * DRAWS:,} draws", flush=True)


def biomodels():
    """Each model without intervention and under its first recorded clamp, where the reference converged."""
    found, models = [], corpus.references() if SHARED.is_dir() else {}
    for name, cases in models.items():
        ode = corpus.read(name)
        for clamp in (case.get("clamp") or {} for case in cases[:2] if case["outcome"] == "converged"):
            if (limit := jgscm.solve(ode.do(clamp))).ok:
                draw = ({name: np.array([x]) for name, x in part.items()} for part in (limit.values, ode.exogenous))
                found += networks.violations(jgscm.derive(ode).do(clamp), *draw).tolist()
                if not found[-1] < 1e-6:
                    print(f"{name} under do({', '.join(clamp)}): violation {found[-1]:.1e}", flush=True)
    print(f"{len(found)} limits of {len(models)} public models: largest violation {np.max(found, initial=0):.1e}")


for part in sys.argv[1:] or ["networks", "biomodels"]:
    {"networks": random_networks, "biomodels": biomodels}[part]()
