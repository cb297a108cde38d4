import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

import jgscm
from jgscm import ColoredDAG
from jgscm.gaussian import random_bpec
from tests.gaussian.reference import simulated, weight_matrix

KEY = jax.random.key(0)
MODEL = random_bpec(6, 3, seed=1).with_parameters(intercepts={f"x{k}": k - 2.0 for k in range(6)})
TALK = ColoredDAG([("X1", "X2")], weights={("X1", "X2"): 4.0})


def test_moments_and_densities_match_the_matrix_formulas():
    effects = np.linalg.inv(np.eye(6) - weight_matrix(MODEL))
    mean = list(MODEL.intercepts.values()) @ effects
    covariance = effects.T @ np.diag(list(MODEL.variances.values())) @ effects
    assert_allclose(MODEL.total_effects(), effects, atol=1e-12)
    assert_allclose([[MODEL.total_effect(a, b) for b in MODEL.variables] for a in MODEL.variables], effects, atol=1e-12)
    assert_allclose(MODEL.mean(), mean)
    assert_allclose(MODEL.covariance(), covariance, atol=1e-12)
    data = simulated(MODEL, 50)
    expected = multivariate_normal(mean, covariance).logpdf(data)
    assert_allclose(MODEL.log_prob(data.iloc[:, ::-1]), expected)
    assert_allclose(MODEL.log_likelihood(data), expected.sum())


def test_the_talks_soft_interventions():
    assert_allclose(TALK.covariance().diagonal(), [1, 17])
    assert_allclose(TALK.soft_do("X1", variance=3.0).covariance().diagonal(), [3, 49])
    assert_allclose(TALK.soft_do("X2", variance=3.0).covariance().diagonal(), [1, 19])


def test_a_soft_intervention_leaves_the_rest_of_a_colour_alone():
    model = ColoredDAG({("a", "c"): 0, ("b", "c"): 0}, dict.fromkeys("abc", 1), weights={0: 2.0})
    changed = model.soft_do("c", weights={"a": 5.0}, variance=3.0)
    assert dict(changed.weights) == {("a", "c"): 5, ("b", "c"): 2}
    assert dict(changed.variances) == {"a": 1, "b": 1, "c": 3}


def test_exercise_1_intervening_on_a_collider_leaves_its_causes():
    model = ColoredDAG([("1", "3"), ("2", "3")], nodes="123", weights={("1", "3"): 2.0, ("2", "3"): -3.0})
    assert_allclose(model.do({"3": dist.Normal(5.0, 2.0)}).covariance(), np.diag([1, 1, 4]))
    assert_allclose(model.do({"3": 5.0}).mean(), [0, 0, 5])
    assert_allclose(model.do({"1": 5.0}).mean(), [5, 0, 10])


def test_a_target_has_no_term_in_the_density():
    rows = {"X1": [2.0, 2.0], "X2": [7.0, 9.5]}
    assert_allclose(TALK.log_prob([(rows, ["X1"])]), norm(8).logpdf(rows["X2"]))
    assert_allclose(TALK.do(X1=2.0).log_likelihood(rows), norm(8).logpdf(rows["X2"]).sum())


def test_samples_have_the_moments_and_equal_those_of_the_scm():
    held = MODEL.do({MODEL.graph.topological_order()[2]: 1.5})
    draws = jgscm.sample(held, KEY, 50_000)
    assert draws.ok.all()
    assert {array.dtype for array in (*draws.values.values(), *draws.exogenous.values())} == {jnp.zeros(()).dtype}
    assert_allclose(draws.to_pandas().mean(), held.mean(), atol=0.05)
    assert_allclose(draws.to_pandas().cov(), held.covariance(), atol=0.05, rtol=0.05)
    assert_allclose(jgscm.sample(held.to_scm(), KEY, 20).to_pandas(), draws.to_pandas()[:20], atol=1e-5)


