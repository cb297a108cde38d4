import collections

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.integrate
import scipy.stats
from jax._src import compiler

import jgscm
from jgscm import GSCM, ODE, Status
from jgscm.engine import stage
from tests import enzyme

KEY = jax.random.key(0)
STARTS = {f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"}
random_enzyme = enzyme.ode.with_exogenous(STARTS)
both_forms = pytest.mark.parametrize("model", [enzyme.ode, enzyme.gscm], ids=["ode", "gscm"])


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def precision(request):
    with jax.enable_x64(request.param):
        yield np.float64 if request.param else np.float32


@pytest.fixture
def compilations(monkeypatch):
    """Counts native kernels, and the XLA programs that hold a kernel or a loop over draws."""
    counts, make_kernel, compile_xla = collections.Counter(), stage.NativeKernel, compiler.compile_or_get_cached

    def counted_kernel(*arguments):
        counts["kernels"] += 1
        return make_kernel(*arguments)

    def counted_xla(backend, module, *arguments, **options):
        counts["loops"] += "jgscm_" in (text := str(module)) or ("stablehlo.while" in text and "stablehlo.case" in text)
        return compile_xla(backend, module, *arguments, **options)

    monkeypatch.setattr(stage, "NativeKernel", counted_kernel)
    monkeypatch.setattr(compiler, "compile_or_get_cached", counted_xla)
    return counts


def as_numpy(arrays):
    return {name: np.asarray(array, float) for name, array in arrays.items()}


@both_forms
def test_sample_solves_its_own_draws(model, precision):
    solution = jgscm.sample(model.with_exogenous(STARTS), KEY, 5000)
    assert solution.values["S"].dtype == solution.exogenous["k0"].dtype == precision
    assert scipy.stats.kstest(solution.exogenous["E(0)"], "uniform", (0.5, 1.5)).pvalue > 1e-3
    assert abs(np.corrcoef(solution.exogenous["E(0)"], solution.exogenous["C(0)"])[0, 1]) < 0.05
    for name, value in enzyme.table_2(as_numpy(solution.exogenous), {}).items():
        np.testing.assert_allclose(solution.values[name], value, rtol=1e-6 if precision == np.float32 else 1e-12)


def test_draws_depend_only_on_key_name_and_index():
    many = jgscm.sample(random_enzyme, KEY, 20_000).exogenous["E(0)"]
    other = random_enzyme.with_exogenous(k1=dist.LogNormal()).do(S=np.array([1.0, 2.0]))
    for n in (7, 3000):
        np.testing.assert_array_equal(jgscm.sample(other, KEY, n).exogenous["E(0)"], [many[:n]] * 2)
    traced = jax.jit(lambda key: jgscm.sample(random_enzyme, key, 50).exogenous["E(0)"])(KEY)
    np.testing.assert_array_equal(traced, many[:50])
    np.testing.assert_array_equal(jgscm.sample(random_enzyme, jax.random.PRNGKey(0), 5).exogenous["E(0)"], many[:5])
    assert not np.any(jgscm.sample(random_enzyme, 1, 50).exogenous["E(0)"] == many[:50])


def test_doses_come_before_draws():
    doses = np.array([0.5, 1.0, 4.0])
    solution = jgscm.sample(random_enzyme.do(S=doses, P=dist.Gamma(2.0)), KEY, 9000, outputs=["P", "E"])
    assert solution.status.shape == solution.stable.shape == (3, 9000) and list(solution.values) == ["E", "P"]
    expected = enzyme.table_2(as_numpy(solution.exogenous), {"S": doses[:, None]})
    np.testing.assert_allclose(solution.values["E"], expected["E"], rtol=1e-6)
    assert scipy.stats.kstest(solution.values["P"][1], "gamma", (2,)).pvalue > 1e-3


def test_joint_laws_and_array_variables():
    covariance = np.array([[1.0, 0.8], [0.8, 1.0]])
    model = GSCM(
        {"gap": jgscm.real, "field": jgscm.real.array(2, 3)},
        {"gap": lambda v: v.gap - (v.U - v.W), "field": lambda v: v.field - v.U * v.noise},
        {("U", "W"): dist.MultivariateNormal(np.zeros(2), covariance), "noise": dist.Normal(np.zeros((2, 3)))},
    )
    solution = jgscm.sample(model, KEY, 20_000)
    assert np.var(solution.values["gap"]) == pytest.approx(0.4, rel=0.05)
    expected = solution.exogenous["U"][:, None, None] * solution.exogenous["noise"]
    np.testing.assert_allclose(solution.values["field"], expected, rtol=1e-6)
    assert list(solution.to_pandas().columns[:3]) == ["gap", "field[0,0]", "field[0,1]"]
    np.testing.assert_array_equal(solution.to_pandas()["field[1,2]"], solution.values["field"][:, 1, 2])


def test_batch_axes_broadcast():
    k0, dose = np.linspace(0.1, 0.5, 4)[:, None], np.array([1.0, 2.0, 3.0])
    solution = jgscm.solve(enzyme.ode.do(E=dose), {"k0": k0})
    expected = enzyme.table_2(enzyme.RATES | {"k0": k0, "S(0)": 1, "E(0)": 1, "C(0)": 1}, {"E": dose})
    np.testing.assert_allclose(solution.values["S"], expected["S"], rtol=1e-6)
    assert solution.exogenous["k1"].shape == (4, 3)


def test_an_empty_batch():
    assert jgscm.sample(random_enzyme, KEY, 0).values["S"].shape == (0,)
    assert jax.jit(lambda k0: jgscm.solve(enzyme.ode, {"k0": k0}).ok)(np.zeros(0)).shape == (0,)


def test_new_values_sizes_and_copies_compile_nothing(caplog):
    def run(dose, n):
        rebuilt = ODE(lambda v: enzyme.rates(v), dict.fromkeys("SECP", dist.Uniform(0.5, 2.0)), enzyme.RATES)
        return jgscm.sample(rebuilt.do(S=dose), KEY, n)

    run(1.0, 10)
    with jax.log_compiles(), pytest.MonkeyPatch.context() as patch:
        patch.delattr("jgscm.engine.stage.NativeKernel")
        solution = run(2.0, 12_345)
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]
    assert solution.counts() == {Status.SOLVED: 12_345}


