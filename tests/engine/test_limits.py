import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.special

import jgscm
from jgscm import ODE, Status, read_antimony


def assert_limit(solution, rtol=1e-6, atol=0.0, **expected):
    assert np.all(solution.ok), solution
    for name, value in expected.items():
        np.testing.assert_allclose(solution.values[name], value, rtol=rtol, atol=atol, err_msg=name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "A+L->AL; 2*A*L-0.001*AL; B+L->BL; 0.001*B*L-0.5*BL; A=5; B=500; L=50; AL=0; BL=0",
            {"L": 23.00605, "BL": 21.99406},
        ),
        ("A->B; A*W; B->A; B; species W; W:=1+B; A=2; B=0", {"B": 2**0.5}),
        (
            "->S; 0.4; S+E->$C; S*E-0.3*C; $C->E+P; 1.1*C; P->; 0.5*P; C=0.4/1.1; S=2; E=0.5; P=1",
            {"S": 1.785177, "E": 0.2851768},
        ),
        ("species X; X'=1-4*X; X=0", {"X": 0.25}),
    ],
)
def test_limits_that_root_finders_miss(text, expected):
    assert_limit(jgscm.solve(read_antimony(text)), **expected)


def test_a_root_outside_the_trajectory_is_no_limit():
    solution = jgscm.solve(read_antimony("->X; 1; X->; 0.8*X/(1+X); X=1"))
    assert solution.status == Status.DIVERGES and np.isnan(solution.values["X"])


def test_each_start_reaches_its_own_basin():
    starts = np.array([2.1, 1.9, 2.0, 2 + 1e-5, 2 - 1e-5, 2 + 1e-9, 2 - 1e-9, 0.0, 1e6])
    solution = jgscm.solve(read_antimony("->X; 6+6*X^2; X->; 11*X+X^3; X=2.1"), {"X(0)": starts})
    assert_limit(solution, X=2 + np.sign(starts - 2))
    assert solution.stable.tolist() == (starts != 2).tolist()


def test_a_toggle_switch_follows_its_head_start():
    toggle = ODE(lambda v: {"x": 5 / (1 + v.y**2) - v.x, "y": 5 / (1 + v.x**2) - v.y}, {"x": 1.0, "y": 1.0})
    leads = np.array([1, -1])[:, None] * np.logspace(-7, -0.1, 30)
    solution = jgscm.solve(toggle, {"x(0)": 1 + leads})
    assert_limit(solution, x=(5 + np.sign(leads) * 21**0.5) / 2)


def test_a_variable_upstream_of_a_runaway_keeps_its_limit():
    solution = jgscm.solve(read_antimony("->M; 1; M->; M; ->Q; M; M=0; Q=0"))
    assert solution.status == Status.DIVERGES
    np.testing.assert_allclose(solution.to_pandas(), [[1, np.nan]], rtol=1e-6)


@pytest.mark.parametrize(
    "rates",
    [
        lambda v: {"x": v.x, "y": 1e-6 * (2 - v.y)},
        lambda v: {"x": v.x**2, "y": 2 - v.y},
        lambda v: {"x": -1e-12, "y": 2 - v.y},
        lambda v: {"x": 1 / v.x, "y": 2 - v.y},
        lambda v: {"x": jnp.exp(-v.x), "y": 2 - v.y},
        lambda v: {"x": jnp.exp(v.x), "y": 2 - v.y},
    ],
    ids=["exponential", "blow-up", "slow", "root", "logarithmic", "overflow"],
)
def test_every_kind_of_growth_diverges(rates):
    solution = jgscm.solve(ODE(rates, {"x": 1.0, "y": 1.0}))
    assert solution.status == Status.DIVERGES
    np.testing.assert_allclose(solution.to_pandas(), [[np.nan, 2]], rtol=1e-6)


