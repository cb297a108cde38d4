import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import jgscm
from jgscm.engine import stage
from tests import enzyme

RANDOM = {f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"}


def assert_like_sample(model, interventions, n=20):
    found = jgscm.screen(model, interventions, 3, n)
    for position, doses in enumerate(interventions):
        expected = jgscm.sample(model.do(doses), 3, n)
        np.testing.assert_array_equal(found.status[position], expected.status, err_msg=str(doses))
        for name in model.variables:
            np.testing.assert_allclose(
                found.values[name][position], expected.values[name], 2e-6, 1e-9, err_msg=f"{name} {doses}"
            )
        for name in model.exogenous:
            np.testing.assert_array_equal(found.exogenous[name][position], expected.exogenous[name])
    assert list(found.exogenous) == list(model.exogenous)


def test_all_of_table_2_with_one_kernel(monkeypatch):
    built, kernel = [], stage.NativeKernel
    monkeypatch.setattr(stage, "NativeKernel", lambda *args: built.append(args) or kernel(*args))
    doses = {"S": 0.7, "E": 1.3, "C": 0.4 / 1.1, "P": 0.9}
    interventions = [
        {name: doses[name] for name in target} for k in range(5) for target in itertools.combinations("SECP", k)
    ]
    found = jgscm.screen(enzyme.ode.with_exogenous(RANDOM), interventions, 0, 50)
    assert len(built) == 1 and found.status.shape == (16, 50)
    for position, held in enumerate(interventions):
        expected = enzyme.table_2(
            {name: np.asarray(value[position], float) for name, value in found.exogenous.items()} | enzyme.RATES, held
        )
        assert found.ok[position].all(), held
        for name in "SECP":
            np.testing.assert_allclose(found.values[name][position], expected[name], rtol=2e-6, err_msg=str(held))


def test_a_held_variable_shields_others_from_a_runaway():
    chain = jgscm.read_antimony("->A; 1; ->B; A; B->; B; ->C; B; C->; 2*C; A=0; B=0; C=0")
    assert_like_sample(chain, [{}, {"B": 3.0}, {"A": 1.0}], n=1)


def test_rules_events_volumes_batches_and_random_doses():
    text = "compartment V=1; species X in V, Y in V; V'=2-V; ->X; r; X->Y; X; Y->; k*Y;"
    text += "r:=1+w; w=0; k=1; X=0; Y=1; at time>9: w=1, Y=5"
    model = jgscm.read_antimony(text).with_exogenous(k=[1.0, 2.0])
    assert_like_sample(model, [{"r": 4.0}, {"w": 2.0}, {"X": dist.LogNormal()}, {"Y": 0.5, "V": 3.0}], n=3)


def test_an_scm_is_screened_with_one_kernel(monkeypatch):
    equations = {
        "a": lambda v: v.u,
        "b": lambda v: jnp.log(v.a) * jnp.arange(2.0),
        "c": lambda v: v.b.sum() + v.w,
    }
    model = jgscm.SCM(equations, {"u": dist.Normal(1.0), "w": dist.Normal()})
    interventions = [{}, {"a": 2.0}, {"b": 1.0}, {"b": np.array([3.0, 4.0]), "a": -1.0}, {"c": 0.0}]
    built, kernel = [], stage.NativeKernel
    monkeypatch.setattr(stage, "NativeKernel", lambda *args: built.append(args) or kernel(*args))
    found = jgscm.screen(model, interventions, 3, 20)
    assert len(built) == 1 and found.ok[1:4].all() and not found.ok[0].all()
    assert_like_sample(model, interventions)


def test_an_equation_that_a_screen_replaces_leaves_no_nan_in_a_gradient():
    def mean(a):
        equations = {"x": lambda v: v.a + v.u, "y": lambda v: jnp.sqrt(v.x), "z": lambda v: v.x * v.y}
        model = jgscm.SCM(equations, {"a": a, "u": dist.Normal()})
        return jgscm.screen(model, [{"y": 3.0}, {"x": 2.0}], 3, 50).values["z"][0].mean()

    np.testing.assert_allclose(jax.grad(mean)(0.0), 3, rtol=1e-6)


def test_a_gscm_is_screened_too():
    assert_like_sample(enzyme.gscm.with_exogenous(RANDOM), [{"S": 1.0}, {}, {"C": 2.0}])


def test_derivatives_with_respect_to_the_doses():
    def product(doses):
        return jgscm.screen(enzyme.ode, [{"S": doses[0]}, {"E": doses[1]}], 0, 1).values["S"][:, 0]

    slopes = jax.jit(jax.jacrev(product))(jnp.array([1.0, 2.0]))
    np.testing.assert_allclose(slopes, [[1, 0], [0, -(0.4 / 1.1) * 1.4 / 4]], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("interventions", "message"),
    [([], "list of one or more"), ({"S": 1.0}, "list of one or more"), ([{"Q": 1.0}], "'Q'")],
)
def test_bad_interventions(interventions, message):
    with pytest.raises(ValueError, match=message):
        jgscm.screen(enzyme.ode, interventions, 0, 1)
