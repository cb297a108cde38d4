"""Times and judges the searches over imsets, on one core, with 1,000 Gaussian rows. Times are CPU seconds.

Usage: python benchmarks/imsets.py [program] [alarm] [trees] [walks]
"""

import collections
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads start with NumPy, before the process is pinned

from benchmarks.peer import pin_to_one_core

pin_to_one_core()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import jgscm  # noqa: E402
from jgscm.discovery import GES, PC, Exact, GreedyCIM, ImsetLP, QIGTreeLearn, SkeletalGreedyCIM  # noqa: E402
from jgscm.discovery.simulation import linear_data  # noqa: E402
from jgscm.gaussian import random_dag  # noqa: E402
from tests.discovery.test_imset_searches import polytree  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402


def timed(data, method):
    began = time.process_time()
    found = jgscm.discover(data, method)
    return time.process_time() - began, found


def program(runs=4):
    for degree in (2, 3, 4):
        results, stages = [], collections.Counter()
        for seed in range(10, 10 + runs * (1 + (degree == 2))):
            data = linear_data(random_dag(20, degree, seed), 1_000, seed).data
            (seconds, found), (other, exact) = timed(data, ImsetLP()), timed(data, Exact())
            results.append((seconds, found.optimal and abs(found.score - exact.score) < 1e-6, other))
            stages[found.stage] += 1
        seconds, proven, other = np.transpose(results)
        print(
            f"20 variables of degree {degree}: {proven.sum():.0f} of {len(proven)} proven and equal to Exact, by "
            f"{dict(stages)}; median {np.median(seconds):.1f} s, longest {seconds.max():.1f} s (goal 60 s); "
            f"Exact takes {np.median(other):.1f} s",
            flush=True,
        )


def alarm():
    if not SHARED.is_dir():
        print("The tables are absent from ../shared/data.")
        return
    data = pd.read_csv(SHARED / "tables" / "alarm.csv.gz", dtype="category")[:1_000]
    seconds, found = timed(data, ImsetLP(max_parents=3, time_limit=120))
    print(f"1,000 rows of alarm, at most 3 parents: BIC {found.score:.1f} with gap {found.gap:.1f} in {seconds:.1f} s")


def trees():
    for size in (200, 1_000):
        simulation = linear_data(polytree(size, 0), 2_000, targets=map(str, range(0, size, size // 5)))
        first = timed(simulation.data, QIGTreeLearn())[0]
        (warm, found), (other, linear) = (timed(simulation.data, QIGTreeLearn(solver=s)) for s in ("dynamic", "linear"))
        print(
            f"A tree of {size:,} nodes, 5 experiments, 2,000 rows each: {warm:.2f} s, {first:.2f} s at first; the "
            f"linear program {other:.2f} s, {'the same' if found.graph == linear.graph else 'ANOTHER'} graph; distance "
            f"{jgscm.graph.compare(found.graph, simulation.cpdag).shd} from the truth"
        )


def walks(runs=10):
    simulations = [linear_data(random_dag(30, 3, seed), 1_000, seed) for seed in range(runs)]
    for method in (GES(), GreedyCIM(), PC(), SkeletalGreedyCIM()):
        timed(simulations[0].data, method)
        results = [(*timed(simulation.data, method), simulation.cpdag) for simulation in simulations]
        seconds, distance = np.mean([(s, jgscm.graph.compare(found.graph, true).shd) for s, found, true in results], 0)
        print(f"30 variables of degree 3, {type(method).__name__}: {seconds:.3f} s, mean distance {distance:.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (trees, walks, program, alarm)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
