import collections
import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp

import jgscm
from jgscm.cstree import PosteriorMean, categories_of, random_cstree, stagings
from jgscm.cstree.categories import observations
from jgscm.discovery import CStreeSearch, Knowledge, cstree_scores
from jgscm.discovery.cstree_chain import Chain
from jgscm.discovery.cstree_scores import StageScores
from tests.cstree.reference import MIXED, matches, simulated, with_random_probabilities
from tests.shared_data import SHARED, needs_shared


def enumerator(data, penalty, reach=2):
    """To each staging of a variable after some others, its penalised score, and its penalty alone."""
    categories = categories_of(data)

    @functools.cache
    def stage(name, context):
        counts = np.array([matches(data, {**dict(context), name: c}).sum() for c in categories[name]])
        prior = 1 / math.prod(len(categories[other]) for other, _ in context)
        each = prior / len(counts)
        return gammaln(prior) - gammaln(prior + counts.sum()) + (gammaln(each + counts) - gammaln(each)).sum()

    @functools.cache
    def options(name, earlier):
        found = list(stagings({other: categories[other] for other in earlier}, reach))
        priors = -penalty * np.array(list(map(len, found)), float)
        return found, priors + [sum(stage(name, frozenset(c.items())) for c in own) for own in found], priors

    return options


@pytest.mark.parametrize(
    ("rows", "penalty", "reach", "compiled"),
    [(30, 0, 2, False), (400, 1.5, 1, False), (20_000, 1, 2, True), (20, 0, 2, True)],
)
def test_the_closed_form_equals_enumeration_all_along_a_chain(rows, penalty, reach, compiled, monkeypatch):
    monkeypatch.setattr(cstree_scores, "_WORTH_COMPILING", 0 if compiled else math.inf)
    sizes = {"a": 4, "b": 3, "c": 2, "d": 2, "e": 2}
    data, names = simulated(random_cstree(sizes, 1, split_probability=1), rows), list(sizes)
    data = data.astype({name: pd.CategoricalDtype(range(size)) for name, size in sizes.items()})
    space, options = jgscm.CStree(sizes).structure, enumerator(data, penalty, reach)
    arguments = np.array(space.sizes), ~np.eye(5, dtype=bool), 1.0, penalty, reach, print
    scores, generator = StageScores.of(*observations(space.variables, data), *arguments), np.random.default_rng(0)
    chain = Chain(scores, penalty, reach, generator.permutation(5))
    for _ in range(8):
        # Noise of 0 or nearly 1 forces improbable moves, after which the running sums have cancelled.
        orders, totals = chain.run(generator.integers(5, size=20), generator.choice([0, 0.5, 1], 20))
        expected = 0.0
        for at, node in enumerate(order := orders[-1]):
            found, values, priors = options(names[node], frozenset(names[k] for k in order[:at]))
            assert_allclose(chain.log_sums()[node], logsumexp(values), rtol=0, atol=1e-6)
            best = sorted(map(sorted, scores.best_staging(node, order[:at])))
            position = [sorted(sorted(space.face(c)) for c in own) for own in found].index(best)
            assert_allclose(values[position], values.max())
            expected += logsumexp(values) - logsumexp(priors)
        assert_allclose(totals[-1], expected, rtol=0, atol=1e-5)


def test_a_variable_of_many_categories_is_summed_without_overflow():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.arange(4_000) % 40, "b": generator.integers(2, size=4_000)})
    data["c"] = np.where(data.a < 20, data.b, data.a % 2) ^ (generator.random(4_000) < 0.02)
    found = jgscm.discover(data, CStreeSearch(steps=50, knowledge=Knowledge(tiers=[["a", "b"], ["c"]])))
    assert all({"a": a, "b": b} in found.model.contexts["c"] for a in range(20) for b in range(2))
    assert np.isfinite(found.trace).all() and found.edge_probabilities.loc["b", "c"] > 0.99


@pytest.mark.parametrize("penalty", [0, None])
def test_the_chain_has_the_exact_posterior_on_four_variables(penalty):
    data = simulated(random_cstree({"a": 2, "b": 3, "c": 2, "d": 2}, 4, split_probability=0.9), 150)
    options, orders = enumerator(data, math.log(3) if penalty is None else 0), list(itertools.permutations("abcd"))
    logs, edges = np.zeros(24), np.zeros((24, 4, 4))
    for at, order in enumerate(orders):
        for rank, name in enumerate(order):
            found, values, priors = options(name, frozenset(order[:rank]))
            logs[at] += logsumexp(values) - logsumexp(priors)
            uses = [[any(cause in context for context in own) for own in found] for cause in "abcd"]
            edges[at, :, "abcd".index(name)] = uses @ np.exp(values - logsumexp(values))
    posterior = np.exp(logs - logsumexp(logs))
    assert 0.05 < posterior.max() < 0.5  # neither flat nor certain

    found = jgscm.discover(data, CStreeSearch(steps=40_000, stage_penalty=penalty))
    visits = collections.Counter(tuple(data.columns.to_numpy()[order]) for order in found.orders)
    assert_allclose([visits[order] / 20_000 for order in orders], posterior, atol=0.015)
    assert_allclose(found.edge_probabilities, np.tensordot(posterior, edges, 1), atol=0.025)
    assert_allclose(logs[orders.index(found.model.order)], logs.max())


