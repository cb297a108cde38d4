import itertools
import math
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm import CStree
from jgscm.cstree import PosteriorMean, inference, random_cstree
from tests.cstree.reference import MIXED, joint, matches, outcomes, simulated, stage_score, with_random_probabilities

TREE = random_cstree(MIXED, 3, split_probability=0.85)
FIRST, MIDDLE, LAST = TREE.order[::2]
# No variable is in all of its contexts, so no sequence of splits makes it.
PINWHEEL = [{"a": 0, "b": 1}, {"b": 0, "c": 1}, {"c": 0, "a": 1}, dict.fromkeys("abc", 0), dict.fromkeys("abc", 1)]


def trees():
    yield from (random_cstree(MIXED, seed, context_size=2 + seed % 2) for seed in range(4))
    yield with_random_probabilities(CStree(dict.fromkeys("abcd", 2), {"d": PINWHEEL}))
    yield with_random_probabilities(CStree.from_dag([("b", "a"), ("c", "a"), ("a", "e")], MIXED))


def assert_drawn_from(tree, draws, expected):
    frame = outcomes(tree)
    counts = tree.decode(draws).astype(object).value_counts().reindex(pd.MultiIndex.from_frame(frame), fill_value=0)
    total = counts.sum()
    assert not counts[expected == 0].any()
    assert (abs(counts - total * expected) <= 5 * np.sqrt(total * expected) + 2).all()


def test_log_prob_is_the_product_along_the_order():
    for tree in trees():
        assert_allclose(np.exp(tree.log_prob(outcomes(tree))), joint(tree), rtol=1e-12)
        assert_allclose(joint(tree).sum(), 1)


def test_conditional_probabilities_equal_sums_over_the_joint_table():
    generator = np.random.default_rng(0)
    for tree in trees():
        frame, shares = outcomes(tree), joint(tree)
        for _ in range(15):
            event, given = (
                frame[generator.choice(tree.variables, size, replace=False)]
                .sample(random_state=generator)
                .to_dict("records")[0]
                for size in generator.integers(1, 4, 2)
            )
            inside = matches(frame, given)
            assert_allclose(
                tree.probability(event, given), shares[inside] @ matches(frame, event)[inside] / shares[inside].sum()
            )


@pytest.mark.parametrize("cheap", [0, 2**14])
def test_prediction_sums_out_missing_cells_and_columns(cheap, monkeypatch):
    monkeypatch.setattr(inference, "_CHEAP", cheap)
    frame, shares = outcomes(TREE), joint(TREE)
    rows = simulated(TREE, 25).astype(object).mask(np.random.default_rng(0).random((25, 5)) < 0.4).drop(columns=MIDDLE)
    for target in (FIRST, LAST):
        expected = []
        for _, row in rows.drop(columns=target).iterrows():
            weights = shares * matches(frame, row.dropna().to_dict())
            expected.append([weights @ (frame[target] == c) / weights.sum() for c in TREE.categories[target]])
        assert_allclose(TREE.predict_proba(rows, target), expected)
        assert TREE.predict(rows, target).tolist() == [TREE.categories[target][k] for k in np.argmax(expected, 1)]


def test_nothing_is_as_large_as_the_joint_table():
    # 1,500 children would underflow, and the last variable has parents with 10¹¹ outcomes.
    children = {f"x{k}": 2 for k in range(1_500)}
    star = CStree(
        {"hub": 2, **children},
        {name: [{"hub": 0}, {"hub": 1}] for name in children},
        {"hub": [0.5, 0.5], **dict.fromkeys(children, ((0.9, 0.1), (0.1, 0.9)))},
    )
    given = {name: int(k <= 750) for k, name in enumerate(children)}
    assert_allclose(star.probability({"hub": 1}, given), 81 / 82)

    wide = [{"k": v, f"l{v}": w} for v in range(10) for w in range(10)]
    tree = with_random_probabilities(CStree({"k": 10, **{f"l{v}": 10 for v in range(10)}, "y": 2}, {"y": wide}))
    own = tree.probabilities
    expected = sum(own["k"][0, v] * own[f"l{v}"][0] @ own["y"][10 * v : 10 * v + 10, 1] for v in range(10))
    assert_allclose(tree.probability({"y": 1}), expected)


def test_a_query_beyond_the_limit_names_the_alternative():
    pairs = list(itertools.combinations(map(str, range(28)), 2))
    effects = {f"{a}+{b}": (a, b) for a, b in pairs}
    edges = [(cause, effect) for effect, causes in effects.items() for cause in causes]
    tree = with_random_probabilities(CStree.from_dag(edges, dict.fromkeys([*map(str, range(28)), *effects], 2)))
    with pytest.raises(ValueError, match=r"jgscm\.sample"):
        tree.probability({"0": 0}, dict.fromkeys(effects, 0))


