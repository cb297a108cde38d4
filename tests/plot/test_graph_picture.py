import io
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch

import jgscm
from tests.shared_data import SHARED, needs_shared


def test_shared_colours_are_drawn_and_names_stay_text():
    figure = jgscm.plot.graph(jgscm.ColoredDAG({("$\\x{$", "c"): "red", ("b", "c"): "red", ("c", "d"): None}))
    figure.savefig(io.BytesIO())
    inks = [to_hex(patch.get_edgecolor()) for patch in figure.axes[0].patches if isinstance(patch, FancyArrowPatch)]
    assert (len(inks), inks.count("#ff0000")) == (3, 2)
    assert {text.get_text() for text in figure.axes[0].texts} == {"$\\x{$", "b", "c", "d"}


def test_too_many_nodes_are_refused():
    with pytest.raises(ValueError, match="to_dot"):
        jgscm.plot.graph(jgscm.Graph([], map(str, range(201))))


@needs_shared
def test_the_wine_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["wine.py", str(SHARED / "tables" / "winequality-white.csv")])
    runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "wine.py"))
    printed = capsys.readouterr().out
    assert "-16298.23" in printed
    assert "uncoloured DAG scores higher" in printed
    assert (tmp_path / "wine.png").read_bytes().startswith(b"\x89PNG")
