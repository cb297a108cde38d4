"""Activation sets, Lemmas 1 and 2, and the kinds of intervention."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, SCM, Constraint, Status, only_under, paper, unless
from jgscm.reasoning import prune
from tests.reasoning.targets import members, subsets

NAMES = "abcde"
EVERY = set(subsets(NAMES))
targets = st.frozensets(st.sampled_from(NAMES))
quick = settings(max_examples=200, derandomize=True, deadline=None)


def after(family, target):
    """Definition 5, as it is printed."""
    return {member - part for member in family if member >= target for part in subsets(target)}


# Each rule comes with its members, worked out on explicit sets.
rules = st.recursive(
    targets.map(lambda t: (unless(*t), {other for other in EVERY if not other & t}))
    | st.lists(targets, max_size=3).map(lambda listed: (only_under(*listed), set(listed))),
    lambda inner: (
        st.tuples(inner, inner).map(lambda p: (p[0][0] & p[1][0], p[0][1] & p[1][1]))
        | st.tuples(inner, inner).map(lambda p: (p[0][0] | p[1][0], p[0][1] | p[1][1]))
        | inner.map(lambda r: (~r[0], EVERY - r[1]))
        | st.tuples(inner, targets).map(lambda p: (p[0][0].do(p[1]), after(p[0][1], p[1])))
    ),
    max_leaves=8,
)


def test_example_2():
    active = only_under(set(), {"1", "2"}, {"2", "3"})
    cases = [
        (active.do([]), ["", "12", "23"]),
        (active.do("1"), ["2", "12"]),
        (active.do("2"), ["1", "12", "3", "23"]),
        (active.do(["1", "2"]), ["", "1", "2", "12"]),
        (active.do("1").do("2"), ["", "1", "2", "12"]),
        (active.do("2").do("1"), ["", "1", "2", "12"]),
        (active.do(["1", "2", "3"]), []),
    ]
    for found, expected in cases:
        assert members(found, "123") == set(map(frozenset, expected))


@quick
@given(rules, st.sampled_from(NAMES), st.booleans())
def test_activation_sets_against_brute_force(rule, name, held):
    active, family = rule
    assert members(active, NAMES) == members(active.simplified(NAMES), NAMES) == family
    assert active.example(NAMES) in (family or {None})
    rest = {target - {name} for target in family if (name in target) == held}
    assert members(active.given(name, held), NAMES.replace(name, "")) == rest


def test_an_empty_set_of_many_variables_is_recognised():
    names = [f"x{i}" for i in range(300)]
    assert (unless(*names[:298]) & ~unless(*names[:299])).example(names) == {"x298"}
    assert (unless(*names) & ~unless(*names[:298])).example(names) is None


@quick
@given(st.lists(rules, min_size=1, max_size=4), targets, targets)
def test_lemma_1(listed, first, second):
    constraints = {str(i): Constraint(lambda v, i=i: v.a + i * v.b - v.e, rule[0]) for i, rule in enumerate(listed)}
    model, a, b = GSCM(list(NAMES), constraints), dict.fromkeys(first, 1.0), dict.fromkeys(second - first, 2.0)
    for intervened in (model.do(a).do(b), model.do(b).do(a), model.do(a | b)):
        assert intervened.interventions == a | b
        for constraint, (_, family) in zip(intervened.constraints.values(), listed, strict=True):
            assert members(constraint.active, NAMES) == after(after(family, first), second - first)


@pytest.mark.parametrize("seed", range(8))
def test_lemma_2_on_random_models(seed):
    generator, names = np.random.default_rng(seed), list("wxyz")
    weights = generator.uniform(-0.3, 0.3, (4, 4)) * (generator.random((4, 4)) < 0.6)
    weights = np.tril(weights, -1) if seed % 2 else weights

    def equation(i):
        return lambda v: jnp.tanh(sum(w * v[name] for w, name in zip(weights[i], names, strict=True) if w)) + v.U[i]

    model = SCM({name: equation(i) for i, name in enumerate(names)}, {"U": dist.Normal(np.zeros(4))})
    doses = {str(name): generator.normal() for name in generator.choice(names, seed % 3, replace=False)}
    own, converted = (jgscm.sample(m.do(doses), seed, 20) for m in (model, model.to_gscm()))
    expected = noise = np.asarray(own.exogenous["U"], float)
    for _ in range(100):  # a contraction
        expected = np.tanh(expected @ weights.T) + noise
        expected[:, [names.index(name) for name in doses]] = list(doses.values())
    for solution in (own, converted):
        assert solution.ok.all()
        assert_allclose(solution.to_pandas(), expected, atol=1e-5)


def test_an_acyclic_model_may_use_any_jax_code():
    weights = np.random.default_rng(0).normal(size=(80, 80)) / 9
    equations = {"Z": lambda v: jnp.sort(v.Y)[0], "Y": lambda v: jnp.tanh(weights @ v.X), "X": lambda v: v.U}
    model = SCM(equations, {"U": dist.Normal(np.zeros(80))}, {"Z": jgscm.interval(-0.98, 0)})
    solution = jgscm.sample(model, 0, 200)
    expected = np.tanh(solution.exogenous["U"] @ weights.T).min(1)
    assert solution.counts().keys() == {Status.SOLVED, Status.NO_SOLUTION}
    assert_allclose(solution.values["Z"], np.where(expected >= -0.98, expected, np.nan), rtol=1e-5)


def test_an_acyclic_model_is_differentiable():
    model = SCM({"X": lambda v: v.U, "Y": lambda v: jnp.sin(v.X) * v.U}, {"U": 2.0})
    assert_allclose(jax.grad(lambda x: jgscm.solve(model.do(X=x)).values["Y"])(1.0), 2 * np.cos(1), rtol=1e-6)


def test_examples_3_and_4():
    for model in (paper.market(), paper.market_scm()):
        solution = jgscm.solve(model.do(P=2.0))
        assert solution.status == Status.NOT_UNIQUE
        assert_allclose(solution.to_pandas(), [[2, 3, np.nan]])
        assert_allclose(jgscm.solve(model.do(D=3.0)).to_pandas(), [[2, 3, 3]])
    assert list(prune(paper.market()).constraints) == ["clearing", "supply"]
    assert list(prune(paper.market().do(P=2.0)).constraints) == ["supply"]
    assert list(prune(paper.market_scm()).constraints) == ["P", "S"]


def test_ohms_law():
    ohm = paper.ohms_law()
    assert_allclose(jgscm.solve(ohm.do(V=6.0, R=2e9)).values["I"], 3e-9, rtol=1e-6)
    assert jgscm.solve(ohm.do(V=6.0, R=2.0, I=[3.0, 3.00001])).status.tolist() == [Status.SOLVED, Status.NO_SOLUTION]
    assert jgscm.solve(ohm.do(V=6.0)).status == Status.NOT_UNIQUE


def test_the_ideal_gas_at_real_magnitudes():
    gas, u = paper.ideal_gas(), paper.ideal_gas().exogenous
    pressure, speed = u["N"] * u["k_B"] * 300 / u["V"], np.sqrt(3 * u["k_B"] * 300 / u["m"])
    for doses in ({"T": 300.0}, {"P": pressure}, {"v": speed}, {"P": pressure, "T": 300.0}):
        assert_allclose(jgscm.solve(gas.do(doses)).to_pandas(), [[pressure, 300, speed]], rtol=1e-6)
    assert jgscm.solve(gas.do(P=pressure * 1.0001, T=300.0)).status == Status.NO_SOLUTION


@pytest.mark.parametrize(
    ("equation", "expected"), [("f1", [0.5 * (9.81 * 3) ** 0.5, 9.81 * 3]), ("f2", [2, 9.81 * 3]), ("f3", [2, 16])]
)
def test_replacing_an_equation_of_the_bathtub(equation, expected):
    tub = paper.bathtub().replace(equation, lambda v: v.D - 3.0)
    assert_allclose(jgscm.solve(tub).to_pandas(), [[*expected, 3]], rtol=1e-6)


def test_replacing_keeps_the_activation_set_and_checks_the_name():
    market = paper.market().replace("supply", lambda v: v.S - 5)
    assert market.constraints["supply"].active == unless("S")
    assert list(market.replace("supply", None).constraints) == ["clearing"]
    with pytest.raises(ValueError, match="the constraints are clearing, supply"):
        market.replace("demand", None)
    chain = SCM({"X": lambda v: v.U, "Y": lambda v: v.X}, {"U": 3.0}).do(Y=0.0)
    assert jgscm.solve(chain.replace("Y", lambda v: v.X * v.U)).values["Y"] == 9


@pytest.mark.parametrize("form", [lambda ode: ode, jgscm.derive], ids=["ode", "derived"])
def test_push_inhibit_and_knock_out(form):
    enzyme = form(paper.enzyme())
    assert_allclose(jgscm.solve(enzyme.push(E=3.0)).values["E"], 4 - 0.4 / 1.1, rtol=1e-6)
    assert_allclose(jgscm.solve(enzyme.inhibit("outflow", [0.0, 0.5])).values["P"], [0.8, 1.6], rtol=1e-6)
    reactions = {"in": ("-> A", "k"), "on": ("A -> B", "k"), "out": ("A ->", "k")}
    branch = form(jgscm.reaction_network(reactions, {"A": 0.0, "B": 0.0}, {"k": 1.0}))
    # Clamped at zero, B still drains A.
    assert_allclose([jgscm.solve(m).values["A"] for m in (branch.do(B=0.0), branch.knock_out("B"))], [0.5, 1])
    with pytest.raises(ValueError, match="the reactions are in, on, out"):
        branch.inhibit("off")
