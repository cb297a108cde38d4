"""Checks that limits satisfy the derived constraints: on random networks under random clamps, and on public models.

Usage: python benchmarks/derived_constraints.py [NETWORKS]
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
DRAWS = 50

worst, limits, disagreements, above = 0.0, 0, 0, 0
count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
for seed in range(count):
    limit, derived, violations = networks.compare(seed, DRAWS)
    ok = np.asarray(limit.ok)
    same = np.isclose(derived.to_pandas(), limit.to_pandas(), 1e-6, 1e-9).all(1)
    wrong = np.where(ok, ~same, np.asarray(derived.ok) & (np.asarray(limit.status) != jgscm.Status.UNDECIDED))
    worst, limits, disagreements = np.max(violations, initial=worst), limits + ok.sum(), disagreements + wrong.sum()
    above += np.sum(~(violations < 1e-6))
    if wrong.any() or not violations.max(initial=0) < 1e-6:
        print(f"network {seed}: {wrong.sum()} disagreements, violation {violations.max(initial=0):.1e}", flush=True)
print(
    f"{count} networks, {limits:,} limits in {count * DRAWS:,} draws: {above} violations above 1e-6, up to {worst:.1e}"
)
print(f"The derived model and the ODE disagree on {disagreements} draws", flush=True)

worst, limits = 0.0, 0
for name, cases in corpus.references().items() if SHARED.is_dir() else ():
    ode = corpus.read(name)
    for case in cases[:2]:
        derived = jgscm.derive(ode).do(case.get("clamp") or {})
        outcome = jgscm.explain(derived).outcome
        if outcome.status == jgscm.Status.SOLVED:
            (violation,) = networks.violations(
                derived, *({n: np.array([x]) for n, x in part.items()} for part in (outcome.values, ode.exogenous))
            )
            worst, limits = np.maximum(worst, violation), limits + 1
            if not violation < 1e-6:
                print(f"{name} under do({', '.join(derived.interventions)}): violation {violation:.1e}", flush=True)
print(f"{limits} limits of public models: largest violation {worst:.1e}")
