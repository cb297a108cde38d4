"""Times and judges the fits and searches of coloured DAGs, on one core. Times are CPU seconds.

Usage: python benchmarks/colored_dags.py [fits] [wine] [recovery] [large] [cold]
"""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.peer import pin_to_one_core

pin_to_one_core()

import numpy as np  # noqa: E402

import jgscm  # noqa: E402
from jgscm.discovery import GECS  # noqa: E402
from jgscm.gaussian import bootstrap, random_bpec, random_dag  # noqa: E402
from tests.gaussian.reference import read_wine, simulated  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402


def timed(run, *arguments):
    began = time.process_time()
    result = run(*arguments)
    return time.process_time() - began, result


def cold_and_warm(run, *arguments):
    first, result = timed(run, *arguments)
    return first, min(timed(run, *arguments)[0] for _ in range(3)), result


def numpy_fitters(model):
    """To a BPEC-DAG's weights and variances from rows, and from a covariance, with the bookkeeping done beforehand."""
    regressions = []
    for node, name in enumerate(model.variables):
        blocks = [[cause for cause, _ in edges] for edges in model.edge_classes if edges[0][1] == name]
        regressions.append((node, np.array([np.isin(model.variables, block) for block in blocks], float)))

    def from_rows(table):
        centered = table - table.mean(0)
        return [np.linalg.lstsq(centered @ sums.T, centered[:, node]) for node, sums in regressions if len(sums)]

    def from_covariance(covariance):
        weights, variances = [], covariance.diagonal().copy()
        for node, sums in regressions:
            if len(sums):
                products = sums @ covariance
                weights.append(np.linalg.solve(products @ sums.T, products[:, node]))
                variances[node] -= weights[-1] @ products[:, node]
        return weights, variances

    return from_rows, from_covariance


def fits(count=10_000, rows=1_000):
    model = random_bpec(20, 4)
    data, (from_rows, fit_one), generator = simulated(model, rows), numpy_fitters(model), np.random.default_rng(0)
    table = data.to_numpy()

    def numpy_bootstrap(fit):
        return [fit(table[generator.integers(rows, size=rows)]) for _ in range(count)]

    first, ours, _ = cold_and_warm(lambda: jgscm.fit(model, bootstrap(data, 0, count)))
    print(f"{count:,} bootstrap fits, resampling included: {ours:.3f} s, {first:.2f} s cold")
    for label, fit in {"lstsq": from_rows, "covariances": lambda x: fit_one(np.cov(x.T, bias=True))}.items():
        theirs, _ = timed(numpy_bootstrap, fit)
        print(f"  a NumPy loop over {label}: {theirs:.2f} s, {theirs / ours:.1f}× (goal 20×)")
    moments = bootstrap(data, 0, count)
    _, ours, found = cold_and_warm(jgscm.fit, model, moments)
    theirs, expected = timed(lambda: [fit_one(covariance) for covariance in moments.covariances[:, 0]])
    np.testing.assert_allclose(np.transpose(list(found.model.variances.values())), [v for _, v in expected], 1e-9)
    print(f"  the fits alone, from the same covariances: {ours:.3f} s against {theirs:.2f} s, {theirs / ours:.1f}×")

    model = random_dag(1_000, 4)
    first, warm, _ = cold_and_warm(jgscm.fit, model, simulated(model, 5_000))
    print(f"1,000 nodes, {len(model.graph.edges):,} edges, 5,000 rows: {warm:.2f} s (goal 1 s), {first:.2f} s cold")


def wine():
    if not SHARED.is_dir():
        print("The wine data is absent from ../shared/data.")
        return
    for color in ("white", "red"):
        data = read_wine(color)
        first, warm, found = cold_and_warm(jgscm.discover, data, GECS())
        print(f"{color} wine: BIC {found.score:.2f} in {warm:.3f} s (goal 1 s), {first:.2f} s cold")
        for options in ({"strategy": "order"}, {"strategy": "greedy"}, {"single_edges": True}):
            print(f"  {options}: {jgscm.discover(data, GECS(**options)).score:.2f}")


def recovery(runs=20):
    methods = {"default": GECS(), "edge_penalty=1": GECS(edge_penalty=1), "greedy": GECS(strategy="greedy")}
    for probability in (0.3, 0.5, 0.8):
        for blocks in (1, 2):
            models = [random_bpec(10, 9 * probability, seed, blocks) for seed in range(runs)]
            cases = [(model.graph, simulated(model, 1_000, seed)) for seed, model in enumerate(models)]
            hits = {
                label: sum(jgscm.discover(data, method).graph == truth for truth, data in cases)
                for label, method in methods.items()
            }
            print(f"10 nodes, edge probability {probability}, {blocks} colours a node: true of {runs} (goal 16) {hits}")


def large():
    jgscm.discover(simulated(random_bpec(4, 2), 100), GECS(strategy="order"))
    for size, runs, goal in ((30, 10, 10), (100, 1, 120)):
        for edge_penalty in (0, 1):
            results = []
            for seed in range(runs):
                model = random_bpec(size, 4, seed)
                data = simulated(model, 1_000, seed)
                seconds, found = timed(jgscm.discover, data, GECS(edge_penalty=edge_penalty))
                reached = jgscm.fit(found.model, data).bic >= jgscm.fit(model, data).bic - 1e-6
                results.append((seconds, reached, jgscm.graph.compare(found.graph, model.graph).shd))
            seconds, reached, distances = np.transpose(results)
            print(
                f"{size} nodes, edge_penalty={edge_penalty}: the truth's BIC or more in {reached.sum():.0f} of {runs}, "
                f"mean distance {distances.mean():.1f}, at most {seconds.max():.1f} s (goal {goal} s)"
            )


def cold():
    code = "import jgscm, numpy; jgscm.discover(numpy.random.rand(1000, 10), jgscm.discovery.GECS())"
    for _ in range(2):  # the first may fill numba's cache
        began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", code], check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    print(f"A fresh process, to GECS's result on 10 columns: {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, wine, recovery, large, cold)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    warnings.filterwarnings("ignore", "The result does not fit")
    for name in sys.argv[1:] or parts:
        parts[name]()
