import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm import ODE, Constraint, Status, derive, paper
from jgscm.model.names import Draw
from tests import corpus, enzyme
from tests.reasoning import networks
from tests.reasoning.targets import members, subsets
from tests.shared_data import needs_shared

ENZYME, NETWORK, PREDATION = derive(paper.enzyme()), derive(paper.network()), derive(paper.lotka_volterra())
EPIDEMIC = ODE(
    lambda v: {"S": -v.b * v.S * v.I, "I": (v.b * v.S - v.g) * v.I, "R": v.g * v.I},
    {"S": 0.99, "I": 0.01, "R": 0.0},
    {"b": 2.0, "g": 1.0},
    jgscm.nonnegative,
)


@pytest.mark.parametrize(
    ("derived", "by_hand", "names"),
    [
        (
            ENZYME,
            paper.enzyme_gscm(),
            ["rest of S", "rest of C", "rest of E", "rest of P", "conserved E + C", "conserved S - E"],
        ),
        (NETWORK, paper.network_gscm(), ["rest of X2", "rest of X3", "conserved X1", "conserved X2 + X3"]),
    ],
    ids=["12 to 17", "46 to 49"],
)
def test_the_equations_of_the_paper_are_found(derived, by_hand, names):
    assert derived.constraints.keys() == {*names, "limit"}
    point = networks.random_values([*derived.variables, *derived.exogenous], 0, ())
    for name, expected in zip(names, by_hand.constraints.values(), strict=True):
        found = derived.constraints[name]
        assert members(found.active, derived.variables) == members(expected.active, derived.variables)
        assert_allclose(found.function.original(point), expected.function.original(Draw(point.get)), atol=1e-5)


@pytest.mark.parametrize("target", enzyme.TARGETS)
def test_table_2(target):
    exogenous = enzyme.random_exogenous(seed=len(target), count=100)
    doses = networks.random_values(target, 1, 100)
    if target in ("C", "CP"):
        for model in (ENZYME, ENZYME.algebraic):
            assert jgscm.solve(model.do(doses), exogenous).counts() == {Status.NO_SOLUTION: 100}
        doses["C"] = exogenous["k0"] / exogenous["k2"]
    for model in (ENZYME, ENZYME.algebraic):
        solution = jgscm.solve(model.do(doses), exogenous)
        for name, value in enzyme.table_2(exogenous, doses).items():
            assert_allclose(solution.values[name], value, rtol=1e-6)


@pytest.mark.parametrize("target", subsets(NETWORK.variables), ids=lambda target: "".join(sorted(target)))
def test_table_3(target):
    u, doses = networks.random_values(NETWORK.exogenous, 0, 100), networks.random_values(sorted(target), 1, 100)
    x1 = doses.get("X1", u["X1(0)"])
    ratio = u["k1"] * x1 / u["k2"]
    x2 = doses.get("X2", doses["X3"] / ratio if "X3" in doses else (u["X2(0)"] + u["X3(0)"]) / (1 + ratio))
    expected = np.transpose([x1, x2, doses.get("X3", ratio * x2)])
    assert NETWORK.do(doses).is_proved()
    for model in (NETWORK, paper.network_gscm()):
        assert_allclose(jgscm.solve(model.do(doses), u).to_pandas(), expected, rtol=1e-6)


NONE = [np.nan, np.nan]


@pytest.mark.parametrize("model", [PREDATION, paper.lotka_volterra_gscm()], ids=["derived", "by hand"])
@pytest.mark.parametrize(
    ("doses", "start", "expected"),
    [
        ({}, [1, 0.5], NONE),
        ({}, [2, 1.5], [2, 1.5]),
        ({"X1": 1.0}, [1, 0.5], [1, 0]),
        ({"X1": 2.0}, [1, 0.5], [2, 0.5]),
        ({"X1": 3.0}, [1, 0.5], NONE),
        ({"X1": 3.0}, [1, 0.0], [3, 0]),
        ({"X2": 2.0}, [1, 0.5], [0, 2]),
        ({"X2": 1.5}, [1, 0.5], [1, 1.5]),
        ({"X2": 1.0}, [1, 0.5], NONE),
        ({"X2": 1.0}, [0, 0.5], [0, 1]),
        ({"X1": 3.0, "X2": 1.0}, [1, 0.5], [3, 1]),
    ],
)
def test_lotka_volterra(model, doses, start, expected):
    solution = jgscm.solve(model.do(doses), dict(zip(["X1(0)", "X2(0)"], start, strict=True)))
    assert solution.status == (Status.NO_SOLUTION if expected is NONE else Status.SOLVED)
    assert_allclose(solution.to_pandas(), [expected], atol=1e-9)


