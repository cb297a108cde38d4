"""Times and judges CStreeSearch, on one core. Times are CPU seconds.

The part `peer` needs an interpreter that has the authors' package:

    python -m venv /tmp/peer && /tmp/peer/bin/pip install cstrees==1.3.1
    python benchmarks/cstree_search.py peer --python /tmp/peer/bin/python
"""

import argparse
import json
import os
import resource
import subprocess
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
from jgscm.cstree import PosteriorMean, categories_of, random_cstree  # noqa: E402
from jgscm.discovery import CStreeSearch  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402

ROWS = 1_000


def searched(data, **options):
    began = time.process_time()
    found = jgscm.discover(data, CStreeSearch(**options))
    return time.process_time() - began, found.model


def fitted(tree, data):
    return jgscm.fit(tree, data, method=PosteriorMean()).model


def drawn(truth, seed):
    """Rows with their columns shuffled."""
    return jgscm.sample(truth, seed, ROWS).to_pandas().sample(frac=1, axis=1, random_state=seed)


def judge(truth, seed):
    """To a model's KL divergence from the truth, by 50,000 fresh rows, and its share of the true adjacencies."""
    fresh = jgscm.sample(truth, 10_000 + seed, 50_000).to_pandas()
    best = truth.log_prob(fresh).mean()
    return lambda model: (best - model.log_prob(fresh).mean(), jgscm.graph.compare(model.graph, truth.graph).recall)


def peer(options):
    if not options.python:
        print("The part `peer` is skipped: it needs --python.")
        return
    command = [options.python, str(Path(__file__).with_name("cstrees_peer.py"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def ask(*request):
            if request:
                print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"{' '.join(command)} failed. Run it to see why."))

        searched(drawn(random_cstree(3), 0))  # loads the compiled chain, which the part `cold` accounts for
        print(f"cstrees takes {ask()['seconds']:.1f} s to import, which is not counted.")
        for size in options.sizes:
            results, first = [], None
            for seed in range(options.seeds):
                truth = jgscm.CStree(**ask("draw", seed, [size])["tree"])
                data, judged = drawn(truth, seed), judge(truth, seed)
                first = first or searched(data)[0]
                answer = ask("learn", seed, [list(data), data.to_numpy().tolist()])
                # Its own estimates need not add up to 1, so its structure gets our posterior means, at no charge.
                runs = (answer["seconds"], fitted(jgscm.CStree(**answer["tree"]), data)), searched(data)
                runs += (searched(data, steps=5_000, stage_penalty=0),)
                runs += ((0, fitted(truth, data)),)
                results.append([(seconds, *judged(model)) for seconds, model in runs])
            means = np.mean(results, 0)
            print(f"{size} variables, means of {options.seeds} trees; our first call of this shape takes {first:.2f} s")
            labels = "cstrees", "CStreeSearch()", "steps=5000, stage_penalty=0", "the true structure"
            for label, (seconds, divergence, recall) in zip(labels, means, strict=True):
                print(f"  {label:28} {seconds:6.2f} s   KL {divergence:.3f}   {recall:.0%} of the true edges")
            speed, share = means[0, 0] / means[1, 0], means[1, 1] / means[0, 1]
            print(f"  {speed:.1f}× as fast (goal 5×), with {share:.2f} of its KL (goal 0.5)", flush=True)


def large(options):
    truth = random_cstree(500)
    data = drawn(truth, 0)
    seconds, model = searched(data)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    judged = judge(truth, 0)
    (divergence, recall), floor = judged(model), judged(fitted(truth, data))[0]
    print(f"500 variables: {seconds:.0f} s (goal 300 s), {memory:.1f} GB at most (goal 4 GB)")
    print(f"  KL {divergence:.2f}, against {floor:.2f} for the true structure; {recall:.0%} of the true edges")


def tables(options):
    if not SHARED.is_dir():
        print("The tables are absent from ../shared/data.")
        return
    for name in ("coronary.csv", "alarm.csv.gz"):
        table = pd.read_csv(SHARED / "tables" / name, dtype="category").sample(frac=1, random_state=0)
        held, train = table[: len(table) // 5], table[len(table) // 5 :]
        seconds, tree = searched(train)
        dag = jgscm.graph.dag.any_member(jgscm.discover(train).graph)
        plain = fitted(jgscm.CStree.from_dag(dag, categories_of(train)), train)
        print(f"{name}: {len(train):,} rows to learn from in {seconds:.1f} s, {len(held):,} held out")
        for label, model in (
            ("CStree", tree),
            ("stage_penalty=0", searched(train, stage_penalty=0)[1]),
            ("plain DAG", plain),
        ):
            mean = model.log_prob(held).mean()
            print(f"  {label:15} {mean:.4f} for each row, {model.dimension} parameters, {len(model.graph.edges)} edges")
        gaps = tree.log_prob(held) - plain.log_prob(held)
        print(f"  CStree less DAG {gaps.mean():+.4f} ± {gaps.std() / len(gaps) ** 0.5:.4f}")


def cold(options):
    code = (
        "import jgscm, numpy; jgscm.discover(numpy.random.randint(2, size=(1000, 20)), jgscm.discovery.CStreeSearch())"
    )
    for _ in range(2):  # the first may fill numba's cache
        began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", code], check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    print(f"A fresh process, to the result on 20 columns: {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, peer, tables, cold)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; the default is all")
    parser.add_argument("--python", help="the interpreter that has cstrees")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 50, 100])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for name in options.parts or parts:
        parts[name](options)
