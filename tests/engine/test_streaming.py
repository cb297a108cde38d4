import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm.engine.streaming import Draws
from jgscm.engine.tally import Digest, Tally
from tests import enzyme

# Some draws have too little enzyme, and their substrate diverges.
cells = enzyme.ode.with_exogenous({"E(0)": dist.Uniform(0.0, 2.0), "C(0)": 0.1, "k3": dist.LogNormal()})
dosed = cells.with_exogenous(k1=np.array([1.0, 3.0]))
SCALED = 'jgscm.SCM({"X": lambda v: 2 * v.U}, exogenous={"U": dist.Normal()})'
scaled = eval(SCALED)


def stop_after(count):
    def progress(done, _):
        if done >= count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("chunk", [700, None])
def test_streamed_draws_are_those_of_sample(chunk):
    with jax.enable_x64(True):
        whole, pieces = jgscm.sample(dosed, 3, 5000), jgscm.stream(dosed, 3, 5000, chunk=chunk)
    pieces = list(pieces)
    for read in (lambda s: s.status, lambda s: s.values["S"], lambda s: s.values["P"], lambda s: s._exogenous["k3"]):
        assert_array_equal(np.concatenate([read(piece) for piece in pieces], axis=1), read(whole), strict=True)


def test_models_with_their_own_samplers_stream_too():
    dag = jgscm.ColoredDAG(edges={("a", "b"): "red"})
    model = jgscm.fit(dag, pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])).model
    pieces = [piece.values["b"] for piece in jgscm.stream(model, 0, 32, chunk=16)]
    assert_array_equal(np.concatenate(pieces), jgscm.sample(model, 0, 32).values["b"])
    with pytest.raises(MemoryError, match="summarize"):
        jgscm.sample(model.do(a=np.arange(1000.0)), 0, 2**31)


def test_draws_go_on_beyond_the_last_index_of_a_key():
    draws = Draws(scaled, 0, 2**33, None, 100, jgscm.Options())
    (_, before), (_, after) = draws.between(2**32 - 10, 2**32 + 10)
    numbers = np.concatenate([before.values["X"], after.values["X"], jgscm.sample(scaled, 0, 10).values["X"]])
    assert len(set(numbers.tolist())) == 30


def test_the_summary_is_that_of_the_draws():
    edges, solution = np.linspace(0, 3, 7), jgscm.sample(dosed, 0, 40_000)
    summary = jgscm.summarize(dosed, 0, 40_000, bins={"S": edges}, chunk=3000)
    assert summary.counts() == solution.counts() and len(summary.counts()) > 1
    assert_array_equal(summary.verdicts[:, jgscm.Status.SOLVED], solution.ok.sum(1))
    for name in "SP":
        x = np.asarray(solution.values[name], float)
        assert_array_equal(summary.missing[name], np.isnan(x).sum(1))
        for found, function in [("mean", np.nanmean), ("variance", np.nanvar), ("min", np.nanmin), ("max", np.nanmax)]:
            assert_allclose(getattr(summary, found)[name], function(x, 1), rtol=1e-11)
        assert_allclose(summary.quantile([0.1, 0.5, 0.9])[name], np.nanquantile(x, [0.1, 0.5, 0.9], 1), rtol=2e-3)
    exact = [np.histogram(row, edges)[0] for row in np.asarray(solution.values["S"], float)]
    assert_array_equal(summary.histogram("S")[0], exact)
    assert_allclose(summary.histogram("S", edges)[0], exact, atol=40)
    assert_array_equal(summary.histogram("C", 5)[0].sum(1), 40_000 - summary.missing["C"])
    assert summary.to_pandas().loc[1, "P"]["mean"] == summary.mean["P"][1]
    assert repr(summary).splitlines()[0] == repr(solution).splitlines()[0].replace("Solution", "Summary")


LAWS = {
    "narrow": lambda g, n: 1e6 + 1e-4 * g.normal(size=n),
    "huge": lambda g, n: 1e200 * g.normal(size=n),
    "heavy": lambda g, n: np.exp(20 * g.normal(size=n)),
    "two modes": lambda g, n: g.normal(size=n) + 1e4 * (g.random(n) < 0.3),
    "atoms": lambda g, n: g.poisson(2.0, n).astype(float),
    "mostly missing": lambda g, n: np.where(g.random(n) < 0.02, g.normal(size=n), g.choice([np.nan, -np.inf], n)),
}


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("chunks", [7, 500])
def test_quantiles_keep_their_rank_for_any_law(law, chunks):
    numbers, tally, ranks = LAWS[law](np.random.default_rng(0), 10**6), Tally(), np.linspace(0, 1, 1001)
    for part in np.array_split(numbers, chunks):
        tally.add(Digest.of(part, np.zeros(0)))
    known, digest = np.sort(numbers[np.isfinite(numbers)]), tally.total()
    below, reached = (known.searchsorted(digest.quantile(ranks), side) / len(known) for side in ("left", "right"))
    assert np.max(np.maximum(below - ranks, ranks - reached)) < 1e-3
    assert digest.deviation == pytest.approx((known / 2**600).std() * 2**600 if law == "huge" else known.std(), 1e-6)
    assert len(tally.digests) <= 9


def test_array_variables_and_no_draws(tmp_path):
    model = jgscm.GSCM({"x": jgscm.real.array(2)}, {"x": lambda v: v.x - v.u}, {"u": dist.Normal(np.array([0.0, 9.0]))})
    summary = jgscm.write_draws(model, 0, 2000, tmp_path / "a.csv", exogenous="u")
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table) == ["status", "x[0]", "x[1]", "u[0]", "u[1]"]
    assert_allclose(summary.mean["x"], table[["u[0]", "u[1]"]].mean(), rtol=1e-5)
    assert np.isnan(jgscm.write_draws(model, 0, 0, tmp_path / "a.parquet").mean["x"]).all()
    assert pd.read_parquet(tmp_path / "a.parquet").shape == (0, 3)


