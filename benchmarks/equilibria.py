"""Times `jgscm.solve` beside libroadrunner's `simulate`, on one core each, and checks that their answers agree.

Usage: python benchmarks/equilibria.py
"""

import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.peer import Peer, differences, perturbed, pin_to_one_core, shortest_time

pin_to_one_core()

import jgscm  # noqa: E402
from tests import enzyme  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402

ENZYME = """
-> S; k0; S + E -> C; k1*S*E - km1*C; C -> E + P; k2*C; P -> ; k3*P
k0 = 0.4; km1 = 0.3; k1 = 1.0; k2 = 1.1; k3 = 0.5; S = 1; E = 1; C = 1; P = 1
"""
CASCADE = SHARED / "biomodels" / "BIOMD0000000009.xml"


def first_result(setup):
    """Seconds from starting Python to the first solution."""
    began = time.perf_counter()
    code = f"import jgscm; {setup}; assert jgscm.solve(model).ok"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])
    return time.perf_counter() - began


def side_by_side(name, model, peer, exogenous, peer_draws, goal):
    count = len(next(iter(exogenous.values())))
    seconds, solution = shortest_time(lambda: jgscm.solve(model, exogenous))
    peer_seconds, expected = min((peer.limits(model, exogenous, peer_draws) for _ in range(3)), key=lambda run: run[0])
    assert solution.ok.all(), solution
    error = np.max(differences(solution, peer, expected))
    assert error < 1e-4, f"{name}: the answers differ by {error:.1e}"
    ours, theirs = count / seconds, peer_draws / peer_seconds
    print(f"{name}: {ours:,.0f}/s against {theirs:,.0f}/s, {ours / theirs:.1f}× (goal {goal}×), within {error:.0e}")


def main():
    generator = np.random.default_rng(0)
    starts = {f"{name}(0)": generator.uniform(0.5, 2, 1_000_000) for name in "SECP"}
    side_by_side("Enzyme ODE", enzyme.ode, Peer.from_antimony(ENZYME, horizon=1e3), starts, 10_000, goal=20)

    seconds, solution = shortest_time(lambda: jgscm.solve(enzyme.gscm, starts))
    np.testing.assert_allclose(solution.values["S"], enzyme.table_2(enzyme.RATES | starts, {})["S"], rtol=1e-6)
    print(f"Enzyme GSCM: {1_000_000 / seconds:,.0f}/s (goal 1,000,000/s)")
    print(f"First result, enzyme ODE: {first_result('from tests.enzyme import ode as model'):.1f} s (goal 5 s)")
    print(f"First result, enzyme GSCM: {first_result('from tests.enzyme import gscm as model'):.1f} s")

    if not CASCADE.exists():
        sys.exit(f"BIOMD0000000009 is left out: {CASCADE} is absent.")
    cascade = jgscm.read_sbml(CASCADE)
    exogenous = perturbed(cascade, 30_000, generator)
    side_by_side("BIOMD0000000009", cascade, Peer(CASCADE.read_text("utf-8"), horizon=1e5), exogenous, 1000, goal=5)
    seconds = first_result(f"model = jgscm.read_sbml({str(CASCADE)!r})")
    print(f"First result, BIOMD0000000009: {seconds:.1f} s (goal 15 s)")


if __name__ == "__main__":
    main()
