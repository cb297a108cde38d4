"""Inputs in which what decides the answer is far smaller, later or narrower than all that an error estimate sees."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate

import jgscm
from jgscm import ODE, Status, read_antimony


def test_populations_that_a_drug_all_but_wipes_out_come_back_in_the_right_shares():
    model = read_antimony("X'=(1-X-Y-k*D)*X; Y'=(2*(1-X-Y)-1.99*k*D)*Y; D'=-.1*D; D=1; k=8; X=.5; Y=.5")
    k = np.array([5.0, 6, 8, 12, 20])
    ratio = 2 * np.exp(0.1 * k)
    expected = (np.sqrt(1 + 4 * ratio) - 1) / (2 * ratio)
    np.testing.assert_allclose(jgscm.solve(model, {"k": k}).values["X"], expected, rtol=2e-6)
    np.testing.assert_allclose(jgscm.simulate(model, [2000.0], {"k": k}).values["X"][:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(("renewal", "inflow"), [("->S; m; S->; m*S", "1-S"), ("R->S; m*R", "R")])
def test_an_epidemic_with_a_latent_stage_returns_on_time_from_a_deep_trough(renewal, inflow):
    model = read_antimony(f"{renewal}; S->E; 3*S*I; E->I; E; I->R; I; S=1; E=1e-3; I=1e-3; R=0; m=2e-3")

    def rates(_, state):
        S, log_e, log_i, R = state
        gain = 2e-3 * (R if inflow == "R" else 1 - S)
        return [
            gain - 3 * S * np.exp(log_i),
            3 * S * np.exp(log_i - log_e) - 1,
            np.exp(log_e - log_i) - 1,
            np.exp(log_i) - gain,
        ]

    times, start = [100.0, 300, 400, 450, 600], [1, np.log(1e-3), np.log(1e-3), 0]
    expected = np.exp(scipy.integrate.solve_ivp(rates, [0, 600], start, "LSODA", times, rtol=1e-11, atol=1e-12).y[2])
    assert expected.min() < 1e-14
    np.testing.assert_allclose(jgscm.simulate(model, times).values["I"], expected, rtol=1e-5)


@pytest.mark.parametrize("inflow", [0.0, 1e-40])
def test_a_population_with_next_to_no_inflow_comes_back_on_time(inflow):
    model = ODE(lambda v: {"x": v.a + (1 - v.d) * v.x, "d": -v.d / 20}, {"x": 1.0, "d": 10.0}, {"a": inflow})

    def growth(t):
        return t + 200 * np.expm1(-t / 20)

    fed = scipy.integrate.quad(lambda t: np.exp(growth(200) - growth(t)), 0, 200, points=[46], epsabs=0)[0]
    np.testing.assert_allclose(jgscm.simulate(model, [200.0]).values["x"], np.exp(growth(200)) + inflow * fed, 1e-5)


def test_the_wave_after_a_lockdown_has_the_right_final_size():
    text = "S->E; 3*S*I/(1+(2*D)^20); E->I; E; I->; I; S->V; S/k/10; D'=-D/k; D=1; S=1; E=1e-3; I=1e-3; V=0; k=1"

    def vaccinated(k):
        def rates(t, state):
            S, log_e, log_i, _ = state
            force = 3 * S / (1 + (2 * np.exp(-t / k)) ** 20)
            losses = force * np.exp(log_i) + S / k / 10
            return [-losses, force * np.exp(log_i - log_e) - 1, np.exp(log_e - log_i) - 1, S / k / 10]

        start = [1, np.log(1e-3), np.log(1e-3), 0]
        end = scipy.integrate.solve_ivp(rates, [0, 12 * k], start, "LSODA", rtol=1e-11, atol=1e-12).y[:, -1]
        return end[0] + end[3]

    k = [70.0, 120, 200]
    np.testing.assert_allclose(jgscm.solve(read_antimony(text), {"k": k}).values["V"], list(map(vaccinated, k)), 1e-5)


@pytest.mark.parametrize(
    ("bump", "edge"),
    [
        (lambda z: 2 * jnp.exp(-z * z), -np.sqrt(np.log(2))),
        (lambda z: 2 / (1 + z**4), -1),
        (lambda z: 2 / jnp.cosh(z), -np.arccosh(2)),
        (lambda z: jnp.tanh(z) - jnp.tanh(z - 20), 0),
    ],
)
def test_a_narrow_barrier_in_the_state_stops_every_draw(bump, edge):
    model = ODE(lambda v: {"x": (2 - v.x) * (1 - bump((v.x - v.at) / v.width))}, {"x": 0.1}, {"at": 1.0, "width": 1.0})
    at, width = np.linspace(0.5, 1.5, 60), np.geomspace(1e-5, 0.03, 60)
    solution = jgscm.solve(model, {"at": at, "width": width})
    np.testing.assert_allclose(solution.values["x"], at + edge * width, rtol=1e-6)


def test_a_continuum_is_noticed_where_the_fixed_probe_lies_across_it():
    model = ODE(
        lambda v: {"x": -v.x, "y": v.a * v.x * jnp.cos(v.w * v.x) * v.y}, {"x": 1.0, "y": 1.0}, {"a": 1.0, "w": 1.0}
    )
    random = np.random.default_rng(0)
    a, w = random.uniform(-3, 3, 10_000), random.uniform(0.1, 12, 10_000)
    np.testing.assert_allclose(jgscm.solve(model, {"a": a, "w": w}).values["y"], np.exp(a * np.sin(w) / w), rtol=5e-6)


def test_a_population_that_sinks_beyond_all_numbers_is_undecided():
    model = read_antimony("X'=r*X; X=1; r=-1; T=60; at time>T: r=1; at time>2*T: r=0")
    solution = jgscm.solve(model, {"T": [60.0, 400, 1000]})
    assert solution.status.tolist() == [Status.SOLVED, Status.SOLVED, Status.UNDECIDED]
    np.testing.assert_allclose(solution.values["X"], [1, 1, np.nan], rtol=2e-6)


@pytest.mark.parametrize(
    ("text", "name", "limit"),
    [
        ("X'=1e15-X; Y'=1e-15-Y; X=0; Y=0", "Y", 1e-15),
        ("X'=1-X; Y'=1e-15*X-Y; Z'=-Z; X=0; Y=0; Z=1e15", "Y", 1e-15),
        ("X'=1e15-X; Y'=1e-30*X-Y; Z'=1e15*Y-Z; X=0; Y=0; Z=0", "Z", 1),
        ("X'=-X+exp(-(ln((time+1)/T))^2/.01); Y'=X/T; X=0; Y=0; T=3000", "Y", np.sqrt(np.pi) / 10 * np.exp(1 / 400)),
        ("X'=1-2*exp(-(X-4)^2); X=0", "X", 4 - np.sqrt(np.log(2))),
        ("X'=(1-X/1000)*(1-2/(1+(X-200)^2/100)); X=0", "X", 190),
        ("A->; A; A=1; Y=0; at A<0: Y=1", "Y", 0),
        ("->X; k*r; X->; r*X; r=1e6; k=1; X=0; at time>1e6: k=3", "X", 3),
        ("X'=X*(1-X); X=.5; at time>5: X=0", "X", 0),
    ],
)
def test_limits(text, name, limit):
    solution = jgscm.solve(read_antimony(text))
    assert solution.ok
    np.testing.assert_allclose(solution.values[name], limit, rtol=2e-6)


def test_a_table_of_times_is_not_stepped_over():
    def rates(v):
        return {"x": jnp.array([0, 1.0, 0])[jnp.searchsorted(jnp.array([100.0, 101]), v.t)] - v.x, "y": v.x}

    model = ODE(rates, {"x": 0.0, "y": 0.0}, time="t")
    np.testing.assert_allclose(jgscm.simulate(model, [200.0]).values["y"], 1, rtol=1e-5)
    np.testing.assert_allclose(jgscm.solve(model).values["y"], 1, rtol=1e-5)


def test_doses_that_schedule_the_next_one_oscillate_unless_they_end():
    text = "X'=-X; X=0; Z'=1-Z; Z=0; next=24; at time>=next{}: X=X+1, next=next+24"
    solution = jgscm.solve(read_antimony(text.format("")))
    assert solution.status == Status.OSCILLATES and solution.values["Z"] == 1
    assert jgscm.solve(read_antimony(text.format(" && next<2000"))).ok


def test_a_bad_traced_dose_spoils_only_its_own_part_of_a_screen():
    model = read_antimony("-> A; 1; A -> B; A; B -> ; B; A=0; B=0")
    status = jax.jit(lambda a: jgscm.screen(model, [{}, {"A": a}, {"B": 1.0}], 0, 1).status)(jnp.nan)
    assert status[:, 0].tolist() == [Status.SOLVED, Status.INVALID, Status.SOLVED]


def test_a_parameter_that_is_changed_after_the_start_was_solved_stands():
    model = read_antimony("-> A; k; A -> ; A; k=1; A=0")
    course = jgscm.simulate(model.with_exogenous(k=5.0), [0, 50.0], start=jgscm.solve(model, {"k": [2.0, 3]}))
    np.testing.assert_allclose(course.values["A"], [[2, 5], [3, 5]], rtol=1e-6)
