"""What every method promises on real tables."""

import dataclasses
import io
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import DAG, Graph, Setting, discover, discovery
from jgscm.discovery import Knowledge, bootstrap, categorical_data, linear_data, progress, separation
from jgscm.gaussian import random_bpec, random_dag
from jgscm.graph import compare
from tests.discovery.truths import adjacencies, false_marks, weighted
from tests.gaussian.reference import simulated


def each(names):
    return pytest.mark.parametrize("method", [getattr(discovery, name)() for name in names.split()], ids=names.split())


INTERVENTIONAL = "OrderSearch BOSS GRaSP Exact GIES IGSP IFCI"
OBSERVATIONAL = "GES PC GreedySP FCI LiNGAM"
ALL = each(f"{INTERVENTIONAL} {OBSERVATIONAL}")
DATA = linear_data(random_dag(8, 3, 5), 400, noise="exponential").data
CHAIN = weighted(DAG([("a", "b"), ("b", "c"), ("c", "d")]))


@ALL
def test_results_ignore_repetition_column_order_and_units(method):
    generator, graph = np.random.default_rng(0), discover(DATA, method).graph
    rescaled = (DATA + 1e4) * 10.0 ** generator.integers(-60, 60, 8) * generator.choice([-1, 1], 8)
    for data in (DATA, DATA.iloc[:, generator.permutation(8)], rescaled):
        assert discover(data, method).graph == graph


@each("OrderSearch PC FCI")
def test_unnamed_columns_may_be_shuffled_too(method):
    for seed in range(5):
        rows = linear_data(random_dag(25, 4, seed), 200, seed).data.to_numpy()
        order = np.random.default_rng(seed).permutation(25)
        assert np.array_equal(
            discover(rows[:, order], method).graph.marks, discover(rows, method).graph.marks[order][:, order]
        )


@ALL
def test_one_and_two_columns(method):
    assert not discover(DATA[["x0"]], method).graph.edges
    assert discover(DATA[["x0"]].assign(y=DATA.x0 + DATA.x1[::-1].to_numpy()), method).graph.edge("x0", "y")


@ALL
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(x2=0.1), "'x2' is constant"),
        (DATA.assign(x3=DATA.x0 + DATA.x1 - DATA.x2), "'x0', 'x1', 'x2', 'x3' are linearly"),
        (DATA.assign(x3=DATA.x0 + DATA.x1 - DATA.x2 + 1e-9 * DATA.x3), "'x0', 'x1', 'x2', 'x3' are linearly"),
        (DATA.assign(x4=DATA.x4.shift()), "'x4' is empty.*dropna"),
        (DATA[:5], "more than the 5 usable rows"),
        ((DATA > 0).astype(int), "may stand for categories"),
        (DATA.assign(x5=np.where(DATA.x5 > 0, "high", "low")), "'x5'.* text"),
    ],
)
def test_unusable_data_is_named(method, data, message):
    with pytest.raises(ValueError, match=message):
        discover(data, method)


@each("OrderSearch PC")
def test_unusable_categories_are_named(method):
    data = (DATA > 0).astype(str)
    for column, message in (
        ("same", "is constant"),
        (DATA.x1.astype(str), "has 400 categories"),
        (data.x1.shift(), "is empty"),
    ):
        with pytest.raises(ValueError, match=f"'x1' {message}"):
            discover(data.assign(x1=column), method)


@each(f"{INTERVENTIONAL} GES PC GreedySP FCI")
def test_categories_give_the_true_class(method):
    dag = DAG([("a", "c"), ("b", "c"), ("c", "d")])
    graph = discover(categorical_data(dag, 5000, 1).data, method).graph
    assert Graph.from_numpy(graph.to_numpy(), graph.nodes) == dag


def test_integer_codes_need_to_be_declared():
    data = categorical_data(CHAIN.graph, 2000).data
    assert discover(data.astype(int), discovery.OrderSearch(score=discovery.DiscreteBIC())) == discover(data)
    with pytest.raises(ValueError, match="'x0' holds measurements"):
        discover(DATA, discovery.PC(test=discovery.GSquared()))
    with pytest.warns(UserWarning, match="'x0' has only a few integer values"):
        discover(DATA.assign(x0=(DATA.x0 > 0).astype(int)))


@pytest.mark.filterwarnings("ignore:The noise looks Gaussian")
@each(f"{INTERVENTIONAL} {OBSERVATIONAL} EqualVariance")
def test_knowledge_is_honoured_even_if_it_is_wrong(method):
    for seed in range(12):
        generator = np.random.default_rng(seed)
        names = generator.permutation(DATA.columns).tolist()
        required = [(names[i], names[j]) for i, j in np.sort([generator.choice(8, 2, False) for _ in range(3)])]
        forbidden = {tuple(generator.choice(names, 2, False).tolist()) for _ in range(15)} - set(required)
        tiers = [names[:2], names[5:]] if seed % 2 else []
        graph = discover(DATA, dataclasses.replace(method, knowledge=Knowledge(required, forbidden, tiers))).graph
        assert set(required) <= graph.directed_edges
        for a, b in [*forbidden, *((b, a) for a in names[:2] for b in names[5:] if tiers)]:
            assert (graph.edge(a, b) or "<")[0] == "<"
        assert nx.is_directed_acyclic_graph(nx.DiGraph(graph.directed_edges))


