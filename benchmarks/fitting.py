"""Times `fit`, cold and warm, and counts how often its 95% intervals cover the truth. Times are CPU seconds.

Usage: python benchmarks/fitting.py [petab] [coverage] [cells] [sizes]
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import numpyro.distributions as dist

import jgscm
from tests import enzyme
from tests.enzyme_data import DESIGN, TRUTH, measurements, misled
from tests.shared_data import SHARED

FREE = ["km1", "k1", "k2", "k3"]


def timed(function, *arguments, **named):
    began = time.process_time()
    result = function(*arguments, progress=False, **named)
    return time.process_time() - began, result


def petab():
    problem = jgscm.read_petab(SHARED / "petab" / "Blasi_CellSystems2016" / "Blasi_CellSystems2016.yaml")
    _, first = timed(problem.fit, from_nominal=False)
    print(f"Blasi 2016: {-first.log_likelihood:.6f}, {time.process_time():.1f} s after Python started")
    print(f"  at the nominal values: {problem.negative_log_likelihood():.7f}")
    seconds, fits = zip(*(timed(problem.fit, from_nominal=False, key=key) for key in range(1, 9)), strict=True)
    reached = sum(abs(found.log_likelihood - 1090.56182) < 1e-4 for found in fits)
    print(f"  {reached} of 8 other keys reach it, in {', '.join(f'{x:.1f}' for x in sorted(seconds))} s", flush=True)


def cover(title, truth, fit_one, repeats=200):
    seconds, fits = zip(*(fit_one(np.random.default_rng(seed)) for seed in range(repeats)), strict=True)
    intervals = [found.intervals() for found in fits]
    shares = {name: np.mean([x[name][0] <= value <= x[name][1] for x in intervals]) for name, value in truth.items()}
    print(f"{title}: first fit {seconds[0]:.1f} s, then {np.median(seconds):.2f} s")
    print(f"  {sum(found.converged for found in fits)} of {repeats} converged; the intervals cover", end=" ")
    print(", ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True)


def coverage():
    def fit_one(generator):
        return timed(jgscm.fit, misled(generator, FREE), [measurements(generator, d) for d in DESIGN], FREE)

    cover("Enzyme, 4 settings of 25 rows", {name: TRUTH[name] for name in FREE}, fit_one)


def cells():
    def fit_one(generator):
        data = []
        for doses in DESIGN[1:3]:
            unseen = TRUTH | {"E(0)": np.exp(0.2 + 0.3 * generator.normal(size=40))}
            data.append(measurements(generator, doses, 40, exogenous=unseen))
        model = misled(generator, ["k1", "k3"]).with_exogenous({"E(0)": dist.LogNormal(0.0, 0.5)})
        return timed(jgscm.fit, model, data, ["k1", "k3", "E(0)"], starts=1)

    cover("Enzyme, 80 cells with an unseen E(0)", {"k1": 1.0, "k3": 0.5, "E(0).loc": 0.2, "E(0).scale": 0.3}, fit_one)


def sizes():
    generator = np.random.default_rng(0)
    model, doses = misled(generator, ["k1", "k3"]), generator.uniform(0.2, 3, 100_000)
    cases = {
        "1,000,000 rows at 4 doses": [measurements(generator, {"S": dose}, 250_000) for dose in doses[:4]],
        "100,000 rows, each at its own dose": [
            (measurements(generator, {"S": doses}, len(doses))[0].assign(S=doses), ["S"])
        ],
    }
    timed(jgscm.fit, model, [measurements(generator, {"S": 1.0})], ["k1", "k3"])
    for title, data in cases.items():
        print(f"Enzyme, {title}: {timed(jgscm.fit, model, data, ['k1', 'k3'])[0]:.1f} s", flush=True)
    starts = enzyme.random_exogenous(0, 2000)
    unseen = TRUTH | {name: starts[name] for name in ("E(0)", "C(0)")}
    table = measurements(generator, {"S": 1.0}, 2000, exogenous=unseen)
    uniform = model.with_exogenous({f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"})
    seconds, _ = timed(jgscm.fit, uniform, [table], ["k1", "k3"])
    print(f"Enzyme, 2,000 cells with unseen initial states under do(S), cold: {seconds:.1f} s")


for part in sys.argv[1:] or ["petab", "coverage", "cells", "sizes"]:
    {"petab": petab, "coverage": coverage, "cells": cells, "sizes": sizes}[part]()