def test_an_interrupted_file_resumes_and_only_for_the_same_call(tmp_path):
    path, model, seen = tmp_path / "draws.parquet", cells.do(P=np.array([1.0, 2.0])), []
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        jgscm.write_draws(model, 0, 3000, path, chunk=500, progress=stop_after(1000))
    assert path.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["draws.parquet", "draws.parquet.partial"]
    for words, (other, key, n), more in [
        ("model", (model.with_exogenous(k1=1.000000001), 0, 3000), {}),
        ("model", (model.with_exogenous(k3=dist.Normal()), 0, 3000), {}),
        ("key", (model, 1, 3000), {}),
        ("number of draws", (model, 0, 3001), {}),
        ("choice of outputs", (model, 0, 3000), {"outputs": "S"}),
        ("choice of columns", (model, 0, 3000), {"exogenous": ["k3"]}),
    ]:
        with pytest.raises(ValueError, match=f"another {words}"):
            jgscm.write_draws(other, key, n, path, **more)
    summary = jgscm.write_draws(model, 0, 3000, path, chunk=1200, progress=lambda done, _: seen.append(done))
    table, solution = pd.read_parquet(path), jgscm.sample(model, 0, 3000)
    assert seen == [1000, 2200, 3000] and os.listdir(tmp_path) == ["draws.parquet"]
    pd.testing.assert_frame_equal(table[list("SECP")], solution.to_pandas(), check_exact=True)
    assert table["status"].tolist() == [jgscm.Status(code).name for code in solution.status.ravel().tolist()]
    assert table["do(P)"].tolist() == [1.0] * 3000 + [2.0] * 3000
    assert_allclose(summary.mean["S"], table.groupby("setting")["S"].mean(), rtol=1e-5)


def test_a_killed_process_is_resumed_by_another(tmp_path):
    script = f"""
import os, jgscm, numpyro.distributions as dist
from jgscm.engine.checkpoint import Checkpoint
Checkpoint.is_due = True
jgscm.write_draws({SCALED}, 0, 1000, "a.parquet", chunk=100, progress=lambda done, _: done > 500 and os._exit(9))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert os.listdir(tmp_path) == ["a.parquet.partial"]
    seen = []
    jgscm.write_draws(scaled, 0, 1000, tmp_path / "a.parquet", progress=lambda done, _: seen.append(done))
    assert seen[0] >= 500
    assert_array_equal(pd.read_parquet(tmp_path / "a.parquet")["X"], jgscm.sample(scaled, 0, 1000).values["X"])


def test_a_summary_resumes_unless_a_function_has_changed(tmp_path, capsys):
    path = tmp_path / "saved"
    with pytest.raises(KeyboardInterrupt):
        jgscm.summarize(scaled, 0, 9000, checkpoint=path, chunk=1000, progress=stop_after(3000))
    # The first draws do not show this change.
    clipped = jgscm.SCM({"X": lambda v: 2 * jax.numpy.minimum(v.U, 4.0)}, exogenous={"U": dist.Normal()})
    with pytest.raises(ValueError, match="another model"):
        jgscm.summarize(clipped, 0, 9000, checkpoint=path)
    resumed = jgscm.summarize(scaled, 0, 9000, checkpoint=path, chunk=1000, progress=True)
    assert resumed.to_pandas().equals(jgscm.summarize(scaled, 0, 9000, chunk=1000).to_pandas())
    assert not os.listdir(tmp_path) and "9,000 of 9,000 draws" in capsys.readouterr().err


def test_files_of_others_are_left_alone(tmp_path):
    Path(notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        jgscm.summarize(scaled, 0, 10, checkpoint=notes)
    with pytest.raises(ValueError, match="must end in"):
        jgscm.write_draws(scaled, 0, 10, notes)
    with pytest.raises(OSError, match="GB is free"):
        jgscm.write_draws(scaled, 0, 2**52, tmp_path / "a.parquet")
    assert notes.read_text() == "mine" and os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: jgscm.sample(cells.do(P=np.ones(1000)), 0, 2**31),
        lambda: jax.jit(lambda key: jgscm.sample(cells.do(P=np.ones(1000)), key, 2**31))(jax.random.key(0)),
        lambda: jgscm.sample(cells, 0, 10**12),
        lambda: jgscm.solve(enzyme.ode, {"k0": np.ones((10**6, 1)), "k1": np.ones(10**6)}),
        lambda: jgscm.simulate(cells, np.arange(10**4), key=0, n=10**8),
    ],
)
def test_a_result_that_cannot_fit_is_refused(call):
    with pytest.raises(ValueError, match=r"jgscm\.summarize.*jgscm\.write_draws"):
        call()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: jgscm.stream(scaled, 0, 10, chunk=0), "`chunk`"),
        (lambda: jgscm.stream(scaled, 0, -1), "`n`"),
        (lambda: jgscm.stream(scaled, 0, 10, outputs=["Q"]), "'Q'"),
        (lambda: jgscm.summarize(scaled, 0, 10, bins={"X": [1, 0]}), "increasing"),
        (lambda: jgscm.summarize(scaled, 0, 10, bins={"Q": [0, 1]}), "'Q'"),
        (lambda: jgscm.summarize(scaled, 0, 10).quantile(50), "between 0 and 1"),
        (lambda: jax.jit(lambda key: jgscm.summarize(scaled, key, 10))(jax.random.key(0)), "under jax.jit"),
        (lambda: jgscm.Options(devices=2), "jax.devices"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call()
