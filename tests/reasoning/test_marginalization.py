import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm import GSCM, SCM, Constraint, Status, marginalize, paper, positive, real, unless
from jgscm.reasoning import is_scm, to_scm
from tests import enzyme
from tests.reasoning.networks import random_values
from tests.reasoning.targets import subsets

BY_HAND, DERIVED = marginalize(paper.enzyme_gscm(), ["C"]), marginalize(paper.enzyme(), "C")
FORMS = [BY_HAND, DERIVED, BY_HAND.to_scm(), DERIVED.to_scm(), paper.enzyme_marginal()]


@pytest.mark.parametrize("target", ["", "S", "E", "P", "SE", "SP", "EP", "SEP"])
def test_appendix_a_3(target):
    exogenous, doses = enzyme.random_exogenous(0, 50), random_values(target, 1, 50)
    expected = enzyme.table_2(exogenous, doses)
    for model in FORMS:
        solution = jgscm.solve(model.do(doses), exogenous)
        assert_allclose(solution.to_pandas(), np.transpose([expected[name] for name in "SEP"]), rtol=1e-6)


def test_the_marginal_enzyme_has_the_three_constraints_of_the_paper():
    found = {name: constraint.active for name, constraint in BY_HAND.constraints.items()}
    assert found == {"12": unless("S"), "15": unless("P"), "16": unless("E")}
    parents = {name: set(reads) & set("SECP") for name, reads in DERIVED.to_scm().parents.items()}
    assert parents == {"S": {"E"}, "E": {"S"}, "P": {"S", "E"}}
    solution = jgscm.solve(DERIVED)
    assert_allclose(np.hstack(list(DERIVED.residuals(solution.values, DERIVED.exogenous).values())), 0, atol=1e-6)


def test_the_gas_law_is_what_is_left_of_example_6():
    law, u = marginalize(paper.ideal_gas(), "v"), paper.ideal_gas().exogenous
    assert not law.hidden and len(law.constraints) == 1 and not is_scm(law)
    pressure = u["N"] * u["k_B"] * 300 / u["V"]
    for model in (law, law.reduced):
        assert jgscm.solve(model.do(T=300.0, P=[pressure, 1e5])).ok.tolist() == [True, False]


@pytest.mark.parametrize("seed", range(10))
def test_random_linear_models_against_linear_algebra(seed):
    generator, names = np.random.default_rng(seed), list("abcde")
    matrix = generator.integers(-2, 3, (5, 5)) * (generator.random((5, 5)) < 0.5)
    rhs, off = generator.integers(-2, 3, 5), [generator.choice(names, generator.integers(3)).tolist() for _ in names]

    def row(i):
        return lambda v: sum(float(a) * v[name] for a, name in zip(matrix[i], names, strict=True)) - float(rhs[i])

    marginal = marginalize(GSCM(names, {str(i): Constraint(row(i), unless(*off[i])) for i in range(5)}), ["d", "e"])
    assert not marginal.hidden
    for target in subsets("abc")[seed % 3 :: 3]:
        active = [i for i in range(5) if not target & set(off[i])]
        a = np.vstack([matrix[active], np.eye(5)[[names.index(name) for name in target]], np.zeros(5)])
        b, rank = np.concatenate([rhs[active], np.full(len(target), 0.5), [0]]), np.linalg.matrix_rank
        exists = rank(np.c_[a, b]) == rank(a)
        fixed = [exists and rank(np.vstack([a, unit])) == rank(a) for unit in np.eye(5)[:3]]
        for model in (marginal, marginal.reduced):
            solution = jgscm.solve(model.do(dict.fromkeys(target, 0.5)))
            assert solution.status == (
                Status.SOLVED if all(fixed) else Status.NOT_UNIQUE if exists else Status.NO_SOLUTION
            )
            assert_allclose(solution.to_pandas(), [np.where(fixed, (np.linalg.pinv(a) @ b)[:3], np.nan)], 1e-6, 1e-9)


