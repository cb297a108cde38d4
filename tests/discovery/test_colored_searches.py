import collections
import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jgscm import DAG, ColoredDAG, Setting, discover, fit
from jgscm.discovery import GECS, EqualVariance, OrderSearch
from jgscm.discovery.gecs import _identified
from jgscm.gaussian import is_equivalent, random_bpec, random_dag
from tests.gaussian.reference import all_dags, blocked_colorings, edge_colors, read_wine, regression, simulated
from tests.shared_data import needs_shared

pytestmark = pytest.mark.filterwarnings("ignore:The result does not fit")

NAMES = ("x0", "x1", "x2", "x3")


def scorer(data, edge_penalty=0):
    """The score of a tuple of families, by least squares on the rows."""
    price = np.log(sum(len(table) for table, _ in data)) / 2

    @functools.cache
    def local(name, family):
        rows = pd.concat([table for table, targets in data if name not in targets])
        charges = len(family) + 1 + edge_penalty * sum(map(len, family))
        return -len(rows) / 2 * (np.log(2 * np.pi * regression(rows, name, family)[1]) + 1) - price * charges

    return lambda families: sum(map(local, data[0][0].columns, families))


@pytest.mark.parametrize("single_edges", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_exact_search_equals_brute_force(seed, single_edges):
    truth, edge_penalty = random_dag(4, 2.5, seed), seed % 3 / 2
    data = [(simulated(truth, 60, seed), [])] + [(simulated(truth, 40, 9, x1=2.0), ["x1"])] * (seed % 2)
    best = max(map(scorer(data, edge_penalty), blocked_colorings(NAMES, 2 - single_edges)))
    found = discover(data, GECS(single_edges=single_edges, edge_penalty=edge_penalty))
    assert found.optimal
    assert_allclose(found.score, best)
    charges = edge_penalty * len(found.model.graph.edges) * np.log(60 + 40 * (seed % 2)) / 2
    assert_allclose(fit(found.model, data).bic - charges, best)


@needs_shared
@pytest.mark.parametrize(("color", "bic"), [("white", -16298.23), ("red", -5998.05)])
def test_wine_reaches_the_global_optimum(color, bic):
    data = read_wine(color)
    found = discover(data, GECS())
    assert found.model.coloring.is_bpec
    assert_allclose([found.score, fit(found.model, data).bic], bic, atol=0.005)
    assert fit(found.model.uncolored(), data).bic > bic


def test_ten_nodes_are_recovered_with_a_price_for_edges():
    truths = [random_bpec(10, 4.5, seed) for seed in range(20)]
    found = [discover(simulated(truth, 1_000, seed), GECS(edge_penalty=1)) for seed, truth in enumerate(truths)]
    assert sum(result.graph == truth.graph for result, truth in zip(found, truths, strict=True)) >= 16


@pytest.mark.parametrize("options", [{}, {"single_edges": True}, {"edge_penalty": 1}], ids=str)
def test_the_order_search_mostly_reaches_the_optimum(options):
    gaps = []
    for seed in range(10):
        truth = random_bpec(8, 3, seed)
        data = [(simulated(truth, 500, seed), [])] + [(simulated(truth, 200, 99, x1=2.0), ["x1"])] * (seed % 2)
        found = discover(data, GECS(strategy="order", **options))
        assert found.model.coloring.is_bpec or "single_edges" in options
        gaps.append(discover(data, GECS(**options)).score - found.score)
    assert min(gaps) > -1e-6
    assert sum(gap < 1e-6 for gap in gaps) >= 8


def test_many_columns_reach_the_truths_bic_and_bring_a_warning():
    truth = random_bpec(22, 3)
    data = simulated(truth, 1_000)
    with pytest.warns(UserWarning, match="edge_penalty=1"):
        assert discover(data, GECS(restarts=20)).score >= fit(truth, data).bic


def test_families_outgrow_their_first_records():
    truth = ColoredDAG({(f"x{k}", "y"): 0 for k in range(50)}, weights={0: 1.0})
    assert discover(simulated(truth, 2_000), GECS(restarts=0, edge_penalty=2)).graph == truth.graph
    assert discover(simulated(truth, 2_000), EqualVariance(3, restarts=0)).graph == truth.graph


def test_the_greedy_search_ends_where_no_change_of_one_block_helps():
    for seed in range(5):
        data = simulated(random_bpec(4, 2.5, seed), 300, seed)
        found, score = discover(data, GECS(strategy="greedy")), scorer([(data, [])])
        assert found.model.coloring.is_bpec
        assert_allclose(found.score, fit(found.model, data).bic)
        blocks, nearby = set(map(frozenset, found.model.edge_classes)), []
        for families in blocked_colorings(NAMES, 2):
            other = set(map(frozenset, ColoredDAG(edge_colors(NAMES, families), nodes=NAMES).edge_classes))
            added, dropped = (frozenset().union(*part) for part in (other - blocks, blocks - other))
            if len(added ^ dropped) == 1 or (len(other ^ blocks) == 1 and len(added) <= 2):
                nearby.append(score(families))
        assert max(nearby) <= found.score + 1e-6


@pytest.mark.parametrize("strategy", ["exact", "order"])
def test_single_edges_represent_a_chain_and_never_lose_to_a_plain_dag(strategy):
    chain = ColoredDAG([("a", "b"), ("b", "c")], weights={("a", "b"): 0.9, ("b", "c"): -0.5})
    method = GECS(single_edges=True, strategy=strategy)
    assert discover(simulated(chain, 2_000), method).graph == chain.graph.cpdag()
    for seed in range(4):
        data = simulated(random_dag(8, 3, seed), 300, seed)
        assert discover(data, method).score >= discover(data, OrderSearch(1)).score - 1e-6


def test_single_edges_direct_just_what_all_equivalent_models_share():
    groups = collections.defaultdict(list)
    for families in blocked_colorings(NAMES, 1):
        model = ColoredDAG(edge_colors(NAMES, families), nodes=NAMES)
        groups[model.graph.cpdag(), model.dimension].append(model)
    for models in groups.values():
        for model in models[:: 1 + len(models) // 3]:
            alike = [other.graph.directed_edges for other in models if is_equivalent(model, other)]
            assert _identified(model, []).directed_edges == frozenset.intersection(*alike)


@pytest.mark.parametrize("seed", range(6))
def test_equal_variance_and_order_search_equal_brute_force(seed):
    data = simulated(random_dag(4, 2, seed), 80, seed)
    variance = functools.cache(lambda name, parents: regression(data, name, [[p] for p in parents])[1])
    variances = np.array([[variance(n, tuple(a for a, b in e if b == n)) for n in NAMES] for e in all_dags(NAMES)])
    edges = np.array([len(edges) for edges in all_dags(NAMES)])
    equal = -160 * (np.log(2 * np.pi * variances.mean(1)) + 1) - (edges + 1) / 2 * np.log(80)
    free = -40 * (np.log(2 * np.pi * variances) + 1).sum(1) - (edges + 4) / 2 * np.log(80)
    assert_allclose(discover(data, EqualVariance(1)).score, equal.max())
    found = discover(data, OrderSearch(1))
    assert_allclose(found.score, free.max())
    assert found.graph == DAG(all_dags(NAMES)[free.argmax()], NAMES).cpdag()


def test_equal_variance_directs_every_edge():
    truth = random_dag(15, 2)
    truth = truth.with_parameters(variances=dict.fromkeys(truth.variables, 3.0))
    found = discover(simulated(truth, 5_000), EqualVariance())
    assert truth.graph.cpdag().undirected_edges
    assert found.graph == truth.graph
    assert_allclose(list(found.model.variances.values()), 3, rtol=0.03)


METHODS = pytest.mark.parametrize("method", [GECS(), GECS(strategy="order"), EqualVariance(), OrderSearch()], ids=str)
DATA = simulated(random_bpec(6, 3, 2), 300)


@METHODS
def test_results_ignore_repetition_column_order_and_shifts(method):
    found = discover(DATA, method)
    for data in (DATA, DATA.iloc[:, [3, 0, 5, 1, 4, 2]], DATA + 1e4):
        assert discover(data, method).graph == found.graph


@METHODS
def test_one_and_two_columns(method):
    assert not discover(DATA[["x0"]], method).graph.edges
    assert discover(DATA.to_numpy()[:, :2], method).graph.nodes == ("0", "1")


@METHODS
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(x2=0.1), "'x2' is constant"),
        (DATA.assign(x3=DATA.x0 + DATA.x1 - DATA.x2 + 1e-9 * DATA.x3), "'x0', 'x1', 'x2', 'x3' are linearly"),
        (DATA.assign(x4=DATA.x4.shift()), "'x4' is empty"),
        (DATA[:5], "more than the 5 usable rows"),
        ((DATA > 0).astype(int), "may stand for categories"),
    ],
)
def test_unusable_data_is_named(method, data, message):
    with pytest.raises(ValueError, match=message):
        discover(data, method)