def test_draws_follow_the_model_and_stay_paired():
    free = jgscm.sample(TREE, 0, 20_000)
    assert free.ok.all()
    assert_drawn_from(TREE, free, joint(TREE))
    assert set(np.unique(free.values["c"])) == {1, 5}
    assert_allclose(TREE.log_prob(dict(free.values)), TREE.log_prob(TREE.decode(free)))

    size, category = len(TREE.categories[MIDDLE]), TREE.categories[MIDDLE][1]
    held = jgscm.sample(TREE.do({MIDDLE: category}), 0, 20_000)
    assert_drawn_from(TREE, held, joint(TREE, **{MIDDLE: np.eye(size)[1]}))
    same = held.values[MIDDLE] == free.values[MIDDLE]
    assert_array_equal(held.values[LAST][same], free.values[LAST][same])

    batch = jgscm.sample(TREE.do({MIDDLE: list(TREE.categories[MIDDLE])}), 0, 50)
    assert batch.status.shape == (size, 50)
    assert_array_equal(batch.values[LAST][1], held.values[LAST][:50])
    with jax.enable_x64(not jax.config.jax_enable_x64):
        assert_array_equal(jgscm.sample(TREE, 0, 50).values[LAST], free.values[LAST][:50])


def test_noises_are_quantiles():
    coin = CStree({"x": 4}, probabilities={"x": [0, 0.3, 0.7, 0]})
    assert list(coin.exogenous) == ["noise(x)"]
    drawn = jgscm.sample(coin.with_exogenous({"noise(x)": [0, 0.29, 0.31, 1]}), 0, 1)
    assert drawn.values["x"].ravel().tolist() == [1, 1, 2, 2]
    with pytest.raises(ValueError, match="noise of 'x'"):
        coin.with_exogenous({"noise(x)": 0.5}).probability({"x": 1})


def test_interventions_truncate_the_product():
    frame, event = outcomes(TREE), {"a": "x", "e": "q"}
    for dose, law in [(2, [0, 0, 1]), ({0: 0.25, 2: 0.75}, [0.25, 0, 0.75]), (dist.Bernoulli(0.25), [0.75, 0.25, 0])]:
        held, expected = TREE.do(b=dose), joint(TREE, b=law)
        assert_allclose(np.exp(held.log_prob(frame)), expected, rtol=1e-6)
        assert_allclose(held.probability(event), expected @ matches(frame, event), rtol=1e-6)
        assert not held.graph.parents("b")
    assert_allclose(TREE.do(b=[0, 2]).probability(event), [TREE.do(b=dose).probability(event) for dose in (0, 2)])

    when = {name: TREE.categories[name][0] for name in TREE.order[1:3]}
    changed, size = TREE.soft_do(LAST, TREE.categories[LAST][0], when), len(TREE.categories[LAST])
    assert_allclose(joint(changed), np.where(matches(frame, when), joint(TREE, **{LAST: np.eye(size)[0]}), joint(TREE)))


def test_fits_and_scores_follow_from_counts():
    data, experiment = simulated(TREE, 120), simulated(TREE, 80, 1, b=[0, 1, 0])
    both, settings = pd.concat([data, experiment]), [(data, []), (experiment, ["b"])]
    best, mean = jgscm.fit(TREE, settings), jgscm.fit(TREE, settings, method=PosteriorMean(3))
    score = 0.0
    for name, categories in TREE.categories.items():
        rows = data if name == "b" else both
        for at, context in enumerate(TREE.contexts[name]):
            counts = np.array([matches(rows, {**context, name: category}).sum() for category in categories])
            prior = 3 / math.prod(len(TREE.categories[other]) for other in (name, *context))
            assert_allclose(mean.model.probabilities[name][at], (counts + prior) / (counts + prior).sum())
            if total := counts.sum():
                assert_allclose(best.model.probabilities[name][at], counts / total)
                assert_allclose(best.standard_errors[name][at], np.sqrt(counts * (total - counts) / total**3))
            score += stage_score(rows, TREE.categories, name, context, 3)
    assert_allclose(TREE.bdeu(settings, 3), score)
    assert_allclose(best.log_likelihood, best.model.log_likelihood(settings))
    dimension = sum((len(TREE.categories[name]) - 1) * len(TREE.contexts[name]) for name in MIXED)
    assert_allclose(best.bic, best.log_likelihood - dimension / 2 * math.log(200))


