import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgscm
from jgscm.cli.discover import METHODS


def collider(held=False):
    a, b, noise, other = np.random.default_rng(int(held)).normal(size=(4, 500))
    c = noise if held else a + b + noise
    return pd.DataFrame({"a": a, "=b": b, "c": c, "d": c + other})


def edges(outcome):
    assert outcome.code == 0, outcome.err
    return {" ".join(edge) for edge in outcome.json["graph"]["edges"]}


def test_a_spreadsheet_export_gives_the_graph_in_every_form(run):
    Path("data.csv").write_text("Trial 3\n\n" + collider().assign(note=["ok", None] * 250).to_csv(sep=";", decimal=","))
    outcome = run("discover data.csv --numeric --drop-missing -o graph.json --plot graph.png")
    assert outcome.out.splitlines()[1:] == ["  a --> c", "  =b --> c", "  c --> d"] and "'note'" in outcome.err
    assert "on 500 rows" in outcome.out
    truth = jgscm.DAG([("a", "c"), ("=b", "c"), ("c", "d")])
    assert jgscm.load("graph.json").graph == truth and Path("graph.png").read_bytes().startswith(b"\x89PNG")
    for suffix in ("csv", "dot"):
        assert run(f"discover data.csv --drop note --method pc -o graph.{suffix}").code == 0
    assert jgscm.Graph.from_csv("graph.csv") == truth == jgscm.Graph.from_dot(Path("graph.dot").read_text())
    assert "'=b" in Path("graph.csv").read_text()


def test_interventions_and_knowledge_orient_an_edge(run):
    collider().to_csv("free.csv")
    collider(held=True).to_csv("held.csv")
    pd.concat([collider().assign(arm="control"), collider(held=True).assign(arm="drug")]).to_csv("both.csv")
    common = "discover --only c,d --json"
    assert edges(run(f"{common} free.csv")) == {"c --- d"}
    assert edges(run(f"{common} free.csv held.csv --targets held.csv=c")) == {"c --> d"}
    assert edges(run(f"{common} both.csv --condition arm --targets drug=c --soft")) == {"c --> d"}
    assert edges(run(f"{common} free.csv --tier d --tier c")) == {"d --> c"}


def test_every_method_is_offered():
    classes = {name: getattr(jgscm.discovery, name) for name in jgscm.discovery.__all__}
    assert set(METHODS) == {name for name, x in classes.items() if inspect.isclass(x) and hasattr(x, "search")} - {
        "Method"
    }


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ("--method magic", "", "Choose from OrderSearch"),
        ("--alpha 0.1", "", "--alpha does not apply to OrderSearch"),
        ("--require a", "", "write CAUSE,EFFECT"),
        ("-o data.csv", "", "it is the input"),
        ("", "x;y\n1,234;2\n", "Say which with --decimal"),
        ("", "x,y\n0.5,\n1.5,2.5\n", "--drop-missing"),
        ("", "x,y\n0.5,a\n1.5,b\n", "Keep the numbers with --numeric"),
        ("", "x,y\n0,1\n1,1\n1,0\n", "with --numeric or --categorical"),
        ("--numeric", "x,y\n0.5,1\n1.5,2\n2.5,?!\n", "'y' has '?!' among numbers"),
        ("--method pc", "x,y,y\n0.5,1,0\n1.5,2,1\n", "Use --method IGSP"),
        ("--drop z", "x,y\n0.5,1\n", "no column 'z'"),
        ("--soft", "x,y\n0.5,1\n", "--soft needs interventions"),
    ],
)
def test_bad_input_gets_one_line(run, options, table, message):
    Path("data.csv").write_text(table)
    outcome = run(f"discover data.csv {options}")
    assert outcome.code == 2 and message in outcome.err and outcome.err.count("\n") == 1
