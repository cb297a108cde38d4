import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import DAG, ColoredDAG
from jgscm.cstree import categories_of
from jgscm.discovery import (
    Exact,
    GreedyCIM,
    ImsetLP,
    ImsetScore,
    Knowledge,
    QIGTreeLearn,
    SkeletalGreedyCIM,
    imset_families,
    imset_program,
)
from jgscm.discovery.scores import bind_score
from jgscm.discovery.simulation import categorical_data, linear_data
from jgscm.gaussian import random_dag
from jgscm.graph import Imset
from jgscm.graph.dag import any_member
from tests.gaussian.reference import all_dags


def problem(size, degree, seed, rows=300):
    """In turn: observational, hard interventions, soft ones, and categories."""
    model = random_dag(size, degree, seed)
    targets = [model.variables[:1], model.variables[1:3]] * (seed % 4 in (1, 2))
    if seed % 4 == 3:
        return (linear_data(model, rows, seed).data > 0).astype("category")
    return linear_data(model, rows, seed, targets=targets, kind="soft" if seed % 4 == 2 else "hard").data


def scorer(data, penalty=None):
    score = bind_score(data, None, penalty, "test")
    return lambda dag: score.total([[score.names.index(p) for p in dag.parents(name)] for name in score.names])


def polytree(size, seed):
    generator = np.random.default_rng(seed)
    edges = [(str(k), str(generator.integers(k)))[:: generator.choice([1, -1])] for k in range(1, size)]
    weights = generator.uniform(0.5, 1, size - 1) * generator.choice([1, -1], size - 1)
    return ColoredDAG(edges, nodes=map(str, range(size)), weights=dict(zip(edges, weights, strict=True)))


