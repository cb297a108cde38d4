import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jgscm import SCM

X, Y = np.array([0.3, -1.2, 2.0]), np.array([0.5, 1.5, 0.1])
NOISE = {"U": dist.Normal(1.0, 2.0), "W": dist.Normal()}
growth = SCM({"X": lambda v: v.U, "Y": lambda v: jnp.exp(v.a * v.X + v.W * v.X**2 + v.W)}, NOISE | {"a": 0.5})


def given_x(a=0.5):
    return stats.lognorm(X**2 + 1, scale=np.exp(a * X)).logpdf(Y)


def test_settings_and_doses_against_closed_forms():
    table = {"X": X, "Y": Y}
    expected = [given_x() + stats.norm(1, 2).logpdf(X), given_x(), given_x(2.0) + stats.norm(1, 2).logpdf(X)]
    found = growth.log_prob([(table, []), (table, ["X"]), (table, {"a": 2.0})])
    assert_allclose(found, np.concatenate(expected), rtol=1e-6)
    assert_allclose(growth.do(X=X[0]).log_prob({"Y": Y[:1]}), given_x()[:1], rtol=1e-6)
    assert_allclose(growth.do(X=dist.Laplace()).log_prob(table), given_x() + stats.laplace.logpdf(X), rtol=1e-6)
    assert growth.log_prob({"X": [1.0], "Y": [-1.0]}).tolist() == [-np.inf]


def test_its_derivative_under_jit():
    slope = jax.jit(jax.grad(lambda a: growth.with_exogenous(a=a).log_prob({"X": X, "Y": Y}).sum()))(0.5)
    assert_allclose(slope, np.sum((np.log(Y) - 0.5 * X) * X / (X**2 + 1) ** 2), rtol=1e-5)


def test_a_linear_cycle_with_a_joint_law():
    weights, spread = np.array([[0.0, 0.5], [-3.0, 0.0]]), np.array([[1.0, 0.3], [0.3, 2.0]])
    law = {("U", "W"): dist.MultivariateNormal(np.zeros(2), spread)}
    loop = SCM({"X": lambda v: v.Y / 2 + v.U, "Y": lambda v: v.W - 3 * v.X}, law)
    mixing = np.linalg.inv(np.eye(2) - weights)
    expected = stats.multivariate_normal(cov=mixing @ spread @ mixing.T).logpdf(np.stack([X, Y], 1))
    found = loop.log_prob([({"X": X, "Y": Y}, targets) for targets in ([], ["X"])])
    assert_allclose(found, [*expected, *stats.norm(-3 * X, 2**0.5).logpdf(Y)], rtol=1e-6)


def test_an_array_with_bounded_noise():
    pair = SCM({"x": lambda v: v.s / v.U}, {"s": np.array([1.0, 2.0]), "U": dist.Gamma(3.0).expand([2])})
    found = pair.log_prob({"x[0]": Y, "x[1]": X})
    assert_allclose(found, stats.invgamma(3).logpdf(Y) + stats.invgamma(3, scale=2).logpdf(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "reason"),
    [
        (lambda v: 2 * v.X, "exactly one random exogenous value, but reads none"),
        (lambda v: v.X + v.U, "share the noise 'U'"),
        (lambda v: v.W**2, "cannot be solved for 'W', because of integer_pow"),
        (lambda v: v.W - jnp.exp(v.W), "cannot be solved for 'W'"),
        (lambda v: v.W > 0, "cannot be solved for 'W'"),
        (lambda v: 3 * jnp.tanh(v.Y) + v.W, "cycle of Y is not linear"),
    ],
)
def test_a_model_without_a_formula_is_refused(equation, reason):
    with pytest.raises(ValueError, match=reason):
        SCM({"X": lambda v: v.U, "Y": equation}, NOISE).log_prob({"X": X, "Y": Y})


def test_shapes_of_an_scm_whose_causes_are_listed_last():
    equations = {"y": lambda v: v.a + v.x[1] + v.b, "z": lambda v: v.a * v.x, "a": lambda v: v.b, "b": lambda v: v.u[0]}
    model = SCM(equations | {"x": lambda v: v.u}, {"u": np.ones(3)})
    assert [model.shape(name) for name in "yzx"] == [(), (3,), (3,)] and model.parents["y"] == ("a", "x", "b")
