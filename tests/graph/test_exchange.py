import csv

import numpy as np
import pandas as pd
import pytest

from jgscm import DAG, Graph
from jgscm.graph import Comparison, compare
from jgscm.graph.marks import ENDS

NAMES = ["plain", 'say "hi"', "back\\slash\\", "a -> b; c", "=1+1", "'=x", "größe, µ", "node", "two\nlines", " 7"]


@pytest.mark.parametrize("form", ["dot", "dagitty", "networkx"])
def test_every_kind_of_edge_and_name_comes_back(form):
    graph = Graph([(NAMES[k], kind, NAMES[k + 1]) for k, kind in enumerate(ENDS)], [*NAMES, "alone"])
    back = getattr(Graph, f"from_{form}")(getattr(graph, f"to_{form}")())
    assert back == graph
    assert back.nodes == graph.nodes


def test_csv_keeps_names_as_text(tmp_path):
    graph = Graph([(NAMES[0], NAMES[4]), (NAMES[1], "---", NAMES[2])], NAMES)
    graph.to_csv(tmp_path / "graph.csv")
    assert Graph.from_csv(tmp_path / "graph.csv") == graph
    with open(tmp_path / "graph.csv", encoding="utf-8") as file:
        assert not any(cell.startswith("=") for cell in next(csv.reader(file)))


def test_no_export_is_transposed(tmp_path):
    graph = Graph([("x", "y"), ("y", "---", "z")], "yxz")
    assert graph.to_numpy().tolist() == [[0, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert set(graph.to_networkx().edges) == {("x", "y"), ("y", "z"), ("z", "y")}
    assert '"x" -> "y";' in graph.to_dot()
    assert '"x" -> "y"' in graph.to_dagitty()
    graph.to_csv(tmp_path / "graph.csv")
    assert pd.read_csv(tmp_path / "graph.csv").to_dict("list") == {"y": [0, 1, 1], "x": [0, 0, 0], "z": [1, 0, 0]}


def test_a_data_frame_is_read_by_its_labels():
    frame = pd.DataFrame([[0, 1], [0, 0]], index=["a", "b"], columns=["a", "b"])
    assert DAG.from_numpy(frame) == DAG.from_numpy(frame.loc[["b", "a"]]) == DAG([("a", "b")])


def test_text_from_other_programs():
    dot = 'strict digraph G { rankdir=LR; node [shape=box]; a -> {b c} /* why */ b -> d [dir=back, label="x"] }'
    assert Graph.from_dot(dot) == Graph([("a", "b"), ("a", "c"), ("d", "b")])
    dagitty = 'dag {\nbb="0,0,1,1"\nX [exposure,pos="-1.2,0.5"]\nX -> M <- Z\nX <-> Y\n}'
    assert Graph.from_dagitty(dagitty) == Graph([("X", "M"), ("Z", "M"), ("X", "<->", "Y")])
    with pytest.raises(ValueError, match="line 2"):
        Graph.from_dot("digraph {\n a -> ; }")


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n0,1\n0,0\n",
        '\ufeff"a";"b"\r\n0,0;1,0\r\n0;0\r\n\r\n',
        ",a,b\nb,0,0\na,0,1",
        "a ,b \n0,1\n0,0",
        "a\tb\n0\t1\n0\t0",
        "a,b,\n0,1.00e+00,\n0,0,",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "graph.csv").write_bytes(text.encode())
    assert DAG.from_csv(tmp_path / "graph.csv") == DAG([("a", "b")])


@pytest.mark.parametrize(
    ("text", "message"), [("", "empty"), ("a,b\n0,1\n", "1 rows"), ("a,b\n0,2\n0,0", "Line 2 .* '2' under 'b'")]
)
def test_bad_csv_is_refused(tmp_path, text, message):
    (tmp_path / "graph.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Graph.from_csv(tmp_path / "graph.csv")


def test_distances_match_nodes_by_name():
    truth = DAG([("a", "b"), ("b", "c"), ("c", "d"), ("a", "d")])
    estimate = Graph([("a", "b"), ("c", "b"), ("a", "---", "c")], "dcba")
    assert compare(estimate, truth) == Comparison(4, 2 / 3, 1 / 2, 1 / 2, 1 / 4)
    assert compare(truth, truth) == Comparison(0, 1, 1, 1, 1)
    with pytest.raises(ValueError, match="same nodes"):
        compare(truth, DAG.from_numpy(np.zeros((4, 4))))
