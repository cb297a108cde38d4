"""Fits in which nothing random varies between rows."""

import jax
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, ODE, SCM, LogNormalNoise, NormalNoise
from tests import enzyme
from tests.enzyme_data import DESIGN, TRUTH, measurements, misled

line = SCM({"X": lambda v: 0.0, "Y": lambda v: v.a * v.X + v.b}, {"a": 1.0, "b": 0.0})
# x settles at the root of mu - dose, and runs away where that is negative.
fold = ODE(lambda v: {"x": v.mu - v.dose - v.x**2}, {"x": 3.0}, {"mu": 5.0, "dose": 0.0})


def regression(seed, rows=30):
    generator = np.random.default_rng(seed)
    x = generator.uniform(1, 3, rows)
    return x, 9 - 2 * x + 0.2 * generator.normal(size=rows)


def on_line(x, y):
    return [({"X": x, "Y": y}, ["X"])]


def test_observation_alone_identifies_what_table_2_says():
    generator = np.random.default_rng(0)
    table, _ = measurements(generator, {})
    found = jgscm.fit(misled(generator, enzyme.RATES), table)
    report = found.identifiability
    assert report.unidentified == tuple(enzyme.RATES) and report.flat_directions == 2 and not report.ok
    assert report.common_factors == (tuple(enzyme.RATES),)
    assert list(report.combinations) == ["k0 / k2", "k0 / k3"]
    assert_allclose(report.combinations["k0 / k3"], [table.P.mean(), table.P.std() / 5], rtol=0.01)
    assert np.isinf(list(found.standard_errors.values())).all()
    assert "does not identify k0, km1, k1, k2, k3" in repr(found) and "A common factor" in repr(found)


@pytest.mark.parametrize("sd", [0.0, 0.03])
def test_interventions_leave_only_a_common_factor(sd):
    generator = np.random.default_rng(1)
    found = jgscm.fit(misled(generator, enzyme.RATES), [measurements(generator, d, sd=sd) for d in DESIGN])
    report = found.identifiability
    assert found.converged and report.flat_directions == 1 and report.common_factors == (tuple(enzyme.RATES),)
    for name in ("km1", "k1", "k2", "k3"):
        value, error = report.combinations[f"k0 / {name}"]
        assert abs(value - TRUTH["k0"] / TRUTH[name]) < 3 * error < 0.1 * value


def test_missing_cells_and_variables_against_least_squares_on_the_closed_forms():
    generator = np.random.default_rng(2)
    data = [measurements(generator, doses) for doses in DESIGN]
    data = [(table.mask(generator.uniform(size=table.shape) < 0.3), doses) for table, doses in data]
    data[1] = data[1][0].drop(columns="E"), data[1][1]

    def misses(rates):
        exact = [enzyme.table_2(TRUTH | dict(zip(enzyme.RATES, [0.4, *rates], strict=True)), d) for _, d in data]
        cells = np.concatenate([table[n] - x[n] for (table, _), x in zip(data, exact, strict=True) for n in table])
        return cells[~np.isnan(cells)] / 0.03

    best = scipy.optimize.least_squares(misses, [1, 1, 1, 1], xtol=1e-14, ftol=1e-14)
    found = jgscm.fit(misled(generator, enzyme.RATES), data, noise=NormalNoise(0.03))
    assert_allclose(found.log_likelihood, scipy.stats.norm.logpdf(0.03 * best.fun, 0, 0.03).sum(), rtol=1e-9)
    errors = np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal())
    ratios = np.array(list(found.identifiability.combinations.values()))
    assert_allclose(ratios.T, [0.4 / best.x, 0.4 * errors / best.x**2], rtol=1e-4)
    assert found.rows == sum(len(table.dropna(how="all")) for table, _ in data)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e9])
