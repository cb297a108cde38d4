import collections
import itertools
import math

import networkx as nx
import numpy as np
import pytest

from jgscm import CPDAG, DAG, Graph
from tests.gaussian.reference import all_dags


def random_dag(generator, size, probability):
    arrows = np.triu(generator.random((size, size)) < probability, 1)
    order = generator.permutation(size)
    return DAG.from_numpy(arrows[np.ix_(order, order)])


def pattern(edges):
    """The skeleton and v-structures."""
    skeleton = frozenset(map(frozenset, edges))
    meeting = ((a, b, c) for (a, c), (b, d) in itertools.permutations(edges, 2) if c == d)
    return skeleton, frozenset((a, b, c) for a, b, c in meeting if frozenset((a, b)) not in skeleton)


@pytest.mark.parametrize(("names", "dags", "classes"), [("abc", 25, 11), ("abcd", 543, 185), ("abcde", 29_281, 8_782)])
def test_dags_fall_into_the_known_numbers_of_classes(names, dags, classes):
    groups = collections.defaultdict(list)
    for edges in all_dags(names):
        groups[pattern(edges)].append(edges)
    found = {DAG(members[-1], names).cpdag(): members for members in groups.values()}
    assert (len(all_dags(names)), len(groups), len(found)) == (dags, classes, classes)
    for cpdag, members in found.items():
        assert cpdag.directed_edges == frozenset(members[0]).intersection(*members)
        assert cpdag.count() == len(members)


def test_members_are_exactly_the_equivalent_dags():
    groups = collections.defaultdict(set)
    for edges in all_dags("abcd"):
        groups[DAG(edges, "abcd").cpdag()].add(DAG(edges, "abcd"))
    assert len(groups) == 185
    for cpdag, members in groups.items():
        assert set(cpdag.members()) == members
        assert cpdag.member() in members
        assert all(dag in cpdag for dag in members)


@pytest.mark.parametrize("targets", [["a"], [["a", "b"]], ["a", ["b", "c"]]])
def test_interventional_classes_are_those_of_the_augmented_graphs(targets):
    added = tuple((f"I{k}", node) for k, target in enumerate(targets) for node in target)
    groups = collections.defaultdict(list)
    for edges in all_dags("abcd"):
        groups[pattern(edges + added)].append(DAG(edges, "abcd"))
    former = None
    for members in groups.values():
        essential = members[0].cpdag(targets)
        assert set(essential.members()) == set(members)
        assert essential.count() == len(members)
        assert members[0].is_equivalent(members[-1], targets)
        assert former is None or not members[0].is_equivalent(former, targets)
        former = members[0]


def test_counting_agrees_with_listing_and_needs_none():
    generator = np.random.default_rng(0)
    for _ in range(15):
        chordal = nx.complete_to_chordal_graph(nx.gnp_random_graph(7, 0.4, seed=int(generator.integers(1000))))[0]
        cpdag = CPDAG.from_networkx(chordal)
        assert cpdag.count() == len(set(cpdag.members()))
    assert CPDAG.from_networkx(nx.complete_graph(25)).count() == math.factorial(25)


def test_d_separation_agrees_with_networkx():
    generator, answers = np.random.default_rng(0), []
    for _ in range(60):
        dag = random_dag(generator, 9, generator.uniform(0.1, 0.5))
        peer, cpdag = dag.to_networkx(), dag.cpdag()
        for _ in range(15):
            cuts = np.cumsum([generator.integers(1, 3), generator.integers(1, 3), generator.integers(5)])
            sets = [set(part.tolist()) for part in np.split(generator.permutation(dag.nodes), cuts)[:3]]
            answers.append(nx.is_d_separator(peer, *sets))
            assert dag.d_separated(*sets) == cpdag.d_separated(*sets) == answers[-1]
        assert set(dag.ancestors("0")) == nx.ancestors(peer, "0")
        assert set(dag.descendants("0")) == nx.descendants(peer, "0")
    assert 0.1 < np.mean(answers) < 0.9


def test_a_bidirected_edge_separates_like_a_hidden_cause():
    mixed = Graph([("a", "b"), ("b", "<->", "c"), ("d", "c"), ("c", "e")])
    hidden = nx.DiGraph(["ab", "ub", "uc", "dc", "ce"])
    for x, y in itertools.combinations("abcde", 2):
        for size in range(4):
            for given in itertools.combinations(set("abcde") - {x, y}, size):
                assert mixed.d_separated(x, y, given) == nx.is_d_separator(hidden, x, y, set(given))


def test_meeks_rules_orient_what_all_members_with_a_known_edge_share():
    generator = np.random.default_rng(1)
    for _ in range(60):
        dag = random_dag(generator, 5, 0.75)
        known = {edge for edge in sorted(dag.directed_edges) if generator.random() < 0.3} | dag.cpdag().directed_edges
        partial = Graph([(a, "-->" if (a, b) in known else "---", b) for a, _, b in dag.edges], dag.nodes)
        members = [member.directed_edges for member in dag.cpdag().members() if known <= member.directed_edges]
        assert partial.apply_meek_rules().directed_edges == frozenset.intersection(*members)


def test_exercise_1_a_v_structure_is_identifiable():
    collider = DAG([("1", "3"), ("2", "3")])
    assert collider.v_structures() == {("1", "3", "2")}
    assert list(collider.cpdag().members()) == [collider]


def test_exercise_2_a_chain_needs_an_intervention_on_its_middle():
    chain = DAG([("1", "2"), ("2", "3")])
    assert chain.cpdag().count() == 3
    assert list(chain.cpdag(["2"]).members()) == [chain]
    assert chain.cpdag(["3"]).count() == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DAG([("a", "b"), ("b", "c"), ("c", "a")]), "cycle a -> b -> c -> a"),
        (lambda: DAG([("a", "---", "b")]), "a --- b"),
        (lambda: Graph([("a", "a")]), "'a' has an edge to itself"),
        (lambda: Graph([("a", "b"), ("b", "a")]), "two edges"),
        (lambda: Graph([("a", "b")], ["a"]), "no node 'b'"),
        (lambda: CPDAG([("a", "b"), ("b", "---", "c")]), "orient b --> c"),
        (lambda: CPDAG.from_networkx(nx.cycle_graph(4)), "no CPDAG"),
        (lambda: DAG([("a", "b")]).d_separated("a", "b", "a"), "disjoint"),
        (lambda: Graph([("a", "o->", "b")]).d_separated("a", "b"), "a o-> b"),
    ],
)
def test_bad_graphs_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