def test_limits_and_bad_options_are_refused_at_once():
    with pytest.raises(ValueError, match="up to 14 columns"):
        discover(np.random.default_rng(0).normal(size=(50, 15)), GECS(strategy="exact"))
    for name, value in {"penalty": 0, "edge_penalty": -1, "restarts": 1.5, "strategy": "best"}.items():
        with pytest.raises(ValueError, match=f"`{name}`"):
            GECS(**{name: value})
    with pytest.raises(TypeError, match=r"GECS\(\)"):
        discover(DATA, GECS)


@pytest.mark.parametrize("method", [GECS(), EqualVariance()], ids=str)
def test_soft_interventions_are_refused(method):
    with pytest.raises(ValueError, match="soft"):
        discover([(DATA, []), Setting(DATA, "x1", "soft")], method)


def test_a_truth_outside_the_family_brings_a_warning():
    weights = {("a", "c"): 0.8, ("b", "c"): 0.8}
    with warnings.catch_warnings(action="error"):
        discover(simulated(ColoredDAG(list(weights), weights=weights), 1_000), GECS())
    weights["c", "d"] = 0.5
    with pytest.warns(UserWarning, match="needs a weight of its own.*single_edges=True"):
        discover(simulated(ColoredDAG(list(weights), weights=weights), 1_000), GECS())
