import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import jgscm
from jgscm import GSCM, ODE, Status
from tests import enzyme


def decay(rate):
    return ODE(lambda v: {"x": rate(v)}, {"x": 1.0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: enzyme.ode.do(Q=1.0), "'Q': the variables are S, E, C, P"),
        (lambda: jgscm.solve(enzyme.ode, {"k9": 1.0}), "'k9': the exogenous variables are k0"),
        (lambda: jgscm.solve(enzyme.ode, outputs=["Z"]), "Cannot output 'Z': the variables are S"),
        (lambda: jgscm.solve(decay(lambda v: v.k - v.x)), "`rates`: cannot read 'k'"),
        (lambda: enzyme.ode.do(S=-1.0), r"'S' cannot be -1. Choose a value in its domain \[0, inf\)"),
        (lambda: jgscm.solve(enzyme.ode, {"k0": [1.0, np.nan]}), "'k0' cannot be NaN at index 1"),
        (lambda: jgscm.solve(enzyme.ode.do(S=np.ones(2)), {"k0": np.ones(3)}), r"'k0' has \(3,\), 'S' has \(2,\)"),
        (lambda: jgscm.solve(decay(lambda v: math.exp(v.x))), "`rates` cannot be traced.*jax.numpy"),
        (lambda: jgscm.solve(decay(lambda v: 1 if v.x > 0 else 0)), "jnp.where in place of `if`"),
        (lambda: jgscm.solve(GSCM(["x"], {"law": lambda v: np.sin(v.x)})), "Constraint 'law' cannot be traced"),
        (lambda: jgscm.solve(enzyme.ode, {"k0": dist.Normal()}), "k0 has a distribution.*jgscm.sample"),
        (lambda: jgscm.sample(enzyme.ode, 0, -1), "`n` must be a whole number"),
        (lambda: jgscm.Options(max_steps=0), "`max_steps` must be"),
    ],
)
def test_an_error_says_what_to_change(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_wrong_kinds_of_argument():
    with pytest.raises(TypeError, match="takes a model"):
        jgscm.solve(enzyme.rates)
    with pytest.raises(TypeError, match="one JAX key"):
        jgscm.sample(enzyme.ode, jax.random.split(jax.random.key(0)), 3)


@pytest.mark.parametrize("model", [enzyme.ode, enzyme.gscm], ids=["ode", "gscm"])
def test_a_traced_bad_value_marks_only_its_own_draw(model):
    solution = jax.jit(lambda dose: jgscm.solve(model.do(E=dose)))(jnp.array([1.0, jnp.nan, -1.0, jnp.inf, 2.0]))
    assert solution.status.tolist() == [Status.SOLVED, *[Status.INVALID] * 3, Status.SOLVED]
    assert np.isnan(solution.to_pandas().iloc[1:4]).all(axis=None)
    np.testing.assert_allclose(
        solution.values["S"][jnp.array([0, 4])], (0.4 + 0.12 / 1.1) / np.array([1, 2]), rtol=1e-6
    )


def test_a_sampled_bad_value_marks_only_its_own_draw():
    solution = jgscm.sample(enzyme.ode.with_exogenous({"S(0)": dist.Normal()}), 0, 500)
    np.testing.assert_array_equal(
        solution.status, np.where(solution.exogenous["S(0)"] < 0, Status.INVALID, Status.SOLVED)
    )


def test_a_distribution_that_nothing_reads_needs_no_value():
    assert jgscm.solve(enzyme.ode.with_exogenous({"S(0)": dist.Normal()}).do(S=1.0)).ok
