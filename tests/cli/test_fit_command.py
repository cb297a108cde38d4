from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jgscm
from tests import petab_problem

# From k = 6, d = 3 and c = 2, with replicates that cancel. The held X is recorded, but is no measurement.
DATA = """do(X),set(d),X,Y,note
,,2.1,4.1,a
,,1.9,3.9,b
,6,1.1,,c
,6,0.9,,d
5,,5.5,10.1,e
5,,4.5,9.9,f
"""


def test_tables_with_doses_changes_and_gaps(run):
    Path("data.csv").write_text("Plate 1\n\n" + DATA.replace(",", ";").replace(".", ","))
    outcome = run("fit chain.ant data.csv --free k,c --bounds c=0.1: --json -o estimates.csv --plot fit.svg")
    assert "<!-- k -->" in Path("fit.svg").read_text()
    assert outcome.code == 0 and "nothing named 'note'" in outcome.err
    found = outcome.json
    assert_allclose([found["parameters"][name]["estimate"] for name in "kc"], [6, 2], rtol=1e-6)
    assert found["rows"] == 6 and found["converged"] and found["unidentified"] == []
    assert_allclose(pd.read_csv("estimates.csv", index_col=0).estimate[["k", "c"]], [6, 2], rtol=1e-6)


def test_a_petab_problem(run, tmp_path):
    petab_problem.write(tmp_path)
    outcome = run("fit problem.yaml --starts 4 -o fit.json")
    assert "sigma" in jgscm.load("fit.json").to_pandas().index
    nominal, best = (float(line.split(": ")[1]) for line in outcome.out.splitlines()[:2])
    assert outcome.code == 0 and best < nominal and "\nNegative log-likelihood: " in outcome.out
    assert "sigma" in outcome.out and "The data identifies every parameter." in outcome.out


@pytest.mark.parametrize(
    ("line", "table", "message"),
    [
        ("chain.ant", "", "Give the data too"),
        ("problem.yaml --free k", "", "leave out --free"),
        ("chain.ant absent.csv", "", "Cannot read absent.csv"),
        ("chain.ant data.csv", "A;B\n1;2\n", "none of its columns"),
        ("chain.ant data.csv", "X,X\n1,2\n", "two columns are named 'X'"),
        ("chain.ant data.csv", "X,Y\n1,2,3\n", "more cells"),
        ("chain.ant data.csv --free q", "X\n1\n", "Cannot estimate 'q'"),
        ("chain.ant data.csv --bounds k=1", "X\n1\n", "write NAME=LOW:HIGH"),
        ("chain.ant data.csv -o data.csv", "X\n1\n", "it is the input"),
    ],
)
def test_bad_input_gets_one_line(run, line, table, message):
    Path("data.csv").write_text(table)
    outcome = run(f"fit {line}")
    assert outcome.code == 2 and message in outcome.err and outcome.err.count("\n") == 1


def test_a_list_of_values_is_refused_with_the_way_to_state_it(run):
    code, _, err = run("fit chain.ant data.csv --set k=1,2")
    assert code == 2 and "column set(NAME)" in err