@pytest.mark.parametrize("ode", [paper.lotka_volterra(), EPIDEMIC], ids=["predation", "epidemic"])
def test_a_log_linear_constant_holds_along_the_trajectory(ode):
    algebraic = derive(ode).algebraic
    name = next(name for name in algebraic.constraints if "log" in name or "..." in name)
    path = jgscm.simulate(ode, np.linspace(0, 8, 9)).values
    residual = jax.vmap(lambda x: algebraic.residuals(x, ode.exogenous)[name])
    assert_allclose(residual(dict(path)), 0, atol=1e-4)
    assert (abs(residual({variable: 1.1 * x for variable, x in path.items()})) > 1e-3).any()


def test_a_logarithm_that_drifts_is_no_law():
    decay = derive(ODE(lambda v: {"x": -v.k * v.x}, {"x": 1.0}, {"k": 1.0}))
    assert list(decay.constraints) == ["rest of x", "limit"]


def test_a_root_need_not_be_the_limit():
    rates = lambda v: {"X": 1 + v.X**2 * v.Y - (v.b + 1) * v.X, "Y": v.b * v.X - v.X**2 * v.Y}  # noqa: E731
    brusselator = derive(ODE(rates, {"X": 1.2, "Y": 3.0}, {"b": 3.0}, jgscm.nonnegative))
    assert_allclose(jgscm.solve(brusselator.algebraic).to_pandas(), [[1, 3]], rtol=1e-6)
    assert jgscm.solve(brusselator, {"b": [3.0, 1.0]}).status.tolist() == [Status.NO_SOLUTION, Status.SOLVED]
    residuals = brusselator.residuals({"X": 1.0, "Y": 3.0}, brusselator.exogenous)
    assert {name for name, value in residuals.items() if value.any()} == {"limit"}


def test_convergence_is_proved_only_for_the_right_signs():
    line = derive(ODE(lambda v: {"x": 1 - v.k * v.x}, {"x": 0.0}, {"k": 2.0}))
    assert set() not in line.constraints["limit"].active
    assert set() in line.with_exogenous(k=dist.Normal()).constraints["limit"].active
    assert_allclose(jgscm.solve(line, {"k": [2.0, 0.0, -2.0]}).values["x"], [0.5, np.nan, np.nan])
    assert members(ENZYME.constraints["limit"].active, "SECP") == {frozenset("C"), frozenset("CP")}


def test_zero_doses_are_left_to_the_dynamics():
    solution = jgscm.solve(ENZYME.do(S=[0.0, 1.0], C=[0.0, 1.0]), {"E(0)": 0.7})
    assert_allclose(solution.values["E"], [0.7, 1.4], rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_limits_of_random_networks_are_the_derived_solutions(seed):
    limit, derived, violations = networks.compare(seed, 30)
    assert violations.max(initial=0) < 1e-6
    assert_array_equal(derived.ok, limit.ok)
    assert_allclose(derived.to_pandas()[np.asarray(limit.ok)], limit.to_pandas()[np.asarray(limit.ok)], 1e-6, 1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_theorem_2_commutes_and_no_stoichiometric_law_is_missed(seed):
    ode, stoichiometry, target = networks.random_network(seed)
    doses = dict.fromkeys(target, 1.5)
    first, second = derive(ode).do(doses), derive(networks.random_network(seed)[0].do(doses))
    point = networks.random_values([*ode.variables, *ode.exogenous], seed, ())
    assert first.constraints.keys() == second.constraints.keys()
    for a, b in zip(first.algebraic.constraints.values(), second.algebraic.constraints.values(), strict=True):
        assert members(a.active, ode.variables) == members(b.active, ode.variables)
        assert_allclose(a.function.original(point), b.function.original(point), rtol=1e-5, atol=1e-6)
    free = [name not in target for name in ode.variables]
    laws = [law for law in first.laws([frozenset(target)]) if law.is_linear and target in law.active]
    assert len(laws) >= sum(free) - np.linalg.matrix_rank(stoichiometry[free])


@pytest.mark.parametrize("x64", [False, True])
def test_jit_vmap_and_grad(x64):
    def complex_at(model, dose):
        return jgscm.solve(model.do(S=dose)).values["C"]

    with jax.enable_x64(x64):
        doses = np.array([0.5, 2.0])
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(complex_at, 1), (None, 0)))(ENZYME, doses)
        assert_allclose([values, slopes], [2 * doses / (1.4 + doses), 2.8 / (1.4 + doses) ** 2], rtol=1e-5)


