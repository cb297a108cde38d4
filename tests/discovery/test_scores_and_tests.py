"""Scores, tests and the exact search, against slow and obvious versions."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jgscm
from jgscm import DAG, discover
from jgscm.discovery import (
    GES,
    IGSP,
    PC,
    BDeu,
    DiscreteBIC,
    Exact,
    FisherZ,
    GaussianBIC,
    GSquared,
    Knowledge,
    OrderSearch,
    categorical_data,
    linear_data,
)
from jgscm.discovery.permutations import climber
from jgscm.gaussian import conditioning, moments, random_dag
from tests.discovery.truths import DAGS, NAMES, weighted
from tests.gaussian.reference import regression

TRUTH = DAG([("a", "b"), ("b", "c"), ("a", "d"), ("c", "d")], NAMES)


def frame_of(table):
    return pd.DataFrame({name: np.asarray(table[name]) for name in table.names})


def gaussian_bic(frame, node, parents, rows):
    variance = regression(frame, node, [[parent] for parent in parents])[1]
    return -len(frame) / 2 * (np.log(2 * np.pi * variance) + 1) - (len(parents) + 1) / 2 * np.log(rows)


def counts_of(frame, node, parents):
    counts = np.zeros((3,) * (len(parents) + 1))
    np.add.at(counts, tuple(frame[name].astype(int) for name in [*parents, node]), 1)
    return counts.reshape(-1, 3)


def discrete_bic(frame, node, parents, rows):
    counts = counts_of(frame, node, parents)
    return special.xlogy(counts, counts / counts.sum(1, keepdims=True).clip(1)).sum() - len(counts) * np.log(rows)


def bdeu(frame, node, parents, rows):
    counts = counts_of(frame, node, parents)
    prior = np.full(3, 5 / counts.size)
    orders = special.gammaln(counts.sum(1) + 1) - special.gammaln(counts + 1).sum(1)
    seen = counts.sum(1) > 0
    return (stats.dirichlet_multinomial.logpmf(counts[seen], prior, counts[seen].sum(1)) - orders[seen]).sum()


@pytest.mark.parametrize("kind", [None, "hard", "soft"])
@pytest.mark.parametrize(
    ("score", "slow"), [(GaussianBIC(1), gaussian_bic), (DiscreteBIC(), discrete_bic), (BDeu(5), bdeu)]
)
def test_scores_and_the_exact_search_equal_brute_force(score, slow, kind):
    generate = functools.partial(*(linear_data, weighted(TRUTH)) if slow is gaussian_bic else (categorical_data, TRUTH))
    data = generate(150, targets=[["b"], ["b", "d"]] if kind else [], kind=kind or "hard").data
    settings = data if kind else [jgscm.Setting(data)]

    @functools.cache
    def local(node, parents):
        own = pd.concat([frame_of(setting.table) for setting in settings if node not in setting.targets])
        soft = [frame_of(setting.table) for setting in settings if node in setting.targets and kind == "soft"]
        return sum(slow(frame, node, parents, 150 * len(settings)) for frame in [own, *soft])

    bound = score.bind(data)
    for node, parents in ((0, []), (1, [3, 0]), (3, [0, 1, 2])):
        toggled = [set(parents) ^ {other} - {node} for other in range(4)]
        expected = [local(NAMES[node], tuple(NAMES[i] for i in sorted(own))) for own in toggled]
        assert_allclose(bound.local(node, parents) + bound.toggles(node, parents), expected)
    totals = {dag: sum(local(node, dag.parents(node)) for node in NAMES) for dag in DAGS}
    best = max(totals, key=totals.get)
    found = discover(data, Exact(score=score))
    assert found.optimal
    assert found.graph == best.cpdag([setting.targets for setting in settings])
    assert_allclose([found.score, discover(data, OrderSearch(score=score)).score], totals[best])
    if slow is gaussian_bic:
        assert_allclose(jgscm.fit(found, data).bic, found.score)
    permitted = [dag for dag in DAGS if dag.edge("d", "b") == "-->" and dag.edge("a", "d") != "-->"]
    found = discover(data, Exact(score=score, knowledge=Knowledge([("d", "b")], [("a", "d")])))
    assert_allclose(found.score, max(map(totals.get, permitted)))


def test_the_default_reaches_the_optimum_on_twenty_columns():
    for seed in range(3):
        data = linear_data(random_dag(20 if seed else 14, 4 + seed, seed), 300, seed).data
        assert_allclose(discover(data).score, discover(data, Exact()).score)


def test_a_full_memo_changes_nothing(monkeypatch):
    data = linear_data(random_dag(15, 6), 500).data
    expected = discover(data)
    monkeypatch.setattr(climber, "CAPACITY", 1)
    assert discover(data).graph == expected.graph


def test_fishers_z_and_invariance_equal_regressions():
    data = linear_data(weighted(TRUTH), 60, targets=["c"]).data
    first, second = (frame_of(setting.table) for setting in data)
    tests = FisherZ().bind(data)

    def residuals(frame, node, given):
        weights, _, design = regression(frame, node, [[name] for name in given])
        return frame[node] - design @ weights

    partial = np.corrcoef(residuals(first, "a", "bd"), residuals(first, "c", "bd"))[0, 1]
    assert_allclose(
        tests.independent((0,), np.array([[0, 2, 1, 3]])), 2 * stats.norm.sf(55**0.5 * abs(np.arctanh(partial)))
    )
    one, two, both = ((residuals(frame, "d", "a") ** 2).sum() for frame in (first, second, pd.concat([first, second])))
    chow = stats.f.sf((both - one - two) / 2 / ((one + two) / 116), 2, 116)
    spread = 2 * stats.f.sf(max(one / two, two / one), 58, 58)
    assert_allclose(tests.invariant((0,), (1,), np.array([[3, 0]])), 2 * min(chow, spread))


def test_tests_that_share_their_algebra_equal_regressions():
    frame = linear_data(random_dag(7, 3), 60).data
    tests, expected = FisherZ().bind(frame), []
    for other in range(1, 7):
        design = np.column_stack([np.ones(60), np.delete(frame.to_numpy(), [0, other], axis=1)])
        ends = frame.to_numpy()[:, [0, other]]
        partial = np.corrcoef((ends - design @ np.linalg.lstsq(design, ends)[0]).T)[0, 1]
        expected.append(2 * stats.norm.sf(52**0.5 * abs(np.arctanh(partial))))
    assert_allclose(tests.each_given_the_rest((0,), 0, np.arange(6, 0, -1)), expected[::-1])
    assert_allclose(tests.independent((0,), np.arange(7)[None]), expected[0])


@pytest.mark.parametrize(("levels", "widths"), [(3, (3, 4, 8)), (20, (3,))])
def test_g_squared_equals_contingency_tables(levels, widths):
    frame = categorical_data(random_dag(8, 2 if levels == 3 else 0).graph, 400, levels=levels).data.astype(int)
    queries = np.array([[0, 1, 2, 3, 4, 5, 6, 7], [7, 1, 2, 3, 4, 5, 6, 0]])
    for width in widths:
        expected = []
        for a, b, *given in frame.columns.to_numpy()[queries[:, :width]]:
            tables = [pd.crosstab(rows[a], rows[b]) for _, rows in frame.groupby(given) if rows[a].nunique() > 1]
            each = [stats.chi2_contingency(table, False, "log-likelihood") for table in tables]
            expected.append(stats.chi2.sf(sum(one.statistic for one in each), sum(one.dof for one in each)))
        assert_allclose(GSquared().bind(frame).independent((0,), queries[:, :width]), expected)


def test_the_accelerators_path_equals_numpys(monkeypatch):
    data = linear_data(random_dag(6, 3), 500).data
    queries = np.array(list(itertools.permutations(range(6), 4)))

    def results():
        return FisherZ().bind(data).independent((0,), queries), GaussianBIC().bind(data).table(2)

    expected = results()
    for module in (conditioning, moments):
        monkeypatch.setattr(module, "suits_accelerator", lambda _: True)
    for found, wanted in zip(results(), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-8)


def test_a_users_score_and_test_are_used():
    simulation = linear_data(weighted(TRUTH), 2000, targets=["b"])
    data, observed = simulation.data, simulation.data[0]

    def score(table, node, parents):
        return gaussian_bic(frame_of(table), node, parents, 4000)

    def test(table, a, b, given):
        frame = frame_of(table).astype(float)
        ratio = regression(frame, b, [[n] for n in given])[1] / regression(frame, b, [[n] for n in (a, *given)])[1]
        return stats.chi2.sf(len(frame) * np.log(ratio), 1)

    for method in (OrderSearch, Exact):
        assert_allclose(discover(data, method(score=score)).score, discover(data, Exact(1)).score)
    assert discover(observed, GES(score=score)).graph == TRUTH.cpdag()
    assert discover(observed, PC(test=test)).graph == discover(observed, PC()).graph
    assert discover(data, IGSP(test=test)).graph == discover(data, IGSP()).graph
    with pytest.raises(ValueError, match="must be finite"):
        discover(data, OrderSearch(score=lambda *_: np.nan))
    with pytest.raises(ValueError, match="no p-value"):
        discover(observed, PC(test=lambda *_: 2))


def test_an_interrupt_passes_through_the_compiled_search():
    def score(table, node, parents):
        if len(parents) > 1:
            raise KeyboardInterrupt
        return len(parents)

    with pytest.raises(KeyboardInterrupt):
        discover(linear_data(weighted(TRUTH), 10).data, OrderSearch(score=score))
