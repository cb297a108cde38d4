"""The data sets of the discovery benchmark, and the way to a peer."""

import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import jgscm
from jgscm.data import Dataset
from jgscm.discovery.simulation import linear_data
from jgscm.gaussian import random_dag

RANDOM = ("50/4/1000", "100/4/10000", "500/4/10000", "50/12/10000")
NETWORKS = ("ecoli70/1000", "magic-niab/1000", "magic-irri/1000", "arth150/1000")


def network(path):
    nodes = json.loads(path.read_text())["nodes"]
    weights = {(p, node["name"]): w for node in nodes for p, w in zip(node["parents"], node["weights"], strict=True)}
    variances = {node["name"]: node["sd"] ** 2 for node in nodes}
    return jgscm.ColoredDAG(list(weights), nodes=list(variances), weights=weights, variances=variances)


def simulate(case, seed, folder, **options):
    """Standardised, shuffled columns and the simulation, for "nodes/degree/rows" or "network/rows"."""
    *model, rows = case.split("/")
    if len(model) == 2:
        model = random_dag(int(model[0]), float(model[1]), seed)
    else:
        model = network(Path(folder) / "networks" / f"{model[0]}.json")
    simulation = linear_data(model, int(rows), seed, **options)
    if options.get("targets"):
        return simulation.data, simulation
    frame = simulation.data[np.random.default_rng(seed).permutation(model.variables)]
    return (frame - frame.mean()) / frame.std(), simulation


def sachs(folder):
    """All rows in one frame, the nine conditions as soft settings, and the consensus graph."""
    frame = pd.read_csv(Path(folder) / "sachs" / "sachs.tsv", sep="\t")
    acts_on = {"aktinhib": "akt", "g0076": "pkc", "psitect": "pip2", "u0126": "mek", "ly": "pip3"}
    acts_on |= {"pma": "pkc", "b2camp": "pka"}
    proteins, flags = list(frame.columns[:11]), list(frame.columns[11:])
    settings = [
        jgscm.Setting(rows[proteins], [acts_on[flag] for flag in acts_on if rows[flag].iloc[0]], "soft")
        for _, rows in frame.groupby(flags, sort=False)
    ]
    lines = (Path(folder) / "sachs" / "consensus-graph.txt").read_text().splitlines()
    return frame[proteins], settings, jgscm.DAG([line.split()[1::2] for line in lines if "-->" in line], proteins)


def run_peer(python, name, data, limit=None):
    """The peer's CPU seconds and its graph."""
    dataset = Dataset.of(data)
    arguments = {
        "tables": [table.tobytes() for table in dataset.numbers()],
        "columns": len(dataset.names),
        "targets": [[dataset.names.index(name) for name in setting.targets] for setting in dataset.settings],
    }
    command = [python, Path(__file__).with_name("discovery_peers.py"), name]
    output = subprocess.run(command, input=pickle.dumps(arguments), stdout=subprocess.PIPE, check=True, timeout=limit)
    seconds, edges = pickle.loads(output.stdout)
    adjacency = np.zeros((len(dataset.names),) * 2, bool)
    adjacency[tuple(np.array(edges, int).reshape(-1, 2).T)] = True
    return seconds, jgscm.Graph.from_numpy(adjacency, dataset.names)
