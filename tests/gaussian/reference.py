"""Slow and obvious versions of what the Gaussian family computes, and data to try it on."""

import functools
import itertools

import networkx as nx
import numpy as np
import pandas as pd

from tests.shared_data import SHARED


def read_wine(color):
    return pd.read_csv(SHARED / "tables" / f"winequality-{color}.csv", sep=";").drop(columns="quality")


def weight_matrix(model):
    matrix = np.zeros((len(model.variables),) * 2)
    for (cause, effect), weight in model.weights.items():
        matrix[model.variables.index(cause), model.variables.index(effect)] = weight
    return matrix


def simulated(model, rows, seed=0, **held):
    """Rows of a model, in which the variables of `held` take those values."""
    names, weights = model.variables, weight_matrix(model)
    scales = np.sqrt([model.variances[name] for name in names])
    noise = np.random.default_rng([seed, 1]).normal([model.intercepts[n] for n in names], scales, (rows, len(names)))
    for name, values in held.items():
        weights[:, names.index(name)], noise[:, names.index(name)] = 0, values
    table = pd.DataFrame(noise @ np.linalg.inv(np.eye(len(names)) - weights), columns=names)
    return table.assign(**held)


def regression(frame, effect, blocks):
    """The intercept and weights of `effect` on the sums of the blocks, the residual variance, and the design."""
    design = np.column_stack([np.ones(len(frame)), *(frame[list(block)].to_numpy().sum(1) for block in blocks)])
    coefficients = np.linalg.lstsq(design, frame[effect].to_numpy())[0]
    return coefficients, np.mean((frame[effect].to_numpy() - design @ coefficients) ** 2), design


@functools.cache
def all_dags(names):
    """Each DAG, as a tuple of edges."""
    choices = [((), ((a, b),), ((b, a),)) for a, b in itertools.combinations(names, 2)]
    graphs = (sum(chosen, ()) for chosen in itertools.product(*choices))
    return [edges for edges in graphs if nx.is_directed_acyclic_graph(nx.DiGraph(edges))]


def partitions(items):
    if not items:
        yield ()
        return
    for rest in partitions(items[1:]):
        yield ((items[0],), *rest)
        for k, block in enumerate(rest):
            yield (*rest[:k], (items[0], *block), *rest[k + 1 :])


def blocked_colorings(names, smallest):
    """Each DAG with each way to split its parent sets into blocks, as a tuple of families."""
    for edges in all_dags(names):
        parents = [[cause for cause, effect in edges if effect == name] for name in names]
        splits = [[p for p in partitions(own) if all(len(block) >= smallest for block in p)] for own in parents]
        yield from itertools.product(*splits)


def edge_colors(names, families):
    pairs = zip(names, families, strict=True)
    return {(cause, name): f"{name}{k}" for name, family in pairs for k, block in enumerate(family) for cause in block}