@pytest.mark.parametrize("compiler", ["auto", "xla"])
def test_a_second_call_compiles_no_solver(compiler, compilations):
    def run(rate, doses, n):
        chain = ODE(lambda v: {"x": -v.x, "y": v.k * v.x - 1.375 * v.y}, {"x": 1.0, "y": dist.Uniform()}, {"k": 1.0})
        model, options = chain.with_exogenous(k=rate).do(x=doses), jgscm.Options(compiler=compiler)
        summary = jgscm.summarize(model, n, n, options=options)
        np.testing.assert_allclose(summary.mean["y"], rate * doses / 1.375, rtol=1e-6)
        solution = jgscm.solve(model, {"y(0)": np.ones((n, 1))}, options=options)
        np.testing.assert_allclose(solution.values["y"][-1], rate * doses / 1.375, rtol=1e-6)
        course = jgscm.simulate(model, [rate], key=n, n=n, options=options)
        assert course.ok.all()

    run(1.0, np.array([1.0, 2.0]), 40)
    assert compilations["kernels"] == (2 if compiler == "auto" else 0) and compilations["loops"] >= 1
    compilations.clear()
    run(2.0, np.array([3.0, 0.5, 7.0, 2.0]), 256)
    assert (compilations["kernels"], compilations["loops"]) == (0, 0)


def test_all_threads_of_a_traced_call_give_the_eager_answers(monkeypatch):
    monkeypatch.setattr("jgscm.engine.resources.cores", lambda: 5)
    k0, start = np.linspace(0.1, 0.5, 30_011), np.where(np.arange(30_011) % 97, 1.0, 0.01)

    def values(k0):
        return jgscm.solve(enzyme.ode, {"k0": k0, "E(0)": start, "C(0)": 0.01}).values["S"]

    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(values)(k0), values(k0))
        assert "tensor<5x" in jax.jit(values).lower(k0).as_text()  # an arena for each thread


@both_forms
def test_under_jit_and_vmap(model, precision):
    k0, dose = np.linspace(0.1, 0.5, 4), np.array([1.0, 2.0, 3.0])

    def solve(k0, dose):
        return jgscm.solve(model.do(E=dose), {"k0": k0})

    solution = jax.jit(jax.vmap(jax.vmap(solve, (None, 0)), (0, None)))(k0, dose)
    expected = enzyme.table_2(as_numpy(solution.exogenous), {"E": dose})
    np.testing.assert_allclose(solution.values["S"], expected["S"], rtol=1e-6)
    assert solution.values["S"].dtype == precision and solution.ok.all()
    np.testing.assert_allclose(jax.jit(jgscm.solve)(model).values["P"], 0.8, rtol=1e-6)


def test_numbers_beyond_single_precision_survive_a_trace():
    model = GSCM(["x"], {"law": lambda v: v.x - v.tiny * v.huge * v.k}, {"tiny": 1e-60, "huge": 3e60, "k": 1.0})
    assert jax.jit(lambda k: jgscm.solve(model, {"k": k}).values["x"])(2.0) == pytest.approx(6)


