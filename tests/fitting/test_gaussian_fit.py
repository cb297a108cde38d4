import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.stats import chi2, norm

from jgscm import ColoredDAG, Moments, Setting, Table, fit
from jgscm.gaussian import Alternating, Gradient, bootstrap, likelihood_ratio_test
from tests.gaussian.reference import regression, simulated

EDGES = [("a", "b"), ("a", "c"), ("b", "c"), ("a", "d"), ("b", "d"), ("c", "d")]
TRUTH = ColoredDAG(dict.fromkeys(EDGES, 0), weights={0: 0.7}, intercepts={"a": 5.0, "c": -3.0})
DATA = simulated(TRUTH, 400)
PLAIN = ColoredDAG(EDGES)
BLOCKED = ColoredDAG(dict(zip(EDGES, [0, 1, 1, 2, 3, 3], strict=True)))
COMPATIBLE = ColoredDAG(dict(zip(EDGES, [0, 1, 2, 1, 3, 3], strict=True)), {"c": 0, "d": 0}, nodes="abcd")


def estimates(model):
    return np.array([*model.weights.values(), *model.variances.values(), *model.intercepts.values()])


def test_blocks_are_regressions_on_sums():
    found, expected = fit(BLOCKED, DATA), 0
    for name, blocks in {"a": [], "b": ["a"], "c": ["ab"], "d": ["a", "bc"]}.items():
        coefficients, variance, design = regression(DATA, name, blocks)
        keys = [(block[-1], name) for block in blocks]
        assert_allclose([found.model.intercepts[name], *map(found.model.weights.get, keys)], coefficients)
        assert_allclose(found.model.variances[name], variance)
        errors = [found.standard_errors[key] for key in (f"intercept({name})", *keys)]
        assert_allclose(errors, np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal()))
        assert_allclose(found.standard_errors[name], variance * np.sqrt(2 / 400))
        expected += norm(design @ coefficients, np.sqrt(variance)).logpdf(DATA[name]).sum()
    assert_allclose([found.log_likelihood, found.model.log_prob(DATA).sum()], expected)
    assert_allclose(found.bic, expected - 8 / 2 * np.log(400))


def test_a_vertex_colour_has_the_mean_of_its_residual_variances():
    plain, tied = fit(PLAIN, DATA).model, fit(ColoredDAG(EDGES, {"a": 0, "d": 0}), DATA).model
    assert_allclose([tied.weights[edge] for edge in EDGES], [plain.weights[edge] for edge in EDGES])
    assert_allclose(tied.variances["a"], (plain.variances["a"] + plain.variances["d"]) / 2)


@pytest.mark.parametrize("method", [Gradient(), Alternating()], ids=str)
def test_optimisers_agree_with_the_closed_form(method):
    for data in (DATA, DATA * [1e3, 1, 1e-2, 1]):
        exact, found = fit(COMPATIBLE, data), fit(COMPATIBLE, data, method=method)
        assert_allclose(estimates(found.model), estimates(exact.model), rtol=1e-6)
        assert_allclose(list(found.standard_errors.values()), list(exact.standard_errors.values()), rtol=1e-6)


def test_several_starts_find_the_higher_of_two_maxima_and_its_derivative():
    edges = [("a", "b"), ("c", "d")]
    model = ColoredDAG(dict.fromkeys(edges, 0))
    truth = ColoredDAG(edges, weights={edges[0]: 0.3, edges[1]: 3.0}, variances={"b": 0.05, "d": 0.01})
    data = simulated(truth, 300)

    def best_weight(data):
        def loss(weight):
            return sum(np.log(np.var(data[b] - weight * data[a])) for a, b in edges)

        return min((minimize_scalar(loss, (x, x + 0.01), tol=1e-12) for x in (0.3, 3)), key=lambda r: r.fun).x

    assert best_weight(data) > 2.5
    assert_allclose(fit(model, data).model.weights[edges[0]], best_weight(data), rtol=1e-6)
    slope = jax.jacfwd(lambda x: fit(model, dict(data) | {"d": x * data.d.to_numpy()}).model.weights[edges[0]])(1.0)
    above, below = (best_weight(data.assign(d=x * data.d)) for x in (1.01, 0.99))
    assert_allclose(slope, (above - below) / 0.02, rtol=1e-3)


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_a_target_is_fitted_on_the_other_rows(kind):
    other = simulated(TRUTH, 200, 1, c=9.0) if kind == "hard" else simulated(TRUTH.soft_do("c", intercept=4.0), 200, 1)
    data = [(DATA, []), Setting(other, ["c"], kind)]
    found = fit(PLAIN, data)
    for name, parents, rows in (("c", "ab", DATA), ("d", "abc", pd.concat([DATA, other]))):
        weights = [found.model.weights[parent, name] for parent in parents]
        assert_allclose([found.model.intercepts[name], *weights], regression(rows, name, parents)[0])
    own = 0 if kind == "hard" else -100 * (np.log(2 * np.pi * regression(other, "c", "ab")[1]) + 1)
    assert_allclose(found.log_likelihood, found.model.log_prob(data).sum() + own)
    assert (found.rows, found.dimension) == (600, 10 if kind == "hard" else 13)


