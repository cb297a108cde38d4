import runpy
import sys
from pathlib import Path

from numpy.testing import assert_allclose

from tests.enzyme import table_2

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def test_every_example_is_named_by_a_test():
    tests = "".join(path.read_text("utf-8") for path in Path(__file__).parent.rglob("test_*.py"))
    scripts = [path.stem for path in EXAMPLES.glob("*.py")]
    assert scripts and not [name for name in scripts if f'"{name}.py"' not in tests and f'("{name}", [' not in tests]


def test_discovery_finds_the_independences_but_no_dag_has_the_effects(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["discover_equilibria.py", "1000"])
    found = runpy.run_path(str(EXAMPLES / "discover_equilibria.py"))
    assert found["seen"] == found["implied"] and ("S", "P", ("C",)) in found["implied"]
    assert found["effects"] == {"S": {"E", "C", "P"}, "E": {"S"}, "P": set()}  # the paper's Table 2
    assert found["markov"].directed_edges <= found["learned"]["drugs"].graph.directed_edges
    assert ("S", "E") in found["learned"]["clamps"].graph.directed_edges
    assert "S and E each move the other" in capsys.readouterr().out


def test_enzyme_agrees_with_the_closed_forms(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["enzyme.py", "500"])
    solutions = runpy.run_path(str(EXAMPLES / "enzyme.py"))["solutions"]
    assert capsys.readouterr().out.count("500 SOLVED") == 3
    assert (tmp_path / "enzyme.png").read_bytes().startswith(b"\x89PNG")
    for label, doses in {"free": {}, "do(S=1)": {"S": 1.0}, "do(E=1)": {"E": 1.0}}.items():
        for name, expected in table_2(solutions["free"].exogenous, doses).items():
            assert_allclose(solutions[label].values[name], expected, rtol=1e-5)