def test_growth_behind_a_fast_exchange_diverges():
    model = read_antimony("->A; 1e-3; A->B; 1e3*A-1e3*B; A->; 1e-4*A/(1+A); A=1; B=0")
    assert jgscm.solve(model).status == Status.DIVERGES


def test_the_brusselator_on_both_sides_of_its_bifurcation():
    model = read_antimony("->X; 1; 2X+Y->3X; X^2*Y; X->Y; b*X; X->; X; X=1.2; Y=3; b=3")
    assert jgscm.solve(model, {"b": [2.01, 2.1, 3.0, 10.0]}).counts() == {Status.OSCILLATES: 4}
    assert jgscm.solve(model, {"X(0)": [1 + 1e-4, 1 + 1e-7, 1 + 1e-11]}).counts() == {Status.OSCILLATES: 3}
    b = np.array([0.5, 1.9, 1.99])
    assert_limit(jgscm.solve(model, {"b": b}), X=1, Y=b)
    at_rest = jgscm.solve(model, {"X(0)": 1.0})
    assert at_rest.ok and not at_rest.stable


@pytest.mark.parametrize(
    ("rates", "initial"),
    [
        (lambda v: {"x": v.y, "y": -v.x}, {"x": 1.0, "y": 0.0}),
        (lambda v: {"x": v.x * (1 - v.y), "y": v.y * (v.x - 1)}, {"x": 3.0, "y": 1.0}),
        (lambda v: {"x": v.x * (1 - v.y), "y": v.y * (v.x - 1)}, {"x": 1.0001, "y": 1.0}),
        (lambda v: {"x": v.y, "y": 1000 * (1 - v.x**2) * v.y - v.x}, {"x": 2.0, "y": 0.0}),
        (
            lambda v: {"x": 10 * (v.y - v.x), "y": v.x * (28 - v.z) - v.y, "z": v.x * v.y - 8 / 3 * v.z},
            dict.fromkeys("xyz", 1.0),
        ),
    ],
    ids=["harmonic", "predator", "tiny", "relaxation", "chaos"],
)
def test_every_kind_of_oscillation(rates, initial):
    solution = jgscm.solve(ODE(lambda v: rates(v) | {"calm": 2 - v.calm}, initial | {"calm": 0.0}))
    assert solution.status == Status.OSCILLATES
    np.testing.assert_allclose([solution.values["x"], solution.values["calm"]], [np.nan, 2], rtol=1e-6)


def test_a_weakly_damped_oscillation_settles():
    spring = ODE(lambda v: {"x": v.y, "y": 1 - v.x - v.damping * v.y}, {"x": 0.0, "y": 0.0}, {"damping": 1.0})
    assert_limit(jgscm.solve(spring, {"damping": [1, 0.1, 0.01]}), atol=1e-12, x=1, y=0)


def test_an_oscillation_that_runs_out_of_fuel_settles():
    def rates(v):
        return {"x": 1 + v.x**2 * v.y - (v.b + 1) * v.x, "y": v.b * v.x - v.x**2 * v.y, "b": 1e-3 * (1 - v.b)}

    assert_limit(jgscm.solve(ODE(rates, {"x": 1.2, "y": 3.0, "b": 3.0})), x=1, y=1, b=1)


def test_a_slow_passage_is_not_a_limit():
    ghost = ODE(lambda v: {"x": (v.gap + (v.x - 1) ** 2) * (3 - v.x)}, {"x": 0.0}, {"gap": 1.0})
    assert_limit(jgscm.solve(ghost, {"gap": [1e-2, 1e-6, 1e-10]}), x=3)


def test_rates_thirty_decades_apart():
    model = ODE(lambda v: {"x": 1e15 * (v.y - v.x), "y": 1e-15 * (2 - v.y)}, {"x": 0.0, "y": 1.0})
    assert_limit(jgscm.solve(model), x=2, y=2)