@both_forms
@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd, lambda f: jax.jit(jax.grad(f)), jax.hessian])
def test_derivatives_match_the_closed_form(model, transform):
    def as_exogenous(numbers):
        return dict(zip([*enzyme.RATES, "S(0)", "E(0)", "C(0)"], numbers, strict=True))

    numbers = jnp.array([*enzyme.RATES.values(), 1.0, 0.7, 1.2])
    found = transform(lambda p: jgscm.solve(model, as_exogenous(p)).values["S"])(numbers)
    np.testing.assert_allclose(
        found, transform(lambda p: enzyme.table_2(as_exogenous(p), {})["S"])(numbers), 1e-5, 1e-7
    )


def test_a_failed_draw_passes_no_gradient():
    def loss(k2, starts):
        return jgscm.solve(enzyme.ode, {"k2": k2, "E(0)": starts, "C(0)": 0.1}).filled(0.0)["E"].sum()

    by_rate, by_start = jax.grad(loss, (0, 1))(1.1, jnp.array([1.0, 0.1, jnp.nan, -1.0]))
    np.testing.assert_allclose([by_rate, *by_start], [0.4 / 1.1**2, 1, 0, 0, 0], rtol=1e-5)


def test_gradient_through_a_distribution():
    def mean(high):
        return jgscm.sample(enzyme.ode.with_exogenous({"E(0)": dist.Uniform(1.0, high)}), KEY, 2000).values["E"].mean()

    assert jax.grad(mean)(2.0) == pytest.approx(0.5, abs=0.02)


def test_a_function_may_close_over_a_tracer():
    def limit(k):
        return jgscm.solve(ODE(lambda v: {"x": k - v.x**2}, {"x": 1.0})).values["x"]

    np.testing.assert_allclose(jax.jit(jax.value_and_grad(limit))(4.0), [2, 0.25], rtol=1e-6)
    np.testing.assert_allclose(jax.vmap(limit)(jnp.array([4.0, 9.0])), [2, 3], rtol=1e-6)


class Exchange(eqx.Module):
    network: eqx.nn.MLP

    def __call__(self, v):
        flux = v.x * jax.nn.softplus(self.network(v.x)) - v.y
        return {"x": -flux, "y": flux}


@pytest.mark.parametrize("width", [4, 80], ids=["explicit", "dense"])
def test_a_neural_rate_law(width):
    rates = Exchange(eqx.nn.MLP(2, 2, width, 2, jnp.tanh, key=KEY))
    model = ODE(rates, {"x": np.array([1.0, 2.0]), "y": np.zeros(2)})

    def total(model):
        return jgscm.solve(model).values["y"].sum()

    def by_iteration(network):
        step = lambda _, x: 0.5 * x + 0.5 * jnp.array([1.0, 2.0]) / (1 + jax.nn.softplus(network(x)))  # noqa: E731
        return 3 - jax.lax.fori_loop(0, 60, step, jnp.ones(2)).sum()

    np.testing.assert_allclose(total(model), by_iteration(rates.network), rtol=1e-5)
    found = eqx.filter_jit(eqx.filter_grad(total))(model).functions.rates.arrays
    for ours, theirs in zip(found, jax.tree.leaves(eqx.filter_grad(by_iteration)(rates.network)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("model", [enzyme.ode, enzyme.gscm.do(C=0.4 / 1.1)], ids=["ode", "gscm"])
def test_the_two_compilers_agree(model):
    generator = np.random.default_rng(0)
    exogenous = {f"{name}(0)": generator.uniform(0, 0.6, 1500) for name in "SEC"}
    native, portable = (jgscm.solve(model, exogenous, options=jgscm.Options(compiler=c)) for c in ("auto", "xla"))
    np.testing.assert_array_equal(native.status, portable.status)
    np.testing.assert_allclose(native.to_pandas()[["S", "E"]], portable.to_pandas()[["S", "E"]], rtol=1e-6)


def test_the_summary_counts_each_verdict():
    text = repr(jgscm.solve(enzyme.ode, {"E(0)": [1.0, 2.0, 0.1], "C(0)": 0.1}))
    assert "3 draws: 2 SOLVED, 1 DIVERGES" in text


def test_a_summary_shows_display_names():
    model = jgscm.ODE(lambda v: {"mw3c2e": 2 - v.mw3c2e}, {"mw3c2e": 0.0}, labels={"mw3c2e": "EGFR"})
    assert repr(jgscm.solve(model)).endswith("EGFR  2")


def test_a_learned_model_is_solved_through_its_equations():
    data = {"x": [0.0, 1.0, 2.0, 3.0], "y": [1.0, 2.0, 5.0, 6.0]}
    learned = jgscm.fit(jgscm.ColoredDAG([("x", "y")]), data).model.do(x=10.0)
    solution = jgscm.solve(learned, {"noise(y)": 0.5})
    np.testing.assert_allclose(solution.values["y"], 18.5, rtol=1e-6)
