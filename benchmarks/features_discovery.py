"""Times tables, graphs and discovery at two sizes: ./run python benchmarks/features_discovery.py [WORD...]

The graphs grow by preferential attachment, so they have hubs, unlike those that the searches were tuned on.
"""

import functools
import itertools
import subprocess
import tempfile
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from sweep import Feature, report

import jgscm
from jgscm import CPDAG, DAG, Graph, discovery
from jgscm.data import read_benchpress, write_benchpress
from jgscm.gaussian import random_dag
from jgscm.graph import Imset, compare

FOLDER = tempfile.TemporaryDirectory()
ROWS, COLUMNS = 2_000, 15


@functools.cache
def hubs(nodes, parents=2):
    edges = nx.barabasi_albert_graph(nodes, parents, seed=7).edges
    return DAG([(f"x{min(edge)}", f"x{max(edge)}") for edge in edges])


def band(nodes, width=3):
    """A chordal graph: its class has no directed edge."""
    return DAG([(f"x{a}", f"x{b}") for b in range(nodes) for a in range(max(0, b - width), b)])


@functools.cache
def numbers(rows=ROWS, columns=COLUMNS, settings=0, kind="hard"):
    dag, generator = hubs(columns), np.random.default_rng(7)
    weights = {edge: generator.choice([-1, 1]) * generator.uniform(0.3, 0.8) for edge in sorted(dag.directed_edges)}
    targets = list(itertools.islice(itertools.cycle(dag.nodes), settings))
    model = jgscm.ColoredDAG(dag, weights=weights)
    return discovery.linear_data(model, rows, noise="laplace", targets=targets, kind=kind).data


@functools.cache
def categories(rows=ROWS, columns=COLUMNS, levels=3):
    return discovery.categorical_data(hubs(columns), rows, levels=levels).data