def test_a_line_in_any_unit_agrees_with_ordinary_least_squares(x64, unit):
    x, y = regression(0)
    with jax.enable_x64(x64):
        found = jgscm.fit(line, on_line(x, unit * y))
    exact = scipy.stats.linregress(x, unit * y)
    assert_allclose([found.model.exogenous["a"], found.estimates["b"]], [exact.slope, exact.intercept], rtol=1e-6)
    assert_allclose(list(found.standard_errors.values()), [exact.stderr, exact.intercept_stderr], rtol=1e-5)
    reach = scipy.stats.t(28).ppf(0.95) * exact.stderr
    assert_allclose(found.intervals(0.9)["a"], [exact.slope - reach, exact.slope + reach], rtol=1e-5)
    misses = unit * y - exact.slope * x - exact.intercept
    assert_allclose(found.log_likelihood, scipy.stats.norm.logpdf(misses, 0, misses.std()).sum(), rtol=1e-8)
    assert_allclose([found.noise["Y"], found.bic], [misses.std(), found.log_likelihood - 1.5 * np.log(30)], rtol=1e-5)
    assert found.identifiability.ok and list(found.to_pandas().index) == ["a", "b", "sd(Y)"]


def test_log_normal_noise():
    x, y = regression(1)

    def loss(p):
        return -scipy.stats.lognorm.logpdf(y, p[2], scale=p[0] * x + p[1]).sum()

    best = scipy.optimize.minimize(loss, [-2, 9, 0.05], method="Nelder-Mead", tol=1e-10)
    found = jgscm.fit(line, on_line(x, y), noise={"Y": LogNormalNoise()})
    assert_allclose([*found.estimates.values(), found.noise["Y"], -found.log_likelihood], [*best.x, best.fun], 1e-5)


def test_bounds_and_the_log_scale():
    x, y = regression(2)
    found = jgscm.fit(line, on_line(x, y), bounds={"a": (-1, None)})
    assert_allclose([found.estimates["a"], found.estimates["b"]], [-1, np.mean(y + x)], rtol=1e-6)
    assert found.converged and found.identifiability.at_bounds == ("a",) and np.isnan(found.standard_errors["a"])
    kept_positive = jgscm.fit(line, on_line(x, y), log_scale=["a"])
    assert 0 < kept_positive.estimates["a"] < 1e-6 and "a" in repr(kept_positive.identifiability).split(": ")[-1]


def test_a_sum_is_reported_where_only_it_is_determined():
    report = jgscm.fit(line, on_line(np.ones(20), regression(3, 20)[1])).identifiability
    assert report.unidentified == ("a", "b") and list(report.combinations) == ["a + b"]
    assert_allclose(report.combinations["a + b"].value, regression(3, 20)[1].mean(), rtol=1e-6)


