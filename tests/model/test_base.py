"""Interventions, exogenous values and names, which all models share."""

import dataclasses
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

from jgscm import ODE, nonnegative

MODEL = ODE(
    lambda v: {"S": v.k - v.S, "P": v.w * v.S, "Q": 0},
    initial={"S": 1.0, "P": np.zeros(2), "Q": 0},
    exogenous={"k": 1e-50, "w": [1, 2]},
    domain=nonnegative,
    labels={"S": "sugar", "P": "twin", "Q": "twin", "k": "w"},
)
PAIR = dist.MultivariateNormal(jnp.zeros(2), jnp.eye(2))


def test_do_and_with_exogenous_leave_the_model_as_it_was():
    changed = MODEL.do(S=2.0).with_exogenous(k=3.0).do({"S": 4.0}, Q=5)
    assert (changed.interventions, changed.exogenous["k"], changed.states) == ({"S": 4, "Q": 5}, 3, ("P",))
    assert (MODEL.interventions, MODEL.exogenous["k"], MODEL.states) == ({}, 1e-50, ("S", "P", "Q"))
    assert repr(changed) == "ODE(variables: S, P, Q; exogenous: k, w, S(0), P(0), Q(0); do(S, Q))"


def test_nothing_outside_can_change_a_model():
    weights = np.ones(2)
    model = MODEL.with_exogenous(w=weights)
    weights[0] = 7
    model.interventions["S"] = 1.0
    assert (model.exogenous["w"].tolist(), model.interventions) == ([1, 1], {})
    with pytest.raises(ValueError, match="read-only"):
        model.exogenous["w"][0] = 7
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.functions = None


def test_values_are_leaves_and_targets_are_structure():
    traces = []

    @jax.jit
    def total(model):
        traces.append(model)
        return sum(model.interventions.values()) + model.exogenous["k"]

    assert total(MODEL.do(S=1.0, Q=2.0)) == 3
    assert total(MODEL.do(Q=3).do(S=4).with_exogenous(k=5)) == 12
    assert len(traces) == 1
    assert total(MODEL.do(S=1.0)) == 1
    assert len(traces) == 2


def test_a_traced_dose_passes_unchecked():
    assert jax.grad(lambda dose: MODEL.do(S=dose**3).interventions["S"])(-2.0) == 12


def test_display_names():
    assert MODEL.do(sugar=2.0).interventions == {"S": 2}
    assert MODEL.with_exogenous({"sugar(0)": 3}).exogenous["S(0)"] == 3
    assert "sugar(0)" in MODEL.exogenous
    assert "twin(0)" not in MODEL.exogenous
    assert MODEL.exogenous["w"].shape == (2,), "an id wins over a display name"


def test_batch_axes_come_before_declared_ones():
    model = MODEL.do(P=np.ones((5, 2)), S=np.ones(5)).with_exogenous(w=3.0)
    assert (model.shape("P"), model.shape("S"), model.interventions["P"].shape) == ((2,), (), (5, 2))


def test_a_joint_law_is_shared_by_its_names():
    model = ODE(lambda v: {}, {("x", "y"): PAIR}, {("a", "b"): PAIR.expand([3])})
    assert {name: (part.names, part.index) for name, part in model.exogenous.items()} == {
        "a": (("a", "b"), 0),
        "b": (("a", "b"), 1),
        "x(0)": (("x(0)", "y(0)"), 0),
        "y(0)": (("x(0)", "y(0)"), 1),
    }
    assert [domain.shape for domain in model.signature.exogenous_domains.values()] == [(3,), (3,), (), ()]
    assert model.with_exogenous(a=1.0).exogenous["b"].index == 1


FAULTS = {
    "Cannot intervene on 'SS': the variables are S, P, Q. Did you mean 'S'?": lambda: MODEL.do(SS=1.0),
    "'k': it is not one of the variables (S, P, Q). Change an exogenous value with": lambda: MODEL.do(k=1.0),
    "Hold a variable fixed with .do()": lambda: MODEL.with_exogenous(S=1.0),
    "it is the display name of P, Q": lambda: MODEL.do(twin=1.0),
    "'S' twice in one call": lambda: MODEL.do(S=1.0, sugar=2.0),
    "'S' cannot be -1. Choose a value in its domain [0, inf).": lambda: MODEL.do(S=-1),
    "'S(0)' cannot be -1e-60": lambda: MODEL.with_exogenous({"S(0)": -1e-60}),
    "'k' cannot be NaN at index 1. Give a finite number.": lambda: MODEL.with_exogenous(k=[1, math.nan]),
    "'P' cannot be inf at index (1, 0)": lambda: MODEL.do(P=[[1, 1], [math.inf, 1]]),
    "'k' must be a real number, an array or a numpyro distribution, but got '1'": lambda: MODEL.with_exogenous(k="1"),
    "but got 1j": lambda: MODEL.with_exogenous(k=1j),
    "but got None": lambda: MODEL.do(S=None),
    "but got [[1], [1, 2]]": lambda: MODEL.do(S=[[1], [1, 2]]),
    "'P' has shape (2,), but was given shape (2, 5)": lambda: MODEL.do(P=np.ones((2, 5))),
    "'k' has a NaN parameter": lambda: MODEL.with_exogenous(k=dist.Normal(math.nan, validate_args=False)),
    "a last axis of length 3": lambda: MODEL.do({("S", "P", "Q"): PAIR}),
    "The joint law of ('S', 'Q') must be a distribution": lambda: MODEL.do({("S", "Q"): [1, 2]}),
    "Expected a mapping from names to values": lambda: MODEL.do("S"),
    "There is no 'kk': the exogenous variables are k, w,": lambda: MODEL.exogenous["kk"],
    "x10, x11 and 8 more": lambda: ODE(lambda v: {}, {f"x{i}": 0 for i in range(20)}).do(y=1),
}


@pytest.mark.parametrize("message", FAULTS)
def test_errors(message):
    with pytest.raises((ValueError, TypeError, KeyError), match=re.escape(message)):
        FAULTS[message]()