def test_draws_are_paired_with_those_of_the_ode():
    ode = paper.enzyme().with_exogenous({"E(0)": dist.Uniform(0.0, 1.0), "C(0)": 0.1})
    limit, derived = (jgscm.sample(model, 3, 200, outputs=["S"]) for model in (ode, derive(ode)))
    assert derived.counts().keys() == {Status.SOLVED, Status.NO_SOLUTION}
    assert_allclose(derived.values["S"], limit.values["S"], rtol=1e-5)


def test_rules_arrays_and_code_with_no_formula():
    rates = lambda v: {"x": jnp.sort(v.c) - v.x, "A": v.B - v.flux, "B": v.flux - v.B}  # noqa: E731
    ode = ODE(
        rates, {"x": np.zeros(2), "A": 3.0, "B": 0.0}, {"c": np.array([2.0, 1.0])}, rules={"flux": lambda v: 2 * v.A}
    )
    assert_allclose(jgscm.solve(derive(ode).algebraic).to_pandas(), [[1, 2, 1, 2, 2]], rtol=1e-6)
    point = {"x": np.zeros(2), "A": 1.0, "B": 3.0, "flux": 1.0}
    residuals = derive(ode).do(flux=1.0).algebraic.residuals(point, ode.exogenous)
    assert {name: np.ravel(x).tolist() for name, x in residuals.items()} == {
        "rest of x": [1, 2],
        "rest of A": [2],
        "rest of B": [-2],
        "conserved A + B": [1],
    }


def test_an_ode_that_reads_time_is_left_to_the_dynamics():
    derived = derive(ODE(lambda v: {"x": 1 + jnp.exp(-v.t) - v.x}, {"x": 0.0}, time="t"))
    assert list(derived.constraints) == ["limit"]
    assert_allclose(jgscm.explain(derived).outcome.values["x"], 1, rtol=1e-5)


def test_declared_constants_are_checked():
    spring = ODE(lambda v: {"x": v.p, "p": -v.k * v.x, "y": -v.y}, {"x": 1.0, "p": 0.0, "y": 1.0}, {"k": 2.0})
    derived = derive(spring, {"energy": lambda v: v.p**2 + v.k * v.x**2})
    assert derived.constraints["energy"].active == jgscm.unless("x", "p")
    assert jgscm.solve(derived.algebraic).status == Status.NO_SOLUTION
    with pytest.raises(ValueError, match="'energy' is not conserved"):
        derive(spring, {"energy": lambda v: v.p**2 + v.x**2})
    rotor = ODE(lambda v: {"x": v.w * v.y, "y": -v.x, "w": 1 - v.w}, dict.fromkeys("xyw", 2.0))
    ellipse = lambda v: v.x**2 + v.w * v.y**2  # noqa: E731
    held = derive(rotor, {"ellipse": Constraint(ellipse, jgscm.only_under({"w"}))})
    assert members(held.constraints["ellipse"].active, "xyw") == {frozenset("w")}
    with pytest.raises(ValueError, match="not conserved"):
        derive(rotor, {"ellipse": ellipse})


def test_bad_input():
    with pytest.raises(TypeError, match="takes an ODE"):
        derive(paper.market())
    with pytest.raises(ValueError, match="algebraic"):
        ENZYME.replace("rest of S", None)
    with pytest.raises(ValueError, match="no rate for y"):
        _ = derive(ODE(lambda v: {"x": 0.0}, {"x": 0.0, "y": 0.0})).constraints


@needs_shared
def test_a_large_public_model():
    ode = corpus.read("BIOMD0000000452")
    matrix = [
        [dict(r.products).get(x, 0) - dict(r.reactants).get(x, 0) for r in ode.reactions.values()] for x in ode.states
    ]
    laws = [law for law in derive(ode).laws() if law.is_linear]
    assert len(laws) >= len(matrix) - np.linalg.matrix_rank(matrix)
    assert jgscm.explain(ode).outcome.status == Status.SOLVED


def test_a_long_cascade_is_proved_unless_a_step_is_unstable():
    names = [f"x{i}" for i in range(70)]
    links = list(zip(["u", *names], names, strict=False))
    ode = jgscm.ODE(
        lambda v: {b: v[a] - v[b] * (v.k if b == "x30" else 1.0) for a, b in links},
        dict.fromkeys(names, 0.0),
        {"u": 3.0, "k": 2.0},
    )
    outcome = jgscm.explain(ode).outcome
    assert "convergence to it is proved" in repr(outcome) and (outcome.values["x29"], outcome.values["x69"]) == (3, 1.5)
    assert not jgscm.derive(ode).with_exogenous(k=-2.0).is_proved()
