import numpy as np
import pytest

import jgscm
from jgscm.model.network import reaction_network

BRANCH = reaction_network(
    {"make": ("-> A", "k"), "convert": ("A -> B", "c"), "lose": ("A ->", "d"), "decay": ("B ->", lambda v: v.B)},
    initial={"A": 1.0, "B": 1.0},
    exogenous={"k": 6.0, "c": 2.0, "d": 1.0},
)
TEXT = 'make: -> A; 6\nconvert: A -> B; 2 * A\nlose: A -> ; A\ndecay: B -> ; B\nA = 1; B = 1\nconvert is "A to B"'


@pytest.fixture(scope="module", params=["python", "antimony"])
def branch(request, tmp_path_factory):
    if request.param == "python":
        return BRANCH
    path = tmp_path_factory.mktemp("network") / "branch.ant"
    path.write_text(TEXT)
    model = jgscm.read_antimony(path)
    assert "inhibit(convert)" in model.inhibit("A to B", 0.5).exogenous
    return model


def test_a_knock_out_is_no_sink(branch):
    assert str(branch.reactions["convert"]) == "A -> B"
    assert jgscm.solve(branch.do(B=0.0)).values["A"] == pytest.approx(2.0)
    assert dict(jgscm.solve(branch.knock_out("B")).values) == pytest.approx({"A": 6.0, "B": 0.0})


def test_inhibition_scales_one_reaction(branch):
    left = 2 * (1 - np.array([0.0, 0.25, 1.0]))
    solution = jgscm.solve(branch.inhibit("convert", 0.9).inhibit("convert", [0.0, 0.25, 1.0]))
    np.testing.assert_allclose(solution.values["B"], 6 * left / (1 + left), rtol=1e-6, atol=1e-12)


def test_a_push_moves_no_other_initial_value():
    model = jgscm.ODE(lambda v: {"x": v.y - v.x, "y": v.x - v.y}, initial={"x": 1.0, "y": lambda v: 4 - v.x})
    assert jgscm.solve(model.do(x=9.0).push(x=3.0)).values["x"] == pytest.approx(3.0)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: BRANCH.inhibit("conver", 0.5), "Did you mean 'convert'"),
        (lambda: BRANCH.inhibit("convert", 1.5), r"domain \[0, 1\]"),
        (lambda: BRANCH.knock_out("Z"), "Cannot knock out 'Z'"),
        (lambda: BRANCH.push(A=-1.0), "'A' cannot be -1"),
        (lambda: jgscm.ODE(lambda v: {"x": -v.x}, {"x": 1.0}).knock_out("x"), "needs reactions"),
        (lambda: reaction_network({"r": ("A => B", "k")}, {"A": 1.0}), "must be a scheme and a rate"),
        (lambda: reaction_network({"r": ("A -> Z", "k")}, {"A": 1.0}), "Reaction 'r' names 'Z'"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
