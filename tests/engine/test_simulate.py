import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate

import jgscm
from jgscm import ODE, Status
from tests import enzyme

decay = ODE(lambda v: {"x": -v.k * v.x}, {"x": 2.0}, {"k": 1.0}, rules={"double": lambda v: 2 * v.x})
TIMES = np.array([0.0, 0.3, 1.0, 4.0])


@pytest.mark.parametrize("solver", [None, diffrax.Tsit5(), diffrax.Kvaerno5()], ids=lambda s: type(s).__name__)
def test_a_batch_of_decays(solver):
    k = np.linspace(0.1, 2, 40).reshape(2, 20)
    result = jgscm.simulate(decay, TIMES, {"k": k}, solver=solver)
    assert result.ok.all()
    np.testing.assert_allclose(result.values["double"], 4 * np.exp(-k[..., None] * TIMES), rtol=1e-6)
    np.testing.assert_array_equal(result.to_pandas().loc[21, "x"], result.values["x"][1, 1])


def test_a_solver_without_error_estimate_takes_equal_steps():
    result = jgscm.simulate(decay, [1.0], solver=diffrax.Euler(), options=jgscm.Options(max_steps=10))
    np.testing.assert_allclose(result.values["x"], [2 * 0.9**10], rtol=1e-6)


def test_stiff_kinetics_in_tiny_units_against_scipy():
    model = jgscm.read_antimony("A->B; 0.04*A; 2B->C+B; 3e19*B^2; B+C->A+C; 1e16*B*C; A=1e-12; B=0; C=0")

    def rates(_, y):
        a, b, c = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return [c - a, a - b - c, b]

    times = np.logspace(-3, 5, 9)
    expected = scipy.integrate.solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", times, rtol=1e-11, atol=1e-18).y
    np.testing.assert_allclose(jgscm.simulate(model, times).to_pandas().T * 1e12, expected, rtol=1e-5)


def test_a_target_stays_at_its_dose_and_the_rest_reach_the_limit():
    model = enzyme.ode.do(S=0.7)
    result = jgscm.simulate(model, [0.0, 100.0])
    np.testing.assert_allclose(result.to_pandas(), [[0.7, 1, 1, 1], *jgscm.solve(model).to_pandas().to_numpy()], 1e-6)
    held = jgscm.simulate(decay.do(x=3.0), TIMES, outputs=["double"])
    assert list(held.values) == ["double"] and held.values["double"].tolist() == [6.0] * 4


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd])
def test_derivatives_in_both_modes(transform):
    def last(k):
        return jgscm.simulate(decay, TIMES, {"k": k}).values["x"][-1]

    k = jnp.array([0.5, 1.0])
    np.testing.assert_allclose(jax.jit(jax.vmap(transform(last)))(k), -8 * np.exp(-4 * k), rtol=1e-5)


def test_each_draw_has_its_own_verdict():
    model = ODE(lambda v: {"x": v.x**2}, {"x": 1.0}, domain=jgscm.nonnegative)
    result = jax.jit(lambda x: jgscm.simulate(model, [0.5, 2.0], {"x(0)": x}))(jnp.array([0.25, 1.0, -1.0]))
    assert result.status.tolist() == [Status.SOLVED, Status.DIVERGES, Status.INVALID]
    np.testing.assert_allclose(result.values["x"], [[1 / 3.5, 0.5], [2, np.nan], [np.nan, np.nan]], rtol=1e-6)


@pytest.mark.parametrize("times", [[1.0, 0.5], [-1.0], [np.nan], [], [[1.0]]])
def test_unusable_times(times):
    with pytest.raises(ValueError, match="`times` must be"):
        jgscm.simulate(decay, times)


