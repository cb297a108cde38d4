import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgscm import GSCM, Constraint, only_under, positive, real, unless

MARKET = GSCM(
    {"P": positive, "S": real, "D": real},
    {
        "clearing": Constraint(lambda v: v.S - v["D"], active=unless("P")),
        "supply": Constraint(lambda v: v.S - v.slope * v.P, active=unless("S")),
        "rationing": Constraint(lambda v: v.D - 1, active=only_under({"P", "S"})),
        "budget": lambda v: v.D * v.P - 10,
    },
    {"slope": 2.0},
)
POINT = {"P": 2.0, "S": 7.0, "D": 3.0}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("", {"clearing": 4, "supply": 3, "budget": -4}),
        ("P", {"supply": 3, "budget": -4}),
        ("PS", {"rationing": 2, "budget": -4}),
        ("PSD", {"budget": -4}),
    ],
)
def test_only_active_constraints_have_residuals(target, expected):
    assert MARKET.do({name: POINT[name] for name in target}).residuals(POINT, MARKET.exogenous) == expected


def test_an_intervention_shifts_the_activation_sets():
    constraints = MARKET.do(P=1.0).constraints
    assert {"S"} in constraints["rationing"].active
    assert {"S"} not in MARKET.constraints["rationing"].active
    assert set() not in constraints["clearing"].active


def test_an_array_variable_has_an_array_of_equations():
    model = GSCM({"x": real.array(2)}, {"linear": lambda v: v.A @ v.x - 1}, {"A": [[1, 2], [3, 4]]})
    assert model.residuals({"x": jnp.ones(2)}, model.exogenous)["linear"].tolist() == [2, 6]


class Scaled(eqx.Module):
    weight: jax.Array
    name: str

    def __call__(self, v):
        return self.weight * v[self.name]


def test_the_weights_of_a_function_are_leaves():
    model = GSCM(["x"], {"scaled": Scaled(jnp.array(2.0), "x")})
    gradient = jax.grad(lambda m: m.residuals({"x": 5.0}, {})["scaled"])(model)
    assert jax.tree.leaves(gradient) == [5]
    assert model.with_functions(gradient.functions).residuals({"x": 3.0}, {}) == {"scaled": 15}


def test_a_constraint_prints_briefly():
    assert repr(MARKET.constraints["supply"]) == "Constraint(Function(<lambda>), active=unless('S'))"


def traced(function):
    return lambda: eqx.filter_jit(GSCM(["x"], {"c": function}).residuals)({"x": jnp.array(1.0)}, {})


FAULTS = {
    "at least one variable": lambda: GSCM([], {}),
    "The name 'x' appears twice among the variables.": lambda: GSCM(["x", "x"], {}),
    "'x' appears twice among the variables and exogenous variables": lambda: GSCM(["x"], {}, {"x": 1.0}),
    "must be named by strings, but got 0": lambda: GSCM([0], {}),
    "The domain of 'x' is 'positive'. Use jgscm.real": lambda: GSCM({"x": "positive"}, {}),
    "`constraints` must map names to constraints": lambda: GSCM(["x"], [lambda v: v.x]),
    "A constraint must be a function of one draw": lambda: GSCM(["x"], {"c": "x - 1"}),
    "`active` is {'x'}": lambda: Constraint(lambda v: v.x, {"x"}),
    "constraint 'c' names 'y': the variables are x": lambda: GSCM(["x"], {"c": Constraint(abs, ~unless("y"))}),
    "Constraint 'c': cannot read 'y'": traced(lambda v: v.y),
    "Constraint 'c' cannot be traced by JAX": traced(lambda v: 1 if v.x > 0 else 0),
    "Use jax.numpy in place of math and numpy": traced(lambda v: np.exp(v.x)),
    "Write `a - b` for a = b": traced(lambda v: v.x == 1),
    "must be a number or an array, but is None": traced(lambda v: None),
}


@pytest.mark.parametrize("message", FAULTS)
def test_errors(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        FAULTS[message]()