def test_a_slow_leak_behind_a_fast_exchange():
    model = read_antimony("A->B; 1e4*(A-B); B->C; k*B; C->A; k*C; A=1; B=0; C=0; k=1")
    assert_limit(jgscm.solve(model, {"k": [1, 1e-4, 1e-7]}), A=[(1 + k / 1e4) / (3 + k / 1e4) for k in (1, 1e-4, 1e-7)])


def test_robertson_kinetics():
    model = read_antimony("A->B; 0.04*A; 2B->C+B; 3e7*B^2; B+C->A+C; 1e4*B*C; A=1; B=0; C=0")
    assert_limit(jgscm.solve(model), atol=1e-9, A=0, B=0, C=1)


@pytest.mark.parametrize("rate", [lambda x: -x, lambda x: -(x**2), lambda x: -(x**3), lambda x: -jnp.sqrt(x)])
def test_decay_to_the_boundary(rate):
    solution = jgscm.solve(
        ODE(lambda v: {"x": rate(v.x), "y": -rate(v.x)}, {"x": 1.0, "y": 0.0}, domain=jgscm.nonnegative)
    )
    assert_limit(solution, atol=1e-9, x=0, y=1)


def test_starting_on_an_invariant_boundary():
    logistic = ODE(lambda v: {"x": v.x * (1 - v.x), "y": 1 + v.x - v.y}, {"x": 0.0, "y": 0.0}, domain=jgscm.nonnegative)
    solution = jgscm.solve(logistic, {"x(0)": [0.0, 1e-100, 1e-12]})
    assert_limit(solution, x=[0, 1, 1], y=[1, 2, 2])
    assert solution.stable.tolist() == [False, True, True]


def test_a_conserved_total_does_not_seed_an_absent_species():
    model = read_antimony("A->B; 3*A-B; B+I->2I; B*I; I->A; 0.1*I; A=1; B=0; I=0")
    assert_limit(jgscm.solve(model, {"I(0)": [0, 1e-25]}), B=[0.75, 0.1])


def test_the_final_size_of_an_epidemic():
    model = read_antimony("S->I; r*S*I; I->R; I; S=0.999; I=0.001; R=0; r=2")
    r = np.array([0.5, 1.0, 1.1, 2, 5, 12])
    assert_limit(jgscm.solve(model, {"r": r}), S=-scipy.special.lambertw(-0.999 * r * np.exp(-r)).real / r)


def test_competing_irreversible_reactions():
    assert_limit(jgscm.solve(read_antimony("A->B; A; A->C; A^2; A=3; B=0; C=0")), B=np.log(4), C=3 - np.log(4))


def test_a_zero_rate_adds_a_law():
    model = read_antimony("A->B; 2*A-B; B->; k*B; ->A; k; A=3; B=0; k=1")
    assert_limit(jgscm.solve(model, {"k": [1.0, 0.0]}), A=[1, 1], B=[1, 2])


def test_a_rate_that_switches_off():
    model, levels = (
        ODE(lambda v: {"x": jnp.where(v.x < v.top, 1.0, 0.0)}, {"x": 0.0}, {"top": 2.0}),
        np.linspace(1, 9, 50),
    )
    assert_limit(jgscm.solve(model, {"top": levels}), x=levels)


def test_a_constant_drain_that_stops_at_zero():
    model = read_antimony("A->B; piecewise(k, A > 0, 0); ->Q; A; k=1; A=3; B=0; Q=0")
    k = np.linspace(0.5, 4, 20)
    assert_limit(jgscm.solve(model, {"k": k}), atol=1e-9, A=0, B=3, Q=4.5 / k)


def test_a_small_switch_beside_large_amounts():
    def rates(v):
        z = v.z * 1e12
        return {"big": 1 - v.big, "z": 1e-12 * (6 + 6 * z**2 - 11 * z - z**3)}

    assert_limit(jgscm.solve(ODE(rates, {"big": 5.0, "z": 0.0})), z=1e-12)


