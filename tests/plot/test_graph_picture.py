import dataclasses
import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon

import jgscm
from jgscm.cstree import random_cstree
from jgscm.reasoning import Cluster
from tests.shared_data import SHARED, needs_shared


def of_type(axes, kind):
    return [patch for patch in axes.patches if isinstance(patch, kind)]


def test_shared_colours_are_drawn_and_names_stay_text():
    figure = jgscm.plot.graph(jgscm.ColoredDAG({("$\\x{$", "c"): "red", ("b", "c"): "red", ("c", "d"): None}))
    figure.savefig(io.BytesIO())
    inks = [to_hex(patch.get_edgecolor()) for patch in of_type(figure.axes[0], PathPatch)]
    assert (len(inks), inks.count("#ff0000")) == (3, 2)
    assert {text.get_text() for text in figure.axes[0].texts} == {"$\\x{$", "b", "c", "d"}


def test_too_many_nodes_or_edges_are_refused():
    with pytest.raises(ValueError, match=r"1,225 edges .*to_dot"):
        jgscm.plot.graph(jgscm.DAG.from_numpy(np.tri(50, k=-1)))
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


@pytest.mark.parametrize("size", [2, 9, 40])
def test_edges_lead_down_from_cause_to_effect_and_nothing_overlaps(size):
    tree = random_cstree(size, split_probability=1)
    figure = jgscm.plot.ldag(tree)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [patch.get_window_extent() for patch in of_type(axes, FancyBboxPatch)]
    tags = [text.get_window_extent() for text in axes.texts if text.get_bbox_patch()]
    names = [text.get_text() for text in axes.texts if not text.get_bbox_patch()]
    assert len(tags) == len(tree.graph.labels)
    assert all(box.count_overlaps([*boxes, *tags]) == 1 for box in (*boxes, *tags))
    drawn = set()
    for curve in of_type(axes, PathPatch):
        pieces = [piece(np.linspace(0, 1, 12)) for piece, _ in curve.get_path().iter_bezier()]
        points = axes.transData.transform(np.concatenate(pieces))
        assert (np.diff(points[:, 1]) < 1e-6).all()
        assert not any(box.padded(-1).count_contains(points) for box in boxes)
        drawn.add(tuple(names[[box.padded(1).contains(*end) for box in boxes].index(True)] for end in points[[0, -1]]))
    assert drawn == tree.graph.directed_edges


def test_each_end_has_its_mark_also_on_a_cycle():
    edges = [("a", "b"), ("b", "c"), ("c", "a"), ("d", "o->", "a"), ("c", "<->", "e"), ("e", "---", "f")]
    (axes,) = jgscm.plot.graph(jgscm.Graph(edges)).axes
    boxes = {
        text.get_text(): box.get_bbox() for text, box in zip(axes.texts, of_type(axes, FancyBboxPatch), strict=True)
    }

    def at(points):
        return sorted(name for point in points for name, box in boxes.items() if box.padded(0.06).contains(*point))

    assert at(head.xy[0] for head in of_type(axes, Polygon)) == list("aabcce")
    assert at(circle.center for circle in of_type(axes, Circle)) == ["d"]


def test_an_ordering_shows_each_cluster_with_its_causes():
    ordering = jgscm.reasoning.causal_ordering(jgscm.paper.bathtub())
    (axes,) = jgscm.plot.ordering(ordering).axes
    heads = sorted((text.get_position()[1], text.get_text()) for text in axes.texts if text.get_weight() == "bold")
    assert [name for _, name in heads] == ["O", "P", "D"]
    assert len(of_type(axes, PathPatch)) == 2
    assert sum(text.get_text().startswith("from ") for text in axes.texts) == 3
    with pytest.raises(TypeError, match="causal_ordering"):
        jgscm.plot.ordering(ordering.graph)


def test_a_large_cluster_is_cut_to_fit_its_box():
    names = tuple(f"SPECIES_{i}" for i in range(100))
    cluster = Cluster(names[:99], names, ("$\\x{$",), -1)
    ordering = dataclasses.replace(jgscm.causal_ordering(jgscm.paper.bathtub()), clusters=(cluster,))
    figure = jgscm.plot.ordering(ordering)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    inside = list(axes.texts)
    *lines, rest = (text.get_text() for text in inside if text.get_weight() == "bold")
    assert rest == f"and {100 - len(', '.join(lines).split(', '))} more"
    assert inside[-2].get_text() == "(underdetermined)"
    box = axes.patches[0].get_window_extent()
    assert all(box.contains(*corner) for text in inside for corner in text.get_window_extent().corners())


def test_a_notebook_gets_an_image_without_pyplot():
    assert jgscm.plot.graph(jgscm.DAG([("a", "b")]))._repr_png_().startswith(b"\x89PNG")
