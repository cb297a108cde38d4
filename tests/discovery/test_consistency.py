"""Exact input gives the true class."""

import itertools

import numpy as np
import pytest

from jgscm import DAG, Graph, discover
from jgscm.discovery import (
    BOSS,
    FCI,
    GES,
    GIES,
    IFCI,
    IGSP,
    PC,
    DSeparation,
    Exact,
    GRaSP,
    GreedySP,
    Knowledge,
    OrderSearch,
)
from jgscm.gaussian import random_dag
from jgscm.graph import Mark
from tests.discovery.truths import DAGS, NAMES, adjacencies, exact_moments, false_marks, inseparable_pairs, weighted

EIGHTS = [random_dag(8, 2 + seed % 3, seed) for seed in range(30)]


def name_of(method):
    return type(method).__name__


@pytest.fixture(scope="module")
def exact_cases():
    models = [weighted(dag, seed) for seed, dag in enumerate(DAGS)] + EIGHTS
    return [(exact_moments(model), model.graph.cpdag()) for model in models]


@pytest.mark.parametrize("method", [OrderSearch(), BOSS(), GRaSP(), GES(), GIES(), Exact(), PC()], ids=name_of)
def test_an_exact_covariance_gives_the_true_class(method, exact_cases):
    assert len(DAGS) == 543
    for moments, truth in exact_cases:
        assert discover(moments, method).graph == truth


@pytest.mark.parametrize("method", [PC(), GreedySP(restarts=0)], ids=name_of)
def test_an_oracle_gives_the_true_class(method):
    for dag in DAGS + [model.graph for model in EIGHTS]:
        assert discover(DSeparation(dag), method).graph == dag.cpdag()


def random_targets(names, seed):
    generator = np.random.default_rng(seed)
    return [generator.choice(names, generator.integers(1, 3), replace=False).tolist() for _ in range(1 + seed % 2)]


def test_igsp_gives_the_true_interventional_class():
    for seed, dag in enumerate(DAGS + [model.graph for model in EIGHTS]):
        targets = random_targets(dag.nodes, seed)
        found = discover(DSeparation(dag, targets=targets), IGSP(restarts=0))
        assert (found.graph, found.shifts) == (dag.cpdag(targets), {})


@pytest.mark.parametrize("kind", ["hard", "soft"])
@pytest.mark.parametrize("method", [OrderSearch(), Exact(), IGSP(restarts=2)], ids=name_of)
def test_exact_experiments_give_the_true_interventional_class(method, kind):
    for seed, model in enumerate([weighted(dag) for dag in DAGS[::9]] + EIGHTS):
        targets = random_targets(model.variables, seed)
        assert discover(exact_moments(model, targets, kind), method).graph == model.graph.cpdag(targets)


@pytest.mark.parametrize("method", [BOSS(), GRaSP(), GIES()], ids=name_of)
def test_greedy_searches_mostly_give_the_interventional_class(method):
    found = 0
    for seed, model in enumerate(EIGHTS):
        targets = random_targets(model.variables, seed)
        found += discover(exact_moments(model, targets), method).graph == model.graph.cpdag(targets)
    assert found >= (20 if isinstance(method, GIES) else 26)


def test_soft_experiments_without_observations_orient_only_what_they_can():
    model = weighted(DAG([("a", "b"), ("b", "c")]))
    found = discover(exact_moments(model, [["a"], ["b"]], "soft")[1:], Exact())
    assert found.graph == Graph([("a", "---", "b"), ("b", "c")])


def test_fci_without_hidden_variables_has_the_arrows_of_the_class():
    for dag in DAGS + [model.graph for model in EIGHTS]:
        graph = discover(DSeparation(dag), FCI()).graph
        assert np.array_equal(graph.to_numpy(), dag.cpdag().to_numpy())
        assert not false_marks(graph, dag)


@pytest.mark.parametrize("seed", range(4))
def test_fci_and_ifci_orient_nothing_falsely(seed):
    gained = 0
    for case in range(20 * seed, 20 * seed + 20):
        dag = random_dag(9, 2.5 + case % 2, case).graph
        hidden = sorted(dag.nodes, key=lambda name: -len(dag.children(name)))[case % 2 : 2 + case % 2]
        plain = discover(DSeparation(dag, hidden), FCI()).graph
        oracle = DSeparation(dag, hidden, random_targets(plain.nodes, case))
        order = [name for name in dag.topological_order() if name in plain.nodes]
        tiered = discover(DSeparation(dag, hidden), FCI(knowledge=Knowledge(tiers=[order[:3], order[3:]]))).graph
        for graph in (plain, tiered, informed := discover(oracle, IFCI()).graph):
            assert adjacencies(graph) == inseparable_pairs(dag, plain.nodes)
            assert not false_marks(graph, dag)
        assert (informed.marks == plain.marks)[plain.marks != Mark.CIRCLE].all()
        gained += (informed.marks != plain.marks).sum()
    assert gained > 40


def test_fci_leaves_a_circle_only_where_equivalent_ancestral_graphs_differ():
    """Each ancestral graph on four nodes, as a DAG with a hidden parent for each bidirected edge."""
    pairs, classes = list(itertools.combinations(NAMES, 2)), {}
    queries = np.array([order for order in itertools.permutations(range(4)) if order[0] < order[1]])
    for dag in DAGS:
        free = [(a, b) for a, b in pairs if a not in dag.ancestors(b) and b not in dag.ancestors(a)]
        for shared in (chosen for size in range(len(free) + 1) for chosen in itertools.combinations(free, size)):
            hidden = ["".join(pair) for pair in shared]
            oracle = DSeparation(DAG([*dag.edges, *((u, end) for u in hidden for end in u)], [*NAMES, *hidden]), hidden)
            key = b"".join(oracle.independent((0,), queries[:, :width]).tobytes() for width in (2, 3, 4))
            marks = Graph([*dag.edges, *((a, "<->", b) for a, b in shared)], NAMES).marks
            classes.setdefault(key, (oracle, []))[1].append(marks)
    assert len(classes) == 248
    for oracle, marks in classes.values():
        expected = np.where(np.ptp(marks, axis=0) == 0, marks[0], Mark.CIRCLE)
        assert np.array_equal(discover(oracle, FCI()).graph.marks, expected)


def test_fci_removes_an_edge_that_no_set_of_neighbours_separates():
    """The example of Spirtes, Glymour and Scheines."""
    edges = [("u", "a"), ("u", "b"), ("v", "e"), ("v", "d"), ("c", "b"), ("c", "d"), ("b", "e"), ("d", "a")]
    oracle = DSeparation(DAG(edges), ["u", "v"])
    assert discover(oracle, PC()).graph.edge("a", "e")
    assert not discover(oracle, FCI()).graph.edge("a", "e")