def test_a_limit_outside_the_domain_is_no_solution():
    solution = jgscm.solve(ODE(lambda v: {"x": -1 - v.x}, {"x": 1.0}, domain=jgscm.nonnegative))
    assert solution.status == Status.NO_SOLUTION and np.isnan(solution.values["x"])


def test_the_budget_ends_in_an_honest_verdict():
    solution = jgscm.solve(read_antimony("2A->; A^2; A=1"), options=jgscm.Options(max_steps=10))
    assert solution.status == Status.UNDECIDED and np.isnan(solution.values["A"])


@pytest.fixture(scope="module")
def scaled_switch():
    """A bistable cycle with a conserved total, in units and a declaration order of the caller's choice."""

    def build(order):
        def rates(v):
            a, b, c = v.a / v.unit[0], v.b / v.unit[1], v.c / v.unit[2]
            on, off, back = a * (0.01 + 8 * b**2), b, 2 * c
            changes = {"a": back - on, "b": on - off, "c": off - back}
            return {name: changes[name] * v.unit[i] * v.clock for i, name in enumerate("abc")}

        return ODE(rates, dict.fromkeys(order, 1.0), {"unit": np.ones(3), "clock": 1.0})

    return build


@pytest.mark.parametrize("order", ["abc", "cab", "bca"])
def test_units_and_order_change_no_answer(scaled_switch, order):
    generator = np.random.default_rng(0)
    starts = generator.dirichlet([3, 0.5, 0.5], 300)
    units, clocks = 10 ** generator.uniform(-15, 15, (300, 3)), 10 ** generator.uniform(-15, 15, 300)

    def rates(_, x):
        a, b, c = x.reshape(3, -1)
        return np.ravel([2 * c - a * (0.01 + 8 * b**2), a * (0.01 + 8 * b**2) - b, b - 2 * c])

    expected = scipy.integrate.solve_ivp(rates, (0, 300), starts.T.ravel(), "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
    assert len(np.unique(expected[:300].round(4))) == 2
    exogenous = {f"{name}(0)": starts[:, i] * units[:, i] for i, name in enumerate("abc")}
    solution = jgscm.solve(scaled_switch(order), exogenous | {"unit": units, "clock": clocks})
    assert_limit(solution, **dict(zip("abc", expected.reshape(3, -1) * units.T, strict=True)))


def test_random_markov_chains_against_the_matrix_exponential():
    generator = np.random.default_rng(2)
    flows = np.exp(generator.normal(size=(200, 5, 5))) * (generator.random((200, 5, 5)) < 0.3)
    model = ODE(lambda v: {"p": v.flows @ v.p - v.flows.sum(0) * v.p}, {"p": np.ones(5)}, {"flows": np.ones((5, 5))})
    expected = [scipy.linalg.expm(1e5 * (flow - np.diag(flow.sum(0)))) @ np.ones(5) for flow in flows]
    assert_limit(jgscm.solve(model, {"flows": flows}), atol=1e-9, p=expected)


def test_a_small_oscillation_on_a_large_level():
    def rates(v):
        return {"x": v.y - v.c, "y": (1 - (v.x - v.c) ** 2) * (v.y - v.c) - (v.x - v.c)}

    level = np.array([30.0, 300.0, 3e4])
    solution = jgscm.solve(ODE(rates, {"x": 1.0, "y": 0.0}, {"c": 0.0}), {"c": level, "x(0)": level + 1, "y(0)": level})
    assert (solution.status == Status.OSCILLATES).all()


def test_random_starts_of_a_swinging_double_well_reach_their_own_basin():
    well = ODE(lambda v: {"x": v.y, "y": v.x - v.x**3 - v.y / 4}, {"x": 1.0, "y": 0.0})
    starts = dict(zip(["x(0)", "y(0)"], np.random.default_rng(0).uniform(-3, 3, (2, 2000)), strict=True))
    assert_limit(jgscm.solve(well, starts), x=jgscm.simulate(well, [300.0], starts, rtol=1e-11).values["x"][:, 0])