def test_the_scm_answers_what_a_unit_would_have_done():
    noise = {"noise(X1)": 1.0, "noise(X2)": 0.5}  # of the unit with X1 = 1 and X2 = 4.5
    assert_allclose(jgscm.solve(TALK.to_scm().do(X1=2.0), noise).values["X2"], 8.5)


def test_doses_and_parameters_are_batches_with_paired_draws():
    values = jgscm.sample(TALK.do(X1=np.array([0.0, 1.0, 2.0])), KEY, 5).values["X2"]
    assert_allclose(np.diff(values, axis=0), np.full((2, 5), 4), rtol=1e-5)
    batch = TALK.with_parameters(weights={("X1", "X2"): np.array([1.0, 2.0, 3.0])})
    assert_allclose(batch.covariance()[:, 1, 1], [2, 5, 10])


@pytest.mark.parametrize("x64", [False, True])
def test_derivatives_under_jit_and_vmap(x64):
    rows = {"X1": [1.0, 2.0], "X2": [3.0, 1.0]}

    def quantities(weight):
        model = TALK.with_parameters(weights={("X1", "X2"): weight})
        draws = jgscm.sample(model.do(X1=3.0), KEY, 4)
        return jnp.stack([model.covariance()[1, 1], model.log_likelihood(rows), draws.values["X2"].mean()])

    with jax.enable_x64(x64), jax.numpy_rank_promotion("raise"):
        slopes = jax.jit(jax.vmap(jax.jacrev(quantities)))(jnp.array([1.0, 2.0]))
    assert_allclose(slopes, [[2, 0, 3], [4, -5, 3]], atol=1e-5)


def test_a_model_is_an_argument_of_jit():
    assert_allclose(eqx.filter_jit(lambda model: model.covariance())(TALK), [[1, 4], [4, 17]])


def test_random_bpec_dags_are_bpec():
    assert all(random_bpec(8, 3, seed, blocks).coloring.is_bpec for seed in range(10) for blocks in (1, 3))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ColoredDAG([("a", "b")]).covariance(), "no weights yet"),
        (lambda: ColoredDAG([("a", "b"), ("b", "c"), ("c", "a")]), "cycle"),
        (lambda: ColoredDAG({("a", "c"): 0, ("b", "c"): 0}, weights={("a", "c"): 1, ("b", "c"): 2}), "share a colour"),
        (lambda: TALK.with_parameters(variances={"X1": -1.0}), "variance of X1"),
        (lambda: TALK.do(X3=1.0), "X3"),
        (lambda: TALK.soft_do("X1", weights={"X2": 1.0}), "parents of 'X1'"),
        (lambda: TALK.log_prob({"X1": [1.0]}), "no column 'X2'"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_models_and_results_print_in_words():
    assert repr(TALK).startswith("ColoredDAG: 2 variables in 2 colours, 1 edge in 1 colour\n")
    table = simulated(TALK, 50)
    moments = jgscm.Moments.of([(table, []), (table[:20], ["X1"])])
    assert repr(moments) == "Moments of 2 variables (X1, X2): 50 rows, 20 rows hard on X1"
    assert repr(jgscm.gaussian.LikelihoodRatio(3.84, 1, 0.05)).endswith("1 degree of freedom: χ² = 3.84, p = 0.05")


def test_an_explanation_names_each_weight_by_its_edge():
    equations = {line.name: line.text for line in jgscm.explain(TALK).active}
    assert "'weight(X1->X2)'*X1" in equations["X2"]


def test_chunks_give_the_draws_of_one_call_and_a_new_count_compiles_nothing(caplog):
    whole = jax.jit(lambda key: jgscm.sample(TALK, key, 2_500).values["X2"])(KEY)
    jgscm.sample(TALK, KEY, 7)
    with jax.log_compiles():
        assert_allclose(jgscm.sample(TALK, KEY, 2_500).values["X2"], whole, rtol=1e-6)
    assert "Compiling" not in caplog.text
