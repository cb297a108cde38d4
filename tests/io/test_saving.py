import json
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm.io.saving import files as saving

# Written by the release that brought in each format version. They are never to be changed.
SAMPLES = Path(__file__).parent / "saved"
DAG = jgscm.ColoredDAG({("a", "c"): "b", ("b", "c"): "b", ("c", "d"): (1, 2)}, {"a": "c", "b": "c"})


@pytest.fixture
def again(tmp_path):
    def again(subject):
        jgscm.save(subject, tmp_path / "saved.json")
        return jgscm.load(tmp_path / "saved.json")

    return again


@pytest.mark.parametrize("kind", saving._KINDS)
def test_each_kind_has_a_stored_sample_that_loses_nothing(kind, tmp_path):
    path = SAMPLES / str(saving.VERSION) / f"{kind}.json"
    jgscm.save(jgscm.load(path), tmp_path / "copy.json")
    assert json.loads((tmp_path / "copy.json").read_text()) == json.loads(path.read_text())


def test_version_1_keeps_its_meaning():
    old = {path.stem: jgscm.load(path) for path in (SAMPLES / "1").iterdir()}
    assert len(old) == 11 and all(type(subject).__name__ == kind for kind, subject in old.items())
    assert old["Graph"].edges == (("a", "o->", "b"), ("b", "<->", "é"))
    assert old["DAG"].directed_edges == {("a", "c"), ("b", "c")} and old["CPDAG"].undirected_edges == {("a", "b")}
    assert old["LDAG"].labels == {("hose", "wet"): ({"rain": "yes"},)}
    assert_allclose(old["ColoredDAG"].mean(), [0, 3, 7])
    assert_allclose(old["ColoredDAG"].covariance().diagonal(), [0.5, 0, 3])
    assert old["CStree"].probability({"wet": 1}) == pytest.approx(0.25 + 0.75 * 0.5 * 0.75)
    found = old["Discovery"]
    assert (found.score, found.optimal, found.shifts, found.model.weights["a", "c"]) == (-12.5, True, {1: ("c",)}, 2)
    assert old["BoundedDiscovery"].gap == 0.5 and old["CStreeDiscovery"].edge_probabilities.shape == (3, 3)
    assert old["Fit"].model.weights["b", "c"] == pytest.approx(2, abs=3 * old["Fit"].standard_errors["b", "c"])
    fit = old["EquilibriumFit"]
    assert fit.estimates["k"] / fit.estimates["d"] == pytest.approx(3) and fit.standard_errors["k"] == np.inf
    assert fit.identifiability.unidentified == ("k", "d") and list(fit.to_pandas().index)[:2] == ["k", "d"]


def test_a_gaussian_fit_comes_back_to_the_last_digit(again):
    data = jgscm.Table(np.random.default_rng(0).normal(size=(50, 4)), "abcd")
    fit = jgscm.fit(DAG, data)
    loaded = again(fit)
    assert loaded.model.coloring == DAG.coloring and loaded.bic == fit.bic
    assert dict(loaded.standard_errors) == dict(fit.standard_errors)
    assert_array_equal(loaded.model.covariance(), fit.model.covariance())
    assert_array_equal(again(fit.model.do(a=np.arange(3.0))).mean(), fit.model.do(a=np.arange(3.0)).mean())
    assert not again(DAG).has_parameters


def test_a_cstree_keeps_the_types_of_its_categories(again):
    numbers = np.random.default_rng(0).normal(size=(2, 97))
    data = pd.DataFrame({"bin": pd.cut(numbers[0], [-np.inf, -0.3, 0.4, np.inf]), "up": numbers[1] > 0})
    categories = {"up": [False, True], "bin": list(data.bin.cat.categories)}
    fit = jgscm.fit(jgscm.CStree.from_dag([("bin", "up")], categories), data)
    loaded = again(fit)
    assert loaded.model.categories == fit.model.categories and loaded.model.order == ("bin", "up")
    assert_array_equal(loaded.model.log_prob(data), fit.model.log_prob(data))
    assert_array_equal(loaded.standard_errors["up"], fit.standard_errors["up"])
    assert again(fit.model.do(up=True)).probability({"up": True}) == 1


def test_what_cannot_be_kept_leaves_the_old_file(tmp_path):
    (path := tmp_path / "saved.json").write_text("old")
    model = jgscm.ColoredDAG([("a", "b")], weights={("a", "b"): 1.0})
    for subject in (model.do(a=dist.Normal()), model.with_exogenous({"noise(a)": 0.0})):
        with pytest.raises(ValueError, match="Cannot save this ColoredDAG"):
            jgscm.save(subject, path)
    with pytest.raises(TypeError, match="Cannot save a dict"):
        jgscm.save({}, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}", "", "not JSON"),
        ('"jgscm"', '"other"', "not written by jgscm.save"),
        ('"version": 1', '"version": 2', "format version 2"),
        ('"DAG"', '"load"', "does not know"),
        ('"nodes"', '"knots"', "lacks the entry 'nodes'"),
        ('"edges": [', '"edges": [["c", "-->", "c"], ', "edge to itself"),
        ('"nodes": [', '"nodes": [1, ', "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, old, new, message):
    (path := tmp_path / "a.json").write_text((SAMPLES / "1" / "DAG.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        jgscm.load(path)