def test_unseen_categories_and_contexts_keep_distributions_whole():
    tree = CStree({"a": ["x", "y"], "one": ["only"], "b": 3}, {"b": [{"a": "x", "one": "only"}, {"a": "y"}]})
    data = {"a": ["x"] * 4, "one": ["only"] * 4, "b": [0, 0, 0, 1]}
    best, mean = jgscm.fit(tree, data), jgscm.fit(tree, data, method=PosteriorMean())
    assert_allclose(best.model.probabilities["b"], [[0.75, 0.25, 0], [1 / 3] * 3])
    assert np.isnan(best.standard_errors["b"][1]).all()
    assert_allclose(mean.model.probabilities["b"].sum(1), 1)
    novel = {"a": ["x"], "one": ["only"], "b": [2]}
    assert best.model.log_prob(novel) == -np.inf < mean.model.log_prob(novel)
    with pytest.raises(ValueError, match="Row 0 has probability 0"):
        best.model.predict(novel, "a")
    with pytest.raises(ValueError, match="probability 0"):
        best.model.probability({"a": "x"}, {"b": 2})
    with pytest.raises(ValueError, match="Column 'a' has the value 'z'"):
        mean.model.log_prob(novel | {"a": ["z"]})
    with pytest.raises(ValueError, match="Column 'b' is empty"):
        jgscm.fit(tree, data | {"b": [0, None, 0, 1]})


def test_it_works_under_transformations():
    def coin(share):
        laws = {"a": jnp.stack([1 - share, share]), "b": [[0.9, 0.1], [0.2, 0.8]]}
        return CStree({"a": 2, "b": 2}, {"b": [{"a": 0}, {"a": 1}]}, laws)

    data = {"a": np.array([1, 1, 0]), "b": np.array([0, 1, 1])}
    assert_allclose(jax.jit(jax.grad(lambda p: coin(p).log_likelihood(data)))(0.25), 2 / 0.25 - 1 / 0.75, rtol=1e-5)
    assert_allclose(jax.jit(jax.grad(lambda p: coin(p).probability({"b": 1})))(0.25), 0.7, rtol=1e-5)
    tree = coin(jnp.array(0.25))
    assert_allclose(jax.jit(lambda rows: jgscm.fit(tree, rows).bic)(data), jgscm.fit(tree, data).bic, rtol=1e-5)
    drawn = eqx.filter_jit(lambda model, doses: jgscm.sample(model.do(a=doses), 0, 5))(tree, jnp.array([1, 7]))
    assert drawn.status[:, 0].tolist() == [jgscm.Status.SOLVED, jgscm.Status.INVALID]
    assert (drawn.values["a"][0] == 1).all()
    assert eqx.tree_equal(pickle.loads(pickle.dumps(TREE)), TREE)


@pytest.mark.parametrize(
    ("contexts", "probabilities", "message"),
    [
        ({"b": [{"a": 0}]}, None, "No context of 'b' covers the case a = 1"),
        ({"b": [{"a": 0}, {}]}, None, "both cover the case a = 0"),
        ({"a": [{"b": 0}, {"b": 1}]}, None, "does not come before"),
        ({"b": [{"a": 0}, {"a": 2}]}, None, "'a' has no category 2"),
        ({"z": [{}]}, None, "the variables are a, b"),
        ({}, {"a": [0.5, 0.5]}, "probabilities of 'b' are missing"),
        ({}, {"a": [0.5, 0.5], "b": [0.995, 0.5]}, "of 'b' must be 0 or more and add up to 1"),
        ({"b": [{"a": 0}, {"a": 1}]}, {"a": [0.5, 0.5], "b": [0.5, 0.5]}, "each of its 2 contexts"),
    ],
)
def test_bad_models_are_refused(contexts, probabilities, message):
    with pytest.raises(ValueError, match=message):
        CStree({"a": 2, "b": 2}, contexts, probabilities)


def test_draws_come_back_as_their_categories():
    categories = {"sky": ["sun", "rain"], "wet": [True, False], "depth": [0.1, 0.2], "drops": [7, 0]}
    draws = jgscm.sample(CStree(categories, None, {name: [1, 0] for name in categories}).do(sky=["rain", "sun"]), 0, 1)
    assert str(draws.to_pandas().to_numpy().tolist()) == "[['rain', True, 0.1, 7], ['sun', True, 0.1, 7]]"
    assert "sky:  sun 0.5, rain 0.5" in repr(draws)
