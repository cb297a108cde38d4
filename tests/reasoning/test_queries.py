import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jgscm
from jgscm import SCM, paper
from jgscm.reasoning import average_effect, counterfactual, dose_response

ENZYME = paper.enzyme().with_exogenous({f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"})
LINE = SCM({"X": lambda v: v.U, "Y": lambda v: 4 * v.X + v.W}, {"U": dist.Normal(), "W": dist.Normal()})


def assert_drawn_from(draws, mean, sd, size):
    assert abs(np.mean(draws) - mean) < 4 * sd / np.sqrt(size)
    assert abs(np.std(draws) / sd - 1) < 4 / np.sqrt(size)


def test_a_dose_response_curve_has_paired_errors():
    doses = np.array([0.5, 2.0])
    curve, share = dose_response(ENZYME, "S", doses, 0, 4000), doses / (1.4 + doses)
    assert (abs(curve.mean["C"] - 2.5 * share) < 4 * curve.mean_error["C"]).all()
    spread = 1.5 / np.sqrt(6 * 4000)  # of the mean of E(0) + C(0)
    assert_allclose(curve.standard_error["E"], share * spread, rtol=0.05)
    assert_allclose(curve.effect["E"], -np.asarray(curve.effect["C"]), rtol=1e-4)
    assert curve.changed.tolist() == curve.unsolved.tolist() == [0, 0]


def test_draws_with_no_solution_are_counted():
    curve = dose_response(ENZYME, "k0", [0.4, 2.0, 9.0], 0, 500)
    total = curve.control.exogenous["E(0)"] + curve.control.exogenous["C(0)"]
    short = int(np.sum(total < 2.0 / 1.1))
    assert curve.changed.tolist() == curve.unsolved.tolist() == [0, short, 500]
    assert_allclose(curve.effect["P"], [0, 3.2, np.nan], atol=1e-5)
    assert f"{short} unsolved under treatment" in str(curve)


def test_an_effect_is_differentiable():
    def effect(dose):
        return average_effect(LINE.do(X=dose), LINE.do(X=0.0), 0, 100).effect["Y"]

    assert_allclose(jax.jit(jax.value_and_grad(effect))(2.0), [8, 4], rtol=1e-5)


def test_counterfactuals_of_a_linear_model():
    assert_allclose(counterfactual(LINE, {"X": 1.0, "Y": 4.5}, {"X": 2.0}, n=50).exact["Y"], 8.5)
    partial = counterfactual(LINE, {"Y": 4.5}, {"X": 0.0})
    assert "Y" not in partial.exact
    assert_drawn_from(partial.values["Y"], 4.5 / 17, np.sqrt(16 / 17), 1000)
    noisy = counterfactual(LINE, {"X": 1.0, "Y": 6.0}, {"X": 0.0}, noise={"Y": 1.0})
    assert_drawn_from(noisy.values["Y"], 1.0, np.sqrt(0.5), 1000)


def test_an_equilibrium_fixes_the_total_enzyme_but_not_its_parts():
    observed = jgscm.solve(paper.enzyme()).values
    assert_allclose(counterfactual(ENZYME, observed, {"S": 2.0}, n=50).exact["C"], 4 / 3.4, rtol=1e-5)
    pushed = counterfactual(ENZYME, observed, lambda model: model.push(C=0.0), n=150)
    assert pushed.exact.keys() == {"C", "P"}
    assert_drawn_from(pushed.values["E"] + 0.4 / 1.1, 1.0, np.sqrt(1 / 12), 150)


def test_several_roots_are_weighted_by_density_and_slope():
    model = SCM({"X": lambda v: v.U, "Y": lambda v: jnp.where(v.X > 0, 2 * v.X, -v.X)}, {"U": dist.Normal(0.3, 1.0)})
    draws = counterfactual(model, {"Y": 1.0}, {}, n=4000).values["X"]
    right, left = stats.norm.pdf(0.5, 0.3) / 2, stats.norm.pdf(-1, 0.3)
    assert abs(np.mean(draws > 0) - right / (right + left)) < 0.02


def test_a_discrete_cause_chooses_which_noise_is_seen():
    equations = {"B": lambda v: v.coin, "Y": lambda v: jnp.where(v.B > 0, v.U, v.W)}
    model = SCM(equations, {"coin": dist.Bernoulli(0.5), "U": dist.Normal(), "W": dist.Normal(0.0, 3.0)})
    heads, tails = stats.norm.pdf(2), stats.norm.pdf(2, 0, 3)
    assert abs(np.mean(counterfactual(model, {"Y": 2.0}, {}).values["B"]) - heads / (heads + tails)) < 0.06


def test_a_censored_observation_and_a_joint_law():
    law = dist.MultivariateNormal(np.zeros(2), np.array([[1, 0.8], [0.8, 1]]))
    model = SCM({"X": lambda v: jnp.maximum(v.U, 0), "Y": lambda v: v.W}, {("U", "W"): law})
    assert_drawn_from(counterfactual(model, {"X": 1.0}, {}).values["Y"], 0.8, 0.6, 1000)
    mean = -0.8 * np.sqrt(2 / np.pi)
    assert_drawn_from(counterfactual(model, {"X": 0.0}, {}).values["Y"], mean, np.sqrt(1 - mean**2), 1000)


def test_bad_input():
    copy = SCM({"X": lambda v: v.U, "Y": lambda v: v.X}, {"U": dist.Normal()})
    with pytest.raises(ValueError, match="No exogenous values"):
        counterfactual(copy, {"X": 1.0, "Y": 2.0}, {}, n=10)
    with pytest.raises(ValueError, match="Cannot observe 'Z'"):
        counterfactual(copy, {"Z": 1.0}, {})
    with pytest.raises(ValueError, match="cannot be NaN"):
        counterfactual(copy, {"X": np.nan}, {})
    with pytest.raises(ValueError, match="do not match"):
        average_effect(LINE.do(X=[1.0, 2.0]), LINE.do(X=[1.0, 2.0, 3.0]), 0, 10)


def test_a_learned_model_and_a_second_question_about_other_numbers():
    x, w = np.random.default_rng(0).normal(size=(2, 50))
    learned = jgscm.fit(jgscm.ColoredDAG([("X", "Y")]), {"X": x, "Y": 3 * x + w}).model
    found = jgscm.counterfactual(learned, {"X": 1.0, "Y": 5.0}, {"X": 2.0}, n=30).exact["Y"]
    assert_allclose(found, 5 + learned.weights["X", "Y"], rtol=1e-6)
    line = jgscm.SCM(
        {"X": lambda v: v.U, "Y": lambda v: v.a * v.X + v.W}, {"a": 2.0} | dict.fromkeys("UW", dist.Normal())
    )
    for a, y in [(2.0, 5.0), (2.0, 0.0), (-1.0, 5.0)]:
        found = jgscm.counterfactual(line.with_exogenous(a=a), {"X": 1.0, "Y": y}, {"X": 2.0}, n=30).exact["Y"]
        assert_allclose(found, y + a, rtol=1e-6)
