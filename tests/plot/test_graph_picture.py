import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import Circle, FancyArrowPatch

import jgscm
from jgscm.reasoning import CausalOrdering, Cluster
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


@pytest.mark.parametrize("size", [2, 5, 12, 40])
def test_no_edge_runs_through_a_node(size):
    names = [f"x{i}" for i in range(size)]
    (axes,) = jgscm.plot.graph(jgscm.DAG([(names[0], name) for name in names[1:]], names)).axes
    nodes = [patch for patch in axes.patches if isinstance(patch, Circle)]
    centres, along = np.array([node.center for node in nodes]) @ [1, 1j], np.linspace(0, 1, 400)[:, None]
    for arrow in axes.patches[size:]:
        start, bend, end = arrow.get_path().vertices[:3] @ [1, 1j]
        points = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        assert abs(points - centres).min() > 0.99 * nodes[0].radius


def test_an_ordering_shows_each_cluster_with_its_causes():
    ordering = jgscm.reasoning.causal_ordering(jgscm.paper.bathtub())
    (axes,) = jgscm.plot.ordering(ordering).axes
    assert [text.get_text() for text in axes.texts if text.get_weight() == "bold"] == ["O", "P", "D"]
    assert sum(isinstance(patch, FancyArrowPatch) for patch in axes.patches) == 3 + 2  # from causes, and O → P → D
    with pytest.raises(TypeError, match="causal_ordering"):
        jgscm.plot.ordering(ordering.graph)


def test_a_large_cluster_is_cut_to_fit_its_box():
    names = tuple(f"SPECIES_{i}" for i in range(100))
    ordering = CausalOrdering((Cluster(names[:99], names, ("$\\x{$",), -1),), (), (), {}, ())
    figure = jgscm.plot.ordering(ordering)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    *inside, _ = axes.texts
    *lines, rest = (text.get_text() for text in inside if text.get_weight() == "bold")
    assert rest == f"and {100 - len(', '.join(lines).split(', '))} more"
    assert inside[-1].get_text() == "(underdetermined)"
    box = axes.patches[0].get_window_extent()
    assert all(box.contains(*corner) for text in inside for corner in text.get_window_extent().corners())


def test_a_notebook_gets_an_image_without_pyplot():
    assert jgscm.plot.graph(jgscm.DAG([("a", "b")]))._repr_png_().startswith(b"\x89PNG")