def saved(frame, suffix):
    path = Path(FOLDER.name, "x".join(map(str, frame.shape)) + suffix)
    {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(suffix, frame.to_csv)(path, index=False)
    return path


def noise(rows, columns=COLUMNS):
    return pd.DataFrame(np.random.default_rng(7).normal(size=(rows, columns)).round(5)).add_prefix("x")


def labelled(settings):
    frame = noise(20 * settings)
    return saved(frame.assign(arm=[f"arm{row % settings}" for row in range(len(frame))]), ".csv")


def feature(name, usual, unit, prepare, call):
    return Feature(name, lambda size: functools.partial(call, prepare(size)), usual, unit)


def method(name, usual, unit, prepare, note="", **options):
    search = functools.partial(jgscm.discover, method=getattr(discovery, name)(**options))
    return feature(f"`{name}`{note}", usual, unit, prepare, search)


def command(path):
    subprocess.run(["jgscm", "discover", path, "-o", path.with_suffix(".json")], check=True, capture_output=True)


def fresh(graph):
    return type(graph).from_marks(graph.marks, graph.nodes)


def through_csv(graph):
    graph.to_csv(path := Path(FOLDER.name, "graph.csv"))
    return Graph.from_csv(path)


def through_benchpress(data):
    write_benchpress(data, path := Path(FOLDER.name, "benchpress.csv"))
    return read_benchpress(path)


def by_condition(path):
    return jgscm.read_table(path, condition="arm", targets=dict.fromkeys(pd.read_csv(path).arm, ("x0",)))


def wide(columns):
    return numbers(columns=columns)


def wide_categories(columns):
    return categories(columns=columns)


def many_settings(settings):
    return numbers(200, settings=settings, kind="soft")


def many_levels(levels):
    return categories(levels=levels, columns=8)


GENERAL = "OrderSearch BOSS GRaSP GES GIES GreedyCIM SkeletalGreedyCIM QIGTreeLearn PC FCI GreedySP"

TABLES = [
    feature("`read_table`, CSV", 10_000, "rows", lambda n: saved(noise(n), ".csv"), jgscm.read_table),
    feature("`read_table`, CSV", 200, "columns", lambda n: saved(noise(50, n), ".csv"), jgscm.read_table),
    feature("`read_table`, Parquet", 200, "columns", lambda n: saved(noise(50, n), ".parquet"), jgscm.read_table),
    feature("`read_table`, xlsx", 500, "rows", lambda n: saved(noise(n), ".xlsx"), jgscm.read_table),
    feature("`read_table`, a condition", 50, "settings", labelled, by_condition),
    feature("Benchpress CSV, out and in", 3_000, "rows", noise, through_benchpress),
]
GRAPHS = [
    feature("`DAG`", 300, "nodes", lambda n: hubs(n).edges, DAG),
    feature("`cpdag`", 300, "nodes", hubs, DAG.cpdag),
    feature("`cpdag`, complete", 30, "nodes", lambda n: band(n, n), DAG.cpdag),
    feature("`is_equivalent`", 300, "nodes", hubs, lambda dag: dag.is_equivalent(dag, dag.nodes[:5])),
    feature(
        "`d_separated`", 300, "nodes", hubs, lambda dag: dag.d_separated(dag.nodes[5], dag.nodes[9], dag.nodes[20:40])
    ),
    feature("`count`, chordal", 20, "nodes", lambda n: band(n).cpdag(), CPDAG.count),
    feature("`members`, 100", 20, "nodes", lambda n: band(n).cpdag(), lambda c: [*itertools.islice(c.members(), 100)]),
    feature("`compare`", 300, "nodes", hubs, lambda dag: compare(dag, dag)),
    feature("`Imset`, there and back", 300, "nodes", hubs, lambda dag: Imset.of(dag).essential_graph()),
    feature("DOT, out and in", 300, "nodes", hubs, lambda dag: Graph.from_dot(fresh(dag).to_dot())),
    feature("networkx, out and in", 300, "nodes", hubs, lambda dag: Graph.from_networkx(dag.to_networkx())),
    feature("adjacency CSV, out and in", 100, "nodes", hubs, through_csv),
    feature("`Knowledge`", 100, "tiers", lambda n: hubs(n).nodes, lambda names: jgscm.Knowledge(tiers=names)),
]
SEARCHES = [
    feature("`linear_data`", 100, "columns", lambda n: random_dag(n, 4), lambda x: discovery.linear_data(x, ROWS)),
    *(method(name, 15, "columns", wide) for name in f"{GENERAL} EqualVariance".split()),
    method("GECS", 8, "columns", wide, ", over orders", edge_penalty=1, strategy="order"),
    method("LiNGAM", 8, "columns", wide),
    *(method(name, 2, "columns", lambda n: wide(20).iloc[:, :n]) for name in ("Exact", "ImsetLP")),
    *(method(name, 10_000, "rows", numbers) for name in ("OrderSearch", "PC", "Exact", "ImsetLP", "LiNGAM")),
    *(method(name, 5, "settings", many_settings) for name in ("OrderSearch", "GIES", "IGSP")),
    method("IFCI", 3, "settings", many_settings),
    method("IGSP", 10, "columns", lambda n: numbers(columns=n, settings=3)),
    method("IFCI", 10, "columns", lambda n: numbers(columns=n, settings=3)),
    *(
        method(name, usual, unit, prepare, ", categories")
        for name in ("OrderSearch", "PC", "CStreeSearch")
        for usual, unit, prepare in (
            (ROWS, "rows", categories),
            (8, "columns", wide_categories),
            (3, "levels", many_levels),
        )
    ),
    feature("`ImsetScore`", 15, "columns", wide, lambda data: discovery.ImsetScore(data)(hubs(data.shape[1]))),
    feature("`bootstrap`", 10, "resamples", int, lambda n: discovery.bootstrap(numbers(), n=n)),
    feature("`jgscm discover`", 10_000, "rows", lambda n: saved(numbers(n), ".csv"), command),
    feature("`jgscm discover`", 15, "columns", lambda n: saved(wide(n), ".csv"), command),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    report(TABLES + GRAPHS + SEARCHES)
