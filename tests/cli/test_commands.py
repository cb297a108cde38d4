import gzip
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jgscm


def test_show_lists_values_and_display_names(run):
    listed = run("show chain.ant --json").json
    assert listed["variables"][1] == {"id": "Y", "initial": 0.0, "name": "=Yield, [bold]$x^$"}
    assert {"id": "d", "value": 3.0, "name": None} in listed["exogenous"]
    assert "=Yield, [bold]$x^$" in run("show chain.ant").out


def test_solve_answers_in_double_precision_and_leaves_the_setting(run):
    before = jax.config.jax_enable_x64
    outcome = run("solve chain.ant --set k=1 --json")
    assert (outcome.code, outcome.json["counts"]) == (0, {"SOLVED": 1})
    assert outcome.json["settings"][0]["variables"]["Y"]["value"] == pytest.approx(5 / 3, rel=1e-12)
    assert jax.config.jax_enable_x64 == before


@pytest.mark.parametrize("rows", [2, 1000])
def test_lists_give_every_combination(run, monkeypatch, rows):
    monkeypatch.setattr("jgscm.io.rows.ROWS", rows)
    outcome = run("solve chain.ant --do X=1,2 --set c=1:3:3 --only '=Yield, [bold]$x^$' -o grid.csv")
    table = pd.read_csv("grid.csv")
    assert list(table) == ["do(X)", "set(c)", "status", "Y"]
    assert_allclose(table[["do(X)", "set(c)", "Y"]], [[x, c, x * c] for x in (1, 2) for c in (1, 2, 3)])
    assert "6 settings: 6 SOLVED" in outcome.out
    assert "do(X=2), c=3: 1 SOLVED" in outcome.out
    assert "=Yield, [bold]$x^$" in outcome.out


def test_sample_writes_paired_draws_with_their_doses(run, monkeypatch):
    monkeypatch.setattr("jgscm.io.rows.ROWS", 128)
    outcome = run("sample chain.ant --do X=1,2 --vary 0.3 --vary-only c,d -n 300 --seed 7 --exogenous -o a.parquet")
    table = pd.read_parquet("a.parquet")
    assert outcome.out.startswith("Varied with spread 0.3 and seed 7: d, c\n")
    assert table["do(X)"].tolist() == [1.0] * 300 + [2.0] * 300
    assert set(table["status"]) == {"SOLVED"}
    assert_allclose(table["Y"], table["c"] * table["do(X)"], rtol=1e-12)
    model = jgscm.vary(jgscm.read_antimony("chain.ant"), 0.3, ["c", "d"]).do(X=[1.0, 2.0])
    assert_allclose(table["c"], jgscm.sample(model, jax.random.key(7), 300).exogenous["c"].ravel(), rtol=1e-6)


def test_summary_is_that_of_the_log_normal_law(run):
    summary = run("sample chain.ant --vary 0.2 -n 20000 --json --plot a.svg").json
    x, spread = summary["settings"][0]["variables"]["X"], 0.2 * np.sqrt(2)
    assert summary["varied"] == ["k", "d", "c", "X(0)"]
    assert x["mean"] == pytest.approx(2 / 3 * np.exp(spread**2 / 2), rel=0.01)
    assert x["sd"] == pytest.approx(x["mean"] * np.sqrt(np.expm1(spread**2)), rel=0.03)
    assert x["95%"] == pytest.approx(2 / 3 * np.exp(1.645 * spread), rel=0.02)
    assert "<svg" in Path("a.svg").read_text()


def test_sample_says_when_nothing_is_random(run):
    outcome = run("sample chain.ant -n 3")
    assert outcome.code == 0
    assert "Nothing is random" in outcome.err
    assert "3 SOLVED" in outcome.out


def test_simulate_follows_the_closed_form(run):
    outcome = run("simulate chain.ant --times 0,0.5,1 --set X=0,4 -o a.csv --json --plot a.png")
    table = pd.read_csv("a.csv")
    assert table["time"].tolist() == [0, 0.5, 1] * 2
    assert_allclose(table["X"], 2 / 3 + (table["set(X(0))"] - 2 / 3) * np.exp(-3 * table["time"]), atol=1e-7)
    assert_allclose(outcome.json["settings"][1]["variables"]["X"]["values"], table["X"][3:])
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_no_equilibrium_has_its_own_exit_code_and_empty_cells(run):
    Path("growth.ant").write_text("-> status; k; k = 1; status = 1")
    outcome = run("solve growth.ant -o a.csv --json")
    assert outcome.code == 3
    assert outcome.json["settings"][0]["variables"] == {"status": {"value": None}}
    assert Path("a.csv").read_text() == '"status_","status"\n"DIVERGES",\n'


