"""Cooperativity, stability, all equilibria, and Theorem 1."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, ODE, SCM, paper
from jgscm.reasoning import converges_within, cooperativity, equilibria, scm_witness, stability
from jgscm.reasoning.rest import _eigenvalues

TOGGLE = ODE(
    lambda v: {"x": v.a / (1 + v.y**2) - v.x, "y": v.a / (1 + v.x**2) - v.y},
    {"x": 2.0, "y": 1.0},
    {"a": 3.0},
    jgscm.nonnegative,
)
BISTABLE = ODE(lambda v: {"x": v.x * (v.x - 0.3) * (1 - v.x)}, {"x": 0.5})


def test_definition_6():
    enzyme = paper.enzyme()
    assert cooperativity(enzyme, ["E"]).flipped == ()
    assert cooperativity(enzyme, ["C"]).flipped == ("E",)
    assert cooperativity(enzyme.do(E=1.0))
    assert cooperativity(TOGGLE).flipped == ("y",)
    assert "negative loop" in cooperativity(paper.lotka_volterra()).obstacle
    assert "either sign" in cooperativity(TOGGLE.with_exogenous(a=dist.Normal())).obstacle
    saturating = lambda v: {"x": v.y / (v.K + v.y) - v.x, "y": v.x - v.y}  # noqa: E731
    assert cooperativity(ODE(saturating, {"x": 1.0, "y": 1.0}, {"K": dist.LogNormal()}, jgscm.nonnegative))
    with pytest.raises(ValueError, match="cannot replace"):
        cooperativity(enzyme, ["P"])


def test_a_domain_that_the_flow_leaves_proves_no_sign():
    leaky = ODE(lambda v: {"x": -1 + v.y, "y": v.x**2 - v.y}, {"x": 1.0, "y": 0.0}, domain=jgscm.nonnegative)
    assert not cooperativity(leaky)


def test_proposition_1_needs_a_single_equilibrium():
    origin = dict.fromkeys("SCP", 0.0)
    assert converges_within(paper.enzyme(), origin, {"S": 200.0, "C": 1.99, "P": 10.0})
    assert not converges_within(paper.enzyme(), origin, {"S": 50.0, "C": 1.99, "P": 10.0})
    assert not converges_within(BISTABLE, {"x": 0.0}, {"x": 1.0})
    assert converges_within(BISTABLE, {"x": 0.4}, {"x": 2.0})
    assert converges_within(TOGGLE, {"x": 2.0, "y": 0.0}, {"x": 3.0, "y": 0.7})


def test_eigenvalues_are_those_of_equation_29():
    found = stability(paper.enzyme())
    s, e = found.values["S"], found.values["E"]
    expected = np.linalg.eigvals([[-e, 0.3 + s, 0], [e, -1.4 - s, 0], [0, 1.1, -0.5]])
    assert found.stable and found.reached
    assert_allclose(found.eigenvalues, np.sort(expected)[::-1], rtol=1e-9)
    centre = stability(paper.lotka_volterra(), at={"X1": 2.0, "X2": 1.5})
    assert centre.kind == "neutral"
    assert_allclose(centre.eigenvalues, np.sqrt(1.5) * np.array([1j, -1j]), atol=1e-12)
    with pytest.raises(ValueError, match="OSCILLATES"):
        stability(paper.lotka_volterra())
    with pytest.raises(ValueError, match="not at rest"):
        stability(BISTABLE, at={"x": 0.5})
    opaque = ODE(lambda v: {"x": 1 - jnp.sort(v.k) * v.x}, {"x": np.zeros(2)}, {"k": np.array([3.0, 2.0])})
    with jax.enable_x64(True):  # `stability` would spend seconds on compiling the search for a limit
        assert_allclose(_eigenvalues(opaque, {"x": np.array([1 / 2, 1 / 3])}, must_rest=True), [-2, -3])


def test_all_equilibria_of_a_toggle_switch():
    low, high = (3 - 5**0.5) / 2, (3 + 5**0.5) / 2
    middle = max(np.roots([1, 0, 1, -3]).real)
    found = equilibria(TOGGLE)
    assert_allclose([list(e.values.values()) for e in found], [[low, high], [middle, middle], [high, low]], rtol=1e-9)
    assert [(e.kind, e.reached) for e in found] == [("stable", False), ("unstable", False), ("stable", True)]


def test_equilibria_against_the_roots_of_polynomials():
    quintic = GSCM(["x"], {"g": lambda v: v.c @ v.x ** np.arange(5, -1, -1)}, {"c": np.ones(6)})
    for c in np.random.default_rng(0).normal(size=(20, 6)):
        expected = sorted(root.real for root in np.roots(c) if not root.imag)
        assert_allclose([e.values["x"] for e in equilibria(quintic, {"c": c})], expected, rtol=1e-7)
    cube = ODE(lambda v: {"x": v.x - v.x**3}, {"x": np.full(3, 0.5)})
    found = equilibria(cube)
    assert (len(found), sum(e.stable for e in found)) == (27, 8)


def test_a_continuum_is_reported_once():
    assert [e.isolated for e in equilibria(paper.lotka_volterra().do(X1=2.0))] == [False]
    assert equilibria(paper.enzyme().do(C=0.5)) == []


def test_theorem_1():
    witness = scm_witness(paper.enzyme(), {"S(0)": 1.7, "E(0)": 0.6})
    assert (witness.kind, witness.base, list(witness.doses)) == ("moved", {}, ["C"])
    assert_allclose([witness.doses["C"], witness.point["E"]], [0.4 / 1.1, 1.6 - 0.4 / 1.1])
    assert_allclose([witness.found["S"], witness.found["E"]], [1.4508834, 0.3508834], rtol=1e-6)
    assert "No SCM" in str(witness)
    assert scm_witness(paper.network()).kind == "missed"
    assert scm_witness(paper.ohms_law()).kind == "forbidden"


def test_an_scm_has_no_witness():
    cyclic = SCM({"x": lambda v: jnp.tanh(v.y) / 2 + v.u, "y": lambda v: v.x * 1e-20}, {"u": dist.Normal()})
    for model in (cyclic, paper.market_scm(), jgscm.marginalize(paper.enzyme_gscm(), "C")):
        assert scm_witness(model) is None


def test_an_equilibrium_prints_in_one_line():
    spring = jgscm.ODE(lambda v: {"x": v.p, "p": 5 - 5 * v.x - 2 * v.p}, {"x": 0.0, "p": 0.0}, labels={"x": "place"})
    found = jgscm.reasoning.stability(spring, at={"place": 1.0, "p": 0.0})
    assert repr(found) == "Equilibrium(x = 1, p = 0; stable, reached, leading eigenvalue -1 ± 2i)"