def test_the_domain_of_a_hidden_variable_still_binds():
    model = GSCM({"x": real, "h": positive}, {"a": lambda v: v.x - v.u, "b": lambda v: v.h + v.x - 1}, {"u": 0.0})
    marginal = marginalize(model, "h")
    assert list(marginal.constraints) == ["a", "domain of h"]
    for form in (marginal, marginal.reduced):
        assert_array_equal(jgscm.solve(form, {"u": [0.5, 1.0, 2.0]}).values["x"], [0.5, np.nan, np.nan])


def test_a_variable_with_no_closed_form_is_solved_for():
    model = SCM({"h": lambda v: jnp.cos(v.h) * v.x, "x": lambda v: v.u, "y": lambda v: 2 * v.h}, {"u": 1.0})
    marginal, root = marginalize(model, "h"), 0.7390851332
    assert marginal.hidden == ("h",) and marginal.variables == ("x", "y")
    value, slope = jax.jit(jax.value_and_grad(lambda x, m: jgscm.solve(m.do(x=x)).values["y"]))(1.0, marginal)
    assert_allclose([value, slope], [2 * root, 2 * root / (1 + np.sin(root))], rtol=1e-5)
    with pytest.raises(ValueError, match="hidden h"):
        marginal.to_scm()


def test_a_coefficient_that_may_be_zero_is_not_divided_by():
    marginal = marginalize(paper.ohms_law(), "R")
    solution = jgscm.solve(marginal.do(V=[1.0, 1.0, 0.0], I=[2.0, 0.0, 0.0]))
    assert solution.status.tolist() == [Status.SOLVED, Status.NO_SOLUTION, Status.SOLVED]


def test_hidden_variables_need_not_be_unique():
    supply = marginalize(paper.market(), "D")
    assert_allclose(jax.value_and_grad(lambda p: jgscm.solve(supply.do(P=p)).values["S"])(2.0), [3, 2])
    square = marginalize(GSCM(["h", "y"], {"a": lambda v: v.h**2 - v.u, "b": lambda v: v.y - v.h**4}, {"u": 2.0}), "h")
    assert jgscm.solve(square).ok
    value, slope = jax.value_and_grad(lambda u: jgscm.solve(square, {"u": u}).values["y"])(2.0)
    assert_allclose(value, 4)
    assert np.isnan(slope) or np.isclose(slope, 4)


def test_marginalizing_twice_and_hiding_a_target():
    twice = marginalize(marginalize(paper.enzyme().do(S=1.0), "S"), "E")
    assert_allclose(jgscm.solve(twice).to_pandas(), [[2 / 2.4, 2.2 * 2 / 2.4]], rtol=1e-6)
    assert jgscm.explain(twice).outcome.values.keys() == {"C", "P"}
    with pytest.raises(ValueError, match="the variables are C, P"):
        twice.do(S=2.0)


def test_which_models_are_recognised_as_scms():
    assert [is_scm(m) for m in (paper.enzyme(), paper.enzyme_gscm(), paper.network(), paper.ohms_law())] == [False] * 4
    assert not is_scm(paper.lotka_volterra())
    assert to_scm(paper.market()).parents["D"] == ("D",)
    cascade = jgscm.ODE(lambda v: {"x": v.k - v.x, "y": v.x**2 - 2 * v.y}, {"x": 0.0, "y": 0.0}, {"k": 3.0})
    assert to_scm(cascade).order == ("x", "y")
    assert jgscm.solve(to_scm(cascade)).values["y"] == 4.5
    opaque = SCM({"x": lambda v: jnp.sort(v.u)}, {"u": np.array([2.0, 1.0])}).to_gscm()
    assert_allclose(jgscm.solve(to_scm(opaque)).values["x"], [1, 2])


def test_it_can_be_pickled():
    assert_allclose(jgscm.solve(pickle.loads(pickle.dumps(DERIVED))).values["P"], 0.8)


def test_bad_input():
    for hidden, message in (
        (["Q"], "Cannot marginalize 'Q'"),
        (["P", "S", "D"], "at least one"),
        (["slope"], "not one of"),
    ):
        with pytest.raises(ValueError, match=message):
            marginalize(paper.market(), hidden)