def test_moments_stand_in_for_the_rows_even_far_from_zero():
    expected = fit(BLOCKED, DATA).model
    assert_allclose(estimates(fit(BLOCKED, Moments(DATA.cov(ddof=0), 400, DATA.mean())).model), estimates(expected))
    assert_allclose(estimates(fit(BLOCKED, DATA + 1e7).model)[:10], estimates(expected)[:10], rtol=1e-6)


@pytest.mark.parametrize("x64", [False, True])
def test_under_vmap_a_bad_data_set_spoils_only_itself(x64):
    tables = np.stack([DATA, DATA.assign(b=1.0), DATA[::-1] * 2])
    with jax.enable_x64(x64):
        found = jax.jit(jax.vmap(lambda table: fit(BLOCKED, Table(table, "abcd"))))(jnp.asarray(tables))
        assert found.ok.tolist() == [True, False, True]
        assert_allclose(found.bic[::2], [fit(BLOCKED, DATA).bic, fit(BLOCKED, DATA * 2).bic], rtol=1e-6)


def test_bootstrap_spread_matches_the_standard_errors():
    single, moments = fit(BLOCKED, DATA), bootstrap(DATA, jax.random.key(0), 2_001)
    many = fit(BLOCKED, moments)
    for edge in EDGES:
        assert_allclose(many.model.weights[edge].std(), single.standard_errors[edge], rtol=0.15)
    last = fit(BLOCKED, Moments(moments.covariances[-1, 0], 400, moments.means[-1, 0], "abcd"))
    assert_allclose(estimates(many.model)[:, -1], estimates(last.model))


def test_resamples_are_multinomial_and_depend_only_on_key_and_index():
    moments = bootstrap(np.eye(5), 0, 20_000)
    shares = moments.means[:, 0]
    assert_allclose(moments.covariances[7, 0], np.diag(shares[7]) - np.outer(shares[7], shares[7]), atol=1e-12)
    assert_allclose(shares.mean(0), 0.2, atol=0.005)
    assert_allclose(np.cov(5 * shares.T), np.eye(5) - 0.2, atol=0.03)
    assert_allclose(bootstrap(np.eye(5), 0, 3).means[:, 0], shares[:3], atol=1e-12)


def test_likelihood_ratio_test():
    found = likelihood_ratio_test(BLOCKED, DATA)
    statistic = 400 * sum(
        np.log(regression(DATA, name, blocks)[1] / regression(DATA, name, "".join(blocks))[1])
        for name, blocks in {"c": ["ab"], "d": ["a", "bc"]}.items()
    )
    assert_allclose(found, [statistic, 2, chi2.sf(statistic, 2)])
    assert likelihood_ratio_test(BLOCKED, DATA.assign(a=3 * DATA.a)).p_value < 1e-6
    with pytest.raises(ValueError, match="contain"):
        likelihood_ratio_test(PLAIN, DATA, against=BLOCKED)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(b=0.1), "'b' is constant"),
        (DATA.assign(d=DATA.a + DATA.b - DATA.c), "'a', 'b', 'c', 'd' are linearly dependent"),
        (DATA.assign(c=DATA.a + 1e-9 * DATA.c), "'a', 'c' are linearly dependent"),
        (DATA[:3], "more than the 3 usable rows"),
        (DATA.drop(columns="c"), "no column 'c'"),
        ([(DATA, ["a"])], "'a' is a target in every setting"),
        ([Setting(DATA, None)], "unknown"),
    ],
)
def test_unusable_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        fit(PLAIN, data)
