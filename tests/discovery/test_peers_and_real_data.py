import runpy
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jgscm import DAG, Graph, discover, discovery
from jgscm.data import read_benchpress, write_benchpress
from jgscm.discovery import linear_data
from jgscm.gaussian import random_dag
from tests.shared_data import SHARED, needs_shared

MODULE = Path(__file__).resolve().parents[2] / "examples" / "benchpress" / "jgscm_discover"


@pytest.mark.parametrize("seed", range(10))
def test_pc_and_ges_agree_with_causal_learn(seed):
    pc = pytest.importorskip("causallearn.search.ConstraintBased.PC").pc
    ges = pytest.importorskip("causallearn.search.ScoreBased.GES").ges
    rows = linear_data(random_dag(10, 3, seed), 500, seed).data.to_numpy()
    skeleton = pc(rows, 0.05, show_progress=False).G.graph != 0
    assert np.array_equal(discover(rows, discovery.PC(0.05)).graph.marks != 0, skeleton)
    assert np.array_equal(
        discover(rows, discovery.GES(1)).graph.to_numpy(), ges(rows, lambda_value=0.5)["G"].graph == -1
    )


@needs_shared
@pytest.mark.parametrize("name", ["OrderSearch", "BOSS", "GRaSP", "Exact", "GIES", "IGSP"])
def test_gmint_gives_its_true_interventional_class(name):
    truth = DAG.from_numpy(pd.read_csv(SHARED / "tables" / "gmInt_weights.csv")).cpdag(["Ctrl", "V5"])
    found = discover(read_benchpress(SHARED / "tables" / "gmInt.csv"), getattr(discovery, name)())
    assert (found.graph, found.shifts) == (truth, {})


@needs_shared
def test_the_default_reaches_the_optimum_of_real_tables():
    sachs = pd.read_csv(SHARED / "sachs" / "sachs.tsv", sep="\t").iloc[:, :11]
    for data in (sachs, pd.read_csv(SHARED / "tables" / "coronary.csv")):
        assert discover(data).score == pytest.approx(discover(data, discovery.Exact()).score)


def test_the_benchpress_module_writes_its_three_outputs(tmp_path):
    simulation = linear_data(random_dag(6, 2), 3000, targets=["x0", "x3"])
    write_benchpress(simulation.data, tmp_path / "data.csv")
    output = {name: str(tmp_path / name) for name in ("adjmat", "time", "ntests")}
    wildcards = {"method": "OrderSearch", "penalty": "2", "alpha": "0.1", "restarts": "None", "interventions": "hard"}
    job = types.SimpleNamespace(input={"data": tmp_path / "data.csv"}, output=output, wildcards=wildcards)
    runpy.run_path(str(MODULE / "script.py"), {"snakemake": job})
    assert Graph.from_csv(output["adjmat"]) == simulation.cpdag
    assert float((tmp_path / "time").read_text()) > 0
    assert (tmp_path / "ntests").read_text().strip() == "None"
