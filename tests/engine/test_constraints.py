import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgscm
from jgscm import GSCM, Constraint, Status, positive, real, unless


def solved(*equations, domain=real, names="x", **exogenous):
    constraints = {str(number): equation for number, equation in enumerate(equations)}
    return jgscm.solve(GSCM(dict.fromkeys(names, domain), constraints, exogenous))


@pytest.mark.parametrize(
    ("equation", "domain", "expected"),
    [
        (lambda v: v.x**2 - 1, positive, 1.0),
        (lambda v: v.x**2 - 1, jgscm.interval(-2, 0), -1.0),
        (lambda v: v.x**2, real, 0.0),
        (lambda v: (v.x - 3) ** 2, real, 3.0),
        (lambda v: v.x**3 + v.x - 1e30, real, 1e10),
        (lambda v: v.x**2 - 1e-40, positive, 1e-20),
        (lambda v: jnp.exp(v.x) - 1e10, real, np.log(1e10)),
        (lambda v: jnp.log(v.x) + 30, positive, np.exp(-30)),
        (lambda v: v.x * jnp.exp(-(v.x**2)), real, 0.0),
        (lambda v: jnp.sqrt(v.x**2 + 1) - v.x - 0.5, real, 0.75),
        (lambda v: jnp.cos(v.x) - v.x, real, 0.7390851332),
        (lambda v: jax.scipy.special.ndtri(v.x) - 1, jgscm.interval(0, 1, closed=False), 0.8413447461),
    ],
)
def test_a_unique_root(equation, domain, expected):
    solution = solved(equation, domain=domain)
    assert solution.status == Status.SOLVED
    np.testing.assert_allclose(solution.values["x"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "domain", "verdict"),
    [
        (lambda v: v.x**2 - 1, real, Status.NOT_UNIQUE),
        (lambda v: (v.x - 1000) * (v.x - 1001), positive, Status.NOT_UNIQUE),
        (lambda v: v.x * (v.x - 1e-9), jgscm.nonnegative, Status.NOT_UNIQUE),
        (lambda v: jnp.maximum(v.x, 0.0), real, Status.NOT_UNIQUE),
        (lambda v: v.x - v.x, real, Status.NOT_UNIQUE),
        (lambda v: v.x**2 + 1, real, Status.NO_SOLUTION),
        (lambda v: v.x**2, positive, Status.NO_SOLUTION),
        (lambda v: v.x + 1, positive, Status.NO_SOLUTION),
        (lambda v: v.x, positive, Status.NO_SOLUTION),
        (lambda v: jnp.exp(-v.x), real, Status.NO_SOLUTION),
        (lambda v: 1 / v.x, real, Status.NO_SOLUTION),
        (lambda v: jnp.where(v.x > 1, 1.0, -1.0), real, Status.NO_SOLUTION),
    ],
)
def test_no_unique_root(equation, domain, verdict):
    solution = solved(equation, domain=domain)
    assert solution.status == verdict
    assert np.isnan(solution.values["x"])


def test_a_coefficient_that_is_zero_in_some_draws():
    model = GSCM(["x"], {"line": lambda v: v.a * v.x - v.b}, {"a": 1.0, "b": 1.0})
    exogenous = {"a": np.array([2.0, 0.0, 0.0]), "b": np.array([1.0, 1.0, 0.0])}
    for solution in (jgscm.solve(model, exogenous), jax.jit(lambda u: jgscm.solve(model, u))(exogenous)):
        assert solution.status.tolist() == [Status.SOLVED, Status.NO_SOLUTION, Status.NOT_UNIQUE]
        np.testing.assert_array_equal(solution.values["x"], [0.5, np.nan, np.nan])


def test_determined_variables_keep_their_values():
    solution = solved(lambda v: v.x**2 - 4, lambda v: v.y**3 - v.x**2 * 2, lambda v: v.z - 1, names="xyzw")
    assert solution.status == Status.NOT_UNIQUE
    np.testing.assert_allclose([solution.values[name] for name in "xyzw"], [np.nan, 2, 1, np.nan], rtol=1e-6)


@pytest.mark.parametrize(("radius", "verdict"), [(5.0, Status.SOLVED), (5.000001, Status.NO_SOLUTION)])
def test_more_constraints_than_variables(radius, verdict):
    equations = lambda v: v.x**3 - 27, lambda v: v.y**3 - 64, lambda v: v.x**2 + v.y**2 - v.r**2
    assert solved(*equations, names="xy", r=radius).status == verdict


def test_a_curve_is_a_continuum_at_any_scale():
    model = GSCM(["x", "y"], {"circle": lambda v: v.x**2 + v.y**2 - v.r**2}, {"r": 1.0})
    assert jgscm.solve(model, {"r": [1e-20, 1, 1e20]}).counts() == {Status.NOT_UNIQUE: 3}