def test_rodas_has_order_five_and_dense_output_of_order_four():
    term = diffrax.ODETerm(lambda t, y, _: {"y": -2 * t * y["y"] ** 2})

    @jax.jit
    def errors(step):
        saveat = diffrax.SaveAt(ts=jnp.array([1 + step / 2, 2.0]))
        solution = diffrax.diffeqsolve(term, jgscm.Rodas(), 0.0, 2.0, step, {"y": jnp.ones(())}, saveat=saveat)
        return abs(solution.ys["y"] - 1 / (1 + solution.ts**2))

    with jax.enable_x64():
        assert np.all(np.log2(errors(1 / 16) / errors(1 / 32)) > 4.7)


def test_peak_and_area_need_no_grid():
    model = jgscm.read_antimony("A->B; k*A; B->; B; A=1; B=0; k=2; wave := sin(time); on := piecewise(1, B > 0.1, 0)")
    k = np.array([0.3, 2.0, 50.0])
    course = jgscm.simulate(model, [60.0], {"k": k}, readouts=True)
    when = np.log(k) / (k - 1)
    np.testing.assert_allclose(course.peak["B"], np.exp(-when), rtol=1e-6)
    np.testing.assert_allclose(course.peak_time["B"], when, rtol=1e-4)
    np.testing.assert_allclose([course.area["A"], course.area["B"]], [1 / k, k / k], rtol=1e-6)
    np.testing.assert_allclose([course.area["wave"], course.peak["wave"]], [[1 - np.cos(60)] * 3, [1] * 3], rtol=1e-6)
    assert course.peak["on"].tolist() == [1, 1, 1]
    slope = jax.grad(lambda k: jgscm.simulate(model, [60.0], {"k": k}, readouts=True).area["A"])(2.0)
    np.testing.assert_allclose(slope, -1 / 4, rtol=1e-6)
    with pytest.raises(ValueError, match="pass readouts=True"):
        _ = jgscm.simulate(decay, TIMES).peak


def test_random_draws_are_those_of_sample_and_can_start_from_its_solution():
    model = jgscm.vary(jgscm.read_antimony("->X; a*u; X->; b*X; a=2; b=1; species $u=1; X=0"), 0.3, ["a", "b"])
    rest = jgscm.sample(model, 1, 40)
    a, b = (np.asarray(rest.exogenous[name])[:, None] for name in "ab")
    rising = jgscm.simulate(model, TIMES, key=1, n=40)
    np.testing.assert_allclose(rising.values["X"], a / b * (1 - np.exp(-b * TIMES)), rtol=1e-5)
    falling = jgscm.simulate(model.do(u=0.0), TIMES, start=rest)
    np.testing.assert_allclose(falling.values["X"], a / b * np.exp(-b * TIMES), rtol=1e-5)


def test_a_start_keeps_the_values_that_were_passed_and_marks_draws_without_a_limit():
    model = jgscm.read_antimony("->X; a; X->; X/(1+X); a=0.1; X=0")
    course = jgscm.simulate(model, [5.0], start=jgscm.solve(model, {"a": [0.5, 2.0]}))
    assert course.status.tolist() == [Status.SOLVED, Status.INVALID]
    np.testing.assert_allclose(course.values["X"], [[1], [np.nan]], rtol=1e-6)


def test_a_derivative_from_rest_has_its_own_error_control():
    model = ODE(lambda v: {"x": v.k - v.x}, {"x": 1.0}, {"k": 1.0})
    slopes = jax.jacfwd(lambda k: jgscm.simulate(model, TIMES, {"k": k}).values["x"])(1.0)
    np.testing.assert_allclose(slopes, 1 - np.exp(-TIMES), rtol=1e-6)


def test_derivative_with_respect_to_the_times():
    slope = jax.grad(lambda t: jgscm.simulate(decay, t).values["x"][0])(0.5)
    np.testing.assert_allclose(slope, -2 * np.exp(-0.5), rtol=1e-5)


def test_a_steady_fall_that_meets_zero_at_a_reported_time():
    times = np.arange(21) / 10
    course = jgscm.simulate(ODE(lambda v: {"y": -v.k}, {"y": 2.0}, {"k": 2.0}), times, {"k": [2.0, 4, 5, 10]})
    np.testing.assert_allclose(course.values["y"], 2 - np.outer([2, 4, 5, 10], times), atol=1e-6)