def test_many_draws_are_streamed_to_the_same_table_and_summary(run, monkeypatch):
    line = "sample chain.ant --do X=1,2 --vary 0.3 --vary-only c,d -n 5000 --seed 7 --exogenous --json"
    held = run(f"{line} -o held.parquet").json
    monkeypatch.setattr(sys.modules["jgscm.cli.sample"], "_MOST_HELD", 0)
    outcome = run(f"{line} -o streamed.parquet --plot a.png")
    pd.testing.assert_frame_equal(
        pd.read_parquet("streamed.parquet"), pd.read_parquet("held.parquet"), check_exact=True
    )
    assert "first 4,096 draws" in outcome.err and Path("a.png").exists()
    for found, expected in zip(outcome.json["settings"], held["settings"], strict=True):
        assert found["counts"] == expected["counts"] == {"SOLVED": 5000}
        assert found["variables"]["Y"] == pytest.approx(expected["variables"]["Y"], rel=3e-3)
    assert "do(X=2): 5,000 SOLVED" in run(line.replace("--exogenous --json", "")).out


def test_simulate_draws_from_the_equilibrium_with_readouts(run):
    line = "simulate chain.ant --times 0,1,2 --do X=0,4 --set k=1,2 --from-equilibrium --readouts"
    outcome = run(f"{line} --vary 0.2 --vary-only c,d -n 5 --seed 3 --exogenous -o a.csv --json")
    table = pd.read_csv("a.csv")
    assert table["draw"].tolist() == np.repeat(np.arange(5), 3).tolist() * 4 and table["c"].nunique() == 5
    before, after = table["c"] * table["set(k)"] / table["d"], table["c"] * table["do(X)"]
    assert_allclose(table["Y"], after + (before - after) * np.exp(-table["time"]), rtol=1e-6)
    assert_allclose(table["area(Y)"], 2 * after + (before - after) * (1 - np.exp(-2)), rtol=1e-6)
    assert_allclose(table["peak(Y)"], np.maximum(before, after + (before - after) * np.exp(-2)), rtol=1e-6)
    figures, last = outcome.json["settings"][3]["variables"]["Y"], table[45:]
    assert_allclose(figures["values"], last.groupby("time")["Y"].median())
    assert figures["area"] == pytest.approx(last["area(Y)"].median())
    assert figures["mean"] == pytest.approx(last["Y"][2::3].mean())

    single = run(f"{line} --json").json["settings"][1]["variables"]["Y"]
    assert [single["first"], single["peak"], single["peak_time"]] == pytest.approx([10 / 3, 10 / 3, 0])


def test_simulate_draws_as_sample_does(run):
    outcome = run("simulate chain.ant --times 40 --vary 0.2 --seed 5 -o a.csv --plot a.png")
    run("sample chain.ant -n 100 --vary 0.2 --seed 5 -o b.csv")
    assert "100 SOLVED" in outcome.out and "median" in outcome.out
    assert_allclose(pd.read_csv("a.csv")["Y"], pd.read_csv("b.csv")["Y"], rtol=1e-6)


def test_simulate_says_when_there_is_no_equilibrium_to_start_from(run):
    Path("growth.ant").write_text("-> X; k; k = 1; X = 1")
    outcome = run("simulate growth.ant --until 1 --from-equilibrium")
    assert outcome.code == 3 and "1 DIVERGES" in outcome.err and "1 INVALID" in outcome.out


def test_explain_draws_the_causal_ordering(run):
    assert run("explain chain.ant --do X=2 --plot order.png").code == 0
    assert Path("order.png").read_bytes().startswith(b"\x89PNG")


def test_antimony_may_be_gzipped(run):
    Path("chain.ant.gz").write_bytes(gzip.compress(Path("chain.ant").read_bytes()))
    assert run("show chain.ant.gz --json").json == run("show chain.ant --json").json
