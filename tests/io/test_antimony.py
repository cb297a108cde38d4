import gzip
import re

import pytest

import jgscm
from tests.io.documents import rates, start

TEXT = '// Décroissance\nJ: A -> ; k * A\nA = 3; k = 2\nA is "protéine"'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("->X; 1; X->; 0.8*X/(1+X); X=1", {"X": 0.6}),
        ("A->B; A*W; B->A; B; species W; W:=1+B; A=2; B=1", {"A": -3, "B": 3}),
        ("->X; 1; 2X+Y->3X; X^2*Y; X->Y; 3*X; X->; X; X=2; Y=3", {"X": 5, "Y": -6}),
        ("S+E->$C; S*E-0.3*C; C=1/4; S=2; E=0.5", {"S": -0.925, "E": -0.925, "C": 0}),
        ("species X; X'=1-4*X; X=1", {"X": -3}),
        ("$Source->A; 2; A=0", {"A": 2}),
        ("model m(x)\n x->; k*x; k=2; x=1\nend\na: m(y); b: m(z); z=3", {"y": -2, "z": -6}),
    ],
)
def test_rates(text, expected):
    assert rates(jgscm.read_antimony(text)) == pytest.approx(expected)


def test_a_model_does_not_remember_the_one_before():
    jgscm.read_antimony("model m()\n x' = 1; x = 0\nend")
    assert start(jgscm.read_antimony("y' = 1; y = 4")) == {"y": 4}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a=b.ant", TEXT.encode()),
        ("modèle.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("model.ant.gz", gzip.compress(TEXT.encode(), mtime=0)),
    ],
    ids=["plain", "windows", "packed"],
)
def test_files(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    for model in map(jgscm.read_antimony, (tmp_path / name, str(tmp_path / name))):
        assert (rates(model), model.labels) == ({"A": -6}, {"A": "protéine"})


def test_imports_are_found_beside_the_file(tmp_path):
    (tmp_path / "part.ant").write_text("model part()\n x' = -x; x = 2\nend\n")
    (tmp_path / "main.ant").write_text('import "part.ant"\nmodel whole()\n a: part()\nend\n')
    assert rates(jgscm.read_antimony(tmp_path / "main.ant")) == {"a__x": -2}


FAULTS = {
    "Antimony text: the model has algebraic rules": "->X; k; X->; X; X=0; var k; 0 = k - 1",
    "the parameter 'k' has no value. Give it a number or an assignment. The same holds for A, B.": "A->B; k*A",
    "line 2: syntax error": "A->B; k*A\nA = (1",
    "line 2: '−' cannot stand outside comments": "x = 1\nx' = −x",
    "not UTF-8 text": "x\0 = 1",
    "the model has no variables": "",
    "Cannot read absent.ant": "absent.ant",
    "limit of 1,000 levels": "x = " + "(" * 1001 + "1" + ")" * 1001,
    "limit of 2,000 operators": "x = " + "1-" * 2001 + "1",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults(cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        jgscm.read_antimony(FAULTS[cause])