@pytest.mark.parametrize("seed", range(4))
def test_the_linear_form_equals_bic(seed):
    data = problem(6, 3, seed)
    linear = ImsetScore(data)
    for dag in (random_dag(6, degree, 10 + degree).graph for degree in range(6)):
        if seed == 2:  # a fit leaves out the rows of a soft target, whereas a score gives them a law of their own
            expected = scorer(data, 1)(dag)
        else:
            model = jgscm.CStree.from_dag(dag, categories_of(data)) if seed == 3 else ColoredDAG(dag)
            expected = jgscm.fit(model, data).bic
        imset = Imset.of(dag, linear.targets)
        assert_allclose([linear(dag), linear.constant + sum(map(linear.coefficient, imset.sets))], expected, rtol=1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_the_integer_program_equals_exact(seed):
    data = problem(5 + seed // 3, 3, seed)
    names = bind_score(data, None, None, "test").names
    rules = Knowledge([names[:2]], [names[2:4]], [names[4:5], names[:1]]) if seed % 3 == 2 else None
    found, exact = (jgscm.discover(data, method(1 + seed % 2, knowledge=rules)) for method in (ImsetLP, Exact))
    assert found.optimal and found.gap == 0
    assert_allclose(found.score, exact.score, rtol=1e-10)
    assert found.graph == exact.graph


@pytest.mark.parametrize(("stage", "most"), [("branching", 0), ("subsets", 20)])
def test_each_later_stage_alone_reaches_the_optimum(stage, most, monkeypatch):
    """Without the relaxation and the local search, which usually find it first."""
    monkeypatch.setattr(imset_program, "_QUICK_FOR_SUBSETS", most)
    monkeypatch.setattr(imset_program.Program, "_relax", lambda self: None)
    monkeypatch.setattr(imset_families.Families, "_relocate", lambda *_: False)
    for seed in range(4):
        found, exact = (jgscm.discover(problem(6, 2.5, seed), method) for method in (ImsetLP(), Exact()))
        assert found.optimal and found.stage == stage
        assert_allclose(found.score, exact.score, rtol=1e-10)


def test_the_gap_of_an_early_stop_covers_the_optimum():
    data = problem(12, 5, 0)
    found = jgscm.discover(data, ImsetLP(time_limit=1e-9))
    assert not found.optimal and "Stopped early" in repr(found)
    assert found.score - 1e-6 <= jgscm.discover(data, Exact()).score <= found.score + found.gap


@pytest.mark.parametrize("by_size", [False, True])
def test_a_bound_on_parents_gives_the_best_dag_within_it(by_size, monkeypatch):
    monkeypatch.setattr(imset_families, "_is_cheaper_by_size", lambda *_: by_size)
    data = problem(4, 3, 0)
    dags, score = [DAG(edges, data.columns) for edges in all_dags(tuple(data.columns))], scorer(data)
    for most, required in ((1, []), (2, [tuple(data.columns[2:])])):
        found = jgscm.discover(data, ImsetLP(max_parents=most, knowledge=Knowledge(required)))
        within = [dag for dag in dags if dag.arrows.sum(0).max() <= most and set(required) <= dag.directed_edges]
        assert_allclose(found.score, max(map(score, within)))
        assert found.gap == 0 and not found.optimal


def test_many_columns_need_a_bound_on_parents():
    simulation = linear_data(random_dag(30, 0.7), 2_000)
    data = simulation.data
    with pytest.raises(ValueError, match="max_parents"):
        jgscm.discover(data, ImsetLP())
    assert jgscm.discover(data, ImsetLP(max_parents=3)).graph == simulation.cpdag


@pytest.mark.parametrize("seed", [0, 3, 4, 8])
def test_no_edge_pair_or_turn_pair_improves_on_a_greedy_walk(seed):
    data = problem(5, 3, seed, rows=100)
    linear, names = ImsetScore(data), tuple(data.columns)
    for method in (GreedyCIM(1), SkeletalGreedyCIM(1)):
        found = jgscm.discover(data, method)
        here, near = Imset.of(found.graph), []
        for dag in found.graph.members():
            turned = (dag.directed_edges ^ {edge, edge[::-1]} for edge in dag.directed_edges)
            near += [Imset.of(DAG(e, names)) for e in turned if nx.is_directed_acyclic_graph(nx.DiGraph(list(e)))]
        for pair in itertools.combinations(names, 2) if isinstance(method, GreedyCIM) else ():
            for kept in np.ndindex((2,) * 3):
                rest = list(itertools.compress([name for name in names if name not in pair], kept))
                block = {frozenset([*pair, *some]) for k in range(4) for some in itertools.combinations(rest, k)}
                if block <= here.sets or not block & here.sets:
                    near += filter(is_imset, [Imset(here.sets ^ block, names)])
        assert_allclose(linear(here), found.score)
        assert max(map(linear, near)) <= found.score + 1e-6


def is_imset(vector):
    try:
        return vector.essential_graph() is not None
    except ValueError:
        return False


def test_greedy_walks_find_the_true_class_and_honour_knowledge():
    simulation = linear_data(polytree(12, 1), 20_000)
    edge = min(simulation.dag.directed_edges)
    for method in (GreedyCIM, SkeletalGreedyCIM, QIGTreeLearn):
        assert jgscm.discover(simulation.data, method()).graph == simulation.cpdag
        rules = Knowledge(required=[("11", "10")], forbidden=[edge])
        found = jgscm.discover(simulation.data, method(knowledge=rules)).graph
        assert ("11", "10") in found.directed_edges and found.edge(*edge) in (None, "<--")


@pytest.mark.parametrize("seed", range(24))
def test_both_tree_programs_find_the_best_orientation(seed):
    # The data need not come from a tree, which makes the optimum less obvious.
    data = problem(4 + seed % 6, 3, seed, rows=60)
    names = bind_score(data, None, None, "test").names
    rules = Knowledge(tiers=[names[:2], names[2:3]]) if seed % 5 == 4 else None
    most = 2 if seed % 7 == 6 else None
    options = {"spanning": True, "knowledge": rules, "max_parents": most}
    dynamic, linear = (jgscm.discover(data, QIGTreeLearn(solver=s, **options)) for s in ("dynamic", "linear"))
    edges, score = sorted(any_member(dynamic.graph).directed_edges), scorer(data)
    assert len(edges) == len(names) - 1
    dags = [DAG(chosen, names) for chosen in itertools.product(*((edge, edge[::-1]) for edge in edges))]
    dags = [dag for dag in dags if not (rules and set(dag.children(names[2])) & set(names[:2]))]
    best = max(score(dag) for dag in dags if dag.arrows.sum(0).max() <= (most or len(names)))
    assert_allclose([dynamic.score, linear.score], best, rtol=1e-10)


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_trees_are_recovered_with_interventions_anywhere(kind):
    simulation = linear_data(polytree(60, 2), 3_000, targets=["0", "59", ["7", "30"]], kind=kind)
    for solver in ("dynamic", "linear"):
        assert jgscm.discover(simulation.data, QIGTreeLearn(solver=solver)).graph == simulation.cpdag


def test_trees_of_categories_forests_and_hubs():
    simulation = categorical_data(DAG([("a", "c"), ("b", "c"), ("c", "d")], "abcde"), 5_000, 1)
    assert jgscm.discover(simulation.data, QIGTreeLearn()).graph == simulation.cpdag
    edges = [("hub", str(k)) for k in range(25)]
    star = linear_data(ColoredDAG(edges, weights=dict.fromkeys(edges, 1.0)), 1_000)
    with pytest.raises(ValueError, match=r"'hub' has 25 neighbours.*max_parents"):
        jgscm.discover(star.data, QIGTreeLearn())
    assert jgscm.discover(star.data, QIGTreeLearn(max_parents=2)).graph == star.cpdag
    with pytest.raises(ValueError, match="closes a loop"):
        jgscm.discover(star.data, QIGTreeLearn(knowledge=Knowledge([("0", "1"), ("1", "2"), ("0", "2")])))