def test_the_market_matches_its_quadratic():
    market = GSCM(
        {"P": positive, "S": real, "D": real},
        {
            "clearing": Constraint(lambda v: v.S - v.D, unless("P")),
            "supply": Constraint(lambda v: v.S - v.slope * v.P + v.cost, unless("S")),
            "demand": Constraint(lambda v: v.D - 10 / v.P, unless("D")),
        },
        {"slope": 2.0, "cost": 1.0},
    )
    slope, cost = np.exp(np.random.default_rng(0).normal(0, 2, (2, 2000)))
    solution = jgscm.solve(market, {"slope": slope, "cost": cost})
    np.testing.assert_allclose(solution.values["P"], (cost + np.sqrt(cost**2 + 40 * slope)) / (2 * slope), rtol=1e-6)
    assert jgscm.solve(market.do(S=1.0, D=2.0)).status == Status.NO_SOLUTION
    np.testing.assert_allclose(jgscm.solve(market.do(P=2.0)).to_pandas(), [[2, 3, 5]])


@pytest.fixture(scope="module")
def linear():
    return GSCM({"x": real.array(3)}, {"rows": lambda v: v.A @ v.x - v.b}, {"A": np.eye(3), "b": np.ones(3)})


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.integers(-2, 2), min_size=12, max_size=12))
def test_linear_systems_against_their_ranks(linear, entries):
    augmented = np.reshape(entries, (3, 4))
    matrix, rhs = augmented[:, :3], augmented[:, 3]
    solution, rank = jgscm.solve(linear, {"A": matrix, "b": rhs}), np.linalg.matrix_rank
    if rank(augmented) > rank(matrix):
        assert solution.status == Status.NO_SOLUTION
        return
    assert solution.status == (Status.SOLVED if rank(matrix) == 3 else Status.NOT_UNIQUE)
    determined = [rank(np.vstack([matrix, unit])) == rank(matrix) for unit in np.eye(3)]
    expected = np.where(determined, np.linalg.pinv(matrix) @ rhs, np.nan)
    np.testing.assert_allclose(solution.values["x"], expected, rtol=1e-6, atol=1e-9)


def test_cubics_against_their_roots():
    model = GSCM({"x": positive}, {"cubic": lambda v: jnp.polyval(v.c, v.x)}, {"c": np.ones(4)})
    cubic = GSCM({"x": positive}, {"cubic": lambda v: v.c @ v.x ** np.arange(3, -1, -1)}, {"c": np.ones(4)})
    coefficients = np.random.default_rng(1).normal(size=(500, 4))
    roots = [[root.real for root in np.roots(row) if not root.imag and root.real > 0] for row in coefficients]
    for solution in (jgscm.solve(cubic, {"c": coefficients}), jgscm.solve(model, {"c": coefficients})):
        verdicts = [Status.NO_SOLUTION, Status.SOLVED, Status.NOT_UNIQUE]
        assert solution.status.tolist() == [verdicts[min(len(found), 2)] for found in roots]
        np.testing.assert_allclose(solution.values["x"], [r[0] if len(r) == 1 else np.nan for r in roots], rtol=1e-6)


def test_a_long_chain_is_solved_in_closed_form():
    names = [f"x{i}" for i in range(500)]
    links = {
        b: Constraint(lambda v, a=a, b=b: v[b] - jnp.tanh(v[a]) - 0.1, unless(b)) for a, b in itertools.pairwise(names)
    }
    expected = -3.0
    for _ in names[1:]:
        expected = np.tanh(expected) + 0.1
    np.testing.assert_allclose(jgscm.solve(GSCM(names, links).do(x0=-3.0)).values["x499"], expected, rtol=1e-6)


@pytest.mark.parametrize("size", [30, 50])
def test_many_coupled_nonlinear_unknowns(size):
    coupling = np.random.default_rng(0).normal(size=(size, size)) / 16
    model = GSCM({"x": real.array(size)}, {"fixed point": lambda v: v.x - jnp.tanh(coupling @ v.x + 0.3)})
    expected = np.zeros(size)
    for _ in range(200):
        expected = np.tanh(coupling @ expected + 0.3)
    np.testing.assert_allclose(jgscm.solve(model).values["x"], expected, rtol=1e-6)


def test_crossings_of_two_conics_against_elimination():
    constraints = {
        "parabola": lambda v: v.c[0] * v.x**2 + v.c[1] * v.x + v.c[2] - v.y,
        "hyperbola": lambda v: v.c[3] * v.y**2 + v.c[4] * v.x * v.y + v.c[5] * v.x + v.c[6],
    }
    coefficients, verdicts = np.random.default_rng(0).normal(size=(1000, 7)), []
    for c in coefficients:
        x, y = np.polynomial.Polynomial([0, 1]), np.polynomial.Polynomial(c[2::-1])
        roots = (c[3] * y * y + c[4] * x * y + c[5] * x + c[6]).roots()
        count = sum(not root.imag and root.real > 0 and y(root.real) > 0 for root in roots)
        verdicts.append([Status.NO_SOLUTION, Status.SOLVED, Status.NOT_UNIQUE][min(count, 2)])
    solution = jgscm.solve(GSCM(dict.fromkeys("xy", positive), constraints, {"c": np.ones(7)}), {"c": coefficients})
    np.testing.assert_array_equal(solution.status, verdicts)
