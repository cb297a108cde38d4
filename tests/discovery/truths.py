"""Exact inputs for discovery, and slow, obvious answers."""

import itertools

import networkx as nx
import numpy as np

from jgscm import DAG, ColoredDAG, Moments
from jgscm.graph import Mark
from tests.gaussian.reference import all_dags, weight_matrix

NAMES = tuple("abcd")
DAGS = [DAG(edges, NAMES) for edges in all_dags(NAMES)]


def weighted(dag, seed=0):
    generator = np.random.default_rng(seed)
    weights = {edge: generator.uniform(0.4, 1) * generator.choice([-1, 1]) for edge in sorted(dag.directed_edges)}
    return ColoredDAG(dag, weights=weights, variances={name: generator.uniform(0.5, 2) for name in dag.nodes})


def exact_moments(model, targets=(), kind="hard"):
    """Those of the model, and of each experiment, as if from 10¹⁰ rows."""
    names, settings = model.variables, []
    for number, target in enumerate([(), *targets]):
        inside, weights = np.isin(names, list(target)), weight_matrix(model)
        weights[:, inside] *= 0 if kind == "hard" else 0.5
        effects = np.linalg.inv(np.eye(len(names)) - weights)
        variances = np.array([model.variances[name] for name in names]) + number * inside
        settings.append(Moments(effects.T * variances @ effects, 1e10, inside @ effects, names, target, kind))
    return settings


def false_marks(graph, dag):
    """The arrowheads at ancestors of an edge's other end, and the tails at variables that are none."""
    network = dag.to_networkx()
    return [
        (a, graph.edge(a, b), b)
        for (i, a), (j, b) in itertools.permutations(enumerate(graph.nodes), 2)
        if graph.marks[i, j] == (Mark.ARROW if nx.has_path(network, b, a) else Mark.TAIL)
    ]


def inseparable_pairs(dag, observed):
    network, pairs = dag.to_networkx(), set()
    for a, b in itertools.combinations(observed, 2):
        ancestors = (nx.ancestors(network, a) | nx.ancestors(network, b)) & set(observed) - {a, b}
        if not nx.is_d_separator(network, {a}, {b}, ancestors):
            pairs.add(frozenset((a, b)))
    return pairs


def adjacencies(graph):
    return {frozenset((a, b)) for a, _, b in graph.edges}
