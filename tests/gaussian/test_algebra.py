import collections
import itertools

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from jgscm import DAG, ColoredDAG
from jgscm.gaussian import identifiability, is_equivalent, is_submodel, polynomials, relations, residuals
from tests.gaussian.reference import all_dags, blocked_colorings, edge_colors

NAMES = "abcd"
MODEL = ColoredDAG(
    {("a", "b"): "red", ("b", "d"): "red", ("c", "d"): "blue", ("a", "c"): "blue"},
    {"a": 0, "b": 1, "c": 1, "d": 0},
    weights={"red": 2.0, "blue": -3.0},
    variances={0: 5.0, 1: 7.0},
)


def at(covariance):
    sigma, found = polynomials(MODEL)
    point = dict(zip(sigma, sympy.Matrix(covariance), strict=True))
    return [polynomial.subs(point) for polynomial in found]


def test_polynomials_vanish_identically_on_the_model():
    red, blue, first, second = sympy.symbols("red blue first second")
    weights = sympy.Matrix([[0, red, blue, 0], [0, 0, 0, red], [0, 0, 0, blue], [0, 0, 0, 0]])
    effects = (sympy.eye(4) - weights).inv()
    values = at(effects.T * sympy.diag(first, second, second, first) * effects)
    assert collections.Counter(r.kind for r in relations(MODEL)) == {"independence": 3, "variance": 2, "weight": 2}
    assert [sympy.expand(value) for value in values] == [0] * 7
    assert_allclose(residuals(MODEL, MODEL.covariance()), 0, atol=1e-10)


def test_no_polynomial_vanishes_off_the_model():
    root = np.random.default_rng(0).integers(-9, 10, (4, 6))
    covariance = root @ root.T

    def minor(member):
        parents = MODEL.graph.indices(MODEL.graph.parents(member[-1]))
        return np.linalg.det(covariance[np.ix_(parents, parents)])

    factors = [minor(r.second) * (1 if r.kind == "independence" else minor(r.first)) for r in relations(MODEL)]
    assert all(at(covariance))
    assert_allclose(residuals(MODEL, covariance) * factors, np.array(at(covariance), float))


@pytest.mark.parametrize(
    ("change", "kind"), [({"variance": 6.0}, "variance"), ({"weights": {"b": 2.5}}, "weight")], ids=str
)
def test_only_the_broken_relation_has_a_residual(change, kind):
    found = residuals(MODEL, MODEL.soft_do("d", **change).covariance())
    assert [r.kind for r, value in zip(relations(MODEL), found, strict=True) if abs(value) > 1e-9] == [kind]


def test_exercise_3_equal_variances_orient_an_edge():
    forward, backward = (ColoredDAG([edge], {"1": 0, "2": 0}) for edge in (("1", "2"), ("2", "1")))
    assert is_equivalent(forward.uncolored(), backward.uncolored())
    assert not is_equivalent(forward, backward)
    assert identifiability(forward).identifiable
    assert identifiability(forward).theorem == "Peters–Bühlmann"
    assert is_submodel(forward, backward.uncolored())
    assert not is_submodel(backward.uncolored(), forward)


def test_plain_models_are_equivalent_if_markov_equivalent():
    for first, second in itertools.combinations([DAG(edges, "abc") for edges in all_dags("abc")], 2):
        assert is_equivalent(ColoredDAG(first), ColoredDAG(second)) == first.is_equivalent(second)


FAMILIES = {
    "Peters–Bühlmann": lambda: (ColoredDAG(e, dict.fromkeys(NAMES, 0)) for e in all_dags(NAMES)),
    "Wu–Drton": lambda: (ColoredDAG(e, {"a": 0, "b": 0}, nodes=NAMES) for e in all_dags(NAMES)),
    "one edge colour": lambda: (ColoredDAG(dict.fromkeys(e, 0), nodes=NAMES) for e in all_dags(NAMES) if len(e) > 1),
    "BPEC": lambda: (ColoredDAG(edge_colors(NAMES, f), nodes=NAMES) for f in blocked_colorings(NAMES, 2) if any(f)),
}


@pytest.mark.parametrize("theorem", FAMILIES)
def test_each_theorem_agrees_with_the_algebra(theorem):
    by_skeleton = collections.defaultdict(list)
    for model in FAMILIES[theorem]():
        by_skeleton[model.graph.skeleton()].append(model)
    cited = []
    for models in by_skeleton.values():
        for model in models[:: max(1, len(models) // 2)]:
            report = identifiability(model)
            assert set(report.graph.members()) == {other.graph for other in models if is_equivalent(model, other)}
            cited.append(theorem in str(report))
    assert any(cited)


def test_the_report_claims_nothing_beyond_the_theorems():
    assert identifiability(MODEL).identifiable is None
    assert "No known theorem" in str(identifiability(MODEL))
    assert identifiability(ColoredDAG({("a", "b"): "red"})).identifiable is False


def test_polynomials_that_would_take_minutes_are_refused():
    chain = ColoredDAG([(f"x{at}", f"x{at + 1}") for at in range(500)])
    with pytest.raises(ValueError, match=r"limit is 200,000.*residuals"):
        polynomials(chain)
