import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import ODE, SCM

# P settles at k S / (1 + S).
pump = ODE(
    lambda v: {"S": -v.S, "P": v.k * v.S / (1 + v.S) - v.P},
    {"S": 1.0, "P": 0.0},
    {"k": dist.LogNormal(1, 0.5)},
    jgscm.nonnegative,
)
K = np.asarray(jgscm.sample(pump.do(S=1.0), 3, 200).exogenous["k"], float)


@pytest.mark.parametrize(("each", "share"), [(False, 2 / K.mean()), (True, 2 * K.mean() / np.mean(K**2))])
def test_the_mean_or_each_draw_comes_to_the_goal(each, share):
    found = jgscm.design(pump, ["S"], {"P": 2.0}, 3, 200, each=each)
    assert_allclose(found.doses["S"], share / (1 - share), rtol=1e-5)
    assert_allclose([found.means["P"], found.solution.values["P"].mean()], share * K.mean(), rtol=1e-5)
    assert_allclose(found.standard_errors["P"], share * K.std(ddof=1) / np.sqrt(200), rtol=1e-4)
    assert found.reached != each and found.model.interventions == found.doses


def test_a_goal_out_of_reach_is_reported():
    found = jgscm.design(pump, "S", {"P": 50.0}, 3, 200, bounds={"S": (0, 9)})
    assert_allclose([found.doses["S"], found.means["P"]], [9, 0.9 * K.mean()], rtol=1e-6)
    assert not found.reached and "come closest" in repr(found)


def test_two_goals_with_a_dose_and_an_exogenous_value():
    model = SCM({"X": lambda v: 1.0, "Y": lambda v: v.X * v.a, "Z": lambda v: v.X**3 + 8}, {"a": 1.0})
    found = jgscm.design(model, ["X", "a"], {"Y": 1e4, "Z": 0.0})
    assert found.reached
    assert_allclose(list(found.doses.values()), [-2, -5e3], rtol=1e-6)


def test_losing_draws_is_no_way_to_the_goal():
    model = SCM({"X": lambda v: 2.0, "Y": lambda v: jnp.sqrt(v.X - v.U)}, {"U": dist.Uniform()})
    u = np.sort(np.asarray(jgscm.sample(model, 0, 50).exogenous["U"], float))
    found = jgscm.design(model, ["X"], {"Y": 0.5}, 0, 50)
    assert found.solution.ok.all() and not found.reached
    assert_allclose(found.doses["X"], u[-1], rtol=1e-4)
    allowed = jgscm.design(model, ["X"], {"Y": 0.5}, 0, 50, unsolved=0.6)
    assert allowed.reached and 20 <= allowed.solution.ok.sum() < 50
    assert_allclose(np.sqrt(allowed.doses["X"] - u[u < allowed.doses["X"]]).mean(), 0.5, rtol=1e-4)
    with pytest.raises(ValueError, match="No dose that was tried gives every draw"):
        jgscm.design(model, ["X"], {"Y": 0.5}, 0, 50, bounds={"X": (0, 0.5)})


def test_a_dose_that_acts_only_by_tipping_switches():
    switch = SCM({"X": lambda v: 2.0, "Y": lambda v: v.X > v.U}, {"U": dist.Normal(3.0, 0.1)})
    found = jgscm.design(switch, ["X"], {"Y": 0.3}, 0, 50)
    assert abs((found.solution.exogenous["U"] < found.doses["X"]).sum() - 15) <= 1


@pytest.mark.parametrize(
    ("targets", "goal", "message"),
    [(["Q"], {"P": 1}, "Cannot dose 'Q'"), (["S"], {"k": 1}, "goal for 'k'"), (["S"], {"P": -1}, "'P' cannot be -1")],
)
def test_bad_input(targets, goal, message):
    with pytest.raises(ValueError, match=message):
        jgscm.design(pump, targets, goal)
