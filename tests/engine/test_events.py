import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgscm
from jgscm import ODE, Event, Status

NAN = np.nan


def timed(rates, initial, **more):
    return ODE(rates, initial, time="t", **more)


def test_a_quiet_spell_before_the_last_event_is_not_the_limit():
    model = jgscm.read_antimony("->X; k; X->; X; k=1; X=0; T=50; at time>T: k=3")
    solution = jgscm.solve(model, {"T": [0.5, 50, 1e9]})
    assert solution.ok.all() and solution.values["X"].tolist() == [3, 3, 3]
    assert jgscm.solve(model.do(k=2.0)).values["X"] == 2


LIMITS = {
    "a short, late pulse": (lambda v: jnp.where((v.t > 1e6) & (v.t < 1e6 + 1), 2.0, 0.0), Status.SOLVED, 2),
    "a late bell": (lambda v: jnp.exp(-((v.t - 1e4) ** 2)), Status.SOLVED, np.sqrt(np.pi)),
    "a slow tail": (lambda v: 1 / (1 + v.t) ** 2, Status.SOLVED, 1),
    "a slow ramp": (lambda v: v.t**8 / (1e48 + v.t**8) - v.x, Status.SOLVED, 1),
    "a fading wave": (lambda v: 1 + jnp.exp(-v.t) * jnp.sin(v.t) - v.x, Status.SOLVED, 1),
    "a dose from day 20": (lambda v: jnp.where(jnp.floor(v.t / 24) >= 20, 2.0, 0.0) - v.x, Status.SOLVED, 2),
    "a wave": (lambda v: jnp.sin(v.t) - v.x, Status.OSCILLATES, NAN),
    "rare pulses": (lambda v: jnp.where(v.t % 1000 > 999, 2.0, 0.0) - v.x, Status.OSCILLATES, NAN),
    "a logarithm": (lambda v: 1 / (1 + v.t), Status.DIVERGES, NAN),
    "a ramp": (lambda v: v.t - v.x, Status.DIVERGES, NAN),
}


@pytest.mark.parametrize("case", LIMITS)
def test_forcings(case):
    rate, status, limit = LIMITS[case]
    solution = jgscm.solve(timed(lambda v: {"x": rate(v), "y": 1 - v.y}, {"x": 0.0, "y": 0.0}))
    assert solution.status == status
    np.testing.assert_allclose([solution.values["x"], solution.values["y"]], [limit, 1], rtol=1e-6)


def test_an_oscillation_that_an_event_ends_has_a_limit():
    def rates(v):
        return {"x": 1 + v.x**2 * v.y - (v.b + 1) * v.x, "y": v.b * v.x - v.x**2 * v.y, "b": 0}

    stop = Event(lambda v: v.t > 1000, {"b": 1})
    solution = jgscm.solve(timed(rates, {"x": 1.2, "y": 3.0, "b": 3.0}, events={"stop": stop}))
    assert solution.ok and solution.to_pandas().values.tolist() == [[1, 1, 1]]


def test_a_neuron_fires_for_ever_only_above_its_threshold():
    neuron = ODE(
        lambda v: {"u": v.drive - v.u}, {"u": 0.0}, {"drive": 1.0}, events={"spike": Event(lambda v: v.u > 1, {"u": 0})}
    )
    solution = jgscm.solve(neuron, {"drive": [0.5, 0.9999, 1.0001, 3.0]})
    assert solution.status.tolist() == [Status.SOLVED] * 2 + [Status.OSCILLATES] * 2
    period = np.log(3 / 2)
    course = jgscm.simulate(neuron, [10.5 * period], {"drive": 3.0})
    np.testing.assert_allclose(course.values["u"], 3 * (1 - np.exp(-period / 2)), rtol=1e-6)


def test_a_readout_of_the_clock_has_no_bearing_on_the_verdict():
    rules = {"hours": lambda v: v.t / 3600, "ramp": lambda v: v.t / (1 + v.t)}
    solution = jgscm.solve(timed(lambda v: {"x": 1 - v.x}, {"x": 0.0}, rules=rules))
    assert solution.ok
    np.testing.assert_array_equal(solution.to_pandas(), [[1, NAN, 1]])
    waving = timed(lambda v: {"x": 1 - v.x}, {"x": 0.0}, rules={"y": lambda v: v.x * jnp.sin(v.t)})
    assert jgscm.solve(waving).status == Status.OSCILLATES


@pytest.mark.parametrize("compiler", ["auto", "xla"])
def test_delays_priorities_and_persistence(compiler):
    events = {
        "double": Event(lambda v: v.t >= 1, {"x": lambda v: 2 * v.x}, priority=1, values_from_trigger=False),
        "add": Event(lambda v: v.t >= 1, {"x": lambda v: v.x + 1}, priority=2, values_from_trigger=False),
        "copy": Event(lambda v: v.x > 3, {"y": lambda v: v.t}, delay=2),
        "called off": Event(lambda v: (v.t > 1) & (v.t < 2), {"x": -1}, delay=1.5, persistent=False),
    }
    model = timed(lambda v: {"x": 0, "y": 0}, {"x": 1.0, "y": 0.0}, events=events)
    course = jgscm.simulate(model, [0.5, 1, 2.9, 3.1], options=jgscm.Options(compiler=compiler))
    assert course.to_pandas().values.tolist() == [[1, 0], [4, 0], [4, 0], [4, 1]]


def test_events_that_set_each_other_off_without_end_are_undecided():
    events = {"up": Event(lambda v: v.x < 1, {"x": 2}), "down": Event(lambda v: v.x > 1, {"x": 0})}
    model = ODE(lambda v: {"x": 0}, {"x": 0.0}, events=events)
    assert jgscm.solve(model).status == jgscm.simulate(model, [1.0]).status == Status.UNDECIDED


def test_a_tiny_dose_into_an_empty_system():
    model = jgscm.read_antimony("A->B; A; A=0; B=0; at time>3: A=1e-15")
    np.testing.assert_allclose(jgscm.simulate(model, [4.0]).values["B"], 1e-15 * (1 - np.exp(-1)), rtol=1e-6)
    np.testing.assert_allclose(jgscm.solve(model).values["B"], 1e-15, rtol=1e-6)


def test_derivatives_pass_through_the_times_of_events():
    # x decays until time T, and y rises until x falls to the level L.
    model = jgscm.read_antimony(
        "species x, y; x' = -k*x; y' = r; x=2; y=0; k=1; r=1; T=3; L=1; at time>T: k=0; at x<L: r=0"
    )

    def limits(p):
        solution = jgscm.solve(model, {"T": p[0], "L": p[1], "k(0)": p[2]})
        return solution.values["x"] + solution.values["y"]

    def exact(p):
        return 2 * jnp.exp(-p[2] * p[0]) + jnp.log(2 / p[1]) / p[2]

    p = jnp.array([3.0, 0.7, 0.8])
    np.testing.assert_allclose(jax.jit(jax.grad(limits))(p), jax.grad(exact)(p), rtol=1e-5)
    np.testing.assert_allclose(jax.jit(jax.hessian(limits))(p), jax.hessian(exact)(p), rtol=1e-4, atol=1e-6)


def test_bad_events_are_named():
    with pytest.raises(ValueError, match="Event 'e' sets 'z': the variables in `initial` are x"):
        ODE(lambda v: {"x": 0}, {"x": 0.0}, events={"e": Event(lambda v: v.x > 1, {"z": 0})})
    with pytest.raises(ValueError, match="'x' appears twice"):
        ODE(lambda v: {"x": 0}, {"x": 0.0}, time="x")
