import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, ODE, Status, explain, paper
from jgscm.cli import main


def test_laws_gained_and_lost():
    explanation = explain(paper.enzyme().do(C=0.5))
    assert [law.text for law in explanation.lost] == ["E + C = E(0) + C(0)"]
    assert [law.text for law in explanation.gained] == [
        "S - E = S(0) - E(0), if its drift k0 - k2*C is zero (here -0.15)"
    ]
    outcome = explanation.outcome
    assert (outcome.status, outcome.runaways, outcome.conflict) == (
        Status.DIVERGES,
        ("S", "E"),
        ("rest of S", "rest of E"),
    )
    assert "k0 - k1*S*E + km1*C = 0" in str(explanation)


def test_which_constraints_decided():
    assert "limit" not in explain(paper.enzyme()).outcome.decided_by
    assert explain(paper.lotka_volterra().do(X1=2.0)).outcome.decided_by[-1] == "limit"
    switch = ODE(lambda v: {"x": v.x - v.x**3}, {"x": 0.1})
    assert explain(switch).outcome.decided_by == ("limit",)
    growth = explain(ODE(lambda v: {"x": v.x - 1}, {"x": 2.0})).outcome
    assert (growth.status, growth.decided_by, growth.conflict) == (Status.DIVERGES, ("limit",), ())


def test_a_conflict_is_minimal():
    constraints = {
        "idle": lambda v: v.z**3 - v.x,
        "a": lambda v: v.x + v.y - 1,
        "b": lambda v: v.x - 2,
        "free": lambda v: v.w - 1,
    }
    model = GSCM({"x": jgscm.real, "y": jgscm.positive, "z": jgscm.real, "w": jgscm.real}, constraints)
    assert explain(model).outcome.conflict == ("a", "b")
    assert explain(paper.market().do(P=1.0)).outcome.undetermined == ("D",)


def test_a_failed_draw_is_found_again_from_its_key():
    model = paper.enzyme().with_exogenous({"E(0)": dist.Uniform(0.0, 1.0), "C(0)": 0.1})
    solution, explanation = jgscm.sample(model, 0, 50), explain(model, key=0)
    assert explanation.draw == (np.argmin(solution.ok),)
    assert explanation.outcome.runaways == ("S",)
    good = int(np.argmax(solution.ok))
    assert_allclose(explain(model, key=0, draw=good).outcome.values["S"], solution.values["S"][good], rtol=1e-6)
    assert explain(model).outcome is None
    with pytest.raises(ValueError, match="give the key"):
        explain(model, draw=3)
    with pytest.raises(ValueError, match="no draw 5"):
        explain(paper.market().do(P=[1.0, 2.0]), draw=5)
    with pytest.raises(ValueError, match="concrete"):
        jax.jit(lambda p: explain(paper.market().do(P=p)))(1.0)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda v: v.a - (v.x - v.y), "a - x + y"),
        (lambda v: v.a / (v.x * v.y) / 2, "a/(2*x*y)"),
        (lambda v: v.a / (v.x / v.y), "a*y/x"),
        (lambda v: -((v.x + v.y) ** 2) * 3, "-3*(x + y)^2"),
        (lambda v: v.a * (-v.x - v.y), "-a*(x + y)"),
        (lambda v: (v.x * v.y) ** (v.a - 1), "(x*y)^(a - 1)"),
        (lambda v: jnp.where(v.x > 0, jnp.exp(-v.y), 1e-23), "where([x > 0], exp(-y), 1e-23)"),
        (lambda v: jax.scipy.special.gammaln(v.x * v.a), "f(a, x)"),
    ],
)
def test_equations_are_readable(function, text):
    model = GSCM(["x", "y"], {"g": function}, {"a": dist.Normal()})
    assert explain(model).active[0].text == f"{text} = 0"


def test_names_stay_text():
    name = r"<b>$\input{x}%_^~#&" + "\x1b[0m"
    explanation = explain(GSCM([name], {name: lambda v: v[name] - 1}))
    latex = explanation._repr_latex_()
    assert set(re.findall(r"\\([a-z]+)", latex)) <= {
        "begin",
        "end",
        "text",
        "quad",
        "backslash",
        "lt",
        "gt",
        "wedge",
        "sim",
    }
    assert not re.search(r"[<>~^]|(?<!\\)[$%#]", latex[2:-2]) and "\x1b" not in latex + str(explanation)


def test_the_command(tmp_path, capsys):
    path = tmp_path / "pool.ant"
    path.write_text("-> M; k; M -> ; M; -> Q; M; A -> B; A; k = 1; M = 0; Q = 0; A = 1; B = 0")
    assert main(["explain", str(path), "--do", "A=0", "--set", "k=0,2"]) == 0
    text = capsys.readouterr().out
    assert "k=2" in text and "diverges in Q" in text and "Conservation laws lost" in text
    assert main(["explain", str(path), "--json"]) == 0
    outcome = json.loads(capsys.readouterr().out)["outcome"]
    assert outcome["runaways"] == ["Q"] and outcome["values"]["Q"] is None
    assert outcome["values"]["M"] == pytest.approx(1)
