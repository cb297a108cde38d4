"""Discovery beside its peers, in CPU seconds on one core. Each part prints a table of docs/benchmarks.md.

python benchmarks/discovery.py default --python PYTHON_WITH_FLOPSEARCH
python benchmarks/discovery.py peers --python PYTHON_WITH_CAUSAL_LEARN_AND_GIES --lingam PYTHON_WITH_LINGAM
python benchmarks/discovery.py sizes cold real
"""

# ruff: noqa: E402 (threads are limited before NumPy starts them)
import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1"))
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
import pandas as pd
from discovery_cases import NETWORKS, RANDOM, run_peer, sachs, simulate

import jgscm
from jgscm import discovery
from jgscm.data import read_benchpress
from jgscm.graph import compare
from jgscm.graph.dag import any_member

METHODS = ("OrderSearch", "BOSS", "GRaSP", "GES", "GIES", "Exact", "PC", "GreedySP", "IGSP", "FCI", "IFCI", "LiNGAM")


def timed(data, method=None):
    began = time.process_time()
    found = jgscm.discover(data, method)
    return time.process_time() - began, found.graph


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def default(options):
    header("Case", "Seeds", "Seconds", "flopsearch", "Ratio", "BIC gain", "Seeds with lower BIC", "SHD", "flopsearch")
    timed(simulate("10/4/100", 0, None)[0])
    for case in options.cases or NETWORKS + RANDOM:
        results = []
        for seed in range(options.seeds):
            data, truth = simulate(case, seed, options.data)
            score = discovery.GaussianBIC(2).bind(data)
            for seconds, graph in (timed(data), run_peer(options.python, "flop", data)):
                bic = score.total([np.flatnonzero(column).tolist() for column in any_member(graph).arrows.T])
                results.append((seconds, bic, compare(graph, truth.cpdag).shd))
        ours, theirs = np.array(results[::2]), np.array(results[1::2])
        (seconds, bic, shd), (peer_seconds, peer_bic, peer_shd) = ours.mean(0), theirs.mean(0)
        times = f"{seconds:.3f}", f"{peer_seconds:.3f}", f"{peer_seconds / seconds:.1f}×"
        lower = (ours[:, 1] < theirs[:, 1] - 1e-4).sum()
        row(case, options.seeds, *times, f"{round(bic - peer_bic, 2) + 0:+.2f}", lower, f"{shd:.1f}", f"{peer_shd:.1f}")


def peers(options):
    header("Method", "Seconds", "Peer", "Ratio", "SHD", "Peer's", "Pairs whose adjacency differs", "Whose edge differs")
    experiments = {"targets": [[f"x{i}"] for i in range(5)]}
    for name in options.cases or ("PC", "GES", "BOSS", "GRaSP", "GIES", "LiNGAM"):
        special = {"GIES": experiments, "LiNGAM": {"noise": "uniform"}}.get(name, {})
        data, truth = simulate("50/4/1000", 0, None, **special)
        truth = truth.dag if name == "LiNGAM" else truth.cpdag
        seconds, graph = min((timed(data, getattr(discovery, name)()) for _ in range(3)), key=lambda run: run[0])
        peer_seconds, other = run_peer(options.lingam if name == "LiNGAM" else options.python, name, data)
        distances = compare(graph, truth), compare(other, truth), compare(graph.skeleton(), other.skeleton())
        times = f"{seconds:.4f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.0f}×"
        row(name, *times, *(distance.shd for distance in (*distances, compare(graph, other))))


def sizes(options):
    header("Case", "Method", "Seconds", "SHD", "True edges")
    cases = [("1000/4/10000", "OrderSearch"), ("1000/4/10000", "BOSS"), ("1000/4/10000", "GRaSP")]
    cases += [("200/4/10000", "GES"), ("200/4/10000", "PC"), ("50/4/1000", "GreedySP"), ("50/4/1000", "FCI")]
    for case, name in [*cases, ("20/4/1000", "Exact"), ("24/4/1000", "Exact")]:
        timed(simulate("10/4/100", 0, None)[0], method := getattr(discovery, name)())
        data, truth = simulate(case, 0, None)
        seconds, graph = timed(data, method)
        distance = compare(jgscm.Graph.from_numpy(graph.to_numpy(), graph.nodes), truth.cpdag).shd
        row(case, name, f"{seconds:.2f}", distance, len(truth.dag.edges))


def cold(options):
    header("Method", "Seconds for a fresh process, 10 columns")
    script = (
        "import jgscm, numpy as np; rows = np.random.default_rng(0).uniform(size=(1000, 10)).cumsum(1); "
        "jgscm.discover(rows, jgscm.discovery.{}())"
    )
    for name in METHODS:
        for _ in range(2):  # the first use compiles
            before = os.times()
            subprocess.run([sys.executable, "-c", script.format(name)], check=True)
        after = os.times()
        row(name, f"{after.children_user + after.children_system - before.children_user - before.children_system:.1f}")


def real(options):
    header("Sachs", "Method", "Edges", "Precision", "Recall", "Arrow precision", "Arrow recall")
    pooled, settings, consensus = sachs(options.data)
    baseline = pd.concat([pd.DataFrame({n: s.table[n] for n in pooled}) for s in settings if not s.targets])
    runs = [
        ("no intervention, 1,755 rows", baseline, ("OrderSearch", "PC")),
        ("all rows as one table", pooled, ("OrderSearch", "PC")),
        ("soft interventions", settings, ("OrderSearch", "Exact", "GIES", "IGSP", "IFCI")),
        ("hard interventions", [jgscm.Setting(s.table, s.targets) for s in settings], ("OrderSearch",)),
    ]
    for label, data, names in runs:
        for name in names:
            graph = jgscm.discover(data, getattr(discovery, name)()).graph
            result = compare(graph, consensus)
            shares = result.precision, result.recall, result.arrow_precision, result.arrow_recall
            row(label, name, len(graph.edges), *(f"{share:.2f}" for share in shares))
    print("\nShifts outside the targets:", jgscm.discover(settings).shifts)
    header("Data", "Method", "Seconds", "Result")
    data = read_benchpress(options.data / "tables" / "gmInt.csv")
    truth = jgscm.DAG.from_numpy(pd.read_csv(options.data / "tables" / "gmInt_weights.csv"))
    truth = truth.cpdag([setting.targets for setting in data])
    for name in ("OrderSearch", "BOSS", "GRaSP", "Exact", "GIES", "IGSP"):
        seconds, graph = [timed(data, getattr(discovery, name)()) for _ in range(2)][1]
        row("gmInt", name, f"{seconds:.3f}", f"SHD {compare(graph, truth).shd}")
    alarm = pd.read_csv(options.data / "tables" / "alarm.csv.gz")
    for name in ("OrderSearch", "GES", "PC"):
        timed(alarm.iloc[:, :4], method := getattr(discovery, name)())
        seconds, graph = timed(alarm, method)
        row("alarm", name, f"{seconds:.2f}", f"{len(graph.edges)} edges")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, peers, sizes, cold, real)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--python", default=sys.executable, help="has flopsearch, causal-learn and gies")
    parser.add_argument("--lingam", default=sys.executable, help="a Python that has lingam")
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cases", nargs="+", help="nodes/degree/rows or network/rows; for `peers`, methods")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)
