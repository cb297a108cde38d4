"""Fits in which each row has random exogenous values of its own."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, ODE, SCM, Constraint, NormalNoise, unless
from jgscm.fitting import laws

chain = SCM({"X": lambda v: v.U, "Y": lambda v: v.a * v.X + v.W}, {"a": 1.0, "U": dist.Normal(), "W": dist.Normal()})


def chain_data(seed, rows):
    x, w = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"X": 2 * x + 1, "Y": -6 * x + 0.1 * w + 5})


def maximum(log_likelihood, start):
    """The best parameters, their standard errors and the value, for a function written in JAX."""
    with jax.enable_x64(True):
        value, slope, bend = (jax.jit(f(lambda p: -log_likelihood(p))) for f in (lambda f: f, jax.grad, jax.hessian))
        best = scipy.optimize.minimize(value, np.array(start, float), jac=slope, hess=bend, method="trust-exact")
        return best.x, np.sqrt(np.linalg.inv(bend(best.x)).diagonal()), -best.fun


def test_a_linear_scm_gets_the_gaussian_models_fit():
    data = [(chain_data(0, 400), []), (chain_data(1, 50), ["X"])]
    found, exact = jgscm.fit(chain, data, ["a", "U", "W"]), jgscm.fit(jgscm.ColoredDAG([("X", "Y")]), data)
    assert_allclose([found.log_likelihood, found.bic], [exact.log_likelihood, exact.bic], rtol=1e-7)
    assert_allclose(found.model.exogenous["a"], exact.model.weights["X", "Y"], rtol=1e-6)
    assert_allclose(found.model.exogenous["W"].scale ** 2, exact.model.variances["Y"], rtol=1e-3)
    assert_allclose(found.standard_errors["a"], exact.standard_errors["X", "Y"], rtol=0.01)
    assert found.noise == {"X": 0, "Y": 0} and found.identifiability.ok


def test_complete_rows_of_a_nonlinear_scm_with_a_shared_parameter():
    equations = {"X": lambda v: v.a + v.U, "Y": lambda v: (1 + (v.a * v.X) ** 2) * v.W}
    model = SCM(equations, {"a": 1.0, "U": dist.Normal(), "W": dist.LogNormal()})
    table = jgscm.sample(model.with_exogenous(a=2.0, W=dist.LogNormal(0.5, 0.2)), 0, 1000).to_pandas().astype(float)
    x, y, normal = table.X.to_numpy(), np.log(table.Y.to_numpy()), jax.scipy.stats.norm.logpdf
    best, errors, value = maximum(
        lambda p: jnp.sum(normal(x, p[0]) + normal(y, jnp.log(1 + (p[0] * x) ** 2) + p[1], p[2]) - y), [2, 0.5, 0.2]
    )
    found = jgscm.fit(model, table, ["a", "W"])
    assert_allclose([*found.estimates.values(), found.log_likelihood], [*best, value], rtol=1e-5)
    assert_allclose(list(found.standard_errors.values()), errors, rtol=0.02)
    assert_allclose(found.model.log_prob(table).sum(), value, rtol=1e-5)


def test_missing_cells_are_integrated_out():
    table = chain_data(2, 120)
    table.loc[:39, "X"], table.loc[100:, "Y"] = np.nan, np.nan
    x, y, normal = table.X.to_numpy(), table.Y.to_numpy(), jax.scipy.stats.norm.logpdf

    def log_likelihood(p):
        a, u, s, w, t = p
        alone = normal(y[:40], a * u + w, jnp.hypot(a * s, t)).sum()
        return alone + normal(x[40:], u, s).sum() + normal(y[40:100], a * x[40:100] + w, t).sum()

    best, errors, value = maximum(log_likelihood, [-3, 1, 2, 8, 0.1])
    found = jgscm.fit(chain, table, ["a", "U", "W"])
    assert_allclose([*found.estimates.values(), found.log_likelihood], [*best, value], rtol=1e-3)
    assert_allclose(list(found.standard_errors.values()), errors, rtol=0.02)


def test_a_hidden_variable_between_measured_ones():
    equations = {
        "X": lambda v: v.U,
        "H": lambda v: v.a * v.X + v.V,
        "Y": lambda v: v.H + v.W,
        "Z": lambda v: v.a * v.Y + v.T,
    }
    model = SCM(equations, {"a": 1.0} | dict.fromkeys("UVWT", dist.Normal()))
    table = jgscm.sample(model.with_exogenous(a=2.0), 0, 200).to_pandas().astype(float).drop(columns="H")
    (x, y, z), normal = table.to_numpy().T, jax.scipy.stats.norm.logpdf
    best, _, value = maximum(
        lambda p: jnp.sum(normal(x, 0, p[1]) + normal(y, p[0] * x, 2**0.5) + normal(z, p[0] * y)), [2, 1]
    )
    found = jgscm.fit(model, table, ["a", "U.scale"], starts=1)
    assert_allclose([*found.estimates.values(), found.log_likelihood], [*best, value], rtol=1e-4)
    assert found.noise == {"X": 0, "Y": 0, "Z": 0}


def test_a_hidden_cause_is_reported_as_confounded():
    report = jgscm.fit(chain, chain_data(3, 100)[["Y"]], ["a", "W"]).identifiability
    assert report.unidentified == ("a", "W.scale") and report.flat_directions == 1


@pytest.mark.parametrize("sd", [0.0, 0.05])
def test_a_market_with_a_random_cost(sd):
    market = GSCM(
        {"P": jgscm.positive, "S": jgscm.real},
        {"supply": Constraint(lambda v: v.S - v.slope * v.P + v.cost, unless("S")), "demand": lambda v: v.S * v.P - 10},
        {"slope": 1.0, "cost": dist.LogNormal(0.0, 0.5)},
    )
    generator = np.random.default_rng(4)
    cost = np.exp(0.3 * generator.normal(size=200))
    price = (cost + np.sqrt(cost**2 + 80)) / 4
    table = np.stack([price, 10 / price], axis=1) + sd * generator.normal(size=(200, 2))
    found = jgscm.fit(market, jgscm.Table(table, "PS"), ["slope", "cost.scale"], starts=1)
    assert found.converged and found.identifiability.ok
    for name, truth in {"slope": 2.0, "cost.scale": 0.3}.items():
        assert abs(found.estimates[name] - truth) < 3 * found.standard_errors[name] < 0.3 * truth
    assert_allclose(list(found.noise.values()), sd, atol=0.015 if sd else 1e-5)


def test_cells_with_unseen_initial_states_against_a_fine_quadrature():
    """Only the total of two uniform amounts matters, and it has a triangular law."""
    uniform = dist.Uniform(0.5, 2.0)
    swap = ODE(lambda v: {"A": v.B - v.k * v.A, "B": v.k * v.A - v.B}, {"A": uniform, "B": uniform}, {"k": 1.0})
    generator = np.random.default_rng(5)
    table = generator.uniform(0.5, 2, (2, 150)).sum(axis=0)[:, None] * [0.25, 0.75]
    table += 0.03 * generator.normal(size=table.shape)
    totals = np.linspace(1, 4, 1501)
    weights = (1.5 - abs(totals - 2.5)) / 1.5**2 * 0.002

    def log_likelihood(p):
        means = totals[:, None] * jnp.array([1, p[0]]) / (1 + p[0])
        densities = jax.scipy.stats.norm.logpdf(table[:, None], means, p[1]).sum(axis=2)
        return jax.scipy.special.logsumexp(densities, axis=1, b=weights).sum()

    best, errors, value = maximum(log_likelihood, [3, 0.03])
    found = jgscm.fit(swap, jgscm.Table(table, "AB"), noise=NormalNoise(shared=True), starts=2)
    assert_allclose(found.log_likelihood, value, atol=0.05)
    assert_allclose((found.to_pandas().estimate - best) / errors, 0, atol=0.02)
    assert_allclose(found.to_pandas().standard_error, errors, rtol=0.02)


def test_three_unseen_values_and_the_parameters_of_one():
    """The sum of gamma variables with one rate is a gamma variable."""
    parts = SCM({"Y": lambda v: v.A + v.B + v.C}, dict.fromkeys("ABC", dist.Gamma(3.0, 2.0)))
    y = np.random.default_rng(6).gamma(12.0, 0.5, 50)
    best, errors, value = maximum(lambda p: jax.scipy.stats.gamma.logpdf(y, p[0] + 6, scale=0.5).sum(), [5])
    found = jgscm.fit(parts, {"Y": y}, ["A.concentration"], starts=1, nodes=8)
    assert_allclose(found.log_likelihood, value, atol=0.15)
    assert_allclose(found.estimates["A.concentration"], best[0], atol=0.05 * errors[0])
    assert_allclose(found.standard_errors["A.concentration"], errors[0], rtol=0.05)


def test_a_joint_law():
    pair = SCM({"X": lambda v: v.U, "Y": lambda v: v.W}, {("U", "W"): dist.MultivariateNormal(np.zeros(2), np.eye(2))})
    table = chain_data(7, 80) + np.random.default_rng(0).normal(size=(80, 2))
    law = jgscm.fit(pair, table).model.exogenous["U"].law
    assert_allclose(law.loc, table.mean(), rtol=1e-3)
    assert_allclose(law.scale_tril @ law.scale_tril.T, table.cov(ddof=0), rtol=1e-3)


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        (dist.LogNormal(0.5, 2.0), scipy.stats.lognorm(2, scale=np.exp(0.5))),
        (dist.Exponential(2.0), scipy.stats.expon(scale=0.5)),
        (dist.Laplace(1.0, 2.0).expand([3]), scipy.stats.laplace(1, 2)),
        (dist.Beta(0.5, 3.0), scipy.stats.beta(0.5, 3)),
        (dist.StudentT(3.0, 1.0, 2.0), scipy.stats.t(3, 1, 2)),
        (dist.TruncatedNormal(1.0, 2.0, low=0.0), scipy.stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
    ids=lambda law: type(law).__name__,
)
def test_laws_as_functions_of_normal_numbers(law, exact):
    z = np.array([-3.0, 0.3, 2.5])
    with jax.enable_x64(True):
        rebuilt = laws.with_parameters(law, {name: value for name, (value, _) in laws.parameters(law).items()})
        values, slopes = jax.jit(lambda z: jax.jvp(lambda z: laws.from_normal(rebuilt, z, "U"), (z,), (z**0,)))(z)
    quantiles = exact.ppf(scipy.stats.norm.cdf(z))
    assert_allclose([values, slopes], [quantiles, scipy.stats.norm.pdf(z) / exact.pdf(quantiles)], rtol=1e-6)


def test_what_cannot_be_integrated_is_refused():
    with pytest.raises(ValueError, match="'U' is unseen and has a BernoulliProbs"):
        jgscm.fit(chain.with_exogenous(U=dist.Bernoulli(0.5)), chain_data(0, 9))
    switch = SCM({"X": lambda v: v.a * (v.U > 0.4)}, {"a": 1.0, "U": dist.Normal()})
    with pytest.raises(ValueError, match="jump as the unseen 'U' varies"):
        jgscm.fit(switch, {"X": [0.0, 2.0]})
