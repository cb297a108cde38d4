import runpy
import sys
from pathlib import Path

from numpy.testing import assert_allclose

from tests.enzyme import table_2

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def test_enzyme_agrees_with_the_closed_forms(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["enzyme.py", "500"])
    solutions = runpy.run_path(str(EXAMPLES / "enzyme.py"))["solutions"]
    assert capsys.readouterr().out.count("500 SOLVED") == 3
    assert (tmp_path / "enzyme.png").read_bytes().startswith(b"\x89PNG")
    for label, doses in {"free": {}, "do(S=1)": {"S": 1.0}, "do(E=1)": {"E": 1.0}}.items():
        for name, expected in table_2(solutions["free"].exogenous, doses).items():
            assert_allclose(solutions[label].values[name], expected, rtol=1e-5)
