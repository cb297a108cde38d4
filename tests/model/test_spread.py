import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from jgscm import GSCM, ODE, Constraint, only_under, read_antimony, vary

MODEL = ODE(
    lambda v: {"x": v.k - v.x**v.n / v.volume, "y": v.noise - v.off},
    initial={"x": 2.0, "y": lambda v: v.k},
    exogenous={"k": 1e-50, "n": 4.0, "volume": 2.0, "off": 0.0, "noise": dist.Normal()},
    labels={"x": "sugar"},
    structural=["volume"],
)


def varied(model, names=None):
    before, after = model.exogenous, vary(model, 0.2, names).exogenous
    return {name for name in before if isinstance(after[name], dist.Distribution) and after[name] is not before[name]}


@pytest.mark.parametrize("value", [3.0, 1e-50, -1e-50, [2.0, 0.0, -5.0]])
def test_the_law_is_log_normal_around_the_value(value):
    law = vary(GSCM(["x"], {}, {"k": value}), 0.3).exogenous["k"]
    with jax.enable_x64(True):
        draws = np.asarray(jax.jit(lambda law: law.sample(jax.random.key(0), (4000,)))(law)).reshape(4000, -1)
    for column, center in zip(draws.T, np.atleast_1d(value), strict=True):
        if center == 0:
            assert not column.any()
        else:
            assert stats.kstest(np.log(column / center), stats.norm(0, 0.3).cdf).statistic < 0.03


def test_the_default_is_rates_and_initial_amounts():
    assert varied(MODEL) == {"k", "x(0)"}
    assert varied(MODEL.do(x=1.0)) == {"k", "x(0)"}
    assert MODEL.exogenous["k"] == 1e-50


@pytest.mark.parametrize(
    ("names", "expected"), [("volume", {"volume"}), (["n", "sugar", "off"], {"n", "x(0)"}), ([], set())]
)
def test_chosen_names(names, expected):
    assert varied(MODEL, names) == expected


def test_no_spread_keeps_the_numbers():
    assert vary(MODEL, 0).exogenous["k"] == 1e-50


def test_exponents_are_found_inside_calls_branches_and_inactive_constraints():
    inner = jax.jit(lambda base, exponent: jnp.power(base, 1 / exponent))
    constraints = {
        "call": lambda v: inner(v.a * v.x, v.m),
        "branch": lambda v: jax.lax.cond(v.x > v.b, lambda: v.c**v.n, lambda: jnp.exp(v.d)),
        "inactive": Constraint(lambda v: v.x**v.p, only_under("x")),
    }
    assert varied(GSCM(["x"], constraints, dict.fromkeys("abcdmnp", 2.0))) == set("abcd")


def test_a_file_says_what_its_volumes_and_exponents_are():
    model = read_antimony("""
        function hill(s, h) s^h / (1 + s^h) end
        compartment outer = 2, inner; inner := share * outer; share = 0.1
        species A in outer, B in inner
        J: count A -> B; k * hill(A, twice) * A^order
        twice := 2 * n; var order = 1.5; n = 2; count = 3; k = 5; A = 1; B = 2
    """)
    assert varied(model) == {"k", "A(0)", "B(0)"}


FAULTS = {
    "`spread` must be a finite number that is at least 0, such as 0.2, but is -1": (-1, None),
    "but is nan": (math.nan, None),
    "Cannot vary 'kk': the exogenous variables are k, n,": (0.1, "kk"),
    "Cannot vary 'y': it is computed by an initial assignment": (0.1, "y"),
    "Cannot vary 'noise': it is random already": (0.1, "noise"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_errors(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        vary(MODEL, *FAULTS[message])