def test_it_recovers_the_model_whatever_the_order_of_the_columns():
    truth = with_random_probabilities(random_cstree(MIXED, 3, split_probability=0.85))
    data = simulated(truth, 200_000)
    found, shuffled = (jgscm.discover(table, CStreeSearch()) for table in (data, data[list("edbca")]))
    assert found.model.is_equivalent(truth)
    assert found.graph == found.model.graph == shuffled.graph
    assert shuffled.graph.nodes == tuple("edbca")
    assert_allclose(found.score, truth.bdeu(data))
    assert_allclose(found.model.probability({"a": "x", "b": 1}), truth.probability({"a": "x", "b": 1}), atol=0.01)


def test_interventions_and_knowledge_direct_edges():
    for cause, effect in ("ab", "ba"):
        laws = {cause: [0.5, 0.5], effect: [[0.9, 0.1], [0.2, 0.8]]}
        truth = jgscm.CStree({cause: 2, effect: 2}, {effect: [{cause: 0}, {cause: 1}]}, laws)
        data, method = simulated(truth, 500), CStreeSearch(steps=100)
        found = jgscm.discover([(data, []), (simulated(truth, 500, 1, a=[0.1, 0.9]), ["a"])], method)
        assert found.graph.directed_edges == {(cause, effect)}
        assert found.edge_probabilities.loc[cause, effect] > 0.99
    data = simulated(random_cstree(MIXED, 3, split_probability=0.85), 2_000)
    banned = sorted(jgscm.discover(data, method).graph.directed_edges)[:3]
    found = jgscm.discover(data, CStreeSearch(steps=200, knowledge=Knowledge(forbidden=banned, tiers=["e", "a"])))
    assert found.graph.edges
    for edge in (*banned, ("a", "e")):
        assert edge not in found.graph.directed_edges and found.edge_probabilities.loc[edge] == 0


def test_awkward_columns_are_handled_or_named():
    data = simulated(random_cstree(MIXED, 0), 200)
    for column in (np.arange(200), [f"id{k}" for k in range(200)], np.linspace(0, 1, 200), ["u", None] * 100):
        with pytest.raises(ValueError, match="Column 'odd'"):
            jgscm.discover(data.assign(odd=column), CStreeSearch())
    found = jgscm.discover(data.assign(odd="same"), CStreeSearch(steps=100))
    assert found.model.probability({"odd": "same"}) == 1 and not found.graph.adjacent("odd")
    assert_allclose(found.score, jgscm.discover(data, CStreeSearch(steps=100)).score)
    declared = data.astype({"a": pd.CategoricalDtype(["x", "unseen", "y"])})
    model = jgscm.discover(declared, CStreeSearch(steps=100)).model
    assert 0 < model.probability({"a": "unseen"}) < 0.02
    assert np.isfinite(model.log_prob(data.assign(a="unseen"))).all()
    assert not jgscm.discover(data[["a"]], CStreeSearch(steps=10)).graph.edges


def test_what_it_cannot_do_is_refused():
    data = np.random.default_rng(0).integers(2, size=(40, 700))
    with pytest.raises(ValueError, match="too many for CStreeSearch"):
        jgscm.discover(data, CStreeSearch())
    with pytest.raises(ValueError, match="only hard ones"):
        jgscm.discover([(data[:, :2], []), jgscm.Setting(data[:, :2], ["0"], "soft")], CStreeSearch())
    for options in ({"context_size": 3}, {"steps": 0}, {"prior_weight": 0}, {"stage_penalty": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            CStreeSearch(**options)
    with pytest.raises(ValueError, match="required edges"):
        CStreeSearch(knowledge=Knowledge(required=[("0", "1")]))


@needs_shared
@pytest.mark.parametrize(("name", "gain"), [("coronary.csv", 0.1), ("alarm.csv.gz", 9.0)])
def test_public_tables_are_predicted_better_than_by_their_margins(name, gain):
    table = pd.read_csv(SHARED / "tables" / name, dtype="category").sample(1_800, random_state=0)
    train, held = table[:1_400], table[1_400:]
    margins = jgscm.fit(jgscm.CStree(categories_of(train)), train, method=PosteriorMean()).model
    assert jgscm.discover(train, CStreeSearch()).model.log_prob(held).mean() > margins.log_prob(held).mean() + gain
