"""Compares perturbed draws, one by one, with a tight integration by libroadrunner far beyond their settling time.

Usage: python benchmarks/agreement.py [--draws N] [NUMBER[:CASE]...]
"""

import argparse
import collections
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax
import numpy as np

import jgscm
from benchmarks.peer import Peer, differences, perturbed
from tests import corpus
from tests.shared_data import SHARED

HORIZONS = (1e7, 1e8)
LATE_HORIZONS = (1e11, 1e12)  # for draws that settle at a million times their initial values


def compare(number, case, draws):
    """Prints how the verdicts line up, and returns the number of draws that are solved with other values."""
    name = f"BIOMD{number:010}"
    clamp = corpus.references()[name][case]["clamp"]
    model = corpus.read(name).do(clamp)
    exogenous = perturbed(model, draws, np.random.default_rng(0))
    solution = jgscm.solve(model, exogenous)
    peer, ends = Peer((SHARED / "biomodels" / f"{name}.xml").read_text("utf-8"), None, rtol=1e-10, clamp=clamp), []
    for peer.horizon in HORIZONS:
        ends.append(peer.limits(model, exogenous, draws)[1])
    slow = np.flatnonzero(solution.ok & (differences(solution, peer, ends[1]) >= 1e-5))
    for end, peer.horizon in zip(ends, LATE_HORIZONS, strict=True):
        if len(slow):
            end[slow] = peer.limits(model, {name: values[slow] for name, values in exogenous.items()}, len(slow))[1]
    early, late = (abs(end).max(axis=1) for end in ends)
    is_still = np.all(abs(ends[1] - ends[0]) <= 1e-6 * abs(ends[1]) + 1e-9 * peer.scale, axis=1)
    agrees = differences(solution, peer, ends[1]) < 1e-5
    seen = np.select(
        [is_still & agrees, is_still, late > 1.5 * early, np.isnan(late)],
        ["settles there", "settles elsewhere", "grows", "fails"],
        "still moves",
    )
    counts = collections.Counter(zip((jgscm.Status(s).name for s in solution.status.tolist()), seen, strict=True))
    print(f"{name}, do({', '.join(clamp)})")
    for (verdict, outcome), count in sorted(counts.items()):
        print(f"{count:6} {verdict}, and the peer {outcome}", flush=True)
    return counts["SOLVED", "settles elsewhere"] + counts["SOLVED", "grows"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["26", "64", "233"])
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    cases = [(*map(int, case.split(":")), 0)[:2] for case in arguments.cases]
    return sum(compare(number, case, arguments.draws) for number, case in cases) > 0


if __name__ == "__main__":
    sys.exit(main())
