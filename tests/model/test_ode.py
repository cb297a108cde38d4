import pickle
import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgscm import ODE, positive

MODEL = ODE(
    lambda v: {"x": v.k - v.total, "y": v["y(0)"] - v.y},
    initial={"x": 1.0, "y": lambda v: v.k * v.double},
    exogenous={"k": 3.0},
    rules={"total": lambda v: v.double + v.y, "double": lambda v: 2 * v.x},
)


def test_rules_follow_the_states():
    state = {"x": 2.0, "y": 5.0}
    assert (MODEL.variables, MODEL.states) == (("x", "y", "total", "double"), ("x", "y"))
    assert MODEL.values(state, MODEL.exogenous) == state | {"total": 9, "double": 4}
    assert MODEL.rates(state, MODEL.exogenous) == {"x": -6, "y": 1}


def test_a_dose_replaces_a_rate_or_a_rule():
    held = MODEL.do(y=5.0, double=10.0)
    assert held.rates({"x": 2.0} | held.interventions, held.exogenous) == {"x": -12}


@pytest.mark.parametrize(
    ("model", "expected"),
    [(MODEL, 6), (MODEL.with_exogenous({"x(0)": 2}), 12), (MODEL.with_exogenous({"y(0)": 4}), 4), (MODEL.do(x=9), 6)],
)
def test_a_computed_initial_value(model, expected):
    assert model.initial_state(model.exogenous)["y"] == expected


def test_a_function_can_ask_what_is_held():
    model = ODE(lambda v: {"x": 1, "y": 0 if v["do(x)"] else 1}, {"x": 0, "y": 0})
    state = {"x": 0.0, "y": 0.0}
    assert (model.rates(state, {})["y"], model.do(x=0).rates(state, {})["y"]) == (1, 0)


def test_a_scalar_stands_for_every_element():
    model = ODE(lambda v: {"x": 1}, {"x": np.zeros((2, 3))})
    assert model.rates({"x": jnp.zeros((2, 3))}, {})["x"].tolist() == [[1] * 3] * 2


def test_a_rule_that_is_first_read_inside_a_branch():
    def rates(v):
        return {"x": jax.lax.cond(v.x > 0, lambda: v.square, lambda: -v.square) + v.square}

    model = ODE(rates, {"x": 0.0}, rules={"square": lambda v: v.x**2})
    assert jax.jit(lambda x: model.rates({"x": x}, {}))(3.0) == {"x": 18}


def test_a_chain_of_rules_longer_than_the_recursion_limit():
    rules = {f"r{i}": lambda v, i=i: v[f"r{i - 1}"] + 1 for i in range(1500, 0, -1)}
    model = ODE(lambda v: {"r0": v.r1500 + v.r700}, {"r0": 0.0}, rules=rules)
    assert model.rates({"r0": 1.0}, {}) == {"r0": 2202}


def evaluated(rates, **options):
    return lambda: ODE(rates, {"x": 1.0}, **options).rates({"x": 1.0}, {})


RING = {f"r{i}": lambda v, i=i: v[f"r{(i + 1) % 100}"] for i in range(100)}
FAULTS = {
    "at least one variable": lambda: ODE(lambda v: {}, {}),
    "`rates` must be a function": lambda: ODE({"x": 1}, {"x": 1}),
    "The rule for 'y' must be a function": evaluated(abs, rules={"y": 1}),
    "'x' appears twice": evaluated(abs, rules={"x": abs}),
    "`domain` names 'y'": evaluated(abs, domain={"y": positive}),
    "`structural` names 'volume'": evaluated(abs, structural="volume"),
    "'x(0)' cannot be 0": lambda: ODE(abs, {"x": 0}, domain=positive),
    "must return a dict from variable names to rates, not a list": evaluated(lambda v: [1]),
    "returns a rate for 'y'": evaluated(lambda v: {"x": 1, "y": 1}),
    "returns no rate for x": evaluated(lambda v: {}),
    "The rate of 'x' has shape (2,), but the variable has shape ()": evaluated(lambda v: {"x": jnp.ones(2)}),
    "The formula for 'y': cannot read 'z'": evaluated(lambda v: {"x": v.y}, rules={"y": lambda v: v.z}),
    "a cycle: y -> z -> y": evaluated(lambda v: {"x": v.y}, rules={"y": lambda v: v.z, "z": lambda v: v.y}),
    "r98 -> r99 -> r0.": evaluated(lambda v: {"x": v.r0}, rules=RING),
}


@pytest.mark.parametrize("message", FAULTS)
def test_errors(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        FAULTS[message]()


class Relaxation(eqx.Module):
    level: np.ndarray

    def __call__(self, v):
        return {"x": self.level - v.x}


def test_a_model_with_a_module_survives_a_pickle():
    model = pickle.loads(pickle.dumps(ODE(Relaxation(np.array(2.0)), {"x": 0.0})))
    assert model.rates({"x": 0.5}, {"x(0)": 0.0}) == {"x": 1.5}


def test_reading_the_time_without_naming_it():
    forced = ODE(lambda v: {"x": v.t - v.x}, {"x": 0.0})
    with pytest.raises(ValueError, match=r"cannot read 't'.*time='t'"):
        forced.rates({"x": 1.0}, {})