@pytest.mark.parametrize("method", [optax.adam(0.05), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_optax_optimisers_reach_the_same_minimum(method):
    data, steps = on_line(*regression(4, 12)), []
    found = jgscm.fit(line, data, method=method, starts=1, noise=NormalNoise(0.2), progress=steps.append)
    assert_allclose(found.log_likelihood, jgscm.fit(line, data, noise=NormalNoise(0.2)).log_likelihood, atol=1e-3)
    assert found.converged and "Step 2" in steps[2]


@pytest.mark.parametrize("method", [None, optax.sgd(0.5)], ids=["default", "sgd"])
def test_a_row_without_an_equilibrium_is_never_dropped(method):
    """Nine rows ask for mu = 1, at which the tenth would have no equilibrium."""
    table = {"dose": [0.0] * 9 + [2.0], "x": [1.0] * 9 + [0.5]}
    best = scipy.optimize.minimize_scalar(
        lambda mu: 9 * (mu**0.5 - 1) ** 2 + ((mu - 2) ** 0.5 - 0.5) ** 2, bounds=(2, 5), options={"xatol": 1e-9}
    )
    found = jgscm.fit(fold, table, noise=NormalNoise(1.0), method=method, starts=1, max_steps=200)
    assert found.estimates["mu"] > 2 and found.rows == 10
    assert_allclose(found.log_likelihood, -best.fun / 2 - 5 * np.log(2 * np.pi), atol=1e-7 if method is None else 0.02)


def test_a_start_without_an_equilibrium_is_replaced_or_explained():
    table = pd.DataFrame({"dose": [0.0, 6.0, 8.0], "x": np.sqrt([9.0, 3.0, 1.0])})
    assert_allclose(jgscm.fit(fold, table).estimates["mu"], 9, rtol=1e-7)
    with pytest.raises(ValueError, match="verdict on row 1 of setting 0 is DIVERGES"):
        jgscm.fit(fold, table, bounds={"mu": (1, 5.5)})


def test_several_starts_escape_a_local_minimum():
    wave = GSCM(["X", "Y"], {"wave": lambda v: v.Y - jax.numpy.sin(v.w * v.X)}, {"w": 0.5})
    x = np.linspace(0, 6, 40)
    data, bounds = on_line(x, np.sin(4 * x)), {"w": (0.1, 6)}
    assert abs(jgscm.fit(wave, data, bounds=bounds, starts=1).estimates["w"] - 4) > 1
    assert_allclose(jgscm.fit(wave, data, bounds=bounds).estimates["w"], 4, rtol=1e-7)


def test_arrays_with_too_few_rows_for_a_noise_level_each():
    model = SCM({"x": lambda v: np.zeros(2), "y": lambda v: v.w @ v.x}, {"w": np.eye(2)})
    generator = np.random.default_rng(5)
    x = generator.normal(size=(5, 2))
    y = x @ [[1.0, -3.0], [2.0, 0.5]] + 0.01 * generator.normal(size=x.shape)
    found = jgscm.fit(model, [(jgscm.Table(np.hstack([x, y]), ["x[0]", "x[1]", "y[0]", "y[1]"]), ["x[0]", "x[1]"])])
    assert_allclose(found.model.exogenous["w"], np.linalg.lstsq(x, y)[0].T, atol=1e-6)
    assert found.standard_errors["w"].shape == (2, 2) and "relative sd" in found.intervals()


GOOD = on_line([1.0, 2.0, 3.0], [1.0, 0.0, 4.0])


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"Z": [1.0]}, {}, "No column holds measurements.*'Z'.*X, Y"),
        ({"Y": [1.0, np.nan, np.inf]}, {}, "'Y' has the value inf in row 2"),
        ([({"X": [1.0], "Y": [1.0]}, ["X", "Y"])], {}, "Every variable is held"),
        ({"Y": ["a", None]}, {}, "'Y' holds text"),
        (on_line([1.0, np.nan], [1.0, 2.0]), {}, "'X' is empty or NaN"),
        ([({"Y": [1.0]}, {"Q": 1.0})], {}, "Cannot intervene on 'Q'"),
        (jgscm.Setting({"X": [1.0], "Y": [1.0]}, ["X"], "soft"), {}, "no soft intervention"),
        (GOOD, {"free": ["c"]}, "Cannot estimate 'c': the exogenous variables are a, b"),
        (GOOD, {"free": ["a.scale"]}, "'a' is a number"),
        ({"a": [1.0], "Y": [1.0]}, {"free": ["a"]}, "the data gives its value in every row"),
        (GOOD, {"bounds": {"c": (0, 1)}}, "`bounds` names 'c'"),
        (GOOD, {"bounds": {"a": (2, 1)}}, "bounds of 'a' must have lower < upper"),
        (GOOD, {"bounds": {"a": 2}}, "bounds of 'a' must be two numbers"),
        (GOOD, {"log_scale": True}, "'b' starts at 0"),
        (GOOD, {"noise": LogNormalNoise()}, "'Y' has the value 0"),
        (GOOD, {"noise": "normal"}, "must be jgscm.NormalNoise"),
        (GOOD, {"noise": {"Q": NormalNoise()}}, "`noise` names 'Q'"),
        (GOOD, {"method": "adam"}, "must be an optax optimiser"),
        (GOOD, {"starts": 0}, "`starts` must be a whole number"),
    ],
)
def test_bad_input_names_its_cause(data, settings, message):
    with pytest.raises(ValueError, match=message):
        jgscm.fit(line, data, **settings)


def test_what_cannot_be_fitted():
    with pytest.raises(ValueError, match="'a' has a batch of values"):
        jgscm.fit(line.with_exogenous(a=[1.0, 2.0]), GOOD)
    with pytest.raises(ValueError, match="cannot run under jit"):
        jax.jit(lambda y: jgscm.fit(line, {"Y": y}).log_likelihood)(np.ones(3))
    with pytest.raises(ValueError, match="`starts` does not apply to a ColoredDAG"):
        jgscm.fit(jgscm.ColoredDAG([("X", "Y")]), GOOD, starts=3)