@pytest.mark.filterwarnings("ignore:The result does not fit")
@pytest.mark.parametrize("strategy", ["exact", "order", "greedy"])
def test_gecs_honours_knowledge(strategy):
    truth = random_bpec(6, 3, 2)
    data, (first, *_, last) = simulated(truth, 300), truth.graph.topological_order()
    forbidden = sorted(truth.graph.directed_edges)[:2]
    method = discovery.GECS(strategy=strategy, knowledge=Knowledge([(last, first)], forbidden))
    found = discover(data, method)
    assert (last, first) in found.graph.directed_edges
    assert not set(forbidden) & found.graph.directed_edges
    assert min(map(len, found.model.edge_classes)) > 1
    with pytest.raises(ValueError, match="needs a second one"):
        discover(data[[first, last]], dataclasses.replace(method, knowledge=Knowledge([(last, first)])))


@each("OrderSearch BOSS GRaSP Exact GES GIES PC GreedySP")
def test_knowledge_orients_what_follows_from_it(method):
    method = dataclasses.replace(method, knowledge=Knowledge(tiers=["b", "c"]))
    assert discover(linear_data(CHAIN, 2000).data, method).graph == Graph([("a", "---", "b"), ("b", "c"), ("c", "d")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("b", "c"), ("c", "a")], "tiers": ["a", "b"]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "both required and forbidden"),
        ({"tiers": [["a"], ["a", "b"]]}, "'a' is in two tiers"),
        ({"required": ("x0", "x1")}, "list of pairs"),
        ({"forbidden": [("x0", "y")]}, "names 'y'"),
    ],
)
def test_bad_knowledge_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        discover(DATA, discovery.PC(knowledge=Knowledge(**options)))


def test_an_earlier_tier_gets_no_tail():
    data = linear_data(weighted(DAG([("u", "a"), ("u", "b")])), 1000).data[["a", "b"]]
    assert discover(data, discovery.FCI(knowledge=Knowledge(tiers=["a", "b"]))).graph.edge("a", "b") == "o->"


def test_lingam_points_from_cause_to_effect_in_every_export(tmp_path):
    x, noise = np.random.default_rng(0).uniform(size=(2, 1000))
    found = discover({"y": 3 * x + noise, "x": x}, discovery.LiNGAM())
    found.graph.to_csv(tmp_path / "graph.csv")
    assert found.graph.directed_edges == set(found.graph.to_networkx().edges) == {("x", "y")}
    assert (
        found.graph.to_numpy().tolist() == pd.read_csv(tmp_path / "graph.csv").to_numpy().tolist() == [[0, 0], [1, 0]]
    )
    assert_allclose(found.model.weights["x", "y"], 3, atol=0.1)


@pytest.mark.parametrize("noise", ["uniform", "laplace", "exponential"])
def test_lingam_finds_the_dag(noise):
    for seed in range(3):
        simulation = linear_data(random_dag(8, 3, seed), 10_000, seed, noise=noise)
        assert discover(simulation.data, discovery.LiNGAM()).graph == simulation.dag


def test_lingam_warns_of_gaussian_noise():
    with pytest.warns(UserWarning, match="looks Gaussian"):
        discover(linear_data(CHAIN, 1000).data, discovery.LiNGAM())


@each(OBSERVATIONAL)
def test_observational_methods_refuse_experiments(method):
    with pytest.raises(ValueError, match="Setting 1 is an intervention"):
        discover([(DATA, []), (DATA, ["x1"])], method)


@each(INTERVENTIONAL)
def test_a_clamped_column_may_be_constant(method):
    found = discover([(simulated(CHAIN, 2000), []), (simulated(CHAIN, 2000, 1, b=2.0), {"b": 2.0})], method)
    assert found.graph.edge("a", "b") in ("-->", "o->")
    assert {("b", "c"), ("c", "d")} <= found.graph.directed_edges
    assert (len(found.graph.edges), found.shifts) == (3, {})


@each("OrderSearch GIES IFCI")
@pytest.mark.parametrize("categories", [False, True])
def test_an_effect_beside_the_target_is_reported(method, categories):
    generate, source = (
        (categorical_data, DAG(CHAIN.graph.edges, [*"abcde"]))
        if categories
        else (linear_data, weighted(DAG(CHAIN.graph.edges, [*"abcde"])))
    )
    observed, treated = generate(source, 5000, 1, targets=[["b", "e"]], kind="soft").data
    assert discover([observed, treated], method).shifts == {}
    assert "e" in discover([observed, Setting(treated.table, "b", "soft")], method).shifts[1]


