"""Times `jgscm.solve` beside libroadrunner on each converging case of the BioModels corpus, one core each.

Rates and initial amounts are multiplied by exp(0.2 N(0, 1)). The peer gets the shortest horizon, a power of ten, at
which it has settled. Usage: python benchmarks/corpus.py [--free] [--seconds S] [NUMBER...]
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.peer import Peer, differences, perturbed, pin_to_one_core, shortest_time

pin_to_one_core()

import jax  # noqa: E402

import jgscm  # noqa: E402
from tests import corpus  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402

MOST_DRAWS = 100_000


def settle_horizon(peer, model, exogenous, solution):
    """Sets the horizon beyond which no more of a few draws agree with the solution."""
    agreeing, possible = {}, int(solution.ok[:16].sum())
    for peer.horizon in 10.0 ** np.arange(13):
        agreeing[peer.horizon] = np.sum(differences(solution, peer, peer.limits(model, exogenous, 16)[1]) < 1e-4)
        if agreeing[peer.horizon] == possible:
            break
    peer.horizon = max(agreeing, key=agreeing.get)


def compare(name, clamp, seconds):
    """Prints one line, and returns the ratios of speed for one draw, for 1,000 and for the large batch."""
    model = corpus.read(name).do(clamp)
    exogenous = perturbed(model, MOST_DRAWS, np.random.default_rng(0))

    def solve(count, repeats):
        batch = {name: values[:count] for name, values in exogenous.items()}
        taken, solution = shortest_time(lambda: jgscm.solve(model, batch), repeats)
        return count / taken, solution

    one, (thousand, solution) = solve(1, 4)[0], solve(1000, 1)
    count = int(min(MOST_DRAWS, seconds * thousand))
    many = solve(count, 1)[0] if count > 1000 else thousand
    peer = Peer((SHARED / "biomodels" / f"{name}.xml").read_text("utf-8"), None, clamp=clamp)
    settle_horizon(peer, model, exogenous, solution)
    draws = int(np.clip(seconds * 16 / peer.limits(model, exogenous, 16)[0], 16, 1000))
    taken, expected = peer.limits(model, exogenous, draws)
    compared = np.asarray(solution.ok[:draws]) & np.isfinite(expected).all(axis=1)
    agree = np.sum(differences(solution, peer, expected)[compared] < 1e-3)
    ratios = np.array([one, thousand, many]) / (draws / taken)
    verdicts = " ".join(f"{n} {status.name}" for status, n in solution.counts().items() if status)
    print(
        f"{int(name[5:]):5} {len(clamp):6} {len(model.states):6} {draws / taken:8,.0f} {many:9,.0f}",
        *(f"{ratio:6.1f}" for ratio in ratios),
        f"{peer.horizon:7.0e} {agree:4}/{compared.sum():<4} {verdicts}",
        flush=True,
    )
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int)
    parser.add_argument("--free", action="store_true", help="leave out the clamped cases")
    parser.add_argument("--seconds", type=float, default=1.0, help="the time that a large batch may take")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print("model clamps states   peer/s   jgscm/s     ×1  ×1000  ×many horizon   agree   other verdicts of 1,000")
    ratios = [
        compare(name, case["clamp"], arguments.seconds)
        for name, cases in corpus.references().items()
        for case in cases[: 1 if arguments.free else None]
        if case["outcome"] == "converged" and int(name[5:]) in (arguments.numbers or [int(name[5:])])
    ]
    means = ", ".join(f"{mean:.1f}×" for mean in np.exp(np.mean(np.log(ratios), axis=0)))
    print(f"Geometric means: {means} (goal 20× for many); least for many: {np.min(ratios, axis=0)[2]:.1f}× (goal 3×)")


if __name__ == "__main__":
    main()
