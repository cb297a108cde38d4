import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jgscm


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve absent.xml", "absent.xml"),
        ("solve", "MODEL"),
        ("solve chain.ant --nonsense", "--nonsense"),
        ("solve chain.ant --do Q=1", "the variables are X, Y"),
        ("solve chain.ant --do k=1", "with --set"),
        ("solve chain.ant --do X", "NAME=VALUE"),
        ("solve chain.ant --do X=high", "give a number"),
        ("solve chain.ant --do X=-1", "domain"),
        ("solve chain.ant --do X=nan", "NaN"),
        ("solve chain.ant --set X=1 --set 'X(0)=2'", "twice"),
        ("solve chain.ant --do X=0:1:9000 --do Y=0:1:9000", "combinations"),
        ("solve chain.ant --only Z", "'Z'"),
        ("sample chain.ant -n 0", "--draws"),
        ("sample chain.ant --vary-only k", "--vary 0.2"),
        ("sample chain.ant --vary nan", "finite"),
        ("sample chain.ant --exogenous", "-o"),
        ("simulate chain.ant", "--until"),
        ("simulate chain.ant --until -1", "positive"),
        ("simulate chain.ant --times 2,1", "increasing"),
        ("simulate chain.ant --until 1 --vary-only k", "--vary 0.2"),
        ("simulate chain.ant --until 1 -n 0", "--draws"),
    ],
)
def test_bad_input_gets_one_line(run, line, words):
    outcome = run(line)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert words in outcome.err


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("-o a.xlsx", ".parquet or .csv"),
        ("--plot a.csv", ".png"),
        ("-o absent/a.csv", "no folder"),
        ("-o folder.csv", "not a writable file"),
        ("-o chain.ant", "the input"),
        ("-o link.csv", "the input"),
    ],
)
def test_bad_destinations_are_refused_before_the_work(run, monkeypatch, option, words):
    monkeypatch.setattr(jgscm, "sample", lambda *_, **__: pytest.fail("the work began"))
    Path("folder.csv").mkdir()
    Path("link.csv").symlink_to("chain.ant")
    outcome = run(f"sample chain.ant --vary 0.1 {option}")
    assert outcome.code == 2
    assert words in outcome.err


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (OSError("No space left"), 1)])
def test_a_broken_write_keeps_the_old_file(run, monkeypatch, error, code):
    def write_half(path, *_):
        path.write_text("half")
        raise error

    monkeypatch.setattr("jgscm.cli.table.write_table", write_half)
    Path("a.csv").write_text("old")
    outcome = run("solve chain.ant -o a.csv")
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert Path("a.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["a.csv", "chain.ant"]


def test_a_result_that_cannot_fit_is_refused(run):
    outcome = run("simulate chain.ant --until 1 --vary 0.2 -n 4000000000")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert "4,000,000,000 draws needs" in outcome.err and "--only" in outcome.err


def test_an_interrupt_that_python_ignores_still_stops_the_command(run, monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work(*_, **__):
        Interrupted()
        for _ in range(200):
            time.sleep(0.01)
        pytest.fail("the work went on")

    monkeypatch.setattr(jgscm, "solve", work)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore SIGINT
    try:
        assert run("solve chain.ant") == (130, "", "jgscm: Interrupted.\n")
    finally:
        signal.signal(signal.SIGINT, previous)


def test_an_id_cannot_carry_a_formula_into_a_table(run):
    Path("a.xml").write_text(
        '<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model><listOfParameters>'
        '<parameter id="=1+1" value="1" constant="false"/></listOfParameters></model></sbml>'
    )
    assert run("solve a.xml -o a.csv").code == 2
    assert not Path("a.csv").exists()


def test_help_shows_an_example_without_loading_numerics():
    script = (
        "import sys; from jgscm.cli import main\n"
        "for command in ([], ['show'], ['solve'], ['sample'], ['simulate']): assert main([*command, '-h']) == 0\n"
        "assert not {'jax', 'numpy', 'matplotlib'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert shown.count("Example:") == 5