@pytest.mark.parametrize(
    "method",
    [discovery.OrderSearch(), discovery.IGSP(), discovery.IFCI(), discovery.GECS(single_edges=True)],
    ids=lambda method: type(method).__name__,
)
def test_two_rows_direct_no_edge(method):
    observed, treated = simulated(CHAIN, 1000), simulated(CHAIN, 2, 1, b=0.1)
    with pytest.warns(UserWarning, match="Setting 1 has fewer than 5 rows"):
        assert discover([(observed, []), (treated, ["b"])], method).graph == discover(observed, method).graph


def test_single_rows_of_many_doses_count_together():
    doses = [(simulated(CHAIN, 1, seed, a=4.0 + seed), ["a"]) for seed in range(8)]
    assert discover([(simulated(CHAIN, 1000), []), *doses]).graph == CHAIN.graph


@pytest.mark.parametrize("count", [15, 30])
def test_errors_of_ifci_do_not_pile_up_with_the_settings(count):
    model = random_dag(8, 2.5, 3)
    simulation = linear_data(model, 300, targets=(4 * model.variables)[:count], kind="soft")
    graph = discover(simulation.data, discovery.IFCI()).graph
    assert not false_marks(graph, simulation.dag)
    assert 2 * len(graph.directed_edges) > len(model.graph.edges)


def test_only_ifci_takes_unknown_targets():
    observed, treated = linear_data(CHAIN, 3000, targets=["b"], kind="soft").data
    data = [observed, Setting(treated.table, None)]
    found = discover(data, discovery.IFCI())
    assert (found.shifts, found.graph.edge("b", "c")) == ({1: ("b",)}, "-->")
    for method in (None, discovery.IGSP()):
        with pytest.raises(ValueError, match=r"unknown.*IFCI"):
            discover(data, method)


def test_a_class_is_fitted_in_one_step():
    data = linear_data(CHAIN, 5000).data
    assert_allclose(jgscm.fit(discover(data), data).model.covariance(), CHAIN.covariance(), atol=0.15)
    with pytest.raises(ValueError, match="without hidden variables"):
        jgscm.fit(discover(data, discovery.FCI()), data)


def test_a_class_of_categories_is_fitted_as_a_bayesian_network():
    data = categorical_data(CHAIN.graph, 2000).data
    for settings in (data, [(data, []), (data[:500], ["b"])]):
        found = discover(settings)
        assert_allclose(jgscm.fit(found, settings).bic, found.score)


@each("OrderSearch PC IFCI LiNGAM")
def test_the_bootstrap_separates_true_edges_from_false(method):
    data = linear_data(CHAIN, 1000, noise="uniform").data
    confidence = bootstrap(data, method, 20)
    assert [confidence.share(b, a) for a, b in CHAIN.graph.directed_edges] == [1] * 3
    assert confidence.share("a", "d") < 0.5
    assert confidence.share("a", "b", "-->") == confidence.share("b", "a", "<--")
    table = confidence.to_pandas()
    assert set(map(frozenset, table[table.chosen][["from", "to"]].to_numpy())) == adjacencies(CHAIN.graph)
    assert bootstrap(data, method, 20).graphs == confidence.graphs


def test_the_bootstrap_resamples_categories_within_settings():
    simulation = categorical_data(CHAIN.graph, 3000, 1, targets=["a"])
    assert bootstrap(simulation.data, n=5).share("a", "b", "-->") == 1


def test_the_default_recovers_a_dense_graph():
    simulation = linear_data(random_dag(30, 10), 10_000)
    assert compare(discover(simulation.data).graph, simulation.cpdag).shd <= 2


def test_limits_and_bad_options_are_refused_at_once(monkeypatch):
    with pytest.raises(ValueError, match=r"up to 24 columns.*OrderSearch"):
        discover(np.random.default_rng(0).normal(size=(50, 25)), discovery.Exact())
    monkeypatch.setattr(separation, "MOST_BATCHES", 0)
    with pytest.raises(ValueError, match="too dense"):
        discover(DATA, discovery.PC())
    for method, name, value in (
        ("PC", "alpha", 1),
        ("GRaSP", "depth", 0),
        ("BOSS", "restarts", -1),
        ("GES", "penalty", 0),
    ):
        with pytest.raises(ValueError, match=f"`{name}`"):
            getattr(discovery, method)(**{name: value})
    with pytest.raises(TypeError, match="`score`"):
        discovery.GES(score="bdeu")


def test_progress_shows_only_on_a_terminal(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for is_terminal in (False, True):
        monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
        stream.isatty = is_terminal.__bool__
        discover(DATA)
        assert ("OrderSearch: " in stream.getvalue()) == is_terminal
