import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.optimize

import jgscm
from jgscm import GSCM, ODE

exchange = ODE(lambda v: {"A": v.B - v.k * v.A, "B": v.k * v.A - v.B}, {"A": 3.0, "B": 0.0}, {"k": 2.0})
epidemic = jgscm.read_antimony("S->I; b*S*I; I->R; g*I; S=0.99; I=0.01; R=0; b=2; g=1")


def limit(model, variable, *names, **options):
    def function(p):
        return jgscm.solve(model, dict(zip(names, p, strict=True)), options=jgscm.Options(**options)).values[variable]

    return function


@pytest.mark.parametrize("compiler", ["auto", "xla"])
def test_a_conserved_total_from_afar_and_from_rest(compiler):
    slopes = jax.jit(jax.vmap(jax.grad(limit(exchange, "A", "k", "A(0)", "B(0)", compiler=compiler))))
    np.testing.assert_allclose(slopes(jnp.array([[2.0, 3, 0], [2, 1, 2]])), [[-1 / 3, 1 / 3, 1 / 3]] * 2, rtol=1e-6)


@pytest.mark.parametrize("x64", [False, True])
def test_the_final_size_of_an_epidemic_in_every_mode(x64):
    def exact(p):
        """Newton's method from the root, which gets two more derivatives right with each step."""
        b, g = p
        s = scipy.optimize.brentq(lambda s: np.log(s / 0.99) - 2 * (s - 1), 0.01, 0.9)
        for _ in range(3):
            s -= (jnp.log(s / 0.99) - b / g * (s - 1)) / (1 / s - b / g)
        return s

    with jax.enable_x64(x64):
        p, final = jnp.array([2.0, 1.0]), limit(epidemic, "S", "b", "g")
        for transform in (jax.grad, jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f))):
            np.testing.assert_allclose(jax.jit(transform(final))(p), transform(exact)(p), rtol=1e-5)


def test_a_zero_rate_adds_a_law_and_spoils_only_its_own_derivative():
    leaky = jgscm.read_antimony("A->B; k*A; B->A; B; B->; leak*B; ->A; leak; A=3; B=0; k=2; leak=1")
    slopes = jax.jit(jax.vmap(jax.grad(limit(leaky, "A", "k", "A(0)", "leak"))))(jnp.array([[2.0, 3, 0], [2, 3, 1]]))
    np.testing.assert_allclose(slopes, [[-1 / 3, 1 / 3, np.nan], [-0.5, 0, 0.5]], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        GSCM(["x"], {"fold": lambda v: (v.x - 1) ** 2 - v.mu}, {"mu": 0.0}),
        ODE(lambda v: {"x": v.mu - (v.x - 1) ** 2}, {"x": 2.0}, {"mu": 0.0}),
        ODE(lambda v: {"x": v.mu + v.x - v.x**3}, {"x": 0.0}, {"mu": 0.0}),
    ],
    ids=["double root", "fold", "unstable point"],
)
def test_no_number_where_there_is_no_derivative(model):
    assert jgscm.solve(model).ok
    assert jnp.isnan(jax.grad(limit(model, "x", "mu"))(jnp.zeros(1))).all()


def test_a_threshold_at_which_the_rates_jump():
    model = jgscm.read_antimony(
        "species x, y; x' = k*piecewise(1, x < top, 0); y' = piecewise(1, x < top, 0); x=0; y=0; k=2; top=3"
    )
    np.testing.assert_allclose(jax.grad(limit(model, "y", "k", "top"))(jnp.array([2.0, 3])), [-3 / 4, 1 / 2], rtol=1e-6)


def test_bad_draws_leave_the_gradient_of_a_shared_parameter_clean():
    model = ODE(lambda v: {"x": v.a * v.mu - (v.x - 1) ** 2}, {"x": 2.0}, {"mu": 0.0, "a": 1.0})

    def loss(a, weights):
        return jgscm.solve(model, {"a": a, "mu": jnp.array([4.0, -1.0, jnp.nan, 0.0])}).filled(0.0)["x"] @ weights

    np.testing.assert_allclose(jax.jit(jax.grad(loss))(1.0, jnp.array([1.0, 1, 1, 0])), 1.0, rtol=1e-6)


def test_distribution_parameters_by_reparameterisation():
    def mean(scale):
        draws = jgscm.sample(exchange.with_exogenous(k=dist.LogNormal(0.0, scale)), 0, 100)
        return jnp.mean(draws.values["A"]), draws.exogenous["k"]

    slope, k = jax.grad(mean, has_aux=True)(0.5)
    np.testing.assert_allclose(slope, np.mean(-3 / (1 + k) ** 2 * k * np.log(k) / 0.5), rtol=1e-5)


@pytest.mark.parametrize("width", [3, 80])
def test_the_weights_of_a_network_against_unrolled_iteration(width):
    class Rates(eqx.Module):
        weights: jax.Array

        def __call__(self, v):
            return {"x": jnp.tanh(self.weights @ v.x + 1) - v.x}

    def solved(weights):
        return jgscm.solve(ODE(Rates(weights), {"x": np.zeros(width)})).values["x"].sum()

    def iterated(weights):
        return jax.lax.fori_loop(0, 60, lambda _, x: jnp.tanh(weights @ x + 1), jnp.zeros(width)).sum()

    weights = 0.3 * jax.random.normal(jax.random.key(0), (width, width)) / np.sqrt(width)
    np.testing.assert_allclose(jax.jit(jax.grad(solved))(weights), jax.grad(iterated)(weights), rtol=1e-4, atol=1e-6)
